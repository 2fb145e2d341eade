"""Reduces logged-in clicks to the LOGIN rows that the graph needs."""

import numpy as np

from stitch_core.base.arrays import mix_columns
from stitch_core.base.types import Rows
from stitch_core.base.units import HOUR_US, day_of
from stitch_core.clicks.batch import POSITION_UNITS_A_DEGREE
from stitch_core.messages import LOGIN


def logins_in(clicks: Rows) -> Rows:
    """LOGIN rows for clicks in order of visitor and time. A click that only repeats the one before it is left out."""
    clicks = clicks.take(np.flatnonzero((clicks["account"] != 0) & ~clicks["crawler"]))
    lat, lon = (clicks[name].astype(np.int64) // POSITION_UNITS_A_DEGREE for name in ("lat", "lon"))
    regions = mix_columns(lat, lon + 360) * ((clicks["lat"] != 0) | (clicks["lon"] != 0))
    hours = clicks["time_us"] // HOUR_US
    differs = np.zeros(len(clicks), np.bool_)
    differs[:1] = True
    for column in (hours, regions, *(clicks[name] for name in ("visitor", "account", "agent", "network"))):
        differs[1:] |= column[1:] != column[:-1]
    clicks = clicks.take(np.flatnonzero(differs))
    logins = np.zeros(len(clicks), LOGIN)
    for name in ("visitor", "account", "time_us", "agent", "network"):
        logins[name] = clicks[name]
    logins["day"], logins["region"] = day_of(clicks["time_us"]), regions[differs]
    return logins
