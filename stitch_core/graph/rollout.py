"""Which model is in force in the graph. It follows the match partitions, so scores never meet another model's rules."""

import msgspec
import numpy as np

from stitch_core.base.types import Counts, Slots
from stitch_core.messages import GraphModel, Rescored, Scores
from stitch_core.model.model import Model
from stitch_core.model.rules import PREDICATES
from stitch_core.state.pairs import Pairs
from stitch_core.state.table import Table


def stored_model(table: Table) -> GraphModel:
    return msgspec.json.decode(table.texts[0], type=GraphModel)


def site_age(clocks: Table) -> float:
    """The days of evidence that set the threshold: those of the match partition that lags most."""
    rows = clocks.rows.take(clocks.slots())
    return float(np.maximum(rows["days"], rows["days_at_expiry"]).min(initial=np.inf))


class Rollout:
    """Stores the model in force, and holds a new model's scores back until every match partition has sent its share.

    A generation counts the models that a partition has adopted. A partition whose generation is past the graph's is
    *ahead*, and its scores wait in `waiting`.
    """

    def __init__(self, model: Model, visitors: Table, sources: int) -> None:
        self.graph_model = GraphModel.of(model)
        self.current = Table([("generation", "i8")], text=True)  # one row, whose text is the model
        self.paused = Table([("day", "i8")], text=True)  # under logins-only: the model before it, and since when
        self.sources = Table([("generation", "i8")])  # by match partition
        self.waiting = Pairs([("predicates", "u2", (len(PREDICATES),)), ("source", "i4")], visitors, visitors)
        self._visitors, self._source_count = visitors, sources

    def restore(self) -> None:
        self.waiting.restore()
        if len(self.current):
            self.graph_model = stored_model(self.current)

    def start_step(self) -> None:
        self.sources.claim(np.arange(self._source_count, dtype=np.uint64))
        if not len(self.current):
            self._store(self.graph_model, 0)

    def is_ahead(self, source: int) -> bool:
        return bool(self._generations[source] > self.current.rows["generation"][0])

    def hold(self, scores: Scores) -> None:
        """Keep scores for the coming model. Changes by expiry are left out, as they move no pair in force either."""
        known = self._visitors.has(scores.first) & self._visitors.has(scores.second) & (not scores.by_expiry)
        slots, _ = self.waiting.claim(scores.first[known], scores.second[known])
        rows = self.waiting.table.rows
        rows["predicates"][slots], rows["source"][slots] = scores.predicates[known], scores.source
        self.waiting.table.touch(slots)

    def announce(self, rescored: Rescored) -> bool:
        """Replace one partition's waiting scores with these. Returns whether all partitions now have this model."""
        slots = self.waiting.table.slots()
        self.waiting.remove(slots[self.waiting.table.rows["source"][slots] == rescored.scores.source])
        slot = self.sources.find(np.array([rescored.scores.source]))
        self.sources.rows["generation"][slot] = rescored.generation
        self.sources.touch(slot)
        self.hold(rescored.scores)
        return bool((self._generations == rescored.generation).all())

    def finish(self, rescored: Rescored) -> Scores:
        """Put the model in force, and return the scores that waited for it."""
        slots = self.waiting.table.slots()
        rows = self.waiting.table.rows.take(slots)
        self.waiting.remove(slots)
        self._store(rescored.graph_model, rescored.generation)
        return Scores(rows["first"], rows["second"], rows["predicates"], by_expiry=False)

    def pause(self, graph_model: GraphModel, clock_day: int) -> None:
        """Remember which model made the scores that the graph keeps under logins-only."""
        slot, _ = self.paused.claim(np.array([0]))
        self.paused.texts[slot], self.paused.rows["day"][slot] = msgspec.json.encode(graph_model).decode(), clock_day

    def resume(self) -> tuple[GraphModel, int] | None:
        """End a pause. Returns the paused model and the clock's day when the pause began, or None without a pause."""
        paused = (stored_model(self.paused), int(self.paused.rows["day"][0])) if len(self.paused) else None
        self.paused.remove(self.paused.slots())
        return paused

    def erase(self, visitors: Slots) -> None:
        self.waiting.remove(self.waiting.around(visitors))

    @property
    def _generations(self) -> Counts:
        return self.sources.rows["generation"][self.sources.find(np.arange(self._source_count, dtype=np.uint64))]

    def _store(self, graph_model: GraphModel, generation: int) -> None:
        slot, _ = self.current.claim(np.array([0]))
        self.current.rows["generation"][slot], self.current.texts[slot] = (
            generation,
            msgspec.json.encode(graph_model).decode(),
        )
        self.current.touch(slot)
        self.graph_model = graph_model
