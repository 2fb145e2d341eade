"""`stitch worker`, `publish` and `tail`, as a user meets them."""

import json
import socket

import pytest

from streams.cli.main import main
from streams.kafka.cluster import Cluster
from streams.kafka.options import WorkerOptions
from streams.kafka.writer import open_producer, send, unkeyed
from tests.live.processes import flags, read_all, run, until


def click(day, visitor):
    return json.dumps({"timestamp": f"2024-03-{day:02}T10:00:00Z", "visitor_id": visitor})


def test_a_sites_first_worker_must_be_told_its_model(kafka, capsys, monkeypatch):
    monkeypatch.delenv("STITCH_MODEL", raising=False)
    assert main(["worker", *flags(kafka)]) == 2
    assert "--model is not set" in capsys.readouterr().err


@pytest.mark.parametrize("command", [["worker", "--model", "logins-only"], ["publish", __file__], ["tail"]])
def test_an_unreachable_broker_is_named(command, capsys):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        assert main([*command, "--broker", address]) == 2
    assert f"no Kafka broker answers at {address}" in capsys.readouterr().err


def test_publish_orders_by_day_and_accounts_for_every_record(kafka, tmp_path, capsys):
    lines = [click(3, "c"), click(1, "a"), "not json", click(2, "b"), click(1, "x" * 1_100_000), click(1, "d")]
    (tmp_path / "log.jsonl").write_text("\n".join(lines))
    assert main(["publish", str(tmp_path / "log.jsonl"), *flags(kafka)]) == 0
    printed = capsys.readouterr()
    assert "Published 5 records" in printed.out
    assert f"{kafka.prefix}.rejected" in printed.err

    async def read():
        async with Cluster.connect(kafka) as cluster:
            return [await read_all(cluster, topic.name) for topic in (cluster.topics.clicks, cluster.topics.rejected)]

    clicks, (rejected,) = run(read())
    shares = [[record.value.decode() for record in clicks if record.partition == at] for at in (0, 1)]
    assert shares == [["not json", click(2, "b")], [click(1, "a"), click(1, "d"), click(3, "c")]]
    assert json.loads(rejected.value)["truncated"]


def test_tail_prints_only_what_was_committed(kafka, capfd):
    assert main(["tail", "--to-end", *flags(kafka)]) == 2
    assert "Start `stitch worker` first" in capfd.readouterr().err

    async def write():
        async with Cluster.connect(kafka) as cluster, open_producer(cluster.servers, kafka.prefix) as producer:
            await cluster.ensure([cluster.topics.merges])
            for seq, end in enumerate([producer.commit_transaction, producer.abort_transaction] * 2):
                await producer.begin_transaction()
                await send(producer, [unkeyed(cluster.topics.merges.name, 0, [b"%d" % seq])])
                await end()

    run(write())
    assert main(["tail", "--to-end", *flags(kafka)]) == 0
    assert capfd.readouterr().out == "0\n2\n"


def test_a_worker_refuses_another_number_of_partitions(kafka, capsys):
    async def create():
        async with Cluster.connect(kafka) as cluster:
            await cluster.ensure(cluster.topics.of_worker(WorkerOptions(profile_partitions=3)))

    run(create())
    assert main(["worker", "--model", "logins-only", *flags(kafka)]) == 2
    assert "profile.input has 3 partitions" in capsys.readouterr().err


def test_a_worker_keeps_its_folder_to_itself_and_stops_on_sigterm(kafka, processes, tmp_path, capsys):
    command = ["worker", "--model", "logins-only", "--state-dir", str(tmp_path / "state"), *flags(kafka)]
    worker = processes.start("streams", *command)
    run(processes.alive_during(until(lambda: "graph-0 starts" in processes.log(worker))))
    assert main(command) == 2
    assert "its own --state-dir" in capsys.readouterr().err
    worker.terminate()
    assert worker.wait(120) == 0
    assert "graph-0 is released" in processes.log(worker)
