"""The entry point of decoding, for files and topics alike."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress, count, repeat

import numpy as np

from stitch_core.decode.columns import UNUSABLE, Columns
from stitch_core.decode.field_map import FieldMap
from stitch_core.decode.fields import dates, ips
from stitch_core.decode.fields.geoip import Locator
from stitch_core.decode.normalise import normalise
from stitch_core.decode.objects import object_tables
from stitch_core.decode.record_table import RecordTable
from stitch_core.decode.results import Decoded, Reject
from stitch_core.decode.source import Fields
from stitch_core.decode.sources import canonical
from stitch_core.decode.text_lines import line_tables
from stitch_core.settings import CLICK_FIELDS, InputSettings

# In `Decoded.counters`, the prefix of a source's name. The count is of the clicks from that source.
SOURCE = "source "
# A spreadsheet rounds a long number to a form such as 1.23E+17, which gives many people the same id.
_ROUNDED_ID = re.compile(r"\d(?:[.,]\d+)?[Ee]\+\d\d")


class Decoder:
    """Decodes batches of records under fixed settings. No batch affects the next.

    With a `locator`, a click that has an IP and no position gets its position from GeoIP.
    """

    def __init__(self, settings: InputSettings, locator: Locator | None = None) -> None:
        self.settings, self.locator = settings, locator
        self.field_map = FieldMap(settings)

    def decode(self, records: Sequence[bytes], positions: Sequence[int] | None = None) -> Decoded:
        """Decode lines or Kafka messages, of any mix of sources. What a record gives never depends on the others.

        `positions` are their line numbers or offsets, which stand in where a source has no event id.
        """
        positions = range(len(records)) if positions is None else positions
        is_object = list(map(bytes.startswith, records, repeat(b"{")))
        objects: Sequence[int] = range(len(records))
        lines = []
        if not all(is_object):
            objects = list(compress(count(), is_object))
            lines = [index for index, flag in enumerate(is_object) if not flag]
        tables, rejects, unparsed = line_tables(records, lines, self.field_map.line_formats)
        parts = []
        # Canonical JSON has a fast path. All that it does not take goes through the general JSON parser.
        if self.field_map.allows_canonical_fast_path:
            fields, indices, faults, others = canonical.read(records, objects)
            parts.append(self._normalise(fields, RecordTable((), list, indices), canonical.SOURCE.names[0]))
            rejects += faults
            unparsed += others
        else:
            unparsed += objects
        if unparsed:
            json_tables, faults = object_tables(records, sorted(unparsed), self.field_map.is_read)
            tables += json_tables
            rejects += faults
        parts += [self.decode_table(table, positions) for table in tables]
        return Decoded.merge(parts or [self.decode_table(RecordTable((), list, []), positions)], rejects)

    def decode_table(self, table: RecordTable, positions: Sequence[int]) -> Decoded:
        """Decode records that are already split into fields, such as the rows of a CSV file.

        `positions[i]` is the line number or offset of record `i`, for each `i` in `table.indices`.
        """
        binding = self.field_map.bind(table.names)
        if not len(table.indices):
            return self._normalise(Fields({name: [] for name in CLICK_FIELDS}, []), table, binding.source.names[0])
        fields = binding.read(table, [positions[index] for index in table.indices])
        if table.from_spreadsheet:
            for name in ("visitor_id", "user_id"):
                rounded = [type(text) is str and "+" in text and _ROUNDED_ID.fullmatch(text) for text in fields[name]]
                fields.clear([name], rounded, to=UNUSABLE)
        return self._normalise(fields, table, binding.source.names[0])

    def _normalise(self, fields: Fields, table: RecordTable, source: str) -> Decoded:
        if self.settings.client_hop:
            fields["ip"] = ips.hop_from_right(fields["ip"], self.settings.client_hop)
        if self.locator:
            self.locator.fill(fields, ips.reader(self.settings))
        times_us, date_orders = dates.read(
            fields["timestamp"], self.settings.date_order, serial_days=table.from_spreadsheet
        )
        times_us[list(fields.rejected)] = 0
        columns = Columns(*map(fields.__getitem__, CLICK_FIELDS))
        clicks, accepted, reasons, ignored = normalise(columns, times_us, self.settings)
        rejects = [
            Reject(int(table.indices[row]), fields.rejected.get(row, reason).value, table.item(row))
            for row, reason in reasons.items()
        ]
        ignored += Counter({what: int(accepted[rows].sum()) for what, rows in fields.ignored.items()})
        counters = fields.counters + date_orders + Counter({SOURCE + source: len(clicks)})
        raw_fields = columns.take(np.flatnonzero(accepted).tolist()) if reasons else columns
        return Decoded(clicks, np.asarray(table.indices, np.int64)[accepted], rejects, ignored, counters, raw_fields)


def decode(records: Sequence[bytes], placeholders: tuple[str, ...] = ()) -> Decoded:
    """Decode with the default settings. `placeholders` are the site's own ids that mean nobody."""
    return Decoder(InputSettings(placeholders=placeholders)).decode(records)
