"""What a worker knows of its own health, and its Prometheus metrics."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from aiokafka.errors import KafkaError
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from stitch_core.decode.results import Reason
from streams.live.cluster import Cluster
from streams.live.task import Task, Work
from streams.live.worker import Runner

POLL_INTERVAL_S = 2
_POLL_TIMEOUT_S = 10
_STALLED_AFTER_S = 60
_BUCKETS_S = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)


class Monitor:
    """Counters cover what this process committed, and gauges the tasks that it holds, so both add up over workers."""

    def __init__(self, cluster: Cluster) -> None:
        self.has_broker = True
        self._cluster, self._ticked_s = cluster, time.monotonic()
        self._tasks: dict[Task, tuple[str, int]] = {}
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        by_task = partial(Gauge, labelnames=("stage", "partition"), registry=registry)
        self._lag = by_task("stitch_lag_records", "Records of a task's input that it has not committed.")
        self._state = by_task("stitch_state_bytes", "The size of a task's tables, as stored before compression.")
        self._delay = Histogram(
            "stitch_click_to_merge_seconds",
            "From the broker getting the oldest click behind a merge, to the merge's commit.",
            buckets=_BUCKETS_S,
            registry=registry,
        )
        clicks = Counter(
            "stitch_clicks", "Records of the input, by what became of them.", ["outcome"], registry=registry
        )
        self._rejects = Counter("stitch_rejects", "Rejected records.", ["reason"], registry=registry)
        events = Counter("stitch_events", "Events on the feed.", ["type"], registry=registry)
        # A series that starts at 0 lets `rate` see its first rise.
        self._counters = {
            **{outcome: clicks.labels(outcome) for outcome in ("accepted", "duplicate", "rejected")},
            **{kind: events.labels(kind) for kind in ("merge", "split", "erase")},
        }
        for reason in Reason:
            self._rejects.labels(reason.value)

    def is_alive(self) -> bool:
        return time.monotonic() - self._ticked_s < _STALLED_AFTER_S

    def metrics(self) -> bytes:
        return generate_latest(self._registry)

    def watching(self, stage: str, runner: Runner) -> Runner:
        async def run(task: Task, ended: asyncio.Event) -> None:
            self._tasks[task], task.on_commit = (stage, task.input.partition), self._count
            try:
                await runner(task, ended)
            finally:
                del self._tasks[task]
                self._state.remove(stage, task.input.partition)
                self._lag.remove(stage, task.input.partition)

        return run

    async def poll(self) -> None:
        """Runs until it is cancelled."""
        while True:
            self._ticked_s, answered = time.monotonic(), False
            with suppress(KafkaError, TimeoutError):
                await asyncio.wait_for(self._measure(), _POLL_TIMEOUT_S)
                answered = True
            self.has_broker = answered
            await asyncio.sleep(POLL_INTERVAL_S)

    async def _measure(self) -> None:
        feed = self._cluster.partitions(self._cluster.topics.merges.name)  # something to ask, even with no tasks
        ends = await self._cluster.ends([*feed, *(task.input for task in self._tasks)])
        for task, labels in self._tasks.items():
            self._lag.labels(*labels).set(max(ends.get(task.input, 0) - task.checkpoint.offset, 0))
            self._state.labels(*labels).set(task.segments.table_bytes)

    def _count(self, work: Work) -> None:
        for name, count in work.counts.items():
            if name in self._counters:
                self._counters[name].inc(count)
            elif name.startswith("rejected: "):
                self._rejects.labels(name.removeprefix("rejected: ")).inc(count)
        if work.arrival_s is not None:
            for _ in range(work.counts["merge"]):
                self._delay.observe(max(time.time() - work.arrival_s, 0))
