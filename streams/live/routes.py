"""Where each message goes."""

from collections.abc import Sequence

import msgspec

from stitch_core.clock import census
from stitch_core.messages import Event, Feed, Message, Tally, Visits
from streams.live import fragments, wire
from streams.live.task import Task
from streams.live.turns import Piece
from streams.live.writer import Records, by_key, unkeyed
from streams.visits import visit_records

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


def from_decode(task: Task, piece: Piece, today: int) -> list[Records]:
    if piece.counted is None:
        return []
    seen, topic = census(piece.counted, today), task.cluster.topics.input("profile")
    if piece.sent is None:
        return _to_all(task, "profile", [seen])
    return [
        Records(topic, partition, *_envelope(task, [seen, share] if len(share) else [seen]))
        for partition, share in enumerate(piece.sent.split(task.cluster.sizes[topic]))
    ]


def from_profile(task: Task, messages: list[Message]) -> list[Records]:
    outputs = _to_all(task, "match", [message for message in messages if not isinstance(message, Visits | Tally)])
    topic = task.cluster.topics.visits.name
    for message in messages:
        if isinstance(message, Visits):
            outputs += by_key(topic, task.cluster.sizes[topic], *visit_records(message))
    return outputs


def from_match(task: Task, messages: list[Message]) -> list[Records]:
    return _to_all(task, "graph", messages)


def from_graph(task: Task, messages: list[Message]) -> list[Records]:
    events = [event for message in messages if isinstance(message, Feed) for event in message.events]
    rows = {visitor: _row(visitor, event) for event in events for visitor in event.visitor_ids}
    merges, identities = task.cluster.topics.merges.name, task.cluster.topics.identities.name
    return [
        unkeyed(merges, 0, list(map(_json, events))),
        *by_key(identities, task.cluster.sizes[identities], [key.encode() for key in rows], list(rows.values())),
    ]


def _row(visitor_id: str, event: Event) -> bytes | None:
    if event.type == "erase":
        return None
    fields = (event.identity_id, event.basis, event.user_id, event.inferred_user_id, event.confidence)
    return _json(_Row(visitor_id, *fields, event.epoch, event.seq))


def _to_all(task: Task, stage: str, messages: Sequence[Message]) -> list[Records]:
    if not messages:
        return []
    keys, values = _envelope(task, messages)
    partitions = task.cluster.partitions(task.cluster.topics.input(stage))
    return [Records(partition.topic, partition.partition, keys, values) for partition in partitions]


def _envelope(task: Task, messages: Sequence[Message]) -> tuple[list[bytes], list[bytes]]:
    """Messages that reach a stage in one step. The key names the sender, whose fragments belong together."""
    parts = fragments.split(wire.pack_messages(messages))
    return [task.name.encode()] * len(parts), parts
