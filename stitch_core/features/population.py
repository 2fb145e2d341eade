"""Profiles in the form that compiled matching code reads.

A *key* is a token as the whole site sees it, with its crowd: the number of visitors that have it. A *term* is one
profile's use of a key. A profile is its terms, its traits, and the totals of its terms for each kind of token.
"""

from typing import NamedTuple

import numpy as np

from stitch_core.base.compiling import compiled, lean
from stitch_core.base.types import Rows, Slots
from stitch_core.features.tokens import KINDS, Kind
from stitch_core.state.lists import ListView

TERM = np.dtype(
    [
        ("key", "u4"),  # the slot of the token in `Population.keys`
        ("days", "u4"),  # as in TOKEN
        ("strength", "f4"),  # 1 + log(weight): the term frequency of TF-IDF
        ("share", "f4"),  # the weight, as a share of the profile's weight in this kind of token
        ("weight", "u2"),  # as in TOKEN, up to MAX_WEIGHT
        ("visitors", "u2"),  # 1, or in a group's profile the number of its visitors that have the token
    ]
)
MAX_WEIGHT = 2**16 - 1

# The kinds of token that say where a visitor is: its addresses and places.
LOCATION_KINDS = (Kind.IP.value, Kind.NETWORK.value, Kind.POINT.value, Kind.CELL.value)

# Counts and shares are rounded up to steps. The four from `use` on are 0 except for an uncrowded location, where they
# tell a home from an office, and from a carrier's or a relay's address.
KEY = np.dtype(
    [
        ("crowd", "f4"),
        ("log_crowd", "f4"),
        ("use", "f4"),  # the half hours that all its visitors spent there
        ("regulars", "f4"),  # the share of its visitors that were there on several days
        ("computers", "f4"),  # the share that are computers
        ("hoppers", "f4"),  # the share that have more addresses than networks
        ("kind", "u4"),
    ]
)

# A profile's terms of one kind, taken together.
KIND_TOTALS = np.dtype(
    [
        ("size", "f4"),  # how many there are
        ("weight", "f4"),  # the sum of their weights
        ("norm", "f4"),  # the length of their TF-IDF vector
        ("rarest", "f4"),  # their smallest crowd, in which a group counts as one visitor
        ("settled", "f4"),  # the mean, by weight, of the larger of their keys' `regulars` and `computers`
    ]
)
_MIN_IDF = 0.3


class Population(NamedTuple):
    """Profiles by slot, and the keys that their terms point to."""

    terms: ListView  # of TERM
    traits: Rows  # of TRAITS
    kind_totals: Rows  # of KIND_TOTALS, by slot and kind
    keys: Rows  # of KEY
    log_total: float  # the logarithm of a few times the number of the site's visitors
    days: float  # the site's age: the days of evidence in the window, in steps


@lean
def idf(population: Population, key: np.record) -> float:
    """The inverse document frequency of a token: the rarer, the higher.

    One-click visitors count in a crowd but not in the total, so a crowd can exceed the total. Hence the floor.
    """
    return max(population.log_total - key.log_crowd, _MIN_IDF)


@compiled
def update_kind_totals(population: Population, slots: Slots) -> None:
    """Recompute, in place, the profiles' `kind_totals` and the `strength` and `share` of their terms.

    Call it after their terms, or the keys of those terms, have changed.
    """
    squares, settled, keys = np.zeros(KINDS), np.zeros(KINDS), population.keys
    for slot in slots:
        kind_totals, start = population.kind_totals[slot], population.terms.starts[slot]
        terms = population.terms.heap[start : start + population.terms.sizes[slot]]
        for kind in range(KINDS):
            totals = kind_totals[kind]
            totals.size = totals.rarest = totals.weight = squares[kind] = settled[kind] = 0
        for term in terms:
            key = keys[term.key]
            totals, crowd = kind_totals[key.kind], max(key.crowd - term.visitors + 1, 1)
            totals.rarest = min(totals.rarest, crowd) if totals.size else crowd
            totals.size += 1
            totals.weight += term.weight
            term.strength = 1 + np.log(term.weight) if term.weight > 1 else 1.0
            squares[key.kind] += (term.strength * idf(population, key)) ** 2
            settled[key.kind] += term.weight * max(key.regulars, key.computers)
        for term in terms:
            term.share = term.weight / kind_totals[keys[term.key].kind].weight
        for kind in range(KINDS):
            totals = kind_totals[kind]
            totals.norm, totals.settled = np.sqrt(squares[kind]), settled[kind] / max(totals.weight, 1)
