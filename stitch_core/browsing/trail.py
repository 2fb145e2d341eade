"""A visitor's trail: its latest URLs in order, with their times."""

import numpy as np

from stitch_core.base.arrays import Ragged, bounds_of
from stitch_core.base.types import Keys, Mask, Slots, TimesUs
from stitch_core.base.units import HALF_HOUR_US, SECOND_US, day_of
from stitch_core.state.disk_table import DiskTable
from stitch_core.state.index import ABSENT

DEPTHS = ("site", "section", "topic", "page")
STEP = np.dtype([("time_us", "i8"), ("urls", "u4", (len(DEPTHS),))])
MOST_STEPS = 512
# A view is the first step on a page within a visit. `place` counts the views before it in that visit. `pause` is the
# time since the step before, as the number of bits in its seconds, and below PAUSES.
VIEW = np.dtype([("urls", "u4", (len(DEPTHS),)), ("day", "i4"), ("place", "i2"), ("pause", "i2")])
PAUSES = 12


class Trails:
    """For each visitor, its latest MOST_STEPS clicks with a URL, as STEP rows.

    Steps are sorted by time and then by page before the oldest are dropped, so the order of arrival changes nothing.
    """

    def __init__(self) -> None:
        self.table = DiskTable([("first_us", "i8")], item=STEP)

    def add(self, visitors: Keys, clicks: Ragged, since_us: TimesUs) -> Mask:
        """Add each visitor's clicks from its `since_us` on. Returns, by visitor, whether any had a URL to add."""
        clicks = clicks.where((clicks.items["page"] != 0) & (clicks.items["time_us"] >= since_us[clicks.owners]))
        stepped: Mask = clicks.sizes > 0
        clicks = clicks.take(np.flatnonzero(stepped))
        new = np.empty(len(clicks.items), STEP)
        new["time_us"], new["urls"] = clicks.items["time_us"], np.column_stack([clicks.items[at] for at in DEPTHS])
        self.table.fetch(visitors[stepped])
        slots, _ = self.table.claim(visitors[stepped])
        old = self.table.items.get(slots)
        steps = np.concatenate([old.items, new])
        order = np.lexsort((steps["urls"][:, -1], steps["time_us"], np.append(old.owners, clicks.owners)))
        self._store(slots, latest(Ragged(old.bounds + clicks.bounds, steps[order]), MOST_STEPS))
        return stepped

    def trim(self, visitors: Keys, since_us: TimesUs) -> None:
        """Drop each visitor's steps from before its `since_us`."""
        self.table.fetch(visitors)
        slots = self.table.find(visitors)
        slots, since_us = slots[slots != ABSENT], since_us[slots != ABSENT]
        aged = self.table.rows["first_us"][slots] < since_us
        old = self.table.items.get(slots[aged])
        self._store(slots[aged], old.where(old.items["time_us"] >= since_us[aged][old.owners]))

    def of(self, visitors: Keys) -> Ragged:
        """Each visitor's steps, oldest first."""
        self.table.fetch(visitors)
        return self.table.lists_of(visitors)

    def _store(self, slots: Slots, trails: Ragged) -> None:
        filled = trails.sizes > 0
        self.table.items.set(slots, trails)
        self.table.rows["first_us"][slots[filled]] = trails.items["time_us"][trails.bounds[:-1][filled]]
        self.table.touch(slots)
        self.table.remove(slots[~filled])


def latest(lists: Ragged, most: int) -> Ragged:
    """The last `most` items of each list."""
    return lists.where(lists.bounds[1:][lists.owners] - np.arange(len(lists.items)) <= most)


def views_of(trails: Ragged) -> Ragged:
    """Each trail as VIEW rows, leaving out the steps that return to a page within a visit.

    Here a visit always ends after 30 idle minutes.
    """
    steps = trails.items
    pauses_us = np.diff(steps["time_us"], prepend=0)
    pauses_us[trails.bounds[:-1][trails.sizes > 0]] = 2 * HALF_HOUR_US
    visits = np.cumsum(pauses_us > HALF_HOUR_US)
    first = np.zeros(len(steps), np.bool_)
    first[np.unique(visits << 32 | steps["urls"][:, -1], return_index=True)[1]] = True
    views, visits = np.empty(first.sum(), VIEW), visits[first]
    views["urls"], views["day"] = steps["urls"][first], day_of(steps["time_us"][first])
    views["place"] = np.arange(len(views)) - np.searchsorted(visits, visits)
    views["pause"] = np.minimum(np.frexp(pauses_us[first] // SECOND_US)[1], PAUSES - 1)
    return Ragged(bounds_of(first)[trails.bounds], views)
