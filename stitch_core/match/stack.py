"""The scored pairs of visitors, the layers on top of them, and the pairs of visitors that the top implies."""

import numpy as np

from stitch_core.base.arrays import Ragged, bounds_of, distinct
from stitch_core.base.types import Floats, Integers, Slots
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
    """The levels of scoring: visitors and their scored pairs at the `base`, then a model's layers, if it has any.

    Only the base is stored. The owner passes the changes that `rescore` returns up through the layers, and then reads
    the final scores with `pairs`.
    """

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
        """Put a new layer on top."""
        self.layers.append(Layer(self.top, cut))
        return self.layers[-1]

    def rescore(self, stale: Slots, first: Slots, second: Slots, scores: Floats) -> tuple[Moves, Slots]:
        """Replace all scored pairs of the `stale` profiles with these.

        Returns the changes for the first layer to follow, and the slot in `base.pairs` of each given pair.
        """
        pairs = self.base.pairs
        before, slots = pairs.around(stale), pairs.join(first, second)
        gone = before[~np.isin(before, slots, kind="table")]
        moved = pairs.ends[np.append(store_scores(pairs, slots, scores), gone)].ravel()
        pairs.remove(gone)
        removed, changed = self._profile_index.emptied(stale), distinct(np.append(stale, moved))
        return Moves(changed[~np.isin(changed, removed)], removed), slots

    def visitors(self, nodes: Slots) -> Ragged:
        """The visitors of each node at the top."""
        visitors = Ragged(np.arange(len(nodes) + 1), nodes)
        for layer in reversed(self.layers):
            parts = layer.parts.get(visitors.items)
            visitors = Ragged(parts.bounds[visitors.bounds], parts.items)
        return visitors

    def pairs(self, nodes: Slots, *, hopeless_too: bool = False) -> tuple[Slots, Slots, Floats]:
        """The pairs of visitors that these top nodes imply. Returns their two sides, and their final scores.

        Those are the pairs within each node, and the pairs across each of its links that is not HOPELESS.
        `hopeless_too` adds every other stored pair of the nodes' visitors.
        """
        top = self.top.pairs
        slots = top.around(nodes)
        if self.layers or not hopeless_too:
            slots = slots[top.table.rows["score"][slots] >= HOPELESS * SCORE_SCALE]
        if not self.layers:
            return top.ends[slots, 0], top.ends[slots, 1], top.table.rows["score"][slots] / SCORE_SCALE
        visitors = self.visitors(nodes)
        inner, across = _product(visitors, visitors), _product(*(self.visitors(side) for side in top.ends[slots].T))
        first, second = np.hstack([inner[:, inner[0] < inner[1]], across])
        if hopeless_too:
            stored = self.base.pairs.ends[self.base.pairs.around(visitors.items)].T
            first, second = np.unique(np.sort(np.hstack([[first, second], stored]), axis=0), axis=1)
        slots = self.base.pairs.between(first, second)
        scores: Integers = np.zeros(len(slots), np.int64)
        scores[slots != ABSENT] = self.base.pairs.table.rows["score"][slots[slots != ABSENT]]
        a, b = first, second
        for layer in self.layers:
            a, b, scores = layer.lift(a, b, scores)
        return first, second, scores / SCORE_SCALE


def _product(left: Ragged, right: Ragged) -> Slots:
    """The Cartesian product of each left list with the right list in the same position, as two rows of items."""
    bounds = bounds_of(left.sizes * right.sizes)
    lists = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    row, column = np.divmod(np.arange(bounds[-1]) - bounds[lists], right.sizes[lists])
    return np.stack([left.items[left.bounds[lists] + row], right.items[right.bounds[lists] + column]])
