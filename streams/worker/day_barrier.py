"""Keeps a backfill in order of day across partitions, so that days leave the window as they do in a replay.

Day d has two turns. In turn 2d its census goes to the profile partitions, which may expire an old day. In turn 2d + 1
its clicks go. A decode task takes a new turn only when the other input partitions have nothing earlier and the
profile partitions have committed all that was sent. So the match partitions see each expiry between two days.

Nothing deadlocks: profile tasks never wait, a decode task commits its next turn before it waits, and the earliest of
those can go. Clicks of a day whose turns were taken, which is all live traffic, do not wait.
"""

import asyncio
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from aiokafka import TopicPartition

from stitch_core.base.types import Array
from stitch_core.base.units import day_of
from stitch_core.clicks.batch import Clicks
from streams.kafka.cluster import NEVER, Cluster, Offsets

LOOKAHEAD = 256  # with fewer records in hand, the first may only seem to be of a later day


@dataclass(frozen=True)
class Piece:
    """What goes to the profile partitions in one commit."""

    counted: Clicks | None = None  # the clicks to take a census of
    sent: Clicks | None = None
    begun_day: int = 0  # in a census turn, its day, even if one visitor's late clicks outnumber that day's


class Backlog:
    """What a decode task has read and not passed on.

    A day's share ends where the fewest clicks are left on the wrong side. So a clock that is ahead holds nothing up,
    and a late click pulls nothing forward. A run of one visitor's clicks on one day counts as one.
    """

    def __init__(self, offset: int, turn: int) -> None:
        self.end = offset
        self.turn = turn  # the last one taken
        self._clicks: Clicks | None = None
        self._first = 0  # the clicks before it have gone, and are not in the three arrays
        self._offsets: Array = np.zeros(0, np.int64)
        self._days: Array = np.zeros(0, np.int64)
        self._weights: Array = np.zeros(0, np.int64)
        self._next_day: int | None = None
        self._rejects: list[tuple[int, bytes]] = []

    def __len__(self) -> int:
        return len(self._offsets) + len(self._rejects)

    def add(self, clicks: Clicks, offsets: Array, rejects: list[tuple[int, bytes]], today: int) -> None:
        held = self._next(len(self._offsets))
        self._clicks, self._first = Clicks.concat([held, clicks]) if held else clicks, 0
        self._offsets = np.concatenate([self._offsets, offsets])
        self._rejects += rejects
        days = np.minimum(day_of(self._clicks.rows["time_us"]), today)
        visitors = self._clicks.rows["visitor"]
        self._days, self._weights, self._next_day = days, np.ones(len(days), np.int64), None
        self._weights[1:] = (days[1:] != days[:-1]) | (visitors[1:] != visitors[:-1])
        if len(days) >= LOOKAHEAD and np.median(days) < self._open_day:
            self.turn = -1  # a backfill, after a trial click or a wrong clock took a later turn

    @property
    def offset(self) -> int:
        """Where the first click still held came from."""
        return int(self._offsets[0]) if len(self._offsets) else self.end

    @property
    def _open_day(self) -> int:
        return (self.turn - 1) // 2

    @property
    def next_turn(self) -> int:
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
        """The offset up to which `next_turn` holds."""
        return NEVER if len(self._offsets) and len(self) >= LOOKAHEAD else self.end

    def take_turn(self) -> Piece:
        turn = self.next_turn
        if self.must_wait:
            self.turn = turn
        if turn % 2 == 0:
            day, counted = turn // 2, self._next(self._count_until(turn // 2))
            has_begun = counted is not None and (day_of(counted.rows["time_us"]) == day).any()  # not by a fast clock
            return Piece(counted, None, day if has_begun else 0)
        count = self._count_until(self._open_day)
        clicks = self._next(count)
        self._first += count
        self._offsets, self._days, self._weights = self._offsets[count:], self._days[count:], self._weights[count:]
        self._next_day = None
        return Piece(clicks, clicks)

    def take_rejects(self) -> list[bytes]:
        """The lines for the rejected records before `offset`."""
        count = bisect_left(self._rejects, (self.offset, b""))
        taken, self._rejects = self._rejects[:count], self._rejects[count:]
        return [line for _, line in taken]

    def _count_until(self, day: int) -> int:
        """How many clicks go with this day. Those of one record go together, since they share an offset."""
        misplaced = np.append(0, np.cumsum(np.where(self._days > day, self._weights, -self._weights)))
        count = len(self._days) - int(misplaced[::-1].argmin())
        return count and int(np.searchsorted(self._offsets, self._offsets[count - 1], "right"))

    def _next(self, count: int) -> Clicks | None:
        if not count or self._clicks is None:
            return None
        whole = count == len(self._clicks)
        return self._clicks if whole else self._clicks.take(np.arange(self._first, self._first + count))


class Gate:
    """Stands before one turn of one task. It waits only for what was written before it was first asked."""

    def __init__(self, cluster: Cluster, own: TopicPartition, turn: int) -> None:
        self.turn = turn
        self._cluster = cluster
        self._siblings = [partition for partition in cluster.inputs("decode") if partition != own]
        self._sibling_ends: Offsets | None = None
        self._profile_ends: Offsets | None = None
        self._asked = 0

    async def opens_soon(self) -> bool:
        """Whether the turn may be taken. If not, it pauses first: briefly at the start, as most waits are short."""
        if await self._is_open():
            return True
        self._asked += 1
        await asyncio.sleep(min(0.2, 0.004 + 0.001 * self._asked))
        return False

    async def _is_open(self) -> bool:
        if self._profile_ends is None:
            if self._siblings and not await self._siblings_are_ready():
                return False
            profiles = self._cluster.partitions(self._cluster.topics.input("profile"))
            self._profile_ends = await self._cluster.ends(profiles)
        return await self._cluster.has_reached(self._profile_ends)

    async def _siblings_are_ready(self) -> bool:
        ends = self._sibling_ends = self._sibling_ends or await self._cluster.ends(self._siblings)
        progress = await self._cluster.progress(self._siblings)
        return all(
            progress[sibling].offset >= end
            or (progress[sibling].next_turn >= self.turn and progress[sibling].horizon >= end)
            for sibling, end in ends.items()
        )
