"""The paper's data: two weeks of clicks by accounts with 2 to 20 cookies."""

from typing import NamedTuple

import numpy as np

from stitch_core.base.arrays import mix_columns
from stitch_core.base.types import Mask, Rows
from stitch_core.clicks.consent import may_infer
from stitch_core.errors import StitchError
from stitch_core.graph import GraphStage
from stitch_core.graph.people import People
from stitch_core.model.model import LOGINS_ONLY
from stitch_core.profile import ProfileStage
from stitch_core.replay.pipeline import Log
from stitch_core.settings import Settings
from stitch_core.state.index import ABSENT
from stitch_core.window.clock import census

DAYS = 14
FEWEST_COOKIES, MOST_COOKIES = 2, 20


class Sample(NamedTuple):
    clicks: Rows  # CLICK rows, each with its owner's `account`, even if it came before the login
    shared: Mask  # by click, whether its cookie has several accounts


def sample_of(log: Log, settings: Settings, today: int) -> Sample:
    """The sample from the two weeks with the most logged-in clicks.

    Crawlers, placeholder ids and visitors who refused consent are left out.
    """
    profile, graph = ProfileStage(settings), GraphStage(LOGINS_ONLY, settings, epoch="")
    days, logins = np.array(log.days, np.int64), np.zeros(len(log.days) + 1, np.int64)
    for number, day in enumerate(log.days, 1):
        for clicks in log.batches(day):
            graph.step(profile.absorb([census(clicks, today), clicks]))
            logins[number] += np.count_nonzero(clicks.rows["account"])
    if not logins.any():
        raise StitchError("the log has no logins, and they are the only labels. Give a log in which user_id is set.")
    ends, totals = np.searchsorted(days, days + DAYS), logins.cumsum()
    start = int(np.argmax(totals[ends] - totals[:-1]))
    batches = (clicks.rows for day in log.days[start : ends[start]] for clicks in log.batches(day))
    parts = [_owned(rows, graph.people, settings) for rows in batches]
    rows, shared = map(np.concatenate, zip(*parts, strict=True))
    kept = np.unique(rows["fingerprint"], return_index=True)[1]
    kept = kept[_has_several_cookies(rows[kept])]
    if not len(kept):
        raise StitchError(
            f"no account logged in on {FEWEST_COOKIES} to {MOST_COOKIES} visitors within {DAYS} days, so there is "
            "nothing to measure. Give a log with more logins."
        )
    return Sample(rows[kept], shared[kept])


def _owned(rows: Rows, people: People, settings: Settings) -> Sample:
    """The clicks whose owner is known and has consented, with `account` set to that owner's."""
    slots = people.visitors.find(rows["visitor"])
    rows, visitors = rows[slots != ABSENT], people.visitors.rows.take(slots[slots != ABSENT])
    # On a shared device, only the login on a click itself shows whose click it is.
    accounts = people.accounts.slots()
    accounts = accounts[~people.accounts.rows["placeholder"][accounts]]
    named = np.isin(rows["account"], people.accounts.keys[accounts]) & visitors["shared"]
    rows["account"] = np.where(named, rows["account"], visitors["account"])
    consented = may_infer(visitors, settings.assume_consent) & (rows["time_us"] > visitors["refused_us"])
    kept = consented & (rows["account"] != 0)
    return Sample(rows[kept], visitors["shared"][kept])


def _has_several_cookies(rows: Rows) -> Mask:
    owners = np.unique(rows["account"], return_inverse=True)[1]
    cookies = np.bincount(owners[np.unique(mix_columns(rows["account"], rows["visitor"]), return_index=True)[1]])
    return (cookies[owners] >= FEWEST_COOKIES) & (cookies[owners] <= MOST_COOKIES)
