import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stitch_core.decode import Decoder, decode
from stitch_core.decode.fields.geoip import Locator
from stitch_core.decode.sources import SOURCES, canonical
from stitch_core.errors import StitchError
from stitch_core.settings import InputSettings
from tests.decode.records import CHROME, TIME, TIME_US
from tests.support.sources import encoded, ga4, log_line, posthog, segment, snowplow, snowplow_tsv

CLICK = {
    "event_id": "e1",
    "timestamp": TIME,
    "visitor_id": "v",
    "user_id": "ann",
    "ip": "73.14.201.88",
    "user_agent": CHROME,
    "lat": 45.54,
    "lon": -122.64,
    "url": "https://shop.example/a/b",
}
ANONYMOUS = CLICK | {"user_id": None}


def decoded(*records, locator=None, **options):
    return Decoder(InputSettings(**options), locator).decode(list(map(encoded, records)))


def rows(*records, **options):
    return decoded(*records, **options).clicks.rows.tolist()


def field(name, *records, **options):
    return list(getattr(decoded(*records, **options).raw_fields, name))


def ids(record, **options):
    spelled = decoded(record, **options).raw_fields
    return spelled.visitor_id[0], spelled.user_id[0]


def later_s(record):
    return (decoded(record).clicks.rows["time_us"][0] - TIME_US) / 1e6


def without(record, *names):
    return {name: value for name, value in record.items() if name not in names}


def captured(event, **outer):
    return {"distinct_id": "v", "ip": "9.9.9.9", "data": json.dumps(event), "now": TIME, "sent_at": ""} | outer


def flattened(call):
    names = ("id", "timestamp", "anonymous_id", "user_id", "context_ip", "context_user_agent")
    names += ("context_location_latitude", "context_location_longitude", "context_page_url")
    return dict(zip(names, call.values(), strict=True))


SAME = {
    "segment call": segment(CLICK),
    "segment batch": {"batch": [segment(CLICK)], "messageId": "other"},
    "segment list": [segment(CLICK)],
    "segment warehouse row": flattened(CLICK),
    "snowplow json": snowplow(CLICK),
    "snowplow in capitals": {name.upper(): value for name, value in snowplow(CLICK).items()},
    "snowplow tsv": snowplow_tsv(CLICK),
    "posthog export": posthog(CLICK),
    "posthog with properties as text": posthog(CLICK) | {"properties": json.dumps(posthog(CLICK)["properties"])},
    "posthog batch": {"api_key": "k", "batch": [posthog(CLICK)]},
    "posthog capture": captured(posthog(CLICK)),
    "canonical in capitals": {name.upper(): value for name, value in CLICK.items()},
}


@pytest.mark.parametrize("name", SAME)
def test_every_source_gives_the_canonical_click(name):
    found = decoded(SAME[name])
    assert found.clicks.rows.tolist() == rows(CLICK)
    assert found.counters == {f"source {name.split()[0]}": 1}


def test_a_batch_counts_each_call_and_rejects_only_the_bad_one():
    bad = without(segment(CLICK), "timestamp")
    found = decoded("oops", {"batch": [segment(CLICK), bad, 7, segment(ANONYMOUS)]}, {"batch": []})
    assert (found.read, found.sources.tolist()) == (6, [1, 1])
    assert sorted((one.index, one.reason, one.item and json.loads(one.item)) for one in found.rejects) == [
        (0, "not valid JSON", None),
        (1, "no timestamp", bad),
        (1, "not a JSON object", 7),
        (2, "empty record", None),
    ]


def test_a_call_wins_over_its_envelope():
    calls = [segment(CLICK), segment(CLICK | {"ip": None})]
    assert field("ip", {"batch": calls, "context": {"ip": "9.9.9.9"}}) == [CLICK["ip"], "9.9.9.9"]


def test_a_devices_clock_is_corrected_only_where_no_server_has():
    raw = without(segment(CLICK), "timestamp") | {"originalTimestamp": "2031-01-01T00:00:00Z"}
    sent = {"sentAt": "2031-01-01T00:00:05Z", "receivedAt": TIME}
    assert later_s(raw | sent) == later_s({"batch": [raw], **sent}) == -5
    assert later_s(segment(CLICK) | sent) == later_s(raw | {"originalTimestamp": TIME}) == 0

    event = posthog(CLICK | {"timestamp": "2031-01-01T00:00:00Z"})
    assert later_s(captured(event, sent_at="2031-01-01T00:00:05Z")) == -5
    assert later_s(captured(without(event, "timestamp") | {"offset": 1500})) == -1.5
    assert later_s(captured(posthog(CLICK), now="2031-01-01T00:00:00Z")) == 0


def test_a_raw_batchs_timestamps_are_corrected_and_delivered_ones_are_not():
    batch = {"sentAt": "2031-01-01T00:00:05Z", "receivedAt": TIME}
    call = segment(CLICK | {"timestamp": "2031-01-01T00:00:00Z"})
    assert later_s({"batch": [call], **batch}) == -5
    assert later_s({"batch": [call | {"sentAt": "2031-01-01T00:00:02Z"}], "receivedAt": TIME}) == -2
    for by_server in ({"originalTimestamp": "2031-01-01T00:00:00Z"}, {"receivedAt": TIME}):
        assert later_s({"batch": [segment(CLICK) | by_server], **batch}) == 0
    assert later_s({"batch": [segment(CLICK)], "sentAt": batch["sentAt"]}) == 0


CHECKED = [{"source": "apache"}, {"field_map": (("user_id", "remote_user"),)}]


@pytest.mark.parametrize("source", ["auto", "combined", "nginx"])
def test_a_name_that_the_server_may_not_have_checked_is_no_login(source):
    found = decoded(log_line(CLICK), log_line(ANONYMOUS), source=source)
    assert (found.clicks.rows["account"].tolist(), found.ignored) == ([0, 0], {"user_id: unchecked HTTP user": 1})


@pytest.mark.parametrize("checked", CHECKED)
@pytest.mark.parametrize("status", [200, 204, 304, 301, 400, 401, 403, 404, 429, 499, 503, "-"])
def test_a_checked_name_is_a_login_only_where_the_request_was_served(checked, status):
    as_json = {"time_iso8601": TIME, "remote_addr": CLICK["ip"], "remote_user": "ann", "status": status}
    found = decoded(log_line(CLICK, status=status), as_json, **checked)
    served = status in (200, 204, 304)
    assert found.raw_fields.user_id == ["ann" if served else None] * 2
    assert found.ignored == ({} if served else {"user_id: request not served": 2})


def test_a_login_that_the_application_logs_holds_whatever_the_status():
    line = log_line(CLICK, ' "uid=v; login=bob"', status=404)
    assert ids(line, field_map=(("user_id", "extra.login"),)) == ("v", "bob")


def test_rudderstacks_own_fields():
    call = segment(CLICK, context={"geo": {"location": "45.54,-122.64"}}, request_ip="9.9.9.9", channel="web")
    assert (field("ip", call), field("lat", call), field("lon", call)) == (["9.9.9.9"], ["45.54"], ["-122.64"])
    assert field("ip", call | {"channel": "server"}) == [None]
    assert decoded(call | {"context": {"ip": "0.0.0.0"}}).ignored == {"ip: removed": 1}


def test_an_alias_names_a_visitor_and_one_account_never_two_accounts():
    alias = {"type": "alias", "timestamp": TIME, "previousId": "old", "userId": "ann"}
    assert ids(alias) == ("old", "ann")
    assert ids(alias | {"anonymousId": "v"}) == ("v", "ann")
    assert ids(alias | {"previousId": "ann"}) == (None, "ann")
    assert field("url", segment(CLICK, type="identify"), segment(CLICK, type="track")) == [None, CLICK["url"]]


@pytest.mark.parametrize(
    ("event", "properties", "expected"),
    [
        ("$pageview", {"$device_id": "v"}, ("v", None)),
        ("$pageview", {"$device_id": "v", "$is_identified": True}, ("v", "d")),
        ("$identify", {"$device_id": "v", "$anon_distinct_id": "a"}, ("v", "d")),
        ("$identify", {"$anon_distinct_id": "a"}, ("a", "d")),
        ("$screen", {"$is_identified": False}, ("d", None)),
        ("signed up", {}, (None, "d")),
        ("$create_alias", {"alias": "a"}, ("a", "d")),
        ("$merge_dangerously", {"alias": "a", "$device_id": "v"}, ("v", None)),
    ],
)
def test_posthogs_distinct_id_is_a_login_only_where_it_says_so(event, properties, expected):
    assert ids({"event": event, "distinct_id": "d", "timestamp": TIME, "properties": properties}) == expected


@pytest.mark.parametrize(
    "record",
    [
        snowplow(CLICK, geo_country="PL"),
        posthog(CLICK, **{"$geoip_country_code": "PL"}),
        posthog(CLICK | {"ip": "127.0.0.1"}),
    ],
)
def test_a_point_for_a_whole_country_is_no_position(record):
    found = decoded(record)
    assert (found.clicks.rows["lat"].tolist(), found.ignored["position: GeoIP default"]) == ([0], 1)


def test_snowplows_fallbacks_heartbeats_and_broken_lines():
    assert ids(without(snowplow(CLICK, network_userid="n"), "domain_userid")) == ("n", "ann")
    assert later_s(snowplow(CLICK, derived_tstamp="\\N", collector_tstamp=TIME)) == 0
    assert decoded(snowplow(ANONYMOUS, event="page_ping")).ignored == {"visitor_id: heartbeat": 1}
    assert ids(snowplow(CLICK, event="page_ping")) == ("v", "ann")
    assert decoded(snowplow_tsv(CLICK)[:-1]).rejects[0].reason == "not the 131 columns of a Snowplow event"
    assert rows(snowplow_tsv(CLICK) + "\n") == rows(CLICK)


def test_ga4_rows_that_share_a_time_are_different_events():
    row = ga4(CLICK | {"visitor_id": "1070.17020"})
    assert (ids(row), later_s(row), field("url", row)) == (("1070.17020", "ann"), 0, [CLICK["url"]])
    assert len(set(rows(row, row, row | {"batch_event_index": "1"}, row | {"event_name": "scroll"}))) == 3
    consents = (row | {"privacy_info": {"analytics_storage": said}} for said in ("Unset", "Yes", "No"))
    assert decoded(*consents).clicks.rows["consent"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("tail", "cookie", "ip"),
    [
        (' "c50f"', "c50f", None),
        (" c50f 0.013", "c50f", None),
        (' "9.9.9.9, 10.0.0.1" "GA1.2.33.44"', "GA1.2.33.44", "9.9.9.9"),
        (' "theme=dark; uid=c50f"', "c50f", None),
        (' rt=0.013 xff="9.9.9.9" _ga=c50f', "c50f", "9.9.9.9"),
        (' "YWJjZA=="', "YWJjZA==", None),
        (' "2605:2700::1"', None, "2605:2700::1"),
        (' "-" 0.013', None, None),
        (' "uid=" ajs_anonymous_id=', None, None),
        (' "YWJjZGVmZ2hpams="', "YWJjZGVmZ2hpams=", None),
        (' "9.9.9.123" "1.234567890" 1520', "1.234567890", "9.9.9.123"),
        (" www.shop.example TLSv1.3 HIT", None, None),
        (' "request_id=c50f"', None, None),
        (" 512 0.1 [shop] [] 10.0.0.9:80 512 0.1 200 5f1c9a", None, None),
    ],
)
def test_a_logs_extra_fields_are_known_by_their_looks(tail, cookie, ip):
    found = decoded(log_line(CLICK, tail))
    assert found.raw_fields.visitor_id == [cookie] if cookie else found.counters["made visitors"] == 1
    # Forwarded addresses count only where the peer is a proxy: any other wrote them itself.
    assert found.clicks.rows["ip"] == decoded(CLICK).clicks.rows["ip"]
    proxied = decoded(log_line(CLICK | {"ip": "10.0.0.2"}, tail))
    assert proxied.clicks.rows["ip"] == decoded(CLICK | {"ip": ip}).clicks.rows["ip"]


def test_a_log_without_a_cookie_makes_visitors_from_address_and_agent():
    others = ({}, {"ip": CLICK["ip"] + ":8080"}, {"ip": "9.9.9.9"}, {"user_agent": "Firefox/1"})
    made = field("visitor_id", *(log_line(CLICK | other) for other in others))
    assert made[0] == made[1] and len(set(made)) == 3 and CLICK["ip"] not in made[0]


def test_a_log_lines_other_traps():
    line = log_line(CLICK | {"timestamp": "2026-03-01T20:00:00-08:00"})
    assert (later_s(line), later_s("shop.example:443 " + line), ids(line, source="apache")[1]) == (0, 0, "ann")
    assert len(set(rows(line, line))) == 2, "two requests can give one line"
    for escaped in (r"A \"b\" \xc3\xa9 \\", r"A \x22b\x22 \xC3\xA9 \x5C"):
        assert field("user_agent", log_line(CLICK | {"user_agent": escaped})) == ['A "b" é \\']
    assert field("url", line.replace("GET https://shop.example/a/b HTTP/1.1", r"\x16\x03")) == [None]
    assert decoded(log_line(ANONYMOUS | {"url": "/a.css?v=2"})).ignored == {"url: asset": 1}
    assert decoded(line[:-9]).rejects[0].reason == "not a whole access log line"
    assert field("visitor_id", line + " a1 b2", field_map=(("visitor_id", "extra.2"),)) == ["b2"]


@pytest.mark.parametrize("user", [None, "ann", "Ann Lee"])
@pytest.mark.parametrize("prefix", ["shop.example ", "web-1 | ", "Mar  2 04:00:00 web nginx[71]: ", "nginx: "])
def test_what_comes_before_a_log_line_is_skipped(prefix, user):
    line = log_line(CLICK | {"user_id": user, "ip": "9.9.9.9, 10.0.0.1"})
    assert (rows(prefix + line), ids(prefix + line, source="apache")[1]) == (rows(line), user)


def test_a_log_line_is_read_wherever_it_may_end_and_rejected_elsewhere():
    line = log_line(CLICK | {"ip": "[2605:2700::1]:443", "user_agent": 'a \\"b\\\\'}, " x")
    found = decoded(*(line[:size] for size in range(len(line) + 1)))
    ends = [line[:size].rpartition(" 200 ")[2] for size in found.sources.tolist()]
    assert ends == ["5", "51", "512", *(line.partition(" 200 ")[2][:size] for size in (-2, -1, None))]
    assert set(found.raw_fields.ip) == {"[2605:2700::1]:443"}


def test_a_map_reads_any_path_and_goes_on_top_of_a_source():
    own = {"At": TIME, "ids": [{"id": 42}], "more": '{"who": "ann"}', "visitor_id": "not meant"}
    paths = (("timestamp", "at"), ("visitor_id", "absent"), ("visitor_id", "ids.0.id"), ("user_id", "more.who"))
    assert rows(own, field_map=paths) == rows({"timestamp": TIME, "visitor_id": "42", "user_id": "ann"})
    assert rows(segment(CLICK, device="d"), field_map=(("visitor_id", "device"),)) == rows(CLICK | {"visitor_id": "d"})


def test_a_map_can_leave_a_field_unread():
    assert field("user_id", posthog(CLICK, **{"$is_identified": True}), field_map=(("user_id", "-"),)) == [None]
    made = field("visitor_id", log_line(CLICK))
    assert field("visitor_id", log_line(CLICK, " 5f1c9a"), field_map=(("visitor_id", "-"),)) == made
    assert field("visitor_id", log_line(CLICK, ' "-"'), field_map=(("visitor_id", "extra.1"),)) == made


def test_half_an_emoji_in_a_list_costs_only_that_value():
    found = decoded(CLICK | {"ids": ["\ud83d"]}, ga4(CLICK, items=["\ud83d"]), field_map=(("user_id", "ids.0"),))
    assert (len(found.clicks), found.ignored) == (2, {"user_id: unusable": 1})


def test_a_format_overrides_what_is_recognised():
    both = CLICK | {"anonymousId": "a"}
    assert field("visitor_id", both) + field("visitor_id", both, source="rudderstack") == ["v", "a"]
    with pytest.raises(StitchError, match=r"must be one of .*snowplow"):
        decoded(both, source="snowplough")


@pytest.mark.parametrize(
    ("ip", "asked"),
    [
        ("81.2.69.142:443", "81.2.69.142"),
        ("::FFFF:81.2.69.x", "81.2.69.0"),
        ("10.0.0.1, 81.2.69.142", "81.2.69.142"),
        ('for="[2605:2700::1]:443";proto=https', "2605:2700::1"),
        *((ip, None) for ip in ("81.2.x.x", "10.0.0.1", "::X.X.X.X", "::1932023538", "ab" * 32, "unknown")),
    ],
)
def test_geoip_is_asked_about_public_addresses_of_clicks_without_a_position(ip, asked):
    questions = []
    locator = Locator(lambda address: questions.append(address) or (51.5, -0.09))
    found = decoded(CLICK | {"ip": ip, "lat": None, "lon": None}, CLICK, locator=locator)
    assert questions == ([asked] if asked else [])
    assert found.clicks.rows["lat"].tolist() == [515_000 if asked else 0, 455_400]


def test_behind_known_proxies_the_client_is_counted_from_the_right():
    assert rows(CLICK | {"ip": "9.9.9.9, 73.14.201.88, 8.8.8.8"}, client_hop=2) == rows(CLICK)


NAMES = sorted({path.split(".")[0] for one in SOURCES for text in one.paths.values() for path in text.split()})
JUNK = st.recursive(
    st.sampled_from([None, True, 0, 5, 1.5, 10**30, "", "x", "{}", "[1]", "alias", "$identify", "\ud83d", TIME]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["ip", "key", "$device_id"]), inner),
    max_leaves=3,
)
ADOBE = {"post_visid_high": "1", "post_visid_low": "2", "hit_time_gmt": "1772424000"}
OBJECTS = [one for one in SAME.values() if isinstance(one, dict)] + [ga4(CLICK), ADOBE, {"remote_addr": "9.9.9.9"}]
DAMAGED = st.builds(
    lambda record, damage: encoded(record | damage),
    st.sampled_from(OBJECTS),
    st.dictionaries(st.sampled_from([*NAMES, "batch", "data", "now"]), JUNK, max_size=6),
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(DAMAGED | st.sampled_from([snowplow_tsv(CLICK), log_line(CLICK)]).map(encoded), max_size=6))
def test_any_mix_of_sources_decodes_alike_in_any_batch_and_after_conversion(records):
    decoder = Decoder(InputSettings())
    together, alone = decode(records), [decoder.decode([one], [at]) for at, one in enumerate(records)]
    assert sorted(together.clicks.rows.tolist()) == sorted(row for one in alone for row in one.clicks.rows.tolist())
    assert {*together.sources.tolist(), *(one.index for one in together.rejects)} == set(range(len(records)))
    converted = list(canonical.write(together.raw_fields, together.clicks.rows["time_us"]))
    worker = Decoder(InputSettings(source="adobe", field_map=(("visitor_id", "other"),)))
    assert worker.decode(converted).clicks.rows.tolist() == together.clicks.rows.tolist()


def test_a_bad_byte_in_a_logs_ipv6_address_loses_only_the_address():
    line = b'2605:27\xff00::1 - - [02/Mar/2026:04:00:00 +0000] "GET /a HTTP/1.1" 200 1 "-" "Firefox/143.0"'
    found = decode([line])
    assert (len(found.clicks), found.ignored) == (1, {"ip: unusable": 1})
