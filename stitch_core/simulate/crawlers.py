"""Crawlers and bots, which keep no cookie: each hit is a new visitor."""

import numpy as np
import polars as pl

from stitch_core.base.types import Floats, Integers
from stitch_core.simulate.activity import Activity
from stitch_core.simulate.addresses import ipv4_texts
from stitch_core.simulate.dice import Dice
from stitch_core.simulate.geography import COUNTRIES
from stitch_core.simulate.pages import PageKind, Views
from stitch_core.simulate.site import Site
from stitch_core.simulate.urls import url_texts

_CHROME = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) {}/141.0.0.0 Safari/537.36"
AGENT_SHARES = {
    "Mozilla/5.0 (compatible; Googlebot/2.1)": 40,
    "Mozilla/5.0 (compatible; bingbot/2.0)": 22,
    "Mozilla/5.0 (compatible; AhrefsBot/7.0)": 15,
    _CHROME.format("HeadlessChrome"): 13,
    _CHROME.format("Chrome"): 10,  # a scraper in disguise
}
ADDRESSES_A_CRAWLER = 8
MOST_BOT_AGENTS = 1000
DATA_CENTRE = COUNTRIES[0, 2]


def crawler_clicks(site: Site, count: int, days: int, dice: Dice) -> Activity:
    """Hits from a data centre, by crawlers that mostly name themselves in their user agent."""
    crawler = dice.pick(list(AGENT_SHARES.values()), count)
    host = dice.rng.integers(ADDRESSES_A_CRAWLER, size=count)
    agents = pl.Series(list(AGENT_SHARES)).gather(crawler)
    points = np.tile(DATA_CENTRE, (count, 1))
    return _hits(site, "crawler", crawler, host, agents, points, days, dice)


def bot_clicks(site: Site, human: Activity, days: int, dice: Dice) -> Activity:
    """Hits that pose as people: they send agents that the site's visitors send, from where its visitors are."""
    count = round(site.bot_clicks * len(human))
    address = dice.rng.integers(site.bot_addresses, size=count)
    disguise = dice.rng.integers(MOST_BOT_AGENTS ** dice.rng.random(), size=count)
    agents = human.rows(dice.below(len(human), "bot agent", disguise))["user_agent"]
    points = human.rows(dice.below(len(human), "bot position", address)).select("lat", "lon").to_numpy()
    return _hits(site, "bot", address, np.zeros_like(address), agents, points, days, dice)


def _hits(
    site: Site, kind: str, network: Integers, host: Integers, agents: pl.Series, points: Floats, days: int, dice: Dice
) -> Activity:
    """One click, with a new cookie, for each row. `points` are GeoIP's, and kept only on a site that uses it."""
    count = len(network)
    views = Views(np.full(count, PageKind.ITEM), dice.rng.integers(site.items, size=count))
    lat, lon = np.where(site.positions == "geoip", points, np.nan).T
    day = dice.rng.uniform(0, days, count)
    cookie = dice.ids(f"{kind} cookie", np.arange(count))
    ip = ipv4_texts(dice.hash(kind, network), host, dice, masked=site.masks_ip)
    url = url_texts(site, views, np.zeros(count, np.bool_), dice)
    return Activity(
        pl.DataFrame({"visitor_id": cookie, "ip": ip, "user_agent": agents, "lat": lat, "lon": lon}),
        pl.DataFrame({"visit": np.arange(count, dtype=np.uint32), "day": day, "arrival_day": day, "url": url}),
    )
