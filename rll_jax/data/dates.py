"""Reads dates as people write them, and bins them into calendar periods."""

from __future__ import annotations

import dataclasses
import datetime
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from dateutil import parser

from rll_jax.errors import InputError

MAX_PERIODS = 5_000

_MISSING = frozenset({"", "-", "--", "—", "?", "na", "n/a", "#n/a", "nan", "nat", "none", "null"})
_CLOCK = r"(?:(?:T|,? )\d{1,2}[:.]\d\d.*)?"
_YEAR = re.compile(r"(\d{1,4})(?:\.0{1,2})?")
_YEAR_FIRST = re.compile(rf"(\d{{4}})[-/.年] ?(\d\d?)(?:[-/.月] ?(\d\d?)[.日]?{_CLOCK}|月)?")
_YEAR_LAST = re.compile(rf"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{{4}}|\d\d){_CLOCK}")
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)(?:T\d{4}.*|\.0)?")
_MONTH_YEAR = re.compile(r"(\d\d?)[-/](\d{4})")
_QUARTER = re.compile(r"(\d{4})[- ]?Q([1-4])|Q([1-4])[- ]?(\d{4})", re.IGNORECASE)
_UNIX_TIME = re.compile(r"(\d{9,10})(?:\.\d+)?|(\d{10})\d{3}")
_MONTH_NAME = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)


def parse_dates(
    values: Iterable[Any],
    *,
    day_first: bool | None = None,
    name: str = "times",
    rows: Sequence[Any] | None = None,
    notes: list[str] | None = None,
) -> np.ndarray:
    """Returns the day of each value as datetime64[D], with NaT for a missing one.

    A year, quarter or month stands for its first day. Time of day and time zone are ignored.

    >>> parse_dates([1999, "3 March 2019", "13/04/2019", "03/04/2019", ""]).astype(str).tolist()
    ['1999-01-01', '2019-03-03', '2019-04-13', '2019-04-03', 'NaT']

    Args:
        values: Strings, years as numbers, or the date types of Python, NumPy and pandas.
        day_first: Whether 03/04/2019 is in April. None lets the other values settle it.
        name: What messages call the values, such as a file and its column.
        rows: What messages call each value's row. None counts from 1.
        notes: Receives what was assumed, such as the century of a two-digit year.

    Raises:
        InputError: If a value is not a date, or the order of day and month is not settled.
    """
    if (
        isinstance(values, str)
        or not isinstance(values, Iterable)
        or getattr(values, "ndim", 1) > 1
    ):
        raise InputError(f"{name} must be a list or column with one date for each document.")
    codes, distinct = pd.factorize(pd.Series(list(values), dtype=object))
    texts = [" ".join(str(value).split()) for value in distinct]

    def locate(text: str) -> str:
        position = int(np.argmax(codes == texts.index(text)))
        return f"{name}, row {position + 1 if rows is None else rows[position]}: {text[:60]!r}"

    if day_first is None:
        day_first = _settle_order(texts, locate)
    assumed: set[str] = set()
    days = np.full(len(texts) + 1, "NaT", "datetime64[D]")  # The last serves the code -1.
    for position, text in enumerate(texts):
        try:
            if text.lower() not in _MISSING:
                days[position] = _parse(text, day_first, assumed)
        except (ValueError, OverflowError) as error:
            raise InputError(f"{locate(text)} is not a date{_advice(text, day_first)}.") from error
    if notes is not None:
        notes.extend(f"{name}: {assumption}." for assumption in sorted(assumed))
    return days[codes]


@dataclasses.dataclass(frozen=True)
class Calendar:
    """Periods of equal length, from the earliest date's to the latest's, with empty ones kept.

    >>> calendar = Calendar.fit(parse_dates([2000, 2001, 2004]))
    >>> calendar.labels
    ['2000', '2001', '2002', '2003', '2004']

    Attributes:
        first_month: Where the first period starts, in months since January of the year 0.
        months_per_period: The length of a period.
        num_periods: How many there are.
    """

    first_month: int
    months_per_period: int
    num_periods: int

    @classmethod
    def fit(cls, dates: np.ndarray, period: str = "year") -> Calendar:
        """Makes the periods that span some dates.

        Args:
            dates: The result of `parse_dates`. Missing ones are ignored.
            period: "year", "quarter", "month", or several years as "5y" or "5 years". Those start
                on a multiple of their length, so "10y" gives decades.

        Raises:
            InputError: If the period is unknown, there is no date, or there are too many periods.
        """
        length, known = _months_in(period), dates[~np.isnat(dates)]
        if not known.size:
            raise InputError("No document has a date. Check --time_column.")
        bins = _months(known) // length
        count = int(np.ptp(bins)) + 1
        if count > MAX_PERIODS:
            raise InputError(
                f"Dates from {known.min()} to {known.max()} make {count:,} periods, over the limit "
                f"of {MAX_PERIODS:,}. Check those two dates, or choose a longer --period."
            )
        return cls(int(bins.min()) * length, length, count)

    @property
    def years_per_period(self) -> float:
        """The length of a period in years."""
        return self.months_per_period / 12

    @property
    def labels(self) -> list[str]:
        """The name of every period: "2019", "2019-Q1", "2019-03" or "2015-2019"."""
        length = self.months_per_period
        form = {1: "{0}-{1:02}", 3: "{0}-Q{2}", 12: "{0}"}.get(length, "{0}-{3}")
        starts = (divmod(self.first_month + i * length, 12) for i in range(self.num_periods))
        return [
            form.format(year, month + 1, month // 3 + 1, year + length // 12 - 1)
            for year, month in starts
        ]

    def index(self, dates: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
        """Returns the period of each date, the nearest for one outside the range, and notes.

        Raises:
            InputError: If a date is missing; the caller decides what becomes of such rows.
        """
        if np.isnat(dates).any():
            raise InputError(f"Row {np.argmax(np.isnat(dates)) + 1} has no date.")
        periods = (_months(dates) - self.first_month) // self.months_per_period
        outside = {"before": (periods < 0, 0), "after": (periods >= self.num_periods, -1)}
        notes = tuple(
            f"Documents dated {side} {self.labels[end]} were given that period, the nearest one "
            f"in training: {beyond.sum():,} of {len(dates):,}."
            for side, (beyond, end) in outside.items()
            if beyond.any()
        )
        return np.clip(periods, 0, self.num_periods - 1).astype(np.int32), notes

    def to_json(self) -> dict[str, int]:
        """Returns plain data for `from_json`."""
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, saved: Mapping[str, int]) -> Calendar:
        """Rebuilds a calendar from the result of `to_json`."""
        return cls(**saved)


def _settle_order(texts: list[str], locate: Callable[[str], str]) -> bool:
    """Tells whether the day comes first, from values that can be read in only one way."""
    matches = filter(None, map(_YEAR_LAST.fullmatch, texts))
    open_to_doubt = {m.string: (int(m[1]), int(m[2])) for m in matches if int(m[1]) != int(m[2])}
    day_first = next((text for text, (a, b) in open_to_doubt.items() if a > 12), None)
    month_first = next((text for text, (a, b) in open_to_doubt.items() if b > 12 >= a), None)
    if day_first and month_first:
        raise InputError(
            f"{locate(day_first)} has the day first, but {locate(month_first)} has the month "
            "first. Write all dates in one way."
        )
    if open_to_doubt and not (day_first or month_first):
        raise InputError(
            f"{locate(next(iter(open_to_doubt)))} could have the day or the month first, and no "
            "other date settles it. Pass --day_first or --noday_first."
        )
    return month_first is None


def _advice(text: str, day_first: bool) -> str:
    if _YEAR_LAST.fullmatch(text):
        return f" with the {'day' if day_first else 'month'} first (--day_first, --noday_first)"
    if re.fullmatch(r"\d{5}(?:[.,]\d+)?", text):
        return ". If it is a spreadsheet's day number, format that column as dates and save again"
    return " such as 2019, 2019-03-31 or 31 March 2019"


def _parse(text: str, day_first: bool, assumed: set[str]) -> np.datetime64 | datetime.date:
    if match := _YEAR.fullmatch(text):
        if int(match[1]) < 1000:
            assumed.add("numbers below 1000 were read as years")
        return np.datetime64(int(match[1]) - 1970, "Y")
    if match := _YEAR_FIRST.fullmatch(text) or _COMPACT.fullmatch(text):
        if match[3] is None and "." in text:
            raise ValueError("2019.5 may be May or the middle of the year")
        return datetime.date(int(match[1]), int(match[2]), int(match[3] or 1))
    if match := _YEAR_LAST.fullmatch(text):
        day, month = (match[1], match[2]) if day_first else (match[2], match[1])
        year = int(match[3]) if len(match[3]) == 4 else _full_year(int(match[3]), assumed)
        return datetime.date(year, int(month), int(day))
    if match := _MONTH_YEAR.fullmatch(text):
        return datetime.date(int(match[2]), int(match[1]), 1)
    if match := _QUARTER.fullmatch(text):
        return datetime.date(int(match[1] or match[4]), 3 * int(match[2] or match[3]) - 2, 1)
    if match := _UNIX_TIME.fullmatch(text):
        assumed.add("long numbers were read as Unix times, in UTC")
        return np.datetime64(int(match[1] or match[2]), "s")
    return _parse_month_name(text, assumed)


def _parse_month_name(text: str, assumed: set[str]) -> datetime.date:
    if len(text) > 100 or not _MONTH_NAME.search(text):
        raise ValueError("no month is named")
    # dateutil fills what is absent from a default, so the year 4 (a leap year) means none is given.
    date = parser.parse(text, default=datetime.datetime(4, 1, 1), ignoretz=True, dayfirst=True)
    if date.year == 4:
        raise ValueError("no year is given")
    if f"{date.year:04}" not in text:
        date = date.replace(year=_full_year(date.year % 100, assumed))
    return date.date()


def _full_year(short: int, assumed: set[str]) -> int:
    assumed.add("two-digit years were read as 1969 to 2068")
    return short + (1900 if short >= 69 else 2000)


def _months(dates: np.ndarray) -> np.ndarray:
    return dates.astype("datetime64[M]").astype(np.int64) + 1970 * 12


def _months_in(period: str) -> int:
    text = str(period).strip().lower()
    if match := re.fullmatch(r"([1-9]\d{0,3}) ?(?:y|years?)", text):
        return 12 * int(match[1])
    if length := {"month": 1, "quarter": 3, "year": 12}.get(text):
        return length
    raise InputError(f"--period is {period!r}; give year, quarter, month, or years as in 5y.")
