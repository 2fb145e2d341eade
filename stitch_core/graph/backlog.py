"""The work on all visitors and pairs that the graph spreads over many steps."""

import numpy as np

from stitch_core.base.types import Slots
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
_ROWS_A_VISITOR = 4  # about how much more work it is to expire a visitor than to revise a pair
_PARTS_A_STEP = 16  # each pair that the sweep finds brings a component with it, so a step takes them in parts


class OwedSweeps:
    """Works off `Revisions` and `Retention`, about `rows_a_step` rows in each step.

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
    ) -> None:
        self._revisions, self._retention, self._pairs = revisions, retention, evidence.pairs
        self._regions, self._removal, self._publisher = regions, removal, publisher
        self._rows_a_step = rows_a_step
        self._pairs_left = self._visitors_left = self._logins_left = 0  # what this step may still do

    @property
    def concerns_visitors(self) -> bool:
        """Whether `catch_up` may have anything to do."""
        return self._revisions.are_pending or self._retention.owes_visitors

    @property
    def is_empty(self) -> bool:
        return not (self.concerns_visitors or self._retention.owes_uses)

    def start_step(self) -> None:
        self._pairs_left = self._logins_left = self._rows_a_step
        self._visitors_left = max(self._rows_a_step // _ROWS_A_VISITOR, 1)

    def catch_up(self, visitors: Slots, causes: Causes) -> list[Event]:
        """Revise the pairs of all that these visitors reach, and expire the overdue. Some of `visitors` may go."""
        if not len(visitors) or not self.concerns_visitors:
            return []
        linked = self._revise(visitors, causes)
        if len(overdue := self._retention.overdue(linked)):
            return self._publisher.flush(causes) + self._removal.expire(overdue)
        # A consumer is told what a new model or an operator did, apart from what the message then does.
        return self._publish_revised(causes)

    def expire(self, visitors: Slots, causes: Causes) -> list[Event]:
        """Expire these visitors, and the overdue among those that they reach."""
        if not len(visitors):
            return []
        events = self._publisher.flush(causes)
        overdue = self._retention.overdue(self._revise(visitors, causes))
        return events + self._publisher.flush(causes) + self._removal.expire(np.union1d(visitors, overdue))

    def sweep_pairs(self, causes: Causes, outputs: list[Message]) -> list[Event]:
        """Go on with the revisions, as far as this step may."""
        if not self._revisions.are_pending:
            return []
        sweep, part = self._revisions.sweep, max(self._rows_a_step // _PARTS_A_STEP, 1)
        while sweep.is_running and self._pairs_left > 0:
            keys, applied = sweep.take(part)[1], self._revisions.applied
            self._revise(self._pairs.firsts(self._revisions.stale(self._pairs.table.find(keys))), causes)
            self._pairs_left -= max(len(keys), self._revisions.applied - applied)
        events = self._publish_revised(causes)
        if not sweep.is_running:
            outputs += self._revisions.finish()
        return events

    def sweep_days(self, causes: Causes, too_old: Slots = _NOBODY) -> list[Event]:
        """Go on with the retention, as far as this step may. The visitors `too_old` expire in any case."""
        if self._logins_left > 0 and self._retention.owes_uses:
            self._logins_left -= self._retention.expire_uses(self._logins_left)
        if self._visitors_left > 0 and self._retention.owes_visitors:
            count, overdue = self._retention.next_overdue(self._visitors_left)
            too_old = np.union1d(too_old, overdue)
            self._visitors_left -= count
        return self.expire(too_old, causes)

    def _revise(self, visitors: Slots, causes: Causes) -> Slots:
        """Bring the pairs of all that these visitors reach up to date, and return those that they reach."""
        applied = self._revisions.applied
        linked = self._regions.reach(visitors)
        if self._revisions.applied > applied:
            causes.add(self._revisions.reason, linked)
        return linked

    def _publish_revised(self, causes: Causes) -> list[Event]:
        is_due = self._revisions.are_pending and self._revisions.reason != EventReason.EVIDENCE
        return self._publisher.flush(causes) if is_due else []
