"""Which clicks a profile partition drops, because their visitor or login was erased."""

import numpy as np

from stitch_core.base.arrays import mix_columns
from stitch_core.base.types import Keys, TimesUs
from stitch_core.clicks.batch import Clicks
from stitch_core.state.forgotten import Forgotten


class Erased:
    """The marks that erasures leave, by visitor, by login and by click.

    An id's clicks are dropped up to the time of its erasure. An erased click that a wrong clock dated after that time
    gets a mark of its own, so that it neither comes back nor blocks the visitor's real later clicks.
    """

    def __init__(self, key: bytes) -> None:
        self.visitors, self.logins, self.clicks = Forgotten(key), Forgotten(key), Forgotten(key)

    def mark_clicks(self, fingerprints: Keys, visitors: Keys, times_us: TimesUs) -> None:
        """Mark clicks by fingerprint, and also by visitor and time where those are known.

        A fingerprint alone may not match again, since it can include the position of the click's line.
        """
        self.clicks.mark(np.append(fingerprints, mix_columns(visitors, times_us)), np.iinfo(np.int64).max)

    def kept(self, clicks: Clicks) -> Clicks:
        """The clicks that no mark covers. A dropped click counts as accepted, and leaves no trace."""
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


def _carry_over(forgotten: Forgotten, keys: Keys, as_sent: Keys) -> None:
    """Copy marks from ids as they were sent, which is how format 1 marked them, to today's spelling.

    A mark is only a hash, so this has to wait for a click that shows both spellings.
    """
    until_us = forgotten.until_us(as_sent)
    later = until_us > forgotten.until_us(keys)
    forgotten.mark(keys[later], until_us[later])
