"""Bounds on a record, checked before it is parsed."""

from collections.abc import Sequence

import numpy as np

from stitch_core.decode.results import Reason

MAX_RECORD_BYTES = 1 << 20
MAX_NESTING = 256
MAX_ID_CHARACTERS = 1024

_DEPTH_STEPS = np.zeros(256, np.int8)
_DEPTH_STEPS[list(b"[{")] = 1
_DEPTH_STEPS[list(b"]}")] = -1


def over_limits(records: Sequence[bytes]) -> dict[int, Reason]:
    """The JSON records that must not be parsed, by index."""
    sizes = np.fromiter(map(len, records), np.int64, len(records))
    faults = {}
    # Each level of valid JSON takes two brackets, so shorter records need no look.
    for index in np.flatnonzero(sizes > 2 * MAX_NESTING).tolist():
        record = records[index]
        if len(record) > MAX_RECORD_BYTES:
            faults[index] = Reason.TOO_LARGE
        elif record.count(b"{") + record.count(b"[") > MAX_NESTING and _nesting(record) > MAX_NESTING:
            faults[index] = Reason.TOO_DEEP
    return faults


def _nesting(record: bytes) -> int:
    codes = np.frombuffer(record.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    in_string = np.logical_xor.accumulate(codes == ord('"'))
    return int(np.cumsum(_DEPTH_STEPS[codes[~in_string]], dtype=np.int32).max(initial=0))
