"""The loop of a decode task: it decodes one input partition, and sends the clicks on as `day_barrier` allows."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec
import numpy as np
from aiokafka import ConsumerRecord
from aiokafka.errors import UnknownTopicOrPartitionError

from stitch_core.base.units import DAY_US, SECOND_US
from stitch_core.clicks.batch import Consent
from stitch_core.decode import Decoder
from stitch_core.messages import Arrival
from streams.formats.rejects import rejected_record
from streams.inputs.schemas.framing import RETRY_S, Unframer
from streams.inputs.schemas.registry import RegistryAwayError
from streams.kafka.cluster import NEVER
from streams.kafka.reader import LostRecordsError, Reader
from streams.kafka.writer import unkeyed
from streams.worker import routes
from streams.worker.day_barrier import LOOKAHEAD, Backlog, DayBarrier, TurnOutput
from streams.worker.task import ChunkResult, Task

_LOG_APPEND_TIME = 1
# A commit here causes one in every later task, and each costs as much as a few hundred clicks.
# So after a round with few records, the loop pauses until `_PACE_S` has passed. On a busy worker, where a commit is
# slow, it pauses for so many times as long as the commit took.
_PACE_S, _FEW_RECORDS = 0.12, 500
_PAUSE_A_COMMIT, _LONGEST_PAUSE_S = 2, 0.25
_log = logging.getLogger(__name__)


OnConsent = Callable[[], Awaitable[None]]


async def run_decode(
    task: Task,
    ended: asyncio.Event,
    unframer: Unframer,
    decoder: Decoder,
    key: bytes,
    on_consent: OnConsent | None = None,
) -> None:
    """Decode until `ended` is set. `key` is the key of the address hashes.

    `on_consent` is awaited once, when the first record with a value at `--map consent=` has passed the profile stage.

    If the topic was deleted and created again, the stored offset is meaningless. Then this commits offset 0 and
    returns, and the caller starts the task again.
    """
    known_id, topic_id = task.checkpoint.topic_id, await _topic_id(task)
    if not known_id or topic_id in ("", known_id):
        task.checkpoint = msgspec.structs.replace(task.checkpoint, topic_id=topic_id or known_id)
        with suppress(LostRecordsError):  # the topic ends before the offset
            await _decode_until(ended, task, unframer, decoder, key, on_consent)
            return
    _log.warning("%s was replaced, so %s reads it from its start.", task.input.topic, task.name)
    task.checkpoint = msgspec.structs.replace(task.checkpoint, topic_id=await _topic_id(task))
    await task.commit(ChunkResult(0, 0))


async def _topic_id(task: Task) -> str:
    if not (state := (await task.cluster.topic_states([task.input.topic])).get(task.input.topic)):
        raise UnknownTopicOrPartitionError(task.input.topic)
    return state.id


async def _decode_until(
    ended: asyncio.Event, task: Task, unframer: Unframer, decoder: Decoder, key: bytes, on_consent: OnConsent | None
) -> None:
    async with Reader.open(
        task.cluster.servers, task.input, task.checkpoint.offset, may_skip=True, bare=True
    ) as reader:
        running = _DecodeLoop(task, reader, unframer, decoder, key)
        while not ended.is_set():
            next_s, offset = time.monotonic() + _PACE_S, task.checkpoint.offset
            try:
                await running.read()
            except RegistryAwayError as error:
                _log.warning("%s waits, since %s", task.name, error)
                await asyncio.sleep(RETRY_S)
            await running.pass_on()
            if on_consent and running.consent_offset < task.checkpoint.offset:
                if not await task.cluster.catch_up_unless(ended, ["profile"]):
                    return
                await on_consent()
                on_consent = None
            if 0 < task.checkpoint.offset - offset < _FEW_RECORDS:
                pause_s = min(_PAUSE_A_COMMIT * task.last_commit_s, _LONGEST_PAUSE_S)
                await asyncio.sleep(max(next_s - time.monotonic(), pause_s))


class _DecodeLoop:
    def __init__(self, task: Task, reader: Reader, unframer: Unframer, decoder: Decoder, key: bytes) -> None:
        self._key, self._arrival = key, Arrival(0)
        self._task, self._reader, self._decoder = task, reader, decoder
        self._backlog = Backlog(task.checkpoint.offset, task.checkpoint.turn)
        self._today, self._unframer = 0, unframer
        self._undecoded: list[ConsumerRecord] = []  # read, and waiting for their schemas
        self.consent_offset = NEVER  # of the first record that matched `--map consent=`
        self._barrier: DayBarrier | None = None
        self._committed_position: tuple[int, int, int] | None = None
        # Ignored fields are counted by chunk and not by record, so a crash within a chunk counts some twice.
        self._ignored: Counter[str] = Counter()

    async def read(self) -> None:
        """Fill the backlog until it has `LOOKAHEAD` records, or the partition has no more."""
        while len(self._backlog) < LOOKAHEAD:
            may_block = not len(self._backlog) or self._reader.has_backlog
            if not self._undecoded:
                self._undecoded = await (self._reader.read() if may_block else self._reader.read(wait_s=0))
            if self._undecoded:
                await asyncio.to_thread(self._decode, self._undecoded)
                self._undecoded = []
            self._backlog.end = self._reader.position
            if not self._reader.has_backlog:
                return

    async def pass_on(self) -> None:
        """Take the next turn and commit it, if the barrier allows."""
        backlog = self._backlog
        if not backlog.must_wait or await self._may_take_turn():
            self._barrier = self._task.waits_for = None
            if len(backlog) or self._position() != self._committed_position:
                await self._commit(await asyncio.to_thread(backlog.take_turn))

    async def _may_take_turn(self) -> bool:
        """Ask the barrier. While it is closed, commit this task's position, which other tasks may be waiting for."""
        if self._barrier is None or self._barrier.turn != self._backlog.next_turn:
            self._barrier = DayBarrier(self._task.cluster, self._task.input, self._backlog.next_turn)
            self._task.waits_for = "earlier days to pass the other partitions and the stages"
        if await self._barrier.poll():
            return True
        if self._position() != self._committed_position:
            await self._commit(TurnOutput())
        return False

    def _position(self) -> tuple[int, int, int]:
        return self._backlog.offset, self._backlog.next_turn, self._backlog.horizon

    def _decode(self, records: list[ConsumerRecord]) -> None:
        place = f"{self._task.input.topic}:{self._task.input.partition}"
        offsets = np.array([record.offset for record in records])
        chunk = self._unframer.chunk(place, offsets.tolist(), [record.value or b"" for record in records])
        decoded = chunk.decode(self._decoder)
        if self.consent_offset == NEVER and decoded.matched("consent"):
            stated = decoded.sources[decoded.clicks.rows["consent"] != Consent.UNSTATED]
            self.consent_offset = int(offsets[stated[0] if len(stated) else 0])
        rejects = [(int(offsets[bad.index]), rejected_record(*chunk.describe(bad))) for bad in decoded.rejects]
        now_us = int(_broker_time_s(records[-1]) * SECOND_US)
        self._today = now_us // DAY_US
        if not len(self._backlog):
            self._arrival = Arrival(_broker_time_s(records[0]))
        self._backlog.add(decoded.clicks, offsets[decoded.sources], rejects, now_us)
        self._ignored.update({f"ignored {field}": count for field, count in decoded.ignored.items()})

    async def _commit(self, output: TurnOutput) -> None:
        outputs = await asyncio.to_thread(routes.from_decode, self._task, output, self._today, self._key, self._arrival)
        rejects = self._backlog.take_rejects()
        outputs.append(unkeyed(self._task.cluster.topics.rejected.name, 0, rejects))
        counts, self._ignored = self._ignored + Counter(rejected=len(rejects)), Counter()
        counts.update(f"rejected: {msgspec.json.decode(line)['reason']}" for line in rejects)
        offset, next_turn, horizon = self._committed_position = self._position()
        await self._task.commit(ChunkResult(offset, offset, outputs, counts, self._backlog.turn, next_turn, horizon))


def _broker_time_s(record: ConsumerRecord) -> float:
    """When the broker received the record, or else the time now. A producer's timestamp may be wrong."""
    return record.timestamp / 1000 if record.timestamp_type == _LOG_APPEND_TIME else time.time()
