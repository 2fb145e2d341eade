"""What the stages say to each other. Each is a batch of statements about the present, never of increments."""

from dataclasses import dataclass
from typing import Protocol

import msgspec
import numpy as np

from stitch_core.arrays import Array, Ragged
from stitch_core.clicks import Clicks, Names
from stitch_core.state.table import Table


@dataclass(frozen=True)
class Census:
    """To every profile partition, ahead of some clicks: a sample of the visitors on each of their days."""

    days: Array
    visitors: Ragged


@dataclass(frozen=True)
class Profiles:
    """To every match partition: the present profiles of distinct visitors. One without tokens is withdrawn."""

    visitors: Array
    traits: Array
    tokens: Ragged
    by_expiry: bool  # they changed only because a day left the window


SIGHTING = np.dtype(
    [("visitor", "u8"), ("last_us", "i8"), ("refused_us", "i8"), ("granted_us", "i8"), ("crawler", "?")], align=True
)
LOGIN = np.dtype([("visitor", "u8"), ("account", "u8"), ("day", "i8")])


@dataclass(frozen=True)
class Sightings:
    """To the graph, through every match partition: who was seen. Values only grow, so a repeat is harmless."""

    visitors: Array  # of SIGHTING, ascending by visitor; 0 for a time means never
    visitor_ids: Array
    logins: Array  # of LOGIN
    accounts: Names
    clock_day: int
    source: int = 0  # the match partition that passed them on


@dataclass(frozen=True)
class Scores:
    """To the graph: the present predicates of distinct pairs, where `first < second`. All zeros withdraws a pair."""

    first: Array
    second: Array
    predicates: Array
    by_expiry: bool


VISIT = np.dtype([("id", "u8"), ("start_us", "i8"), ("end_us", "i8"), ("clicks", "i8")])


@dataclass(frozen=True)
class Visits:
    """To users: visits that are new or changed, and the ids of those that became part of another."""

    rows: Array
    visitor_ids: Array
    user_ids: Array  # None where the visit has no login
    removed: Array


@dataclass(frozen=True)
class Tally:
    accepted: int
    duplicate: int


class Evidence(msgspec.Struct, frozen=True, gc=False):
    signal: str
    value: float


class Event(msgspec.Struct, frozen=True, gc=False):
    """One record of the feed, as docs/feed.md describes it."""

    epoch: str
    seq: int
    type: str
    reason: str
    time: str
    visitor_ids: list[str]
    identity_id: str | None
    from_identity_id: str | None
    basis: str | None
    user_id: str | None
    inferred_user_id: str | None
    confidence: float | None
    evidence: list[Evidence]
    model: str


@dataclass(frozen=True)
class Feed:
    events: list[Event]


Message = Census | Clicks | Profiles | Sightings | Scores | Visits | Tally | Feed


class Stage(Protocol):
    """The contract of profile, match and graph. Between two steps, `tables` hold all that a stage knows."""

    @property
    def tables(self) -> dict[str, Table]: ...

    def restore(self) -> None:
        """Rebuild what derives from the tables. Call it once, after loading them into a new stage."""

    def step(self, messages: list[Message]) -> list[Message]:
        """Take in messages, in order, and say what follows from them. The messages are left unchanged."""
