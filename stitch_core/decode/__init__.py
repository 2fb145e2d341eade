"""Records to clicks: a source gives columns of the canonical fields, and one normaliser a field makes the rows."""

from stitch_core.decode.decoder import Decoder, decode
from stitch_core.decode.limits import MAX_RECORD_BYTES
from stitch_core.decode.results import Decoded, Reject, RejectReason

__all__ = ["MAX_RECORD_BYTES", "Decoded", "Decoder", "Reject", "RejectReason", "decode"]
