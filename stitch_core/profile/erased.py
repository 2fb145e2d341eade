"""Which clicks a profile partition drops, because their visitor or login was erased."""

import numpy as np

from stitch_core.base.arrays import mix_columns
from stitch_core.base.types import Array
from stitch_core.clicks.batch import Clicks
from stitch_core.state.forgotten import Forgotten


class Erased:
    """An id's clicks are dropped up to the time of its erasure. Those that were erased though they are dated later,
    by a wrong clock, are each marked on their own, so that they neither come back nor block the visitor's real ones."""

    def __init__(self, key: bytes) -> None:
        self.visitors, self.logins, self.clicks = Forgotten(key), Forgotten(key), Forgotten(key)

    def mark_clicks(self, fingerprints: Array, visitors: Array, times_us: Array) -> None:
        """By fingerprint, and also by visitor and time where that is known: a line's position can be in the first."""
        self.clicks.mark(np.append(fingerprints, mix_columns(visitors, times_us)), np.iinfo(np.int64).max)

    def kept(self, clicks: Clicks) -> Clicks:
        """A dropped click counts as accepted, like one with a placeholder for an id, and leaves no trace."""
        if not len(self.visitors.table) and not len(self.logins.table):
            return clicks
        for forgotten, names in ((self.visitors, clicks.visitors), (self.logins, clicks.accounts)):
            _carry_over(forgotten, *names.respelled.T)
        rows, times_us = clicks.rows, clicks.rows["time_us"]
        marks = np.maximum(self.visitors.until_us(rows["visitor"]), self.logins.until_us(rows["account"]))
        gone, later = (marks != 0) & (times_us <= marks), np.flatnonzero((marks != 0) & (times_us > marks))
        for ids in (rows["fingerprint"][later], mix_columns(rows["visitor"][later], times_us[later])):
            gone[later] |= self.clicks.covers(ids, times_us[later])
        return clicks.take(np.flatnonzero(~gone)) if gone.any() else clicks


def _carry_over(forgotten: Forgotten, keys: Array, as_sent: Array) -> None:
    """Format 1 marked an id as it was sent. A mark is only a hash, so it takes a click to show which id that is."""
    until_us = forgotten.until_us(as_sent)
    later = until_us > forgotten.until_us(keys)
    forgotten.mark(keys[later], until_us[later])
