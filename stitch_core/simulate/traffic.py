"""A site's whole log as a collector would receive it, and the truth behind it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import polars as pl

from stitch_core.errors import StitchError
from stitch_core.simulate.addresses import hashed_texts
from stitch_core.simulate.audience import audience_clicks
from stitch_core.simulate.crawlers import bot_clicks, crawler_clicks
from stitch_core.simulate.dice import Dice
from stitch_core.simulate.site import Site

START = datetime(2026, 1, 5, tzinfo=UTC)
FIELDS = ("event_id", "timestamp", "visitor_id", "user_id", "ip", "user_agent", "lat", "lon", "url", "consent")
DAY_MS = 86_400_000
MEAN_TRANSIT_MS, MEAN_RETRY_MS = 400.0, 60_000.0
CLICKS_A_CHUNK = 50_000


@dataclass(frozen=True)
class Traffic:
    clicks: pl.DataFrame  # FIELDS, in order of arrival; null where absent
    truth: pl.DataFrame  # visitor_id, person_id and logged_in (0 or 1), for each cookie that just one person used

    def lines(self) -> bytes:
        """The clicks as JSON lines, with absent fields left out."""
        return b"".join(self.chunks())

    def chunks(self) -> Iterator[bytes]:
        """The same bytes as `lines`, some whole lines at a time."""
        # No simulated text holds a character that JSON escapes.
        members = [
            pl.format(f'"{name}":"{{}}"' if dtype == pl.String else f'"{name}":{{}}', name)
            for name, dtype in self.clicks.schema.items()
        ]
        line = pl.concat_str(pl.lit("{"), pl.concat_str(members, separator=",", ignore_nulls=True), pl.lit("}\n"))
        for chunk in self.clicks.iter_slices(CLICKS_A_CHUNK):
            yield chunk.select(line.str.join("").cast(pl.Binary)).item()


def simulate(site: Site, people: int, days: int, seed: int) -> Traffic:
    """`days` of traffic from START, in which everyone visits at least once. Equal arguments give equal traffic."""
    for name, value, least in (("people", people, 1), ("days", days, 1), ("seed", seed, 0)):
        if value < least:
            raise StitchError(f"{name} is {value}. Set it to {least} or more.")
    dice = Dice(seed)
    human = audience_clicks(site, people, days, dice)
    crawled = crawler_clicks(site, round(site.crawler_clicks * len(human)), days, dice)
    generated = pl.concat([human, crawled, bot_clicks(site, human, days, dice)], how="diagonal")
    clicks = _delivered(site, _obscured(site, generated, dice), dice)
    return Traffic(_as_recorded(site, clicks), _truth(human, dice))


def _obscured(site: Site, clicks: pl.DataFrame, dice: Dice) -> pl.DataFrame:
    """The clicks with their IPs hashed, if the site does that, and some without their agent and position."""
    if site.hashes_ip:
        clicks = clicks.with_columns(ip=hashed_texts(clicks["ip"], dice))
    is_complete = pl.Series(~dice.chance(site.bare_clicks, len(clicks)))
    return clicks.with_columns(pl.when(is_complete).then(pl.col("user_agent", "lat", "lon")))


def _delivered(site: Site, clicks: pl.DataFrame, dice: Dice) -> pl.DataFrame:
    """The clicks in order of arrival, some of them twice."""
    count = len(clicks)
    arrival_ms = clicks["arrival_day"].to_numpy() * DAY_MS + dice.rng.exponential(MEAN_TRANSIT_MS, count)
    resent = np.flatnonzero(dice.chance(site.resent, count))
    retry_ms = arrival_ms[resent] + dice.rng.exponential(MEAN_RETRY_MS, len(resent))
    rows = np.concatenate([np.arange(count), resent])[np.argsort(np.concatenate([arrival_ms, retry_ms]), kind="stable")]
    return clicks.drop("arrival_day", "person", "logged_in")[rows].with_columns(event_id=dice.ids("event", rows))


def _as_recorded(site: Site, clicks: pl.DataFrame) -> pl.DataFrame:
    time_ms = (pl.col("day") * DAY_MS).cast(pl.Int64) + int(START.timestamp() * 1000)
    recorded = {"ip": site.has_ip, "user_agent": site.has_agent, "url": site.has_url}
    return clicks.with_columns(
        pl.col("lat", "lon").fill_nan(None),
        *(pl.lit(None, pl.String).alias(name) for name, present in recorded.items() if not present),
        timestamp=time_ms.cast(pl.Datetime("ms")).dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ"),
    ).select(FIELDS)


def _truth(human: pl.DataFrame, dice: Dice) -> pl.DataFrame:
    """The owner of each cookie that just one person used."""
    cookies = human.group_by("visitor_id").agg(
        pl.col("person").min(), pl.col("logged_in").any().cast(pl.Int8), last_person=pl.col("person").max()
    )
    owned = cookies.filter(pl.col("person") == pl.col("last_person")).sort("visitor_id")
    return owned.select("visitor_id", person_id=dice.ids("person", owned["person"].to_numpy()), logged_in="logged_in")
