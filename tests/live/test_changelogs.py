"""Local copies of a changelog, and its conversion from format 1, on a real broker."""

import asyncio
from contextlib import asynccontextmanager

import numpy as np
import pytest
from aiokafka import AIOKafkaProducer

from stitch_core.base.arrays import Ragged
from stitch_core.errors import StitchError
from stitch_core.graph import GraphStage
from stitch_core.model.model import LOGINS_ONLY
from stitch_core.settings import Settings
from stitch_core.state.disk_table import LAST_KEY, DiskTable
from stitch_core.state.table import Table
from streams.formats import wire
from streams.kafka.cluster import Cluster
from streams.kafka.reader import Reader
from streams.kafka.writer import Records, open_producer, send
from streams.storage import segments
from streams.storage.checkpoint import CHECKPOINT
from streams.storage.follower import Follower
from streams.storage.snapshots import snapshot
from streams.worker.task import ChunkResult, Task
from tests.live import counting
from tests.live.counting import STAGE
from tests.live.desk import latest
from tests.live.processes import read_all, run, until
from tests.live.test_commit import CrashError
from tests.live.test_migration import RELEASED
from tests.support.disks import everything
from tests.support.released import released_patches
from tests.support.stages import plain


class Numbers:
    """A set of numbers on disk, and their count in memory."""

    def __init__(self):
        self.numbers, self.count = DiskTable([], item=np.uint64), Table([("count", "i8")])
        self.tables = {"numbers": self.numbers, "count": self.count}

    def change(self, added=(), removed=()):
        self.numbers.fetch(np.array([*added, *removed], np.uint64))
        self.numbers.claim(np.array(added, np.uint64))
        self.numbers.remove(self.numbers.find(np.array(removed, np.uint64)))
        slot, _ = self.count.claim(np.array([0]))
        self.count.rows["count"][slot] += len(added) - len(removed)
        self.count.touch(slot)

    def all(self):
        return self.numbers.scan(0, LAST_KEY, 10**6).tolist()


@asynccontextmanager
async def writing(cluster, folder):
    async with Task.take_over(cluster, STAGE, 0, folder) as task:
        task.load((own := Numbers()).tables)

        async def commit(**changes):
            own.change(**changes)
            await task.commit(ChunkResult(0, 0))

        own.commit = commit
        yield own


def on_cluster(kafka, scenario):
    async def connected():
        async with Cluster.connect(kafka) as cluster:
            await counting.create_topics(cluster)
            return await scenario(cluster)

    return run(connected())


def test_a_task_that_has_its_folder_reads_only_the_tail_and_loads_no_disk_table(kafka, tmp_path, monkeypatch):
    read, original = [], Reader.read

    async def counted(reader):
        read.extend(records := await original(reader))
        return records

    async def scenario(cluster):
        async with writing(cluster, tmp_path / "first") as own:
            await own.commit(added=range(5000))
            await own.commit(removed=range(1000))
        async with writing(cluster, tmp_path / "second") as own:
            await own.commit(added=[7], removed=range(1010, 5000))
        monkeypatch.setattr(Reader, "read", counted)
        async with writing(cluster, tmp_path / "first") as own:
            return len(own.numbers), own.all()

    assert on_cluster(kafka, scenario) == (0, [7, *range(1000, 1010)])
    assert len(read) == 1 + 3991 + 2  # its own last checkpoint, the numbers, and the count and checkpoint after them


def test_a_row_larger_than_a_kafka_record_comes_back_from_the_changelog(kafka, tmp_path):
    items = np.random.default_rng(0).integers(0, 2**63, 400_000).astype(np.uint64)

    async def scenario(cluster):
        async with writing(cluster, tmp_path / "first") as own:
            own.change(added=[1])
            own.numbers.items.set(own.numbers.slots(), Ragged(np.array([0, len(items)]), items))
            await own.commit()
        async with writing(cluster, tmp_path / "second") as own:
            return everything(own.numbers).items.items

    assert np.array_equal(on_cluster(kafka, scenario), items)


def test_a_follower_sees_whole_commits_only_and_goes_on_after_a_restart(kafka, tmp_path, monkeypatch):
    monkeypatch.setattr("streams.kafka.reader.CHUNK_RECORDS", 70)

    async def sizes_until(copy, last):
        seen = set()
        while (last, last) not in seen:
            seen.add((len(copy.all()), int(copy.count.rows["count"].sum())))
            await asyncio.sleep(0)
        return seen

    @asynccontextmanager
    async def following(cluster):
        follower = Follower(cluster, STAGE, Numbers, lambda copy, _: len(copy.count) > 0)
        running = asyncio.create_task(follower.run(tmp_path / "copy", 3600))
        yield follower
        running.cancel()
        await asyncio.wait([running])

    async def scenario(cluster):
        async with writing(cluster, tmp_path) as own:
            async with following(cluster) as follower:
                await own.commit(added=range(100))
                await until(lambda: follower.current)
                watching = asyncio.create_task(sizes_until(follower.current, 700))
                for start in range(100, 1000, 300):
                    await own.commit(added=range(start, start + 300), removed=range(start - 100, start))
                assert await watching <= {(size, size) for size in (100, 300, 500, 700)}
            await own.commit(removed=range(100, 300))
            async with following(cluster) as follower:
                await until(lambda: follower.current)
                assert follower.current.all() == own.all()

    on_cluster(kafka, scenario)


def graph_tables():
    return GraphStage(LOGINS_ONLY, Settings(), "new").tables


def content(tables):
    return {name: plain(everything(table)) for name, table in tables.items()}


async def restore_released_graph(cluster):
    """Returns what its tables hold."""
    await cluster.ensure(cluster.topics.of_stage("graph", 1))
    stored = RELEASED["changelogs"]["graph"]
    checkpoint = b"\1" + wire.pack({"lineage": "old", "offset": 7, "fragments": (0, len(stored))})[1:]
    keys = [*map(segments.key_of, range(len(stored))), CHECKPOINT]
    async with open_producer(cluster.servers) as producer:
        await send(producer, [Records(cluster.topics.changelog("graph"), 0, keys, [*stored, checkpoint])])
    return {name: plain(patch) for name, patch in released_patches("graph", stored, graph_tables()).items()}


def test_a_conversion_that_crashes_after_any_of_its_commits_loses_nothing(kafka, tmp_path, monkeypatch):
    """Each owner gets one commit further than the last, and a reader looks at what each has left."""
    monkeypatch.setattr(segments, "COMMIT_BYTES", 20_000)
    begin = AIOKafkaProducer.begin_transaction

    async def take_over(cluster, commits):
        left = iter(range(commits))

        async def limited(producer):
            if next(left, None) is None:
                raise CrashError
            await begin(producer)

        monkeypatch.setattr(AIOKafkaProducer, "begin_transaction", limited)
        try:
            async with Task.take_over(cluster, "graph", 0, tmp_path / str(commits % 2)) as task:
                task.load(tables := graph_tables())
                return task.checkpoint, content(tables)
        except CrashError:
            return None

    async def scenario(cluster):
        expected, commits = await restore_released_graph(cluster), 0
        while not (converted := await take_over(cluster, commits := commits + 1)):
            async with snapshot(cluster, "graph", 0, tables := graph_tables()):
                assert content(tables) == expected
        checkpoint, found = converted
        assert (checkpoint.lineage, checkpoint.offset, checkpoint.has_segments, found) == ("old", 7, False, expected)
        assert commits > 5
        return latest(await read_all(cluster, cluster.topics.changelog("graph")))

    assert not [key for key in on_cluster(kafka, scenario) if key.startswith(b"s")]


def test_a_changelog_that_has_lost_a_segment_is_refused(kafka, tmp_path):
    async def scenario(cluster):
        await restore_released_graph(cluster)
        async with open_producer(cluster.servers) as producer:
            await send(producer, [Records(cluster.topics.changelog("graph"), 0, [segments.key_of(0)], [None])])
        with pytest.raises(StitchError, match="has lost records"):
            async with Task.take_over(cluster, "graph", 0, tmp_path):
                pass

    on_cluster(kafka, scenario)
