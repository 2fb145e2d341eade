import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stitch_core.decode import MAX_RECORD_BYTES, Reject, decode
from stitch_core.decode.limits import MAX_NESTING
from tests.decode.records import CHROME, TIME, TIME_US, reasons, record, row, spliced

FULL = {
    "event_id": "e1",
    "user_id": "ann",
    "ip": "73.14.201.88",
    "user_agent": CHROME,
    "lat": 45.54,
    "lon": -122.64,
    "url": "https://shop.example/a/b/c",
    "consent": True,
}


def test_no_records_give_no_clicks():
    decoded = decode([])
    assert (len(decoded.clicks), decoded.sources.tolist(), decoded.rejects, decoded.ignored) == (0, [], [], {})


def test_stored_hashes_never_change():
    assert row(**FULL).item() == (
        1772424000000000,
        14261947083690259792,
        11382808985067842467,
        11957940740637538957,
        3688748014567738434,
        11180242578318232305,
        15924061855344319809,
        16070128501074466130,
        3534010433077141272,
        17106595644393421923,
        16084453311018456880,
        10850682618522073035,
        455400,
        -1226400,
        143,
        4,
        1,
        False,
    )


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (b"", "empty record"),
        (b" \n", "empty record"),
        (b'{"timestamp": "2026-03-04T10:', "not valid JSON"),
        (record() + record(), "not valid JSON"),
        (b"\xff\xfe\0", "not valid JSON"),
        (b"42", "not a JSON object"),
        (b"null", "not a JSON object"),
        (b"[1, 2]", "not a JSON object"),
        (b'{"visitor_id": "v"}', "no timestamp"),
        (record(timestamp="soon"), "unusable timestamp"),
        (record(visitor_id=None), "no visitor_id or user_id"),
        (record(visitor_id="\ud83d"), "no visitor_id or user_id"),
        pytest.param(record(pad="x" * MAX_RECORD_BYTES), "record too large", id="large"),
        pytest.param(b"[" * 100_000, "record nested too deeply", id="deep"),
    ],
)
def test_a_bad_record_costs_only_itself(bad, reason):
    decoded = decode([bad, record(visitor_id="a"), bad, bad, record(visitor_id="b"), bad])
    assert decoded.rejects == [Reject(index, reason) for index in (0, 2, 3, 5)]
    assert decoded.sources.tolist() == [1, 4]
    assert decoded.clicks.visitors.of(decoded.clicks.rows["visitor"]).tolist() == ["a", "b"]


def test_the_limits_are_exact():
    def nested(depth):
        return spliced(b'"x": ' + b"[" * (depth - 1) + b"]" * (depth - 1))

    largest = record().ljust(MAX_RECORD_BYTES)
    assert reasons(largest, nested(MAX_NESTING)) == []
    assert reasons(largest + b" ", nested(MAX_NESTING + 1)) == ["record too large", "record nested too deeply"]


def test_brackets_in_text_or_side_by_side_are_no_nesting():
    assert reasons(record(a="\\", b='"' + "[{" * 1000, c=[[]] * 1000)) == []


@pytest.mark.parametrize(
    ("member", "ignored"),
    [
        (rb'"title": "cut \ud83d"', {}),
        (b'"caf\xe9": "\xe9"', {}),
        (b'"title": "a\tb\0"', {}),
        (b'"lat": NaN, "lon": NaN', {}),
        (rb'"url": "/a\ud83d"', {"url: unusable": 1}),
        (b'"user_id": "ren\xe9"', {"user_id: unusable": 1}),
        (rb'"user_id": "a\u0000"', {"user_id: unusable": 1}),
        (b'"user_id": 1e999999999', {"user_id: unusable": 1}),
        pytest.param(b'"user_id": ' + b"9" * 5000, {"user_id: unusable": 1}, id="long id"),
        pytest.param(b'"lon": 1, "lat": ' + b"9" * 400, {"position: unusable": 1}, id="long latitude"),
        (b'"ip": {}, "user_agent": [], "url": 7', {"ip: unusable": 1, "user_agent: unusable": 1, "url: unusable": 1}),
    ],
)
def test_a_bad_value_costs_only_its_field(member, ignored):
    decoded = decode([spliced(member)])
    assert decoded.clicks.rows.tolist() == [row().item()]
    assert decoded.ignored == ignored


def test_nothing_is_counted_as_ignored_in_a_rejected_record():
    decoded = decode([record(ip="10.0.0.1", timestamp=None), record(ip="10.0.0.1"), record(ip="10.0.0.2")])
    assert decoded.ignored == {"ip: not public": 2}


def test_spelling_does_not_change_the_fingerprint():
    same = {"extra": [1], **dict(reversed(FULL.items())), "visitor_id": "v", "timestamp": TIME_US, "consent": "yes"}
    rows = decode([record(**FULL), json.dumps(same, indent=2).encode(), b"\xef\xbb\xbf" + record(**FULL)]).clicks.rows
    assert rows.tolist() == [row(**FULL).item()] * 3


@pytest.mark.parametrize(
    ("field", "one", "other"),
    [
        ("event_id", "e1", "e2"),
        ("timestamp", TIME_US, TIME_US + 1),
        ("visitor_id", "v", "V"),
        ("user_id", "ann", "bob"),
        ("ip", "2605:2700:0:3::1", "2605:2700:0:3::2"),
        ("ip", "10.0.0.1", "10.0.0.2"),
        ("user_agent", "curl/8.1", "curl/8.2"),
        ("lat", 45.540001, 45.540002),
        ("lon", -1.0, 1.0),
        ("url", "/a?utm_source=x", "/a?utm_source=y"),
        ("consent", True, False),
    ],
)
def test_every_field_counts_whole_in_the_fingerprint(field, one, other):
    assert row(**FULL | {field: one})["fingerprint"] != row(**FULL | {field: other})["fingerprint"]


VALUES = st.one_of(
    st.sampled_from([*FULL.values(), TIME, TIME_US, None, "", 0, 1, 1.0, False, [], {}, "null", "\ud83d", "curl/8"]),
    st.text(),
    st.text("0123456789.:x,[]/-TZ+ \n"),
    st.integers(),
    st.floats(),
)
CLICKS = st.dictionaries(st.sampled_from([*FULL, "timestamp", "visitor_id"]), VALUES).map(lambda own: record(**own))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(CLICKS | st.binary(max_size=20), max_size=10))
def test_a_record_decodes_alike_in_any_batch(records):
    together, alone = decode(records), [decode([one]) for one in records]
    assert together.clicks.rows.tolist() == [row for one in alone for row in one.clicks.rows.tolist()]
    assert together.sources.tolist() == [index for index, one in enumerate(alone) if not one.rejects]
    assert together.rejects == [Reject(index, one.rejects[0].reason) for index, one in enumerate(alone) if one.rejects]
    assert together.ignored == sum((one.ignored for one in alone), decode([]).ignored)
    assert set(together.clicks.visitors.texts) == {text for one in alone for text in one.clicks.visitors.texts}
