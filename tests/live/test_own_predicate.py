import json

from stitch_core.model.model import Cut, Model
from streams.cli.main import main
from streams.kafka.cluster import Cluster
from streams.models.rules import load_rules
from tests.live.processes import flags, read_all, run, until, worker_command
from tests.support.clicks import click, write_log
from tests.support.manual import write_sim_log


def test_a_worker_links_by_a_users_function(kafka, processes, tmp_path):
    setting = write_sim_log(tmp_path)
    model = Model(
        caps={"page": 4}, forest=None, rules=load_rules(str(tmp_path / "browsing.rules"), [setting]), cut=Cut(0.5)
    )
    (tmp_path / "model.json").write_bytes(model.encode())
    log = write_log(tmp_path / "log.jsonl", [click(visitor, url="https://shop.example/a/b/c") for visitor in "ab"])
    assert main(["publish", str(log), *flags(kafka)]) == 0
    settings = ("--model", tmp_path / "model.json", "--predicates", setting)
    worker = processes.start(*worker_command(kafka, tmp_path / "state"), *settings)

    async def first_event():
        await until(lambda: "graph-0 starts" in processes.log(worker))
        async with Cluster.connect(kafka) as cluster:
            await until(lambda: read_all(cluster, cluster.topics.merges.name))
            return json.loads((await read_all(cluster, cluster.topics.merges.name))[0].value)

    event = run(processes.alive_during(first_event()))
    assert (sorted(event["visitor_ids"]), event["basis"]) == (["a", "b"], "inferred")
