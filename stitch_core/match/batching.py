"""Joins the small `Profiles` of one step, since storing a message in every shard costs about the same at any size."""

from collections.abc import Iterable, Iterator

import numpy as np

from stitch_core.base.arrays import Ragged, bounds_of, joined
from stitch_core.base.units import LAST_DAY
from stitch_core.match.shard_tables import ROWS_A_BATCH
from stitch_core.messages import Message, Profiles, Sightings


def with_joined_profiles(messages: Iterable[Message]) -> Iterator[Message]:
    """Profiles pass only the sightings of visitors, which match just hands on."""
    run: list[Profiles] = []
    count = 0
    for message in messages:
        if isinstance(message, Sightings) and len(message.visitors):
            yield message
            continue
        if run and not (isinstance(message, Profiles) and message.sharding == run[0].sharding and count < ROWS_A_BATCH):
            yield _latest(run)
            run, count = [], 0
        if isinstance(message, Profiles):
            run.append(message)
            count += len(message.visitors)
        else:
            yield message
    if run:
        yield _latest(run)


def _latest(run: list[Profiles]) -> Profiles:
    """Each visitor as the last of these messages has it. A withdrawal in any of them holds."""
    if len(run) == 1:
        return run[0]
    visitors = joined([each.visitors for each in run])
    last = len(visitors) - 1 - np.unique(visitors[::-1], return_index=True)[1]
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


def _end_to_end(parts: list[Ragged]) -> Ragged:
    return Ragged(bounds_of(joined([part.sizes for part in parts])), joined([part.items for part in parts]))
