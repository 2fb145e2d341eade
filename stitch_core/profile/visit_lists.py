"""Stores each visitor's visits in time order, so that a click rewrites only the few that are near it."""

from itertools import pairwise

import numpy as np

from stitch_core.base.arrays import Ragged, bounds_of, distinct, joined, mix_columns, run_bounds
from stitch_core.base.compiling import compiled
from stitch_core.base.types import Keys, Mask, Rows, Slots
from stitch_core.base.units import DAY_US, day_of
from stitch_core.state.day_index import DayIndex
from stitch_core.state.disk_table import DiskTable
from stitch_core.state.table import Table

# A visit, or with 0 clicks a bookmark.
SPAN = np.dtype([("start_us", "i8"), ("end_us", "i8"), ("clicks", "i8"), ("login_us", "i8"), ("account", "u8")])
VISITS_A_PAGE = 64


class VisitLists:
    """Most visitors have all their visits in their own row.

    A longer list is *folded*: its earlier visits move to pages, and each page leaves a *bookmark* in the list, with
    the start of its first visit. The last item of a list is always a visit. A visit is kept until its end passes the
    retention.
    """

    def __init__(self) -> None:
        self._lists = DiskTable([("listed", "u8")], item=SPAN)
        self._pages = DiskTable([("unused", "u1")], item=SPAN)  # by the hash of the visitor and the bookmark's start
        self.retention = DayIndex(self._lists, "listed", self._expire)

    @property
    def tables(self) -> dict[str, Table]:
        return {"visits": self._lists, "visit pages": self._pages, **self.retention.tables("visits")}

    def check_out(self, visitors: Keys, clicks: Ragged, gap_us: int) -> Ragged:
        """The lists of distinct visitors, with the pages that their clicks may change unfolded. Call `store` next."""
        spans = self._stored(visitors)
        return self._unfolded(visitors, spans, _bookmarks_near(spans, clicks, gap_us), removes_pages=True)

    def store(self, visitors: Keys, spans: Ragged) -> None:
        """Replace the lists of distinct visitors. No list may be empty."""
        self._lists.fetch(visitors)
        slots, _ = self._lists.claim(visitors)
        self._lists.items.set(slots, spans)
        self._lists.touch(slots)
        is_visit, owners = spans.items["clicks"] != 0, spans.owners
        is_long = np.bincount(owners[is_visit], minlength=len(slots)) > VISITS_A_PAGE
        is_long[owners[1:][is_visit[:-1] & ~is_visit[1:] & (owners[:-1] == owners[1:])]] = True
        for slot in slots[is_long].reshape(-1, 1):
            self._fold(slot)
        firsts = self._lists.items.heap[self._lists.items.starts[slots]]
        self.retention.add(slots, day_of(firsts["end_us"]))

    def all_of(self, visitors: Keys) -> Ragged:
        spans = self._stored(visitors)
        return self._unfolded(visitors, spans, spans.items["clicks"] == 0, removes_pages=False)

    def erase(self, visitors: Keys) -> Ragged:
        """Drop all visits of distinct visitors, and return them."""
        spans = self._stored(visitors)
        slots = self._lists.present(visitors)
        self.retention.discard(slots)
        self._lists.remove(slots)
        return self._unfolded(visitors, spans, spans.items["clicks"] == 0, removes_pages=True)

    def _stored(self, visitors: Keys) -> Ragged:
        self.retention.fetch(visitors)
        return self._lists.lists_of(visitors)

    def _unfolded(self, visitors: Keys, spans: Ragged, wanted: Mask, *, removes_pages: bool) -> Ragged:
        """The lists with each wanted bookmark replaced by the visits of its page."""
        if not wanted.any():
            return spans
        keys = mix_columns(visitors[spans.owners[wanted]], spans.items["start_us"][wanted])
        self._pages.fetch(keys)
        pages, sizes = self._pages.lists_of(keys), np.ones(len(wanted), np.int64)
        sizes[wanted] = pages.sizes
        items = np.repeat(spans.items, sizes)
        items[np.repeat(wanted, sizes)] = pages.items
        if removes_pages:
            self._pages.remove(self._pages.find(keys))
        return Ragged(bounds_of(sizes)[spans.bounds], items)

    def _fold(self, slot: Slots) -> None:
        """Move all but the last visit of one list to pages. Each run of visits is cut into pages of even size."""
        spans = self._lists.items.get(slot).items
        parts = []
        for start, end in pairwise(run_bounds(spans["clicks"][:-1] == 0).tolist()):
            run = spans[start:end]
            parts.append(self._paged(self._lists.keys[slot], run) if run["clicks"][0] else run)
        folded = joined([*parts, spans[-1:]])
        self._lists.items.set(slot, Ragged(np.array([0, len(folded)]), folded))

    def _paged(self, visitor: Keys, visits: Rows) -> Rows:
        """Store a run of visits in new pages, and return their bookmarks."""
        count = -(-len(visits) // VISITS_A_PAGE)
        bounds, bookmarks = np.arange(count + 1) * len(visits) // count, np.zeros(count, SPAN)
        for name in ("start_us", "end_us"):
            bookmarks[name] = visits[name][bounds[:-1]]
        keys = mix_columns(np.repeat(visitor, count), bookmarks["start_us"])
        self._pages.fetch(keys)
        self._pages.items.set(self._pages.claim(keys)[0], Ragged(bounds, visits))
        return bookmarks

    def _expire(self, slots: Slots) -> None:
        visitors, spans = self._lists.keys[slots], self._lists.items.get(slots)
        first_us = self.retention.first_day * DAY_US
        has_old = (spans.items["clicks"] == 0) & (spans.items["end_us"] < first_us)
        spans = self._unfolded(visitors, spans, has_old, removes_pages=True)
        kept = spans.where(spans.items["end_us"] >= first_us)
        self._lists.remove(slots[kept.sizes == 0])
        self.store(visitors[kept.sizes > 0], Ragged(distinct(kept.bounds), kept.items))


@compiled
def _bookmarks_near(spans: Ragged, clicks: Ragged, gap_us: int) -> Mask:
    """By span, whether it is the bookmark of a page that a click may change, or whose place is next to that page.

    Each visitor's clicks are in time order.
    """
    near = np.zeros(len(spans.items), np.bool_)
    for visitor in range(len(spans.bounds) - 1):
        first, j, j_end = spans.bounds[visitor], clicks.bounds[visitor], clicks.bounds[visitor + 1]
        for i in range(first, spans.bounds[visitor + 1]):
            if spans.items[i].clicks == 0:
                while i > first and j < j_end and clicks.items[j].time_us < spans.items[i].start_us - gap_us:
                    j += 1
                near[i] = j < j_end and clicks.items[j].time_us < spans.items[i + 1].start_us
    return near
