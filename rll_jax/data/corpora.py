"""Reads a corpus from any of the forms in which people keep one."""

from __future__ import annotations

import dataclasses
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from rll_jax.data import (
    bag_of_words,
    files,
    lines,
    named,
    paragraphs,
    sample_corpus,
    tables,
    text_folders,
    tfds,
    tokens,
)
from rll_jax.errors import InputError

NAMES = ("sample", "20newsgroups", "20newsgroups_standard", "un_debates")
MAX_LINES = 20_000_000

_DOCUMENT_MARKS = ("%PDF-", "{\\rtf", "PK\x03\x04")
_SPLIT_FOLDER = re.compile(r"(?:.*[-_. ])?(train|test)", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Documents, as texts or as counts, in the order of their source. Empty ones are kept.

    Attributes:
        texts: None if the source holds counts.
        counts: [documents, words], or None if the source holds texts.
        vocabulary: The words of `counts`.
        ids: Where each document is in the source: its line or row number, or its file's name.
        times: Each document's date as written, for `dates.parse_dates`.
        groups: Each document's value in the group column, or its subfolder.
        notes: What the user should be told about how the source was read.
    """

    texts: list[str] | None = None
    counts: sparse.csr_matrix | None = None
    vocabulary: list[str] | None = None
    ids: list[str] = dataclasses.field(default_factory=list)
    times: list[str] | None = None
    groups: list[str] | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Sequence[int] | np.ndarray) -> Corpus:
        """Returns the documents that some positions or a boolean mask pick."""
        positions = np.arange(len(self))[rows]
        picked: dict[str, Any] = {
            field: [values[position] for position in positions]
            for field in ("texts", "ids", "times", "groups")
            if (values := getattr(self, field)) is not None
        }
        counts = None if self.counts is None else self.counts[positions]
        return dataclasses.replace(self, counts=counts, **picked)


def read_corpus(
    source: files.StrPath,
    *,
    text_column: str | int | None = None,
    time_column: str | int | None = None,
    group_column: str | int | None = None,
    vocabulary_file: files.StrPath | None = None,
    data_dir: files.StrPath | None = None,
    **table_options: Any,
) -> tuple[Corpus, Corpus | None]:
    """Reads documents, one for each row, line or file of the source.

    Args:
        source: One of `NAMES`, "tfds:NAME", or the path of a table, a file with a document on each
            line, a folder or archive of text files, or counts in UCI bag-of-words or LDA-C format.
            A file is a table if its suffix says so, or if a column or a table's option is given.
        text_column: By name or position. None takes the column that holds most of the text.
        time_column: The column of dates, if they are wanted.
        group_column: A column to compare documents by, such as their country.
        vocabulary_file: The words of a file of counts. None looks beside that file.
        data_dir: Where named corpora are kept; see `named.data_folder`.
        **table_options: For `tables.read_table`. `encoding` serves every kind of source.

    Returns:
        The documents and None, or the training and test documents of a source that is split.

    Raises:
        InputError: If the source is missing, broken or ambiguous.
    """
    columns = {"text_column": text_column, "time_column": time_column, "group_column": group_column}
    columns = {flag: spec for flag, spec in columns.items() if spec is not None}
    options = {option: value for option, value in table_options.items() if value is not None}
    encoding = options.get("encoding")
    if source == "sample":
        return _sample(), None
    if isinstance(source, str) and source.startswith("tfds:"):
        train, test = tfds.read_tables(source[5:], data_dir=data_dir)
        corpus, columns = _from_table(train, columns)
        return corpus, None if test is None else _from_table(test, columns)[0]
    if source == "un_debates":
        columns = {"text_column": "text", "time_column": "year"} | columns
    is_named = isinstance(source, str) and source in NAMES
    path = named.locate(str(source), data_dir) if is_named else Path(source).expanduser()
    if not path.exists():
        raise InputError(
            f"{path} does not exist. Give --data a path, tfds:NAME or one of {', '.join(NAMES)}."
        )

    if path.is_dir() or text_folders.is_archive(path):
        if flags := sorted(columns.keys() - {"text_column"}):
            raise InputError(f"--{flags[0]} needs a table, but {source} is a folder or archive.")
        if source == "20newsgroups":
            return _newsgroups(path)
        return _read_folder(path, vocabulary_file, encoding)
    if columns or options.keys() - {"encoding"} or _has_table_suffix(path):
        return _read_table(path, columns, options), None
    if vocabulary_file or bag_of_words.is_bag_of_words(path, encoding=encoding):
        return _read_counts(path, vocabulary_file, encoding), None
    return _read_lines(path, encoding), None


def split_paragraphs(
    corpus: Corpus, *, min_characters: int = 100, max_characters: int = 1500
) -> tuple[Corpus, np.ndarray]:
    """Cuts texts into pieces of about a paragraph, by the rules of `paragraphs.cut`.

    Returns:
        The pieces, each with its text's date and group and an id such as "speech.txt#3", and the
        position in `corpus` of the text that each came from. Every text gives at least one.

    Raises:
        InputError: If the corpus holds counts.
    """
    if corpus.texts is None:
        raise InputError("Word counts have no paragraphs to split: that needs the texts.")
    pieces = [paragraphs.cut(text, min_characters, max_characters) for text in corpus.texts]
    parent = np.repeat(np.arange(len(pieces)), [len(parts) for parts in pieces])
    ids = [
        f"{name}#{number}"
        for name, parts in zip(corpus.ids, pieces, strict=True)
        for number in range(1, len(parts) + 1)
    ]
    texts = [part for parts in pieces for part in parts]
    notes = (*corpus.notes, f"Split {len(pieces):,} texts into {len(texts):,} paragraphs.")
    return dataclasses.replace(corpus.take(parent), texts=texts, ids=ids, notes=notes), parent


def _sample() -> Corpus:
    texts, years, groups = sample_corpus.generate()
    notes = ("The sample corpus is generated from lists of words; its texts mean nothing.",)
    return Corpus(texts, ids=_numbers(len(texts)), times=years, groups=groups, notes=notes)


def _newsgroups(path: Path) -> tuple[Corpus, Corpus | None]:
    messages = text_folders.read_texts(path, encoding="latin-1", notes=[])
    return _from_files({name: text.partition("\n\n")[2] for name, text in messages.items()}, [])


def _has_table_suffix(path: Path) -> bool:
    return files.content_suffix(path) in text_folders.TABLE_SUFFIXES


def _read_table(path: Path, columns: dict[str, Any], options: dict[str, Any]) -> Corpus:
    expect = [spec for spec in columns.values() if not re.fullmatch(r"[-+]?\d+", str(spec))]
    return _from_table(tables.read_table(path, expect=expect, **options), columns)[0]


def _from_table(table: tables.Table, columns: dict[str, Any]) -> tuple[Corpus, dict[str, Any]]:
    """Returns the documents, and the names of the columns that they came from."""
    names = {flag: table.column(spec, flag=flag) for flag, spec in columns.items()}
    notes = table.notes
    if "text_column" not in names:
        names["text_column"] = _longest_column(table)
        notes += (f"Took the texts from column {names['text_column']!r} (--text_column).",)
    cells = {flag: table.text(name) for flag, name in names.items()}
    groups = cells.get("group_column")
    corpus = Corpus(
        cells["text_column"],
        ids=[str(row) for row in table.frame.index],
        times=cells.get("time_column"),
        groups=groups and [tokens.normalize(" ".join(group.split())) for group in groups],
        notes=notes,
    )
    return corpus, names


def _longest_column(table: tables.Table) -> str:
    sizes = {name: sum(map(len, table.text(name))) for name in table.frame.columns}
    first, *others = sorted(sizes, key=sizes.__getitem__, reverse=True)
    if others and sizes[first] < 3 * sizes[others[0]]:
        raise InputError(
            f"{table.path}: the texts could be in column {first!r} or {others[0]!r}. "
            "Name theirs with --text_column."
        )
    return first


def _read_lines(path: Path, encoding: str | None) -> Corpus:
    notes: list[str] = []
    texts, size = [], 0
    with files.open_text(path, encoding=encoding, notes=notes) as file:
        for number, line in lines.numbered(file, path):
            size += len(line)
            if number > MAX_LINES or size > text_folders.MAX_TEXT_BYTES:
                raise InputError(
                    f"{path} is over the limit of {MAX_LINES:,} lines or "
                    f"{text_folders.MAX_TEXT_BYTES >> 30} GiB. Use a part of it."
                )
            if (number == 1 and line.startswith(_DOCUMENT_MARKS)) or (
                number <= 20 and line.strip("\0").count("\0") > 10
            ):
                raise InputError(f"{path} is not plain text. If it is a table, give --text_column.")
            texts.append(line.replace("\0", ""))  # Fixed-width exports pad with NULs.
    blank = sum(not text.strip() for text in texts)
    if blank == len(texts):
        raise InputError(f"{path} is empty.")
    notes.append(f"Read each line of {path} as a document; for a table, give --text_column.")
    if blank:
        notes.append(f"Blank lines were kept as empty documents: {blank:,} of {len(texts):,}.")
    return Corpus(texts, ids=_numbers(len(texts)), notes=tuple(notes))


def _read_counts(path: Path, vocabulary_file: files.StrPath | None, encoding: str | None) -> Corpus:
    notes: list[str] = []
    word_list = vocabulary_file or bag_of_words.find_vocabulary(path)
    words = bag_of_words.read_words(word_list, encoding=encoding, notes=notes)
    counts = bag_of_words.read_counts(path, len(words), encoding=encoding)
    return Corpus(None, counts, words, _numbers(counts.shape[0]), notes=tuple(notes))


def _read_folder(
    path: Path, vocabulary_file: files.StrPath | None, encoding: str | None
) -> tuple[Corpus, Corpus | None]:
    if not path.is_dir() and text_folders.holds(path, bag_of_words.is_named_as_counts):
        return _read_packed_counts(path, vocabulary_file, encoding)
    found = bag_of_words.find_counts(path) if path.is_dir() else []
    if not found:
        notes: list[str] = []
        texts = text_folders.read_texts(path, encoding=encoding, notes=notes)
        if counts := [name for name in texts if bag_of_words.is_named_as_counts(Path(name))]:
            raise InputError(f"{path} holds word counts. Give {counts[0]}, unpacked, as --data.")
        return _from_files(texts, notes)
    if len(found) == 1:
        return _read_counts(found[0], vocabulary_file, encoding), None
    if len(found) != 2 or "test" not in found[0].name or "train" not in found[1].name:
        raise InputError(f"{path} holds several files of counts. Give one, such as {found[0]}.")
    word_list = vocabulary_file or bag_of_words.find_vocabulary(found[1])
    test, train = (_read_counts(file, word_list, encoding) for file in found)
    return train, test


def _read_packed_counts(
    path: Path, vocabulary_file: files.StrPath | None, encoding: str | None
) -> tuple[Corpus, Corpus | None]:
    def wanted(name: Path) -> bool:
        return bag_of_words.is_named_as_counts(name) or "vocab" in name.name

    with tempfile.TemporaryDirectory() as folder:
        text_folders.copy_out(path, wanted, Path(folder))
        try:
            return _read_folder(Path(folder), vocabulary_file, encoding)
        except InputError as error:
            raise InputError(str(error).replace(folder, str(path))) from None


def _from_files(texts: dict[str, str], notes: list[str]) -> tuple[Corpus, Corpus | None]:
    """Makes one corpus, or two if the files lie in a training folder and a test folder."""

    def gather(prefix: str) -> Corpus:
        names = [name for name in texts if name.startswith(prefix)]
        places = (name.removeprefix(prefix).partition("/") for name in names)
        groups = [folder if slash else "" for folder, slash, _ in places]
        return Corpus(
            [texts[name] for name in names],
            ids=names,
            groups=groups if any(groups) else None,
            notes=tuple(notes),
        )

    tops = {name.partition("/")[0] for name in texts}
    splits = {
        match[1].lower(): f"{top}/"
        for top in tops
        if top not in texts and (match := _SPLIT_FOLDER.fullmatch(top))
    }
    if len(tops) == len(splits) == 2:
        notes.append(f"The documents in {splits['test']} are a test set, kept apart.")
        return gather(splits["train"]), gather(splits["test"])
    return gather(""), None


def _numbers(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]
