"""An operator at a site: starts workers, runs commands, and looks at what comes of them."""

import asyncio
import json
import re
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from prometheus_client.parser import text_string_to_metric_families

from streams.cli.main import main
from streams.kafka.cluster import Cluster
from streams.kafka.options import STAGES
from streams.kafka.writer import open_producer, send, unkeyed
from tests.live.answers import compacted
from tests.live.processes import flags, read_all, run, until


def at_desk(scenario, kafka, processes, capsys):
    async def connected():
        async with Cluster.connect(kafka) as cluster:
            return await processes.alive_during(scenario(Desk(cluster, kafka, processes, capsys)))

    return run(connected())


class Desk:
    def __init__(self, cluster, kafka, processes, capsys):
        self.cluster, self.kafka, self.processes, self.capsys = cluster, kafka, processes, capsys

    def launch(self, name, model, *more, **popen):
        options = ["--model", model, "--profile-partitions", 2, "--scrub-after", "2s", "--http", "127.0.0.1:0", *more]
        folder = self.processes.folder / name
        return self.processes.start("streams", "worker", *flags(self.kafka), *options, "--state-dir", folder, **popen)

    async def start(self, *arguments, **popen):
        worker = self.launch(*arguments, **popen)
        await until(lambda: "API is on port" in self.processes.log(worker))
        worker.address = "127.0.0.1:" + re.search(r"API is on port (\d+)", self.processes.log(worker))[1]
        await self.cluster.refresh()
        return worker

    async def refusal(self, *arguments, **popen):
        return await self.processes.last_words(self.launch(*arguments, **popen))

    async def stop(self, worker):
        assert await asyncio.to_thread(self.processes.stop, worker) == 0

    async def put(self, topic, values, partition=0):
        async with open_producer(self.cluster.servers) as producer:
            await send(producer, [unkeyed(topic, partition, values)])

    async def stitch(self, *arguments):
        self.capsys.readouterr()
        status = await asyncio.to_thread(main, list(map(str, arguments)))
        said = self.capsys.readouterr()
        return status, said.out or said.err

    async def command(self, *arguments):
        return await self.stitch(*arguments, *flags(self.kafka))

    async def sees(self, worker, visitor, basis):
        async def does():
            status, said = await self.stitch("lookup", "--visitor", visitor, "--http", worker.address)
            return json.loads(said)["basis"] == basis if status == 0 else basis is None and "no visitor" in said

        await until(does)

    async def rows(self):
        """The identities topic, once the workers have caught up."""
        await self.cluster.catch_up(STAGES)
        return compacted(await read_all(self.cluster, self.cluster.topics.identities.name))

    async def events(self):
        return [json.loads(record.value) for record in await read_all(self.cluster, self.cluster.topics.merges.name)]

    async def stored(self, *stages):
        topics = [self.cluster.topics.changelog(stage) for stage in stages]
        return b"".join([b"".join(latest(await read_all(self.cluster, topic)).values()) for topic in topics])


def latest(records):
    return {key: value for key, value in {record.key: record.value for record in records}.items() if value is not None}


def fetch(worker, path, body=None, headers=()):
    """The status and the text of an answer of the API."""
    try:
        response = build_opener(ProxyHandler({})).open(
            Request(f"http://{worker.address}{path}", body, dict(headers)), timeout=60
        )
    except HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()


def metrics(worker):
    families = text_string_to_metric_families(fetch(worker, "/metrics")[1])
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}
