"""Messages between stages, as the records of a stage's input topic."""

from collections.abc import Sequence

from stitch_core.messages import Arrival, Message
from streams.formats import fragments, wire
from streams.kafka.cluster import Cluster
from streams.kafka.writer import Records


def broadcast(cluster: Cluster, sender: str, stage: str, messages: Sequence[Message]) -> list[Records]:
    """Return the records that take `messages` to every partition of a stage.

    There are none if the messages are all `Arrival`s, which only say when other messages' clicks came in.
    """
    if all(isinstance(message, Arrival) for message in messages):
        return []
    keys, values = envelope(sender, messages)
    partitions = cluster.partitions(cluster.topics.input(stage))
    return [Records(partition.topic, partition.partition, keys, values) for partition in partitions]


def envelope(sender: str, messages: Sequence[Message]) -> tuple[list[bytes], list[bytes]]:
    """Return the keys and values of the records for messages that a stage must receive in one step.

    The key is the sender's name, by which the receiver joins the fragments.
    """
    parts = fragments.split(wire.pack_messages(messages))
    return [sender.encode()] * len(parts), parts
