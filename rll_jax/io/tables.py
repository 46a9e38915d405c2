"""Reads a table in any of the forms in which people, programs and spreadsheets save one."""

import dataclasses
import itertools
import math
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.io import (
    cells,
    decimal_marks,
    delimited,
    files,
    json_records,
    names,
    parquet,
    text,
    xlsx,
)

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx", ".xls")
# The arguments of `read_table` that its caller sets, and no user.
CALLERS_OPTIONS = ("expect", "as_written", "as_shown")

_TOTAL = re.compile(r"(grand )?(totals?|sum):?")


@dataclasses.dataclass
class Table:
    """A file's table, which its reader narrows down in place and then turns `into_frame`.

    Attributes:
        arrow: The columns, under distinct names and of the file's own types. Text may still be
            as written, since only the caller knows whether 007 is a number or a label.
        rows: Each row's line, row or record number. The index's name says which.
        source: What messages call the table.
        has_header: False if the columns are named by `names.positional`.
        decimal: The decimal mark, if the user gave one.
        convention: What is known so far of how the file writes its numbers.
    """

    arrow: pa.Table
    rows: pd.Index
    source: str
    has_header: bool = True
    decimal: str | None = None
    convention: decimal_marks.Convention = decimal_marks.Convention()  # noqa: RUF009

    def __str__(self) -> str:
        return self.source

    @property
    def names(self) -> list[str]:
        """The columns' names."""
        return self.arrow.column_names

    @property
    def has_columns(self) -> bool:
        """False for lines, counts and arrays, which travel under names that start with a space."""
        return not self.names[0].startswith(" ")

    def find(self, spec: str | int, *, option: str) -> str:
        """Returns the name of a column; see `names.require`."""
        return names.require(spec, self.names, source=self.source, option=option)

    def column(self, name: str) -> pd.Series:
        """Returns a column as it is, indexed by `rows`."""
        column = cells.to_series(self.arrow[name]).set_axis(self.rows).rename(name)
        column.attrs["source"] = self.source
        return column

    def text(self, name: str) -> list[str]:
        """Returns a column's cells as written, such as "NA" and "007", with "" for an empty one."""
        if cells.is_text(self.arrow[name].type):
            return self.arrow[name].fill_null("").to_pylist()
        codes, spellings = cells.distinct_spellings(self.column(name))
        return [spellings[code] for code in codes]

    def keep_columns(self, kept: Sequence[str]) -> None:
        """Drops all other columns."""
        self.arrow = self.arrow.select(kept)

    def keep_rows(self, mask: np.ndarray) -> None:
        """Drops the rows where a mask is false."""
        if not mask.all():
            self.arrow, self.rows = self.arrow.filter(mask), self.rows[mask]

    def into_frame(self, trained: decimal_marks.Convention | None = None) -> pd.DataFrame:
        """Returns the table with its numbers parsed. That empties it, so as not to hold both.

        The frame's `attrs` hold its "source" and its "decimal" convention. `trained` is that of a
        model's training table.

        Raises:
            InputError: Nothing settles whether a mark separates thousands or decimals.
        """
        columns = dict(zip(self.names, self.arrow.columns, strict=True))
        self.arrow = pa.table({})
        convention = decimal_marks.parse_columns(
            columns,
            decimal=self.decimal,
            own=self.convention,
            trained=trained,
            place=lambda row: f"{self.source}, {self.rows.name} {self.rows[row]}",
        )
        frame = cells.to_frame(columns).set_axis(self.rows)
        frame.attrs |= {"source": self.source, "decimal": tuple(convention)}
        return frame


def read_table(
    path: files.StrPath,
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    expect: Sequence[str] = (),
    as_written: Collection[str | int] | None = None,
    as_shown: bool = True,
) -> Table:
    """Reads delimited text, JSON Lines, Parquet or xlsx, compressed or not.

    Args:
        path: The file. Its content, not its name, decides the format.
        encoding: Of a text file. By default the one that a byte-order mark names, else UTF-8,
            else Windows-1252.
        delimiter: One character, "tab" or "space". By default the first rows settle it.
        decimal: "." or ",". By default the numbers settle it.
        header: Whether a row names the columns. By default the first rows settle it.
        sheet: A workbook's sheet, by name or position. Needed only if several hold tables.
        expect: Names of columns that the caller will ask for, which help to find the header.
        as_written: The only columns, by name or position, whose text the caller needs, so that
            the others may be parsed as they are read. By default it needs all.
        as_shown: Whether a sheet is read as its user sees it. The models of format version 1 were
            trained on the values as they are stored.

    Raises:
        InputError: The file is broken, has no rows, or is ambiguous without one of the options.
    """
    options: dict[str, Any] = {"encoding": encoding, "delimiter": delimiter, "decimal": decimal}
    options |= {"header": header, "sheet": sheet, "as_written": as_written, "as_shown": as_shown}
    (table,) = read_parts(path, math.inf, expect=expect, **options)
    return table


def read_parts(
    path: files.StrPath,
    size: float,
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    expect: Sequence[str] = (),
    as_written: Collection[str | int] | None = None,
    as_shown: bool = True,
) -> Iterator[Table]:
    """`read_table`, about `size` bytes at a time. A workbook is one part."""
    if decimal not in (None, ".", ","):
        raise InputError(f"`decimal` must be '.' or ',', not {decimal!r}.")
    file = files.at(path)
    magic = files.read_bytes(file, 4)
    if magic in (b"PAR1", b"PK\x03\x04"):
        notes.unused(f"{file} is not a text file", encoding=encoding, delimiter=delimiter)
    if magic != b"PK\x03\x04":
        notes.unused(f"{file} is not a workbook", sheet=sheet)
    if magic == b"PAR1":
        notes.unused(f"{file} always names its columns", header=header)
        parts = parquet.read(file, size)
    elif magic == b"PK\x03\x04":
        whole = xlsx.read(file, sheet=sheet, has_header=header, expect=expect, as_shown=as_shown)
        parts = iter([whole])
    elif magic == b"\xd0\xcf\x11\xe0":
        raise InputError(f"{file} is an old or encrypted workbook. Save it as xlsx or CSV.")
    else:
        encoding = text.find_encoding(file, encoding)
        is_json = file.suffix in (".json", ".jsonl", ".ndjson")
        if is_json or (delimiter is None and json_records.looks_like_json(file, encoding)):
            parts = json_records.read(file, encoding, size)
        else:
            parts = delimited.read(
                file,
                encoding,
                delimiter=delimiter,
                decimal=decimal,
                has_header=header,
                expect=expect,
                as_written=as_written,
                size=size,
            )
    filled = (found for found in parts if len(found.rows) and found.columns)
    if (first := next(filled, None)) is None:
        raise cells.NoRowsError(
            f"{file} has column names but no rows. If it is data, give `header=False`."
        )
    for following in itertools.chain(filled, [None]):
        convention = decimal_marks.Convention(first.shown_mark, first.point_by_default)
        table = Table(_named(first), first.rows, str(file), bool(first.header), decimal, convention)
        if following is None and _ends_with_totals(table):
            place = f"{file}, {table.rows.name} {table.rows[-1]}"
            notes.add(f"{place} is a row of totals, and was left out.")
            table.arrow, table.rows = table.arrow[:-1], table.rows[:-1]
        first = following or first
        yield table


def _named(found: cells.Cells) -> pa.Table:
    """Names every column distinctly, without the blank ones that stray delimiters leave."""
    written = list(map(names.tidy, found.header or [""] * len(found.columns)))

    def is_blank(position: int) -> bool:
        column = found.columns[position]
        if written[position] or not cells.is_text(column.type):
            return False
        return not pc.any(pc.not_equal(column, "")).as_py()

    kept = list(range(len(written)))
    while len(kept) > 1 and is_blank(kept[-1]):
        kept.pop()
    if found.header:  # Without names, a blank column holds the place of those after it.
        kept = [position for position in kept if not is_blank(position)] or kept
    elif len(kept) < len(written):
        notes.add("The last column is empty in every row, and was left out.")
    columns: dict[str, pa.ChunkedArray] = {}
    for position in kept:
        name = first = written[position] or names.positional(len(columns))
        while name in columns:
            name = f"{name}_{len(columns)}"
        if name != first:
            notes.add(f"More than one column is named {first!r}; a later one is now {name!r}.")
        columns[name] = found.columns[position]
    return pa.table(columns)


def _ends_with_totals(table: Table) -> bool:
    """Whether the last row holds only the word "Total", and then figures."""
    spelled = ((column, cells.spell(column[-1].as_py())) for column in table.arrow.columns)
    filled = ((column, cell) for column, cell in spelled if cell.strip())
    column, word = next(filled, (None, ""))
    if not _TOTAL.fullmatch(names.fold(word)):
        return False
    others = [cell for _, cell in filled]
    is_once = pc.sum(pc.equal(column, word)).as_py() == 1
    return is_once and bool(others) and not any(re.search(r"[^\W\d_eE]", cell) for cell in others)
