"""Boosted trees and a linear model beside them, as plain numbers, and the scores that they give."""

from typing import Any, NamedTuple

import msgspec
import numpy as np

from stitch_core.base.compiling import compiled, lean
from stitch_core.base.types import FeatureRows, Floats
from stitch_core.model.trees import NEVER, Trees, leaf_sums, trees_of


class Forest(msgspec.Struct, frozen=True):
    """Complete binary trees of one depth, in heap order. A row goes right where its feature exceeds the threshold."""

    features: list[str]
    splits: list[list[int]]  # by tree and node, an index into `features`
    thresholds: list[list[float]]
    leaves: list[list[float]]  # log-odds, which add up over the trees
    # One for every TREES_A_CHECK trees. A row whose sum so far is below it is hopeless: it stops there, and scores 0.
    cutoffs: list[float]
    # The linear model, by feature, or empty. A row that is not hopeless gains weight * squash(feature / scale).
    scales: list[float] = []
    weights: list[float] = []

    def shifted(self, by: float) -> "Forest":
        """The same forest, with every row's log-odds moved."""
        leaves = [[round(leaf + float(by), 5) for leaf in self.leaves[0]], *self.leaves[1:]]
        cutoffs = [round(cutoff + float(by), 3) for cutoff in self.cutoffs]
        return msgspec.structs.replace(self, leaves=leaves, cutoffs=cutoffs)

    def trees(self, start: int, stop: int) -> "Forest":
        """Some of the trees alone, without the linear model or cutoffs."""
        return Forest(self.features, self.splits[start:stop], self.thresholds[start:stop], self.leaves[start:stop], [])

    def scaled(self, factor: float) -> "Forest":
        """The trees alone, with every row's log-odds multiplied."""
        return Forest(
            self.features, self.splits, self.thresholds, (factor * np.array(self.leaves)).round(5).tolist(), []
        )

    def plus(self, other: "Forest") -> "Forest":
        """The trees of both forests, whose log-odds add up. The shallower trees are padded to the same depth."""
        features, size = sorted({*self.features, *other.features}), max(len(self.leaves[0]), len(other.leaves[0]))
        splits, thresholds, leaves = [], [], []
        for forest in (self, other):
            places, leaf_count = [features.index(name) for name in forest.features], len(forest.leaves[0])
            splits += [[places[split] for split in tree] + [0] * (size - leaf_count) for tree in forest.splits]
            thresholds += [tree + [NEVER] * (size - leaf_count) for tree in forest.thresholds]
            leaves += np.repeat(forest.leaves, size // leaf_count, axis=1).tolist()
        return Forest(features, splits, thresholds, leaves, [])


class PreparedForest(NamedTuple):
    """A `Forest` as arrays for compiled code."""

    trees: Trees
    scales: Floats  # these two are by column, or empty
    weights: Floats


def prepare(forest: Forest, columns: list[str]) -> PreparedForest:
    """The forest as arrays, for rows whose columns have these names."""
    places = np.array([columns.index(name) for name in forest.features] or [0], np.uint32)
    width = len(columns) if forest.weights else 0
    scales, weights = np.ones(width, np.float32), np.zeros(width, np.float32)
    if forest.weights:
        scales[places], weights[places] = forest.scales, forest.weights
    splits, leaves = places[np.array(forest.splits, np.int64)], np.array(forest.leaves, np.float32)
    return PreparedForest(trees_of(splits, np.array(forest.thresholds), leaves, forest.cutoffs), scales, weights)


@lean
def _squash(value: Any) -> Any:
    """About sign(x) * log2(1 + |x|) in float32: a float's bits are its logarithm, linear between powers of 2."""
    bits = np.float32(abs(value) + np.float32(1)).view(np.int32) - np.float32(1).view(np.int32)
    return np.copysign(np.float32(bits) * np.float32(2**-23), value)


@compiled
def squash(rows: Floats) -> FeatureRows:
    """Compress large values to about their logarithm, as the linear model reads them."""
    squashed = np.empty(rows.shape, np.float32)
    for at in np.ndindex(rows.shape):
        squashed[at] = _squash(rows[at])
    return squashed


def predict(forest: PreparedForest, rows: FeatureRows) -> Floats:
    """The probability for each row."""
    return chance(log_odds(forest, rows))


def log_odds(forest: PreparedForest, rows: FeatureRows) -> Floats:
    """The log-odds for each row, or -inf for a row that fell below a cutoff."""
    sums = leaf_sums(forest.trees, rows)
    if len(forest.weights):
        _add_linear(forest.scales, forest.weights, rows, np.zeros(len(forest.weights) + 3, np.float32), sums)
    return sums


@lean
def _add_linear(scales: Floats, weights: Floats, rows: FeatureRows, terms: Floats, sums: Floats) -> None:
    """Add the linear model to the `sums` that are not -inf. `terms` is scratch space, padded with three zeros."""
    for number in range(len(rows)):
        if sums[number] > -np.inf:
            row, a, b, c, d = rows[number], 0.0, 0.0, 0.0, 0.0
            for at in range(len(weights)):
                terms[at] = weights[at] * _squash(row[at] / scales[at])
            for at in range(0, len(weights), 4):  # four independent sums, which the processor overlaps
                a, b, c, d = a + terms[at], b + terms[at + 1], c + terms[at + 2], d + terms[at + 3]
            sums[number] += a + b + c + d


def chance(odds: Floats) -> Floats:
    """The probability for each log-odds. Importing scipy's `expit` would add a quarter of a second to every start."""
    return 1 / (1 + np.exp(-odds))  # type: ignore[no-any-return]
