"""An index of a table's rows by group, such as by day, where one group may be far larger than memory."""

import numpy as np

from stitch_core.base.arrays import bounds_of, distinct, run_bounds
from stitch_core.base.types import Integers, Slots
from stitch_core.state.disk_table import DiskTable
from stitch_core.state.key_lists import LISTED_KEY, KeyLists
from stitch_core.state.on_demand import OnDemandTable

_SERIAL_BITS = 40
GROUP_BITS = 64 - _SERIAL_BITS
LAST_GROUP = 2**GROUP_BITS - 1
_PAGE_SIZE = 256
_PAGES_A_READ = 1024


class GroupIndex:
    """Files each row of `members` under at most one group. The keys of a group's rows are listed on *pages*.

    A page's key is its group and then a serial number, so a group is one range of keys. Rows that are filed together
    share new pages, which costs far fewer writes than a key for each row. The member's `column` holds the key of its
    page, or 0. A member must be discarded from the index before it is removed from its table.
    """

    def __init__(self, members: DiskTable, column: str, page_size: int) -> None:
        # Key 0 is no page: its row holds the last serial number.
        self.table = OnDemandTable([("serial", "i8")], item=LISTED_KEY)
        self._lists, self._members, self._column = KeyLists(self.table), members, column
        self._page_size = min(page_size, _PAGE_SIZE)

    def groups(self, slots: Slots) -> Integers:
        """The group of each member, or -1 if it is not filed."""
        pages = self._members.rows[self._column][slots]
        return np.where(pages, (pages >> np.uint64(_SERIAL_BITS)).astype(np.int64), -1)

    def file(self, slots: Slots, groups: Integers) -> None:
        """Put distinct members in these groups, and take them out of any others."""
        if not len(slots):
            return
        self.discard(slots)
        order = np.lexsort((self._members.keys[slots], groups))
        slots, groups = slots[order], np.clip(groups[order], 0, LAST_GROUP).astype(np.uint64)
        bounds = run_bounds(groups)
        starts_page = (np.arange(len(slots)) - np.repeat(bounds[:-1], np.diff(bounds))) % self._page_size == 0
        counter = self.table.claim(np.zeros(1, np.uint64))[0]
        serials = self.table.rows["serial"][counter] + np.cumsum(starts_page)
        self.table.rows["serial"][counter] = serials[-1]
        self.table.touch(counter)
        pages = groups << np.uint64(_SERIAL_BITS) | serials.astype(np.uint64)
        self._lists.add(self.table.claim(pages)[0], self._members.keys[slots])
        self._members.rows[self._column][slots] = pages
        self._members.touch(slots)

    def discard(self, slots: Slots) -> None:
        """Take those of these members that are filed out of the index."""
        slots = slots[self._members.rows[self._column][slots] != 0]
        if not len(slots):
            return
        pages = self.table.find(self._members.rows[self._column][slots])
        self._lists.discard(pages, self._members.keys[slots])
        pages = distinct(pages)
        self.table.remove(pages[self.table.items.get(pages).sizes == 0])
        self._members.rows[self._column][slots] = 0
        self._members.touch(slots)

    def pages(self, first_group: int, last_group: int) -> range:
        """The range of keys that holds every page that these groups have now, and no later page of the last."""
        counter = self.table.present(np.zeros(1, np.uint64))
        last_serial = int(self.table.rows["serial"][counter].sum())
        return range(first_group << _SERIAL_BITS | 1, (min(last_group, LAST_GROUP) << _SERIAL_BITS | last_serial) + 1)

    def read(self, pages: range, limit: int) -> tuple[Slots, range]:
        """The members on the first of these pages, about `limit` at most, and the range of pages that is left."""
        if not pages:
            return np.zeros(0, np.int64), pages
        most = min(limit, _PAGES_A_READ)
        keys = self.table.scan(pages.start, pages.stop - 1, most + 1)
        lists = self._lists.get(self.table.find(keys[:most]))
        taken = int(np.count_nonzero(bounds_of(lists.sizes)[:-1] < limit))
        left = range(int(keys[taken]) if taken < len(keys) else pages.stop, pages.stop)
        members = lists.items[: lists.bounds[taken]]
        self._members.fetch(members)
        return self._members.find(members), left
