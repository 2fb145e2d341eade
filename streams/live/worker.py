"""Runs tasks for the partitions that the group gives this process."""

import asyncio
import fcntl
import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from aiokafka import errors

from stitch_core.errors import StitchError
from streams.live.cluster import Cluster
from streams.live.faust_app import Agent, Lease, WorkerApp
from streams.live.options import WorkerOptions
from streams.live.task import Task

# Longer than a heartbeat: a task that was fenced by a new owner should learn of that before it fences back.
RETRY_PAUSE_S = 3
WATCH_INTERVAL_S = 10
_HOPELESS = (
    errors.GroupAuthorizationFailedError,
    errors.MessageSizeTooLargeError,
    errors.TopicAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
)
_log = logging.getLogger(__name__)

Runner = Callable[[Task, asyncio.Event], Awaitable[None]]


async def work(
    cluster: Cluster,
    options: WorkerOptions,
    runners: Mapping[str, Runner],
    stop: asyncio.Event,
    prepare: Callable[[], Awaitable[None]] | None = None,
) -> None:
    """Serve the chosen stages, or else all in `runners`, whose topics exist, until `stop` is set."""
    with _own(Path(options.state_dir, cluster.topics.prefix)) as folder:
        if prepare:
            await prepare()
        agents = {}
        for stage in options.stages or runners:
            topic = cluster.topics.input(stage)
            agents[stage] = Agent(topic, cluster.sizes[topic], partial(_serve, cluster, folder, stage, runners[stage]))
        watch = asyncio.create_task(_report_outages(cluster))
        try:
            await WorkerApp(cluster.servers, cluster.topics.group, options.group_timeout_s, agents).run_until(stop)
        finally:
            watch.cancel()


async def _report_outages(cluster: Cluster) -> None:
    while True:
        await asyncio.sleep(WATCH_INTERVAL_S)
        if not await cluster.answers():
            _log.warning("Kafka at %s does not answer. Work goes on when it does.", cluster.servers)


async def _serve(cluster: Cluster, folder: Path, stage: str, runner: Runner, lease: Lease) -> None:
    """After any trouble with Kafka a task starts over from its last commit, which is right whatever went wrong."""
    while not lease.ended.is_set():
        try:
            async with Task.take_over(cluster, stage, lease.partition, folder) as task:
                _log.info("%s starts at offset %d.", task.name, task.checkpoint.offset)
                await runner(task, lease.ended)
        except _HOPELESS:
            raise
        except (errors.KafkaError, TimeoutError) as error:
            _log.warning("%s-%d gives up its uncommitted work: %r", stage, lease.partition, error)
            with suppress(TimeoutError):
                await asyncio.wait_for(lease.ended.wait(), RETRY_PAUSE_S)
    _log.info("%s-%d is released.", stage, lease.partition)


@contextmanager
def _own(folder: Path) -> Iterator[Path]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StitchError(f"another worker uses {folder}. Give each its own --state-dir.") from None
        yield folder
