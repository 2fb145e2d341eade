"""A visitor's trail: its latest URLs in order, with their times."""

import numpy as np

from stitch_core.base.arrays import Ragged, bounds_of
from stitch_core.base.types import Array
from stitch_core.base.units import HALF_HOUR_US, SECOND_US, day_of
from stitch_core.state.index import ABSENT
from stitch_core.state.table import Table

DEPTHS = ("site", "section", "topic", "page")
STEP = np.dtype([("time_us", "i8"), ("urls", "u4", (len(DEPTHS),))])
MOST_STEPS = 512
# A page's first step in a visit: how many pages came before it there, and the log of the pause that it ended.
VIEW = np.dtype([("urls", "u4", (len(DEPTHS),)), ("day", "i4"), ("place", "i2"), ("pause", "i2")])
PAUSES = 12


class Trails:
    """Steps are ordered by time and then by page, and the last are kept, so the order of arrival changes nothing."""

    def __init__(self) -> None:
        self.table = Table([("first_us", "i8")], item=STEP)

    def add(self, visitors: Array, clicks: Ragged, since_us: Array) -> Array:
        """Take each visitor's clicks from its own time on. Gives a mask of the visitors that took a step."""
        clicks = clicks.where((clicks.items["page"] != 0) & (clicks.items["time_us"] >= since_us[clicks.owners]))
        stepped: Array = clicks.sizes > 0
        clicks = clicks.take(np.flatnonzero(stepped))
        new = np.empty(len(clicks.items), STEP)
        new["time_us"], new["urls"] = clicks.items["time_us"], np.column_stack([clicks.items[at] for at in DEPTHS])
        slots, _ = self.table.claim(visitors[stepped])
        old = self.table.items.get(slots)
        steps = np.concatenate([old.items, new])
        order = np.lexsort((steps["urls"][:, -1], steps["time_us"], np.append(old.owners, clicks.owners)))
        self._store(slots, latest(Ragged(old.bounds + clicks.bounds, steps[order]), MOST_STEPS))
        return stepped

    def trim(self, visitors: Array, since_us: Array) -> None:
        """Drop what each visitor did before its own time."""
        slots = self.table.find(visitors)
        slots, since_us = slots[slots != ABSENT], since_us[slots != ABSENT]
        aged = self.table.rows["first_us"][slots] < since_us
        old = self.table.items.get(slots[aged])
        self._store(slots[aged], old.where(old.items["time_us"] >= since_us[aged][old.owners]))

    def of(self, visitors: Array) -> Ragged:
        slots, sizes = self.table.find(visitors), np.zeros(len(visitors), np.int64)
        found = self.table.items.get(slots[slots != ABSENT])
        sizes[slots != ABSENT] = found.sizes
        return Ragged(bounds_of(sizes), found.items)

    def _store(self, slots: Array, trails: Ragged) -> None:
        filled = trails.sizes > 0
        self.table.items.set(slots, trails)
        self.table.rows["first_us"][slots[filled]] = trails.items["time_us"][trails.bounds[:-1][filled]]
        self.table.touch(slots)
        self.table.remove(slots[~filled])


def latest(lists: Ragged, most: int) -> Ragged:
    return lists.where(lists.bounds[1:][lists.owners] - np.arange(len(lists.items)) <= most)


def views_of(trails: Ragged) -> Ragged:
    """The trails without the steps that return to a page within a visit, which here ends after half an idle hour."""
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
