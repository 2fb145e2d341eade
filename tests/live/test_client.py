"""The client, on topics written by hand, and the examples in its page, on a worker's."""

import asyncio
import json
import re
import sqlite3
import subprocess
import sys
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from pathlib import Path

import pytest
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete

from streams.client import IdentityMap, StitchError, updates
from streams.kafka.cluster import Cluster
from streams.kafka.topics import STAGES
from streams.kafka.writer import by_key, open_producer, send, unkeyed
from streams.site.publishing import publish
from tests.live.processes import run, until, worker_command
from tests.support.clicks import click, lines

PAGE = Path(__file__).parents[2] / "docs" / "client.md"


class Graph:
    """Writes events and rows as the graph does, to an identities topic of two partitions."""

    def __init__(self, cluster, producer):
        self._cluster, self._producer = cluster, producer

    async def say(self, seq, visitors, identity, basis="login", *, epoch="one", commit=True, feed=True):
        row = {"identity_id": identity, "basis": basis, "user_id": None, "inferred_user_id": None, "confidence": 1}
        row |= {"epoch": epoch, "seq": seq}
        event = row | {"type": "merge" if identity else "erase", "reason": "login", "time": "2026-01-05T10:00:00Z"}
        event |= {"visitor_ids": list(visitors), "from_identity_id": None, "evidence": [], "model": "0"}
        topics, stored = self._cluster.topics, json.dumps(row).encode() if identity else None
        rows = by_key(topics.identities.name, 2, [visitor.encode() for visitor in visitors], [stored] * len(visitors))
        await self._producer.begin_transaction()
        await send(self._producer, [unkeyed(topics.merges.name, 0, [json.dumps(event).encode()] * feed), *rows])
        await (self._producer.commit_transaction() if commit else self._producer.abort_transaction())

    async def expire_feed(self):
        async with asyncio.timeout(60):
            admin = AIOKafkaAdminClient(**self._cluster.servers.arguments)
            await admin.start()
            await admin.delete_records(
                {self._cluster.partitions(self._cluster.topics.merges.name)[0]: RecordsToDelete(-1)}
            )
            await admin.close()


@asynccontextmanager
async def graph_of(kafka):
    async with Cluster.connect(kafka) as cluster, open_producer(cluster.servers, kafka.prefix) as producer:
        await cluster.ensure([cluster.topics.merges, replace(cluster.topics.identities, partitions=2)])
        yield Graph(cluster, producer)


async def caught_up(people, kafka):
    await people.follow(kafka, to_end=True)
    return {visitor: row.identity_id for visitor in "abcdef" if (row := people.get(visitor))}


def test_it_loads_the_table_and_then_follows_the_feed(kafka):
    async def scenario():
        async with graph_of(kafka) as graph, asyncio.TaskGroup() as group:
            await graph.say(1, "abc", "i1")
            await graph.expire_feed()
            await graph.say(2, "c", None)
            for _ in range(12):
                await graph.say(3, "f", "i9", commit=False)
            following = group.create_task((people := IdentityMap()).follow(kafka))
            await until(lambda: people.position)
            assert (people.members("i1"), len(people), people.position.seq) == ({"a", "b"}, 2, 2)
            await graph.say(3, "bd", "i2")
            await until(lambda: people.position.seq == 3)
            assert (people.members("i1"), people.members("i2")) == ({"a"}, {"b", "d"})
            following.cancel()

    run(scenario())


def test_it_resumes_where_it_stopped_and_ignores_repeats(kafka, tmp_path):
    async def scenario():
        async with graph_of(kafka) as graph:
            await graph.say(1, "ab", "i1")
            await caught_up(first := IdentityMap.load(tmp_path / "map"), kafka)
            first.save(tmp_path / "map")
            await graph.say(2, "b", "i2")
            await graph.say(1, "ab", "i1")
            second = IdentityMap.load(tmp_path / "map")
            later = [update async for update in updates(kafka, second.position, to_end=True)]
            assert [event.seq for update in later for event in update.events] == [2]
            assert not any(update.reset for update in later)
            assert await caught_up(second, kafka) == {"a": "i1", "b": "i2"}

    run(scenario())
    assert (tmp_path / "map").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("expired", [False, True])
def test_a_new_epoch_drops_the_old_rows(kafka, expired):
    async def scenario():
        async with graph_of(kafka) as graph:
            await graph.say(1, "ab", "i1")
            await caught_up(people := IdentityMap(), kafka)
            await graph.say(1, "bc", "i1", epoch="two")
            if expired:
                await graph.expire_feed()
            return await caught_up(people, kafka), await caught_up(IdentityMap(), kafka)

    assert run(scenario()) == ({"b": "i1", "c": "i1"},) * 2


def test_events_that_it_missed_make_it_load_the_table_again(kafka):
    async def scenario():
        async with graph_of(kafka) as graph:
            assert await caught_up(people := IdentityMap(), kafka) == {}
            await graph.say(1, "ab", "i1")
            assert await caught_up(people, kafka) == {"a": "i1", "b": "i1"}
            await graph.say(2, "a", None)
            await graph.expire_feed()
            assert await caught_up(people, kafka) == {"b": "i1"}
            await graph.say(3, "c", "i2")
            assert await caught_up(people, kafka) == {"b": "i1", "c": "i2"}
            await graph.say(4, "d", "i2", feed=False)
            await graph.say(5, "e", "i2")
            assert await caught_up(people, kafka) == {"b": "i1", "c": "i2", "d": "i2", "e": "i2"}

    run(scenario())


def test_it_can_keep_login_links_only(kafka, tmp_path):
    async def scenario():
        async with graph_of(kafka) as graph:
            await graph.say(1, "ab", "i1")
            await graph.say(2, "c", "i1", "inferred")
            await caught_up(everyone := IdentityMap(), kafka)
            everyone.save(tmp_path / "map")
            people = IdentityMap.load(tmp_path / "map", logins_only=True)
            assert await caught_up(people, kafka) == {"a": "i1", "b": "i1"}
            await graph.say(3, "d", "i1", "operator")
            await graph.say(4, "b", "i2", "shared")
            assert await caught_up(people, kafka) == {"a": "i1"}

    run(scenario())


def test_a_wrong_prefix_or_a_damaged_file_is_named(kafka, tmp_path):
    with pytest.raises(StitchError, match="check --prefix"):
        run(IdentityMap().follow(kafka))
    (tmp_path / "map").write_text("{")
    with pytest.raises(StitchError, match="Delete it"):
        IdentityMap.load(tmp_path / "map")


def test_it_loads_none_of_the_stages():
    code = "import sys, streams.client; print(*{'numba', 'numpy', 'polars', 'faust'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=PAGE.parents[1], text=True).strip() == ""


def test_the_examples_keep_a_sql_table_and_join_visits_to_it(kafka, processes, tmp_path, monkeypatch):
    page, examples, offsets = PAGE.read_text(), {}, {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), examples)
    (join,) = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    worker = processes.start(*worker_command(kafka, tmp_path / "state"), "--model", "logins-only")

    async def people_after(cluster, *records):
        await publish(cluster, iter([lines(records)]))
        await cluster.catch_up(STAGES)
        with closing(sqlite3.connect("shop.db")) as db:
            await examples["keep_identities"](db, kafka, to_end=True)
            await examples["copy_visits"](db, kafka, offsets)
            return [row[1:] for row in db.execute(join)], await examples["devices_of"](kafka, "phone")

    async def scenario():
        await until(lambda: "graph-0" in processes.held(worker))
        async with Cluster.connect(kafka) as cluster:
            first = [click("laptop", minute=600, user_id="u-1"), click("laptop", minute=650), click("phone")]
            assert await people_after(cluster, *first) == ([("u-1", 1, 2, 2), (None, 1, 1, 1)], {"phone"})
            # A late click joins the laptop's two visits.
            second = [click("laptop", minute=625), click("phone", minute=601, user_id="u-1")]
            assert await people_after(cluster, *second) == ([("u-1", 2, 2, 5)], {"laptop", "phone"})

    run(processes.alive_during(scenario()))
