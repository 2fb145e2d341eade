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

    Machine code holds the constants and functions of other files too, and numba would keep it until the function's own
    file changes. After an upgrade in place that gives wrong numbers and no error. So it goes by all the core's files.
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
    """`compiled`, for a function that allocates nothing. It then counts no references, which an inner loop feels."""
    return compiled(function, _nrt=False, forceinline=True)
