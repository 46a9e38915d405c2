"""Turns a table's columns into the float matrix that a classifier takes."""

import dataclasses
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from rll_jax.data import layout, numbers, tables
from rll_jax.errors import InputError

MAX_CATEGORIES = 100
MAX_MATRIX_BYTES = 16 << 30

_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|index)|^unnamed: 0)$|[a-z]I[dD]$")
_DATE_NAME = re.compile(r"(?i:(^|[\W_])(date|datetime|timestamp)($|[\W_]))|[a-z]Date")
# 1927 to 2064, as a spreadsheet counts days.
_DAY_NUMBERS = (10_000, 60_000)
_FLOAT32_MAX = float(np.finfo(np.float32).max)

Features: TypeAlias = pd.DataFrame | np.ndarray


@dataclasses.dataclass(frozen=True)
class _Column:
    """A column in use: what fills its empty cells and, for text, its categories."""

    name: str
    fill: float | str
    categories: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class FeatureEncoder:
    """Keeps numbers unscaled, gives each category a column of its own, and fills empty cells.

    >>> table = pd.DataFrame({"age": [30, None, 50], "city": ["Oslo", "Rome", "Oslo"]})
    >>> encoder = FeatureEncoder.fit(table)
    >>> encoder.feature_names
    ('age', 'city=Oslo', 'city=Rome')
    >>> encoder.transform(table).tolist()
    [[30.0, 1.0, 0.0], [40.0, 0.0, 1.0], [50.0, 1.0, 0.0]]

    Attributes:
        columns: The names of all the training columns, in order, those left out included.
        used: The columns that give features.
        notes: What `fit` filled in or left out.
    """

    columns: tuple[str, ...]
    used: tuple[_Column, ...]
    notes: tuple[str, ...] = ()

    @classmethod
    def fit(cls, frame: Features) -> Self:
        """Learns the medians, the categories and the columns to leave out from training rows.

        Args:
            frame: A table, or an array `[N, F]`. An array of numbers keeps all its columns.

        Raises:
            InputError: A column of numbers holds a word or an infinity, or no column is usable.
        """
        if _is_matrix(frame):
            names = _names(frame)
            matrix = _checked_matrix(frame, names)
            columns = tuple(map(_Column, names, _medians(matrix)))
            return cls(names, columns, _fill_notes(names, np.isnan(matrix).sum(axis=0)))
        frame = _as_frame(frame)
        used, missing, notes = [], [], list[str]()
        left_out: dict[str, list[str]] = {}
        for name, cells in frame.items():
            fitted = _fit_column(cells, notes, keep=frame.shape[1] == 1)
            if isinstance(fitted, str):
                left_out.setdefault(fitted, []).append(name)
            else:
                used.append(fitted[0])
                missing.append(fitted[1])
        notes += [f"Left out as {why}: {layout.preview(names)}." for why, names in left_out.items()]
        if not used:
            raise InputError(f"{_source(frame)} has no column to learn from. {' '.join(notes)}")
        notes += _fill_notes([column.name for column in used], missing)
        return cls(tuple(frame.columns), tuple(used), tuple(notes))

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The name of each output column; `city=Oslo` for a category."""
        return tuple(
            name
            for column in self.used
            for name in [f"{column.name}={value}" for value in column.categories] or [column.name]
        )

    @property
    def numeric(self) -> np.ndarray:
        """`[F]`, False for the one-hot columns."""
        sizes = [len(column.categories) or 1 for column in self.used]
        return np.repeat([not column.categories for column in self.used], sizes)

    def transform(self, frame: Features, *, notes: list[str] | None = None) -> np.ndarray:
        """Encodes rows.

        Args:
            frame: A table with the training columns in any order and case, and any others; or an
                array with the training columns in order.
            notes: Gains the counts of filled cells and of unknown categories, which are all zeros.

        Returns:
            float32 `[N, F]`.

        Raises:
            InputError: A column is missing, or a column of numbers holds a word or an infinity.
        """
        notes = [] if notes is None else notes
        if _is_matrix(frame) and len(self.used) == len(self.columns) and self.numeric.all():
            self._check_width(frame)
            matrix = _checked_matrix(frame, self.columns)
            empty = np.isnan(matrix)
            if empty.any():
                notes += _fill_notes(self.columns, empty.sum(axis=0))
                return np.where(empty, np.array([c.fill for c in self.used], np.float32), matrix)
            return matrix
        frame = self._aligned(_as_frame(frame))
        shape = len(frame), len(self.numeric)
        if 4 * math.prod(shape) > MAX_MATRIX_BYTES:
            raise InputError(
                f"{_source(frame)} gives {shape[0]:,} rows of {shape[1]:,} features, over the "
                f"limit of {MAX_MATRIX_BYTES >> 30} GiB. Use fewer rows or text columns."
            )
        matrix = np.zeros(shape, np.float32)
        start, missing = 0, []
        for column in self.used:
            stop = start + (len(column.categories) or 1)
            missing.append(_encode(column, frame[column.name], matrix[:, start:stop], notes))
            start = stop
        notes += _fill_notes([column.name for column in self.used], missing)
        return matrix

    def to_json(self) -> dict[str, Any]:
        """Returns the encoder as plain values, for `from_json`."""
        used = [{**vars(column), "categories": list(column.categories)} for column in self.used]
        return {"columns": list(self.columns), "used": used, "notes": list(self.notes)}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """Rebuilds an encoder from the result of `to_json`."""
        used = (_Column(c["name"], c["fill"], tuple(c["categories"])) for c in saved["used"])
        return cls(tuple(saved["columns"]), tuple(used), tuple(saved["notes"]))

    def _check_width(self, frame: Features) -> None:
        if frame.shape[1] != len(self.columns):
            raise InputError(
                f"{_source(frame)} has {frame.shape[1]} columns, but the model was trained on "
                f"{len(self.columns)}: {layout.preview(self.columns)}."
            )

    def _aligned(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Returns the columns in use under their training names."""
        names = list(frame.columns)
        wanted = [column.name for column in self.used]
        present = set(names)
        found = [name if name in present else tables.find_name(name, names) for name in wanted]
        if None not in found:
            return frame[found].set_axis(wanted, axis="columns")
        if tables.are_positional(names) or tables.are_positional(self.columns):
            self._check_width(frame)
            return frame.set_axis(self.columns, axis="columns")
        absent = [name for name, match in zip(wanted, found, strict=True) if match is None]
        raise InputError(
            f"{_source(frame)} lacks {layout.preview(absent)}, which the model was trained on. "
            f"Its columns are {layout.preview(names, 30)}."
        )


def _source(frame: Features) -> str:
    return getattr(frame, "attrs", {}).get("source", "The table")


def _is_matrix(frame: Features) -> bool:
    if frame.ndim != 2:
        raise InputError(f"Features must be rows by columns, not of shape {frame.shape}.")
    return isinstance(frame, np.ndarray) and frame.dtype.kind in "biuf"


def _names(frame: Features) -> tuple[str, ...]:
    positions = range(frame.shape[1])
    if isinstance(frame, np.ndarray) or list(frame.columns) == list(positions):
        return tuple(map(tables.positional_name, positions))
    return tuple(map(str, frame.columns))


def _as_frame(frame: Features) -> pd.DataFrame:
    names = _names(frame)
    frame = frame if isinstance(frame, pd.DataFrame) else pd.DataFrame(frame)
    frame = frame.set_axis(list(names), axis="columns")
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()]
        raise InputError(f"More than one column is named {repeated[0]!r}. Rename them.")
    return frame


def _checked_matrix(array: np.ndarray, names: Sequence[str]) -> np.ndarray:
    with np.errstate(over="ignore"):
        matrix = np.asarray(array, np.float32)
    if np.isinf(matrix).any():
        row, column = np.argwhere(np.isinf(matrix))[0]
        raise _too_large(f"Row {row}", names[column], array[row, column])
    return matrix


def _too_large(place: str, name: str, value: float) -> InputError:
    return InputError(
        f"{place}, column {name!r}: {value} is infinite or too large for float32. Correct it, or "
        "leave it empty to have it filled in."
    )


def _medians(matrix: np.ndarray) -> list[float]:
    known = (column[~np.isnan(column)] for column in matrix.T)
    return [float(np.median(values.astype(float))) if len(values) else 0.0 for values in known]


def _read(cells: pd.Series) -> numbers.Reading:
    if cells.dtype.kind in "biuf":
        return numbers.Reading(cells.to_numpy(float, na_value=np.nan), np.zeros(len(cells), bool))
    text = numbers.as_text(cells).str.strip().str.lower()
    if text.isin(numbers.MISSING | {"true", "false"}).all():
        text = text.replace({"true": "1", "false": "0"})
    return numbers.read_numbers(text)


def _checked_numbers(cells: pd.Series, reading: numbers.Reading) -> np.ndarray:
    if reading.words.any():
        row = int(reading.words.argmax())
        word = layout.preview([str(cells.iloc[row])])
        raise InputError(
            f"{numbers.place(cells, row)}, column {cells.name!r}: {word} is not a number, in a "
            f"column of numbers (such cells: {reading.words.sum():,}). Correct it, or leave it "
            "empty to have it filled in."
        )
    if (infinite := np.abs(reading.values) > _FLOAT32_MAX).any():
        row = int(infinite.argmax())
        raise _too_large(numbers.place(cells, row), cells.name, reading.values[row])
    return reading.values


def _categories(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Returns each row's code, and the category that each code stands for, "" if missing."""
    codes, written = pd.factorize(numbers.as_text(cells))
    values = numbers.read_numbers(pd.Series(written)).values
    return codes, np.array(list(map(_category, written, values)), object)


def _category(cell: str, value: float) -> str:
    """Spells a category alike in every file: one may hold 02 and true, another 2.0 and TRUE."""
    if abs(value) < 1e15:
        return repr(float(value)).removesuffix(".0")
    cell = unicodedata.normalize("NFC", cell.strip())
    lower = cell.lower()
    return "" if lower in numbers.MISSING else lower if lower in ("true", "false") else cell


def _fit_column(cells: pd.Series, notes: list[str], *, keep: bool) -> tuple[_Column, int] | str:
    """Returns the column and its count of empty cells, or else the reason to leave it out."""
    name = str(cells.name)
    reading = _read(cells)
    if not isinstance(cells.dtype, pd.CategoricalDtype) and numbers.is_numeric(cells, reading):
        values = _checked_numbers(cells, reading)
        known = values[~np.isnan(values)]
        if not len(known) or known.min() == known.max():
            return "constant or empty"
        if not keep and _numbers_identify(name, known):
            return "identifiers or row numbers"
        if not keep and _are_day_numbers(name, known):
            return "a spreadsheet's dates (rename such a column to use it)"
        return _Column(name, float(np.median(known))), len(values) - len(known)
    codes, categories = _categories(cells)
    counts = pd.Series(np.bincount(codes), categories).groupby(level=0).sum()
    missing = int(counts.get("", 0))
    counts = counts.drop("", errors="ignore").sort_values(ascending=False, kind="stable")
    if len(counts) < 2:
        return "constant or empty"
    if len(counts) == counts.sum() > 3 or len(counts) > max(20, 0.5 * counts.sum()):
        return "identifiers, dates or free text, since most values occur once"
    if reading.size and reading.words.any():
        notes.append(f"Column {name!r} mixes numbers and words, so each value is a category.")
    if len(counts) > MAX_CATEGORIES:
        notes.append(
            f"Column {name!r} has {len(counts):,} categories; the {MAX_CATEGORIES} commonest "
            "are told apart."
        )
    return _Column(name, counts.index[0], tuple(sorted(counts.index[:MAX_CATEGORIES]))), missing


def _numbers_identify(name: str, values: np.ndarray) -> bool:
    """Whether whole numbers are named like keys and rarely repeat, or number the rows."""
    is_named = _IDENTIFIER_NAME.search(name) is not None
    # Rows that were held out leave gaps in the numbering.
    is_dense = len(values) >= 30 and len(values) <= np.ptp(values) + 1 <= 2 * len(values)
    if not (is_named or is_dense) or (values % 1).any():
        return False
    return len(pd.unique(values)) >= (0.9 if is_named else 1) * len(values)


def _are_day_numbers(name: str, values: np.ndarray) -> bool:
    """Whether a column holds dates that lost their format when a spreadsheet saved them."""
    first, last = _DAY_NUMBERS
    return _DATE_NAME.search(name) is not None and first <= values.min() <= values.max() <= last


def _encode(column: _Column, cells: pd.Series, out: np.ndarray, notes: list[str]) -> int:
    """Writes a column's features into `out`, and returns its count of empty cells."""
    if not column.categories:
        values = _checked_numbers(cells, _read(cells))
        empty = np.isnan(values)
        out[:, 0] = np.where(empty, column.fill, values)
        return int(empty.sum())
    codes, categories = _categories(cells)
    empty = categories == ""
    slots = pd.Index(column.categories).get_indexer(np.where(empty, column.fill, categories))
    known = slots[codes] >= 0
    out[known, slots[codes[known]]] = 1
    if not known.all():
        notes.append(
            f"Column {column.name!r} has categories that the model does not know (rows: "
            f"{(~known).sum():,}): {layout.preview(categories[slots < 0], 3)}."
        )
    return int(empty[codes].sum())


def _fill_notes(names: Sequence[str], counts: Sequence[int] | np.ndarray) -> tuple[str, ...]:
    filled = [f"{count:,} in {name!r}" for name, count in zip(names, counts, strict=True) if count]
    if not filled:
        return ()
    more = f", and others in {len(filled) - 12} columns" if len(filled) > 12 else ""
    return (
        "Empty cells were given the training rows' median or commonest category: "
        f"{', '.join(filled[:12])}{more}.",
    )
