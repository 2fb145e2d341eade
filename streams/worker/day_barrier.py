"""Keeps the input partitions in step, day by day, while old clicks are loaded (a backfill).

The window moves with the clicks' own times. If one partition ran weeks ahead of another, days would expire before the
slower partition's clicks had arrived, and the result would differ from a replay's. So all decode tasks go through the
same *periods*. Day d has two: period 2d is its first hour, in which late clicks of the day before still arrive, and
period 2d + 1 is the rest. Each period p takes two numbered steps, called *turns*:

- Turn 2p sends a census, a summary of who clicked on which day, to every profile partition. In a day's first period
  that moves their clocks. In its second, it closes the day before, so that match moves its window.
- Turn 2p + 1 sends the period's clicks.

Before a task takes a new turn, it waits at a `DayBarrier` until no other input partition has an earlier turn left, and
the profile partitions have committed all that was sent to them. So a day is closed only when all its clicks are in.

Once visitors expire, it also waits for the match partitions. The graph keeps an expired visitor's identity together as
it stands at midnight, so it must hear all of the old day before that, and nothing of the new one.

This cannot deadlock. Later tasks never wait, a decode task commits the number of its next turn before it waits, and
the task with the lowest number can always go. Clicks of a period whose turns were already taken do not wait, so live
traffic passes straight through.
"""

import asyncio
from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np
from aiokafka import TopicPartition

from stitch_core.base.types import Counts, Integers, TimesUs
from stitch_core.base.units import LATE_US, day_of
from stitch_core.clicks.batch import Clicks
from stitch_core.match.stage import PROFILES_A_STEP
from stitch_core.messages import Census
from stitch_core.window.clock import census
from streams.kafka.cluster import NEVER, Cluster, Offsets

LOOKAHEAD = 256  # records to read before choosing the next period, so that a few stray clicks do not decide it


@dataclass(frozen=True)
class TurnOutput:
    """What a decode task sends to the profile partitions in one commit. The default is nothing."""

    counted: Clicks | None = None  # the clicks to take a census of
    sent: Clicks | None = None  # the clicks to send; None in a census turn
    begun_day: int = 0  # the day of a census turn. It begins even if one visitor's late clicks outnumber its own.
    open_day: int = 0  # as in `Census`. Only the turn can tell, since other partitions may hold earlier clicks.

    def census(self, today: int) -> Census:
        assert self.counted is not None
        seen = census(self.counted, today)
        return replace(
            seen, begun_day=seen.begun_day if self.sent is not None else self.begun_day, open_day=self.open_day
        )


def period_of(times_us: TimesUs) -> Integers:
    return day_of(times_us) + day_of(times_us - LATE_US) + 1


class Backlog:
    """The clicks that a decode task has read and not yet sent, in the order of their offsets.

    Clicks are only roughly in order of time, but must leave in order of offset. So the boundary after a period is put
    where the fewest clicks end up on the wrong side of it. Then one click from a fast clock holds nothing up, and one
    late click does not pull later days forward. A run of one visitor's clicks in one period counts as a single click.
    """

    def __init__(self, offset: int, turn: int) -> None:
        self.end = offset  # the offset after the last record that was read
        self.turn = turn  # the last turn taken
        self._clicks: Clicks | None = None
        self._first = 0  # earlier rows of `_clicks` were sent. The three arrays below have an entry for each later row.
        self._offsets: Integers = np.zeros(0, np.int64)
        self._periods: Integers = np.zeros(0, np.int64)
        self._weights: Counts = np.zeros(0, np.int64)  # 0 if the click before has the same visitor and period, else 1
        self._next_period: int | None = None
        self._rejects: list[tuple[int, bytes]] = []

    def __len__(self) -> int:
        return len(self._offsets) + len(self._rejects)

    def add(self, clicks: Clicks, offsets: Integers, rejects: list[tuple[int, bytes]], now_us: int) -> None:
        """Append clicks, with the offset of each, and rejected records as (offset, line).

        A click from after `now_us` is treated as of that time.
        """
        held = self._next(len(self._offsets))
        self._clicks, self._first = Clicks.concat([held, clicks]) if held else clicks, 0
        self._offsets = np.concatenate([self._offsets, offsets])
        self._rejects += rejects
        periods = period_of(np.minimum(self._clicks.rows["time_us"], now_us))
        visitors = self._clicks.rows["visitor"]
        self._periods, self._weights, self._next_period = periods, np.ones(len(periods), np.int64), None
        self._weights[1:] = (periods[1:] != periods[:-1]) | (visitors[1:] != visitors[:-1])
        if len(periods) >= LOOKAHEAD and np.median(periods) < self._open_period:
            # A backfill has begun after a test click or a wrong clock took a later turn, so start the turns again.
            self.turn = -1

    @property
    def offset(self) -> int:
        """The offset of the first click still held, or `end` if there is none. It is the offset to commit."""
        return int(self._offsets[0]) if len(self._offsets) else self.end

    @property
    def _open_period(self) -> int:
        """The last period whose clicks may be sent without waiting."""
        return (self.turn - 1) // 2

    @property
    def next_turn(self) -> int:
        """The turn that the first clicks need, or `NEVER` if there are no clicks."""
        if not len(self._offsets):
            return NEVER
        if self._next_period is None:
            periods = range(int(self._periods.min()), int(self._periods.max()) + 1)
            self._next_period = periods[bisect_left(periods, 1, key=self._count_until)]
        census_turn = 2 * self._next_period
        return census_turn if self.turn < census_turn else census_turn + 1

    @property
    def must_wait(self) -> bool:
        return self.turn < self.next_turn < NEVER

    @property
    def horizon(self) -> int:
        """The offset up to which no record needs a turn before `next_turn`.

        With `LOOKAHEAD` records in hand, the task vouches for the whole partition. Otherwise only for what it has read.
        """
        return NEVER if len(self._offsets) and len(self) >= LOOKAHEAD else self.end

    def take_turn(self) -> TurnOutput:
        """Take `next_turn`, and return what to send. If `must_wait`, pass the barrier first.

        A census turn leaves the clicks in the backlog, and a click turn removes them.
        """
        turn = self.next_turn
        if self.must_wait:
            self.turn = turn
        if turn % 2 == 0:
            period = turn // 2
            counted, begun = self._next(self._count_until(period)), period // 2
            # A click from the future is filed under today, but does not show that today has begun.
            has_begun = counted is not None and (day_of(counted.rows["time_us"]) == begun).any()
            return TurnOutput(counted, None, begun if has_begun else 0, (period - 1) // 2)
        count = self._count_until(self._open_period)
        clicks = self._next(count)
        self._first += count
        self._offsets, self._periods, self._weights = (
            self._offsets[count:],
            self._periods[count:],
            self._weights[count:],
        )
        self._next_period = None
        # On a quiet site the clock can move with any click, and the day before must then close at once.
        return TurnOutput(clicks, clicks, open_day=(self._open_period - 1) // 2)

    def take_rejects(self) -> list[bytes]:
        """Remove and return the lines for the rejected records before `offset`."""
        count = bisect_left(self._rejects, (self.offset, b""))
        taken, self._rejects = self._rejects[:count], self._rejects[count:]
        return [line for _, line in taken]

    def _count_until(self, period: int) -> int:
        """How many of the first clicks to send with `period` or earlier. Clicks that share an offset stay together."""
        misplaced = np.append(0, np.cumsum(np.where(self._periods > period, self._weights, -self._weights)))
        count = len(self._periods) - int(misplaced[::-1].argmin())
        return count and int(np.searchsorted(self._offsets, self._offsets[count - 1], "right"))

    def _next(self, count: int) -> Clicks | None:
        if not count or self._clicks is None:
            return None
        whole = count == len(self._clicks)
        return self._clicks if whole else self._clicks.take(np.arange(self._first, self._first + count))


class DayBarrier:
    """Tells one decode task when it may take one turn.

    It reads each topic's end offsets only once, so that records which keep arriving cannot keep it closed.
    """

    def __init__(self, cluster: Cluster, partition: TopicPartition, turn: int) -> None:
        self.turn = turn
        self._cluster = cluster
        self._siblings = [other for other in cluster.inputs("decode") if other != partition]
        self._sibling_ends: Offsets | None = None
        self._profile_ends: Offsets | None = None
        self._match_ends: Offsets | None = None
        self._polls = 0

    async def poll(self) -> bool:
        """Return whether the turn may be taken. If not, sleep first: briefly at the start, as most waits are short."""
        if await self._is_open():
            return True
        self._polls += 1
        await asyncio.sleep(min(0.2, 0.004 + 0.001 * self._polls))
        return False

    async def _is_open(self) -> bool:
        if self._profile_ends is None:
            if self._siblings and not await self._siblings_are_ready():
                return False
            profiles = self._cluster.partitions(self._cluster.topics.input("profile"))
            self._profile_ends = await self._cluster.ends(profiles)
        if self._match_ends is None:
            progress = await self._cluster.progress(list(self._profile_ends))
            if not all(progress[profile].has_reached(end) for profile, end in self._profile_ends.items()):
                return False
            if not any(profile.is_at_retention for profile in progress.values()):
                return True
            self._match_ends = await self._cluster.ends(self._cluster.inputs("match"))
        progress = await self._cluster.progress(list(self._match_ends))
        return all(  # If a partition owes more than a step's work, clicks would wait for seconds.
            progress[match].has_reached(end, fully=progress[match].owed <= PROFILES_A_STEP)
            for match, end in self._match_ends.items()
        )

    async def _siblings_are_ready(self) -> bool:
        """Whether each other input partition is read to its end, or has only this turn and later ones left."""
        ends = self._sibling_ends = self._sibling_ends or await self._cluster.ends(self._siblings)
        progress = await self._cluster.progress(self._siblings)
        return all(
            progress[sibling].has_reached(end)
            or (progress[sibling].next_turn >= self.turn and progress[sibling].horizon >= end)
            for sibling, end in ends.items()
        )
