"""Each visitor's nearest neighbours, by the TF-IDF cosine of its URL tokens.

They are a function of the profiles and their crowds, so nothing is stored and no order of arrival matters. Tokens
that very many visitors have are not read, which bounds the cost of a search whatever the size of the site.
"""

import numpy as np

from stitch_core.base.arrays import Ragged, distinct, grown
from stitch_core.base.compiling import compiled
from stitch_core.base.types import Array
from stitch_core.features.pair import Population, idf
from stitch_core.features.tokens import Kind
from stitch_core.match.profile_index import ProfileIndex
from stitch_core.state.lists import Lists, ListView, Members

NEIGHBOUR_KINDS = (Kind.TOPIC, Kind.PAGE)
_TOPIC, _PAGE = (kind.value for kind in NEIGHBOUR_KINDS)
_MOST_CROWD = 400
_SCALE = 1 << 20  # sums are whole numbers, so that a pair's cosine is the same from either side


class Neighbours:
    def __init__(self, profile_index: ProfileIndex, count: int) -> None:
        self._profile_index, self._count = profile_index, count
        self._nearest, self._nearest_to = Lists(np.int32), Members()
        self._bars: Array = np.zeros(0)  # by profile, the cosine of the last on its list, or 0 while that has room
        self._sums: Array = np.zeros(0, np.int64)  # by profile, all zero between calls

    def views(self) -> tuple[ListView, ListView]:
        """Whom each profile lists, and who lists it."""
        return self._nearest.view(self._profile_index.profiles.span), self._nearest_to.view(
            self._profile_index.profiles.span
        )

    def follow(self, stale: Array) -> Array:
        """Take in the profiles whose terms or crowds changed. Gives them and all whose lists changed as a result."""
        if not self._count or not len(stale):
            return stale
        self._bars, self._sums = (grown(array, self._profile_index.profiles.span) for array in (self._bars, self._sums))
        listing = self._nearest_to.get(stale).items
        _, overtaken = self._search(stale)
        changed, _ = self._search(np.setdiff1d(np.append(listing, overtaken), stale))
        return distinct(np.append(stale, changed))

    def _search(self, slots: Array) -> tuple[Array, Array]:
        """Gives those whose lists changed, and the profiles on whose lists one of `slots` may now belong."""
        profile_index, old = self._profile_index, self._nearest.get(slots)
        people, keys = profile_index.population(), profile_index.profiles.keys
        *lists, overtaken = _nearest(people, profile_index.members(), keys, slots, self._count, self._bars, self._sums)
        new = Ragged(*lists)
        self._nearest.set(slots, new)
        return self._nearest_to.mirror(slots, old, new), np.flatnonzero(overtaken)


@compiled
def _nearest(
    people: Population, members: ListView, keys: Array, slots: Array, count: int, bars: Array, sums: Array
) -> tuple[Array, Array, Array]:
    bounds, nearest = np.zeros(len(slots) + 1, np.int64), np.empty(len(slots) * count, np.int32)
    overtaken, met = np.zeros(len(bars), np.bool_), np.empty(len(bars), np.int64)
    for number in range(len(slots)):
        a = slots[number]
        others = met[: _overlaps(people, members, a, sums, met)]
        cosines, length = np.empty(len(others)), _length(people, a)
        for i in range(len(others)):
            b = others[i]
            cosines[i], sums[b] = sums[b] / (length * _length(people, b)), 0
            overtaken[b] |= cosines[i] >= bars[b]
        bars[a] = np.partition(cosines, len(others) - count)[len(others) - count] if len(others) >= count else 0
        above, tied = others[cosines > bars[a]], others[cosines == bars[a]]
        chosen = np.concatenate((above, tied[np.argsort(keys[tied])]))[:count]
        bounds[number + 1] = bounds[number] + len(chosen)
        for i in range(len(chosen)):
            nearest[bounds[number] + i] = chosen[i]
    return bounds, nearest[: bounds[-1]], overtaken


@compiled
def _overlaps(people: Population, members: ListView, a: int, sums: Array, met: Array) -> int:
    """Add up what each other profile shares with `a`, and list them in `met`. Gives their number."""
    size, start = 0, people.terms.starts[a]
    for term in people.terms.heap[start : start + people.terms.sizes[a]]:
        key = people.keys[term.key]
        if (key.kind == _TOPIC or key.kind == _PAGE) and key.crowd <= _MOST_CROWD:
            weight, first = 1 + int(_SCALE * idf(people, key) ** 2), members.starts[term.key]
            for b in members.heap[first : first + members.sizes[term.key]]:
                if b != a:
                    met[size] = b
                    size += sums[b] == 0
                    sums[b] += weight
    return size


@compiled
def _length(people: Population, slot: int) -> float:
    return np.sqrt(people.kind_totals[slot, _TOPIC].norm ** 2 + people.kind_totals[slot, _PAGE].norm ** 2)  # type: ignore[no-any-return]
