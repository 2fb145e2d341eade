"""What the graph knows for certain: visitors, their consent, and the accounts that they logged in to."""

from enum import IntEnum

import numpy as np

from stitch_core.base.arrays import distinct
from stitch_core.base.types import Days, Floats, Integers, Keys, Mask, Rows, Slots, Texts, TimesUs
from stitch_core.base.units import DAY_US
from stitch_core.clicks.consent import may_infer
from stitch_core.clicks.spelling import respell_login, respell_visitor
from stitch_core.graph.numbering import identity_id
from stitch_core.graph.placeholders import Placeholders
from stitch_core.graph.spellings import Spellings
from stitch_core.graph.strangers import USE
from stitch_core.messages import Sightings
from stitch_core.settings import Settings
from stitch_core.state.lists import Members
from stitch_core.state.pairs import Pairs
from stitch_core.state.table import Table


class Basis(IntEnum):
    """Why a visitor is in its identity."""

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
        ("account_refused_us", "i8"),
        ("account_granted_us", "i8"),
        ("account", "u8"),  # its one account, or 0
        # The visitor's row as the feed last gave it. Identity 0 means that it has been in no event.
        ("identity", "i8"),
        ("identity_account", "u8"),
        ("confidence", "f4"),
        ("basis", "u1"),
        ("shared", "?"),
        ("crawler", "?"),
        ("has_placeholder", "?"),  # one of its logins is a placeholder
    ],
    align=True,
)
# The fields of a visitor that only rise, so the order of its sightings does not matter.
RISING = ("last_us", "refused_us", "granted_us", "account_refused_us", "account_granted_us", "crawler")
_ACCOUNT = np.dtype([("identity", "i8"), ("shares_before_us", "i8"), ("placeholder", "?")], align=True)


class People:
    """The tables of visitors and accounts, and the logins between them. Nothing here is inferred.

    A visitor's `account` and `shared` follow from its logins, and `settle_accounts` brings them up to date: one real
    login gives it an account, and more make it a shared device. An account is kept only while it has a login.
    """

    def __init__(self, settings: Settings) -> None:
        self.visitors = Table(_VISITOR, text=True)
        self.accounts = Table(_ACCOUNT, text=True)
        # The day of each login's last click, and the time of its first.
        self.logins = Pairs([("day", "i8"), ("first_us", "i8")], self.visitors, self.accounts, item=USE)
        self.placeholders = Placeholders(self.accounts, self.logins, settings)
        self.visitor_spellings = Spellings(self.visitors, respell_visitor)
        self.login_spellings = Spellings(self.accounts, respell_login)  # only a view of format 1 has any
        self.members = Members()  # by account, the visitors that have no other
        self._settings = settings

    def restore(self) -> None:
        self.logins.restore()
        rows = self.logins.table.rows
        # Format 1 stored only a login's day.
        rows["first_us"] = np.where(rows["first_us"], rows["first_us"], rows["day"] * DAY_US)
        self._add_members(self.visitors.slots())

    def linkable(self, slots: Slots) -> Mask:
        """Whether each visitor may have inferred links."""
        rows = self.visitors.rows.take(slots)
        return may_infer(rows, self._settings.assume_consent) & ~rows["shared"]  # type: ignore[no-any-return]

    def see(self, seen: Sightings) -> tuple[Slots, Slots, Slots]:
        """Store the visitors' times and consent.

        Returns all the visitors seen, the known ones for which `linkable` changed, and those with a new refusal.
        """
        slots, added = self.visitors.claim(seen.visitors["visitor"])
        self.visitors.texts[slots[added]] = seen.visitor_ids[added]
        self.visitor_spellings.note(slots[added])
        rows, was_linkable = self.visitors.rows, self.linkable(slots)
        refused = seen.visitors["refused_us"] > rows["refused_us"][slots]
        refused |= seen.visitors["account_refused_us"] > rows["account_refused_us"][slots]
        first_us = seen.visitors["first_us"]
        rows["first_us"][slots] = np.where(added, first_us, np.minimum(rows["first_us"][slots], first_us))
        for column in RISING:
            rows[column][slots] = np.maximum(rows[column][slots], seen.visitors[column])
        self.visitors.touch(slots)
        return slots, slots[(self.linkable(slots) != was_linkable) & ~added], slots[refused]

    def log_in(self, seen: Sightings, first_day: int) -> tuple[Slots, Slots, Slots]:
        """Store the logins.

        Returns the visitors whose account may have changed, the accounts that became placeholders, and the new
        accounts.
        """
        slots, is_new = self.accounts.claim(seen.accounts.keys)
        self.accounts.texts[slots[is_new]] = seen.accounts.texts[is_new]
        times_us = np.maximum(seen.logins["time_us"], seen.logins["day"] * DAY_US)
        logins, added = self.note_logins(seen.logins["visitor"], seen.logins["account"], times_us, seen.logins["day"])
        marked, exposed = self.placeholders.follow(logins, seen.logins, first_day)
        return distinct(self.logins.ends[np.append(logins[added], exposed), 0]), marked, slots[is_new]

    def note_logins(self, visitors: Keys, accounts: Keys, first_us: TimesUs, days: Days) -> tuple[Slots, Mask]:
        """Add logins, or widen their times. Returns each login's slot, and whether it was added."""
        slots, added = self.logins.claim(visitors, accounts)
        rows = self.logins.table.rows
        rows["first_us"][slots[added]] = first_us[added]
        self.logins.table.touch(slots[(days > rows["day"][slots]) | (first_us < rows["first_us"][slots])])
        np.minimum.at(rows["first_us"], slots, first_us)
        np.maximum.at(rows["day"], slots, days)
        return slots, added

    def drop_logins(self, slots: Slots) -> Slots:
        """Remove these logins. Returns the visitors to solve again."""
        visitors, accounts = map(distinct, self.logins.ends[slots].T)
        self.logins.remove(slots)
        changed = np.concatenate(self.settle_accounts(visitors))
        self._drop_unused(accounts)
        return changed

    def _drop_unused(self, accounts: Slots) -> None:
        self.accounts.remove(accounts[self.logins.of_right.get(accounts).sizes == 0])

    def erase(self, slots: Slots) -> None:
        self._remove_members(slots)
        logins = self.logins.around(slots)
        accounts = distinct(self.logins.ends[logins, 1])
        self.logins.remove(logins)
        self._drop_unused(accounts)
        texts = self.visitors.texts[slots].tolist()
        self.visitors.remove(slots)
        self.visitor_spellings.release(texts)

    def account_names(self, keys: Keys) -> Texts:
        """Each account's login, or None for the key 0."""
        names = np.full(len(keys), None, object)
        names[keys != 0] = self.accounts.texts[self.accounts.find(keys[keys != 0])]
        return names

    def columns(self, slots: Slots, numbers: Integers) -> dict[str, list[str | float | None]]:
        """The visitors' rows as users see them, given their identities' numbers, where 0 is none yet."""
        rows = self.visitors.rows.take(slots)
        accounts, logged_in = rows["identity_account"], rows["basis"] == Basis.LOGIN
        return {
            "visitor_id": self.visitors.texts[slots].tolist(),
            "identity_id": [identity_id(number) if number else None for number in numbers.tolist()],
            "basis": _BASES[rows["basis"]].tolist(),
            "user_id": self.account_names(accounts * logged_in).tolist(),
            "inferred_user_id": self.account_names(accounts * ~logged_in).tolist(),
            "confidence": self.confidences(rows).tolist(),
        }

    @staticmethod
    def confidences(rows: Rows) -> Floats:
        return np.where(rows["basis"] == Basis.INFERRED, rows["confidence"].astype(float).round(3), 1)

    def placeholder_logins(self) -> list[str]:
        return sorted(self.accounts.texts[np.flatnonzero(self.accounts.rows["placeholder"])])

    def settle_accounts(self, slots: Slots) -> tuple[Slots, Slots]:
        """Work out `account` and `shared` for distinct visitors, from their logins.

        Returns the visitors for which either changed, and the visitors that are now on the accounts that those left.
        """
        if not len(slots):
            return slots, slots
        logins, rows = self.logins.of_left.get(slots), self.visitors.rows
        login_rows, account_rows = (
            self.logins.table.rows.take(logins.items),
            self.accounts.rows.take(self.logins.ends[logins.items, 1]),
        )
        real, is_placeholder = logins.where(~account_rows["placeholder"]), account_rows["placeholder"]
        sharing = logins.where(is_placeholder & (login_rows["first_us"] < account_rows["shares_before_us"])).sizes > 0
        shared = real.sizes + sharing > 1
        accounts, single = np.zeros(len(slots), np.uint64), (real.sizes == 1) & ~shared
        accounts[single] = self.logins.table.rows["second"][real.items[real.bounds[:-1][single]]]
        first_placeholder = slots[(real.sizes < logins.sizes) & ~rows["has_placeholder"][slots]]
        rows["has_placeholder"][first_placeholder] = True
        self.visitors.touch(first_placeholder)
        changed = (rows["account"][slots] != accounts) | (rows["shared"][slots] != shared)
        slots = slots[changed]
        left_accounts = self._remove_members(slots)
        rows["account"][slots], rows["shared"][slots] = accounts[changed], shared[changed]
        self._add_members(slots)
        self.visitors.touch(slots)
        return slots, self.members.get(distinct(left_accounts)).items.astype(np.int64)

    def _with_accounts(self, slots: Slots) -> tuple[Slots, Slots]:
        """For those of the visitors that have an account: the accounts' slots, and the visitors' own."""
        slots = slots[self.visitors.rows["account"][slots] != 0]
        return self.accounts.find(self.visitors.rows["account"][slots]), slots

    def _add_members(self, slots: Slots) -> None:
        self.members.add(*self._with_accounts(slots))

    def _remove_members(self, slots: Slots) -> Slots:
        """Take the visitors out of `members`. Returns the accounts that they were on."""
        accounts, slots = self._with_accounts(slots)
        self.members.discard(accounts, slots)
        return accounts

    def peers(self, slots: Slots) -> Slots:
        """All the visitors on these visitors' accounts."""
        return self.members.get(distinct(self._with_accounts(slots)[0])).items
