"""A worker's own copy of the graph, which follows the graph's changelog.

So every worker can answer, wherever the graph runs, and only with what was committed.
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
from streams.storage.changelogs import GapError, Unread
from streams.storage.segments import patches_in, with_erasures

_RETRY_PAUSE_S = 3
_LAYOUTS = with_erasures(GraphStage(LOGINS_ONLY, Settings(), epoch="").tables)


class Replica:
    def __init__(self, cluster: Cluster) -> None:
        self.view: GraphView | None = None
        self._servers, self._changelog = cluster.servers, TopicPartition(cluster.topics.changelog("graph"), 0)

    async def follow(self) -> None:
        """Runs until it is cancelled. While Kafka is away, the last view stays."""
        while True:
            with suppress(KafkaError, TimeoutError, GapError):
                await self._follow_from_start()
            await asyncio.sleep(_RETRY_PAUSE_S)

    async def _follow_from_start(self) -> None:
        unread = Unread()
        async with Reader.open(self._servers, self._changelog, may_skip=True) as reader:
            while not unread.live or reader.has_backlog:
                unread.add(await reader.read())
            view = GraphView()
            await asyncio.to_thread(_warm, view, unread.take(unread.live.start))
            self.view = view
            while True:
                loaded = unread.live.stop
                unread.add(await reader.read())
                load_fragments(view, unread.take(loaded))


def load_fragments(view: GraphView, fragments: list[bytes]) -> None:
    for patches in patches_in(fragments, _LAYOUTS):
        view.load(patches)


def _warm(view: GraphView, fragments: list[bytes]) -> None:
    load_fragments(view, fragments)
    view.warm_up()
