"""The table of scored pairs."""

import numpy as np

from stitch_core.base.types import Keys, Mask, Rows, Slots
from stitch_core.graph.relation import Columns, Relation
from stitch_core.graph.shard_scores import SHARD_SCORE
from stitch_core.model.rules import PREDICATES
from stitch_core.state.key_lists import KeyLists

_COLUMNS: Columns = [
    *((name, "u2", (len(PREDICATES),)) for name in ("latest", "kept", "baseline")),  # see `PairEvidence`
    ("kept_by", "u4"),  # the model that gave the kept score
    ("moved", "u4"),  # marks the last `WindowMoved` that named the pair
    ("revision", "u4"),  # the last of the `Revisions` that the row has been through
    ("waits_for", "u4"),  # see `WaitingScores`
    ("shard", "u2"),
]


class ScoredPairs(Relation):
    """A pair that is added belongs to the present `revision`."""

    def __init__(self, partners: KeyLists) -> None:
        super().__init__(_COLUMNS, partners, partners, item=SHARD_SCORE)
        self.revision = 0

    def claim(self, first: Keys, second: Keys) -> tuple[Slots, Mask]:
        slots, added = super().claim(first, second)
        self.table.rows["revision"][slots[added]] = self.revision
        return slots, added

    def commit(self, slots: Slots) -> None:
        """Mark distinct pairs as changed, and remove those that have nothing left, unless a score is waiting.

        A baseline alone keeps a row. Otherwise it would matter whether a score had been 0 for a moment.
        """
        self.table.touch(slots)
        rows = self.table.rows.take(slots)
        empty = slots[~has_evidence(rows) & ~rows["baseline"].any(axis=1)]
        is_waiting = self.table.rows["waits_for"][empty] != 0
        for column in ("kept_by", "moved"):
            self.table.rows[column][empty[is_waiting]] = 0
        self.remove(empty[~is_waiting])


def has_evidence(rows: Rows) -> Mask:
    """By row of the table. A pair without any counts as not scored at all."""
    return np.asarray((rows["latest"] | rows["kept"]).any(axis=1))
