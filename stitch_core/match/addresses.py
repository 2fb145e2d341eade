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
from stitch_core.base.pauses import Pausable, pieces
from stitch_core.base.types import Counts, Integers, Keys, Mask, Rows, Slots
from stitch_core.features.tokens import KIND_SHIFT, Kind
from stitch_core.state.index import ABSENT, Index
from stitch_core.state.lists import Members

LEAST_FLOOD, LEAST_FLOOD_SHARE = 30, 0.85  # a carrier's address has one-click visitors too, but also many others
# Limits on the one-click visitors outside floods: per other visitor of the site, and in total.
MOST_SCATTERED, LEAST_SCATTERED = 3, 1000  # the site is swamped above both
LEAST_BUSY, LEAST_GATEWAY_SHARE = 12, 0.04
_QUIET, _BUSY, _GATEWAY, _FLOODED = range(4)
_ADDRESS = np.dtype([("one_click", "i4"), ("class", "u1")])  # `one_click`: how many of its visitors clicked once
_ADDRESSES_A_PIECE = 1 << 14


def is_address(tokens: Rows) -> Mask:
    """Whether each TOKEN row is an IP address or a network."""
    return tokens["token"] < np.uint64((Kind.NETWORK + 1) << KIND_SHIFT)


def _is_network(tokens: Keys) -> Mask:
    return tokens >> np.uint64(KIND_SHIFT) == Kind.NETWORK  # type: ignore[no-any-return]


def clicked_once(traits: Rows, tokens: Ragged) -> Mask:
    """Whether each profile has one half hour and at most one page, which is all that it shows of one click."""
    pages = tokens.where(tokens.items["token"] >> np.uint64(KIND_SHIFT) == Kind.PAGE).sizes
    return (traits["half_hours"] == 1) & (pages <= 1)  # type: ignore[no-any-return]


def _are_bots(classes: Ragged, is_one_click: Mask) -> Mask:
    """By profile, given the classes of its addresses."""
    return is_one_click & (classes.where(classes.items == _FLOODED).sizes > 0)


class AddressClassifier:
    """Counts the visitors of each address and network, and classes it as quiet, busy, a gateway or flooded.

    `replace` updates the counts, `settle` then updates the classes, and `are_evidence` judges tokens by them.
    """

    def __init__(self) -> None:
        self._addresses, self._visitors = Index(), Members()
        self._rows: Rows = np.zeros(0, _ADDRESS)
        self._scattered = 0  # the one-click visitors of all networks that are no flood
        self._site = (0.0, False)
        self._changed: list[Slots] = []  # the addresses whose counts changed since the last `settle`

    def replace(self, slots: Slots, old: Ragged, was_one_click: Mask, new: Ragged, is_one_click: Mask) -> None:
        """Count distinct profiles on the addresses among their `new` tokens, in place of those among their `old`."""
        old, new = self._addresses_among(old), self._addresses_among(new)
        self._rows = grown(self._rows, self._addresses.span)
        addresses = distinct(np.append(old.items, new.items))
        self._scattered -= self._scattered_on(addresses)
        np.subtract.at(self._rows["one_click"], old.items[was_one_click[old.owners]], np.int32(1))
        np.add.at(self._rows["one_click"], new.items[is_one_click[new.owners]], np.int32(1))
        self._visitors.mirror(slots, old, new)
        self._scattered += self._scattered_on(addresses)
        self._changed.append(addresses.astype(np.int32))

    def floods_among(self, tokens: Ragged) -> tuple[Keys, Counts]:
        """The flooded addresses among the tokens of counted profiles, and how many visitors each has."""
        addresses = distinct(self._addresses_among(tokens).items)
        addresses = addresses[self._rows["class"][addresses] == _FLOODED]
        return self._addresses.keys[addresses], self._visitor_counts(addresses)

    def settle(self, site_visitors: float, is_reclassed: Mask) -> Pausable[None]:
        """Class the addresses again. `site_visitors` counts, in steps, those who clicked more than once.

        Sets `is_reclassed`, by slot, for the profiles on addresses whose class changed.
        """
        changed, self._changed = distinct(np.concatenate([np.zeros(0, np.int32), *self._changed])), []
        site = site_visitors, self._scattered > max(MOST_SCATTERED * site_visitors, LEAST_SCATTERED)
        if site != self._site:
            self._site, changed = site, self._addresses.slots()
        for addresses in pieces(changed, _ADDRESSES_A_PIECE):
            classes = self._classify(addresses, *site)
            is_reclassed[self._visitors.get(addresses[classes != self._rows["class"][addresses]]).items] = True
            self._rows["class"][addresses] = classes
            self._addresses.remove(addresses[self._visitor_counts(addresses) == 0])
            yield
        if self._addresses.is_sparse:
            kept = self._addresses.renumber()
            self._rows, self._visitors = self._rows.take(kept), self._visitors.only(kept)

    def has(self, tokens: Keys) -> Mask:
        """By token, whether it is an address that has visitors, be it evidence or not."""
        is_known: Mask = self._addresses.find(tokens) != ABSENT
        return is_known

    def are_evidence(self, tokens: Ragged, is_one_click: Mask) -> Mask:
        """By token of counted profiles, whether it is evidence. No token of a bot in a flood is."""
        addresses = self._addresses_among(tokens)
        classes, is_network = self._rows["class"][addresses.items], _is_network(self._addresses.keys[addresses.items])
        only_gateways = addresses.where(classes == _GATEWAY).sizes == np.maximum(addresses.where(is_network).sizes, 1)
        useless = (classes == _FLOODED) | ((classes == _QUIET) & only_gateways[addresses.owners])
        kept: Mask = np.repeat(~_are_bots(Ragged(addresses.bounds, classes), is_one_click), tokens.sizes)
        kept[is_address(tokens.items)] &= ~useless
        return kept

    def are_bots(self, tokens: Ragged, is_one_click: Mask) -> Mask:
        """By counted profile, whether it is a bot in a flood."""
        addresses = self._addresses_among(tokens)
        return _are_bots(Ragged(addresses.bounds, self._rows["class"][addresses.items]), is_one_click)

    def _addresses_among(self, tokens: Ragged) -> Ragged:
        """The slots of each profile's addresses. A new address gets one."""
        seen = tokens.where(is_address(tokens.items))
        return Ragged(seen.bounds, self._addresses.claim(seen.items["token"])[0])

    def _scattered_on(self, addresses: Slots) -> int:
        is_scattered = _is_network(self._addresses.keys[addresses]) & ~self._is_flooded(addresses, LEAST_FLOOD)
        return int(self._rows["one_click"][addresses[is_scattered]].sum())

    def _visitor_counts(self, addresses: Slots) -> Counts:
        return self._visitors.view(self._addresses.span).sizes[addresses]

    def _is_flooded(self, addresses: Slots, least: int) -> Mask:
        needed = np.maximum(LEAST_FLOOD_SHARE * self._visitor_counts(addresses), least)
        return self._rows["one_click"][addresses] >= needed  # type: ignore[no-any-return]

    def _classify(self, addresses: Slots, site_visitors: float, is_swamped: bool) -> Integers:
        visitors = self._visitor_counts(addresses)
        is_gateway = _is_network(self._addresses.keys[addresses]) & (visitors >= LEAST_GATEWAY_SHARE * site_visitors)
        cases = [self._is_flooded(addresses, 1 if is_swamped else LEAST_FLOOD), visitors < LEAST_BUSY, is_gateway]
        return np.select(cases, [_FLOODED, _QUIET, _GATEWAY], _BUSY)
