from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.decode.records import TIME_US, reasons, record, row


@pytest.mark.parametrize(
    ("spelling", "later_us"),
    [
        ("2026-03-02T04:00:00", 0),
        ("2026-03-02t04:00z", 0),
        (" 2026-03-02 04:00:00 UTC\n", 0),
        ("2026/03/02 04:00:00", 0),
        ("20260302T040000Z", 0),
        ("2026-03-02T09:30:00+05:30", 0),
        ("2026-03-01 20:00:00 -0800", 0),
        ("2026-03-02 05:00:00+01", 0),
        ("2026-03-02T03:59:60Z", 0),
        ("2026-03-02", -4 * 3600 * 10**6),
        ("2026-03-02T04:00:00,5Z", 500_000),
        ("2026-03-02T04:00:00.123456789Z", 123_456),
        (1772424000, 0),
        ("1772424000", 0),
        (1772424000.123, 123_000),
        (1772424000123, 123_000),
        ("1772424000123456", 123_456),
    ],
)
def test_ordinary_spellings_of_a_time_are_read(spelling, later_us):
    assert row(timestamp=spelling)["time_us"] == TIME_US + later_us


@pytest.mark.parametrize(
    "spelling",
    [
        *("26-03-02 04:00", "2026-02-29T00:00:00Z", "2026-13-01", "2026-03-02T25:00:00Z", "2026-03-02T04:61"),
        *("2026-03-02T", "2026-03-02T04:00:00+25", "2026-03-02 04:00:00 PST", "2026-03-02 14:00:00 PM"),
        *("1970-01-01T00:00:00Z", "1969-12-31T23:59:59Z", "9999-12-31T23:59:59-01:00", 0, -5, 10**18, 10**40),
        *(True, [1772424000], "1772424000\n1", "\0"),
    ],
)
def test_a_time_that_is_impossible_or_ambiguous_is_rejected(spelling):
    assert reasons(record(timestamp=spelling), record()) == ["unusable timestamp"]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.datetimes(datetime(1970, 1, 3), datetime(9999, 12, 30)), st.integers(-1439, 1439))
def test_iso_times_agree_with_the_standard_library(moment, offset_minutes):
    moment = moment.replace(tzinfo=timezone(timedelta(minutes=offset_minutes)))
    expected_us = (moment - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)
    assert row(timestamp=moment.isoformat())["time_us"] == expected_us


@pytest.mark.parametrize(
    "spelling",
    [
        "02.03.2026 04:00",
        "2.3.26 4:00:00",
        "2026-3-2 4:00",
        "Mon, 02 Mar 2026 04:00:00 GMT",
        "March 2nd, 2026 at 4:00 AM",
        "1-Mar-26 11:00\u202fPM -05:00",
        "Mon Mar 02 2026 05:00:00 GMT+0100 (Central European Standard Time)",
        "01/Mar/2026:20:00:00 -0800",
        "2026-03-02 12:00:00 a.m. -4",
        "20260302040000",
    ],
)
def test_dates_as_people_write_them_are_read(spelling):
    assert row(timestamp=spelling)["time_us"] == TIME_US


def test_day_and_month_are_never_guessed():
    assert reasons(record(timestamp="03/02/2026 04:00"), record(timestamp="13/02/2026")) == ["ambiguous date"]
