"""Adds profiles up into the profile of a group."""

import numpy as np

from stitch_core.base.arrays import Ragged
from stitch_core.base.compiling import compiled
from stitch_core.base.parallel import blank_marks
from stitch_core.base.types import Array
from stitch_core.features.pair import MOST_WEIGHT, TERM, Population


def pool(people: Population, parts: Ragged) -> tuple[Array, Ragged]:
    """The traits and terms of each group of slots. Parts come in a fixed order, which breaks ties."""
    traits = people.traits.take(parts.items[parts.bounds[:-1]])
    terms = np.empty(people.terms.sizes[parts.items].sum(), TERM)
    bounds = _pool_terms(people, parts, blank_marks(len(people.keys)), terms)
    _pool_traits(people.traits, parts, traits)
    return traits, Ragged(bounds, terms[: bounds[-1]])


@compiled
def _pool_terms(people: Population, parts: Ragged, marks: Array, terms: Array) -> Array:
    bounds, size = np.zeros(len(parts.bounds), np.int64), 0
    for group in range(len(bounds) - 1):
        for part in parts.items[parts.bounds[group] : parts.bounds[group + 1]]:
            start = people.terms.starts[part]
            for term in people.terms.heap[start : start + people.terms.sizes[part]]:
                if marks[term.key]:
                    pooled = terms[bounds[group] + marks[term.key] - 1]
                    pooled.days |= term.days
                    pooled.weight = min(pooled.weight + term.weight, MOST_WEIGHT)
                    pooled.visitors = min(pooled.visitors + term.visitors, MOST_WEIGHT)
                else:
                    terms[size] = term
                    size += 1
                    marks[term.key] = size - bounds[group]
        for term in terms[bounds[group] : size]:
            marks[term.key] = 0
        bounds[group + 1] = size
    return bounds


@compiled
def _pool_traits(below: Array, parts: Ragged, traits: Array) -> None:
    """Times add up. Places and the device are those of the busiest part."""
    hours = np.zeros(24)
    for group in range(len(traits)):
        own = parts.items[parts.bounds[group] : parts.bounds[group + 1]]
        if len(own) == 1:
            continue
        busiest = own[0]
        for slot in own:
            if below[slot].half_hours > below[busiest].half_hours:
                busiest = slot
        traits[group] = below[busiest]
        pooled, weekends = traits[group], 0.0
        pooled.half_hours = pooled.days = hours[:] = 0
        for slot in own:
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
