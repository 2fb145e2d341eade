"""Trips to other cities, and the devices that go along."""

from dataclasses import dataclass

import numpy as np

from stitch_core.base.types import Floats, Indices, Keys, Mask
from stitch_core.simulate.browsers import Browsers, DeviceKind
from stitch_core.simulate.dice import Dice, by_weight
from stitch_core.simulate.geography import Cities
from stitch_core.simulate.people import SimulatedPeople
from stitch_core.simulate.site import Site

TRIP_EVERY_DAYS = 14
SHORTEST_TRIP_DAYS, LONGEST_TRIP_DAYS = 2, 7
HOUSEHOLD_TRIPS = 0.4
PACKED = np.array([1.0, 0.7, 0.6, 0.6, 0.0, 0.0])  # of trips, for each kind of device


@dataclass(frozen=True)
class Trips:
    """One row a visit, whether or not its maker is away."""

    away: Mask
    trip: Keys  # equal for all visits of people who travel together
    city: Indices  # the destination, or else the home city
    browser: Indices


def draw_trips(
    site: Site,
    cities: Cities,
    people: SimulatedPeople,
    browsers: Browsers,
    browser: Indices,
    local_day: Floats,
    dice: Dice,
) -> Trips:
    """Which visits are made on a trip. `browser` is the one that each visit would use at home.

    A visit that was meant for a device left at home is made on the traveller's first device, mostly a phone.
    """
    person = browsers.person[browser]
    household, home = people.household[person], people.city[person]
    period, date = np.divmod(np.floor(local_day).astype(np.int64), TRIP_EVERY_DAYS)
    party = np.where(dice.unit("together", household, period) < HOUSEHOLD_TRIPS, -1 - household, person)
    trip = dice.hash("trip", party, period)
    stay_days = SHORTEST_TRIP_DAYS + dice.below(LONGEST_TRIP_DAYS - SHORTEST_TRIP_DAYS + 1, "stay", trip)
    since_leaving = date - dice.below(TRIP_EVERY_DAYS - stay_days + 1, "departure", trip)
    first = np.searchsorted(browsers.person, person)
    away = (dice.unit("travels", trip) < site.travellers) & (since_leaving >= 0) & (since_leaving < stay_days)
    away &= browsers.kind[first] < DeviceKind.FAMILY_COMPUTER
    packed = dice.unit("packed", trip, browsers.device[browser]) < PACKED[browsers.kind[browser]]
    packed |= browsers.device[browser] == browsers.device[first]
    destination = by_weight(dice.unit("destination", trip), cities.weight)
    destination = np.where(destination == home, (home + 1) % site.cities, destination)
    return Trips(away, trip, np.where(away, destination, home), np.where(away & ~packed, first, browser))
