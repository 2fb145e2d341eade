"""Consent that comes with a login and no visitor. A refusal covers every visitor that ever has that login.

The account's later grant lifts it, and a visitor's own later grant lifts it for that visitor. An account's grant does
nothing else: it never outranks what a visitor said. Every profile partition hears all such statements.
"""

import numpy as np

from stitch_core.base.arrays import Ragged, distinct, run_bounds
from stitch_core.base.types import Array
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
    def __init__(self, visitors: Table) -> None:
        self.accounts = Table(_ACCOUNT)
        self.logins = Pairs([], visitors, self.accounts)
        self.covers = Table(_COVER)  # by visitor, for those with an account that has ever refused
        self._visitors, self._any_refused = visitors, False

    def restore(self) -> None:
        self.logins.restore()
        self._any_refused = bool(self.accounts.rows["refused_us"].any())

    def hear(self, statements: Array) -> Array:
        """Take such clicks. Gives the slots of the visitors that they may bar or free."""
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

    def log_in(self, visitors: Array, accounts: Array) -> None:
        if len(new := np.flatnonzero(self.logins.find(visitors, accounts) == ABSENT)):
            self.accounts.claim(accounts[new])
            self.logins.claim(visitors[new], accounts[new])

    def cover(self, slots: Array, clicks: Ragged) -> None:
        """Bring these visitors' covers up to date. Call it before their rows follow their new clicks."""
        if not self._any_refused:
            return
        logins = self.logins.of_left.get(slots)
        accounts = self.accounts.rows.take(self.logins.ends[logins.items, 1])
        refusals = Ragged(logins.bounds, accounts).where(accounts["refused_us"] > 0)
        if not len(covered := np.flatnonzero(refusals.sizes)):
            return
        own, _ = self.covers.claim(self._visitors.keys[slots[covered]])
        rows = self.covers.rows
        for name, _ in _TIMES:
            rows[name][own] = np.maximum.reduceat(refusals.items[name], refusals.bounds[covered])
        clicks, earlier = clicks.take(covered), self._visitors.rows["granted_us"][slots[covered]]
        grants = clicks.where(clicks.items["consent"] == Consent.GRANTED.value)
        owners = np.concatenate([own, own, own[grants.owners]])
        times_us = np.concatenate([rows["regranted_us"][own], earlier, grants.items["time_us"]])
        later = times_us > rows["refused_us"][owners]
        rows["regranted_us"][own] = NEVER_US
        np.minimum.at(rows["regranted_us"], owners[later], times_us[later])
        self.covers.touch(own)

    def of(self, visitors: Array) -> Array:
        """Each visitor's cover, or zeros. Its clicks may be evidence from `since_us` on."""
        found, covers = self.covers.find(visitors), np.zeros(len(visitors), _COVER)
        covers[found != ABSENT] = self.covers.rows[found[found != ABSENT]]
        covers["since_us"] = np.minimum(covers["since_us"], covers["regranted_us"])
        return covers

    def erase(self, slots: Array) -> None:
        """Call it before the visitors are removed."""
        logins = self.logins.around(slots)
        accounts = distinct(self.logins.ends[logins, 1])
        self.logins.remove(logins)
        self.covers.remove(self.covers.present(self._visitors.keys[slots]))
        self._drop_unused(accounts[self.accounts.rows["last_us"][accounts] == 0])

    def forget(self, accounts: Array) -> None:
        slots = self.accounts.present(distinct(accounts))
        self.logins.remove(self.logins.of_right.get(slots).items)
        self.accounts.remove(slots)

    def expire(self, first_kept_day: int) -> None:
        """A refusal that stands is kept, since the account may be in use in another partition."""
        slots = self.accounts.slots()
        rows = self.accounts.rows.take(slots)
        self._drop_unused(slots[(day_of(rows["last_us"]) < first_kept_day) & (rows["since_us"] != NEVER_US)])

    def _drop_unused(self, slots: Array) -> None:
        self.accounts.remove(slots[self.logins.of_right.get(slots).sizes == 0])
