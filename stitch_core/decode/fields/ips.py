"""IP addresses in the forms that logs hold them, as a hash of the address and one of its network."""

import re
from functools import lru_cache
from itertools import chain
from socket import AF_INET, AF_INET6, inet_pton  # only parses, and many times faster than `ipaddress`

from stitch_core.base.types import Mask, Rows
from stitch_core.clicks.hashes import number_hash, text_hash
from stitch_core.clicks.null_words import is_null_word
from stitch_core.decode.columns import Column, RawColumn, text_column, texts
from stitch_core.decode.fields.ranges import Ranges
from stitch_core.decode.memo import Memo
from stitch_core.decode.results import IgnoreReason
from stitch_core.decode.utf8 import UNUSABLE
from stitch_core.settings import InputSettings

_Address = tuple[int, int, IgnoreReason]  # ip, network, note

_OCTET = r"(\d{1,3}|x{1,3}|\*{1,3})"
_IPV4 = re.compile(rf"(?:::ffff:|::(?=x))?{_OCTET}\.{_OCTET}\.{_OCTET}\.{_OCTET}(?::\d+|/\d+)?", re.ASCII)
_BRACKETED = re.compile(r"\[(.*)\](?::\d+)?")
_FORWARDED = re.compile(r'(?:^|;) ?for="?([^";]*)')
_MASKED_GROUP = re.compile(r"\bx{1,4}\b")
_REMOVED = re.compile(r"[\W_x]*|\W*(?:redacted|removed|hidden|masked|filtered|withheld|anonymi[sz]ed|private)\W*")
_MOST_HOPS = 16
_IPV6_KIND = 128  # a prefix is hashed with its length, plus this for IPv6

_IPV4_PREFIXES = (0xFFFF, 0x64FF9B << 64)  # the 96 bits before a mapped address, and before one behind NAT64
_SHARED = (IgnoreReason.RELAY_OR_VPN, IgnoreReason.CDN_OR_PROXY)


def reader(settings: InputSettings) -> "AddressReader":
    """The reader for the site's proxies and relays. It is shared, so that its cache lasts."""
    return _reader(settings.proxies, settings.relays)


@lru_cache(maxsize=2)
def _reader(proxies: tuple[str, ...], relays: tuple[str, ...]) -> "AddressReader":
    return AddressReader(Ranges(proxies, relays))


def hop_from_right(column: RawColumn, hop: int) -> Column:
    """From each list of forwarded addresses, the one that is `hop` from the right. A shorter list gives its first.

    When the number of proxies is known, this is the address that they vouch for.
    """
    return [text.rsplit(",", hop)[-hop:][0] if "," in text else text for text in texts(column, int)]


def is_shared(results: Rows) -> Mask:
    """Which results of `AddressReader.normalise` are the address of a relay or a proxy."""
    shared: Mask = (results["note"] == IgnoreReason.RELAY_OR_VPN.value) | (
        results["note"] == IgnoreReason.CDN_OR_PROXY.value
    )
    return shared


class AddressReader:
    """Finds the client's address in a value, which may be a forwarded list, masked, hashed, or have a port.

    An address that is not one client's, such as a private one or a CDN's, gives 0 for both hashes. A masked address
    gives only its network. Text that is no address at all is taken as an opaque id, and has no network.
    """

    def __init__(self, ranges: Ranges) -> None:
        self._ranges = ranges
        self._memo = Memo(self._read, whole="Q", ip="Q", network="Q", note="B")

    def normalise(self, column: RawColumn) -> Rows:
        return self._memo.column(text_column(column, int))

    def client_address(self, text: str) -> str | None:
        """The client's public address as plain text, or `None`. A masked one counts if its /24 or /48 is known."""
        hop, (_, network, note) = self._client(text)
        if not network and note not in _SHARED:
            return None
        host = _host(hop)
        if octets := _IPV4.fullmatch(host):
            known = [str(int(octet)) for octet in octets.groups() if octet.isdigit()]
            return ".".join([*known, "0"][:4]) if len(known) >= 3 else None
        unmasked, masked_groups = _unmasked(host)
        return unmasked if masked_groups <= 5 else None

    def _read(self, text: str) -> tuple[int, ...]:
        text = text.strip()
        if not text:
            return 0, 0, 0, IgnoreReason.NONE
        if UNUSABLE in text:
            return 0, 0, 0, IgnoreReason.UNUSABLE
        return text_hash(text), *(self._plain(text) or self._client(text)[1])

    def _plain(self, text: str) -> _Address | None:
        """A fast path for an address with nothing around it, since a log has a new one every few clicks."""
        try:
            if ":" in text:
                return self._from_ipv6(int.from_bytes(inet_pton(AF_INET6, text)), 128)
            return self._from_ipv4(int.from_bytes(inet_pton(AF_INET, text)), 32)
        except (OSError, ValueError):
            return None

    def _client(self, forwarded_for: str) -> tuple[str, _Address]:
        """The text and the hashes of the rightmost hop that is public and is not a known proxy.

        Each proxy appends the address from which it was reached, so the client could forge the hops further left.
        """
        skipped = []
        from_right = map(str.strip, reversed(forwarded_for.rsplit(",", _MOST_HOPS)[-_MOST_HOPS:]))
        hops = ((hop, self._plain(hop) or self._address(hop)) for hop in from_right)
        for hop, address in hops:
            ip, network, note = address
            # Note any other public address further left. The same one is harmless: some servers log it twice.
            if ip and network and any(left[1] and left[0] != ip for _, left in hops):
                return hop, (ip, network, IgnoreReason.UNTRUSTED_HOPS)
            if network or note == IgnoreReason.RELAY_OR_VPN:
                return hop, address
            skipped.append((hop, address))
        # A hashed address may be the client's. Failing that, name the proxy nearest to the client.
        hashed = (entry for entry in skipped if entry[1][0])
        proxies = (entry for entry in reversed(skipped) if entry[1][2] == IgnoreReason.CDN_OR_PROXY)
        return next(chain(hashed, proxies), skipped[-1])

    def _address(self, text: str) -> _Address:
        host = _host(text)
        if octets := _IPV4.fullmatch(host):
            address = self._ipv4(octets.groups())
        elif is_null_word(host) or _REMOVED.fullmatch(host):
            address = 0, 0, IgnoreReason.REMOVED
        elif host in ("localhost", "unix:"):  # the second is nginx's word for a local socket
            address = 0, 0, IgnoreReason.NOT_PUBLIC
        else:
            address = self._ipv6(host) if ":" in host else None
        return address or (text_hash(f"opaque {text}"), 0, IgnoreReason.NONE)

    def _ipv4(self, octets: tuple[str, ...]) -> _Address | None:
        number = bits = 0
        for octet in octets:
            if not octet.isdigit():
                break
            value = int(octet)
            if value > 255:
                return None
            bits += 8
            number |= value << (32 - bits)
        return self._from_ipv4(number, bits)

    def _from_ipv4(self, number: int, known_bits: int) -> _Address:
        if not number:
            return 0, 0, IgnoreReason.REMOVED
        if note := self._ranges.of_ipv4(number):
            return 0, 0, note
        network = number_hash(number >> 8, min(known_bits, 24))
        # Anonymisers zero the last octet far more often than a client has such an address.
        if not number & 0xFF:
            return 0, network, IgnoreReason.MASKED
        return number_hash(number, 32), network, IgnoreReason.NONE

    def _ipv6(self, host: str) -> _Address | None:
        unmasked, masked_groups = _unmasked(host)
        try:
            packed = inet_pton(AF_INET6, unmasked)
        except (OSError, ValueError):  # the second is for a NUL
            return None
        return self._from_ipv6(int.from_bytes(packed), 128 - 16 * masked_groups)

    def _from_ipv6(self, number: int, known_bits: int) -> _Address:
        if number >> 32 in _IPV4_PREFIXES:
            return self._from_ipv4(number & 0xFFFF_FFFF, max(known_bits - 96, 0))
        if not number:
            return 0, 0, IgnoreReason.REMOVED
        if note := self._ranges.of_ipv6(number):
            return 0, 0, note
        network = number_hash(number >> 80, _IPV6_KIND + min(known_bits, 48))
        if known_bits < 128 or not number % (1 << 80):
            return 0, network, IgnoreReason.MASKED
        # A device keeps changing the low half of its address.
        return number_hash(number >> 64, _IPV6_KIND + 64), network, IgnoreReason.NONE


def _host(text: str) -> str:
    """The address in lower case, without a Forwarded header's `for=`, or an IPv6 address's brackets and port."""
    host = text.lower()
    if "for=" in host and (forwarded := _FORWARDED.search(host)):
        host = forwarded[1]
    if host.startswith("[") and (bracketed := _BRACKETED.fullmatch(host)):
        host = bracketed[1]
    return host


def _unmasked(host: str) -> tuple[str, int]:
    """An IPv6 address with zeros for its masked groups (`xxxx`), and the number of these groups."""
    return _MASKED_GROUP.subn("0", host.partition("%")[0].removesuffix("/128"))
