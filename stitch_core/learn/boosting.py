"""Fits boosted trees, and exports them as a `Forest`.

The trees start from log-odds that are already known for each row, and learn only what those get wrong.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stitch_core.base.compiling import compiled
from stitch_core.base.types import Array, Bytes, FeatureRows, Floats, Indices, Mask
from stitch_core.learn.growing import BINS, BinnedTree, Shape, grow
from stitch_core.model.forest import Forest, chance
from stitch_core.model.trees import NEVER, TREES_A_CHECK, leaf_sums, trees_of

_ROWS_FOR_EDGES = 20_000
_ROWS_A_DRAW = 25_000
_COLUMN_SHARE, _FEW_COLUMNS = 0.35, 8  # a tree reads this share of the columns, but no fewer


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
        sample, shares = rows[:: len(rows) // _ROWS_FOR_EDGES + 1], np.arange(1, BINS - 1) / (BINS - 1)
        others = (values[values != 0] for values in sample[:, columns].T)
        found = (np.quantile(values, shares, method="lower") if len(values) else values for values in others)
        return cls(columns, [np.union1d(edges, np.float32(0)) for edges in found])

    def numbers(self, rows: FeatureRows) -> Bytes:
        return _bin_numbers(rows, self.columns, self.table())

    def table(self) -> Floats:
        """The `edges` as rows of one length, in which the last bin and all after it end at NEVER."""
        table = np.full((len(self.edges), 64), NEVER, np.float32)
        for row, edges in zip(table, self.edges, strict=True):
            row[: len(edges)] = edges
        return table


@compiled
def _bin_numbers(rows: FeatureRows, columns: Indices, edges: Floats) -> Bytes:
    """A binary search without branches, in 64 edges. numpy's takes several times as long."""
    numbers = np.empty((len(rows), len(columns)), np.uint8)
    for row in range(len(rows)):
        for at in range(len(columns)):
            value, number = rows[row, columns[at]], np.uint64(0)
            for power in range(5, -1, -1):
                number += np.uint64(edges[at, number + np.uint64((1 << power) - 1)] < value) << np.uint64(power)
            numbers[row, at] = number
    return numbers


def boost(
    numbers: Bytes, same: Mask, weights: Floats, starts: Floats, settings: ForestSettings
) -> Iterator[list[BinnedTree]]:
    """Fit trees to binned rows, starting from the log-odds in `starts`. Yields each round of TREES_A_CHECK trees."""
    generator, odds, width = np.random.default_rng(0), starts.astype(float), numbers.shape[1]
    shape = Shape(settings.depth, settings.leaves, settings.leaf_rows, settings.learning_rate)
    columns = max(round(_COLUMN_SHARE * width), _FEW_COLUMNS)
    for _ in range(settings.trees // TREES_A_CHECK):
        drawn, counts = draw_rows(same, weights, odds, generator)
        part, part_same, part_odds = numbers.take(drawn, axis=0), same[drawn], odds[drawn]
        trees = [
            grow(part, np.sort(generator.permutation(width)[:columns]), part_same, counts, part_odds, shape)
            for _ in range(TREES_A_CHECK)
        ]
        yield trees
        odds += sums_of(trees, numbers)


def draw_rows(same: Mask, weights: Floats, odds: Floats, generator: np.random.Generator) -> tuple[Indices, Floats]:
    """About _ROWS_A_DRAW of the rows with a weight, and weights with which they stand for all.

    A row is the likelier to be drawn, the more it can teach: the greater its gradient and curvature at these `odds`.
    """
    if len(weighted := np.flatnonzero(weights)) <= _ROWS_A_DRAW:
        return weighted, weights[weighted]
    likely = chance(odds)
    sizes = weights * np.sqrt((likely - same) ** 2 + 0.1 * likely * (1 - likely) + 1e-6)
    scale = _ROWS_A_DRAW / sizes.sum()
    for _ in range(2):  # no chance is above 1, which leaves more for the others
        scale *= _ROWS_A_DRAW / np.minimum(scale * sizes, 1).sum()
    drawn = np.flatnonzero(generator.random(len(same)) < scale * sizes)
    return drawn, weights[drawn] / np.minimum(scale * sizes[drawn], 1)


def sums_of(trees: list[BinnedTree], numbers: Array) -> Floats:
    """What the trees add to the start of each binned row."""
    columns, last_bins, _, leaves = map(np.array, zip(*trees, strict=True))
    return leaf_sums(trees_of(columns, np.where(last_bins < BINS, last_bins, NEVER), leaves), numbers)


def gains(trees: list[BinnedTree], bins: Bins, width: int) -> Floats:
    """For each of the `width` columns of the unbinned rows, the loss that the splits on it saved."""
    columns, _, by_node, _ = map(np.concatenate, zip(*trees, strict=True))
    # numpy's stubs say that bincount gives integers, even with weights.
    saved: Array = np.bincount(bins.columns[columns], by_node, width)
    return saved


def export(trees: list[BinnedTree], bins: Bins, names: list[str]) -> Forest:
    """The trees as a `Forest` that reads unbinned rows. It gives only what the trees add to a row's start."""
    columns, last_bins, _, leaves = map(np.array, zip(*trees, strict=True))
    thresholds = [shortest_floats(tree) for tree in bins.table()[columns, last_bins]]
    # A node that was not split names its tree's first column, so that the forest reads no feature in vain.
    used, splits = np.unique(bins.columns[np.where(last_bins < BINS, columns, columns[:, :1])], return_inverse=True)
    return Forest([names[column] for column in used], splits.tolist(), thresholds, leaves.round(5).tolist(), [])


def shortest_floats(values: Floats) -> list[float]:
    """Each value with the fewest digits that give the same float32 back, which keeps the model file small."""
    return [float(str(value)) for value in values.astype(np.float32)]
