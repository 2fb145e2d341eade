"""Sums a visitor's day buckets up into the profile that is matched: tokens and traits."""

import numpy as np

from stitch_core.base.arrays import Ragged, bit_count
from stitch_core.base.compiling import compiled, lean
from stitch_core.base.types import Array, Indices, Rows
from stitch_core.features.buckets import HALF_HOURS_A_DAY, VERSION_BITS, day_in, kind_of, value_of
from stitch_core.features.geo import MERGE_RADIUS_KM, geo_core, locate_value
from stitch_core.features.tokens import MAX_TOKENS_A_KIND, TOKEN, TRAITS, Kind, heaviest, put_token, token_value

_SEEN_KINDS = Kind.HALF_HOUR + 1


def summarise(buckets: Ragged, days_a_bit: int = 1, radius_km: float = MERGE_RADIUS_KM) -> tuple[Rows, Ragged]:
    """Each visitor's traits, and its tokens by ascending kind. A visitor with no buckets has no tokens."""
    traits = np.zeros(len(buckets.bounds) - 1, TRAITS)
    is_time = buckets.items["entry"] >> 60 == Kind.HALF_HOUR - 8
    # A bucket of time yields a token for each active half hour, and any other bucket at most one.
    room = len(buckets.items) + np.bitwise_count(buckets.items["half_hours"][is_time]).sum(dtype=np.int64)
    tokens = np.empty(room, TOKEN)
    bounds = _summarise(buckets, days_a_bit, radius_km, traits, tokens)
    return traits, Ragged(bounds, tokens[: bounds[-1]])


@compiled
def _summarise(buckets: Ragged, days_a_bit: int, radius_km: float, traits: Rows, tokens: Rows) -> Indices:
    """Fill `traits` and `tokens`, and return the bounds of each visitor's tokens."""
    bounds, starts = np.zeros(len(buckets.bounds), np.int64), np.zeros(_SEEN_KINDS + 1, np.int64)
    for visitor in range(len(traits)):
        its_buckets = buckets.items[buckets.bounds[visitor] : buckets.bounds[visitor + 1]]
        bounds[visitor + 1] = bounds[visitor]
        if len(its_buckets):
            out = tokens[bounds[visitor] :]
            _seen_tokens(its_buckets, days_a_bit, out, starts)
            bounds[visitor + 1] += starts[_SEEN_KINDS]
            _time_traits(out[starts[Kind.HALF_HOUR.value] : starts[Kind.HALF_HOUR.value + 1]], traits[visitor])
            _agent_traits(out, starts, traits[visitor])
            _place_traits(
                its_buckets,
                heaviest(out[starts[Kind.POINT.value] : starts[Kind.POINT.value + 1]]),
                radius_km,
                traits[visitor],
            )
    return bounds


@lean
def _seen_tokens(buckets: Array, days_a_bit: int, tokens: Rows, starts: Indices) -> None:
    """Write one visitor's tokens, and in `starts` where each kind begins. `buckets` are BUCKET records."""
    size = i = 0
    for kind in range(_SEEN_KINDS):
        starts[kind] = size
        while i < len(buckets) and kind_of(buckets[i].entry) == kind:
            day, bits = day_in(buckets[i].entry), buckets[i].half_hours
            value, day_bit = value_of(buckets[i].entry), 1 << day // days_a_bit % 32
            if kind != Kind.HALF_HOUR.value and (value or kind > Kind.NETWORK.value):
                size = put_token(tokens, size, starts[kind], kind, value, day_bit, bit_count(bits))
            while bits and kind == Kind.HALF_HOUR.value:
                half_hour = day * HALF_HOURS_A_DAY + bit_count((bits & -bits) - 1)
                size = put_token(tokens, size, starts[kind], kind, half_hour, day_bit, 1)
                bits &= bits - 1
            i += 1
        if kind <= Kind.NETWORK.value and size - starts[kind] == MAX_TOKENS_A_KIND:
            size = starts[kind]  # which of the addresses fit would depend on the key of their hashes
    starts[_SEEN_KINDS] = size


@lean
def _time_traits(half_hours: Rows, traits: np.record) -> None:
    traits.first_half_hour, traits.last_half_hour = token_value(half_hours[0]), token_value(half_hours[-1])
    traits.half_hours, last_day = len(half_hours), -1
    for token in half_hours:
        day, half_hour = divmod(token_value(token), HALF_HOURS_A_DAY)
        traits.days += day != last_day
        traits.weekend_share += ((day + 3) % 7 >= 5) / len(half_hours)  # day 0 was a Thursday
        for offset in (-1, 0, 0, 1):
            traits.hours[(half_hour // 2 + offset) % 24] += 1
        last_day = day
    squares = 0.0
    for hour in range(24):
        squares += traits.hours[hour] ** 2
    for hour in range(24):
        traits.hours[hour] /= np.sqrt(squares)


@lean
def _agent_traits(tokens: Rows, starts: Indices, traits: np.record) -> None:
    traits["device"] = heaviest(tokens[starts[Kind.DEVICE.value] : starts[Kind.DEVICE.value + 1]])
    for token in tokens[starts[Kind.AGENT.value] : starts[Kind.AGENT.value + 1]]:
        version = token_value(token) % (1 << VERSION_BITS)
        if version:
            traits.oldest_version = min(traits.oldest_version, version) if traits.oldest_version else version
            traits.newest_version = max(traits.newest_version, version)


@compiled
def _place_traits(buckets: Array, frequent: int, radius_km: float, traits: np.record) -> None:
    """Set the traits of place from BUCKET records. `frequent` is the visitor's most frequent point, or 0."""
    if not frequent:
        return
    locate_value(frequent, traits.frequent)
    start = 0
    while kind_of(buckets[start].entry) != Kind.POINT.value:
        start += 1
    end = start
    while kind_of(buckets[end].entry) == Kind.POINT.value:  # half hours always follow
        end += 1
    by_day = np.empty(end - start, np.int64)
    for i in range(end - start):
        by_day[i] = day_in(buckets[start + i].entry) << 32 | i
    order = np.argsort(by_day)
    points, weights, days = np.empty((len(order), 3)), np.empty(len(order)), np.empty(len(order), np.int64)
    for i in range(len(order)):
        bucket = buckets[start + order[i]]
        locate_value(value_of(bucket.entry), points[i])
        weights[i], days[i] = bit_count(bucket.half_hours), day_in(bucket.entry)
    for axis in range(3):
        total = 0.0
        for i in range(len(order)):
            total += weights[i] * points[i, axis]
        traits.centre[axis] = total / weights.sum()
    traits.core_size = geo_core(points, weights, days, radius_km, traits.core)
