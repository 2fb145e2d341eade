"""Positions for the clicks that have only an IP."""

from collections.abc import Callable
from functools import lru_cache

from stitch_core.decode.columns import texts
from stitch_core.decode.fields.ips import AddressReader
from stitch_core.decode.source import Fields

LatLon = tuple[float, float]
_LONGEST_IP = 500


class Locator:
    def __init__(self, look_up: Callable[[str], LatLon | None]) -> None:
        """`look_up` takes a plain public address, and returns its position only if the city is known."""
        self._locate = lru_cache(maxsize=1 << 16)(
            lambda reader, ip: (address := reader.client_address(ip)) and look_up(address)
        )

    def fill(self, fields: Fields, reader: AddressReader) -> None:
        """Set `lat` and `lon` in the rows that have an IP and neither coordinate."""
        lats, lons, unknown = list(fields["lat"]), list(fields["lon"]), []
        for row, ip in enumerate(texts(fields["ip"])):
            if ip and lats[row] in (None, "") and lons[row] in (None, ""):
                if point := self._locate(reader, ip[-_LONGEST_IP:]):
                    lats[row], lons[row] = point
                else:
                    unknown.append(row)
        fields["lat"], fields["lon"] = lats, lons
        fields.ignored["position: no city for the IP"] = unknown
