"""Spreads compiled work on many rows over the cores. No result depends on how many there are."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from stitch_core.base.arrays import grown, joined
from stitch_core.base.types import Array

# Those that the process may run on, unless the variable of that name says otherwise.
CORES: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
_ROWS_A_BLOCK = 2048
_THREADS = ThreadPoolExecutor(CORES, "blocks")
_OWN = threading.local()


def in_blocks(function: Callable[..., Array], *columns: Array) -> Array:
    """Apply a function to a few thousand rows at a time, so that what it builds for them stays in the cache."""
    starts = range(0, max(len(columns[0]), 1), _ROWS_A_BLOCK)
    blocks = ([column[at : at + _ROWS_A_BLOCK] for at in starts] for column in columns)
    each: Callable[..., Iterator[Array]] = _THREADS.map if min(CORES, len(starts)) > 1 else map
    return joined(list(each(function, *blocks)))


def blank_marks(size: int) -> Array:
    """This thread's scratch space, all zero. It must be left so."""
    marks = _OWN.marks = grown(getattr(_OWN, "marks", np.zeros(0, np.uint32)), size)
    return marks
