"""IP addresses in the forms that logs hold them, as a hash of the address and one of its network."""

import re
from bisect import bisect_right
from ipaddress import ip_network
from socket import AF_INET, AF_INET6, inet_pton  # only parses, and many times faster than `ipaddress`

from stitch_core.arrays import Array
from stitch_core.decode.columns import UNUSABLE, Column, texts
from stitch_core.decode.fields.placeholders import is_placeholder
from stitch_core.decode.hashes import number_hash, text_hash
from stitch_core.decode.memo import Memo
from stitch_core.decode.results import Note

_Address = tuple[int, int, Note]  # ip, network, note

_OCTET = r"(\d{1,3}|x{1,3}|\*{1,3})"
_IPV4 = re.compile(rf"(?:::ffff:|::(?=x))?{_OCTET}\.{_OCTET}\.{_OCTET}\.{_OCTET}(?::\d+|/\d+)?", re.ASCII)
_BRACKETED = re.compile(r"\[(.*)\](?::\d+)?")
_FORWARDED = re.compile(r'(?:^|;) ?for="?([^";]*)')
_MASKED_GROUP = re.compile(r"\bx{1,4}\b")
_REMOVED = re.compile(r"[\W_x]*|\W*(?:redacted|removed|hidden|masked|filtered|withheld|anonymi[sz]ed|private)\W*")
_MOST_HOPS = 16
_IPV6_KIND = 128  # a prefix is hashed with its length, plus this for IPv6

# Spelled out because `ipaddress.is_global` is slow, and differs between releases of Python.
_NOT_PUBLIC = (
    *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24"),
    *("192.0.2.0/24", "192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3"),
)
_NOT_PUBLIC_V6 = ("::/3", "2001::/23", "2001:db8::/32", "3fff::/20", "4000::/2", "8000::/1")
_IPV4_PREFIXES = (0xFFFF, 0x64FF9B << 64)  # the 96 bits before a mapped address, and before one behind NAT64


def _edges(networks: tuple[str, ...]) -> list[int]:
    """Where each network starts and ends, so that an address inside one has an odd number of edges at or below it."""
    return [edge for network in map(ip_network, networks) for edge in (int(network[0]), int(network[-1]) + 1)]


_EDGES, _EDGES_V6 = _edges(_NOT_PUBLIC), _edges(_NOT_PUBLIC_V6)


def normalise(column: Column) -> Array:
    return _MEMO.column(texts(column, int))


def hop_from_right(column: Column, hop: int) -> Column:
    """Of each list of addresses, the one that a known number of proxies vouch for. A shorter list gives its first."""
    return [text.rsplit(",", hop)[-hop:][0] if "," in text else text for text in texts(column, int)]


def client_address(text: str) -> str | None:
    """The public address in any of the forms, in plain form. A masked one counts if its /24 or /48 is known."""
    hop = next((hop for hop in _hops(text) if any(_address(hop)[:2])), "")
    if not _address(hop)[1]:
        return None
    host = _host(hop)
    if octets := _IPV4.fullmatch(host):
        known = [str(int(octet)) for octet in octets.groups() if octet.isdigit()]
        return ".".join([*known, "0"][:4]) if len(known) >= 3 else None
    unmasked, masked_groups = _unmasked(host)
    return unmasked if masked_groups <= 5 else None


def _read(text: str) -> tuple[int, ...]:
    text = text.strip()
    if not text:
        return 0, 0, 0, Note.NONE
    if UNUSABLE in text:
        return 0, 0, 0, Note.UNUSABLE
    return text_hash(text), *(_plain(text) or (_client(text) if "," in text else _address(text)))


def _plain(text: str) -> _Address | None:
    """A short cut for an address with nothing around it, since a log has a new one every few clicks."""
    try:
        if ":" in text:
            return _from_ipv6(int.from_bytes(inet_pton(AF_INET6, text)), 128)
        return _from_ipv4(int.from_bytes(inet_pton(AF_INET, text)), 32)
    except OSError:
        return None


def _client(forwarded_for: str) -> _Address:
    """Proxies append, so the client is the leftmost hop that is public."""
    hops = list(map(_address, _hops(forwarded_for)))
    return next((hop for hop in hops if hop[0] or hop[1]), hops[0])


def _hops(forwarded_for: str) -> list[str]:
    return [hop.strip() for hop in forwarded_for.split(",", _MOST_HOPS)[:_MOST_HOPS]]


def _host(text: str) -> str:
    host = text.lower()
    if "for=" in host and (forwarded := _FORWARDED.search(host)):
        host = forwarded[1]
    if host.startswith("[") and (bracketed := _BRACKETED.fullmatch(host)):
        host = bracketed[1]
    return host


def _address(text: str) -> _Address:
    host = _host(text)
    if octets := _IPV4.fullmatch(host):
        address = _ipv4(octets.groups())
    elif is_placeholder(host) or _REMOVED.fullmatch(host):
        address = 0, 0, Note.REMOVED
    elif host == "localhost":
        address = 0, 0, Note.NOT_PUBLIC
    else:
        address = _ipv6(host) if ":" in host else None
    return address or (text_hash(f"opaque {text}"), 0, Note.NONE)


def _ipv4(octets: tuple[str, ...]) -> _Address | None:
    number = bits = 0
    for octet in octets:
        if not octet.isdigit():
            break
        value = int(octet)
        if value > 255:
            return None
        bits += 8
        number |= value << (32 - bits)
    return _from_ipv4(number, bits)


def _from_ipv4(number: int, known_bits: int) -> _Address:
    if not number:
        return 0, 0, Note.REMOVED
    if bisect_right(_EDGES, number) % 2:
        return 0, 0, Note.NOT_PUBLIC
    network = number_hash(number >> 8, min(known_bits, 24))
    # Anonymisers zero the last octet far more often than a client has such an address.
    if not number & 0xFF:
        return 0, network, Note.MASKED
    return number_hash(number, 32), network, Note.NONE


def _unmasked(host: str) -> tuple[str, int]:
    return _MASKED_GROUP.subn("0", host.partition("%")[0].removesuffix("/128"))


def _ipv6(host: str) -> _Address | None:
    unmasked, masked_groups = _unmasked(host)
    try:
        packed = inet_pton(AF_INET6, unmasked)
    except OSError:
        return None
    return _from_ipv6(int.from_bytes(packed), 128 - 16 * masked_groups)


def _from_ipv6(number: int, known_bits: int) -> _Address:
    if number >> 32 in _IPV4_PREFIXES:
        return _from_ipv4(number & 0xFFFF_FFFF, max(known_bits - 96, 0))
    if not number:
        return 0, 0, Note.REMOVED
    if bisect_right(_EDGES_V6, number) % 2:
        return 0, 0, Note.NOT_PUBLIC
    network = number_hash(number >> 80, _IPV6_KIND + min(known_bits, 48))
    if known_bits < 128 or not number % (1 << 80):
        return 0, network, Note.MASKED
    # A device keeps changing the low half of its address.
    return number_hash(number >> 64, _IPV6_KIND + 64), network, Note.NONE


_MEMO = Memo(_read, whole="Q", ip="Q", network="Q", note="B")
