"""What training learns from: the profiles of whole windows, as the stages build them, and who logged in."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from stitch_core.arrays import Array
from stitch_core.clock import Clock, census
from stitch_core.graph import GraphStage
from stitch_core.graph.people import People
from stitch_core.match.block import Directory
from stitch_core.messages import Profiles
from stitch_core.model import LOGINS_ONLY
from stitch_core.pipeline import Log
from stitch_core.profile import ProfileStage
from stitch_core.settings import Settings
from stitch_core.state.index import ABSENT
from stitch_core.tokens import Kind

MOST_WINDOWS = 3
_ROWS_A_BLOCK = 4096


@dataclass(frozen=True)
class Window:
    """Nodes are the visitors that may be linked, in order of their keys."""

    directory: Directory
    slots: Array  # by node, in the directory
    accounts: Array  # by node, or 0

    @property
    def activity(self) -> Array:
        return self.directory.profiles.rows["half_hours"][self.slots]

    def candidates(self) -> tuple[Array, Array]:
        """All pairs of nodes that blocking proposes."""
        nodes = np.full(self.directory.profiles.span, -1, np.int32)
        nodes[self.slots] = np.arange(len(self.slots))
        blocks = [nodes[np.stack(block)] for block in self.directory.candidates(np.sort(self.slots))]
        pairs = np.hstack([np.zeros((2, 0), np.int32), *blocks])
        first, second = pairs[:, (pairs >= 0).all(axis=0)].astype(np.int64)
        return first, second

    def describe(self, first: Array, second: Array) -> Array:
        return self.directory.describe(self.slots[first], self.slots[second])

    def describe_in_blocks(self, first: Array, second: Array) -> Iterator[tuple[int, Array]]:
        for start in range(0, len(first), _ROWS_A_BLOCK):
            yield start, self.describe(first[start : start + _ROWS_A_BLOCK], second[start : start + _ROWS_A_BLOCK])


def windows_of(log: Log, settings: Settings, today: int, caps: dict[str, int]) -> list[Window]:
    """The log's latest windows that share no day. They are laid back from the clock's last day."""
    clock = Clock()
    for day in log.days:
        for clicks in log.batches(day):
            clock.advance(census(clicks, today))
    ends = {
        max(earlier)
        for back in range(1, MOST_WINDOWS)
        if (earlier := [day for day in log.days if day <= clock.day - back * (settings.window_days + 1)])
    }
    profile, graph = ProfileStage(settings), GraphStage(LOGINS_ONLY, settings, epoch="")
    directory, copies = Directory(caps, set(Kind)), []
    for day in log.days:
        for clicks in log.batches(day):
            outputs = profile.step([census(clicks, today), clicks])
            graph.step(outputs)
            for output in outputs:
                if isinstance(output, Profiles):
                    directory.put(output.visitors, output.traits, output.tokens, by_expiry=output.by_expiry)
                    directory.drop_empty(directory.refresh())
        if day in ends:
            copies.append(deepcopy(directory))
    return [_window(each, graph.people) for each in (*copies, directory)]


def _window(directory: Directory, people: People) -> Window:
    slots = directory.profiles.slots()
    slots = slots[np.argsort(directory.profiles.keys[slots])]
    known = people.visitors.find(directory.profiles.keys[slots])
    kept = (known != ABSENT) & people.linkable(known)
    return Window(directory, slots[kept], people.visitors.rows["account"][known[kept]])
