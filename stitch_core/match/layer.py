"""A layer: groups of the nodes below it, their pooled profiles, and the links between them.

Layers only feed forward, and each is a function of the one below. So they store nothing, and no order of arrival
can change them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stitch_core.base.arrays import Ragged, distinct, grown, run_bounds
from stitch_core.base.parallel import blank_marks, in_blocks
from stitch_core.base.types import Array
from stitch_core.features.group import GROUP, GROUP_FEATURES, LINK, SCORE_SCALE, describe_context
from stitch_core.features.pair import KIND_TOTALS, TERM, Population, describe, update_kind_totals
from stitch_core.features.tokens import KINDS, TRAITS
from stitch_core.infer.components import components_of
from stitch_core.infer.linkage import Links, link
from stitch_core.match.pooling import pool
from stitch_core.model.model import Cut
from stitch_core.state.index import ABSENT, Index
from stitch_core.state.lists import Lists
from stitch_core.state.pairs import Pairs

LEAST_SCORE = SCORE_SCALE // 1000  # a pair below this is no link for the layer above
_WEAK_SCORE = SCORE_SCALE // 50


class Level(NamedTuple):
    """Visitors or groups of them, and their scored pairs."""

    nodes: Index
    pairs: Pairs  # with a `score` column
    people: Callable[[], Population]
    groups: Callable[[Array], Array]  # nodes as rows of GROUP


class Moves(NamedTuple):
    """Slots of nodes. `changed` has all that are new, or whose profile, pairs or scores are."""

    changed: Array
    removed: Array


def store_scores(pairs: Pairs, slots: Array, probabilities: Array) -> Array:
    """Gives the slots whose score changed."""
    stored, scores = pairs.table.rows["score"], np.rint(probabilities * SCORE_SCALE)
    moved: Array = slots[stored[slots] != scores]
    stored[slots] = scores
    pairs.table.touch(moved)
    return moved


class Layer:
    def __init__(self, below: Level, cut: Cut) -> None:
        self.nodes = Index()  # a group goes by its least visitor
        self.pairs = Pairs([*LINK, ("score", "i4")], self.nodes, self.nodes)
        self.parts = Lists(np.int64)
        self.parents: Array = np.zeros(0, np.int64)  # by node below, its group's slot plus 1
        self.below, self.cut = below, cut
        self._terms = Lists(TERM)
        self._groups: Array = np.zeros(0, GROUP)
        self._traits: Array = np.zeros(0, TRAITS)
        self._kind_totals: Array = np.zeros((0, KINDS), KIND_TOTALS)
        self._marks: Array = np.zeros(0, np.int64)  # by node below; all zero between calls

    @property
    def level(self) -> Level:
        return Level(self.nodes, self.pairs, self._people, lambda slots: self._groups.take(slots))

    def follow(self, below: Moves, score: Callable[[Array], Array]) -> Moves:
        """Regroup, and score what that touched by a function of its features."""
        moves, slots = self.regroup(below)
        moved = self.rescore(slots, in_blocks(lambda block: score(self.describe(block)), slots))
        return Moves(distinct(np.append(moves.changed, moved)), moves.removed)

    def regroup(self, moves: Moves) -> tuple[Moves, Array]:
        """Follow the level below. Gives the moves so far, and the slots of the pairs that need a new score."""
        self.parents, self._marks = (
            grown(self.parents, self.below.nodes.span),
            grown(self._marks, self.below.nodes.span),
        )
        region = self._reach(moves.changed)
        region = region[np.argsort(self.below.nodes.keys[region])]
        dissolved = distinct(self.parents[np.append(region, moves.removed)])
        dissolved = dissolved[dissolved > 0] - 1
        self.parents[moves.removed] = 0
        cut_off = self.pairs.around(dissolved)
        neighbours = self.pairs.ends[cut_off].ravel()
        self.pairs.remove(cut_off)
        self.nodes.remove(dissolved)
        self._terms.clear(dissolved)

        pairs = self.below.pairs.around(region)
        pairs = pairs[self.below.pairs.table.rows["score"][pairs] >= LEAST_SCORE]
        formed = self._form(region, self._cluster(region, pairs))
        joined = self._join(pairs)
        touched = distinct(np.concatenate([formed, neighbours, self.pairs.ends[joined].ravel()]))
        touched = touched[self.nodes.live[touched]]
        slots, rows = self.pairs.around(touched), self.pairs.table.rows
        # Most pairs are weak and gained no profile here. They keep their score, unread.
        idle = (rows["best"][slots] < _WEAK_SCORE) & (self._groups["parts"][self.pairs.ends[slots]] == 1).all(axis=1)
        rows["score"][slots[idle]] = rows["best"][slots[idle]]
        return Moves(touched, dissolved), slots[~idle]

    def describe(self, slots: Array) -> Array:
        ends = self.pairs.ends
        rows = describe(self._people(), ends[slots, 0], ends[slots, 1], len(GROUP_FEATURES))
        near = self.pairs.of_left.view(self.nodes.span)
        describe_context(self.pairs.table.rows, ends, near, self._groups, slots, blank_marks(self.nodes.span), rows)
        return rows

    def rescore(self, slots: Array, scores: Array) -> Array:
        """Store probabilities, and give the ends of the pairs whose score changed."""
        return self.pairs.ends[store_scores(self.pairs, slots, scores)].ravel()

    def lift(self, first: Array, second: Array, scores: Array) -> tuple[Array, Array, Array]:
        """Carry pairs of nodes below, and their scores, to this layer. Within a group, the cut is the least score."""
        first, second = self.parents[first] - 1, self.parents[second] - 1
        slots = self.pairs.between(first, second)
        lifted = np.where(first == second, np.maximum(scores, round(self.cut.threshold * SCORE_SCALE)), scores)
        lifted[slots != ABSENT] = self.pairs.table.rows["score"][slots[slots != ABSENT]]
        return first, second, lifted

    def _people(self) -> Population:
        terms = self._terms.view(self.nodes.span)
        return self.below.people()._replace(terms=terms, traits=self._traits, kind_totals=self._kind_totals)

    def _reach(self, slots: Array) -> Array:
        pairs, least = self.below.pairs, self.cut.threshold * SCORE_SCALE
        reached, front = [slots[:0]], slots
        while len(front):
            reached.append(front)
            self._marks[front] = 1
            near = pairs.of_left.get(front).items
            front = pairs.ends[near[pairs.table.rows["score"][near] >= least]].ravel()
            front = distinct(front[self._marks[front] == 0])
        slots = np.concatenate(reached)
        self._marks[slots] = 0
        return slots

    def _cluster(self, region: Array, pairs: Array) -> Array:
        self._marks[region] = np.arange(len(region)) + 1
        ends = self._marks[self.below.pairs.ends[pairs]] - 1
        self._marks[region] = 0
        inside = (ends >= 0).all(axis=1)
        first, second, scores = ends[inside, 0], ends[inside, 1], self.below.pairs.table.rows["score"][pairs[inside]]
        strong = scores >= self.cut.threshold * SCORE_SCALE
        components = components_of(len(region), first[strong], second[strong])
        own = components[first] == components[second]
        links = Links(first[own], second[own], scores[own].astype(float), np.ones(own.sum(), np.int64), scores[own])
        return link(np.zeros(len(region), np.uint64), components, links, self.cut)

    def _form(self, region: Array, groups: Array) -> Array:
        order = np.argsort(groups, kind="stable")
        parts = Ragged(run_bounds(groups[order]), region[order])
        slots, _ = self.nodes.claim(self.below.nodes.keys[parts.items[parts.bounds[:-1]]])
        span = self.nodes.span
        self._groups, self._traits, self._kind_totals = (
            grown(a, span) for a in (self._groups, self._traits, self._kind_totals)
        )
        self.parts.set(slots, parts)
        self.parents[parts.items] = slots[parts.owners] + 1
        self._groups["parts"][slots] = parts.sizes
        below = self.below.groups(parts.items)
        for column, total in (("visitors", np.add), ("first", np.minimum), ("last", np.maximum)):
            self._groups[column][slots] = total.reduceat(below[column], parts.bounds[:-1])
        self._traits[slots], terms = pool(self.below.people(), parts)
        self._terms.set(slots, terms)
        update_kind_totals(self._people(), slots)
        return slots

    def _join(self, pairs: Array) -> Array:
        """Add up pairs below into links between their groups."""
        ends = np.sort(self.parents[self.below.pairs.ends[pairs]] - 1, axis=1)
        apart = np.flatnonzero(ends[:, 0] != ends[:, 1])
        packed = ends[apart, 0] << 32 | ends[apart, 1]
        order = np.argsort(packed)
        bounds, order = run_bounds(packed[order]), apart[order]
        slots = self.pairs.join(*ends[order[bounds[:-1]]].T)
        scores = self.below.pairs.table.rows["score"][pairs[order]]
        rows = self.pairs.table.rows
        rows["best"][slots] = np.maximum.reduceat(scores, bounds[:-1])
        rows["total"][slots], rows["count"][slots] = np.add.reduceat(scores, bounds[:-1]), np.diff(bounds)
        return slots
