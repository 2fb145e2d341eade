"""Sets of 64-bit values on disk. A small set takes one stored key, and no set, however large, has a large value."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stitch_core.base.arrays import Ragged, bounds_of, distinct, gather, mix_columns
from stitch_core.base.compiling import compiled
from stitch_core.base.types import Counts, Indices, Keys, Mask, Slots
from stitch_core.state.disk_table import DiskTable
from stitch_core.state.index import ABSENT, Index

MEMBERS_A_PAGE = 128
_DIGIT_BITS = 4
_CHILDREN = 1 << _DIGIT_BITS


class Added(NamedTuple):
    is_new: Mask  # by member. Of several equal ones, only the first can be new.
    pages: Slots  # the pages that were made
    roots: Keys  # of each of those


class PagedSets:
    """Each set is a tree of pages in `table`, and is named by the key of its *root* page.

    A page takes members until it is full. After that it passes each on to one of 16 children, chosen by the next four
    bits of the member's *path*, from the top. So a member is always in one of the few pages along its path.
    """

    def __init__(self, fields: Sequence[tuple[str, str]] = ()) -> None:
        """The pages' rows also get these `fields`, for the owner's use."""
        self.table = DiskTable([("children", "u2"), *fields], item=np.uint64)  # a bit for each child

    def add(self, roots: Keys, members: Keys, paths: Keys | None = None) -> Added:
        """Add `members[i]` to the set `roots[i]`. A member must always have the same path, which by default is itself.

        Members with similar paths share pages.
        """
        is_new, made, made_roots = np.zeros(len(roots), np.bool_), [np.zeros(0, np.int64)], [roots[:0]]
        waiting, keys, paths = np.arange(len(roots)), roots, members if paths is None else paths
        while len(waiting):
            pages = Index()
            page_of, is_first = pages.claim(keys)
            self.table.fetch(keys[is_first])
            slots, added = self.table.claim(keys[is_first])
            made.append(slots[added])
            made_roots.append(roots[waiting[is_first][added]])
            held = self.table.items.get(slots)
            room = (MEMBERS_A_PAGE - held.sizes) * (self.table.rows["children"][slots] == 0)
            bounds = bounds_of(held.sizes + np.minimum(room, np.bincount(page_of)))
            heap, sizes, is_new[waiting], passed = _place(held, bounds, page_of, members[waiting])
            grew = np.flatnonzero(sizes > held.sizes)
            self.table.items.set(slots[grew], gather(heap, bounds[grew], sizes[grew]))
            self.table.touch(slots[grew])

            digits, paths = _next_digits(paths[passed])
            self._set_children(slots[page_of[passed]], digits, exist=True)
            waiting, keys = waiting[passed], mix_columns(keys[passed], digits)
        return Added(is_new, np.concatenate(made), np.concatenate(made_roots))

    def discard(self, roots: Keys, members: Keys) -> None:
        """Take `members[i]` out of the set `roots[i]`. Only for sets in which each member is its own path."""
        self._discard(roots, members, members)

    def has_members(self, roots: Keys) -> Mask:
        self.table.fetch(roots)
        return self.table.has(roots)

    def pages(self, roots: Keys) -> Ragged:
        """The slots of each set's pages."""
        owners, keys = np.arange(len(roots)), roots
        all_owners, all_slots = [owners[:0]], [owners[:0]]
        while len(keys):
            exists = self.has_members(keys)
            all_owners.append(owners[exists])
            all_slots.append(self.table.find(keys[exists]))
            parents, digits = np.nonzero(self.table.rows["children"][all_slots[-1], None] >> np.arange(_CHILDREN) & 1)
            owners, keys = all_owners[-1][parents], mix_columns(keys[exists][parents], digits)
        owners = np.concatenate(all_owners)
        bounds = bounds_of(np.bincount(owners, minlength=len(roots)))
        return Ragged(bounds, np.concatenate(all_slots)[np.argsort(owners, kind="stable")])

    def members(self, roots: Keys) -> Ragged:
        pages = self.pages(roots)
        held = self.table.items.get(pages.items)
        return Ragged(held.bounds[pages.bounds], held.items)

    def _discard(self, keys: Keys, members: Keys, paths: Keys) -> None:
        exists = self.has_members(keys)
        keys, members, (digits, paths) = keys[exists], members[exists], _next_digits(paths[exists])
        slots = self.table.find(keys)
        pages = distinct(slots)
        held = self.table.items.get(pages)
        kept = held.where(~np.isin(mix_columns(pages[held.owners], held.items), mix_columns(slots, members)))
        self.table.items.set(pages, kept)
        self.table.touch(pages[kept.sizes < held.sizes])
        if len(deeper := np.flatnonzero(self.table.rows["children"][slots] >> digits & 1)):
            children = mix_columns(keys[deeper], digits[deeper])
            self._discard(children, members[deeper], paths[deeper])
            emptied = deeper[self.table.find(children) == ABSENT]
            self._set_children(slots[emptied], digits[emptied], exist=False)
        self.table.remove(pages[(kept.sizes == 0) & (self.table.rows["children"][pages] == 0)])

    def _set_children(self, slots: Slots, digits: Keys, *, exist: bool) -> None:
        children, bits = self.table.rows["children"], (1 << digits).astype(np.uint16)
        differs = (children[slots] & bits != 0) != exist
        if exist:
            np.bitwise_or.at(children, slots[differs], bits[differs])
        else:
            np.bitwise_and.at(children, slots[differs], ~bits[differs])
        self.table.touch(slots[differs])


def _next_digits(paths: Keys) -> tuple[Keys, Keys]:
    """Which child each path leads to, and the rest of the path."""
    return paths >> np.uint64(64 - _DIGIT_BITS), paths << np.uint64(_DIGIT_BITS)


@compiled
def _place(held: Ragged, bounds: Indices, page_of: Indices, members: Keys) -> tuple[Keys, Counts, Mask, Mask]:
    """Append each member to its page, if the page lacks it and has room. Page `i` may fill `bounds[i]:bounds[i + 1]`.

    Returns the heap with the pages, their sizes, and by member whether it was appended, and whether it found no room.
    """
    heap, sizes = np.empty(bounds[-1], np.uint64), held.bounds[1:] - held.bounds[:-1]
    for page in range(len(sizes)):
        for i in range(sizes[page]):
            heap[bounds[page] + i] = held.items[held.bounds[page] + i]
    placed, passed = np.zeros(len(members), np.bool_), np.zeros(len(members), np.bool_)
    for i in range(len(members)):
        page = page_of[i]
        at, end = bounds[page], bounds[page] + sizes[page]
        while at < end and heap[at] != members[i]:
            at += 1
        if at == bounds[page + 1]:
            passed[i] = True
        elif at == end:
            heap[at], placed[i] = members[i], True
            sizes[page] += 1
    return heap, sizes, placed, passed
