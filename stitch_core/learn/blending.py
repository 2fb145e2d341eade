"""Learns a forest from labelled pairs, by blending three parts and calibrating the sum.

The parts are a prior forest (the default model's), new trees that correct its errors, and a linear model.
Cross-validation decides how many trees to keep and how much weight the linear model gets.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from stitch_core.base.types import Bytes, FeatureRows, Floats, Integers, Mask
from stitch_core.features.group import ODDS
from stitch_core.learn.boosting import Bins, ForestSettings, boost, draw_rows, export, gains, shortest_floats, sums_of
from stitch_core.learn.linear import LinearFitter, LinearModel, odds_only
from stitch_core.model.forest import Forest, log_odds, prepare
from stitch_core.model.trees import TREES_A_CHECK

FOLDS = 4
_SCOUT_TREES, _SCOUT_ROWS = 40, 30_000
_EASY_ROWS = 5000
_PATIENCE = 3  # rounds of trees without a lower held-out loss, after which no more are tried
_LEAST_PRIOR = 0.25  # the least factor on the prior's log-odds at which its trees are worth their cost in serving
_LINE_SHARES = {False: (0.0,), True: (0.0, 0.25, 0.5, 0.75)}


class Examples(NamedTuple):
    """Labelled pairs. `rows` has their features, and `same` says whether both sides used one account."""

    rows: FeatureRows
    same: Mask
    folds: Integers  # pairs between the same accounts share a fold, as do pairs of one site
    counts: Floats  # each pair's weight, at most 1


class ForestFit(NamedTuple):
    """The result of `fit_forest`. A row's calibrated log-odds are the sum of those from `forest` and from `line`."""

    forest: Forest
    line: LinearModel
    held_out: Floats  # each row's calibrated log-odds, from models that never saw its fold


def fit_forest(examples: Examples, settings: ForestSettings, names: list[str], prior: Forest | None) -> ForestFit:
    """Fit the trees and the linear model to `examples`, starting from `prior`. `names` names the rows' columns.

    The number of trees, and the linear model's share of the blend, are those with the least held-out loss.
    """
    rows, same, folds, _ = examples
    trusted = [names.index(name) for name in ODDS if name in names]
    starts, prior, start_line = _start(examples, names, prior, trusted if settings.linear else [])
    bins, weights = _scout(examples, starts, settings, names)
    numbers, kept = bins.numbers(rows), weights > 0

    trees, tree_odds = _best_trees(examples, numbers, weights, starts, settings)
    linear, linear_odds = None, np.zeros(len(rows))
    drawn, counts = draw_rows(same, weights, tree_odds, np.random.default_rng(0))
    if settings.linear:
        linear = LinearFitter(rows[drawn], same[drawn], counts, trusted)
        for fold in range(FOLDS):
            linear_odds[folds == fold] = linear.fit(folds[drawn] != fold).of(rows[folds == fold])
    blends = {
        share: calibrate((1 - share) * tree_odds + share * linear_odds, examples)
        for share in _LINE_SHARES[settings.linear]
    }
    share = min(blends, key=lambda share: log_loss(blends[share][0], examples))
    held_out, (slope,), intercept = blends[share]

    rounds = boost(numbers[kept], same[kept], weights[kept], starts[kept], settings._replace(trees=trees))
    forest = export([*chain(*rounds)], bins, names)
    forest, line = prior.plus(forest) if prior else forest, start_line.times(slope * (1 - share))
    if linear and share:
        line = line.plus(linear.fit(kept[drawn]).times(slope * share))
    return ForestFit(forest.scaled(slope * (1 - share)).shifted(intercept), line, held_out)


def _best_trees(
    examples: Examples, numbers: Bytes, weights: Floats, starts: Floats, settings: ForestSettings
) -> tuple[int, Floats]:
    """The number of trees with the least held-out loss, and each row's held-out log-odds under so many."""
    tests = [np.flatnonzero(examples.folds == fold) for fold in range(FOLDS)]
    trainings = ((examples.folds != fold) & (weights > 0) for fold in range(FOLDS))
    fits = [boost(numbers[at], examples.same[at], weights[at], starts[at], settings) for at in trainings]
    odds, best = starts.astype(float), (np.inf, 0, starts)
    for rounds, by_fold in enumerate(zip(*fits, strict=True), 1):
        for test, trees in zip(tests, by_fold, strict=True):
            odds[test] += sums_of(trees, numbers.take(test, axis=0))
        if (loss := log_loss(odds, examples)) < best[0]:
            best = loss, rounds, odds.copy()
        elif rounds - best[1] >= _PATIENCE:
            break
    return best[1] * TREES_A_CHECK, best[2]


def _start(
    examples: Examples, names: list[str], prior: Forest | None, trusted: list[int]
) -> tuple[Floats, Forest | None, LinearModel]:
    """The trees' starting log-odds: those of the prior and of the layer below, each scaled to fit the labels.

    `trusted` lists the columns that hold the log-odds of the layer below. Returns each row's log-odds, then the forest
    and the linear model that add up to them. The forest is None if the prior is too weak to keep.
    """
    rows = examples.rows
    known = [odds_only(len(names), [column], 1).of(rows) for column in trusted]
    if prior:
        prior = replace(prior, cutoffs=[])
        inputs = np.column_stack([*known, log_odds(prepare(prior, names), rows)])
        starts, (*weights, slope), offset = calibrate(inputs, examples)
        if slope >= _LEAST_PRIOR:
            return starts, prior.scaled(slope), odds_only(len(names), trusted, weights)._replace(offset=offset)
    starts, (*weights, _), offset = calibrate(np.column_stack([*known, np.zeros(len(rows))]), examples)
    return starts, None, odds_only(len(names), trusted, weights)._replace(offset=offset)


def log_loss(odds: Floats, examples: Examples) -> float:
    """The weighted mean log loss of these log-odds on the examples."""
    return float(np.average(np.logaddexp(0, np.where(examples.same, -odds, odds)), weights=examples.counts))


def calibrate(inputs: Floats, examples: Examples) -> tuple[Floats, list[float], float]:
    """Platt scaling of one column or several. Returns the calibrated log-odds, the slopes and the intercept."""
    inputs = inputs.reshape(len(examples.same), -1).astype(float)
    platt = LogisticRegression(C=100).fit(inputs, examples.same, examples.counts)
    return platt.decision_function(inputs), platt.coef_[0].tolist(), float(platt.intercept_[0])


def _scout(examples: Examples, starts: Floats, settings: ForestSettings, names: list[str]) -> tuple[Bins, Floats]:
    """Fit a few quick trees, to choose the columns and the rows for the real fits.

    Returns the bins of the features that gain most, and a weight for each row. Most false pairs that are easy to reject
    get weight 0, and the few that are kept get a higher weight to stand for them.
    """
    (rows, same, _, counts), generator = examples, np.random.default_rng(0)
    sampled = generator.permutation(len(rows))[: max(_SCOUT_ROWS, len(rows) // 8)]
    varied = np.ptp(rows, axis=0) > 0
    bins = Bins.of(rows, np.flatnonzero(varied | ~varied.any()))
    quick = settings._replace(trees=_SCOUT_TREES, learning_rate=0.25)
    scout = [*chain(*boost(bins.numbers(rows[sampled]), same[sampled], counts[sampled], starts[sampled], quick))]
    gained = gains(scout, bins, len(names))
    signals = np.unique([name.partition(".")[0] if "." in name else "" for name in names], return_inverse=True)[1]
    eligible = np.flatnonzero(
        (np.bincount(signals, gained) >= settings.least_gain * gained.sum())[signals] | (signals == 0)
    )
    columns = np.sort(eligible[np.argsort(-gained[eligible], kind="stable")[: settings.features]])
    likely = expit(starts + log_odds(prepare(export(scout, bins, names), names), rows))
    chances = np.where(same, 1, np.clip(30 * likely, min(_EASY_ROWS / len(rows), 1), 1))
    weights = (generator.random(len(rows)) < chances) / chances * counts
    return Bins.of(rows[weights > 0], columns), weights


def finished(fit: ForestFit, names: list[str], sample: FeatureRows, least_score: float) -> Forest:
    """The forest to serve: the fitted trees with the linear model built in, and with cutoffs.

    A cutoff ends a row's scoring early when its partial sum is too low. The cutoffs are set to keep nearly all rows of
    `sample` whose final score reaches `least_score`. With too few such rows, none are set.
    """
    forest, line = fit.forest.shifted(fit.line.offset), fit.line
    if line.weights.any():
        features = [*forest.features, *sorted({names[at] for at in np.flatnonzero(line.weights)} - {*forest.features})]
        columns = [names.index(name) for name in features]
        scales, weights = shortest_floats(line.scales[columns]), shortest_floats(line.weights[columns])
        forest = replace(forest, features=features, scales=scales, weights=weights)
    promising = sample[log_odds(prepare(forest, names), sample) >= logit(least_score)]
    if len(promising) < 500:
        return forest
    parts = (forest.trees(at, at + TREES_A_CHECK) for at in range(0, len(forest.leaves) - TREES_A_CHECK, TREES_A_CHECK))
    staged = np.cumsum([log_odds(prepare(part, names), promising) for part in parts], axis=0).reshape(
        -1, len(promising)
    )
    return replace(forest, cutoffs=(np.quantile(staged, 0.002, axis=1) - 0.1).round(3).tolist())
