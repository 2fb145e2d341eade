"""The profiles of a shard, packed so that each piece of evidence is held once."""

from collections.abc import Iterator

import numpy as np

from stitch_core.base.arrays import Ragged
from stitch_core.base.compiling import compiled
from stitch_core.base.pauses import pieces
from stitch_core.base.types import Floats, Indices, Integers, Keys, Mask, Rows, Slots
from stitch_core.features.tokens import KIND_SHIFT, TOKEN
from stitch_core.match.derived import IS_DERIVED
from stitch_core.match.packed_terms import pack_terms, pack_tokens, unpack_terms, unpack_tokens
from stitch_core.match.packed_traits import pack_traits, unpack_traits
from stitch_core.state.lists import Lists, ListView
from stitch_core.state.table import Table

_PROFILE = np.dtype(
    [
        ("first_half_hour", "i4"),  # these three as in TRAITS
        ("last_half_hour", "i4"),
        ("half_hours", "i4"),
        ("cube", "u4"),  # where it mostly is: see `_cubes`
        ("terms", "u2"),  # how many it has
        ("indexed", "?"),  # whether its terms were made from the tokens that it was last put with
        ("one_click", "?"),
        ("computer", "?"),
        ("hopper", "?"),  # whether it has more addresses than networks
    ]
)
_BYTES_A_PIECE = 1 << 18


class ProfileStore(Table):
    """A row for each visitor, with its traits, its terms and its *loose* tokens.

    When a profile is put all its tokens are loose, and it keeps its old terms. Once it is indexed, the only loose
    tokens are those that gave no term: they are no evidence, or of a kind that the model does not read.
    """

    def __init__(self) -> None:
        super().__init__(_PROFILE)
        self._traits, self._terms, self._loose = Lists(np.uint32), Lists(np.uint8), Lists(np.uint8)

    def put(self, slots: Slots, traits: Rows, tokens: Ragged) -> None:
        for column in ("first_half_hour", "last_half_hour", "half_hours"):
            self.rows[column][slots] = traits[column]
        self.rows["cube"][slots], self.rows["indexed"][slots] = _cubes(traits["frequent"]), False
        self._traits.set(slots, pack_traits(traits))
        self._loose.set(slots, pack_tokens(tokens))

    def set_terms(self, slots: Slots, keys: Slots, tokens: Ragged, loose: Ragged) -> None:
        """Give the profiles a term for each of `tokens`, whose keys are `keys`."""
        self.rows["terms"][slots], self.rows["indexed"][slots] = tokens.sizes, True
        self._loose.set(slots, pack_tokens(loose))
        self._terms.set(slots, pack_terms(keys, tokens))

    def remove(self, slots: Slots) -> None:
        super().remove(slots)
        for lists in (self._traits, self._terms, self._loose):
            lists.clear(slots)

    def emptied(self, slots: Slots) -> Slots:
        """Those of the indexed profiles in `slots` that were withdrawn, and so have no tokens."""
        is_empty: Mask = (self.rows["terms"][slots] == 0) & (self._loose.view(self.span).sizes[slots] == 0)
        return slots[is_empty]

    def by_place(self, slots: Slots) -> Slots:
        """The order in which these profiles are fastest to score. No result depends on it.

        Profiles in one place have the same candidates, so a block of their pairs has fewer to unpack. Within a place
        the longest come first, as in `Blocker.candidates`.
        """
        return slots[np.argsort(self.rows["cube"][slots].astype(np.int64) << 16 | ~self.rows["terms"][slots])]

    def pieces(self, slots: Slots) -> Iterator[Slots]:
        """Cut `slots` into runs that take a few megabytes to unpack."""
        sizes = self.packed_terms().sizes[slots] + self._loose.view(self.span).sizes[slots]
        return pieces(slots, _BYTES_A_PIECE, sizes + TOKEN.itemsize)

    def packed_terms(self) -> ListView:
        return self._terms.view(self.span)

    def terms(self, slots: Slots) -> Ragged:
        return unpack_terms(self.packed_terms(), slots, self.rows["terms"][slots])

    def traits(self, slots: Slots) -> Rows:
        return unpack_traits(self._traits.view(self.span), slots)

    def tokens(self, slots: Slots, tokens_by_key: Keys) -> Ragged:
        """The tokens that the profiles were put with."""
        loose = unpack_tokens(self._loose.view(self.span), slots)
        terms = unpack_terms(self.packed_terms(), slots, self.rows["terms"][slots] * self.rows["indexed"][slots])
        tokens = np.empty(len(terms.items) + len(loose.items), TOKEN)
        bounds = _merge(terms, tokens_by_key, loose, tokens)
        return Ragged(bounds, tokens[: bounds[-1]])


def _cubes(points: Floats) -> Integers:
    """Number the cubes of 16 km that hold these points in space, so that those within a cube of 128 km are adjacent."""
    coarse, fine = np.divmod((points // 16).astype(np.int64), 8)
    return (coarse % 128 @ [1 << 23, 1 << 16, 1 << 9]) | (fine @ [64, 8, 1])  # type: ignore[no-any-return]


@compiled
def _merge(terms: Ragged, tokens_by_key: Keys, loose: Ragged, tokens: Rows) -> Indices:
    """Write each profile's loose tokens, and those of its terms that are not derived, in ascending order."""
    bounds, size, at = np.zeros(len(terms.bounds), np.int64), 0, 0
    for profile in range(len(bounds) - 1):
        for term in terms.items[terms.bounds[profile] : terms.bounds[profile + 1]]:
            token = tokens_by_key[term.key]
            if IS_DERIVED[token >> np.uint64(KIND_SHIFT)]:
                break  # derived terms come last
            while at < loose.bounds[profile + 1] and loose.items[at].token < token:
                tokens[size], size, at = loose.items[at], size + 1, at + 1
            tokens[size].token, tokens[size].days, tokens[size].weight = token, term.days, term.weight
            size += 1
        while at < loose.bounds[profile + 1]:
            tokens[size], size, at = loose.items[at], size + 1, at + 1
        bounds[profile + 1] = size
    return bounds
