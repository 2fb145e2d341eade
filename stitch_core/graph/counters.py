"""The graph's single row of running values."""

import numpy as np

from stitch_core.base.types import Integers
from stitch_core.state.table import Table


class Counters:
    """The feed's epoch and last sequence number, and how many identity numbers were given out.

    The numbers only rise, so none is used twice in an epoch. The row also stores the event time for `SiteClock`.
    """

    def __init__(self, epoch: str) -> None:
        # One row, whose text is the epoch.
        self.table = Table(
            [*((name, "i8") for name in ("seq", "identities", "time_us", "ahead_us")), ("upgraded", "?")], text=True
        )
        self._new_epoch = epoch  # a stored epoch takes precedence

    def start_step(self) -> None:
        """Create the row if it is missing, and mark it as changed, so that every write in this step is stored."""
        slot, added = self.table.claim(np.array([0]))
        self.table.texts[slot[added]] = self._new_epoch
        self.table.rows["upgraded"][slot[added]] = True
        self.table.touch(slot)

    @property
    def epoch(self) -> str:
        return str(self.table.texts[0])

    @property
    def seq(self) -> int:
        return int(self.table.rows["seq"][0])

    @seq.setter
    def seq(self, seq: int) -> None:
        self.table.rows["seq"][0] = seq

    @property
    def needs_upgrade(self) -> bool:
        """Whether format 1 stored the tables, and `Upgrade` has not yet finished with them."""
        return bool(len(self.table) and not self.table.rows["upgraded"][0])

    def mark_upgraded(self) -> None:
        self.table.rows["upgraded"][0] = True

    def next_identities(self, count: int) -> Integers:
        """The next unused identity numbers, without using them up. It also works before the first step."""
        return int(self.table.rows["identities"].sum()) + 1 + np.arange(count)

    def take_identities(self, count: int) -> Integers:
        numbers = self.next_identities(count)
        self.table.rows["identities"][0] += count
        return numbers
