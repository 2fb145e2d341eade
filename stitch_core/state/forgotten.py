"""What a stage remembers of the ids that were erased, so that their older clicks bring nobody back."""

import numpy as np

from stitch_core.base.types import Array
from stitch_core.clicks.keyed_hashes import keyed
from stitch_core.state.index import ABSENT
from stitch_core.state.table import Table


class Forgotten:
    """By a keyed hash of each id, the time up to which it is forgotten. A mark never expires."""

    def __init__(self, key: bytes) -> None:
        self.table = Table([("until_us", "i8")])
        self._key = key

    def mark(self, ids: Array, until_us: Array | int) -> None:
        slots, _ = self.table.claim(keyed(ids, self._key))
        np.maximum.at(self.table.rows["until_us"], slots, until_us)
        self.table.touch(slots)

    def until_us(self, ids: Array) -> Array:
        """Each id's mark, or 0."""
        marks = np.zeros(len(ids), np.int64)
        if len(self.table):
            slots = self.table.find(keyed(ids, self._key))
            marks[slots != ABSENT] = self.table.rows["until_us"][slots[slots != ABSENT]]
        return marks

    def covers(self, ids: Array, times_us: Array) -> Array:
        """Whether each id is forgotten at its time."""
        marks = self.until_us(ids)
        covered: Array = (marks != 0) & (times_us <= marks)
        return covered
