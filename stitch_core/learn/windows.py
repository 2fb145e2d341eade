"""What training learns from: the profiles of whole windows, as the stages build them, and who logged in."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from stitch_core.base.arrays import Ragged, distinct
from stitch_core.base.types import FeatureRows, Keys, Mask, Slots
from stitch_core.base.units import LAST_DAY
from stitch_core.browsing.reader import Browsing, TrailReader
from stitch_core.features.pair import describe
from stitch_core.features.tokens import Kind, days_a_bit
from stitch_core.graph import GraphStage
from stitch_core.graph.people import People
from stitch_core.match import MatchStage
from stitch_core.match.block import Blocker
from stitch_core.match.neighbours import Neighbours
from stitch_core.match.profile_index import ProfileIndex
from stitch_core.match.shard import Shard
from stitch_core.messages import Message
from stitch_core.model.model import LOGINS_ONLY
from stitch_core.profile import ProfileStage
from stitch_core.replay.pipeline import Log, step_fully, steps_of
from stitch_core.replay.spilling import spill
from stitch_core.settings import Settings
from stitch_core.state.disk_table import release_all
from stitch_core.state.index import ABSENT
from stitch_core.state.pager import OpenDisk
from stitch_core.window.clock import Clock, census

MOST_WINDOWS = 3
REACH = 5
_HALF_A_DAY_S = 43_200
_EARLY = 0.85  # an early window with more than this share of the last window's activity would only repeat it


@dataclass(frozen=True)
class Window:
    """The profiles that the match stage held at one moment, and the account that each visitor logged in to.

    Arrays are by slot in `profile_index`.
    """

    profile_index: ProfileIndex
    accounts: Keys  # 0 for a visitor that never logged in, or that may not be linked
    linkable: Mask  # whether inference may link the visitor
    trails: Ragged
    neighbours: Neighbours
    days_a_bit: int = 1
    banded: Slots | None = None  # more candidate pairs, as two rows, from networks that did not learn from them
    account_share: float | None = None  # the share of people with an account, if known and not to be estimated
    site: int | None = None  # the site's number, if a model learns from many sites and must work on others
    early: bool = False  # whether it is from the site's first days, while its crowds were still filling up

    def candidates(self, caps: dict[str, int], slots: Slots | None = None) -> tuple[Slots, Slots]:
        """The pairs that blocking proposes, as each pair's first and second slot.

        With `slots`, only the pairs of those profiles are given, and `banded` is left out.
        """
        blocks = Blocker(self.profile_index, caps, REACH, self.neighbours).candidates(
            self.profile_index.profiles.slots() if slots is None else slots
        )
        first, second = np.hstack([np.zeros((2, 0), np.int64), *map(np.stack, blocks)])
        if self.banded is not None and slots is None:
            ends = np.sort(np.hstack([[first, second], self.banded]), axis=0)
            first, second = np.divmod(distinct(ends[0] << 32 | ends[1]), 1 << 32)
        return first, second

    def with_neighbours(self, count: int) -> "Window":
        """The window with each profile's `count` nearest neighbours as further candidates."""
        neighbours = Neighbours(self.profile_index, count)
        neighbours.follow(self.profile_index.profiles.slots())
        return replace(self, neighbours=neighbours)

    def under(self, browsing: Browsing | None) -> "Window":
        """The window as the stages would build it for a model with these `browsing` settings."""
        if browsing is None:
            return self
        profile_index, slots = deepcopy(self.profile_index), self.profile_index.profiles.slots()
        keys, tokens = profile_index.profiles.keys[slots], profile_index.profiles.items.get(slots)
        tokens, embeddings = TrailReader(browsing, self.days_a_bit).read(tokens, self.trails.take(slots))
        profile_index.put(keys, profile_index.profiles.rows[slots], tokens, by_expiry=False)
        profile_index.embeddings.put(keys, embeddings)
        profile_index.refresh()
        return replace(self, profile_index=profile_index).with_neighbours(browsing.neighbours)

    def describe(self, first: Slots, second: Slots) -> FeatureRows:
        return describe(self.profile_index.population(), first, second)


class _MaybeEarly(Protocol):
    @property
    def early(self) -> bool: ...


_W = TypeVar("_W", bound=_MaybeEarly)


def prefer_late(windows: list[_W]) -> list[_W]:
    """The windows that are not early, or all of them if every one is early.

    A late window repeats the clicks of the early ones, and shows the site as it usually is. This takes a `Window`, or
    anything made from one that has its `early`.
    """
    return [window for window in windows if not window.early] or windows


class _Moment(NamedTuple):
    """A copy of the profiles and trails at one point of the replay. The logins are added at the log's end."""

    profile_index: ProfileIndex
    trails: Ragged

    @property
    def activity(self) -> int:
        return int(self.profile_index.profiles.rows["half_hours"].sum())


def windows_of(log: Log, settings: Settings, today: int, open_disk: OpenDisk | None = None) -> list[Window]:
    """Replay the log, and return the window at several moments, in order of time. The last is at the log's end.

    The early windows are the moments at which the site reached each age. The late ones are the log's latest windows
    that share no day. All are labelled with the logins of the whole log, even those that came later.
    """
    ends = _ends_of_earlier_windows(log, settings, today)
    profile, graph = ProfileStage(settings, keeps_trails=True), GraphStage(LOGINS_ONLY, settings, epoch="")
    match = MatchStage(LOGINS_ONLY, settings, kinds=frozenset(Kind))
    spill(open_disk, profile, match, graph)
    (shard,) = match.shards
    early: dict[float, _Moment] = {}  # by age
    late: list[_Moment] = []

    def pass_on(outputs: list[Message]) -> None:
        release_all(profile.tables)
        step_fully(graph, step_fully(match, outputs))

    def snapshot_if_new_age() -> None:
        """Flush the profiles, and keep a copy if the site's age has changed.

        The age can also fall, as when a trickle of test clicks came before the launch. The later copy then wins.
        """
        age = shard.scorer.index.days if early else None
        pass_on(profile.flush_profiles())
        if shard.scorer.index.days != age:
            early[shard.scorer.index.days] = _Moment(deepcopy(shard.scorer.index), _trails(shard))

    for day in log.days:
        for batch in log.batches(day):
            pass_on(profile.absorb([census(batch, today)]))
            for half, clicks in steps_of(batch, _HALF_A_DAY_S):
                if half % 2 and not early:
                    snapshot_if_new_age()
                pass_on(profile.absorb([clicks]))
        snapshot_if_new_age()
        if day in ends:
            late.append(_Moment(deepcopy(shard.scorer.index), _trails(shard)))
    late.append(_Moment(shard.scorer.index, _trails(shard)))
    young = [moment for _, moment in sorted(early.items()) if 0 < moment.activity < _EARLY * late[-1].activity]
    return [
        *(replace(_window(moment, graph.people, settings), early=True) for moment in young),
        *(_window(moment, graph.people, settings) for moment in late),
    ]


def _ends_of_earlier_windows(log: Log, settings: Settings, today: int) -> set[int]:
    """The last days of the late windows before the final one, counted back from the clock's last day."""
    clock = Clock()
    for day in log.days:
        for clicks in log.batches(day):
            clock.advance(census(clicks, today))
    return {
        max(earlier)
        for back in range(1, MOST_WINDOWS)
        if (earlier := [day for day in log.days if day <= clock.day - back * (settings.window_days + 1)])
    }


def _trails(shard: Shard) -> Ragged:
    """By slot, each profile's trail."""
    profiles = shard.scorer.index.profiles
    return shard.evidence.trails((profiles.keys * profiles.live)[: profiles.span], 0, LAST_DAY)


def _window(moment: _Moment, people: People, settings: Settings) -> Window:
    """Label a moment's profiles with the accounts that `people` holds at the log's end."""
    profile_index, trails = moment
    slots = profile_index.profiles.slots()
    known = people.visitors.find(profile_index.profiles.keys[slots])
    slots, known = slots[known != ABSENT], known[known != ABSENT]
    accounts, linkable = (
        np.zeros(profile_index.profiles.span, np.uint64),
        np.zeros(profile_index.profiles.span, np.bool_),
    )
    linkable[slots] = people.linkable(known)
    accounts[slots] = people.visitors.rows["account"][known] * linkable[slots]
    return Window(
        profile_index, accounts, linkable, trails, Neighbours(profile_index, 0), days_a_bit(settings.window_days)
    )
