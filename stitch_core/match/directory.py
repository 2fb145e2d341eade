"""Every profile in the window, indexed by token."""

import numpy as np

from stitch_core.arrays import Array, Ragged, compiled, distinct, grown, whole
from stitch_core.clicks import Device
from stitch_core.embed.embeddings import Embeddings
from stitch_core.features import KEY, MOST_WEIGHT, SITES, STOCK, TERM, Population, take_stock
from stitch_core.match.derived import with_derived
from stitch_core.parallel import blank_marks
from stitch_core.state.index import ABSENT, Index
from stitch_core.state.lists import Lists, ListView, Members
from stitch_core.state.table import Table
from stitch_core.tokens import KIND_SHIFT, KINDS, TOKEN, TRAITS, Kind

# A count is rounded up to one of these. Each step rescores the token's visitors, so the steps widen quickly.
CROWD_STEPS = np.array([*range(9), 10, 12, 15, 20, 25, 30, 40, 60, *(100 * 2**n for n in range(26))])
_MOST_AT_A_SITE = 100
_SHARE_STEPS = 5
_EVERYONE = np.array([Kind.EVERYONE << KIND_SHIFT], np.uint64)
_IS_SITE = np.isin(np.arange(KINDS), SITES)
_TALLY = np.dtype([("use", "i4"), ("regulars", "i4"), ("computers", "i4")])


class Directory:
    def __init__(self, kinds: set[Kind]) -> None:
        """Tokens of other kinds are stored, for a later model, and not indexed."""
        self.profiles = Table(TRAITS, item=TOKEN)
        # The crowd that a token had before days left the window. Without it, the last two visitors left on a
        # carrier's address would look like a household.
        self.peaks = Table([("visitors", "i8")])
        self.embeddings = Embeddings()
        self._wanted = np.array([kind in kinds for kind in Kind])
        self._index, self._members, self._terms = Index(), Members(), Lists(TERM)
        self._keys: Array = np.zeros(0, KEY)
        self._tallies: Array = np.zeros(0, _TALLY)  # by key, exact
        self._stocks: Array = np.zeros((0, KINDS), STOCK)
        self._counted: list[Array] = []  # keys whose visitors or tallies changed
        self._changed: list[Array] = []  # profiles

    def restore(self) -> None:
        slots = self.profiles.slots()
        self._index_tokens(slots, self.profiles.items.get(slots), self.profiles.rows["device"][slots], by_expiry=False)
        self.refresh()

    def put(self, visitors: Array, traits: Array, tokens: Ragged, *, by_expiry: bool) -> None:
        """Take in profiles. Nothing may be asked until `refresh`."""
        slots, _ = self.profiles.claim(visitors)
        old_devices = self.profiles.rows["device"][slots]
        whole(self.profiles.rows)[slots] = whole(traits)
        self.profiles.items.set(slots, tokens)
        self.profiles.touch(slots)
        self._index_tokens(slots, tokens, old_devices, by_expiry=by_expiry)

    def refresh(self) -> Array:
        """Recount the crowds, and give the slots of all profiles whose scores may have moved."""
        keys, changed = (
            distinct(np.concatenate([np.zeros(0, np.int64), *part])) for part in (self._counted, self._changed)
        )
        self._counted, self._changed = [], []
        sizes = self.members().sizes[keys]
        peak_slots = self.peaks.find(self._index.keys[keys])
        remembered = (peak_slots != ABSENT) & (sizes > 0)
        self.peaks.remove(peak_slots[(peak_slots != ABSENT) & ~remembered])
        self._index.remove(keys[sizes == 0])
        crowds = sizes.copy()
        crowds[remembered] = np.maximum(sizes[remembered], self.peaks.rows["visitors"][peak_slots[remembered]])
        stepped = _step(self._keys, self._tallies, keys, sizes, crowds)

        self._stocks = grown(self._stocks, self.profiles.span)
        stale = distinct(np.concatenate([changed, self._members.get(keys[stepped]).items]))
        take_stock(self.population(), stale)
        return stale

    def emptied(self, slots: Array) -> Array:
        """Those of the profiles that were withdrawn."""
        return slots[self.profiles.items.view(self.profiles.span).sizes[slots] == 0]  # type: ignore[no-any-return]

    def members(self) -> ListView:
        return self._members.view(self._index.span)

    def population(self) -> Population:
        everyone = self._index.find(_EVERYONE)[0]
        total = 2 * float(self._keys["crowd"][everyone]) if everyone != ABSENT else 2.0
        terms = self._terms.view(self.profiles.span)
        return Population(terms, self.profiles.rows, self._stocks, self._keys, float(np.log(total)))

    def _index_tokens(self, slots: Array, tokens: Ragged, old_devices: Array, *, by_expiry: bool) -> None:
        tokens = with_derived(tokens, self._wanted)
        keys, _ = self._index.claim(tokens.items["token"])
        self._keys, self._tallies = grown(self._keys, self._index.span), grown(self._tallies, self._index.span)
        terms, old = Ragged(tokens.bounds, np.empty(len(keys), TERM)), self._terms.get(slots)
        joined, left = _make_terms(tokens, keys, old, self._keys, blank_marks(self._index.span), terms.items)
        self._terms.set(slots, terms)
        _tally(old, old_devices >= Device.WINDOWS, -1, self._keys, self._tallies)
        sites = _tally(terms, self.profiles.rows["device"][slots] >= Device.WINDOWS, 1, self._keys, self._tallies)
        left_keys = old.items["key"][left].astype(np.int64)
        if by_expiry:
            self._remember_crowds(distinct(left_keys))
        self._members.discard(left_keys, slots[old.owners[left]])
        self._members.add(keys[joined], slots[terms.owners[joined]])
        self._counted += [left_keys, keys[joined | sites]]
        self._changed.append(slots)

    def _remember_crowds(self, keys: Array) -> None:
        keys = keys[self._members.sizes[keys] > 1]
        slots, _ = self.peaks.claim(self._index.keys[keys])
        peaks = self.peaks.rows["visitors"]
        self.peaks.touch(slots[self._members.sizes[keys] > peaks[slots]])
        peaks[slots] = np.maximum(peaks[slots], self._members.sizes[keys])


@compiled
def _make_terms(
    tokens: Ragged, keys: Array, old: Ragged, key_rows: Array, marks: Array, terms: Array
) -> tuple[Array, Array]:
    """Write the terms of the tokens. Gives masks of the terms that are new, and of the old ones that are gone."""
    joined, left = np.empty(len(keys), np.bool_), np.empty(len(old.items), np.bool_)
    for visitor in range(len(tokens.bounds) - 1):
        before = range(old.bounds[visitor], old.bounds[visitor + 1])
        for i in before:
            marks[old.items[i].key] = 1
        for i in range(tokens.bounds[visitor], tokens.bounds[visitor + 1]):
            token, term = tokens.items[i], terms[i]
            term.key, term.days, term.weight, term.visitors = keys[i], token.days, min(token.weight, MOST_WEIGHT), 1
            joined[i], marks[keys[i]] = not marks[keys[i]], 0
            if joined[i]:
                key_rows[keys[i]].kind = token.token >> np.uint64(KIND_SHIFT)
        for i in before:
            left[i], marks[old.items[i].key] = marks[old.items[i].key], 0
    return joined, left


@compiled
def _tally(terms: Ragged, is_computer: Array, sign: int, keys: Array, tallies: Array) -> Array:
    """Count the visitors' use of addresses and places in or out. Gives a mask of those terms."""
    sites = np.zeros(len(terms.items), np.bool_)
    for visitor in range(len(is_computer)):
        for i in range(terms.bounds[visitor], terms.bounds[visitor + 1]):
            term = terms.items[i]
            if _IS_SITE[keys[term.key].kind]:
                tally, sites[i] = tallies[term.key], True
                tally.use += sign * term.weight
                tally.regulars += sign * (term.days & (term.days - 1) != 0)
                tally.computers += sign * is_computer[visitor]
    return sites


@compiled
def _step(keys: Array, tallies: Array, slots: Array, sizes: Array, crowds: Array) -> Array:
    """Round the keys' counts to steps. Gives a mask of those that took one."""
    stepped = np.empty(len(slots), np.bool_)
    for i in range(len(slots)):
        key, tally = keys[slots[i]], tallies[slots[i]]
        before = (key.crowd, key.use, key.regulars, key.computers)
        key.crowd = CROWD_STEPS[np.searchsorted(CROWD_STEPS, crowds[i])]
        key.log_crowd = np.log(max(key.crowd, 1))
        key.use = key.regulars = key.computers = 0
        if tally.use and crowds[i] <= _MOST_AT_A_SITE:
            key.use = CROWD_STEPS[np.searchsorted(CROWD_STEPS, tally.use)]
            key.regulars = np.ceil(_SHARE_STEPS * tally.regulars / sizes[i]) / _SHARE_STEPS
            key.computers = np.ceil(_SHARE_STEPS * tally.computers / sizes[i]) / _SHARE_STEPS
        stepped[i] = before != (key.crowd, key.use, key.regulars, key.computers)
    return stepped
