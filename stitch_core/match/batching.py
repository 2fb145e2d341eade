"""Joins the small messages of one step. Each has a fixed cost: `Profiles` in every shard, `Sightings` in the graph."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from stitch_core.base.arrays import Ragged, bounds_of, joined
from stitch_core.base.types import Indices, Keys
from stitch_core.base.units import LAST_DAY
from stitch_core.clicks.batch import Identifiers, Names
from stitch_core.match.shard_tables import ROWS_A_BATCH
from stitch_core.messages import Message, Profiles, Sightings


def in_fewer_messages(messages: Iterable[Message]) -> Iterator[Message]:
    """Profiles and the sightings of visitors may pass each other, but no other message."""
    return _with_joined_profiles(_with_joined_sightings(messages))


def _with_joined_profiles(messages: Iterable[Message]) -> Iterator[Message]:
    run: list[Profiles] = []
    count = 0
    for message in messages:
        if isinstance(message, Sightings) and len(message.visitors):
            yield message
            continue
        if run and not (isinstance(message, Profiles) and message.sharding == run[0].sharding and count < ROWS_A_BATCH):
            yield _latest_profiles(run)
            run, count = [], 0
        if isinstance(message, Profiles):
            run.append(message)
            count += len(message.visitors)
        else:
            yield message
    if run:
        yield _latest_profiles(run)


def _with_joined_sightings(messages: Iterable[Message]) -> Iterator[Message]:
    run = _SightingRun()
    for message in messages:
        if isinstance(message, Profiles):
            yield message
        elif isinstance(message, Sightings) and len(message.visitors) and message.visitor_ids[0] is not None:
            if not run.has_room_for(message):
                yield from run.take()
            run.add(message)
        else:
            yield from (*run.take(), message)
    yield from run.take()


class _SightingRun:
    """Sightings of clicks, which the profile stage could have taken in one batch."""

    def __init__(self) -> None:
        self._parts: list[Sightings] = []
        self._count = 0
        self._identified: set[int] = set()  # the visitors that showed an identifier

    def has_room_for(self, seen: Sightings) -> bool:
        """Identifiers come with consent, so they must reach the graph before any news that takes it away."""
        rows = seen.visitors
        barred = rows["visitor"][rows["crawler"] | (rows["refused_us"] > 0) | (rows["account_refused_us"] > 0)]
        is_same_day = not self._parts or seen.clock_day == self._parts[0].clock_day
        return is_same_day and self._count < ROWS_A_BATCH and self._identified.isdisjoint(barred.tolist())

    def add(self, seen: Sightings) -> None:
        self._parts.append(seen)
        self._count += len(seen.visitors)
        self._identified.update(seen.identifiers.rows["visitor"].tolist() if seen.identifiers else ())

    def take(self) -> list[Sightings]:
        """All that was added, as one message or none."""
        parts, self._parts, self._count, self._identified = self._parts, [], 0, set()
        if len(parts) < 2:
            return parts
        rows = joined([part.visitors for part in parts])
        last = _last_of_each(rows["visitor"])
        together = Sightings(
            rows.take(last),
            np.concatenate([part.visitor_ids for part in parts])[last],
            joined([part.logins for part in parts]),
            Names.concat([part.accounts for part in parts]),
            parts[0].clock_day,
            identifiers=Identifiers.concat([part.identifiers for part in parts]),
            aliases=tuple(chain.from_iterable(part.aliases for part in parts)),
        )
        return [together]


def _latest_profiles(run: list[Profiles]) -> Profiles:
    """Each visitor as the last of these messages has it. A withdrawal in any of them holds."""
    if len(run) == 1:
        return run[0]
    visitors = joined([each.visitors for each in run])
    last = _last_of_each(visitors)
    withdrawn, days = np.full(len(last), LAST_DAY), joined([each.withdrawn_days for each in run])
    np.minimum.at(withdrawn, np.searchsorted(visitors[last], visitors[days < LAST_DAY]), days[days < LAST_DAY])
    return Profiles(
        visitors[last],
        joined([each.zones for each in run])[last],
        joined([each.from_days for each in run])[last],
        withdrawn,
        _end_to_end([each.buckets for each in run]).take(last),
        _end_to_end([each.trails for each in run]).take(last),
        run[0].sharding,
    )


def _last_of_each(visitors: Keys) -> Indices:
    """The position of each distinct visitor's last row, in order of visitor."""
    return len(visitors) - 1 - np.unique(visitors[::-1], return_index=True)[1]


def _end_to_end(parts: list[Ragged]) -> Ragged:
    return Ragged(bounds_of(joined([part.sizes for part in parts])), joined([part.items for part in parts]))
