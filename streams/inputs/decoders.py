"""Opens the decoder that the settings describe, with its GeoIP database."""

from functools import partial
from typing import Any

import maxminddb

from stitch_core.decode import Decoder
from stitch_core.decode.fields.geoip import LatLon, Locator
from stitch_core.errors import StitchError
from stitch_core.settings import InputSettings

_FIX = "Give a city database, such as GeoLite2-City.mmdb."


def open_decoder(settings: InputSettings) -> Decoder:
    return Decoder(settings, _locator(settings.geoip) if settings.geoip else None)


def _locator(path: str) -> Locator:
    try:
        database = maxminddb.open_database(path)
    except (OSError, ValueError, maxminddb.InvalidDatabaseError) as error:
        raise StitchError(f"--geoip {path} cannot be read as a .mmdb file ({error}). {_FIX}") from None
    kind = database.metadata().database_type
    if kind.lower().endswith(("-country", "-asn", "-isp", "-country-lite", "-asn-lite")):
        raise StitchError(f"--geoip {path} is a {kind} database, which has no positions. {_FIX}")
    return Locator(partial(_look_up, database, path))


def _look_up(database: Any, path: str, address: str) -> LatLon | None:
    try:
        record = database.get(address)
    except ValueError:  # an IPv6 address, and a database of IPv4
        return None
    except maxminddb.InvalidDatabaseError as error:
        raise StitchError(f"--geoip {path} is corrupt ({error}). Download it again.") from None
    if not isinstance(record, dict) or not record.get("city"):
        return None
    location = record.get("location", record)
    lat, lon = location.get("latitude"), location.get("longitude")
    return None if lat is None or lon is None else (lat, lon)
