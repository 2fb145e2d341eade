"""`stitch worker`."""

import asyncio
import signal

from stitch_core.errors import StitchError
from stitch_core.match.stage import check_partitions
from stitch_core.model import Model
from stitch_core.settings import Settings
from streams.api.options import HttpOptions
from streams.live import logs
from streams.live.cluster import Cluster
from streams.live.options import KafkaOptions, WorkerOptions
from streams.live.pipeline import run_pipeline
from streams.models import load_model
from streams.options import ModelChoice


def run(
    choice: ModelChoice, kafka: KafkaOptions, options: WorkerOptions, settings: Settings, http: HttpOptions
) -> None:
    if not choice.model:
        raise StitchError(
            "--model is not set, and a worker publishes guesses about real people. Give a file from `stitch train`, "
            "default for the cautious model that ships, or logins-only to guess nothing."
        )
    model = load_model(choice.model, settings.predicates)
    check_partitions(model, options.match_partitions)
    logs.quiet_libraries()
    asyncio.run(_work(model, kafka, options, settings, http))


async def _work(
    model: Model, kafka: KafkaOptions, options: WorkerOptions, settings: Settings, http: HttpOptions
) -> None:
    async with Cluster.connect(kafka) as cluster:
        logs.log_worker()
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await run_pipeline(cluster, model, options, settings, stop, http)
