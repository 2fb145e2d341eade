"""The work on all visitors and pairs that the graph spreads over many steps."""

from collections.abc import Callable

import numpy as np

from stitch_core.base.arrays import mix_columns
from stitch_core.base.types import Keys, Slots
from stitch_core.graph.allowance import Allowance, Timer
from stitch_core.graph.causes import Causes
from stitch_core.graph.evidence import PairEvidence
from stitch_core.graph.feed import EventReason
from stitch_core.graph.publisher import Publisher
from stitch_core.graph.regions import Regions
from stitch_core.graph.removal import VisitorRemoval
from stitch_core.graph.retention import Retention
from stitch_core.graph.revisions import Revisions
from stitch_core.messages import Event, Message

_NOBODY = np.zeros(0, np.int64)
_ROWS_A_VISITOR = 16  # about how much more work it is to expire a visitor than to revise a pair
_PARTS_A_STEP = 16  # each pair that the sweep finds brings a component with it, so a step takes them in parts
_PAIRS_A_COMPONENT = 400  # about how many pairs a visitor brings with it, where components are large
_SOLVED = 2  # a step solves components with so many times `rows_a_step` pairs


class OwedSweeps:
    """Works off `Revisions`, `Retention` and the `Unsolved`, about `rows_a_step` rows in each step.

    Before a message changes anything, `catch_up` does all that is owed in the components that it concerns. Components
    are independent, so the message then has the effect that it would have had after the whole sweep.

    The methods add to `causes` and may publish them, and return the events.
    """

    def __init__(
        self,
        revisions: Revisions,
        retention: Retention,
        evidence: PairEvidence,
        regions: Regions,
        removal: VisitorRemoval,
        publisher: Publisher,
        rows_a_step: int,
        timer: Timer | None,
    ) -> None:
        self._revisions, self._retention, self._pairs = revisions, retention, evidence.pairs
        self._regions, self._removal, self._publisher = regions, removal, publisher
        self._evidence, self._visitors, self._rows_a_step = evidence, evidence.pairs.left.table, rows_a_step
        self._timer, self._sweep_s, self._revising = timer, 0.0, Allowance(0, timer, 0)
        self._visitors_left = self._logins_left = 0  # what this step may still do

    @property
    def concerns_visitors(self) -> bool:
        """Whether `catch_up` may have anything to do."""
        return self._revisions.are_pending or self._retention.owes_visitors

    @property
    def is_empty(self) -> bool:
        return not (self.concerns_visitors or self._retention.owes_uses or self._retention.owes_aliases)

    def start_step(self, sweep_s: float) -> None:
        """With a timer, each sweep of this step takes about `sweep_s` at most."""
        self._sweep_s, self._logins_left = sweep_s, self._rows_a_step
        self._revising = Allowance(self._rows_a_step, self._timer, sweep_s)
        self._visitors_left = max(self._rows_a_step // _ROWS_A_VISITOR, 1)

    def catch_up(self, visitors: Slots, causes: Causes) -> list[Event]:
        """Revise the pairs of all that these visitors reach, and expire the overdue. Some of `visitors` may go."""
        if not len(visitors) or not self.concerns_visitors:
            return []
        linked = self._revise(visitors, causes, self._regions.reach)
        if len(overdue := self._retention.overdue(linked)):
            return self.settle(overdue, causes) + self._removal.expire(overdue)
        # A consumer is told what a new model or an operator did, apart from what the message then does.
        return self._publish_revised(causes)

    def catch_up_pairs(self, first: Keys, second: Keys, causes: Causes) -> list[Event]:
        """Like `catch_up`, but only for these pairs and their visitors. The rest of their components is unsolved."""
        if not self.concerns_visitors:
            return []
        events = self.expire(self._retention.overdue(self._visitors.present(np.append(first, second))), causes)
        affected = self._revisions.apply_to(self._pairs.table.present(mix_columns(first, second)))
        self._publisher.unsolved.add(self._visitors.keys[affected])
        return events

    def expire(self, visitors: Slots, causes: Causes) -> list[Event]:
        """Expire these visitors, and the overdue among those that they reach."""
        if not len(visitors):
            return []
        events = self._publisher.flush(causes)
        overdue = self._retention.overdue(self._revise(visitors, causes, self._regions.reach))
        visitors = np.union1d(visitors, overdue)
        return events + self.settle(visitors, causes) + self._removal.expire(visitors)

    def sweep_pairs(self, causes: Causes, outputs: list[Message]) -> list[Event]:
        """Go on with the revisions, as far as this step may."""
        if not self._revisions.are_pending:
            return []
        sweep, count = self._revisions.sweep, _first_count(self._rows_a_step)
        while sweep.is_running and self._revising.left > 0:
            self._revising.begin()
            keys, applied = sweep.take(max(self._rows_a_step // _PARTS_A_STEP, 1))[1], self._revisions.applied
            stale = self._revisions.stale(self._pairs.table.find(keys))
            if len(stale) > count:
                sweep.go_to(0, next_key := int(self._pairs.table.keys[stale[count]]))
                keys, stale = keys[keys < next_key], stale[:count]
            self._revise(self._pairs.firsts(stale), causes, self._regions.components)
            self._revising.spend(work := max(len(keys), self._revisions.applied - applied, 1))
            count = _next_count(count, len(stale) * self._revising.left // work)
        events = self._publish_revised(causes)
        if not sweep.is_running:
            outputs += self._revisions.finish()
        return events

    def solve_unsolved(self, release: Callable[[], None]) -> list[Event]:
        """Publish the next of the unsolved, as far as this step may. Call it with no causes left."""
        events: list[Event] = []
        unsolved, visitors = self._publisher.unsolved, self._visitors
        solving = Allowance(_SOLVED * self._rows_a_step, self._timer, self._sweep_s)
        count = _first_count(solving.left)
        while solving.left > 0 and len(keys := unsolved.next(count)):
            solving.begin()
            slots, causes, applied = visitors.find(keys), Causes(visitors), self._revisions.applied
            region = self._regions.solve(slots, whole_identities=len(keys) < len(unsolved))
            if self._revisions.applied > applied:
                causes.add(self._revisions.reason, region.slots)
            events += self._publisher.publish_region(region, causes)
            solving.spend(work := len(region.slots) + int(visitors.items.sizes[region.slots].sum()) // 2)
            count = _next_count(count, len(keys) * solving.left // work)
            release()
        unsolved.end_step()
        return events

    def settle(self, visitors: Slots, causes: Causes) -> list[Event]:
        """Publish the causes, and all that is unsolved around these visitors, as a removal or a command needs."""
        if len(unsolved := self._publisher.unsolved):
            linked = self._revise(self._evidence.machines.affected_by(visitors), causes, self._regions.whole_identities)
            causes.add(EventReason.EVIDENCE, self._visitors.find(unsolved.among(self._visitors.keys[linked])))
        return self._publisher.flush(causes)

    def sweep_days(self, causes: Causes, too_old: Slots = _NOBODY) -> list[Event]:
        """Go on with the retention, as far as this step may. The visitors `too_old` expire in any case."""
        if self._logins_left > 0 and self._retention.owes_uses:
            self._logins_left -= self._retention.expire_uses(self._logins_left)
        if self._visitors_left > 0 and self._retention.owes_visitors:
            count, overdue = self._retention.next_overdue(self._visitors_left)
            too_old = np.union1d(too_old, overdue)
            self._visitors_left -= count
        events = self.expire(too_old, causes)
        if self._visitors_left > 0 and self._retention.owes_aliases and not self._retention.owes_visitors:
            self._visitors_left -= self._retention.expire_aliases(self._visitors_left)
        return events

    def _revise(self, visitors: Slots, causes: Causes, reach: Callable[[Slots], Slots]) -> Slots:
        """Bring the pairs of all that these visitors `reach` up to date, and return those that they reach."""
        applied = self._revisions.applied
        linked = reach(visitors)
        if self._revisions.applied > applied:
            causes.add(self._revisions.reason, linked)
        return linked

    def _publish_revised(self, causes: Causes) -> list[Event]:
        is_due = self._revisions.are_pending and self._revisions.reason != EventReason.EVIDENCE
        return self._publisher.flush(causes) if is_due else []


def _first_count(pairs: int) -> int:
    """How many components to start with, so that they hold no more than about so many pairs."""
    return max(pairs // _PAIRS_A_COMPONENT, 1)


def _next_count(count: int, room: int) -> int:
    """How many components to take after `count`, if there is `room` for so many more of the same size."""
    return max(min(4 * count, room), count // 4, 1)
