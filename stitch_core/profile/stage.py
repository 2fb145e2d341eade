"""Keeps each visitor's visits and rolling profile, and drops duplicates."""

from dataclasses import replace
from types import EllipsisType

import numpy as np

from stitch_core.base.arrays import Ragged, distinct, run_bounds
from stitch_core.base.types import Indices, Mask, Rows, Slots, TimesUs
from stitch_core.base.units import DAY_US, HALF_HOUR_US, LAST_DAY, SECOND_US, day_of
from stitch_core.browsing.trail import Trails
from stitch_core.clicks.batch import Clicks, Names, is_account_consent
from stitch_core.clicks.hashes import id_hashes
from stitch_core.clicks.spelling import respell_login
from stitch_core.features.buckets import BUCKET
from stitch_core.features.zones import zones_of
from stitch_core.messages import LOGIN, SIGHTING, Adopt, Census, Erasure, Message, Owed, Profiles, Sightings, Tally
from stitch_core.profile import consent
from stitch_core.profile.account_consent import AccountConsent
from stitch_core.profile.buckets import add_clicks
from stitch_core.profile.erased import Erased
from stitch_core.profile.logins import logins_in
from stitch_core.profile.resending import Resending
from stitch_core.profile.visits import VisitLog
from stitch_core.settings import Settings
from stitch_core.state.table import Table
from stitch_core.window.clock import Clock
from stitch_core.window.closing import DayCloser

_VISITOR = np.dtype(
    [
        ("first_us", "i8"),  # 0 where format 1 stored the visitor, which is as good as long ago
        ("last_us", "i8"),
        ("refused_us", "i8"),
        ("granted_us", "i8"),
        ("since_us", "i8"),
        ("zones", "u8"),  # a bit for each zone in which match may hold it
        ("oldest_day", "i4"),  # of its buckets
        ("crawler", "?"),
    ],
    align=True,
)
_PROFILES_A_MESSAGE = 1 << 13
_NO_DAY = LAST_DAY + 1
_NO_NAMES = Names(np.zeros(0, np.uint64), np.zeros(0, object))


class ProfileStage:
    """Turns one partition's clicks into visits, profiles for match, and sightings for the graph.

    A step drops erased and duplicate clicks, adds the rest to their visitors' visits, follows consent, and adds the
    clicks that may be evidence to the day buckets. At its end, the buckets of each visitor that changed go to
    match. A `Census` may move the clock and so expire a day, and an `Erasure` removes visitors. Both first finish the
    clicks that came before them.

    The buckets hold only clicks that are in the window and have consent. Expiry sends no buckets: match drops the day
    by itself, when it hears `DayClosed`. An `Adopt` with a new sharding has all buckets sent again, over many steps.
    """

    def __init__(
        self,
        settings: Settings,
        key: bytes = b"",
        *,
        keeps_trails: bool = False,
        shards: int = 1,
        partition: int = 0,
        partitions: int = 1,
    ) -> None:
        """Match has `shards` until an `Adopt` says otherwise. `key` hashes the ids of the erased."""
        self._settings, self._keeps_trails = settings, keeps_trails
        self._partition, self._partitions = partition, partitions
        self._clock, self._closer = Clock(), DayCloser(partition, partitions)
        self._resending = Resending(shards, partition, partitions)
        self._seen = Table([("owner", "u8"), ("day", "u2")])  # by fingerprint
        self._erased = Erased(key)
        self._visitors = Table(_VISITOR, item=BUCKET)
        self._accounts = AccountConsent(self._visitors)
        self._visits = VisitLog(settings.visit_gap_s * SECOND_US)
        self.trails = Trails()
        self._unsent: list[Slots] = []  # the visitors whose profiles changed and are not yet sent
        self._first_day = 0  # the oldest day in the window

    @property
    def tables(self) -> dict[str, Table]:
        return {
            "clock": self._clock.table,
            "open day": self._closer.table,
            "sharding": self._resending.table,
            "seen": self._seen,
            "visitors": self._visitors,
            "visits": self._visits.visits,
            "accounts": self._visits.accounts,
            "forgotten visitors": self._erased.visitors.table,
            "forgotten logins": self._erased.logins.table,
            "forgotten clicks": self._erased.clicks.table,
            "account consent": self._accounts.accounts,
            "account visitors": self._accounts.logins.table,
            "account covers": self._accounts.covers,
            "trails": self.trails.table,
        }

    @property
    def owed(self) -> Owed:
        return self._resending.owed

    def restore(self) -> None:
        self._clock.restore()
        self._accounts.restore()
        # Format 1 kept a visitor's logins only in its visits.
        slots = self._visitors.slots()
        visitors, logins = self._visits.logins_of(
            self._visitors.keys[slots[self._visitors.rows["first_us"][slots] == 0]]
        )
        self._accounts.log_in(visitors, id_hashes(list(map(respell_login, logins))))
        self._follow_clock()

    def step(self, messages: list[Message]) -> list[Message]:
        return self.absorb(messages) + self.flush_profiles() + self._resend()

    def absorb(self, messages: list[Message]) -> list[Message]:
        """A step that holds changed profiles back, so that one which changes again is sent only once."""
        outputs: list[Message] = []
        waiting: list[Clicks] = []
        for message in messages:
            if isinstance(message, Clicks):
                waiting.append(message)
            elif isinstance(message, Erasure):
                outputs += [*self._take_clicks(waiting), *self.flush_profiles(), *self._erase(message)]
                waiting = []
            elif isinstance(message, Adopt):
                self._resending.adopt(message.sharding)
            elif isinstance(message, Census):
                has_moved = self._advance(message)
                # A day must be closed before the next is opened, even if none of its clicks came after the hour.
                if closed := self._closer.close(LAST_DAY if has_moved else message.open_day):
                    outputs += [*self._take_clicks(waiting), *self.flush_profiles(), *closed]
                    waiting = []
                if has_moved:
                    # With one partition, match has nothing to drop unless this stage has. So profiles may wait.
                    if self._partitions > 1 or self._has_old(waiting):
                        outputs += [*self._take_clicks(waiting), *self.flush_profiles(), self._expire()]
                        waiting = []
                    self._follow_clock()
                    self._closer.open(self._clock.day, self._first_day, message)
                    outputs += self._closer.close(message.open_day)
        return outputs + self._take_clicks(waiting)

    def flush_profiles(self) -> list[Message]:
        """The profiles that changed since the last call."""
        slots, self._unsent = distinct(np.concatenate([np.zeros(0, np.int64), *self._unsent])), []
        starts = range(0, len(slots), _PROFILES_A_MESSAGE)
        return [self._profiles(slots[start : start + _PROFILES_A_MESSAGE]) for start in starts]

    def _resend(self) -> list[Message]:
        """Send the next visitors' buckets again, if a new sharding asks for that."""
        if (first := self._resending.next_key) is None:
            return []
        keys = self._visitors.keys[self._visitors.slots()]
        keys = np.sort(keys[keys >= first])[:_PROFILES_A_MESSAGE]
        slots = self._visitors.find(keys)
        self._unsent.append(slots[self._visitors.rows["oldest_day"][slots] != _NO_DAY])
        return [*self.flush_profiles(), *self._resending.passed(keys, is_last=len(keys) < _PROFILES_A_MESSAGE)]

    def _follow_clock(self) -> None:
        self._first_day = max(self._clock.day - self._settings.window_days, 0)

    def _advance(self, seen: Census) -> bool:
        # A census cannot tell an erased click from a new one, so no visitor that was ever erased counts.
        gone = self._erased.visitors.until_us(seen.visitors.items) != 0
        return self._clock.advance(replace(seen, visitors=seen.visitors.where(~gone)))

    def _has_old(self, waiting: list[Clicks]) -> bool:
        """Whether anything stored or waiting is older than the window. If not, many days can be taken at once."""
        days = [self._seen.rows["day"][self._seen.slots()], *(day_of(clicks.rows["time_us"]) for clicks in waiting)]
        first_day = self._clock.day - self._settings.window_days
        return self._visits.has_older(first_day) or any((part < first_day).any() for part in days)

    def _take_clicks(self, batches: list[Clicks]) -> list[Message]:
        """Drop erased and duplicate clicks, and store the rest. Returns their tally, visits and sightings."""
        if not any(batches):
            return []
        received = Clicks.concat(batches)
        clicks = self._erased.kept(received)
        no_visitor = clicks.rows.take(np.flatnonzero(clicks.rows["visitor"] == 0))
        covered = self._accounts.apply_statements(no_visitor[is_account_consent(no_visitor)])
        if _are_copies(no_visitor).any():
            clicks = clicks.take(np.flatnonzero(~_are_copies(clicks.rows)))
        slots, fresh = self._seen.claim(clicks.rows["fingerprint"])
        self._seen.rows["day"][slots] = day_of(clicks.rows["time_us"])
        self._seen.rows["owner"][slots] = np.where(
            clicks.rows["visitor"], clicks.rows["visitor"], ~clicks.rows["account"]
        )
        counted, duplicates = int((~_are_copies(received.rows)).sum()), int((~fresh).sum())
        outputs: list[Message] = [Tally(accepted=counted - duplicates, duplicate=duplicates)]
        if len(wanted := np.flatnonzero(fresh & (clicks.rows["visitor"] != 0))):
            visitors, by_visitor = _by_visitor(clicks, wanted)
            outputs += [
                self._visits.add(visitors, by_visitor, clicks.accounts),
                self._update_visitors(visitors, by_visitor, clicks.accounts),
            ]
            covered = covered[~np.isin(self._visitors.keys[covered], visitors.keys)]
        if len(covered):
            keys = np.sort(self._visitors.keys[covered])
            no_clicks = Ragged(np.zeros(len(keys) + 1, np.int64), clicks.rows[:0])
            outputs.append(self._update_visitors(Names(keys, np.full(len(keys), None, object)), no_clicks, _NO_NAMES))
        return outputs

    def _update_visitors(self, visitors: Names, clicks: Ragged, accounts: Names) -> Sightings:
        """Follow the visitors' consent, and add their clicks to their buckets. A known visitor may have no clicks."""
        slots, added = self._visitors.claim(visitors.keys)
        rows, clicked = self._visitors.rows, slots[clicks.sizes > 0]
        rows["since_us"][slots[added]] = 0 if self._settings.assume_consent else consent.NEVER_US
        rows["oldest_day"][slots[added]] = _NO_DAY
        rows["first_us"][slots[added]] = consent.NEVER_US
        first_us = clicks.items["time_us"][clicks.bounds[:-1][clicks.sizes > 0]]
        rows["first_us"][clicked] = np.minimum(rows["first_us"][clicked], first_us)
        earlier_since_us, logins = self._since_us(slots), logins_in(clicks.items)
        self._accounts.log_in(logins["visitor"], logins["account"])
        self._accounts.update_covers(slots, clicks)
        consent.follow(rows, slots, clicks)

        consented_us, covers = self._since_us(slots), self._accounts.covers_of(visitors.keys)
        since_us = np.maximum(consented_us, self._first_day * DAY_US)
        # Buckets cannot tell what came before a new refusal within its half hour, so all of that goes.
        refused_us = np.maximum(rows["refused_us"][slots], covers["refused_us"])
        old_since_us = np.maximum(since_us, (refused_us + HALF_HOUR_US) * (consented_us > earlier_since_us))
        bounds, buckets, changed = add_clicks(self._visitors.items.get(slots), old_since_us, clicks, since_us)
        if self._keeps_trails:
            changed |= self.trails.add(visitors.keys, clicks, since_us)
        self._store(slots, Ragged(bounds, buckets), changed)
        seen, accounts = self._sightings(slots, covers), accounts.only(logins["account"])
        return Sightings(seen, visitors.texts, logins, accounts, self._clock.day, self._partition)

    def _since_us(self, slots: Slots) -> TimesUs:
        """From when each visitor's clicks may be evidence, by its own consent and its accounts'."""
        since_us: TimesUs = self._visitors.rows["since_us"][slots]
        if len(self._accounts.covers):
            since_us = np.maximum(since_us, self._accounts.covers_of(self._visitors.keys[slots])["since_us"])
        return since_us

    def _erase(self, erasure: Erasure) -> list[Message]:
        """Erase visitors and logins. Returns the removed visits, the withdrawn profiles, and the erasure to pass on."""
        # The graph knows nothing of a crawler's logins, but its visits show them.
        shown = np.setdiff1d(self._visits.logged_in_to(erasure.accounts, erasure.accounts_until_us), erasure.visitors)
        visitors = np.append(erasure.visitors, shown)
        until_us = np.append(erasure.until_us, np.full(len(shown), erasure.accounts_until_us))
        slots, known = self._visitors.present(visitors), self._visitors.has(visitors)
        # The graph takes an erasure that is no later than the visitor's last one for a repeat, so the time must rise.
        until_us[known] = np.maximum(until_us[known], self._erased.visitors.until_us(visitors[known]) + 1)
        self._erased.visitors.mark(visitors, until_us)
        self._erased.logins.mark(erasure.accounts, erasure.accounts_until_us)

        seen = self._seen.slots()
        seen = seen[np.isin(self._seen.rows["owner"][seen], np.append(visitors, ~erasure.accounts))]
        ahead = seen[self._seen.rows["day"][seen] >= day_of(until_us.min(initial=erasure.accounts_until_us))]
        self._erased.mark_clicks(self._seen.keys[ahead], *self._visits.bounds_after(visitors, until_us))
        self._seen.remove(seen)
        self._clock.blur(visitors)
        self._visitors.items.clear(slots)
        self._visitors.rows["since_us"][slots] = consent.NEVER_US
        self._store(slots, self._visitors.items.get(slots))
        withdrawn = self.flush_profiles()
        self._remove(slots)
        self._accounts.forget(erasure.accounts)
        return [self._visits.erase(visitors), *withdrawn, replace(erasure, visitors=visitors, until_us=until_us)]

    def _remove(self, slots: Slots) -> None:
        self._accounts.erase(slots)
        self._visitors.remove(slots)

    def _store(self, slots: Slots, buckets: Ragged, changed: Mask | EllipsisType = ...) -> None:
        """Replace these visitors' buckets, and queue the profiles of those that `changed`: by default, all."""
        self._visitors.items.set(slots, buckets)
        self._visitors.touch(slots)
        self._unsent.append(slots[changed])
        filled = buckets.sizes > 0
        oldest = np.full(len(slots), _NO_DAY)
        oldest[filled] = np.minimum.reduceat(buckets.items["entry"] & LAST_DAY, buckets.bounds[:-1][filled])
        self._visitors.rows["oldest_day"][slots] = oldest
        if len(self.trails.table):  # a trail reaches back no further than the buckets, whichever model began it
            since_us = np.maximum(self._since_us(slots), oldest * DAY_US)
            self.trails.trim(self._visitors.keys[slots], since_us)

    def _profiles(self, slots: Slots) -> Profiles:
        keys, buckets, rows = self._visitors.keys[slots], self._visitors.items.get(slots), self._visitors.rows
        sharding = self._resending.sharding
        # A zone stays marked, so that its shard also hears when the visitor has left it.
        zones = rows["zones"][slots] | (zones_of(buckets) if sharding.shards > 1 else np.uint64(1))
        self._visitors.touch(slots[zones != rows["zones"][slots]])
        rows["zones"][slots] = zones
        # Match may still have a day that has left the window here. It must drop that too if consent is any younger.
        from_days = np.where(self._since_us(slots) > (self._first_day - 1) * DAY_US, 0, self._first_day)
        return Profiles(keys, zones, from_days, buckets, self.trails.of(keys), sharding, self._partition)

    def _sightings(self, slots: Slots, covers: Rows) -> Rows:
        seen, rows = np.zeros(len(slots), SIGHTING), self._visitors.rows.take(slots)
        seen["visitor"] = self._visitors.keys[slots]
        for column in ("first_us", "last_us", "refused_us", "granted_us", "crawler"):
            seen[column] = rows[column]
        seen["account_refused_us"], seen["account_granted_us"] = covers["refused_us"], covers["granted_us"]
        seen["taken_from_us"] = self._erased.visitors.until_us(seen["visitor"]) + 1
        return seen

    def _expire(self) -> Sightings:
        """Drop what has left the window or the retention. Returns the news of the clock, for the graph."""
        self._follow_clock()
        first_day, first_kept_day = self._first_day, self._clock.day - self._settings.retention_days
        slots = self._seen.slots()
        self._seen.remove(slots[self._seen.rows["day"][slots] < first_day])

        slots = self._visitors.slots()
        aged = slots[self._visitors.rows["oldest_day"][slots] < first_day]
        buckets = self._visitors.items.get(aged)
        self._store(aged, buckets.where(buckets.items["entry"] & LAST_DAY >= first_day), np.zeros(len(aged), np.bool_))

        self._remove(slots[day_of(self._visitors.rows["last_us"][slots]) < first_kept_day])
        self._accounts.expire(first_kept_day)
        self._visits.expire(first_kept_day)
        return Sightings(
            np.zeros(0, SIGHTING), _NO_NAMES.texts, np.zeros(0, LOGIN), _NO_NAMES, self._clock.day, self._partition
        )


def _are_copies(rows: Rows) -> Mask:
    """By click, whether it is a copy of an account's consent, whose original another partition counts."""
    copies: Mask = (rows["fingerprint"] == 0) & (rows["visitor"] == 0)
    return copies


def _by_visitor(clicks: Clicks, wanted: Indices) -> tuple[Names, Ragged]:
    """The visitors of the wanted clicks, and the clicks of each in time order."""
    wanted = wanted[np.argsort(clicks.rows["time_us"][wanted], kind="stable")]
    # One plain sort of visitor and position together is much faster than a stable sort by visitor.
    numbers = np.searchsorted(clicks.visitors.keys, clicks.rows["visitor"][wanted])
    packed = np.sort(numbers << 32 | np.arange(len(wanted)))
    bounds = run_bounds(packed >> 32)
    present = packed[bounds[:-1]] >> 32
    by_visitor = Ragged(bounds, clicks.rows.take(wanted[packed & 0xFFFFFFFF]))
    return Names(clicks.visitors.keys[present], clicks.visitors.texts[present]), by_visitor
