import gzip
import io
import os
import tarfile
import textwrap
import zipfile

import numpy as np
import pandas as pd
import pytest

from rll_jax.data import corpora
from rll_jax.data.corpora import Corpus, read_corpus, split_paragraphs
from rll_jax.datasets import sample_corpus
from rll_jax.errors import InputError
from rll_jax.io import corpora as readers
from rll_jax.io import files, text, text_folders
from rll_jax.preprocessing.vocabulary import Vocabulary

TABLE = pd.DataFrame(
    {
        "Year": ["2001", "2002", "", "2005"],
        "Country": ["NA", "FR ", "FR", "007"],
        "Body": ['Rain, then "sun"\nand more rain all through the long summer', "", "été", "NA"],
    }
)
TREE = {
    "sport/b.txt": b"goal\r\nscored",
    "sport/deep/a": "мир".encode("utf-16"),
    "art/é.txt": "café".encode("cp1252"),
    "art/empty.txt": b"",
    "art/photo.jpg": b"\xff\xd8\xff\xe0\x00\x10JFIF",
    "thumbs.dat": bytes(64),
    ".hidden/notes.txt": b"private",
}


def write_tree(path, tree):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in tree.items():
                archive.writestr(f"top/{name}", data)
    elif path.suffix:
        with tarfile.open(path, "w:gz") as archive:
            for name, data in tree.items():
                member = tarfile.TarInfo(f"./top/{name}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    else:
        for name, data in tree.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(data)
    return path


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.csv.gz", lambda path: TABLE.to_csv(path, index=False)),
        ("a.txt", lambda path: TABLE.to_csv(path, index=False, sep="\t", encoding="utf-16")),
        ("a.jsonl", lambda path: TABLE.to_json(path, orient="records", lines=True)),
        ("a.parquet", TABLE.to_parquet),
        ("a.xlsx", lambda path: TABLE.to_excel(path, index=False)),
    ],
)
def test_a_table_gives_a_document_for_every_row(tmp_path, name, write):
    write(tmp_path / name)
    corpus, test = read_corpus(
        tmp_path / name, text_column=-1, time_column="year", group_column="country", sheet=None
    )
    assert test is None
    assert corpus.texts == TABLE["Body"].tolist()
    assert corpus.times == TABLE["Year"].tolist()
    assert corpus.groups == ["NA", "FR", "FR", "007"]


def test_the_text_column_is_chosen_only_when_it_is_plain(tmp_path):
    TABLE.to_csv(tmp_path / "a.csv", index=False)
    corpus, _ = read_corpus(tmp_path / "a.csv")
    assert corpus.texts == TABLE["Body"].tolist() and "'Body'" in corpus.notes[-1]
    TABLE.assign(Summary=TABLE["Body"]).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match=r"'Body' or 'Summary'.*`text_column`"):
        read_corpus(tmp_path / "a.csv")


def test_lines_stay_aligned_and_only_line_ends_divide_them(tmp_path):
    path = tmp_path / "a.txt.gz"
    path.write_bytes(gzip.compress('\ufeffone, "two\r\n\r\nform\ffeed\u2028été\n'.encode()))
    corpus, _ = read_corpus(path)
    assert corpus.texts == ['one, "two', "", "form\ffeed\u2028été"]
    assert corpus.ids == ["1", "2", "3"]
    assert "empty documents: 1 of 3" in corpus.notes[-1]


@pytest.mark.parametrize("name", ["folder", "a.zip", "a.tar.gz", "a.tgz"])
def test_a_folder_and_its_archives_read_alike(tmp_path, name):
    corpus, test = read_corpus(write_tree(tmp_path / name, TREE))
    assert test is None
    assert corpus.ids == ["art/empty.txt", "art/é.txt", "sport/b.txt", "sport/deep/a"]
    assert corpus.texts == ["", "café", "goal\nscored", "мир"]
    assert corpus.groups == ["art", "art", "sport", "sport"]
    assert "art/photo.jpg" in corpus.notes[0] and "Windows-1252" in corpus.notes[1]


def test_an_archive_writes_nothing_and_follows_no_links(tmp_path):
    (tmp_path / "outside.txt").write_text("outside")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        link = tarfile.TarInfo("link.txt")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "outside.txt")
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("../up.txt"), io.BytesIO())
    assert read_corpus(tmp_path / "a.tar")[0].texts == [""]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.tar", "outside.txt"]


def test_newsgroups_lose_their_headers_and_keep_their_split(tmp_path):
    tree = {"x-train/cars/1": b"From: a\n\nbody \xe9\n\nmore", "x-test/guns/2": b"To: b\n\ntext"}
    write_tree(tmp_path / "20news-bydate.tar.gz", tree)
    train, test = read_corpus("20newsgroups", data_dir=tmp_path)
    assert (train.texts, train.groups) == (["body é\n\nmore"], ["cars"])
    assert (test.texts, test.groups) == (["text"], ["guns"])


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_a_cut_off_archive_is_refused(tmp_path, name):
    path = write_tree(
        tmp_path / name, {"a.txt": np.random.default_rng(0).bytes(9000).hex().encode()}
    )
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match=name):
        read_corpus(path)


@pytest.mark.parametrize(
    ("module", "limit", "source"),
    [
        (text_folders, "MAX_FILE_BYTES", "a.zip"),
        (text_folders, "MAX_TEXT_BYTES", "a.zip"),
        (files, "MAX_FILES", "a.zip"),
        (readers, "MAX_LINES", "a.txt"),
        (text, "MAX_LINE_CHARACTERS", "long.txt"),
    ],
)
def test_limits(tmp_path, monkeypatch, module, limit, source):
    write_tree(tmp_path / "a.zip", TREE)
    (tmp_path / "a.txt").write_text("some text\n" * 5)
    (tmp_path / "long.txt").write_text("some text " * 50_000)
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(InputError, match="limit"):
        read_corpus(tmp_path / source)


def test_refusals(tmp_path):
    (tmp_path / "empty.txt").write_text("\n")
    with pytest.raises(InputError, match="is empty"):
        read_corpus(tmp_path / "empty.txt")
    (tmp_path / "a.pdf").write_text("%PDF-1.7\nstream")
    with pytest.raises(InputError, match="not plain text"):
        read_corpus(tmp_path / "a.pdf")
    with pytest.raises(InputError, match=r"does not exist.*un_debates"):
        read_corpus("un-debates")
    with pytest.raises(InputError, match="`time_column` needs a table"):
        read_corpus(tmp_path, time_column="year")
    with pytest.raises(InputError, match=r"no plain text files.*posts\.csv"):
        read_corpus(write_tree(tmp_path / "a.zip", {"posts.csv": b"a", "users.csv": b"b"}))
    with pytest.raises(InputError, match="holds word counts"):
        read_corpus(write_tree(tmp_path / "b.zip", {"docword.a.txt": b"1\n1\n1\n1 1 1"}))


def test_the_sample_is_seeded_and_its_themes_drift():
    corpus, _ = read_corpus("sample")
    assert corpus.texts == sample_corpus.generate(seed=0)[0]
    vocabulary, counts = Vocabulary.fit(corpus.texts)
    listed = " ".join(" ".join(theme[:3]) for theme in sample_corpus.THEMES.values()).split()
    assert vocabulary.words == sorted(listed)
    years = np.array(corpus.times, int)
    assert np.unique(years).tolist() == list(range(2000, 2020))
    early, late = (
        dict(zip(vocabulary.words, counts[rows].sum(0).A1, strict=True))
        for rows in (years < 2005, years >= 2015)
    )
    assert early["coal"] > 2 * late["coal"] and late["solar"] > 2 * early["solar"]


PARAGRAPHS = [
    f"Point {i} is made here by Mr. Smith, " + "and again " * 40 + "today." for i in range(6)
]


@pytest.mark.parametrize(
    "whole",
    [
        "\n\n".join(PARAGRAPHS),
        "\r\n \r\n".join(PARAGRAPHS),
        "\n".join(PARAGRAPHS),
        "\n".join(textwrap.fill(paragraph, 28) for paragraph in PARAGRAPHS),
    ],
)
def test_paragraphs_are_found_however_they_are_marked(whole):
    pieces, _ = split_paragraphs(Corpus([whole], ids=["a"]))
    assert [" ".join(piece.split()) for piece in pieces.texts] == PARAGRAPHS


@pytest.mark.parametrize(
    ("whole", "end"),
    [(" ".join(PARAGRAPHS * 3), "today."), ("word " * 2000, "word"), ("今天下雨。" * 900, "。")],
)
def test_unbroken_text_is_cut_into_runs_and_loses_nothing(whole, end):
    pieces, _ = split_paragraphs(Corpus([whole], ids=["a"]))
    assert all(100 <= len(piece) <= 1500 and piece.endswith(end) for piece in pieces.texts)
    assert "".join("".join(pieces.texts).split()) == "".join(whole.split())


def test_pieces_keep_their_parent_date_and_group():
    texts = ["", f"Title\n\n{PARAGRAPHS[0]}\n\n{PARAGRAPHS[1]}\n\nThanks.", "short"]
    corpus = Corpus(texts, ids=list("abc"), times=list("123"), groups=list("xyz"))
    pieces, parent = split_paragraphs(corpus)
    assert parent.tolist() == [0, 1, 1, 2]
    assert pieces.ids == ["a#1", "b#1", "b#2", "c#1"]
    assert (pieces.times, pieces.groups) == (list("1223"), list("xyyz"))
    assert pieces.texts[1].startswith("Title") and pieces.texts[2].endswith("Thanks.")


@pytest.mark.skipif(not os.environ.get("RLL_JAX_DATA_DIR"), reason="needs the real data")
@pytest.mark.parametrize(
    ("name", "sizes"), [("20newsgroups", [11314, 7532]), ("20newsgroups_standard", [11258, 7487])]
)
def test_real_corpora(name, sizes):
    assert [len(part) for part in read_corpus(name)] == sizes


def test_padding_with_nuls_is_dropped_but_a_binary_file_is_refused(tmp_path):
    path = tmp_path / "texts.txt"
    path.write_bytes(b"cats purr " * 9 + b"\0" * 20 + b"\ndogs bark\0\n")
    assert corpora.read_corpus(path)[0].texts == ["cats purr " * 9, "dogs bark"]
    path.write_bytes(b"\x7fELF" + b"code\0" * 20)
    with pytest.raises(InputError, match="not plain text"):
        corpora.read_corpus(path)


def test_a_readme_does_not_hide_a_split_and_subjects_are_no_split(tmp_path):
    train, test = read_corpus(
        write_tree(tmp_path / "a", {"train/a": b"a", "test/b": b"b", "README": b"c"})
    )
    assert (train.texts, test.texts) == (["a"], ["b"]) and "'README'" in train.notes[-1]
    subjects = {f"{name}/a": b"a" for name in ("evaluation", "finance", "training")}
    assert read_corpus(write_tree(tmp_path / "b", subjects))[0].groups == [
        "evaluation",
        "finance",
        "training",
    ]
