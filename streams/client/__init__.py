"""The library for programs that consume identities and visits.

`updates` yields changes to the identity table, for a program with its own store. `IdentityMap` keeps that table in
memory. `visit_changes` reads visits. Importing this package loads none of the stages, and changes nothing in aiokafka.
"""

from stitch_core.errors import StitchError
from stitch_core.events import Event
from streams.client.feed import Position, Row, Update, updates
from streams.client.identity_map import IdentityMap
from streams.client.visits import Visit, visit_changes
from streams.kafka.options import KafkaOptions

__all__ = [
    "Event",
    "IdentityMap",
    "KafkaOptions",
    "Position",
    "Row",
    "StitchError",
    "Update",
    "Visit",
    "updates",
    "visit_changes",
]
