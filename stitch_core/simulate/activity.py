"""Simulated clicks in little memory: what a visit's clicks have in common is held once."""

from dataclasses import dataclass

import polars as pl

from stitch_core.base.types import Indices


@dataclass(frozen=True)
class Activity:
    visits: pl.DataFrame  # visitor_id, ip, user_agent, lat and lon; for people also consent and whose visit it is
    clicks: pl.DataFrame  # `visit`, which is a row of `visits`, with day, arrival_day and url; for people, logged_in

    def __len__(self) -> int:
        return len(self.clicks)

    def rows(self, clicks: Indices) -> pl.DataFrame:
        """These clicks, each with its visit's fields."""
        chosen = self.clicks[clicks]
        return chosen.hstack(self.visits[chosen["visit"]])


def joined(*parts: Activity) -> Activity:
    """One part's clicks after another's. A field that a part lacks is null."""
    clicks, visits_before = [], 0
    for part in parts:
        clicks.append(part.clicks.with_columns(pl.col("visit") + visits_before))
        visits_before += len(part.visits)
    return Activity(pl.concat([part.visits for part in parts], how="diagonal"), pl.concat(clicks, how="diagonal"))
