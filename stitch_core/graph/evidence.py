"""The graph's memory of scored pairs, in which expiry alone changes nothing."""

import numpy as np

from stitch_core.arrays import Array
from stitch_core.match.score import own_truth
from stitch_core.messages import Judge, Scores
from stitch_core.model import Model
from stitch_core.rules import BUILT_IN, PREDICATE_SCALE, PREDICATES
from stitch_core.state.pairs import Pairs
from stitch_core.state.table import Table

_VECTOR = (len(PREDICATES),)
_SCORE = PREDICATES.index("Score")
_LEARNED = ("Score", "SimEmbed")  # the predicates whose meaning depends on the model
_MARGIN = 0.02  # a difference in truth value that does not matter


class PairEvidence:
    """A pair has its `latest` predicates and, once a day has left the window, those `kept` from just before and the
    `baseline` from just after. New clicks then move the kept values by as much as they move the latest ones."""

    def __init__(self, visitors: Table, judge: Judge) -> None:
        columns = [("latest", "u2", _VECTOR), ("kept", "u2", _VECTOR), ("baseline", "u2", _VECTOR)]
        self.pairs = Pairs([*columns, ("kept_by", "u4")], visitors, visitors)  # the model that gave the kept score
        self._visitors, self.judge = visitors, judge

    def predicates(self, slots: Array) -> Array:
        return in_force(self.pairs.table.rows.take(slots))

    def truth(self, slots: Array) -> Array:
        return own_truth(self.judge.model, self.predicates(slots))

    def update(self, scores: Scores) -> Array:
        """Gives the slots of the visitors whose evidence changed, in what the rules read of it."""
        known = self._visitors.has(scores.first) & self._visitors.has(scores.second)
        slots, added = self.pairs.claim(scores.first[known], scores.second[known])
        rows, before, latest = self.pairs.table.rows, self.predicates(slots), scores.predicates[known]
        if scores.by_expiry:
            self._keep(slots, before, latest)
        rows["latest"][slots] = latest
        differs = (self.predicates(slots) != before)[:, self.judge.model.rules.columns].any(axis=1)
        changed = slots[:0] if scores.by_expiry else slots[differs | added | ~latest.any(axis=1)]
        moved = self.pairs.ends[changed].ravel()
        self._commit(slots)
        return moved

    def adopt(self, judge: Judge, scores: Scores) -> None:
        """Replace all scores with a new model's.

        That model cannot see the clicks that left the window, so a pair that they strengthened keeps its standing
        against the threshold. A model without rules, which is logins-only, keeps nothing.
        """
        slots = self.pairs.table.slots()
        held = slots[self._rests_on_expired(slots) & bool(judge.model.rules.evidence)]
        carried = self._carried(held, judge.model)
        for column in ("latest", "kept", "baseline"):
            self.pairs.table.rows[column][slots] = 0
        self.judge = judge
        scored, _ = self.pairs.claim(scores.first, scores.second)
        self.pairs.table.rows["latest"][scored] = scores.predicates
        rows = self.pairs.table.rows
        rows["kept"][held] = carried
        self._keep(held, np.maximum(carried, rows["latest"][held]), rows["latest"][held])
        self._commit(self.pairs.table.slots())

    def take_back(self, fingerprint: str) -> Array:
        """Drop what was kept of one model's scores. Gives the slots of both ends of each such pair."""
        slots, rows = self.pairs.table.slots(), self.pairs.table.rows
        return self._drop_kept(
            slots[(rows["kept_by"][slots] == int(fingerprint, 16)) & rows["kept"][slots].any(axis=1)]
        )

    def forget_kept(self, visitors: Array) -> Array:
        """Drop what was kept of these visitors' expired clicks. Gives the slots of them and their partners."""
        return self._drop_kept(self.pairs.around(visitors))

    def _drop_kept(self, slots: Array) -> Array:
        rows = self.pairs.table.rows
        rows["kept"][slots] = rows["baseline"][slots] = 0
        moved = self.pairs.ends[slots].ravel()
        self._commit(slots)
        return moved

    def hold_together(self, members: Array, leaving: Array) -> None:
        """Give the rest of an identity the strength of its links, before the visitors that bridged it are erased."""
        slots = self.pairs.around(members)
        slots = slots[np.isin(self.pairs.ends[slots], members).all(axis=1)]
        slots = slots[self.truth(slots) >= self.judge.model.cut.threshold]
        staying = members[~np.isin(members, leaving)]
        if not len(slots) or len(staying) < 2:
            return
        self._keep(slots, self.predicates(slots), self.pairs.table.rows["latest"][slots])
        self.pairs.table.touch(slots)
        strength = self.predicates(slots).max(axis=0)
        author = self.pairs.table.rows["kept_by"][
            slots[np.lexsort((self.pairs.table.keys[slots], self.truth(slots)))[-1]]
        ]
        staying = staying[np.argsort(self._visitors.keys[staying])]
        first, second = (staying[side] for side in np.triu_indices(len(staying), 1))
        accounts = self._visitors.rows["account"]
        guessed = (accounts[first] == 0) | (accounts[second] == 0)
        slots, _ = self.pairs.claim(self._visitors.keys[first[guessed]], self._visitors.keys[second[guessed]])
        rows = self.pairs.table.rows
        rows["kept"][slots], rows["baseline"][slots] = strength, rows["latest"][slots]
        rows["kept_by"][slots] = author
        self._commit(slots)

    def suspend(self, slots: Array) -> None:
        """These pairs count for nothing until new clicks raise them."""
        rows = self.pairs.table.rows
        rows["kept"][slots], rows["baseline"][slots] = 0, rows["latest"][slots]
        self._commit(slots)

    def erase(self, visitors: Array) -> None:
        self.pairs.remove(self.pairs.around(visitors))

    def _keep(self, slots: Array, values: Array, baseline: Array) -> None:
        rows = self.pairs.table.rows
        raised = (values[:, _SCORE] > rows["kept"][slots, _SCORE]) | ~rows["kept"][slots].any(axis=1)
        rows["kept_by"][slots[raised]] = int(self.judge.fingerprint, 16)
        rows["kept"][slots], rows["baseline"][slots] = values, baseline

    def _rests_on_expired(self, slots: Array) -> Array:
        rows, model = self.pairs.table.rows.take(slots), self.judge.model
        kept, baseline = own_truth(model, rows["kept"]), own_truth(model, rows["baseline"])
        decisive = (kept >= model.cut.threshold) & (baseline < model.cut.threshold)
        return (kept > baseline + _MARGIN) | decisive

    def _carried(self, slots: Array, new: Model) -> Array:
        """The pairs' kept predicates, with the score that stands to the new threshold as theirs does to the old."""
        old, values = self.judge.model, np.minimum(self.predicates(slots), self.pairs.table.rows["kept"][slots])
        wanted = own_truth(old, values) * new.cut.threshold / old.cut.threshold
        first, second = self._visitors.rows["identity"][self.pairs.ends[slots]].T
        linked = (first == second) & (first != 0) & (wanted >= new.cut.threshold)
        wanted[linked] = np.maximum(wanted[linked], new.cut.threshold + _MARGIN)
        spare, values[:, len(BUILT_IN) :] = dict(zip(old.rules.own, values.T[len(BUILT_IN) :].copy(), strict=False)), 0
        for column, own in enumerate(new.rules.own, len(BUILT_IN)):
            values[:, column] = spare.get(own, 0)
        if not (learned := [PREDICATES.index(name) for name in _LEARNED if name in new.rules.predicates]):
            return values  # type: ignore[no-any-return]
        low, high = np.zeros(len(slots), np.int64), np.full(len(slots), PREDICATE_SCALE)
        while (low < high).any():
            middle = (low + high) // 2
            values[:, learned] = middle[:, None]
            enough = own_truth(new, values) >= wanted
            low, high = np.where(enough, low, middle + 1), np.where(enough, middle, high)
        values[:, learned] = high[:, None]
        return values  # type: ignore[no-any-return]

    def _commit(self, slots: Array) -> None:
        self.pairs.table.touch(slots)
        rows = self.pairs.table.rows.take(slots)
        self.pairs.remove(slots[~(rows["latest"].any(axis=1) | rows["kept"].any(axis=1))])


def in_force(rows: Array) -> Array:
    """The predicates that count, for rows of pairs."""
    latest, kept, fall = rows["latest"], rows["kept"], rows["baseline"].astype(np.int32) - rows["latest"]
    values: Array = np.where(fall < 0, np.maximum(kept, latest), np.maximum(kept - fall, 0))
    return values.astype(np.uint16)
