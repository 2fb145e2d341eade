"""The way each visit reaches the site, and the address that the site sees."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import polars as pl

from stitch_core.base.types import Floats, Indices, Integers, Keys, Mask
from stitch_core.simulate.addresses import HOSTS_A_BLOCK, ipv4_texts, ipv6_texts
from stitch_core.simulate.agents import SAFARIS
from stitch_core.simulate.browsers import Browsers, DeviceKind
from stitch_core.simulate.dice import Dice, by_weight, zipf
from stitch_core.simulate.geography import Cities
from stitch_core.simulate.people import SimulatedPeople
from stitch_core.simulate.site import Site
from stitch_core.simulate.visits import Place, SimulatedVisits


class Route(IntEnum):
    HOME = 0
    OFFICE = 1
    PUBLIC_WIFI = 2
    CARRIER = 3
    RELAY = 4
    VPN = 5
    SPARSE_RELAY = 6


PROVIDER_SHARES = (45, 30, 18, 7)
FAMILY_PLANS = 0.7
OFFICE_WIFI, VENUE_WIFI, HOTEL_WIFI = 0.45, 0.2, 0.6  # of a phone's visits there
HEAVY_WIFI = 0.8  # at least, of a heavy user's visits by phone anywhere
COMPANY_TUNNELS = 0.4
PROXIED_OFFICES = 0.15
PROXY_ADDRESSES = 6
OFFICE_ADDRESSES = 3
VPN_USE = 0.7
VPN_EXITS = 120
RELAY_ADDRESSES = 25
USERS_A_SPARSE_ADDRESS = 2.3
LONGEST_LEASE_DAYS = 10
HEAVY_LEASE_DAYS = 0.6
HEAVY_SPARE_ADDRESSES = 200.0
SPARE_ADDRESSES = 3.0  # in a dynamic pool, for each line of the site's visitors
CARRIER_LEASE_DAYS = 0.4
IPV4_FALLBACK = 0.1
SUBNETS_A_BLOCK = 2**16


@dataclass(frozen=True)
class Connections:
    """One row a visit. `block` stands for a /24 or /48, and `host` for the address or /64 within it."""

    route: Integers  # a `Route`
    block: Integers
    host: Integers
    is_ipv6: Mask
    city: Indices  # where the network is registered, which need not be where the person is
    district: Indices


def draw_connections(
    site: Site, cities: Cities, people: SimulatedPeople, browsers: Browsers, visits: SimulatedVisits, dice: Dice
) -> Connections:
    route = _routes(site, people, browsers, visits, dice)
    device, office = browsers.device[visits.browser], people.office[visits.person]
    hub, date = cities.hub[visits.city], visits.day.astype(np.int64)
    payer = np.where(dice.unit("plan", visits.person) < FAMILY_PLANS, -1 - people.household[visits.person], device)
    carrier = by_weight(dice.unit("carrier", payer), PROVIDER_SHARES)
    lease = (visits.day / CARRIER_LEASE_DAYS + dice.unit("lease phase", device)).astype(np.int64)
    vpn_exit = zipf(dice.unit("exit", device, date), VPN_EXITS, 0.7)
    home_block, home_host = _home_addresses(site, people, visits, dice)
    office_block, office_host, proxied = _office_addresses(office, people.city[visits.person], cities, dice)
    subscriber = np.where(route == Route.CARRIER, -1 - device, people.line[visits.person])
    is_ipv6 = np.isin(route, (Route.HOME, Route.CARRIER)) & (dice.unit("ipv6", subscriber) < site.ipv6)
    is_ipv6 &= ~dice.chance(IPV4_FALLBACK, len(visits))
    carrier_host = dice.below(np.where(is_ipv6, SUBNETS_A_BLOCK, site.carrier_addresses), "pool", device, lease)
    at_kiosk = visits.place == Place.KIOSK
    public_block = np.where(at_kiosk, dice.hash("kiosk", visits.spot), dice.hash("public", visits.district))
    public_host = dice.below(HOSTS_A_BLOCK, "venue", visits.spot)
    blocks = [home_block, office_block, public_block, dice.hash("carrier", carrier, hub)]
    blocks += [dice.hash("relay", visits.city), dice.hash("vpn", vpn_exit), dice.hash("sparse relay", hub)]
    hosts = [home_host, office_host, public_host, carrier_host, dice.rng.integers(RELAY_ADDRESSES, size=len(visits))]
    hosts += [vpn_exit, _sparse_relay_hosts(route == Route.SPARSE_RELAY, hub, device, date, dice)]
    office_city = np.where(proxied, cities.hub[people.city[visits.person]], people.city[visits.person])
    exit_city = by_weight(dice.unit("exit city", vpn_exit), cities.weight)
    city = np.choose(route, [visits.city, office_city, visits.city, hub, visits.city, exit_city, hub])
    office_district = cities.district(city, dice.unit("district", np.full_like(office, Place.OFFICE), office))
    district = np.where(route == Route.OFFICE, office_district, visits.district)
    return Connections(route, np.choose(route, blocks), np.choose(route, hosts), is_ipv6, city, district)


def _routes(site: Site, people: SimulatedPeople, browsers: Browsers, visits: SimulatedVisits, dice: Dice) -> Integers:
    """The `Route` of each visit. Where several rules apply, the first one wins."""
    count = len(visits)
    kind, device, agent = (column[visits.browser] for column in (browsers.kind, browsers.device, browsers.agent))
    wifi = np.array([site.wifi, OFFICE_WIFI, VENUE_WIFI, HOTEL_WIFI, 1.0])[visits.place]
    wifi = np.where(people.is_heavy[visits.person], np.maximum(wifi, HEAVY_WIFI), wifi)
    # Half the choice is habit: some phones never join a place's network.
    choice = np.where(dice.chance(0.5, count), dice.unit("wifi", device, visits.place), dice.rng.random(count))
    managed = kind == DeviceKind.WORK_COMPUTER
    rules = [
        (kind == DeviceKind.KIOSK, Route.PUBLIC_WIFI),
        (managed & (dice.unit("tunnel", people.office[visits.person]) < COMPANY_TUNNELS), Route.OFFICE),
        (~managed & (dice.unit("vpn user", device) < site.vpn) & dice.chance(VPN_USE, count), Route.VPN),
        (~managed & (dice.unit("sparse relay user", visits.person) < site.sparse_relay), Route.SPARSE_RELAY),
        (np.isin(agent, SAFARIS) & (dice.unit("relay user", visits.person) < site.relay), Route.RELAY),
        ((kind == DeviceKind.PHONE) & (choice >= wifi), Route.CARRIER),
        (visits.place == Place.HOME, Route.HOME),
        (visits.place == Place.OFFICE, Route.OFFICE),
    ]
    return np.select([applies for applies, _ in rules], [route for _, route in rules], Route.PUBLIC_WIFI)


def _home_addresses(site: Site, people: SimulatedPeople, visits: SimulatedVisits, dice: Dice) -> tuple[Keys, Integers]:
    """The block and the host of the visitor's home line at the time of each visit.

    A provider's lines in one district draw on one pool. A dynamic pool rotates, so neighbours swap addresses.
    A heavy user's line reconnects about twice a day, to a pool so large that an address seldom comes up again.
    """
    lines, resident = np.unique(people.line, return_index=True)
    heavy = np.isin(lines, people.line[people.is_heavy])
    dynamic = heavy | (dice.unit("dynamic", lines) < site.dynamic_homes)
    provider = by_weight(dice.unit("isp", lines), PROVIDER_SHARES)
    pool = dice.hash("home", people.district[resident], provider, dynamic, heavy)
    _, member_of, members = np.unique(pool, return_inverse=True, return_counts=True)
    rank = np.argsort(np.argsort(member_of, kind="stable")) - (np.cumsum(members) - members)[member_of]
    size = np.ceil(members[member_of] * np.where(heavy, HEAVY_SPARE_ADDRESSES, SPARE_ADDRESSES)).astype(np.int64)
    lease_days = np.where(heavy, HEAVY_LEASE_DAYS, LONGEST_LEASE_DAYS ** dice.unit("lease", pool))
    line = people.line[visits.person]
    dynamic, pool, rank, size, lease_days = dynamic[line], pool[line], rank[line], size[line], lease_days[line]
    lease = np.where(dynamic, visits.day / lease_days + dice.unit("lease phase", pool), 0).astype(np.int64)
    return pool, (rank + dice.below(size, "rotation", pool, lease)) % size


def _sparse_relay_hosts(relayed: Mask, hub: Indices, device: Integers, date: Integers, dice: Dice) -> Indices:
    """The host that each visit would have on the sparse relay.

    A device takes a new address each day. A hub's pool grows with its use, so no address is ever crowded.
    """
    lease = dice.hash("sparse lease", device, date)
    first_uses = np.unique(lease[relayed], return_index=True)[1]
    leases = np.bincount(hub[relayed][first_uses], minlength=hub.max() + 1)
    return dice.below(np.ceil(leases / USERS_A_SPARSE_ADDRESS)[hub], "sparse address", lease)


def _office_addresses(office: Indices, city: Indices, cities: Cities, dice: Dice) -> tuple[Keys, Integers, Mask]:
    """Block, host, and whether the office goes out through a security proxy that other companies use too."""
    proxied = dice.unit("proxied", office) < PROXIED_OFFICES
    addresses = np.where(proxied, PROXY_ADDRESSES, 1 + zipf(dice.unit("uplinks", office), OFFICE_ADDRESSES, 2.0))
    block = np.where(proxied, dice.hash("proxy", cities.hub[city]), dice.hash("office", office))
    return block, dice.rng.integers(addresses), proxied


def ip_texts(site: Site, connections: Connections, device: Integers, day: Floats, dice: Dice) -> pl.Series:
    """The address of each visit. An IPv6 device takes a new low half every day."""
    texts = ipv4_texts(connections.block, connections.host, dice, masked=site.masks_ip)
    rows = np.flatnonzero(connections.is_ipv6)
    low_half = dice.hash("low half", device[rows], day[rows].astype(np.int64))
    block, host = connections.block[rows], connections.host[rows]
    return texts.scatter(rows, ipv6_texts(block, host, low_half, dice, masked=site.masks_ip))
