"""A layer: groups of the nodes below it, and the scores of the links between them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from stitch_core.base.arrays import Ragged
from stitch_core.base.compiling import compiled
from stitch_core.base.parallel import blank_marks, in_blocks
from stitch_core.base.pauses import Pausable, pieces
from stitch_core.base.types import Counts, FeatureRows, Floats, Indices, Integers, Mask, Rows, Slots
from stitch_core.features.group import GROUP_FEATURES, LEAST_SCORE, LINK, SCORE_SCALE, describe_links, group_rows
from stitch_core.features.pair import describe
from stitch_core.features.population import population_of
from stitch_core.match.grouping import LayerGroups
from stitch_core.match.pair_values import PairValues, ranks_of
from stitch_core.match.pooling import pool_terms, pool_traits
from stitch_core.match.profile_index import ProfileIndex, numbered_sides
from stitch_core.model.model import Cut
from stitch_core.state.lists import ListView

_WEAK_SCORE = SCORE_SCALE // 50
_PAIRS_A_PIECE = 1 << 15


class Moves(NamedTuple):
    """What changed on one level, as slots of its nodes.

    `changed` has the nodes that are new, or whose profile, pairs or scores changed. `removed` has those that are gone.
    """

    changed: Slots
    removed: Slots


class GroupLinks(NamedTuple):
    first: Slots
    second: Slots
    best: Integers  # the highest score between their parts
    # Most links are weak and between groups of one part, so pooling adds nothing. They keep the score from below.
    needs_score: Mask


def as_scores(probabilities: Floats) -> Integers:
    """In units of 1 / SCORE_SCALE."""
    return np.rint(probabilities * SCORE_SCALE).astype(np.uint16)


class Layer:
    """Joins the surest pairs of the level below into groups, and scores pairs of those groups.

    Two cookies may each say too little to be matched with a third, and enough once their profiles are added up. When
    nodes below change, `follow` brings the layer up to date:

    1. `LayerGroups` clusters again the nodes that the changes can reach.
    2. The pairs below add up to one link for each pair of groups.
    3. A link's features depend on all the links of both its ends. So it scores every link of the groups that changed,
       and of those that have a pair with a node which went to another group.

    Afterwards every node below is a part of exactly one group, and the layer is the same as if it had been built from
    the level below in one go. Nothing flows back down, so the order in which profiles arrive cannot change it.

    A layer keeps only who is in which group, and each link's score. Pooled profiles and the sums of links are worked
    out for the links that are being scored.
    """

    def __init__(self, profile_index: ProfileIndex, below: PairValues, lower: list[LayerGroups], cut: Cut) -> None:
        """`lower` has the groupings of the layers below, from the top down."""
        self._profile_index, self._below, self._cut = profile_index, below, cut
        self.grouping = LayerGroups(profile_index.profiles, below, cut)
        self.groupings = [self.grouping, *lower]
        self.pairs = PairValues(profile_index.profiles, np.uint16)

    def follow(self, below: Moves, score: Callable[[FeatureRows], Floats]) -> Pausable[Moves]:
        """Apply the changes `below`, and return this layer's. `score` turns GROUP_FEATURES into probabilities."""
        changed, removed, moved = yield from self.grouping.follow(*below)
        is_changed = np.zeros(self._profile_index.profiles.span, np.bool_)
        is_changed[changed] = True
        touched = yield from self._with_neighbours(is_changed.copy(), moved)
        for groups in pieces(removed, _PAIRS_A_PIECE, 1 + self.pairs.counts(removed)):
            is_changed[self.pairs.clear(groups).second] = True
            yield
        is_changed[removed], ranks = False, ranks_of(touched, len(is_changed))
        for groups in self._pieces(touched):
            first, second, scores, needed = self.links(groups, ranks)
            if needed.any():
                found = in_blocks(lambda a, b: score(self.describe(a, b)), first[needed], second[needed])
                scores[needed] = as_scores(found)
            changes = self.pairs.replace(groups, ranks, first, second, scores)
            is_changed[changes.first] = is_changed[changes.second] = True
            yield
        return Moves(np.flatnonzero(is_changed), removed)

    def links(self, groups: Slots, ranks: Counts) -> GroupLinks:
        """Step 2, for the links that belong to `groups`."""
        links = self._links_of(self.grouping.parts(groups))
        first, second = groups[links.owners], links.items["other"].astype(np.int64)
        own = ranks[first] > ranks[second]
        first, second, best = first[own], second[own], links.items["best"][own].astype(np.uint16)
        is_idle = (best < _WEAK_SCORE) & self.grouping.is_single(first) & self.grouping.is_single(second)
        return GroupLinks(first, second, best, ~is_idle)

    def describe(self, first: Slots, second: Slots) -> FeatureRows:
        """The GROUP_FEATURES of the links between these groups."""
        groups, first, second = numbered_sides(first, second)
        profiles, (visitors, levels) = self._profile_index.profiles, unfold(groups, self.groupings)
        traits = profiles.traits(visitors.items)
        group_totals = group_rows(Ragged(visitors.bounds, traits), levels[0].sizes)
        for parts in reversed(levels):
            traits = pool_traits(Ragged(parts.bounds, traits))
        terms = pool_terms(profiles.terms(visitors.items), visitors.bounds)
        rows = describe(population_of(terms, traits, self._profile_index.site()), first, second, len(GROUP_FEATURES))
        describe_links(self._links_of(levels[0]), groups, group_totals, first, second, blank_marks(profiles.span), rows)
        return rows

    def lift(self, first: Slots, second: Slots, scores: Integers) -> tuple[Slots, Slots, Integers]:
        """Map pairs of nodes below to this layer. Returns the group of each side, and the pair's new score.

        A pair across two linked groups takes the link's score. A pair within one group scores at least the cut's
        threshold. Any other keeps its score. Scores are in units of 1 / SCORE_SCALE.
        """
        first, second = self.grouping.groups_of(first), self.grouping.groups_of(second)
        is_linked, link_scores = self.pairs.between(first, second)
        lifted = np.where(first == second, np.maximum(scores, round(self._cut.threshold * SCORE_SCALE)), scores)
        return first, second, np.where(is_linked, link_scores, lifted)

    def _with_neighbours(self, is_touched: Mask, moved: Slots) -> Pausable[Slots]:
        """The groups of the mask, and those that have a pair with one of the `moved` nodes below."""
        for nodes in pieces(moved, _PAIRS_A_PIECE, 1 + self._below.counts(moved)):
            is_touched[self.grouping.groups_of(self._below.others(nodes))] = True
            yield
        return self._profile_index.profiles.by_place(np.flatnonzero(is_touched))

    def _pieces(self, groups: Slots) -> Iterator[Slots]:
        """Cut `groups` into runs with about equally many pairs below."""
        parts = self.grouping.parts(groups)
        return pieces(groups, _PAIRS_A_PIECE, np.add.reduceat(1 + self._below.counts(parts.items), parts.bounds[:-1]))

    def _links_of(self, parts: Ragged) -> Ragged:
        """The LINK rows of each group that has these parts."""
        links, marks = np.empty(self._below.counts(parts.items).sum(), LINK), blank_marks(len(self.grouping.parents))
        bounds = _add_up_links(self._below.view(), self.grouping.parents, parts, marks, links)
        return Ragged(bounds, links[: bounds[-1]])


def unfold(nodes: Slots, groupings: list[LayerGroups]) -> tuple[Ragged, list[Ragged]]:
    """The visitors of each node and, for each grouping from the top down, the parts of the items of the one before."""
    visitors, levels = Ragged(np.arange(len(nodes) + 1), nodes), []
    for grouping in groupings:
        levels.append(parts := grouping.parts(visitors.items))
        visitors = Ragged(parts.bounds[visitors.bounds], parts.items)
    return visitors, levels


@compiled
def _add_up_links(below: ListView, parents: Slots, parts: Ragged, marks: Integers, links: Rows) -> Indices:
    """Write each group's links, and return their bounds. `marks` is a scratch array by group, all zero."""
    bounds, size = np.zeros(len(parts.bounds), np.int64), 0
    for group in range(len(bounds) - 1):
        for part in parts.items[parts.bounds[group] : parts.bounds[group + 1]]:
            for pair in below.heap[below.starts[part] : below.starts[part] + below.sizes[part]]:
                if pair.value < LEAST_SCORE or parents[pair.other] == parents[part]:
                    continue
                other = parents[pair.other] - 1
                if not marks[other]:
                    link, size = links[size], size + 1
                    link.other, link.best, link.total, link.count, marks[other] = other, 0, 0, 0, size
                link = links[marks[other] - 1]
                link.best, link.total, link.count = max(link.best, pair.value), link.total + pair.value, link.count + 1
        for link in links[bounds[group] : size]:
            marks[link.other] = 0
        bounds[group + 1] = size
    return bounds
