"""The match stage, which sends the graph the present predicates of every pair that can matter."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from stitch_core.browsing.reader import TrailReader
from stitch_core.features.tokens import Kind, days_a_bit
from stitch_core.features.zones import shards_of
from stitch_core.match.adoption import Adoption
from stitch_core.match.batching import in_fewer_messages
from stitch_core.match.outbox import PAIRS_A_MESSAGE
from stitch_core.match.shard import Shard
from stitch_core.match.shard_evidence import ShardEvidence
from stitch_core.match.shard_tables import ShardTables
from stitch_core.match.window_moves import Senders, WindowMove, WindowMoves
from stitch_core.messages import (
    Adopt,
    CatchingUp,
    DayClosed,
    Erasure,
    GraphModel,
    Message,
    Owed,
    Peaks,
    Profiles,
    Rescored,
    Resent,
    Scores,
    Sightings,
    time_for_work_s,
)
from stitch_core.model.model import Model
from stitch_core.settings import Settings
from stitch_core.state.table import Table
from stitch_core.window.ordering import in_order_of_day

STEP_S = 0.5  # a step with a timer stops working after this long, or after PAIRS_A_MESSAGE pairs
_PAIRS_AN_UNTIMED_STEP = 1 << 19
PROFILES_A_STEP = 5000  # more than such a step can score
_REST_S = 5  # on a backlog, the time between two steps that do more than store evidence and move the window
_BACKFILL_DAY_S = 3600  # a backlog whose days pass faster than this is a backfill, in which there are no such steps


class MatchStage:
    """One partition of match. It holds every `partitions`-th `Shard`, and nothing passes between shards.

    A step stores the `Profiles` with the shards that they concern, passes sightings and erasures on to the graph, and
    lets the shards work. With a `timer`, that work is cut off after STEP_S, and the rest is `owed`. Without one, it is
    cut off only when it has made very many pairs. The scores end up the same either way, and whichever partition holds
    a shard.

    A new model replaces all shards, which load again from their stored evidence. The graph is told when that begins
    and ends, and holds the new scores back until then. If the model has other shards, the profile partitions send all
    evidence again, and the match partitions send each other their `Peaks`. Nothing is scored until all have: on half of
    a crowd, a carrier would look like a home.
    """

    def __init__(
        self,
        model: Model,
        settings: Settings,
        partition: int = 0,
        partitions: int = 1,
        *,
        functions: Mapping[str, Callable[..., Any]] | None = None,
        timer: Callable[[], float] | None = None,
        kinds: frozenset[Kind] = frozenset(),
    ) -> None:
        """`model` is in force until an `Adopt` message brings another, which is then stored with the state.

        `functions` are the user's predicates by name. `kinds` are indexed even if the model does not read them.
        """
        self._partition, self._partitions, self._timer, self._kinds = partition, partitions, timer, kinds
        self._window_days, self._days_a_bit = settings.window_days, days_a_bit(settings.window_days)
        self._adoption, self._tables = Adoption(model, functions), ShardTables()
        self._senders, self._siblings, self._moves = Senders(), Senders(), WindowMoves()
        self._shards: deque[Shard] | None = None  # built at the first step, when the tables are loaded
        self._sweep: Iterator[Peaks | None] | None = None
        self._step, self._stop_s, self._pairs_sent, self._clock_day = 0, 0.0, 0, 0
        self._rest_until_s, self._is_winding_down = 0.0, False
        self._closings_s = deque([-math.inf] * 2, 2)  # when the last two days were closed

    @property
    def tables(self) -> dict[str, Table]:
        return {
            "model": self._adoption.table,
            "senders": self._senders.table,
            "siblings": self._siblings.table,
            "window moves": self._moves.moves,
            "shards": self._moves.shards,
            "withdrawals": self._moves.withdrawals.table,
            **self._tables.tables,
        }

    def restore(self) -> None:
        self._adoption.restore()
        self._shards = None

    @property
    def shards(self) -> deque[Shard]:
        if self._shards is None:
            self._shards = self._new_shards()
        return self._shards

    @property
    def owed(self) -> Owed:
        busy = [shard for shard in self.shards if shard.has_work]
        if not self._has_evidence:
            return Owed(1, self._step + 1) if self._sweep else Owed()
        oldest = min((shard.oldest_owed_step(self._step + 1) for shard in busy), default=self._step + 1)
        others = self._adoption["unannounced"] or self._adoption["unswept"]
        return Owed(
            sum(shard.owed for shard in busy) + others,
            self._step + 1 - (0 if others else oldest),
            holds_input=self._moves.drop_made() > 1,  # live clicks must not wait for a move, which can take an hour
        )

    def step(self, messages: list[Message]) -> list[Message]:
        self._step, self._pairs_sent = self._step + 1, 0
        work_s = time_for_work_s(messages, STEP_S)
        self._stop_s = self._timer() + work_s if self._timer else 0
        if rests := any(isinstance(message, CatchingUp) for message in messages) and self._may_rest():
            for shard in self.shards:
                shard.has_backlog = True
        else:
            self._rest_until_s = self._stop_s + _REST_S
        # Catch up with the stored evidence first, as the graph has the scores of that.
        outputs = [] if all(shard.is_loaded for shard in self.shards) else self._work(moves_only=rests)
        outputs += self._sweep_a_batch()  # also on a site so busy that the shards use up every step
        for message in in_fewer_messages(in_order_of_day(messages)):
            if isinstance(message, Profiles):
                for shard in self.shards if message.sharding.number == self._adoption.sharding.number else ():
                    shard.receive(message, self._step)
                self._tables.release()
            elif isinstance(message, Sightings):
                # When the clock moves, the graph expires visitors and holds their identities together. So it should
                # have the old day's scores first.
                if not len(message.visitors) and message.clock_day > self._clock_day:
                    if not rests or self._can_score_before(message.clock_day):
                        outputs += self._work()
                    self._clock_day = message.clock_day
                outputs.append(replace(message, source=self._partition))
            elif isinstance(message, Erasure):
                for shard in self.shards:
                    shard.erase(message.visitors, self._step)
                outputs += [message, *self._work()]
            elif isinstance(message, DayClosed | Resent):
                outputs += self._hear(message)
            elif isinstance(message, Peaks):
                self._inherit(message)
            elif isinstance(message, Adopt):
                outputs += [*self._work(), *self._adopt(message)]
        if self._timer and work_s < STEP_S:  # or storing the evidence could leave no time to score it
            self._stop_s = self._timer() + work_s
        return outputs + self._work(moves_only=rests)

    @property
    def shared_parts(self) -> list[object]:
        """What the shards refer to, and do not own."""
        return [self._adoption.model, self._tables, self._moves]

    @property
    def terms(self) -> tuple[str, int]:
        """What the shards depend on besides the tables: a shard can be resumed only under the same."""
        return self._adoption.model.fingerprint(), self._window_days

    def wind_down(self) -> bool:
        """Start no more jobs. Returns whether further steps would make another shard idle."""
        self._is_winding_down = True
        return any(shard.is_loaded and shard.is_in_job for shard in self.shards)

    def idle_shards(self) -> list[Shard]:
        """Those that a host may save, for `resume`. The user's predicates could be other functions by then."""
        may_change = self._adoption.model.rules.user_predicates
        idle = (shard for shard in self.shards if shard.is_loaded and not shard.is_in_job)
        return [shard for shard in idle if not (may_change or (shard.holds_erased and shard.has_work))]

    def resume(self, shard: Shard) -> None:
        """Before the first step, take a shard that was idle when the tables were last stored."""
        shard.restart_steps()
        self.shards[[other.number for other in self.shards].index(shard.number)] = shard

    def _can_score_before(self, clock_day: int) -> bool:
        """On a backlog. Work that would not end within the step comes too late, and the window's move repeats it."""
        if self._timer and sum(shard.owed for shard in self.shards) > PROFILES_A_STEP:
            return False
        return any(shard.has_days_before(clock_day - self._window_days) for shard in self.shards)

    def _may_rest(self) -> bool:
        is_backfill = self._stop_s - self._closings_s[0] < 2 * _BACKFILL_DAY_S
        return not self._timer or is_backfill or self._stop_s < self._rest_until_s

    def _new_shards(self) -> deque[Shard]:
        model, sharding = self._adoption.model, self._adoption.sharding
        numbers = shards_of(self._partition, self._partitions, sharding.shards)
        if not len(self._moves.shards):
            self._moves.start_shards(numbers)
        self._tables.use(sharding, self._adoption["generation"])
        self._sweep = self._sweeping(numbers) if self._adoption["unswept"] and sharding.shards else None
        reader = TrailReader(model.browsing, self._days_a_bit) if model.browsing else None
        kinds, tables = self._adoption.kinds | self._kinds, self._tables
        return deque(
            Shard(number, model, kinds, ShardEvidence(number, tables, reader, self._days_a_bit), tables, self._moves)
            for number in numbers
        )

    @property
    def _has_evidence(self) -> bool:
        """Whether the shards have all of theirs. Format 1 stored none, and a new sharding must wait for it."""
        sharding = self._adoption.sharding
        resent = min(senders.least("resent_sharding") for senders in (self._senders, self._siblings))
        return sharding.shards > 0 and resent >= sharding.number

    def _hear(self, message: DayClosed | Resent) -> list[Message]:
        closed_day = self._senders.least("clock_day")
        self._senders.note(message)
        if not isinstance(message, DayClosed) or self._senders.least("clock_day") == closed_day:
            return []
        self._closings_s.append(self._stop_s)
        self._moves.add(WindowMove(message.clock_day, message.first_day, message.open_day))
        return self._work(moves_only=True)

    def _adopt(self, message: Adopt) -> list[Message]:
        sharding = self._adoption.sharding
        if not self._adoption.adopt(message):
            return []
        if (new := self._adoption.sharding) != sharding:
            self._moves.start_shards(shards_of(self._partition, self._partitions, new.shards))
        self._shards = self._new_shards()
        # Logins-only is the emergency brake. It has no scores to wait for.
        announcement = self._announce(is_complete=self._adoption.model.rules.is_logins_only)
        return [replace(announcement, is_resharded=new != sharding)]

    def _announce(self, *, is_complete: bool) -> Rescored:
        adoption, moved_day = self._adoption, self._moves.last_made.clock_day
        if is_complete:
            adoption["unannounced"] = False
        model = GraphModel.of(adoption.model)
        return Rescored(adoption["generation"], model, self._partition, is_complete, self._moves.days, moved_day)

    def _work(self, *, moves_only: bool = False) -> list[Message]:
        """Let the shards work until they are done, or the step is used up."""
        outputs: list[Message] = []
        while self._sweep and not self._has_evidence and not self._is_used_up():
            outputs += self._sweep_a_batch()
        while self._has_evidence and not self._is_used_up():
            if self._adoption["unannounced"] and all(shard.is_loaded for shard in self.shards):
                outputs.append(self._announce(is_complete=True))
            elif shard := self._next_shard(moves_only=moves_only):
                outputs += self._give_turn(shard)
            else:
                break
        while self._sweep and not self._is_used_up():
            outputs += self._sweep_a_batch()
        self._moves.drop_made()
        return outputs

    def _sweeping(self, shards: list[int]) -> Iterator[Peaks | None]:
        """Hand over the peaks of former shards, and then delete what else those and former models left."""
        if self._siblings.said_by(self._partition, "resent_sharding") < (number := self._adoption.sharding.number):
            yield from self._tables.take_former_peaks()
            none = np.zeros(0, np.uint64)
            yield Peaks(none, np.zeros(0, np.int32), none, Resent(number, self._partition, self._partitions))
        yield from self._tables.sweep(shards)
        self._sweep, self._adoption["unswept"] = None, False

    def _sweep_a_batch(self) -> list[Message]:
        """This does not wait for a new sharding's evidence, since the old rows may be an erased visitor's."""
        if not (self._sweep and (peaks := next(self._sweep, None))):
            return []
        self._inherit(peaks)
        self._pairs_sent += len(peaks.tokens) // 8  # they make a step's messages larger, too
        return [peaks] if self._partitions > 1 else []

    def _inherit(self, peaks: Peaks) -> None:
        for shard in self.shards:
            self._tables.inherit_peaks(shard.number, peaks)
        if peaks.resent:
            self._siblings.note(peaks.resent)

    def _give_turn(self, shard: Shard) -> Iterator[Message]:
        """Let a shard work to the end of its job. Under a timer, a long job gives way to the others after each part."""
        while True:
            if message := shard.work(whole_queue=not self._timer):
                self._pairs_sent += len(message.first)
                message = replace(message, days=self._moves.days) if isinstance(message, Scores) else message
                yield replace(message, source=self._partition)
            self._tables.release()
            if not shard.is_in_job or self._is_used_up() or (self._timer and shard.is_in_long_job):
                return

    def _is_used_up(self) -> bool:
        if not self._timer:
            return self._pairs_sent >= _PAIRS_AN_UNTIMED_STEP
        return self._timer() >= self._stop_s or self._pairs_sent >= PAIRS_A_MESSAGE

    def _next_shard(self, *, moves_only: bool) -> Shard | None:
        """Shards take turns. Only one at a time loads or moves its window, so that each finishes as soon as it can."""
        shards = self.shards
        if self._is_winding_down:
            return next((shard for shard in shards if shard.is_loaded and shard.is_in_job), None)
        if self._timer:
            shards.rotate(-1)
        in_long_job = any(shard.is_in_long_job for shard in shards)
        is_loading = not all(shard.is_loaded for shard in shards)
        for shard in shards:
            if shard.is_in_long_job:
                return shard
            if shard.needs_long_job:
                if not in_long_job and not (is_loading and shard.is_loaded):
                    return shard
            elif shard.has_work and not moves_only:
                return shard
        return None
