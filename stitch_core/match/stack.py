"""The scored pairs of visitors, the layers on top of them, and the pairs of visitors that the top implies."""

import numpy as np

from stitch_core.base.arrays import Ragged, bounds_of, distinct
from stitch_core.base.types import Array
from stitch_core.features.group import SCORE_SCALE, as_groups
from stitch_core.match.layer import LEAST_SCORE, Layer, Level, Moves, store_scores
from stitch_core.match.profile_index import ProfileIndex
from stitch_core.match.score import HOPELESS
from stitch_core.model.model import Cut
from stitch_core.state.index import ABSENT
from stitch_core.state.pairs import Pairs


def least_score(*, layered: bool) -> float:
    """Below this, a pair is forgotten. A layer needs the weak pairs too, since pooling can make them strong."""
    return LEAST_SCORE / SCORE_SCALE if layered else HOPELESS


class Stack:
    def __init__(self, profile_index: ProfileIndex, *, layered: bool) -> None:
        profiles = profile_index.profiles
        pairs = Pairs([("score", "i4")], profiles, profiles)
        self.base = Level(profiles, pairs, profile_index.population, lambda slots: as_groups(profiles.rows.take(slots)))
        self.layers: list[Layer] = []
        self.least_score = least_score(layered=layered)
        self._profile_index = profile_index

    @property
    def top(self) -> Level:
        return self.layers[-1].level if self.layers else self.base

    def add(self, cut: Cut) -> Layer:
        self.layers.append(Layer(self.top, cut))
        return self.layers[-1]

    def rescore(self, stale: Array, first: Array, second: Array, scores: Array) -> Moves:
        """Take these as all the pairs of the stale profiles."""
        pairs = self.base.pairs
        before, slots = pairs.around(stale), pairs.join(first, second)
        gone = before[~np.isin(before, slots, kind="table")]
        moved = pairs.ends[np.append(store_scores(pairs, slots, scores), gone)].ravel()
        pairs.remove(gone)
        removed, changed = self._profile_index.emptied(stale), distinct(np.append(stale, moved))
        return Moves(changed[~np.isin(changed, removed)], removed)

    def visitors(self, nodes: Array) -> Ragged:
        """The visitors of each node at the top."""
        visitors = Ragged(np.arange(len(nodes) + 1), nodes)
        for layer in reversed(self.layers):
            parts = layer.parts.get(visitors.items)
            visitors = Ragged(parts.bounds[visitors.bounds], parts.items)
        return visitors

    def pairs(self, nodes: Array, *, hopeless_too: bool = False) -> tuple[Array, Array, Array]:
        """Each pair of visitors within these top nodes or across their hopeful pairs, and its last score.

        `hopeless_too` adds every other stored pair of their visitors.
        """
        top = self.top.pairs
        slots = top.around(nodes)
        if self.layers or not hopeless_too:
            slots = slots[top.table.rows["score"][slots] >= HOPELESS * SCORE_SCALE]
        if not self.layers:
            return top.ends[slots, 0], top.ends[slots, 1], top.table.rows["score"][slots] / SCORE_SCALE
        own = self.visitors(nodes)
        inner, across = _product(own, own), _product(*(self.visitors(side) for side in top.ends[slots].T))
        first, second = np.hstack([inner[:, inner[0] < inner[1]], across])
        if hopeless_too:
            stored = self.base.pairs.ends[self.base.pairs.around(own.items)].T
            first, second = np.unique(np.sort(np.hstack([[first, second], stored]), axis=0), axis=1)
        slots = self.base.pairs.between(first, second)
        scores = np.zeros(len(slots), np.int64)
        scores[slots != ABSENT] = self.base.pairs.table.rows["score"][slots[slots != ABSENT]]
        a, b = first, second
        for layer in self.layers:
            a, b, scores = layer.lift(a, b, scores)
        return first, second, scores / SCORE_SCALE


def _product(left: Ragged, right: Ragged) -> Array:
    """Two rows: every item of each left list, against every item of the same right list."""
    bounds = bounds_of(left.sizes * right.sizes)
    lists = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    row, column = np.divmod(np.arange(bounds[-1]) - bounds[lists], right.sizes[lists])
    return np.stack([left.items[left.bounds[lists] + row], right.items[right.bounds[lists] + column]])
