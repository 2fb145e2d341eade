"""Latitude and longitude, in position units. Points that are no real place, such as GeoIP's defaults, are ignored."""

import math

import numpy as np

from stitch_core.base.arrays import mix
from stitch_core.base.compiling import compiled
from stitch_core.base.types import Floats, Rows
from stitch_core.clicks.batch import POSITION_UNITS_A_DEGREE
from stitch_core.decode.columns import RawColumn, text_column
from stitch_core.decode.memo import Memo
from stitch_core.decode.results import IgnoreReason

# What GeoIP databases answer when they know only the country.
_COUNTRY_POINTS = {
    "AU": [(-33.494, 143.2104)],
    "BR": [(-22.8305, -43.2192)],
    "CA": [(43.6319, -79.3716)],
    "CN": [(34.7725, 113.7266), (34.7732, 113.722)],
    "DE": [(51.2993, 9.491)],
    "FR": [(48.8582, 2.3387)],
    "GB": [(51.4964, -0.1224)],
    "IN": [(20.0, 77.0)],
    "IT": [(43.1479, 12.1097)],
    "JP": [(35.69, 139.69)],
    "KR": [(37.5112, 126.9741)],
    "NL": [(52.3824, 4.8995)],
    "RU": [(55.7386, 37.6068)],
    "SE": [(59.3247, 18.056)],
    "US": [(37.751, -97.822), (38.0, -97.0)],
    "ZA": [(-29.0, 24.0)],
}
_DEFAULTS = np.array([point for points in _COUNTRY_POINTS.values() for point in points])
# Covers float noise and rounding to three decimals. Several of the points lie in cities, so it can't be much wider.
_TOLERANCE_DEGREES = 0.0006
_FINGERPRINT_UNITS_A_DEGREE = 1e7
_UNREADABLE = math.inf

_RESULT = np.dtype([("whole", "u8"), ("lat", "i4"), ("lon", "i4"), ("note", "u1")], align=True)


def normalise(lats: RawColumn, lons: RawColumn) -> Rows:
    results = np.zeros(len(lats), _RESULT)
    _fill(results, _degrees(lats), _degrees(lons), _DEFAULTS)
    return results


def _degrees(column: RawColumn) -> Floats:
    """A column as floats: NaN where there is no value, and `_UNREADABLE` where the value is no number."""
    if type(column) is list and set(map(type, column)) <= {float, type(None)}:
        return np.array(column, np.float64)
    return _NUMBERS.column(text_column(column, float, int))["degrees"].copy()


def _number(text: str) -> tuple[float]:
    try:
        # No coordinate reaches a thousand, so a comma can only be a decimal one.
        return (float(text.strip().replace(",", ".").replace("\N{MINUS SIGN}", "-") or "nan"),)
    except ValueError:
        return (_UNREADABLE,)


_NUMBERS = Memo(_number, degrees="d")


@compiled
def _fill(results: Rows, lats: Floats, lons: Floats, defaults: Floats) -> None:
    for i in range(len(results)):
        result, lat, lon = results[i], lats[i], lons[i]
        if math.isnan(lat) and math.isnan(lon):
            continue
        note = _note_for(lat, lon, defaults)
        result["note"] = note
        if note == IgnoreReason.NONE.value:
            result["whole"] = mix(round(lat * _FINGERPRINT_UNITS_A_DEGREE), round(lon * _FINGERPRINT_UNITS_A_DEGREE))
            result["lat"] = round(lat * POSITION_UNITS_A_DEGREE)
            result["lon"] = round(lon * POSITION_UNITS_A_DEGREE)


@compiled
def _note_for(lat: float, lon: float, defaults: Floats) -> int:
    if math.isinf(lat) or math.isinf(lon):
        return IgnoreReason.UNUSABLE.value
    if math.isnan(lat) or math.isnan(lon):
        return IgnoreReason.INCOMPLETE.value
    if abs(lat) > 90 or abs(lon) > 180:
        return IgnoreReason.OUT_OF_RANGE.value
    if abs(lat) < _TOLERANCE_DEGREES and abs(lon) < _TOLERANCE_DEGREES:
        return IgnoreReason.PLACEHOLDER.value
    for i in range(len(defaults)):
        if abs(lat - defaults[i, 0]) < _TOLERANCE_DEGREES and abs(lon - defaults[i, 1]) < _TOLERANCE_DEGREES:
            return IgnoreReason.GEOIP_DEFAULT.value
    return IgnoreReason.NONE.value
