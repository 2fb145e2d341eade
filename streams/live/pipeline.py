"""The four stages, wired to their topics."""

import asyncio
import gc
import uuid
from functools import partial

from stitch_core.graph import GraphStage
from stitch_core.match import MatchStage
from stitch_core.model import Model
from stitch_core.profile import ProfileStage
from stitch_core.settings import Settings
from streams.inputs.decoders import open_decoder
from streams.live import routes
from streams.live.cluster import Cluster
from streams.live.decoding import run_decode
from streams.live.options import WorkerOptions
from streams.live.stepping import run_stage
from streams.live.worker import Runner, work


async def run_pipeline(
    cluster: Cluster, model: Model, options: WorkerOptions, settings: Settings, stop: asyncio.Event
) -> None:
    topics, matchers = cluster.topics, options.match_partitions
    await cluster.ensure(topics.of_worker(options))
    await cluster.grow(topics.changelog("decode"), cluster.sizes[topics.clicks.name])
    runners: dict[str, Runner] = {
        "decode": partial(run_decode, decoder=open_decoder(settings)),
        "profile": partial(
            run_stage, build=lambda _: ProfileStage(settings, browsing=model.browsing), route=routes.from_profile
        ),
        "match": partial(run_stage, build=lambda at: MatchStage(model, at, matchers), route=routes.from_match),
        "graph": partial(
            run_stage,
            build=lambda _: GraphStage(model, settings, uuid.uuid4().hex[:12], matchers),
            route=routes.from_graph,
        ),
    }
    # A chunk's records set off full collections, which would each walk all that numba and Faust have loaded.
    gc.freeze()
    await work(cluster, options, runners, stop)
