"""Scoring: from a pair's features to its predicates."""

import numpy as np
from msgspec.structs import replace

from stitch_core.base.parallel import in_blocks
from stitch_core.base.types import Array
from stitch_core.features.pair import FEATURES, SUMS, describe
from stitch_core.features.tokens import Kind
from stitch_core.infer.groups import strong_truth
from stitch_core.match.embeddings import with_embedded
from stitch_core.match.neighbours import NEIGHBOUR_KINDS
from stitch_core.match.places import DISTANCE_COLUMNS, distances_km
from stitch_core.match.profile_index import ProfileIndex
from stitch_core.match.user_predicates import user_predicate_values
from stitch_core.model.forest import predict, prepare
from stitch_core.model.model import Model
from stitch_core.model.rules import BUILT_IN, PREDICATE_SCALE, PREDICATES
from stitch_core.model.truth import TRUTH_FLOOR, matter, pair_truth

HOPELESS = TRUTH_FLOOR / 2  # a pair with a lower score is dropped, unless the rules can overrule Score
MEASURED = np.dtype([("score", "f8"), ("predicates", "u2", len(PREDICATES)), ("measured", "?")], align=True)
_SOURCES = {
    "SimIP": "ip.jaccard",
    "SimUA": "browser.jaccard",
    "SimURL": "page.cosine",
    "SimTime": "hours",
}
_COLUMNS = [FEATURES.index(feature) for feature in _SOURCES.values()]
_PLACES = [PREDICATES.index(name) for name in _SOURCES]
_SCORES = ("Score", "SimEmbed")  # the network only moves a score that has a hope
_CLOSE = PREDICATES.index("Close")


def kinds_used(model: Model) -> set[Kind]:
    if model.rules.user_predicates:
        return set(Kind)
    features = {*_SOURCES.values(), *(name for forest in model.forests for name in forest.features)}
    names = {*model.caps, *(name.partition(".")[0] for name in features)}
    names |= {kind.name.lower() for feature in features for kind in SUMS.get(feature, ())}
    return {kind for kind in Kind if kind.name.lower() in names or (model.neighbours and kind in NEIGHBOUR_KINDS)}


def measure(model: Model, profile_index: ProfileIndex, first: Array, second: Array, rows: Array) -> tuple[Array, Array]:
    """For pairs of slots with these features: their predicates, with Score at 0, and the km that Close is of."""
    predicates, km = _from_features(rows), distances_km(model.rules.geo, profile_index, first, second, rows)
    for column, own in enumerate(model.rules.user_predicates, len(BUILT_IN)):
        predicates[:, column] = _scaled(user_predicate_values(own, profile_index.population(), first, second))
    return with_closeness(predicates, km, model.closeness_a_km), km


def with_closeness(predicates: Array, km: Array, closeness_a_km: float) -> Array:
    predicates = predicates.copy()
    predicates[:, _CLOSE] = _scaled(np.exp(-closeness_a_km * km))
    return predicates


def _from_features(rows: Array) -> Array:
    predicates = np.zeros((len(rows), len(PREDICATES)), np.uint16)
    predicates[:, _PLACES] = _scaled(rows[:, _COLUMNS].astype(np.float64))
    return predicates


def _scaled(values: Array) -> Array:
    return np.rint(np.clip(values, 0, 1) * PREDICATE_SCALE).astype(np.uint16)  # type: ignore[no-any-return]


def predicates_that_matter(
    model: Model, profile_index: ProfileIndex, first: Array, second: Array, scores: Array, known: Array | None = None
) -> tuple[Array, Array, Array]:
    """Those of the scored pairs of profiles that reach the floor, and their predicates.

    `known` has a MEASURED row for each pair, which saves describing those that were measured before.
    """
    people, known = profile_index.population(), np.zeros(len(first), MEASURED) if known is None else known
    predicates, rest = known["predicates"].copy(), np.flatnonzero(~known["measured"])
    predicates[rest] = in_blocks(
        lambda a, b: measure(model, profile_index, a, b, describe(people, a, b))[0], first[rest], second[rest]
    )
    predicates[:, 0] = _scaled(scores)
    if network := model.network:
        likenesses = profile_index.embeddings.likeness(network, *profile_index.profiles.keys[np.stack([first, second])])
        predicates = with_embedded(predicates, network, likenesses)
    kept = matter(model, predicates)
    return first[kept], second[kept], predicates[kept]


def overrules_score(model: Model) -> bool:
    """Whether other predicates, at their most favourable, can make a strong pair of one whose Score is hopeless."""
    reduced = [
        replace(rule, body=tuple(part for part in rule.body if part.predicate in _SCORES))
        for rule in model.rules.evidence
        if not rule.denies or all(part.predicate in _SCORES for part in rule.body)
    ]
    predicates = np.zeros((2, len(PREDICATES)), np.uint16)
    predicates[1, [PREDICATES.index(name) for name in _SCORES]] = HOPELESS * PREDICATE_SCALE
    best = pair_truth(replace(model, rules=replace(model.rules, evidence=tuple(reduced))), predicates).max()
    return bool(model.forest and best >= strong_truth(model))


class Scorer:
    """Gives a pair of visitors its first score: by the model's trees or, where it has none, by its rules."""

    def __init__(self, model: Model) -> None:
        self._model, self.overruled = model, overrules_score(model)
        self._trees = prepare(model.forest, FEATURES) if model.forest else None

    def score(self, rows: Array) -> Array:
        """From features alone, which hold no predicate of the user's and no matching of all positions."""
        if self._trees:
            return predict(self._trees, rows)
        km = rows[:, DISTANCE_COLUMNS.get(self._model.rules.geo, DISTANCE_COLUMNS["core"])]
        return pair_truth(self._model, with_closeness(_from_features(rows), km, self._model.closeness_a_km))

    def hopeful_scores(self, profile_index: ProfileIndex, least: float, first: Array, second: Array) -> Array:
        """MEASURED rows for pairs of slots. A score is -1 where it is below the least and no rule makes it matter."""
        model, rows = self._model, describe(profile_index.population(), first, second)
        found = np.zeros(len(rows), MEASURED)
        scores = self.score(rows) if self._trees else np.ones(len(rows))
        likely = np.flatnonzero((scores >= HOPELESS) | self.overruled)
        predicates, _ = measure(model, profile_index, first[likely], second[likely], rows[likely])
        found["measured"][likely], found["predicates"][likely] = True, predicates
        if not self._trees:
            scores = pair_truth(model, predicates)
        hopeful = scores >= least
        if self.overruled:
            predicates[:, 0] = _scaled(scores)
            hopeful |= matter(model, predicates)
        found["score"] = np.where(hopeful, scores, -1)
        return found
