"""Writes the stages' output into a replay's files."""

from collections import Counter
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np
import polars as pl

from stitch_core.base.types import Keys
from stitch_core.messages import Feed, Message, Tally, Visits
from streams.formats.visits import public_columns, visit_frame

_VISITS_A_WRITE = 100_000


class ResultWriter:
    """Writes feed events as they come. Visits are held until the end, since a later click can change one."""

    def __init__(self, merges: BinaryIO) -> None:
        self.counts: Counter[str] = Counter()
        self._merges, self._encoder = merges, msgspec.json.Encoder()
        self._visits: list[pl.DataFrame] = []
        self._absorbed: list[Keys] = []  # the ids of visits that became part of another

    def take(self, message: Message) -> None:
        if isinstance(message, Tally):
            self.counts.update(accepted=message.accepted, duplicate=message.duplicate)
        elif isinstance(message, Visits):
            self._visits.append(visit_frame(message))
            self._absorbed.append(message.removed)
        elif isinstance(message, Feed):
            self._merges.write(self._encoder.encode_lines(message.events))
            self.counts.update(event.type for event in message.events)

    def write_visits(self, path: Path) -> None:
        """Write the final version of each visit, in order of start."""
        with path.open("wb") as file:
            if self._visits:
                visits = pl.concat(self._visits).unique("id", keep="last")
                visits = visits.filter(~np.isin(visits["id"].to_numpy(), np.concatenate(self._absorbed)))
                self.counts["visits"] = len(visits)
                for part in visits.sort("start", "id").iter_slices(_VISITS_A_WRITE):
                    public_columns(part).write_ndjson(file)


def write_csv(frame: pl.DataFrame, path: Path) -> None:
    """Write a CSV file that is safe to open in a spreadsheet.

    A cell that would run as a formula gets a leading apostrophe. So does a cell that already looks escaped in this way,
    so that readers can always undo it.
    """
    with path.open("wb") as file:
        frame.with_columns(pl.col(pl.String).str.replace(r"^('*[=+\-@\t\r])", "'${1}")).write_csv(file)
