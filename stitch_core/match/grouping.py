"""Which nodes of one level form each group of the layer above."""

from typing import NamedTuple

import numpy as np

from stitch_core.base.arrays import Ragged, distinct, gather, grown, run_bounds
from stitch_core.base.compiling import compiled
from stitch_core.base.pauses import Pausable, pieces
from stitch_core.base.types import Counts, Indices, Mask, Slots
from stitch_core.features.group import LEAST_SCORE, SCORE_SCALE
from stitch_core.infer.linkage import Links, link
from stitch_core.match.pair_values import PairValues
from stitch_core.model.model import Cut
from stitch_core.state.index import ABSENT, Index
from stitch_core.state.lists import ListView

_NODES_A_PIECE = 1 << 13


class Regrouping(NamedTuple):
    changed: Slots  # the groups that have a changed node, or other parts than before
    removed: Slots  # the groups that are gone
    moved: Slots  # the nodes that went from one group to another


class LayerGroups:
    """Clusters the nodes below by mean linkage on their scores. A node that joins no other is a group of one.

    A node on any level is named by the slot of its visitor with the lowest key. So a group has the slot of its first
    part, and a group of one is nothing but its visitor.
    """

    def __init__(self, profiles: Index, below: PairValues, cut: Cut) -> None:
        self._profiles, self._below, self._cut = profiles, below, cut
        # Both are by node below, and hold a slot plus 1, or 0 for none.
        self.parents: Slots = np.zeros(0, np.int32)  # its group
        self._next_parts: Slots = np.zeros(0, np.int32)  # the part of its group with the next higher key

    def groups(self) -> Slots:
        return np.flatnonzero(self.parents == np.arange(1, len(self.parents) + 1))

    def groups_of(self, nodes: Slots) -> Slots:
        return self.parents[nodes].astype(np.int64) - 1

    def is_single(self, groups: Slots) -> Mask:
        """Whether each group has just one part."""
        return self._next_parts[groups] == 0  # type: ignore[no-any-return]

    def parts(self, groups: Slots) -> Ragged:
        """Each group's nodes below, by ascending key."""
        return Ragged(*_parts(self._next_parts, groups.astype(np.int64)))

    def follow(self, changed: Slots, removed: Slots) -> Pausable[Regrouping]:
        """Cluster again the *region*: the changed nodes, and all connected to them by scores at or above the cut."""
        span = self._profiles.span
        self.parents, self._next_parts = grown(self.parents, span), grown(self._next_parts, span)
        least = max(self._cut.threshold * SCORE_SCALE, LEAST_SCORE)
        bounds, region = _components(self._below.view(), changed, least, span)
        nodes = np.append(region, removed)
        before = self.groups_of(nodes)
        self.parents[removed] = self._next_parts[removed] = 0
        sizes, positions = np.diff(bounds), np.zeros(span, np.int32)
        alone = region[bounds[:-1][sizes == 1]]
        self.parents[alone], self._next_parts[alone] = alone + 1, 0
        for numbers in pieces(np.flatnonzero(sizes > 1), _NODES_A_PIECE, sizes[sizes > 1]):
            yield
            self._cluster(gather(region, bounds[numbers], sizes[numbers]), positions)
        after = self.groups_of(nodes)
        is_moved = before != after
        groups = distinct(np.concatenate([self.groups_of(changed), before[is_moved], after[is_moved]]))
        groups = groups[groups != ABSENT]
        stays = self.groups_of(groups) == groups
        return Regrouping(groups[stays], groups[~stays], nodes[is_moved & (before != ABSENT) & (after != ABSENT)])

    def _cluster(self, components: Ragged, positions: Counts) -> None:
        """Form the groups of whole components. `positions` is a scratch array by slot, all zero."""
        order = np.argsort(self._profiles.keys[components.items])
        nodes, labels = components.items[order], components.owners[order]
        positions[nodes] = np.arange(1, len(nodes) + 1)
        first, second, scores = self._below.around(nodes, positions)
        first, second = positions[first].astype(np.int64) - 1, positions[second].astype(np.int64) - 1
        positions[nodes] = 0
        inside = (second != ABSENT) & (labels[first] == labels[second]) & (scores >= LEAST_SCORE)
        totals = scores[inside].astype(float)
        links = Links(first[inside], second[inside], totals, np.ones(len(totals), np.int64), totals)
        groups = link(np.zeros(len(nodes), np.uint64), labels, links, self._cut)
        order = np.argsort(groups, kind="stable")
        parts = Ragged(run_bounds(groups[order]), nodes[order])
        self.parents[parts.items] = parts.items[parts.bounds[:-1]][parts.owners] + 1
        self._next_parts[parts.items[:-1]] = parts.items[1:] + 1
        self._next_parts[parts.items[parts.bounds[1:] - 1]] = 0


@compiled
def _components(pairs: ListView, nodes: Slots, least: float, span: int) -> tuple[Indices, Slots]:
    """The bounds and items of the components that have one of `nodes`, under the pairs that score at least `least`."""
    is_reached, reached = np.zeros(span, np.bool_), np.empty(span, np.int64)
    bounds, count, size = np.zeros(len(nodes) + 1, np.int64), 0, 0
    for node in nodes:
        if is_reached[node]:
            continue
        is_reached[node], reached[size], done = True, node, size
        size += 1
        while done < size:
            start = pairs.starts[reached[done]]
            for pair in pairs.heap[start : start + pairs.sizes[reached[done]]]:
                if pair.value >= least and not is_reached[pair.other]:
                    is_reached[pair.other], reached[size] = True, pair.other
                    size += 1
            done += 1
        count += 1
        bounds[count] = size
    return bounds[: count + 1], reached[:size]


@compiled
def _parts(next_parts: Slots, groups: Slots) -> tuple[Indices, Slots]:
    bounds = np.zeros(len(groups) + 1, np.int64)
    for i in range(len(groups)):
        part, bounds[i + 1] = groups[i], bounds[i]
        while part != ABSENT:
            part, bounds[i + 1] = next_parts[part] - 1, bounds[i + 1] + 1
    parts = np.empty(bounds[-1], np.int64)
    for i in range(len(groups)):
        part = groups[i]
        for at in range(bounds[i], bounds[i + 1]):
            parts[at], part = part, next_parts[part] - 1
    return bounds, parts
