"""Faust as its guide shows it: an agent that takes an event at a time, `group_by`, and a table in RocksDB."""

import asyncio
import logging
from pathlib import Path
from typing import Any

import faust

from benchmarks.meter import Cost
from benchmarks.peers.visitors import Json, Visitors


def consume(broker: str, topic: str, records: int, group: str, folder: Path, partitions: int) -> tuple[Cost, int]:
    """The cost until the changelog has all, and the number of visits."""
    logging.disable(logging.WARNING)
    visitors, done = Visitors(), asyncio.Event()

    async def run() -> Cost:
        app = faust.App(
            group,
            broker=f"kafka://{broker}",
            store="rocksdb://",
            datadir=folder,
            topic_partitions=partitions,
            web_enabled=False,
        )
        table = app.Table("visitors")

        async def update(clicks: faust.StreamT[Json]) -> None:
            by_visitor: Any = clicks.group_by(visitors.key, name="visitor")
            async for visitor, click in by_visitor.items():
                table[visitor] = visitors.fold(table.get(visitor), click)
                if visitors.clicks == records:
                    done.set()

        app.agent(app.topic(topic, value_serializer="json"))(update)
        await app.start()
        await done.wait()
        await app.producer.flush()
        assert visitors.meter
        cost = visitors.meter.read()
        await app.stop()
        return cost

    return asyncio.run(run()), visitors.visits
