"""When people visit, with which browser, and where they are at the time."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from stitch_core.arrays import Array, bounds_of
from stitch_core.simulate.browsers import Browsers, Kind
from stitch_core.simulate.dice import Dice, by_weight, zipf
from stitch_core.simulate.geography import Cities
from stitch_core.simulate.people import NO_OFFICE, People
from stitch_core.simulate.site import Site


class Place(IntEnum):
    HOME = 0
    OFFICE = 1
    HAUNT = 2
    HOTEL = 3


# Visits in each local hour, from midnight.
FREE_HOURS = (3, 2, 1, 0.5, 0.5, 1, 2, 4, 5, 5, 5, 5, 6, 6, 5, 5, 6, 7, 8, 9, 10, 10, 8, 5)
WORK_START_H, WORK_END_H = 8.5, 17.5
WORK_DAYS = 5  # the traffic starts on a Monday
OWN_HOURS = 3
OWN_HOUR_SPREAD_H = 0.7
BURST_EVERY_DAYS = 14
BURST_SPREAD_DAYS = 1.0
OVERTIME = 0.08
REMOTE_DAYS = 0.3
LAPTOP_MOBILITY = 0.25  # relative to a phone's
TRIP_EVERY_DAYS = 14
LONGEST_TRIP_DAYS = 5
HAUNTS_A_PERSON = 25
HOUSEHOLD_HAUNTS = 0.3
POPULAR_HAUNTS = 0.45
VENUES_A_DISTRICT = 40
HOTELS_A_CITY = 6


@dataclass(frozen=True)
class Visits:
    """One row a visit, by person and then by time."""

    person: Array
    browser: Array
    day: Array  # with a fraction, since the start, in UTC
    place: Array
    city: Array
    district: Array
    spot: Array  # with `place`, names one home line, office, venue or hotel

    def __len__(self) -> int:
        return len(self.person)


def draw_visits(site: Site, cities: Cities, people: People, browsers: Browsers, days: int, dice: Dice) -> Visits:
    counts = np.maximum(dice.rng.poisson(people.activity * site.visits_a_day * days), 1)
    person = np.repeat(np.arange(len(people)), counts)
    browser = _choose_browsers(browsers, person, dice)
    local_day = _local_days(site, person, browsers.kind[browser], days, dice)
    day = (local_day - cities.utc_offset_h[people.city[person]] / 24) % days
    order = np.lexsort((day, person))
    browser, local_day, day = browser[order], local_day[order], day[order]
    place = _places(site, people, person, browsers.kind[browser], local_day, dice)
    return Visits(person, browser, day, place, *_whereabouts(cities, people, person, place, local_day, dice))


def _choose_browsers(browsers: Browsers, person: Array, dice: Dice) -> Array:
    bounds = bounds_of(np.bincount(browsers.person))
    totals = np.concatenate([[0.0], np.cumsum(browsers.weight)])
    drawn = dice.rng.uniform(totals[bounds[person]], totals[bounds[person + 1]])
    return np.asarray(np.minimum(np.searchsorted(totals, drawn, side="right"), bounds[person + 1]) - 1)


def _local_days(site: Site, person: Array, kind: Array, days: int, dice: Dice) -> Array:
    rng, count = dice.rng, len(person)
    burst = dice.unit("burst", person, rng.integers(-(-days // BURST_EVERY_DAYS), size=count)) * days
    in_burst = dice.chance(site.bursts, count)
    date = np.floor(np.where(in_burst, rng.normal(burst, BURST_SPREAD_DAYS), rng.uniform(0, days, count))) % days
    in_routine = dice.chance(site.routine, count)
    units = np.where(in_routine, dice.unit("own hour", person, rng.integers(OWN_HOURS, size=count)), rng.random(count))
    working = (kind == Kind.WORK_COMPUTER) & ~dice.chance(OVERTIME, count)
    hour = np.where(working, WORK_START_H + units * (WORK_END_H - WORK_START_H), by_weight(units, FREE_HOURS) + 0.5)
    weekday = date % 7
    date = np.where(working & (weekday >= WORK_DAYS), date - weekday + rng.integers(WORK_DAYS, size=count), date)
    return np.asarray(date + rng.normal(hour, OWN_HOUR_SPREAD_H) / 24)


def _places(site: Site, people: People, person: Array, kind: Array, local_day: Array, dice: Dice) -> Array:
    date, hour = np.floor(local_day).astype(np.int64), local_day % 1 * 24
    office_day = (people.office[person] != NO_OFFICE) & (dice.unit("remote", person, date) >= REMOTE_DAYS)
    at_work = office_day & (date % 7 < WORK_DAYS) & (hour > WORK_START_H - 1) & (hour < WORK_END_H + 1)
    period, date_in_period = np.divmod(date, TRIP_EVERY_DAYS)
    since_leaving = date_in_period - dice.below(TRIP_EVERY_DAYS, "departure", person, period)
    away = (since_leaving >= 0) & (since_leaving <= dice.below(LONGEST_TRIP_DAYS, "stay", person, period))
    away &= (dice.unit("trip", person, period) < site.travellers) & (kind != Kind.FAMILY_COMPUTER)
    mobility = np.select([kind == Kind.PHONE, kind == Kind.FAMILY_COMPUTER], [1.0, 0.0], LAPTOP_MOBILITY)
    return np.select(
        [
            away,
            at_work & np.isin(kind, (Kind.PHONE, Kind.WORK_COMPUTER)),
            dice.chance(site.outings * mobility, len(kind)),
        ],
        [Place.HOTEL, Place.OFFICE, Place.HAUNT],
        Place.HOME,
    )


def _whereabouts(
    cities: Cities, people: People, person: Array, place: Array, local_day: Array, dice: Dice
) -> tuple[Array, Array, Array]:
    """The city, district and spot of each visit."""
    period = np.floor(local_day).astype(np.int64) // TRIP_EVERY_DAYS
    destination = by_weight(dice.unit("destination", person, period), cities.weight)
    city = np.where(place == Place.HOTEL, destination, people.city[person])
    hotel = city * HOTELS_A_CITY + dice.below(HOTELS_A_CITY, "hotel", person, period)
    venue = _haunts(cities, people, person, dice)
    spot = np.choose(place, [people.line[person], people.office[person], venue, hotel])
    elsewhere = cities.district(city, dice.unit("district", place, spot))
    district = np.choose(place, [people.district[person], elsewhere, venue // VENUES_A_DISTRICT, elsewhere])
    return city, district, spot


def _haunts(cities: Cities, people: People, person: Array, dice: Dice) -> Array:
    """A venue for each visit: one of the person's or the household's, near home or anywhere in the city."""
    count = len(person)
    regular = np.where(dice.chance(HOUSEHOLD_HAUNTS, count), -1 - people.household[person], person)
    haunt = (regular, zipf(dice.rng.random(count), HAUNTS_A_PERSON))
    across_town = cities.district(people.city[person], dice.unit("haunt district", *haunt))
    district = np.where(dice.unit("popular", *haunt) < POPULAR_HAUNTS, across_town, people.district[person])
    return np.asarray(district * VENUES_A_DISTRICT + zipf(dice.unit("venue", *haunt), VENUES_A_DISTRICT))
