"""The graph's memory of scored pairs, in which expiry alone changes nothing."""

import numpy as np

from stitch_core.arrays import Array
from stitch_core.infer.solver import unaided_truth
from stitch_core.messages import Scores
from stitch_core.model import Model
from stitch_core.rules import PREDICATES, ground
from stitch_core.state.index import ABSENT
from stitch_core.state.pairs import Pairs
from stitch_core.state.table import Table

_VECTOR = (len(PREDICATES),)


class PairEvidence:
    """A pair has its `latest` predicates and, once a day has left the window, those `kept` from just before and the
    `baseline` from just after. New clicks then move the kept values by as much as they move the latest ones."""

    def __init__(self, visitors: Table, model: Model) -> None:
        columns = [("latest", "u2", _VECTOR), ("kept", "u2", _VECTOR), ("baseline", "u2", _VECTOR)]
        self.pairs = Pairs([*columns], visitors, visitors)
        self._visitors, self._model = visitors, model

    def predicates(self, slots: Array) -> Array:
        rows = self.pairs.table.rows.take(slots)
        latest, kept, fall = rows["latest"], rows["kept"], rows["baseline"].astype(np.int32) - rows["latest"]
        values: Array = np.where(fall < 0, np.maximum(kept, latest), np.maximum(kept - fall, 0))
        return values.astype(np.uint16)

    def truth(self, slots: Array) -> Array:
        return unaided_truth(ground(self._model.rules, self.predicates(slots)), self._model.rules.prior)

    def update(self, scores: Scores) -> Array:
        """Gives the slots of the visitors whose evidence changed."""
        known = (self._visitors.find(scores.first) != ABSENT) & (self._visitors.find(scores.second) != ABSENT)
        slots, _ = self.pairs.claim(scores.first[known], scores.second[known])
        rows = self.pairs.table.rows
        if scores.by_expiry:
            rows["kept"][slots], rows["baseline"][slots] = self.predicates(slots), scores.predicates[known]
        rows["latest"][slots] = scores.predicates[known]
        moved = self.pairs.ends[slots[:0] if scores.by_expiry else slots].ravel()
        self._commit(slots)
        return moved

    def forget_kept(self, visitors: Array) -> Array:
        """Drop what was kept of these visitors' expired clicks. Gives the slots of them and their partners."""
        slots, rows = self.pairs.around(visitors), self.pairs.table.rows
        rows["kept"][slots] = rows["baseline"][slots] = 0
        moved = self.pairs.ends[slots].ravel()
        self._commit(slots)
        return moved

    def hold_together(self, members: Array, leaving: Array) -> None:
        """Give the rest of an identity the strength of its links, before the visitors that bridged it are erased."""
        slots = self.pairs.around(members)
        slots = slots[np.isin(self.pairs.ends[slots], members).all(axis=1)]
        slots = slots[self.truth(slots) >= self._model.cut.threshold]
        staying = members[~np.isin(members, leaving)]
        if not len(slots) or len(staying) < 2:
            return
        strength = self.predicates(slots).max(axis=0)
        staying = staying[np.argsort(self._visitors.keys[staying])]
        first, second = (staying[side] for side in np.triu_indices(len(staying), 1))
        accounts = self._visitors.rows["account"]
        guessed = (accounts[first] == 0) | (accounts[second] == 0)
        slots, _ = self.pairs.claim(self._visitors.keys[first[guessed]], self._visitors.keys[second[guessed]])
        rows = self.pairs.table.rows
        rows["kept"][slots], rows["baseline"][slots] = strength, rows["latest"][slots]
        self._commit(slots)

    def suspend(self, slots: Array) -> None:
        """These pairs count for nothing until new clicks raise them."""
        rows = self.pairs.table.rows
        rows["kept"][slots], rows["baseline"][slots] = 0, rows["latest"][slots]
        self._commit(slots)

    def erase(self, visitors: Array) -> None:
        self.pairs.remove(self.pairs.around(visitors))

    def _commit(self, slots: Array) -> None:
        self.pairs.table.touch(slots)
        rows = self.pairs.table.rows.take(slots)
        self.pairs.remove(slots[~(rows["latest"].any(axis=1) | rows["kept"].any(axis=1))])
