"""Scores the pairs of one shard's profiles. All that it holds is in memory, and follows from those profiles."""

from collections.abc import Generator
from functools import partial
from typing import NamedTuple

import numpy as np

from stitch_core.base.arrays import distinct, grown, joined, whole
from stitch_core.base.parallel import in_blocks
from stitch_core.base.types import Keys, Mask, Predicates, Rows, Slots
from stitch_core.features.group import GROUP_FEATURES
from stitch_core.features.tokens import Kind
from stitch_core.match.block import Blocker
from stitch_core.match.neighbours import Neighbours
from stitch_core.match.profile_index import ProfileIndex
from stitch_core.match.score import MEASURED, Scorer, predicates_that_matter
from stitch_core.match.stack import Stack
from stitch_core.model.forest import predict, prepare
from stitch_core.model.model import Model
from stitch_core.model.rules import PREDICATES
from stitch_core.state.pairs import Pairs


class PairChanges(NamedTuple):
    """Distinct pairs of visitors, the lower key first. Predicates are all 0 for a pair that does not matter."""

    first: Keys
    second: Keys
    old: Predicates
    new: Predicates


class ShardScorer:
    """The caller puts profiles into `index`, asks `refresh` which are *stale*, and has `score` bring those up to date.

    The two are generators, which yield wherever the caller may pause. Nothing may be put until they have returned.
    """

    def __init__(self, model: Model, kinds: set[Kind]) -> None:
        """Tokens of these `kinds` are indexed."""
        self.index = index = ProfileIndex(kinds, totals_everyone=model.format == 1)
        self._model, self._scorer = model, Scorer(model)
        self._neighbours = Neighbours(index, model.neighbours)
        self._blocker = Blocker(index, model.caps, model.reach, self._neighbours)
        self._stack = Stack(index, layered=bool(model.layers))
        self._layers = [(self._stack.add(layer.cut), prepare(layer.forest, GROUP_FEATURES)) for layer in model.layers]
        # A cache, by the slot of a scored pair plus 1. So a pair that is ABSENT reads row 0, which is never measured.
        self._measured: Rows = np.zeros(0, MEASURED)
        self._mattering = Pairs([("predicates", "u2", (len(PREDICATES),))], index.profiles, index.profiles)

    def refresh(self) -> Generator[None, None, Slots]:
        """Index what was put, and recount the crowds. Returns all profiles whose features may have changed."""
        yield
        return self.index.refresh()

    def has_pairs(self, slots: Slots) -> Mask:
        """By profile, whether it is in a pair that matters."""
        has_any: Mask = self._mattering.of_left.view(self.index.profiles.span).sizes[slots] > 0
        return has_any

    def score(self, stale: Slots) -> Generator[None, None, PairChanges]:
        """Block and score these profiles, and let the layers revise the scores. Returns the pairs that changed.

        `stale` must have every profile that was put since the last call. Other stale ones may wait for a later call.
        """
        stale = self._neighbours.follow(stale)
        first, second, measured = yield from self._score_candidates(stale)
        moves, slots = self._stack.rescore(stale, first, second, measured["score"])
        base, removed = self._stack.base.pairs, moves.removed
        self._measured = grown(self._measured, base.table.span + 1)
        whole(self._measured)[slots + 1] = whole(measured)
        for layer, trees in self._layers:
            yield
            moves = layer.follow(moves, partial(predict, trees))
        yield
        visitors = distinct(np.append(self._stack.visitors(moves.changed).items, stale))
        first, second, scores = self._stack.pairs(moves.changed, hopeless_too=self._scorer.overruled)
        known = self._measured.take(base.between(first, second) + 1)
        changes = self._record(visitors, *predicates_that_matter(self._model, self.index, first, second, scores, known))
        self.index.profiles.remove(removed)
        return changes

    def _score_candidates(self, stale: Slots) -> Generator[None, None, tuple[Slots, Slots, Rows]]:
        """Returns the two sides of the candidate pairs that are worth keeping, and a MEASURED row for each."""
        found = [(stale[:0], stale[:0], np.zeros(0, MEASURED))]
        for a, b in self._blocker.candidates(stale):
            rows = in_blocks(partial(self._scorer.hopeful_scores, self.index, self._stack.least_score), a, b)
            hopeful = np.flatnonzero(rows["score"] >= 0)
            found.append((a[hopeful], b[hopeful], rows.take(hopeful)))
            yield
        first, second, rows = map(joined, zip(*found, strict=True))
        return first, second, rows

    def _record(self, visitors: Slots, first: Slots, second: Slots, predicates: Predicates) -> PairChanges:
        """Record these as all the pairs of `visitors` that matter, and return the difference from the last record."""
        table, before = self._mattering.table, self._mattering.around(visitors)
        slots = self._mattering.join(first, second)
        differs = (table.rows["predicates"][slots] != predicates).any(axis=1)
        gone = before[~np.isin(before, slots, kind="table")]
        old = table.rows.take(np.append(slots[differs], gone))
        new = np.vstack([predicates[differs], np.zeros((len(gone), len(PREDICATES)), np.uint16)])
        table.rows["predicates"][slots] = predicates
        self._mattering.remove(gone)
        return PairChanges(old["first"].copy(), old["second"].copy(), old["predicates"].copy(), new)
