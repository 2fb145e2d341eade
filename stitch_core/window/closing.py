"""When a day is complete, so that match may move its window.

A click may be up to an hour late. So a day's evidence is whole only an hour after midnight, though the clock moves at
midnight. Match measures what expiry does to each pair on that whole evidence, and so needs to be told of the hour.
"""

import numpy as np

from stitch_core.messages import Census, DayClosed
from stitch_core.state.table import Table


class DayCloser:
    """Holds back the news of the clock's last move until a census shows that the days before it are complete."""

    def __init__(self, source: int, sources: int) -> None:
        self.table = Table([("first_day", "i8"), ("open_day", "i8")])  # at most one row, by the clock's day
        self._source, self._sources = source, sources

    def open(self, clock_day: int, first_day: int, seen: Census) -> None:
        """Note a move of the clock. On a quiet site it runs behind, so the census says which day is still open."""
        slot, _ = self.table.claim(np.array([clock_day], np.uint64))
        self.table.rows[slot] = first_day, max(clock_day, seen.begun_day)

    def close(self, before_day: int) -> list[DayClosed]:
        """The news that was held back, if it needs only the days before this one to be complete."""
        slots = self.table.slots()
        slots = slots[self.table.rows["open_day"][slots] <= before_day]
        moves = zip(self.table.keys[slots].tolist(), self.table.rows[slots].tolist(), strict=True)
        closed = [
            DayClosed(clock_day, first, open_, self._source, self._sources) for clock_day, (first, open_) in moves
        ]
        if closed:
            self.table.remove(slots)
        return closed
