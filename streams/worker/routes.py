"""Where each message goes."""

from dataclasses import replace

import msgspec

from stitch_core.clicks.keyed_hashes import sealed
from stitch_core.messages import Arrival, Erasure, Event, Feed, Message, Receipt, Tally, Visits
from stitch_core.window.clock import census
from streams.formats import fragments, wire
from streams.formats.visits import visit_records
from streams.kafka.envelopes import envelope, to_all
from streams.kafka.writer import Records, by_key, unkeyed
from streams.worker.day_barrier import Piece
from streams.worker.task import Task

_json = msgspec.json.Encoder().encode


class _Row(msgspec.Struct, gc=False):
    visitor_id: str
    identity_id: str | None
    basis: str | None
    user_id: str | None
    inferred_user_id: str | None
    confidence: float | None
    epoch: str
    seq: int


def from_decode(task: Task, piece: Piece, today: int, key: bytes, arrival: Arrival) -> list[Records]:
    """Addresses get their keyed hashes here, before anything stores them."""
    if piece.counted is None:
        return []
    seen, topic = census(piece.counted, today), task.cluster.topics.input("profile")
    if piece.sent is None:
        return to_all(task.cluster, task.name, "profile", [replace(seen, begun_day=piece.begun_day)])
    return [
        Records(topic, partition, *envelope(task.name, [seen, share, arrival] if len(share) else [seen]))
        for partition, share in enumerate(sealed(piece.sent, key).split(task.cluster.sizes[topic]))
    ]


def from_profile(task: Task, messages: list[Message]) -> list[Records]:
    onward = [message for message in messages if not isinstance(message, Visits | Tally)]
    outputs = to_all(task.cluster, task.name, "match", onward)
    topic = task.cluster.topics.visits.name
    for message in messages:
        if isinstance(message, Visits):
            outputs += by_key(topic, task.cluster.sizes[topic], *visit_records(message))
    return outputs


def from_match(task: Task, messages: list[Message]) -> list[Records]:
    return to_all(task.cluster, task.name, "graph", messages)


def from_graph(task: Task, messages: list[Message]) -> list[Records]:
    events = [event for message in messages if isinstance(message, Feed) for event in message.events]
    rows = {visitor: _row(visitor, event) for event in events for visitor in event.visitor_ids}
    merges, identities = task.cluster.topics.merges.name, task.cluster.topics.identities.name
    return [
        unkeyed(merges, 0, list(map(_json, events))),
        *by_key(identities, task.cluster.sizes[identities], [key.encode() for key in rows], list(rows.values())),
        *to_all(task.cluster, task.name, "profile", [message for message in messages if isinstance(message, Erasure)]),
        *_receipts(task, [message for message in messages if isinstance(message, Receipt)]),
    ]


def pulse(task: Task) -> list[Records]:
    """A tombstone for the empty key, which is nobody's. Kafka compacts a partition only while it is written to."""
    cluster, topics = task.cluster, task.cluster.topics
    keyed = {topics.input("profile"): topics.visits, topics.input("graph"): topics.identities}.get(task.input.topic)
    partitions = cluster.partitions(keyed.name) if keyed and not task.input.partition else []
    return [Records(partition.topic, partition.partition, [b""], [None]) for partition in partitions]


def _receipts(task: Task, receipts: list[Receipt]) -> list[Records]:
    return [unkeyed(task.cluster.topics.receipts.name, 0, fragments.split(wire.pack(receipts)))] if receipts else []


def _row(visitor_id: str, event: Event) -> bytes | None:
    if event.type == "erase":
        return None
    fields = (event.identity_id, event.basis, event.user_id, event.inferred_user_id, event.confidence)
    return _json(_Row(visitor_id, *fields, event.epoch, event.seq))
