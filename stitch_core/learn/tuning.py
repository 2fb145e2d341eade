"""Chooses the cut, by trying cuts on logins that are hidden from inference."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from stitch_core.arrays import Array
from stitch_core.infer.groups import Grouping, infer_groups
from stitch_core.learn.bias import Propensity
from stitch_core.learn.holdout import Estimate, PairCounts, count_pairs, estimate, hidings
from stitch_core.model import LOGINS_ONLY, Cut, Model

_ROUNDS = 4
_MOST_PAIRS = 2000
_F1_THRESHOLDS = (0.06, 0.09, 0.13, 0.18, 0.25, 0.33, 0.42, 0.52, 0.62)
_PRECISE_THRESHOLDS = (0.98, 0.96, 0.93, 0.9, *np.arange(0.875, 0.29, -0.025).round(3).tolist())
_F1_NOISE = 0.02
_ERRORS_OF_MARGIN = 1.0
_DOUBT = 0.03  # how far short of the goal the links' own mean truth value may be, which usually errs low


class Scored(NamedTuple):
    """A window's pairs that matter, with predicates that owe nothing to their own labels."""

    accounts: Array
    first: Array
    second: Array
    predicates: Array
    propensity: Propensity

    def labels(self) -> tuple[Array, Array, Array]:
        """For the pairs in which both sides logged in: predicates, whether as one account, and a weight."""
        left, right = self.accounts[self.first], self.accounts[self.second]
        known = (left != 0) & (right != 0)
        same = left[known] == right[known]
        return self.predicates[known], same, np.where(same, self.propensity.account_share, 1)

    def trials(self, model: Model, rounds: int) -> Iterator[tuple[Grouping, Array, PairCounts]]:
        """For each hiding of logins: the groups, the mask of those hidden, and the counts by logged-in node."""
        for hidden in hidings(self.accounts, rounds):
            found = infer_groups(np.where(hidden, 0, self.accounts), self.first, self.second, self.predicates, model)
            yield found, hidden, count_pairs(self.accounts, hidden, found.groups, self.propensity)


def assess(model: Model, windows: list[Scored], rounds: int = _ROUNDS) -> Estimate:
    by_window = [
        np.mean([counts.by_account(window.accounts) for _, _, counts in window.trials(model, rounds)], axis=0)
        for window in windows
    ]
    # Past a size, windows count alike: among many sites, one with huge identities would decide alone.
    capped = [counts * _MOST_PAIRS / max(PairCounts(*counts).true.sum(), _MOST_PAIRS) for counts in by_window]
    return estimate(PairCounts(*np.hstack(capped)))


def quick_f1(model: Model, windows: list[Scored]) -> float:
    """For comparing models: over two thresholds, and without transitivity, which costs the most and moves the least."""
    plain = replace(model, rules=replace(model.rules, transitivity=0))
    return sum(assess(replace(plain, cut=Cut(threshold)), windows).f1 for threshold in (0.3, 0.5)) / 2


def tune(model: Model, windows: list[Scored], min_precision: float | None) -> tuple[Model, Estimate | None]:
    """The model with its cut and calibration. With no least precision, the cut is the one with the best F1."""

    @cache
    def at(threshold: float) -> Estimate:
        return assess(replace(model, cut=Cut(threshold)), windows)

    def believed(threshold: float) -> float:
        return _mean_truth(replace(model, cut=Cut(threshold)), windows)

    threshold = _best_f1(at) if min_precision is None else _least_precise(at, believed, min_precision)
    if threshold is None:
        return LOGINS_ONLY, None
    model = replace(model, cut=Cut(threshold))
    return replace(model, calibration=_calibration(model, windows)), at(threshold)


def _best_f1(at: Callable[[float], Estimate]) -> float:
    """For calibrated scores the best cut is half the best F1. Logins must plainly show another."""
    best = max(_F1_THRESHOLDS, key=lambda threshold: at(threshold).f1)
    expected = max(round(at(best).f1 / 2, 2), _F1_THRESHOLDS[0])
    return expected if at(expected).f1 > at(best).f1 - _F1_NOISE else best


def _least_precise(
    at: Callable[[float], Estimate], believed: Callable[[float], float], min_precision: float
) -> float | None:
    """The lowest threshold whose precision clears the goal by a margin, from the top until it is plainly missed.

    Wrong links come in clumps, which a few dozen accounts can miss altogether. So the scores must agree too.
    """
    best = None
    for threshold in _PRECISE_THRESHOLDS:
        found = at(threshold)
        if found.precision - _ERRORS_OF_MARGIN * found.precision_error >= min_precision:
            if believed(threshold) < min_precision - _DOUBT:
                break
            best = threshold
        elif found.precision + found.precision_error < min_precision:
            break
    return best


def _mean_truth(model: Model, windows: list[Scored]) -> float:
    """Over the pairs that are inferred when all logins are shown."""
    total = pairs = 0.0
    for window in windows:
        found = infer_groups(window.accounts, window.first, window.second, window.predicates, model)
        partners = (np.bincount(found.groups)[found.groups] - 1) * (window.accounts == 0)
        total, pairs = total + found.support @ partners, pairs + partners.sum()
    return total / pairs if pairs else 1.0


def _calibration(model: Model, windows: list[Scored]) -> tuple[list[float], list[float]]:
    """How often a hidden visitor's pairs are right, as a logistic curve of its mean truth value in its group."""
    parts = [
        (found.support[window.accounts != 0], hidden[window.accounts != 0], counts.right, counts.wrong)
        for window in windows
        for found, hidden, counts in window.trials(model, _ROUNDS)
    ]
    support, hidden, right, wrong = map(np.concatenate, zip(*parts, strict=True))
    own = hidden & (support > 0)
    if not (right[own] > 0).any() or not (wrong[own] > 0).any():
        return model.calibration
    odds, weights = logit(np.clip(support[own], 0.01, 0.99)), np.maximum(np.append(right[own], wrong[own]), 0)
    curve = LogisticRegression().fit(np.tile(odds, 2)[:, None], np.arange(2 * len(odds)) < len(odds), weights)
    points = np.array([0.01, *np.arange(0.1, 0.95, 0.1), 0.95, 0.99])
    return points.round(2).tolist(), curve.predict_proba(logit(points)[:, None])[:, 1].round(3).tolist()
