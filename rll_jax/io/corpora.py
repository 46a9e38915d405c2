"""Reads a corpus from any of the forms in which people keep one."""

import dataclasses
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from rll_jax import iterators, notes
from rll_jax.errors import InputError
from rll_jax.io import (
    bag_of_words,
    cells,
    dates,
    files,
    names,
    split_folders,
    tables,
    text,
    text_folders,
)
from rll_jax.io.roles import Roles

MAX_LINES = 20_000_000

_DOCUMENT_MARKS = ("%PDF-", "{\\rtf", "PK\x03\x04")
# See `Table.has_columns`.
_LINE, _WORDS, _COUNTS = " line", " words", " counts"


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Documents, as texts or as counts, in the order of their source. Empty ones are kept.

    Attributes:
        texts: None if the source holds counts.
        counts: [documents, words], or None if the source holds texts.
        vocabulary: The words of `counts`.
        ids: The user's own, or else each document's line or row number, or its file's name.
        times: Each document's date as written, for `dates.parse_dates`.
        groups: Each document's value in the group column, or its subfolder.
        notes: What the user should be told about how the source was read.
        days: The dates as datetime64[D], if the source's column has a type for them.
        id_note: What the `ids` are, unless they are the user's own.
        kept: The user's columns that go along into the results, as they are written.
        clusters: Each document's value in the cluster column.
        covariates: The columns that a formula of effects names, with their numbers parsed.
        text_column: The table's column that the texts came from.
    """

    texts: list[str] | None = None
    counts: sparse.csr_matrix | None = None
    vocabulary: list[str] | None = None
    ids: list[str] = dataclasses.field(default_factory=list)
    times: list[str] | None = None
    groups: list[str] | None = None
    notes: tuple[str, ...] = ()
    days: np.ndarray | None = None
    id_note: str = "In the results, id is the document's place in the data, from 1."
    kept: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    clusters: list[str] | None = None
    covariates: pd.DataFrame | None = None
    text_column: str | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Sequence[int] | np.ndarray) -> Self:
        """Returns the documents that some positions or a boolean mask pick."""
        positions = np.arange(len(self))[rows]
        picked: dict[str, Any] = {
            field: [values[position] for position in positions]
            for field in ("texts", "ids", "times", "groups", "clusters")
            if (values := getattr(self, field)) is not None
        }
        picked["kept"] = {name: values[positions] for name, values in self.kept.items()}
        picked["covariates"] = None if self.covariates is None else self.covariates.iloc[positions]
        counts = None if self.counts is None else self.counts[positions]
        days = None if self.days is None else self.days[positions]
        return dataclasses.replace(self, counts=counts, days=days, **picked)


# The documents, and the test documents of a source that is split.
Corpora = tuple[Corpus, Corpus | None]


def read(
    path: Path,
    columns: Mapping[str, Any],
    vocabulary_file: files.StrPath | None = None,
    **table_options: Any,
) -> Corpora:
    """Reads a file, folder or archive. See `datasets.sources.read_corpus`.

    Args:
        path: Where the documents are.
        columns: A column, or a list of them, for each option of `read_corpus` that names any.
        vocabulary_file: The words of a file of counts.
        **table_options: Those of `tables.read_table` that the user gave.
    """
    if not (path.is_dir() or files.is_archive(files.at(path))):
        (table,) = read_parts(path, math.inf, columns, vocabulary_file, **table_options)
        return from_part(table, columns), None
    refuse_columns(columns, path)
    unused = _for_tables(table_options)
    notes.unused(f"{path} is not a table", text_column=columns.get("text_column"), **unused)
    word_list = files.at(vocabulary_file) if vocabulary_file else None
    with files.listing(path) as listing:
        return _read_folder(path, listing, word_list, table_options.get("encoding"))


def read_parts(
    path: Path,
    size: float,
    columns: Mapping[str, Any],
    vocabulary_file: files.StrPath | None,
    **table_options: Any,
) -> Iterator[tables.Table]:
    """Reads a file that is no archive for `from_part`, about `size` bytes at a time."""
    file, encoding = files.at(path), table_options.get("encoding")
    word_list = files.at(vocabulary_file) if vocabulary_file else None
    if columns or _for_tables(table_options) or file.suffix in tables.SUFFIXES:
        notes.unused(f"{path} holds texts", vocabulary_file=vocabulary_file)
        specs = (str(spec) for specs in columns.values() for spec in np.ravel(specs))
        expect = [spec for spec in specs if not re.fullmatch(r"[-+]?\d+", spec)]
        return tables.read_parts(path, size, expect=expect, **table_options)
    found = text.find_encoding(file, encoding)
    if word_list or bag_of_words.is_bag_of_words(file, found):
        # A zip stands for the file in it, so the word list is looked for under the zip's name.
        outer = dataclasses.replace(file, name=file.name.with_name(path.name.removesuffix(".zip")))
        word_list = word_list or bag_of_words.find_vocabulary(outer, files.beside(path))
        return _counts(file, word_list, encoding, size)
    return _lines(file, found, size)


def from_part(table: tables.Table, columns: Mapping[str, Any]) -> Corpus:
    """Makes documents of what `read_parts` gives."""
    if table.has_columns:
        return from_table(table, find_columns(table, columns))
    named: dict[str, Any] = {"ids": list(map(str, table.rows))}
    named |= {} if table.rows.dtype.kind == "i" else {"id_note": _id_note(table)}
    if table.names[0] == _LINE:
        return Corpus(table.text(_LINE), **named)
    words, counts = (table.arrow[name].combine_chunks() for name in (_WORDS, _COUNTS))
    vocabulary = json.loads(table.arrow.field(_WORDS).metadata[b"vocabulary"])
    starts = np.append(0, words.value_lengths().to_numpy().cumsum())
    entries = np.array(counts.flatten()), np.array(words.flatten()), starts
    return Corpus(
        None, sparse.csr_matrix(entries, (len(words), len(vocabulary))), vocabulary, **named
    )


def _for_tables(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: x for name, x in options.items() if name not in ("encoding", "as_shown")}


def refuse_columns(columns: Mapping[str, Any], source: object) -> None:
    """Raises InputError if dates, groups or ids are wanted from a source that has no columns."""
    if options := sorted(columns.keys() - {"text_column", "effects"}):
        raise InputError(f"`{options[0]}` needs a table, but {source} is a folder or archive.")


def find_columns(table: tables.Table, columns: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the name of each wanted column. By default the texts are in the longest."""
    found: dict[str, Any] = {
        option: [table.find(x, option=option) for x in spec]
        if isinstance(spec, list | tuple)
        else table.find(spec, option=option)
        for option, spec in columns.items()
    }
    if "text_column" not in found:
        sizes = {name: sum(map(len, table.text(name))) for name in table.names}
        first, *others = sorted(sizes, key=sizes.__getitem__, reverse=True)
        if others and sizes[first] < 3 * sizes[others[0]]:
            raise InputError(
                f"{table.source}: the texts could be in column {first!r} or {others[0]!r}. "
                "Name theirs with `text_column`."
            )
        notes.add(f"Took the texts from column {first!r}; `text_column` names another.")
        found["text_column"] = first
    return found


def from_table(table: tables.Table, columns: Mapping[str, Any]) -> Corpus:
    """Makes a document of each row, given the result of `find_columns`."""

    def tidied(option: str) -> list[str] | None:
        return list(map(names.tidy, table.text(columns[option]))) if option in columns else None

    time, own_ids = columns.get("time_column"), columns.get("id_column")
    ids, kept = Roles(own_ids, keep_columns=columns.get("keep_columns")).carried(table)
    covariates = None
    if wanted := columns.get("effects"):
        covariates = dataclasses.replace(table, arrow=table.arrow.select(wanted)).into_frame()
    if own_ids and (repeated := np.count_nonzero(pd.Index(ids).duplicated())):
        notes.warn(f"In `id_column`, {repeated:,} rows repeat the value of an earlier one.")
    return Corpus(
        table.text(columns["text_column"]),
        ids=list(map(str, ids)),
        times=table.text(time) if time else None,
        groups=tidied("group_column"),
        days=dates.typed_days(table.column(time)) if time else None,
        id_note="" if own_ids else _id_note(table),
        kept=kept,
        clusters=tidied("cluster_column"),
        covariates=covariates,
        text_column=columns["text_column"],
    )


def _id_note(table: tables.Table) -> str:
    note = f"In the results, id is the {table.rows.name} number in {Path(table.source).name}"
    if table.rows.dtype.kind != "i":
        note = f"In the results, id is the file's name and the {table.rows.name} number"
    if name := names.find("id", table.names):
        return notes.Doubt(
            f'{note}, and not its column {name!r}. For that, give `id_column="{name}"`.'
        )
    return f"{note}; `id_column` names your own."


def from_files(texts: Mapping[str, str]) -> Corpora:
    """Makes one corpus of named texts, or two if they lie in a training and a test folder."""

    def gather(prefix: str) -> Corpus:
        ids = [name for name in texts if name.startswith(prefix)]
        places = (name.removeprefix(prefix).partition("/") for name in ids)
        groups = [folder if slash else "" for folder, slash, _ in places]
        return Corpus(
            [texts[name] for name in ids],
            ids=ids,
            groups=groups if any(groups) else None,
            id_note="In the results, id is the file's name.",
        )

    tops = {name.partition("/")[0] for name in texts}
    nested = {name.partition("/")[0] for name in texts if name.count("/") > 1}
    parts = split_folders.find(tops - texts.keys(), nested, loose=tops & texts.keys())
    if parts is None:
        return gather(""), None
    return gather(f"{parts[0]}/"), (gather(f"{parts[1]}/") if parts[1] else None)


def numbered(count: int) -> list[str]:
    """Returns the ids of documents that have only their position."""
    return [str(number) for number in range(1, count + 1)]


def _lines(file: files.File, encoding: str, size: float) -> Iterator[tables.Table]:
    count = blank = 0

    def checked() -> Iterator[str]:
        nonlocal count, blank
        total = 0
        for count, line in text.lines(file, encoding):
            total += len(line)
            if size == math.inf and (count > MAX_LINES or total > text_folders.MAX_TEXT_BYTES):
                raise InputError(
                    f"{file} is over the limit of {MAX_LINES:,} lines or "
                    f"{text_folders.MAX_TEXT_BYTES >> 30} GiB. Use a part of it."
                )
            if (count == 1 and line.startswith(_DOCUMENT_MARKS)) or (
                count <= 20 and line.strip("\0").count("\0") > 10
            ):
                raise InputError(f"{file} is not plain text. If it is a table, give `text_column`.")
            yield (line := line.replace("\0", ""))  # Fixed-width exports pad with NULs.
            blank += not line.strip()
        if blank == count:
            raise cells.NoRowsError(f"{file} is empty.")

    first = 1
    for some in iterators.grouped(checked(), lambda line: 8 + len(line), size):
        rows = pd.RangeIndex(first, first := first + len(some), name="line")
        yield tables.Table(pa.table({_LINE: pa.array(some, pa.large_string())}), rows, str(file))
    notes.add(f"Read each line of {file} as a document; for a table, give `text_column`.")
    if blank:
        notes.add(f"Blank lines were kept as empty documents: {blank:,} of {count:,}.")


def _counts(
    file: files.File, word_list: files.File, encoding: str | None, size: float
) -> Iterator[tables.Table]:
    words, first = bag_of_words.read_words(word_list, encoding), 1
    kind = pa.large_list(pa.int32())
    schema = [pa.field(_WORDS, kind, metadata={"vocabulary": json.dumps(words)}), (_COUNTS, kind)]
    for part in bag_of_words.read_parts(file, len(words), encoding, size):
        lists = [pa.LargeListArray.from_arrays(part.indptr, x) for x in (part.indices, part.data)]
        rows = pd.RangeIndex(first, first := first + part.shape[0], name="document")
        yield tables.Table(pa.table(lists, schema=pa.schema(schema)), rows, str(file))


def _read_counts(file: files.File, word_list: files.File, encoding: str | None) -> Corpus:
    return from_part(next(_counts(file, word_list, encoding, math.inf)), {})


def _read_folder(
    path: Path, listing: Sequence[files.File], word_list: files.File | None, encoding: str | None
) -> Corpora:
    found = bag_of_words.find_counts(listing)
    if not found:
        return from_files(text_folders.read_texts(path, listing, encoding))
    is_split = len(found) == 2 and "test" in found[0].name.name and "train" in found[1].name.name
    if len(found) > 1 and not is_split:
        raise InputError(f"{path} holds several files of counts. Give one, such as {found[0]}.")
    word_list = word_list or bag_of_words.find_vocabulary(found[-1], listing)
    train = _read_counts(found[-1], word_list, encoding)
    return train, (_read_counts(found[0], word_list, encoding) if is_split else None)
