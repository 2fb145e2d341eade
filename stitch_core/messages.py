"""The messages between stages. Each is a batch of present values, never of increments, so a repeat does no harm.

Messages wait in Kafka's topics under the names of their classes and fields, so those names must not change. "Format 1"
is the layout that the first release stored.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Protocol

import msgspec
import numpy as np

from stitch_core.base.arrays import Ragged
from stitch_core.base.types import Counts, Days, Keys, Predicates, Rows, Texts, TimesUs
from stitch_core.clicks.batch import AliasCall, Clicks, Identifiers, Names
from stitch_core.events import Event as Event
from stitch_core.events import Evidence as Evidence
from stitch_core.features.zones import Layout, plain_layout, shards_of, zones_of_shards
from stitch_core.model.model import Model, parse_model
from stitch_core.state.table import Table


@dataclass(frozen=True)
class Census:
    """To every profile partition, ahead of some clicks: a sample of the visitors on each of their days."""

    days: Days
    visitors: Ragged
    begun_day: int = 0  # the day that most of the clicks are of, unless it is in the future
    open_day: int = 0  # no click of an earlier day is still expected. 0 says nothing.


@dataclass(frozen=True)
class Sharding:
    """How match is cut into shards. The `number` rises whenever all evidence must be sent to match again."""

    number: int = 0
    shards: int = 1
    layout: Layout = ()  # the plain one, if none is given

    def __post_init__(self) -> None:
        object.__setattr__(self, "layout", self.layout or plain_layout(self.shards))

    @classmethod
    def of(cls, model: Model, number: int = 0) -> "Sharding":
        return cls(number, model.shard_count, model.shard_layout)


ONE_SHARD = Sharding()


@dataclass(frozen=True)
class Profiles:
    """To the match partitions whose shards they concern: the present evidence of distinct visitors.

    A visitor without buckets is withdrawn.
    """

    visitors: Keys
    zones: Keys  # a bit for each zone in which match may hold the visitor: see `features.zones`
    from_days: Days  # the evidence replaces what match has from this day on
    # The day on which it refused consent or turned out to be a crawler, if that is news. This takes the earlier days
    # too. An erased visitor has 0, and any other LAST_DAY.
    withdrawn_days: Days
    buckets: Ragged
    trails: Ragged  # empty unless the model reads them
    sharding: Sharding
    source: int = 0  # the profile partition

    def in_zones(self, zones: np.uint64) -> "Profiles":
        at = np.flatnonzero(self.zones & zones)
        if len(at) == len(self.visitors):
            return self
        columns = self.visitors[at], self.zones[at], self.from_days[at], self.withdrawn_days[at]
        return Profiles(*columns, self.buckets.take(at), self.trails.take(at), self.sharding, self.source)

    def for_partition(self, partition: int, partitions: int) -> "Profiles":
        """Those that concern the shards of this partition of match."""
        shards = shards_of(partition, partitions, self.sharding.shards)
        return self.in_zones(zones_of_shards(shards, self.sharding.layout))


@dataclass(frozen=True)
class DayClosed:
    """To every match partition: the sender has sent all evidence from before `open_day`, and its window has moved."""

    clock_day: int
    first_day: int  # of the window
    open_day: int
    source: int  # the profile partition
    sources: int  # how many there are


@dataclass(frozen=True)
class Resent:
    """To every match partition: the sender has sent all of its evidence under the sharding with this number."""

    sharding: int
    source: int
    sources: int


@dataclass(frozen=True)
class Peaks:
    """From one match partition to the others, under a new sharding: the largest crowds that its old shards saw."""

    tokens: Keys
    crowds: Counts
    zones: Keys  # by token, those of its old shard
    resent: Resent | None = None  # with the last of them


SIGHTING = np.dtype(
    [
        ("visitor", "u8"),
        *((name, "i8") for name in ("first_us", "last_us", "refused_us", "granted_us")),
        *((name, "i8") for name in ("account_refused_us", "account_granted_us")),  # the latest among its accounts
        ("taken_from_us", "i8"),  # the sender drops earlier clicks, as forgotten. 0 in format 1, and else at least 1.
        ("crawler", "?"),
    ],
    align=True,
)
# A logged-in click. A visitor and account can have several rows.
LOGIN = np.dtype(
    [
        ("visitor", "u8"),
        ("account", "u8"),
        ("day", "i8"),
        ("time_us", "i8"),  # 0 in format 1, as are the rest
        *((name, "u4") for name in ("agent", "network", "region")),  # hashes; a region is a square of one degree
    ]
)


@dataclass(frozen=True)
class Sightings:
    """To the graph, through every match partition: the visitors that were seen, with their consent and logins.

    The graph keeps only the earliest or latest of each time, so a repeat is harmless. A message without visitors only
    says that the clock has moved.
    """

    visitors: Rows  # of SIGHTING, ascending by visitor; 0 for a time means never
    visitor_ids: Texts  # all None in a message about visitors that did not click, but whose accounts' consent changed
    logins: Rows  # of LOGIN
    accounts: Names
    clock_day: int
    source: int = 0  # the partition that sent them, or passed them on
    identifiers: Identifiers | None = None  # that these visitors showed, with consent
    aliases: tuple[AliasCall, ...] = ()


@dataclass(frozen=True)
class Scores:
    """To the graph: a shard's present predicates of distinct pairs, where `first < second`. Zeros withdraw a pair."""

    first: Keys
    second: Keys
    predicates: Predicates
    shard: int = 0
    source: int = 0  # the match partition
    days: float = 0.0  # of evidence in its window


class Rewind(NamedTuple):
    """Predicates on either side of a move of the window, from a shard that had already scored clicks of the new day."""

    before: Predicates  # with the days that left, and without the new day
    now: Predicates  # the other way round


@dataclass(frozen=True)
class WindowMoved:
    """To the graph: days left a shard's window, and that alone changed these pairs' predicates to `after`."""

    first: Keys
    second: Keys
    after: Predicates
    clock_day: int  # after a crash a part of a move can be sent again, which the graph knows by this
    shard: int = 0
    rewind: Rewind | None = None
    source: int = 0


@dataclass(frozen=True)
class Adopt:
    """To every profile and match partition, in the same order: put this model in force."""

    model: str  # as in its file
    sharding: Sharding | None = None  # None leaves it as it is


@dataclass(frozen=True)
class GraphModel:
    """What the graph needs of a model: all but its keys and trees."""

    fingerprint: str
    text: str  # as in a model file

    @classmethod
    def of(cls, model: Model) -> "GraphModel":
        return cls(
            model.fingerprint(),
            msgspec.structs.replace(model, caps={}, browsing=None, forest=None, layers=()).encode().decode(),
        )

    @cached_property
    def model(self) -> Model:
        return parse_model(self.text.encode())


@dataclass(frozen=True)
class Rescored:
    """To the graph: a match partition has adopted a model, so its scores from now on are that model's.

    It is sent again, as `is_complete`, when all the partition's pairs have gone out.
    """

    generation: int  # how many models it has adopted
    graph_model: GraphModel
    source: int
    is_complete: bool
    days: float = 0.0  # as in `Scores`
    moved_day: int = 0  # the clock's day at the last move of the window that all its shards made, or 0 before any
    is_resharded: bool = False  # its evidence is being sent again, without any day that has left the window since


# Identifiers as an operator names them: by the plain hashes of `clicks.identifiers`, so that no topic holds a value.
PlainHashes = list[Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{16}\Z")]]


class Forget(msgspec.Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    """To the graph: erase these visitors, and these logins and identifiers with the devices that showed them."""

    id: str
    time_us: Annotated[int, msgspec.Meta(ge=0, le=2**62)]
    visitor_ids: list[str]
    user_ids: list[str]
    dry_run: bool = False
    identifiers: PlainHashes = []


class Verdict(msgspec.Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    """To the graph: an operator says that two visitors are the same person or not, or with None takes that back."""

    id: str
    visitor_ids: tuple[str, str]
    same: bool | None


class TakeBack(msgspec.Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    """To the graph: drop the scores that it keeps from the model with this fingerprint."""

    id: str
    model: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{8}\Z")]


class Alias(msgspec.Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    """To the graph: an operator says that in each pair the second login replaces the first, or takes that back."""

    id: str
    time_us: Annotated[int, msgspec.Meta(ge=0, le=2**61)]
    logins: list[tuple[str, str]]
    undo: bool = False


class Export(msgspec.Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    """To the graph: answer with all that it holds on one person. An identifier's `text` is its plain hash."""

    id: str
    kind: Literal["visitor", "user", "identifier"]
    text: str

    def __post_init__(self) -> None:
        if self.kind == "identifier":
            msgspec.convert([self.text], PlainHashes)


Command = Forget | Verdict | TakeBack | Alias | Export


class Receipt(msgspec.Struct, frozen=True):
    """To the operator: what came of the command with this id."""

    id: str
    refusal: str | None = None
    erased: list[str] = []
    unlinked: list[str] = []
    unknown_visitor_ids: list[str] = []
    unknown_user_ids: list[str] = []
    pairs: int = 0
    more: bool = False  # a long answer comes in parts, and this is not the last
    unknown_identifiers: list[str] = []
    refused_parts: list[str] = []  # why some of the command was not carried out, while the rest was
    held: dict[str, Any] = {}  # the answer to an `Export`


@dataclass(frozen=True)
class ExportProfiles:
    """From the graph to every profile partition, after each `Export`: answer with what it holds on these visitors."""

    id: str
    visitor_ids: list[str]


@dataclass(frozen=True)
class HeldProfiles:
    """To the operator: one partition's answer to `ExportProfiles`. `profiles` is by visitor id."""

    id: str
    visits: "Visits"
    profiles: dict[str, Any]


@dataclass(frozen=True)
class SameAccount:
    """From the graph to every profile partition: for each of these logins, the other logins of its account."""

    logins: Keys
    others: Ragged


@dataclass(frozen=True)
class Erasure:
    """Drop these visitors and accounts, and their clicks up to these times.

    It goes from the graph to every profile partition, and from there through match back to the graph.
    """

    visitors: Keys
    until_us: TimesUs
    accounts: Keys
    accounts_until_us: int


@dataclass(frozen=True)
class Arrival:
    """Between workers' tasks, and never to a stage: when the broker got the oldest click behind these messages."""

    time_s: float


@dataclass(frozen=True)
class CatchingUp:
    """From match's host, with a step: the input is a backlog, so most scores would soon be out of date again."""


@dataclass(frozen=True)
class Hurry:
    """From a stage's host, with a step: live clicks are arriving, and each waits for the step before its own."""

    work_s: float = 0.1  # how long the step may work on what the stage owes


VISIT = np.dtype([("id", "u8"), ("start_us", "i8"), ("end_us", "i8"), ("clicks", "i8")])


@dataclass(frozen=True)
class Visits:
    """To users: visits that are new or changed, and the ids of those that became part of another."""

    rows: Rows
    visitor_ids: Texts
    user_ids: Texts  # None where the visit has no login
    removed: Keys


@dataclass(frozen=True)
class Tally:
    """To the operator: how many clicks of a batch were accepted, and how many were duplicates."""

    accepted: int
    duplicate: int


@dataclass(frozen=True)
class Feed:
    """To users: the next changes to identities, in order."""

    events: list[Event]


@dataclass(frozen=True)
class Demotion:
    """To the operator: a login has become a placeholder. A lookup of the identity that it had names the login."""

    identity_id: str
    visitors: int


@dataclass(frozen=True)
class UnusedIdentifiers:
    """To the operator: so many more values of this type link nothing, for this reason."""

    type: str
    reason: str
    count: int


Message = (
    Census
    | Clicks
    | Profiles
    | Sightings
    | DayClosed
    | Resent
    | Peaks
    | Scores
    | WindowMoved
    | Visits
    | Tally
    | Feed
    | Demotion
    | UnusedIdentifiers
    | SameAccount
    | ExportProfiles
    | HeldProfiles
    | Adopt
    | Rescored
    | Command
    | Receipt
    | Erasure
    | Arrival
    | CatchingUp
    | Hurry
)


def time_for_work_s(messages: list[Message], usual_s: float) -> float:
    return min((message.work_s for message in messages if isinstance(message, Hurry)), default=usual_s)


class Owed(NamedTuple):
    """The work that a stage has put off, to keep its steps short. Its host must call `step` again, with no messages."""

    work: int = 0  # roughly how much, in profiles or rows. 0 means none that it can do now.
    steps: int = 0  # the messages of at most this many of its latest steps have not had their full effect
    holds_input: bool = False  # whether a backlog should wait until this is done


class Stage(Protocol):
    """The contract of profile, match and graph. Between two steps, `tables` hold all that a stage knows."""

    @property
    def tables(self) -> dict[str, Table]: ...

    @property
    def owed(self) -> Owed: ...

    def restore(self) -> None:
        """Rebuild what derives from the tables. Call it once, after loading them into a new stage."""

    def step(self, messages: list[Message]) -> list[Message]:
        """Process messages in order, and return the messages that follow from them. The inputs are left unchanged."""
