"""Blocking: which visitors have each token, how crowded it is, and the pairs that the uncrowded ones propose."""

from collections.abc import Iterator

import numpy as np

from stitch_core.arrays import Array, Ragged, compiled, distinct, grown
from stitch_core.features import FEATURES, KEY, STOCK, TERM, Population, describe, take_stock
from stitch_core.state.index import ABSENT, Index
from stitch_core.state.lists import Lists, ListView, Members
from stitch_core.state.table import Table
from stitch_core.tokens import KIND_SHIFT, KINDS, TOKEN, TRAITS, Kind

# A crowd is rounded up to one of these. Each step rescores the key's visitors, so the steps widen quickly.
CROWD_STEPS = np.array([*range(9), 10, 12, 15, 20, 25, 30, 40, 60, *(100 * 2**n for n in range(26))])
_EVERYONE = np.array([Kind.EVERYONE << KIND_SHIFT], np.uint64)
_PAIRS_A_BLOCK = 1 << 16


class Directory:
    """Every profile in the window, indexed by token."""

    def __init__(self, caps: dict[str, int], kinds: set[Kind]) -> None:
        self.profiles = Table(TRAITS, item=TOKEN)
        # The crowd that a token had before days left the window. Without it, the last two visitors left on a
        # carrier's address would look like a household.
        self.peaks = Table([("visitors", "i8")])
        self._caps = np.array([caps.get(kind.name.lower(), 0) for kind in Kind], np.float32)
        self._wanted = np.array([kind in kinds or kind == Kind.EVERYONE for kind in Kind]) | (self._caps > 0)
        self._index, self._members, self._terms = Index(), Members(), Lists(TERM)
        self._keys: Array = np.zeros(0, KEY)
        self._marks: Array = np.zeros(0, np.uint16)  # by key, all zero between calls
        self._stocks: Array = np.zeros((0, KINDS), STOCK)
        self._stamps: Array = np.zeros(0, np.int64)  # by profile, all zero between calls
        self._counted: list[Array] = []  # keys whose visitors changed
        self._changed: list[Array] = []  # profiles

    def restore(self) -> None:
        slots = self.profiles.slots()
        self._index_tokens(slots, self.profiles.items.get(slots), by_expiry=False)
        self.refresh()

    def put(self, visitors: Array, traits: Array, tokens: Ragged, *, by_expiry: bool) -> None:
        """Take in profiles. Nothing may be asked until `refresh`."""
        slots, _ = self.profiles.claim(visitors)
        self.profiles.rows[slots] = traits
        self.profiles.items.set(slots, tokens)
        self.profiles.touch(slots)
        self._index_tokens(slots, tokens, by_expiry=by_expiry)

    def _index_tokens(self, slots: Array, tokens: Ragged, *, by_expiry: bool) -> None:
        if not self._wanted.all():
            tokens = tokens.where(self._wanted[tokens.items["token"] >> KIND_SHIFT])
        keys, _ = self._index.claim(tokens.items["token"])
        self._keys, self._marks = grown(self._keys, self._index.span), grown(self._marks, self._index.span)
        terms, old = Ragged(tokens.bounds, np.empty(len(keys), TERM)), self._terms.get(slots)
        joined, left = _make_terms(tokens, keys, old, self._keys, self._marks, terms.items)
        self._terms.set(slots, terms)
        left_keys = old.items["key"][left].astype(np.int64)
        if by_expiry:
            self._remember_crowds(distinct(left_keys))
        self._members.discard(left_keys, slots[old.owners[left]])
        self._members.add(keys[joined], slots[terms.owners[joined]])
        self._counted += [left_keys, keys[joined]]
        self._changed.append(slots)

    def _remember_crowds(self, keys: Array) -> None:
        keys = keys[self._members.sizes[keys] > 1]
        slots, _ = self.peaks.claim(self._index.keys[keys])
        peaks = self.peaks.rows["visitors"]
        self.peaks.touch(slots[self._members.sizes[keys] > peaks[slots]])
        peaks[slots] = np.maximum(peaks[slots], self._members.sizes[keys])

    def refresh(self) -> Array:
        """Recount the crowds, and give the slots of all profiles whose scores may have moved."""
        keys, changed = (distinct(np.concatenate([np.zeros(0, np.int64), *part])) for part in self._pending())
        sizes = self._members.view(self._index.span).sizes[keys]
        peak_slots = self.peaks.find(self._index.keys[keys])
        remembered = (peak_slots != ABSENT) & (sizes > 0)
        self.peaks.remove(peak_slots[(peak_slots != ABSENT) & ~remembered])
        self._index.remove(keys[sizes == 0])
        sizes[remembered] = np.maximum(sizes[remembered], self.peaks.rows["visitors"][peak_slots[remembered]])
        crowds = CROWD_STEPS[np.searchsorted(CROWD_STEPS, sizes)].astype(np.float32)
        stepped = crowds != self._keys["crowd"][keys]
        keys, crowds = keys[stepped], crowds[stepped]
        self._keys["crowd"][keys], self._keys["log_crowd"][keys] = crowds, np.log(np.maximum(crowds, 1))

        self._stocks, self._stamps = grown(self._stocks, self.profiles.span), grown(self._stamps, self.profiles.span)
        stale = distinct(np.concatenate([changed, self._members.get(keys).items]))
        take_stock(self.population(), stale)
        return stale

    def _pending(self) -> tuple[list[Array], list[Array]]:
        pending, self._counted, self._changed = (self._counted, self._changed), [], []
        return pending

    def drop_empty(self, slots: Array) -> None:
        self.profiles.remove(slots[self.profiles.items.sizes[slots] == 0])

    def population(self) -> Population:
        everyone = self._index.find(_EVERYONE)[0]
        total = 2 * float(self._keys["crowd"][everyone]) if everyone != ABSENT else 2.0
        terms = self._terms.view(self.profiles.span)
        return Population(terms, self.profiles.rows, self._stocks, self._keys, float(np.log(total)))

    def candidates(self, slots: Array) -> Iterator[tuple[Array, Array]]:
        """In blocks, each pair that shares an uncrowded key and has a visitor among the ascending `slots`, once."""
        people, members = self.population(), self._members.view(self._index.span)
        done = 0
        while done < len(slots):
            first, second, done = _propose(people, members, self._caps, slots, done, self._stamps)
            yield first, second

    def describe(self, first: Array, second: Array) -> Array:
        rows = np.empty((len(first), len(FEATURES)), np.float32)
        describe(self.population(), first, second, self._marks, rows)
        return rows


@compiled
def _make_terms(
    tokens: Ragged, keys: Array, old: Ragged, key_rows: Array, marks: Array, terms: Array
) -> tuple[Array, Array]:
    """Write the terms of the tokens. Gives masks of the terms that are new, and of the old ones that are gone."""
    joined, left = np.empty(len(keys), np.bool_), np.empty(len(old.items), np.bool_)
    totals = np.zeros(KINDS)
    for visitor in range(len(tokens.bounds) - 1):
        before = range(old.bounds[visitor], old.bounds[visitor + 1])
        after = range(tokens.bounds[visitor], tokens.bounds[visitor + 1])
        totals[:] = 0
        for i in before:
            marks[old.items[i].key] = 1
        for i in after:
            joined[i], marks[keys[i]] = not marks[keys[i]], 0
            totals[tokens.items[i].token >> np.uint64(KIND_SHIFT)] += tokens.items[i].weight
        for i in before:
            left[i], marks[old.items[i].key] = marks[old.items[i].key], 0
        for i in after:
            token, term = tokens.items[i], terms[i]
            kind = token.token >> np.uint64(KIND_SHIFT)
            term.key, term.days, term.share = keys[i], token.days, token.weight / totals[kind]
            term.strength = 1 + np.log(token.weight) if token.weight > 1 else 1.0
            if joined[i]:
                key_rows[keys[i]].kind = kind
    return joined, left


@compiled
def _propose(
    people: Population, members: ListView, caps: Array, slots: Array, done: int, stamps: Array
) -> tuple[Array, Array, int]:
    """The pairs of `slots[done:]` until a block is full, and how many slots are then done."""
    first, second, count = np.empty(_PAIRS_A_BLOCK, np.int64), np.empty(_PAIRS_A_BLOCK, np.int64), 0
    while done < len(slots) and count < _PAIRS_A_BLOCK // 2:
        a, begin = slots[done], count
        start = people.terms.starts[a]
        for term in people.terms.heap[start : start + people.terms.sizes[a]]:
            key = people.keys[term.key]
            if not 1 < key.crowd <= caps[key.kind]:
                continue
            if count + members.sizes[term.key] > len(first):
                first, second = np.concatenate((first, first)), np.concatenate((second, second))
            for b in members.heap[members.starts[term.key] : members.starts[term.key] + members.sizes[term.key]]:
                if b != a and not stamps[b]:
                    first[count], second[count], stamps[b] = a, b, 1
                    count += 1
        for b in second[begin:count]:
            stamps[b] = 0
        stamps[a] = 1  # its pairs are all proposed now
        done += 1
    if done == len(slots):
        for a in slots:
            stamps[a] = 0
    return first[:count], second[:count], done
