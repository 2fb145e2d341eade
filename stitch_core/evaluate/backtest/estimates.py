"""Estimates from hidden logins. Each fold's run speaks only for the accounts that it holds out."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from stitch_core.base.types import Array
from stitch_core.evaluate.backtest.findings import ERRORS_IN_INTERVAL, CurvePoint, Estimates, Share
from stitch_core.evaluate.backtest.roster import Roster
from stitch_core.evaluate.backtest.runs import ModelRun
from stitch_core.learn import bias
from stitch_core.learn.holdout import PairCounts, count_accounts, count_pairs, estimate, hidings
from stitch_core.model.truth import pair_truth

ROUNDS = 16  # of hiding. More would narrow nothing: what noise is left comes from having only so many accounts
CURVE_ROUNDS = 4
_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_NOTHING = 1e-6
_LIKELY = 0.3  # all pairs from here up speak of the share with an account: the near-certain alone are too few
_PARTS = 16
_MOST_CHANCE = 0.99  # where every visitor logs in, a hidden one would stand for nobody


class LoginWeights(NamedTuple):
    propensity: bias.Propensity
    share_error: float  # one standard error of the share with an account, relative to it


def weights_of(roster: Roster, runs: list[ModelRun]) -> LoginWeights:
    """Who logs in, by one model's pairs. Each pair's score is from a fold that holds out one of its accounts."""
    labels, parts = roster.labels, []
    for run in runs:
        own = run.held_out[np.where(labels[run.first] > labels[run.second], run.first, run.second)]
        parts.append((run.first[own], run.second[own], pair_truth(run.model, run.predicates[own])))
    chances = np.minimum(bias.login_chances(roster.half_hours * roster.linkable, labels), _MOST_CHANCE)
    first, second, scores = map(np.concatenate, zip(*parts, strict=True))
    scores, part = np.where(scores >= _LIKELY, 1, scores), np.maximum(labels[first], labels[second]) % _PARTS

    def share(kept: Array) -> float:
        return bias.account_share(labels, chances, first[kept], second[kept], scores[kept])

    whole, jackknife = share(part < _PARTS), [share(part != left_out) for left_out in range(_PARTS)]
    return LoginWeights(bias.Propensity(chances, whole), float(np.std(jackknife) * np.sqrt(_PARTS - 1) / whole))


def estimates(runs: list[ModelRun], weights: LoginWeights, rounds: int) -> Estimates:
    def count(labels: Array, hidden: Array, groups: Array) -> Iterable[Array]:
        return *count_pairs(labels, hidden, groups, weights.propensity), *count_accounts(
            labels, hidden, groups, weights.propensity
        )

    right, wrong, true, right_account, wrong_account = _by_account(runs, count, rounds, None)
    precision, recall = shares(weights, right, wrong, true)
    f1 = float(2 * right.sum() / (right + wrong + true).sum()) if recall else None
    given, _ = shares(weights, right_account, wrong_account, true)
    wrong_share = given and Share(*(round(1 - share, 4) for share in (given.value, given.high, given.low)))
    return Estimates(precision, recall, f1 and round(f1, 4), wrong_share)


def curve(runs: list[ModelRun], weights: LoginWeights) -> list[CurvePoint]:
    def count(labels: Array, hidden: Array, groups: Array) -> Iterable[Array]:
        return count_pairs(labels, hidden, groups, weights.propensity)

    points = []
    for threshold in _THRESHOLDS:
        precision, recall = shares(weights, *_by_account(runs, count, CURVE_ROUNDS, threshold))
        if not precision or not recall:
            break
        points.append(CurvePoint(threshold, precision, recall))
    return points


def _by_account(
    runs: list[ModelRun], count: Callable[[Array, Array, Array], Iterable[Array]], rounds: int, threshold: float | None
) -> list[Array]:
    """Counts by labelled node, averaged over hidings and added up by account.

    Logins are hidden by visitor, in all accounts: hiding whole accounts would leave no pair with one side logged in,
    which production has many of. A node counts half of each of its pairs, so no pair is counted by a model that
    learned from it.
    """
    labels = runs[0].roster.labels
    counts = [
        np.array([*count(labels, hidden, run.regroup(hidden, threshold).groups)]) * run.held_out[labels != 0]
        for run in runs
        for hidden in hidings(labels, rounds)
    ]
    person = np.unique(labels[labels != 0], return_inverse=True)[1]
    return [np.bincount(person, column) for column in np.sum(counts, axis=0) / rounds]


def shares(weights: LoginWeights, right: Array, wrong: Array, true: Array) -> tuple[Share | None, Share | None]:
    found = estimate(PairCounts(right, wrong, true), weights.propensity.account_share)
    # The odds that a pair is right are in proportion to the share with an account.
    error = np.hypot(found.precision_error, found.precision * (1 - found.precision) * weights.share_error)
    return (
        share_of(found.precision, error) if (right + wrong).sum() > _NOTHING else None,
        share_of(found.recall, found.recall_error) if true.sum() > _NOTHING else None,
    )


def share_of(value: float, error: float) -> Share:
    margin = ERRORS_IN_INTERVAL * error
    return Share(*np.clip([value, value - margin, value + margin], 0, 1).round(4).tolist())
