"""One limit on the threads of every library that computes."""

import os
from dataclasses import dataclass

from stitch_core.settings import count, setting

# Each library reads its variable when it is imported. NPROC is read by XLA, under JAX.
VARIABLES = (
    "NUMBA_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "POLARS_MAX_THREADS",
    "NPROC",
)


@dataclass(frozen=True)
class ThreadOptions:
    threads: int | None = setting(
        "threads", "", lambda text: count(text) if text else None, "How many cores to compute on. Default: all."
    )


def limit_threads(threads: int | None) -> None:
    """Set each library's thread limit. Call this before those libraries are imported.

    If `threads` is None but NUMBA_NUM_THREADS is set, that value goes to every library that has no limit of its own.
    """
    if threads:
        os.environ.update(dict.fromkeys(VARIABLES, str(threads)))
    elif inherited := os.environ.get("NUMBA_NUM_THREADS"):
        for name in VARIABLES:
            os.environ.setdefault(name, inherited)
