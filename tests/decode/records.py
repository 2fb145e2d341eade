"""Builds records for the decoder's tests."""

import json

from stitch_core.decode import decode

TIME = "2026-03-02T04:00:00Z"
TIME_US = 1_772_424_000_000_000
CHROME = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/143.0.0.0 Safari/537.36"
)


def record(**fields):
    return json.dumps({"timestamp": TIME, "visitor_id": "v", **fields}).encode()


def spliced(member: bytes):
    """A record with one more member, spelled exactly so. It overrides a member of the same name."""
    return record()[:-1] + b", " + member + b"}"


def row(**fields):
    (only,) = decode([record(**fields)]).clicks.rows
    return only


def ignored(**fields):
    return dict(decode([record(**fields)]).ignored)


def reasons(*records):
    return [reject.reason for reject in decode(records).rejects]
