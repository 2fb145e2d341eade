"""The tokens that follow from those of a profile: coarser places, and crosses of two kinds.

They are made in the match stage, and only of the kinds that the model reads, so they are never sent or stored.
"""

import numpy as np

from stitch_core.base.arrays import Ragged, mix
from stitch_core.base.compiling import compiled
from stitch_core.base.types import Indices, Integers, Mask, Rows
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
# A cross, then the kind whose every token is crossed, then the kind whose most used token they are crossed with.
_CROSSES = (
    (Kind.IP_BROWSER.value, Kind.IP.value, Kind.BROWSER.value),
    (Kind.PAGE_REGION.value, Kind.PAGE.value, Kind.REGION.value),
    (Kind.TOPIC_CELL.value, Kind.TOPIC.value, Kind.CELL.value),
    (Kind.AGENT_CELL.value, Kind.AGENT.value, Kind.CELL.value),
    (Kind.TOPIC_REGION.value, Kind.TOPIC.value, Kind.REGION.value),
    (Kind.AGENT_REGION.value, Kind.AGENT.value, Kind.REGION.value),
    (Kind.BROWSER_REGION.value, Kind.BROWSER.value, Kind.REGION.value),
)
IS_DERIVED = np.isin(np.arange(KINDS), [*(made[0] for made in (*_GRIDS, *_CROSSES)), Kind.IP_DAY, Kind.EVERYONE])


def with_derived(tokens: Ragged, wanted: Mask) -> Ragged:
    """Each profile's given and derived tokens, of the kinds for which `wanted` is true.

    Each profile's given tokens must be sorted by kind. They come first in the result.
    """
    # A token yields at most four, and an address one more for each of its days. Each profile also gets EVERYONE.
    days = np.bitwise_count(tokens.items["days"][tokens.items["token"] >> np.uint64(KIND_SHIFT) == Kind.IP])
    found = np.empty(4 * len(tokens.items) + days.sum(dtype=np.int64) + len(tokens.bounds), TOKEN)
    bounds = _derive(tokens, wanted, np.empty(MAX_TOKENS_A_KIND, TOKEN), found)
    return Ragged(bounds, found[: bounds[-1]])


@compiled
def _derive(tokens: Ragged, wanted: Mask, squares: Rows, found: Rows) -> Indices:
    """Write the tokens into `found`, and return the bounds of each profile's. `squares` is scratch space."""
    bounds, size = np.zeros(len(tokens.bounds), np.int64), 0
    starts, most_used, order = (
        np.zeros(KINDS + 1, np.int64),
        np.zeros(KINDS, np.int64),
        np.empty(len(squares), np.int64),
    )
    for visitor in range(len(bounds) - 1):
        given = tokens.items[tokens.bounds[visitor] : tokens.bounds[visitor + 1]]
        starts[:] = 0
        for token in given:
            kind = int(np.int64(token.token) >> KIND_SHIFT)
            starts[kind + 1] += 1
            found[size] = token
            size += wanted[kind]
        for kind in range(KINDS):
            starts[kind + 1] += starts[kind]
        most_used[Kind.BROWSER.value] = heaviest(given[starts[Kind.BROWSER.value] : starts[Kind.BROWSER.value + 1]])
        points = given[starts[Kind.POINT.value] : starts[Kind.POINT.value + 1]]
        for kind, side in _GRIDS:
            count = _grid_squares(points, kind, side, order, squares)
            most_used[kind] = heaviest(squares[:count])
            for i in range(count if wanted[kind] else 0):
                found[size] = squares[i]
                size += 1
        for kind, each, main in _CROSSES:
            start = size
            for token in given[starts[each] : starts[each + 1] if wanted[kind] and most_used[main] else 0]:
                value = np.int64(mix(most_used[main], token.token))
                size = put_token(found, size, start, kind, value, np.int64(token.days), np.int64(token.weight))
        start = size
        for token in given[: starts[Kind.IP.value + 1] * wanted[Kind.IP_DAY.value]]:
            days = np.int64(token.days)
            while days:
                day = days & -days
                size = put_token(found, size, start, Kind.IP_DAY.value, np.int64(mix(day, token.token)), day, 1)
                days ^= day
        if len(given) and wanted[Kind.EVERYONE.value]:
            size = put_token(found, size, size, Kind.EVERYONE.value, 0, 0, 1)
        bounds[visitor + 1] = size
    return bounds


@compiled
def _grid_squares(points: Rows, kind: int, side: int, order: Integers, squares: Rows) -> int:
    """Write into `squares` a token for each grid square that has one of the points. Returns their number."""
    for i in range(len(points)):
        lat, lon = divmod(token_value(points[i]), (1 << LON_BITS))
        # The square is in the high bits and the point's position in the low, so a plain sort orders points by square.
        order[i] = ((lat + side // 2) // side << LON_BITS | (lon + side // 2) // side) * MAX_TOKENS_A_KIND + i
    if len(points) > 1:
        order[: len(points)].sort()
    count = 0
    for packed in order[: len(points)]:
        square, i = divmod(packed, MAX_TOKENS_A_KIND)
        count = put_token(squares, count, 0, kind, square, np.int64(points[i].days), np.int64(points[i].weight))
    return count
