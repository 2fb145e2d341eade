"""Tells a login that strangers share, as through a mailed link, from one person's.

One person can make many visitors by clearing cookies, and show many networks and places through a VPN, but has few
browsers. So each limit asks for several of these at once. All are counts of distinct values within a span of event
time. More clicks never lower a count, so the order in which they arrive changes nothing.
"""

import numpy as np

from stitch_core.base.arrays import Ragged, joined, mix_columns, whole
from stitch_core.base.compiling import compiled
from stitch_core.base.types import Integers, Mask, Rows, Slots
from stitch_core.base.units import HOUR_US
from stitch_core.state.table import Table

# A use is what a login keeps of a click while that is in the window. Equal uses are stored once.
USE = np.dtype([("hour", "i4"), ("agent", "u4"), ("network", "u4"), ("region", "u4")])
_USUAL_MOST_VISITORS = 100  # the value of `max_login_visitors` that the limits are written for

# A login is no account once it reaches every number of one row: hours, visitors, user agents, networks, regions.
# A row that asks for no agents counts only the clicks that have none.
_LIMITS = np.array(
    [
        (3, 12, 4, 10, 0),
        (3, 12, 4, 0, 6),
        (3, 20, 5, 0, 0),
        (3, 32, 2, 24, 0),
        (3, 32, 2, 0, 16),
        (3, 24, 0, 20, 0),
        (3, 24, 0, 0, 12),
        (24, 24, 4, 20, 0),
        (24, 24, 4, 0, 12),
        (24, 40, 6, 0, 0),
        (24, 40, 0, 40, 0),
        (24, 40, 0, 0, 24),
    ]
)
_HOURS, _VISITORS, _AGENTS = range(3)


def uses_of(logins: Rows) -> Rows:
    """USE rows from LOGIN rows."""
    uses = np.empty(len(logins), USE)
    uses["hour"] = logins["time_us"] // HOUR_US
    for name in ("agent", "network", "region"):
        uses[name] = logins[name]
    return uses


def add_uses(logins: Table, slots: Slots, uses: Rows) -> Mask:
    """Add each use to the login in its slot, unless the login has it already. Returns which uses were new."""
    touched, owners = np.unique(slots, return_inverse=True)
    old = logins.items.get(touched)
    owners, items = np.append(old.owners, owners), joined([old.items, uses])
    halves = whole(items).view(np.uint64).reshape(-1, 2)
    kept = np.unique(mix_columns(mix_columns(owners, halves[:, 0]), halves[:, 1]), return_index=True)[1]
    kept = kept[np.lexsort((halves[kept, 1], halves[kept, 0], owners[kept]))]
    logins.items.set(touched, Ragged(np.searchsorted(owners[kept], np.arange(len(touched) + 1)), items.take(kept)))
    is_new = np.zeros(len(items), np.bool_)
    is_new[kept] = True
    logins.touch(slots[is_new[len(old.items) :]])
    return is_new[len(old.items) :]


class Strangers:
    """Checks a login's uses against the limits."""

    def __init__(self, max_login_visitors: int) -> None:
        """A site that allows a login more visitors in the window also allows it more at once."""
        self._limits = _LIMITS.copy()
        self._limits[:, _VISITORS] *= max(max_login_visitors, _USUAL_MOST_VISITORS)
        self._limits[:, _VISITORS] //= _USUAL_MOST_VISITORS
        self.fewest_visitors = int(self._limits[:, _VISITORS].min())

    def share(self, uses: Ragged, new_hours: Integers) -> bool:
        """Whether strangers share a login, given its uses by visitor. Only the spans around `new_hours` are checked."""
        hours, reach = uses.items["hour"], self._limits[:, _HOURS].max()
        nearby = np.flatnonzero((hours > new_hours.min() - reach) & (hours < new_hours.max() + reach))
        if len(nearby) < self.fewest_visitors:
            return False
        columns = (hours, uses.owners + 1, *(uses.items[name] for name in ("agent", "network", "region")))
        return _reaches(np.column_stack(columns)[nearby[np.argsort(hours[nearby])]], self._limits)


@compiled
def _reaches(uses: Integers, limits: Integers) -> bool:
    """Whether any span of hours reaches a row of `limits`.

    `uses` has the columns of `limits`, with 0 for an absent value, and ascends by hour.
    """
    for limit in limits:
        counted = uses if limit[_AGENTS] else uses[uses[:, _AGENTS] == 0]
        end = 0
        for start in range(len(counted)):
            earlier_end = end
            while end < len(counted) and counted[end, _HOURS] < counted[start, _HOURS] + limit[_HOURS]:
                end += 1
            # A span that ends where the last one did is a part of it.
            if end > earlier_end and end - start >= limit[_VISITORS] and _has_enough(counted[start:end], limit):
                return True
    return False


@compiled
def _has_enough(uses: Integers, limit: Integers) -> bool:
    for column in range(_VISITORS, len(limit)):
        values = {0}
        for value in uses[:, column]:
            values.add(value)
        if len(values) - 1 < limit[column]:
            return False
    return True
