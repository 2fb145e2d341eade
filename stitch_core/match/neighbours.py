"""Each visitor's nearest neighbours, by the TF-IDF cosine of its URL tokens.

They are a function of the profiles and their crowds, so nothing is stored and no order of arrival matters. Tokens
that very many visitors have are not read, which bounds the cost of a search whatever the size of the site.
"""

import numpy as np

from stitch_core.base.arrays import Ragged, distinct, grown
from stitch_core.base.compiling import compiled
from stitch_core.base.types import Floats, Indices, Integers, Keys, Mask, Slots
from stitch_core.features.population import Population, idf
from stitch_core.features.tokens import Kind
from stitch_core.match.profile_index import ProfileIndex
from stitch_core.state.lists import Lists, ListView, Members

NEIGHBOUR_KINDS = (Kind.TOPIC, Kind.PAGE)
_TOPIC, _PAGE = (kind.value for kind in NEIGHBOUR_KINDS)
_MOST_CROWD = 400
_SCALE = 1 << 20  # sums are whole numbers, so that a pair's cosine is the same from either side


class Neighbours:
    """Keeps, for each profile, a list of the `count` nearest others. Ties go to the lower visitor key."""

    def __init__(self, profile_index: ProfileIndex, count: int) -> None:
        self._profile_index, self._count = profile_index, count
        self._nearest, self._nearest_to = Lists(np.int32), Members()
        self._min_cosines: Floats = np.zeros(0)  # by profile, of its farthest neighbour, or 0 if its list has room
        self._sums: Integers = np.zeros(0, np.int64)  # by profile, all zero between calls

    def views(self) -> tuple[ListView, ListView]:
        """By profile: its nearest neighbours, and the profiles that have it as a neighbour."""
        span = self._profile_index.profiles.span
        return self._nearest.view(span), self._nearest_to.view(span)

    def follow(self, stale: Slots) -> Slots:
        """Update the lists after the terms or crowds of the `stale` profiles changed.

        Returns those profiles, and all others whose lists changed as a result.
        """
        if not self._count or not len(stale):
            return stale
        self._min_cosines, self._sums = (
            grown(array, self._profile_index.profiles.span) for array in (self._min_cosines, self._sums)
        )
        listing = self._nearest_to.get(stale).items
        _, overtaken = self._search(stale)
        changed, _ = self._search(np.setdiff1d(np.append(listing, overtaken), stale))
        return distinct(np.append(stale, changed))

    def _search(self, slots: Slots) -> tuple[Slots, Slots]:
        """Find the neighbours of `slots` again.

        Returns the slots whose lists changed, and the profiles on whose lists one of `slots` may now belong.
        """
        profile_index, old = self._profile_index, self._nearest.get(slots)
        population, keys = profile_index.population(), profile_index.profiles.keys
        *lists, overtaken = _nearest(
            population, profile_index.members(), keys, slots, self._count, self._min_cosines, self._sums
        )
        new = Ragged(*lists)
        self._nearest.set(slots, new)
        return self._nearest_to.mirror(slots, old, new), np.flatnonzero(overtaken)


@compiled
def _nearest(
    population: Population, members: ListView, keys: Keys, slots: Slots, count: int, min_cosines: Floats, sums: Integers
) -> tuple[Indices, Slots, Mask]:
    """Find the neighbours of `slots`, and update their `min_cosines`.

    Returns the bounds and items of the new lists and, by profile, whether one of `slots` is near enough for its list.
    """
    bounds, nearest = np.zeros(len(slots) + 1, np.int64), np.empty(len(slots) * count, np.int32)
    overtaken, met = np.zeros(len(min_cosines), np.bool_), np.empty(len(min_cosines), np.int64)
    for number in range(len(slots)):
        a = slots[number]
        others = met[: _overlaps(population, members, a, sums, met)]
        cosines, length = np.empty(len(others)), _length(population, a)
        for i in range(len(others)):
            b = others[i]
            cosines[i], sums[b] = sums[b] / (length * _length(population, b)), 0
            overtaken[b] |= cosines[i] >= min_cosines[b]
        min_cosines[a] = np.partition(cosines, len(others) - count)[len(others) - count] if len(others) >= count else 0
        above, tied = others[cosines > min_cosines[a]], others[cosines == min_cosines[a]]
        chosen = np.concatenate((above, tied[np.argsort(keys[tied])]))[:count]
        bounds[number + 1] = bounds[number] + len(chosen)
        for i in range(len(chosen)):
            nearest[bounds[number] + i] = chosen[i]
    return bounds, nearest[: bounds[-1]], overtaken


@compiled
def _overlaps(population: Population, members: ListView, a: int, sums: Integers, met: Slots) -> int:
    """Add to `sums` the dot product of `a` with each other profile that shares a URL token.

    Lists those profiles in `met`, and returns their number.
    """
    size, start = 0, population.terms.starts[a]
    for term in population.terms.heap[start : start + population.terms.sizes[a]]:
        key = population.keys[term.key]
        if (key.kind == _TOPIC or key.kind == _PAGE) and key.crowd <= _MOST_CROWD:
            weight, first = 1 + int(_SCALE * idf(population, key) ** 2), members.starts[term.key]
            for b in members.heap[first : first + members.sizes[term.key]]:
                if b != a:
                    met[size] = b
                    size += sums[b] == 0
                    sums[b] += weight
    return size


@compiled
def _length(population: Population, slot: int) -> float:
    """The length of a profile's TF-IDF vector of URL tokens."""
    topics, pages = population.kind_totals[slot, _TOPIC], population.kind_totals[slot, _PAGE]
    return np.sqrt(topics.norm**2 + pages.norm**2)  # type: ignore[no-any-return]
