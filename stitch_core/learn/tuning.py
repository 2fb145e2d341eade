"""Chooses the cut, by trying cuts on logins that are hidden from inference."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from stitch_core.arrays import Array
from stitch_core.infer.groups import infer_groups
from stitch_core.learn.bias import Propensity
from stitch_core.learn.holdout import Estimate, PairCounts, count_pairs, estimate, hidings
from stitch_core.model import LOGINS_ONLY, Cut, Model

_ROUNDS = 4
_F1_THRESHOLDS = (0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6)
_PRECISE_THRESHOLDS = (0.98, 0.96, 0.93, 0.9, *np.arange(0.875, 0.29, -0.025).round(3).tolist())
_ERRORS_OF_MARGIN = 1.0


class Scored(NamedTuple):
    """A window's pairs that matter, with predicates that owe nothing to their own labels."""

    accounts: Array
    first: Array
    second: Array
    predicates: Array
    propensity: Propensity


def assess(model: Model, windows: list[Scored]) -> Estimate:
    counts = []
    for accounts, first, second, predicates, propensity in windows:
        rounds = []
        for hidden in hidings(accounts, _ROUNDS):
            groups = infer_groups(np.where(hidden, 0, accounts), first, second, predicates, model).groups
            rounds.append(count_pairs(accounts, hidden, groups, propensity))
        counts.append(np.mean(rounds, axis=0))
    return estimate(PairCounts(*np.hstack(counts)))


def tune(model: Model, windows: list[Scored], min_precision: float | None) -> tuple[Model, Estimate | None]:
    def at(threshold: float) -> tuple[Model, Estimate]:
        tried = replace(model, cut=Cut(threshold))
        return tried, assess(tried, windows)

    if min_precision is None:
        trials = [at(threshold) for threshold in _F1_THRESHOLDS]
        # The curve is flat near its top, so neighbours are averaged to keep noise from choosing.
        smoothed = np.convolve(np.pad([found.f1 for _, found in trials], 1, "edge"), [1, 1, 1], "valid")
        return trials[int(np.argmax(smoothed))]
    best: tuple[Model, Estimate | None] = (LOGINS_ONLY, None)
    for threshold in _PRECISE_THRESHOLDS:
        tried, found = at(threshold)
        if found.precision - _ERRORS_OF_MARGIN * found.precision_error >= min_precision:
            best = tried, found
        elif found.precision + 2 * found.precision_error < min_precision:
            break
    return best
