"""What people look at. Item `i` belongs to category `i % categories`, and low numbers are popular."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from stitch_core.base.arrays import run_starts
from stitch_core.base.types import Floats, Indices, Integers
from stitch_core.simulate.dice import Dice, zipf
from stitch_core.simulate.people import NO_OFFICE, SimulatedPeople
from stitch_core.simulate.site import Site
from stitch_core.simulate.visits import Place, SimulatedVisits


class PageKind(IntEnum):
    HOME = 0
    CATEGORY = 1
    ITEM = 2
    UTILITY = 3


class Motive(IntEnum):
    BROWSING = 0
    WANDERING = 1
    TRENDING = 2
    LOCAL = 3
    HABIT = 4
    SENT_LINK = 5
    REVISIT = 6


LANDING_SHARES = (35, 17, 46, 2)
LATER_SHARES = (6, 22, 63, 9)
CATEGORY_SKEW = 0.8
INTERESTS = 4
HOUSEHOLD_INTERESTS, BROWSER_INTERESTS = 0.2, 0.2
HABITS = 20
HABIT_SKEW = 0.8
LOCAL_ITEMS = 30
TRENDING_ITEMS = 25
LEAST_BROWSING = 0.1
RELOADS = 0.08


@dataclass(frozen=True)
class Views:
    """One row a click. On a category's page, `item` is the number of the category."""

    page: Integers  # a `PageKind`
    item: Integers


def draw_views(site: Site, people: SimulatedPeople, visits: SimulatedVisits, visit: Indices, dice: Dice) -> Views:
    """The page of each click. `visit` gives each click's visit, and ascends."""
    count = len(visit)
    landing = np.diff(visit, prepend=-1) != 0
    page = np.where(landing, dice.pick(LANDING_SHARES, count), dice.pick(LATER_SHARES, count))
    item = _visit_categories(site, people, visits, dice)[visit]
    rows = np.flatnonzero(page == PageKind.ITEM)
    item[rows] = _items(site, people, visits, visit[rows], item[rows], dice)
    shown = np.maximum.accumulate(np.where(landing | ~dice.chance(RELOADS, count), np.arange(count), 0))
    return Views(page[shown], item[shown])


def _visit_categories(site: Site, people: SimulatedPeople, visits: SimulatedVisits, dice: Dice) -> Indices:
    count = len(visits)
    owner_kind = dice.pick([1 - HOUSEHOLD_INTERESTS - BROWSER_INTERESTS, HOUSEHOLD_INTERESTS, BROWSER_INTERESTS], count)
    owner = np.choose(owner_kind, [visits.person, people.household[visits.person], visits.browser])
    interest = dice.unit("interest", owner_kind, owner, zipf(dice.rng.random(count), INTERESTS))
    units = np.where(dice.chance(site.loyalty, count), interest, dice.rng.random(count))
    return zipf(units, site.categories, CATEGORY_SKEW)


def _items(
    site: Site, people: SimulatedPeople, visits: SimulatedVisits, visit: Indices, category: Indices, dice: Dice
) -> Indices:
    """The item of each view of an item's page, chosen by a `Motive` drawn for that view."""
    count, person, day = len(visit), visits.person[visit], visits.day[visit]
    shares = [site.wandering, site.trending, site.local_items, site.habits, site.sent_links, site.revisits]
    motive = dice.pick([max(1 - sum(shares), LEAST_BROWSING), *shares], count)
    units = dice.rng.random(count)
    item = category + site.categories * zipf(units, max(site.items // site.categories, 1), site.item_skew)
    rows = motive == Motive.WANDERING
    item[rows] = zipf(units[rows], site.items, site.item_skew)
    rows = motive == Motive.TRENDING
    published = np.floor(day[rows] - dice.rng.exponential(size=rows.sum())).astype(np.int64)
    item[rows] = dice.below(site.items, "trend", published, zipf(units[rows], TRENDING_ITEMS))
    rows = motive == Motive.LOCAL
    item[rows] = dice.below(site.items, "local", visits.city[visit[rows]], zipf(units[rows], LOCAL_ITEMS))
    rows = motive == Motive.HABIT
    item[rows] = zipf(dice.unit("habit", person[rows], zipf(units[rows], HABITS)), site.items, HABIT_SKEW)
    at_work = (visits.place[visit] == Place.OFFICE) & (people.office[person] != NO_OFFICE)
    circle = np.where(at_work, -1 - people.office[person], people.household[person])
    source = np.select(
        [motive == Motive.SENT_LINK, motive == Motive.REVISIT],
        [_earlier(circle, day, dice), _earlier(person, day, dice)],
        np.arange(count),
    )
    return np.asarray(item[_origins(source)])


def _earlier(group: Integers, day: Floats, dice: Dice) -> Indices:
    """For each view an earlier one in its group, more often a recent one. A group's first view gets itself."""
    order = np.lexsort((day, group))
    position, first = np.arange(len(order)), run_starts(group[order])
    steps_back = np.ceil((position - first) * dice.rng.random(len(order)) ** 2).astype(np.int64)
    earlier = np.empty_like(order)
    earlier[order] = order[position - steps_back]
    return earlier


def _origins(source: Indices) -> Indices:
    """The view from which each view's item first came. `source` points back in time or to itself, so has no cycle."""
    while not np.array_equal(further := source[source], source):
        source = further
    return source
