"""Countries, cities of very unequal size, and their districts. A point is a row of latitude and longitude."""

from dataclasses import dataclass

import numpy as np

from stitch_core.base.arrays import bounds_of
from stitch_core.base.types import Floats, Indices
from stitch_core.simulate.dice import Dice, zipf_weights
from stitch_core.simulate.site import Site

KM_A_DEGREE = 111.2
DEGREES_AN_HOUR = 15
CITIES_A_HUB = 8
TOWN_RADIUS_KM, METROPOLIS_RADIUS_KM = 2.0, 14.0
# The south-west corner, the north-east corner, and the point that GeoIP gives when it knows only the country.
COUNTRIES = np.array(
    [
        [(31, -120), (46, -76), (37.751, -97.822)],
        [(51, -3), (55, 0), (51.4964, -0.1224)],
        [(48, 7), (54, 14), (51.2993, 9.491)],
        [(44, -1), (49, 6), (48.8582, 2.3387)],
        [(-25, -54), (-8, -41), (-22.8305, -43.2192)],
        [(12, 74), (28, 83), (20, 77)],
        [(-37, 140), (-26, 151), (-33.494, 143.2104)],
    ]
)


@dataclass(frozen=True)
class Cities:
    """Cities from the largest down. The districts of city `i` are numbered from `district_bounds[i]`."""

    weight: Floats
    point: Floats
    country_point: Floats
    radius_km: Floats
    utc_offset_h: Floats
    hub: Indices  # the city where its mobile traffic reaches the internet
    district_bounds: Indices
    district_point: Floats

    def district(self, city: Indices, units: Floats) -> Indices:
        """A district of each city. Squaring the draw makes some far more populous than others."""
        districts: Floats = self.district_bounds[city] + units**2 * np.diff(self.district_bounds)[city]
        return districts.astype(np.int64)


def scatter(points: Floats, sigma_km: float | Floats, first_units: Floats, second_units: Floats) -> Floats:
    """Move each point by a normal error, made from two draws from [0, 1)."""
    degrees = sigma_km * np.sqrt(-2 * np.log1p(-first_units)) / KM_A_DEGREE
    angle = 2 * np.pi * second_units
    moves = np.column_stack([degrees * np.sin(angle), degrees * np.cos(angle) / np.cos(np.radians(points[:, 0]))])
    return np.asarray(points + moves)


def draw_cities(site: Site, dice: Dice) -> Cities:
    rng, count = dice.rng, site.cities
    weight = zipf_weights(count, site.city_skew)
    home = rng.integers(len(COUNTRIES))
    country = np.where(dice.chance(site.abroad, count), rng.integers(len(COUNTRIES), size=count), home)
    point = rng.uniform(COUNTRIES[country, 0], COUNTRIES[country, 1])
    radius_km = TOWN_RADIUS_KM + (METROPOLIS_RADIUS_KM - TOWN_RADIUS_KM) * np.sqrt(weight)
    districts = np.ceil(site.districts * weight).astype(np.int64)
    city = np.repeat(np.arange(count), districts)
    return Cities(
        weight=weight,
        point=point,
        country_point=COUNTRIES[country, 2],
        radius_km=radius_km,
        utc_offset_h=np.round(point[:, 1] / DEGREES_AN_HOUR),
        hub=_nearest_hubs(point, country),
        district_bounds=bounds_of(districts),
        district_point=scatter(point[city], radius_km[city], rng.random(len(city)), rng.random(len(city))),
    )


def _nearest_hubs(point: Floats, country: Indices) -> Indices:
    largest_of_countries = np.unique(country, return_index=True)[1]
    hubs = np.union1d(largest_of_countries, np.arange(len(point) // CITIES_A_HUB))
    return np.asarray(hubs[np.linalg.norm(point[:, None] - point[hubs], axis=2).argmin(axis=1)])
