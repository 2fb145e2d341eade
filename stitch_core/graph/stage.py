"""Keeps every visitor's row current, and writes each change to the feed."""

import sys

import numpy as np

from stitch_core.base.types import Keys, Predicates
from stitch_core.graph.aliasing import AliasIntake
from stitch_core.graph.all_rows import FEED_COLUMNS, all_rows
from stitch_core.graph.allowance import SWEEP_S, Timer
from stitch_core.graph.backlog import OwedSweeps
from stitch_core.graph.causes import Causes
from stitch_core.graph.counters import Counters
from stitch_core.graph.evidence import PairEvidence
from stitch_core.graph.explain import Explainer
from stitch_core.graph.export import Exporter, records_in
from stitch_core.graph.feed import EventReason
from stitch_core.graph.forgetting import Forgetting
from stitch_core.graph.identifiers import IdentifierBook
from stitch_core.graph.identities import IdentityNumbers
from stitch_core.graph.model_switch import ModelSwitch
from stitch_core.graph.people import People
from stitch_core.graph.publisher import Publisher
from stitch_core.graph.questions import Answer, Finder, UnknownError
from stitch_core.graph.regions import Regions
from stitch_core.graph.removal import VisitorRemoval
from stitch_core.graph.respelling import Respelling
from stitch_core.graph.retention import Retention
from stitch_core.graph.revisions import Revisions
from stitch_core.graph.rollout import Rollout
from stitch_core.graph.sightings import SightingIntake
from stitch_core.graph.site_clock import SiteClock
from stitch_core.graph.upgrade import Upgrade
from stitch_core.graph.verdicts import Verdicts
from stitch_core.messages import (
    Alias,
    Command,
    Erasure,
    Event,
    Export,
    ExportProfiles,
    Feed,
    Forget,
    Message,
    Owed,
    Receipt,
    Rescored,
    Scores,
    Sightings,
    TakeBack,
    WindowMoved,
    time_for_work_s,
)
from stitch_core.model.model import Model
from stitch_core.settings import Settings
from stitch_core.state.disk_table import LAST_KEY, DiskTable
from stitch_core.state.table import Table
from stitch_core.window.ordering import in_order_of_day

ROWS_A_STEP = 20_000  # of a sweep over all pairs or visitors
_LARGE = 2  # a step with so many times those rows is worked on in parts
_MOST_UNSOLVED = 10  # a backlog waits while so many times that many visitors wait


class GraphStage:
    """Turns logins, scored pairs and operators' commands into identities. The stage routes messages to its parts.

    A step takes its messages in order of day:

    1. `Sightings` move the `SiteClock` and update `People`. `Scores` update `PairEvidence`, or wait there if
       they come from a model that is not yet in force. Both only collect *causes*: the visitors that they affect.
    2. The `Publisher` solves the region around the causes, has `IdentityNumbers` number the groups, and writes the
       rows that changed to the feed. That is the costly part, so it waits until the end of the step where it can.
    3. It cannot wait past a new model (`ModelSwitch`), an expiry or erasure (`VisitorRemoval`), a command, or a
       visitor that returns under a new spelling. Each first publishes the causes so far, and then its own effects.

    Visitors, logins and pairs are on disk, and a step reads only those that its messages reach. What concerns all of
    them is spread over steps by the `OwedSweeps`, and is `owed` until then. So are the `Unsolved`, whose scores
    reach more components than one step may solve.

    After every step:

    - The visitors' rows are what a consumer gets by applying the feed in order, and `seq` has no gaps.
    - No identity holds two accounts, and no account's identity number has passed to anyone else.
    - Scores are read under the rules of the model that made them.
    - `tables` hold all that the stage knows, so a stage restored from them goes on in the same way.
    """

    def __init__(
        self,
        model: Model,
        settings: Settings,
        epoch: str,
        sources: int = 1,
        key: bytes = b"",
        rows_a_step: int = ROWS_A_STEP,
        *,
        is_paced: bool = False,
        timer: Timer | None = None,
    ) -> None:
        """`model` is in force until the `sources` match partitions adopt one. `key` is that of all keyed hashes.

        A stage that `is_paced` solves only so much in a step, however far its scores reach, and owes the rest. With
        a `timer`, it does less where that would take long.
        """
        self._rows_a_step, self._is_paced = rows_a_step, is_paced
        self.counters = Counters(epoch)
        self.people = people = People(settings, self.counters, page_size=rows_a_step)
        self._clock = SiteClock(self.counters, sources)
        self._rollout = Rollout(model, sources)
        self._evidence = evidence = PairEvidence(people, self._rollout.graph_model)
        self._verdicts = verdicts = Verdicts(people)
        self._revisions, self._retention = Revisions(evidence), Retention(people, self._clock, settings)
        self._models = ModelSwitch(self._rollout, evidence, self._revisions, self._clock, settings.window_days)
        self.identifiers = identifiers = IdentifierBook(people, settings)
        self.finder = Finder(people, identifiers, key)
        regions = Regions(people, evidence, verdicts, identifiers, self._revisions)
        self._identities = IdentityNumbers(people, self.counters)
        self._publisher = Publisher(
            *(people, regions, identifiers, self._identities),
            *(self.counters, self._clock, self._rollout, _LARGE * rows_a_step),
        )
        self._removal = VisitorRemoval(people, evidence, verdicts, identifiers, regions, self._publisher, key)
        self._backlog = OwedSweeps(
            self._revisions, self._retention, evidence, regions, self._removal, self._publisher, rows_a_step, timer
        )
        self._forgetting = Forgetting(people, identifiers, key, logins_a_part=max(rows_a_step // 4, 1))
        self._aliases = AliasIntake(settings, people, evidence, self._backlog)
        respelling = Respelling(people, evidence, verdicts, settings)
        self._upgrade = Upgrade(people, evidence, verdicts.pairs, self._rollout, respelling, self._identities)
        self._sightings = SightingIntake(
            *(settings, people, self._clock, evidence, regions, self._identities, self._publisher, self._removal),
            *(self._retention, self._backlog, respelling, self._aliases, identifiers, is_paced),
        )
        self._steps_owing = 1  # how many steps in a row have left work, counting what came before a restart as one

    @property
    def tables(self) -> dict[str, Table]:
        people = self.people
        return {
            "counters": self.counters.table,
            "clocks": self._clock.table,
            "visitors": people.visitors,
            "visitors by day": people.by_day.table,
            "identities": people.identities.table,
            "identity pages": people.identities.pages,
            "partner pages": people.partner_pages,
            "accounts": people.accounts,
            "logins": people.logins.table,
            "late logins": people.logins.late.table,
            "logins by day": people.logins.by_oldest_use.table,
            "aliases by day": people.aliases.by_day.table,
            "identifiers": self.identifiers.values,
            "identifier uses": self.identifiers.uses.table,
            "spellings": people.visitor_spellings.table,
            "old spellings": people.visitor_spellings.todays,
            "pairs": self._evidence.pairs.table,
            "waiting": self._evidence.waiting.table,
            "verdicts": self._verdicts.pairs.table,
            "forgotten": self._removal.forgotten.table,
            "forgetting": self._forgetting.table,
            "model": self._rollout.current,
            "paused model": self._rollout.paused,
            "sources": self._rollout.sources,
            "revisions": self._revisions.table,
            "revising": self._revisions.sweep.table,
            "retention": self._retention.table,
            "unsolved": self._publisher.unsolved.table,
            "upgrading": self._upgrade.sweep.table,
        }

    @property
    def owed(self) -> Owed:
        """How many rows a sweep has left is not known, so `work` is one step's."""
        if self.counters.needs_upgrade:
            return Owed(self._rows_a_step, self._steps_owing, holds_input=True)
        unsolved = len(self._publisher.unsolved)
        if not len(self._clock.table) or (self._backlog.is_empty and not len(self._forgetting.table) and not unsolved):
            return Owed()
        # A backfill must not outrun the retention. But nothing waits for a revision: the next may be logins-only.
        holds_input = self._retention.owes_visitors or unsolved > _MOST_UNSOLVED * self._rows_a_step
        return Owed(self._rows_a_step + unsolved, self._steps_owing, holds_input=holds_input)

    def restore(self) -> None:
        self._models.restore()

    def step(self, messages: list[Message]) -> list[Message]:
        for part in (self.counters, self._clock, self._rollout):
            part.start_step()
        self._backlog.start_step(time_for_work_s(messages, SWEEP_S))
        causes = Causes(self.people.visitors)
        outputs: list[Message] = []
        events = self._go_on_upgrading(outputs, to_the_end=bool(messages))
        if not self.counters.needs_upgrade:
            outputs += self._forgetting.go_on()
            for message in in_order_of_day(messages):
                events += self._take(message, causes, outputs)
                self._release()
            events += self._backlog.sweep_pairs(causes, outputs) + self._backlog.sweep_days(causes)
            events += self._publisher.flush(causes, self._release)
            events += self._backlog.solve_unsolved(self._release)
        outputs += self.people.aliases.take_news() + self.identifiers.take_reports()
        self._steps_owing = self._steps_owing + 1 if self.owed.work else 0
        return [Feed(events), *outputs] if events else outputs

    def rows(self) -> dict[str, list[str | float | None]]:
        """Every visitor's row, by column, in order of visitor id."""
        return all_rows(self.people).select(*FEED_COLUMNS).to_dict(as_series=False)

    def explainer(self) -> Explainer:
        return Explainer(self.tables, self.identifiers)

    def export(self, question: Export) -> Answer:
        """All that the tables hold on one person."""
        held = Exporter(self.people, self.identifiers, self.finder, self.explainer()).export(question)
        return held | {"epoch": self.counters.epoch, "seq": self.counters.seq}

    def scored_pairs(self) -> tuple[Keys, Keys, Predicates]:
        """All that inference reads: each pair's first visitor, its second visitor, and its predicates."""
        pairs = self._evidence.pairs
        slots = pairs.table.find(pairs.table.scan(0, LAST_KEY, sys.maxsize))
        slots = slots[self.people.linkable(pairs.ends(slots).ravel()).reshape(-1, 2).all(axis=1)]
        return pairs.table.rows["first"][slots], pairs.table.rows["second"][slots], self._evidence.predicates(slots)

    def _release(self) -> None:
        """Let rows leave memory within a large step, such as a replay's last. No slots may be held."""
        if len(self.people.visitors) + len(self._evidence.pairs.table) > _LARGE * self._rows_a_step:
            for table in self.tables.values():
                if isinstance(table, DiskTable):
                    table.release()

    def _take(self, message: Message, causes: Causes, outputs: list[Message]) -> list[Event]:
        if isinstance(message, Scores | WindowMoved):
            return self._take_scores(message, causes, outputs)
        if isinstance(message, Sightings):
            return self._sightings.take(message, causes, outputs)
        if isinstance(message, Rescored | Erasure | Command):
            return self._publisher.flush(causes) + self._take_correction(message, causes, outputs)
        return []

    def _catch_up(self, keys: Keys, causes: Causes) -> list[Event]:
        """Do what is owed around the visitors with these keys, which a message is about to change."""
        if not self._backlog.concerns_visitors:
            return []
        return self._backlog.catch_up(self.people.visitors.present(keys), causes)

    def _take_scores(self, scores: Scores | WindowMoved, causes: Causes, outputs: list[Message]) -> list[Event]:
        events, is_ahead = [], self._rollout.is_ahead(scores.source)
        if isinstance(scores, WindowMoved):
            self._clock.hold_age(scores.source)
        elif not is_ahead and self._models.follow_age(scores.source, scores.days):
            events += self._backlog.sweep_pairs(causes, outputs)
        if self._is_paced:
            events += self._backlog.catch_up_pairs(scores.first, scores.second, causes)
        else:
            events += self._catch_up(np.append(scores.first, scores.second), causes)
        if is_ahead:
            if generation := self._rollout.generation_to_hold(scores.source):
                self._evidence.hold(scores, generation)
            return events
        evidence = self._evidence
        changed = evidence.move_window(scores) if isinstance(scores, WindowMoved) else evidence.update(scores)
        if self._is_paced:
            self._publisher.unsolved.add(self.people.visitors.keys[changed])
        else:
            causes.add(EventReason.EVIDENCE, changed)
        return events

    def _take_correction(
        self, message: Rescored | Erasure | Command, causes: Causes, outputs: list[Message]
    ) -> list[Event]:
        """Call it with no causes left to publish."""
        if isinstance(message, Forget):
            outputs += self._forgetting.begin(message)
            return []
        if isinstance(message, Rescored):
            return self._backlog.sweep_pairs(causes, outputs) if self._models.receive(message) else []
        if isinstance(message, TakeBack):
            outputs += self._models.take_back(message)
            return self._backlog.sweep_pairs(causes, outputs)
        if isinstance(message, Export):
            outputs += self._export(message)
            return []
        if isinstance(message, Alias):
            return self._aliases.carry_out(message, causes, outputs) + self._publisher.flush(causes)
        keys = (
            message.visitors
            if isinstance(message, Erasure)
            else self.people.visitor_spellings.keys(message.visitor_ids)
        )
        events = self._catch_up(keys, causes)
        events += self._backlog.settle(self.people.visitors.present(keys), causes)
        if isinstance(message, Erasure):
            events += self._removal.erase(message)
            self._aliases.erase(message.accounts, causes)
            return events + self._publisher.flush(causes)
        changed, refusal = self._verdicts.carry_out(message)
        outputs.append(Receipt(message.id, refusal))
        return events + self._publisher.publish(EventReason.OPERATOR, changed)

    def _export(self, question: Export) -> list[Message]:
        try:
            held = self.export(question)
        except UnknownError as error:
            return [Receipt(question.id, str(error)), ExportProfiles(question.id, [])]
        visitor_ids = [record["visitor_id"] for record in records_in(held)]
        return [Receipt(question.id, held=held), ExportProfiles(question.id, visitor_ids)]

    def _go_on_upgrading(self, outputs: list[Message], *, to_the_end: bool) -> list[Event]:
        """A worker holds its input back during the upgrade. Messages that come all the same need it finished."""
        events: list[Event] = []
        while self.counters.needs_upgrade:
            changed, demotions = self._upgrade.work(self._rows_a_step)
            outputs += demotions
            causes = Causes(self.people.visitors)
            causes.add(EventReason.LOGIN, changed)
            causes.add(EventReason.EVIDENCE, self._evidence.machines.affected_by(changed))
            events += self._publisher.flush(causes)
            if not self._upgrade.sweep.is_running:
                self.counters.mark_upgraded()
            if not to_the_end:
                break
            self._release()
        return events
