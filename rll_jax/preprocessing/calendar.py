"""Bins dates into the periods of a model of topics over time."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.io.dates import Dates

MAX_PERIODS = 5_000

_EPOCH_MONTH = 1970 * 12
_DAYS = {"week": 7, "day": 1}
_ENOUGH_PERIODS = 8


@dataclasses.dataclass(frozen=True)
class Calendar:
    """Periods of equal length, from the earliest date's to the latest's, with empty ones kept.

    >>> calendar = Calendar.fit(Dates(np.array(["2000", "2001", "2004"], "datetime64[D]")))
    >>> calendar.labels
    ['2000', '2001', '2002', '2003', '2004']

    Attributes:
        first_month: Where the first period starts, in months since January of the year 0.
        months_per_period: The length of a period.
        num_periods: How many there are.
        day_first: Whether the training dates had the day first, if that made a difference.
        zone: Their time zone, if they were typed and had one.
    """

    first_month: int
    months_per_period: int
    num_periods: int
    day_first: bool | None = None
    zone: str | None = None

    @classmethod
    def fit(cls, dates: Dates, period: str = "year") -> Self:
        """Makes the periods that span some dates.

        Args:
            dates: Missing ones are ignored.
            period: "year", "quarter", "month", or several years as "5y" or "5 years". Those start
                on a multiple of their length, so "10y" gives decades.

        Raises:
            InputError: If the period is unknown, there is no date, or there are too many periods.
        """
        length, known = _months_in(period), dates.days[~np.isnat(dates.days)]
        if not known.size:
            raise InputError("No document has a date.")
        bins = _months(known) // length
        count = int(np.ptp(bins)) + 1
        if count > MAX_PERIODS:
            raise InputError(
                f"Dates from {known.min()} to {known.max()} make {count:,} periods, over the limit "
                f"of {MAX_PERIODS:,}. Check those two dates, or choose a longer `period`."
            )
        return cls(int(bins.min()) * length, length, count, dates.day_first, dates.zone)

    def covering(self, dates: Dates) -> tuple[Self, int]:
        """Adds periods for more dates, and also returns how many were added at the start."""
        length = self.months_per_period
        months = self.first_month - _EPOCH_MONTH + length * np.array([0, self.num_periods - 1])
        days = np.append(dates.days, months.astype("datetime64[M]").astype("datetime64[D]"))
        period = {1: "month", 3: "quarter"}.get(length, f"{length // 12}y")
        wider = self.fit(Dates(days, self.day_first, self.zone), period)
        return wider, (self.first_month - wider.first_month) // length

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

    def index(self, days: np.ndarray) -> np.ndarray:
        """Returns the period of each day: the nearest for one outside the range, -1 for none."""
        dated = ~np.isnat(days)
        periods = (_months(days) - self.first_month) // self.months_per_period
        labels = self.labels
        wording = (
            "Documents dated {side} {period} were given that period, the nearest one in "
            "training: {count:,} of {total:,}."
        )
        outside = {"before": (periods < 0, 0), "after": (periods >= self.num_periods, -1)}
        for side, (beyond, end) in outside.items():
            count, total = np.count_nonzero(beyond & dated), np.count_nonzero(dated)
            doubt = notes.Doubt.of(wording, side=side, period=labels[end], count=count, total=total)
            notes.warn(doubt)
        return np.where(dated, np.clip(periods, 0, self.num_periods - 1), -1).astype(np.int32)

    def to_json(self) -> dict[str, Any]:
        """Returns plain data for `from_json`."""
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """Rebuilds a calendar from the result of `to_json`."""
        return cls(**saved)


def binned(dates: Dates, period: str | None = None) -> tuple[list[str], np.ndarray]:
    """The labels of all periods from the first to the last, and each date's place, or -1.

    Beside a `Calendar`'s there are "week", which is named after its Monday, and "day". By default
    it is the longest of which eight have dates.

    >>> binned(Dates(np.array(["2024-03-13", "2024-03-01"], "datetime64[D]")), "week")
    (['2024-02-26', '2024-03-04', '2024-03-11'], array([2, 0]))
    """
    is_dated, period = ~np.isnat(dates.days), (period or _suitable(dates.days)).strip().lower()
    if period not in _DAYS or not is_dated.any():
        calendar = Calendar.fit(dates, period)
        return calendar.labels, calendar.index(dates.days)
    starts, length = _starts(dates.days, _DAYS[period]), _DAYS[period]
    labels = np.arange(starts[is_dated].min(), starts[is_dated].max() + 1, length)
    if len(labels) > MAX_PERIODS:
        raise InputError(
            f"Dates from {labels[0]} to {labels[-1]} make {len(labels):,} periods, over the limit "
            f"of {MAX_PERIODS:,}. Check those two dates, or choose a longer `period`."
        )
    return list(map(str, labels)), np.where(is_dated, np.searchsorted(labels, starts), -1)


def _suitable(days: np.ndarray) -> str:
    days = days[~np.isnat(days)]
    bins = {name: _months(days) // _months_in(name) for name in ("year", "quarter", "month")}
    bins |= {name: _starts(days, length) for name, length in _DAYS.items()}
    occupied = {name: min(len(np.unique(x)), _ENOUGH_PERIODS) for name, x in bins.items()}
    return max(occupied, key=occupied.__getitem__)


def _starts(days: np.ndarray, length: int) -> np.ndarray:
    since_monday = (days - np.datetime64("1970-01-05")).astype(np.int64)
    return days - since_monday % length


def _months(dates: np.ndarray) -> np.ndarray:
    return dates.astype("datetime64[M]").astype(np.int64) + _EPOCH_MONTH


def _months_in(period: str) -> int:
    text = str(period).strip().lower()
    if match := re.fullmatch(r"([1-9]\d{0,3}) ?(?:y|years?)", text):
        return 12 * int(match[1])
    if length := {"month": 1, "quarter": 3, "year": 12}.get(text):
        return length
    raise InputError(
        f"`period` is {period!r}; give year, quarter, month, or years as in 5y. A static model "
        "also takes week and day."
    )
