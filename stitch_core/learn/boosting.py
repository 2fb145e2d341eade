"""Fits boosted trees with scikit-learn, and exports them as plain numbers.

The trees start from log-odds that are already known for each row, and learn only what those get wrong.
"""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from sklearn._loss import HalfBinomialLoss
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from stitch_core.base.types import Array, Bytes, FeatureRows, Floats, Indices, Integers, Mask, Rows
from stitch_core.model.forest import NEVER, TREES_A_CHECK, Forest

_BINS = 48
_ROWS_FOR_EDGES = 20_000


class ForestSettings(NamedTuple):
    """The size of a forest, and limits on the work of fitting it."""

    trees: int
    depth: int
    leaves: int
    learning_rate: float
    features: int  # the most features that the trees may read
    linear: bool = False  # whether a linear model on all features may join the trees
    least_gain: float = 0.0  # a kind of token is not read at all if its features have less than this share of all gain
    labels: int = 400_000  # the most labelled pairs to learn from
    leaf_rows: int = 20  # the fewest labelled pairs in a leaf


class Bins(NamedTuple):
    """Turns some columns of feature rows into bin numbers. Binning once saves each fit from sorting them again."""

    columns: Indices
    edges: list[Floats]  # by column: a value is in the first bin whose edge it does not exceed

    @classmethod
    def of(cls, rows: FeatureRows, columns: Indices) -> "Bins":
        """Bins for these columns. Most features are mostly 0, so the edges are 0 and quantiles of the other values."""
        sample, shares = rows[:: len(rows) // _ROWS_FOR_EDGES + 1], np.arange(1, _BINS) / _BINS
        others = (values[values != 0] for values in sample[:, columns].T)
        found = (np.quantile(values, shares, method="lower") if len(values) else values for values in others)
        return cls(columns, [np.union1d(edges, np.float32(0)) for edges in found])

    def numbers(self, rows: FeatureRows) -> Bytes:
        numbers = np.empty((len(rows), len(self.columns)), np.uint8, order="F")
        for at, (column, edges) in enumerate(zip(self.columns, self.edges, strict=True)):
            numbers[:, at] = np.searchsorted(edges, rows[:, column])
        return numbers


class _LossFrom(HalfBinomialLoss):  # type: ignore[misc]
    """Log loss of the trees' sum plus each row's own start. scikit-learn's boosting has no public way to give one."""

    def __init__(self, starts: Floats, weights: Floats) -> None:
        super().__init__(sample_weight=weights)
        self._starts = starts

    def fit_intercept_only(self, **_: Any) -> Floats:
        return np.zeros(1)

    def gradient_hessian(self, *, raw_prediction: Floats, **others: Any) -> Any:
        return super().gradient_hessian(raw_prediction=raw_prediction.ravel() + self._starts, **others)


def boost(numbers: Bytes, same: Mask, weights: Floats, starts: Floats, settings: ForestSettings) -> Any:
    """Fit scikit-learn's boosted trees to binned rows, starting from the log-odds in `starts`.

    It uses one thread. On so few rows more threads gain little, and on a busy machine they stall for minutes.
    """
    trees = HistGradientBoostingClassifier(
        loss=_LossFrom(starts, weights),
        max_iter=settings.trees,
        learning_rate=settings.learning_rate,
        max_depth=settings.depth,
        max_leaf_nodes=settings.leaves,
        min_samples_leaf=settings.leaf_rows,
        max_features=0.3,
        max_bins=_BINS + 1,
        l2_regularization=5.0,
        early_stopping=False,
        random_state=0,
    )
    with threadpool_limits(1):
        return trees.fit(numbers, same, sample_weight=weights)


def staged_sums(trees: Any, numbers: Bytes) -> Floats:
    """What the trees add to each row's start, after every TREES_A_CHECK trees: a row for each such step."""
    with threadpool_limits(1):
        sums = list(islice(trees.staged_decision_function(numbers), TREES_A_CHECK - 1, None, TREES_A_CHECK))
    return np.array(sums).reshape(-1, len(numbers))


def gains(trees: Any, bins: Bins, width: int) -> Floats:
    """For each of the `width` columns of the unbinned rows, the loss that the splits on it saved."""
    splits = np.concatenate([nodes[nodes["is_leaf"] == 0] for nodes in _nodes(trees)])
    # numpy's stubs say that bincount gives integers, even with weights.
    saved: Array = np.bincount(bins.columns[splits["feature_idx"]], splits["gain"], width)
    return saved


def export(trees: Any, bins: Bins, names: list[str]) -> Forest:
    """The trees as a `Forest` that reads unbinned rows. It gives only what the trees add to a row's start."""
    predictors = _nodes(trees)
    depth = max(1, *(int(nodes["depth"].max()) for nodes in predictors))
    edges = np.full((len(bins.edges), _BINS + 1), NEVER, np.float32)
    for row, column_edges in zip(edges, bins.edges, strict=True):
        row[: len(column_edges)] = column_edges
    splits, last_bins, leaves = map(np.array, zip(*(_complete(nodes, depth) for nodes in predictors), strict=True))
    thresholds = [shortest_floats(tree) for tree in edges[splits, last_bins]]
    used, splits = np.unique(bins.columns[splits], return_inverse=True)
    return Forest([names[column] for column in used], splits.tolist(), thresholds, leaves.round(5).tolist(), [])


def shortest_floats(values: Floats) -> list[float]:
    """Each value with the fewest digits that give the same float32 back, which keeps the model file small."""
    return [float(str(value)) for value in values.astype(np.float32)]


def _nodes(trees: Any) -> list[Rows]:
    # scikit-learn has no public view of these trees. A test checks that the export predicts what the trees do.
    return [predictor.nodes for (predictor,) in trees._predictors]


def _complete(nodes: Rows, depth: int) -> tuple[Integers, Integers, Floats]:
    """Lay one tree out as a complete binary tree of this depth, level by level.

    Returns each split's column, the last bin that goes left at each split, and the leaves' values. A leaf above the
    last level becomes a split with that leaf as both of its children.
    """
    level, splits, last_bins = np.zeros(1, np.int64), [], []
    for _ in range(depth):
        level_nodes = nodes[level]
        splits.append(np.where(level_nodes["is_leaf"], nodes["feature_idx"][0], level_nodes["feature_idx"]))
        last_bins.append(np.where(level_nodes["is_leaf"], _BINS, level_nodes["num_threshold"]).astype(np.int64))
        level = np.where(level_nodes["is_leaf"], level, [level_nodes["left"], level_nodes["right"]]).T.ravel()
    return np.concatenate(splits), np.concatenate(last_bins), nodes["value"][level]
