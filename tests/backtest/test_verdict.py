import msgspec
import pytest

from stitch_core.backtest.findings import Findings, Share
from streams.report.verdict import verdict
from streams.report.words import duration, percent


@pytest.mark.parametrize(
    ("precision", "tone", "words"),
    [
        (Share(0.95, 0.92, 0.98), "good", "links meet the goal of 90%"),
        (Share(0.92, 0.88, 0.96), "good", "probably meet"),
        (Share(0.88, 0.84, 0.92), "unsure", "may fall short"),
        (Share(0.80, 0.75, 0.85), "bad", "miss"),
        (None, "unsure", "cannot tell"),
    ],
)
def test_the_verdict_follows_the_interval(shop, precision, tone, words):
    findings, replace = msgspec.convert(shop.findings, Findings), msgspec.structs.replace
    tested = findings.results[0]
    findings.results[0] = replace(tested, truth=None, estimates=replace(tested.estimates, precision=precision))
    said = verdict(findings, 0.9)
    assert said.tone == tone
    assert words in said.headline


def test_rounding_hides_no_small_error():
    assert [percent(share) for share in (0, 0.004, 0.5, 0.996, 1)] == ["0%", "0.4%", "50%", "99.6%", "100%"]


def test_a_duration_takes_the_largest_unit_that_keeps_its_meaning():
    assert [duration(s) for s in (0, 3600, 5400, 86_400, 130_000)] == [
        *("0 seconds", "1 hour", "90 minutes", "1 day", "36 hours")
    ]
