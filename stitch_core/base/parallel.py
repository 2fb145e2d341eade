"""Spreads compiled work on many rows over the cores. No result depends on how many there are."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from stitch_core.base.arrays import grown, joined
from stitch_core.base.types import Array, Integers

# The number of cores that the process may run on, unless the environment variable NUMBA_NUM_THREADS sets another.
CORES: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
_LEAST_ROWS, _MOST_ROWS = 2048, 32_768  # of a block
_THREADS = ThreadPoolExecutor(CORES, "blocks")
_THREAD_LOCAL = threading.local()


def in_blocks(function: Callable[..., Array], *columns: Array) -> Array:
    """Apply `function` to blocks of the rows of `columns`, on all cores, and concatenate the results.

    The larger a block of pairs, the fewer profiles are unpacked for each. The blocks in work at once share one limit.
    """
    size = max(-(-min(len(columns[0]), _MOST_ROWS) // CORES), _LEAST_ROWS)
    starts = range(0, max(len(columns[0]), 1), size)
    blocks = ([column[at : at + size] for at in starts] for column in columns)
    each: Callable[..., Iterator[Array]] = _THREADS.map if min(CORES, len(starts)) > 1 else map
    return joined(list(each(function, *blocks)))


def blank_marks(size: int) -> Integers:
    """This thread's scratch array of at least `size` zeros. The caller must set it back to zeros after use."""
    marks = _THREAD_LOCAL.marks = grown(getattr(_THREAD_LOCAL, "marks", np.zeros(0, np.uint32)), size)
    return marks
