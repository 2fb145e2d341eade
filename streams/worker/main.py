"""Starts a worker: wires the stages to their topics, and runs the HTTP API and the monitor beside them."""

import asyncio
import gc
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from aiokafka.errors import KafkaError

from stitch_core.base.parallel import CORES
from stitch_core.graph import GraphStage
from stitch_core.graph.numbering import random_epoch
from stitch_core.match import MatchStage
from stitch_core.model.model import Model
from stitch_core.profile import ProfileStage
from stitch_core.settings import Settings
from streams.api.app import Backend, make_app
from streams.api.options import HttpOptions
from streams.api.server import listen, serving
from streams.inputs.decoders import open_decoder
from streams.inputs.schemas.framing import Unframer
from streams.kafka.cluster import Cluster
from streams.kafka.options import NO_STAGES, STAGES, WorkerOptions
from streams.kafka.writer import describe_failure
from streams.models.rules import load_functions
from streams.site.hash_key import agree_on_key
from streams.site.joining import check_start, join_site
from streams.site.record import SettingTexts, SiteRecord
from streams.site.topic import record_consent_match
from streams.storage.folders import delete_unused
from streams.worker import routes
from streams.worker.assignments import FATAL_ERRORS, RETRY_PAUSE_S, Runner, run_tasks
from streams.worker.commands import run_commands
from streams.worker.decode_loop import run_decode
from streams.worker.monitor import START, Monitor
from streams.worker.open_files import reserve_files
from streams.worker.replica import GraphReplica
from streams.worker.stage_loop import run_stage
from streams.worker.task_config import TaskConfig, TaskConfigWatcher

Result = TypeVar("Result")
_NO_COPY = "The copy of the graph is not loaded yet. On a new site, that takes a worker for every stage."
_log = logging.getLogger(__name__)


async def run_pipeline(
    cluster: Cluster,
    model: Model | None,
    options: WorkerOptions,
    given: SettingTexts,
    stop: asyncio.Event,
    http: HttpOptions | None = None,
) -> None:
    """Run a worker until `stop` is set.

    `model` and the settings in `given` are stored if the site is new. Otherwise they are only checked against it.
    """
    http = http or HttpOptions()
    check_start(cluster, model, given)
    with listen(http) as listener:
        await cluster.ensure(cluster.topics.of_worker(options))
        stages = _stages(cluster, options)
        _reserve_files(cluster, stages)
        configs, replica = TaskConfigWatcher(cluster), GraphReplica(cluster, options)
        monitor = Monitor(cluster, configs)

        def problems() -> list[str]:
            return monitor.problems() or [_NO_COPY] * (options.lookups and replica.view is None)

        backend = Backend(lambda: replica.view, monitor.is_alive, problems, monitor.metrics)
        worker = _Worker(cluster, options, given, configs, monitor, replica, stop)
        # A chunk's records trigger full garbage collections. Keep all that numba and Faust have loaded out of them.
        gc.freeze()
        _log.info("The HTTP API is on port %d.", listener.getsockname()[1])
        follow = replica.follow if options.lookups else asyncio.Event().wait
        async with serving(make_app(backend, http.token), listener, follow) as served:
            background = [asyncio.shield(served), monitor.poll(), configs.follow()]
            if stages:
                background.append(delete_unused(Path(options.state_dir, cluster.topics.prefix), options.scrub_after_s))
            await _with_background(worker.run(model), background, stop)


def _stages(cluster: Cluster, options: WorkerOptions) -> tuple[str, ...]:
    """The stages to run: those in `--stages`, with "backfill" beside decode if needed, and "commands" beside graph."""
    chosen = () if options.stages == NO_STAGES else options.stages or STAGES
    companions = {"decode": cluster.topics.click_stages, "graph": ("graph", "commands")}
    return tuple(stage for name in chosen for stage in companions.get(name, (name,)))


def _reserve_files(cluster: Cluster, stages: Sequence[str]) -> None:
    reserve_files(sum(cluster.sizes[cluster.topics.input(stage)] for stage in stages))


@dataclass(frozen=True)
class _Worker:
    cluster: Cluster
    options: WorkerOptions
    given: SettingTexts
    configs: TaskConfigWatcher
    monitor: Monitor
    replica: GraphReplica
    stop: asyncio.Event

    async def run(self, model: Model | None) -> None:
        """Work until `stop` is set. Whenever the `TaskConfig` changes, all tasks are stopped and built again."""
        if not (key := await self._unless_stopped(partial(self._join, model))):
            return
        if self.options.stages == NO_STAGES:
            await self.stop.wait()
        while not self.stop.is_set() and (config := await self._unless_stopped(self._prepare)):
            options = replace(self.options, stages=_stages(self.cluster, self.options))
            _reserve_files(self.cluster, options.stages)
            runners = _runners(self.cluster, config.site, config.site.settings(self.given), options, key, self.stop)
            runners = {stage: self.monitor.watching(stage, runner) for stage, runner in runners.items()}
            ended = asyncio.Event()
            ends = [self.stop.wait(), self.configs.until_outdated(config)]
            await _with_background(run_tasks(self.cluster, options, runners, ended, self.monitor.stalls), ends, ended)

    async def _join(self, model: Model | None) -> bytes:
        """Join the site, and return the key of its hashes."""
        self.replica.key = key = await agree_on_key(self.cluster, self.options.hash_key)
        if self.options.stages == NO_STAGES:  # a worker that only answers lookups waits for another to found the site
            await self.configs.current()
        await join_site(self.cluster, model, self.given)
        return key

    async def _prepare(self) -> TaskConfig:
        """Switch to the site's topics of clicks, and grow their changelogs to the same number of partitions."""
        config = await self.configs.current()
        self.cluster.topics = topics = config.site.topics(self.cluster.topics.prefix)
        await self.cluster.ensure(topics.click_changelogs)
        for stage in topics.click_stages:
            self.cluster.sizes[topics.input(stage)] = partitions = config.inputs[topics.input(stage)].partitions
            await self.cluster.grow(topics.changelog(stage), partitions)
        return config

    async def _unless_stopped(self, step: Callable[[], Awaitable[Result]]) -> Result | None:
        """Retry a step of the start until it succeeds, or return None once `stop` is set.

        Meanwhile /readyz reports the reason for the delay.
        """
        trying, stopping = asyncio.create_task(self._keep_trying(step)), asyncio.create_task(self.stop.wait())
        await asyncio.wait([trying, stopping], return_when=asyncio.FIRST_COMPLETED)
        stopping.cancel()
        if trying.cancel():
            await asyncio.wait([trying])
            return None
        return trying.result()

    async def _keep_trying(self, step: Callable[[], Awaitable[Result]]) -> Result:
        self.monitor.stalls.waiting(START, "it waits for the site's record or its input topics.")
        while True:
            try:
                result = await step()
            except FATAL_ERRORS:
                raise
            except (KafkaError, TimeoutError) as error:
                _log.warning("The worker cannot start yet: %s", describe_failure(error))
                self.monitor.stalls.failing(START, describe_failure(error), patience_s=0)
                await asyncio.sleep(RETRY_PAUSE_S)
            else:
                self.monitor.stalls.moved(START)
                return result


def _runners(
    cluster: Cluster, site: SiteRecord, settings: Settings, options: WorkerOptions, key: bytes, stop: asyncio.Event
) -> dict[str, Runner]:
    matchers, functions = options.match_partitions, load_functions(settings.predicates)
    cores = asyncio.Semaphore(max(CORES, 2))  # a step also waits for the broker
    run = partial(run_stage, scrub_after_s=options.scrub_after_s, is_stopping=stop.is_set, cores=cores)

    def match(partition: int) -> MatchStage:
        model = site.in_force.with_functions(functions)
        return MatchStage(model, settings, partition, matchers, functions=functions, timer=time.monotonic)

    def profile(partition: int) -> ProfileStage:
        partitions = options.profile_partitions
        return ProfileStage(settings, key, keeps_trails=site.keeps_trails, partition=partition, partitions=partitions)

    def graph(_: int) -> GraphStage:
        return GraphStage(site.in_force, settings, random_epoch(), matchers, key, is_paced=True, timer=time.monotonic)

    on_consent = partial(record_consent_match, cluster, site.unmatched_consent) if site.unmatched_consent else None
    # `publish` writes canonical clicks, whatever the site's own topic holds.
    canonical = replace(settings, source="auto", field_map=())
    decode = partial(run_decode, unframer=Unframer(cluster.options))
    return {
        "decode": partial(decode, decoder=open_decoder(settings), key=key, on_consent=on_consent),
        "backfill": partial(decode, decoder=open_decoder(canonical), key=key),
        "profile": partial(run, build=profile, route=routes.from_profile),
        "match": partial(run, build=match, route=routes.from_match, merge_chunks=True),
        "graph": partial(
            run,
            build=graph,
            route=routes.from_graph,
            step_bytes=1 << 19,  # about 15,000 pairs
        ),
        "commands": run_commands,
    }


async def _with_background(
    main: Awaitable[object], background: Sequence[Awaitable[object]], stop: asyncio.Event
) -> None:
    """Await `main` while `background` runs.

    When a background job ends, `stop` is set, so that `main` ends in good order. If that job failed, its error is
    raised.
    """
    tasks = [asyncio.ensure_future(job) for job in background]
    for task in tasks:
        task.add_done_callback(lambda _: stop.set())
    try:
        await main
    finally:
        ended = [task for task in tasks if not task.cancel()]
    for task in ended:
        task.result()
