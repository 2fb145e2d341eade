"""Measures precision at each age and threshold on logins that are hidden from inference, and chooses the cut."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from stitch_core.base.types import Array
from stitch_core.infer.groups import Grouping, infer_groups
from stitch_core.learn.bias import Propensity
from stitch_core.learn.holdout import Estimate, PairCounts, count_pairs, estimate, hidings
from stitch_core.model.model import LOGINS_ONLY, Curve, Model

_ROUNDS = 4
_MOST_PAIRS = 2000
_F1_THRESHOLDS = (0.06, 0.09, 0.13, 0.18, 0.25, 0.33, 0.42, 0.52, 0.62)
THRESHOLDS = (0.2, 0.3, 0.4, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.93, 0.96, 0.98)
_CALIBRATED_THRESHOLDS = (0.35, 0.7)
_F1_NOISE = 0.02
# Standard errors. The usual threshold must hold on the worst of many days. A young site's has a margin besides: it is
# never below the usual one, and the logins that came later favour long-lived cookies, which makes its measure err low.
_USUAL_MARGIN, _YOUNG_MARGIN = 1.5, 1.0
_DOUBT = 0.35  # how far from 1 a site's `_Factor` usually is
_NEARBY = 0.1
_CLUMPS, _FEW_PAIRS = 0.45, 200


class ScoredWindow(NamedTuple):
    """A window's pairs that matter, with predicates that owe nothing to their own labels."""

    accounts: Array
    first: Array
    second: Array
    predicates: Array
    propensity: Propensity
    days: float = 0.0  # of evidence
    early: bool = False  # as for a `Window`

    def labels(self) -> tuple[Array, Array, Array]:
        """For the pairs in which both sides logged in: predicates, whether as one account, and a weight."""
        left, right = self.accounts[self.first], self.accounts[self.second]
        known = (left != 0) & (right != 0)
        same = left[known] == right[known]
        return self.predicates[known], same, np.where(same, self.propensity.account_share, 1)

    def groups(self, model: Model, hidden: Array | bool = False) -> Grouping:
        """What the graph would infer at this moment, without the logins of a mask."""
        accounts = np.where(hidden, 0, self.accounts)
        return infer_groups(accounts, self.first, self.second, self.predicates, model.at_age(self.days))

    def trials(self, model: Model, rounds: int) -> Iterator[tuple[Grouping, Array, PairCounts]]:
        """For each hiding of logins: the groups, the mask of those hidden, and the counts by logged-in node."""
        for hidden in hidings(self.accounts, rounds):
            found = self.groups(model, hidden)
            yield found, hidden, count_pairs(self.accounts, hidden, found.groups, self.propensity)


def assess(model: Model, windows: list[ScoredWindow], rounds: int = _ROUNDS) -> Estimate:
    by_window = [
        np.mean([counts.by_account(window.accounts) for _, _, counts in window.trials(model, rounds)], axis=0)
        for window in windows
    ]
    return estimate(PairCounts(*np.hstack(list(map(_capped, by_window)))))


def _capped(counts: Array) -> Array:
    """Past a size, windows count alike: among many sites, one with huge identities would decide alone."""
    return counts * _MOST_PAIRS / max(PairCounts(*counts).true.sum(), _MOST_PAIRS)  # type: ignore[no-any-return]


def quick_f1(model: Model, windows: list[ScoredWindow]) -> float:
    """For comparing models: over two thresholds, and without transitivity, which costs the most and moves the least."""
    plain = replace(model, rules=replace(model.rules, transitivity=0))
    return sum(assess(plain.at_threshold(threshold), whole(windows)).f1 for threshold in (0.3, 0.5)) / 2


def whole(windows: list[ScoredWindow]) -> list[ScoredWindow]:
    """Those that show the site as it usually is, and not in its first days."""
    late = [window for window in windows if not window.early] or windows
    age = max((window.days for window in late), default=0)
    return [window for window in late if window.days == age]


def tune(model: Model, windows: list[ScoredWindow], min_precision: float | None) -> tuple[Model, Estimate | None]:
    """The model with its curves, calibration and cut. With no least precision, the cut is the one with the best F1."""
    model = replace(model, curves=_curves(model, windows), calibration=calibration(model, windows))
    tuned = _at_best_f1(model, whole(windows)) if min_precision is None else model.at_precision(min_precision)
    return (tuned, assess(tuned, whole(windows))) if tuned else (LOGINS_ONLY, None)


def _at_best_f1(model: Model, windows: list[ScoredWindow]) -> Model:
    """For calibrated scores the best cut is half the best F1. Logins must plainly show another."""

    @cache
    def f1(threshold: float) -> float:
        return assess(model.at_threshold(threshold), windows).f1

    best = max(_F1_THRESHOLDS, key=f1)
    expected = max(round(f1(best) / 2, 2), _F1_THRESHOLDS[0])
    return model.at_threshold(expected if f1(expected) > f1(best) - _F1_NOISE else best)


class _Factor(NamedTuple):
    """By threshold: how many times as often links are wrong as their mean truth value says, and one standard error."""

    value: Array
    error: Array


def _curves(model: Model, windows: list[ScoredWindow]) -> tuple[Curve, ...]:
    """For each age, the precision at each threshold less a margin for luck.

    Hidden logins measure it, but wrong links come in clumps that a few dozen accounts can miss altogether, and a first
    day has hardly any pairs to check. So the logins only correct what the links' own truth values lead one to expect,
    and a young site's correct what the usual site showed.
    """
    usual, ones = whole(windows), np.ones(len(THRESHOLDS))
    factor, safe, measured = _precisions(model, usual, _Factor(ones, _DOUBT * ones), _USUAL_MARGIN, _ROUNDS)
    # A clump of wrong links widens the error of the very measure that caught it, which must not excuse it.
    curves = {usual[0].days: np.minimum(safe, measured)}
    before = _Factor(factor.value, np.hypot(factor.error, _DOUBT))
    for window in windows:
        if window.days < usual[0].days:
            curves[window.days] = _precisions(model, [window], before, _YOUNG_MARGIN, rounds=2)[1]
    return tuple(curve_of(days, curves[days].tolist()) for days in sorted(curves))


def _precisions(
    model: Model, windows: list[ScoredWindow], before: _Factor, margin: float, rounds: int
) -> tuple[_Factor, Array, Array]:
    """The factor once the logins are heard; and by threshold, the precision to count on and the one they measured."""
    trials = [model.at_threshold(threshold) for threshold in THRESHOLDS]
    expected, pairs = np.array([_mean_truth(trial, windows) for trial in trials]).T
    found = [assess(trial, windows, rounds) for trial in trials]
    measured, errors = np.array([(each.precision, each.precision_error) for each in found]).T
    doubted = np.maximum(1 - expected, 0.005)
    # Nearby thresholds are averaged, or luck would move the cut. They share their pairs, so the error stays as it is.
    near = np.exp(-0.5 * (np.subtract.outer(THRESHOLDS, THRESHOLDS) / _NEARBY) ** 2)
    sureness = (doubted / errors) ** 2 * (pairs > 0) * (errors < 1)
    own, total = near @ (sureness * (1 - measured) / doubted) / near.sum(axis=1), near @ sureness / near.sum(axis=1)
    total += before.error**-2
    factor = _Factor((own + before.value * before.error**-2) / total, total**-0.5)
    # Among few pairs, one wrong identity that comes and goes is a large part of all that was ever published.
    safe = 1 - doubted * (factor.value + margin * factor.error) - _CLUMPS / np.sqrt(np.maximum(pairs, _FEW_PAIRS))
    return factor, safe * (pairs > 0), measured


def curve_of(days: float, precisions: list[float]) -> Curve:
    """From a precision for each of THRESHOLDS. A higher threshold is at least as precise, however few links show it."""
    return Curve(days, list(THRESHOLDS), np.maximum.accumulate(np.clip(precisions, 0, 1)).round(3).tolist())


def _mean_truth(model: Model, windows: list[ScoredWindow]) -> tuple[float, float]:
    """Over the pairs that are inferred when all logins are shown, and about how many a window has."""
    total = pairs = 0.0
    for window in windows:
        found = window.groups(model)
        partners = (np.bincount(found.groups)[found.groups] - 1) * (window.accounts == 0)
        total, pairs = total + found.support @ partners, pairs + partners.sum()
    return total / max(pairs, 1), pairs / len(windows)


def calibration(model: Model, windows: list[ScoredWindow]) -> tuple[list[float], list[float]]:
    """How often a hidden visitor's pairs are right, as a logistic curve of its mean truth value in its group.

    One curve is fitted over all ages and a wide range of cuts, so a confidence means the same under each.
    """
    parts = [
        (found.support[window.accounts != 0], hidden[window.accounts != 0], *_capped(np.array(counts))[:2])
        for window in windows
        for threshold in _CALIBRATED_THRESHOLDS
        for found, hidden, counts in window.trials(model.at_threshold(threshold), rounds=2)
    ]
    support, hidden, right, wrong = map(np.concatenate, zip(*parts, strict=True))
    own = hidden & (support > 0)
    if not (right[own] > 0).any() or not (wrong[own] > 0).any():
        return model.calibration
    odds, weights = logit(np.clip(support[own], 0.01, 0.99)), np.maximum(np.append(right[own], wrong[own]), 0)
    curve = LogisticRegression().fit(np.tile(odds, 2)[:, None], np.arange(2 * len(odds)) < len(odds), weights)
    points = np.array([0.01, *np.arange(0.1, 0.95, 0.1), 0.95, 0.99])
    return points.round(2).tolist(), curve.predict_proba(logit(points)[:, None])[:, 1].round(3).tolist()
