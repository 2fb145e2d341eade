"""The position that the site records for a visit: GeoIP's guess from the network, or the device's own."""

import numpy as np

from stitch_core.base.types import Floats
from stitch_core.simulate.dice import Dice, by_weight
from stitch_core.simulate.geography import Cities, scatter
from stitch_core.simulate.networks import Connections, Route
from stitch_core.simulate.site import Site
from stitch_core.simulate.visits import Place, SimulatedVisits

COUNTRY_ONLY_FIXED, COUNTRY_ONLY_MOBILE = 0.04, 0.2
WRONG_CITY = 0.05
DISTRICT_RADIUS_KM = 1.0
ON_THE_WAY = 0.25  # of outings, which are at no regular place
POOR_FIXES = 0.05
POOR_FIX_FACTOR = 15.0
GEOIP_DECIMALS, GPS_DECIMALS = 4, 5


def draw_positions(site: Site, cities: Cities, visits: SimulatedVisits, connections: Connections, dice: Dice) -> Floats:
    """A point for each visit, or NaN."""
    points = _gps(site, cities, visits, dice) if site.positions == "gps" else _geoip(site, cities, connections, dice)
    # A browser that withholds its position does so every time.
    withheld = dice.unit("located", visits.browser) >= site.located
    points[withheld | (site.positions == "none")] = np.nan
    return points


def _geoip(site: Site, cities: Cities, connections: Connections, dice: Dice) -> Floats:
    block, fixed = connections.block, connections.route <= Route.PUBLIC_WIFI
    mistaken = dice.unit("wrong city", block) < WRONG_CITY
    city = np.where(mistaken, by_weight(dice.unit("other city", block), cities.weight), connections.city)
    points = cities.point[city]
    exact = fixed & ~mistaken & (dice.unit("district known", block) < site.geoip_district)
    points[exact] = cities.district_point[connections.district[exact]]
    vague = dice.unit("country only", block) < np.where(fixed, COUNTRY_ONLY_FIXED, COUNTRY_ONLY_MOBILE)
    points[vague] = cities.country_point[city[vague]]
    return np.round(points, GEOIP_DECIMALS)


def _gps(site: Site, cities: Cities, visits: SimulatedVisits, dice: Dice) -> Floats:
    rng, count = dice.rng, len(visits)
    passing = (visits.place == Place.VENUE) & dice.chance(ON_THE_WAY, count)
    spot = (visits.place, np.where(passing, -1 - np.arange(count), visits.spot))
    centres = cities.district_point[visits.district]
    points = scatter(centres, DISTRICT_RADIUS_KM, dice.unit("distance", *spot), dice.unit("bearing", *spot))
    noise_km = site.gps_noise_km * np.where(dice.chance(POOR_FIXES, count), POOR_FIX_FACTOR, 1.0)
    return np.round(scatter(points, noise_km, rng.random(count), rng.random(count)), GPS_DECIMALS)
