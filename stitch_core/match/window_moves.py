"""The moves of the window that a match partition has yet to make, and how far each of its shards has come."""

from typing import NamedTuple

import numpy as np

from stitch_core.match.withdrawals import Withdrawals
from stitch_core.messages import DayClosed, Resent
from stitch_core.state.table import Table


class WindowMove(NamedTuple):
    """The days before `first_day` leave the window. Clicks from `open_day` on may still be arriving, and play no part
    in working out what that does to the scores."""

    clock_day: int
    first_day: int
    open_day: int


class Senders:
    """What each partition of a stage has said. A day is closed, or all evidence is resent, only when all say so."""

    def __init__(self) -> None:
        self.table = Table([("sources", "i8"), ("clock_day", "i8"), ("resent_sharding", "i8")])

    def note(self, message: DayClosed | Resent) -> None:
        slot, _ = self.table.claim(np.array([message.source], np.uint64))
        self.table.rows["sources"][slot] = message.sources
        if isinstance(message, DayClosed):
            self.table.rows["clock_day"][slot] = message.clock_day
        else:
            self.table.rows["resent_sharding"][slot] = message.sharding
        self.table.touch(slot)

    def said_by(self, source: int, column: str) -> int:
        return int(self.table.rows_of(np.array([source], np.uint64))[column][0])

    def least(self, column: str) -> int:
        """The lowest `clock_day` or `resent_sharding` of any sender. It is 0 while one has said nothing."""
        rows = self.table.rows.take(self.table.slots())
        return int(rows[column].min()) if len(rows) and len(rows) == rows["sources"][0] else 0


class WindowMoves:
    """The queue of moves of the window, and how far each shard has come in it."""

    def __init__(self) -> None:
        self.moves = Table([("first_day", "i8"), ("open_day", "i8")])  # by the clock's day
        self.shards = Table([("clock_day", "i8"), ("first_day", "i8"), ("days", "f4")])  # the last move, and the age
        self.withdrawals = Withdrawals()

    def _all(self) -> list[WindowMove]:
        slots = self.moves.slots()
        rows = zip(self.moves.keys[slots].tolist(), self.moves.rows[slots].tolist(), strict=True)
        return sorted(WindowMove(day, *row) for day, row in rows)

    def add(self, move: WindowMove) -> None:
        slot, _ = self.moves.claim(np.array([move.clock_day], np.uint64))
        self.moves.rows[slot] = move.first_day, move.open_day
        self.moves.touch(slot)

    @property
    def latest(self) -> WindowMove:
        """The last move that is due or made. It is all zeros if there is none."""
        return max(self._all(), default=WindowMove(0, 0, 0))

    def next_after(self, clock_day: int) -> WindowMove:
        return next(move for move in self._all() if move.clock_day > clock_day)

    def position(self, shard: int) -> tuple[int, int]:
        """The clock's day and the window's first day, as of the shard's last move."""
        clock_day, first_day, _ = self.shards.rows[self.shards.find(np.array([shard], np.uint64))[0]].tolist()
        return clock_day, first_day

    def record(self, shard: int, **values: float) -> None:
        """Set columns of the shard's row."""
        slot = self.shards.find(np.array([shard], np.uint64))
        for column, value in values.items():
            if self.shards.rows[column][slot] != value:
                self.shards.rows[column][slot] = value
                self.shards.touch(slot)

    @property
    def days(self) -> float:
        """The partition's age: that of its oldest shard. All began together, and a small one can only look younger."""
        return float(self.shards.rows["days"][self.shards.slots()].max(initial=0))

    @property
    def last_made(self) -> WindowMove:
        """The last move that all shards have made. It is all zeros if there is none."""
        least = self.shards.rows["clock_day"][self.shards.slots()].min(initial=2**62)
        return max((move for move in self._all() if move.clock_day <= least), default=WindowMove(0, 0, 0))

    def drop_made(self) -> int:
        """Forget the moves that all shards have made, but the last. Returns how many are still to be made."""
        days, last_day = self.moves.keys[self.moves.slots()], self.last_made.clock_day
        if (days < last_day).any():
            self.moves.remove(self.moves.find(days[days < last_day]))
        return int(np.count_nonzero(days > last_day))

    def start_shards(self, shards: list[int]) -> None:
        """Replace the shards with these, which start after the last move that all the old ones made."""
        last = self.last_made
        for table in (self.shards, self.withdrawals.table):
            table.remove(table.slots())
        slots, _ = self.shards.claim(np.array(shards, np.uint64))
        self.shards.rows[slots] = last.clock_day, last.first_day, 0
