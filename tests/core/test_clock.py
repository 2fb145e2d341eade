import pytest

from stitch_core.window.clock import Clock, census
from tests.support.clicks import FIRST_DAY, TODAY, click, decoded


def day_after(visitors_by_day):
    clock = Clock()
    for day, count in visitors_by_day.items():
        clock.advance(census(decoded([click(f"{day}-{number}", day) for number in range(count)]), TODAY))
    return clock.day - FIRST_DAY


def test_a_quiet_site_has_a_clock_a_few_days_behind():
    assert day_after(dict.fromkeys(range(50), 2)) == 45


def test_the_clock_recovers_after_a_rush():
    assert day_after({0: 3000} | dict.fromkeys(range(2, 60), 20)) == 59


@pytest.mark.parametrize("history", [{}, dict.fromkeys(range(-5, 0), 20)], ids=["as the first day", "after usual days"])
@pytest.mark.parametrize(("gap", "within"), [(1, 1), (10, 30)])
def test_a_day_of_bots_and_then_a_gap_do_not_stop_the_clock(history, gap, within):
    after = range(1 + gap, 1 + gap + (1 if history else within))
    assert day_after(history | {0: 20_000} | dict.fromkeys(after, 20)) == after[-1]


@pytest.mark.parametrize("visitors_a_day", [11, 40, 150])
def test_ten_visitors_dated_long_after_a_log_do_not_move_the_clock(visitors_a_day):
    assert day_after(dict.fromkeys(range(5), visitors_a_day) | {500: 10}) == 4


def test_a_site_that_comes_back_after_a_year_has_a_clock_within_days():
    assert day_after(dict.fromkeys(range(10), 25) | dict.fromkeys(range(400, 405), 25)) >= 400


def test_wrong_clocks_scattered_over_years_do_not_add_up():
    assert day_after({0: 50} | dict.fromkeys(range(100, 1500, 20), 1)) == 0


@pytest.mark.parametrize(
    ("history", "days", "today", "expected"),
    [
        ({0: 50}, [1], 1, 1),
        ({0: 50}, [1], 2, 1),
        ({0: 50}, [2], 2, 0),
        ({0: 50}, [0, 0, 1], 1, 0),
        ({0: 50}, [9], 1, 0),
        ({0: 5, 1: 5}, [1], 1, 0),
        ({}, [1], 1, -FIRST_DAY),
    ],
    ids=[
        "midnight",
        "a backlog",
        "a day skipped",
        "a stray in a backfill",
        "a wrong clock",
        "a quiet site",
        "a trial click",
    ],
)
def test_only_the_first_clicks_of_the_next_day_move_the_clock_alone(history, days, today, expected):
    clock = Clock()
    for day, count in history.items():
        clock.advance(census(decoded([click(f"{day}-{number}", day) for number in range(count)]), TODAY))
    clock.advance(census(decoded([click(f"v{n}", day) for n, day in enumerate(days)]), FIRST_DAY + today))
    assert clock.day - FIRST_DAY == expected
