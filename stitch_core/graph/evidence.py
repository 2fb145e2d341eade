"""The graph's memory of scored pairs, in which expiry alone changes nothing."""

import numpy as np

from stitch_core.base.types import Array
from stitch_core.base.units import day_of
from stitch_core.infer.machines import same_machine
from stitch_core.messages import GraphModel, Scores
from stitch_core.model.model import Model
from stitch_core.model.rules import BUILT_IN, PREDICATE_SCALE, PREDICATES
from stitch_core.model.truth import pair_truth
from stitch_core.state.pairs import Pairs
from stitch_core.state.table import Table

_VECTOR = (len(PREDICATES),)
_SCORE = PREDICATES.index("Score")
_LEARNED = ("Score", "SimEmbed")  # the predicates whose meaning depends on the model
_SLIGHT_FALL = PREDICATE_SCALE // 4
_MARGIN = 0.02  # a difference in truth value that does not matter


class PairEvidence:
    """Match gives a pair its `latest` predicates, from the clicks in the window. When a day leaves, they change for
    no good reason, so two more values make up for it (see `in_force`):

    - `kept` is the most that was in force when a day left.
    - `baseline` is the latest value at which `kept` is in force. Expiry moves it by as much as it moves the latest.

    New clicks therefore move a pair down and up again, but never above both `kept` and `latest`. A slight fall below
    `kept` does not count: it comes from a score that no longer sees all of the evidence.
    """

    def __init__(self, visitors: Table, graph_model: GraphModel) -> None:
        columns = [("latest", "u2", _VECTOR), ("kept", "u2", _VECTOR), ("baseline", "u2", _VECTOR)]
        self.pairs = Pairs([*columns, ("kept_by", "u4")], visitors, visitors)  # the model that gave the kept score
        self._visitors = visitors
        self.use_model(graph_model, 0)

    def use_model(self, graph_model: GraphModel, days: float) -> None:
        """`model` is then that model, with the threshold for a site of that age."""
        self.graph_model, self._days, self.model = graph_model, days, graph_model.model.at_age(days)

    def predicates(self, slots: Array) -> Array:
        return in_force(self.pairs.table.rows.take(slots))

    def truth(self, slots: Array) -> Array:
        return pair_truth(self.model, self.predicates(slots))

    def update(self, scores: Scores) -> Array:
        """Gives the slots of the visitors whose evidence changed, in what the rules read of it."""
        known = self._visitors.has(scores.first) & self._visitors.has(scores.second)
        slots, added = self.pairs.claim(scores.first[known], scores.second[known])
        rows, before, latest = self.pairs.table.rows, self.predicates(slots), scores.predicates[known]
        if scores.by_expiry:
            self._make_up_for(slots, before, latest)
        rows["latest"][slots] = latest
        after = self.predicates(slots)
        differs = (after != before)[:, self.model.rules.columns].any(axis=1) | (
            same_machine(after) != same_machine(before)
        )
        changed = slots[:0] if scores.by_expiry else slots[differs | added | ~latest.any(axis=1)]
        moved = self.pairs.ends[changed].ravel()
        self._commit(slots)
        return moved

    def pause(self) -> None:
        """Under logins-only match scores nothing, and every pair stays as it is. Note whose score each rests on."""
        slots = self.pairs.table.slots()
        self._credit(slots, self.predicates(slots))
        self.pairs.table.touch(slots)

    def first_seen_before(self, day: int) -> Array:
        """The slots of the pairs of which a visitor clicked before that day."""
        slots = self.pairs.table.slots()
        return slots[day_of(self._visitors.rows["first_us"][self.pairs.ends[slots]]).min(axis=1) < day]  # type: ignore[no-any-return]

    def resume(self, scores: Scores, aged: Array) -> None:
        """Take all the scores of the model that was paused. The `aged` pairs may have lost clicks in the meantime."""
        scored, _ = self.pairs.claim(scores.first, scores.second)
        rows = self.pairs.table.rows
        latest = np.zeros_like(rows["latest"])
        latest[scored] = scores.predicates
        self._make_up_for(aged, self.predicates(aged), latest[aged])
        rows["latest"] = latest
        self._commit(self.pairs.table.slots())

    def adopt(self, graph_model: GraphModel, scores: Scores, aged: Array) -> None:
        """Replace all scores with a new model's.

        That model cannot see the clicks that left the window, so a pair that they strengthened keeps its standing
        against the threshold. So do the `aged` pairs, which may have lost clicks during a pause.
        """
        slots = self.pairs.table.slots()
        held = np.union1d(slots[self._rests_on_expired(slots)], aged)
        self._keep(aged, self.predicates(aged), self.pairs.table.rows["latest"][aged])
        carried = self._carried(held, graph_model.model.at_age(self._days))
        for column in ("latest", "kept", "baseline"):
            self.pairs.table.rows[column][slots] = 0
        self.use_model(graph_model, self._days)
        scored, _ = self.pairs.claim(scores.first, scores.second)
        self.pairs.table.rows["latest"][scored] = scores.predicates
        rows = self.pairs.table.rows
        rows["kept"][held] = carried
        self._keep(held, np.maximum(carried, rows["latest"][held]), rows["latest"][held])
        self._commit(self.pairs.table.slots())

    def take_back(self, fingerprint: str) -> Array:
        """Drop what was kept of one model's scores. Gives the slots of both ends of each such pair."""
        slots, rows = self.pairs.table.slots(), self.pairs.table.rows
        is_kept = rows["kept"][slots].any(axis=1) | self._is_paused
        return self._drop_kept(slots[(rows["kept_by"][slots] == int(fingerprint, 16)) & is_kept])

    def forget_kept(self, visitors: Array) -> Array:
        """Drop what was kept of these visitors' expired clicks. Gives the slots of them and their partners."""
        return self._drop_kept(self.pairs.around(visitors))

    @property
    def _is_paused(self) -> bool:
        return self.model.rules.is_logins_only

    def _drop_kept(self, slots: Array) -> Array:
        rows = self.pairs.table.rows
        if self._is_paused:  # no new score will replace them
            rows["latest"][slots] = 0
        rows["kept"][slots] = rows["baseline"][slots] = 0
        moved = self.pairs.ends[slots].ravel()
        self._commit(slots)
        return moved

    def hold_together(self, members: Array, leaving: Array) -> None:
        """Give the rest of an identity the strength of its links, before the visitors that bridged it are erased."""
        slots = self.pairs.around(members)
        slots = slots[np.isin(self.pairs.ends[slots], members).all(axis=1)]
        slots = slots[self.truth(slots) >= self.model.cut.threshold]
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

    def _make_up_for(self, slots: Array, values: Array, latest: Array) -> None:
        """Keep these values in force, though expiry is about to change the latest ones."""
        rows = self.pairs.table.rows.take(slots)
        kept, level = np.maximum(rows["kept"], values), np.maximum(_level(rows), -_SLIGHT_FALL)
        # What clicks added beyond `kept` stays in hand, or a rise and a fall back would end below their start.
        level = np.where(latest > kept, np.minimum(level, kept), level)
        self._keep(slots, kept, np.maximum(kept + latest - level, 0))

    def _keep(self, slots: Array, values: Array, baseline: Array) -> None:
        self._credit(slots, values)
        self.pairs.table.rows["kept"][slots], self.pairs.table.rows["baseline"][slots] = values, baseline

    def _credit(self, slots: Array, values: Array) -> None:
        """Where these values exceed what is kept, they are the present model's."""
        rows = self.pairs.table.rows
        raised = (values[:, _SCORE] > rows["kept"][slots, _SCORE]) | ~rows["kept"][slots].any(axis=1)
        rows["kept_by"][slots[raised]] = int(self.graph_model.fingerprint, 16)

    def _rests_on_expired(self, slots: Array) -> Array:
        rows, model = self.pairs.table.rows.take(slots), self.model
        whole, window = pair_truth(model, in_force(rows)), pair_truth(model, rows["latest"])
        decisive = (whole >= model.cut.threshold) & (window < model.cut.threshold)
        return (whole > window + _MARGIN) | decisive

    def _carried(self, slots: Array, new: Model) -> Array:
        """The pairs' kept predicates, with the score that stands to the new threshold as theirs does to the old."""
        old, values = self.model, np.minimum(self.predicates(slots), self.pairs.table.rows["kept"][slots])
        wanted = pair_truth(old, values) * new.cut.threshold / old.cut.threshold
        first, second = self._visitors.rows["identity"][self.pairs.ends[slots]].T
        linked = (first == second) & (first != 0) & (wanted >= new.cut.threshold)
        wanted[linked] = np.maximum(wanted[linked], new.cut.threshold + _MARGIN)
        spare, values[:, len(BUILT_IN) :] = (
            dict(zip(old.rules.user_predicates, values.T[len(BUILT_IN) :].copy(), strict=False)),
            0,
        )
        for column, own in enumerate(new.rules.user_predicates, len(BUILT_IN)):
            values[:, column] = spare.get(own, 0)
        if not (learned := [PREDICATES.index(name) for name in _LEARNED if name in new.rules.predicates]):
            return values  # type: ignore[no-any-return]
        low, high = np.zeros(len(slots), np.int64), np.full(len(slots), PREDICATE_SCALE)
        while (low < high).any():
            middle = (low + high) // 2
            values[:, learned] = middle[:, None]
            enough = pair_truth(new, values) >= wanted
            low, high = np.where(enough, low, middle + 1), np.where(enough, middle, high)
        values[:, learned] = high[:, None]
        return values  # type: ignore[no-any-return]

    def _commit(self, slots: Array) -> None:
        self.pairs.table.touch(slots)
        rows = self.pairs.table.rows.take(slots)
        self.pairs.remove(slots[~(rows["latest"].any(axis=1) | rows["kept"].any(axis=1))])


def in_force(rows: Array) -> Array:
    """The predicates that count, for rows of pairs."""
    kept, level = rows["kept"], _level(rows)
    level = np.where(level < kept, np.minimum(level + _SLIGHT_FALL, kept), level)
    values: Array = np.clip(level, 0, np.maximum(kept, rows["latest"]))
    return values.astype(np.uint16)


def _level(rows: Array) -> Array:
    """Where the pairs would stand had only clicks ever moved them."""
    return rows["kept"].astype(np.int32) + rows["latest"] - rows["baseline"]  # type: ignore[no-any-return]
