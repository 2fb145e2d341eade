"""Finds the logins that are no account: those on too many visitors in one window, or on strangers at once."""

from itertools import pairwise

import numpy as np

from stitch_core.base.arrays import distinct, run_bounds
from stitch_core.base.types import Days, Mask, Rows, Slots
from stitch_core.base.units import DAY_US, HOUR_US, day_of
from stitch_core.graph.logins import Logins
from stitch_core.graph.strangers import Strangers, uses_of
from stitch_core.settings import Settings
from stitch_core.state.table import Table

_ALWAYS_US = 2**62


class Placeholders:
    """Marks logins as placeholders, and decides which of their devices count as shared.

    A placeholder may be a real person's login, so a device that has both it and an account is still shared. But a site
    may also send one placeholder for everyone who is logged out, and must not lose every account to it. So a
    placeholder makes only those devices shared that had it by the event time at which it passed `max_login_visitors`.
    That time is `shares_before_us`.
    """

    def __init__(self, accounts: Table, logins: Logins, settings: Settings) -> None:
        self._accounts, self._logins, self._settings = accounts, logins, settings
        self._strangers = Strangers(settings.max_login_visitors)

    def follow(self, slots: Slots, seen: Rows, first_day: int) -> tuple[Slots, Slots]:
        """Check the accounts of LOGIN rows `seen`, which are already stored in these slots of the logins.

        Returns the accounts that became placeholders, and the logins whose visitors must be settled again.
        """
        owners = self._logins.seconds(slots)
        rows = self._accounts.rows
        recent = np.flatnonzero((day_of(seen["time_us"]) >= max(first_day, 1)) & ~rows["placeholder"][owners])
        uses = uses_of(seen.take(recent))
        is_new = self._logins.add_uses(slots[recent], uses)
        sizes = rows["logins"]
        suspects = distinct(owners[(sizes[owners] > self._settings.max_login_visitors) & ~rows["placeholder"][owners]])
        marked = [account for account in suspects.tolist() if self._is_crowded(account)]
        busy = np.flatnonzero(is_new & (sizes[owners[recent]] >= self._strangers.fewest_visitors))
        busy = busy[np.argsort(owners[recent[busy]])]
        used, hours = owners[recent[busy]], uses["hour"][busy]
        for start, end in pairwise(run_bounds(used).tolist()):
            stored = self._logins.table.items.get(self._logins_of(used[start]))
            # Uses that have left the window may not have been swept away yet.
            in_window = stored.where(stored.items["hour"] >= first_day * DAY_US // HOUR_US)
            if self._strangers.share(in_window, hours[start:end]):
                marked.append(used[start])
        new = distinct(np.array(marked, np.int64))
        self.mark(new, _ALWAYS_US)

        early = self._logins.table.rows["first_us"][slots] < rows["shares_before_us"][owners]
        moved = distinct(np.append(new, owners[early]))
        for account in moved.tolist():
            self._limit_sharing(account)
        exposed = self._logins.of_right(moved).items
        self._logins.file_late(exposed)
        return new, exposed

    def mark(self, accounts: Slots, shares_before_us: int) -> None:
        if not len(accounts):
            return
        self._accounts.rows["placeholder"][accounts] = True
        self._accounts.rows["shares_before_us"][accounts] = shares_before_us
        self._accounts.touch(accounts)
        logins = self._logins.of_right(distinct(accounts)).items
        self._logins.table.items.clear(logins)
        self._logins.table.touch(logins)
        self._logins.file_late(logins)

    def _logins_of(self, account: int) -> Slots:
        return self._logins.of_right(np.array([account])).items

    def _is_crowded(self, account: int) -> bool:
        logins = self._logins_of(account)
        return bool(self._ends_a_crowd(np.sort(self._logins.table.rows["day"][logins])).any())

    def _limit_sharing(self, account: int) -> None:
        logins = self._logins_of(account)
        times_us, rows = np.sort(self._logins.table.rows["first_us"][logins]), self._accounts.rows
        crowded_us = times_us[self._settings.max_login_visitors :][self._ends_a_crowd(day_of(times_us))]
        rows["shares_before_us"][account] = (crowded_us + 1).min(initial=rows["shares_before_us"][account])
        self._accounts.touch(np.array([account]))

    def _ends_a_crowd(self, days: Days) -> Mask:
        """Given an ascending day for each visitor of a login: by visitor after the first `max_login_visitors`, whether
        that many earlier visitors fall within one window of it.
        """
        most = self._settings.max_login_visitors
        return days[most:] - days[:-most] <= self._settings.window_days
