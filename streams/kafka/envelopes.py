"""Messages between stages, as the records of a stage's input topic."""

from collections.abc import Sequence

from stitch_core.messages import Arrival, Message
from streams.formats import fragments, wire
from streams.kafka.cluster import Cluster
from streams.kafka.writer import Records


def to_all(cluster: Cluster, sender: str, stage: str, messages: Sequence[Message]) -> list[Records]:
    if all(isinstance(message, Arrival) for message in messages):
        return []
    keys, values = envelope(sender, messages)
    partitions = cluster.partitions(cluster.topics.input(stage))
    return [Records(partition.topic, partition.partition, keys, values) for partition in partitions]


def envelope(sender: str, messages: Sequence[Message]) -> tuple[list[bytes], list[bytes]]:
    """Messages that reach a stage in one step. The key names the sender, whose fragments belong together."""
    parts = fragments.split(wire.pack_messages(messages))
    return [sender.encode()] * len(parts), parts
