"""The answer to the report's one question: can inferred links be switched on?

A consumer acts on the links of every day, so the answer rests on the worst one. Each day's figure is partly luck, and
the lowest of many is usually an unlucky one, so the rules below allow for that.
"""

from statistics import NormalDist
from typing import Literal, NamedTuple

from stitch_core.evaluate.backtest.findings import (
    ERRORS_IN_INTERVAL,
    BacktestFindings,
    ModelResult,
    PrecisionCheck,
    Share,
)
from streams.results.report.words import interval, percent

Tone = Literal["good", "unsure", "bad"]
ENOUGH_PAIRS = 200  # checked on one day, for its figure to tell
_WIDE = 0.15
_FALSE_ALARMS = 0.025  # the chance that luck alone makes some day miss the goal
_ERRORS_TO_DOUBT = 1.5  # how far below the goal a day with fewer pairs must lie, to count at all
_PAIRS_TO_DOUBT = 10  # nine in ten right leaves room for one wrong link among fewer
_MOST_DIP = 0.02  # that the worst day may lie below the goal, however uncertain it is


class Verdict(NamedTuple):
    tone: Tone
    headline: str
    reasons: list[str]
    cautions: list[str]
    goal: float | None  # the least precision; None where the user asked for the best F1


def verdict(findings: BacktestFindings, goal: float | None) -> Verdict:
    tested = findings.results[0]
    reasons = [_figures(result) for result in findings.results if result.role != "baseline"]
    return Verdict(*_judge(tested, goal), reasons, _cautions(findings), goal)


def _checks(result: ModelResult) -> dict[str, PrecisionCheck]:
    """By date. Known owners come before hidden logins."""
    by_owners = {day.date: day.by_owners for day in result.days if day.by_owners}
    return by_owners or {day.date: day.by_logins for day in result.days if day.by_logins}


def _telling(checks: dict[str, PrecisionCheck]) -> dict[str, Share]:
    """The days with enough checked pairs or, where there is none, the day with the most."""
    enough = {date: check.precision for date, check in checks.items() if check.pairs >= ENOUGH_PAIRS}
    fullest = max(reversed(checks), key=lambda date: checks[date].pairs)
    return enough or {fullest: checks[fullest].precision}


def _worst(days: dict[str, Share]) -> str:
    return min(days, key=lambda date: days[date].value)


def _plus_errors(share: Share, errors: float) -> float:
    return share.value + errors * max(share.high - share.value, share.value - share.low) / ERRORS_IN_INTERVAL


def _judge(result: ModelResult, goal: float | None) -> tuple[Tone, str]:
    if not result.outcome.inferred_pairs and not any(day.inferred_pairs for day in result.days):
        return "bad", "There is nothing to switch on: this model infers no links."
    if not (checks := _checks(result)):
        return "unsure", "This log cannot tell: no inferred link could be checked."
    days, telling = {date: check.precision for date, check in checks.items()}, _telling(checks)
    if goal is None:
        right = percent(telling[_worst(telling)].value)
        return (
            "unsure",
            f"About {right} of inferred links are right on the worst day. No least precision was asked for.",
        )
    aim = f"the goal of {goal * 100:g}% right"
    # Even a few pairs can show a miss, if too many of them are wrong for luck.
    errors = NormalDist().inv_cdf(1 - _FALSE_ALARMS / len(days))
    missed = {date: share for date, share in days.items() if _plus_errors(share, errors) < goal}
    # What known owners show did happen, whether or not another log would have gone better.
    known = {day.date: day.by_owners for day in result.days if day.by_owners and day.by_owners.pairs >= ENOUGH_PAIRS}
    missed |= {date: check.precision for date, check in known.items() if check.precision.value + _MOST_DIP < goal}
    if missed:
        return "bad", f"On {_worst(missed)}, inferred links miss {aim}."
    # A dip is put down to luck only if it is small, within one standard error, and made up for on the other days.
    dip = _MOST_DIP if sum(share.value for share in telling.values()) >= goal * len(telling) else 0
    short = {date: share for date, share in telling.items() if min(_plus_errors(share, 1), share.value + dip) < goal}
    doubtful = {date: share for date, share in days.items() if checks[date].pairs >= _PAIRS_TO_DOUBT}
    short |= {date: share for date, share in doubtful.items() if _plus_errors(share, _ERRORS_TO_DOUBT) < goal}
    if short:
        return "unsure", f"On {_worst(short)}, inferred links may fall short of {aim}."
    if all(share.low >= goal for share in days.values()):
        return "good", f"Inferred links meet {aim} on every day that could be checked."
    return "good", f"Inferred links probably meet {aim}, even on the worst day with enough checks."


def _figures(result: ModelResult) -> str:
    precision, recall, truth = result.estimates.precision, result.estimates.recall, result.truth
    parts = [f"{result.name}: {result.outcome.inferred_pairs:,} links beyond what logins give, at the log's end."]
    if precision and recall:
        parts.append(
            f"By hidden logins, {percent(precision.value)} are right (likely {interval(precision)}), "
            f"and they are {percent(recall.value)} of all there are to find."
        )
    if truth and truth.precision is not None:
        parts.append(f"By known owners, {percent(truth.precision)} are right and {percent(truth.recall)} are found.")
    checks = _checks(result)
    if len(checks) > 1 and any(check.pairs >= ENOUGH_PAIRS for check in checks.values()):
        telling = _telling(checks)
        worst = telling[date := _worst(telling)]
        parts.append(
            f"The worst day with enough checks is {date}: {percent(worst.value)} are right (likely {interval(worst)})."
        )
    return " ".join(parts)


def _cautions(findings: BacktestFindings) -> list[str]:
    tested, accounts, cautions = findings.results[0], findings.audience.testable_accounts, []
    if tested.origin == "default":
        cautions.append("Training keeps the default model on this log, so that is the one tested.")
    if tested.origin == "learned" and tested.threshold is None:
        cautions.append(
            "The goal is out of reach on this log, so training gives a model that joins by login only. "
            "To see what a lower one gives, lower --min-precision or use --maximize f1."
        )
    checks, linked = _checks(tested), [day for day in tested.days if day.inferred_pairs]
    if thin := [day for day in linked if day.date not in checks or checks[day.date].pairs < ENOUGH_PAIRS]:
        cautions.append(
            f"On {len(thin)} of the {len(linked)} days with links, fewer than {ENOUGH_PAIRS} could be checked, "
            f"which shows only a gross miss. Those days had up to {max(day.inferred_pairs for day in thin):,} links."
        )
    if findings.audience.days > 2 * len(tested.days):
        cautions.append("This --step looks at few of the log's days, and can miss the worst. Use 1d or less.")
    if (precision := tested.estimates.precision) and precision.high - precision.low > _WIDE:
        cautions.append(f"The range is wide: it rests on {accounts:,} accounts. A longer log would narrow it.")
    if any(each.origin == "given" and each.estimates.precision for each in findings.results):
        cautions.append("A given model is flattered here if it was trained on this log. Test it on later traffic.")
    return cautions
