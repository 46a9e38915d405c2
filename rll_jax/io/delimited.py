"""Reads delimited text into columns of text, and remembers the line on which each row began.

Arrow parses each block of regular records. It has no word for a field that is padded before its
quotation mark, a ragged row or an unclosed quote, so a block with one goes to the `csv` module,
which mends the row or names its line.
"""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.io import cells, delimiters, files, header, text

_BLOCK_CHARACTERS = 4 << 20


class _QuotingError(InputError):
    """A quotation mark does not follow the rules of CSV."""


class _Dialect(NamedTuple):
    delimiter: str
    has_quotes: bool = True
    # Excel's "sep=;" line, and any blank ones above it.
    skipped_lines: int = 0


class _Block(NamedTuple):
    """Some records, the line on which each began, and how many lines they took in all."""

    columns: list[pa.ChunkedArray]
    lines: np.ndarray
    line_count: int


def read(
    file: files.File,
    encoding: str,
    *,
    delimiter: str | None,
    has_header: bool | None,
    expect: Sequence[str],
) -> cells.Cells:
    """Reads the table in a text file. See `tables.read_table`."""
    # The limit is the whole process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), text.MAX_LINE_CHARACTERS))
    dialect = _find_dialect(file, encoding, delimiter)
    try:
        return _read(file, encoding, dialect, has_header, expect)
    except _QuotingError:
        if dialect.delimiter != "\t":
            raise
    # Many programs write tab-separated text with no quoting at all.
    notes.add(f"Quotation marks in {file} were read as part of the text.")
    return _read(file, encoding, dialect._replace(has_quotes=False), has_header, expect)


def _find_dialect(file: files.File, encoding: str, given: str | None) -> _Dialect:
    number, first = next(text.records(file, encoding), (0, ""))
    if hint := re.fullmatch(r'"?sep=(.?)"?', first):
        return _Dialect(delimiters.named(given or hint[1] or "tab"), skipped_lines=number)
    if given is not None:
        return _Dialect(delimiters.named(given))
    return _Dialect(delimiters.find(_lines(_blocks(file, encoding))))


def _read(
    file: files.File,
    encoding: str,
    dialect: _Dialect,
    has_header: bool | None,
    expect: Sequence[str],
) -> cells.Cells:
    lines = _lines(_blocks(file, encoding, dialect.skipped_lines))
    rows = _rows(lines, dialect.skipped_lines + 1, dialect, file)
    sample = list(
        itertools.islice((r for r in rows if any(map(str.strip, r[2]))), header.SAMPLE_ROWS)
    )
    if not sample:
        raise InputError(f"{file} is empty.")
    starts, ends, top = zip(*sample, strict=True)
    cells.check_width(max(map(len, top)), file)
    layout = header.find_layout(
        top, starts, header=has_header, expect=expect, where=f"{file}, line"
    )

    line = (ends[layout.first_record - 1] if layout.first_record else dialect.skipped_lines) + 1
    blocks = _blocks(file, encoding, line - 1)
    chunks: list[list[pa.Array]] = [[] for _ in range(layout.width)]
    numbers = [np.zeros(0, np.int64)]
    for block in blocks:
        parsed = _parse_regular(block, line, dialect, layout.width)
        parsed = parsed or _parse_any(block, blocks, line, dialect, layout, file)
        for gathered, column in zip(chunks, parsed.columns, strict=True):
            gathered += column.chunks
        numbers.append(parsed.lines)
        line += parsed.line_count
    return cells.Cells(
        [pa.chunked_array(gathered, pa.string()) for gathered in chunks],
        pd.Index(np.concatenate(numbers), name="line"),
        layout.header,
        point_by_default=dialect.delimiter in (",", delimiters.SPACES),
    )


def _parse_regular(block: str, line: int, dialect: _Dialect, width: int) -> _Block | None:
    """Parses a block with Arrow, or returns None if that would not be exact."""
    delimiter, data = dialect.delimiter, block.encode()
    if delimiter == delimiters.SPACES or not delimiter.isascii():
        return None
    if dialect.has_quotes and b'"' in data and not _is_well_quoted(data, delimiter):
        return None
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=len(data) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                quote_char=dialect.has_quotes and '"',
                newlines_in_values=True,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns, line_count = table.columns, data.count(b"\n")
    heights = np.ones(len(table), np.int64)
    if line_count != len(table):
        heights += sum(pc.count_substring(column, "\n").to_numpy() for column in columns)
    if b" " in data:
        columns = [pc.ascii_ltrim(column, " ") for column in columns]
    lines, filled = line + heights.cumsum() - heights, _filled_rows(columns)
    if filled.all():
        return _Block(columns, lines, line_count)
    return _Block([column.filter(filled) for column in columns], lines[filled], line_count)


def _is_well_quoted(data: bytes, delimiter: str) -> bool:
    """Whether each quoted field is closed, and has no space on either side of its first mark."""
    end = rf"\x{ord(delimiter):02x}\n"
    field = rf'"(?:(?:[^" ]|"")(?:[^"]|"")*)?"| *(?:[^" {end}][^{end}]*)?'
    return pc.match_substring_regex(pa.scalar(data), rf"\A(?:(?:{field})[{end}])*\z").as_py()


def _filled_rows(columns: Sequence[pa.ChunkedArray]) -> np.ndarray:
    """Which rows hold more than white space. The first column usually settles that."""
    filled = np.zeros(len(columns[0]), bool)
    for column in columns:
        filled |= pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy()
        if filled.all():
            break
    return filled


def _parse_any(
    block: str,
    later_blocks: Iterator[str],
    line: int,
    dialect: _Dialect,
    layout: header.Layout,
    file: files.File,
) -> _Block:
    """Parses a block row by row, and as many later ones as it takes to end with a whole record."""
    last_line = line - 1

    def counted(blocks: Iterable[str]) -> Iterator[str]:
        nonlocal last_line
        for one in blocks:
            last_line += one.count("\n")
            yield one

    starts, records = [], []
    lines = _lines(counted(itertools.chain([block], later_blocks)))
    for start, end, row in _rows(lines, line, dialect, file):
        if any(map(str.strip, row)):
            starts.append(start)
            records.append(
                row if len(row) == layout.width else layout.fit(row, f"{file}, line {start}")
            )
        if end == last_line:
            break
    by_column = zip(*records, strict=True) if records else [()] * layout.width
    columns = [pa.chunked_array([column], pa.string()) for column in by_column]
    return _Block(columns, np.array(starts, np.int64), last_line + 1 - line)


def _rows(
    lines: Iterator[str], first_line: int, dialect: _Dialect, file: files.File
) -> Iterator[tuple[int, int, list[str]]]:
    """Yields each row's first line, last line and cells."""
    quoting = csv.QUOTE_MINIMAL if dialect.has_quotes else csv.QUOTE_NONE
    reader = delimiters.split(lines, dialect.delimiter, quoting=quoting, strict=True)
    start = first_line
    try:
        for row in reader:
            yield start, first_line + reader.line_num - 1, row
            start = first_line + reader.line_num
    except csv.Error as error:
        raise _QuotingError(
            f"{file}, line {start}: a quoted field is not closed properly ({error}). Double any "
            "quotation mark inside a field, or give `delimiter`."
        ) from None


def _blocks(file: files.File, encoding: str, skipped_lines: int = 0) -> Iterator[str]:
    """Yields the text below some lines. A block ends with a line feed, outside quotes if it can."""
    carried = ""
    for block in text.blocks(file, encoding, size=_BLOCK_CHARACTERS):
        block = block.replace("\0", "")  # Fixed-width exports pad with NULs.
        block = carried + block + "\n" * (not block.endswith("\n"))
        if skipped_lines:
            *skipped, block = block.split("\n", skipped_lines)
            skipped_lines -= len(skipped)
        cut = _last_record_end(block)
        carried = block[cut:]
        if cut:
            yield block[:cut]
    if carried:
        yield carried


def _last_record_end(block: str) -> int:
    """Where the last line with an even number of quotation marks above it starts, or the end."""
    cut, quotes = len(block), block.count('"')
    while quotes % 2:
        start = block.rfind("\n", 0, block.rfind('"', 0, cut)) + 1
        cut, quotes = start, quotes - block.count('"', start, cut)
    return cut if cut > len(block) / 2 else len(block)


def _lines(blocks: Iterable[str]) -> Iterator[str]:
    return itertools.chain.from_iterable(io.StringIO(block, "\n") for block in blocks)
