"""Crawlers, which keep no cookie: each hit is a new visitor."""

import numpy as np
import polars as pl

from stitch_core.simulate.addresses import ipv4_texts
from stitch_core.simulate.dice import Dice
from stitch_core.simulate.geography import COUNTRIES
from stitch_core.simulate.pages import Page, Views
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
DATA_CENTRE = COUNTRIES[0, 2]


def crawler_clicks(site: Site, count: int, days: int, dice: Dice) -> pl.DataFrame:
    rng, hit = dice.rng, np.arange(count)
    crawler = dice.pick(list(AGENT_SHARES.values()), count)
    host = rng.integers(ADDRESSES_A_CRAWLER, size=count)
    views = Views(np.full(count, Page.ITEM), rng.integers(site.items, size=count))
    lat, lon = DATA_CENTRE if site.positions == "geoip" else (np.nan, np.nan)
    day = rng.uniform(0, days, count)
    return pl.DataFrame(
        {
            "day": day,
            "arrival_day": day,
            "visitor_id": dice.ids("crawler cookie", hit),
            "ip": ipv4_texts(dice.hash("crawler", crawler), host, dice, masked=site.masks_ip),
            "user_agent": pl.Series(list(AGENT_SHARES)).gather(crawler),
            "lat": np.full(count, lat),
            "lon": np.full(count, lon),
            "url": url_texts(site, views, np.zeros(count, np.bool_), dice),
        }
    )
