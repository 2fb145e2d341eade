"""Consent that comes with a login and no visitor. A refusal covers every visitor that ever has that login.

The account's later grant lifts the refusal, and a visitor's own later grant lifts it for that visitor. An account's
grant does nothing else: it never outranks a visitor's own refusal. Every profile partition gets all such statements.
"""

import numpy as np

from stitch_core.base.arrays import Ragged, distinct, run_bounds
from stitch_core.base.types import Keys, Rows, Slots
from stitch_core.base.units import day_of
from stitch_core.clicks.batch import Consent
from stitch_core.profile.consent import NEVER_US, follow
from stitch_core.state.index import ABSENT
from stitch_core.state.pairs import Pairs
from stitch_core.state.table import Table

_TIMES = [("refused_us", "i8"), ("granted_us", "i8"), ("since_us", "i8")]
_ACCOUNT = np.dtype([*_TIMES, ("last_us", "i8"), ("crawler", "?")], align=True)  # as `follow` needs it
# The latest of each time among a visitor's accounts, and its own first grant after that refusal.
_COVER = np.dtype([*_TIMES, ("regranted_us", "i8")])


class AccountConsent:
    """Stores each account's consent, which visitors have logged in to it, and each visitor's *cover*.

    A cover sums up the refusals of a visitor's accounts. Its `since_us` is when the visitor's clicks may count again.
    """

    def __init__(self, visitors: Table) -> None:
        self.accounts = Table(_ACCOUNT)
        self.logins = Pairs([], visitors, self.accounts)
        self.covers = Table(_COVER)  # by visitor, for those with an account that has ever refused
        self._visitors, self._any_refused = visitors, False

    def restore(self) -> None:
        self.logins.restore()
        self._any_refused = bool(self.accounts.rows["refused_us"].any())

    def apply_statements(self, statements: Rows) -> Slots:
        """Apply CLICK rows that state an account's consent. Returns the visitors whose cover may have changed."""
        if not len(statements):
            return np.zeros(0, np.int64)
        statements = statements.take(np.argsort(statements["account"]))
        statements["crawler"] = False
        bounds = run_bounds(statements["account"])
        slots, _ = self.accounts.claim(statements["account"][bounds[:-1]])
        before = self.accounts.rows.take(slots)
        follow(self.accounts.rows, slots, Ragged(bounds, statements))
        self.accounts.touch(slots)
        after = self.accounts.rows.take(slots)
        self._any_refused |= bool(after["refused_us"].any())
        changed = slots[(after["refused_us"] != before["refused_us"]) | (after["since_us"] != before["since_us"])]
        return distinct(self.logins.ends[self.logins.of_right.get(changed).items, 0])

    def log_in(self, visitors: Keys, accounts: Keys) -> None:
        if len(new := np.flatnonzero(self.logins.find(visitors, accounts) == ABSENT)):
            self.accounts.claim(accounts[new])
            self.logins.claim(visitors[new], accounts[new])

    def update_covers(self, slots: Slots, clicks: Ragged) -> None:
        """Bring these visitors' covers up to date. Call it before `consent.follow` applies the same clicks to their
        rows.
        """
        if not self._any_refused:
            return
        logins = self.logins.of_left.get(slots)
        accounts = self.accounts.rows.take(self.logins.ends[logins.items, 1])
        refusals = Ragged(logins.bounds, accounts).where(accounts["refused_us"] > 0)
        if not len(covered := np.flatnonzero(refusals.sizes)):
            return
        cover_slots, _ = self.covers.claim(self._visitors.keys[slots[covered]])
        rows = self.covers.rows
        for name, _ in _TIMES:
            rows[name][cover_slots] = np.maximum.reduceat(refusals.items[name], refusals.bounds[covered])
        clicks, earlier = clicks.take(covered), self._visitors.rows["granted_us"][slots[covered]]
        grants = clicks.where(clicks.items["consent"] == Consent.GRANTED.value)
        owners = np.concatenate([cover_slots, cover_slots, cover_slots[grants.owners]])
        times_us = np.concatenate([rows["regranted_us"][cover_slots], earlier, grants.items["time_us"]])
        later = times_us > rows["refused_us"][owners]
        rows["regranted_us"][cover_slots] = NEVER_US
        np.minimum.at(rows["regranted_us"], owners[later], times_us[later])
        self.covers.touch(cover_slots)

    def covers_of(self, visitors: Keys) -> Rows:
        """Each visitor's cover, or zeros if it has none. The visitor's clicks may be evidence from `since_us` on."""
        found, covers = self.covers.find(visitors), np.zeros(len(visitors), _COVER)
        covers[found != ABSENT] = self.covers.rows[found[found != ABSENT]]
        covers["since_us"] = np.minimum(covers["since_us"], covers["regranted_us"])
        return covers

    def erase(self, slots: Slots) -> None:
        """Drop these visitors' logins and covers. Call it before the visitors are removed."""
        logins = self.logins.around(slots)
        accounts = distinct(self.logins.ends[logins, 1])
        self.logins.remove(logins)
        self.covers.remove(self.covers.present(self._visitors.keys[slots]))
        self._drop_unused(accounts[self.accounts.rows["last_us"][accounts] == 0])

    def forget(self, accounts: Keys) -> None:
        slots = self.accounts.present(distinct(accounts))
        self.logins.remove(self.logins.of_right.get(slots).items)
        self.accounts.remove(slots)

    def expire(self, first_kept_day: int) -> None:
        """Drop old accounts that have no visitor. A standing refusal is kept: another partition may see its account."""
        slots = self.accounts.slots()
        rows = self.accounts.rows.take(slots)
        self._drop_unused(slots[(day_of(rows["last_us"]) < first_kept_day) & (rows["since_us"] != NEVER_US)])

    def _drop_unused(self, slots: Slots) -> None:
        self.accounts.remove(slots[self.logins.of_right.get(slots).sizes == 0])
