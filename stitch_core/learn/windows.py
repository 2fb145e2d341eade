"""What training learns from: the profiles of whole windows, as the stages build them, and who logged in."""

from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from msgspec import structs

from stitch_core.base.arrays import Ragged, distinct
from stitch_core.base.pauses import without_pausing
from stitch_core.base.types import FeatureRows, Keys, Mask, Slots
from stitch_core.base.units import LAST_DAY
from stitch_core.browsing.reader import Browsing, TrailReader
from stitch_core.features.tokens import Kind, days_a_bit
from stitch_core.graph import GraphStage
from stitch_core.graph.people import People
from stitch_core.learn.sampling import WHOLE_SITE, LogSample
from stitch_core.match import MatchStage
from stitch_core.match.age import AGE_STEPS
from stitch_core.match.block import Blocker
from stitch_core.match.neighbours import Neighbours
from stitch_core.match.profile_index import ProfileIndex
from stitch_core.match.shard import Shard
from stitch_core.messages import ONE_SHARD, Message, Sharding
from stitch_core.model.model import LOGINS_ONLY
from stitch_core.profile import ProfileStage
from stitch_core.replay.pipeline import Log, step_fully, steps_of, within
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


class _SomeNeighbours(Neighbours):
    """Searches among all profiles, but only for the neighbours of those that are `wanted`."""

    def __init__(self, profile_index: ProfileIndex, count: int, wanted: Mask) -> None:
        super().__init__(profile_index, count)
        self._wanted = wanted

    def _search(self, slots: Slots, overtaken: Mask) -> Slots:
        return super()._search(slots[self._wanted[slots]], overtaken)


@dataclass(frozen=True)
class Window:
    """The profiles that one shard of match held at one moment, and the account that each visitor logged in to.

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
    days: float = 0.0  # the site's age, which is that of its oldest shard
    sharding: Sharding = ONE_SHARD  # the site's
    moment: int | None = None  # the same for all shards of one moment; None if the moment has no other

    @property
    def visitors(self) -> Keys:
        """By slot, the visitor, or 0 for a free slot."""
        return _visitors(self.profile_index)

    def candidates(self, caps: dict[str, int], slots: Slots | None = None) -> tuple[Slots, Slots]:
        """The pairs that blocking proposes, as each pair's first and second slot.

        With `slots`, only the pairs of those profiles are given, and `banded` is left out.
        """
        profiles = self.profile_index.profiles
        ordered = profiles.by_place(profiles.slots() if slots is None else slots)
        blocks = Blocker(self.profile_index, caps, REACH, self.neighbours).blocks(ordered)
        first, second = np.hstack([np.zeros((2, 0), np.int64), *(np.stack(sides) for _, *sides in blocks)])
        if self.banded is not None and slots is None:
            ends = np.sort(np.hstack([[first, second], self.banded]), axis=0)
            first, second = np.divmod(distinct(ends[0] << 32 | ends[1]), 1 << 32)
        return first, second

    def with_neighbours(self, count: int, *, of_logins: bool = False) -> "Window":
        """The window with each profile's `count` nearest neighbours as further candidates.

        `of_logins` finds only those of the visitors that logged in, which is enough to count true pairs.
        """
        index = self.profile_index
        neighbours = _SomeNeighbours(index, count, self.accounts != 0) if of_logins else Neighbours(index, count)
        without_pausing(neighbours.follow(self.profile_index.profiles.slots()))
        return replace(self, neighbours=neighbours)

    def under(self, browsing: Browsing | None) -> "Window":
        """The window as the stages would build it for a model with these `browsing` settings."""
        if browsing is None:
            return self
        profile_index, slots = deepcopy(self.profile_index), self.profile_index.profiles.slots()
        keys, tokens = profile_index.profiles.keys[slots], profile_index.tokens(slots)
        tokens, embeddings = TrailReader(browsing, self.days_a_bit).read(tokens, self.trails.take(slots))
        profile_index.put(keys, profile_index.profiles.traits(slots), tokens, by_expiry=False)
        profile_index.embeddings.put(keys, embeddings)
        profile_index.refresh()
        return replace(self, profile_index=profile_index).with_neighbours(browsing.neighbours)

    def describe(self, first: Slots, second: Slots) -> FeatureRows:
        return self.profile_index.describe(first, second)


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
    """The profiles and trails of each shard at one point of the replay. The logins are added at the log's end."""

    shards: list[tuple[ProfileIndex, Ragged]]  # by ascending size
    days: float  # the site's age
    clicks: int  # in the window

    @property
    def activity(self) -> int:
        return sum(int(index.profiles.rows["half_hours"].sum()) for index, _ in self.shards)


def windows_of(
    log: Log,
    settings: Settings,
    today: int,
    open_disk: OpenDisk | None = None,
    sample: LogSample = WHOLE_SITE,
    advance: Callable[[float], None] = lambda _: None,
    *,
    keeps_trails: bool = True,
) -> list[Window]:
    """Replay the log, and return each shard's window at several moments, in order of time and then of size.

    The early moments are those at which the site reached each age. The late ones end the log's latest windows that
    share no day, and the last is at the log's end. All are labelled with the logins of the whole log, even those that
    came later.

    `log` must be cut down to `sample` already. Moments before the last are kept only while they fit in its budget.
    `advance` is called with each finished share of the work.
    """
    ends, sharding = _ends_of_earlier_windows(log, settings, today), sample.sharding
    model = structs.replace(LOGINS_ONLY, shards=sharding.shards, layout=sharding.layout)
    profile = ProfileStage(settings, keeps_trails=keeps_trails, sharding=sharding)
    match, graph = MatchStage(model, settings, kinds=frozenset(Kind)), GraphStage(LOGINS_ONLY, settings, epoch="")
    spill(open_disk, profile, match, graph)
    early: dict[float, _Moment] = {}  # by age
    late: list[_Moment] = []
    clicks_by_day: Counter[int] = Counter()
    flushed_clicks: int | None = None  # how many had been read at the last flush

    def pass_on(outputs: list[Message]) -> None:
        release_all(profile.tables)
        step_fully(graph, step_fully(match, within(sample.zones, outputs)))

    def age() -> float:
        return max(shard.scorer.index.days for shard in match.shards)

    def window_clicks() -> int:
        last_day = max(clicks_by_day, default=0)
        return sum(clicks for day, clicks in clicks_by_day.items() if day >= last_day - settings.window_days)

    def has_room() -> bool:
        copied = sum(moment.clicks for moment in (*early.values(), *late))
        return copied + window_clicks() <= sample.max_copied_clicks

    def now(copy: Callable[[ProfileIndex], ProfileIndex]) -> _Moment:
        *others, largest = sorted(match.shards, key=lambda shard: len(shard.scorer.index.profiles))
        shards = [*(shard for shard in others if len(shard.scorer.index.profiles)), largest]
        return _Moment([(copy(shard.scorer.index), _trails(shard)) for shard in shards], age(), window_clicks())

    def may_have_new_age(days_read: int) -> bool:
        """The age is never above the days that were read. It falls when a launch follows a trickle of test clicks."""
        has_grown = has_room() and any(age() < step <= days_read for step in AGE_STEPS)
        return has_grown or clicks_by_day.total() >= 2 * (flushed_clicks or 0)

    def flush() -> None:
        """Bring match up to date, and keep a copy if the site's age has changed. Of two at one age, the later wins."""
        nonlocal flushed_clicks
        before, flushed_clicks = age() if flushed_clicks is not None else None, clicks_by_day.total()
        pass_on(profile.flush_profiles())
        if age() != before:
            early.pop(age(), None)
            if has_room():
                early[age()] = now(deepcopy)

    for days_read, day in enumerate(log.days, 1):
        for batch in log.batches(day):
            pass_on(profile.absorb([census(batch, today)]))
            for half, clicks in steps_of(batch, _HALF_A_DAY_S):
                if half % 2 and flushed_clicks is None:
                    flush()
                pass_on(profile.absorb([clicks]))
                clicks_by_day[min(day, today)] += len(clicks)
        # Each flush indexes every changed profile again, so there is none on a day that does not need it.
        is_expiry_next = days_read == len(log.days) or log.days[days_read] - settings.window_days > log.days[0]
        if is_expiry_next or day in ends or may_have_new_age(days_read):
            flush()
        if day in ends and has_room():
            late.append(now(deepcopy))
        advance(1 / len(log.days))
    late.append(now(lambda index: index))
    young = [moment for _, moment in sorted(early.items()) if 0 < moment.activity < _EARLY * late[-1].activity]
    return [
        replace(
            _window(*shard, graph.people, settings),
            early=number < len(young),
            days=moment.days,
            sharding=sharding,
            moment=number if len(moment.shards) > 1 else None,
        )
        for number, moment in enumerate((*young, *late))
        for shard in moment.shards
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


def _visitors(profile_index: ProfileIndex) -> Keys:
    profiles = profile_index.profiles
    return (profiles.keys * profiles.live)[: profiles.span]


def _trails(shard: Shard) -> Ragged:
    """By slot, each profile's trail."""
    return shard.evidence.trails(_visitors(shard.scorer.index), 0, LAST_DAY)


def _window(profile_index: ProfileIndex, trails: Ragged, people: People, settings: Settings) -> Window:
    """Label a shard's profiles with the accounts that `people` holds at the log's end."""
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
