"""Scoring: from a pair's features to its predicates."""

import numpy as np

from stitch_core.arrays import Array
from stitch_core.features import FEATURES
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
    names = {name.partition(".")[0] for name in (*_SOURCES.values(), *(model.forest.features if model.forest else ()))}
    return {kind for kind in Kind if kind.name.lower() in names}


def predicates_of(model: Model, rows: Array, scores: Array) -> Array:
    values = np.column_stack([scores, rows[:, _COLUMNS]])
    values[:, _CLOSE] = np.exp(-model.closeness_a_km * values[:, _CLOSE])
    return np.rint(np.clip(values, 0, 1) * PREDICATE_SCALE).astype(np.uint16)  # type: ignore[no-any-return]


def matters(model: Model, predicates: Array) -> Array:
    return unaided_truth(ground(model.rules, predicates), model.rules.prior) >= TRUTH_FLOOR


class Scorer:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._trees = prepare(model.forest, FEATURES) if model.forest else None

    def score(self, rows: Array) -> tuple[Array, Array]:
        """The rows that matter, and their predicates. A pair that the trees find hopeless is judged no further."""
        scores = predict(self._trees, rows) if self._trees else np.zeros(len(rows))
        hopeful = np.flatnonzero(scores >= TRUTH_FLOOR / 2) if self._trees else np.arange(len(rows))
        predicates = predicates_of(self._model, rows[hopeful], scores[hopeful])
        kept = matters(self._model, predicates)
        return hopeful[kept], predicates[kept]
