"""Finds the visitors that are past the retention, and drops the uses of logins that have left the window."""

import numpy as np

from stitch_core.base.types import Keys, Slots
from stitch_core.base.units import day_of
from stitch_core.graph.people import People
from stitch_core.graph.site_clock import SiteClock
from stitch_core.settings import Settings
from stitch_core.state.table import Table

_VISITORS, _USES = np.arange(2, dtype=np.uint64).reshape(2, 1)


class Retention:
    """A new day can make any number of visitors *overdue*, so they are found a part at a time, by the index by day.

    Until that is done, the stage must look for overdue visitors among those that a message reaches, and expire them
    first. So it makes no difference how far the sweep has come.
    """

    def __init__(self, people: People, clock: SiteClock, settings: Settings) -> None:
        self.table = Table([("first_day", "i8")])  # for visitors and for uses: nothing older is left
        self._people, self._clock, self._settings = people, clock, settings

    @property
    def owes_visitors(self) -> bool:
        return self._owes(_VISITORS, self._settings.retention_days)

    @property
    def owes_uses(self) -> bool:
        return self._owes(_USES, self._settings.window_days)

    def overdue(self, slots: Slots) -> Slots:
        """Those of these visitors whose last click is older than the retention."""
        last_days = day_of(self._people.visitors.rows["last_us"][slots])
        return slots[last_days < self._clock.day - self._settings.retention_days]

    def next_overdue(self, limit: int) -> tuple[int, Slots]:
        """Look at about `limit` visitors. Returns how many, and the overdue ones, which the caller must remove."""
        by_day, first_day = self._people.by_day, self._first_day(self._settings.retention_days)
        slots, left = by_day.read(by_day.pages(0, first_day - 1), limit)
        overdue = self.overdue(slots)
        self._people.file_by_day(np.setdiff1d(slots, overdue))
        if not left:
            self._finish(_VISITORS, first_day)
        return len(slots), overdue

    def expire_uses(self, limit: int) -> int:
        """Drop the old uses of about `limit` logins at most. Returns how many logins that were."""
        logins, first_day = self._people.logins, self._first_day(self._settings.window_days)
        slots, left = logins.by_oldest_use.read(logins.by_oldest_use.pages(0, first_day - 1), limit)
        logins.expire_uses(slots, first_day)
        if not left:
            self._finish(_USES, first_day)
        return len(slots)

    def _first_day(self, days_kept: int) -> int:
        return max(self._clock.day - days_kept, 0)

    def _owes(self, kind: Keys, days_kept: int) -> bool:
        return self._first_day(days_kept) != int(self.table.rows["first_day"][self.table.present(kind)].sum())

    def _finish(self, kind: Keys, first_day: int) -> None:
        slot, _ = self.table.claim(kind)
        self.table.rows["first_day"][slot] = first_day
        self.table.touch(slot)
