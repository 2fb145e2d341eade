"""Keeps each visitor's visits and rolling profile, and drops duplicates."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from stitch_core.base.arrays import Ragged, distinct, run_bounds
from stitch_core.base.types import Indices, Keys, Mask, Rows, Slots, TimesUs
from stitch_core.base.units import DAY_US, HALF_HOUR_US, LAST_DAY, SECOND_US, day_of
from stitch_core.clicks.batch import CLICK, Clicks, Names, is_account_consent
from stitch_core.clicks.hashes import id_hashes
from stitch_core.features.zones import zones_of
from stitch_core.messages import (
    LOGIN,
    ONE_SHARD,
    SIGHTING,
    Adopt,
    Census,
    Erasure,
    ExportProfiles,
    HeldProfiles,
    Message,
    Owed,
    Profiles,
    SameAccount,
    Sharding,
    Sightings,
    Tally,
)
from stitch_core.profile import consent
from stitch_core.profile.account_consent import AccountConsent
from stitch_core.profile.buckets import add_clicks
from stitch_core.profile.erased import Erased
from stitch_core.profile.expiry import Expiry
from stitch_core.profile.export import described
from stitch_core.profile.fingerprints import Fingerprints
from stitch_core.profile.identifiers import with_consent
from stitch_core.profile.login_book import LoginBook
from stitch_core.profile.logins import logins_in
from stitch_core.profile.resending import Resending
from stitch_core.profile.visitors import NO_DAY, VisitorStore
from stitch_core.profile.visits import VisitLog
from stitch_core.settings import Settings
from stitch_core.state.disk_table import LAST_KEY, release_all
from stitch_core.state.table import Table
from stitch_core.window.clock import Clock
from stitch_core.window.closing import DayCloser

_PROFILES_A_MESSAGE = 1 << 13
_NO_NAMES = Names(np.zeros(0, np.uint64), np.zeros(0, object))


class ProfileStage:
    """Turns one partition's clicks into visits, profiles for match, and sightings for the graph.

    A step drops erased and duplicate clicks, adds the rest to their visitors' visits, follows consent, and adds the
    clicks that may be evidence to the day buckets. At its end, the buckets of each visitor that changed go to
    match. A `Census` may move the clock and so expire a day, and an `Erasure` removes visitors. Both first finish the
    clicks that came before them.

    The buckets hold only clicks that are in the window and have consent. Expiry sends no buckets: match drops the day
    by itself, when it hears `DayClosed`. An `Adopt` with a new sharding has all buckets sent again, over many steps.

    All that grows with the site is on disk, and a step fetches only its own visitors. What expires is deleted over
    many steps, and is invisible from the first.
    """

    def __init__(
        self,
        settings: Settings,
        key: bytes = b"",
        *,
        keeps_trails: bool = False,
        sharding: Sharding = ONE_SHARD,
        partition: int = 0,
        partitions: int = 1,
    ) -> None:
        """Match has `sharding` until an `Adopt` says otherwise. `key` hashes the ids of the erased."""
        self._settings, self._keeps_trails = settings, keeps_trails
        self._partition, self._partitions = partition, partitions
        self._clock, self._closer = Clock(), DayCloser(partition, partitions)
        self._resending = Resending(sharding, partition, partitions)
        self._erased, self._fingerprints, self._logins = Erased(key), Fingerprints(), LoginBook()
        self._visitors = VisitorStore(on_removed=self._drop_logins)
        self._accounts = AccountConsent(self._logins)
        self._visits = VisitLog(settings.visit_gap_s * SECOND_US, self._logins)
        self._expiry = Expiry(
            settings,
            window=[self._fingerprints.window, self._visitors.window],
            retention=[part.retention for part in (self._visits.lists, self._visitors, self._logins, self._accounts)],
        )
        self.trails = self._visitors.trails
        self._unsent: list[Keys] = []  # the visitors whose profiles changed and are not yet sent
        self._withdrawn: dict[int, int] = {}  # for some of them, their `Profiles.withdrawn_days`
        self._day = 0  # the clock's, but only once the clicks that came before its move are taken
        self._first_day = 0  # the oldest day in the window

    @property
    def tables(self) -> dict[str, Table]:
        return {
            "clock": self._clock.table,
            "open day": self._closer.table,
            "sharding": self._resending.table,
            "forgotten visitors": self._erased.visitors.table,
            "forgotten logins": self._erased.logins.table,
            "forgotten clicks": self._erased.clicks.table,
            **self._fingerprints.tables,
            **self._visitors.tables,
            **self._visits.lists.tables,
            **self._logins.tables,
            **self._accounts.tables,
        }

    @property
    def owed(self) -> Owed:
        resending = self._resending.owed
        return resending._replace(work=resending.work + self._expiry.is_owed)

    @property
    def is_at_retention(self) -> bool:
        """Whether the site is old enough for visitors to expire when the clock moves to its next day."""
        return self._expiry.may_hold_before(self._clock.day + 1 - self._settings.retention_days)

    def restore(self) -> None:
        self._clock.restore()
        self._follow_clock()
        self._expiry.restore(self._clock.day)

    def step(self, messages: list[Message]) -> list[Message]:
        outputs = self._take(messages) + self.flush_profiles() + self._resend()
        self._expiry.sweep(clicks=sum(len(message) for message in messages if isinstance(message, Clicks)))
        return outputs

    def absorb(self, messages: list[Message]) -> list[Message]:
        """A step for a host that does not commit.

        It holds changed profiles back, so that one which changes again is sent only once, and owes no expiry.
        """
        outputs = self._take(messages)
        while self._expiry.is_owed:
            release_all(self.tables)
            self._expiry.sweep()
        return outputs

    def count_with_evidence_before(self, day: int) -> int:
        """How many visitors have buckets in the window from before this day. It reads all visitors."""
        count, table = 0, self._visitors.table
        for slots in table.in_parts(_PROFILES_A_MESSAGE):
            buckets = table.items.get(slots)
            days = buckets.items["entry"] & LAST_DAY
            is_counted = (days >= self._visitors.window.first_day) & (days < day)
            count += len(distinct(buckets.owners[is_counted]))
        return count

    def _take(self, messages: list[Message]) -> list[Message]:
        outputs: list[Message] = []
        waiting: list[Clicks] = []
        for message in messages:
            if isinstance(message, Clicks):
                waiting.append(message)
            elif isinstance(message, Erasure):
                outputs += [*self._take_clicks(waiting), *self.flush_profiles(), *self._erase(message)]
                waiting = []
            elif isinstance(message, SameAccount):
                outputs += [*self._take_clicks(waiting), *self._revisit(self._accounts.follow_aliases(message), None)]
                waiting = []
            elif isinstance(message, ExportProfiles):
                outputs += [*self._take_clicks(waiting), self._export(message)]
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
                        outputs += [*self._take_clicks(waiting), *self.flush_profiles(), self._clock_news()]
                        waiting = []
                    self._follow_clock()
                    self._expiry.move_to(self._clock.day)
                    self._closer.open(self._clock.day, self._first_day, message)
                    outputs += self._closer.close(message.open_day)
        return outputs + self._take_clicks(waiting)

    def flush_profiles(self) -> list[Message]:
        """The profiles that changed since the last call."""
        return list(self.flushed_profiles())

    def flushed_profiles(self) -> Iterator[Profiles]:
        """As `flush_profiles`, one message at a time. Nothing else may run in this stage before the last."""
        visitors, self._unsent = distinct(np.concatenate([np.zeros(0, np.uint64), *self._unsent])), []
        for start in range(0, len(visitors), _PROFILES_A_MESSAGE):
            if start:
                release_all(self.tables)
            yield self._profiles(visitors[start : start + _PROFILES_A_MESSAGE])

    def _resend(self) -> list[Message]:
        """Send the next visitors' buckets again, if a new sharding asks for that."""
        if (first := self._resending.next_key) is None:
            return []
        keys = self._visitors.table.scan(first, LAST_KEY, _PROFILES_A_MESSAGE)
        self._visitors.fetch(keys)
        self._unsent.append(keys[self._visitors.table.lists_of(keys).sizes > 0])
        return [*self.flush_profiles(), *self._resending.passed(keys, is_last=len(keys) < _PROFILES_A_MESSAGE)]

    def _follow_clock(self) -> None:
        self._day, self._first_day = self._clock.day, max(self._clock.day - self._settings.window_days, 0)

    def _advance(self, seen: Census) -> bool:
        # A census cannot tell an erased click from a new one, so no visitor that was ever erased counts.
        gone = self._erased.visitors.until_us(seen.visitors.items) != 0
        return self._clock.advance(replace(seen, visitors=seen.visitors.where(~gone)))

    def _has_old(self, waiting: list[Clicks]) -> bool:
        """Whether anything stored or waiting is older than the window. If not, many days can be taken at once."""
        first_day = self._clock.day - self._settings.window_days
        is_waiting = any((day_of(clicks.rows["time_us"]) < first_day).any() for clicks in waiting)
        return is_waiting or self._expiry.may_hold_before(first_day)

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
        fresh = self._fingerprints.add(clicks.rows)
        counted, duplicates = int((~_are_copies(received.rows)).sum()), int((~fresh).sum())
        outputs: list[Message] = [Tally(accepted=counted - duplicates, duplicate=duplicates)]
        # A duplicate's identifiers and aliases count, since a log may come again with more of them mapped.
        if duplicates and (clicks.identifiers or clicks.aliases):
            covered = np.union1d(covered, clicks.rows["visitor"][~fresh])
        if len(wanted := np.flatnonzero(fresh & (clicks.rows["visitor"] != 0))):
            visitors, by_visitor = _by_visitor(clicks, wanted)
            sightings = self._update_visitors(visitors, by_visitor, clicks)
            outputs += [self._visits.add(visitors, by_visitor, clicks.accounts), sightings]
            covered = covered[~np.isin(covered, visitors.keys)]
        return outputs + self._revisit(covered, clicks)

    def _revisit(self, visitors: Keys, batch: Clicks | None) -> list[Message]:
        """Update the known ones among these ascending visitors, which have no new clicks."""
        self._visitors.fetch(visitors)
        if not len(visitors := visitors[self._visitors.table.has(visitors)]):
            return []
        no_clicks = Ragged(np.zeros(len(visitors) + 1, np.int64), np.zeros(0, CLICK))
        return [self._update_visitors(Names(visitors, np.full(len(visitors), None, object)), no_clicks, batch)]

    def _update_visitors(self, visitors: Names, clicks: Ragged, batch: Clicks | None) -> Sightings:
        """Follow the visitors' consent, and add their clicks, which are among the `batch`, to their buckets."""
        self._visitors.fetch(visitors.keys)
        slots, added = self._visitors.table.claim(visitors.keys)
        rows, clicked = self._visitors.table.rows, slots[clicks.sizes > 0]
        rows["since_us"][slots[added]] = 0 if self._settings.assume_consent else consent.NEVER_US
        rows["oldest_day"][slots[added]] = NO_DAY
        rows["first_us"][slots[added]] = consent.NEVER_US
        first_us = clicks.items["time_us"][clicks.bounds[:-1][clicks.sizes > 0]]
        rows["first_us"][clicked] = np.minimum(rows["first_us"][clicked], first_us)
        earlier_since_us = self._since_us(slots)
        self._log_in(clicks.items)
        self._accounts.update_covers(visitors.keys, rows["granted_us"][slots], clicks)
        consent.follow(rows, slots, clicks)

        consented_us, covers = self._since_us(slots), self._accounts.covers_of(visitors.keys)
        since_us = np.maximum(consented_us, self._first_day * DAY_US)
        # Buckets cannot tell what came before a new refusal within its half hour, so all of that goes.
        refused_us = np.maximum(rows["refused_us"][slots], covers["refused_us"])
        old_since_us = np.maximum(since_us, (refused_us + HALF_HOUR_US) * (consented_us > earlier_since_us))
        bounds, buckets, changed = add_clicks(self._visitors.table.items.get(slots), old_since_us, clicks, since_us)
        if self._keeps_trails:
            changed |= self.trails.add(visitors.keys, clicks, since_us)
        self._visitors.store(slots, Ragged(bounds, buckets), consented_us)
        # Match may still have the day that has left the window here. A refusal takes that too, but only once: what
        # comes after it must leave by expiry, which splits nobody.
        is_withdrawn = ~added & (consented_us > np.maximum(earlier_since_us, (self._first_day - 1) * DAY_US))
        withdrawn_us = np.where(rows["crawler"][slots], rows["last_us"][slots], refused_us)[is_withdrawn]
        for key, day in zip(visitors.keys[is_withdrawn], day_of(withdrawn_us), strict=True):
            self._withdrawn.setdefault(int(key), int(day))
        self._unsent.append(visitors.keys[changed | is_withdrawn])
        logins = logins_in(clicks.items)
        seen, accounts = self._sightings(slots, covers), batch.accounts.only(logins["account"]) if batch else _NO_NAMES
        sightings = Sightings(seen, visitors.texts, logins, accounts, self._day, self._partition)
        if batch and batch.identifiers:
            sightings = replace(sightings, identifiers=with_consent(batch.identifiers, visitors.keys, consented_us))
        if batch and batch.aliases:
            humans = set(visitors.keys[~seen["crawler"]].tolist())
            sightings = replace(sightings, aliases=tuple(call for call in batch.aliases if call.visitor in humans))
        return sightings

    def _log_in(self, clicks: Rows) -> None:
        logged_in = np.flatnonzero(clicks["account"])
        visitors, accounts = clicks["visitor"][logged_in], clicks["account"][logged_in]
        is_new = self._logins.add(visitors, accounts)
        self._accounts.log_in(visitors[is_new], accounts[is_new])

    def _drop_logins(self, visitors: Keys) -> None:
        self._logins.erase(visitors)
        self._accounts.erase(visitors)

    def _since_us(self, slots: Slots) -> TimesUs:
        """From when each visitor's clicks may be evidence, by its own consent and its accounts'."""
        table = self._visitors.table
        covers = self._accounts.covers_of(table.keys[slots])
        since_us: TimesUs = np.maximum(table.rows["since_us"][slots], covers["since_us"])
        return since_us

    def _erase(self, erasure: Erasure) -> list[Message]:
        """Erase visitors and logins. Returns the removed visits, the withdrawn profiles, and the erasure to pass on."""
        # The graph knows nothing of a crawler's logins, but its visits show them.
        shown = np.setdiff1d(self._forget_accounts(erasure), erasure.visitors)
        visitors, table = np.append(erasure.visitors, shown), self._visitors.table
        until_us = np.append(erasure.until_us, np.full(len(shown), erasure.accounts_until_us))
        self._visitors.fetch(visitors)
        slots, known = table.present(visitors), table.has(visitors)
        # The graph takes an erasure that is no later than the visitor's last one for a repeat, so the time must rise.
        until_us[known] = np.maximum(until_us[known], self._erased.visitors.until_us(visitors[known]) + 1)
        self._erased.visitors.mark(visitors, until_us)
        self._erased.logins.mark(erasure.accounts, erasure.accounts_until_us)

        first_day_ahead = int(day_of(until_us.min(initial=erasure.accounts_until_us)))
        ahead = self._fingerprints.erase(visitors, erasure.accounts, first_day_ahead)
        self._erased.mark_clicks(ahead, *self._visits.bounds_after(visitors, until_us))
        self._clock.blur(visitors)
        table.items.clear(slots)
        table.rows["since_us"][slots] = consent.NEVER_US
        self._visitors.store(slots, table.items.get(slots), consent.NEVER_US)
        self._withdrawn |= dict.fromkeys(visitors[known].tolist(), 0)
        self._unsent.append(visitors[known])
        withdrawn = self.flush_profiles()
        table.fetch(visitors)
        self._visitors.remove(table.present(visitors))
        return [self._visits.erase(visitors), *withdrawn, replace(erasure, visitors=visitors, until_us=until_us)]

    def _forget_accounts(self, erasure: Erasure) -> Keys:
        """Drop the accounts' consent, and their logins that no visit shows.

        Returns the visitors with a visit that shows such a login from before the erasure.
        """
        self._accounts.forget(erasure.accounts)
        logins = self._logins.visitors_of(erasure.accounts)
        visitors, accounts = logins.items, erasure.accounts[logins.owners]
        shown_us = self._visits.first_shown_us(visitors, accounts)
        is_shown = shown_us != consent.NEVER_US
        self._logins.discard(visitors[~is_shown], accounts[~is_shown])
        shown: Keys = visitors[is_shown & (shown_us <= erasure.accounts_until_us)]
        return shown

    def _export(self, question: ExportProfiles) -> HeldProfiles:
        keys, first = np.unique(id_hashes(question.visitor_ids), return_index=True)
        self._visitors.fetch(keys)
        known = self._visitors.table.has(keys)
        visitors = Names(keys[known], np.array(question.visitor_ids, object)[first[known]])
        buckets, steps = self._visitors.table.lists_of(visitors.keys), self.trails.of(visitors.keys).sizes.tolist()
        profiles = {
            name: {"days": described(buckets.items[start:end]), "hashed_page_views": count}
            for name, (start, end), count in zip(visitors.texts, pairwise(buckets.bounds), steps, strict=True)
        }
        return HeldProfiles(question.id, self._visits.of(visitors), profiles)

    def _profiles(self, visitors: Keys) -> Profiles:
        self._visitors.fetch(visitors)
        table, sharding = self._visitors.table, self._resending.sharding
        slots = table.find(visitors)
        buckets, rows = table.items.get(slots), table.rows
        # A zone stays marked, so that its shard also hears when the visitor has left it.
        zones = rows["zones"][slots] | (zones_of(buckets) if sharding.shards > 1 else np.uint64(1))
        table.touch(slots[zones != rows["zones"][slots]])
        rows["zones"][slots] = zones
        withdrawn = np.array([self._withdrawn.pop(visitor, LAST_DAY) for visitor in visitors.tolist()], np.int64)
        columns = visitors, zones, np.full(len(visitors), self._first_day), withdrawn
        return Profiles(*columns, buckets, self.trails.of(visitors), sharding, self._partition)

    def _sightings(self, slots: Slots, covers: Rows) -> Rows:
        seen, rows = np.zeros(len(slots), SIGHTING), self._visitors.table.rows.take(slots)
        seen["visitor"] = self._visitors.table.keys[slots]
        for column in ("first_us", "last_us", "refused_us", "granted_us", "crawler"):
            seen[column] = rows[column]
        seen["account_refused_us"], seen["account_granted_us"] = covers["refused_us"], covers["granted_us"]
        seen["taken_from_us"] = self._erased.visitors.until_us(seen["visitor"]) + 1
        return seen

    def _clock_news(self) -> Sightings:
        """Tells the graph that the clock has moved."""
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
