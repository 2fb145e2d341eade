"""Keeps every visitor's row current, and tells the feed of each change."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from stitch_core.base.arrays import distinct, run_bounds, whole
from stitch_core.base.types import Array
from stitch_core.base.units import DAY_US, day_of
from stitch_core.graph.commands import carry_out
from stitch_core.graph.evidence import PairEvidence
from stitch_core.graph.feed import SIGNALS, EventReason, FeedWriter, RowChanges
from stitch_core.graph.numbering import identity_id, inherit
from stitch_core.graph.people import Basis, People
from stitch_core.graph.regions import Region, Regions
from stitch_core.graph.respelling import Respelling
from stitch_core.graph.rollout import Rollout, site_age
from stitch_core.graph.strangers import expire_uses
from stitch_core.graph.verdicts import Verdicts
from stitch_core.messages import Command, Demotion, Erasure, Event, Feed, Message, Rescored, Scores, Sightings
from stitch_core.model.model import Model
from stitch_core.settings import Settings
from stitch_core.state.forgotten import Forgotten
from stitch_core.state.table import Table
from stitch_core.window.ordering import in_order_of_window

Causes = list[tuple[EventReason, Array]]  # the slots of the visitors that something happened to


class GraphStage:
    def __init__(self, model: Model, settings: Settings, epoch: str, sources: int = 1, key: bytes = b"") -> None:
        """`model` is in force until the match partitions adopt one."""
        self._settings, self._epoch, self._sources = settings, epoch, sources
        self.people = People(settings)
        self._rollout = Rollout(model, self.people.visitors, sources)
        self._evidence = PairEvidence(self.people.visitors, self._rollout.graph_model)
        self._verdicts, self._forgotten = Verdicts(self.people), Forgotten(key)
        self._regions = Regions(self.people, self._evidence, self._verdicts)
        self._respelling = Respelling(self.people, self._evidence, self._verdicts, settings)
        # One row, whose text is the epoch.
        self._counters = Table(
            [*((name, "i8") for name in ("seq", "identities", "time_us", "ahead_us")), ("respelled", "?")], text=True
        )
        # By match partition: its clock, its days of evidence, and the most that it had when a day left the window.
        self._clocks = Table([("day", "i8"), ("days", "f4"), ("days_at_expiry", "f4")])

    @property
    def tables(self) -> dict[str, Table]:
        return {
            "counters": self._counters,
            "clocks": self._clocks,
            "visitors": self.people.visitors,
            "accounts": self.people.accounts,
            "logins": self.people.logins.table,
            "spellings": self.people.visitor_spellings.table,
            "pairs": self._evidence.pairs.table,
            "verdicts": self._verdicts.pairs.table,
            "forgotten": self._forgotten.table,
            "model": self._rollout.current,
            "paused model": self._rollout.paused,
            "sources": self._rollout.sources,
            "waiting": self._rollout.waiting.table,
        }

    def restore(self) -> None:
        self.people.restore()
        self._evidence.pairs.restore()
        self._verdicts.pairs.restore()
        self._rollout.restore()
        self._evidence.use_model(self._rollout.graph_model, site_age(self._clocks))

    def step(self, messages: list[Message]) -> list[Message]:
        slot, added = self._counters.claim(np.array([0]))
        self._counters.texts[slot[added]] = self._epoch
        self._counters.touch(slot)
        self._clocks.claim(np.arange(self._sources, dtype=np.uint64))
        self._rollout.start()
        writer = FeedWriter(
            self._counters.texts[0], self._rollout.graph_model.fingerprint, int(self._counters.rows["seq"][0])
        )

        causes: Causes = []
        events: list[Event] = []
        outputs: list[Message] = []
        if not self._counters.rows["respelled"][0]:
            self._counters.rows["respelled"][0] = True
            changed, demoted = self._respelling.upgrade()
            outputs += self._demotions(demoted)
            events += self._publish([(EventReason.LOGIN, changed)], writer)
        for message in in_order_of_window(messages, by_source=True):
            if isinstance(message, Scores):
                if self._grow_older(message):
                    causes.append((EventReason.EVIDENCE, self.people.visitors.slots()))
                if self._rollout.is_ahead(message.source):
                    self._rollout.hold(message)
                else:
                    causes.append((EventReason.EVIDENCE, self._evidence.update(message)))
            elif isinstance(message, Sightings):
                seen = self._without_forgotten(message)
                while found := self._stored_as_sent(seen):
                    events += self._publish(causes, writer) + self._succeed(seen, *found, writer)
                    causes = []
                too_old = self._see(seen, causes, outputs)
                # They go at once, so that one who returns later in this step starts afresh, as it would in the next.
                if len(too_old):
                    events += self._publish(causes, writer) + self._expire(too_old, writer)
                    causes = []
            elif isinstance(message, Rescored | Erasure | Command):
                events += self._publish(causes, writer) + self._correct(message, outputs, writer)
                causes = []
        events += self._publish(causes, writer)
        self._counters.rows["seq"][0] = writer.seq
        return [Feed(events), *outputs] if events else outputs

    def rows(self) -> dict[str, list[str | float | None]]:
        """Every visitor's row, by column, in order of visitor id."""
        return self.people.columns(*self.numbered())

    def numbered(self) -> tuple[Array, Array]:
        """All slots in order of visitor id, and their identities. Those that the feed never named are numbered last."""
        visitors = self.people.visitors
        slots = visitors.slots()
        slots = slots[pl.Series(visitors.texts[slots].tolist(), dtype=pl.String).arg_sort().to_numpy()]
        numbers = visitors.rows["identity"][slots]
        unnamed = np.flatnonzero(numbers == 0)
        numbers[unnamed] = self._counters.rows["identities"].sum() + 1 + np.arange(len(unnamed))
        return slots, numbers

    def scored_pairs(self) -> tuple[Array, Array, Array]:
        """All that inference reads: the keys of each pair's two visitors, and its predicates."""
        pairs = self._evidence.pairs
        slots = pairs.table.slots()
        slots = slots[self.people.linkable(pairs.ends[slots].ravel()).reshape(-1, 2).all(axis=1)]
        return pairs.table.rows["first"][slots], pairs.table.rows["second"][slots], self._evidence.predicates(slots)

    @property
    def _clock_day(self) -> int:
        return int(self._clocks.rows["day"][self._clocks.slots()].min())

    @property
    def _time_us(self) -> int:
        return int(max(self._counters.rows["time_us"][0], self._counters.rows["ahead_us"][0]))

    def _keep_time(self, sightings: Sightings) -> None:
        clock = self._clocks.find(np.array([sightings.source]))
        self._clocks.rows["day"][clock] = np.maximum(self._clocks.rows["day"][clock], sightings.clock_day)
        self._clocks.touch(clock)
        times_us, counters = sightings.visitors["last_us"], self._counters.rows
        plausible = times_us < (sightings.clock_day + 2) * DAY_US
        counters["time_us"][0] = times_us[plausible].max(initial=max(counters["time_us"][0], self._clock_day * DAY_US))
        # A very small site has no clock. So where most are ahead of it they give the time, but only until the next
        # sightings, in case they are wrong.
        counters["ahead_us"][0] = times_us.max() if 2 * plausible.sum() < len(times_us) else 0

    def _grow_older(self, scores: Scores) -> bool:
        """Follow the site's age, which expiry never lowers. Says whether that moved the threshold."""
        clock, rows = self._clocks.find(np.array([scores.source])), self._clocks.rows
        if scores.by_expiry:
            rows["days_at_expiry"][clock] = np.maximum(rows["days_at_expiry"][clock], rows["days"][clock])
        else:
            rows["days"][clock] = scores.days
        self._clocks.touch(clock)
        threshold = self._evidence.model.cut.threshold
        self._evidence.use_model(self._evidence.graph_model, site_age(self._clocks))
        return self._evidence.model.cut.threshold != threshold

    def _see(self, sightings: Sightings, causes: Causes, outputs: list[Message]) -> Array:
        """Adds to `causes` and `outputs`, and gives the slots of the visitors that are now past retention."""
        clock_day, visitors = self._clock_day, self.people.visitors
        self._keep_time(sightings)
        slots, switched, refused = self.people.see(sightings)
        first_day = self._clock_day - self._settings.window_days
        if self._clock_day > clock_day:
            expire_uses(self.people.logins.table, first_day)
        logged_in, left_behind = self._log_in(sightings, first_day, outputs)
        # Another partition's expiry can arrive after a refusal, so what was kept is dropped again at the next grant.
        forgotten = self._evidence.forget_kept(np.append(switched, refused))
        barred = visitors.rows["crawler"][switched]
        causes += [
            (EventReason.EVIDENCE, np.concatenate([switched[barred], left_behind, forgotten])),
            (EventReason.CONSENT, np.append(switched[~barred], refused)),
            (EventReason.LOGIN, logged_in),
        ]
        # A visitor can also arrive too old to keep.
        slots = visitors.slots() if self._clock_day > clock_day else slots
        too_old: Array = slots[
            day_of(visitors.rows["last_us"][slots]) < self._clock_day - self._settings.retention_days
        ]
        return too_old

    def _log_in(self, seen: Sightings, first_day: int, outputs: list[Message]) -> tuple[Array, Array]:
        """The slots of the visitors whose account changed, and of those that they leave on an account."""
        unsettled, demoted, new_accounts = self.people.log_in(seen, first_day)
        outputs += self._demotions(demoted)
        changed, left_behind = self.people.settle_accounts(unsettled)
        # Messages of format 1 may still be on their way.
        respelled, demoted = self._respelling.read_logins(new_accounts)
        outputs += self._demotions(demoted)
        return np.append(changed, respelled), left_behind

    def _stored_as_sent(self, seen: Sightings) -> tuple[Array, Array] | None:
        """Which of the visitors that clicked are still stored under an old spelling, and a slot for each."""
        returned, old = self.people.visitor_spellings.stored(seen.visitors["visitor"])
        return (returned, old) if len(old) and seen.visitor_ids[0] is not None else None

    def _succeed(self, seen: Sightings, returned: Array, old: Array, writer: FeedWriter) -> list[Event]:
        """Replace the visitors in the slots `old` with those of these sightings, which are the same ids respelled."""
        visitors, near = self.people.visitors, self._regions.reach(old)
        new, named = self._respelling.succeed(old, seen.visitors["visitor"][returned], seen.visitor_ids[returned])
        events: list[Event] = []
        if count := int(named.sum()):
            rows = visitors.rows.take(new[named])
            changes = RowChanges(
                *(visitors.texts[new[named]], np.zeros(count, np.int64), rows["identity"], rows["basis"]),
                *(self.people.account_names(rows["identity_account"]), self.people.confidences(rows)),
                np.where(rows["basis"] == Basis.LOGIN, EventReason.LOGIN, EventReason.EVIDENCE),
                np.zeros((count, len(SIGNALS))),
            )
            events, visitors.rows["confidence"][new[named]] = writer.changed(changes, rows["identity"], self._time_us)
        events += self._remove(old, EventReason.EXPIRED, writer)
        return events + self._publish([(EventReason.EVIDENCE, np.append(new, near[visitors.live[near]]))], writer)

    def _demotions(self, slots: Array) -> list[Demotion]:
        """An account that has no number yet gets one, by which the operator can ask for its login."""
        if not len(slots):
            return []
        accounts = self.people.accounts
        slots = slots[np.argsort(accounts.keys[slots])]
        unnamed = slots[accounts.rows["identity"][slots] == 0]
        accounts.rows["identity"][unnamed] = self._new_numbers(len(unnamed))
        numbers, sizes = accounts.rows["identity"][slots], self.people.logins.of_right.get(slots).sizes
        return list(map(Demotion, map(identity_id, numbers.tolist()), sizes.tolist()))

    def _new_numbers(self, count: int) -> Array:
        self._counters.rows["identities"][0] += count
        return self._counters.rows["identities"][0] + np.arange(1 - count, 1)  # type: ignore[no-any-return]

    def _without_forgotten(self, seen: Sightings) -> Sightings:
        """A match partition that lags can still tell of a visitor that was erased at another's word.

        And one that comes without its id, on its account's consent, may have passed the retention here.
        """
        keys, taken_from_us = seen.visitors["visitor"], seen.visitors["taken_from_us"]
        gone = self._forgotten.covers(keys, np.where(taken_from_us, taken_from_us, seen.visitors["last_us"]))
        if len(keys) and seen.visitor_ids[0] is None:
            seen = replace(seen, visitors=seen.visitors.copy())
            seen.visitors["visitor"] = self.people.visitor_spellings.successors(keys)
            gone |= ~self.people.visitors.has(seen.visitors["visitor"])
        if not gone.any():
            return seen
        logins = seen.logins[~np.isin(seen.logins["visitor"], seen.visitors["visitor"][gone])]
        visitors, ids, accounts = seen.visitors[~gone], seen.visitor_ids[~gone], seen.accounts.only(logins["account"])
        return replace(seen, visitors=visitors, visitor_ids=ids, logins=logins, accounts=accounts)

    def _correct(
        self, message: Rescored | Erasure | Command, outputs: list[Message], writer: FeedWriter
    ) -> list[Event]:
        if isinstance(message, Erasure):
            news = ~self._forgotten.covers(message.visitors, message.until_us)  # each match partition sends it
            self._forgotten.mark(message.visitors, message.until_us)
            slots = self.people.visitors.present(message.visitors[news])
            return self._erase(slots, self._regions.reach(slots), EventReason.OPERATOR, writer)
        if not isinstance(message, Rescored):
            outcome = carry_out(message, self.people, self._verdicts, self._evidence)
            outputs += outcome.outputs
            return self._publish([(EventReason.OPERATOR, outcome.changed)], writer)
        if not self._rollout.announce(message):
            return []
        self._adopt(message)
        writer.model = message.graph_model.fingerprint
        return self._publish([(EventReason.MODEL, self.people.visitors.slots())], writer)

    def _adopt(self, rescored: Rescored) -> None:
        self._grow_older(rescored.scores)
        evidence, scores, age = self._evidence, self._rollout.finish(rescored), site_age(self._clocks)
        if rescored.graph_model.model.rules.is_logins_only:
            if evidence.model.rules.evidence:
                self._rollout.pause(evidence.graph_model, self._clock_day)
                evidence.pause()
            evidence.use_model(rescored.graph_model, age)
            return
        paused, since_day = self._rollout.resume() or (None, self._clock_day)
        first_day = self._clock_day - self._settings.window_days
        aged = evidence.first_seen_before(first_day if since_day < self._clock_day else 0)
        evidence.use_model(paused or evidence.graph_model, age)
        if paused == rescored.graph_model:
            evidence.resume(scores, aged)
        else:
            evidence.adopt(rescored.graph_model, scores, aged)

    def _expire(self, slots: Array, writer: FeedWriter) -> list[Event]:
        visitors, near = self.people.visitors, self._regions.reach(slots)
        numbers = visitors.rows["identity"]
        guessed = numbers[near[visitors.rows["basis"][near] == Basis.INFERRED]]
        members = near[np.isin(numbers[near], np.intersect1d(numbers[slots], guessed))]
        members = members[np.argsort(numbers[members])]
        leaving = np.isin(members, slots)
        bounds = run_bounds(numbers[members]).tolist()
        for start, end in pairwise(bounds):
            if end - start - leaving[start:end].sum() > 1:
                self._evidence.hold_together(members[start:end], members[start:end][leaving[start:end]])
        self._verdicts.hold_together(slots[np.argsort(visitors.keys[slots])])
        return self._erase(slots, near, EventReason.EXPIRED, writer)

    def _erase(self, slots: Array, near: Array, reason: EventReason, writer: FeedWriter) -> list[Event]:
        """`near` is all that they reach."""
        events = self._remove(slots, reason, writer)
        near = near[self.people.visitors.live[near]]
        self._keep_apart(near)
        return events + self._publish([(reason, near)], writer)

    def _remove(self, slots: Array, reason: EventReason, writer: FeedWriter) -> list[Event]:
        events = writer.erased(sorted(self.people.visitors.texts[slots]), reason, self._time_us)
        for holder in (self._evidence, self._verdicts, self._rollout, self.people):
            holder.erase(slots)
        return events

    def _keep_apart(self, slots: Array) -> None:
        """Suspend the pairs that would regroup visitors only because a rival, or a weak member, was erased."""
        while len(slots):
            region = self._regions.solve(slots)
            if not len(culprits := self._across(region.links)):
                # Transitivity can also join two that have no pair, and a rival can draw a member away.
                moved = _regrouped(self.people.visitors.rows["identity"][region.slots], region.grouping.groups)
                culprits = self._across(self._evidence.pairs.around(region.slots[moved]))
            if not len(culprits):
                return
            self._evidence.suspend(culprits)

    def _across(self, pairs: Array) -> Array:
        """Those of the pairs that count, and are not within an identity."""
        first, second = self.people.visitors.rows["identity"][self._evidence.pairs.ends[pairs]].T
        return pairs[((first != second) | (first == 0)) & self._evidence.predicates(pairs).any(axis=1)]  # type: ignore[no-any-return]

    def _publish(self, causes: Causes, writer: FeedWriter) -> list[Event]:
        changed = np.concatenate([np.zeros(0, np.int64), *(slots for _, slots in causes)])
        if not len(changed):
            return []
        region, visitors = self._regions.solve(changed), self.people.visitors
        old = visitors.rows.take(region.slots)
        new = self._new_rows(old, region.grouping.groups, region.tied)
        nodes = np.flatnonzero(
            (new["identity"] != old["identity"])
            | (new["basis"] != old["basis"])
            | (new["identity_account"] != old["identity_account"])
        )
        if not len(nodes):
            return []
        whole(visitors.rows)[region.slots[nodes]] = whole(new)[nodes]
        visitors.touch(region.slots[nodes])
        changes = self._changes(region, old, new, _reasons(region, old, new, causes), nodes)
        events, visitors.rows["confidence"][region.slots[nodes]] = writer.changed(
            changes, old["identity"], self._time_us
        )
        return events

    def _new_rows(self, old: Array, groups: Array, tied: Array) -> Array:
        accounts, new, sizes = self.people.accounts, old.copy(), np.bincount(groups, minlength=len(groups))
        cases = [old["account"] != 0, old["shared"], tied, sizes[groups] > 1]
        new["basis"] = np.select(cases, [Basis.LOGIN, Basis.SHARED, Basis.OPERATOR, Basis.INFERRED], Basis.ALONE)
        # A group with an account is named by a node that logged in to it.
        new["identity_account"] = old["account"][groups]
        heads = np.flatnonzero((sizes > 0) & (old["account"] != 0))
        account_slots, numbers = accounts.find(old["account"][heads]), np.zeros(len(groups), np.int64)
        numbers[heads] = accounts.rows["identity"][account_slots]
        # An account's number is never passed on, not even when it has no visitors left.
        numbers = inherit(groups, numbers, old["account"] != 0, np.where(old["identity_account"], 0, old["identity"]))

        named = distinct(groups[(new["basis"] != Basis.ALONE) | (old["identity"] != 0)])
        fresh = named[numbers[named] == 0]
        numbers[fresh] = self._new_numbers(len(fresh))
        accounts.touch(account_slots[accounts.rows["identity"][account_slots] == 0])
        accounts.rows["identity"][account_slots] = numbers[heads]
        new["identity"] = numbers[groups]
        return new

    def _changes(self, region: Region, old: Array, new: Array, reasons: Array, nodes: Array) -> RowChanges:
        slots, new, grouping = region.slots[nodes], new.take(nodes), region.grouping
        inferred, support = new["basis"] == Basis.INFERRED, grouping.support[nodes]
        return RowChanges(
            self.people.visitors.texts[slots],
            old["identity"][nodes],
            new["identity"],
            new["basis"],
            self.people.account_names(new["identity_account"]),
            np.where(inferred, np.interp(support, *self._rollout.graph_model.model.calibration), 1),
            reasons[nodes],
            np.column_stack([region.similarities[nodes, 1:6], support * grouping.helped[nodes]]),
        )


def _regrouped(identities: Array, groups: Array) -> Array:
    """By node, whether its group has other members than its identity. Identity 0 is a visitor alone."""
    before = np.unique(np.where(identities, identities, -1 - np.arange(len(groups))), return_inverse=True)[1]
    _, cells, common = np.unique(before << 32 | groups, return_inverse=True, return_counts=True)
    return common[cells] < np.maximum(np.bincount(before)[before], np.bincount(groups)[groups])


def _reasons(region: Region, old: Array, new: Array, causes: Causes) -> Array:
    """By node: what happened to it or, unless it joins others by evidence, to the identity that it was in."""
    own = np.zeros(len(old), np.int64)
    for reason, slots in causes:
        if reason != EventReason.EVIDENCE and len(slots):
            own = np.maximum(own, reason * np.isin(region.slots, slots))
    numbers, identity = np.unique(old["identity"], return_inverse=True)
    common = np.zeros(len(numbers), np.int64)
    np.maximum.at(common, identity, own * (old["identity"] != 0))
    newcomer = (new["basis"] == Basis.INFERRED) & (old["basis"] == Basis.ALONE)
    return np.where((own > 0) | newcomer, own, common[identity])
