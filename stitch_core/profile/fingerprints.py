"""The fingerprints of the clicks in the window, which tell a duplicate from a new click."""

import numpy as np

from stitch_core.base.arrays import distinct
from stitch_core.base.types import Days, Keys, Mask, Rows
from stitch_core.base.units import DAY_US, LAST_DAY, day_of
from stitch_core.state.day_index import DayIndex
from stitch_core.state.paged_sets import PagedSets
from stitch_core.state.table import Table

_DAY_BITS = np.uint64(LAST_DAY)
_TIME_BITS = 16


class Fingerprints:
    """One set for each owner and day. A click's *owner* is its visitor, or else the complement of its account.

    A duplicate has the same owner and time as its original. A set's key is the top 48 bits of the owner and then the
    day, so a scan finds all of an owner's sets. Two owners that agree in those bits share their sets, which only an
    erasure would notice. In a large set, clicks that are close in time share a page.

    A click from before the window goes into the set of the window's first day. So no set that is due to go is read.
    """

    def __init__(self) -> None:
        self._sets = PagedSets([("listed", "u8"), ("is_untimed", "?")])
        self.window = DayIndex(self._sets.table, "listed", self._sets.table.remove)

    @property
    def tables(self) -> dict[str, Table]:
        return {"fingerprints": self._sets.table, **self.window.tables("fingerprints")}

    def add(self, clicks: Rows) -> Mask:
        """Remember CLICK rows. Returns, by click, whether it is no duplicate."""
        owners, fingerprints = np.where(clicks["visitor"], clicks["visitor"], ~clicks["account"]), clicks["fingerprint"]
        roots, table = self._roots(owners, day_of(clicks["time_us"])), self._sets.table
        time_of_day = ((clicks["time_us"] % DAY_US << _TIME_BITS) // DAY_US).astype(np.uint64)
        paths = time_of_day << (64 - _TIME_BITS) | fingerprints >> _TIME_BITS
        table.fetch(roots)
        paths = np.where(table.rows_of(roots)["is_untimed"], fingerprints, paths)
        return self._add(roots, fingerprints, paths)

    def add_untimed(self, owners: Keys, days: Days, fingerprints: Keys) -> None:
        """Start sets with what format 1 stored, which had no time of day."""
        roots = self._roots(owners, days)
        self._add(roots, fingerprints, fingerprints)
        self._sets.table.rows["is_untimed"][self._sets.table.find(roots)] = True

    def erase(self, visitors: Keys, accounts: Keys, from_day: int) -> Keys:
        """Drop these owners' fingerprints. Returns the dropped ones from that day on."""
        table, firsts = self._sets.table, distinct(np.append(visitors, ~accounts) & ~_DAY_BITS).tolist()
        roots = np.concatenate([visitors[:0], *(table.scan(key, key + LAST_DAY, LAST_DAY + 1) for key in firsts)])
        later = self._sets.members(roots[roots & _DAY_BITS >= max(from_day, self.window.first_day)]).items
        pages = self._sets.pages(roots).items
        self.window.discard(pages)
        table.remove(pages)
        return later

    def _roots(self, owners: Keys, days: Days) -> Keys:
        roots: Keys = owners & ~_DAY_BITS | np.maximum(days, self.window.first_day).astype(np.uint64)
        return roots

    def _add(self, roots: Keys, fingerprints: Keys, paths: Keys) -> Mask:
        added = self._sets.add(roots, np.ascontiguousarray(fingerprints), paths)
        self.window.add(added.pages, (added.roots & _DAY_BITS).astype(np.int64))
        return added.is_new
