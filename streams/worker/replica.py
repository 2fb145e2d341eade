"""A worker's read-only copy of the graph, built by following the graph's changelog.

With it every worker can answer lookups, wherever the graph task runs, and only from committed state.
"""

import asyncio
from contextlib import suppress

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from stitch_core.graph import GraphStage
from stitch_core.graph.view import GraphView
from stitch_core.model.model import LOGINS_ONLY
from stitch_core.settings import Settings
from streams.kafka.cluster import Cluster
from streams.kafka.reader import Reader
from streams.storage.changelogs import ChangelogBuffer, GapError
from streams.storage.segments import patches_in, with_erasures

_RETRY_PAUSE_S = 3
_LAYOUTS = with_erasures(GraphStage(LOGINS_ONLY, Settings(), epoch="").tables)


class GraphReplica:
    def __init__(self, cluster: Cluster) -> None:
        self.view: GraphView | None = None
        self._servers, self._changelog = cluster.servers, TopicPartition(cluster.topics.changelog("graph"), 0)

    async def follow(self) -> None:
        """Keep `view` current, until cancelled. While Kafka is unreachable, the last view stays in use."""
        while True:
            with suppress(KafkaError, TimeoutError, GapError):
                await self._follow_from_start()
            await asyncio.sleep(_RETRY_PAUSE_S)

    async def _follow_from_start(self) -> None:
        buffer = ChangelogBuffer()
        async with Reader.open(self._servers, self._changelog, may_skip=True) as reader:
            while not buffer.live or reader.has_backlog:
                buffer.add(await reader.read())
            view = GraphView()
            await asyncio.to_thread(_warm, view, buffer.take(buffer.live.start))
            self.view = view
            while True:
                loaded = buffer.live.stop
                buffer.add(await reader.read())
                load_fragments(view, buffer.take(loaded))


def load_fragments(view: GraphView, fragments: list[bytes]) -> None:
    for patches in patches_in(fragments, _LAYOUTS):
        view.load(patches)
    if fragments and not view.is_ready:
        view.index_format_1()


def _warm(view: GraphView, fragments: list[bytes]) -> None:
    load_fragments(view, fragments)
    view.warm_up()
