"""Opens the logs that a command was given."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from stitch_core.settings import InputSettings
from stitch_core.units import DAY_US
from streams.inputs import ClicksByDay, clicks_by_day
from streams.inputs.clicks import OnReject
from streams.progress import progress


def today() -> int:
    return time.time_ns() // 1000 // DAY_US


@contextmanager
def open_logs(
    paths: Sequence[Path], settings: InputSettings, on_reject: OnReject = lambda *_: None
) -> Iterator[ClicksByDay]:
    with ExitStack() as stack:
        with progress("Reading", sum(path.stat().st_size for path in paths if path.is_file())) as advance:
            log = stack.enter_context(clicks_by_day(paths, settings.placeholders, on_reject, advance))
        yield log
