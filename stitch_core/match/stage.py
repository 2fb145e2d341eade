"""Keeps the graph told of the present predicates of every pair that can matter."""

from dataclasses import replace

import numpy as np

from stitch_core.arrays import Array
from stitch_core.match.block import Directory
from stitch_core.match.score import Scorer, kinds_used
from stitch_core.messages import Message, Profiles, Scores, Sightings
from stitch_core.model import Model
from stitch_core.rules import PREDICATES
from stitch_core.state.index import ABSENT
from stitch_core.state.pairs import Pairs
from stitch_core.state.table import Table

_ROWS_A_BLOCK = 2048  # their features fit in the processor's cache


class MatchStage:
    """Every partition holds all profiles, and scores its own share of the pairs.

    A score therefore never meets a crowd that lags behind its profiles, which would make a carrier's address look
    like a home's for a moment.
    """

    def __init__(self, model: Model, partition: int = 0, partitions: int = 1) -> None:
        self._partition, self._partitions = partition, partitions
        self._scorer = Scorer(model)
        self._directory = Directory(model.caps, kinds_used(model))
        profiles = self._directory.profiles
        self._told = Pairs([("predicates", "u2", (len(PREDICATES),))], profiles, profiles)

    @property
    def tables(self) -> dict[str, Table]:
        return {"profiles": self._directory.profiles, "peaks": self._directory.peaks, "pairs": self._told.table}

    def restore(self) -> None:
        self._directory.restore()
        self._told.restore()

    def step(self, messages: list[Message]) -> list[Message]:
        outputs: list[Message] = []
        by_expiry = False
        for message in messages:
            if isinstance(message, Sightings):
                # The graph must keep a score before it hears the refusal that drops what was kept.
                if by_expiry:
                    outputs += self._rescore(by_expiry=True)
                    by_expiry = False
                outputs.append(replace(message, source=self._partition))
            elif isinstance(message, Profiles):
                # What expiry does to a score is told apart from what clicks do, so the graph can leave it out.
                if message.by_expiry != by_expiry:
                    outputs += self._rescore(by_expiry=by_expiry)
                    by_expiry = message.by_expiry
                self._directory.put(message.visitors, message.traits, message.tokens, by_expiry=by_expiry)
        return outputs + self._rescore(by_expiry=by_expiry)

    def _rescore(self, *, by_expiry: bool) -> list[Message]:
        stale = self._directory.refresh()
        if not len(stale):
            return []
        table, before = self._told.table, self._told.around(stale)
        first, second, predicates = self._score(stale, only_told=by_expiry)
        slots, _ = self._told.claim(first, second)
        changed = (table.rows["predicates"][slots] != predicates).any(axis=1)
        table.rows["predicates"][slots] = predicates
        table.touch(slots[changed])

        gone = np.setdiff1d(before, slots, assume_unique=True)
        table.rows["predicates"][gone] = 0
        said = table.rows.take(np.concatenate([slots[changed], gone]))
        self._told.remove(gone)
        self._directory.drop_empty(stale)
        columns = (said[column].copy() for column in ("first", "second", "predicates"))
        return [Scores(*columns, by_expiry=by_expiry)] if len(said) else []

    def _score(self, stale: Array, *, only_told: bool) -> tuple[Array, Array, Array]:
        """The visitors and predicates of this partition's pairs that matter, among those of the stale profiles."""
        keys = self._directory.profiles.keys
        found = [(keys[:0], keys[:0], np.zeros((0, len(PREDICATES)), np.uint16))]
        for a, b in self._directory.candidates(stale):
            if self._partitions > 1:
                own = (keys[a] ^ keys[b]) % self._partitions == self._partition
                a, b = a[own], b[own]
            if only_told:
                told = self._told.find(*_ordered(keys[a], keys[b])) != ABSENT
                a, b = a[told], b[told]
            for start in range(0, len(a), _ROWS_A_BLOCK):
                left, right = a[start : start + _ROWS_A_BLOCK], b[start : start + _ROWS_A_BLOCK]
                kept, predicates = self._scorer.score(self._directory.describe(left, right))
                found.append((*_ordered(keys[left[kept]], keys[right[kept]]), predicates))
        first, second, predicates = (np.concatenate(column) for column in zip(*found, strict=True))
        return first, second, predicates


def _ordered(a: Array, b: Array) -> tuple[Array, Array]:
    return np.minimum(a, b), np.maximum(a, b)
