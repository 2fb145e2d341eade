"""The four ways in which Kim et al. (2017, section 6.1) measure the distance between two visitors."""

import numpy as np

from stitch_core.base.arrays import Ragged
from stitch_core.base.compiling import compiled
from stitch_core.base.types import FeatureRows, Floats, Integers, Slots
from stitch_core.features.geo import FAR_KM, locate_value
from stitch_core.features.pair import Column
from stitch_core.features.tokens import KIND_SHIFT, Kind
from stitch_core.match.profile_index import ProfileIndex, numbered_sides

DISTANCE_COLUMNS = {"core": Column.CORE_KM, "center": Column.CENTRE_KM, "freq": Column.FREQUENT_KM}


def distances_km(geo: str, profile_index: ProfileIndex, first: Slots, second: Slots, rows: FeatureRows) -> Floats:
    """The distance for each pair of profiles, in the `geo` variant.

    Three variants are among the pairs' features, `rows`. The fourth, `all`, matches all positions of the two.
    """
    if geo in DISTANCE_COLUMNS:
        return rows[:, DISTANCE_COLUMNS[geo]].astype(np.float64)
    slots, first, second = numbered_sides(first, second)
    points = points_of(profile_index.tokens(slots))
    sets = np.split(points.items, points.bounds[1:-1])
    return np.array([_matched_km(sets[a], sets[b]) for a, b in zip(first, second, strict=True)], np.float64)


def points_of(tokens: Ragged) -> Ragged:
    """Each profile's distinct positions, as points in space."""
    tokens = tokens.where(tokens.items["token"] >> KIND_SHIFT == Kind.POINT)
    return Ragged(tokens.bounds, _locate((tokens.items["token"] % (1 << KIND_SHIFT)).astype(np.int64)))


@compiled
def _locate(values: Integers) -> Floats:
    points = np.empty((len(values), 3))
    for i in range(len(values)):
        locate_value(values[i], points[i])
    return points


def _matched_km(a: Floats, b: Floats) -> float:
    """The mean distance of the minimum bipartite matching."""
    import scipy  # imported here, so that models with another variant start faster

    if not len(a) or not len(b):
        return FAR_KM
    km = scipy.spatial.distance.cdist(a, b)
    return float(km[scipy.optimize.linear_sum_assignment(km)].sum() / min(km.shape))
