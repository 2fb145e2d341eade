"""Finds, from how they behave, the addresses that say nothing of who is behind them.

- An address or a network is *flooded* when it has many visitors and nearly all of them clicked once. Those are bots
  that keep no cookie. It is no evidence for anybody, and its one-click visitors are in no pair and no crowd. Bots can
  also be scattered, one to an address. Once such visitors are most of the site, a flood no longer needs many.
- A network is a *gateway* when a good part of the whole site comes through it, as through a CDN that is on no list. On
  a small site its addresses have a few visitors each, and look like homes. For a visitor that was seen on gateways
  alone, such an address is no evidence.

All of it is a function of the present profiles, so nothing is stored and no order of arrival matters.
"""

import numpy as np

from stitch_core.base.arrays import Ragged, distinct, grown
from stitch_core.base.types import Array
from stitch_core.features.tokens import KIND_SHIFT, Kind
from stitch_core.state.index import Index
from stitch_core.state.lists import Lists, Members

LEAST_FLOOD, LEAST_FLOOD_SHARE = 30, 0.85  # a carrier's address has one-click visitors too, but also many others
MOST_SCATTERED, LEAST_SCATTERED = 3, 1000  # one-click visitors outside floods: for each other visitor, and in all
LEAST_BUSY, LEAST_GATEWAY_SHARE = 12, 0.04
_QUIET, _BUSY, _GATEWAY, _FLOODED = range(4)


def is_address(tokens: Array) -> Array:
    return tokens["token"] < np.uint64((Kind.NETWORK + 1) << KIND_SHIFT)


def _is_network(tokens: Array) -> Array:
    return tokens >> np.uint64(KIND_SHIFT) == Kind.NETWORK  # type: ignore[no-any-return]


def clicked_once(traits: Array, tokens: Ragged) -> Array:
    """By profile, whether it has one half hour and at most one page. A profile cannot tell that from one click."""
    pages = tokens.where(tokens.items["token"] >> np.uint64(KIND_SHIFT) == Kind.PAGE).sizes
    return (traits["half_hours"] == 1) & (pages <= 1)  # type: ignore[no-any-return]


class Addresses:
    def __init__(self) -> None:
        self._addresses, self._visitors = Index(), Members()
        self._one_click_visitors: Array = np.zeros(0, np.int64)  # by address
        self._kinds: Array = np.zeros(0, np.uint8)
        self._scattered: Array = np.zeros(0, np.int64)  # the one-click visitors of a network that is no flood by itself
        self._all_scattered, self._site = 0, (0.0, False)
        self._addresses_of = Lists(np.int32)  # by profile
        self._one_click: Array = np.zeros(0, np.bool_)
        self._counted: list[Array] = []  # addresses, since the last `settle`

    def put(self, slots: Array, tokens: Ragged, one_click: Array) -> None:
        """Take in the present tokens of distinct profiles."""
        seen, old = tokens.where(is_address(tokens.items)), self._addresses_of.get(slots)
        new = Ragged(seen.bounds, self._addresses.claim(seen.items["token"])[0].astype(np.int32))
        self._one_click = grown(self._one_click, slots.max(initial=0) + 1)
        self._one_click_visitors = grown(self._one_click_visitors, self._addresses.span)
        self._kinds, self._scattered = (grown(array, self._addresses.span) for array in (self._kinds, self._scattered))
        np.subtract.at(self._one_click_visitors, old.items[self._one_click[slots][old.owners]], 1)
        np.add.at(self._one_click_visitors, new.items[one_click[new.owners]], 1)
        self._one_click[slots] = one_click
        self._visitors.mirror(slots, old, new)
        self._addresses_of.set(slots, new)
        self._counted += [old.items, new.items]

    def floods_of(self, slots: Array) -> tuple[Array, Array]:
        """The tokens of these profiles' flooded addresses, and how many visitors each has."""
        addresses = distinct(self._addresses_of.get(slots).items)
        addresses = addresses[self._kinds[addresses] == _FLOODED]
        return self._addresses.keys[addresses], self._visitor_counts(addresses)

    def settle(self, site_visitors: float) -> tuple[Array, Array]:
        """Judge the addresses anew. Gives the slots of the profiles on those that are now of another kind, and the
        tokens of those that have no visitor left.

        `site_visitors` counts, in steps, those who clicked more than once.
        """
        addresses, self._counted = distinct(np.concatenate([np.zeros(0, np.int64), *self._counted])), []
        is_scattered = _is_network(self._addresses.keys[addresses]) & ~self._is_flooded(addresses, LEAST_FLOOD)
        scattered = self._one_click_visitors[addresses] * is_scattered
        self._all_scattered += int((scattered - self._scattered[addresses]).sum())
        self._scattered[addresses] = scattered
        site = site_visitors, self._all_scattered > max(MOST_SCATTERED * site_visitors, LEAST_SCATTERED)
        if site != self._site:
            self._site, addresses = site, self._addresses.slots()
        kinds = self._kinds_of(addresses, *site)
        turned = addresses[kinds != self._kinds[addresses]]
        self._kinds[addresses] = kinds
        self._addresses.remove(deserted := addresses[self._visitor_counts(addresses) == 0])
        return self._visitors.get(turned).items.astype(np.int64), self._addresses.keys[deserted]

    def evidence(self, slots: Array, tokens: Ragged) -> Ragged:
        """Those of the profiles' tokens that count."""
        addresses = self._addresses_of.get(slots)
        kinds, is_network = self._kinds[addresses.items], _is_network(self._addresses.keys[addresses.items])
        only_gateways = addresses.where(kinds == _GATEWAY).sizes == np.maximum(addresses.where(is_network).sizes, 1)
        useless = (kinds == _FLOODED) | ((kinds == _QUIET) & only_gateways[addresses.owners])
        if not useless.any():
            return tokens
        is_bot = self._one_click[slots] & (addresses.where(kinds == _FLOODED).sizes > 0)
        kept = ~is_bot[tokens.owners]
        kept[is_address(tokens.items)] &= ~useless
        return tokens.where(kept)

    def _visitor_counts(self, addresses: Array) -> Array:
        return self._visitors.view(self._addresses.span).sizes[addresses]

    def _is_flooded(self, addresses: Array, least: int) -> Array:
        needed = np.maximum(LEAST_FLOOD_SHARE * self._visitor_counts(addresses), least)
        return self._one_click_visitors[addresses] >= needed

    def _kinds_of(self, addresses: Array, site_visitors: float, is_swamped: bool) -> Array:
        visitors = self._visitor_counts(addresses)
        is_gateway = _is_network(self._addresses.keys[addresses]) & (visitors >= LEAST_GATEWAY_SHARE * site_visitors)
        cases = [self._is_flooded(addresses, 1 if is_swamped else LEAST_FLOOD), visitors < LEAST_BUSY, is_gateway]
        return np.select(cases, [_FLOODED, _QUIET, _GATEWAY], _BUSY)
