"""Drives a pipeline step by step, with its feed checked after each."""

import numpy as np

from stitch_core.base.units import day_of
from stitch_core.messages import Feed, Tally, Visits
from stitch_core.replay.pipeline import Pipeline
from stitch_core.settings import Settings
from stitch_core.window.clock import census
from tests.support.clicks import TODAY, decoded, passers
from tests.support.feed import Fold, groups_of, table_of
from tests.support.models import ip_model


class MemoryLog:
    def __init__(self, clicks, batch_clicks=1 << 17):
        self._clicks = clicks.take(np.argsort(clicks.rows["time_us"], kind="stable"))
        self._days = day_of(self._clicks.rows["time_us"])
        self._batch_clicks = batch_clicks
        self.days = np.unique(self._days).tolist()

    def batches(self, day):
        own = np.flatnonzero(self._days == day)
        for start in range(0, len(own), self._batch_clicks):
            yield self._clicks.take(own[start : start + self._batch_clicks])


class Site:
    def __init__(self, model=None, **settings):
        self.pipeline = Pipeline(model or ip_model(), Settings(**settings), TODAY)
        self.fold, self.events, self.rows, self.visits = Fold(), [], {}, {}
        self.accepted = self.duplicate = 0

    def send(self, *records):
        """Solve once after these records, and give the events that follow."""
        return self.send_clicks(decoded(records))

    def send_clicks(self, clicks):
        return self.add([census(clicks, TODAY), clicks], solve=True)

    def add(self, messages, *, solve):
        outputs = self.pipeline.add(messages)
        return self._take(outputs + self.pipeline.solve()) if solve else self._take(outputs) if outputs else []

    def replay(self, log, step_s):
        return self._take(self.pipeline.run(log, step_s))

    def wait(self, *days):
        return [event for day in days for event in self.send(*passers(day))]

    @property
    def groups(self):
        return sorted(sorted(group) for group in groups_of(self.rows))

    def id_of(self, visitor):
        return self.rows[visitor].identity_id

    def _take(self, messages):
        events = []
        for message in messages:
            if isinstance(message, Feed):
                events += message.events
            elif isinstance(message, Tally):
                self.accepted += message.accepted
                self.duplicate += message.duplicate
            elif isinstance(message, Visits):
                self._take_visits(message)
        for event in events:
            self.fold.take(event)
        self.events += events
        self.rows = table_of(self.pipeline.graph.rows())
        self.fold.check(self.rows)
        return events

    def _take_visits(self, visits):
        for key in visits.removed.tolist():
            del self.visits[key]
        for (key, *span), visitor, user in zip(visits.rows.tolist(), visits.visitor_ids, visits.user_ids, strict=True):
            self.visits[key] = (visitor, *span, user)


def told(events):
    """The type, reason and visitors of each event."""
    return [(event.type, event.reason, *event.visitor_ids) for event in events]
