"""Expiry for a `DiskTable`, in bounded steps and without a pass over the table."""

from collections.abc import Callable

import numpy as np

from stitch_core.base.arrays import distinct
from stitch_core.base.types import Days, Keys, Slots
from stitch_core.state.disk_table import DiskTable
from stitch_core.state.group_index import LAST_GROUP, GroupIndex
from stitch_core.state.table import Table

_ROWS_A_PAGE = 128
# Nothing is listed before `oldest_day`, or on a page before `next_page`.
_PROGRESS = np.dtype([("first_day", "i8"), ("oldest_day", "i8"), ("next_page", "u8")])
_AT_START = np.array([(0, LAST_GROUP, 0)], _PROGRESS)


class DayIndex:
    """Lists rows of a table under a day, and gives each to `expire` once `first_day` has passed that day.

    `expire` drops what is too old in the row. It then removes the row, or lists it again under the oldest day that is
    left. That happens in `sweep`, or in `fetch` if the row is needed first. So whoever reads through `fetch` cannot
    tell how far the sweep has come.
    """

    def __init__(self, table: DiskTable, column: str, expire: Callable[[Slots], None]) -> None:
        """`column` is a "u8" of the table's rows, for the index's own use."""
        self._table, self._expire = table, expire
        self._index = GroupIndex(table, column, _ROWS_A_PAGE)
        self._progress = Table(_PROGRESS)  # at most one row

    def tables(self, name: str) -> dict[str, Table]:
        return {f"{name} by day": self._index.table, f"{name} sweep": self._progress}

    @property
    def first_day(self) -> int:
        """The oldest day that is kept."""
        return self._get("first_day")

    @first_day.setter
    def first_day(self, day: int) -> None:
        if max(day, 0) < self.first_day:  # rows may now be listed behind the sweep
            self._set("next_page", 0)
        self._set("first_day", max(day, 0))

    @property
    def owes_sweep(self) -> bool:
        return self.has_listed_before(self.first_day)

    def has_listed_before(self, day: int) -> bool:
        """Whether a row may be listed under an earlier day. If not, none is."""
        return self._get("oldest_day") < day

    def fetch(self, keys: Keys) -> None:
        """Fetch the table's rows, and expire those that are due."""
        self._table.fetch(keys)
        if self.owes_sweep:
            slots = self._table.present(distinct(keys))
            days = self._index.groups(slots)
            self._expire_now(slots[(days >= 0) & (days < self.first_day)])

    def sweep(self, rows: int) -> None:
        """Expire about so many of the rows that are due."""
        if not self.owes_sweep:
            return
        pages = self._index.pages(self._get("oldest_day"), self.first_day - 1)
        slots, left = self._index.read(range(max(pages.start, self._get("next_page")), pages.stop), rows)
        self._set("next_page", left.start if left else 0)
        if not left:
            self._set("oldest_day", self.first_day)
        self._expire_now(slots)

    def add(self, slots: Slots, days: Days) -> None:
        """List distinct rows under these days, unless they are listed under earlier ones.

        A day that has already gone counts as `first_day`, so what arrives that late stays until the next day goes.
        """
        days, listed = np.maximum(days, self.first_day), self._index.groups(slots)
        if len(wanted := np.flatnonzero((listed < 0) | (days < listed))):
            self._index.file(slots[wanted], days[wanted])
            self._set("oldest_day", min(self._get("oldest_day"), int(days[wanted].min())))

    def discard(self, slots: Slots) -> None:
        """Take rows off the index. Call it before they are removed from the table."""
        self._index.discard(slots)

    def _expire_now(self, slots: Slots) -> None:
        if len(slots):
            self._index.discard(slots)
            self._expire(slots)

    def _get(self, name: str) -> int:
        return int((self._progress.rows if len(self._progress) else _AT_START)[name][0])

    def _set(self, name: str, value: int) -> None:
        if value != self._get(name):
            slot, added = self._progress.claim(np.zeros(1, np.uint64))
            self._progress.rows[slot[added]] = _AT_START
            self._progress.rows[name][slot] = value
            self._progress.touch(slot)
