"""Every profile in the window, indexed by token."""

import numpy as np

from stitch_core.base.arrays import Ragged, distinct, grown, whole
from stitch_core.base.compiling import compiled
from stitch_core.base.parallel import blank_marks
from stitch_core.base.types import Counts, Integers, Keys, Mask, Rows, Slots
from stitch_core.clicks.batch import Device
from stitch_core.features.population import (
    KEY,
    KIND_TOTALS,
    LOCATION_KINDS,
    MAX_WEIGHT,
    TERM,
    Population,
    update_kind_totals,
)
from stitch_core.features.tokens import KIND_SHIFT, KINDS, TOKEN, TRAITS, Kind
from stitch_core.match.addresses import AddressClassifier, clicked_once
from stitch_core.match.age import SiteAge
from stitch_core.match.derived import with_derived
from stitch_core.match.embeddings import Embeddings
from stitch_core.state.index import ABSENT, Index
from stitch_core.state.lists import Lists, ListView, Members
from stitch_core.state.table import Table

# A count is rounded up to one of these. Each step rescores the token's visitors, so the steps widen quickly.
CROWD_STEPS = np.array([*range(9), 10, 12, 15, 20, 25, 30, 40, 60, *(100 * 2**n for n in range(26))])
_MOST_AT_A_LOCATION = 100  # a more crowded address or place gets no `use` and no shares
_SHARE_STEPS = 5
_LEAST_VISITORS = 16.0
_EVERYONE = np.array([Kind.EVERYONE << KIND_SHIFT], np.uint64)
_IS_LOCATION = np.isin(np.arange(KINDS), LOCATION_KINDS)
_TALLY = np.dtype([("use", "i4"), ("regulars", "i4"), ("computers", "i4"), ("hoppers", "i4")])
_FLAGS = np.dtype([("computer", "?"), ("hopper", "?"), ("aged", "?")])  # `aged`: counted in the site's age
_PROFILES_A_BATCH = 1 << 13


class ProfileIndex:
    """Holds the profiles, and for each token the visitors that have it and the size of that crowd.

    It works in two phases. `put` stores new profiles. `refresh` then drops the tokens that are no evidence, adds the
    derived ones, turns them into terms, recounts the crowds, and says which profiles must be scored again. Between a
    `put` and the next `refresh`, `population` and `members` are out of date and must not be read.

    After a `refresh`:

    - `population` and `members` mirror each other: a profile has a term exactly when it is a member of the term's key.
    - A key's crowd is the larger of its number of members and its peak, rounded up to CROWD_STEPS. Features read only
      rounded counts, so a new visitor on a token rescores the others only when a count reaches a new step.
    - Everything is a function of the profiles and the `peaks`.
    """

    def __init__(self, kinds: set[Kind], *, totals_everyone: bool = False) -> None:
        """Index the tokens of these `kinds`. Other tokens are only stored, in case a later model reads them.

        The site's total leaves out one-click visitors, since bots can make any number of them. With `totals_everyone`,
        which models of format 1 need, it counts them.
        """
        self._totals_everyone = totals_everyone
        self.profiles = Table(TRAITS, item=TOKEN)
        # The crowd that a token had before days left the window. Without it, the last two visitors left on a
        # carrier's address would look like a household.
        self.peaks = Table([("visitors", "i8")])
        self.embeddings = Embeddings()
        self._wanted = np.array([totals_everyone if kind == Kind.EVERYONE else kind in kinds for kind in Kind])
        self._index, self._members, self._terms = Index(), Members(), Lists(TERM)
        self._keys: Rows = np.zeros(0, KEY)
        self._tallies: Rows = np.zeros(0, _TALLY)  # by key, exact
        self._kind_totals: Rows = np.zeros((0, KINDS), KIND_TOTALS)
        self._flags: Rows = np.zeros(0, _FLAGS)  # by profile
        self._addresses, self._age = AddressClassifier(), SiteAge()
        self._site_size = (0.0, 0.0)  # the site's days and visitors, both in steps, at the last `refresh`
        self._changed: list[Slots] = []  # profiles that are not indexed yet
        self._by_expiry = False

    def put(self, visitors: Keys, traits: Rows, tokens: Ragged, *, by_expiry: bool) -> None:
        """Replace the profiles of distinct visitors. A profile without tokens withdraws its visitor.

        `by_expiry` says that the profiles changed because days left the window, and not because of new clicks.
        """
        slots, _ = self.profiles.claim(visitors)
        self._flags = grown(self._flags, self.profiles.span)
        self._age.count(self.profiles.rows.take(slots[self._flags["aged"][slots]]), -1)
        whole(self.profiles.rows)[slots] = whole(traits)
        self.profiles.items.set(slots, tokens)
        self.profiles.touch(slots)
        if by_expiry:  # a flooded address is not indexed, so `_index_tokens` would miss its peak
            self._remember_crowds(*self._addresses.floods_of(slots))
        self._register(slots, tokens)
        self._by_expiry = by_expiry

    def refresh(self) -> Slots:
        """Index what `put` stored, and recount the crowds. Returns all profiles whose features may have changed."""
        size = self._age.days, float(1 << self._age.visitors.bit_length())
        reclassed = self._addresses.settle(size[1])
        changed, self._changed = distinct(np.concatenate([reclassed, *self._changed])), []
        batches = np.split(changed, range(_PROFILES_A_BATCH, len(changed), _PROFILES_A_BATCH))
        keys = distinct(np.concatenate([self._index_tokens(batch) for batch in batches]))
        sizes = self.members().sizes[keys]
        peak_slots = self.peaks.find(self._index.keys[keys])
        remembered = (peak_slots != ABSENT) & (sizes > 0)
        self._index.remove(keys[sizes == 0])
        if self._by_expiry:
            # Only now are the peaks of unused tokens dropped. Between two days a token can lose its last visitor and
            # get one back, in an order that depends on when clicks arrive.
            slots = self.peaks.slots()
            tokens = self.peaks.keys[slots]
            self.peaks.remove(slots[(self._index.find(tokens) == ABSENT) & ~self._addresses.has(tokens)])
        crowds = sizes.copy()
        crowds[remembered] = np.maximum(sizes[remembered], self.peaks.rows["visitors"][peak_slots[remembered]])
        stepped = _round_to_steps(self._keys, self._tallies, keys, sizes, crowds)

        self._kind_totals = grown(self._kind_totals, self.profiles.span)
        stale = distinct(np.concatenate([changed, self._members.get(keys[stepped]).items]))
        if size != self._site_size:
            self._site_size, stale = size, self.profiles.slots()
        update_kind_totals(self.population(), stale)
        return stale

    def emptied(self, slots: Slots) -> Slots:
        """Those of `slots` whose profiles were withdrawn, and so have no tokens."""
        return slots[self.profiles.items.view(self.profiles.span).sizes[slots] == 0]  # type: ignore[no-any-return]

    @property
    def days(self) -> float:
        """The site's age: its days of evidence, as one of `AGE_STEPS`."""
        return self._site_size[0]

    def members(self) -> ListView:
        """By the slot of a key, the slots of the profiles that have it."""
        return self._members.view(self._index.span)

    def population(self) -> Population:
        """The profiles as compiled code reads them. Nothing is copied, so it is valid only until the next `put`."""
        total = 4 * max(self._site_size[1], _LEAST_VISITORS)
        if self._totals_everyone and (everyone := self._index.find(_EVERYONE)[0]) != ABSENT:
            total = 2 * float(self._keys["crowd"][everyone])
        terms = self._terms.view(self.profiles.span)
        return Population(terms, self.profiles.rows, self._kind_totals, self._keys, float(np.log(total)), self.days)

    def _register(self, slots: Slots, tokens: Ragged) -> None:
        """Count stored profiles towards the site's age and their addresses, and queue them for `refresh`."""
        traits, self._flags = self.profiles.rows.take(slots), grown(self._flags, self.profiles.span)
        one_click = clicked_once(traits, tokens)
        self._flags["aged"][slots] = aged = ~one_click & (traits["half_hours"] > 0)
        self._age.count(traits[aged], 1)
        self._addresses.put(slots, tokens, one_click)
        self._changed.append(slots)

    def _index_tokens(self, slots: Slots) -> Slots:
        """Rebuild the profiles' terms. Returns the keys whose members or tallies may have changed."""
        evidence = self._addresses.evidence(slots, self.profiles.items.get(slots))
        tokens = with_derived(evidence, self._wanted)
        keys, _ = self._index.claim(tokens.items["token"])
        self._keys, self._tallies = grown(self._keys, self._index.span), grown(self._tallies, self._index.span)
        terms, old = Ragged(tokens.bounds, np.empty(len(keys), TERM)), self._terms.get(slots)
        joined, left = _make_terms(tokens, keys, old, self._keys, blank_marks(self._index.span), terms.items)
        self._terms.set(slots, terms)
        _tally(old, self._flags[slots], -1, self._keys, self._tallies)
        self._flags["computer"][slots] = self.profiles.rows["device"][slots] >= Device.WINDOWS
        self._flags["hopper"][slots] = _hoppers(evidence)
        locations = _tally(terms, self._flags[slots], 1, self._keys, self._tallies)
        left_keys = old.items["key"][left].astype(np.int64)
        if self._by_expiry:
            thinned = distinct(left_keys)
            self._remember_crowds(self._index.keys[thinned], self._members.sizes[thinned])
        self._members.discard(left_keys, slots[old.owners[left]])
        self._members.add(keys[joined], slots[terms.owners[joined]])
        return np.append(left_keys, keys[joined | locations])

    def _remember_crowds(self, tokens: Keys, crowds: Counts) -> None:
        """Raise the tokens' peaks to `crowds`. A crowd of one needs no peak."""
        slots, _ = self.peaks.claim(tokens[crowds > 1])
        peaks, crowds = self.peaks.rows["visitors"], crowds[crowds > 1]
        self.peaks.touch(slots[crowds > peaks[slots]])
        peaks[slots] = np.maximum(peaks[slots], crowds)


@compiled
def _make_terms(
    tokens: Ragged, keys: Slots, old: Ragged, key_rows: Rows, marks: Integers, terms: Rows
) -> tuple[Mask, Mask]:
    """Write a term for each token into `terms`. `keys` has the slot of each token's key.

    Returns two masks: of the terms that a profile did not have before, and of the `old` terms that it no longer has.
    """
    joined, left = np.empty(len(keys), np.bool_), np.empty(len(old.items), np.bool_)
    for visitor in range(len(tokens.bounds) - 1):
        before = range(old.bounds[visitor], old.bounds[visitor + 1])
        for i in before:
            marks[old.items[i].key] = 1
        for i in range(tokens.bounds[visitor], tokens.bounds[visitor + 1]):
            token, term = tokens.items[i], terms[i]
            term.key, term.days, term.weight, term.visitors = keys[i], token.days, min(token.weight, MAX_WEIGHT), 1
            joined[i], marks[keys[i]] = not marks[keys[i]], 0
            if joined[i]:
                key_rows[keys[i]].kind = token.token >> np.uint64(KIND_SHIFT)
        for i in before:
            left[i], marks[old.items[i].key] = marks[old.items[i].key], 0
    return joined, left


@compiled
def _hoppers(tokens: Ragged) -> Mask:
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
def _tally(terms: Ragged, flags: Rows, sign: int, keys: Rows, tallies: Rows) -> Mask:
    """Add the profiles' use of addresses and places to `tallies`, or subtract it if `sign` is -1.

    Returns a mask of the terms that are addresses or places.
    """
    locations = np.zeros(len(terms.items), np.bool_)
    for visitor in range(len(flags)):
        for i in range(terms.bounds[visitor], terms.bounds[visitor + 1]):
            term = terms.items[i]
            if _IS_LOCATION[keys[term.key].kind]:
                tally, locations[i] = tallies[term.key], True
                tally.use += sign * term.weight
                tally.regulars += sign * (term.days & (term.days - 1) != 0)
                tally.computers += sign * flags[visitor].computer
                tally.hoppers += sign * flags[visitor].hopper
    return locations


@compiled
def _round_to_steps(keys: Rows, tallies: Rows, slots: Slots, sizes: Counts, crowds: Counts) -> Mask:
    """Round the counts of the keys in `slots` up to steps, in `keys`. Returns whether each key changed.

    `sizes` has each key's number of members, and `crowds` the larger of that and its peak.
    """
    stepped = np.empty(len(slots), np.bool_)
    for i in range(len(slots)):
        key, tally = keys[slots[i]], tallies[slots[i]]
        before = (key.crowd, key.use, key.regulars, key.computers, key.hoppers)
        key.crowd = CROWD_STEPS[np.searchsorted(CROWD_STEPS, crowds[i])]
        key.log_crowd = np.log(max(key.crowd, 1))
        key.use = key.regulars = key.computers = key.hoppers = 0
        if tally.use and crowds[i] <= _MOST_AT_A_LOCATION:
            key.use = CROWD_STEPS[np.searchsorted(CROWD_STEPS, tally.use)]
            key.regulars = np.ceil(_SHARE_STEPS * tally.regulars / sizes[i]) / _SHARE_STEPS
            key.computers = np.ceil(_SHARE_STEPS * tally.computers / sizes[i]) / _SHARE_STEPS
            key.hoppers = np.ceil(_SHARE_STEPS * tally.hoppers / sizes[i]) / _SHARE_STEPS
        stepped[i] = before != (key.crowd, key.use, key.regulars, key.computers, key.hoppers)
    return stepped
