"""Turns changed rows into the events of the feed."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import IntEnum
from typing import NamedTuple

from stitch_core.graph.numbering import identity_id
from stitch_core.graph.people import Basis
from stitch_core.messages import Event, Evidence
from stitch_core.units import SECOND_US

SIGNALS = ("ip", "geo", "agent", "url", "time", "neighbours")
IDS_AN_EVENT = 500
_LEAST_SIMILARITY = 0.005  # anything less would be printed as 0
_BY_LOGIN = [Evidence("login", 1.0)]
_BASES = [basis.name.lower() for basis in Basis]


class Reason(IntEnum):
    """Where several apply, the highest is given."""

    EVIDENCE = 0
    EXPIRED = 1
    MODEL = 2
    CONSENT = 3
    OPERATOR = 4
    LOGIN = 5


_REASONS = [reason.name.lower() for reason in Reason]


class Change(NamedTuple):
    """A visitor's new row."""

    slot: int
    visitor_id: str
    old_number: int
    number: int
    basis: int
    account: str | None
    confidence: float
    reason: int
    similarities: list[float]  # by SIGNALS


@dataclass
class FeedWriter:
    epoch: str
    model: str
    seq: int

    def changed(self, changes: list[Change], sizes: Counter[int], time_us: int) -> list[tuple[Event, list[Change]]]:
        """The events, each with the changes that it tells. `sizes` counts the identities' visitors before them."""
        told: dict[tuple[int, int, int], list[Change]] = defaultdict(list)
        for change in changes:
            told[change.old_number, change.number, change.basis].append(change)
        following = Counter((change.old_number, change.number) for change in changes)
        remaining, events = sizes.copy(), []
        # Those who leave for a new identity go first, so that they are never seen with the people who replace them.
        for old, new, basis in sorted(told, key=lambda key: (key[0] in (0, key[1]), sizes[key[1]] > 0, key)):
            own = told[old, new, basis]
            splits = old not in (0, new) and remaining[old] > following[old, new]
            if old != new:
                remaining[old] -= len(own)
                following[old, new] -= len(own)
            for start in range(0, len(own), IDS_AN_EVENT):
                part = own[start : start + IDS_AN_EVENT]
                events.append((self._event("split" if splits else "merge", part, time_us), part))
        return events

    def erased(self, visitor_ids: list[str], reason: Reason, time_us: int) -> list[Event]:
        return [
            Event(
                *(self.epoch, self._next(), "erase", _REASONS[reason], _iso(time_us)),
                visitor_ids=visitor_ids[start : start + IDS_AN_EVENT],
                identity_id=None,
                from_identity_id=None,
                basis=None,
                user_id=None,
                inferred_user_id=None,
                confidence=None,
                evidence=[],
                model=self.model,
            )
            for start in range(0, len(visitor_ids), IDS_AN_EVENT)
        ]

    def _event(self, kind: str, changes: list[Change], time_us: int) -> Event:
        _, visitor_ids, _, _, _, _, confidences, reasons, similarities = zip(*changes, strict=True)
        row, logged_in = changes[0], changes[0].basis == Basis.LOGIN
        best = zip(SIGNALS, map(max, zip(*similarities, strict=True)), strict=True)
        evidence = [Evidence(signal, round(value, 2)) for signal, value in best if value > _LEAST_SIMILARITY]
        return Event(
            *(self.epoch, self._next(), kind, _REASONS[max(reasons)], _iso(time_us)),
            visitor_ids=sorted(visitor_ids),
            identity_id=identity_id(row.number),
            from_identity_id=None if row.old_number in (0, row.number) else identity_id(row.old_number),
            basis=_BASES[row.basis],
            user_id=row.account if logged_in else None,
            inferred_user_id=None if logged_in else row.account,
            confidence=round(sum(confidences) / len(changes), 3),
            evidence=_BY_LOGIN if logged_in else evidence,
            model=self.model,
        )

    def _next(self) -> int:
        self.seq += 1
        return self.seq


def _iso(time_us: int) -> str:
    return datetime.fromtimestamp(time_us // SECOND_US, UTC).isoformat()[:19] + "Z"
