"""Puts the messages of one step in order of day, when they come from several partitions.

Match moves its window, and the graph expires visitors, once every partition before it has reached the day. What one
partition sent afterwards should not be taken in before that, as it would not be if there were only one partition.
"""

from collections.abc import Iterator
from operator import itemgetter

from stitch_core.messages import DayClosed, Message, Profiles, Scores, Sightings, WindowMoved


def in_order_of_day(messages: list[Message]) -> Iterator[Message]:
    """Each partition's messages keep their order, and no message passes a command, an erasure or a new model."""
    run: list[tuple[tuple[int, bool, bool], Message]] = []
    reached: dict[int, tuple[int, bool]] = {}  # by partition: its clock's day, and whether the day before is closed
    for message in messages:
        if isinstance(message, Profiles | DayClosed | Sightings | Scores | WindowMoved):
            before = reached.setdefault(message.source, (0, False))
            if isinstance(message, DayClosed) or (isinstance(message, Sightings) and not len(message.visitors)):
                reached[message.source] = max(before, (message.clock_day, isinstance(message, DayClosed)))
            run.append(((*reached[message.source], reached[message.source] == before), message))
        else:
            yield from (*map(itemgetter(1), sorted(run, key=itemgetter(0))), message)
            run = []
    yield from map(itemgetter(1), sorted(run, key=itemgetter(0)))
