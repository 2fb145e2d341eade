"""Topics that a site already has, and logs of other sources on their way to one."""

import json
from dataclasses import replace

import pytest

from streams.cli.main import main
from streams.kafka.cluster import Cluster
from streams.kafka.topics import STAGES, Topic
from streams.kafka.writer import open_producer
from tests.live.processes import flags, read_all, run, until
from tests.support import results
from tests.support.sources import encoded, segment, snowplow_tsv

HOUR_MS, START_MS = 3_600_000, 1_709_251_200_000  # 2024-03-01
LOGINS = {"laptop": "ann", "phone": "ann", "tablet": "bob"}
CLICKS = [{"timestamp": "2024-03-01T10:00:00Z", "visitor_id": one, "user_id": user} for one, user in LOGINS.items()]
RECORDS = {
    "snowplow": [*map(snowplow_tsv, CLICKS), snowplow_tsv(CLICKS[0])[:-1]],
    "segment": [segment(CLICKS[0]), {"batch": [*map(segment, CLICKS[1:]), {"anonymousId": "timeless"}]}],
}


async def produce(kafka, records):
    """One record an hour, by Kafka's time, on a topic of two partitions."""
    topic = f"{kafka.prefix}-events"
    async with Cluster.connect(kafka) as cluster, open_producer(cluster.servers) as producer:
        await cluster.ensure([Topic(topic, 2, {"retention.ms": "-1"})])
        for at, record in enumerate(records):
            await producer.send_and_wait(topic, encoded(record), partition=at % 2, timestamp_ms=START_MS + at * HOUR_MS)
    return topic


@pytest.mark.parametrize("source", RECORDS)
def test_a_worker_reads_a_sites_own_topic(kafka, processes, tmp_path, source):
    topic = run(produce(kafka, RECORDS[source]))
    own = ["--input-topic", topic, "--profile-partitions", 1, "--state-dir", tmp_path / "state"]
    worker = processes.start("streams", "worker", "--model", "logins-only", *flags(kafka), *own)

    async def outputs():
        await until(lambda: "graph-0 starts" in processes.log(worker))
        async with Cluster.connect(replace(kafka, input_topic=topic)) as cluster:
            await cluster.catch_up(STAGES)
            return [await read_all(cluster, one.name) for one in (cluster.topics.identities, cluster.topics.rejected)]

    identities, (rejected,) = run(processes.alive_during(outputs()))
    rows = {record.key.decode(): json.loads(record.value) for record in identities}
    assert {visitor: row["user_id"] for visitor, row in rows.items()} == LOGINS
    assert rows["laptop"]["identity_id"] == rows["phone"]["identity_id"] != rows["tablet"]["identity_id"]
    assert json.loads(rejected.value)["place"].startswith(f"{topic}:1:")


def test_a_replay_reads_a_topic_between_two_times(kafka, tmp_path, capsys):
    topic = run(produce(kafka, RECORDS["snowplow"]))

    def replay(log, *span):
        return main(["replay", log, "--out", str(tmp_path), "--model", "logins-only", *flags(kafka), *span])

    assert replay(f"kafka:{topic}") == 0
    assert (results.checked_table(tmp_path).keys(), results.summary(tmp_path)["rejected"]) == (LOGINS.keys(), 1)
    assert replay(f"kafka:{topic}", "--since", "2024-03-01T01:00", "--until", "2024-03-01T03:00+01:00") == 0
    assert list(results.checked_table(tmp_path)) == ["phone"]
    assert replay(f"kafka:{topic}", "--since", "1d") == replay("kafka:absent") == 2
    assert "the input is empty" in (said := capsys.readouterr().err) and "no topic 'absent'" in said


def test_publish_converts_what_a_worker_could_not_read_alone(kafka, tmp_path):
    (log := tmp_path / "log.csv").write_text("Time;Cookie;Card\n01.03.2024 10:00;a;1234\nsoon;b;5678\n")
    assert main(["publish", str(log), "--map", "timestamp=time,visitor_id=cookie", *flags(kafka)]) == 0

    async def read():
        async with Cluster.connect(kafka) as cluster:
            return [await read_all(cluster, topic.name) for topic in (cluster.topics.clicks, cluster.topics.rejected)]

    (sent,), (rejected,) = ([json.loads(record.value) for record in records] for records in run(read()))
    assert sent == {"timestamp": "2024-03-01T10:00:00.000000Z", "visitor_id": "a", "stitch_converted": True}
    assert (rejected["place"], rejected["reason"]) == (f"{log}:3", "unusable timestamp")


def test_a_worker_does_not_create_a_misspelled_input(kafka, capsys):
    assert main(["worker", "--model", "logins-only", "--input-topic", "evnets", *flags(kafka)]) == 2
    assert "has no such topic" in capsys.readouterr().err
