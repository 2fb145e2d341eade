"""Puts the messages of one step in the order in which a single partition would have sent them.

When a day leaves the window, each partition sends three things in turn: the changes that expiry made, the new clock,
and the results of the new day's clicks. A stage that reads several partitions must finish each of these phases for all
of them before it starts the next.
"""

from collections.abc import Iterator
from operator import itemgetter

from stitch_core.messages import Message, Profiles, Scores, Sightings

_Place = tuple[int, int]  # the first day of the sender's window, and the phase
_EXPIRY, _NEW_CLOCK, _CLICKS = range(3)


def in_order_of_window(messages: list[Message], *, by_source: bool = False) -> Iterator[Message]:
    """Sort messages by window and phase. Each partition's messages keep their order, and none passes a command.

    A profile partition's messages already come in that order. A match partition's may not, since it also passes on
    those of a profile partition that lags. `by_source` keeps each match partition's messages in their order anyway.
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
