"""The logins between visitors and accounts, stored so that no step reads all of a placeholder's."""

import sys

import numpy as np

from stitch_core.base.arrays import distinct
from stitch_core.base.types import Days, Keys, Mask, Rows, Slots, TimesUs
from stitch_core.base.units import DAY_US, HOUR_US
from stitch_core.graph.relation import Columns, Relation
from stitch_core.graph.strangers import USE, add_uses
from stitch_core.state.group_index import GROUP_BITS, GroupIndex
from stitch_core.state.key_lists import KeyLists

_COLUMNS: Columns = [("day", "i8"), ("first_us", "i8"), ("late_page", "u8"), ("uses_page", "u8")]
_HOURS_A_DAY = DAY_US // HOUR_US


class Logins(Relation):
    """A row for each visitor and account: the day of the login's last click, the time of its first, and its uses.

    `max_login_visitors` limits the logins of a real account. A placeholder can have any number, but those that began
    after its `shares_before_us` decide nothing. These *late* logins are in the index `late`, and not in the account's
    own list, so `of_right` leaves them out.
    """

    def __init__(self, of_visitors: KeyLists, of_accounts: KeyLists, page_size: int) -> None:
        super().__init__(_COLUMNS, of_visitors, of_accounts, item=USE)
        self.late = GroupIndex(self.table, "late_page", page_size)  # by the top bits of the account's key
        self.by_oldest_use = GroupIndex(self.table, "uses_page", page_size)  # by day
        self._accounts = of_accounts.table

    def note(self, visitors: Keys, accounts: Keys, first_us: TimesUs, days: Days) -> tuple[Slots, Mask]:
        """Add logins, or widen their times. Returns each login's slot, and whether it was added."""
        slots, added = self.claim(visitors, accounts)
        rows = self.table.rows
        rows["first_us"][slots[added]] = first_us[added]
        self.table.touch(slots[(days > rows["day"][slots]) | (first_us < rows["first_us"][slots])])
        np.minimum.at(rows["first_us"], slots, first_us)
        np.maximum.at(rows["day"], slots, days)
        self.file_late(distinct(slots))
        return slots, added

    def attach(self, slots: Slots) -> None:
        super().attach(slots)
        self._count(slots, 1)

    def remove(self, slots: Slots) -> None:
        """Remove logins. The caller must drop the accounts whose count of `logins` has become 0."""
        self._count(slots, -1)
        self.late.discard(slots)
        self.by_oldest_use.discard(slots)
        super().remove(slots)

    def file_late(self, slots: Slots) -> None:
        """Move distinct logins into `late` or out of it, after their times or their accounts have changed."""
        owners = self.seconds(slots)
        if not self._accounts.rows["placeholder"][owners].any():
            return
        rows, accounts = self.table.rows.take(slots), self._accounts.rows.take(owners)
        is_late = accounts["placeholder"] & (rows["first_us"] >= accounts["shares_before_us"])
        entering, leaving = is_late & (rows["late_page"] == 0), ~is_late & (rows["late_page"] != 0)
        self.right.discard(owners[entering], rows["first"][entering])
        self.late.file(slots[entering], rows["second"][entering] >> np.uint64(64 - GROUP_BITS))
        self.late.discard(slots[leaving])
        self.right.add(owners[leaving], rows["first"][leaving])

    def late_pages(self, account: int) -> range:
        """The pages that hold the late logins of the account with this key."""
        return self.late.pages(account >> 64 - GROUP_BITS, account >> 64 - GROUP_BITS)

    def read_late(self, account: int, pages: range, limit: int) -> tuple[Slots, range]:
        """About `limit` of an account's late logins at most, and the pages that are left to read."""
        slots: Slots = np.zeros(0, np.int64)
        while pages and not len(slots):  # two placeholders can share a group
            slots, pages = self.late.read(pages, limit)
            slots = slots[self.table.rows["second"][slots] == account]
        return slots, pages

    def of_accounts(self, accounts: Slots, late_limit: int | None) -> Slots:
        """The logins of distinct accounts, with about `late_limit` late ones at most for each, or with all."""
        listed = self.of_right(accounts)
        found = [listed.items]
        for key in self._accounts.keys[accounts[listed.sizes < self._accounts.rows["logins"][accounts]]].tolist():
            pages = self.late_pages(key)
            while pages:
                late, pages = self.read_late(key, pages, late_limit or sys.maxsize)
                found.append(late)
                if late_limit:
                    break
        return np.concatenate(found)

    def add_uses(self, slots: Slots, uses: Rows) -> Mask:
        """Add each use to the login in its slot, unless the login has it already. Returns which uses were new."""
        is_new = add_uses(self.table, slots, uses)
        self._file_by_oldest_use(distinct(slots[is_new]))
        return is_new

    def expire_uses(self, slots: Slots, first_day: int) -> None:
        uses = self.table.items.get(slots)
        self.table.items.set(slots, uses.where(uses.items["hour"] >= first_day * _HOURS_A_DAY))
        self.by_oldest_use.discard(slots)
        self._file_by_oldest_use(slots)

    def _file_by_oldest_use(self, slots: Slots) -> None:
        uses = self.table.items.get(slots)
        slots, starts = slots[uses.sizes > 0], uses.bounds[:-1][uses.sizes > 0]
        days = np.minimum.reduceat(uses.items["hour"], starts) // _HOURS_A_DAY
        moved = days != self.by_oldest_use.groups(slots)
        self.by_oldest_use.file(slots[moved], days[moved])

    def _count(self, slots: Slots, change: int) -> None:
        for table, owners in ((self.left.table, self.firsts(slots)), (self._accounts, self.seconds(slots))):
            np.add.at(table.rows["logins"], owners, change)
            table.touch(owners)
