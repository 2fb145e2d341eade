"""Long work that can be paused: a generator that yields after each short piece, and returns the result."""

from collections.abc import Generator, Iterator
from typing import TypeAlias, TypeVar

import numpy as np

from stitch_core.base.types import Array, Counts

_Result = TypeVar("_Result")
Pausable: TypeAlias = Generator[None, None, _Result]


def without_pausing(work: Pausable[_Result]) -> _Result:
    try:
        while True:
            next(work)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]


def pieces(items: Array, most: int, costs: Counts | None = None) -> Iterator[Array]:
    """Cut `items` into runs of `most`. With `costs`, by item, a run ends once its items cost `most` together."""
    start, totals = 0, None if costs is None else np.cumsum(costs)
    while start < len(items):
        if totals is None:
            end = start + most
        else:
            end = int(np.searchsorted(totals, most + (totals[start - 1] if start else 0))) + 1
        yield items[start:end]
        start = end
