"""Learns one forest from the labelled pairs of several windows, and scores all their pairs with it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from stitch_core.base.arrays import mix_columns
from stitch_core.base.parallel import in_blocks
from stitch_core.base.types import FeatureRows, Floats, Indices, Keys
from stitch_core.learn.blending import FOLDS, Examples, finished, fit_forest
from stitch_core.learn.boosting import ForestSettings
from stitch_core.learn.moments import by_moment
from stitch_core.model.forest import Forest, predict, prepare

_SAMPLE_ROWS = 60_000
# The pairs of one account, or between two accounts, have at most this total weight. One person who uses private windows
# has thousands of pairs. On a single site they would teach that any crowd of short-lived cookies on one machine is one
# person, even at a kiosk.
_MOST_PAIRS_OF_ONE = 10


class TrainingPairs(NamedTuple):
    """A window's candidate pairs, of visitors or of groups, with the account on each side.

    Features are computed on demand, because those of all pairs would take too much memory.
    """

    left: Keys  # by pair, the account of its first side, or 0 for none
    right: Keys  # the same for its second side
    describe: Callable[[Indices], FeatureRows]  # gives the features of the pairs at these positions
    site: int | None = None  # as for a `Window`
    weight: float = 1.0  # a factor on the weight of every example
    moment: int | None = None  # as for a `Window`

    @property
    def labelled(self) -> Indices:
        """The positions of the pairs in which both sides logged in."""
        return np.flatnonzero((self.left != 0) & (self.right != 0))

    def scores(self, forest: Forest, names: list[str]) -> Floats:
        trees = prepare(forest, names)
        return in_blocks(lambda numbers: predict(trees, self.describe(numbers)), np.arange(len(self.left)))


class HeldOutExamples(NamedTuple):
    examples: Examples
    held_out: Floats  # each example's log-odds, from models that did not learn from its fold


def learn_forest(
    pair_sets: list[TrainingPairs],
    earlier: list[Examples],
    names: list[str],
    settings: ForestSettings,
    least_score: float,
    prior: Forest | None,
) -> tuple[Forest, list[Floats], HeldOutExamples]:
    """Learn a forest from the labelled pairs in `pair_sets`, and from the `earlier` examples of lower layers.

    Returns the forest, the scores of all pairs in each set, and the examples that were drawn from the sets. No pair's
    score comes from trees that saw its label.
    """
    moments = by_moment(pair_set.moment for pair_set in pair_sets)
    chosen = _spread([pair_set.labelled for pair_set in pair_sets], moments, settings.labels)
    examples = _joined([_examples(pair_set, part) for pair_set, part in zip(pair_sets, chosen, strict=True)])
    fit = fit_forest(_joined([examples, *earlier]), settings, names, prior)
    sampled = _spread([np.arange(len(pair_set.left)) for pair_set in pair_sets], moments, _SAMPLE_ROWS)
    sample = np.vstack([pair_set.describe(part) for pair_set, part in zip(pair_sets, sampled, strict=True)])
    forest = finished(fit, names, sample, least_score)

    held_out = np.split(expit(fit.held_out), np.cumsum([len(part) for part in chosen]))
    scores = [pair_set.scores(forest, names) for pair_set in pair_sets]
    for part, numbers, values in zip(scores, chosen, held_out, strict=False):
        part[numbers] = values
    return forest, scores, HeldOutExamples(examples, fit.held_out[: len(examples.same)])


def _spread(numbers: list[Indices], moments: list[list[int]], most: int) -> list[Indices]:
    """A random sample of each array, of at most `most` entries in all. `moments` lists the arrays of each moment.

    Small moments are kept whole, and the others share what is left equally. A moment's shards share by their size.
    """
    totals = [sum(len(numbers[at]) for at in shards) for shards in moments]
    generator, sizes = np.random.default_rng(0), np.sort(totals)
    each = int(((most - np.cumsum(sizes) + sizes) // np.arange(len(sizes), 0, -1)).max())
    counts = {
        at: len(numbers[at]) * each // max(total, 1)
        for shards, total in zip(moments, totals, strict=True)
        for at in shards
    }
    return [np.sort(generator.permutation(part)[: counts[at]]) for at, part in enumerate(numbers)]


def _examples(pair_set: TrainingPairs, numbers: Indices) -> Examples:
    """These pairs as examples. Folds are by site if the model learns from many sites, and otherwise by accounts."""
    left, right = pair_set.left[numbers], pair_set.right[numbers]
    rows, same = pair_set.describe(numbers), left == right
    if pair_set.site is not None:
        return Examples(
            rows, same, np.full(len(numbers), pair_set.site % FOLDS), np.full(len(numbers), pair_set.weight)
        )
    accounts = mix_columns(np.minimum(left, right), np.maximum(left, right))
    _, alike, sizes = np.unique(accounts, return_inverse=True, return_counts=True)
    return Examples(rows, same, accounts % FOLDS, np.minimum(_MOST_PAIRS_OF_ONE / sizes[alike], 1) * pair_set.weight)


def at_most(examples: Examples, most: int) -> Examples:
    """The examples, or a random sample of `most` of them."""
    (kept,) = _spread([np.arange(len(examples.same))], [[0]], most)
    return Examples._make(column[kept] for column in examples)


def _joined(parts: list[Examples]) -> Examples:
    return parts[0] if len(parts) == 1 else Examples(*map(np.concatenate, zip(*parts, strict=True)))
