"""Puts the messages of one step in the order in which a single partition would have sent them.

When a day leaves the window, each partition first says what that did, then tells of the new clock, and then goes on
with the new day's clicks. A stage that hears several partitions must take each of these from all before the next.
"""

from collections.abc import Iterator
from operator import itemgetter

from stitch_core.messages import Message, Profiles, Scores, Sightings

_Place = tuple[int, int]
_EXPIRY, _NEW_CLOCK, _CLICKS = range(3)


def in_order_of_window(messages: list[Message], *, by_source: bool = False) -> Iterator[Message]:
    """Each partition's own messages keep their order, and nothing passes a command.

    A profile partition's places only rise. A match partition's can fall, as it passes on a lagging one's, so messages
    from those are kept in order `by_source`.
    """
    run: list[tuple[_Place, Message]] = []
    reached: dict[int, _Place] = {}
    for message in messages:
        if isinstance(message, Profiles | Sightings | Scores):
            place = _place(message)
            if by_source and not isinstance(message, Profiles):
                place = reached[message.source] = max(place, reached.get(message.source, place))
            run.append((place, message))
        else:
            yield from (*map(itemgetter(1), sorted(run, key=itemgetter(0))), message)
            run = []
    yield from map(itemgetter(1), sorted(run, key=itemgetter(0)))


def _place(message: Profiles | Sightings | Scores) -> _Place:
    if isinstance(message, Sightings):
        return message.first_day, _CLICKS if len(message.visitors) else _NEW_CLOCK
    return message.first_day, _EXPIRY if message.by_expiry else _CLICKS
