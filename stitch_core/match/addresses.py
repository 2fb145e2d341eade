"""Finds, from their traffic, the addresses that are no evidence of who a visitor is.

- An address or a network is *flooded* when it has many visitors and nearly all of them clicked once. Those are bots
  that keep no cookie. It is no evidence for anybody, and its one-click visitors are in no pair and no crowd. Bots can
  also be scattered, one to an address. Once such visitors are most of the site, an address counts as
  flooded however few visitors it has.
- A network is a *gateway* when a good part of the whole site comes through it, as through a CDN that is on no list. On
  a small site its addresses have a few visitors each, and look like homes. For a visitor that was seen on gateways
  alone, such an address is no evidence.

All of it is a function of the present profiles, so nothing is stored and no order of arrival matters.
"""

import numpy as np

from stitch_core.base.arrays import Ragged, distinct, grown
from stitch_core.base.types import Counts, Integers, Keys, Mask, Rows, Slots
from stitch_core.features.tokens import KIND_SHIFT, Kind
from stitch_core.state.index import ABSENT, Index
from stitch_core.state.lists import Lists, Members

LEAST_FLOOD, LEAST_FLOOD_SHARE = 30, 0.85  # a carrier's address has one-click visitors too, but also many others
# Limits on the one-click visitors outside floods: per other visitor of the site, and in total.
MOST_SCATTERED, LEAST_SCATTERED = 3, 1000  # the site is swamped above both
LEAST_BUSY, LEAST_GATEWAY_SHARE = 12, 0.04
_QUIET, _BUSY, _GATEWAY, _FLOODED = range(4)


def is_address(tokens: Rows) -> Mask:
    """Whether each TOKEN row is an IP address or a network."""
    return tokens["token"] < np.uint64((Kind.NETWORK + 1) << KIND_SHIFT)


def _is_network(tokens: Keys) -> Mask:
    return tokens >> np.uint64(KIND_SHIFT) == Kind.NETWORK  # type: ignore[no-any-return]


def clicked_once(traits: Rows, tokens: Ragged) -> Mask:
    """Whether each profile has one half hour and at most one page, which is all that it shows of one click."""
    pages = tokens.where(tokens.items["token"] >> np.uint64(KIND_SHIFT) == Kind.PAGE).sizes
    return (traits["half_hours"] == 1) & (pages <= 1)  # type: ignore[no-any-return]


class AddressClassifier:
    """Counts the visitors of each address and network, and classes it as quiet, busy, a gateway or flooded.

    `put` updates the counts, `settle` then updates the classes, and `evidence` filters tokens by them.
    """

    def __init__(self) -> None:
        self._addresses, self._visitors = Index(), Members()
        self._one_click_visitors: Counts = np.zeros(0, np.int64)  # by address
        self._classes: Integers = np.zeros(0, np.uint8)
        self._scattered: Counts = np.zeros(0, np.int64)  # by network, its one-click visitors unless it is a flood
        self._all_scattered, self._site = 0, (0.0, False)
        self._addresses_of = Lists(np.int32)  # by profile
        self._one_click: Mask = np.zeros(0, np.bool_)
        self._changed: list[Slots] = []  # the addresses whose counts changed since the last `settle`

    def put(self, slots: Slots, tokens: Ragged, one_click: Mask) -> None:
        """Replace the addresses of distinct profiles with those among their `tokens`."""
        seen, old = tokens.where(is_address(tokens.items)), self._addresses_of.get(slots)
        new = Ragged(seen.bounds, self._addresses.claim(seen.items["token"])[0].astype(np.int32))
        self._one_click = grown(self._one_click, slots.max(initial=0) + 1)
        self._one_click_visitors = grown(self._one_click_visitors, self._addresses.span)
        self._classes, self._scattered = (
            grown(array, self._addresses.span) for array in (self._classes, self._scattered)
        )
        np.subtract.at(self._one_click_visitors, old.items[self._one_click[slots][old.owners]], 1)
        np.add.at(self._one_click_visitors, new.items[one_click[new.owners]], 1)
        self._one_click[slots] = one_click
        self._visitors.mirror(slots, old, new)
        self._addresses_of.set(slots, new)
        self._changed += [old.items, new.items]

    def floods_of(self, slots: Slots) -> tuple[Keys, Counts]:
        """The tokens of these profiles' flooded addresses, and how many visitors each has."""
        addresses = distinct(self._addresses_of.get(slots).items)
        addresses = addresses[self._classes[addresses] == _FLOODED]
        return self._addresses.keys[addresses], self._visitor_counts(addresses)

    def settle(self, site_visitors: float) -> Slots:
        """Class the addresses again after `put`. `site_visitors` counts, in steps, those who clicked more than once.

        Returns the slots of the profiles on addresses whose class changed.
        """
        addresses, self._changed = distinct(np.concatenate([np.zeros(0, np.int64), *self._changed])), []
        is_scattered = _is_network(self._addresses.keys[addresses]) & ~self._is_flooded(addresses, LEAST_FLOOD)
        scattered = self._one_click_visitors[addresses] * is_scattered
        self._all_scattered += int((scattered - self._scattered[addresses]).sum())
        self._scattered[addresses] = scattered
        site = site_visitors, self._all_scattered > max(MOST_SCATTERED * site_visitors, LEAST_SCATTERED)
        if site != self._site:
            self._site, addresses = site, self._addresses.slots()
        classes = self._classify(addresses, *site)
        reclassed = addresses[classes != self._classes[addresses]]
        self._classes[addresses] = classes
        self._addresses.remove(addresses[self._visitor_counts(addresses) == 0])
        return self._visitors.get(reclassed).items.astype(np.int64)

    def has(self, tokens: Keys) -> Mask:
        """By token, whether it is an address that has visitors, be it evidence or not."""
        is_known: Mask = self._addresses.find(tokens) != ABSENT
        return is_known

    def evidence(self, slots: Slots, tokens: Ragged) -> Ragged:
        """The profiles' `tokens` without the addresses that are no evidence. A bot in a flood keeps no token at all."""
        addresses = self._addresses_of.get(slots)
        classes, is_network = self._classes[addresses.items], _is_network(self._addresses.keys[addresses.items])
        only_gateways = addresses.where(classes == _GATEWAY).sizes == np.maximum(addresses.where(is_network).sizes, 1)
        useless = (classes == _FLOODED) | ((classes == _QUIET) & only_gateways[addresses.owners])
        if not useless.any():
            return tokens
        is_bot = self._one_click[slots] & (addresses.where(classes == _FLOODED).sizes > 0)
        kept = ~is_bot[tokens.owners]
        kept[is_address(tokens.items)] &= ~useless
        return tokens.where(kept)

    def _visitor_counts(self, addresses: Slots) -> Counts:
        return self._visitors.view(self._addresses.span).sizes[addresses]

    def _is_flooded(self, addresses: Slots, least: int) -> Mask:
        needed = np.maximum(LEAST_FLOOD_SHARE * self._visitor_counts(addresses), least)
        return self._one_click_visitors[addresses] >= needed  # type: ignore[no-any-return]

    def _classify(self, addresses: Slots, site_visitors: float, is_swamped: bool) -> Integers:
        visitors = self._visitor_counts(addresses)
        is_gateway = _is_network(self._addresses.keys[addresses]) & (visitors >= LEAST_GATEWAY_SHARE * site_visitors)
        cases = [self._is_flooded(addresses, 1 if is_swamped else LEAST_FLOOD), visitors < LEAST_BUSY, is_gateway]
        return np.select(cases, [_FLOODED, _QUIET, _GATEWAY], _BUSY)
