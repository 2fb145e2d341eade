"""Adds up the leaves that rows reach in many small trees.

Walking down a tree is a chain of loads that each wait for the last. So a block of rows is turned into columns, and
every split is tested on all of them, in loops that become vector instructions. A row that would go right at a split
cannot end in a leaf to its left. The first leaf that no split has ruled out is the one that the walk would reach. This
is QuickScorer (Lucchese et al., 2015), across rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stitch_core.base.arrays import bit_count, bounds_of
from stitch_core.base.compiling import compiled, lean
from stitch_core.base.types import Array, Floats, Indices, Integers, Rows

TREES_A_CHECK = 10
MOST_LEAVES = 32  # of a tree, which have a bit each
NEVER = 1e38  # a threshold that sends every row left
_SPLIT = np.dtype([("column", "u4"), ("threshold", "f4"), ("left_leaves", "u4")])
_SPLITS_A_PASS = 4
_ROWS_A_BLOCK = 512
_ROWS_A_STRIDE = 32  # a vector loop takes so many at once, and is slow on any that are left over


class Trees(NamedTuple):
    columns: Indices  # those of a row that the trees read. A split's `column` is a position in this.
    splits: Rows  # of _SPLIT, by pass
    bounds: Indices  # where each tree's passes start
    leaves: Floats
    cutoffs: Floats  # one for every TREES_A_CHECK trees


def trees_of(columns: Integers, thresholds: Floats, leaves: Floats, cutoffs: Sequence[float] = ()) -> Trees:
    """`columns` and `thresholds` are by tree and node, of complete binary trees in heap order."""
    trees, nodes = np.nonzero(thresholds < NEVER)
    sizes = np.bincount(trees, minlength=len(leaves))
    bounds = bounds_of(-(-sizes // _SPLITS_A_PASS))
    splits = np.zeros(bounds[-1] * _SPLITS_A_PASS, _SPLIT)  # the spare ones rule nothing out
    places = bounds[trees] * _SPLITS_A_PASS + np.arange(len(trees)) - bounds_of(sizes)[trees]
    read, splits["column"][places] = np.unique(columns[trees, nodes], return_inverse=True)
    splits["threshold"][places] = thresholds[trees, nodes]
    below = leaves.shape[1] >> np.log2(nodes + 1).astype(np.int64)  # how many leaves each node has
    splits["left_leaves"][places] = (1 << below // 2) - 1 << (nodes + 1) * below - leaves.shape[1]
    all_cutoffs = np.full(len(leaves) // TREES_A_CHECK + 1, -np.inf)
    all_cutoffs[: len(cutoffs)] = cutoffs
    return Trees(read.astype(np.int64), splits.reshape(-1, _SPLITS_A_PASS), bounds, leaves, all_cutoffs)


@compiled
def leaf_sums(trees: Trees, rows: Array) -> Floats:
    """By row, the sum of its leaves, or -inf if the sum so far fell below a cutoff."""
    # Columns that lay a power of two apart would compete for the same few lines of the processor's cache.
    columns = np.zeros((len(trees.columns), min(len(rows), _ROWS_A_BLOCK) + _ROWS_A_STRIDE + 16), np.float32)
    sums, so_far, ruled_out = np.zeros(len(rows)), np.empty(_ROWS_A_BLOCK), np.empty(_ROWS_A_BLOCK, np.uint32)
    for start in range(0, len(rows), _ROWS_A_BLOCK):
        block, tree = np.arange(start, min(start + _ROWS_A_BLOCK, len(rows))), 0
        while len(block) and tree < len(trees.leaves):
            for at, number in enumerate(block):
                so_far[at], row = sums[number], rows[number]
                for column, source in enumerate(trees.columns):
                    columns[column, at] = row[np.uint64(source)]
            tree = _add_trees(trees, tree, columns, ruled_out, so_far[: len(block)])
            hopeful = 0
            for at, number in enumerate(block):
                sums[number], block[hopeful] = so_far[at], number
                hopeful += so_far[at] > -np.inf
            block = block[:hopeful]
    return sums


@lean
def _add_trees(trees: Trees, first: int, columns: Floats, ruled_out: Integers, sums: Floats) -> int:
    """Add the trees from `first` on, until a quarter of the rows are hopeless. Returns the next tree."""
    ruled_out = ruled_out[: (len(sums) + _ROWS_A_STRIDE - 1) // _ROWS_A_STRIDE * _ROWS_A_STRIDE]
    for tree in range(first, len(trees.leaves)):
        for i in range(len(ruled_out)):
            ruled_out[i] = 0
        for number in range(trees.bounds[tree], trees.bounds[tree + 1]):
            _rule_out(trees.splits[number], columns, ruled_out)
        leaves = trees.leaves[tree]
        for i in range(len(sums)):
            sums[i] += leaves[np.uint64(bit_count(ruled_out[i] & ~(ruled_out[i] + 1)))]  # the lowest bit that is 0
        if (tree + 1) % TREES_A_CHECK == 0:
            cutoff, hopeless = trees.cutoffs[tree // TREES_A_CHECK], 0
            for i in range(len(sums)):
                hopeless += sums[i] < cutoff
                sums[i] = -np.inf if sums[i] < cutoff else sums[i]
            if 4 * hopeless >= len(sums):
                return tree + 1
    return len(trees.leaves)


@lean
def _rule_out(splits: Rows, columns: Floats, ruled_out: Integers) -> None:
    """One pass over the rows. The splits are read before it, or the compiler would read them again for each row."""
    a, a_threshold, a_leaves = columns[splits[0].column], splits[0].threshold, splits[0].left_leaves
    b, b_threshold, b_leaves = columns[splits[1].column], splits[1].threshold, splits[1].left_leaves
    c, c_threshold, c_leaves = columns[splits[2].column], splits[2].threshold, splits[2].left_leaves
    d, d_threshold, d_leaves = columns[splits[3].column], splits[3].threshold, splits[3].left_leaves
    for i in range(len(ruled_out)):
        by_a, by_b = a_leaves * (a[i] > a_threshold), b_leaves * (b[i] > b_threshold)
        ruled_out[i] |= by_a | by_b | c_leaves * (c[i] > c_threshold) | d_leaves * (d[i] > d_threshold)
