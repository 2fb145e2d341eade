"""The features of a pair: overlap weighted by rarity, for each kind of token, and a comparison of traits.

Every feature is the same whichever visitor comes first, and none comes from a login.
"""

from math import lgamma
from typing import NamedTuple

import numpy as np

from stitch_core.base.arrays import bit_count
from stitch_core.base.compiling import compiled, lean
from stitch_core.base.parallel import blank_marks
from stitch_core.base.types import Array
from stitch_core.features.geo import FAR_KM, core_distances_km, distance_km
from stitch_core.features.tokens import KINDS, Kind
from stitch_core.state.lists import ListView

# A profile's token, ready for matching. A pooled profile counts the `visitors` in it that have the token.
TERM = np.dtype(
    [("key", "u4"), ("days", "u4"), ("strength", "f4"), ("share", "f4"), ("weight", "u2"), ("visitors", "u2")]
)
MOST_WEIGHT = 2**16 - 1
# A token as all profiles see it, in steps. `crowd` counts its visitors. An uncrowded address or place also has its
# `use` in half hours and the shares of its visitors that are `regulars`, `computers` and `hoppers` (who have several
# addresses in one network). Those tell a home from an office, and from a carrier's or a relay's address.
KEY = np.dtype(
    [(name, "f4") for name in ("crowd", "log_crowd", "use", "regulars", "computers", "hoppers")] + [("kind", "u4")]
)
# A profile's tokens of one kind, taken together.
KIND_TOTALS = np.dtype([("size", "f4"), ("weight", "f4"), ("norm", "f4"), ("rarest", "f4"), ("settled", "f4")])
SITES = (Kind.IP.value, Kind.NETWORK.value, Kind.POINT.value, Kind.CELL.value)

_OVERLAPS = ("nearness", "rarity", "jaccard", "cosine", "share_low", "share_high", "same_days", "likelihood")
_NEARNESS, _RARITY, _JACCARD, _COSINE, _SHARE_LOW, _SHARE_HIGH, _SAME_DAYS, _LIKELIHOOD = range(len(_OVERLAPS))
_SITE_OVERLAPS = ("regulars", "computers", "portion", "use", "hoppers")
_WIDTH, _SITE_WIDTH = len(_OVERLAPS), len(_SITE_OVERLAPS)
_COMPARED = tuple(kind.value for kind in Kind if kind not in (Kind.BAND, Kind.EVERYONE))
_OVERLAP_AT = np.array([_COMPARED.index(kind) * _WIDTH if kind in _COMPARED else -1 for kind in range(KINDS)])
_FIRST_SITE = len(_COMPARED) * _WIDTH
_FIRST_BOTH = _FIRST_SITE + len(SITES) * _SITE_WIDTH
_SITE_AT = np.array([_FIRST_SITE + SITES.index(kind) * _SITE_WIDTH if kind in SITES else 0 for kind in range(KINDS)])
_SIZED = tuple(Kind[name].value for name in ("IP", "NETWORK", "AGENT", "BROWSER", "DEVICE", "POINT", "TOPIC", "PAGE"))
_RAREST = (Kind.IP.value, Kind.IP_BROWSER.value, Kind.CELL.value, Kind.AGENT_REGION.value)
# The kinds that have a likelihood ratio, and how many draws the site's own habits count for in it.
_DRAWS = {Kind.IP: 2, Kind.TOPIC: 6, Kind.PAGE: 30, Kind.POINT: 4, Kind.CELL: 2, Kind.AREA: 2}
_CONCENTRATION = np.array([_DRAWS.get(kind, 0.0) for kind in Kind])
_NAMES = [kind.name.lower() for kind in Kind]
_BOTH = (
    *(f"{_NAMES[kind]}.size" for kind in _SIZED),
    *(f"{_NAMES[kind]}.rarest" for kind in _RAREST),
    *("ip.settled", "half_hours", "days", "span", "device", "weekend_share"),
)
# Sums of likelihood ratios, and the kinds that each reads.
SUMS = {"browsing": (Kind.TOPIC, Kind.PAGE), "likelihood": (Kind.TOPIC, Kind.PAGE, Kind.IP, Kind.CELL)}
FEATURES = [
    *(f"{_NAMES[kind]}.{overlap}" for kind in _COMPARED for overlap in _OVERLAPS),
    *(f"{_NAMES[kind]}.{overlap}" for kind in SITES for overlap in _SITE_OVERLAPS),
    *(f"{name}_{side}" for name in _BOTH for side in ("low", "high")),
    *("gap", "start_gap", "version_step", "hours", "core_km", "nearest_km", "frequent_km", "centre_km"),
    *SUMS,
    *("clock_gap", "week_gap"),
    "site_days",
]
_SITE_DAYS = FEATURES.index("site_days")
_LEAST_IDF = 0.3


class Population(NamedTuple):
    """Profiles by slot, and the keys that their terms point to."""

    terms: ListView
    traits: Array
    kind_totals: Array  # by slot and kind
    keys: Array
    log_total: float  # of a few times the site's visitors
    days: float  # of evidence in the window, in steps


@lean
def idf(people: Population, key: np.record) -> float:
    """How rare a token is. One-click visitors count in a crowd and not in the total, so it needs a floor."""
    return max(people.log_total - key.log_crowd, _LEAST_IDF)


@compiled
def update_kind_totals(people: Population, slots: Array) -> None:
    """Weigh the profiles' terms, and bring their stocks up to date with those terms and their crowds."""
    squares, settled, keys = np.zeros(KINDS), np.zeros(KINDS), people.keys
    for slot in slots:
        kind_totals, start = people.kind_totals[slot], people.terms.starts[slot]
        terms = people.terms.heap[start : start + people.terms.sizes[slot]]
        for kind in range(KINDS):
            kind_totals[kind].size = kind_totals[kind].rarest = kind_totals[kind].weight = squares[kind] = settled[
                kind
            ] = 0
        for term in terms:
            key = keys[term.key]
            stock, crowd = kind_totals[key.kind], max(key.crowd - term.visitors + 1, 1)
            stock.rarest = min(stock.rarest, crowd) if stock.size else crowd
            stock.size += 1
            stock.weight += term.weight
            term.strength = 1 + np.log(term.weight) if term.weight > 1 else 1.0
            squares[key.kind] += (term.strength * idf(people, key)) ** 2
            settled[key.kind] += term.weight * max(key.regulars, key.computers)
        for term in terms:
            term.share = term.weight / kind_totals[keys[term.key].kind].weight
        for kind in range(KINDS):
            kind_totals[kind].norm, kind_totals[kind].settled = (
                np.sqrt(squares[kind]),
                settled[kind] / max(kind_totals[kind].weight, 1),
            )


def describe(people: Population, first: Array, second: Array, width: int = len(FEATURES)) -> Array:
    """A row for each pair of slots, which starts with FEATURES. Runs of one `first` are fastest."""
    rows = np.empty((len(first), width), np.float32)
    # Sums are kept in double precision, so that their rounded values do not depend on the order of the terms.
    _describe(people, first, second, blank_marks(len(people.keys)), np.zeros(_FIRST_BOTH), rows)
    return rows


@lean
def _describe(people: Population, first: Array, second: Array, marks: Array, sums: Array, rows: Array) -> None:
    starts, sizes, terms = people.terms
    per_visitor, start = np.exp(-people.log_total), 0
    while start < len(first):
        a, end = first[start], start
        own = terms[starts[a] : starts[a] + sizes[a]]
        for i in range(len(own)):
            marks[own[i].key] = i + 1
        while end < len(first) and first[end] == a:
            b, row = second[end], rows[end]
            for theirs in terms[starts[b] : starts[b] + sizes[b]]:
                if marks[theirs.key]:
                    ours, key = own[marks[theirs.key] - 1], people.keys[theirs.key]
                    _add_overlap(ours, theirs, key, idf(people, key), per_visitor, sums)
            _finish_overlaps(people.kind_totals[a], people.kind_totals[b], sums, row)
            _compare(people.traits[a], people.traits[b], people.kind_totals[a], people.kind_totals[b], row)
            row[_SITE_DAYS] = people.days
            end += 1
        for term in own:
            marks[term.key] = 0
        start = end


@lean
def _add_overlap(
    ours: np.record, theirs: np.record, key: np.record, rarity: float, per_visitor: float, sums: Array
) -> None:
    if _OVERLAP_AT[key.kind] < 0:
        return
    # A pooled profile counts as one of the crowd, however many of its visitors have the token.
    crowd = max(key.crowd + 2.0 - ours.visitors - theirs.visitors, 2.0)
    at, nearness = _OVERLAP_AT[key.kind], 1 / crowd
    sums[at + _NEARNESS] = max(sums[at + _NEARNESS], nearness)
    sums[at + _RARITY] += nearness
    sums[at + _JACCARD] += 1
    sums[at + _COSINE] += ours.strength * theirs.strength * rarity * rarity
    sums[at + _SHARE_LOW] += ours.share
    sums[at + _SHARE_HIGH] += theirs.share
    sums[at + _SAME_DAYS] += nearness * bit_count(ours.days & theirs.days)
    if _CONCENTRATION[key.kind]:
        sums[at + _LIKELIHOOD] += _urn(3 * (crowd - 1) * per_visitor, ours.weight, theirs.weight)
    if key.use:
        at = _SITE_AT[key.kind]
        sums[at] += nearness * key.regulars
        sums[at + 1] += nearness * key.computers
        sums[at + 2] = max(sums[at + 2], (ours.weight + theirs.weight) / key.use)
        sums[at + 3] = max(sums[at + 3], key.use / key.crowd)
        sums[at + 4] += nearness * key.hoppers


@lean
def _urn(prior: float, a: float, b: float) -> float:
    """One term of the Dirichlet-multinomial log-likelihood ratio: that two sets of draws came from one urn."""
    few, many = min(a, b), max(a, b)
    if few > 8:
        return lgamma(prior + a + b) + lgamma(prior) - (lgamma(prior + few) + lgamma(prior + many))
    above = below = 1.0
    for draw in range(int(few)):
        above, below = above * (prior + many + draw), below * (prior + draw)
    return np.log(above / below)  # type: ignore[no-any-return]


@lean
def _finish_overlaps(a: Array, b: Array, sums: Array, row: Array) -> None:
    for kind in _COMPARED:
        at = _OVERLAP_AT[kind]
        shared = sums[at + _JACCARD]
        if _CONCENTRATION[kind] and a[kind].size and b[kind].size:
            sums[at + _LIKELIHOOD] -= _urn(_CONCENTRATION[kind], a[kind].weight, b[kind].weight)
        if shared:
            sums[at + _JACCARD] = shared / (a[kind].size + b[kind].size - shared)
            sums[at + _COSINE] /= a[kind].norm * b[kind].norm
            both(sums, at + _SHARE_LOW, sums[at + _SHARE_LOW], sums[at + _SHARE_HIGH])
            if _SITE_AT[kind]:
                sums[_SITE_AT[kind]] /= sums[at + _RARITY]
                sums[_SITE_AT[kind] + 1] /= sums[at + _RARITY]
                sums[_SITE_AT[kind] + 4] /= sums[at + _RARITY]
    for at in range(_FIRST_BOTH):
        row[at], sums[at] = sums[at], 0


@lean
def both(row: Array, at: int, a: float, b: float) -> int:
    """Write a value of each side, the lower first. Gives the next column."""
    row[at], row[at + 1] = min(a, b), max(a, b)
    return at + 2


@lean
def _compare(a: np.record, b: np.record, a_stocks: Array, b_stocks: Array, row: Array) -> None:
    at = _FIRST_BOTH
    for kind in _SIZED:
        at = both(row, at, a_stocks[kind].size, b_stocks[kind].size)
    for kind in _RAREST:
        at = both(row, at, a_stocks[kind].rarest, b_stocks[kind].rarest)
    at = both(row, at, a_stocks[Kind.IP.value].settled, b_stocks[Kind.IP.value].settled)
    at = both(row, at, a.half_hours, b.half_hours)
    at = both(row, at, a.days, b.days)
    at = both(row, at, a.last_half_hour - a.first_half_hour, b.last_half_hour - b.first_half_hour)
    at = both(row, at, a["device"], b["device"])
    at = both(row, at, a.weekend_share, b.weekend_share)

    a_start = (a.first_half_hour, a.newest_version, a.oldest_version)
    if a_start > (b.first_half_hour, b.newest_version, b.oldest_version):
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
    # Trees are slow to learn that independent evidence adds up.
    row[at + 8] = row[Kind.TOPIC.value * _WIDTH + _LIKELIHOOD] + row[Kind.PAGE.value * _WIDTH + _LIKELIHOOD]
    place = max(row[Kind.IP.value * _WIDTH + _LIKELIHOOD], row[Kind.CELL.value * _WIDTH + _LIKELIHOOD])
    row[at + 9] = row[at + 8] + place
    # People keep timetables: how far apart the two began in the day, and in the week.
    for column, period in ((at + 10, 48), (at + 11, 7 * 48)):
        ahead = (b.first_half_hour - a.first_half_hour) % period
        row[column] = min(ahead, period - ahead)
