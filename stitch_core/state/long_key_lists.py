"""Sets of keys in a table's rows that can grow to any size, while no stored value does."""

import numpy as np

from stitch_core.base.arrays import Ragged, distinct, mix_columns
from stitch_core.base.types import Keys, Slots
from stitch_core.state.key_lists import LISTED_KEY, KeyLists, of_kind
from stitch_core.state.on_demand import OnDemandTable
from stitch_core.state.table import Table

KEYS_A_PAGE = 1024
_PAGES_OF = 128  # added to a list's kind, gives the kind of the list of its pages


def page_table() -> OnDemandTable:
    """A table for the pages of `LongKeyLists`. Lists of different kinds can share one."""
    return OnDemandTable([("unused", "u1")], item=LISTED_KEY)


class LongKeyLists(KeyLists):
    """A row holds fewer than KEYS_A_PAGE keys of its set, and lists the full pages in `pages` that hold the rest.

    Adding to a set reads no page. Empty a row's set before the row is removed.
    """

    def __init__(self, table: Table, pages: OnDemandTable, kind: int = 0) -> None:
        super().__init__(table, kind)
        self._page_keys, self._on_pages = KeyLists(table, kind + _PAGES_OF), KeyLists(pages)

    def get(self, slots: Slots) -> Ragged:
        lists = self.table.items.get(slots)
        own = of_kind(lists, self.kind)
        if not (lists.items["kind"] == self._page_keys.kind).any():
            return own
        pages = of_kind(lists, self._page_keys.kind)
        paged = self._on_pages.get(self._on_pages.table.find(pages.items))
        order = np.argsort(np.append(own.owners, pages.owners[paged.owners]), kind="stable")
        return Ragged(own.bounds + paged.bounds[pages.bounds], np.append(own.items, paged.items)[order])

    def add(self, owners: Slots, keys: Keys) -> None:
        super().add(owners, keys)
        self._page_long(owners)

    def _page_long(self, slots: Slots) -> None:
        """Move as many full pages as they have out of these rows."""
        for slot in distinct(slots[self.table.items.sizes[slots] >= KEYS_A_PAGE]).reshape(-1, 1):
            own = super().get(slot).items
            moving = own[: len(own) - len(own) % KEYS_A_PAGE]
            numbers = len(self._page_keys.get(slot).items) + np.arange(len(moving) // KEYS_A_PAGE)
            page_keys = mix_columns(np.repeat(self.table.keys[slot], len(numbers)), numbers << 8 | self.kind)
            super().discard(np.repeat(slot, len(moving)), moving)
            self._page_keys.add(np.repeat(slot, len(page_keys)), page_keys)
            self._on_pages.add(np.repeat(self._on_pages.table.claim(page_keys)[0], KEYS_A_PAGE), moving)

    def discard(self, owners: Slots, keys: Keys) -> None:
        """A set that has pages is taken back into its row, and what is left of it is paged again."""
        slots = distinct(owners)
        pages = self._page_keys.get(slots)
        if len(pages.items):
            page_slots = self._on_pages.table.find(pages.items)
            paged = self._on_pages.get(page_slots)
            super().add(slots[pages.owners[paged.owners]], paged.items)
            self._page_keys.discard(slots[pages.owners], pages.items)
            self._on_pages.table.remove(page_slots)
        super().discard(owners, keys)
        self._page_long(slots[pages.sizes > 0])
