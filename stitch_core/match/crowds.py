"""The keys of a site: for each token in use, the profiles that have it and their rounded counts."""

import numpy as np

from stitch_core.base.arrays import grown
from stitch_core.base.compiling import compiled
from stitch_core.base.types import Counts, Keys, Mask, Rows, Slots
from stitch_core.features.population import KEY, LOCATION_KINDS, SHARE_STEPS, WHOLE_STEPS
from stitch_core.features.tokens import KIND_SHIFT, KINDS
from stitch_core.match.packed_terms import usage_of
from stitch_core.state.index import ABSENT, Index
from stitch_core.state.lists import ListView, Members
from stitch_core.state.table import Table

IS_LOCATION = np.isin(np.arange(KINDS), LOCATION_KINDS)
MOST_LISTED = 400  # unless blocking asks for more
_MOST_AT_A_LOCATION = 100  # a more crowded address or place gets no use and no shares


class Crowds:
    """Gives each token a key, which is its slot in `index` and in `rows`, and keeps track of the key's members.

    Only a crowd of up to `most_listed` is read by blocking, so only such a key lists its members. A larger one just
    counts them, and is *unlisted*. Its members can still be found by reading all profiles.
    """

    def __init__(self) -> None:
        self.index, self.most_listed = Index(), MOST_LISTED
        self.rows: Rows = np.zeros(0, KEY)
        self._members = Members()
        self._unlisted = Table([("members", "i8")])  # by token

    def members(self) -> ListView:
        """By key, the slots of its members, or none if it is unlisted."""
        return self._members.view(self.index.span)

    def members_of(self, keys: Slots) -> Slots:
        return self._members.get(keys).items

    def sizes(self, keys: Slots) -> Counts:
        sizes, counted = self.members().sizes[keys].astype(np.int64), self._counters(keys)
        sizes[counted != ABSENT] = self._unlisted.rows["members"][counted[counted != ABSENT]]
        return sizes

    def is_unlisted(self, keys: Slots) -> Mask:
        return self._counters(keys) != ABSENT  # type: ignore[no-any-return]

    def claim(self, tokens: Keys) -> Slots:
        """The key of each token."""
        keys, added = self.index.claim(tokens)
        self.rows = grown(self.rows, self.index.span)
        self.rows["kind"][keys[added]] = tokens[added] >> np.uint64(KIND_SHIFT)
        return keys

    def leave(self, keys: Slots, profiles: Slots) -> None:
        listed = self._count_unlisted(keys, -1)
        self._members.discard(keys[listed], profiles[listed])

    def join(self, keys: Slots, profiles: Slots) -> None:
        listed = self._count_unlisted(keys, 1)
        self._members.add(keys[listed], profiles[listed])
        crowded = np.unique(keys[self.members().sizes[keys] > self.most_listed])
        counters, _ = self._unlisted.claim(self.index.keys[crowded])
        self._unlisted.rows["members"][counters] = self._members.sizes[crowded]
        self._members.clear(crowded)

    def reopen_lists(self) -> Slots:
        """Give an empty list to each unlisted key that is no longer crowded, and return those keys.

        All their members must then `join` again.
        """
        counters = self._unlisted.slots()
        keys = self.index.find(self._unlisted.keys[counters])
        reopened = WHOLE_STEPS[self.rows["crowd_step"][keys]] <= self.most_listed
        self._unlisted.remove(counters[reopened])
        return keys[reopened]  # type: ignore[no-any-return]

    def recount(self, keys: Slots, peaks: Table) -> Mask:
        """Round the crowds of distinct keys, and drop those without members. Returns whether each crowd changed."""
        sizes, peak_slots = self.sizes(keys), peaks.find(self.index.keys[keys])
        remembered, crowds = (peak_slots != ABSENT) & (sizes > 0), sizes.copy()
        crowds[remembered] = np.maximum(sizes[remembered], peaks.rows["visitors"][peak_slots[remembered]])
        steps, unused = np.searchsorted(WHOLE_STEPS, crowds), keys[sizes == 0]
        stepped: Mask = (steps != self.rows["crowd_step"][keys]) & (sizes > 0)
        self.rows["crowd_step"][keys] = steps
        self._unlisted.remove(self._unlisted.present(self.index.keys[unused]))
        self.index.remove(unused)
        self.rows[unused] = np.zeros((), KEY)
        return stepped

    def describe_locations(self, keys: Slots, terms: ListView, profiles: Rows) -> Mask:
        """Work out the use and shares of the locations among `keys`. Returns whether each key changed.

        `terms` are the profiles' packed terms, and `profiles` has the columns `computer` and `hopper`.
        """
        return _describe_locations(keys, self.rows, self.members(), terms, profiles)

    def renumber(self) -> Slots:
        """Number the keys from 0 without gaps, which frees the memory of those that are gone.

        Returns each key's new number, by its old one.
        """
        new_keys, keys = np.zeros(self.index.span, np.int32), self.index.renumber()
        self.rows, self._members, new_keys[keys] = self.rows.take(keys), self._members.only(keys), np.arange(len(keys))
        return new_keys

    def _counters(self, keys: Slots) -> Slots:
        """Each key's slot in `_unlisted`, or ABSENT."""
        counters, empty = np.full(len(keys), ABSENT), np.flatnonzero(self.members().sizes[keys] == 0)
        counters[empty] = self._unlisted.find(self.index.keys[keys[empty]])
        return counters

    def _count_unlisted(self, keys: Slots, change: int) -> Mask:
        """Add `change` to the count of each unlisted key, as often as it occurs. Returns a mask of the other keys."""
        counters, counts = self._counters(keys), self._unlisted.rows["members"]
        counts += change * np.bincount(counters[counters != ABSENT], minlength=len(counts))
        return counters == ABSENT  # type: ignore[no-any-return]


@compiled
def _describe_locations(keys: Slots, rows: Rows, members: ListView, terms: ListView, profiles: Rows) -> Mask:
    changed = np.zeros(len(keys), np.bool_)
    for i in range(len(keys)):
        key, start, size = rows[keys[i]], members.starts[keys[i]], members.sizes[keys[i]]
        use = regulars = computers = hoppers = shares = 0
        if IS_LOCATION[key.kind] and WHOLE_STEPS[key.crowd_step] <= _MOST_AT_A_LOCATION:
            for member in members.heap[start : start + size]:
                days, weight = usage_of(terms, member, keys[i])
                use, regulars = use + weight, regulars + (days & (days - 1) != 0)
                computers, hoppers = computers + profiles[member].computer, hoppers + profiles[member].hopper
        if use:
            for count in (regulars, computers, hoppers):
                shares = shares * (SHARE_STEPS + 1) + (SHARE_STEPS * count + size - 1) // size
        use_step = 0
        while WHOLE_STEPS[use_step] < use:
            use_step += 1
        changed[i] = (key.use_step, key.shares) != (use_step, shares)
        key.use_step, key.shares = use_step, shares
    return changed
