"""A layer: groups of the nodes below it, their pooled profiles, and the links between them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stitch_core.base.arrays import Ragged, distinct, grown, run_bounds
from stitch_core.base.parallel import blank_marks, in_blocks
from stitch_core.base.types import FeatureRows, Floats, Integers, Rows, Slots
from stitch_core.features.group import GROUP, GROUP_FEATURES, LINK, SCORE_SCALE, describe_links
from stitch_core.features.pair import describe
from stitch_core.features.population import KIND_TOTALS, TERM, Population, update_kind_totals
from stitch_core.features.tokens import KINDS, TRAITS
from stitch_core.infer.components import components_of
from stitch_core.infer.linkage import Links, link
from stitch_core.match.pooling import pool
from stitch_core.model.model import Cut
from stitch_core.state.index import ABSENT, Index
from stitch_core.state.lists import Lists
from stitch_core.state.pairs import Pairs

LEAST_SCORE = SCORE_SCALE // 1000  # a pair below this is ignored by the layer above
_WEAK_SCORE = SCORE_SCALE // 50


class Level(NamedTuple):
    """What a layer reads of the level below it: nodes, which are visitors or groups, and their scored pairs."""

    nodes: Index
    pairs: Pairs  # with a `score` column
    population: Callable[[], Population]
    groups: Callable[[Slots], Rows]  # gives a GROUP row for each node


class Moves(NamedTuple):
    """What changed on one level, as slots of its nodes.

    `changed` has the nodes that are new, or whose profile, pairs or scores changed. `removed` has those that are gone.
    """

    changed: Slots
    removed: Slots


def store_scores(pairs: Pairs, slots: Slots, probabilities: Floats) -> Slots:
    """Store probabilities as the scores of the pairs in `slots`. Returns the slots whose score changed."""
    stored, scores = pairs.table.rows["score"], np.rint(probabilities * SCORE_SCALE)
    moved: Slots = slots[stored[slots] != scores]
    stored[slots] = scores
    pairs.table.touch(moved)
    return moved


class Layer:
    """Joins the surest pairs of the level below into groups, and scores pairs of those groups.

    Two cookies may each say too little to be matched with a third, and enough once their profiles are added up. When
    nodes below change, `follow` brings the layer up to date:

    1. It finds the *region*: the changed nodes, and all nodes connected to them by scores at or above the cut.
    2. It dissolves the groups of the region, and clusters its nodes again by mean linkage. A node that joins no other
       is a group of one.
    3. It pools each new group's profile, and adds up the pairs below into one link for each pair of groups.
    4. It scores all links of the new groups and of the groups linked to them, since a link's features depend on the
       other links of both its ends.

    Afterwards every node below is a part of exactly one group, and the layer is the same as if it had been built from
    the level below in one go. Nothing flows back down. So a layer is never stored, and the order in which profiles
    arrive cannot change it.
    """

    def __init__(self, below: Level, cut: Cut) -> None:
        self.nodes = Index()  # a group's key is the lowest key of its visitors
        self.pairs = Pairs([*LINK, ("score", "i4")], self.nodes, self.nodes)
        self.parts = Lists(np.int64)  # by group, its nodes below
        self.parents: Slots = np.zeros(0, np.int64)  # by node below, its group's slot plus 1
        self.below, self.cut = below, cut
        self._terms = Lists(TERM)
        self._groups: Rows = np.zeros(0, GROUP)
        self._traits: Rows = np.zeros(0, TRAITS)
        self._kind_totals: Rows = np.zeros((0, KINDS), KIND_TOTALS)
        self._marks: Integers = np.zeros(0, np.int64)  # by node below; all zero between calls

    @property
    def level(self) -> Level:
        """This layer, as the next one reads it."""
        return Level(self.nodes, self.pairs, self._population, lambda slots: self._groups.take(slots))

    def follow(self, below: Moves, score: Callable[[FeatureRows], Floats]) -> Moves:
        """Apply the changes `below`, and return this layer's. `score` turns GROUP_FEATURES into probabilities."""
        moves, slots = self.regroup(below)
        moved = self.rescore(slots, in_blocks(lambda block: score(self.describe(block)), slots))
        return Moves(distinct(np.append(moves.changed, moved)), moves.removed)

    def regroup(self, moves: Moves) -> tuple[Moves, Slots]:
        """Steps 1 to 3. Returns this layer's changes so far, and the slots of the links that need a new score."""
        self.parents = grown(self.parents, self.below.nodes.span)
        self._marks = grown(self._marks, self.below.nodes.span)
        region = self._region(moves.changed)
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
        formed = self._form_groups(region, self._cluster(region, pairs))
        joined = self._link_groups(pairs)
        touched = distinct(np.concatenate([formed, neighbours, self.pairs.ends[joined].ravel()]))
        touched = touched[self.nodes.live[touched]]
        slots, rows = self.pairs.around(touched), self.pairs.table.rows
        # Most links are weak and between groups of one part, so pooling adds nothing. They keep the score from below.
        idle = (rows["best"][slots] < _WEAK_SCORE) & (self._groups["parts"][self.pairs.ends[slots]] == 1).all(axis=1)
        rows["score"][slots[idle]] = rows["best"][slots[idle]]
        return Moves(touched, dissolved), slots[~idle]

    def describe(self, slots: Slots) -> FeatureRows:
        """The GROUP_FEATURES of the links in `slots`."""
        ends = self.pairs.ends
        rows = describe(self._population(), ends[slots, 0], ends[slots, 1], len(GROUP_FEATURES))
        links_of = self.pairs.of_left.view(self.nodes.span)
        describe_links(self.pairs.table.rows, ends, links_of, self._groups, slots, blank_marks(self.nodes.span), rows)
        return rows

    def rescore(self, slots: Slots, scores: Floats) -> Slots:
        """Store the links' probabilities. Returns the groups at the ends of the links whose score changed."""
        return self.pairs.ends[store_scores(self.pairs, slots, scores)].ravel()

    def lift(self, first: Slots, second: Slots, scores: Integers) -> tuple[Slots, Slots, Integers]:
        """Map pairs of nodes below to this layer. Returns the group of each side, and the pair's new score.

        A pair across two linked groups takes the link's score. A pair within one group scores at least the cut's
        threshold. Any other keeps its score. Scores are in units of 1 / SCORE_SCALE.
        """
        first, second = self.parents[first] - 1, self.parents[second] - 1
        slots = self.pairs.between(first, second)
        lifted = np.where(first == second, np.maximum(scores, round(self.cut.threshold * SCORE_SCALE)), scores)
        lifted[slots != ABSENT] = self.pairs.table.rows["score"][slots[slots != ABSENT]]
        return first, second, lifted

    def _population(self) -> Population:
        terms = self._terms.view(self.nodes.span)
        return self.below.population()._replace(terms=terms, traits=self._traits, kind_totals=self._kind_totals)

    def _region(self, slots: Slots) -> Slots:
        """The nodes below that `slots` are connected to by scores at or above the cut, including `slots`."""
        pairs, least = self.below.pairs, self.cut.threshold * SCORE_SCALE
        reached, front = [slots[:0]], slots
        while len(front):
            reached.append(front)
            self._marks[front] = 1
            adjacent = pairs.of_left.get(front).items
            front = pairs.ends[adjacent[pairs.table.rows["score"][adjacent] >= least]].ravel()
            front = distinct(front[self._marks[front] == 0])
        slots = np.concatenate(reached)
        self._marks[slots] = 0
        return slots

    def _cluster(self, region: Slots, pairs: Slots) -> Integers:
        """A label for each node of the region, equal within a group. `pairs` are the pairs below that touch it."""
        self._marks[region] = np.arange(len(region)) + 1
        ends = self._marks[self.below.pairs.ends[pairs]] - 1
        self._marks[region] = 0
        inside = (ends >= 0).all(axis=1)
        first, second, scores = ends[inside, 0], ends[inside, 1], self.below.pairs.table.rows["score"][pairs[inside]]
        strong = scores >= self.cut.threshold * SCORE_SCALE
        components = components_of(len(region), first[strong], second[strong])
        same_component = components[first] == components[second]
        links = Links(
            first[same_component],
            second[same_component],
            scores[same_component].astype(float),
            np.ones(same_component.sum(), np.int64),
            scores[same_component],
        )
        return link(np.zeros(len(region), np.uint64), components, links, self.cut)

    def _form_groups(self, region: Slots, groups: Integers) -> Slots:
        """Create a group, with its pooled profile, for each label in `groups`. Returns the groups' slots."""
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
        self._traits[slots], terms = pool(self.below.population(), parts)
        self._terms.set(slots, terms)
        update_kind_totals(self._population(), slots)
        return slots

    def _link_groups(self, pairs: Slots) -> Slots:
        """Add up pairs below into links between their groups. Returns the links' slots."""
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
