"""One shard of match: a site of its own, with its own crowds, layers and window."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from stitch_core.base.arrays import distinct, joined
from stitch_core.base.types import Keys, Slots
from stitch_core.base.units import LAST_DAY
from stitch_core.features.buckets import HALF_HOURS_A_DAY
from stitch_core.features.tokens import Kind
from stitch_core.match.outbox import Outbox, side_by_side
from stitch_core.match.shard_evidence import ShardEvidence
from stitch_core.match.shard_scorer import PairChanges, ShardScorer
from stitch_core.match.shard_tables import ROWS_A_BATCH, SENT, ShardTables
from stitch_core.match.stale_queue import StaleQueue
from stitch_core.match.window_moves import WindowMove, WindowMoves
from stitch_core.messages import Profiles, Rewind, Scores, WindowMoved
from stitch_core.model.model import Model
from stitch_core.state.index import ABSENT

# Work that yields wherever the step may end: None, or a message to send in that step.
Job: TypeAlias = Iterator[Scores | WindowMoved | None]
_NOBODY: Keys = np.zeros(0, np.uint64)


class Shard:
    """Stores evidence as it arrives, and brings the graph up to date with it in *jobs*, one at a time.

    - *Loading* indexes and scores all stored evidence, and sends what differs from the stored record of what was sent.
      It is the first job after a start or a new model. So a job that a crash cut short loses nothing.
    - A *round* indexes the visitors that changed, and scores them and some of the other stale profiles.
    - A *move* takes days out of the window, and tells the graph what that alone did to each pair. It measures this on
      the evidence as of midnight, so the result does not depend on which clicks of the new day have arrived.
    """

    def __init__(
        self,
        number: int,
        model: Model,
        kinds: set[Kind],
        evidence: ShardEvidence,
        tables: ShardTables,
        moves: WindowMoves,
    ) -> None:
        self.number, self.evidence, self.scorer = number, evidence, ShardScorer(model, kinds)
        self._tables, self._moves = tables, moves
        self._clock_day, self._first_day = moves.position(number)
        self.is_loaded = self.holds_erased = False
        self.has_backlog = False  # whether rounds were put off, so that the next had better score all that is stale
        self._changed: list[Keys] = []  # visitors whose stored evidence is newer than their profile
        self._outbox = Outbox(number, model, tables)
        self._leaving_before = 0  # the profile stage has dropped the days before this one, and the shard soon will
        self._stale = StaleQueue()
        self._oldest_changed_day = LAST_DAY  # of the evidence of those visitors
        self._job: Job | None = None
        # The stage's steps count from 1. These are the earliest behind `_changed`, behind the job, and behind the
        # profiles that the job makes stale.
        self._changed_step = self._job_step = self._stale_step = 1
        self.is_in_long_job = False

    def restart_steps(self) -> None:
        """For a new stage, whose steps count from 1 again."""
        self._changed_step = self._job_step = self._stale_step = 1
        self._stale.restart_steps()

    def receive(self, profiles: Profiles, step: int) -> None:
        visitors, buckets = self.evidence.store(self._with_withdrawals(profiles), self._first_day)
        days = self._tables.buckets.days_of(buckets.items)
        self._oldest_changed_day = int(days.min(initial=self._oldest_changed_day))
        self._leaving_before = int(profiles.from_days.max(initial=self._leaving_before))
        self._note_changed(visitors, step)

    def _with_withdrawals(self, profiles: Profiles) -> Profiles:
        """The same, with `from_days` that carry out the withdrawals, apart from those that wait for a move."""
        withdrawals = self._moves.withdrawals
        if not len(withdrawals.table) and (profiles.withdrawn_days == LAST_DAY).all():
            return profiles
        profiles = profiles.in_zones(self._tables.zones[self.number])
        visitors, is_due = profiles.visitors, profiles.withdrawn_days < LAST_DAY
        if (move := self._moves.latest).clock_day > self._clock_day:
            can_wait = is_due & (profiles.withdrawn_days >= move.open_day)
            withdrawals.put_off(self.number, visitors[can_wait], move.clock_day, move.open_day)
            is_due &= ~can_wait
        withdrawals.drop(self.number, visitors[is_due])
        from_days = np.maximum(profiles.from_days, withdrawals.kept_before(self.number, visitors))
        return replace(profiles, from_days=np.where(is_due, 0, from_days))

    def erase(self, visitors: Keys, step: int) -> None:
        """The graph drops these visitors' pairs. So if one returns, its pairs must be sent as new."""
        self._note_changed(visitors, step)
        self._outbox.erased = np.union1d(self._outbox.erased, visitors)
        self.holds_erased |= len(visitors) > 0  # until the next round

    def _note_changed(self, visitors: Keys, step: int) -> None:
        if len(visitors):
            self._changed_step = self._changed_step if self._changed else step
            self._changed.append(visitors)

    @property
    def is_in_job(self) -> bool:
        return self._job is not None

    @property
    def has_work(self) -> bool:
        return bool(self._job or self.needs_long_job or self._changed or len(self._stale) or len(self._outbox.erased))

    @property
    def needs_long_job(self) -> bool:
        return not self.is_loaded or self._moves.latest.clock_day > self._clock_day

    @property
    def owed(self) -> int:
        """Roughly how many profiles are still to be scored."""
        everyone = len(self.scorer.index.profiles) if self.is_in_long_job or self.needs_long_job else 0
        return max(everyone, sum(map(len, self._changed)) + len(self._stale), self.has_work)

    def has_days_before(self, day: int) -> bool:
        return self._oldest_changed_day < day or len(self._seen_before(day)) > 0

    def oldest_owed_step(self, default: int) -> int:
        """The earliest step whose messages have not had their full effect, or 0 if it may be any."""
        if self.needs_long_job or (len(self._outbox.erased) and not self._changed):
            return 0
        in_job, changed = self._job_step if self._job else default, self._changed_step if self._changed else default
        return min(self._stale.oldest_step(default), in_job, changed)

    def work(self, *, whole_queue: bool) -> Scores | WindowMoved | None:
        """Go on to the next point at which the step may end. With `whole_queue`, a round scores all stale profiles."""
        if not self._job:
            self._job_step = max(self.oldest_owed_step(2**31 - 1), 1)
            self._stale_step = self._changed_step if self._changed else self._job_step
            self.is_in_long_job = self.needs_long_job
            if not self.is_loaded:
                self._job = self._load()
            elif len(self._outbox.erased):
                self._job = self._withdraw_erased()
            elif self.needs_long_job:
                self._job = self._move(self._moves.next_after(self._clock_day))
            else:
                self._job = self._round(whole_queue=whole_queue)
        try:
            return next(self._job)
        except StopIteration:
            self._job, self.is_in_long_job = None, False
            return None

    def _load(self) -> Job:
        peaks = self.scorer.index.peaks
        for rows in self._tables.peaks(self.number):
            slots, _ = peaks.claim(rows["token"])
            peaks.rows["visitors"][slots] = rows["visitors"]
            yield None
        peaks.start_journal()
        self._changed = []
        for visitors in self._tables.buckets.visitors(self.number):
            self.evidence.trim(self._put(visitors, self._first_day, LAST_DAY)[0], self._first_day)
            yield None
        scored = yield from self._score(whole_queue=True)
        sent = [np.zeros(0, SENT)]
        for rows in self._tables.sent(self.number):
            sent.append(rows)
            yield None
        rows = joined(sent)
        withdrawn = PairChanges(rows["first"], rows["second"], rows["predicates"], np.zeros_like(rows["predicates"]))
        first, second, (old, _, new) = yield from side_by_side([withdrawn, scored])
        differs = (old != new).any(axis=1)
        yield from self._send(PairChanges(first[differs], second[differs], old[differs], new[differs]))
        self._store_peaks()
        self.is_loaded = True

    def _withdraw_erased(self) -> Job:
        visitors, self._outbox.erased = self._outbox.erased, _NOBODY
        profiles = self.scorer.index.profiles
        visitors = profiles.keys[profiles.present(visitors)]
        self._note_changed(visitors, self._stale_step)  # an earlier job may have taken in one that has returned
        self._put(visitors, 1, 0)
        yield from self._send_or_withhold((yield from self._score(visitors)))
        self._store_peaks()

    def _round(self, *, whole_queue: bool) -> Job:
        visitors, self.holds_erased = self._take_changed(), False
        # Where no click would gain by small rounds, one large round costs much less.
        whole_queue, self.has_backlog = whole_queue or self.has_backlog or not len(visitors), False
        yield from self._put_all(visitors, self._first_day, LAST_DAY)
        yield from self._send_or_withhold((yield from self._score(visitors, whole_queue=whole_queue)))
        self._store_peaks()

    def _move(self, move: WindowMove) -> Job:
        last_day, first_day = move.open_day - 1, self._first_day
        has_old = self.has_days_before(move.first_day)
        # Clicks of the new day that were already scored must be taken out again, and put back afterwards.
        if len(early := self._seen_after(last_day) if has_old else _NOBODY):
            yield from self._send_or_withhold((yield from self._score(whole_queue=True)))
        withheld = self._outbox.take_withheld()
        if not has_old or not len(early):
            yield from self._send(withheld)
        if not has_old:
            yield from self._withdraw_due(move)
            self._record(move)
            return
        later = yield from self._put_all(np.union1d(self._take_changed(), early), first_day, last_day)
        at_midnight = yield from self._score(whole_queue=True)
        if not len(early):
            yield from self._send(at_midnight)
            del at_midnight  # it can hold all of the shard's pairs
        aged = self._seen_before(move.first_day)
        yield from self._put_all(aged, move.first_day, last_day, by_expiry=True)
        expired = yield from self._score(whole_queue=True)
        if len(early):
            yield from self._withdraw_due(move)
            yield from self._put_all(later, move.first_day, LAST_DAY)
            resumed = yield from self._score(whole_queue=True)
            changes = [withheld, at_midnight, expired, resumed]
            first, second, (*_, before, after, now) = yield from side_by_side(changes)
        else:
            self._note_changed(later, self._job_step)
            self._oldest_changed_day = min(self._oldest_changed_day, move.first_day if len(later) else LAST_DAY)
            first, second, before, after = expired
            now = after
        order = yield from self.scorer.sending_order(first, second)
        for part in self._outbox.parts(first, second, now, order):
            rewind = Rewind(before[part], now[part]) if len(early) else None
            yield WindowMoved(first[part], second[part], after[part], move.clock_day, self.number, rewind)
        yield from self._withdraw_due(move)
        # These are stored in one step, so that a restart either makes the whole move again or none of it.
        self._record(move)
        self._store_peaks()
        for batch in _in_batches(aged):
            yield None
            self.evidence.trim(batch, move.first_day)

    def _withdraw_due(self, move: WindowMove) -> Job:
        while len(visitors := self._moves.withdrawals.take_due(self.number, move.clock_day, ROWS_A_BATCH)):
            self.evidence.trim(visitors, move.open_day)
            self._note_changed(visitors, self._job_step)
            yield None

    def _record(self, move: WindowMove) -> None:
        self._clock_day, self._first_day, self._leaving_before = move.clock_day, move.first_day, 0
        self._moves.record(self.number, clock_day=move.clock_day, first_day=move.first_day)

    def _take_changed(self) -> Keys:
        self._oldest_changed_day = LAST_DAY
        visitors, self._changed = distinct(np.concatenate([_NOBODY, *self._changed])), []
        return visitors

    def _seen_before(self, day: int) -> Keys:
        profiles = self.scorer.index.profiles
        slots = profiles.slots()
        return np.sort(profiles.keys[slots[profiles.rows["first_half_hour"][slots] // HALF_HOURS_A_DAY < day]])

    def _seen_after(self, day: int) -> Keys:
        profiles = self.scorer.index.profiles
        slots = profiles.slots()
        return np.sort(profiles.keys[slots[profiles.rows["last_half_hour"][slots] // HALF_HOURS_A_DAY > day]])

    def _put_all(
        self, visitors: Keys, first_day: int, last_day: int, *, by_expiry: bool = False
    ) -> Generator[None, None, Keys]:
        """`_put` in batches. Returns the visitors that also have later evidence."""
        later = [_NOBODY]
        for batch in _in_batches(visitors):
            later.append(self._put(batch, first_day, last_day, by_expiry=by_expiry)[1])
            yield
        return np.concatenate(later)

    def _put(self, visitors: Keys, first_day: int, last_day: int, *, by_expiry: bool = False) -> tuple[Keys, Keys]:
        """Give the scorer the visitors' profiles over these days. Returns those with earlier, and later, evidence."""
        found, index = self.evidence.summarise(visitors, first_day, last_day), self.scorer.index
        index.put(visitors, found.traits, found.tokens, by_expiry=by_expiry)
        index.embeddings.put(visitors, found.embeddings)
        return visitors[found.has_earlier], visitors[found.has_later]

    def _score(self, visitors: Keys = _NOBODY, *, whole_queue: bool = False) -> Generator[None, None, PairChanges]:
        """Score the `visitors` that were just put, and all or some of the other stale profiles."""
        self._stale.add((yield from self.scorer.refresh()), self._stale_step)
        slots: Slots = self._stale.slots()
        if not whole_queue:
            # A profile that is in a pair may have a link to take back, which matters more than finding a new one.
            others = self._stale.choose(slots, self.scorer.has_pairs(slots))
            slots = np.union1d(self.scorer.index.profiles.find(visitors), others)
        self._stale.remove(slots)
        return (yield from self.scorer.score(slots))

    def _send_or_withhold(self, changes: PairChanges) -> Job:
        is_leaving, profiles = np.zeros(len(changes.first), np.bool_), self.scorer.index.profiles
        for side in (changes.first, changes.second) if self._leaving_before > self._first_day else ():
            slots = profiles.find(side)
            first_days = profiles.rows["first_half_hour"][slots[slots != ABSENT]] // HALF_HOURS_A_DAY
            is_leaving[slots != ABSENT] |= first_days < self._leaving_before
        return self._send(self._outbox.withhold_rises(changes, is_leaving))

    def _send(self, changes: PairChanges) -> Job:
        order = yield from self.scorer.sending_order(changes.first, changes.second)
        days = self._moves.days
        self._moves.record(self.number, days=self.scorer.index.days)
        for part in self._outbox.parts(changes.first, changes.second, changes.new, order):
            if len(part) or self._moves.days != days:
                yield Scores(changes.first[part], changes.second[part], changes.new[part], self.number)

    def _store_peaks(self) -> None:
        peaks = self.scorer.index.peaks
        if len(tokens := peaks.take_journal()):
            self._tables.store_peaks(self.number, peaks.export(tokens))


def _in_batches(visitors: Keys) -> list[Keys]:
    return [visitors[start : start + ROWS_A_BATCH] for start in range(0, len(visitors), ROWS_A_BATCH)]
