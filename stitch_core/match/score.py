"""Scoring: from a pair's features to its predicates."""

import numpy as np

from stitch_core.arrays import Array, in_blocks
from stitch_core.features import FEATURES, SUMS, Population, describe
from stitch_core.forest import predict, prepare
from stitch_core.infer.solver import unaided_truth
from stitch_core.model import Model
from stitch_core.rules import PREDICATE_SCALE, PREDICATES, ground
from stitch_core.tokens import Kind

# The graph never hears of a pair whose own evidence gives it less than this.
TRUTH_FLOOR = 0.03
_SOURCES = {
    "SimIP": "ip.jaccard",
    "Close": "core_km",
    "SimUA": "browser.jaccard",
    "SimURL": "page.cosine",
    "SimTime": "hours",
}
_COLUMNS = [FEATURES.index(_SOURCES[name]) for name in PREDICATES[1:]]
_CLOSE = PREDICATES.index("Close")


def kinds_used(model: Model) -> set[Kind]:
    features = {*_SOURCES.values(), *(name for forest in model.forests for name in forest.features)}
    names = {*model.caps, *(name.partition(".")[0] for name in features)}
    names |= {kind.name.lower() for feature in features for kind in SUMS.get(feature, ())}
    return {kind for kind in Kind if kind.name.lower() in names}


def predicates_of(model: Model, rows: Array, scores: Array) -> Array:
    values = np.column_stack([scores, rows[:, _COLUMNS]])
    values[:, _CLOSE] = np.exp(-model.closeness_a_km * values[:, _CLOSE])
    return np.rint(np.clip(values, 0, 1) * PREDICATE_SCALE).astype(np.uint16)  # type: ignore[no-any-return]


def predicates_that_matter(
    model: Model, people: Population, first: Array, second: Array, scores: Array
) -> tuple[Array, Array, Array]:
    """Those of the scored pairs of profiles that reach the floor, and their predicates."""
    predicates = in_blocks(lambda a, b, own: predicates_of(model, describe(people, a, b), own), first, second, scores)
    kept = unaided_truth(ground(model.rules, predicates), model.rules.prior) >= TRUTH_FLOOR
    return first[kept], second[kept], predicates[kept]


class Scorer:
    """Gives a pair of visitors its first score: by the model's trees or, where it has none, by its rules."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._trees = prepare(model.forest, FEATURES) if model.forest else None

    def score(self, rows: Array) -> Array:
        if self._trees:
            return predict(self._trees, rows)
        predicates = predicates_of(self._model, rows, np.zeros(len(rows)))
        return unaided_truth(ground(self._model.rules, predicates), self._model.rules.prior)
