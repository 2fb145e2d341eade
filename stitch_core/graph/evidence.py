"""The graph's scored pairs, stored so that a day leaving the window changes no identity."""

import numpy as np

from stitch_core.base.types import Floats, Integers, Mask, Predicates, Rows, Slots
from stitch_core.base.units import day_of
from stitch_core.features.zones import ZONES
from stitch_core.graph.shard_scores import SHARD_SCORE, best_of_shards
from stitch_core.infer.machines import same_machine
from stitch_core.messages import GraphModel, Scores, WindowMoved
from stitch_core.model.model import Model
from stitch_core.model.rules import BUILT_IN, PREDICATE_SCALE, PREDICATES
from stitch_core.model.truth import pair_truth
from stitch_core.state.pairs import Pairs
from stitch_core.state.table import Patch, Table

_VECTOR = (len(PREDICATES),)
_SCORE = PREDICATES.index("Score")
_LEARNED = ("Score", "SimEmbed")  # the predicates whose meaning depends on the model
_SLIGHT_FALL = PREDICATE_SCALE // 4
_MARGIN = 0.02  # a difference in truth value that does not matter


class PairEvidence:
    """Holds each pair's predicates, and shields them from expiry.

    Match gives a pair its `latest` predicates, from the clicks in the window. When a day leaves the window they change,
    though nothing new is known. Two more stored values make up for that (see `in_force`). `kept` is the most that was
    in force when a day left. `baseline` is the value of `latest` at which `kept` is in force: expiry moves it by as
    much as it moves `latest`.

    New clicks therefore move a pair down and up again, but never above both `kept` and `latest`. A slight fall below
    `kept` does not count: it comes from a score that no longer sees all of the evidence.
    """

    def __init__(self, visitors: Table, graph_model: GraphModel) -> None:
        columns = [("latest", "u2", _VECTOR), ("kept", "u2", _VECTOR), ("baseline", "u2", _VECTOR)]
        # `kept_by` is the model that gave the kept score, and `moved` marks the last `WindowMoved` that named the pair.
        marks = [("kept_by", "u4"), ("moved", "u4"), ("shard", "u2")]
        self.pairs = Pairs([*columns, *marks], visitors, visitors, item=SHARD_SCORE)
        self._visitors = visitors
        self.use_model(graph_model, 0)

    def use_model(self, graph_model: GraphModel, days: float) -> None:
        """Read pairs under this model from now on. `self.model` gets the threshold for a site that is `days` old."""
        self.graph_model, self._days, self.model = graph_model, days, graph_model.model.at_age(days)

    def predicates(self, slots: Slots) -> Predicates:
        return in_force(self.pairs.table.rows.take(slots))

    def truth(self, slots: Slots) -> Floats:
        return pair_truth(self.model, self.predicates(slots))

    def update(self, scores: Scores) -> Slots:
        """Store new scores. Returns the visitors of each pair that changed in a predicate that inference reads."""
        known = self._visitors.has(scores.first) & self._visitors.has(scores.second)
        slots, added = self.pairs.claim(scores.first[known], scores.second[known])
        before, latest = self.predicates(slots), scores.predicates[known]
        self._set_latest(slots, scores.shard, latest)
        return self._finish(slots, before, added | ~latest.any(axis=1))

    def move_window(self, moved: WindowMoved) -> Slots:
        """Take in what expiry did, without a change to the predicates in force. Returns visitors as `update` does.

        With a rewind, the pairs are first set back to midnight, and afterwards follow the new day's clicks again.
        """
        known = self._visitors.has(moved.first) & self._visitors.has(moved.second)
        slots, _ = self.pairs.claim(moved.first[known], moved.second[known])
        rows, mark = self.pairs.table.rows, moved.clock_day * ZONES + moved.shard
        before, expired = self.predicates(slots), (rows["moved"][slots] != mark) | (moved.clock_day == 0)
        if moved.rewind:
            expired &= (moved.rewind.before != moved.after)[known].any(axis=1)  # the others changed only by clicks
            self._set_latest(slots, moved.shard, moved.rewind.before[known])
        at_midnight = self.predicates(slots)
        after = best_of_shards(self.pairs.table, "latest", slots, moved.shard, moved.after[known])
        self._make_up_for(slots[expired], at_midnight[expired], after[expired])
        rows["latest"][slots], rows["moved"][slots] = after, mark
        if moved.rewind:
            self._set_latest(slots, moved.shard, moved.rewind.now[known])
        return self._finish(slots, before, np.zeros(len(slots), np.bool_))

    def _set_latest(self, slots: Slots, shard: int, predicates: Predicates) -> None:
        self.pairs.table.rows["latest"][slots] = best_of_shards(self.pairs.table, "latest", slots, shard, predicates)

    def _finish(self, slots: Slots, before: Predicates, also: Mask) -> Slots:
        """Commit the pairs. Returns the visitors of those that inference now reads otherwise, and of the `also`."""
        after = self.predicates(slots)
        differs = (after != before)[:, self.model.rules.columns].any(axis=1)
        visitors: Slots = self.pairs.ends[slots[differs | (same_machine(after) != same_machine(before)) | also]].ravel()
        self._commit(slots)
        return visitors

    def pause(self) -> None:
        """Prepare for logins-only, under which every pair stays as it is: record which model scored each pair."""
        slots = self.pairs.table.slots()
        self._credit(slots, self.predicates(slots))
        self.pairs.table.touch(slots)

    def first_seen_before(self, day: int) -> Slots:
        """The pairs in which at least one visitor clicked before that day."""
        slots = self.pairs.table.slots()
        return slots[day_of(self._visitors.rows["first_us"][self.pairs.ends[slots]]).min(axis=1) < day]  # type: ignore[no-any-return]

    def resume(self, scores: Patch, aged: Slots) -> None:
        """Take all scores from the model that was paused. The `aged` pairs may have lost clicks during the pause."""
        scored = self._claim_waiting(scores)
        rows = self.pairs.table.rows
        latest = np.zeros_like(rows["latest"])
        latest[scored] = scores.rows["predicates"]
        self._make_up_for(aged, self.predicates(aged), latest[aged])
        rows["latest"] = latest
        self._keep_from_waiting(scored, scores.rows["kept"])
        self._commit(self.pairs.table.slots())

    def adopt(self, graph_model: GraphModel, scores: Patch, aged: Slots) -> None:
        """Replace all scores with a new model's.

        The new model cannot see the clicks that left the window. So a pair that those clicks strengthened keeps its
        standing against the threshold. So do the `aged` pairs, which may have lost clicks during a pause.
        """
        slots = self.pairs.table.slots()
        held = np.union1d(slots[self._rests_on_expired(slots)], aged)
        self._keep(aged, self.predicates(aged), self.pairs.table.rows["latest"][aged])
        carried = self._carried(held, graph_model.model.at_age(self._days))
        for column in ("latest", "kept", "baseline"):
            self.pairs.table.rows[column][slots] = 0
        self.use_model(graph_model, self._days)
        scored = self._claim_waiting(scores)
        self.pairs.table.rows["latest"][scored] = scores.rows["predicates"]
        rows = self.pairs.table.rows
        rows["kept"][held] = carried
        self._keep(held, np.maximum(carried, rows["latest"][held]), rows["latest"][held])
        self._keep_from_waiting(scored, scores.rows["kept"])
        self._commit(self.pairs.table.slots())

    def _claim_waiting(self, scores: Patch) -> Slots:
        """Add the pairs of these rows of `Rollout.waiting`. What the shards said before is replaced for all pairs."""
        self.pairs.table.items.clear(self.pairs.table.slots())
        slots, _ = self.pairs.claim(scores.rows["first"], scores.rows["second"])
        self.pairs.table.rows["shard"][slots] = scores.rows["shard"]
        if scores.items is not None:
            self.pairs.table.items.set(slots, scores.items)
        return slots

    def _keep_from_waiting(self, slots: Slots, kept: Predicates) -> None:
        """Keep what these pairs had before the window moved, if it did while their scores were waiting."""
        slots, kept = slots[kept.any(axis=1)], kept[kept.any(axis=1)]
        self._keep(slots, np.maximum(kept, self.predicates(slots)), self.pairs.table.rows["latest"][slots])

    def take_back(self, fingerprint: str) -> Slots:
        """Drop the kept scores that came from one model. Returns both visitors of each pair that had any."""
        slots, rows = self.pairs.table.slots(), self.pairs.table.rows
        is_kept = rows["kept"][slots].any(axis=1) | self._is_paused
        return self._drop_kept(slots[(rows["kept_by"][slots] == int(fingerprint, 16)) & is_kept])

    def forget_kept(self, visitors: Slots) -> Slots:
        """Drop what was kept from these visitors' expired clicks. Returns both visitors of each of their pairs."""
        return self._drop_kept(self.pairs.around(visitors))

    @property
    def _is_paused(self) -> bool:
        return self.model.rules.is_logins_only

    def _drop_kept(self, slots: Slots) -> Slots:
        rows = self.pairs.table.rows
        if self._is_paused:  # no new score will replace them
            rows["latest"][slots] = 0
            self.pairs.table.items.clear(slots)
        rows["kept"][slots] = rows["baseline"][slots] = 0
        moved = self.pairs.ends[slots].ravel()
        self._commit(slots)
        return moved

    def hold_together(self, members: Slots, leaving: Slots) -> None:
        """Link the staying members of an identity directly, since the `leaving` ones may be all that joins them.

        Each pair of staying members, unless both have logged in, keeps the highest predicates among the identity's
        links.
        """
        slots = self.pairs.around(members)
        slots = slots[np.isin(self.pairs.ends[slots], members).all(axis=1)]
        slots = slots[self.truth(slots) >= self.model.cut.threshold]
        staying = members[~np.isin(members, leaving)]
        if not len(slots) or len(staying) < 2:
            return
        self._keep(slots, self.predicates(slots), self.pairs.table.rows["latest"][slots])
        self.pairs.table.touch(slots)
        strength = self.predicates(slots).max(axis=0)
        scored_by = self.pairs.table.rows["kept_by"][
            slots[np.lexsort((self.pairs.table.keys[slots], self.truth(slots)))[-1]]
        ]
        staying = staying[np.argsort(self._visitors.keys[staying])]
        first, second = (staying[side] for side in np.triu_indices(len(staying), 1))
        accounts = self._visitors.rows["account"]
        has_guest = (accounts[first] == 0) | (accounts[second] == 0)
        slots, _ = self.pairs.claim(self._visitors.keys[first[has_guest]], self._visitors.keys[second[has_guest]])
        rows = self.pairs.table.rows
        rows["kept"][slots], rows["baseline"][slots] = strength, rows["latest"][slots]
        rows["kept_by"][slots] = scored_by
        self._commit(slots)

    def suspend(self, slots: Slots) -> None:
        """Make these pairs count for nothing until new clicks raise them."""
        rows = self.pairs.table.rows
        rows["kept"][slots], rows["baseline"][slots] = 0, rows["latest"][slots]
        self._commit(slots)

    def erase(self, visitors: Slots) -> None:
        self.pairs.remove(self.pairs.around(visitors))

    def _make_up_for(self, slots: Slots, values: Predicates, latest: Predicates) -> None:
        """Keep `values` in force, though expiry is about to change the pairs' latest predicates to `latest`."""
        rows = self.pairs.table.rows.take(slots)
        kept, level = np.maximum(rows["kept"], values), np.maximum(_level(rows), -_SLIGHT_FALL)
        # Keep the amount by which clicks raised a pair above `kept`. Otherwise a rise and an equal fall would end
        # below where they began.
        level = np.where(latest > kept, np.minimum(level, kept), level)
        self._keep(slots, kept, np.maximum(kept + latest - level, 0))

    def _keep(self, slots: Slots, values: Predicates, baseline: Integers) -> None:
        self._credit(slots, values)
        self.pairs.table.rows["kept"][slots], self.pairs.table.rows["baseline"][slots] = values, baseline

    def _credit(self, slots: Slots, values: Predicates) -> None:
        """Record the present model as the source of each pair's kept score, where `values` exceed that score."""
        rows = self.pairs.table.rows
        raised = (values[:, _SCORE] > rows["kept"][slots, _SCORE]) | ~rows["kept"][slots].any(axis=1)
        rows["kept_by"][slots[raised]] = int(self.graph_model.fingerprint, 16)

    def _rests_on_expired(self, slots: Slots) -> Mask:
        """By pair, whether expired clicks add over `_MARGIN` to its truth value, or lift it over the threshold."""
        rows, model = self.pairs.table.rows.take(slots), self.model
        with_expired, in_window = pair_truth(model, in_force(rows)), pair_truth(model, rows["latest"])
        decisive = (with_expired >= model.cut.threshold) & (in_window < model.cut.threshold)
        return (with_expired > in_window + _MARGIN) | decisive

    def _carried(self, slots: Slots, new: Model) -> Predicates:
        """The pairs' kept predicates, translated for a new model.

        Bisection finds the lowest learned predicates at which a pair's truth value has the same ratio to the new
        threshold as it had to the old. Users' predicates move to their new columns, or are 0 if they are new.
        """
        old, values = self.model, np.minimum(self.predicates(slots), self.pairs.table.rows["kept"][slots])
        wanted = pair_truth(old, values) * new.cut.threshold / old.cut.threshold
        first, second = self._visitors.rows["identity"][self.pairs.ends[slots]].T
        linked = (first == second) & (first != 0) & (wanted >= new.cut.threshold)
        wanted[linked] = np.maximum(wanted[linked], new.cut.threshold + _MARGIN)
        user_values, values[:, len(BUILT_IN) :] = (
            dict(zip(old.rules.user_predicates, values.T[len(BUILT_IN) :].copy(), strict=False)),
            0,
        )
        for column, predicate in enumerate(new.rules.user_predicates, len(BUILT_IN)):
            values[:, column] = user_values.get(predicate, 0)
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

    def _commit(self, slots: Slots) -> None:
        """Mark these pairs as changed, and remove those that have no evidence left."""
        self.pairs.table.touch(slots)
        rows = self.pairs.table.rows.take(slots)
        self.pairs.remove(slots[~(rows["latest"].any(axis=1) | rows["kept"].any(axis=1))])


def in_force(rows: Rows) -> Predicates:
    """The predicates that inference reads, for rows of the table of pairs."""
    kept, level = rows["kept"], _level(rows)
    level = np.where(level < kept, np.minimum(level + _SLIGHT_FALL, kept), level)
    values: Integers = np.clip(level, 0, np.maximum(kept, rows["latest"]))
    return values.astype(np.uint16)


def _level(rows: Rows) -> Integers:
    """The predicates that the pairs would have if only clicks, and never expiry, had moved them."""
    return rows["kept"].astype(np.int32) + rows["latest"] - rows["baseline"]  # type: ignore[no-any-return]
