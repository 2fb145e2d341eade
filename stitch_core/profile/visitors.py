"""Each visitor's row, with its day buckets and its trail, and their expiry."""

from collections.abc import Callable

import numpy as np

from stitch_core.base.arrays import Ragged
from stitch_core.base.types import Keys, Mask, Slots, TimesUs
from stitch_core.base.units import DAY_US, LAST_DAY, day_of
from stitch_core.browsing.trail import Trails
from stitch_core.features.buckets import BUCKET
from stitch_core.profile.consent import NEVER_US
from stitch_core.state.day_index import DayIndex
from stitch_core.state.disk_table import DiskTable
from stitch_core.state.table import Table

NO_DAY = LAST_DAY + 1
_VISITOR = np.dtype(
    [
        ("first_us", "i8"),  # 0 where format 1 stored the visitor, which is as good as long ago
        ("last_us", "i8"),
        ("refused_us", "i8"),
        ("granted_us", "i8"),
        ("since_us", "i8"),
        ("zones", "u8"),  # a bit for each zone in which match may hold it
        ("listed_in_window", "u8"),
        ("listed_in_retention", "u8"),
        ("oldest_day", "i4"),  # of its buckets, or NO_DAY
        ("crawler", "?"),
    ],
    align=True,
)


class VisitorStore:
    """Buckets and trails leave with the window, and the row with the retention."""

    def __init__(self, on_removed: Callable[[Keys], None]) -> None:
        """`on_removed` is told of the visitors that are erased or expire."""
        self.table, self.trails = DiskTable(_VISITOR, item=BUCKET), Trails()
        self.window = DayIndex(self.table, "listed_in_window", self._expire_buckets)
        self.retention = DayIndex(self.table, "listed_in_retention", self._expire_rows)
        self._on_removed = on_removed

    @property
    def tables(self) -> dict[str, Table]:
        indexes = self.window.tables("buckets") | self.retention.tables("visitors")
        return {"visitors": self.table, "trails": self.trails.table, **indexes}

    def fetch(self, visitors: Keys) -> None:
        """Bring visitors into `table`, without what has expired."""
        self.retention.fetch(visitors)
        self.window.fetch(visitors)

    def store(self, slots: Slots, buckets: Ragged, since_us: TimesUs | int) -> None:
        """Replace the visitors' buckets, and trim their trails to those days and to `since_us`."""
        self.table.items.set(slots, buckets)
        self.table.touch(slots)
        filled: Mask = buckets.sizes > 0
        oldest = np.full(len(slots), NO_DAY)
        oldest[filled] = np.minimum.reduceat(buckets.items["entry"] & LAST_DAY, buckets.bounds[:-1][filled])
        self.table.rows["oldest_day"][slots] = oldest
        self.window.add(slots[filled], oldest[filled])
        self.retention.add(slots, day_of(self.table.rows["last_us"][slots]))
        self.trails.trim(self.table.keys[slots], np.maximum(since_us, oldest * DAY_US))

    def remove(self, slots: Slots) -> None:
        visitors = self.table.keys[slots]
        self.window.discard(slots)
        self.retention.discard(slots)
        self.table.remove(slots)
        self.trails.trim(visitors, np.full(len(slots), NEVER_US))
        self._on_removed(visitors)

    def _expire_buckets(self, slots: Slots) -> None:
        buckets = self.table.items.get(slots)
        self.store(slots, buckets.where(buckets.items["entry"] & LAST_DAY >= self.window.first_day), 0)

    def _expire_rows(self, slots: Slots) -> None:
        days = day_of(self.table.rows["last_us"][slots])
        is_kept = days >= self.retention.first_day
        self.remove(slots[~is_kept])
        self.retention.add(slots[is_kept], days[is_kept])
