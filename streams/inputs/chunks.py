"""What every container gives: some records, with their places."""

from collections.abc import Sequence
from typing import NamedTuple

from stitch_core.decode import Decoded, Decoder, Reject
from stitch_core.decode.record_table import RecordTable


class Chunk(NamedTuple):
    name: str  # of the file or partition
    numbers: Sequence[int]  # each record's line, row or offset
    records: Sequence[bytes]
    table: RecordTable | None = None  # the records' fields, where a record alone does not say what they are
    faults: Sequence[Reject] = ()  # the records that are no row of that table

    def decode(self, decoder: Decoder) -> Decoded:
        if self.table is None:
            return decoder.decode(self.records, self.numbers)
        return Decoded.merge([decoder.decode_table(self.table, self.numbers)], self.faults)

    def describe(self, reject: Reject) -> tuple[str, str, bytes]:
        """Its place, its reason and the record."""
        return f"{self.name}:{self.numbers[reject.index]}", reject.reason, reject.of(self.records)
