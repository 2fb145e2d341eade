"""The things that mislead a stitcher do occur, and so do the things that help it."""

from dataclasses import replace

import polars as pl
import pytest

from stitch_core.simulate import SITES, Site, simulate
from stitch_core.simulate.audience import PLACEHOLDERS
from stitch_core.simulate.geography import COUNTRIES

PEOPLE, DAYS = 2000, 14
# One person a home, always there and on a fixed line. Each test switches one way of sharing back on.
SECLUDED = Site(
    housemates=0, in_flats=0, workers=0, travellers=0, outings=0, wifi=1, relay=0, vpn=0, dynamic_homes=0, ipv6=0
)
SECLUDED = replace(SECLUDED, heavy_users=0, kiosk_users=0, sparse_relay=0)
PERSONS = pl.col("person_id").n_unique()
ON_A_PHONE = pl.col("user_agent").str.contains("Mobile")
TIME = pl.col("timestamp").str.to_datetime(time_zone="UTC")


def labelled(site):
    traffic = simulate(site, PEOPLE, DAYS, seed=3)
    return traffic.clicks.join(traffic.truth, on="visitor_id", how="left", maintain_order="left")


def owned(site):
    return labelled(site).drop_nulls("person_id")


def crowds(clicks, *key):
    return clicks.drop_nulls(key).group_by(key).agg(PERSONS)["person_id"]


@pytest.fixture(scope="module")
def shop():
    return labelled(SITES["shop"])


def test_a_shopper_makes_about_forty_clicks_and_some_make_far_more(shop):
    clicks = shop.drop_nulls("person_id")["person_id"].value_counts()["count"]
    assert 30 < len(shop) / PEOPLE < 50
    assert clicks.max() > 10 * clicks.median()


def test_secluded_people_share_no_address():
    assert (crowds(owned(SECLUDED), "ip") > 1).mean() < 0.005


@pytest.mark.parametrize(
    ("rates", "least_crowd"),
    [
        ({"housemates": 0.4}, 5),
        ({"in_flats": 0.1}, 8),
        ({"workers": 0.9}, 20),
        ({"outings": 0.5}, 4),
        ({"travellers": 0.5}, 10),
        ({"wifi": 0.3}, 20),
        ({"relay": 0.5}, 10),
        ({"vpn": 0.2}, 30),
        ({"dynamic_homes": 1.0}, 3),
    ],
    ids=str,
)
def test_each_kind_of_network_puts_several_people_on_one_address(rates, least_crowd):
    assert crowds(owned(replace(SECLUDED, **rates)), "ip").max() >= least_crowd


def test_a_heavy_user_has_dozens_of_addresses_and_many_are_on_several_of_their_devices():
    clicks = owned(replace(SECLUDED, heavy_users=0.05, second_browsers=0, in_app_browsers=0))
    addresses = clicks.group_by("person_id", "ip").agg(kinds=ON_A_PHONE.n_unique())
    people = addresses.group_by("person_id").agg(pl.len(), shared=(pl.col("kinds") > 1).sum())
    heavy = people.filter(pl.col("len") >= 24)
    assert 0.03 < len(heavy) / PEOPLE < 0.06
    assert heavy["shared"].median() >= 5
    assert people["len"].median() == 1


def test_a_trip_takes_several_devices_to_another_citys_hotels_carriers_and_positions():
    site = replace(SECLUDED, travellers=1, visits_a_day=3, computers=1, positions="gps", located=1, abroad=1)
    # Most of a traveller's visits are made at home, and cities lie far apart.
    clicks = owned(site).with_columns(away=(pl.col("lon") - pl.col("lon").median().over("person_id")).abs() > 1)
    trips = clicks.filter("away").group_by("person_id").agg(pl.col("ip").n_unique(), kinds=ON_A_PHONE.n_unique())
    assert len(trips) > 0.8 * PEOPLE
    assert (trips["kinds"] > 1).mean() > 0.3
    assert trips["ip"].median() >= 2
    assert (clicks.group_by("person_id", "ip").agg(pl.col("away").n_unique())["away"] > 1).mean() < 0.02


@pytest.mark.parametrize("share", [0.05, 0.5])
def test_a_sparse_relay_puts_two_or_three_strangers_on_an_address_however_many_use_it(share):
    clicks = owned(replace(SECLUDED, sparse_relay=share))
    users = crowds(clicks.filter(pl.col("ip").n_unique().over("person_id") > 1), "ip")
    assert len(users) > share * PEOPLE
    assert 2 <= users.mean() <= 3
    assert users.max() <= 12


def test_a_kiosk_is_one_machine_and_address_with_a_cookie_a_visit_and_many_accounts():
    clicks = owned(replace(SECLUDED, kiosk_users=0.2, release_every_days=10_000))
    at_kiosks = clicks.filter(PERSONS.over("ip") >= 10, TIME.dt.day() < 13)  # before the one release
    kiosks = at_kiosks.group_by("ip").agg(pl.col("user_agent", "user_id").drop_nulls().n_unique())
    assert len(kiosks) >= 5
    assert kiosks["user_agent"].max() == 1
    assert kiosks["user_id"].median() >= 2
    lives = at_kiosks.group_by("visitor_id").agg(life=TIME.max() - TIME.min())["life"]
    assert lives.dt.total_minutes().max() < 120


@pytest.mark.parametrize(("addresses", "fewest", "most"), [(3, 3, 3), (1_000_000, 10_000, 20_000)])
def test_a_bot_takes_a_cookie_a_hit_with_an_ordinary_agent_and_has_no_owner(addresses, fewest, most):
    site = replace(SECLUDED, crawler_clicks=0, resent=0, bot_clicks=0.2, bot_addresses=addresses)
    clicks = labelled(site)
    bots, human = clicks.filter(pl.col("person_id").is_null()), clicks.drop_nulls("person_id")
    assert len(bots) == bots["visitor_id"].n_unique() == round(0.2 * len(human))
    assert fewest <= bots["ip"].n_unique() <= most
    assert set(bots["user_agent"]) <= set(human["user_agent"])
    assert bots["user_id"].is_null().all()
    assert not any(named.bot_clicks for named in SITES.values())


def test_an_intranet_has_short_sessions_rare_agents_and_a_point_a_region():
    site = SITES["intranet"]
    clicks = owned(site)
    sessions = clicks.group_by("visitor_id").agg(pl.len(), life=TIME.max() - TIME.min())
    assert sessions["len"].median() <= 2
    assert sessions["life"].dt.total_minutes().max() < 120
    users = crowds(clicks, "user_agent")
    assert (users <= 3).sum() > 0.5 * len(users) > 100
    assert len(users) > 2 * len(crowds(owned(replace(site, detailed_agents=False)), "user_agent"))
    assert len(crowds(clicks, "lat", "lon")) <= site.cities + len(COUNTRIES)
    assert clicks["ip"].is_null().all()
    assert 0.15 < clicks.select((pl.col("user_agent").is_null() & pl.col("lat").is_null()).mean()).item() < 0.25


def test_an_ipv6_device_rotates_its_low_half(shop):
    clicks = shop.filter(pl.col("ip").str.contains(":")).with_columns(net=pl.col("ip").str.extract(r"^((?:\w+:){4})"))
    assert clicks.group_by("visitor_id", "net").agg(pl.col("ip").n_unique())["ip"].max() >= 7


def test_many_people_send_one_agent_and_agents_update(shop):
    versions = shop.group_by("visitor_id").agg(pl.col("user_agent").n_unique())["user_agent"]
    assert crowds(shop, "user_agent").max() > 0.15 * PEOPLE
    assert (versions == 2).sum() > 50


def test_many_cookies_last_one_visit_and_more_do_on_a_news_site(shop):
    def brief(clicks):
        lives = clicks.drop_nulls("person_id").group_by("visitor_id").agg(life=TIME.max() - TIME.min())
        return (lives["life"].dt.total_minutes() < 30).mean()

    assert 0.3 < brief(shop) < brief(labelled(SITES["news"])) < 0.9


def test_a_family_computer_sees_two_accounts_and_has_no_owner():
    families = labelled(Site(housemates=0.5, family_computers=0.4, accounts=0.8))
    accounts = families.filter(~pl.col("user_id").is_in(PLACEHOLDERS))
    shared = accounts.filter(pl.col("user_id").n_unique().over("visitor_id") > 1)
    assert shared["visitor_id"].n_unique() > 20
    assert shared["person_id"].is_null().all()


def test_busy_cookies_log_in_more_and_start_anonymous(shop):
    cookies = (
        shop.drop_nulls("person_id")
        .group_by("visitor_id")
        .agg(pl.len(), pl.col("logged_in").first(), anonymous=pl.col("user_id").sort_by("timestamp").first().is_null())
    )
    assert cookies.filter(pl.col("len") > 20)["logged_in"].mean() > 2 * cookies.filter(len=1)["logged_in"].mean()
    assert cookies.filter(logged_in=1)["anonymous"].mean() > 0.5


def test_geoip_points_are_crowded_and_gps_points_are_not(shop):
    assert crowds(shop, "lat", "lon").max() > 200
    assert set(shop.select("lat", "lon").rows()) & {tuple(point) for point in COUNTRIES[:, 2].tolist()}
    assert crowds(owned(SITES["app"]), "lat", "lon").max() <= 3


@pytest.mark.parametrize(("rate", "same_person"), [("revisits", True), ("habits", True), ("sent_links", False)])
def test_rare_items_recur_within_a_person_and_between_housemates(rate, same_person):
    def recurring(site):
        items = owned(site).filter(pl.col("url").str.contains(r"/p\d{5,}$")).group_by("url", "ip")
        items = items.agg(PERSONS, pl.col("visitor_id").n_unique()).filter(pl.col("visitor_id") > 1)
        return ((items["person_id"] == 1) == same_person).sum()

    homes = replace(SECLUDED, housemates=0.4, items=1_000_000)
    quiet = replace(homes, revisits=0, habits=0, sent_links=0, local_items=0, trending=0)
    assert recurring(replace(quiet, **{rate: 0.3})) > 2 * recurring(quiet) + 20


def test_offices_keep_working_hours():
    clicks = owned(replace(SITES["offices"], cities=1))
    by_hour = clicks.group_by(TIME.dt.hour()).len()["len"]
    by_weekday = clicks.group_by(TIME.dt.weekday()).len()["len"]
    assert by_hour.max() > 10 * by_hour.min()
    assert by_weekday.max() > 2 * by_weekday.min()


def test_a_crawler_takes_a_cookie_a_hit_and_has_no_owner(shop):
    crawled = shop.filter(pl.col("user_agent").str.contains("(?i)bot|headless")).unique("event_id")
    assert len(crawled) == crawled["visitor_id"].n_unique() > 500
    assert crawled["person_id"].is_null().all()


def test_clicks_arrive_late_and_twice(shop):
    late = shop.select(TIME.cum_max() - TIME > pl.duration(hours=1)).to_series()
    assert 0.001 < late.mean() < 0.03
    assert shop["event_id"].n_unique() == shop.n_unique() < len(shop) - 100


def test_some_logins_are_placeholders_and_some_consents_refused(shop):
    assert shop.filter(pl.col("user_id").is_in(PLACEHOLDERS))["person_id"].n_unique() > 5
    assert set(shop["consent"]) == {True, False, None}
