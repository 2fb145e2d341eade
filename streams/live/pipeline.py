"""The stages, wired to their topics, and what runs beside them in a worker."""

import asyncio
import gc
import logging
import uuid
from collections.abc import Awaitable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from stitch_core.graph import GraphStage
from stitch_core.match import MatchStage
from stitch_core.model import Model
from stitch_core.profile import ProfileStage
from stitch_core.settings import Settings
from streams.api.app import Backend, make_app
from streams.api.options import HttpOptions
from streams.api.server import listen, serving
from streams.inputs.decoders import open_decoder
from streams.live import routes
from streams.live.cluster import Cluster
from streams.live.commanding import announce_model, run_commands
from streams.live.decoding import run_decode
from streams.live.folders import delete_unused
from streams.live.keys import agree_on_key
from streams.live.monitor import Monitor
from streams.live.options import NO_STAGES, WorkerOptions
from streams.live.replica import Replica
from streams.live.stepping import run_stage
from streams.live.worker import Runner, work
from streams.rules import load_functions

_log = logging.getLogger("streams.live.worker")


async def run_pipeline(
    cluster: Cluster,
    model: Model,
    options: WorkerOptions,
    settings: Settings,
    stop: asyncio.Event,
    http: HttpOptions | None = None,
) -> None:
    http, topics = http or HttpOptions(), cluster.topics
    with listen(http) as listener:
        await cluster.ensure(topics.of_worker(options))
        await cluster.grow(topics.changelog("decode"), cluster.sizes[topics.clicks.name])
        monitor, replica, folder = Monitor(cluster), Replica(cluster), Path(options.state_dir, topics.prefix)
        runners = _runners(model, options, settings, await agree_on_key(cluster, options.hash_key))
        runners = {stage: monitor.watching(stage, runner) for stage, runner in runners.items()}
        backend = Backend(
            view=lambda: replica.view,
            is_alive=monitor.is_alive,
            is_ready=lambda: monitor.has_broker and (replica.view is not None or not options.lookups),
            metrics=monitor.metrics,
        )
        if "graph" in options.stages:
            options = replace(options, stages=(*options.stages, "commands"))
        announce = partial(announce_model, cluster, model) if "match" in (options.stages or runners) else None
        # A chunk's records set off full collections, which would each walk all that numba and Faust have loaded.
        gc.freeze()
        _log.info("The HTTP API is on port %d.", listener.getsockname()[1])
        follow = replica.follow if options.lookups else asyncio.Event().wait
        async with serving(make_app(backend, http.token), listener, follow) as served:
            beside = [asyncio.shield(served), monitor.poll()]
            if options.stages == NO_STAGES:
                await _with_helpers(stop.wait(), beside, stop)
            else:
                beside.append(delete_unused(folder, options.scrub_after_s))
                await _with_helpers(work(cluster, options, runners, stop, announce), beside, stop)


def _runners(model: Model, options: WorkerOptions, settings: Settings, key: bytes) -> dict[str, Runner]:
    matchers, functions = options.match_partitions, load_functions(settings.predicates)
    run = partial(run_stage, scrub_after_s=options.scrub_after_s)
    return {
        "decode": partial(run_decode, decoder=open_decoder(settings), key=key),
        "profile": partial(run, build=lambda _: ProfileStage(settings, key, model.browsing), route=routes.from_profile),
        "match": partial(
            run, build=lambda at: MatchStage(model, at, matchers, functions), route=routes.from_match, gathers=True
        ),
        "graph": partial(
            run,
            build=lambda _: GraphStage(model, settings, uuid.uuid4().hex[:12], matchers, key),
            route=routes.from_graph,
        ),
        "commands": run_commands,
    }


async def _with_helpers(main: Awaitable[object], helpers: Sequence[Awaitable[None]], stop: asyncio.Event) -> None:
    """A helper ends only by failing. The worker then stops in good order, and raises its error."""
    tasks = [asyncio.ensure_future(helper) for helper in helpers]
    for task in tasks:
        task.add_done_callback(lambda _: stop.set())
    try:
        await main
    finally:
        failed = [task for task in tasks if not task.cancel()]
    for task in failed:
        task.result()
