"""Turns each stage's output messages into records for the right topics and partitions."""

from collections.abc import Mapping
from typing import Any

import msgspec

from stitch_core.clicks.keyed_hashes import with_keyed_hashes
from stitch_core.messages import (
    Arrival,
    Erasure,
    Event,
    ExportProfiles,
    Feed,
    HeldProfiles,
    Message,
    Peaks,
    Profiles,
    Receipt,
    SameAccount,
    Tally,
    Visits,
)
from streams.formats import fragments, wire
from streams.formats.visits import visit_records
from streams.kafka.cluster import Cluster
from streams.kafka.envelopes import broadcast, envelope
from streams.kafka.writer import Records, by_key, unkeyed
from streams.worker.commands import held_receipt
from streams.worker.day_barrier import TurnOutput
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


def from_decode(task: Task, output: TurnOutput, today: int, key: bytes, arrival: Arrival) -> list[Records]:
    """Send the census to every profile partition, and each click to its visitor's partition.

    Addresses and identifiers get their keyed hashes here, before anything stores them.
    """
    if output.counted is None:
        return []
    day_census, topic = output.census(today), task.cluster.topics.input("profile")
    if output.sent is None:
        return broadcast(task.cluster, task.name, "profile", [day_census])
    return [
        Records(topic, partition, *envelope(task.name, [day_census, share, arrival] if len(share) else [day_census]))
        for partition, share in enumerate(with_keyed_hashes(output.sent, key).split(task.cluster.sizes[topic]))
    ]


def from_profile(task: Task, messages: list[Message]) -> list[Records]:
    """Send each match partition the profiles that concern its shards, and all other messages for match."""
    outputs, topic = [], task.cluster.topics.input("match")
    for partition in range(partitions := task.cluster.sizes[topic]):
        onward: list[Message] = []
        for message in messages:
            if isinstance(message, Profiles):
                share = message.for_partition(partition, partitions)
                onward += [share] if len(share.visitors) else []
            elif not isinstance(message, Visits | Tally | HeldProfiles):
                onward.append(message)
        if not all(isinstance(message, Arrival) for message in onward):
            outputs.append(Records(topic, partition, *envelope(task.name, onward)))
    topic = task.cluster.topics.visits.name
    for message in messages:
        if isinstance(message, Visits):
            outputs += by_key(topic, task.cluster.sizes[topic], *visit_records(message))
    held = [held_receipt(each, task.input.partition) for each in messages if isinstance(each, HeldProfiles)]
    return outputs + _receipts(task, held)


def from_match(task: Task, messages: list[Message]) -> list[Records]:
    peaks = [message for message in messages if isinstance(message, Peaks)]
    rest = [message for message in messages if not isinstance(message, Peaks)]
    for_siblings = [
        it for it in broadcast(task.cluster, task.name, "match", peaks) if it.partition != task.input.partition
    ]
    return [*broadcast(task.cluster, task.name, "graph", rest), *for_siblings]


def from_graph(task: Task, messages: list[Message]) -> list[Records]:
    events = [event for message in messages if isinstance(message, Feed) for event in message.events]
    rows = {visitor: _row(visitor, event) for event in events for visitor in event.visitor_ids}
    for_profile = [message for message in messages if isinstance(message, Erasure | SameAccount | ExportProfiles)]
    return [
        unkeyed(task.cluster.topics.merges.name, 0, list(map(_json, events))),
        *identity_records(task.cluster, rows),
        *broadcast(task.cluster, task.name, "profile", for_profile),
        *_receipts(task, [message for message in messages if isinstance(message, Receipt)]),
    ]


def identity_records(cluster: Cluster, rows: Mapping[str, tuple[Any, ...] | None]) -> list[Records]:
    """`rows` has by visitor the fields of a `_Row`, or None for one that is erased."""
    topic, values = cluster.topics.identities.name, [_json(_Row(*row)) if row else None for row in rows.values()]
    return by_key(topic, cluster.sizes[topic], [visitor.encode() for visitor in rows], values)


def compaction_nudge(task: Task) -> list[Records]:
    """Return a tombstone for each partition of the compacted topic that this stage writes, if it has one.

    Kafka compacts a partition only while it is written to, so erased values would otherwise stay on a quiet site. The
    tombstones have the empty key, which no visitor or visit has. Only a stage's first task sends them.
    """
    cluster, topics = task.cluster, task.cluster.topics
    keyed = {topics.input("profile"): topics.visits, topics.input("graph"): topics.identities}.get(task.input.topic)
    partitions = cluster.partitions(keyed.name) if keyed and not task.input.partition else []
    return [Records(partition.topic, partition.partition, [b""], [None]) for partition in partitions]


def _receipts(task: Task, receipts: list[Receipt]) -> list[Records]:
    """The key is the sender's name, by which the operator's command joins the fragments."""
    parts = fragments.split(wire.pack(receipts)) if receipts else []
    return [Records(task.cluster.topics.receipts.name, 0, [task.name.encode()] * len(parts), parts)] if parts else []


def _row(visitor_id: str, event: Event) -> tuple[Any, ...] | None:
    if event.type == "erase":
        return None
    fields = (event.identity_id, event.basis, event.user_id, event.inferred_user_id, event.confidence)
    return visitor_id, *fields, event.epoch, event.seq
