import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from stitch_core.features.geo import FAR_KM, MERGE_RADIUS_KM, core_distances_km, distance_km, geo_core, locate


def core_of(east_km, weights, days):
    points, core = np.zeros((len(east_km), 3)), np.zeros((3, 3), np.float32)
    points[:, 0] = east_km
    size = geo_core(points, np.array(weights, float), np.array(days), MERGE_RADIUS_KM, core)
    return sorted(core[:size, 0].tolist())


@pytest.mark.parametrize("a_size", [1, 2, 3])
@pytest.mark.parametrize("b_size", [1, 2, 3])
def test_cores_are_compared_by_their_minimum_matching(a_size, b_size):
    for a, b in np.random.default_rng(0).normal(0, 50, (50, 2, 3, 3)):
        km = cdist(a[:a_size], b[:b_size])
        expected = km[linear_sum_assignment(km)].mean(), km.min()
        assert core_distances_km(a, a_size, b, b_size) == pytest.approx(expected, rel=1e-9)


def test_a_visitor_without_a_position_is_far_from_all():
    assert core_distances_km(np.zeros((3, 3)), 0, np.zeros((3, 3)), 2) == (FAR_KM, FAR_KM)


@pytest.mark.parametrize(
    ("a", "b", "km"),
    [((0, 0), (10_000, 0), 111.19), ((0, 1_799_000), (0, -1_799_000), 22.24), ((600_000, 0), (600_000, 10_000), 55.6)],
)
def test_distances_hold_across_the_date_line_and_away_from_the_equator(a, b, km):
    points = np.zeros((2, 3))
    locate(*a, points[0])
    locate(*b, points[1])
    assert distance_km(*points) == pytest.approx(km, abs=0.01)


def test_the_densest_point_of_a_day_stands_for_those_near_it():
    assert core_of([0, 1, 2, 30], [1, 1, 1, 1], [0, 0, 0, 0]) == [1, 30]


def test_points_of_different_days_are_not_merged():
    assert core_of([0, 1], [1, 1], [0, 1]) == [0, 1]


def test_one_place_on_many_days_is_one_centre():
    assert core_of([5] * 4, [1] * 4, range(4)) == [5]


def test_three_clusters_give_their_means():
    assert core_of([0, 100, 300, 2, 104, 306], [1] * 6, range(6)) == pytest.approx([1, 102, 303], abs=1e-4)
