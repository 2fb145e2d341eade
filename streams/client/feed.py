"""The identity table as a stream of changes: a snapshot of the whole table first, and then the feed's events."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace

import msgspec
from aiokafka import ConsumerRecord, TopicPartition

from stitch_core.events import Event
from streams.kafka.cluster import NEVER, Cluster
from streams.kafka.options import KafkaOptions
from streams.kafka.reader import LostRecordsError, Reader


class Row(msgspec.Struct, frozen=True, gc=False):
    """One visitor's row in the identity table."""

    identity_id: str
    basis: str
    user_id: str | None
    inferred_user_id: str | None
    confidence: float


class Position(msgspec.Struct, frozen=True):
    """The last event that a consumer has applied. On resuming it is read again, to check that the feed is the same."""

    epoch: str
    seq: int
    offset: int


@dataclass
class Update:
    """A batch of changes. Store `rows` and `position` in one transaction, and a restart loses nothing."""

    position: Position
    reset: bool = False  # drop every row first
    rows: dict[str, Row | None] = field(default_factory=dict)  # by visitor; None removes it
    events: list[Event] = field(default_factory=list)  # the events behind `rows`; empty in a reset


class _StoredRow(Row, frozen=True, gc=False):
    epoch: str


class _GapError(Exception):
    """The feed cannot be continued from a position: events are missing, or the graph was rebuilt."""


_event = msgspec.json.Decoder(Event).decode
_stored_row = msgspec.json.Decoder(_StoredRow).decode


async def updates(
    kafka: KafkaOptions, position: Position | None = None, *, logins_only: bool = False, to_end: bool = False
) -> AsyncGenerator[Update, None]:
    """Yield what has changed since `position`.

    Without a position, or if the feed cannot be continued from it, the next update is a reset that holds the whole
    table. With `logins_only`, visitors that are not joined by a login count as removed. With `to_end`, it stops at the
    feed's present end.
    """
    async with Cluster.connect(kafka) as cluster:
        (feed,) = cluster.partitions(cluster.topics.merges.name)
        while True:
            with suppress(_GapError, LostRecordsError):
                if position is None:
                    whole = await _snapshot(cluster, feed)
                    position = whole.position
                    yield _only_logins(whole) if logins_only else whole
                async with aclosing(_follow(cluster, feed, position, to_end=to_end)) as following:
                    async for update in following:
                        yield _only_logins(update) if logins_only else update
                return
            position = None


async def _follow(
    cluster: Cluster, feed: TopicPartition, position: Position, *, to_end: bool
) -> AsyncGenerator[Update, None]:
    end = (await cluster.ends([feed]))[feed]
    if position.offset + bool(position.seq) > end:
        raise _GapError
    async with Reader.open(cluster.servers, feed, position.offset) as reader:
        while reader.position < (end if to_end else NEVER):
            if (update := _fold(position, await reader.read())).events:
                position = update.position
                yield update


def _fold(position: Position, records: Iterable[ConsumerRecord]) -> Update:
    """Combine the events after `position` into one update. Raises `_GapError` if one is missing."""
    update = Update(position)
    for record in records:
        event, last = _event(record.value), update.position
        if event.epoch != last.epoch or event.seq > last.seq + 1:
            raise _GapError
        if event.seq > last.seq:
            update.rows |= dict.fromkeys(event.visitor_ids, None if event.type == "erase" else _row_of(event))
            update.events.append(event)
            update.position = Position(event.epoch, event.seq, record.offset)
    return update


async def _snapshot(cluster: Cluster, feed: TopicPartition) -> Update:
    """Return the whole table, as of a single event.

    Rows go on changing while the identities topic is read. So the feed's position is taken first, and the events since
    then are applied on top.
    """
    position = await _last_position(cluster, feed)
    epochs: dict[str, dict[str, Row | None]] = {}
    newest = (-1, "")
    async for record in cluster.records(cluster.topics.identities.name):
        if record.value is None:
            for rows in epochs.values():
                rows.pop(record.key.decode(), None)
        else:
            stored = _stored_row(record.value)
            epochs.setdefault(stored.epoch, {})[record.key.decode()] = _row_of(stored)
            newest = max(newest, (record.timestamp, stored.epoch))
    # Rows of earlier epochs stay in the topic. Use the feed's epoch or, if the feed has expired, the newest row's.
    position = Position(position.epoch or newest[1], position.seq, position.offset)
    rows = epochs.get(position.epoch, {})
    async for update in _follow(cluster, feed, position, to_end=True):
        rows |= update.rows
        position = update.position
    return Update(position, reset=True, rows={visitor: row for visitor, row in rows.items() if row})


async def _last_position(cluster: Cluster, feed: TopicPartition) -> Position:
    """Find the feed's last event.

    Transaction markers and aborted records take up offsets too, so the search goes further back until it finds one.
    """
    end, back = (await cluster.ends([feed]))[feed], 16
    first = (await cluster.beginnings([feed]))[feed]
    while True:
        start = max(first, end - back)
        if records := [record async for record in cluster.records(feed.topic, {feed.partition: start})]:
            event = _event(records[-1].value)
            return Position(event.epoch, event.seq, records[-1].offset)
        if start == first:
            return Position("", 0, end)
        back *= 16


def _row_of(source: Event | _StoredRow) -> Row:
    return Row(*(getattr(source, name) for name in Row.__struct_fields__))


def _only_logins(update: Update) -> Update:
    rows = {visitor: row if row and row.basis == "login" else None for visitor, row in update.rows.items()}
    return replace(update, rows={visitor: row for visitor, row in rows.items() if row or not update.reset})
