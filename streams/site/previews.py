"""What a change to a site would do, worked out on local copies of its state."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from stitch_core.base.units import day_of
from stitch_core.graph import GraphStage
from stitch_core.match import MatchStage
from stitch_core.messages import Adopt, Event, Feed, Message
from stitch_core.model.model import LOGINS_ONLY, Model
from stitch_core.profile import ProfileStage
from stitch_core.settings import Settings
from streams.kafka.cluster import Cluster
from streams.storage.changelogs import load_tables


class Losses(NamedTuple):
    """How many visitors would lose data under shorter settings, as of the site's present day."""

    erased: int  # their last click is older than the retention
    losing_evidence: int  # they have clicks that count now, and would be outside the window


async def losses_under(cluster: Cluster, settings: Settings) -> Losses:
    # The graph's day is read first. It is never ahead of the profiles', so unchanged settings lose nothing.
    graph = GraphStage(LOGINS_ONLY, settings, epoch="").tables
    await load_tables(cluster, "graph", 0, graph)
    clocks, visitors = graph["clocks"], graph["visitors"]
    day = min(clocks.rows["day"][clocks.slots()].tolist(), default=0)
    erased = int((day_of(visitors.rows["last_us"][visitors.slots()]) < day - settings.retention_days).sum())
    losing_evidence = 0
    for partition in range(cluster.sizes[cluster.topics.changelog("profile")]):
        profile = ProfileStage(settings).tables
        await load_tables(cluster, "profile", partition, profile)
        visitors = profile["visitors"]
        losing_evidence += int((visitors.rows["oldest_day"][visitors.slots()] < day - settings.window_days).sum())
    return Losses(erased, losing_evidence)


async def events_under(
    cluster: Cluster, model: Model, settings: Settings, functions: Mapping[str, Callable[..., Any]]
) -> list[Event]:
    """Return the events that the feed would publish if this model were rolled out now."""
    partitions = cluster.sizes[cluster.topics.changelog("match")]
    rescored: list[Message] = []
    for partition in range(partitions):
        match = MatchStage(LOGINS_ONLY, partition, partitions, functions)
        await load_tables(cluster, "match", partition, match.tables)
        rescored += await asyncio.to_thread(_first_step, match, [Adopt(model.encode().decode())])
    graph = GraphStage(LOGINS_ONLY, settings, "", partitions)
    await load_tables(cluster, "graph", 0, graph.tables)
    outputs = await asyncio.to_thread(_first_step, graph, rescored)
    return [event for output in outputs if isinstance(output, Feed) for event in output.events]


def _first_step(stage: MatchStage | GraphStage, messages: list[Message]) -> list[Message]:
    stage.restore()
    return stage.step(messages)
