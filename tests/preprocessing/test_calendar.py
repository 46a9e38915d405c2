import json

import pytest

from rll_jax.errors import InputError
from rll_jax.io.dates import parse_dates
from rll_jax.preprocessing.calendar import Calendar


@pytest.mark.parametrize(
    ("period", "labels", "years"),
    [
        ("month", ["1969-11", "1969-12", "1970-01", "1970-02", "1970-03", "1970-04"], 1 / 12),
        ("quarter", ["1969-Q4", "1970-Q1", "1970-Q2"], 0.25),
        ("year", ["1969", "1970"], 1),
        ("5y", ["1965-1969", "1970-1974"], 5),
        ("10 years", ["1960-1969", "1970-1979"], 10),
    ],
)
def test_periods(period, labels, years):
    dates = parse_dates(["1970-04-01", "1969-11-30"])
    calendar = Calendar.from_json(json.loads(json.dumps(Calendar.fit(dates, period).to_json())))
    assert (calendar.labels, calendar.years_per_period) == (labels, years)
    assert calendar.index(dates.days).tolist() == [len(labels) - 1, 0]


def test_gaps_stay_and_the_nearest_period_serves_outside():
    calendar = Calendar.fit(parse_dates([2000, None, 2001, 2005]))
    with pytest.warns(UserWarning) as caught:
        periods = calendar.index(parse_dates([1990, 2001, None, 2003, 2005, 2030]).days)
    assert periods.tolist() == [0, 1, -1, 3, 5, 5]
    before, after = (str(warning.message) for warning in caught)
    assert "before 2000" in before and "after 2005" in after


def test_calendar_refusals():
    with pytest.raises(InputError, match="`period` is 'week'"):
        Calendar.fit(parse_dates([2000]), "week")
    with pytest.raises(InputError, match="No document has a date"):
        Calendar.fit(parse_dates([""]))
    with pytest.raises(InputError, match=r"0201-01-01.*limit"):
        Calendar.fit(parse_dates([201, 2019]), "month")
