"""One model's replay. Profile and match never see a login, so one pass of them serves every hiding."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from stitch_core.base.types import Array
from stitch_core.base.units import day_of
from stitch_core.evaluate.backtest.blind_graph import BlindGraph, column_of
from stitch_core.evaluate.backtest.outcome import pairs_by_identity
from stitch_core.evaluate.backtest.roster import Roster
from stitch_core.graph import GraphStage
from stitch_core.graph.rollout import site_age
from stitch_core.infer.groups import Grouping, infer_groups
from stitch_core.learn.holdout import PairCounts, hidings
from stitch_core.messages import Message, Sightings
from stitch_core.model.model import Model
from stitch_core.replay.pipeline import Log, Pipeline
from stitch_core.settings import Settings


class DayEnd(NamedTuple):
    """What the graphs held after a day's last solve."""

    day: int
    threshold: float
    inferred_pairs: int
    by_owners: PairCounts | None  # by identity, its inferred pairs of visitors whose owners are known
    logged_in: Array  # by labelled node, whether it had by then
    blind_identities: list[Array]  # for each blind graph, by labelled node


@dataclass(frozen=True)
class ModelRun:
    """Nodes are the roster's."""

    roster: Roster
    model: Model  # with the one threshold that is in force at the log's end
    held_out: Array  # a mask of the nodes whose accounts the model never learned from
    first: Array  # the scored pairs at the log's end
    second: Array
    predicates: Array
    blind: list[BlindGraph]
    days: list[DayEnd]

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
    owners: pl.DataFrame | None = None  # visitor_id and person_id, for scoring only

    def run(self, model: Model, held_out: Array, *, timed: bool) -> ModelRun:
        """Only a timed run solves at every step, which does not change where it ends.

        It has blind graphs too, if it holds anyone out.
        """
        pipeline = Pipeline(model, self.settings, self.today)
        blind = [
            BlindGraph(GraphStage(model, self.settings, "blind"), self.roster, hidden)
            for hidden in hidings(self.roster.labels, 2 if timed and held_out.any() else 0)
        ]
        pipeline.graph = graph = _Followed(model, self, blind)
        for _ in pipeline.run(self.log, self.step_s if timed else None):
            pass
        graph.end_day()
        first, second, predicates = graph.scored_pairs()
        first, second = np.searchsorted(self.roster.keys, first), np.searchsorted(self.roster.keys, second)
        return ModelRun(self.roster, graph.model_in_force, held_out, first, second, predicates, blind, graph.days)


class _Followed(GraphStage):
    """A graph that passes its input on to blind ones, and notes how all of them stood at the end of each day."""

    def __init__(self, model: Model, replayer: Replayer, followers: list[BlindGraph]) -> None:
        super().__init__(model, replayer.settings, "backtest")
        self._model, self._followers, self._owners = model, followers, replayer.owners
        self._labelled = replayer.roster.keys[replayer.roster.labels != 0]
        self._day: int | None = None
        self.days: list[DayEnd] = []

    @property
    def model_in_force(self) -> Model:
        return self._model.at_age(site_age(self.tables["clocks"]))

    def step(self, messages: list[Message]) -> list[Message]:
        seen = [each.visitors["last_us"] for each in messages if isinstance(each, Sightings)]
        days = [int(day_of(times_us).max()) for times_us in seen if len(times_us)]
        if days and (self._day is None or max(days) > self._day):
            self.end_day()
            self._day = max(days)
        for follower in self._followers:
            follower.step(messages)
        return super().step(messages)

    def end_day(self) -> None:
        if self._day is not None:
            inferred, by_owners = pairs_by_identity(self.people, self._owners)
            logged_in = column_of(self.people, "account", self._labelled) != 0
            blind = [follower.identities for follower in self._followers]
            self.days.append(
                DayEnd(self._day, self.model_in_force.cut.threshold, inferred, by_owners, logged_in, blind)
            )
