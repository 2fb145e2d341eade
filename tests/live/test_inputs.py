"""Topics of clicks that are replaced, grow, or are given the same history twice."""

import asyncio
import json
import signal
from dataclasses import replace

import pytest
from aiokafka import AIOKafkaProducer

from stitch_core.errors import StitchError
from streams.kafka.cluster import Cluster
from streams.kafka.topics import Topic
from streams.site.publishing import publish
from streams.site.topic import read_site
from tests.live.answers import compacted
from tests.live.desk import at_desk, fetch
from tests.live.processes import read_all, run, until
from tests.support.clicks import click, lines, passers, write_log
from tests.support.sources import encoded, snowplow_tsv


def logins(name, count):
    return lines(click(f"{name}-{number}", user_id=f"{name}-account-{number}") for number in range(count))


async def has_logins(desk, name, count):
    async def does():
        rows = compacted(await read_all(desk.cluster, desk.cluster.topics.identities.name))
        return sum(visitor.startswith(name) for visitor in rows) == count

    await until(does)


async def delete(cluster, topic):
    await cluster._admin.delete_topics([topic.name])
    while topic.name in cluster.sizes:
        await cluster.refresh()


def test_no_click_is_skipped_when_the_input_is_replaced_or_grows(kafka, processes, capsys):
    async def fill_anew(desk, name, count):
        await desk.cluster.ensure([desk.cluster.topics.clicks])
        await desk.put(desk.cluster.topics.clicks.name, logins(name, count))

    async def scenario(desk):
        worker, topic = await desk.start("main", "logins-only"), desk.cluster.topics.clicks
        await fill_anew(desk, "first", 20)
        await has_logins(desk, "first", 20)

        worker.send_signal(signal.SIGSTOP)  # so that it never sees the topic gone, or shorter than its offset
        await delete(desk.cluster, topic)
        await fill_anew(desk, "longer", 40)
        worker.send_signal(signal.SIGCONT)
        await has_logins(desk, "longer", 40)

        await delete(desk.cluster, topic)
        await until(lambda: f"{topic.name} is gone" in fetch(worker, "/readyz")[1])
        await fill_anew(desk, "shorter", 5)
        await has_logins(desk, "shorter", 5)

        await desk.cluster.grow(topic.name, 3)
        await desk.put(topic.name, logins("added", 3), partition=2)
        await asyncio.wait_for(has_logins(desk, "added", 3), 120)

        await desk.stop(worker)
        await delete(desk.cluster, topic)
        await fill_anew(desk, "meanwhile", 30)
        await desk.start("main", "logins-only")
        await has_logins(desk, "meanwhile", 30)

    at_desk(scenario, kafka, processes, capsys)


def test_a_history_goes_beside_the_sites_own_topic_and_counts_once(kafka, processes, tmp_path, capsys):
    kafka = replace(kafka, input_topic=f"{kafka.prefix}-events")
    history = [click("laptop", user_id="ann"), *(record for day in range(6) for record in passers(day))]
    live = encoded(snowplow_tsv({"timestamp": "2026-01-10T10:00:00Z", "visitor_id": "phone", "user_id": "ann"}))
    own = ("--input-topic", kafka.input_topic)

    async def scenario(desk):
        await desk.cluster.ensure([Topic(kafka.input_topic, 1)])
        await desk.start("main", "logins-only", *own, "--format", "snowplow", "--window", "2d")
        for records, report in ((history[:-5], "Published 56 "), (history, "Skipped 56 "), (history, "Published 0 ")):
            assert report in (await desk.command("publish", write_log(tmp_path / "log.jsonl", records), *own))[1]
        await desk.put(kafka.input_topic, [live])
        rows = await desk.rows()
        assert rows["laptop"]["identity_id"] == rows["phone"]["identity_id"]
        assert [record.value for record in await read_all(desk.cluster, kafka.input_topic)] == [live]
        visits = compacted(await read_all(desk.cluster, desk.cluster.topics.visits.name))
        assert sum(visit["clicks"] for visit in visits.values()) == len(history) + 1
        assert "Published 61 " in (await desk.command("publish", tmp_path / "log.jsonl", "--again"))[1]

    at_desk(scenario, kafka, processes, capsys)


def test_the_input_topic_is_the_sites_until_a_command_changes_it(kafka, processes, capsys):
    first, second, ours = (kafka.prefix + ending for ending in ("-first", "-second", ".clicks"))

    async def scenario(desk):
        await desk.cluster.ensure([Topic(first, 1), Topic(second, 3)])
        worker = await desk.start("main", "logins-only", "--input-topic", first)
        await desk.put(first, logins("before", 5))
        await has_logins(desk, "before", 5)
        await desk.stop(worker)
        assert f"stitch settings --input-topic {second}" in await desk.refusal(
            "main", "logins-only", "--input-topic", second
        )
        await desk.start("main", "logins-only")
        await desk.put(first, logins("unset", 2))
        await has_logins(desk, "unset", 2)

        assert "no such topic" in (await desk.command("settings", "--input-topic", "absent", "--apply"))[1]
        for old, new in ((first, second), (second, ours)):
            assert (
                f"input-topic: {old} -> {new}" in (await desk.command("settings", "--input-topic", new, "--apply"))[1]
            )
            await desk.put(new, logins(new, 3))
            await has_logins(desk, new, 3)
        assert (await read_site(desk.cluster)).input_topic == ""

    at_desk(scenario, kafka, processes, capsys)


@pytest.mark.parametrize("interruption", [OSError, asyncio.CancelledError, TimeoutError])
def test_an_interrupted_publish_is_safe_to_run_again(kafka, monkeypatch, interruption):
    days, commit, commits = [lines(passers(day)) for day in range(4)], AIOKafkaProducer.commit_transaction, []

    async def fail_the_third(producer):
        commits.append(producer)
        if len(commits) == 3:
            raise interruption
        await commit(producer)

    async def scenario():
        async with Cluster.connect(kafka) as cluster:
            with pytest.raises((interruption, StitchError)):
                await publish(cluster, iter(days))
            done = await publish(cluster, iter(days))
            return done, [json.loads(record.value) for record in await read_all(cluster, cluster.topics.clicks.name)]

    monkeypatch.setattr(AIOKafkaProducer, "commit_transaction", fail_the_third)
    done, sent = run(scenario())
    assert (done.skipped, done.sent) == (20, 20)
    assert sorted(lines(sent)) == sorted(line for day in days for line in day)
