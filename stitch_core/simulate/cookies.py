"""Which cookie a visit carries, and whether it is logged in."""

import numpy as np

from stitch_core.base.arrays import run_starts
from stitch_core.base.types import Floats, Integers, Mask
from stitch_core.simulate.agents import SAFARIS, AgentFamily
from stitch_core.simulate.browsers import Browsers, DeviceKind
from stitch_core.simulate.dice import Dice
from stitch_core.simulate.people import SimulatedPeople
from stitch_core.simulate.site import Site
from stitch_core.simulate.visits import SimulatedVisits

LONG_COOKIE_LIFE_DAYS = 120.0
LIFE_SPREAD = 4.0  # a browser's own lifetime is up to this many times longer or shorter than the median
SHORT_SAFARI_IDLE_DAYS, SAFARI_IDLE_DAYS = 1.0, 7.0
IN_APP_BROWSERS = (AgentFamily.IPHONE_INSTAGRAM, AgentFamily.IPHONE_FACEBOOK, AgentFamily.ANDROID_WEBVIEW)
IN_APP_CLEARERS = 0.5
PRIVATE_BY_HABIT, PRIVATE_NOW_AND_THEN = 0.7, 0.015


def draw_cookies(site: Site, browsers: Browsers, visits: SimulatedVisits, dice: Dice) -> Integers:
    """A cookie number for each visit. A private window has its own, and leaves the browser's as it was."""
    jar, agent = browsers.jar[visits.browser], browsers.agent[visits.browser]
    habit = np.where(dice.unit("private", jar) < site.private_windows, PRIVATE_BY_HABIT, PRIVATE_NOW_AND_THEN)
    private = dice.chance(habit, len(visits)) & ~np.isin(agent, (AgentFamily.IOS_APP, AgentFamily.ANDROID_APP))
    order = np.lexsort((visits.day, jar, private))
    jar, agent = jar[order], agent[order]
    idle_days = np.diff(visits.day[order], prepend=0.0)
    wiped = private | (browsers.kind[visits.browser] == DeviceKind.KIOSK) | site.session_cookies
    fresh = wiped[order] | (np.diff(jar, prepend=-1) != 0) | _lost(site, jar, agent, idle_days, dice)
    cookie = np.empty(len(visits), np.int64)
    cookie[order] = np.cumsum(fresh) - 1
    return cookie


def _lost(site: Site, jar: Integers, agent: Integers, idle_days: Floats, dice: Dice) -> Mask:
    """Whether each visit's browser has cleared or expired its cookie in the `idle_days` since its last visit."""
    clearers = np.where(np.isin(agent, IN_APP_BROWSERS), max(IN_APP_CLEARERS, site.clearers), site.clearers)
    short_life_days = site.cookie_life_days * LIFE_SPREAD ** (2 * dice.unit("cookie life", jar) - 1)
    life_days = np.where(dice.unit("clearer", jar) < clearers, short_life_days, LONG_COOKIE_LIFE_DAYS)
    limit_days = np.where(dice.unit("short safari", jar) < site.short_safari, SHORT_SAFARI_IDLE_DAYS, SAFARI_IDLE_DAYS)
    return np.asarray(
        (dice.rng.exponential(life_days) < idle_days) | (np.isin(agent, SAFARIS) & (idle_days > limit_days))
    )


def draw_logins(
    site: Site, people: SimulatedPeople, visits: SimulatedVisits, cookie: Integers, dice: Dice
) -> tuple[Mask, Mask]:
    """Which visits sign in, and which are still signed in from an earlier one.

    Every visit is one more chance, so busy cookies log in more often. People differ in how readily they do.
    """
    readiness = 2 * site.sign_ins * dice.unit("readiness", visits.person) * people.has_account[visits.person]
    signs_in = dice.chance(readiness, len(visits))
    order = np.argsort(cookie, kind="stable")
    earlier: Integers = np.cumsum(signs_in[order]) - signs_in[order]
    signed_in = np.empty(len(visits), np.bool_)
    signed_in[order] = earlier > earlier[run_starts(cookie[order], visits.person[order])]
    return signs_in, signed_in & (dice.unit("stays signed in", cookie) < site.stays_signed_in)
