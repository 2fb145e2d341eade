import numpy as np
import pytest

from stitch_core.evaluate.backtest.estimates import share_of
from stitch_core.evaluate.backtest.findings import (
    Audience,
    BacktestFindings,
    DayResult,
    Estimates,
    IdentityCounts,
    ModelResult,
    PrecisionCheck,
)
from streams.results.report.recommendation import recommend
from streams.results.report.words import duration, percent


def check(value, error, pairs=1000):
    return PrecisionCheck(pairs, share_of(value, error))


SURE = check(0.95, 0.01)


def verdict_on(by_logins, by_owners=None):
    """Each has a check, or None, for each day from the first of March."""
    checks = zip(by_logins, by_owners or [None] * len(by_logins), strict=True)
    days = [DayResult(f"2026-03-{number:02}", 0.8, 5000, *own) for number, own in enumerate(checks, 1)]
    outcome, estimates = IdentityCounts(1, 5000, 1, 1, {}), Estimates(None, None, None, None)
    result = ModelResult("Model", "tested", "learned", 2, 1, 0.8, outcome, estimates, [], days, None, None)
    audience = Audience(len(days), 1, 0, 0, None, 1, 1, 1, None, None)
    return recommend(BacktestFindings(None, None, None, None, audience, outcome, [result], [], {}, []), 0.9)


@pytest.mark.parametrize(
    ("first_day", "tone", "words"),
    [
        (SURE, "good", "links meet the goal of 90% right on every day"),
        (check(0.92, 0.02), "good", "probably meet"),
        (check(0.89, 0.02), "good", "probably meet"),
        (check(0.87, 0.05), "unsure", "On 2026-03-01, inferred links may fall short"),
        (check(0.89, 0.005), "unsure", "may fall short"),
        (check(0.80, 0.025), "bad", "On 2026-03-01, inferred links miss the goal of 90%"),
        (check(0.75, 0.15, pairs=20), "good", "probably meet"),
        (check(0.0, 0.5, pairs=1), "good", "probably meet"),
        (check(0.60, 0.15, pairs=20), "unsure", "may fall short"),
        (check(0.15, 0.15, pairs=20), "bad", "miss"),
    ],
)
def test_the_verdict_rests_on_the_worst_day(first_day, tone, words):
    said = verdict_on([first_day, *[SURE] * 13])
    assert said.tone == tone
    assert words in said.headline


def test_known_owners_outweigh_hidden_logins_and_luck_excuses_nothing_that_they_show():
    assert verdict_on([SURE, SURE], by_owners=[check(0.8, 0.1), SURE]).tone == "bad"


def test_days_that_cannot_tell_are_pointed_out():
    assert "cannot tell" in verdict_on([None, None]).headline
    assert "On 2 of the 3 days" in verdict_on([None, check(1, 0.1, pairs=20), SURE]).cautions[0]


def test_luck_over_many_days_neither_condemns_a_good_model_nor_excuses_a_bad_one():
    generator = np.random.default_rng(0)

    def tones(precisions):
        draws = generator.normal(precisions, 0.02, (200, len(precisions)))
        return np.array([verdict_on([check(value, 0.02) for value in days]).tone for days in draws])

    assert (tones([0.90] * 28) == "bad").mean() < 0.07
    assert (tones([0.94] * 28) == "good").mean() > 0.9
    assert (tones([0.88] * 28) == "good").mean() == 0
    assert (tones([0.83] + [0.94] * 27) == "good").mean() < 0.03


def test_rounding_hides_no_small_error():
    assert [percent(share) for share in (0, 0.004, 0.5, 0.996, 1)] == ["0%", "0.4%", "50%", "99.6%", "100%"]


def test_a_duration_takes_the_largest_unit_that_keeps_its_meaning():
    assert [duration(s) for s in (0, 3600, 5400, 86_400, 130_000)] == [
        *("0 seconds", "1 hour", "90 minutes", "1 day", "36 hours")
    ]
