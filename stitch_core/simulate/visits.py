"""When people visit, with which browser, and where they are at the time."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from stitch_core.base.arrays import bounds_of
from stitch_core.base.types import Floats, Indices, Integers, Mask
from stitch_core.simulate.browsers import Browsers, DeviceKind
from stitch_core.simulate.dice import Dice, by_weight, zipf
from stitch_core.simulate.geography import Cities
from stitch_core.simulate.people import NO_OFFICE, SimulatedPeople
from stitch_core.simulate.site import Site
from stitch_core.simulate.trips import Trips, draw_trips


class Place(IntEnum):
    HOME = 0
    OFFICE = 1
    VENUE = 2  # a café, a shop or another place of an outing
    HOTEL = 3
    KIOSK = 4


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
HEAVY_OUTINGS = 0.4  # of a heavy user's free-time visits, on any device of their own
TRIP_OUTINGS = 0.5  # of a phone's visits on a trip
VENUES_A_PERSON = 25
HOUSEHOLD_VENUES = 0.3
POPULAR_VENUES = 0.45
VENUES_A_DISTRICT = 40
HOTELS_A_CITY = 6


@dataclass(frozen=True)
class SimulatedVisits:
    """One row a visit, by person and then by time."""

    person: Indices
    browser: Indices
    day: Floats  # with a fraction, since the start, in UTC
    place: Integers  # a `Place`
    city: Indices
    district: Indices
    spot: Integers  # with `place`, names one home line, office, venue, hotel or kiosk

    def __len__(self) -> int:
        return len(self.person)


def draw_visits(
    site: Site, cities: Cities, people: SimulatedPeople, browsers: Browsers, days: int, dice: Dice
) -> SimulatedVisits:
    counts = np.maximum(dice.rng.poisson(people.activity * site.visits_a_day * days), 1)
    person = np.repeat(np.arange(len(people)), counts)
    browser = _choose_browsers(browsers, person, dice)
    local_day = _local_days(site, person, browsers.kind[browser], days, dice)
    trips = draw_trips(site, cities, people, browsers, browser, local_day, dice)
    day = (local_day - cities.utc_offset_h[trips.city] / 24) % days
    place = _places(site, people, person, browsers.kind[trips.browser], trips.away, local_day, dice)
    district, spot = _districts_and_spots(cities, people, person, place, trips, dice)
    order = np.lexsort((day, person))
    return SimulatedVisits(
        person[order], trips.browser[order], day[order], place[order], trips.city[order], district[order], spot[order]
    )


def _choose_browsers(browsers: Browsers, person: Indices, dice: Dice) -> Indices:
    """For each visit, one of its person's rows in `browsers`, drawn by weight."""
    bounds = bounds_of(np.bincount(browsers.person))
    totals = np.concatenate([[0.0], np.cumsum(browsers.weight)])
    drawn = dice.rng.uniform(totals[bounds[person]], totals[bounds[person + 1]])
    return np.asarray(np.minimum(np.searchsorted(totals, drawn, side="right"), bounds[person + 1]) - 1)


def _local_days(site: Site, person: Indices, kind: Integers, days: int, dice: Dice) -> Floats:
    """The local time of each visit, in days since the start."""
    rng, count = dice.rng, len(person)
    burst = dice.unit("burst", person, rng.integers(-(-days // BURST_EVERY_DAYS), size=count)) * days
    in_burst = dice.chance(site.bursts, count)
    date = np.floor(np.where(in_burst, rng.normal(burst, BURST_SPREAD_DAYS), rng.uniform(0, days, count))) % days
    in_routine = dice.chance(site.routine, count)
    units = np.where(in_routine, dice.unit("own hour", person, rng.integers(OWN_HOURS, size=count)), rng.random(count))
    working = (kind == DeviceKind.WORK_COMPUTER) & ~dice.chance(OVERTIME, count)
    hour = np.where(working, WORK_START_H + units * (WORK_END_H - WORK_START_H), by_weight(units, FREE_HOURS) + 0.5)
    weekday = date % 7
    date = np.where(working & (weekday >= WORK_DAYS), date - weekday + rng.integers(WORK_DAYS, size=count), date)
    return np.asarray(date + rng.normal(hour, OWN_HOUR_SPREAD_H) / 24)


def _places(
    site: Site, people: SimulatedPeople, person: Indices, kind: Integers, away: Mask, local_day: Floats, dice: Dice
) -> Integers:
    """The `Place` of each visit. Where several rules apply, the first one wins."""
    date, hour = np.floor(local_day).astype(np.int64), local_day % 1 * 24
    office_day = (people.office[person] != NO_OFFICE) & (dice.unit("remote", person, date) >= REMOTE_DAYS)
    at_work = office_day & (date % 7 < WORK_DAYS) & (hour > WORK_START_H - 1) & (hour < WORK_END_H + 1)
    mobility = np.where(kind == DeviceKind.PHONE, 1.0, LAPTOP_MOBILITY)
    outings = np.where(people.is_heavy[person], max(HEAVY_OUTINGS, site.outings), site.outings * mobility)
    rules = [
        (kind == DeviceKind.KIOSK, Place.KIOSK),
        (kind == DeviceKind.FAMILY_COMPUTER, Place.HOME),
        (at_work & ~away & np.isin(kind, (DeviceKind.PHONE, DeviceKind.WORK_COMPUTER)), Place.OFFICE),
        (dice.chance(np.where(away, TRIP_OUTINGS * mobility, outings), len(kind)), Place.VENUE),
        (away, Place.HOTEL),
    ]
    return np.select([applies for applies, _ in rules], [place for _, place in rules], Place.HOME)


def _districts_and_spots(
    cities: Cities, people: SimulatedPeople, person: Indices, place: Integers, trips: Trips, dice: Dice
) -> tuple[Indices, Integers]:
    """The district and spot of each visit."""
    hotel = trips.city * HOTELS_A_CITY + dice.below(HOTELS_A_CITY, "hotel", trips.trip)
    venue = _venues(cities, people, person, trips, dice)
    spot = np.choose(place, [people.line[person], people.office[person], venue, hotel, people.kiosk[person]])
    district = np.select(
        [place == Place.HOME, place == Place.VENUE],
        [people.district[person], venue // VENUES_A_DISTRICT],
        cities.district(trips.city, dice.unit("district", place, spot)),
    )
    return district, spot


def _venues(cities: Cities, people: SimulatedPeople, person: Indices, trips: Trips, dice: Dice) -> Indices:
    """A venue for each visit: one of the person's or the household's, near home or anywhere in the city they are in."""
    count = len(person)
    owner = np.where(dice.chance(HOUSEHOLD_VENUES, count), -1 - people.household[person], person)
    favourite = (owner, zipf(dice.rng.random(count), VENUES_A_PERSON))
    across_town = cities.district(trips.city, dice.unit("haunt district", *favourite))
    near_home = ~trips.away & (dice.unit("popular", *favourite) >= POPULAR_VENUES)
    district = np.where(near_home, people.district[person], across_town)
    return np.asarray(district * VENUES_A_DISTRICT + zipf(dice.unit("venue", *favourite), VENUES_A_DISTRICT))
