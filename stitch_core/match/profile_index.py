"""Every profile in the window, indexed by token."""

import numpy as np

from stitch_core.base.arrays import Ragged, distinct, grown, joined
from stitch_core.base.compiling import compiled
from stitch_core.base.pauses import Pausable, pieces, without_pausing
from stitch_core.base.types import Counts, FeatureRows, Indices, Integers, Keys, Mask, Rows, Slots
from stitch_core.clicks.batch import Device
from stitch_core.features.pair import describe
from stitch_core.features.population import (
    COUNT_STEPS,
    Population,
    SiteCounts,
    blank_places,
    clear_places,
    note_places,
    place_of,
    population_of,
    site_of,
)
from stitch_core.features.tokens import KIND_SHIFT, Kind
from stitch_core.match.addresses import AddressClassifier, clicked_once
from stitch_core.match.age import SiteAge
from stitch_core.match.crowds import IS_LOCATION, Crowds
from stitch_core.match.derived import with_derived
from stitch_core.match.embeddings import Embeddings
from stitch_core.match.packed_terms import have_any, renumber_keys
from stitch_core.match.profile_store import ProfileStore
from stitch_core.state.index import ABSENT
from stitch_core.state.lists import ListView
from stitch_core.state.table import Table

_LEAST_VISITORS = 16.0
_EVERYONE = np.array([Kind.EVERYONE << KIND_SHIFT], np.uint64)
_PROFILES_A_SCAN, _KEYS_A_PIECE = 1 << 14, 1 << 14


class ProfileIndex:
    """Holds the profiles, and for each token the visitors that have it and the size of that crowd.

    It works in two phases. `put` stores new profiles. `refresh` then sets aside the tokens that are no evidence, adds
    the derived ones, turns them into terms, recounts the crowds, and says which profiles must be scored again. Between
    a `put` and the next `refresh`, terms and crowds are out of date and must not be read.

    After a `refresh`:

    - A profile has a term exactly when it is a member of the term's key.
    - A key's crowd is the larger of its number of members and its peak, rounded up to COUNT_STEPS. Features read only
      rounded counts, so a new visitor on a token rescores the others only when a count reaches a new step.
    - Everything is a function of the profiles and the `peaks`.
    """

    def __init__(self, kinds: set[Kind], *, totals_everyone: bool = False) -> None:
        """Index the tokens of these `kinds`. Other tokens are only kept, since derived ones may follow from them.

        The site's total leaves out one-click visitors, since bots can make any number of them. With `totals_everyone`,
        which models of format 1 need, it counts them.
        """
        self._totals_everyone = totals_everyone
        self.profiles = ProfileStore()
        # The crowd that a token had before days left the window. Without it, the last two visitors left on a
        # carrier's address would look like a household.
        self.peaks = Table([("visitors", "i8")])
        self.embeddings = Embeddings()
        self._wanted = np.array([totals_everyone if kind == Kind.EVERYONE else kind in kinds for kind in Kind])
        self._crowds, self._addresses, self._age = Crowds(), AddressClassifier(), SiteAge()
        self._site_size = (0.0, 0.0)  # the site's days and visitors, both in steps, at the last `refresh`
        self._changed: list[Slots] = []  # profiles that are not indexed yet
        self._by_expiry = False

    def put(self, visitors: Keys, traits: Rows, tokens: Ragged, *, by_expiry: bool) -> None:
        """Replace the profiles of distinct visitors. A profile without tokens withdraws its visitor.

        `by_expiry` says that the profiles changed because days left the window, and not because of new clicks.
        """
        slots, _ = self.profiles.claim(visitors)
        old, old_tokens = self.profiles.rows.take(slots), self.tokens(slots)
        if by_expiry:  # a flooded address is not indexed, so `refresh` would miss its peak
            self._remember_crowds(*self._addresses.floods_among(old_tokens))
        one_click = clicked_once(traits, tokens)
        self._age.count(old[~old["one_click"] & (old["half_hours"] > 0)], -1)
        self._age.count(traits[~one_click & (traits["half_hours"] > 0)], 1)
        self._addresses.replace(slots, old_tokens, old["one_click"], tokens, one_click)
        self.profiles.put(slots, traits, tokens)
        self.profiles.rows["one_click"][slots] = one_click
        self.profiles.rows["computer"][slots] = traits["device"] >= Device.WINDOWS
        self._changed.append(slots.astype(np.int32))
        self._by_expiry = by_expiry

    def refresh(self) -> Slots:
        """Index what `put` stored, and recount the crowds. Returns all profiles whose features may have changed."""
        return without_pausing(self.refreshing())

    def refreshing(self) -> Pausable[Slots]:
        """`refresh`, with pauses."""
        size = self._age.days, float(1 << self._age.visitors.bit_length())
        is_stale = np.zeros(self.profiles.span, np.bool_)
        yield from self._addresses.settle(size[1], is_stale)
        while self._changed:
            is_stale[self._changed.pop()] = True
        is_touched = yield from self._index_all(np.flatnonzero(is_stale))
        if size != self._site_size:
            self._site_size, is_stale = size, self.profiles.live[: self.profiles.span].copy()
        yield from self._recount(is_touched, is_stale)
        if self._by_expiry:
            yield from self._drop_unused_peaks()
        if self._crowds.index.is_sparse:
            new_keys = self._crowds.renumber()
            for slots in pieces(self.profiles.slots(), _PROFILES_A_SCAN):
                yield
                renumber_keys(self.profiles.packed_terms(), slots, new_keys)
        return np.flatnonzero(is_stale)

    @property
    def days(self) -> float:
        """The site's age: its days of evidence, as one of `AGE_STEPS`."""
        return self._site_size[0]

    def site(self) -> SiteCounts:
        """The keys and totals, as compiled code reads them. It is valid only until the next `put`."""
        crowds, total = self._crowds, 4 * max(self._site_size[1], _LEAST_VISITORS)
        if self._totals_everyone and (everyone := crowds.index.find(_EVERYONE)[0]) != ABSENT:
            total = 2 * float(COUNT_STEPS[crowds.rows["crowd_step"][everyone]])
        return site_of(crowds.rows, total, self.days)

    def members(self, most_crowd: int) -> ListView:
        """By key, the slots of the profiles that have it. A key whose crowd is above `most_crowd` may list none."""
        if most_crowd > self._crowds.most_listed:
            self._crowds.most_listed = most_crowd
            without_pausing(self._relist())
        return self._crowds.members()

    def tokens(self, slots: Slots) -> Ragged:
        """The tokens that the profiles were put with."""
        return self.profiles.tokens(slots, self._crowds.index.keys)

    def bots(self) -> Keys:
        """The visitors that clicked once, from a flooded address."""
        slots = self.profiles.slots()
        slots = slots[self.profiles.rows["one_click"][slots]]
        bots: Keys = self.profiles.keys[slots][self._addresses.are_bots(self.tokens(slots), np.ones(len(slots), bool))]
        return bots

    def population(self, slots: Slots) -> Population:
        """These profiles, unpacked, in the order given."""
        return population_of(self.profiles.terms(slots), self.profiles.traits(slots), self.site())

    def describe(self, first: Slots, second: Slots) -> FeatureRows:
        """The FEATURES of each pair of profiles."""
        slots, first, second = numbered_sides(first, second)
        return describe(self.population(slots), first, second)

    def _index_all(self, slots: Slots) -> Pausable[Mask]:
        """Rebuild the profiles' terms. Returns, by key, whether its members or their use of it may have changed."""
        is_touched = np.zeros(self._crowds.index.span, np.bool_)
        all_left, all_joined = [np.zeros(0, np.uint32)], [np.zeros(0, np.uint32)]
        for piece in self.profiles.pieces(slots):
            left, joined_keys, locations = self._index_tokens(piece)
            is_touched = grown(is_touched, self._crowds.index.span)
            is_touched[left] = is_touched[joined_keys] = is_touched[locations] = True
            if self._by_expiry:
                all_left.append(left.astype(np.uint32))
                all_joined.append(joined_keys.astype(np.uint32))
            yield
        if self._by_expiry:
            yield from self._remember_thinned(np.sort(joined(all_left)), np.sort(joined(all_joined)))
        return is_touched

    def _index_tokens(self, slots: Slots) -> tuple[Slots, Slots, Slots]:
        """Returns the keys that the profiles left and that they joined, and the keys of all their locations."""
        given, old = self.tokens(slots), self.profiles.terms(slots)
        is_evidence = self._addresses.are_evidence(given, self.profiles.rows["one_click"][slots])
        evidence = given if is_evidence.all() else given.where(is_evidence)
        tokens = with_derived(evidence, self._wanted)
        keys = self._crowds.claim(tokens.items["token"])
        is_term = is_evidence & self._wanted[given.items["token"] >> np.uint64(KIND_SHIFT)]
        self.profiles.set_terms(slots, keys, tokens, given.where(~is_term))
        self.profiles.rows["hopper"][slots] = _hoppers(evidence)
        is_new, is_gone = _compare_terms(Ragged(tokens.bounds, keys), old, blank_places(old.sizes))
        left = old.items["key"][is_gone].astype(np.int64)
        self._crowds.leave(left, slots[old.owners[is_gone]])
        self._crowds.join(keys[is_new], slots[tokens.owners[is_new]])
        return left, keys[is_new], keys[IS_LOCATION[self._crowds.rows["kind"][keys]]]

    def _remember_thinned(self, left: Integers, joined_keys: Integers) -> Pausable[None]:
        """Raise the peak of each key that lost members to its size before. Both have a key for each change, sorted."""
        for keys in pieces(distinct(left), _KEYS_A_PIECE):
            lost, gained = (
                np.searchsorted(of, keys, "right") - np.searchsorted(of, keys) for of in (left, joined_keys)
            )
            self._remember_crowds(self._crowds.index.keys[keys], self._crowds.sizes(keys) + lost - gained)
            yield

    def _remember_crowds(self, tokens: Keys, crowds: Counts) -> None:
        """Raise the tokens' peaks to `crowds`. A crowd of one needs no peak."""
        slots, _ = self.peaks.claim(tokens[crowds > 1])
        peaks, crowds = self.peaks.rows["visitors"], crowds[crowds > 1]
        self.peaks.touch(slots[crowds > peaks[slots]])
        peaks[slots] = np.maximum(peaks[slots], crowds)

    def _drop_unused_peaks(self) -> Pausable[None]:
        """Only expiry drops them. Between two days a token can lose its last visitor and get one back, in an order that
        depends on when clicks arrive.
        """
        for slots in pieces(self.peaks.slots(), _KEYS_A_PIECE):
            tokens = self.peaks.keys[slots]
            self.peaks.remove(slots[(self._crowds.index.find(tokens) == ABSENT) & ~self._addresses.has(tokens)])
            yield

    def _recount(self, is_touched: Mask, is_stale: Mask) -> Pausable[None]:
        """Round the counts of the touched keys again, and mark as stale the members of those that changed."""
        crowds, touched = self._crowds, np.flatnonzero(is_touched).astype(np.int32)
        unlisted = [touched[:0]]
        for keys in pieces(touched, _KEYS_A_PIECE):
            stepped = keys[crowds.recount(keys, self.peaks)]
            is_stale[crowds.members_of(stepped)] = True
            unlisted.append(stepped[crowds.is_unlisted(stepped)])
            yield
        yield from self._relist()
        for keys in pieces(touched, _KEYS_A_PIECE):
            changed = crowds.describe_locations(keys, self.profiles.packed_terms(), self.profiles.rows)
            is_stale[crowds.members_of(keys[changed])] = True
            yield
        is_stale[(yield from self._scan(joined(unlisted), np.flatnonzero(~is_stale)))] = True

    def _relist(self) -> Pausable[None]:
        """List the members of the keys that are no longer too crowded for it."""
        if len(keys := self._crowds.reopen_lists()):
            for slots in self.profiles.pieces((yield from self._scan(keys, self.profiles.slots()))):
                terms = self.profiles.terms(slots)
                terms = terms.where(np.isin(terms.items["key"], keys))
                self._crowds.join(terms.items["key"].astype(np.int64), slots[terms.owners])
                yield

    def _scan(self, keys: Slots, slots: Slots) -> Pausable[Slots]:
        """Those of the profiles in `slots` that have one of the keys."""
        is_wanted, found = np.zeros(self._crowds.index.span, np.bool_), [slots[:0]]
        is_wanted[keys] = True
        for piece in pieces(slots if len(keys) else slots[:0], _PROFILES_A_SCAN):
            found.append(piece[have_any(self.profiles.packed_terms(), piece, is_wanted)])
            yield
        return joined(found)


def numbered_sides(first: Slots, second: Slots) -> tuple[Slots, Indices, Indices]:
    """The distinct slots in some pairs, and the two sides of each pair as positions among those."""
    slots, numbers = np.unique(np.append(first, second).astype(np.int64), return_inverse=True)
    return slots, numbers[: len(first)], numbers[len(first) :]


@compiled
def _compare_terms(keys: Ragged, old: Ragged, places: Integers) -> tuple[Mask, Mask]:
    """Two masks: of the `keys` that a profile did not have before, and of the `old` terms that it no longer has."""
    is_new, is_gone = np.ones(len(keys.items), np.bool_), np.ones(len(old.items), np.bool_)
    for profile in range(len(keys.bounds) - 1):
        before = old.items[old.bounds[profile] : old.bounds[profile + 1]]
        note_places(before, places)
        for i in range(keys.bounds[profile], keys.bounds[profile + 1]):
            place = places[place_of(keys.items[i], before, places)]
            if place:
                is_new[i] = is_gone[old.bounds[profile] + place - 1] = False
        clear_places(before, places)
    return is_new, is_gone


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
