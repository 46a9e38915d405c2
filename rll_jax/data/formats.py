"""Reads the cells of delimited text, xlsx, JSON Lines and Parquet files."""

import contextlib
import csv
import datetime
import io
import itertools
import json
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa

from rll_jax.data import files, layout, numbers
from rll_jax.errors import InputError

MAX_LINE_CHARACTERS = 64 << 20
MAX_COLUMNS = 100_000

_BATCH_CELLS = 1 << 19
_BATCH_ROWS = 512
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": layout.SPACES, "spaces": layout.SPACES}

_NumberedRow = tuple[int, list[str]]


class Cells(NamedTuple):
    """A file's cells, before its column names are tidied.

    Attributes:
        frame: Columns in file order, indexed by line, row or record number.
        names: The header, if there is one.
        point_by_default: Whether the format makes `1.234` a fraction if no cell settles it.
    """

    frame: pd.DataFrame
    names: Sequence[str] | None
    point_by_default: bool = True


class _QuotingError(InputError):
    """A quotation mark does not follow the rules of CSV."""


def read_text(
    path: Path,
    *,
    encoding: str | None,
    delimiter: str | None,
    header: bool | None,
    expect: Sequence[str],
    notes: list[str],
    quoting: Any = csv.QUOTE_MINIMAL,
) -> Cells:
    """Reads delimited text or JSON, as its first line suggests. See `tables.read_table`."""
    found: list[str] = []
    # The limit is the whole process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    try:
        with files.open_text(path, encoding=encoding, notes=found) as text:
            first, lines = _peek(_lines(text, path))
            is_json = files.content_suffix(path) in (".json", ".jsonl", ".ndjson")
            if is_json or (delimiter is None and re.match(r'\s*\[?\s*\{\s*"', first)):
                cells = _read_json(lines, path, is_array=first.lstrip().startswith("["))
            else:
                if hint := re.fullmatch(r'"?sep=(.)"?\n', first):
                    delimiter = delimiter or hint[1]
                    lines = ("\n" if line is first else line for line in lines)
                delimiter, lines = _delimiter(delimiter, lines)
                rows = _delimited_rows(lines, delimiter, quoting, path)
                cells = _gather(rows, path, "line", header, expect, found)
                cells = cells._replace(point_by_default=delimiter in (",", layout.SPACES))
    except _QuotingError:
        if delimiter != "\t" or quoting == csv.QUOTE_NONE:
            raise
        # Many programs write tab-separated text with no quoting at all.
        notes.append(f"Quotation marks in {path} were read as part of the text.")
        return read_text(
            path,
            encoding=encoding,
            delimiter=delimiter,
            header=header,
            expect=expect,
            notes=notes,
            quoting=csv.QUOTE_NONE,
        )
    notes.extend(found)
    return cells


def read_xlsx(
    path: Path, *, sheet: str | None, header: bool | None, expect: Sequence[str], notes: list[str]
) -> Cells:
    """Reads the values of one sheet of a workbook. See `tables.read_table`."""
    import openpyxl  # Slow to import, and few tables need it.

    with files.open_binary(path) as binary:
        content = io.BytesIO(binary.read())
    with _refusing(path, "an xlsx workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About styles and other parts that hold no values.
        size = sum(member.file_size for member in zipfile.ZipFile(content).infolist())
        files.check_unpacked_size(size, name=path)
        book = openpyxl.load_workbook(content, read_only=True, data_only=True)
        chosen = _choose_sheet(book.worksheets, sheet, expect, path)
        if sheet is None and len(book.worksheets) > 1:
            notes.append(f"The sheet {chosen.title!r} of {path} was read; --sheet names another.")
        return _gather(_sheet_rows(chosen), path, "row", header, expect, notes)


def read_parquet(path: Path) -> Cells:
    """Reads a Parquet file; columns of floats stay floats, and all others become text."""
    from pyarrow import parquet

    with files.open_binary(path) as binary:
        content = pa.BufferReader(binary.read())
    with _refusing(path, "a Parquet file"):
        file = parquet.ParquetFile(content)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        files.check_unpacked_size(sum(group.total_byte_size for group in groups), name=path)
        table = file.read()
        # pandas stores an index after the columns, where it would pass for the label.
        index = (table.schema.pandas_metadata or {}).get("index_columns", [])
        order = [i for i, name in enumerate(table.column_names) if name in index]
        order = [i for i in order if not table.column_names[i].startswith("__index_level_")]
        order += [i for i, name in enumerate(table.column_names) if name not in index]
        frame = pd.DataFrame({i: _parquet_column(table.column(i)) for i in order})
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
    return Cells(frame, [table.column_names[i] for i in order])


@contextlib.contextmanager
def _refusing(path: Path, kind: str) -> Iterator[None]:
    """Words a reader's failure; on a damaged file these libraries raise errors of any type."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{path} is damaged or is not {kind}: {error}") from None


def _lines(text: TextIO, path: Path) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS), ""), 1):
        if len(line) == MAX_LINE_CHARACTERS:
            raise InputError(
                f"{path}, line {number}: longer than the limit of {MAX_LINE_CHARACTERS:,} "
                "characters. Write one record a line."
            )
        yield line.replace("\0", "")  # Fixed-width exports pad with NULs.


def _peek(lines: Iterator[str]) -> tuple[str, Iterator[str]]:
    """Returns the first line that is not blank, and all the lines."""
    lines, ahead = itertools.tee(lines)
    return next((line for line in ahead if line.strip()), ""), lines


def _delimiter(given: str | None, lines: Iterator[str]) -> tuple[str, Iterator[str]]:
    if given is None:
        return layout.find_delimiter(lines)
    delimiter = _DELIMITER_NAMES.get(given.lower(), given)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise InputError(f"--delimiter must be one character, 'tab' or 'space', not {given!r}.")
    return delimiter, lines


def _delimited_rows(
    lines: Iterator[str], delimiter: str, quoting: Any, path: Path
) -> Iterator[_NumberedRow]:
    reader = layout.split(lines, delimiter, quoting=quoting, strict=True)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise _QuotingError(
            f"{path}, line {line}: a quoted field is not closed properly ({error}). Double any "
            "quotation mark inside a field, or give --delimiter."
        ) from None


def _gather(
    rows: Iterator[_NumberedRow],
    path: Path,
    unit: str,
    header: bool | None,
    expect: Sequence[str],
    notes: list[str],
) -> Cells:
    """Finds the header among the first rows, and packs the rest into columns."""
    rows = (row for row in rows if any(map(str.strip, row[1])))
    sample = list(itertools.islice(rows, layout.SAMPLE_ROWS))
    if not sample:
        raise InputError(f"{path} is empty.")
    widest = max(len(row) for _, row in sample)
    _check_width(widest, path)
    in_sheet = unit == "row"
    if in_sheet:  # A sheet does not store the empty cells that end a row.
        sample = [(number, row + [""] * (widest - len(row))) for number, row in sample]
    lines, top = zip(*sample, strict=True)
    where = f"{path}, {unit}"
    start = layout.find_start(top, lines, header=header, expect=expect, where=where, notes=notes)
    names = sample[start.row][1] if start.is_header else None
    sample = sample[start.row + start.is_header :]
    if names and [row[0] for _, row in sample if len(row) == len(names) + 1][:2] == ["1", "2"]:
        names = ["", *names]  # R writes no name above its row numbers.
    if names and names[0] == "#" and len(names) > layout.usual_width(top):
        names = names[1:]  # NumPy writes the header as a comment.
    width = len(names) if names else layout.usual_width(row for _, row in sample)
    least = max((i + 1 for i, name in enumerate(names) if name.strip())) if names else width

    def fitted(number: int, row: list[str]) -> _NumberedRow:
        if (len(row) < least and not in_sheet) or layout.count_filled(row[width:]):
            raise InputError(
                f"{where} {number}: {len(row)} fields ({layout.preview(row)}) where the "
                f"table has {width}. Mend the {unit}, or give --delimiter."
            )
        return number, row[:width] + [""] * (width - len(row))

    body = (row if len(row[1]) == width else fitted(*row) for row in itertools.chain(sample, rows))
    return Cells(_pack(body, width, unit), names)


def _pack(rows: Iterable[_NumberedRow], width: int, unit: str) -> pd.DataFrame:
    """Moves rows into Arrow columns a batch at a time, as Python strings take far more memory."""
    rows = iter(rows)
    size = min(_BATCH_ROWS, max(64, _BATCH_CELLS // width))
    index, chunks = [np.zeros(0, np.int64)], []
    while batch := list(itertools.islice(rows, size)):
        numbered, cells = zip(*batch, strict=True)
        index.append(np.array(numbered))
        chunks.append([pa.array(column, pa.large_string()) for column in zip(*cells, strict=True)])
    columns = (pa.chunked_array([c[i] for c in chunks], pa.large_string()) for i in range(width))
    return pd.DataFrame(
        dict(enumerate(map(pd.arrays.ArrowStringArray, columns))),
        pd.Index(np.concatenate(index), name=unit),
    )


def _check_width(width: int, path: Path) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"{path} has more than the limit of {MAX_COLUMNS:,} columns.")


def _read_json(lines: Iterator[str], path: Path, *, is_array: bool) -> Cells:
    # Numbers are kept as written, like those in delimited text.
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)

    def parse(text: str, line: int) -> Any:
        try:
            return decoder.decode(text.rstrip())
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {line + error.lineno - 1}, character {error.colno}: not valid JSON "
                f"({error.msg}). Write one object a line, or one array of objects."
            ) from None
        except RecursionError:
            raise InputError(f"{path}, line {line}: the JSON is nested too deeply.") from None

    unit = "record" if is_array else "line"
    records: Iterator[tuple[int, Any]] = (
        enumerate(parse("".join(lines), 1), 1)
        if is_array
        else ((n, parse(line, n)) for n, line in enumerate(lines, 1) if line.strip())
    )
    names: dict[str, None] = {}
    frames = []
    while batch := list(itertools.islice(records, _BATCH_ROWS)):
        for number, record in batch:
            if not isinstance(record, dict) or not record:
                raise InputError(f'{path}, {unit} {number}: expected {{"column": value, ...}}.')
            names.update(dict.fromkeys(record))
            _check_width(len(names), path)
        rows = ((n, [_as_text(record.get(name)) for name in names]) for n, record in batch)
        frames.append(_pack(rows, len(names), unit))
    if not frames:
        raise InputError(f"{path} is empty.")
    return Cells(pd.concat(frames).fillna("").astype(numbers.TEXT), list(map(_as_text, names)))


def _as_text(value: Any) -> str:
    """Writes a JSON, spreadsheet or Parquet value as delimited text would hold it."""
    if isinstance(value, str):
        # JSON can hold half of an emoji, which UTF-8 cannot.
        return value if value.isascii() and "\0" not in value else _encodable(value)
    if value is None:
        return ""
    if isinstance(value, bool | list | dict):
        return _encodable(json.dumps(value, ensure_ascii=False, default=str))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode().replace("\0", "")


def _sheet_rows(sheet: Any) -> Iterator[_NumberedRow]:
    sheet.reset_dimensions()  # Some programs record the wrong extent.
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        yield number, [_as_text(value) for value in values]


def _choose_sheet(
    sheets: Sequence[Any], name: str | None, expect: Sequence[str], path: Path
) -> Any:
    """Returns the named sheet, else the only one that looks like the table that is wanted."""
    if name is None:
        wanted = set(map(layout.fold, expect))

        def likeness(sheet: Any) -> tuple[bool, bool, bool]:
            top = [row for _, row in itertools.islice(_sheet_rows(sheet), layout.SAMPLE_ROWS)]
            filled = list(map(layout.count_filled, top))
            has_names = any(wanted.intersection(map(layout.fold, row)) for row in top)
            return sum(count > 1 for count in filled) > 1, has_names, any(filled)

        scores = {sheet: likeness(sheet) for sheet in sheets if sheet.sheet_state == "visible"}
        chosen = [sheet for sheet, score in scores.items() if score == max(scores.values())]
    else:
        chosen = [sheet for sheet in sheets if layout.fold(sheet.title) == layout.fold(name)]
        if not chosen and name.isdecimal():
            chosen = list(sheets[int(name) : int(name) + 1])
    if len(chosen) != 1:
        titles = layout.preview(sheet.title for sheet in chosen or sheets)
        lacks = "" if name is None else f"no sheet {name!r}, only "
        raise InputError(f"{path} has {lacks}the sheets {titles}. Choose one with --sheet.")
    return chosen[0]


def _parquet_column(column: pa.ChunkedArray) -> Any:
    kind = column.type
    if pa.types.is_floating(kind):
        return column.to_numpy()
    if pa.types.is_nested(kind) or pa.types.is_temporal(kind):
        column = pa.chunked_array([map(_as_text, column.to_pylist())], pa.large_string())
    return pd.arrays.ArrowStringArray(column.cast(pa.large_string()).fill_null(""))
