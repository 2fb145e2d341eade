"""Finds what an identity's number names."""

import numpy as np

from stitch_core.base.arrays import distinct
from stitch_core.base.types import Integers, Keys, Mask, Slots
from stitch_core.state.index import ABSENT
from stitch_core.state.key_lists import LISTED_KEY
from stitch_core.state.long_key_lists import LongKeyLists, page_table
from stitch_core.state.on_demand import OnDemandTable


class IdentityIndex:
    """By identity number: the keys of its visitors, and the account that had the number, if that is now a placeholder.

    Number 0, of the visitors that were always alone, has no row.
    """

    def __init__(self) -> None:
        self.table = OnDemandTable([("placeholder", "u8")], item=LISTED_KEY)
        self.pages = page_table()
        self._members = LongKeyLists(self.table, self.pages)

    def members(self, numbers: Integers) -> Keys:
        """The visitors of distinct identities."""
        return self._members.get(self.table.present(numbers.astype(np.uint64))).items

    def has_members(self, numbers: Integers) -> Mask:
        slots = self.table.find(numbers.astype(np.uint64))
        found: Mask = slots != ABSENT
        found[found] = self.table.items.get(slots[found]).sizes > 0
        return found

    def move(self, visitors: Keys, old: Integers, new: Integers) -> None:
        """Note that distinct visitors have gone from the `old` numbers to the `new`."""
        leaving, joining = (old != new) & (old != 0), (old != new) & (new != 0)
        if joining.any():
            self._members.add(self.table.claim(new[joining].astype(np.uint64))[0], visitors[joining])
        if leaving.any():
            left = self.table.find(old[leaving].astype(np.uint64))
            self._members.discard(left, visitors[leaving])
            self._drop_empty(distinct(left))

    def placeholders(self, numbers: Integers) -> Keys:
        """The placeholders that had any of these numbers."""
        slots = self.table.present(numbers.astype(np.uint64))
        keys: Keys = self.table.rows["placeholder"][slots]
        return keys[keys != 0]  # type: ignore[no-any-return]

    def set_placeholders(self, numbers: Integers, accounts: Keys) -> None:
        """Note which placeholder had each number. The key 0 says that it is gone."""
        if numbers.any():
            slots, _ = self.table.claim(numbers[numbers != 0].astype(np.uint64))
            self.table.rows["placeholder"][slots] = accounts[numbers != 0]
            self.table.touch(slots)
            self._drop_empty(distinct(slots))

    def _drop_empty(self, slots: Slots) -> None:
        self.table.remove(
            slots[(self.table.items.get(slots).sizes == 0) & (self.table.rows["placeholder"][slots] == 0)]
        )
