"""Fits boosted trees with scikit-learn, and exports them as plain numbers.

The trees start from log-odds that are already known for each row, and learn only what those get wrong.
"""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from sklearn._loss import HalfBinomialLoss
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from stitch_core.base.types import Array
from stitch_core.model.forest import NEVER, TREES_A_CHECK, Forest

_BINS = 48
_ROWS_FOR_EDGES = 20_000


class ForestSettings(NamedTuple):
    trees: int
    depth: int
    leaves: int
    learning_rate: float
    features: int
    linear: bool = False  # whether a linear model on all features may join the trees
    least_gain: float = 0.0  # the share of all gain without which a kind of token is not read at all
    labels: int = 400_000  # the most labelled pairs to learn from
    leaf_rows: int = 20  # the fewest of them in a leaf


class Bins(NamedTuple):
    """Some columns of the rows, as numbers of bins. Binning once saves each fit from sorting every column again."""

    columns: Array
    edges: list[Array]  # by column: a value is in the first bin whose edge it does not exceed

    @classmethod
    def of(cls, rows: Array, columns: Array) -> "Bins":
        """Most features are mostly 0, so the other values share the bins."""
        sample, shares = rows[:: len(rows) // _ROWS_FOR_EDGES + 1], np.arange(1, _BINS) / _BINS
        others = (values[values != 0] for values in sample[:, columns].T)
        found = (np.quantile(values, shares, method="lower") if len(values) else values for values in others)
        return cls(columns, [np.union1d(edges, np.float32(0)) for edges in found])

    def numbers(self, rows: Array) -> Array:
        numbers = np.empty((len(rows), len(self.columns)), np.uint8, order="F")
        for at, (column, edges) in enumerate(zip(self.columns, self.edges, strict=True)):
            numbers[:, at] = np.searchsorted(edges, rows[:, column])
        return numbers


class _LossFrom(HalfBinomialLoss):  # type: ignore[misc]
    """Log loss of the trees' sum plus each row's own start. scikit-learn's boosting has no public way to give one."""

    def __init__(self, starts: Array, weights: Array) -> None:
        super().__init__(sample_weight=weights)
        self._starts = starts

    def fit_intercept_only(self, **_: Any) -> Array:
        return np.zeros(1)

    def gradient_hessian(self, *, raw_prediction: Array, **others: Any) -> Any:
        return super().gradient_hessian(raw_prediction=raw_prediction.ravel() + self._starts, **others)


def boost(numbers: Array, same: Array, weights: Array, starts: Array, effort: ForestSettings) -> Any:
    """Trees on binned rows. On so few, more threads gain little, and on a busy machine they stall for minutes."""
    trees = HistGradientBoostingClassifier(
        loss=_LossFrom(starts, weights),
        max_iter=effort.trees,
        learning_rate=effort.learning_rate,
        max_depth=effort.depth,
        max_leaf_nodes=effort.leaves,
        min_samples_leaf=effort.leaf_rows,
        max_features=0.3,
        max_bins=_BINS + 1,
        l2_regularization=5.0,
        early_stopping=False,
        random_state=0,
    )
    with threadpool_limits(1):
        return trees.fit(numbers, same, sample_weight=weights)


def staged_sums(trees: Any, numbers: Array) -> Array:
    """After every TREES_A_CHECK trees, what they add to each row's start."""
    with threadpool_limits(1):
        sums = list(islice(trees.staged_decision_function(numbers), TREES_A_CHECK - 1, None, TREES_A_CHECK))
    return np.array(sums).reshape(-1, len(numbers))


def gains(trees: Any, bins: Bins, width: int) -> Array:
    """By column of the rows, the loss that splits on it saved."""
    splits = np.concatenate([nodes[nodes["is_leaf"] == 0] for nodes in _nodes(trees)])
    return np.bincount(bins.columns[splits["feature_idx"]], splits["gain"], width)


def export(trees: Any, bins: Bins, names: list[str]) -> Forest:
    """A forest on unbinned rows, which gives what the trees add to a row's start."""
    predictors = _nodes(trees)
    depth = max(1, *(int(nodes["depth"].max()) for nodes in predictors))
    edges = np.full((len(bins.edges), _BINS + 1), NEVER, np.float32)
    for row, own in zip(edges, bins.edges, strict=True):
        row[: len(own)] = own
    splits, last_bins, leaves = map(np.array, zip(*(_complete(nodes, depth) for nodes in predictors), strict=True))
    thresholds = [shortest_floats(tree) for tree in edges[splits, last_bins]]
    used, splits = np.unique(bins.columns[splits], return_inverse=True)
    return Forest([names[column] for column in used], splits.tolist(), thresholds, leaves.round(5).tolist(), [])


def shortest_floats(values: Array) -> list[float]:
    """The fewest digits that give the same float32 back."""
    return [float(str(value)) for value in values.astype(np.float32)]


def _nodes(trees: Any) -> list[Array]:
    # scikit-learn has no public view of these trees. A test holds the export to its own predictions.
    return [predictor.nodes for (predictor,) in trees._predictors]


def _complete(nodes: Array, depth: int) -> tuple[Array, Array, Array]:
    """One tree's columns, the last bins that go left, and its leaves. A leaf that comes early is both its children."""
    level, splits, last_bins = np.zeros(1, np.int64), [], []
    for _ in range(depth):
        own = nodes[level]
        splits.append(np.where(own["is_leaf"], nodes["feature_idx"][0], own["feature_idx"]))
        last_bins.append(np.where(own["is_leaf"], _BINS, own["num_threshold"]).astype(np.int64))
        level = np.where(own["is_leaf"], level, [own["left"], own["right"]]).T.ravel()
    return np.concatenate(splits), np.concatenate(last_bins), nodes["value"][level]
