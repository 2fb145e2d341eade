"""Keeps the input partitions in step, day by day, while old clicks are loaded (a backfill).

The window moves with the clicks' own times. If one partition ran weeks ahead of another, days would expire before the
slower partition's clicks had arrived, and the result would differ from a replay's. So all decode tasks go through the
same numbered steps, called *turns*. Day d has two:

- Turn 2d sends the day's census, a summary of who clicked on which day, to every profile partition. That may move their
  clocks, and expire an old day.
- Turn 2d + 1 sends the day's clicks.

Before a task takes a new turn, it waits at a `DayBarrier` until no other input partition has an earlier turn left, and
the profile partitions have committed all that was sent to them. So the match stage sees each expiry between two days,
and never in the middle of one.

This cannot deadlock. Profile tasks never wait, a decode task commits the number of its next turn before it waits, and
the task with the lowest number can always go. Clicks of a day whose turns were already taken do not wait, so live
traffic passes straight through.
"""

import asyncio
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from aiokafka import TopicPartition

from stitch_core.base.types import Counts, Days, Integers
from stitch_core.base.units import day_of
from stitch_core.clicks.batch import Clicks
from streams.kafka.cluster import NEVER, Cluster, Offsets

LOOKAHEAD = 256  # records to read before choosing the next day, so that a few stray clicks do not decide it


@dataclass(frozen=True)
class TurnOutput:
    """What a decode task sends to the profile partitions in one commit. The default is nothing."""

    counted: Clicks | None = None  # the clicks to take a census of
    sent: Clicks | None = None  # the clicks to send; None in a census turn
    begun_day: int = 0  # the day of a census turn. It begins even if one visitor's late clicks outnumber its own.


class Backlog:
    """The clicks that a decode task has read and not yet sent, in the order of their offsets.

    Clicks are only roughly in order of day, but must leave in order of offset. So the boundary after a day is put where
    the fewest clicks end up on the wrong side of it. Then one click from a fast clock holds nothing up, and one late
    click does not pull later days forward. A run of one visitor's clicks on one day counts as a single click.
    """

    def __init__(self, offset: int, turn: int) -> None:
        self.end = offset  # the offset after the last record that was read
        self.turn = turn  # the last turn taken
        self._clicks: Clicks | None = None
        self._first = 0  # earlier rows of `_clicks` were sent. The three arrays below have an entry for each later row.
        self._offsets: Integers = np.zeros(0, np.int64)
        self._days: Days = np.zeros(0, np.int64)
        self._weights: Counts = np.zeros(0, np.int64)  # 0 if the click before has the same visitor and day, else 1
        self._next_day: int | None = None
        self._rejects: list[tuple[int, bytes]] = []

    def __len__(self) -> int:
        return len(self._offsets) + len(self._rejects)

    def add(self, clicks: Clicks, offsets: Integers, rejects: list[tuple[int, bytes]], today: int) -> None:
        """Append clicks, with the offset of each, and rejected records as (offset, line).

        A click from after `today` is treated as today's.
        """
        held = self._next(len(self._offsets))
        self._clicks, self._first = Clicks.concat([held, clicks]) if held else clicks, 0
        self._offsets = np.concatenate([self._offsets, offsets])
        self._rejects += rejects
        days = np.minimum(day_of(self._clicks.rows["time_us"]), today)
        visitors = self._clicks.rows["visitor"]
        self._days, self._weights, self._next_day = days, np.ones(len(days), np.int64), None
        self._weights[1:] = (days[1:] != days[:-1]) | (visitors[1:] != visitors[:-1])
        if len(days) >= LOOKAHEAD and np.median(days) < self._open_day:
            # A backfill has begun after a test click or a wrong clock took a later turn, so start the turns again.
            self.turn = -1

    @property
    def offset(self) -> int:
        """The offset of the first click still held, or `end` if there is none. It is the offset to commit."""
        return int(self._offsets[0]) if len(self._offsets) else self.end

    @property
    def _open_day(self) -> int:
        """The last day whose clicks may be sent without waiting."""
        return (self.turn - 1) // 2

    @property
    def next_turn(self) -> int:
        """The turn that the first clicks need, or `NEVER` if there are no clicks."""
        if not len(self._offsets):
            return NEVER
        if self._next_day is None:
            days = range(int(self._days.min()), int(self._days.max()) + 1)
            self._next_day = days[bisect_left(days, 1, key=self._count_until)]
        census_turn = 2 * self._next_day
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
            day, counted = turn // 2, self._next(self._count_until(turn // 2))
            # A click from the future is filed under today, but does not show that today has begun.
            has_begun = counted is not None and (day_of(counted.rows["time_us"]) == day).any()
            return TurnOutput(counted, None, day if has_begun else 0)
        count = self._count_until(self._open_day)
        clicks = self._next(count)
        self._first += count
        self._offsets, self._days, self._weights = self._offsets[count:], self._days[count:], self._weights[count:]
        self._next_day = None
        return TurnOutput(clicks, clicks)

    def take_rejects(self) -> list[bytes]:
        """Remove and return the lines for the rejected records before `offset`."""
        count = bisect_left(self._rejects, (self.offset, b""))
        taken, self._rejects = self._rejects[:count], self._rejects[count:]
        return [line for _, line in taken]

    def _count_until(self, day: int) -> int:
        """How many of the first clicks to send with `day` or earlier. Clicks that share an offset stay together."""
        misplaced = np.append(0, np.cumsum(np.where(self._days > day, self._weights, -self._weights)))
        count = len(self._days) - int(misplaced[::-1].argmin())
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
        return await self._cluster.has_reached(self._profile_ends)

    async def _siblings_are_ready(self) -> bool:
        """Whether each other input partition is read to its end, or has only this turn and later ones left."""
        ends = self._sibling_ends = self._sibling_ends or await self._cluster.ends(self._siblings)
        progress = await self._cluster.progress(self._siblings)
        return all(
            progress[sibling].offset >= end
            or (progress[sibling].next_turn >= self.turn and progress[sibling].horizon >= end)
            for sibling, end in ends.items()
        )
