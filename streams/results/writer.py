"""Writes the stages' output into a replay's files."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
import polars as pl

from stitch_core.base.types import Keys
from stitch_core.messages import Feed, Message, Tally, Visits
from streams.formats import wire
from streams.formats.visits import FRAME_SCHEMA, typed_columns, visit_frame, visit_ids, with_iso_times
from streams.inputs.spill import Spill, open_spill

_VISITS_A_WRITE = 100_000
_NO_VISITS = pl.DataFrame(schema=FRAME_SCHEMA)


class ResultWriter:
    """Writes feed events as they come. Visits wait in the `spill` until the end, since a later click can change one."""

    def __init__(self, merges: BinaryIO, spill: Spill) -> None:
        self.counts: Counter[str] = Counter()
        self._merges, self._encoder = merges, msgspec.json.Encoder()
        self._spill, self._visits, self._held = spill, [_NO_VISITS], 0  # the visits not yet spilled, and their number
        # The ids of visits that became part of another, or are erased.
        self._removed: list[Keys] = [np.zeros(0, np.uint64)]

    @classmethod
    @contextmanager
    def continued(cls, folder: Path) -> Iterator["ResultWriter"]:
        """A writer that goes on from what `keep` left in the folder, if anything. The events go to its merges.jsonl."""
        folder.mkdir(exist_ok=True)
        with (folder / "merges.jsonl").open("ab") as merges, open_spill(0) as spill:
            writer = cls(merges, spill)
            if (folder / "counts").exists():
                counts, removed = wire.unpack((folder / "counts").read_bytes(), tuple[dict[str, int], Any])
                writer.counts, writer._removed = Counter(counts), [removed]
                writer._add_visits(pl.read_parquet((folder / "visits").read_bytes()))
            yield writer

    def keep(self, folder: Path) -> None:
        with (folder / "visits").open("wb") as file:
            self._final_visits().write_parquet(file)
        (folder / "counts").write_bytes(wire.pack((dict(self.counts), np.concatenate(self._removed))))

    def take(self, message: Message) -> None:
        if isinstance(message, Tally):
            self.counts.update(accepted=message.accepted, duplicate=message.duplicate)
        elif isinstance(message, Visits):
            self._add_visits(visit_frame(message))
            self._removed.append(message.removed)
        elif isinstance(message, Feed):
            self._merges.write(self._encoder.encode_lines(message.events))
            self.counts.update(event.type for event in message.events)

    @property
    def is_empty(self) -> bool:
        """Whether it has taken nothing but duplicates."""
        has_visits = self._held or self._spill.days or any(map(len, self._removed))
        return not (has_visits or any(self.counts[name] for name in ("merge", "split", "erase", "accepted", "files")))

    def flush(self) -> None:
        self._merges.flush()

    def write_visits(self, folder: Path) -> pl.DataFrame:
        """Write the final version of each visit, in order of start, and return them."""
        parts = map(typed_columns, self._final_visits().iter_slices(_VISITS_A_WRITE))
        visits = pl.concat([typed_columns(pl.DataFrame(schema=FRAME_SCHEMA)), *parts], rechunk=True)
        self.counts["visits"] = len(visits)
        visits.write_parquet(folder / "visits.parquet")
        with (folder / "visits.jsonl").open("wb") as file:
            for part in visits.iter_slices(_VISITS_A_WRITE):
                with_iso_times(part).write_ndjson(file)
        return visits

    def write_removed_visits(self, path: Path) -> None:
        with path.open("wb") as file:
            visit_ids(np.unique(np.concatenate(self._removed))).to_frame().write_ndjson(file)

    def _add_visits(self, visits: pl.DataFrame) -> None:
        self._visits.append(visits)
        self._held += len(visits)
        if self._held >= _VISITS_A_WRITE:
            self._spill.add(0, pl.concat(self._visits, rechunk=True).write_ipc(None, compression="lz4").getvalue())
            self._visits, self._held = [_NO_VISITS], 0

    def _final_visits(self) -> pl.DataFrame:
        spilled = [pl.read_ipc(self._spill.read(page)) for page in self._spill.pages(0)]
        visits = pl.concat([*spilled, *self._visits]).unique("id", keep="last")
        return visits.filter(~np.isin(visits["id"].to_numpy(), np.concatenate(self._removed))).sort("start", "id")


def write_csv(frame: pl.DataFrame, path: Path) -> None:
    """Write a CSV file that is safe to open in a spreadsheet.

    A cell that would run as a formula gets a leading apostrophe. So does a cell that already looks escaped in this way,
    so that readers can always undo it.
    """
    escaped = frame.with_columns(pl.col(pl.String).str.replace(r"^('*[=+\-@\t\r])", "'${1}"))
    with path.open("wb") as file:
        with_iso_times(escaped).write_csv(file)
