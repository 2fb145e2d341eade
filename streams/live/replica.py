"""A worker's own copy of the graph, which follows the graph's changelog.

So every worker can answer, wherever the graph runs, and only with what was committed.
"""

import asyncio
from contextlib import suppress

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from stitch_core.graph import GraphStage
from stitch_core.graph.view import GraphView
from stitch_core.model import LOGINS_ONLY
from stitch_core.settings import Settings
from streams.live import wire
from streams.live.cluster import Cluster
from streams.live.reader import Reader
from streams.live.segments import key_of, patches_in, with_erasures
from streams.live.store import CHECKPOINT, Checkpoint

_RETRY_PAUSE_S = 3
_LAYOUTS = with_erasures(GraphStage(LOGINS_ONLY, Settings(), epoch="").tables)


class _GapError(Exception):
    """Compaction removed a segment before this copy had read it."""


class Replica:
    def __init__(self, cluster: Cluster) -> None:
        self.view: GraphView | None = None
        self._servers, self._changelog = cluster.servers, TopicPartition(cluster.topics.changelog("graph"), 0)

    async def follow(self) -> None:
        """Runs until it is cancelled. While Kafka is away, the last view stays."""
        while True:
            with suppress(KafkaError, TimeoutError, _GapError):
                await self._follow_from_start()
            await asyncio.sleep(_RETRY_PAUSE_S)

    async def _follow_from_start(self) -> None:
        unread = _Unread()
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


class _Unread:
    def __init__(self) -> None:
        self.live = range(0)  # as of the last checkpoint, which ends each commit
        self._fragments: dict[bytes, bytes] = {}

    def add(self, records: list[ConsumerRecord]) -> None:
        for record in records:
            if record.key == CHECKPOINT:
                self.live = range(*wire.unpack(record.value, Checkpoint).fragments)
            elif record.value is not None:
                self._fragments[record.key] = record.value

    def take(self, first: int) -> list[bytes]:
        """The fragments of whole commits, from this number on."""
        try:
            taken = [self._fragments[key_of(number)] for number in range(first, self.live.stop)]
        except KeyError:
            raise _GapError from None
        self._fragments = {key: value for key, value in self._fragments.items() if key >= key_of(self.live.stop)}
        return taken


def load_fragments(view: GraphView, fragments: list[bytes]) -> None:
    for patches in patches_in(fragments, _LAYOUTS):
        view.load(patches)


def _warm(view: GraphView, fragments: list[bytes]) -> None:
    load_fragments(view, fragments)
    view.warm_up()
