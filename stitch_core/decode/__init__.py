"""The decode stage: turns raw records into clicks.

`Decoder.decode` takes a batch through three steps:

1. Parse. JSON (`objects`) and lines of text (`text_lines`) become `RecordTable`s: records with the same field names.
2. Map. `FieldMap` recognises each table's source (`sources/`), which says where the canonical fields are.
3. Normalise. One normaliser for each field (`fields/`) checks and hashes the values, and `normalise` builds the rows.

Every event becomes either a click or a `Reject` with a reason. Only the time and an id are required: any other bad
value is ignored and counted, and its click is kept. What a record decodes to never depends on the other records.
"""

from stitch_core.decode.decoder import Decoder, decode
from stitch_core.decode.limits import MAX_RECORD_BYTES
from stitch_core.decode.results import Decoded, Reject, RejectReason

__all__ = ["MAX_RECORD_BYTES", "Decoded", "Decoder", "Reject", "RejectReason", "decode"]
