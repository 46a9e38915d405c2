"""Tells which cells hold one value, however each file or caller spells it."""

import contextlib
import decimal
import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rll_jax import notes
from rll_jax.io import cells, labels, names, numbers

# Below this, a float holds every digit of a whole number.
_EXACT = 1e15
_LONG_FLOAT = re.compile(r"-?\d(\.\d+)?[eE]\+\d\d")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*(Z|[-+][\d:]+)?")


def as_column(values: Any) -> pd.Series:
    """A list, array or column of any library as a column of pandas, with no number rounded."""
    if isinstance(values, pd.Series):
        return values
    if isinstance(values, pa.Array):
        values = pa.chunked_array([values])
    if hasattr(values, "__arrow_c_stream__"):
        return cells.to_series(pa.chunked_array(values))
    return pd.Series(values if isinstance(values, np.ndarray) else np.asarray(values, object))


def category(cell: str, number: float) -> str:
    """Spells a category alike in every file: one may hold 02 and true, another 2.0 and TRUE."""
    if abs(number) < _EXACT:
        return repr(float(number)).removesuffix(".0")
    return cell.lower() if cell.lower() in ("true", "false") else unicodedata.normalize("NFC", cell)


def unified(column: Any) -> np.ndarray:
    """Writes each value in its commonest spelling, with "" for none. As labels, 07 is not 7.

    >>> unified([7, 7.0, " 7.0", "07", "NA", None]).tolist()
    ['7', '7', '7', '07', '', '']
    """
    codes, written = _distinct(column)
    canonical = np.array(list(map(labels.canonical, written)), object)
    rarest_first = np.argsort(-np.bincount(codes, minlength=len(written)), kind="stable")[::-1]
    usual = {canonical[place]: written[place] for place in rarest_first}
    spellings = np.array([usual[value] for value in canonical], object)
    return np.where(are_missing(canonical), "", spellings)[codes]


def sorted_groups(column: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group from 0, or -1 for none, and the groups' `unified` names in order.

    >>> sorted_groups(["b", None, "a", "b"])[0].tolist()
    [1, -1, 0, 1]
    """
    spelled = pd.Series(unified(column)).mask(pd.isna(np.asarray(column, object)))
    codes, index = pd.factorize(spelled, sort=True)
    return codes, index.to_numpy(object)


def keys(column: Any) -> np.ndarray:
    """What each row shares with all that may be of its group, whichever file or batch they are in.

    A program that reads 007 may write 7, so those have one key: to join two groups leaks nothing.

    >>> keys([7, "007", "7.0", True, "TRUE", 2**60 + 1, None]).tolist()
    ['7', '7', '7', 'true', 'true', '1152921504606846977', '']
    """
    codes, written = _distinct(column)
    canonical = list(map(labels.canonical, written))
    amounts = numbers.read_numbers(pa.chunked_array([canonical], pa.large_string())).values
    if rounded := [written[i] for i in np.flatnonzero(abs(amounts) > 2**53) if "e+" in written[i]]:
        wording = (
            "A group or cluster such as {example} was stored as a float, which may have lost its "
            "last digits, and then matches no other spelling. Store long ids as text."
        )
        notes.warn(notes.Doubt.of(wording, example=notes.First(rounded[0])))
    return np.array(list(map(_key, canonical, amounts)), object)[codes]


def are_missing(spellings: np.ndarray) -> np.ndarray:
    """Which hold no value. As in a feature, NA is missing among numbers, and a name among words."""
    text = pa.chunked_array([spellings], pa.large_string())
    reading = numbers.read_numbers(text)
    if reading.size and not reading.words.any():
        return np.isnan(reading.values)
    return np.asarray(spellings == "", bool)


def group_codes(row_keys: np.ndarray) -> np.ndarray:
    """Numbers `keys` from 0. A row with no value is a group of its own.

    >>> group_codes(keys([7, "", "7.0", "NA", 8])).tolist()
    [0, 1, 0, 2, 3]
    """
    codes, distinct = pd.factorize(row_keys)
    alone = -1 - np.arange(len(codes))
    return pd.factorize(np.where(are_missing(distinct)[codes], alone, codes))[0]


def _distinct(column: Any) -> tuple[np.ndarray, list[str]]:
    codes, written = cells.distinct_spellings(as_column(column))
    return codes, list(map(names.tidy, written))


def _key(cell: str, number: float) -> str:
    if abs(number) >= _EXACT and (cell.isdecimal() or _LONG_FLOAT.fullmatch(cell)):
        return f"{decimal.Decimal(cell):f}"
    if _MOMENT.fullmatch(cell):
        with contextlib.suppress(ValueError):
            moment = pd.Timestamp(cell)
            return cells.spell(moment.tz_convert(None) if moment.tz else moment)
    return category(cell, number)
