"""Compiles inner loops with numba, and keeps the machine code between runs."""

from collections.abc import Callable
from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, **options: Any) -> Function:
    """Compile on first call, and cache the machine code on disk.

    numba discards cached code only when the function's own file changes, although the code also holds constants and
    functions from other files. After an upgrade in place, that would give wrong numbers and no error. So the cache is
    stamped with the times and sizes of all files in `stitch_core`.
    """
    dispatcher: Any = numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function)
    if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        dispatcher._cache._cache_file._source_stamp = _sources_stamp()
    return cast(Function, dispatcher)


@cache
def _sources_stamp() -> str:
    stats = (path.stat() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return blake2b(repr([(stat.st_mtime, stat.st_size) for stat in stats]).encode()).hexdigest()


def lean(function: Function) -> Function:
    """Like `compiled`, for a function that allocates nothing.

    The function is inlined and does no reference counting, which would slow down an inner loop.
    """
    return compiled(function, _nrt=False, forceinline=True)
