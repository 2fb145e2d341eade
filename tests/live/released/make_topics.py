"""Writes topics.msgpack.z: every record of a site that workers of release 0.1.0 ran, with some still on their way.

mkdir /tmp/release && git archive 397c99d | tar -x -C /tmp/release
PYTHONPATH=/tmp/release python tests/live/released/make_topics.py HOST:PORT
"""

import asyncio
import sys
import tempfile
import uuid
import zlib
from pathlib import Path

from msgspec import msgpack
from streams.live import wire
from streams.live.cluster import Cluster
from streams.live.options import STAGES, KafkaOptions, WorkerOptions
from streams.live.publishing import publish

from streams.models import save_model
from tests.live.processes import Processes, read_all, worker_command
from tests.support.clicks import CAFE, HOME, click, lines, passers
from tests.support.models import ip_model

# The first day is outside the default window, and inside this site's.
SETTINGS = ("--window", "60d", "--profile-partitions", 2)
DAYS = [
    [*passers(0), click("ann-phone", user_id="ann"), click("home-1", ip=HOME), click("home-2", ip=HOME)],
    [*passers(40), click("ann-laptop", 40, user_id="ann")],
]
STILL_ON_THEIR_WAY = [click("cafe-1", 40, ip=CAFE), click("cafe-2", 40, ip=CAFE)]


async def make(kafka, processes):
    save_model(ip_model(), model := processes.folder / "model.json")
    command = [*worker_command(kafka, processes.folder / "state"), "--model", model, *SETTINGS]
    async with Cluster.connect(kafka) as cluster:
        await cluster.ensure(cluster.topics.of_worker(WorkerOptions(profile_partitions=2)))
        for days, stages in ((DAYS, STAGES), ([STILL_ON_THEIR_WAY], ["decode", "profile"])):
            worker = processes.start(*command, "--stages", ",".join(stages))
            await publish(cluster, map(lines, days))
            await processes.alive_during(cluster.catch_up(stages))
            assert processes.stop(worker) == 0
        stored = []
        for topic in sorted(name for name in cluster.sizes if name.startswith(kafka.prefix)):
            records = await read_all(cluster, topic)
            for (_, partition), end in (await cluster.ends(cluster.partitions(topic))).items():
                own = {it.offset: (it.key, it.value) for it in records if it.partition == partition}
                stored.append((topic.removeprefix(kafka.prefix), partition, [own.get(at) for at in range(end)]))
    Path(__file__).with_name("topics.msgpack.z").write_bytes(zlib.compress(msgpack.encode(stored), 9))


assert wire.FORMAT == 1, "this must run on the release's code"
with tempfile.TemporaryDirectory() as folder, Processes(Path(folder)) as started:
    asyncio.run(make(KafkaOptions(sys.argv[1], uuid.uuid4().hex), started))
