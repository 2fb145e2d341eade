import numpy as np
import pytest

from stitch_core.model.trees import NEVER, TREES_A_CHECK, leaf_sums, trees_of


def walked(columns, thresholds, leaves, cutoffs, rows):
    sums, every = np.zeros(len(rows)), np.arange(len(rows))
    for tree, ends in enumerate(leaves):
        nodes = np.zeros(len(rows), np.int64)
        for _ in range(len(ends).bit_length() - 1):
            nodes = 2 * nodes + 1 + (rows[every, columns[tree, nodes]] > thresholds[tree, nodes])
        sums += ends[nodes - len(ends) + 1]
        if (tree + 1) % TREES_A_CHECK == 0 and tree // TREES_A_CHECK < len(cutoffs):
            sums[sums < cutoffs[tree // TREES_A_CHECK]] = -np.inf
    return sums


@pytest.mark.parametrize("depth", range(6))
@pytest.mark.parametrize("count", [0, 1, 33, 1300])
def test_every_row_gets_the_leaves_that_a_walk_reaches(depth, count):
    dice, shape = np.random.default_rng([depth, count]), (45, 2**depth - 1)
    rows = dice.integers(-3, 4, (count, 12)).astype(np.float32)  # so that many values equal a threshold
    columns = dice.integers(2, 12, shape)
    thresholds = np.where(dice.random(shape) < 0.3, NEVER, dice.integers(-3, 4, shape))
    leaves, cutoffs = dice.normal(size=(45, 2**depth)).astype(np.float32), [-3.0, -2.0, -1.0]
    found = leaf_sums(trees_of(columns, thresholds, leaves, cutoffs), rows)
    assert found.tolist() == walked(columns, thresholds, leaves, cutoffs, rows).tolist()
