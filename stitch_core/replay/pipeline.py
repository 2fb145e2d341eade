"""The stages joined in one process, and driven through a log in event time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from stitch_core.base.arrays import run_bounds
from stitch_core.base.units import SECOND_US
from stitch_core.clicks.batch import Clicks
from stitch_core.clicks.keyed_hashes import with_keyed_hashes, with_keyed_identifiers
from stitch_core.graph import GraphStage
from stitch_core.match import MatchStage
from stitch_core.messages import (
    Adopt,
    CatchingUp,
    Command,
    Erasure,
    ExportProfiles,
    HeldProfiles,
    Message,
    Peaks,
    Profiles,
    SameAccount,
    Sharding,
    Stage,
    Tally,
    Visits,
)
from stitch_core.model.model import Model
from stitch_core.profile import ProfileStage
from stitch_core.replay.spilling import spill
from stitch_core.settings import Settings
from stitch_core.state.disk_table import release_all
from stitch_core.state.pager import OpenDisk
from stitch_core.window.clock import census

_CLICKS_A_BATCH = 1 << 18
_BYTES_FOR_MATCH, _BYTES_FOR_GRAPH = 64 << 20, 16 << 20
_FOR_THE_CALLER = (Visits, Tally, HeldProfiles)


class Log(Protocol):
    days: list[int]  # ascending

    def batches(self, day: int) -> Iterator[Clicks]:
        """The day's clicks in time order."""


class SiteShape(NamedTuple):
    """Makes a pipeline's tables those of a live site, so that they can be kept, and workers can take them over."""

    profile_partitions: int
    match_partitions: int
    keeps_trails: bool
    functions: Mapping[str, Callable[..., Any]]  # the user's predicates
    has_history: bool = False  # whether the tables may hold days from before the log, which any new day can push out


class Pipeline:
    """Profile, match and graph, with the messages that wait between them.

    Clicks are profiled in large batches as they are added. Match and graph run in `solve`, so identities are current
    only after that. They run earlier only so that the waiting messages stay few, however long the log.
    """

    def __init__(
        self,
        model: Model,
        settings: Settings,
        today: int,
        open_disk: OpenDisk | None = None,
        *,
        zones: np.uint64 | None = None,
        key: bytes = b"",
        epoch: str = "replay",
        shape: SiteShape | None = None,
    ) -> None:
        """No day after `today` moves the clock. Without `open_disk`, all state stays in memory.

        With `zones`, only the shards of those zones get any profiles. `key` is that of the identifiers' hashes and,
        given a `shape`, of the addresses'.
        """
        single = SiteShape(1, 1, bool(model.browsing), {})
        profiles, matches, keeps_trails, functions, self._has_history = shape or single
        sharding = Sharding.of(model)
        self.profiles = [
            ProfileStage(settings, key, keeps_trails=keeps_trails, sharding=sharding, partition=at, partitions=profiles)
            for at in range(profiles)
        ]
        self.matches = [MatchStage(model, settings, at, matches, functions=functions) for at in range(matches)]
        self.graph = GraphStage(model, settings, epoch, matches, key)
        spill(open_disk, *self.profiles, *self.matches, self.graph)
        self._window_days, self._today, self._zones = settings.window_days, today, zones
        self._keyed = partial(with_keyed_hashes if shape else with_keyed_identifiers, key=key)
        self._for_profile: list[Message] = []
        self._has_unscored = False  # whether match has stored evidence since the last solve
        self._for_match, self._for_graph = _Queue(_BYTES_FOR_MATCH), _Queue(_BYTES_FOR_GRAPH)

    def run(self, log: Log, step_s: int | None) -> Iterator[Message]:
        """Replay a log, and yield its visits, tallies and feed.

        It solves after every `step_s` of event time, before a day leaves the window, and at the end.
        """
        last_step = None
        for day in log.days:
            if self._has_history or day - self._window_days > log.days[0]:
                yield from self._solving()
            for batch in log.batches(day):
                counted = census(batch, self._today)
                for step, clicks in steps_of(batch, step_s):
                    if step != last_step:
                        yield from self._solving()
                    last_step = step
                    yield from self.add([counted, clicks])
        yield from self._solving()

    def add(self, messages: list[Message]) -> list[Message]:
        """Queue a census or clicks. They are profiled when enough have gathered."""
        self._for_profile += [self._keyed(it) if isinstance(it, Clicks) else it for it in messages]
        queued = sum(len(message) for message in self._for_profile if isinstance(message, Clicks))
        return list(self._profile()) if queued >= _CLICKS_A_BATCH else []

    def solve(self) -> list[Message]:
        """Bring identities up to date with all that was added."""
        return list(self._solving())

    def tell_graph(self, command: Command) -> list[Message]:
        """Carry out an operator's command, after all that was added."""
        return [*self._solving(), *self._to_graph([command]), *self._step_graph(), *self._solving()]

    def adopt(self, message: Adopt) -> Iterator[Message]:
        """Put a model in force. Nothing may have been added since the last solve."""
        self._for_match.add([message])
        for stage in self.profiles:
            for outputs in steps(stage, [message]):
                yield from self._to_match(outputs)
        yield from self._solving()

    def _solving(self) -> Iterator[Message]:
        yield from self._profile()
        for profiles in chain.from_iterable(stage.flushed_profiles() for stage in self.profiles):
            yield from self._to_match([profiles])
        while (waiting := self._for_match.take()) or self._has_unscored:
            self._has_unscored = False
            for outputs in chain.from_iterable(steps(stage, waiting) for stage in self.matches):
                yield from self._to_graph(outputs)
            yield from self._step_graph()
        if self._for_profile:
            yield from self._solving()

    def _profile(self) -> Iterator[Message]:
        count, waiting, self._for_profile = len(self.profiles), self._for_profile, []
        shares = [it.split(count) if isinstance(it, Clicks) and count > 1 else [it] * count for it in waiting]
        outputs: list[Message] = []
        for at, stage in enumerate(self.profiles):
            outputs += stage.absorb([share[at] for share in shares])
            release_all(stage.tables)
        del waiting, shares
        yield from (output for output in outputs if isinstance(output, _FOR_THE_CALLER))
        yield from self._to_match([output for output in outputs if not isinstance(output, _FOR_THE_CALLER)])

    def _to_match(self, messages: list[Message]) -> Iterator[Message]:
        if self._for_match.add(within(self._zones, messages)):
            waiting, self._has_unscored = self._for_match.take(), True
            for stage in self.matches:
                outputs = stage.step([CatchingUp(), *waiting])
                release_all(stage.tables)
                yield from self._to_graph(outputs)

    def _to_graph(self, messages: list[Message]) -> Iterator[Message]:
        for message in messages:
            if isinstance(message, Peaks):  # for the other partitions of match
                self._for_match.add([message])
            elif self._for_graph.add([message]):
                yield from self._step_graph()

    def _step_graph(self) -> Iterator[Message]:
        for output in chain.from_iterable(steps(self.graph, self._for_graph.take())):
            if isinstance(output, SameAccount | Erasure | ExportProfiles):
                self._for_profile.append(output)
            else:
                yield output


class _Queue:
    """Messages that wait for a stage."""

    def __init__(self, most_bytes: int) -> None:
        self._messages: list[Message] = []
        self._bytes, self._most_bytes = 0, most_bytes

    def add(self, messages: list[Message]) -> bool:
        """Returns whether the queue is full."""
        self._messages += messages
        self._bytes += sum(map(_size_bytes, messages))
        return self._bytes >= self._most_bytes

    def take(self) -> list[Message]:
        messages, self._messages, self._bytes = self._messages, [], 0
        return messages


def _size_bytes(message: Message) -> int:
    """About how much memory it takes."""
    parts = (getattr(part, "items", part) for part in getattr(message, "__dict__", {}).values())
    return sum(part.nbytes for part in parts if isinstance(part, np.ndarray))


def within(zones: np.uint64 | None, messages: list[Message]) -> list[Message]:
    """The messages for match, with profiles addressed only to the shards of these zones. None means all."""
    if zones is None:
        return messages
    return [replace(each, zones=each.zones & zones) if isinstance(each, Profiles) else each for each in messages]


def step_fully(stage: Stage, messages: list[Message]) -> list[Message]:
    """Run a step, and then further steps until the stage owes nothing."""
    return list(chain.from_iterable(steps(stage, messages)))


def steps(stage: Stage, messages: list[Message]) -> Iterator[list[Message]]:
    """The outputs of each step of `step_fully`."""
    while True:
        outputs, messages = stage.step(messages), []
        release_all(stage.tables)
        yield outputs
        if not stage.owed.work:
            return


def steps_of(clicks: Clicks, step_s: int | None) -> Iterator[tuple[int, Clicks]]:
    """Clicks in time order, cut at each multiple of the step, with the number of their step."""
    numbers = clicks.rows["time_us"] // (step_s * SECOND_US) if step_s else np.zeros(len(clicks), np.int64)
    bounds = run_bounds(numbers).tolist()
    for start, end in pairwise(bounds):
        yield int(numbers[start]), clicks if end - start == len(clicks) else clicks.take(np.arange(start, end))
