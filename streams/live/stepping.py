"""Runs one partition of a stage that has tables: a chunk in, one step, one commit."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict

from aiokafka import ConsumerRecord

from stitch_core.messages import Message, Stage, Tally
from streams.live import wire
from streams.live.fragments import Assembler
from streams.live.reader import Reader
from streams.live.task import Task, Work
from streams.live.writer import Records

Route = Callable[[Task, list[Message]], list[Records]]


async def run_stage(task: Task, ended: asyncio.Event, build: Callable[[int], Stage], route: Route) -> None:
    """Stage code runs in a thread, so that other partitions go on while it computes or compiles."""
    stage = await asyncio.to_thread(_restored, task, build)
    assembler, start = Assembler(), task.checkpoint

    def step(records: list[ConsumerRecord], offset: int) -> Work:
        messages: list[Message] = []
        for record in records:
            if (payload := assembler.add(record.key, record.offset, record.value)) and record.offset >= start.offset:
                messages += wire.unpack_messages(payload)
        results = stage.step(messages) if messages else []
        counts = sum((Counter(asdict(result)) for result in results if isinstance(result, Tally)), Counter[str]())
        return Work(offset, assembler.resume_offset(offset), route(task, results), counts)

    # The group forgets offsets after a week without workers, and decode tasks wait on them.
    await task.commit(Work(start.offset, start.resume_offset))
    async with Reader.open(task.cluster.servers, task.input, start.resume_offset) as reader:
        while not ended.is_set():
            records = await reader.read()
            if records or reader.position > task.checkpoint.offset:
                work = await asyncio.to_thread(step, records, reader.position)
                if work.offset > task.checkpoint.offset:
                    await task.commit(work)


def _restored(task: Task, build: Callable[[int], Stage]) -> Stage:
    stage = build(task.input.partition)
    task.load(stage.tables)
    stage.restore()
    return stage
