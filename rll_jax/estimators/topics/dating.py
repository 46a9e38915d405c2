"""From the dates that a user passes to period numbers."""

from typing import Any

import numpy as np

from rll_jax.data.dates import Calendar, parse_dates
from rll_jax.errors import InputError


def fit(
    times: Any, num_documents: int, period: str | None, day_first: bool | None, notes: list[str]
) -> tuple[Calendar, np.ndarray]:
    """Returns the training documents' calendar, and their periods, with -1 for no date."""
    dates = _parse(times, num_documents, day_first, notes)
    calendar, dated = Calendar.fit(dates, period or "year"), ~np.isnat(dates)
    periods = np.full(num_documents, -1, np.int32)
    periods[dated] = calendar.index(dates[dated])[0]
    if not dated.all():
        notes.append(
            f"{(~dated).sum():,} of {num_documents:,} documents have no date, and were left out of "
            "training."
        )
    if calendar.num_periods == 1:
        notes.append("All dates fall in one period, so nothing can drift; try a shorter --period.")
    return calendar, periods


def locate(
    calendar: Calendar, times: Any, num_documents: int, day_first: bool | None
) -> tuple[np.ndarray, list[str]]:
    """Returns a period for every new document, and notes on those that had none of their own."""
    notes: list[str] = []
    dates = _parse(times, num_documents, day_first, notes)
    dated = ~np.isnat(dates)
    periods = np.full(num_documents, calendar.num_periods - 1, np.int32)
    periods[dated], outside = calendar.index(dates[dated])
    if not dated.all():
        notes.append(
            f"Documents with no date were read with the last period's topics: {(~dated).sum():,} "
            f"of {num_documents:,}."
        )
    return periods, [*notes, *outside]


def _parse(times: Any, num_documents: int, day_first: bool | None, notes: list[str]) -> np.ndarray:
    if times is None:
        raise InputError(
            "The dynamic ETM needs each document's date: give --time_column, or in Python `times`."
        )
    dates = parse_dates(times, day_first=day_first, notes=notes)
    if len(dates) != num_documents:
        raise InputError(f"There are {len(dates):,} dates for {num_documents:,} documents.")
    return dates
