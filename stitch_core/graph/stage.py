"""Keeps every visitor's row current, and writes each change to the feed."""

import numpy as np

from stitch_core.base.types import Indices, Integers, Keys, Predicates, Slots
from stitch_core.base.units import day_of
from stitch_core.graph.commands import carry_out
from stitch_core.graph.counters import Counters
from stitch_core.graph.evidence import PairEvidence
from stitch_core.graph.feed import EventReason
from stitch_core.graph.identities import IdentityNumbers
from stitch_core.graph.model_switch import ModelSwitch
from stitch_core.graph.people import People
from stitch_core.graph.publisher import Causes, Publisher
from stitch_core.graph.regions import Regions
from stitch_core.graph.removal import VisitorRemoval
from stitch_core.graph.respelling import Respelling
from stitch_core.graph.rollout import Rollout
from stitch_core.graph.site_clock import SiteClock
from stitch_core.graph.strangers import expire_uses
from stitch_core.graph.verdicts import Verdicts
from stitch_core.messages import Command, Erasure, Event, Feed, Message, Owed, Rescored, Scores, Sightings, WindowMoved
from stitch_core.model.model import Model
from stitch_core.settings import Settings
from stitch_core.state.table import Table
from stitch_core.window.ordering import in_order_of_day


class GraphStage:
    """Turns logins, scored pairs and operators' commands into identities. The stage routes messages to its parts.

    A step takes its messages in order of day:

    1. `Sightings` move the `SiteClock` and update `People`. `Scores` update `PairEvidence`, or wait in `Rollout` if
       they come from a model that is not yet in force. Both only collect *causes*: the visitors that they affect.
    2. The `Publisher` solves the region around the causes, has `IdentityNumbers` number the groups, and writes the
       rows that changed to the feed. That is the costly part, so it waits until the end of the step where it can.
    3. It cannot wait past a new model (`ModelSwitch`), an expiry or erasure (`VisitorRemoval`), a command, or a
       visitor that returns under a new spelling. Each first publishes the causes so far, and then its own effects.

    After every step:

    - The visitors' rows are what a consumer gets by applying the feed in order, and `seq` has no gaps.
    - No identity holds two accounts, and no account's identity number has passed to anyone else.
    - Scores are read under the rules of the model that made them.
    - `tables` hold all that the stage knows, so a stage restored from them goes on in the same way.
    """

    def __init__(self, model: Model, settings: Settings, epoch: str, sources: int = 1, key: bytes = b"") -> None:
        """`model` is in force until the `sources` match partitions adopt one. `key` hashes the ids of the erased."""
        self._settings = settings
        self.people = people = People(settings)
        self._counters = Counters(epoch)
        self._clock = SiteClock(self._counters, sources)
        self._rollout = Rollout(model, people.visitors, sources)
        self._evidence = PairEvidence(people.visitors, self._rollout.graph_model)
        self._verdicts = Verdicts(people)
        self._models = ModelSwitch(self._rollout, self._evidence, self._clock, settings.window_days)
        self._regions = Regions(people, self._evidence, self._verdicts)
        self._identities = IdentityNumbers(people, self._counters)
        self._publisher = Publisher(people, self._regions, self._identities, self._counters, self._clock, self._rollout)
        self._removal = VisitorRemoval(
            people, self._evidence, self._verdicts, self._rollout, self._regions, self._publisher, key
        )
        self._respelling = Respelling(people, self._evidence, self._verdicts, settings)

    @property
    def tables(self) -> dict[str, Table]:
        return {
            "counters": self._counters.table,
            "clocks": self._clock.table,
            "visitors": self.people.visitors,
            "accounts": self.people.accounts,
            "logins": self.people.logins.table,
            "spellings": self.people.visitor_spellings.table,
            "pairs": self._evidence.pairs.table,
            "verdicts": self._verdicts.pairs.table,
            "forgotten": self._removal.forgotten.table,
            "model": self._rollout.current,
            "paused model": self._rollout.paused,
            "sources": self._rollout.sources,
            "waiting": self._rollout.waiting.table,
        }

    @property
    def owed(self) -> Owed:
        return Owed()

    def restore(self) -> None:
        self.people.restore()
        self._evidence.pairs.restore()
        self._verdicts.pairs.restore()
        self._models.restore()

    def step(self, messages: list[Message]) -> list[Message]:
        self._counters.start_step()
        self._clock.start_step()
        self._rollout.start_step()
        causes: Causes = []
        outputs: list[Message] = []
        events = [] if self._counters.respelled else self._upgrade_spellings(outputs)
        for message in in_order_of_day(messages):
            if isinstance(message, Scores | WindowMoved):
                self._take_scores(message, causes)
            elif isinstance(message, Sightings):
                events += self._take_sightings(message, causes, outputs)
            elif isinstance(message, Rescored | Erasure | Command):
                events += self._flush(causes) + self._take_correction(message, outputs)
        events += self._flush(causes)
        return [Feed(events), *outputs] if events else outputs

    def rows(self) -> dict[str, list[str | float | None]]:
        """Every visitor's row, by column, in order of visitor id."""
        return self.people.columns(*self.numbered())

    def numbered(self) -> tuple[Slots, Integers]:
        """All slots in order of visitor id, and their identity numbers. Visitors in no event are numbered last."""
        return self._identities.of_all_visitors()

    def scored_pairs(self) -> tuple[Keys, Keys, Predicates]:
        """All that inference reads: each pair's first visitor, its second visitor, and its predicates."""
        pairs = self._evidence.pairs
        slots = pairs.table.slots()
        slots = slots[self.people.linkable(pairs.ends[slots].ravel()).reshape(-1, 2).all(axis=1)]
        return pairs.table.rows["first"][slots], pairs.table.rows["second"][slots], self._evidence.predicates(slots)

    def _flush(self, causes: Causes) -> list[Event]:
        """Publish what follows from the causes so far, and empty the list."""
        events = self._publisher.publish(causes)
        causes.clear()
        return events

    def _take_scores(self, scores: Scores | WindowMoved, causes: Causes) -> None:
        if isinstance(scores, WindowMoved):
            self._clock.hold_age(scores.source)
        if self._rollout.is_ahead(scores.source):
            self._rollout.hold(scores)
        elif isinstance(scores, WindowMoved):
            causes.append((EventReason.EVIDENCE, self._evidence.move_window(scores)))
        else:
            if self._models.follow_age(scores.source, scores.days):
                causes.append((EventReason.EVIDENCE, self.people.visitors.slots()))
            causes.append((EventReason.EVIDENCE, self._evidence.update(scores)))

    def _take_sightings(self, sightings: Sightings, causes: Causes, outputs: list[Message]) -> list[Event]:
        events: list[Event] = []
        seen = self._removal.without_removed(sightings)
        while found := self._under_old_spelling(seen):
            events += self._flush(causes) + self._replace_old_spellings(seen, *found)
        # The sender's clock may be ahead of another partition's, and so of the graph's. Its profile started afresh.
        known = self.people.visitors.present(seen.visitors["visitor"])
        last_days = day_of(self.people.visitors.rows["last_us"][known])
        if len(returned := known[last_days < seen.clock_day - self._settings.retention_days]):
            events += self._flush(causes) + self._removal.expire(returned)
            seen = self._removal.without_removed(seen)
        too_old = self._update_people(seen, causes, outputs)
        # Expire them at once, so that a visitor that returns later in this step starts afresh, as it would in the next.
        if len(too_old):
            events += self._flush(causes) + self._removal.expire(too_old)
        return events

    def _take_correction(self, message: Rescored | Erasure | Command, outputs: list[Message]) -> list[Event]:
        if isinstance(message, Erasure):
            return self._removal.erase(message)
        if isinstance(message, Rescored):
            in_force = self._models.receive(message)
            return self._publisher.publish([(EventReason.MODEL, self.people.visitors.slots())]) if in_force else []
        outcome = carry_out(message, self.people, self._verdicts, self._evidence)
        outputs += outcome.outputs
        return self._publisher.publish([(EventReason.OPERATOR, outcome.changed)])

    def _update_people(self, seen: Sightings, causes: Causes, outputs: list[Message]) -> Slots:
        """Take in times, consent and logins, adding to `causes` and `outputs`. Returns the visitors past retention."""
        day_before, visitors = self._clock.day, self.people.visitors
        self._clock.advance(seen)
        day = self._clock.day
        slots, switched, refused = self.people.see(seen)
        first_day = day - self._settings.window_days
        if day > day_before:
            expire_uses(self.people.logins.table, first_day)
        logged_in, left_behind = self._log_in(seen, first_day, outputs)
        # Another partition's expiry can arrive after a refusal, so what was kept is dropped again at the next grant.
        forgotten = self._evidence.forget_kept(np.append(switched, refused))
        is_crawler = visitors.rows["crawler"][switched]
        causes += [
            (EventReason.EVIDENCE, np.concatenate([switched[is_crawler], left_behind, forgotten])),
            (EventReason.CONSENT, np.append(switched[~is_crawler], refused)),
            (EventReason.LOGIN, logged_in),
        ]
        # A new day can age any visitor. Without one, a visitor can still arrive too old to keep.
        slots = visitors.slots() if day > day_before else slots
        too_old: Slots = slots[day_of(visitors.rows["last_us"][slots]) < day - self._settings.retention_days]
        return too_old

    def _log_in(self, seen: Sightings, first_day: int, outputs: list[Message]) -> tuple[Slots, Slots]:
        """Returns the visitors whose account changed, and the visitors that remain on the accounts that those left."""
        unsettled, demoted, new_accounts = self.people.log_in(seen, first_day)
        outputs += self._identities.demotions(demoted)
        changed, left_behind = self.people.settle_accounts(unsettled)
        # Messages of format 1, with logins in their old spelling, may still be on their way.
        respelled, demoted = self._respelling.read_logins(new_accounts)
        outputs += self._identities.demotions(demoted)
        return np.append(changed, respelled), left_behind

    def _upgrade_spellings(self, outputs: list[Message]) -> list[Event]:
        self._counters.mark_respelled()
        changed, demoted = self._respelling.upgrade()
        outputs += self._identities.demotions(demoted)
        return self._publisher.publish([(EventReason.LOGIN, changed)])

    def _under_old_spelling(self, seen: Sightings) -> tuple[Indices, Slots] | None:
        """The positions in `seen` of visitors that clicked and are still stored under an old spelling, and the slot
        of one such spelling for each. None if there are no such visitors."""
        returned, old = self.people.visitor_spellings.stored(seen.visitors["visitor"])
        return (returned, old) if len(old) and seen.visitor_ids[0] is not None else None

    def _replace_old_spellings(self, seen: Sightings, returned: Indices, old: Slots) -> list[Event]:
        """Replace the visitors in the slots `old` with the same ids as they are spelled in `seen`."""
        linked = self._regions.reach(old)
        new, inherited = self._respelling.succeed(old, seen.visitors["visitor"][returned], seen.visitor_ids[returned])
        events = self._publisher.publish_inherited(new[inherited]) + self._removal.remove(old, EventReason.EXPIRED)
        staying = linked[self.people.visitors.live[linked]]
        return events + self._publisher.publish([(EventReason.EVIDENCE, np.append(new, staying))])
