"""The features of a pair: overlap weighted by rarity, for each kind of token, and a comparison of traits.

Every feature is the same whichever visitor comes first, and none comes from a login.
"""

from typing import NamedTuple

import numpy as np

from stitch_core.arrays import Array, compiled
from stitch_core.geo import FAR_KM, core_distances_km, distance_km
from stitch_core.state.lists import ListView
from stitch_core.tokens import KINDS, Kind

# A profile's token, ready for matching.
TERM = np.dtype([("key", "u4"), ("days", "u4"), ("strength", "f4"), ("share", "f4")])
# A token as all profiles see it. `crowd` counts their visitors, in steps.
KEY = np.dtype([("crowd", "f4"), ("log_crowd", "f4"), ("kind", "u4")])
# A profile's tokens of one kind, taken together.
STOCK = np.dtype([("size", "f4"), ("norm", "f4"), ("rarest", "f4")])

_OVERLAPS = ("nearness", "rarity", "jaccard", "cosine", "share_low", "share_high", "same_days", "surprise")
_NEARNESS, _RARITY, _JACCARD, _COSINE, _SHARE_LOW, _SHARE_HIGH, _SAME_DAYS, _SURPRISE = range(len(_OVERLAPS))
_WIDTH = len(_OVERLAPS)
_COMPARED = KINDS - 1  # all but EVERYONE
_SIZED = (Kind.IP.value, Kind.POINT.value, Kind.TOPIC.value, Kind.PAGE.value)
_RAREST = (Kind.IP.value, Kind.IP_BROWSER.value, Kind.CELL.value)
_BOTH = (
    *(f"{Kind(kind).name.lower()}.size" for kind in _SIZED),
    *(f"{Kind(kind).name.lower()}.rarest" for kind in _RAREST),
    *("half_hours", "days", "span", "device", "weekend_share"),
)
_JOINT = ("gap", "start_gap", "version_step", "hours", "core_km", "nearest_km", "frequent_km", "centre_km")
FEATURES = [
    *(f"{kind.name.lower()}.{overlap}" for kind in list(Kind)[:_COMPARED] for overlap in _OVERLAPS),
    *(f"{name}_{side}" for name in _BOTH for side in ("low", "high")),
    *_JOINT,
]
_FIRST_BOTH = _COMPARED * _WIDTH


class Population(NamedTuple):
    """Profiles by slot, and the keys that their terms point to."""

    terms: ListView
    traits: Array
    stocks: Array  # by slot and kind
    keys: Array
    log_total: float  # of a number above every crowd


@compiled
def take_stock(people: Population, slots: Array) -> None:
    """Bring the stocks of profiles up to date with their terms and crowds."""
    for slot in slots:
        stocks = people.stocks[slot]
        for stock in stocks:
            stock.size = stock.norm = stock.rarest = 0
        start = people.terms.starts[slot]
        for term in people.terms.heap[start : start + people.terms.sizes[slot]]:
            key = people.keys[term.key]
            stock = stocks[key.kind]
            stock.rarest = min(stock.rarest, key.crowd) if stock.size else key.crowd
            stock.size += 1
            stock.norm += (term.strength * (people.log_total - key.log_crowd)) ** 2
        for stock in stocks:
            stock.norm = np.sqrt(stock.norm)


@compiled
def describe(people: Population, first: Array, second: Array, marks: Array, rows: Array) -> None:
    """Write a row of FEATURES for each pair of slots. Runs of one `first` are fastest. `marks` is zero, by key."""
    start = 0
    while start < len(first):
        a, end = first[start], start
        own = people.terms.heap[people.terms.starts[a] : people.terms.starts[a] + people.terms.sizes[a]]
        for i in range(len(own)):
            marks[own[i].key] = i + 1
        while end < len(first) and first[end] == a:
            b, row = second[end], rows[end]
            row[:] = 0
            _add_overlaps(people, own, b, marks, row)
            _finish_overlaps(people.stocks[a], people.stocks[b], row)
            _compare(people.traits[a], people.traits[b], people.stocks[a], people.stocks[b], row)
            end += 1
        for term in own:
            marks[term.key] = 0
        start = end


@compiled
def _add_overlaps(people: Population, own: Array, b: int, marks: Array, row: Array) -> None:
    start, total = people.terms.starts[b], np.exp(people.log_total)
    for theirs in people.terms.heap[start : start + people.terms.sizes[b]]:
        mark = marks[theirs.key]
        if mark:
            ours, key = own[mark - 1], people.keys[theirs.key]
            if key.kind == _COMPARED:
                continue
            at, nearness = key.kind * _WIDTH, 1 / key.crowd
            row[at + _NEARNESS] = max(row[at + _NEARNESS], nearness)
            row[at + _RARITY] += nearness
            row[at + _JACCARD] += 1
            row[at + _COSINE] += ours.strength * theirs.strength * (people.log_total - key.log_crowd) ** 2
            row[at + _SHARE_LOW] += ours.share
            row[at + _SHARE_HIGH] += theirs.share
            row[at + _SAME_DAYS] += nearness * ((ours.days & theirs.days) != 0)
            # How much likelier each makes the other's token than the site at large does.
            row[at + _SURPRISE] += np.log(np.float32(1 + np.sqrt(ours.share * theirs.share) * total * nearness))


@compiled
def _finish_overlaps(a: Array, b: Array, row: Array) -> None:
    for kind in range(_COMPARED):
        at = kind * _WIDTH
        shared = row[at + _JACCARD]
        if shared:
            row[at + _JACCARD] = shared / (a[kind].size + b[kind].size - shared)
            row[at + _COSINE] /= a[kind].norm * b[kind].norm
            _both(row, at + _SHARE_LOW, row[at + _SHARE_LOW], row[at + _SHARE_HIGH])


@compiled
def _both(row: Array, at: int, a: float, b: float) -> int:
    row[at], row[at + 1] = min(a, b), max(a, b)
    return at + 2


@compiled
def _compare(a: np.record, b: np.record, a_stocks: Array, b_stocks: Array, row: Array) -> None:
    at = _FIRST_BOTH
    for kind in _SIZED:
        at = _both(row, at, a_stocks[kind].size, b_stocks[kind].size)
    for kind in _RAREST:
        at = _both(row, at, a_stocks[kind].rarest, b_stocks[kind].rarest)
    at = _both(row, at, a.half_hours, b.half_hours)
    at = _both(row, at, a.days, b.days)
    at = _both(row, at, a.last_half_hour - a.first_half_hour, b.last_half_hour - b.first_half_hour)
    at = _both(row, at, a.device, b.device)
    at = _both(row, at, a.weekend_share, b.weekend_share)

    if (a.first_half_hour, a.newest_version, a.oldest_version) > (
        b.first_half_hour,
        b.newest_version,
        b.oldest_version,
    ):
        a, b = b, a
    # A browser that lost its cookie starts after the old one ended, at the same version or a later one.
    row[at] = b.first_half_hour - min(a.last_half_hour, b.last_half_hour)
    row[at + 1] = b.first_half_hour - a.first_half_hour
    row[at + 2] = b.oldest_version - a.newest_version
    hours = np.float32(0)
    for hour in range(24):
        hours += a.hours[hour] * b.hours[hour]
    row[at + 3] = hours
    row[at + 4], row[at + 5] = core_distances_km(a.core, a.core_size, b.core, b.core_size)
    placed = a.core_size and b.core_size
    row[at + 6] = distance_km(a.frequent, b.frequent) if placed else FAR_KM
    row[at + 7] = distance_km(a.centre, b.centre) if placed else FAR_KM
