"""The answer to the report's one question: can inferred links be switched on?"""

from typing import Literal, NamedTuple

from stitch_core.backtest.findings import Findings, Result
from streams.report.words import interval, percent

Tone = Literal["good", "unsure", "bad"]
_WIDE = 0.15


class Verdict(NamedTuple):
    tone: Tone
    headline: str
    reasons: list[str]
    cautions: list[str]
    goal: float | None  # the least precision; None where the user asked for the best F1


def verdict(findings: Findings, goal: float | None) -> Verdict:
    tested = findings.results[0]
    reasons = [_figures(result) for result in findings.results if result.role != "baseline"]
    return Verdict(*_judge(tested, goal), reasons, _cautions(findings), goal)


def _judge(result: Result, goal: float | None) -> tuple[Tone, str]:
    if not result.outcome.inferred_pairs:
        return "bad", "There is nothing to switch on: this model infers no links."
    if result.truth and result.truth.precision is not None:
        value = low = high = result.truth.precision
    elif share := result.estimates.precision:
        value, low, high = share.value, share.low, share.high
    else:
        return "unsure", "This log cannot tell: no inferred link could be checked."
    if goal is None:
        return "unsure", f"About {percent(value)} of inferred links are right. No least precision was asked for."
    aim = f"the goal of {goal * 100:g}% right"
    if low >= goal:
        return "good", f"Inferred links meet {aim}."
    if value >= goal:
        return "good", f"Inferred links probably meet {aim}."
    if high >= goal:
        return "unsure", f"Inferred links may fall short of {aim}."
    return "bad", f"Inferred links miss {aim}."


def _figures(result: Result) -> str:
    precision, recall, truth = result.estimates.precision, result.estimates.recall, result.truth
    parts = [f"{result.name}: {result.outcome.inferred_pairs:,} links beyond what logins give."]
    if precision and recall:
        parts.append(
            f"By hidden logins, {percent(precision.value)} are right (likely {interval(precision)}), "
            f"and they are {percent(recall.value)} of all there are to find."
        )
    if truth and truth.precision is not None:
        parts.append(f"By known owners, {percent(truth.precision)} are right and {percent(truth.recall)} are found.")
    return " ".join(parts)


def _cautions(findings: Findings) -> list[str]:
    tested, accounts, cautions = findings.results[0], findings.audience.testable_accounts, []
    if tested.folds and (idle := tested.thresholds.count(None)):
        cautions.append(
            f"The goal was out of reach for {idle} of the {tested.folds} models trained, and those join by login only. "
            "To see what a lower one gives, lower --min-precision or use --maximize f1."
        )
    if (precision := tested.estimates.precision) and precision.high - precision.low > _WIDE:
        cautions.append(f"The range is wide: it rests on {accounts:,} accounts. A longer log would narrow it.")
    if any(not each.folds and each.estimates.precision for each in findings.results):
        cautions.append("A given model is flattered here if it was trained on this log. Test it on later traffic.")
    return cautions
