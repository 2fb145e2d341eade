"""The unit in which every reader of a file or a topic hands over records."""

from collections.abc import Sequence
from typing import NamedTuple

from stitch_core.decode import Decoded, Decoder, Reject
from stitch_core.decode.record_table import RecordTable


class Chunk(NamedTuple):
    """Records from one file or partition, with the position of each for error reports."""

    name: str  # of the file or partition
    numbers: Sequence[int]  # each record's line, row or offset
    records: Sequence[bytes]
    table: RecordTable | None = None  # the parsed fields, for formats such as CSV whose records need a header
    faults: Sequence[Reject] = ()  # the records that could not be made rows of `table`

    def decode(self, decoder: Decoder) -> Decoded:
        if self.table is None:
            return decoder.decode(self.records, self.numbers)
        return Decoded.merge([decoder.decode_table(self.table, self.numbers)], self.faults)

    def describe(self, reject: Reject) -> tuple[str, str, bytes]:
        """A rejected record's place (`name:number`), the reason, and the record."""
        return f"{self.name}:{self.numbers[reject.index]}", reject.reason, reject.of(self.records)
