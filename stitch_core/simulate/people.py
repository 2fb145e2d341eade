"""People, and the households, home lines and offices that they share."""

from dataclasses import dataclass

import numpy as np

from stitch_core.base.arrays import run_starts
from stitch_core.base.types import Counts, Floats, Indices, Mask
from stitch_core.simulate.dice import Dice, fill_groups
from stitch_core.simulate.geography import Cities
from stitch_core.simulate.site import Site

LARGEST_HOUSEHOLD = 5
MEAN_FLATS_ON_A_LINE = 5
LARGEST_OFFICE = 500
NO_OFFICE = NO_KIOSK = -1
FEWEST_AT_A_KIOSK, MOST_AT_A_KIOSK = 5, 40
HOUSEHOLD_PHONE_LOYALTY = 0.7
HIGHEST_ACTIVITY = 10.0  # pairs grow with the square of cookies, so without a cap a few people would hold most
LOWEST_HEAVY_ACTIVITY = 6.0


@dataclass(frozen=True)
class SimulatedPeople:
    """One row a person. Households and lines ascend, so housemates are neighbours in every column."""

    household: Indices
    line: Indices  # a home's connection, which a block of flats or a dorm shares
    city: Indices
    district: Indices
    office: Indices  # or NO_OFFICE
    kiosk: Indices  # the public machine that they use, or NO_KIOSK
    is_heavy: Mask
    likes_apple: Mask
    has_account: Mask
    activity: Floats  # about 1 on average, heavy users aside

    def __len__(self) -> int:
        return len(self.household)


def draw_people(site: Site, cities: Cities, count: int, dice: Dice) -> SimulatedPeople:
    rng = dice.rng
    household = fill_groups(np.minimum(rng.geometric(1 - site.housemates, count), LARGEST_HOUSEHOLD), count)
    flats = np.where(dice.chance(site.in_flats, count), 1 + rng.geometric(1 / (MEAN_FLATS_ON_A_LINE - 1), count), 1)
    line = fill_groups(flats, count)[household]
    city = dice.pick(cities.weight, count)[line]
    taste = np.where(dice.chance(HOUSEHOLD_PHONE_LOYALTY, count), dice.unit("taste", household), rng.random(count))
    is_heavy = dice.chance(site.heavy_users, count)
    activity = np.minimum(dice.skewed(site.activity_spread, count), HIGHEST_ACTIVITY)
    return SimulatedPeople(
        household=household,
        line=line,
        city=city,
        district=cities.district(city, dice.unit("home district", line)),
        office=_offices(site, city, dice),
        kiosk=_kiosks(site, city, dice),
        is_heavy=is_heavy,
        likes_apple=taste < site.apple,
        has_account=dice.chance(site.accounts, count),
        activity=np.where(is_heavy, rng.uniform(LOWEST_HEAVY_ACTIVITY, HIGHEST_ACTIVITY, count), activity),
    )


def mean_visits_a_day(site: Site) -> float:
    """For one person, with heavy users counted in."""
    heavy_activity = (LOWEST_HEAVY_ACTIVITY + HIGHEST_ACTIVITY) / 2
    return site.visits_a_day * (1 + site.heavy_users * (heavy_activity - 1))


def _offices(site: Site, city: Indices, dice: Dice) -> Indices:
    workers = np.flatnonzero(dice.chance(site.workers, len(city)))
    sizes = np.minimum(1 + dice.rng.pareto(site.office_skew, len(workers)), LARGEST_OFFICE).astype(np.int64)
    office = np.full(len(city), NO_OFFICE)
    office[workers] = _groups_within_cities(city[workers], sizes, dice)
    return office


def _kiosks(site: Site, city: Indices, dice: Dice) -> Indices:
    """The kiosk of each person, or `NO_KIOSK`. Whole groups are chosen, so that even a rare kiosk has many users."""
    sizes = dice.rng.integers(FEWEST_AT_A_KIOSK, MOST_AT_A_KIOSK, len(city), endpoint=True)
    group = _groups_within_cities(city, sizes, dice)
    return np.where(dice.unit("kiosk", group) < site.kiosk_users, group, NO_KIOSK)


def _groups_within_cities(city: Indices, sizes: Counts, dice: Dice) -> Indices:
    """A group for each member, filled at random. A city's last group ends where its members do."""
    order = np.lexsort((dice.rng.random(len(city)), city))
    group = np.empty(len(city), np.int64)
    group[order] = run_starts(fill_groups(sizes, len(city)), city[order])
    return group
