"""Learns a forest from labelled pairs: a prior forest, trees that correct it and a linear model, all calibrated."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from stitch_core.base.types import Array
from stitch_core.features.group import ODDS
from stitch_core.learn.boosting import Bins, ForestSettings, boost, export, gains, shortest_floats, staged_sums
from stitch_core.learn.linear import LinearModel, fit_linear, odds_only
from stitch_core.model.forest import TREES_A_CHECK, Forest, log_odds, prepare

FOLDS = 4
_SCOUT_TREES, _SCOUT_ROWS = 40, 30_000
_EASY_ROWS = 5000
_LEAST_PRIOR = 0.25  # of its own log-odds: for less, its trees are not worth their cost in serving
_LINE_SHARES = {False: (0.0,), True: (0.0, 0.25, 0.5, 0.75)}


class Examples(NamedTuple):
    rows: Array
    same: Array
    folds: Array  # all pairs of an account with itself, or with one other, are in one fold, as are all of one site
    counts: Array  # how much each counts, up to 1


class ForestFit(NamedTuple):
    """Calibrated log-odds are the forest's plus the line's."""

    forest: Forest
    line: LinearModel
    held_out: Array  # each row's calibrated log-odds, from models that never saw its fold


def fit_forest(examples: Examples, effort: ForestSettings, names: list[str], prior: Forest | None) -> ForestFit:
    """The number of trees, and the linear model's share, are those with the least held-out loss."""
    rows, same, folds, _ = examples
    trusted = [names.index(name) for name in ODDS if name in names]
    starts, prior, below = _start(examples, names, prior, trusted if effort.linear else [])
    bins, weights = _scout(examples, starts, effort, names)
    numbers = bins.numbers(rows)

    staged, straight = np.zeros((effort.trees // TREES_A_CHECK, len(rows)), np.float32), np.zeros(len(rows))
    for fold in range(FOLDS):
        taught, held = (folds != fold) & (weights > 0), folds == fold
        trees = boost(numbers[taught], same[taught], weights[taught], starts[taught], effort)
        staged[:, held] = starts[held] + staged_sums(trees, numbers[held])
        if effort.linear:
            straight[held] = fit_linear(rows[taught], same[taught], weights[taught], trusted).of(rows[held])
    best = int(np.argmin([log_loss(sums, examples) for sums in staged]))
    blends = {
        share: calibrate((1 - share) * staged[best] + share * straight, examples)
        for share in _LINE_SHARES[effort.linear]
    }
    share = min(blends, key=lambda share: log_loss(blends[share][0], examples))
    held_out, (slope,), intercept = blends[share]

    kept, effort = weights > 0, effort._replace(trees=(best + 1) * TREES_A_CHECK)
    forest = export(boost(numbers[kept], same[kept], weights[kept], starts[kept], effort), bins, names)
    forest, line = prior.plus(forest) if prior else forest, below.times(slope * (1 - share))
    if share:
        line = line.plus(fit_linear(rows[kept], same[kept], weights[kept], trusted).times(slope * share))
    return ForestFit(forest.scaled(slope * (1 - share)).shifted(intercept), line, held_out)


def _start(
    examples: Examples, names: list[str], prior: Forest | None, trusted: list[int]
) -> tuple[Array, Forest | None, LinearModel]:
    """What is known before any tree: the prior's log-odds and those of the layer below, each weighed by the labels.

    Gives the rows' log-odds, and the forest and the line that add up to them. A prior that earns little is dropped.
    """
    rows = examples.rows
    known = [odds_only(len(names), [column], 1).of(rows) for column in trusted]
    if prior:
        prior = replace(prior, cutoffs=[])
        both = np.column_stack([*known, log_odds(prepare(prior, names), rows)])
        starts, (*weights, slope), offset = calibrate(both, examples)
        if slope >= _LEAST_PRIOR:
            return starts, prior.scaled(slope), odds_only(len(names), trusted, weights)._replace(offset=offset)
    starts, (*weights, _), offset = calibrate(np.column_stack([*known, np.zeros(len(rows))]), examples)
    return starts, None, odds_only(len(names), trusted, weights)._replace(offset=offset)


def log_loss(odds: Array, examples: Examples) -> float:
    """Of log-odds."""
    return float(np.average(np.logaddexp(0, np.where(examples.same, -odds, odds)), weights=examples.counts))


def calibrate(inputs: Array, examples: Examples) -> tuple[Array, list[float], float]:
    """Platt scaling of one column or several: the log-odds, the slopes and the intercept."""
    inputs = inputs.reshape(len(examples.same), -1).astype(float)
    platt = LogisticRegression(C=100).fit(inputs, examples.same, examples.counts)
    return platt.decision_function(inputs), platt.coef_[0].tolist(), float(platt.intercept_[0])


def _scout(examples: Examples, starts: Array, effort: ForestSettings, names: list[str]) -> tuple[Bins, Array]:
    """By a few quick trees: the features that gain most, and weights that let a few easy strangers stand for all."""
    (rows, same, _, counts), generator = examples, np.random.default_rng(0)
    some = generator.permutation(len(rows))[: max(_SCOUT_ROWS, len(rows) // 8)]
    varied = np.ptp(rows, axis=0) > 0
    bins = Bins.of(rows, np.flatnonzero(varied | ~varied.any()))
    quick = effort._replace(trees=_SCOUT_TREES, learning_rate=0.25)
    scout = boost(bins.numbers(rows[some]), same[some], counts[some], starts[some], quick)
    gained = gains(scout, bins, len(names))
    signals = np.unique([name.partition(".")[0] if "." in name else "" for name in names], return_inverse=True)[1]
    read = np.flatnonzero((np.bincount(signals, gained) >= effort.least_gain * gained.sum())[signals] | (signals == 0))
    columns = np.sort(read[np.argsort(-gained[read], kind="stable")[: effort.features]])
    likely = expit(starts + log_odds(prepare(export(scout, bins, names), names), rows))
    chances = np.where(same, 1, np.clip(30 * likely, min(_EASY_ROWS / len(rows), 1), 1))
    weights = (generator.random(len(rows)) < chances) / chances * counts
    return Bins.of(rows[weights > 0], columns), weights


def finished(fit: ForestFit, names: list[str], sample: Array, least_score: float) -> Forest:
    """The forest with its line, and with cutoffs that keep nearly all rows of `sample` that end above `least_score`."""
    forest, line = fit.forest.shifted(fit.line.offset), fit.line
    if line.weights.any():
        features = [*forest.features, *sorted({names[at] for at in np.flatnonzero(line.weights)} - {*forest.features})]
        columns = [names.index(name) for name in features]
        scales, weights = shortest_floats(line.scales[columns]), shortest_floats(line.weights[columns])
        forest = replace(forest, features=features, scales=scales, weights=weights)
    hopeful = sample[log_odds(prepare(forest, names), sample) >= logit(least_score)]
    if len(hopeful) < 500:
        return forest
    parts = (forest.trees(at, at + TREES_A_CHECK) for at in range(0, len(forest.leaves) - TREES_A_CHECK, TREES_A_CHECK))
    staged = np.cumsum([log_odds(prepare(part, names), hopeful) for part in parts], axis=0).reshape(-1, len(hopeful))
    return replace(forest, cutoffs=(np.quantile(staged, 0.002, axis=1) - 0.1).round(3).tolist())
