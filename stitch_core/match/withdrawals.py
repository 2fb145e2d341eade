"""Withdrawals of consent that overtook a move of the window.

A move scores the evidence as of midnight. If a later refusal took a visitor out of that, the others' pairs would depend
on how far match had got when it came. So the visitor's days before that midnight stay until the move is made. The graph
hears of the refusal at once, and does not use or keep the visitor's own pairs.
"""

import numpy as np

from stitch_core.base.arrays import mix_columns
from stitch_core.base.types import Days, Keys, Slots
from stitch_core.state.table import Table


class Withdrawals:
    """A row says that a shard must drop a visitor's days before `open_day`, at the end of the move to `clock_day`."""

    def __init__(self) -> None:
        self.table = Table([("visitor", "u8"), ("shard", "i8"), ("clock_day", "i8"), ("open_day", "i8")])

    def put_off(self, shard: int, visitors: Keys, clock_day: int, open_day: int) -> None:
        slots, _ = self.table.claim(mix_columns(visitors, np.full(len(visitors), clock_day << 32 | shard)))
        self.table.rows[slots] = 0, shard, clock_day, open_day
        self.table.rows["visitor"][slots] = visitors

    def kept_before(self, shard: int, visitors: Keys) -> Days:
        """By visitor, the day before which its evidence only waits for a move, or 0."""
        rows, days = self.table.rows.take(self._slots(shard, visitors)), np.zeros(len(visitors), np.int64)
        order = np.argsort(visitors)
        np.maximum.at(days, order[np.searchsorted(visitors, rows["visitor"], sorter=order)], rows["open_day"])
        return days

    def drop(self, shard: int, visitors: Keys) -> None:
        self.table.remove(self._slots(shard, visitors))

    def take_due(self, shard: int, clock_day: int, limit: int) -> Keys:
        """Remove some of the rows that wait for this move, and return their visitors."""
        slots, rows = self.table.slots(), self.table.rows
        slots = slots[(rows["shard"][slots] == shard) & (rows["clock_day"][slots] == clock_day)][:limit]
        visitors = np.sort(rows["visitor"][slots])
        self.table.remove(slots)
        return visitors

    def _slots(self, shard: int, visitors: Keys) -> Slots:
        slots, rows = self.table.slots(), self.table.rows
        found: Slots = slots[(rows["shard"][slots] == shard) & np.isin(rows["visitor"][slots], visitors)]
        return found
