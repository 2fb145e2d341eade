"""A graph stage whose sweeps a test can stop after any step."""

from stitch_core.graph import GraphStage
from stitch_core.messages import Feed
from stitch_core.settings import Settings
from tests.support.disks import everything
from tests.support.feed import Fold, table_of
from tests.support.stages import Evicting


class Slow:
    """A graph on disk that does little in a step, and whose feed is checked as it comes."""

    def __init__(self, model, settings, host=Evicting, rows_a_step=1, fold=None, sources=1, **pacing):
        self.host = host(
            lambda: GraphStage(model, Settings(**settings), "test", sources, b"key", rows_a_step, **pacing)
        )
        self.fold, self.outputs = fold or Fold(), []

    @property
    def owes(self):
        return bool(self.host.stage.owed.work)

    def step(self, *messages):
        outputs = self.host.step(list(messages))
        events = [event for output in outputs if isinstance(output, Feed) for event in output.events]
        for event in events:
            self.fold.take(event)
        if events:
            self.fold.check(self.rows())
        self.outputs += [output for output in outputs if not isinstance(output, Feed)]
        return events

    def finish(self):
        steps = []
        while self.owes:
            steps.append(self.step())
        return steps

    def rows(self):
        return table_of(self.host.stage.rows())

    def column(self, table, name):
        return everything(self.host.stage.tables[table]).rows[name]
