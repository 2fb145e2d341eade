"""What the graph knows for certain: visitors, their consent, and the accounts that they logged in to."""

from collections.abc import Callable, Sequence
from enum import IntEnum

import numpy as np

from stitch_core.arrays import Array, distinct
from stitch_core.decode.hashes import id_hashes
from stitch_core.decode.spelling import respell_login, respell_visitor
from stitch_core.graph.numbering import identity_id
from stitch_core.messages import Sightings
from stitch_core.profile.consent import may_infer
from stitch_core.settings import Settings
from stitch_core.state.lists import Members
from stitch_core.state.pairs import Pairs
from stitch_core.state.table import Table


class Basis(IntEnum):
    ALONE = 0
    LOGIN = 1
    INFERRED = 2
    SHARED = 3
    OPERATOR = 4


_BASES = np.array([basis.name.lower() for basis in Basis], object)
_VISITOR = np.dtype(
    [
        ("first_us", "i8"),
        ("last_us", "i8"),
        ("refused_us", "i8"),
        ("granted_us", "i8"),
        ("account", "u8"),  # its one account, or 0
        # Its row as the feed last gave it. Identity 0 means that the feed never named it.
        ("identity", "i8"),
        ("identity_account", "u8"),
        ("confidence", "f4"),
        ("basis", "u1"),
        ("shared", "?"),
        ("crawler", "?"),
    ],
    align=True,
)


class People:
    def __init__(self, settings: Settings) -> None:
        self.visitors = Table(_VISITOR, text=True)
        self.accounts = Table(np.dtype([("identity", "i8"), ("placeholder", "?")], align=True), text=True)
        self.logins = Pairs([("day", "i8")], self.visitors, self.accounts)
        self.members = Members()  # by account, the visitors that have no other
        self._settings = settings

    def restore(self) -> None:
        self.logins.restore()
        self._enrol(self.visitors.slots())

    def visitor_keys(self, typed: Sequence[str]) -> Array:
        """The key that each id stands for, in whichever spelling a user typed it."""
        return _keys(self.visitors, typed, respell_visitor)

    def account_keys(self, typed: Sequence[str]) -> Array:
        return _keys(self.accounts, typed, respell_login)

    def linkable(self, slots: Array) -> Array:
        """Whether each visitor may have inferred links."""
        rows = self.visitors.rows.take(slots)
        return may_infer(rows, self._settings.assume_consent) & ~rows["shared"]  # type: ignore[no-any-return]

    def see(self, seen: Sightings) -> tuple[Array, Array, Array]:
        """The slots of the visitors seen, of known ones that became linkable or not, and of those that refused anew."""
        slots, added = self.visitors.claim(seen.visitors["visitor"])
        self.visitors.texts[slots[added]] = seen.visitor_ids[added]
        rows, was_linkable = self.visitors.rows, self.linkable(slots)
        refused = seen.visitors["refused_us"] > rows["refused_us"][slots]
        first_us = seen.visitors["first_us"]
        rows["first_us"][slots] = np.where(added, first_us, np.minimum(rows["first_us"][slots], first_us))
        for column in ("last_us", "refused_us", "granted_us", "crawler"):
            rows[column][slots] = np.maximum(rows[column][slots], seen.visitors[column])
        self.visitors.touch(slots)
        return slots, slots[(self.linkable(slots) != was_linkable) & ~added], slots[refused]

    def log_in(self, seen: Sightings) -> tuple[Array, Array]:
        """The slots of the visitors whose account changed, and of those that they leave on an account."""
        slots, added = self.accounts.claim(seen.accounts.keys)
        self.accounts.texts[slots[added]] = seen.accounts.texts[added]
        logins, added = self.logins.claim(seen.logins["visitor"], seen.logins["account"])
        days = self.logins.table.rows["day"]
        later = seen.logins["day"] > days[logins]
        days[logins[later]] = seen.logins["day"][later]
        self.logins.table.touch(logins[later])
        exposed = self.logins.of_right.get(self._mark_placeholders(slots)).items
        return self._settle_accounts(distinct(self.logins.ends[np.append(logins[added], exposed), 0]))

    def erase(self, slots: Array) -> None:
        self._withdraw(slots)
        logins = self.logins.around(slots)
        accounts = distinct(self.logins.ends[logins, 1])
        self.logins.remove(logins)
        self.accounts.remove(accounts[self.logins.of_right.get(accounts).sizes == 0])
        self.visitors.remove(slots)

    def account_names(self, keys: Array) -> Array:
        names = np.full(len(keys), None, object)
        names[keys != 0] = self.accounts.texts[self.accounts.find(keys[keys != 0])]
        return names

    def columns(self, slots: Array, numbers: Array) -> dict[str, list[str | float | None]]:
        """The visitors' rows as users see them, given their identities' numbers, where 0 is none yet."""
        rows = self.visitors.rows.take(slots)
        accounts, logged_in = rows["identity_account"], rows["basis"] == Basis.LOGIN
        return {
            "visitor_id": self.visitors.texts[slots].tolist(),
            "identity_id": [identity_id(number) if number else None for number in numbers.tolist()],
            "basis": _BASES[rows["basis"]].tolist(),
            "user_id": self.account_names(accounts * logged_in).tolist(),
            "inferred_user_id": self.account_names(accounts * ~logged_in).tolist(),
            "confidence": np.where(
                rows["basis"] == Basis.INFERRED, rows["confidence"].astype(float).round(3), 1
            ).tolist(),
        }

    def placeholder_logins(self) -> list[str]:
        return sorted(self.accounts.texts[np.flatnonzero(self.accounts.rows["placeholder"])])

    def _mark_placeholders(self, accounts: Array) -> Array:
        most, rows = self._settings.max_login_visitors, self.accounts.rows
        sizes = self.logins.of_right.view(self.accounts.span).sizes
        suspects = accounts[(sizes[accounts] > most) & ~rows["placeholder"][accounts]]
        for account in suspects:
            days = np.sort(self.logins.table.rows["day"][self.logins.of_right.get(np.array([account])).items])
            rows["placeholder"][account] = (days[most:] - days[:-most] <= self._settings.window_days).any()
        marked = suspects[rows["placeholder"][suspects]]
        self.accounts.touch(marked)
        return marked  # type: ignore[no-any-return]

    def _settle_accounts(self, slots: Array) -> tuple[Array, Array]:
        logins = self.logins.of_left.get(slots)
        logins = logins.where(~self.accounts.rows["placeholder"][self.logins.ends[logins.items, 1]])
        accounts, single = np.zeros(len(slots), np.uint64), logins.sizes == 1
        accounts[single] = self.logins.table.rows["second"][logins.items[logins.bounds[:-1][single]]]
        rows, shared = self.visitors.rows, logins.sizes > 1
        changed = (rows["account"][slots] != accounts) | (rows["shared"][slots] != shared)
        slots = slots[changed]
        left = self._withdraw(slots)
        rows["account"][slots], rows["shared"][slots] = accounts[changed], shared[changed]
        self._enrol(slots)
        self.visitors.touch(slots)
        return slots, self.members.get(distinct(left)).items.astype(np.int64)

    def _with_accounts(self, slots: Array) -> tuple[Array, Array]:
        slots = slots[self.visitors.rows["account"][slots] != 0]
        return self.accounts.find(self.visitors.rows["account"][slots]), slots

    def _enrol(self, slots: Array) -> None:
        self.members.add(*self._with_accounts(slots))

    def _withdraw(self, slots: Array) -> Array:
        accounts, slots = self._with_accounts(slots)
        self.members.discard(accounts, slots)
        return accounts

    def peers(self, slots: Array) -> Array:
        """The visitors of the same accounts."""
        return self.members.get(distinct(self._with_accounts(slots)[0])).items


def _keys(table: Table, typed: Sequence[str], respell: Callable[[str], str]) -> Array:
    """Format 1 stored ids as they were sent, so an id that is stored exactly as typed comes first."""
    exact = id_hashes(typed)
    return np.where(table.has(exact), exact, id_hashes(list(map(respell, typed))))
