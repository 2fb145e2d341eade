"""Puts the shards of one moment together, as the graph does.

Training has a window for each shard. A traveller is in several, and an account's visitors can be in different ones. So
whatever counts visitors or pairs, or infers groups, works on all the shards of a moment at once.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from stitch_core.base.types import Array, Indices, Keys, Slots


def by_moment(moments: Iterable[int | None]) -> list[list[int]]:
    """Given each window's `moment`, the positions of the windows of each moment."""
    positions = defaultdict(list)
    for position, moment in enumerate(moments):
        positions[~position if moment is None else moment].append(position)
    return list(positions.values())


class MomentNodes:
    """Gives each visitor of a moment one node, however many shards hold it. With one shard, its node is its slot."""

    def __init__(self, visitors: list[Keys]) -> None:
        """`visitors` has, for each shard, the visitor in each slot."""
        keys, nodes = np.unique(np.concatenate(visitors), return_inverse=True)
        if len(visitors) == 1:
            keys, nodes = visitors[0], np.arange(len(nodes))
        self._count = len(keys)
        self.of_slots: list[Indices] = np.split(nodes, np.cumsum([len(part) for part in visitors])[:-1])

    def column(self, by_slot: list[Array]) -> Array:
        """By node, a value that each shard has by slot, and that is the same in all."""
        values = np.zeros(self._count, by_slot[0].dtype)
        values[np.concatenate(self.of_slots)] = np.concatenate(by_slot)
        return values

    def pairs(self, by_shard: list[tuple[Slots, Slots, Array]]) -> tuple[Indices, Indices, Array]:
        """Each pair of nodes once, given each shard's pairs of slots with their scores, or their rows of predicates.

        The highest score counts, as in `graph.shard_scores`.
        """
        if len(by_shard) == 1:
            return by_shard[0]
        ends = [nodes[np.stack(pairs[:2])] for nodes, pairs in zip(self.of_slots, by_shard, strict=True)]
        first, second = np.sort(np.hstack(ends), axis=0)
        scores = np.concatenate([pairs[2] for pairs in by_shard])
        ranked = np.lexsort(np.atleast_2d(scores.T)[::-1])[::-1]
        best = ranked[np.unique((first << 32 | second)[ranked], return_index=True)[1]]
        return first[best], second[best], scores[best]
