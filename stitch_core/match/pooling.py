"""Adds profiles up into the profile of a group."""

import numpy as np

from stitch_core.base.arrays import Ragged
from stitch_core.base.compiling import compiled, lean
from stitch_core.base.types import Indices, Integers, Rows
from stitch_core.features.population import MAX_WEIGHT, blank_places, clear_places, place_of


def pool_terms(terms: Ragged, groups: Indices) -> Ragged:
    """Each group's terms, with those of one key merged. `terms` are by visitor, and are overwritten.

    `groups` has the bounds of each group's visitors among them.
    """
    before = Ragged(terms.bounds[groups], terms.items)
    bounds = np.zeros(len(groups), np.int64)
    _pool_terms(before, np.diff(groups), blank_places(before.sizes), bounds)
    return Ragged(bounds, terms.items[: bounds[-1]])


def pool_traits(parts: Ragged) -> Rows:
    """The TRAITS of each group, from those of its parts. Their order must be fixed, since it breaks ties."""
    if len(parts.items) == len(parts.bounds) - 1:
        return parts.items
    traits = parts.items.take(parts.bounds[:-1])
    _pool_traits(parts.items, parts.bounds, traits)
    return traits


@lean
def _pool_terms(terms: Ragged, visitors: Indices, places: Integers, bounds: Indices) -> None:
    for group in range(len(visitors)):
        pooled, size = terms.items[bounds[group] :], 0
        for term in terms.items[terms.bounds[group] : terms.bounds[group + 1]]:
            if visitors[group] > 1:
                cell = place_of(term.key, pooled, places)
                if places[cell]:
                    same = pooled[places[cell] - 1]
                    same.days |= term.days
                    same.weight = min(same.weight + term.weight, MAX_WEIGHT)
                    same.visitors = min(same.visitors + term.visitors, MAX_WEIGHT)
                    continue
                places[cell] = size + 1
            pooled[size] = term
            size += 1
        if visitors[group] > 1:
            clear_places(pooled[:size], places)
        bounds[group + 1] = bounds[group] + size


@compiled
def _pool_traits(below: Rows, bounds: Indices, traits: Rows) -> None:
    """Activity is added up over the parts. Places, browser versions and the device are those of the busiest part."""
    hours = np.zeros(24)
    for group in range(len(traits)):
        if bounds[group + 1] - bounds[group] == 1:
            continue
        busiest, slots = bounds[group], range(bounds[group], bounds[group + 1])
        for slot in slots:
            if below[slot].half_hours > below[busiest].half_hours:
                busiest = slot
        traits[group] = below[busiest]
        pooled, weekends = traits[group], 0.0
        pooled.half_hours = pooled.days = hours[:] = 0
        for slot in slots:
            part = below[slot]
            pooled.first_half_hour = min(pooled.first_half_hour, part.first_half_hour)
            pooled.last_half_hour = max(pooled.last_half_hour, part.last_half_hour)
            pooled.half_hours += part.half_hours
            pooled.days += part.days
            weekends += part.weekend_share * part.half_hours
            for hour in range(24):
                hours[hour] += part.hours[hour] * part.half_hours
        pooled.weekend_share, length = weekends / pooled.half_hours, np.sqrt((hours * hours).sum())
        for hour in range(24):
            pooled.hours[hour] = hours[hour] / length
