"""Reads the columns that a formula names as numbers, dates or categories."""

import contextlib
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.io import cells, dates
from rll_jax.io import values as cell_values

_MOST_LEVELS = 1000
_YEAR = re.compile(r"(?<!\d)(1[5-9]|20)\d\d")


class Covariate(NamedTuple):
    """A column as a regression reads it, and as results show it.

    Attributes:
        values: Floats, among them dates as years, or categories.
        shown: The user's own values, or the dates that they spell.
    """

    values: pd.Series
    shown: pd.Series


def read(column: pd.Series, *, is_category: bool, is_smoothed: bool) -> Covariate:
    """Text is taken for dates if its years have four digits, or if a curve runs along it."""
    if column.dtype.kind in "iuf":
        amounts = column.astype(float).replace([np.inf, -np.inf], np.nan)
        if not is_category:
            return Covariate(amounts, column)
        known = column.where(amounts.notna())  # As floats, long ids would lose their last digits.
        return _categories(known.astype("category").cat.rename_categories(cells.spell), column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _categories(column, column)
    spelled = pd.Series(cell_values.unified(column), column.index, object, column.name)
    spelled = spelled.replace("", None)
    filled = spelled.dropna()
    if not is_category and (is_smoothed or filled.map(_YEAR.search).all()):
        with contextlib.suppress(InputError):
            days = pd.DatetimeIndex(dates.parse_dates(spelled).days)
            notes.add(f"The effects count the dates of {column.name!r} in years.")
            years = days.year + (days.day_of_year - 1) / (365 + days.is_leap_year)
            return Covariate(pd.Series(years), pd.Series(days))
    if not is_category and pd.to_numeric(filled, "coerce").notna().mean() > 0.5:
        notes.warn(
            f"The effects take {column.name!r} for categories, since it holds text. For a "
            "slope, make it numbers and empty its other cells."
        )
    return _categories(spelled, column if column.dtype.kind == "b" else spelled)


def _categories(values: pd.Series, shown: pd.Series) -> Covariate:
    if (levels := values.nunique()) > _MOST_LEVELS:
        raise InputError(
            f"{values.name!r} has {levels:,} values, too many for `effects` to compare."
        )
    return Covariate(values.astype("category"), shown)


def without_unused_levels(column: pd.Series) -> pd.Series:
    """Raises InputError if fewer than two values are left."""
    if column.nunique() < 2:
        raise InputError(f"{column.name!r} does not vary, and so can have no `effects`.")
    return column.cat.remove_unused_categories() if column.dtype == "category" else column


def cluster_codes(values: Any, count: int) -> np.ndarray:
    """[count] a number for each distinct value. A text with none is a cluster by itself."""
    if values is None:
        return np.arange(count)
    if len(values) != count:
        raise InputError(f"There are {len(values):,} values of `cluster` for {count:,} texts.")
    return cell_values.group_codes(cell_values.keys(values))
