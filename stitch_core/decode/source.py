"""What a source is: a field map, plus the little that is its own."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, count
from typing import Any

from stitch_core.base.types import Array
from stitch_core.decode.columns import Column
from stitch_core.decode.results import RejectReason
from stitch_core.settings import InputSettings

# The name under which an event finds the batch or capture record that it came in.
ENVELOPE = "stitch_envelope"
MADE_VISITORS = "made visitors"

Cells = Callable[[int], Column]  # a column by its number


@dataclass
class Fields:
    """A source's mapped fields by name, one value a row, for its `refine` to work on."""

    columns: dict[str, Column]
    positions: Sequence[int]  # each row's line or offset
    settings: InputSettings = field(default_factory=InputSettings)
    ignored: dict[str, list[int]] = field(default_factory=dict)  # rows, by what was set aside in them
    rejected: dict[int, RejectReason] = field(default_factory=dict)
    seen: Counter[str] = field(default_factory=Counter)

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def __setitem__(self, name: str, column: Column) -> None:
        self.columns[name] = column

    def rows(self, *names: str) -> Iterable[tuple[Any, ...]]:
        return zip(*map(self.__getitem__, names), strict=True)

    def clear(self, names: Iterable[str], where: Iterable[Any], *, counted_as: str = "", to: Any = None) -> None:
        """Take these fields from the rows for which `where` is true."""
        if rows := list(compress(count(), where)):
            for name in names:
                column = self[name] = list(self[name])
                for row in rows:
                    column[row] = to
            if counted_as:
                self.ignored.setdefault(counted_as, []).extend(rows)

    def reject(self, where: Iterable[Any], reason: RejectReason) -> None:
        self.rejected.update(dict.fromkeys(compress(count(), where), reason))


@dataclass(frozen=True)
class LineFormat:
    """Records that are neither JSON nor under a header."""

    names: Sequence[str]
    read: Callable[[Sequence[bytes]], tuple[Cells, Array]]  # also gives the records that are lines of this format
    fault: Callable[[bytes], RejectReason | None]  # of any other: a reason, if it is a broken line of this format


@dataclass(frozen=True)
class Source:
    names: tuple[str, ...]  # for --format; summaries use the first
    marks: tuple[str, ...]  # a record is from this source if it has all the fields of any one of these
    paths: Mapping[str, str]  # canonical fields, and others that `refine` reads: where each is, in order of choice
    refine: Callable[[Fields], None] = lambda _: None
    line: LineFormat | None = None
    vet: Callable[[Fields], None] = lambda _: None  # runs last, so it also holds for what --map names
