"""A worker that cannot work says why, and one that can is not put off by its surroundings."""

import asyncio
import os
import random
import resource
from functools import partial
from types import SimpleNamespace

import pytest

from deploy.local_broker import free_port
from stitch_core.model.model import LOGINS_ONLY
from streams.api.options import Address, HttpOptions
from streams.kafka.cluster import Cluster
from streams.kafka.options import KafkaOptions, WorkerOptions
from streams.site.publishing import publish
from streams.worker import monitor, stalls
from streams.worker.main import run_pipeline
from tests.live.desk import at_desk, fetch, metrics
from tests.live.processes import own_broker, own_cluster, run, until
from tests.support.clicks import click, lines, passers

LOGINS = lines(click(visitor, user_id="ann") for visitor in ("phone", "laptop"))


def limited(kind, soft, hard=None):
    return {"preexec_fn": partial(resource.setrlimit, kind, (soft, hard or soft))}


def test_other_programs_variables_a_low_soft_limit_and_a_bad_body_do_no_harm(kafka, processes, capsys):
    nobody = f"kafka://127.0.0.1:{free_port()}"
    variables = {"APP_VERSION": "1.2.3", "BROKER_URL": nobody, "DJANGO_SETTINGS_MODULE": "shop.settings"}

    async def scenario(desk):
        few_files = limited(resource.RLIMIT_NOFILE, 64, 1024)
        worker = await desk.start("main", "logins-only", env=os.environ | variables, **few_files)
        await desk.put(desk.cluster.topics.clicks.name, LOGINS)
        await desk.sees(worker, "laptop", "login")
        status, said = fetch(worker, "/v1/lookup", b"not gzip", {"Content-Encoding": "gzip"})
        assert (status, "Content-Encoding" in said) == (400, True)
        assert fetch(worker, "/readyz") == (200, '{"ok":true}')

    at_desk(scenario, kafka, processes, capsys)


@pytest.mark.parametrize(
    ("flags", "popen", "advice"),
    [
        (("--group-timeout", "3s"), {}, "--group-timeout is 3s, which Kafka refuses"),
        ((), limited(resource.RLIMIT_NOFILE, 100), "may open 100 files"),
    ],
    ids=["group timeout", "open files"],
)
def test_a_start_that_cannot_work_is_explained(kafka, processes, capsys, flags, popen, advice):
    assert advice in at_desk(
        lambda desk: desk.refusal("main", "logins-only", *flags, **popen), kafka, processes, capsys
    )


def test_a_full_state_folder_is_explained_and_loses_nothing(kafka, processes, capsys):
    """A limit on the size of files fails writes as a full disk does, and needs no privileges."""
    dice = random.Random(0)
    logins = lines(click(dice.randbytes(100).hex(), user_id=f"account-{number}") for number in range(5000))

    async def scenario(desk):
        await publish(desk.cluster, iter([logins]))
        assert "Make room" in await desk.refusal("main", "logins-only", **limited(resource.RLIMIT_FSIZE, 1 << 20))
        await desk.start("main", "logins-only")
        assert len(await desk.rows()) == len(logins)

    at_desk(scenario, kafka, processes, capsys)


def test_a_broker_without_transactions_is_named_and_sigterm_still_works(processes, tmp_path, capsys):
    async def scenario(desk):
        worker = await desk.start("main", "logins-only", "--lookups", "no")
        await until(lambda: "transaction.state.log.replication.factor" in processes.log(worker))
        status, said = fetch(worker, "/readyz")
        assert (status, "began no transaction" in said) == (503, True)
        assert metrics(worker)["stitch_stalled_tasks",] == 1
        await asyncio.wait_for(desk.stop(worker), 15)

    with own_broker(tmp_path / "kafka", {"transaction.state.log.replication.factor": 3}) as broker:
        at_desk(scenario, KafkaOptions(broker.address), processes, capsys)


def test_a_task_that_stands_still_fails_readiness_until_it_moves(kafka, tmp_path, monkeypatch):
    """Without a profile task, decode cannot pass its second turn."""
    monkeypatch.setattr(stalls, "SLOW_S", 3)
    monkeypatch.setattr(monitor, "POLL_INTERVAL_S", 0.2)
    address, stop = Address("127.0.0.1", free_port()), asyncio.Event()
    worker = SimpleNamespace(address=str(address))

    def serve(cluster, stage, port):
        options = WorkerOptions(str(tmp_path / stage), profile_partitions=1, lookups=False, stages=(stage,))
        return run_pipeline(cluster, LOGINS_ONLY, options, {}, stop, HttpOptions(address._replace(port=port)))

    async def readiness_says(words):
        return words in (await asyncio.to_thread(fetch, worker, "/readyz"))[1]

    async def scenario():
        async with Cluster.connect(kafka) as cluster, asyncio.TaskGroup() as group:
            group.create_task(serve(cluster, "decode", address.port))
            await until(lambda: cluster.topics.site.name in cluster.sizes)
            await publish(cluster, iter([lines(passers(0))]))
            await until(partial(readiness_says, "No progress in decode-0: it waits for earlier days"))
            assert metrics(worker)["stitch_stalled_tasks",] == 1
            group.create_task(serve(cluster, "profile", 0))
            await until(partial(readiness_says, '"ok":true'))
            assert metrics(worker)["stitch_stalled_tasks",] == 0
            stop.set()

    run(scenario())


def test_one_dead_broker_of_three_is_no_outage(processes, tmp_path, capsys):
    async def scenario(desk):
        worker = await desk.start("main", "logins-only")
        await desk.put(desk.cluster.topics.clicks.name, LOGINS[:1])
        await desk.sees(worker, "phone", "login")
        answering = desk.cluster._admin._last_to_answer
        async with desk.cluster.for_this_loop() as early:  # as if it had connected before the others were up
            known = early._admin._client.cluster
            known._brokers = {answering: known.broker_metadata(answering)}
            assert await early.is_reachable()
            next(broker for broker in brokers if broker.node_id == answering).stop(grace_s=0)
            for cluster in (early, desk.cluster):
                assert all([await cluster.is_reachable() for _ in range(20)])
        await desk.put(desk.cluster.topics.clicks.name, LOGINS[1:])
        seen = asyncio.create_task(desk.sees(worker, "laptop", "login"))
        while not (await asyncio.wait([seen], timeout=0.2))[0]:
            assert fetch(worker, "/readyz") == (200, '{"ok":true}')
        assert "does not answer" not in processes.log(worker)

    with own_cluster(tmp_path / "kafka", 3) as brokers:
        at_desk(scenario, KafkaOptions(",".join(broker.address for broker in brokers)), processes, capsys)
