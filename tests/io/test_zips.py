import gzip
import zipfile

import pytest

from rll_jax.data import corpora, labelled
from rll_jax.errors import InputError
from rll_jax.io import embeddings

UCI = "2\n3\n2\n1 1 2\n2 3 1\n"


@pytest.fixture
def zipped(tmp_path):
    def zipped(members):
        with zipfile.ZipFile(tmp_path / "data.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return tmp_path / "data.zip"

    return zipped


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "x,text\n1,cats purr\n2,dogs bark\n"),
        ("folder/a.jsonl", '{"x": 1, "text": "cats purr"}\n{"x": 2, "text": "dogs bark"}\n'),
    ],
)
def test_a_zip_of_one_table_is_that_table(zipped, name, content):
    path = zipped({"folder/": "", "README.txt": "Hello", "__MACOSX/._a": "\0", name: content})
    assert corpora.read_corpus(path)[0].texts == ["cats purr", "dogs bark"]
    assert labelled.read_labelled(path)[0].inputs["x"].tolist() == [1, 2]


def test_a_zip_of_lines_or_of_vectors(zipped):
    path = zipped({"a.txt": "cat 1 2\ndog 3 4\n"})
    assert corpora.read_corpus(path)[0].texts == ["cat 1 2", "dog 3 4"]
    assert embeddings.read_embeddings(path, ["dog"]).vectors.tolist() == [[3, 4]]


def test_texts_that_are_only_named_like_a_licence_are_documents(zipped):
    path = zipped({"license-a.txt": "a", "licences/b.txt": "b", "notes.txt": "c"})
    assert sorted(corpora.read_corpus(path)[0].texts) == ["a", "b", "c"]


def test_several_tables_are_not_chosen_among(zipped):
    with pytest.raises(InputError, match=r"data\.zip holds 2 files, such as train\.csv"):
        labelled.read_labelled(zipped({"train.csv": "x,y\n1,2\n", "test.csv": "x,y\n3,4\n"}))


def test_counts_come_with_their_vocabulary_and_write_nothing_outside(zipped, tmp_path):
    escape = f"../../../../../..{tmp_path}/vocab.toy.txt"
    path = zipped({"uci/docword.toy.txt.gz": gzip.compress(UCI.encode()), escape: "a\nb\nété\n"})
    corpus, _ = corpora.read_corpus(path)
    assert corpus.counts.toarray().tolist() == [[2, 0, 0], [0, 0, 1]]
    assert corpus.vocabulary == ["a", "b", "été"]
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(InputError, match=r"data\.zip.docword\.txt is over 3 words"):
        corpora.read_corpus(zipped({"docword.txt": UCI, "vocab.txt": "a\n"}))


def test_a_zip_among_texts_is_left_out(zipped, tmp_path):
    zipped({"a.txt": "a", "b.txt": "b"})
    (tmp_path / "c.txt").write_text("cats")
    assert corpora.read_corpus(tmp_path)[0].texts == ["cats"]
