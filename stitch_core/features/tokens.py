"""What a profile is made of: tokens, each a thing that two visitors can have in common, and a few fixed traits."""

from enum import IntEnum
from typing import Any

import numpy as np

from stitch_core.base.compiling import lean
from stitch_core.base.types import Array


class Kind(IntEnum):
    """Stored state holds these numbers, so they never change."""

    IP = 0
    NETWORK = 1
    AGENT = 2
    BROWSER = 3
    DEVICE = 4
    SECTION = 5
    TOPIC = 6
    PAGE = 7
    POINT = 8  # about 11 m
    HALF_HOUR = 9
    # The kinds above come straight from clicks. Match derives those below from them.
    CELL = 10  # about 110 m
    AREA = 11  # about 2 km
    REGION = 12  # about 55 km
    IP_BROWSER = 13  # crossed with the visitor's most used browser
    PAGE_REGION = 14  # crossed with its most used region
    TOPIC_CELL = 15  # crossed with its most used cell
    AGENT_CELL = 16
    TOPIC_REGION = 17
    # The next five come from the trail, and only for a model that reads it.
    OPENING = 18  # one of the first pages of a visit
    HABIT = 19  # a page that visits to this site tend to start with
    PATH = 20  # a page, and the next one of its visit
    CHOICE = 21  # a page that ended a pause, which no other page can have loaded
    BAND = 22  # a few bits of the embedding
    EVERYONE = 23  # one token that all profiles have, whose crowd is the number of visitors
    AGENT_REGION = 24
    BROWSER_REGION = 25
    IP_DAY = 26  # an address on one day


KINDS = len(Kind)
KIND_SHIFT = 56  # a token is its kind, then its value
CORE_POINTS = 3

TOKEN = np.dtype(
    [
        ("token", "u8"),
        ("days", "u4"),  # a bit for each day on which it was seen: see `days_a_bit`
        ("weight", "u4"),  # the half hours in which it was seen
    ]
)

# Places are points in space, in km from the earth's centre, so that no distance needs trigonometry.
TRAITS = np.dtype(
    [
        ("first_half_hour", "i4"),
        ("last_half_hour", "i4"),
        ("half_hours", "i4"),
        ("days", "i4"),
        ("weekend_share", "f4"),
        ("hours", "f4", (24,)),  # activity by hour of the UTC day, smoothed, of length 1
        ("core", "f4", (CORE_POINTS, 3)),
        ("frequent", "f4", (3,)),
        ("centre", "f4", (3,)),
        ("core_size", "i4"),
        ("oldest_version", "i2"),
        ("newest_version", "i2"),
        ("device", "i4"),
    ]
)


def days_a_bit(window_days: int) -> int:
    """A token's bit for a day is (day // this) % 32. In a window of over 31 days, neighbouring days share a bit, so
    that days a month apart do not."""
    return -(-window_days // 31)


MAX_TOKENS_A_KIND = 1024


_VALUE_MASK = 2**KIND_SHIFT - 1


@lean
def put_token(tokens: Array, size: int, start: int, kind: int, value: Any, days: Any, weight: Any) -> int:
    """Append a token, or add to the last if it is the same. Its kind begins at `start`. Gives the new size."""
    token = np.uint64(kind << KIND_SHIFT | value & _VALUE_MASK)
    if size > start and tokens[size - 1].token == token:
        tokens[size - 1].days |= days
        tokens[size - 1].weight += weight
        return size
    if size - start == MAX_TOKENS_A_KIND:
        return size
    tokens[size].token, tokens[size].days, tokens[size].weight = token, days, weight
    return size + 1


@lean
def token_value(token: np.record) -> int:
    return np.int64(token.token) & _VALUE_MASK  # type: ignore[no-any-return]


@lean
def heaviest(tokens: Array) -> int:
    """The value of the most used token, or 0 if there is none."""
    value = weight = 0
    for token in tokens:
        if token.weight > weight:
            value, weight = token_value(token), token.weight
    return value
