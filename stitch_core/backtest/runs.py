"""One model's replay. Profile and match never see a login, so one pass of them serves every hiding."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from stitch_core.arrays import Array
from stitch_core.backtest.history import BlindGraph
from stitch_core.backtest.roster import Roster
from stitch_core.graph import GraphStage
from stitch_core.infer.groups import Grouping, infer_groups
from stitch_core.learn.holdout import hidings
from stitch_core.messages import Message
from stitch_core.model import Model
from stitch_core.pipeline import Log, Pipeline
from stitch_core.settings import Settings


@dataclass(frozen=True)
class Run:
    """Nodes are the roster's."""

    roster: Roster
    model: Model
    held_out: Array  # a mask of the nodes whose accounts the model never learned from
    first: Array  # the scored pairs at the log's end
    second: Array
    predicates: Array
    blind: list[BlindGraph]

    def regroup(self, hidden: Array | None = None, threshold: float | None = None) -> Grouping:
        """What the graph would have ended with, had these logins been hidden, or its cut been elsewhere."""
        accounts = self.roster.accounts if hidden is None else self.roster.accounts * ~hidden
        model = replace(self.model, cut=replace(self.model.cut, threshold=threshold or self.model.cut.threshold))
        return infer_groups(accounts, self.first, self.second, self.predicates, model)


@dataclass(frozen=True)
class Replayer:
    log: Log
    roster: Roster
    settings: Settings
    today: int
    step_s: int | None

    def run(self, model: Model, held_out: Array, *, timed: bool) -> Run:
        """Only a timed run solves at every step and has blind graphs. The step does not change where it ends."""
        pipeline = Pipeline(model, self.settings, self.today)
        blind = [
            BlindGraph(GraphStage(model, self.settings, "blind"), self.roster, hidden)
            for hidden in hidings(self.roster.labels, 2 if timed else 0)
        ]
        pipeline.graph = _Followed(model, self.settings, blind)
        for _ in pipeline.run(self.log, self.step_s if timed else None):
            pass
        first, second, predicates = pipeline.graph.scored_pairs()
        first, second = np.searchsorted(self.roster.keys, first), np.searchsorted(self.roster.keys, second)
        return Run(self.roster, model, held_out, first, second, predicates, blind)


class _Followed(GraphStage):
    def __init__(self, model: Model, settings: Settings, followers: list[BlindGraph]) -> None:
        super().__init__(model, settings, "backtest")
        self._followers = followers

    def step(self, messages: list[Message]) -> list[Message]:
        for follower in self._followers:
            follower.step(messages)
        return super().step(messages)
