"""Learns one forest from the labelled pairs of several windows, and scores all their pairs with it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from stitch_core.base.arrays import mix_columns
from stitch_core.base.parallel import in_blocks
from stitch_core.base.types import Array
from stitch_core.learn.blending import FOLDS, Examples, finished, fit_forest
from stitch_core.learn.boosting import ForestSettings
from stitch_core.model.forest import Forest, predict, prepare

_SAMPLE_ROWS = 60_000
# An account's pairs count for this many at most. One person in private windows has thousands, and on a single site
# would teach that any crowd of short cookies on a machine is one person, even at a kiosk.
_MOST_PAIRS_OF_ONE = 10


class TrainingPairs(NamedTuple):
    """A window's pairs of visitors or of groups."""

    left: Array  # the account of each pair's one side, or 0
    right: Array
    describe: Callable[[Array], Array]  # the features of pairs, by number
    site: int | None = None  # as for a `Window`

    @property
    def labelled(self) -> Array:
        return np.flatnonzero((self.left != 0) & (self.right != 0))

    def scores(self, forest: Forest, names: list[str]) -> Array:
        trees = prepare(forest, names)
        return in_blocks(lambda numbers: predict(trees, self.describe(numbers)), np.arange(len(self.left)))


class HeldOutExamples(NamedTuple):
    examples: Examples
    held_out: Array  # their log-odds


def learn_forest(
    lessons: list[TrainingPairs],
    earlier: list[Examples],
    names: list[str],
    effort: ForestSettings,
    least_score: float,
    prior: Forest | None,
) -> tuple[Forest, list[Array], HeldOutExamples]:
    """The forest; each lesson's scores, none from trees that saw its label; and the examples that the lessons gave."""
    chosen = _spread([lesson.labelled for lesson in lessons], effort.labels)
    examples = _joined([_examples(lesson, own) for lesson, own in zip(lessons, chosen, strict=True)])
    fit = fit_forest(_joined([examples, *earlier]), effort, names, prior)
    some = _spread([np.arange(len(lesson.left)) for lesson in lessons], _SAMPLE_ROWS)
    sample = np.vstack([lesson.describe(own) for lesson, own in zip(lessons, some, strict=True)])
    forest = finished(fit, names, sample, least_score)

    held_out = np.split(expit(fit.held_out), np.cumsum([len(own) for own in chosen]))
    scores = [lesson.scores(forest, names) for lesson in lessons]
    for own, numbers, values in zip(scores, chosen, held_out, strict=False):
        own[numbers] = values
    return forest, scores, HeldOutExamples(examples, fit.held_out[: len(examples.same)])


def _spread(numbers: list[Array], most: int) -> list[Array]:
    """A random part of each, `most` in all. The short ones are kept whole, and the others share what is left."""
    generator, sizes = np.random.default_rng(0), np.sort([len(own) for own in numbers])
    each = int(((most - np.cumsum(sizes) + sizes) // np.arange(len(sizes), 0, -1)).max())
    return [np.sort(generator.permutation(own)[:each]) for own in numbers]


def _examples(lesson: TrainingPairs, numbers: Array) -> Examples:
    left, right = lesson.left[numbers], lesson.right[numbers]
    rows, same = lesson.describe(numbers), left == right
    if lesson.site is not None:
        return Examples(rows, same, np.full(len(numbers), lesson.site % FOLDS), np.ones(len(numbers)))
    accounts = mix_columns(np.minimum(left, right), np.maximum(left, right))
    _, alike, sizes = np.unique(accounts, return_inverse=True, return_counts=True)
    return Examples(rows, same, accounts % FOLDS, np.minimum(_MOST_PAIRS_OF_ONE / sizes[alike], 1))


def _joined(parts: list[Examples]) -> Examples:
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))
