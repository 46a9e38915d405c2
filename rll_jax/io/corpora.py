"""Reads a corpus from any of the forms in which people keep one."""

import dataclasses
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
    values,
)
from rll_jax.io.batches import Counts, Lines
from rll_jax.io.roles import Roles

MAX_LINES = 20_000_000

_DOCUMENT_MARKS = ("%PDF-", "{\\rtf", "PK\x03\x04")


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
        covariates: The columns that are wanted for effects or means, with their numbers parsed.
        text_column: The table's column that the texts came from.
        date_orders: If these are only some of a table's rows, `dates.shown_orders` of all.
        zone: The time zone in which `days` are counted, if the column's type has one.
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
    date_orders: Sequence[bool] = ()
    zone: str | None = None

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def typed_times(self) -> Any:
        """What `dates.parse_dates` is to read: the times with their type, if they had one."""
        if self.zone is None:
            return self.times if self.days is None else self.days
        return pd.to_datetime(self.times, format="ISO8601", utc=True).tz_convert(self.zone)

    def take(self, rows: Sequence[int] | np.ndarray) -> Self:
        """Returns the documents that some positions or a boolean mask pick."""
        positions = np.arange(len(self))[rows]
        picked: dict[str, Any] = {
            field: [column[position] for position in positions]
            for field in ("texts", "ids", "times", "groups", "clusters")
            if (column := getattr(self, field)) is not None
        }
        picked["kept"] = {name: column[positions] for name, column in self.kept.items()}
        picked["covariates"] = None if self.covariates is None else self.covariates.iloc[positions]
        counts = None if self.counts is None else self.counts[positions]
        days = None if self.days is None else self.days[positions]
        return dataclasses.replace(self, counts=counts, days=days, **picked)


@dataclasses.dataclass(frozen=True)
class Columns:
    """The columns that are wanted of a table, by name or position. See `read_corpus`."""

    text_column: Any = None
    time_column: Any = None
    group_column: Any = None
    id_column: Any = None
    cluster_column: Any = None
    keep_columns: Sequence[Any] | None = None
    effects: Sequence[Any] | None = None

    @property
    def given(self) -> dict[str, Any]:
        """Those that name any column, by option."""
        return {option: spec for option, spec in vars(self).items() if spec not in (None, (), [])}

    def found_in(self, table: tables.Table) -> "Columns":
        """The same, with each column's name in a table. By default the texts are in the longest."""
        named: dict[str, Any] = {}
        for option, spec in self.given.items():
            if isinstance(spec, list | tuple):
                named[option] = [table.find(one, option=option) for one in spec]
            else:
                named[option] = table.find(spec, option=option)
        if self.text_column is None:
            named["text_column"] = _longest_column(table)
        return Columns(**named)

    def settled_by(self, corpus: Corpus) -> "Columns":
        """For more of a source, whose texts are in the column that its first were."""
        return dataclasses.replace(self, text_column=corpus.text_column or self.text_column)

    def refuse(self, source: object) -> None:
        """Raises InputError if dates, groups or ids are wanted of a source that has no columns."""
        if options := sorted(self.given.keys() - {"text_column", "effects"}):
            raise InputError(f"`{options[0]}` needs a table, but {source} is a folder or archive.")


# The documents, and the test documents of a source that is split.
Corpora = tuple[Corpus, Corpus | None]
# What is read whole in any case, such as a folder of texts, is a `Corpus` at once.
TextBatch = tables.Table | Lines | Counts | Corpus


def read_folder(
    path: Path,
    columns: Columns,
    vocabulary_file: files.StrPath | None,
    options: tables.TableOptions,
) -> Corpora:
    """Reads a folder or archive of texts, or of counts."""
    columns.refuse(path)
    notes.unused(f"{path} is not a table", text_column=columns.text_column, **options.of_layout)
    word_list = files.at(vocabulary_file) if vocabulary_file else None
    with files.listing(path) as listing:
        if count_files := bag_of_words.find_counts(listing):
            word_list = word_list or bag_of_words.find_vocabulary(count_files[-1], listing)
            return _read_count_files(path, count_files, word_list, options.encoding)
        return from_files(text_folders.read_texts(path, listing, options.encoding))


def read_batches(
    path: Path,
    size: float,
    columns: Columns,
    vocabulary_file: files.StrPath | None,
    options: tables.TableOptions,
) -> Iterator[TextBatch]:
    """Reads a file that is no archive, about `size` bytes at a time."""
    file = files.at(path)
    word_list = files.at(vocabulary_file) if vocabulary_file else None
    if columns.given or options.of_layout or file.suffix in tables.SUFFIXES:
        notes.unused(f"{path} holds texts", vocabulary_file=vocabulary_file)
        specs = (str(spec) for specs in columns.given.values() for spec in np.ravel(specs))
        expect = [spec for spec in specs if not re.fullmatch(r"[-+]?\d+", spec)]
        return tables.read_batches(path, size, options, expect=expect)
    encoding = text.find_encoding(file, options.encoding)
    if word_list or bag_of_words.is_bag_of_words(file, encoding):
        # A zip stands for the file in it, so the word list is looked for under the zip's name.
        outer = dataclasses.replace(file, name=file.name.with_name(path.name.removesuffix(".zip")))
        word_list = word_list or bag_of_words.find_vocabulary(outer, files.beside(path))
        return _counts(file, word_list, options.encoding, size)
    return _lines(file, encoding, size)


def of_batch(batch: TextBatch, columns: Columns) -> Corpus:
    """Makes a document of each row."""
    if isinstance(batch, Corpus):
        return batch
    if isinstance(batch, tables.Table):
        return _from_table(batch, columns.found_in(batch))
    ids, id_note = list(map(str, batch.rows)), Corpus.id_note
    if batch.rows.dtype.kind != "i":
        id_note = f"{_what_ids_are(batch)}; `id_column` names your own."
    if isinstance(batch, Lines):
        return Corpus(batch.texts.to_pylist(), ids=ids, id_note=id_note)
    return Corpus(None, batch.counts, batch.vocabulary, ids=ids, id_note=id_note)


def _longest_column(table: tables.Table) -> str:
    sizes = {name: sum(map(len, table.text(name))) for name in table.names}
    first, *others = sorted(sizes, key=sizes.__getitem__, reverse=True)
    if others and sizes[first] < 3 * sizes[others[0]]:
        raise InputError(
            f"{table}: the texts could be in column {first!r} or {others[0]!r}. "
            "Name theirs with `text_column`."
        )
    notes.add(f"Took the texts from column {first!r}; `text_column` names another.")
    return first


def _from_table(table: tables.Table, columns: Columns) -> Corpus:
    def unified(name: str | None) -> list[str] | None:
        return values.unified(table.column(name)).tolist() if name else None

    time = columns.time_column
    ids, kept = Roles(columns.id_column, keep_columns=columns.keep_columns).carried(table)
    covariates = None
    if columns.effects:
        only = table.arrow.select(list(dict.fromkeys(columns.effects)))
        covariates = dataclasses.replace(table, arrow=only).into_frame()
    if columns.id_column:
        wording = "In `id_column`, {count:,} rows repeat the value of an earlier one."
        repeats = pd.Index(values.unified(ids)).duplicated()
        notes.warn(notes.Doubt.of(wording, count=np.count_nonzero(repeats)))
    return Corpus(
        table.text(columns.text_column),
        ids=list(map(str, ids)),
        times=table.text(time) if time else None,
        groups=unified(columns.group_column),
        days=dates.typed_days(table.column(time)) if time else None,
        id_note="" if columns.id_column else _id_note(table),
        kept=kept,
        clusters=unified(columns.cluster_column),
        covariates=covariates,
        text_column=columns.text_column,
        date_orders=table.habits.get(time, tables.Habits()).day_first,
        zone=dates.typed_zone(table.column(time)) if time else None,
    )


def _what_ids_are(batch: tables.Table | Lines | Counts) -> str:
    if batch.rows.dtype.kind == "i":
        return f"In the results, id is the {batch.rows.name} number in {Path(batch.source).name}"
    return f"In the results, id is the file's name and the {batch.rows.name} number"


def _id_note(table: tables.Table) -> str:
    if name := names.find("id", table.names):
        advice = f'For that, give `id_column="{name}"`.'
        return notes.Doubt(f"{_what_ids_are(table)}, and not its column {name!r}. {advice}")
    return f"{_what_ids_are(table)}; `id_column` names your own."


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


def _lines(file: files.File, encoding: str, size: float) -> Iterator[Lines]:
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
    for lines in iterators.grouped(checked(), lambda line: 8 + len(line), size):
        rows = pd.RangeIndex(first, first + len(lines), name="line")
        first = rows.stop
        yield Lines(pa.array(lines, pa.large_string()), rows, str(file))
    wording = "Read each line of {file} as a document; for a table, give `text_column`."
    notes.add(notes.Note.of(wording, file=notes.First(file)))
    wording = "Blank lines were kept as empty documents: {count:,} of {total:,}."
    notes.add(notes.Note.of(wording, count=blank, total=count))


def _counts(
    file: files.File, word_list: files.File, encoding: str | None, size: float
) -> Iterator[Counts]:
    words, first = bag_of_words.read_words(word_list, encoding), 1
    for counts in bag_of_words.read_parts(file, len(words), encoding, size):
        rows = pd.RangeIndex(first, first + counts.shape[0], name="document")
        first = rows.stop
        yield Counts(counts.astype(np.int32, copy=False), words, rows, str(file))


def _read_count_files(
    path: Path, count_files: Sequence[files.File], word_list: files.File, encoding: str | None
) -> Corpora:
    """Reads the one file of counts in a folder, or its training and test files."""

    def read(file: files.File) -> Corpus:
        return of_batch(next(_counts(file, word_list, encoding, math.inf)), Columns())

    first, last = count_files[0], count_files[-1]
    if len(count_files) == 1:
        return read(first), None
    if len(count_files) == 2 and "test" in first.name.name and "train" in last.name.name:
        return read(last), read(first)
    raise InputError(f"{path} holds several files of counts. Give one, such as {first}.")
