"""What a stage remembers of erased ids, so that their older clicks do not bring them back."""

import numpy as np

from stitch_core.base.types import Keys, Mask, TimesUs
from stitch_core.clicks.keyed_hashes import keyed_hash
from stitch_core.state.index import ABSENT
from stitch_core.state.table import Table


class Forgotten:
    """For each erased id, the time up to which its clicks are ignored.

    The table holds a keyed hash of the id, never the id itself. Its rows never expire.
    """

    def __init__(self, key: bytes) -> None:
        self.table = Table([("until_us", "i8")])
        self._key = key

    def mark(self, ids: Keys, until_us: TimesUs | int) -> None:
        """Forget `ids` up to `until_us`. An id that is already forgotten up to a later time keeps that time."""
        slots, _ = self.table.claim(keyed_hash(ids, self._key))
        np.maximum.at(self.table.rows["until_us"], slots, until_us)
        self.table.touch(slots)

    def until_us(self, ids: Keys) -> TimesUs:
        """The time up to which each id is forgotten, or 0 if it never was."""
        marks = np.zeros(len(ids), np.int64)
        if len(self.table):
            slots = self.table.find(keyed_hash(ids, self._key))
            marks[slots != ABSENT] = self.table.rows["until_us"][slots[slots != ABSENT]]
        return marks

    def covers(self, ids: Keys, times_us: TimesUs) -> Mask:
        """Whether `ids[i]` is forgotten at `times_us[i]`."""
        marks = self.until_us(ids)
        covered: Mask = (marks != 0) & (times_us <= marks)
        return covered
