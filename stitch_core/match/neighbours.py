"""Each visitor's nearest neighbours, by the TF-IDF cosine of its URL tokens.

They are a function of the profiles and their crowds, so nothing is stored and no order of arrival matters. Tokens
that very many visitors have are not read, which bounds the cost of a search whatever the size of the site.
"""

import numpy as np

from stitch_core.base.arrays import Ragged, grown
from stitch_core.base.compiling import compiled
from stitch_core.base.pauses import Pausable, pieces
from stitch_core.base.types import Floats, Indices, Integers, Keys, Mask, Rows, Slots
from stitch_core.features.population import COUNT_STEPS, SiteCounts
from stitch_core.features.tokens import Kind
from stitch_core.match.profile_index import ProfileIndex
from stitch_core.state.lists import Lists, ListView, Members

NEIGHBOUR_KINDS = (Kind.TOPIC, Kind.PAGE)
_TOPIC, _PAGE = (kind.value for kind in NEIGHBOUR_KINDS)
_MOST_CROWD = 400
_SEARCHES_A_PIECE = 512
_SCALE = 1 << 20  # sums are whole numbers, so that a pair's cosine is the same from either side


class Neighbours:
    """Keeps, for each profile, a list of the `count` nearest others. Ties go to the lower visitor key."""

    def __init__(self, profile_index: ProfileIndex, count: int) -> None:
        self._profile_index, self._count = profile_index, count
        self._nearest, self._nearest_to = Lists(np.int32), Members()
        self._min_cosines: Floats = np.zeros(0)  # by profile, of its farthest neighbour, or 0 if its list has room
        self._lengths: Floats = np.zeros(0, np.float32)  # by profile, of its TF-IDF vector of URL tokens

    def views(self) -> tuple[ListView, ListView]:
        """By profile: its nearest neighbours, and the profiles that have it as a neighbour. Empty if `count` is 0."""
        span = self._profile_index.profiles.span if self._count else 0
        return self._nearest.view(span), self._nearest_to.view(span)

    def follow(self, stale: Slots) -> Pausable[Slots]:
        """Update the lists after the terms or crowds of the `stale` profiles changed.

        Returns those profiles, and all others whose lists changed as a result.
        """
        if not self._count or not len(stale):
            return stale
        profiles = self._profile_index.profiles
        self._min_cosines, self._lengths = grown(self._min_cosines, profiles.span), grown(self._lengths, profiles.span)
        is_affected, is_changed = np.zeros((2, profiles.span), np.bool_)
        for slots in profiles.pieces(stale):
            self._lengths[slots] = _lengths(self._profile_index.population(slots).kind_totals)
            is_affected[self._nearest_to.get(slots).items] = True
            yield
        for slots in pieces(stale, _SEARCHES_A_PIECE):
            self._search(slots, is_affected)
            yield
        is_affected[stale], is_changed[stale] = False, True
        for slots in pieces(np.flatnonzero(is_affected), _SEARCHES_A_PIECE):
            is_changed[self._search(slots, is_affected)] = True
            yield
        return np.flatnonzero(is_changed)

    def _search(self, slots: Slots, overtaken: Mask) -> Slots:
        """Find the neighbours of `slots` again, and return the slots whose lists changed.

        Sets `overtaken` for the profiles on whose lists one of `slots` may now belong.
        """
        index, old = self._profile_index, self._nearest.get(slots)
        terms, members, keys = index.profiles.terms(slots), index.members(_MOST_CROWD), index.profiles.keys
        lists = _nearest(
            terms, index.site(), members, keys, slots, self._count, self._lengths, self._min_cosines, overtaken
        )
        self._nearest.set(slots, new := Ragged(*lists))
        return self._nearest_to.mirror(slots, old, new)


@compiled
def _nearest(
    terms: Ragged,
    site: SiteCounts,
    members: ListView,
    keys: Keys,
    slots: Slots,
    count: int,
    lengths: Floats,
    min_cosines: Floats,
    overtaken: Mask,
) -> tuple[Indices, Slots]:
    """Find the neighbours of `slots`, whose terms are `terms`, and update `min_cosines` and `overtaken`.

    Returns the bounds and items of the new lists.
    """
    bounds, nearest = np.zeros(len(slots) + 1, np.int64), np.empty(len(slots) * count, np.int32)
    sums, met = np.zeros(len(overtaken), np.int64), np.empty(len(overtaken), np.int64)
    for number in range(len(slots)):
        a, a_terms = slots[number], terms.items[terms.bounds[number] : terms.bounds[number + 1]]
        others = met[: _overlaps(a_terms, site, members, a, sums, met)]
        cosines = np.empty(len(others))
        for i in range(len(others)):
            b = others[i]
            cosines[i], sums[b] = sums[b] / (lengths[a] * lengths[b]), 0
            overtaken[b] |= cosines[i] >= min_cosines[b]
        min_cosines[a] = np.partition(cosines, len(others) - count)[len(others) - count] if len(others) >= count else 0
        above, tied = others[cosines > min_cosines[a]], others[cosines == min_cosines[a]]
        chosen = np.concatenate((above, tied[np.argsort(keys[tied])]))[:count]
        bounds[number + 1] = bounds[number] + len(chosen)
        for i in range(len(chosen)):
            nearest[bounds[number] + i] = chosen[i]
    return bounds, nearest[: bounds[-1]]


@compiled
def _overlaps(terms: Rows, site: SiteCounts, members: ListView, a: int, sums: Integers, met: Slots) -> int:
    """Add to `sums` the dot product of `a`, which has these terms, with each other profile that shares a URL token.

    Lists those profiles in `met`, and returns their number.
    """
    size = 0
    for term in terms:
        key = site.keys[term.key]
        if (key.kind == _TOPIC or key.kind == _PAGE) and COUNT_STEPS[key.crowd_step] <= _MOST_CROWD:
            weight, first = 1 + int(_SCALE * site.idfs[key.crowd_step] ** 2), members.starts[term.key]
            for b in members.heap[first : first + members.sizes[term.key]]:
                if b != a:
                    met[size] = b
                    size += sums[b] == 0
                    sums[b] += weight
    return size


def _lengths(kind_totals: Rows) -> Floats:
    """The length of each profile's TF-IDF vector of URL tokens."""
    norms = kind_totals["norm"]
    return np.sqrt(norms[:, _TOPIC] ** 2 + norms[:, _PAGE] ** 2)  # type: ignore[no-any-return]
