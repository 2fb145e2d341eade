"""One limit on the threads of every library that computes."""

import os
from dataclasses import dataclass

from stitch_core.settings import count, setting

# Each library reads its own when it is imported. The last is XLA's, under JAX.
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
    """Call it before those libraries are imported. Without a limit, numba's variable holds for those that have none."""
    if threads:
        os.environ.update(dict.fromkeys(VARIABLES, str(threads)))
    elif inherited := os.environ.get("NUMBA_NUM_THREADS"):
        for name in VARIABLES:
            os.environ.setdefault(name, inherited)
