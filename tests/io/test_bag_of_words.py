import gzip

import pytest

from rll_jax.data.corpora import read_corpus, split_paragraphs
from rll_jax.errors import InputError

WORDS = ["été", "new york", "NA"]
COUNTS = [[2, 0, 1], [0, 0, 0], [0, 5, 0], [0, 0, 0]]
UCI = "4\n3\n3\n1 1 2\n1 3 1\n3 2 5\n"
LDA_C = "2 0:2 2:1\n0\n1 1:5\n0\n"


def write(folder, name, text, vocabulary="vocab.txt"):
    (folder / vocabulary).write_text("\n".join(WORDS) + "\n\n", encoding="utf-8")
    data = text.encode()
    (folder / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return folder / name


@pytest.mark.parametrize(
    ("name", "text", "vocabulary"),
    [
        ("docword.kos.txt.gz", UCI, "vocab.kos.txt"),
        ("counts.txt", "\ufeff" + UCI.replace(" ", "\t").replace("\n", " \r\n\r\n"), "vocab.txt"),
        ("corpus.uci", UCI, "corpus.uci.vocab"),
        ("ap.dat", LDA_C, "vocab.txt"),
        ("corpus.lda-c", LDA_C, "corpus.vocab"),
    ],
)
def test_counts_are_read_with_their_empty_documents(tmp_path, name, text, vocabulary):
    corpus, _ = read_corpus(write(tmp_path, name, text, vocabulary))
    assert corpus.counts.toarray().tolist() == COUNTS
    assert (corpus.vocabulary, corpus.texts, len(corpus)) == (WORDS, None, 4)
    assert corpus.take([2]).counts.toarray().tolist() == [COUNTS[2]]
    with pytest.raises(InputError, match="no paragraphs"):
        split_paragraphs(corpus)


def test_a_folder_may_hold_a_training_and_a_test_file(tmp_path):
    write(tmp_path, "docword.train.txt", UCI)
    assert read_corpus(tmp_path)[1] is None
    write(tmp_path, "docword.test.txt", "1\n3\n1\n1 2 7\n")
    train, test = read_corpus(tmp_path)
    assert (train.counts.toarray().tolist(), test.counts.toarray().tolist()) == (
        COUNTS,
        [[0, 7, 0]],
    )


def test_a_vocabulary_elsewhere_must_be_named(tmp_path):
    path = write(tmp_path, "ap.dat", "0\n" + LDA_C, "terms.txt")
    with pytest.raises(InputError, match="`vocabulary_file`"):
        read_corpus(path)
    assert len(read_corpus(path, vocabulary_file=tmp_path / "terms.txt")[0]) == 5
    (tmp_path / "vocab.txt").write_text("one\n\nthree\n")
    with pytest.raises(InputError, match=r"vocab\.txt, line 2: blank"):
        read_corpus(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (UCI[:-6], "2 entries, but its header promises 3"),
        (UCI.replace("1 1 2", "1 0 2"), "line 4.*out of range"),
        (UCI.replace("3 2 5", "5 2 5"), "line 6.*out of range"),
        (UCI.replace("3 2 5", "3 2 0.5"), "line 6.*whole numbers"),
        (UCI.replace("1 1 2", "3 2 2"), "twice in document 3"),
        (UCI.replace("4\n3", "4\n9"), "over 9 words, but its vocabulary lists 3"),
        (UCI.replace("4\n", "999999999\n"), "promises 999,999,999 documents"),
        (LDA_C.replace("1 1:5", "2 1:5"), "line 3: 2 words promised, 1 found"),
        (LDA_C.replace("1:5", "3:5"), "line 3.*out of range"),
        (LDA_C.replace("1:5", "1:-5"), "line 3.*whole numbers"),
    ],
)
def test_refusals(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_corpus(write(tmp_path, "docword.txt", text))
