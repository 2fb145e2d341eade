"""Finds the part of the graph that a change can reach, and solves it again."""

from typing import NamedTuple

import numpy as np

from stitch_core.base.arrays import distinct
from stitch_core.base.types import Floats, Mask, Slots
from stitch_core.graph.evidence import PairEvidence, in_force
from stitch_core.graph.people import People
from stitch_core.graph.revisions import Revisions
from stitch_core.graph.scored_pairs import has_evidence
from stitch_core.graph.verdicts import Verdicts
from stitch_core.infer.groups import Grouping, infer_groups
from stitch_core.model.rules import PREDICATE_SCALE
from stitch_core.state.index import ABSENT, Index


class Region(NamedTuple):
    """A solved part of the graph, made of whole components. Its visitors are *nodes*, numbered in order of key."""

    slots: Slots  # by node, its visitor
    grouping: Grouping
    similarities: Floats  # by node, the highest value of each predicate among its pairs within its group
    links: Slots  # the slots of the pairs within groups
    tied: Mask  # by node, whether an operator's link holds it


class Regions:
    """Runs inference on no more of the graph than a change can affect.

    Inference never crosses a component of strong pairs, so a region gets the groups that the whole graph would give.
    """

    def __init__(self, people: People, evidence: PairEvidence, verdicts: Verdicts, revisions: Revisions) -> None:
        self._people, self._evidence, self._verdicts, self._revisions = people, evidence, verdicts, revisions

    def solve(self, changed: Slots) -> Region:
        """Group the `changed` visitors and all that they reach."""
        visitors, pairs = self._people.visitors, self._evidence.pairs
        slots = self.reach(changed)
        slots = slots[np.argsort(visitors.keys[slots])]
        edges, ends = pairs.among(slots, self._people.linkable(slots))
        rows = pairs.table.rows.take(edges)
        scored = has_evidence(rows)
        edges, first, second, predicates = edges[scored], ends[scored, 0], ends[scored, 1], in_force(rows)[scored]
        accounts, bonds = visitors.rows["account"][slots], self._verdicts.bonds(slots)
        grouping = infer_groups(accounts, first, second, predicates, self._evidence.model, bonds)
        tied = np.bincount(bonds.heads)[bonds.heads] > 1 if bonds else np.zeros(len(slots), np.bool_)

        within = grouping.groups[first] == grouping.groups[second]
        similarities = np.zeros((predicates.shape[1], len(slots)), predicates.dtype)
        for best, values in zip(similarities, predicates[within].T, strict=True):
            np.maximum.at(best, first[within], values)
            np.maximum.at(best, second[within], values)
        return Region(slots, grouping, similarities.T / PREDICATE_SCALE, edges[within], tied)

    def whole_identities(self, slots: Slots) -> Slots:
        """All that these visitors reach, with every member of each identity that any of those is in or may enter.

        Such a part can be published before the rest, even where changes have just cut its identities apart.
        """
        people = self._people
        while True:
            slots = self.reach(slots)
            rows = people.visitors.rows.take(slots)
            accounts = people.accounts.find(rows["account"][rows["account"] != 0])
            numbers = distinct(np.append(rows["identity"], people.accounts.rows["identity"][accounts]))
            members = np.union1d(slots, people.visitors.find(people.identities.members(numbers)))
            if len(members) == len(slots):
                return members
            slots = members

    def reach(self, slots: Slots) -> Slots:
        """These visitors, and all that a chain of strong pairs, machines, logins and operators' links joins to them.

        It brings their stale pairs up to date, and then also follows those that were strong before. The caller must see
        that all the visitors are solved again if `Revisions` are pending.
        """
        reached, front, visitors = Index(), distinct(slots), self._people.visitors
        while len(front):
            reached.claim(visitors.keys[front])
            joined_before = self._revisions.apply(front)
            edges, partners = self._evidence.pairs.outward(front, reached)
            strong = visitors.find(partners[self._evidence.is_strong(edges)])
            front = np.concatenate([joined_before, strong, self._people.peers(front), self._verdicts.partners(front)])
            front = distinct(front[reached.find(visitors.keys[front]) == ABSENT])
        return visitors.find(reached.keys[: reached.span])
