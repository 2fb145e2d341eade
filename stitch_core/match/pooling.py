"""Adds profiles up into the profile of a group."""

import numpy as np

from stitch_core.base.arrays import Ragged
from stitch_core.base.compiling import compiled
from stitch_core.base.parallel import blank_marks
from stitch_core.base.types import Indices, Integers, Rows
from stitch_core.features.population import MAX_WEIGHT, TERM, Population


def pool(population: Population, parts: Ragged) -> tuple[Rows, Ragged]:
    """Returns the TRAITS and the terms of each group, given the slots of its `parts`.

    The parts must come in a fixed order, since their order breaks ties.
    """
    traits = population.traits.take(parts.items[parts.bounds[:-1]])
    terms = np.empty(population.terms.sizes[parts.items].sum(), TERM)
    bounds = _pool_terms(population, parts, blank_marks(len(population.keys)), terms)
    _pool_traits(population.traits, parts, traits)
    return traits, Ragged(bounds, terms[: bounds[-1]])


@compiled
def _pool_terms(population: Population, parts: Ragged, marks: Integers, terms: Rows) -> Indices:
    """Write each group's terms into `terms`, merging those with the same key. Returns the bounds of each group's."""
    bounds, size = np.zeros(len(parts.bounds), np.int64), 0
    for group in range(len(bounds) - 1):
        for part in parts.items[parts.bounds[group] : parts.bounds[group + 1]]:
            start = population.terms.starts[part]
            for term in population.terms.heap[start : start + population.terms.sizes[part]]:
                if marks[term.key]:
                    pooled = terms[bounds[group] + marks[term.key] - 1]
                    pooled.days |= term.days
                    pooled.weight = min(pooled.weight + term.weight, MAX_WEIGHT)
                    pooled.visitors = min(pooled.visitors + term.visitors, MAX_WEIGHT)
                else:
                    terms[size] = term
                    size += 1
                    marks[term.key] = size - bounds[group]
        for term in terms[bounds[group] : size]:
            marks[term.key] = 0
        bounds[group + 1] = size
    return bounds


@compiled
def _pool_traits(below: Rows, parts: Ragged, traits: Rows) -> None:
    """Activity is added up over the parts. Places, browser versions and the device are those of the busiest part."""
    hours = np.zeros(24)
    for group in range(len(traits)):
        slots = parts.items[parts.bounds[group] : parts.bounds[group + 1]]
        if len(slots) == 1:
            continue
        busiest = slots[0]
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
