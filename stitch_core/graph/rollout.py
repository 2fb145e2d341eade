"""Which model is in force in the graph. It follows the match partitions, so scores never meet another model's rules."""

import msgspec
import numpy as np

from stitch_core.base.types import Counts
from stitch_core.messages import GraphModel, Rescored
from stitch_core.model.model import Model
from stitch_core.state.table import Table

_SOURCE = [
    ("generation", "i8"),
    ("moved_day", "i8"),  # the clock's day at its last move of the window under the model in force
    ("is_sending", "?"),  # until all its scores of that generation have come
    ("skips_moves", "?"),  # whether those may lack later days without a `WindowMoved` for them
]


def stored_model(table: Table) -> GraphModel:
    return msgspec.json.decode(table.texts[0], type=GraphModel)


def site_age(clocks: Table) -> float:
    """The days of evidence that set the threshold: those of the oldest shard, since a small one can look younger."""
    rows = clocks.rows.take(clocks.slots())
    return float(np.maximum(rows["days"], rows["days_at_expiry"]).max(initial=0))


class Rollout:
    """Stores the model in force, and holds a new model's scores back until every match partition has sent its share.

    A generation counts the models that a partition has adopted. A partition whose generation is past the graph's is
    *ahead*, and its scores wait in `WaitingScores`.
    """

    def __init__(self, model: Model, sources: int) -> None:
        self.graph_model = GraphModel.of(model)
        self.current = Table([("generation", "i8")], text=True)  # one row, whose text is the model
        self.paused = Table([("day", "i8")], text=True)  # under logins-only: the model before it, and since when
        self.sources = Table(_SOURCE)  # by match partition
        self._source_count = sources

    def restore(self) -> None:
        if len(self.current):
            self.graph_model = stored_model(self.current)

    def start_step(self) -> None:
        self.sources.claim(np.arange(self._source_count, dtype=np.uint64))
        if not len(self.current):
            self._store(self.graph_model, 0)

    def is_ahead(self, source: int) -> bool:
        return bool(self._generations[source] > self.current.rows["generation"][0])

    @property
    def is_under_way(self) -> bool:
        """Whether any partition is ahead."""
        return bool(self.sources.rows["generation"].max(initial=0) > self.current.rows["generation"].max(initial=0))

    def generation_to_hold(self, source: int) -> int:
        """The generation of a partition that is ahead, or 0 if another model has already overtaken that one."""
        generations = self._generations
        return int(generations[source]) if generations[source] == generations.max() else 0

    @property
    def latest_generation(self) -> int:
        return int(self._generations.max())

    def announce(self, rescored: Rescored, clock_day: int) -> bool:
        """Note how far a partition is. Returns whether all partitions have now sent all their scores of this model."""
        slot = self.sources.find(np.array([rescored.source]))
        generation, moved_day, _, skips_moves = self.sources.rows[slot[0]].tolist()
        if self.is_ahead(rescored.source):
            skips_moves |= generation != rescored.generation  # the moves under an overtaken model are dropped
        else:
            moved_day, skips_moves = rescored.moved_day or clock_day, False
        skips_moves |= rescored.is_resharded
        self.sources.rows[slot] = rescored.generation, moved_day, not rescored.is_complete, skips_moves
        self.sources.touch(slot)
        return bool((self._generations == rescored.generation).all() and not self.sources.rows["is_sending"].any())

    @property
    def moved_day(self) -> int:
        """The clock's day at the last move of the window that all partitions made before they went ahead.

        In the hour after midnight that is the day before.
        """
        return int(self.sources.rows["moved_day"][self.sources.slots()].min())

    @property
    def skips_moves(self) -> bool:
        """Whether days may have left the evidence behind the waiting scores without a `WindowMoved`."""
        return bool(self.sources.rows["skips_moves"].any())

    def finish(self, rescored: Rescored) -> None:
        """Put the model in force."""
        self._store(rescored.graph_model, rescored.generation)

    def pause(self, graph_model: GraphModel) -> None:
        """Remember which model made the scores that the graph keeps under logins-only."""
        slot, _ = self.paused.claim(np.array([0]))
        self.paused.texts[slot] = msgspec.json.encode(graph_model).decode()
        self.paused.rows["day"][slot] = self.moved_day

    def resume(self) -> tuple[GraphModel, int] | None:
        """End a pause. Returns the paused model and the `moved_day` when the pause began, or None without a pause."""
        paused = (stored_model(self.paused), int(self.paused.rows["day"][0])) if len(self.paused) else None
        self.paused.remove(self.paused.slots())
        return paused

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
