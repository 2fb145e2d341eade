"""Learns a forest from labelled pairs: a prior forest, trees that correct it and a linear model, all calibrated."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from stitch_core.arrays import Array
from stitch_core.context import ODDS
from stitch_core.forest import TREES_A_CHECK, Forest, log_odds, prepare
from stitch_core.learn.boosting import Bins, Effort, boost, export, gains, short, staged_sums
from stitch_core.learn.linear import Line, fit_line

FOLDS = 4
_SCOUT_TREES, _SCOUT_ROWS = 40, 30_000
_EASY_ROWS = 5000
_LINE_SHARES = {False: (0.0,), True: (0.0, 0.25, 0.5, 0.75)}


class Fit(NamedTuple):
    """Calibrated log-odds are the forest's plus the line's."""

    forest: Forest
    line: Line | None
    held_out: Array  # each row's calibrated log-odds, from models that never saw its fold


def fit_forest(rows: Array, same: Array, folds: Array, effort: Effort, names: list[str], prior: Forest | None) -> Fit:
    """The number of trees, and the linear model's share, are those with the least held-out loss."""
    if prior:
        prior = replace(prior, cutoffs=[])
        starts, (slope,), intercept = calibrate(log_odds(prepare(prior, names), rows), same)
        prior = prior.scaled(slope).shifted(intercept)
    else:
        starts = np.full(len(rows), logit(same.mean()))
    bins, weights = _scout(rows, same, starts, effort, names)
    numbers, trusted = bins.numbers(rows), [names.index(name) for name in ODDS if name in names]

    staged, straight = np.zeros((effort.trees // TREES_A_CHECK, len(rows)), np.float32), np.zeros(len(rows))
    for fold in range(FOLDS):
        taught, held = (folds != fold) & (weights > 0), folds == fold
        trees = boost(numbers[taught], same[taught], weights[taught], starts[taught], effort)
        staged[:, held] = starts[held] + staged_sums(trees, numbers[held])
        if effort.linear:
            straight[held] = fit_line(rows[taught], same[taught], weights[taught], trusted).of(rows[held])
    best = int(np.argmin([log_loss(sums, same) for sums in staged]))
    blends = {
        share: calibrate((1 - share) * staged[best] + share * straight, same) for share in _LINE_SHARES[effort.linear]
    }
    share = min(blends, key=lambda share: log_loss(blends[share][0], same))
    held_out, (slope,), intercept = blends[share]

    kept, effort = weights > 0, effort._replace(trees=(best + 1) * TREES_A_CHECK)
    forest = export(boost(numbers[kept], same[kept], weights[kept], starts[kept], effort), bins, names)
    forest = prior.plus(forest) if prior else forest.shifted(starts[0])
    line = fit_line(rows[kept], same[kept], weights[kept], trusted).times(slope * share) if share else None
    return Fit(forest.scaled(slope * (1 - share)).shifted(intercept), line, held_out)


def log_loss(odds: Array, same: Array) -> float:
    """Of log-odds."""
    return float(np.logaddexp(0, np.where(same, -odds, odds)).mean())


def calibrate(inputs: Array, same: Array) -> tuple[Array, list[float], float]:
    """Platt scaling of one column or several: the log-odds, the slopes and the intercept."""
    inputs = inputs.reshape(len(same), -1).astype(float)
    platt = LogisticRegression(C=100).fit(inputs, same)
    return platt.decision_function(inputs), platt.coef_[0].tolist(), float(platt.intercept_[0])


def _scout(rows: Array, same: Array, starts: Array, effort: Effort, names: list[str]) -> tuple[Bins, Array]:
    """By a few quick trees: the features that gain most, and weights that let a few easy strangers stand for all."""
    generator = np.random.default_rng(0)
    some = generator.permutation(len(rows))[: max(_SCOUT_ROWS, len(rows) // 8)]
    varied = np.ptp(rows, axis=0) > 0
    bins = Bins.of(rows, np.flatnonzero(varied | ~varied.any()))
    quick = effort._replace(trees=_SCOUT_TREES, learning_rate=0.25)
    scout = boost(bins.numbers(rows[some]), same[some], np.ones(len(some)), starts[some], quick)
    gained = gains(scout, bins, len(names))
    signals = np.unique([name.partition(".")[0] if "." in name else "" for name in names], return_inverse=True)[1]
    read = np.flatnonzero((np.bincount(signals, gained) >= effort.least_gain * gained.sum())[signals] | (signals == 0))
    columns = np.sort(read[np.argsort(-gained[read], kind="stable")[: effort.features]])
    likely = expit(starts + log_odds(prepare(export(scout, bins, names), names), rows))
    chances = np.where(same, 1, np.clip(30 * likely, min(_EASY_ROWS / len(rows), 1), 1))
    weights = (generator.random(len(rows)) < chances) / chances
    return Bins.of(rows[weights > 0], columns), weights


def finished(fit: Fit, names: list[str], sample: Array, least_score: float) -> Forest:
    """The forest with its line, and with cutoffs that keep nearly all rows of `sample` that end above `least_score`."""
    forest = fit.forest
    if line := fit.line:
        features = [*forest.features, *sorted({names[at] for at in np.flatnonzero(line.weights)} - {*forest.features})]
        columns = [names.index(name) for name in features]
        scales, weights = short(line.scales[columns]), short(line.weights[columns])
        forest = replace(forest.shifted(line.offset), features=features, scales=scales, weights=weights)
    hopeful = sample[log_odds(prepare(forest, names), sample) >= logit(least_score)]
    if len(hopeful) < 500:
        return forest
    parts = (forest.trees(at, at + TREES_A_CHECK) for at in range(0, len(forest.leaves) - TREES_A_CHECK, TREES_A_CHECK))
    staged = np.cumsum([log_odds(prepare(part, names), hopeful) for part in parts], axis=0).reshape(-1, len(hopeful))
    return replace(forest, cutoffs=(np.quantile(staged, 0.002, axis=1) - 0.1).round(3).tolist())
