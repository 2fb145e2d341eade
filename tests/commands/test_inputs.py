"""What a replay makes of other sources, and says about them."""

import json
from pathlib import Path

import polars as pl
import pytest
from mmdb_writer import MMDBWriter
from netaddr import IPSet

from tests.support import results
from tests.support.clicks import HOME, address, click, write_log
from tests.support.feed import groups_of
from tests.support.sources import ga4, log_line, segment

LOG, OUT, TIME = Path("clicks"), Path("result"), "2026-03-02T04:00:00Z"
REPLAY = ("replay", LOG, "--out", OUT, "--model", "logins-only")


def test_an_alias_between_accounts_leaves_them_apart(stitch):
    logins = [("laptop", "ann"), ("tablet", "ann"), ("phone", "bob")]
    calls = [segment({"timestamp": TIME, "visitor_id": visitor, "user_id": user}) for visitor, user in logins]
    aliases = [{"type": "alias", "timestamp": TIME, "previousId": old, "userId": "bob"} for old in ("ann", "cookie")]
    write_log(LOG, [{"batch": calls + aliases}])
    assert "Source: segment." in stitch(*REPLAY).out
    assert groups_of(results.checked_table(OUT)) == {
        frozenset({"laptop", "tablet"}),
        frozenset({"phone", "cookie", "ann"}),
    }


def test_a_map_comes_from_flags_or_from_toml(stitch):
    write_log(LOG, [{"at": TIME, "context": {"device": {"id": "d"}}}])
    assert stitch(*REPLAY, "--map", "timestamp=at", "--map", "visitor_id=context.device.id").code == 0
    by_flags = results.files(OUT)
    Path("stitch.toml").write_text('[map]\ntimestamp = "at"\nvisitor_id = ["cookie", "context.device.id"]\n')
    assert stitch(*REPLAY, "--config", "stitch.toml").code == 0
    assert results.files(OUT) == by_flags
    assert list(results.table(OUT)) == ["d"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--map", "cookie=id"), "must be FIELD=PATH"),
        (("--map", "visitor_id=cookei"), "has a value at 'cookei'"),
        (("--proxies", "1.2.3.0/24,1.2.3"), "'1.2.3' is none"),
        (("--encoding", "hex"), "text encoding"),
        (("--geoip", LOG), "cannot be read as a .mmdb"),
        (("--since", "7d"), "kafka:TOPIC"),
    ],
)
def test_a_wrong_input_setting_is_explained(stitch, flags, cause):
    write_log(LOG, [click("a", user_id="ann")])
    outcome = stitch(*REPLAY, *flags)
    assert (outcome.code, OUT.exists()) == (2, False)
    assert cause in outcome.err


def test_geoip_places_a_click_only_where_it_knows_the_city(stitch):
    database, point = MMDBWriter(database_type="Test-City"), {"location": {"latitude": 51.5, "longitude": -0.09}}
    database.insert_network(IPSet(["81.2.69.0/24"]), point | {"city": {"geoname_id": 1}})
    database.insert_network(IPSet(["82.0.0.0/8"]), point | {"country": {"iso_code": "GB"}})
    database.to_db_file("city.mmdb")
    write_log(LOG, [click("a", ip=ip) for ip in (HOME, "82.1.1.1", "9.9.9.9", "2605:2700::1")])
    stitch(*REPLAY, "--geoip", "city.mmdb")
    summary = results.summary(OUT)
    assert (summary["signals"]["position"], summary["ignored"]) == (1, {"position: no city for the IP": 3})


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        (
            [json.dumps(click(f"v{n}", ip=address(n) if n < 6 else "10.0.0.5")) for n in range(100)],
            "94% of clicks come from 10.0.0.5: log the client's address",
        ),
        ([json.dumps(click(f"v{n}", ip=HOME)) for n in range(60)], f"100% of clicks come from {HOME}"),
        (
            [json.dumps(click(f"v{n}", ip=f"172.68.{n}.9" if n > 2 else HOME)) for n in range(10)],
            "70% of clicks come from a CDN or proxy, so their address and position link nothing. Log the client's",
        ),
        ([log_line({"timestamp": TIME, "ip": HOME})], "made from IP and user agent"),
        ([json.dumps(ga4({"timestamp": TIME, "visitor_id": "a"}))], "only logins"),
        (
            [json.dumps(click("a", url="/")), json.dumps(click("a", 1)), "oops"],
            "visitor_id 100%, url 50%. None has user_id",
        ),
        (["timestamp,visitor_id,URL,Latitude,lng", "1,a,,4.5,6.5"], "add: --map lat=Latitude --map lon=lng\n"),
        (["timestamp,visitor_id,IP Address", f"1,a,{HOME}"], "add: --map 'ip=IP Address'\n"),
        ([json.dumps(click("a")), json.dumps(click("b", userId="ann"))], "add: --map user_id=userId\n"),
        ([json.dumps(click("a")), "oops"], "Rejected: not valid JSON (1)."),
    ],
)
def test_the_summary_says_what_matters_about_the_data(stitch, lines, said):
    LOG.write_text("\n".join(lines))
    assert said in stitch(*REPLAY).out


def test_parquet_has_the_ids_as_they_came(stitch):
    ids = ["007", "=1+1", "'=a", "9007199254740993"]
    write_log(LOG, [click(name, user_id=name) for name in ids])
    stitch(*REPLAY)
    rows = pl.read_parquet(OUT / "identities.parquet")
    assert rows.columns == pl.read_csv(OUT / "identities.csv").columns
    assert sorted(rows["visitor_id"]) == sorted(rows["user_id"]) == sorted(ids)
