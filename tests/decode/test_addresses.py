"""Addresses that are not one client's, and which address of a list is."""

from ipaddress import ip_address, ip_network

import pytest

from stitch_core.decode import Decoder
from stitch_core.decode.fields.geoip import Locator
from stitch_core.decode.fields.published_ranges import CDNS, RELAYS
from stitch_core.settings import InputSettings
from tests.decode.records import ignored, record, row

HOME, VICTIM, EDGE, RELAY = "73.14.201.88", "81.2.69.160", "172.68.23.22", "172.224.224.40"
BY_RELAY, BY_CDN = "relay or VPN", "CDN or proxy"


def decoded(ip, locator=None, **settings):
    return Decoder(InputSettings(**settings), locator).decode([record(ip=ip)])


def address(ip, **settings):
    return decoded(ip, **settings).clicks.rows[0][["ip", "network"]].item()


@pytest.mark.parametrize(
    ("why", "ips"),
    [
        (BY_RELAY, f"{RELAY} 104.28.30.7 146.75.168.9 140.248.20.1 2a02:26f7:f408:5306::1 2a09:bac5:1::2"),
        (BY_CDN, f"{EDGE} 151.101.2.3 130.176.9.9 23.32.1.1 2606:4700::6810:1 2600:9000:2000::1"),
        (BY_CDN, f"{EDGE}:443 ::ffff:{EDGE} 172.68.23.0 172.68.x.x [2400:cb00::1]:80"),
    ],
)
def test_an_address_that_strangers_share_gives_no_ip_network_or_position(why, ips):
    for ip in ips.split():
        assert row(ip=ip, lat=51.51, lon=-0.12)[["ip", "network", "lat", "lon"]].item() == (0, 0, 0, 0), ip
        assert ignored(ip=ip, lat=51.51, lon=-0.12) == {f"ip: {why}": 1, f"position: {why}": 1}
        assert ignored(ip=ip) == {f"ip: {why}": 1}


def test_the_published_ranges_end_where_they_say():
    kinds = {BY_RELAY: RELAYS, BY_CDN: CDNS}
    networks = [(ip_network(text), why) for why, lists in kinds.items() for one in lists for text in one.ranges.split()]
    for network, _ in networks:
        for ip in (network[0] - 1, network[0], network[-1], network[-1] + 1):
            expected = {f"ip: {why}" for other, why in networks if ip_address(ip) in other}
            assert ignored(ip=str(ip)).keys() - {"ip: masked"} == expected, ip


def test_a_shared_address_and_its_position_still_tell_clicks_apart():
    clicks = [row(ip=EDGE, lat=51.51, lon=-0.12), row(ip=RELAY, lat=51.51, lon=-0.12), row(ip=EDGE)]
    # As release 0.1.0 computed them: its workers keep fingerprints, to know a click that is sent again.
    assert [int(click["fingerprint"]) for click in clicks] == [
        6723121956553506449,
        16780162863965882295,
        6798800184462958666,
    ]


def test_a_site_adds_its_own_ranges():
    assert decoded(HOME, relays=("73.14.0.0/16",)).ignored == {f"ip: {BY_RELAY}": 1}
    assert decoded("2605:2700::1", proxies=("2605:2700::/32",)).ignored == {f"ip: {BY_CDN}": 1}
    assert address(VICTIM, relays=("73.14.0.0/16",)) == address(VICTIM) != (0, 0)


@pytest.mark.parametrize(
    "hops",
    [
        f"{VICTIM}, {HOME}",
        f"{VICTIM}, {HOME}, {EDGE}, 10.0.0.7",
        f"{VICTIM},{HOME}:5678, unix:",
        f"{EDGE}, {HOME}",
        f"for={VICTIM}, for={HOME};proto=https",
        f"{VICTIM}, " * 100 + HOME,
    ],
)
def test_a_client_cannot_claim_an_address_by_writing_it_into_the_list(hops):
    assert address(hops) == address(HOME)
    asked = []
    decoded(hops, Locator(asked.append))
    assert asked == [HOME]


def test_the_list_is_trusted_past_a_proxy_and_not_past_a_relay():
    assert address(f"{VICTIM}, {HOME}, 34.120.0.5", proxies=("34.120.0.5/32",)) == address(HOME)
    assert address(f"{VICTIM}, {RELAY}, {EDGE}") == (0, 0)
    assert decoded(f"10.1.1.1, {EDGE}, 10.0.0.7").ignored == {f"ip: {BY_CDN}": 1}


@pytest.mark.parametrize("ip", [EDGE, RELAY])
def test_geoip_gives_no_position_for_a_shared_address(ip):
    locator = Locator(lambda _: (51.51, -0.12))
    assert decoded(ip, locator).clicks.rows["lat"].tolist() == [0]
    assert decoded(HOME, locator).clicks.rows["lat"].tolist() == [515_100]


def test_passing_over_a_public_address_is_counted():
    assert decoded(f"{VICTIM}, {HOME}, {EDGE}").ignored == {"ip: untrusted hops": 1}
    assert decoded(f"10.1.1.1, {HOME}, {HOME}").ignored == {}
