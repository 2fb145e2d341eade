"""The commit protocol, on a real broker."""

import asyncio
import signal
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import numpy as np
import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, ProducerFenced

from stitch_core.messages import Owed
from streams.formats.fragments import FRAGMENT_BYTES
from streams.kafka.cluster import Cluster
from streams.kafka.writer import open_producer, send, unkeyed
from streams.storage.store import Store
from streams.worker.stage_loop import run_stage
from streams.worker.task import ChunkResult, Task
from tests.live import counting
from tests.live.counting import STAGE, CountingStage
from tests.live.processes import EAGER_COMPACTION, read_all, run, until


class CrashError(Exception):
    pass


@asynccontextmanager
async def owner(cluster, folder):
    async with Task.take_over(cluster, STAGE, 0, folder) as task:
        stage = CountingStage()
        task.load(stage.tables)
        yield task, stage


async def count(task, stage, keys):
    offset = task.checkpoint.offset + 1
    await task.commit(ChunkResult(offset, offset, counting.route(task, stage.step([counting.message(keys)]))))


async def totals(cluster):
    return [int(record.value.split()[1]) for record in await read_all(cluster, cluster.topics.merges.name)]


async def count_input(cluster, folder):
    """Run the stage until it has committed all of its input."""
    ended = asyncio.Event()
    async with Task.take_over(cluster, STAGE, 0, folder) as task, asyncio.TaskGroup() as group:
        group.create_task(counting.run_counting(task, ended))
        await cluster.catch_up([STAGE])
        ended.set()


def crash(*_):
    raise CrashError


@pytest.mark.parametrize(
    ("victim", "step", "committed"),
    [
        (AIOKafkaProducer, "begin_transaction", False),
        (AIOKafkaProducer, "send_offsets_to_transaction", False),
        (AIOKafkaProducer, "commit_transaction", False),
        (Store, "write_committed", True),
    ],
)
def test_a_crash_at_any_step_keeps_all_of_a_commit_or_none(kafka, tmp_path, monkeypatch, victim, step, committed):
    async def scenario():
        async with Cluster.connect(kafka) as cluster:
            await counting.create_topics(cluster)
            async with owner(cluster, tmp_path) as (task, stage):
                await count(task, stage, [1, 2])
                with monkeypatch.context() as patch, pytest.raises(CrashError):
                    patch.setattr(victim, step, crash)
                    await count(task, stage, [2, 3, 4])
            async with owner(cluster, tmp_path) as (task, stage):
                progress = (await cluster.progress([task.input]))[task.input]
                return task.checkpoint.offset, progress.offset, stage.total, await totals(cluster)

    assert run(scenario()) == ((2, 2, 5, [2, 5]) if committed else (1, 1, 2, [2]))


class OwingStage(CountingStage):
    """Starts with two steps of work that holds its input."""

    owed = Owed(2, holds_input=True)

    def step(self, messages):
        self.owed = self.owed._replace(work=max(self.owed.work - 1, 0))
        return super().step(messages)


def test_work_that_holds_the_input_is_done_after_a_restart_in_the_middle_of_a_message(kafka, tmp_path):
    keys = np.random.default_rng(0).integers(0, 2**63, FRAGMENT_BYTES // 6)

    async def scenario():
        async with Cluster.connect(kafka) as cluster, open_producer(cluster.servers) as producer:
            await counting.create_topics(cluster)
            records, ended = counting.records(cluster, 0, keys), asyncio.Event()
            assert len(records.values) == 2
            await send(producer, [records])
            async with owner(cluster, tmp_path) as (task, _):
                await task.commit(ChunkResult(offset=1, resume_offset=0))
            async with Task.take_over(cluster, STAGE, 0, tmp_path) as task, asyncio.TaskGroup() as group:
                group.create_task(run_stage(task, ended, OwingStage, counting.route))
                await cluster.catch_up([STAGE])
                ended.set()
            return await totals(cluster)

    assert run(scenario()) == [0, 0, len(keys)]


def test_an_owner_that_wakes_after_a_takeover_can_write_nothing(kafka, tmp_path):
    async def scenario():
        async with Cluster.connect(kafka) as cluster:
            await counting.create_topics(cluster)
            async with owner(cluster, tmp_path / "old") as old:
                await count(*old, [1])
                async with owner(cluster, tmp_path / "new") as new:
                    with pytest.raises(KafkaError):
                        await count(*old, [7, 8, 9])
                    await count(*new, [2])
            async with owner(cluster, tmp_path / "old") as (_, stage):
                return stage.total, await totals(cluster)

    assert run(scenario()) == (2, [1, 2])


@pytest.mark.parametrize("call", ["begin_transaction", "commit_transaction", "send"])
def test_a_fenced_producer_says_so_at_any_later_call(kafka, call):
    """A worker starts its task again after a KafkaError, but would end on any other."""

    async def scenario():
        async with Cluster.connect(kafka) as cluster:
            await cluster.ensure([cluster.topics.merges])
            outputs = [unkeyed(cluster.topics.merges.name, 0, [b"1"])]
            with pytest.raises(ProducerFenced):
                async with open_producer(cluster.servers, kafka.prefix) as old:
                    await old.begin_transaction()
                    async with open_producer(cluster.servers, kafka.prefix):
                        with suppress(ProducerFenced):
                            await send(old, outputs)
                    await until(old._txn_manager.is_fatal_error)
                    await (send(old, outputs) if call == "send" else getattr(old, call)())

    run(scenario())


def test_a_refused_output_commits_nothing(kafka, tmp_path):
    async def scenario():
        async with Cluster.connect(kafka) as cluster:
            await counting.create_topics(cluster)
            too_large = unkeyed(cluster.topics.merges.name, 0, [np.random.default_rng(0).bytes(3_000_000)])
            async with owner(cluster, tmp_path) as (task, stage):
                stage.step([counting.message([1])])
                with pytest.raises(KafkaError):
                    await task.commit(ChunkResult(1, 1, [too_large]))
            async with owner(cluster, tmp_path) as (task, stage):
                return task.checkpoint.offset, stage.total

    assert run(scenario()) == (0, 0)


def test_a_large_message_counts_once_across_another_sender_and_a_restart(kafka, tmp_path):
    keys = np.random.default_rng(0).integers(0, 2**63, 400_000)

    async def scenario():
        async with Cluster.connect(kafka) as cluster, open_producer(cluster.servers) as producer:
            await counting.create_topics(cluster)
            first, second = (counting.records(cluster, 0, keys, sender) for sender in (b"first", b"second"))
            assert len(first.values) > 3

            def part(whole, some):
                return whole._replace(keys=whole.keys[some], values=whole.values[some])

            # The second message starts before the first ends, and is still open at the restart.
            head, rest = slice(1), slice(1, None)
            await send(producer, [part(first, head), part(second, head), part(first, rest)])
            await send(producer, [counting.records(cluster, 0, [5], b"third")])
            await count_input(cluster, tmp_path / "before")
            await send(producer, [part(second, rest)])
            await count_input(cluster, tmp_path / "after")
            return (await totals(cluster))[-2:]

    assert run(scenario()) == [400_001, 800_001]


def test_state_comes_back_from_a_compacted_changelog(kafka, tmp_path, monkeypatch):
    """Its log has had commits, aborts and tombstones, and the cleaner has been over all of them."""

    async def scenario():
        async with Cluster.connect(kafka) as cluster:
            source, changelog = cluster.topics.of_stage(STAGE, 1)
            await cluster.ensure([source, replace(changelog, config=EAGER_COMPACTION), cluster.topics.merges])
            async with owner(cluster, tmp_path / "stale") as (task, stage):
                await count(task, stage, range(300))
                with monkeypatch.context() as patch, pytest.raises(CrashError):
                    patch.setattr(AIOKafkaProducer, "commit_transaction", crash)
                    await count(task, stage, [1000])
            async with owner(cluster, tmp_path / "busy") as (task, stage):
                stage.table.remove(stage.table.find(np.arange(100, 300)))
                written = await read_all(cluster, changelog.name)
                for _ in range(40):
                    await count(task, stage, range(100))

                async def is_cleaned():
                    await task.commit(ChunkResult(task.checkpoint.offset, task.checkpoint.offset))
                    left = await read_all(cluster, changelog.name)
                    return all(record.value is not None for record in left) and left[0].offset > written[0].offset

                assert task.checkpoint.tombstones == 200
                await until(is_cleaned)
            restored = []
            for folder in ("stale", "busy", "empty"):
                async with owner(cluster, tmp_path / folder) as (_, stage):
                    restored.append((len(stage.table), stage.total))
            return restored

    assert run(scenario()) == [(100, 4100)] * 3


def test_a_folder_from_deleted_topics_is_not_trusted(kafka, tmp_path):
    async def life(cluster, folder, keys, commits):
        await counting.create_topics(cluster)
        async with owner(cluster, folder) as (task, stage):
            for _ in range(commits):
                await count(task, stage, keys)

    async def scenario():
        async with Cluster.connect(replace(kafka, prefix=kafka.prefix + "-deleted")) as cluster:
            await life(cluster, tmp_path / "old", [1, 2, 3], commits=2)
        async with Cluster.connect(kafka) as cluster:
            await life(cluster, tmp_path / "new", [9], commits=5)
            async with owner(cluster, tmp_path / "old") as (_, stage):
                return len(stage.table), stage.total

    assert run(scenario()) == (1, 5)


def test_workers_that_join_die_and_freeze_count_each_message_once(kafka, processes, tmp_path):
    def start(name):
        return processes.start("tests.live.counting", kafka.broker, kafka.prefix, tmp_path / name)

    async def feed(cluster, sent, done):
        random = np.random.default_rng(0)
        async with open_producer(cluster.servers) as producer:
            while not done.is_set():
                await send(producer, [counting.records(cluster, at, random.integers(0, 5000, 100)) for at in (0, 1)])
                sent.append(100)
                await asyncio.sleep(0.01)

    async def upset(cluster):
        async def takes(worker, times):
            await until(lambda: processes.log(worker).count("starts at") >= times)
            await cluster.catch_up([STAGE])

        first = start("first")
        await takes(first, 2)
        second = start("second")
        await takes(second, 1)
        second.send_signal(signal.SIGSTOP)
        await takes(first, 3)
        second.send_signal(signal.SIGCONT)
        await takes(second, 2)
        processes.kill(first)
        await cluster.catch_up([STAGE])

    async def scenario():
        async with Cluster.connect(kafka) as cluster:
            await counting.create_topics(cluster, partitions=2)
            sent, done = [], asyncio.Event()
            feeding = asyncio.create_task(feed(cluster, sent, done))
            await processes.alive_during(upset(cluster))
            done.set()
            await feeding
            await processes.alive_during(cluster.catch_up([STAGE]))
            return sum(sent), [record.value.split() for record in await read_all(cluster, cluster.topics.merges.name)]

    sent, answers = run(scenario())
    for name in (b"count-0", b"count-1"):
        sums = [int(total) for task, total in answers if task == name]
        assert sums == sorted(set(sums))
        assert sums[-1] == sent
