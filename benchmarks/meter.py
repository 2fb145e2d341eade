"""What a piece of work costs, in a process of its own."""

import multiprocessing
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import ParamSpec, TypeVar

from streams.cli.threads import VARIABLES

P = ParamSpec("P")
T = TypeVar("T")
_MAXRSS_A_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024


@dataclass(frozen=True)
class Cost:
    cpu_s: float  # of all threads, and of the children that have ended
    wall_s: float
    peak_mb: float  # since the process began: its own, and its largest child's


class Meter:
    def __init__(self) -> None:
        self._cpu_s, self._wall_s = _cpu_s(), time.perf_counter()

    def read(self) -> Cost:
        peak_mb = _peak_mb(resource.RUSAGE_SELF) + _peak_mb(resource.RUSAGE_CHILDREN)
        return Cost(_cpu_s() - self._cpu_s, time.perf_counter() - self._wall_s, peak_mb)


@contextmanager
def new_process() -> Iterator[ProcessPoolExecutor]:
    """A child of a small server, since one that this process spawned would inherit its peak memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        try:
            yield process
        except BaseException:
            for child in multiprocessing.active_children():  # a worker would wait for ever for one that failed
                child.kill()
            raise


def isolated(function: Callable[P, T], *arguments: P.args, **named: P.kwargs) -> T:
    with new_process() as process:
        return process.submit(function, *arguments, **named).result()


def command(*words: object) -> tuple[Cost, str]:
    """The cost of a whole process, and what it printed."""
    return isolated(_command, list(map(str, words)))


def stitch(*words: object) -> Cost:
    return command(sys.executable, "-m", "streams", *words)[0]


def stitch_on_all_cores(*words: object) -> Cost:
    return command("env", *(f"-u{name}" for name in VARIABLES), sys.executable, "-m", "streams", *words)[0]


def _command(words: list[str]) -> tuple[Cost, str]:
    meter, done = Meter(), subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{' '.join(words)} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return replace(meter.read(), peak_mb=_peak_mb(resource.RUSAGE_CHILDREN)), done.stdout


def _cpu_s() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _peak_mb(who: int) -> float:
    return resource.getrusage(who).ru_maxrss / _MAXRSS_A_MB
