"""The embeddings of the profiles in the window, and the predicate that they give a pair."""

import numpy as np

from stitch_core.base.types import Floats, Keys, Predicates, Rows
from stitch_core.browsing.network import EMBEDDING, Network, likeness
from stitch_core.model.forest import chance
from stitch_core.model.rules import PREDICATE_SCALE, PREDICATES
from stitch_core.state.index import ABSENT
from stitch_core.state.table import Table

_SCORE, _EMBEDDED = PREDICATES.index("Score"), PREDICATES.index("SimEmbed")


class Embeddings:
    def __init__(self) -> None:
        self.table = Table(EMBEDDING)

    def put(self, visitors: Keys, embeddings: Rows | None) -> None:
        """Replace the visitors' embeddings. A visitor whose new profile came without one loses its old one."""
        if len(self.table):
            slots = self.table.find(visitors)
            self.table.remove(slots[slots != ABSENT])
        if embeddings is not None:
            embedded = embeddings["stamp"] != 0
            slots, _ = self.table.claim(visitors[embedded])
            self.table.rows[slots] = embeddings[embedded]

    def likeness(self, network: Network, first: Keys, second: Keys) -> Floats:
        """The network's likeness for each pair of visitors, or NaN unless it has embedded both."""
        a, b, values = self.table.find(first), self.table.find(second), np.full(len(first), np.nan)
        known = (a != ABSENT) & (b != ABSENT)
        values[known] = likeness(network, self.table.rows, a[known], b[known])
        return values


def score_log_odds(predicates: Predicates) -> Floats:
    scores = np.clip(predicates[:, _SCORE], 1, PREDICATE_SCALE - 1)
    return np.asarray(np.log(scores / (PREDICATE_SCALE - scores)))


def with_embedded(predicates: Predicates, network: Network, likenesses: Floats) -> Predicates:
    """The predicates with SimEmbed: the trees' score, moved by the network's likeness where the pair has one."""
    (of_score, of_likeness, constant), predicates = network.joint, predicates.copy()
    moved = np.rint(
        PREDICATE_SCALE * chance(of_score * score_log_odds(predicates) + of_likeness * likenesses + constant)
    )
    predicates[:, _EMBEDDED] = np.where(np.isnan(likenesses), predicates[:, _SCORE], moved)
    return predicates
