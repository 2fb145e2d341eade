"""The tokens that follow from a profile's own: coarser places, and crosses of two kinds.

They are made where they are matched, and only those that the model reads, so they are never sent or stored.
"""

import numpy as np

from stitch_core.base.arrays import Ragged, mix
from stitch_core.base.compiling import compiled
from stitch_core.base.types import Array
from stitch_core.features.geo import LON_BITS
from stitch_core.features.tokens import (
    KIND_SHIFT,
    KINDS,
    MAX_TOKENS_A_KIND,
    TOKEN,
    Kind,
    heaviest,
    put_token,
    token_value,
)

_GRIDS = ((Kind.CELL.value, 10), (Kind.AREA.value, 200), (Kind.REGION.value, 5000))  # sides, in position units
_CROSSES = (
    (Kind.IP_BROWSER.value, Kind.IP.value, Kind.BROWSER.value),
    (Kind.PAGE_REGION.value, Kind.PAGE.value, Kind.REGION.value),
    (Kind.TOPIC_CELL.value, Kind.TOPIC.value, Kind.CELL.value),
    (Kind.AGENT_CELL.value, Kind.AGENT.value, Kind.CELL.value),
    (Kind.TOPIC_REGION.value, Kind.TOPIC.value, Kind.REGION.value),
    (Kind.AGENT_REGION.value, Kind.AGENT.value, Kind.REGION.value),
    (Kind.BROWSER_REGION.value, Kind.BROWSER.value, Kind.REGION.value),
)


def with_derived(tokens: Ragged, wanted: Array) -> Ragged:
    """Each profile's tokens of the kinds in a mask, own and derived. Its own must come by ascending kind."""
    # A token yields at most four, and an address one more for each of its days. Each profile has one for everyone.
    days = np.bitwise_count(tokens.items["days"][tokens.items["token"] >> np.uint64(KIND_SHIFT) == Kind.IP])
    found = np.empty(4 * len(tokens.items) + days.sum(dtype=np.int64) + len(tokens.bounds), TOKEN)
    bounds = _derive(tokens, wanted, np.empty(MAX_TOKENS_A_KIND, TOKEN), found)
    return Ragged(bounds, found[: bounds[-1]])


@compiled
def _derive(tokens: Ragged, wanted: Array, squares: Array, found: Array) -> Array:
    bounds, size = np.zeros(len(tokens.bounds), np.int64), 0
    starts, mains, order = np.zeros(KINDS + 1, np.int64), np.zeros(KINDS, np.int64), np.empty(len(squares), np.int64)
    for visitor in range(len(bounds) - 1):
        own = tokens.items[tokens.bounds[visitor] : tokens.bounds[visitor + 1]]
        starts[:] = 0
        for token in own:
            kind = int(np.int64(token.token) >> KIND_SHIFT)
            starts[kind + 1] += 1
            found[size] = token
            size += wanted[kind]
        for kind in range(KINDS):
            starts[kind + 1] += starts[kind]
        mains[Kind.BROWSER.value] = heaviest(own[starts[Kind.BROWSER.value] : starts[Kind.BROWSER.value + 1]])
        points = own[starts[Kind.POINT.value] : starts[Kind.POINT.value + 1]]
        for kind, side in _GRIDS:
            count = _square(points, kind, side, order, squares)
            mains[kind] = heaviest(squares[:count])
            for i in range(count if wanted[kind] else 0):
                found[size] = squares[i]
                size += 1
        for kind, each, main in _CROSSES:
            start = size
            for token in own[starts[each] : starts[each + 1] if wanted[kind] and mains[main] else 0]:
                value = np.int64(mix(mains[main], token.token))
                size = put_token(found, size, start, kind, value, np.int64(token.days), np.int64(token.weight))
        start = size
        for token in own[: starts[Kind.IP.value + 1] * wanted[Kind.IP_DAY.value]]:
            days = np.int64(token.days)
            while days:
                day = days & -days
                size = put_token(found, size, start, Kind.IP_DAY.value, np.int64(mix(day, token.token)), day, 1)
                days ^= day
        if len(own) and wanted[Kind.EVERYONE.value]:
            size = put_token(found, size, size, Kind.EVERYONE.value, 0, 0, 1)
        bounds[visitor + 1] = size
    return bounds


@compiled
def _square(points: Array, kind: int, side: int, order: Array, squares: Array) -> int:
    """Write the squares of a grid that the points fall in, and give their number."""
    for i in range(len(points)):
        lat, lon = divmod(token_value(points[i]), (1 << LON_BITS))
        # The point's own number rides in the low bits, so that a plain sort orders the points by square.
        order[i] = ((lat + side // 2) // side << LON_BITS | (lon + side // 2) // side) * MAX_TOKENS_A_KIND + i
    if len(points) > 1:
        order[: len(points)].sort()
    count = 0
    for packed in order[: len(points)]:
        square, i = divmod(packed, MAX_TOKENS_A_KIND)
        count = put_token(squares, count, 0, kind, square, np.int64(points[i].days), np.int64(points[i].weight))
    return count
