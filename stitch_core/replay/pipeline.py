"""The stages joined in one process, and driven through a log in event time."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Protocol

import numpy as np

from stitch_core.base.arrays import run_bounds
from stitch_core.base.units import SECOND_US
from stitch_core.clicks.batch import Clicks
from stitch_core.graph import GraphStage
from stitch_core.match import MatchStage
from stitch_core.messages import Message, Profiles, Stage, Tally, Visits
from stitch_core.model.model import Model
from stitch_core.profile import ProfileStage
from stitch_core.replay.spilling import spill
from stitch_core.settings import Settings
from stitch_core.state.disk_table import release_all
from stitch_core.state.pager import OpenDisk
from stitch_core.window.clock import census

_CLICKS_A_BATCH = 1 << 18


class Log(Protocol):
    days: list[int]  # ascending

    def batches(self, day: int) -> Iterator[Clicks]:
        """The day's clicks in time order."""


class Pipeline:
    """One partition each of profile, match and graph, with the messages that wait between them.

    Clicks are profiled in large batches as they are added. Match and graph run only in `solve`, so identities are
    current only after that.
    """

    def __init__(
        self,
        model: Model,
        settings: Settings,
        today: int,
        open_disk: OpenDisk | None = None,
        *,
        zones: np.uint64 | None = None,
    ) -> None:
        """No day after `today` moves the clock. Without `open_disk`, all state stays in memory.

        With `zones`, only the shards of those zones get any profiles.
        """
        self.profile = ProfileStage(settings, keeps_trails=bool(model.browsing), shards=model.shard_count)
        self.match = MatchStage(model, settings)
        self.graph = GraphStage(model, settings, epoch="replay")
        spill(open_disk, self.profile, self.match, self.graph)
        self._window_days, self._today, self._zones = settings.window_days, today, zones
        self._for_profile: list[Message] = []
        self._for_match: list[Message] = []

    def run(self, log: Log, step_s: int | None) -> Iterator[Message]:
        """Replay a log, and yield its visits, tallies and feed.

        It solves after every `step_s` of event time, before a day leaves the window, and at the end.
        """
        last_step = None
        for day in log.days:
            if day - self._window_days > log.days[0]:
                yield from self.solve()
            for batch in log.batches(day):
                counted = census(batch, self._today)
                for step, clicks in steps_of(batch, step_s):
                    if step != last_step:
                        yield from self.solve()
                    last_step = step
                    yield from self.add([counted, clicks])
        yield from self.solve()

    def add(self, messages: list[Message]) -> list[Message]:
        """Queue a census or clicks. They are profiled when enough have gathered."""
        self._for_profile += messages
        queued = sum(len(message) for message in self._for_profile if isinstance(message, Clicks))
        return self._profile() if queued >= _CLICKS_A_BATCH else []

    def solve(self) -> list[Message]:
        """Bring identities up to date with all that was added."""
        outputs = self._profile()
        waiting, self._for_match = within(self._zones, self._for_match + self.profile.flush_profiles()), []
        return outputs + step_fully(self.graph, step_fully(self.match, waiting)) if waiting else outputs

    def _profile(self) -> list[Message]:
        outputs, self._for_profile = self.profile.absorb(self._for_profile), []
        release_all(self.profile.tables)
        self._for_match += [output for output in outputs if not isinstance(output, Visits | Tally)]
        return [output for output in outputs if isinstance(output, Visits | Tally)]


def within(zones: np.uint64 | None, messages: list[Message]) -> list[Message]:
    """The messages for match, with profiles addressed only to the shards of these zones. None means all."""
    if zones is None:
        return messages
    return [replace(each, zones=each.zones & zones) if isinstance(each, Profiles) else each for each in messages]


def step_fully(stage: Stage, messages: list[Message]) -> list[Message]:
    """Run a step, and then further steps until the stage owes nothing."""
    outputs = stage.step(messages)
    release_all(stage.tables)
    while stage.owed.work:
        outputs += stage.step([])
        release_all(stage.tables)
    return outputs


def steps_of(clicks: Clicks, step_s: int | None) -> Iterator[tuple[int, Clicks]]:
    """Clicks in time order, cut at each multiple of the step, with the number of their step."""
    steps = clicks.rows["time_us"] // (step_s * SECOND_US) if step_s else np.zeros(len(clicks), np.int64)
    bounds = run_bounds(steps).tolist()
    for start, end in pairwise(bounds):
        yield int(steps[start]), clicks if end - start == len(clicks) else clicks.take(np.arange(start, end))
