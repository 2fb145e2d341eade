"""The geo-core of Kim et al. (2017, sections 3.4 and 3.5), on points in space measured in km."""

from typing import Any

import numpy as np

from stitch_core.base.compiling import compiled, lean
from stitch_core.base.types import Days, Floats
from stitch_core.clicks.batch import POSITION_UNITS_A_DEGREE
from stitch_core.features.tokens import CORE_POINTS

EARTH_RADIUS_KM = 6371.0
MERGE_RADIUS_KM = 1.6
FAR_KM = 20_000.0  # the distance to a visitor with no position
_MAX_ROUNDS = 20  # of k-means
# A POINT token's value is its latitude, above LON_BITS bits of longitude. The offsets make each start at 0.
LON_BITS = 22
LAT_OFFSET, LON_OFFSET = 900_000, 1_800_000


@compiled
def locate(lat: int, lon: int, point: Floats) -> None:
    """Write into `point` the x, y and z of a latitude and longitude, which are given in position units."""
    north, east = np.radians(lat / POSITION_UNITS_A_DEGREE), np.radians(lon / POSITION_UNITS_A_DEGREE)
    point[0] = EARTH_RADIUS_KM * np.cos(north) * np.cos(east)
    point[1] = EARTH_RADIUS_KM * np.cos(north) * np.sin(east)
    point[2] = EARTH_RADIUS_KM * np.sin(north)


@lean
def distance_km(a: Any, b: Any) -> float:
    """The straight line between two points, which is within 0.1% of the great circle up to 1,000 km."""
    return float(np.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2))


@lean
def _between(a: Floats, i: int, b: Floats, j: int) -> float:
    return distance_km((a[i, 0], a[i, 1], a[i, 2]), (b[j, 0], b[j, 1], b[j, 2]))


@compiled
def geo_core(points: Floats, weights: Floats, days: Days, radius_km: float, core: Floats) -> int:
    """Find up to three centres of a visitor's places, write them into `core`, and return their number.

    Nearby points of one day are merged into the densest, and k-means clusters those that are left. The points must be
    sorted by day, and in a fixed order within a day, since their order breaks ties.
    """
    density = _merge_by_day(points, weights, days, radius_km)
    size = _seed(points, density, core)
    nearest = np.full(len(points), -1)
    for _ in range(_MAX_ROUNDS):
        sums, moved = np.zeros((size, 4)), False
        for i in range(len(points)):
            if density[i]:
                centre = _nearest(points, i, core, size)
                moved |= centre != nearest[i]
                nearest[i] = centre
                sums[centre, 3] += 1
                for axis in range(3):
                    sums[centre, axis] += points[i, axis]
        if not moved:
            break
        for centre in range(size):
            for axis in range(3):
                if sums[centre, 3]:
                    core[centre, axis] = sums[centre, axis] / sums[centre, 3]
    return size


@compiled
def _merge_by_day(points: Floats, weights: Floats, days: Days, radius_km: float) -> Floats:
    """For each point, the weight of its day's points within the radius, or 0 if it merged into a denser point."""
    density, kept = np.zeros(len(points)), np.zeros(len(points))
    start = 0
    while start < len(points):
        end = start
        while end < len(points) and days[end] == days[start]:
            end += 1
        for i in range(start, end):
            for j in range(start, end):
                density[i] += weights[j] * (_between(points, i, points, j) < radius_km)
        while density[start:end].any():
            densest = start + int(np.argmax(density[start:end]))
            kept[densest], density[densest] = density[densest], 0
            for j in range(start, end):
                density[j] *= _between(points, densest, points, j) >= radius_km
        start = end
    return kept


@compiled
def _seed(points: Floats, density: Floats, core: Floats) -> int:
    """Choose the centres that k-means starts from, and return their number.

    The first is the densest point, and each next one is the point farthest from those already chosen.
    """
    chosen = int(np.argmax(density))
    for size in range(1, CORE_POINTS + 1):
        for axis in range(3):
            core[size - 1, axis] = points[chosen, axis]
        farthest_km = 0.005  # above the rounding of a stored centre
        chosen = -1
        for i in range(len(points)):
            km = _between(points, i, core, _nearest(points, i, core, size))
            if density[i] and km > farthest_km:
                chosen, farthest_km = i, km
        if chosen < 0:
            return size
    return CORE_POINTS


@lean
def _nearest(points: Floats, i: int, core: Floats, size: int) -> int:
    best = 0
    for centre in range(1, size):
        if _between(points, i, core, centre) < _between(points, i, core, best):
            best = centre
    return best


@lean
def core_distances_km(a: Floats, a_size: int, b: Floats, b_size: int) -> tuple[float, float]:
    """The mean distance of the minimum bipartite matching between two cores, and their least distance."""
    if not a_size or not b_size:
        return FAR_KM, FAR_KM
    if a_size > b_size:
        a, a_size, b, b_size = b, b_size, a, a_size
    matched = least = np.inf
    for i in range(b_size):
        first = _between(a, 0, b, i)
        least = min(least, first)
        if a_size == 1:
            matched = min(matched, first)
            continue
        for j in range(b_size):
            if j != i:
                second = _between(a, 1, b, j)
                third = _between(a, 2, b, 3 - i - j) if a_size == 3 else np.inf
                least = min(least, second, third)
                matched = min(matched, first + second + (third if a_size == 3 else 0.0))
    return matched / a_size, least


@compiled
def locate_value(value: int, point: Floats) -> None:
    """Write into `point` the x, y and z that the value of a POINT token stands for."""
    locate((value >> LON_BITS) - LAT_OFFSET, value % (1 << LON_BITS) - LON_OFFSET, point)
