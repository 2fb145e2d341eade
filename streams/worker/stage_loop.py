"""The loop of a profile, match or graph task: read a chunk, run one step of the stage, commit."""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace

from aiokafka import ConsumerRecord

from stitch_core.match import MatchStage
from stitch_core.messages import (
    Arrival,
    CatchingUp,
    Demotion,
    Erasure,
    Feed,
    Hurry,
    Message,
    Stage,
    Tally,
    UnusedIdentifiers,
)
from stitch_core.profile import ProfileStage
from streams.formats import wire
from streams.formats.fragments import Assembler
from streams.kafka.cluster import NEVER
from streams.kafka.reader import CHUNK_BYTES, WAIT_S, Reader
from streams.kafka.writer import Records
from streams.worker import routes
from streams.worker.backlog import Backlog
from streams.worker.portion import Portion
from streams.worker.task import ChunkResult, Task
from streams.worker.warm_start import resume_shards, save_shards

Route = Callable[[Task, list[Message]], list[Records]]
PULSE_INTERVAL_S = 3600  # how often `routes.compaction_nudge` is sent
_GATHER_S = 3
_WIND_DOWN_S = 5  # for match to finish its jobs when the worker stops
_log = logging.getLogger(__name__)


async def run_stage(
    task: Task,
    ended: asyncio.Event,
    build: Callable[[int], Stage],
    route: Route,
    scrub_after_s: float = 0,
    merge_chunks: bool = False,
    step_bytes: int = CHUNK_BYTES,
    is_stopping: Callable[[], bool] = lambda: False,
    cores: asyncio.Semaphore | None = None,
) -> None:
    """Run the stage that `build` makes for this partition, until `ended` is set.

    While the stage owes work, it gets a step and a commit even without input.

    Stage code runs in a thread, so that other partitions go on while it computes or compiles. With `merge_chunks`,
    several chunks of a backlog go into one step, which suits a stage whose step costs about the same either way. A
    step takes a `Portion` of at most `step_bytes`, which is what bounds its time and memory.
    `scrub_after_s` is how soon after an erasure the local files are rewritten without the erased data.
    `is_stopping` says whether the whole worker is, and so may well run this task again with the same folder.
    Steps on a backlog take turns at the worker's `cores`. If all ran at once, each would last as long as all together.
    """
    stage = await asyncio.to_thread(_restored, task, build, scrub_after_s)
    assembler, start = Assembler(), task.checkpoint
    # The input offset before each step whose messages have not had their full effect, and after the last step. What
    # an earlier owner read counts as a step too, since a stage may owe work for it.
    offsets = deque([0, start.offset])
    owed, backlog = await asyncio.to_thread(lambda: stage.owed), Backlog()
    portion = Portion(step_bytes)
    arrival_s: float | None = None  # of the last step's clicks, which also stands for the work that it put off
    is_erasing = start.erasures > 0  # whether the work that is owed may be the rest of an erasure

    def unpack(records: list[ConsumerRecord]) -> list[Message]:
        messages: list[Message] = []
        for record in records:
            if (payload := assembler.add(record.key, record.offset, record.value)) and record.offset >= start.offset:
                messages += wire.unpack_messages(payload)
        return messages

    def is_catching_up() -> bool:
        return merge_chunks and backlog.is_far_behind

    async def read(reader: Reader) -> list[Message]:
        messages: list[Message] = []
        size, until_s = 0, time.monotonic() + _GATHER_S
        wait_s = 1 if is_catching_up() else 0 if owed.work else WAIT_S
        while records := await reader.read_up_to(portion.bytes - size, 0.5 if size else wait_s):
            messages += await asyncio.to_thread(unpack, records)
            size += sum(len(record.value) for record in records)
            if arrived_s := _arrival_s(messages):
                backlog.read_clicks(time.time() - arrived_s, owed.work, time.monotonic())
            elif messages:
                backlog.is_behind = False
            if not is_catching_up() or size >= portion.bytes or time.monotonic() >= until_s:
                break
        backlog.end_reading(time.monotonic(), has_more=reader.has_backlog)
        return messages

    def step(messages: list[Message], offset: int, resume_offset: int) -> ChunkResult:
        nonlocal owed, is_erasing, arrival_s
        is_erasing = (is_erasing and owed.work > 0) or any(isinstance(message, Erasure) for message in messages)
        arrival_s, begun_s = _arrival_s(messages) or (arrival_s if owed.work else None), time.monotonic()
        results: list[Message] = []
        if messages or owed.work:
            given: list[Message] = [message for message in messages if not isinstance(message, Arrival)]
            pace: list[Message] = [CatchingUp()] if is_catching_up() else [Hurry()] * backlog.is_live(begun_s)
            results, owed = stage.step(pace + given), stage.owed
            offsets.append(offset)
            while len(offsets) > owed.steps + 1:
                offsets.popleft()
        _log_demotions(results)
        outputs = route(task, [*results, Arrival(arrival_s)] if results and arrival_s else results)
        result = result_at(offset, resume_offset, outputs)
        return replace(result, counts=_counts(results), arrival_s=arrival_s, begun_s=begun_s, erases=is_erasing)

    def result_at(offset: int, resume_offset: int, outputs: Sequence[Records] = ()) -> ChunkResult:
        settled, is_old = offsets[0] if owed.work else NEVER, isinstance(stage, ProfileStage) and stage.is_at_retention
        return ChunkResult(offset, resume_offset, outputs, settled=settled, owed=owed.work, is_at_retention=is_old)

    # Commit at once: Kafka drops a group's offsets after a week without workers, and decode tasks wait for them.
    await task.commit(result_at(start.offset, start.resume_offset))
    pulse_s = time.monotonic() + PULSE_INTERVAL_S
    async with Reader.open(task.cluster.servers, task.input, start.resume_offset) as reader:
        while not ended.is_set():
            messages = [] if owed.work and owed.holds_input and backlog.is_behind else await read(reader)
            # After a restart the reader is behind the last commit, until it has read again any unfinished message.
            offsets_now = task.checkpoint.offset, task.checkpoint.resume_offset
            if has_read := reader.position > task.checkpoint.offset:
                offsets_now = reader.position, assembler.resume_offset(reader.position)
            if has_read or owed.work:
                async with cores if cores and backlog.is_behind and has_read else nullcontext():
                    if not ended.is_set():
                        await task.commit(await asyncio.to_thread(step, messages, *offsets_now))
                        if messages:
                            portion.follow(task.last_commit_s)
            if time.monotonic() >= pulse_s:
                pulse_s = time.monotonic() + PULSE_INTERVAL_S
                await task.commit(
                    result_at(task.checkpoint.offset, task.checkpoint.resume_offset, routes.compaction_nudge(task))
                )
    if isinstance(stage, MatchStage) and is_stopping():
        until_s = time.monotonic() + _WIND_DOWN_S
        while stage.wind_down() and time.monotonic() < until_s:
            await task.commit(await asyncio.to_thread(step, [], task.checkpoint.offset, task.checkpoint.resume_offset))
        await asyncio.to_thread(save_shards, stage, task.folder, task.checkpoint.name)


def _arrival_s(messages: list[Message]) -> float | None:
    """When the broker received the oldest click behind these messages, if they say."""
    return min((message.time_s for message in messages if isinstance(message, Arrival)), default=None)


def _log_demotions(results: list[Message]) -> None:
    """Log the logins and identifiers that stopped linking. They can be personal data, so their values are left out."""
    for result in results:
        if isinstance(result, Demotion):
            _log.warning(
                "A login on %d visitors is a placeholder from now on. `stitch lookup --identity %s` names it.",
                result.visitors,
                result.identity_id,
            )
        elif isinstance(result, UnusedIdentifiers):
            _log.warning(
                "%d more identifiers of the type %s link nothing: each is %s.", result.count, result.type, result.reason
            )


def _counts(results: list[Message]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for result in results:
        if isinstance(result, Tally):
            counts.update(asdict(result))
        elif isinstance(result, Feed):
            counts.update(event.type for event in result.events)
        elif isinstance(result, Demotion):
            counts["placeholder"] += 1
        elif isinstance(result, UnusedIdentifiers):
            counts[result.reason] += result.count
    return counts


def _restored(task: Task, build: Callable[[int], Stage], scrub_after_s: float) -> Stage:
    stage = build(task.input.partition)
    task.load(stage.tables, scrub_after_s)
    stage.restore()
    if isinstance(stage, MatchStage):
        resume_shards(stage, task.folder, task.checkpoint.name)
    return stage
