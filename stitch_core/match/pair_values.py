"""Pairs of profiles or groups, each with a value, held as a list for each end."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from stitch_core.base.arrays import Ragged, distinct, run_bounds
from stitch_core.base.compiling import compiled
from stitch_core.base.types import Array, Counts, Indices, Mask, Slots
from stitch_core.state.index import ABSENT, Index
from stitch_core.state.lists import Lists, ListView


class ValueChanges(NamedTuple):
    """The pairs that came, went or changed. A pair that is not there has the value 0."""

    first: Slots
    second: Slots
    old: Array
    new: Array


def ranks_of(nodes: Slots, span: int) -> Counts:
    """By slot, a rank that falls along the distinct `nodes`, and is 0 for all others.

    A pair *belongs* to its end with the higher rank. So work that takes `nodes` a piece at a time, and handles the
    pairs that belong to each piece, meets each of their pairs once.
    """
    ranks = np.zeros(span, np.int32)
    ranks[nodes] = np.arange(len(nodes), 0, -1)
    return ranks


class PairValues:
    """For each slot of `nodes`, a list of records: the `other` end of a pair, and the pair's `value`.

    A pair is in the lists of both its ends. Lists are short, so a pair is found by reading one, and there is no index.
    """

    def __init__(self, nodes: Index, value: DTypeLike) -> None:
        self._nodes, self._lists = nodes, Lists([("other", "i4"), ("value", value)])

    def view(self) -> ListView:
        return self._lists.view(self._nodes.span)

    def counts(self, nodes: Slots) -> Counts:
        """How many pairs each node has."""
        return self.view().sizes[nodes]

    def others(self, nodes: Slots) -> Slots:
        """The other ends of all the nodes' pairs."""
        return self._lists.get(nodes).items["other"]

    def around(self, nodes: Slots, ranks: Counts) -> tuple[Slots, Slots, Array]:
        """The two ends and the value of each pair that belongs to one of `nodes`, which is its first end."""
        first, second, places = _around(self.view(), nodes.astype(np.int64), ranks)
        return first, second, self._lists.heap["value"][places]

    def between(self, first: Slots, second: Slots) -> tuple[Mask, Array]:
        """Whether each pair is there, and its value or 0."""
        places = self._places(first, second)
        return places != ABSENT, self._values_at(places)

    def replace(self, nodes: Slots, ranks: Counts, first: Slots, second: Slots, values: Array) -> ValueChanges:
        """Make these distinct pairs all that belong to `nodes`. Each must belong to its `first` end."""
        places, (a, b, before) = self._places(first, second), _around(self.view(), nodes.astype(np.int64), ranks)
        old, is_new, stored = self._values_at(places), places == ABSENT, self._lists.heap["value"]
        differs = (old != values).any(axis=tuple(range(1, values.ndim)))
        changed, gone = differs & ~is_new, ~np.isin(before, places[~is_new], assume_unique=True)
        stored[places[changed]] = stored[self._places(second[changed], first[changed])] = values[changed]
        told, lost = differs | is_new, stored[before[gone]]
        self._remove(a[gone], b[gone], before[gone])
        self.add(first[is_new], second[is_new], values[is_new])
        return ValueChanges(
            np.append(first[told], a[gone]),
            np.append(second[told], b[gone]),
            np.concatenate([old[told], lost]),
            np.concatenate([values[told], np.zeros_like(lost)]),
        )

    def clear(self, nodes: Slots) -> ValueChanges:
        """Remove all pairs of distinct nodes."""
        ranks, nothing = ranks_of(nodes, self._nodes.span), self._lists.heap["value"][:0]
        return self.replace(nodes, ranks, nodes[:0], nodes[:0], nothing)

    def add(self, first: Slots, second: Slots, values: Array) -> None:
        """Add distinct pairs that are not there yet."""
        if not len(first):
            return
        packed = np.sort(np.append(first, second).astype(np.int64) << 32 | np.arange(2 * len(first)))
        owners, order = packed >> 32, packed & 0xFFFFFFFF
        items, bounds = np.empty(len(order), self._lists.heap.dtype), run_bounds(owners)
        items["other"], items["value"] = np.append(second, first)[order], np.concatenate([values, values])[order]
        self._lists.extend(owners[bounds[:-1]], Ragged(bounds, items))

    def _remove(self, first: Slots, second: Slots, places: Indices) -> None:
        """Remove pairs, given their `places` in the lists of their first ends."""
        if len(first):
            self._lists.heap["other"][np.append(places, self._places(second, first))] = ABSENT
            nodes = distinct(np.append(first, second))
            self._lists.truncate(nodes, _close_gaps(self.view(), nodes))

    def _places(self, first: Slots, second: Slots) -> Indices:
        return _places(self.view(), first.astype(np.int64), second.astype(np.int64))

    def _values_at(self, places: Indices) -> Array:
        stored = self._lists.heap["value"]
        values = np.zeros((len(places), *stored.shape[1:]), stored.dtype)
        values[places != ABSENT] = stored[places[places != ABSENT]]
        return values


@compiled
def _around(lists: ListView, nodes: Slots, ranks: Counts) -> tuple[Slots, Slots, Indices]:
    """The ends of the pairs that belong to `nodes`, and their places in the heap."""
    most = count = 0
    for node in nodes:
        most += lists.sizes[node]
    first, second, places = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most, np.int64)
    for node in nodes:
        for place in range(lists.starts[node], lists.starts[node] + lists.sizes[node]):
            first[count], second[count], places[count] = node, lists.heap[place].other, place
            count += ranks[node] > ranks[second[count]]
    return first[:count], second[:count], places[:count]


@compiled
def _places(lists: ListView, first: Slots, second: Slots) -> Indices:
    """The place in the heap of each pair in its first end's list, or ABSENT."""
    places = np.empty(len(first), np.int64)
    for i in range(len(first)):
        places[i], start = ABSENT, lists.starts[first[i]]
        for place in range(start, start + lists.sizes[first[i]]):
            if lists.heap[place].other == second[i]:
                places[i] = place
                break
    return places


@compiled
def _close_gaps(lists: ListView, nodes: Slots) -> Counts:
    """Move the pairs whose other end is not ABSENT to the front of each list, and return how many they are."""
    sizes = np.zeros(len(nodes), np.int64)
    for i in range(len(nodes)):
        start = lists.starts[nodes[i]]
        for place in range(start, start + lists.sizes[nodes[i]]):
            if lists.heap[place].other != ABSENT:
                lists.heap[start + sizes[i]] = lists.heap[place]
                sizes[i] += 1
    return sizes
