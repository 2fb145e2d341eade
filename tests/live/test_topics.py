"""What a worker makes of a cluster's topics, and what it refuses."""

from dataclasses import replace

import msgspec
import pytest

from streams.cli.main import main
from streams.formats import wire
from streams.kafka.cluster import Cluster
from streams.kafka.options import WorkerOptions
from streams.kafka.writer import open_producer, send
from streams.models.files import load_model, save_model
from streams.worker.task import ChunkResult, Task
from tests.live import counting
from tests.live.processes import flags, read_all, run, worker_command

DAY_MS = 86_400_000


def create(kafka, choose):
    async def scenario():
        async with Cluster.connect(kafka) as cluster:
            await cluster.ensure(choose(cluster.topics))
            names = [name for name in cluster.sizes if name.startswith(kafka.prefix + ".")]
            return await cluster.settings(names) if names else {}

    return {name.removeprefix(kafka.prefix + "."): settings for name, settings in run(scenario()).items()}


def refusal(kafka, processes, *settings):
    """A worker's last words."""
    worker = processes.start(*worker_command(kafka, processes.folder / "state"), "--model", "logins-only", *settings)
    return run(processes.last_words(worker))


def test_topics_get_their_compaction_and_retention(kafka):
    topics = create(kafka, lambda topics: topics.of_worker(WorkerOptions()))
    kept = {name: (it["cleanup.policy"], int(it["retention.ms"]) // DAY_MS) for name, it in topics.items()}
    assert kept["clicks"] == kept["rejected"] == kept["graph.input"] == ("delete", 7)
    assert (kept["merges"], kept["visits"]) == (("delete", 30), ("compact,delete", 30))
    assert {policy for name, (policy, _) in kept.items() if name.endswith(("changelog", "identities"))} == {"compact"}


@pytest.mark.parametrize(
    ("topic", "advice"),
    [
        (lambda it: replace(it.identities, config={}), "--add-config cleanup.policy=compact"),
        (lambda it: replace(it.of_stage("graph", 1)[1], config={}), "graph.changelog has cleanup.policy=delete"),
        (lambda it: replace(it.merges, partitions=2), "The feed's order needs exactly one"),
    ],
)
def test_a_worker_refuses_a_topic_that_would_lose_records_or_their_order(kafka, topic, advice, capsys):
    create(kafka, lambda topics: [topic(topics)])
    assert main(["worker", "--model", "logins-only", *flags(kafka)]) == 2
    assert advice in capsys.readouterr().err


def test_a_worker_refuses_a_model_of_another_format(tmp_path, capsys):
    save_model(msgspec.structs.replace(load_model("logins-only"), format=99), tmp_path / "model")
    assert main(["worker", "--model", str(tmp_path / "model")]) == 2
    assert "has model format 99" in capsys.readouterr().err


@pytest.mark.parametrize("place", ["state", "messages"])
def test_a_worker_refuses_another_format_and_publishes_nothing(kafka, processes, tmp_path, monkeypatch, place):
    monkeypatch.setattr(wire, "FORMAT", 99)

    async def write():
        async with Cluster.connect(kafka) as cluster, open_producer(cluster.servers) as producer:
            await cluster.ensure(cluster.topics.of_worker(WorkerOptions()))
            if place == "state":
                async with Task.take_over(cluster, "graph", 0, tmp_path / "elsewhere") as task:
                    await task.commit(ChunkResult(0, 0))
            else:
                await send(producer, [counting.records(cluster, 0, [1])._replace(topic=cluster.topics.input("graph"))])

    async def read():
        async with Cluster.connect(kafka) as cluster:
            return await read_all(cluster, cluster.topics.merges.name)

    run(write())
    words = refusal(kafka, processes, "--stages", "graph")
    assert "hold format 99" in words
    assert "Run the release that wrote them" in words
    assert run(read()) == []
