"""The operating system's limit on open files, of which every task needs some."""

import resource
from contextlib import suppress

from stitch_core.errors import StitchError

_FILES_A_WORKER, _FILES_A_TASK = 64, 20
_AMPLE_FILES = 10_240  # the most that macOS always grants


def reserve_files(tasks: int) -> None:
    """Raise the soft limit on open files, and refuse to start if it is still too low for this many tasks.

    With too low a limit, sockets fail in a way that looks like an outage of Kafka.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = _FILES_A_WORKER + _FILES_A_TASK * tasks
    if soft == resource.RLIM_INFINITY:
        return
    with suppress(ValueError, OSError):
        wanted = max(soft, needed, _AMPLE_FILES) if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        soft = wanted
    if soft < needed:
        raise StitchError(
            f"this process may open {soft} files, and this worker needs {needed} or more. "
            "Raise the limit: `ulimit -n`, systemd's LimitNOFILE, or Docker's --ulimit nofile."
        )
