"""Finds the addresses of bots that keep no cookie, and so show up as a new one-click visitor with every request.

An address or a network is *flooded* when it has many visitors and nearly all of them clicked once. It is then no
evidence for anybody, and its one-click visitors are left out of matching: they are in no pair, no crowd and no total.
All of it is a function of the present profiles, so nothing is stored and no order of arrival matters.
"""

import numpy as np

from stitch_core.arrays import Array, Ragged, distinct, grown
from stitch_core.state.index import Index
from stitch_core.state.lists import Lists, Members
from stitch_core.tokens import KIND_SHIFT, Kind

LEAST_ONE_CLICK_VISITORS = 30
LEAST_SHARE = 0.85  # a carrier's address has one-click visitors too, but also many others


def is_address(tokens: Array) -> Array:
    return tokens["token"] < np.uint64((Kind.NETWORK + 1) << KIND_SHIFT)


def clicked_once(traits: Array, tokens: Ragged) -> Array:
    """By profile, whether it has one half hour and at most one page. A profile cannot tell that from one click."""
    pages = tokens.where(tokens.items["token"] >> np.uint64(KIND_SHIFT) == Kind.PAGE).sizes
    return (traits["half_hours"] == 1) & (pages <= 1)  # type: ignore[no-any-return]


class Floods:
    def __init__(self) -> None:
        self._addresses, self._visitors = Index(), Members()
        self._one_click_visitors: Array = np.zeros(0, np.int64)  # by address
        self._flooded: Array = np.zeros(0, np.bool_)
        self._addresses_of = Lists(np.int32)  # by profile
        self._one_click: Array = np.zeros(0, np.bool_)
        self._counted: list[Array] = []  # addresses, since the last `settle`

    def put(self, slots: Array, tokens: Ragged, one_click: Array) -> None:
        """Take in the present tokens of distinct profiles."""
        seen, old = tokens.where(is_address(tokens.items)), self._addresses_of.get(slots)
        new = Ragged(seen.bounds, self._addresses.claim(seen.items["token"])[0].astype(np.int32))
        self._one_click = grown(self._one_click, slots.max(initial=0) + 1)
        self._one_click_visitors = grown(self._one_click_visitors, self._addresses.span)
        self._flooded = grown(self._flooded, self._addresses.span)
        np.subtract.at(self._one_click_visitors, old.items[self._one_click[slots][old.owners]], 1)
        np.add.at(self._one_click_visitors, new.items[one_click[new.owners]], 1)
        self._one_click[slots] = one_click
        before, after = (own.items.astype(np.int64) << 32 | slots[own.owners] for own in (old, new))
        gone, added = (np.setdiff1d(a, b, assume_unique=True) for a, b in ((before, after), (after, before)))
        self._visitors.discard(gone >> 32, gone & 0xFFFFFFFF)
        self._visitors.add(added >> 32, added & 0xFFFFFFFF)
        self._addresses_of.set(slots, new)
        self._counted += [old.items, new.items]

    def settle(self) -> Array:
        """Judge the addresses anew. Gives the slots of the profiles on those that became flooded, or ceased to be."""
        addresses, self._counted = distinct(np.concatenate([np.zeros(0, np.int64), *self._counted])), []
        visitors = self._visitors.view(self._addresses.span).sizes[addresses]
        flooded = self._one_click_visitors[addresses] >= np.maximum(LEAST_SHARE * visitors, LEAST_ONE_CLICK_VISITORS)
        turned = addresses[flooded != self._flooded[addresses]]
        self._flooded[addresses] = flooded
        self._addresses.remove(addresses[visitors == 0])
        return self._visitors.get(turned).items.astype(np.int64)

    def evidence(self, slots: Array, tokens: Ragged) -> Ragged:
        """Those of the profiles' tokens that count."""
        addresses = self._addresses_of.get(slots)
        if not (flooded := self._flooded[addresses.items]).any():
            return tokens
        is_bot = self._one_click[slots] & (addresses.where(flooded).sizes > 0)
        kept = ~is_bot[tokens.owners]
        kept[is_address(tokens.items)] &= ~flooded
        return tokens.where(kept)
