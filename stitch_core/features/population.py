"""Profiles in the form that compiled matching code reads.

A *key* is a token as the whole site sees it, with its crowd: the number of visitors that have it. A *term* is one
profile's use of a key. A profile is its terms, its traits, and the totals of its terms for each kind of token.

This form is several times larger than the one in which match keeps profiles, so it is built only for the few thousand
that are being compared.
"""

from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from stitch_core.base.arrays import Ragged
from stitch_core.base.compiling import compiled, lean
from stitch_core.base.types import Counts, Floats, Integers, Rows
from stitch_core.features.tokens import KINDS, Kind

TERM = np.dtype(
    [
        ("key", "u4"),  # the slot of the token in `SiteCounts.keys`
        ("days", "u4"),  # as in TOKEN
        ("weight", "u2"),  # as in TOKEN, up to MAX_WEIGHT
        ("visitors", "u2"),  # 1, or in a group's profile the number of its visitors that have the token
    ]
)
MAX_WEIGHT = 2**16 - 1

# The kinds of token that say where a visitor is: its addresses and places.
LOCATION_KINDS = (Kind.IP.value, Kind.NETWORK.value, Kind.POINT.value, Kind.CELL.value)

# A count is rounded up to one of these. Each step rescores the token's visitors, so the steps widen quickly.
WHOLE_STEPS = np.array([*range(9), 10, 12, 15, 20, 25, 30, 40, 60, *(100 * 2**n for n in range(26))])
COUNT_STEPS = WHOLE_STEPS.astype(np.float32)  # the same, as features read them
SHARE_STEPS = 5  # a share is rounded up to fifths
# Every combination of three shares of a location's visitors, in the order of the digits of a number in base 6.
SHARES = (np.array(list(product(range(SHARE_STEPS + 1), repeat=3))) / SHARE_STEPS).astype(np.float32)
# Its columns: those that were there on several days, those that are computers, and those with more addresses than
# networks.
REGULARS, COMPUTERS, HOPPERS = range(3)

# The last two are 0 except for an uncrowded location, where they tell a home from an office, and from a carrier's or a
# relay's address.
KEY = np.dtype(
    [
        ("kind", "u1"),
        ("crowd_step", "u1"),  # the position of its crowd in COUNT_STEPS
        ("use_step", "u1"),  # the same for the half hours that all its visitors spent there
        ("shares", "u1"),  # a row of SHARES
    ]
)

# A profile's terms of one kind, taken together.
KIND_TOTALS = np.dtype(
    [
        ("size", "f4"),  # how many there are
        ("weight", "f4"),  # the sum of their weights
        ("norm", "f4"),  # the length of their TF-IDF vector
        ("rarest", "f4"),  # their smallest crowd, in which a group counts as one visitor
        ("settled", "f4"),  # the mean, by weight, of the larger of their keys' shares of regulars and of computers
    ]
)
# KIND_TOTALS while they are added up. `counts` has the size above 40 bits of weight, and `others` is the least number
# of other visitors on a key.
_SUMS = np.dtype([("squares", "f8"), ("settled", "f8"), ("counts", "i8"), ("others", "i8")])
_NO_CROWD = 1 << 40
_MIN_IDF = 0.3
_LOG_CROWDS = np.log(np.maximum(COUNT_STEPS, 1).astype(np.float64)).astype(np.float32).astype(np.float64)
_SETTLED = np.maximum(SHARES[:, REGULARS], SHARES[:, COMPUTERS])


class SiteCounts(NamedTuple):
    """What all profiles are measured against."""

    keys: Rows  # of KEY
    idfs: Floats  # by `crowd_step`, the inverse document frequency of TF-IDF: the rarer a token, the higher
    strengths: Floats  # by weight, 1 + log(weight): the term frequency of TF-IDF
    log_total: float  # the logarithm of a few times the number of the site's visitors
    days: float  # the site's age: the days of evidence in the window, in steps


class Population(NamedTuple):
    """Some profiles of a site, numbered from 0."""

    terms: Ragged  # of TERM
    traits: Rows  # of TRAITS
    kind_totals: Rows  # of KIND_TOTALS, by profile and kind
    site: SiteCounts


def site_of(keys: Rows, total: float, days: float) -> SiteCounts:
    # One-click visitors count in a crowd but not in the total, so a crowd can exceed the total. Hence the floor.
    log_total = float(np.log(total))
    return SiteCounts(keys, np.maximum(log_total - _LOG_CROWDS, _MIN_IDF), _strengths(), log_total, days)


def population_of(terms: Ragged, traits: Rows, site: SiteCounts) -> Population:
    kind_totals = np.empty((len(traits), KINDS), KIND_TOTALS)
    _add_up_kinds(terms, site, np.empty(KINDS, _SUMS), kind_totals)
    return Population(terms, traits, kind_totals, site)


def blank_places(term_counts: Counts) -> Integers:
    """An empty hash table for `place_of`, with ample room for the terms of any one profile."""
    return np.zeros(1 << max(8 * int(term_counts.max(initial=0)), 4000).bit_length(), np.uint32)


@lean
def place_of(key: int, terms: Rows, places: Integers) -> int:
    """The cell of `places` that holds the position plus 1 of the key's term, or else the empty cell where it belongs.

    A table for one profile stays in the CPU's cache, which an array with an entry for each of the site's keys does not.
    """
    last, one = np.uint64(len(places) - 1), np.uint64(1)  # unsigned, so that numba tests no index for being negative
    cell = _first_cell(key, places)
    while places[cell] and terms[places[cell] - one].key != key:
        cell = (cell + one) & last
    return cell  # type: ignore[no-any-return]


@lean
def _first_cell(key: int, places: Integers) -> Any:
    return np.uint64(np.int64(key) * 0x61C88647 >> 19) & np.uint64(len(places) - 1)


@lean
def list_likely(others: Rows, places: Integers, likely: Integers) -> int:
    """List the positions of those of another profile's terms that `places` may hold, and return how many they are.

    Few are there. This rules out most of the rest without a branch for the processor to mispredict.
    """
    count = 0
    for i in range(len(others)):
        likely[np.uint64(count)] = i
        count += places[_first_cell(others[i].key, places)] != 0
    return count


@lean
def note_places(terms: Rows, places: Integers) -> None:
    for i in range(len(terms)):
        places[place_of(terms[i].key, terms, places)] = i + 1


@lean
def clear_places(terms: Rows, places: Integers) -> None:
    """Empty a table that holds these terms. The last goes first, since its search may pass the cells of the others."""
    for i in range(len(terms) - 1, -1, -1):
        places[place_of(terms[i].key, terms, places)] = 0


@cache
def _strengths() -> Floats:
    return _strengths_of(np.arange(MAX_WEIGHT + 1).astype(np.uint16))


@compiled
def _strengths_of(weights: Integers) -> Floats:
    """Compiled, because numpy's logarithm differs in its last digit from one processor to another."""
    strengths = np.ones(len(weights), np.float32)
    for i in range(len(weights)):
        if weights[i] > 1:
            strengths[i] = 1 + np.log(weights[i])
    return strengths


@lean
def _add_up_kinds(terms: Ragged, site: SiteCounts, sums: Rows, kind_totals: Rows) -> None:
    """Fill `kind_totals`. `sums` is a scratch array by kind. The loop over terms has no branch to mispredict."""
    keys, idfs, strengths = site.keys, site.idfs, site.strengths
    for profile in range(len(kind_totals)):
        for kind in range(KINDS):
            running = sums[kind]
            running.squares, running.settled, running.counts, running.others = 0, 0, 0, _NO_CROWD
        own = terms.items[terms.bounds[profile] : terms.bounds[profile + 1]]
        for i in range(len(own)):
            weight, key = own[i].weight, keys[own[i].key]
            running, step, shares = sums[key.kind], key.crowd_step, key.shares
            running.others = min(running.others, WHOLE_STEPS[step] - own[i].visitors)
            running.counts += (1 << 40) + weight
            running.squares += (strengths[weight] * idfs[step]) ** 2
            running.settled += weight * _SETTLED[shares]
        for kind in range(KINDS):
            running, totals = sums[kind], kind_totals[profile, kind]
            totals.size, totals.weight = running.counts >> 40, running.counts & (1 << 40) - 1
            totals.rarest = max(running.others + 1, 1) * (running.counts > 0)
            totals.norm = np.sqrt(running.squares)
            totals.settled = running.settled / max(totals.weight, 1) if running.settled else 0
