"""Clicks as a live site gets them: a few at a time, some of them late, and passed on as a decode task would."""

import numpy as np

from stitch_core.base.units import SECOND_US
from streams.worker.day_barrier import Backlog
from tests.support.clicks import TODAY

HOUR_US = 3600 * SECOND_US


def arrivals(clicks, late_share, seed):
    """When each click arrives. This share of them is up to an hour late."""
    generator = np.random.default_rng(seed)
    delays = generator.integers(HOUR_US, size=len(clicks)) * (generator.random(len(clicks)) < late_share)
    return clicks.rows["time_us"] + delays


def trickled(clicks, late_share, seed=0):
    """The messages of each commit. Within two hours of midnight a chunk is two minutes of arrivals, else six hours."""
    times_us = arrivals(clicks, late_share, seed)
    order = np.argsort(times_us, kind="stable")
    near_midnight = (times_us[order] // HOUR_US + 1) % 24 < 3
    chunks = times_us[order] // np.where(near_midnight, 120 * SECOND_US, 6 * HOUR_US)
    backlog = Backlog(offset=0, turn=-1)
    for offsets in np.split(np.arange(len(order)), np.flatnonzero(np.diff(chunks)) + 1):
        backlog.add(clicks.take(order[offsets]), offsets, [], int(times_us[order[offsets[-1]]]))
        while len(backlog):
            if (piece := backlog.take_turn()).counted is not None:
                yield [piece.census(TODAY), *([] if piece.sent is None else [piece.sent])]
