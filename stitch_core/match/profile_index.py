"""Every profile in the window, indexed by token."""

import numpy as np

from stitch_core.base.arrays import Ragged, distinct, grown, whole
from stitch_core.base.compiling import compiled
from stitch_core.base.parallel import blank_marks
from stitch_core.base.types import Array
from stitch_core.clicks.batch import Device
from stitch_core.features.pair import KEY, KIND_TOTALS, MOST_WEIGHT, SITES, TERM, Population, update_kind_totals
from stitch_core.features.tokens import KIND_SHIFT, KINDS, TOKEN, TRAITS, Kind
from stitch_core.match.addresses import Addresses, clicked_once
from stitch_core.match.age import Age
from stitch_core.match.derived import with_derived
from stitch_core.match.embeddings import Embeddings
from stitch_core.state.index import ABSENT, Index
from stitch_core.state.lists import Lists, ListView, Members
from stitch_core.state.table import Table

# A count is rounded up to one of these. Each step rescores the token's visitors, so the steps widen quickly.
CROWD_STEPS = np.array([*range(9), 10, 12, 15, 20, 25, 30, 40, 60, *(100 * 2**n for n in range(26))])
_MOST_AT_A_SITE = 100
_SHARE_STEPS = 5
_LEAST_VISITORS = 16.0
_EVERYONE = np.array([Kind.EVERYONE << KIND_SHIFT], np.uint64)
_IS_SITE = np.isin(np.arange(KINDS), SITES)
_TALLY = np.dtype([("use", "i4"), ("regulars", "i4"), ("computers", "i4"), ("hoppers", "i4")])
_HABITS = np.dtype([("computer", "?"), ("hopper", "?"), ("aged", "?")])  # `aged`: it counts towards the age
_PROFILES_A_BATCH = 1 << 13


class ProfileIndex:
    def __init__(self, kinds: set[Kind], *, totals_everyone: bool = False) -> None:
        """Tokens of other kinds are stored, for a later model, and not indexed.

        The site's total leaves out one-click visitors, of whom bots can make any number, unless it `totals_everyone`.
        """
        self._totals_everyone = totals_everyone
        self.profiles = Table(TRAITS, item=TOKEN)
        # The crowd that a token had before days left the window. Without it, the last two visitors left on a
        # carrier's address would look like a household.
        self.peaks = Table([("visitors", "i8")])
        self.embeddings = Embeddings()
        self._wanted = np.array([totals_everyone if kind == Kind.EVERYONE else kind in kinds for kind in Kind])
        self._index, self._members, self._terms = Index(), Members(), Lists(TERM)
        self._keys: Array = np.zeros(0, KEY)
        self._tallies: Array = np.zeros(0, _TALLY)  # by key, exact
        self._kind_totals: Array = np.zeros((0, KINDS), KIND_TOTALS)
        self._habits: Array = np.zeros(0, _HABITS)  # by profile
        self._addresses, self._age, self._size = Addresses(), Age(), (0.0, 0.0)
        self._changed: list[Array] = []  # profiles that are not indexed yet
        self._by_expiry = False

    def restore(self) -> None:
        slots = self.profiles.slots()
        self._note(slots, self.profiles.items.get(slots))
        self.refresh()

    def put(self, visitors: Array, traits: Array, tokens: Ragged, *, by_expiry: bool) -> None:
        """Take in profiles. Nothing may be asked until `refresh`."""
        slots, _ = self.profiles.claim(visitors)
        self._habits = grown(self._habits, self.profiles.span)
        self._age.count(self.profiles.rows.take(slots[self._habits["aged"][slots]]), -1)
        whole(self.profiles.rows)[slots] = whole(traits)
        self.profiles.items.set(slots, tokens)
        self.profiles.touch(slots)
        if by_expiry:  # a flood has no key to be counted on
            self._remember_crowds(*self._addresses.floods_of(slots))
        self._note(slots, tokens)
        self._by_expiry = by_expiry

    def refresh(self) -> Array:
        """Recount the crowds, and give the slots of all profiles whose scores may have moved."""
        size = self._age.days, float(1 << self._age.visitors.bit_length())
        turned, deserted = self._addresses.settle(size[1])
        self.peaks.remove(self.peaks.present(deserted))
        changed, self._changed = distinct(np.concatenate([turned, *self._changed])), []
        batches = np.split(changed, range(_PROFILES_A_BATCH, len(changed), _PROFILES_A_BATCH))
        keys = distinct(np.concatenate([self._index_tokens(batch) for batch in batches]))
        sizes = self.members().sizes[keys]
        peak_slots = self.peaks.find(self._index.keys[keys])
        remembered = (peak_slots != ABSENT) & (sizes > 0)
        self.peaks.remove(peak_slots[(peak_slots != ABSENT) & ~remembered])
        self._index.remove(keys[sizes == 0])
        crowds = sizes.copy()
        crowds[remembered] = np.maximum(sizes[remembered], self.peaks.rows["visitors"][peak_slots[remembered]])
        stepped = _step(self._keys, self._tallies, keys, sizes, crowds)

        self._kind_totals = grown(self._kind_totals, self.profiles.span)
        stale = distinct(np.concatenate([changed, self._members.get(keys[stepped]).items]))
        if size != self._size:
            self._size, stale = size, self.profiles.slots()
        update_kind_totals(self.population(), stale)
        return stale

    def emptied(self, slots: Array) -> Array:
        """Those of the profiles that were withdrawn."""
        return slots[self.profiles.items.view(self.profiles.span).sizes[slots] == 0]  # type: ignore[no-any-return]

    @property
    def days(self) -> float:
        """Of evidence, as one of `AGE_STEPS`."""
        return self._size[0]

    def members(self) -> ListView:
        return self._members.view(self._index.span)

    def population(self) -> Population:
        total = 4 * max(self._size[1], _LEAST_VISITORS)
        if self._totals_everyone and (everyone := self._index.find(_EVERYONE)[0]) != ABSENT:
            total = 2 * float(self._keys["crowd"][everyone])
        terms = self._terms.view(self.profiles.span)
        return Population(terms, self.profiles.rows, self._kind_totals, self._keys, float(np.log(total)), self.days)

    def _note(self, slots: Array, tokens: Ragged) -> None:
        traits, self._habits = self.profiles.rows.take(slots), grown(self._habits, self.profiles.span)
        one_click = clicked_once(traits, tokens)
        self._habits["aged"][slots] = aged = ~one_click & (traits["half_hours"] > 0)
        self._age.count(traits[aged], 1)
        self._addresses.put(slots, tokens, one_click)
        self._changed.append(slots)

    def _index_tokens(self, slots: Array) -> Array:
        """Bring the profiles' terms up to date. Gives the keys whose visitors or tallies changed."""
        own = self._addresses.evidence(slots, self.profiles.items.get(slots))
        tokens = with_derived(own, self._wanted)
        keys, _ = self._index.claim(tokens.items["token"])
        self._keys, self._tallies = grown(self._keys, self._index.span), grown(self._tallies, self._index.span)
        terms, old = Ragged(tokens.bounds, np.empty(len(keys), TERM)), self._terms.get(slots)
        joined, left = _make_terms(tokens, keys, old, self._keys, blank_marks(self._index.span), terms.items)
        self._terms.set(slots, terms)
        _tally(old, self._habits[slots], -1, self._keys, self._tallies)
        self._habits["computer"][slots] = self.profiles.rows["device"][slots] >= Device.WINDOWS
        self._habits["hopper"][slots] = _hoppers(own)
        sites = _tally(terms, self._habits[slots], 1, self._keys, self._tallies)
        left_keys = old.items["key"][left].astype(np.int64)
        if self._by_expiry:
            thinned = distinct(left_keys)
            self._remember_crowds(self._index.keys[thinned], self._members.sizes[thinned])
        self._members.discard(left_keys, slots[old.owners[left]])
        self._members.add(keys[joined], slots[terms.owners[joined]])
        return np.append(left_keys, keys[joined | sites])

    def _remember_crowds(self, tokens: Array, crowds: Array) -> None:
        slots, _ = self.peaks.claim(tokens[crowds > 1])
        peaks, crowds = self.peaks.rows["visitors"], crowds[crowds > 1]
        self.peaks.touch(slots[crowds > peaks[slots]])
        peaks[slots] = np.maximum(peaks[slots], crowds)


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
def _hoppers(tokens: Ragged) -> Array:
    """By profile, whether it has more addresses than networks."""
    found = np.zeros(len(tokens.bounds) - 1, np.bool_)
    for visitor in range(len(found)):
        addresses = networks = 0
        for token in tokens.items[tokens.bounds[visitor] : tokens.bounds[visitor + 1]]:
            kind = np.int64(token.token) >> KIND_SHIFT
            if kind > Kind.NETWORK.value:
                break
            addresses, networks = addresses + (kind == Kind.IP.value), networks + (kind == Kind.NETWORK.value)
        found[visitor] = addresses > networks > 0
    return found


@compiled
def _tally(terms: Ragged, habits: Array, sign: int, keys: Array, tallies: Array) -> Array:
    """Count the visitors' use of addresses and places in or out. Gives a mask of those terms."""
    sites = np.zeros(len(terms.items), np.bool_)
    for visitor in range(len(habits)):
        for i in range(terms.bounds[visitor], terms.bounds[visitor + 1]):
            term = terms.items[i]
            if _IS_SITE[keys[term.key].kind]:
                tally, sites[i] = tallies[term.key], True
                tally.use += sign * term.weight
                tally.regulars += sign * (term.days & (term.days - 1) != 0)
                tally.computers += sign * habits[visitor].computer
                tally.hoppers += sign * habits[visitor].hopper
    return sites


@compiled
def _step(keys: Array, tallies: Array, slots: Array, sizes: Array, crowds: Array) -> Array:
    """Round the keys' counts to steps. Gives a mask of those that took one."""
    stepped = np.empty(len(slots), np.bool_)
    for i in range(len(slots)):
        key, tally = keys[slots[i]], tallies[slots[i]]
        before = (key.crowd, key.use, key.regulars, key.computers, key.hoppers)
        key.crowd = CROWD_STEPS[np.searchsorted(CROWD_STEPS, crowds[i])]
        key.log_crowd = np.log(max(key.crowd, 1))
        key.use = key.regulars = key.computers = key.hoppers = 0
        if tally.use and crowds[i] <= _MOST_AT_A_SITE:
            key.use = CROWD_STEPS[np.searchsorted(CROWD_STEPS, tally.use)]
            key.regulars = np.ceil(_SHARE_STEPS * tally.regulars / sizes[i]) / _SHARE_STEPS
            key.computers = np.ceil(_SHARE_STEPS * tally.computers / sizes[i]) / _SHARE_STEPS
            key.hoppers = np.ceil(_SHARE_STEPS * tally.hoppers / sizes[i]) / _SHARE_STEPS
        stepped[i] = before != (key.crowd, key.use, key.regulars, key.computers, key.hoppers)
    return stepped
