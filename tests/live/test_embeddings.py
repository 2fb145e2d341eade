"""A model with neighbours, bands and a network gives the same answer in the workers as in a replay."""

import asyncio

from streams.cli.main import main
from streams.kafka.cluster import Cluster
from streams.kafka.options import WorkerOptions
from streams.kafka.topics import STAGES
from tests.live.answers import agreement, replay
from tests.live.processes import flags, run
from tests.support.browsing import browsing_days, browsing_model
from tests.support.clicks import write_log


def test_a_restarted_worker_with_a_network_groups_visitors_as_replay_does(kafka, processes, tmp_path):
    days, model = list(browsing_days(0, 4, people=150)), tmp_path / "model.json"
    logs = [write_log(tmp_path / f"{at}.jsonl", [*days[at], *days[at + 1], "no click"]) for at in (0, 2)]
    model.write_bytes(browsing_model().encode())
    (tmp_path / "all.jsonl").write_bytes(b"".join(log.read_bytes() for log in logs))
    replay(tmp_path / "all.jsonl", tmp_path / "replay", ["--model", model])

    async def live():
        async with Cluster.connect(kafka) as cluster:
            await cluster.ensure(cluster.topics.of_worker(WorkerOptions(profile_partitions=2, match_partitions=2)))
            shape = ["--profile-partitions", 2, "--match-partitions", 2, "--group-timeout", "6s"]
            for log, named in zip(logs, (model, "logins-only"), strict=True):  # the site keeps its first model
                state = ["--state-dir", tmp_path / log.stem]  # a new one, so all is read back from the changelogs
                worker = processes.start("streams", "worker", *flags(kafka), "--model", named, *shape, *state)
                assert await asyncio.to_thread(main, ["publish", str(log), "--again", *flags(kafka)]) == 0
                await processes.alive_during(cluster.catch_up(STAGES))
                processes.kill(worker)
            return await agreement(cluster, tmp_path / "replay")

    assert run(live()).inferred > 50
