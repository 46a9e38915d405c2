"""Reads columns of text as numbers, however people and spreadsheets write them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rll_jax.errors import InputError

TEXT = pd.StringDtype("pyarrow")

# In lower case. `None` and dashes are missing numbers, but among words they are categories.
_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
MISSING = frozenset(["", "na", "n/a", "nan", "null", "?", "<na>", "\\n", *_SPREADSHEET_ERRORS])
MISSING_NUMBER = MISSING | {"none", "-", "--", "\u2013", "\u2014", "."}

_LONGEST_NUMBER = 64
_MOST_CODES = 20
_PLAIN = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_OTHER_MARK = {".": ",", ",": "."}
_RESPELLINGS = (
    ("\u2212", "-"),
    (r"^([(+-]?)[$€£¥] ?| ?[$€£¥%]$", r"\1"),
    (r"^\(([\d.,' ]+)\)$", r"-\1"),
    (r"^([\d.,' ]+)-$", r"-\1"),
)


class Reading(NamedTuple):
    """A column read as numbers.

    Attributes:
        values: float64, NaN where a cell is missing or a word.
        words: True where a cell is neither a number nor missing.
    """

    values: np.ndarray
    words: np.ndarray

    @property
    def size(self) -> int:
        """How many cells are numbers."""
        return int(np.count_nonzero(~np.isnan(self.values)))


def as_text(cells: pd.Series) -> pd.Series:
    """Returns any column as text: "" where a cell is missing, and whole floats without ".0"."""
    text = cells.astype(TEXT).fillna("")
    return text.str.removesuffix(".0") if cells.dtype.kind == "f" else text


def read_numbers(cells: pd.Series, decimal: str = ".") -> Reading:
    """Reads text with a given decimal mark; the other mark may separate thousands.

    >>> read_numbers(pd.Series(["1.234,5", "(2)", "NA", "many"]), ",").values.tolist()
    [1234.5, -2.0, nan, nan]
    """
    text = _tidy(cells)
    text = pc.if_else(pc.is_in(text, pa.array(sorted(MISSING_NUMBER))), None, text)
    if decimal == ".":
        try:
            return Reading(_floats(text), np.zeros(len(text), bool))
        except pa.ArrowInvalid:
            pass  # Some cell is not a plain number, so every cell is matched against patterns.
    text = pc.utf8_normalize(text, "NFKC")
    for pattern, replacement in _RESPELLINGS:
        text = pc.replace_substring_regex(text, pattern, replacement)
    other = _OTHER_MARK[decimal]
    thousands = f"[{other} '\u2019]"
    grouped = rf"^[+-]?[1-9]\d{{0,2}}((,\d\d)*{thousands}\d{{3}})+([{decimal}]\d*)?$"
    text = pc.if_else(
        pc.match_substring_regex(text, grouped),
        pc.replace_substring_regex(text, thousands, ""),
        text,
    )
    clashes = pc.match_substring(text, other)
    text = pc.replace_substring(text, decimal, ".")
    is_number = pc.and_not(pc.match_substring_regex(text, _PLAIN), clashes)
    words = pc.invert(is_number).fill_null(False).to_numpy(zero_copy_only=False)
    return Reading(_floats(pc.if_else(is_number, text, None)), words)


def is_numeric(cells: pd.Series, reading: Reading) -> bool:
    """Tells numbers, perhaps with a stray word, from categories such as `2`, `4` and `more`."""
    words = int(reading.words.sum())
    if words == 0 or words >= reading.size:
        return words == 0
    if words == 1:
        return True
    measured = len(pd.unique(reading.values)) > _MOST_CODES
    return measured and (words <= reading.size / 20 or cells[reading.words].nunique() <= 3)


def convert(
    cells: pd.DataFrame, *, decimal: str | None, point_by_default: bool, notes: list[str]
) -> pd.DataFrame:
    """Turns the columns that hold numbers into float64, and leaves the others as they are.

    Args:
        cells: Text columns; any other is passed through.
        decimal: The decimal mark. By default each column's own cells settle it, else the other
            columns do.
        point_by_default: Whether the file's format makes `1.234` a fraction if no cell settles it.
        notes: Gains what was settled.

    Returns:
        The same table. A stray word stays among its column's numbers, for `FeatureEncoder` to
        refuse if the column is needed.

    Raises:
        InputError: Nothing settles whether a mark separates thousands or decimals.
    """
    columns = dict(cells.items())
    readings = {
        name: _best_readings(column, decimal)
        for name, column in columns.items()
        if column.dtype == TEXT
    }
    settled = {mark for found in readings.values() if len(found) == 1 for mark in found} - {""}
    if "," in settled and decimal is None:
        notes.append("Numbers were read with a decimal comma; --decimal overrides that.")
    for name, found in readings.items():
        if not found:
            continue
        column = columns[name]
        mark = next(iter(found))
        if len(found) > 1:
            mark = _settle(column, found, settled, point_by_default, notes)
        values, words = found[mark]
        numbers = pd.Series(values, cells.index)
        columns[name] = numbers.astype(object).mask(words, column) if words.any() else numbers
    frame = pd.DataFrame(columns, cells.index, copy=False)
    frame.attrs = cells.attrs
    return frame


def place(cells: pd.Series | pd.DataFrame, row: int) -> str:
    """Names the file and line of a row, as far as `cells` remembers them, for a message."""
    line = f"{cells.index.name or 'row'} {cells.index[row]}"
    return f"{cells.attrs['source']}, {line}" if "source" in cells.attrs else line.capitalize()


def _best_readings(cells: pd.Series, decimal: str | None) -> dict[str, Reading]:
    """Returns the readings that fit best by decimal mark, "" if none shows; nothing for text."""
    if cells.str.len().median() > _LONGEST_NUMBER:
        return {}
    text = pa.array(cells)
    has_comma, has_point = (pc.any(pc.match_substring(text, mark)).as_py() for mark in ",.")
    if decimal or not (has_comma or has_point):
        found = {"": read_numbers(cells, decimal or ".")}
    else:
        found = {".": read_numbers(cells, ".")}
        if has_comma or found["."].words.any() or _points_may_group(text):
            found[","] = read_numbers(cells, ",")
    if len(found) == 2:
        _check_one_mark(cells, found["."].words, found[","].words)
    most = max(reading.size for reading in found.values())
    found = {mark: reading for mark, reading in found.items() if reading.size == most}
    first, *others = found.values()
    if others and np.array_equal(first.values, others[0].values, equal_nan=True):
        found = {"": first}
    return found if most and is_numeric(cells, first) else {}


def _check_one_mark(cells: pd.Series, not_point: np.ndarray, not_comma: np.ndarray) -> None:
    if not_point.any() and not_comma.any() and not (not_point & not_comma).any():
        first, second = sorted((int(not_point.argmax()), int(not_comma.argmax())))
        raise InputError(
            f"{place(cells, second)}, column {cells.name!r}: {cells.iloc[second]!r} has another "
            f"decimal mark than {cells.iloc[first]!r} above it. Write them all alike."
        )


def _points_may_group(text: pa.Array) -> bool:
    pointed = _tidy(text.filter(pc.match_substring(text, ".")))
    return pc.all(pc.match_substring_regex(pointed, r"^\D*[1-9]\d{0,2}\.\d{3}\D*$|^\.$")).as_py()


def _settle(
    cells: pd.Series,
    found: Mapping[str, Reading],
    settled: set[str],
    point_by_default: bool,
    notes: list[str],
) -> str:
    """Chooses the decimal mark of a column whose own cells allow both."""
    point, comma = found["."].values, found[","].values
    row = int(np.argmax((point != comma) & ~(np.isnan(point) & np.isnan(comma))))
    cell = cells.iloc[row]
    if point_by_default and "," not in settled and "," not in cell:
        return "."
    if len(settled) != 1:
        raise InputError(
            f"{place(cells, row)}, column {cells.name!r}: the mark in {cell!r} may separate "
            "thousands or decimals. Give --decimal=. or --decimal=, to settle it."
        )
    (mark,) = settled
    notes.append(
        f"In column {cells.name!r}, {cell!r} was read as {found[mark].values[row]:g}, since other "
        f"columns have {mark!r} as their decimal mark; --decimal overrides that."
    )
    return mark


def _tidy(cells: pd.Series | pa.Array) -> pa.Array:
    text = pa.array(cells.astype(TEXT)) if isinstance(cells, pd.Series) else cells
    return pc.ascii_lower(pc.utf8_trim_whitespace(text))


def _floats(text: pa.Array) -> np.ndarray:
    return pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False)
