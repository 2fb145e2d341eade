"""Which addresses are not one client's: private ones, a relay's, or a proxy's."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from ipaddress import IPv4Network, IPv6Network, ip_network

from stitch_core.decode.fields.published_ranges import CDNS, RELAYS, PublishedRanges
from stitch_core.decode.results import IgnoreReason

# Spelled out because `ipaddress.is_global` is slow, and differs between releases of Python.
_NOT_PUBLIC = (
    *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24"),
    *("192.0.2.0/24", "192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3"),
    *("::/3", "2001::/23", "2001:db8::/32", "3fff::/20", "4000::/2", "8000::/1"),
)


class Ranges:
    """Classifies addresses by the range that they are in.

    `of_ipv4` and `of_ipv6` take an address as a number. They return the `IgnoreReason` of the address, or
    `Note.NONE` for an ordinary one.
    """

    def __init__(self, proxies: Iterable[str], relays: Iterable[str]) -> None:
        """The site's own ranges win over the published ones."""
        by_priority = (
            (_published(CDNS), IgnoreReason.CDN_OR_PROXY),
            (_published(RELAYS), IgnoreReason.RELAY_OR_VPN),
            (proxies, IgnoreReason.CDN_OR_PROXY),
            (relays, IgnoreReason.RELAY_OR_VPN),
            (_NOT_PUBLIC, IgnoreReason.NOT_PUBLIC),
        )
        networks = [(ip_network(text), note) for texts, note in by_priority for text in texts]
        self.of_ipv4 = _look_up([entry for entry in networks if entry[0].version == 4])
        self.of_ipv6 = _look_up([entry for entry in networks if entry[0].version == 6])


def _published(lists: Iterable[PublishedRanges]) -> list[str]:
    return [text for published in lists for text in published.ranges.split()]


def _look_up(networks: list[tuple[IPv4Network | IPv6Network, IgnoreReason]]) -> Callable[[int], IgnoreReason]:
    """A function from an address to the note of its network. Where networks overlap, the later one counts."""
    spans = [(int(network[0]), int(network[-1]) + 1, note) for network, note in networks]
    edges = sorted({edge for start, end, _ in spans for edge in (start, end)})
    # `notes[i]` is for the addresses that have i edges at or below them.
    notes = [IgnoreReason.NONE] * (len(edges) + 1)
    for start, end, note in spans:
        first, last = bisect_right(edges, start), bisect_left(edges, end)
        notes[first : last + 1] = [note] * (last + 1 - first)
    return lambda number: notes[bisect_right(edges, number)]
