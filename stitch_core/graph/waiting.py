"""Scores from a model that is not in force yet."""

import numpy as np

from stitch_core.base.types import Indices, Predicates, Slots
from stitch_core.graph.relation import Relation
from stitch_core.graph.shard_scores import SHARD_SCORE, best_of_shards
from stitch_core.model.rules import PREDICATES
from stitch_core.state.on_demand import OnDemandTable
from stitch_core.state.table import Patch

_ROW = np.dtype(
    [
        ("first", "u8"),
        ("second", "u8"),
        ("predicates", "u2", (len(PREDICATES),)),
        ("kept", "u2", (len(PREDICATES),)),  # the most that the pair had before the window moved
        ("source", "i4"),  # read from format 1, and not used
        ("shard", "u2"),
    ],
    align=True,
)


class WaitingScores:
    """A row for each pair whose `waits_for` names a generation of the model, under the same key as that pair.

    So a pair that only the coming model has scored has a row among `pairs` too, without any evidence. Through that
    row a rollout finds the score, and an erasure removes it.
    """

    def __init__(self, pairs: Relation) -> None:
        self.table = OnDemandTable(_ROW, item=SHARD_SCORE)
        self._pairs = pairs.table

    def hold(self, pairs: Slots, generation: int, shard: int, latest: Predicates, *, window_moved: bool) -> None:
        """Keep a shard's scores of distinct pairs, in place of any from a model that this one has overtaken."""
        others = pairs[self._pairs.rows["waits_for"][pairs] != generation]
        self.drop(others)
        self._pairs.rows["waits_for"][others] = generation
        self._pairs.touch(others)
        slots, _ = self.table.claim(self._pairs.keys[pairs])
        rows = self.table.rows
        if window_moved:
            rows["kept"][slots] = np.maximum(rows["kept"][slots], rows["predicates"][slots])
        rows["predicates"][slots] = best_of_shards(self.table, "predicates", slots, shard, latest)
        self.table.touch(slots)

    def take(self, pairs: Slots, generation: int) -> tuple[Indices, Patch]:
        """End the wait of these pairs. Returns the positions of those that this generation scored, and their rows."""
        scored = np.flatnonzero((self._pairs.rows["waits_for"][pairs] == generation) & (generation > 0))
        scores = self.table.export(self._pairs.keys[pairs[scored]])
        self.drop(pairs)
        return scored, scores

    def drop_kept(self, pairs: Slots) -> None:
        """Drop what these pairs had before the window moved."""
        pairs = pairs[self._pairs.rows["waits_for"][pairs] != 0]
        if len(pairs):
            slots = self.table.find(self._pairs.keys[pairs])
            self.table.rows["kept"][slots] = 0
            self.table.touch(slots)

    def drop(self, pairs: Slots) -> None:
        pairs = pairs[self._pairs.rows["waits_for"][pairs] != 0]
        if len(pairs):
            self.table.remove(self.table.find(self._pairs.keys[pairs]))
            self._pairs.rows["waits_for"][pairs] = 0
            self._pairs.touch(pairs)
