"""Finds the part of the graph that a change can reach, and solves it again."""

from typing import NamedTuple

import numpy as np

from stitch_core.base.arrays import distinct, grown
from stitch_core.base.types import Floats, Indices, Mask, Slots
from stitch_core.graph.evidence import PairEvidence
from stitch_core.graph.people import People
from stitch_core.graph.verdicts import Verdicts
from stitch_core.infer.groups import Grouping, infer_groups, strong_truth
from stitch_core.infer.machines import same_machine
from stitch_core.model.rules import PREDICATE_SCALE
from stitch_core.model.truth import pair_truth


class Region(NamedTuple):
    """A solved part of the graph, made of whole components. Its visitors are *nodes*, numbered in order of key."""

    slots: Slots  # by node, its visitor
    grouping: Grouping
    similarities: Floats  # by node, the highest value of each predicate among its pairs within its group
    links: Slots  # the slots of the pairs within groups
    tied: Mask  # by node, whether an operator's link holds it


class Regions:
    """Runs inference on no more of the graph than a change can affect. It changes no table.

    Inference never crosses a component of strong pairs, so a region gets the groups that the whole graph would give.
    """

    def __init__(self, people: People, evidence: PairEvidence, verdicts: Verdicts) -> None:
        self._people, self._evidence, self._verdicts = people, evidence, verdicts
        self._nodes: Indices = np.zeros(0, np.int64)  # by visitor, its node plus 1; all zero between calls

    def solve(self, changed: Slots) -> Region:
        """Group the `changed` visitors and all that they reach."""
        visitors, pairs = self._people.visitors, self._evidence.pairs
        slots = self.reach(changed)
        slots = slots[np.argsort(visitors.keys[slots])]
        linkable = np.flatnonzero(self._people.linkable(slots))
        self._nodes[slots[linkable]] = linkable + 1
        edges = pairs.around(slots)
        ends = self._nodes[pairs.ends[edges]] - 1
        self._nodes[slots] = 0
        inside = (ends >= 0).all(axis=1)
        first, second, predicates = ends[inside, 0], ends[inside, 1], self._evidence.predicates(edges[inside])
        accounts, bonds = visitors.rows["account"][slots], self._verdicts.bonds(slots)
        grouping = infer_groups(accounts, first, second, predicates, self._evidence.model, bonds)
        tied = np.bincount(bonds.heads)[bonds.heads] > 1 if bonds else np.zeros(len(slots), np.bool_)

        within = grouping.groups[first] == grouping.groups[second]
        similarities = np.zeros((predicates.shape[1], len(slots)), predicates.dtype)
        for best, values in zip(similarities, predicates[within].T, strict=True):
            np.maximum.at(best, first[within], values)
            np.maximum.at(best, second[within], values)
        return Region(slots, grouping, similarities.T / PREDICATE_SCALE, edges[inside][within], tied)

    def reach(self, slots: Slots) -> Slots:
        """These visitors, and all that a chain of strong pairs, machines, logins and operators' links joins to them."""
        self._nodes = grown(self._nodes, self._people.visitors.span)
        reached, front, pairs = [slots[:0]], distinct(slots), self._evidence.pairs
        while len(front):
            reached.append(front)
            self._nodes[front] = 1
            edges = pairs.around(front)
            edges = edges[(self._nodes[pairs.ends[edges]] == 0).any(axis=1)]
            predicates, model = self._evidence.predicates(edges), self._evidence.model
            strong = edges[(pair_truth(model, predicates) >= strong_truth(model)) | same_machine(predicates)]
            front = np.append(pairs.ends[strong], self._people.peers(front))
            if len(self._verdicts.pairs.table):
                front = np.append(front, self._verdicts.partners(reached[-1]))
            front = distinct(front[self._nodes[front] == 0])
        slots = np.concatenate(reached)
        self._nodes[slots] = 0
        return slots
