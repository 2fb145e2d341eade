import json
from base64 import b64decode

from hypothesis import given, settings
from hypothesis import strategies as st

from stitch_core.decode import MAX_RECORD_BYTES
from streams.formats.rejects import reject_line


def test_a_reject_gives_place_reason_and_record():
    line = reject_line("a.jsonl:3", "not valid JSON", '{"é\n'.encode())
    assert json.loads(line) == {"place": "a.jsonl:3", "reason": "not valid JSON", "record": '{"é\n'}


@settings(derandomize=True, deadline=None)
@given(st.binary() | st.text("a\n\r\x85\u2028\u2029é").map(str.encode))
def test_a_reject_is_one_line_and_loses_no_byte(record):
    (line,) = reject_line("caf\udce9:1", "not valid JSON", record).decode().splitlines()
    reject = json.loads(line)
    assert (b64decode(reject["record_base64"]) if "record_base64" in reject else reject["record"].encode()) == record


def test_a_record_past_the_limit_is_cut_and_says_so():
    reject = json.loads(reject_line("a:1", "record too large", b"x" * (MAX_RECORD_BYTES + 1)))
    assert (len(reject["record"]), reject["truncated"]) == (MAX_RECORD_BYTES, True)
