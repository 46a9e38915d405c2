import datetime
import json

import numpy as np
import pandas as pd
import pytest

from rll_jax.data.dates import Calendar, parse_dates
from rll_jax.errors import InputError


def days(values, **options):
    return parse_dates(values, **options).astype(str).tolist()


@pytest.mark.parametrize(
    "value",
    [
        "2019-03-14",
        " 2019/3/14 ",
        "2019-03-14T23:59:59.5-08:00",
        "2019年3月14日",
        20190314,
        "14 March 2019",
        "March 14th, 2019",
        "14-Mar-19",
        "Thu, 14 Mar 2019 10:00:00 GMT",
        "14.03.2019",
        "3/14/2019 1:05 PM",
        "14/03/19",
        1552564800,
        1552564800000,
        datetime.date(2019, 3, 14),
        pd.Timestamp("2019-03-14 23:00", tz="America/Lima"),
        np.datetime64("2019-03-14T01:02:03", "ns"),
    ],
)
def test_spellings_of_one_day(value):
    assert days([value]) == ["2019-03-14"]


def test_years_quarters_and_months_stand_for_their_first_day():
    assert days([1492, "1492", np.float32(1492)]) == ["1492-01-01"] * 3
    april = ["2019-04", "04/2019", "April 2019", "2019-Q2", "Q2 2019", pd.Period("2019Q2")]
    assert days(april) == ["2019-04-01"] * 6


def test_missing_dates_keep_their_rows():
    values = [None, np.nan, pd.NaT, pd.NA, "", " NA ", 2000]
    assert days(values) == ["NaT"] * 6 + ["2000-01-01"]
    assert days(pd.to_datetime(pd.Series([None, "2000-01-02"]))) == ["NaT", "2000-01-02"]
    assert days([]) == []


def test_the_column_or_the_flag_settles_the_order():
    assert days(["03/04/2019", "13/04/2019"])[0] == "2019-04-03"
    assert days(["03/04/2019", "04/13/2019"])[0] == "2019-03-04"
    assert days(["03/04/2019"], day_first=False) == ["2019-03-04"]
    assert days(["03/04/2019", "2019-03-04"], day_first=True) == ["2019-04-03", "2019-03-04"]
    assert days(["01/01/2019"]) == ["2019-01-01"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["2019", "03/04/2019"], "row 8: '03/04/2019'.*--day_first or --noday_first"),
        (["13/04/2019", "04/13/2019"], "row 7.*day first.*row 8.*month first"),
        (["2019", "2019-02-30"], "a.csv, row 8: '2019-02-30' is not a date"),
        (["soon"], "not a date"),
        (["3 March"], "not a date"),
        (["Monday"], "not a date"),
        ([43538], "spreadsheet's day number"),
        ([2019.5], "not a date"),
        ("2019", "one date for each document"),
    ],
)
def test_refusals(values, message):
    with pytest.raises(InputError, match=message):
        parse_dates(values, name="a.csv", rows=[7, 8])


def test_a_flag_that_contradicts_a_date_is_named():
    with pytest.raises(InputError, match="with the month first"):
        parse_dates(["13/04/2019"], day_first=False)


def test_assumptions_are_noted():
    notes = []
    assert days(["31/12/70", "1 May 70"], notes=notes) == ["1970-12-31", "1970-05-01"]
    assert notes == ["times: two-digit years were read as 1969 to 2068."]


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
    assert calendar.index(dates)[0].tolist() == [len(labels) - 1, 0]


def test_gaps_stay_and_the_nearest_period_serves_outside():
    calendar = Calendar.fit(parse_dates([2000, None, 2001, 2005]))
    assert calendar.index(parse_dates([2003]))[1] == ()
    periods, notes = calendar.index(parse_dates([1990, 2001, 2005, 2030]))
    assert periods.tolist() == [0, 1, 5, 5]
    assert "before 2000" in notes[0] and "after 2005" in notes[1]


def test_calendar_refusals():
    with pytest.raises(InputError, match="--period is 'week'"):
        Calendar.fit(parse_dates([2000]), "week")
    with pytest.raises(InputError, match="No document has a date"):
        Calendar.fit(parse_dates([""]))
    with pytest.raises(InputError, match=r"0201-01-01.*limit"):
        Calendar.fit(parse_dates([201, 2019]), "month")
    with pytest.raises(InputError, match="Row 2 has no date"):
        Calendar.fit(parse_dates([2000])).index(parse_dates([2000, None]))
