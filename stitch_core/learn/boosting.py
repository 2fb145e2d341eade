"""Fits boosted trees with scikit-learn, calibrates them out of fold, and exports them as plain numbers."""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from stitch_core.arrays import Array
from stitch_core.context import ODDS
from stitch_core.forest import TREES_A_CHECK, Forest
from stitch_core.learn.linear import Line, fit_line

FOLDS = 4
_SCOUT_TREES, _SCOUT_ROWS = 60, 60_000
_EASY_ROWS = 5000
_SHARES = {False: (0.0,), True: (0.0, 0.25, 0.5, 0.75)}  # of the linear model
_NEVER = 1e38  # a threshold that sends every row left


class Effort(NamedTuple):
    trees: int
    depth: int
    leaves: int
    learning_rate: float
    features: int
    linear: bool = False  # whether a linear model on all features may join the trees
    least_gain: float = 0.0  # the share of all gain without which a kind of token is not read at all


class Fit(NamedTuple):
    """Calibrated log-odds are slope * trees + line + intercept."""

    trees: Any  # scikit-learn's, fitted on every fold
    columns: Array  # the features that they read
    slope: float
    line: Line | None
    intercept: float
    held_out: Array  # each row's calibrated log-odds, from models that never saw its fold


def fit_trees(rows: Array, same: Array, folds: Array, effort: Effort, names: list[str]) -> Fit:
    """The number of trees, and the linear model's share, are those with the least held-out loss."""
    columns, weights = _scout(rows, same, effort, names)
    narrow, trusted = rows[:, columns], [names.index(name) for name in ODDS if name in names]

    def fitted(chosen: Array, trees: int) -> Any:
        return _booster(effort, trees).fit(narrow[chosen], same[chosen], sample_weight=weights[chosen])

    staged, straight = np.zeros((effort.trees // TREES_A_CHECK, len(rows)), np.float32), np.zeros(len(rows))
    for fold in range(FOLDS):
        taught, held = (folds != fold) & (weights > 0), folds == fold
        staged[:, held] = _staged(fitted(taught, effort.trees), narrow[held])
        if effort.linear:
            straight[held] = fit_line(rows[taught], same[taught], weights[taught], trusted).of(rows[held])
    best = int(np.argmin([log_loss(sums, same) for sums in staged]))
    blends = {share: calibrate((1 - share) * staged[best] + share * straight, same) for share in _SHARES[effort.linear]}
    share = min(blends, key=lambda share: log_loss(blends[share][0], same))
    held_out, (slope,), intercept = blends[share]
    kept = weights > 0
    line = fit_line(rows[kept], same[kept], weights[kept], trusted).times(slope * share) if share else None
    return Fit(fitted(kept, (best + 1) * TREES_A_CHECK), columns, slope * (1 - share), line, intercept, held_out)


def log_loss(log_odds: Array, same: Array) -> float:
    return float(np.logaddexp(0, np.where(same, -log_odds, log_odds)).mean())


def calibrate(inputs: Array, same: Array) -> tuple[Array, list[float], float]:
    """Platt scaling of one column or several: the log-odds, the slopes and the intercept."""
    inputs = inputs.reshape(len(same), -1).astype(float)
    platt = LogisticRegression(C=100).fit(inputs, same)
    return platt.decision_function(inputs), platt.coef_[0].tolist(), float(platt.intercept_[0])


def _scout(rows: Array, same: Array, effort: Effort, names: list[str]) -> tuple[Array, Array]:
    """By a few quick trees: the features that gain most, and weights that let a few easy strangers stand for all."""
    generator = np.random.default_rng(0)
    some = generator.permutation(len(rows))[:_SCOUT_ROWS]
    scout = _booster(effort._replace(learning_rate=0.2), _SCOUT_TREES).fit(rows[some], same[some])
    splits = np.concatenate([nodes[nodes["is_leaf"] == 0] for nodes in _nodes(scout)])
    gains = np.bincount(splits["feature_idx"], splits["gain"], rows.shape[1])
    signals = np.unique([name.partition(".")[0] if "." in name else "" for name in names], return_inverse=True)[1]
    read = np.flatnonzero((np.bincount(signals, gains) >= effort.least_gain * gains.sum())[signals] | (signals == 0))
    columns = np.sort(read[np.argsort(-gains[read], kind="stable")[: effort.features]])
    chances = np.where(same, 1, np.clip(50 * scout.predict_proba(rows)[:, 1], min(_EASY_ROWS / len(rows), 1), 1))
    return columns, (generator.random(len(rows)) < chances) / chances


def _booster(effort: Effort, trees: int) -> Any:
    return HistGradientBoostingClassifier(
        max_iter=trees,
        learning_rate=effort.learning_rate,
        max_depth=effort.depth,
        max_leaf_nodes=effort.leaves,
        max_features=0.3,
        max_bins=63,
        l2_regularization=5.0,
        early_stopping=False,
        random_state=0,
    )


def _nodes(trees: Any) -> list[Array]:
    # scikit-learn has no public view of these trees. A test holds the export to its own predictions.
    return [predictor.nodes for (predictor,) in trees._predictors]


def _staged(trees: Any, rows: Array) -> Array:
    sums = trees.staged_decision_function(rows)
    return np.array(list(islice(sums, TREES_A_CHECK - 1, None, TREES_A_CHECK))).reshape(-1, len(rows))


def export(fit: Fit, names: list[str], sample: Array, least_score: float) -> Forest:
    """The calibrated forest. Its cutoffs keep nearly all rows of `sample` that end above `least_score`."""
    predictors = _nodes(fit.trees)
    depth = max(1, *(int(nodes["depth"].max()) for nodes in predictors))
    splits, thresholds, leaves = (
        np.array(part) for part in zip(*(_complete(n, depth) for n in predictors), strict=True)
    )
    leaves[0] += float(fit.trees._baseline_prediction.item())
    leaves *= fit.slope
    line, splits = fit.line, fit.columns[splits]
    offset = fit.intercept + (line.offset if line else 0)
    leaves[0] += offset
    used = np.union1d(splits, np.flatnonzero(line.weights)) if line else np.unique(splits)

    staged = fit.slope * _staged(fit.trees, sample[:, fit.columns]) + offset
    hopeful = staged[:, staged[-1] + (line.of(sample) - line.offset if line else 0) >= logit(least_score)]
    cutoffs = np.quantile(hopeful[:-1], 0.002, axis=1) - 0.1 if hopeful.shape[1] >= 500 else np.zeros(0)
    return Forest(
        features=[names[column] for column in used],
        splits=np.searchsorted(used, splits).tolist(),
        thresholds=[_short(tree) for tree in thresholds],
        leaves=leaves.round(5).tolist(),
        cutoffs=cutoffs.round(3).tolist(),
        scales=_short(line.scales[used]) if line else [],
        weights=_short(line.weights[used]) if line else [],
    )


def _short(values: Array) -> list[float]:
    """The fewest digits that give the same float32 back."""
    return [float(str(value)) for value in values.astype(np.float32)]


def _complete(nodes: Array, depth: int) -> tuple[Array, Array, Array]:
    """One tree, padded to full depth: a leaf that comes early is both of its own children."""
    level, splits, thresholds = np.zeros(1, np.int64), [], []
    for _ in range(depth):
        own = nodes[level]
        splits.append(np.where(own["is_leaf"], nodes["feature_idx"][0], own["feature_idx"]))
        thresholds.append(np.where(own["is_leaf"], _NEVER, own["num_threshold"]))
        level = np.where(own["is_leaf"], level, [own["left"], own["right"]]).T.ravel()
    exact = np.concatenate(thresholds)
    rounded = exact.astype(np.float32)
    # Features are float32, so rounding a threshold down changes no comparison.
    rounded = np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    return np.concatenate(splits), rounded, nodes["value"][level]
