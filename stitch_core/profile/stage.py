"""Keeps each visitor's visits and rolling profile, and drops duplicates."""

from dataclasses import replace
from types import EllipsisType

import numpy as np

from stitch_core.arrays import Array, Ragged, distinct, run_bounds
from stitch_core.clicks import Clicks, Names
from stitch_core.clock import Clock
from stitch_core.embed.browsing import Browsing, TrailReader
from stitch_core.embed.trail import Trails
from stitch_core.messages import LOGIN, SIGHTING, Census, Erasure, Message, Profiles, Sightings, Tally
from stitch_core.profile import consent
from stitch_core.profile.buckets import BUCKET, add_clicks
from stitch_core.profile.logins import logins_in
from stitch_core.profile.summary import summarise
from stitch_core.profile.visits import VisitLog
from stitch_core.settings import Settings
from stitch_core.state.forgotten import Forgotten
from stitch_core.state.table import Table
from stitch_core.tokens import days_a_bit
from stitch_core.units import DAY_US, HALF_HOUR_US, LAST_DAY, SECOND_US, day_of

_VISITOR = np.dtype(
    [
        ("first_us", "i8"),  # 0 where format 1 stored the visitor, which is as good as long ago
        ("last_us", "i8"),
        ("refused_us", "i8"),
        ("granted_us", "i8"),
        ("since_us", "i8"),
        ("oldest_day", "i4"),  # of its buckets
        ("crawler", "?"),
    ],
    align=True,
)
_PROFILES_A_MESSAGE = 1 << 13
_NO_DAY = LAST_DAY + 1
_NO_NAMES = Names(np.zeros(0, np.uint64), np.zeros(0, object))


class ProfileStage:
    def __init__(self, settings: Settings, key: bytes = b"", browsing: Browsing | None = None) -> None:
        self._settings = settings
        self._clock, self._days_a_bit = Clock(), days_a_bit(settings.window_days)
        self._seen = Table([("owner", "u8"), ("day", "u2")])  # by fingerprint
        self._forgotten_visitors, self._forgotten_logins = Forgotten(key), Forgotten(key)
        self._visitors = Table(_VISITOR, item=BUCKET)
        self._log = VisitLog(settings.visit_gap_s * SECOND_US)
        self.trails, self._reader = Trails(), TrailReader(browsing, self._days_a_bit) if browsing else None
        self._unsaid: list[Array] = []  # slots of visitors
        self._first_day = 0  # the oldest day in the window

    @property
    def tables(self) -> dict[str, Table]:
        return {
            "clock": self._clock.table,
            "seen": self._seen,
            "visitors": self._visitors,
            "visits": self._log.visits,
            "accounts": self._log.accounts,
            "forgotten visitors": self._forgotten_visitors.table,
            "forgotten logins": self._forgotten_logins.table,
            "trails": self.trails.table,
        }

    def restore(self) -> None:
        self._clock.restore()
        self._follow_clock()

    def step(self, messages: list[Message]) -> list[Message]:
        return self.absorb(messages) + self.speak()

    def absorb(self, messages: list[Message]) -> list[Message]:
        """A step that holds changed profiles back, so that one which changes again is summed up only once."""
        outputs: list[Message] = []
        waiting: list[Clicks] = []
        for message in messages:
            if isinstance(message, Clicks):
                waiting.append(message)
            elif isinstance(message, Erasure):
                outputs += [*self._take(waiting), *self.speak(), *self._erase(message)]
                waiting = []
            elif isinstance(message, Census) and self._advance(message):
                if self._has_old(waiting):
                    outputs += [*self._take(waiting), *self.speak(), *self._expire()]
                    waiting = []
                self._follow_clock()
        return outputs + self._take(waiting)

    def speak(self, *, by_expiry: bool = False) -> list[Message]:
        """The profiles that changed since it last spoke."""
        slots, self._unsaid = distinct(np.concatenate([np.zeros(0, np.int64), *self._unsaid])), []
        starts = range(0, len(slots), _PROFILES_A_MESSAGE)
        return [self._profiles(slots[start : start + _PROFILES_A_MESSAGE], by_expiry) for start in starts]

    def _follow_clock(self) -> None:
        self._first_day = max(self._clock.day - self._settings.window_days, 0)

    def _advance(self, seen: Census) -> bool:
        gone = self._forgotten_visitors.covers(seen.visitors.items, seen.days[seen.visitors.owners] * DAY_US)
        return self._clock.advance(replace(seen, visitors=seen.visitors.where(~gone)))

    def _has_old(self, waiting: list[Clicks]) -> bool:
        """Whether anything is older than the window. Until then, the clicks of many days can be taken at once."""
        days = [self._seen.rows["day"][self._seen.slots()], *(day_of(clicks.rows["time_us"]) for clicks in waiting)]
        first_day = self._clock.day - self._settings.window_days
        return self._log.has_older(first_day) or any((part < first_day).any() for part in days)

    def _take(self, batches: list[Clicks]) -> list[Message]:
        if not any(batches):
            return []
        received = Clicks.concat(batches)
        clicks = self._without_forgotten(received)
        slots, fresh = self._seen.claim(clicks.rows["fingerprint"])
        self._seen.rows["day"][slots] = day_of(clicks.rows["time_us"])
        self._seen.rows["owner"][slots] = np.where(
            clicks.rows["visitor"], clicks.rows["visitor"], ~clicks.rows["account"]
        )
        tally = Tally(accepted=len(received) - int((~fresh).sum()), duplicate=int((~fresh).sum()))
        wanted = np.flatnonzero(fresh & (clicks.rows["visitor"] != 0))
        if not len(wanted):
            return [tally]
        visitors, own = _by_visitor(clicks, wanted)
        visits = self._log.add(visitors, own, clicks.accounts)

        slots, added = self._visitors.claim(visitors.keys)
        rows = self._visitors.rows
        rows["since_us"][slots[added]] = 0 if self._settings.assume_consent else consent.NEVER_US
        rows["oldest_day"][slots[added]] = _NO_DAY
        rows["first_us"][slots[added]] = consent.NEVER_US
        rows["first_us"][slots] = np.minimum(rows["first_us"][slots], own.items["time_us"][own.bounds[:-1]])
        earlier_since_us = rows["since_us"][slots]
        consent.follow(rows, slots, own)
        self._visitors.touch(slots)

        since_us = np.maximum(rows["since_us"][slots], self._first_day * DAY_US)
        # Buckets cannot tell what came before a new refusal within its half hour, so all of that goes.
        refused_anew = rows["since_us"][slots] > earlier_since_us
        old_since_us = np.maximum(since_us, (rows["refused_us"][slots] + HALF_HOUR_US) * refused_anew)
        bounds, buckets, changed = add_clicks(self._visitors.items.get(slots), old_since_us, own, since_us)
        if self._reader:
            changed |= self.trails.add(visitors.keys, own, since_us)
        self._store(slots, Ragged(bounds, buckets), changed)
        return [tally, visits, self._sightings(slots, visitors, own.items, clicks.accounts)]

    def _without_forgotten(self, clicks: Clicks) -> Clicks:
        """Such a click counts as accepted, like one with a placeholder for an id, and leaves no trace."""
        rows = clicks.rows
        gone = self._forgotten_visitors.covers(rows["visitor"], rows["time_us"])
        gone |= self._forgotten_logins.covers(rows["account"], rows["time_us"])
        return clicks.take(np.flatnonzero(~gone)) if gone.any() else clicks

    def _erase(self, erasure: Erasure) -> list[Message]:
        # The graph knows nothing of a crawler's logins, but its visits show them.
        shown = np.setdiff1d(self._log.logged_in_to(erasure.accounts, erasure.accounts_until_us), erasure.visitors)
        visitors = np.append(erasure.visitors, shown)
        until_us = np.append(erasure.until_us, np.full(len(shown), erasure.accounts_until_us))
        slots, known = self._visitors.present(visitors), self._visitors.has(visitors)
        # A visitor's clock may be ahead of the operator's.
        until_us[known] = np.maximum(until_us[known], self._visitors.rows["last_us"][slots])
        self._forgotten_visitors.mark(visitors, until_us)
        self._forgotten_logins.mark(erasure.accounts, erasure.accounts_until_us)

        seen = self._seen.slots()
        self._seen.remove(seen[np.isin(self._seen.rows["owner"][seen], np.append(visitors, ~erasure.accounts))])
        self._clock.blur(visitors)
        self._visitors.items.clear(slots)
        self._store(slots, self._visitors.items.get(slots))
        withdrawn = self.speak()
        self._visitors.remove(slots)
        return [self._log.erase(visitors), *withdrawn, replace(erasure, visitors=visitors, until_us=until_us)]

    def _store(self, slots: Array, buckets: Ragged, changed: Array | EllipsisType = ...) -> None:
        self._visitors.items.set(slots, buckets)
        self._visitors.touch(slots)
        self._unsaid.append(slots[changed])
        filled = buckets.sizes > 0
        oldest = np.full(len(slots), _NO_DAY)
        oldest[filled] = np.minimum.reduceat(buckets.items["entry"] & LAST_DAY, buckets.bounds[:-1][filled])
        self._visitors.rows["oldest_day"][slots] = oldest
        if len(self.trails.table):  # a trail reaches back no further than the buckets, whichever model began it
            since_us = np.maximum(self._visitors.rows["since_us"][slots], oldest * DAY_US)
            self.trails.trim(self._visitors.keys[slots], since_us)

    def _profiles(self, slots: Array, by_expiry: bool) -> Profiles:
        keys, (traits, tokens), embeddings = (
            self._visitors.keys[slots],
            summarise(self._visitors.items.get(slots), self._days_a_bit),
            None,
        )
        if self._reader:
            tokens, embeddings = self._reader.read(tokens, self.trails.of(keys))
        return Profiles(keys, traits, tokens, by_expiry, embeddings, self._first_day)

    def _sightings(self, slots: Array, visitors: Names, clicks: Array, accounts: Names) -> Sightings:
        seen, rows = np.zeros(len(slots), SIGHTING), self._visitors.rows.take(slots)
        seen["visitor"] = visitors.keys
        for column in ("first_us", "last_us", "refused_us", "granted_us", "crawler"):
            seen[column] = rows[column]
        logins = logins_in(clicks)
        accounts = accounts.only(logins["account"])
        return Sightings(seen, visitors.texts, logins, accounts, self._clock.day, first_day=self._first_day)

    def _expire(self) -> list[Message]:
        self._follow_clock()
        first_day, first_kept_day = self._first_day, self._clock.day - self._settings.retention_days
        slots = self._seen.slots()
        self._seen.remove(slots[self._seen.rows["day"][slots] < first_day])

        slots = self._visitors.slots()
        aged = slots[self._visitors.rows["oldest_day"][slots] < first_day]
        buckets = self._visitors.items.get(aged)
        self._store(aged, buckets.where(buckets.items["entry"] & LAST_DAY >= first_day))
        profiles = self.speak(by_expiry=True)

        self._visitors.remove(slots[day_of(self._visitors.rows["last_us"][slots]) < first_kept_day])
        self._log.expire(first_kept_day)
        tick = Sightings(np.zeros(0, SIGHTING), _NO_NAMES.texts, np.zeros(0, LOGIN), _NO_NAMES, self._clock.day)
        return [*profiles, replace(tick, first_day=first_day)]


def _by_visitor(clicks: Clicks, wanted: Array) -> tuple[Names, Ragged]:
    """The visitors of the wanted clicks, and the clicks of each in time order."""
    wanted = wanted[np.argsort(clicks.rows["time_us"][wanted], kind="stable")]
    # One plain sort of visitor and position together is much faster than a stable sort by visitor.
    numbers = np.searchsorted(clicks.visitors.keys, clicks.rows["visitor"][wanted])
    packed = np.sort(numbers << 32 | np.arange(len(wanted)))
    bounds = run_bounds(packed >> 32)
    present = packed[bounds[:-1]] >> 32
    own = Ragged(bounds, clicks.rows.take(wanted[packed & 0xFFFFFFFF]))
    return Names(clicks.visitors.keys[present], clicks.visitors.texts[present]), own
