"""`stitch worker`."""

import asyncio
import signal

from stitch_core.errors import StitchError
from stitch_core.model import Model
from stitch_core.settings import words
from streams.api.options import HttpOptions
from streams.live import logs
from streams.live.cluster import Cluster
from streams.live.limits import reserve_files
from streams.live.options import KafkaOptions, WorkerOptions
from streams.live.pipeline import run_pipeline
from streams.live.site import Texts
from streams.models import load_model
from streams.options import ModelChoice, PrecisionChoice


def run(
    choice: ModelChoice,
    goal: PrecisionChoice,
    kafka: KafkaOptions,
    options: WorkerOptions,
    given: Texts,
    http: HttpOptions,
) -> None:
    if goal.min_precision and not choice.model:
        raise StitchError("--min-precision needs a --model. On a running site, give both to `stitch rollout`.")
    predicates = words(given.get("predicates", ""))
    model = load_model(choice.model, predicates, goal.min_precision) if choice.model else None
    reserve_files(tasks=0)
    logs.quiet_libraries()
    asyncio.run(_work(model, kafka, options, given, http))


async def _work(
    model: Model | None, kafka: KafkaOptions, options: WorkerOptions, given: Texts, http: HttpOptions
) -> None:
    async with Cluster.connect(kafka) as cluster:
        logs.log_worker()
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await run_pipeline(cluster, model, options, given, stop, http)
