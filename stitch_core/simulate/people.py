"""People, and the households, home lines and offices that they share."""

from dataclasses import dataclass

import numpy as np

from stitch_core.arrays import Array
from stitch_core.simulate.dice import Dice, fill_groups, run_starts
from stitch_core.simulate.geography import Cities
from stitch_core.simulate.site import Site

LARGEST_HOUSEHOLD = 5
MEAN_FLATS_ON_A_LINE = 5
LARGEST_OFFICE = 500
NO_OFFICE = -1
HOUSEHOLD_PHONE_LOYALTY = 0.7
HIGHEST_ACTIVITY = 10.0  # pairs grow with the square of cookies, so without a cap a few people would hold most


@dataclass(frozen=True)
class People:
    """One row a person. Households and lines ascend, so housemates are neighbours in every column."""

    household: Array
    line: Array  # a home's connection, which a block of flats or a dorm shares
    city: Array
    district: Array
    office: Array
    likes_apple: Array
    has_account: Array
    activity: Array  # about 1 on average

    def __len__(self) -> int:
        return len(self.household)


def draw_people(site: Site, cities: Cities, count: int, dice: Dice) -> People:
    rng = dice.rng
    household = fill_groups(np.minimum(rng.geometric(1 - site.housemates, count), LARGEST_HOUSEHOLD), count)
    flats = np.where(dice.chance(site.in_flats, count), 1 + rng.geometric(1 / (MEAN_FLATS_ON_A_LINE - 1), count), 1)
    line = fill_groups(flats, count)[household]
    city = dice.pick(cities.weight, count)[line]
    taste = np.where(dice.chance(HOUSEHOLD_PHONE_LOYALTY, count), dice.unit("taste", household), rng.random(count))
    return People(
        household=household,
        line=line,
        city=city,
        district=cities.district(city, dice.unit("home district", line)),
        office=_offices(site, city, dice),
        likes_apple=taste < site.apple,
        has_account=dice.chance(site.accounts, count),
        activity=np.minimum(dice.skewed(site.activity_spread, count), HIGHEST_ACTIVITY),
    )


def _offices(site: Site, city: Array, dice: Dice) -> Array:
    workers = dice.rng.permutation(np.flatnonzero(dice.chance(site.workers, len(city))))
    workers = workers[np.argsort(city[workers], kind="stable")]
    sizes = np.minimum(1 + dice.rng.pareto(site.office_skew, len(workers)), LARGEST_OFFICE).astype(np.int64)
    office = np.full(len(city), NO_OFFICE)
    office[workers] = run_starts(fill_groups(sizes, len(workers)), city[workers])
    return office
