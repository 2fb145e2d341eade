"""User agents in the style of early 2026, and their updates. On most sites, many people send the same one."""

from enum import IntEnum, auto

import numpy as np
import polars as pl

from stitch_core.base.types import Floats, Integers
from stitch_core.simulate.dice import Dice, zipf
from stitch_core.simulate.site import Site


class AgentFamily(IntEnum):
    IPHONE_SAFARI = auto()
    IPHONE_CHROME = auto()
    IPHONE_INSTAGRAM = auto()
    IPHONE_FACEBOOK = auto()
    IPAD_SAFARI = auto()
    IOS_APP = auto()
    MAC_SAFARI = auto()
    MAC_CHROME = auto()
    MAC_FIREFOX = auto()
    ANDROID_CHROME = auto()
    ANDROID_SAMSUNG = auto()
    ANDROID_FIREFOX = auto()
    ANDROID_WEBVIEW = auto()
    ANDROID_APP = auto()
    TABLET_CHROME = auto()
    WINDOWS_CHROME = auto()
    WINDOWS_EDGE = auto()
    WINDOWS_FIREFOX = auto()
    LINUX_CHROME = auto()


SAFARIS = (AgentFamily.IPHONE_SAFARI, AgentFamily.IPAD_SAFARI, AgentFamily.MAC_SAFARI)

_WEBKIT = "AppleWebKit/605.1.15 (KHTML, like Gecko)"
_BLINK = "AppleWebKit/537.36 (KHTML, like Gecko)"
_CHROME = "Chrome/{chrome}.0.0.0"
_GECKO = "rv:{firefox}.0) Gecko/20100101 Firefox/{firefox}.0"
_IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS {ios} like Mac OS X) " + _WEBKIT
_MAC = "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7)"
_ANDROID = "Mozilla/5.0 (Linux; Android 10; K) " + _BLINK
_WINDOWS = f"Mozilla/5.0 (Windows NT 10.0; Win64; x64) {_BLINK} {_CHROME} Safari/537.36"
TEMPLATES = {
    AgentFamily.IPHONE_SAFARI: _IPHONE + " Version/{safari} Mobile/15E148 Safari/604.1",
    AgentFamily.IPHONE_CHROME: _IPHONE + " CriOS/{chrome}.0.{build}.92 Mobile/15E148 Safari/604.1",
    AgentFamily.IPHONE_INSTAGRAM: _IPHONE + " Mobile/15E148 Instagram {app}.0.0 ({iphone}; iOS {ios}; en_US)",
    AgentFamily.IPHONE_FACEBOOK: _IPHONE + " Mobile/15E148 [FBAN/FBIOS;FBAV/{app}.0.0;FBDV/{iphone};FBSN/iOS]",
    AgentFamily.IPAD_SAFARI: "Mozilla/5.0 (iPad; CPU OS {ios} like Mac OS X) "
    + (_WEBKIT + " Version/{safari} Mobile/15E148 Safari/604.1"),
    AgentFamily.IOS_APP: "Example/{app}.0 ({iphone}; iOS {safari}; Scale/3.00)",
    AgentFamily.MAC_SAFARI: f"{_MAC} {_WEBKIT} Version/{{safari}} Safari/605.1.15",
    AgentFamily.MAC_CHROME: f"{_MAC} {_BLINK} {_CHROME} Safari/537.36",
    AgentFamily.MAC_FIREFOX: "Mozilla/5.0 (Macintosh; Intel Mac OS X 10.15; " + _GECKO,
    AgentFamily.ANDROID_CHROME: f"{_ANDROID} {_CHROME} Mobile Safari/537.36",
    AgentFamily.ANDROID_SAMSUNG: _ANDROID + " SamsungBrowser/{samsung}.0 Chrome/136.0.0.0 Mobile Safari/537.36",
    AgentFamily.ANDROID_FIREFOX: (
        "Mozilla/5.0 (Android 15; Mobile; rv:{firefox}.0) Gecko/{firefox}.0 Firefox/{firefox}.0"
    ),
    AgentFamily.ANDROID_WEBVIEW: "Mozilla/5.0 (Linux; Android {android}; wv) "
    + (_BLINK + " Version/4.0 Chrome/{chrome}.0.{build}.92 Mobile Safari/537.36 [FB_IAB/FB4A;FBAV/{app}.0.0;]"),
    AgentFamily.ANDROID_APP: "Example/{app}.0 (Linux; Android {android}) Mobile",
    AgentFamily.TABLET_CHROME: f"{_ANDROID} {_CHROME} Safari/537.36",
    AgentFamily.WINDOWS_CHROME: _WINDOWS,
    AgentFamily.WINDOWS_EDGE: _WINDOWS + " Edg/{chrome}.0.0.0",
    AgentFamily.WINDOWS_FIREFOX: "Mozilla/5.0 (Windows NT 10.0; Win64; x64; " + _GECKO,
    AgentFamily.LINUX_CHROME: f"Mozilla/5.0 (X11; Linux x86_64) {_BLINK} {_CHROME} Safari/537.36",
}
IPHONES = tuple(f"iPhone{model}" for model in ("17,1", "16,2", "15,4", "14,5", "17,3", "15,2", "18,1", "13,2", "12,1"))
ANDROIDS = (
    *(f"16; SM-{model}" for model in ("S928B", "S921B", "S911B", "A556B", "A546B")),
    *(f"16; Pixel {model}" for model in ("9", "8", "7a")),
    *("15; SM-A155F", "15; SM-G991B", "14; moto g54 5G", "15; CPH2581", "13; SM-A127F", "14; 23124RA7EO"),
)
OLDER_SAFARIS = ("26.1", "18.6", "18.6", "18.5", "18.3", "17.6", "17.5", "16.6", "15.6")
FROZEN_IOS = "18_7"  # from Safari 26 on, the agent no longer follows the system's version
# What a detailed agent says in place of each text that browsers have frozen. The first of each is the most common.
SYSTEM_DETAILS = {
    "Android 10; K": tuple(f"Android {android}" for android in ANDROIDS),
    "Mac OS X 10_15_7": tuple(f"Mac OS X {version}" for version in ("26_2", "15_7_3", "26_1", "15_6", "14_8", "13_7")),
    "NT 10.0; Win64; x64": ("NT 10.0; Win64; x64", "NT 10.0; WOW64", "NT 6.1; WOW64", "NT 6.3; Win64; x64"),
    "X11; Linux x86_64": ("X11; Linux x86_64", "X11; Ubuntu; Linux x86_64", "X11; Fedora; Linux x86_64"),
}
PATCHES_A_RELEASE = 4

FIRST_RELEASE_DAY = 8
MEAN_UPDATE_LAG_DAYS = 6.0
LAGGARDS = 0.25
MEAN_LAGGARD_LAG_DAYS = 90.0
MOST_RELEASES_BEHIND = 30


def user_agents(site: Site, agent: Integers, updater: Integers, day: Floats, dice: Dice) -> pl.Series:
    """The user agent of each visit.

    `agent` is an `AgentFamily`, and `day` counts from the start of the traffic. Browsers with the same `updater` take
    each release on the same day.
    """
    mean_lag = np.where(dice.unit("laggard", updater) < LAGGARDS, MEAN_LAGGARD_LAG_DAYS, MEAN_UPDATE_LAG_DAYS)
    lag_days = -mean_lag * np.log1p(-dice.unit("update lag", updater))
    release = (day - lag_days - FIRST_RELEASE_DAY) // site.release_every_days + 1
    release = np.maximum(release, -MOST_RELEASES_BEHIND).astype(np.int64)
    patch = zipf(dice.unit("patch", updater, release), PATCHES_A_RELEASE, 2.0) * site.detailed_agents
    model = zipf(dice.unit("model", updater), len(ANDROIDS), 0.6)
    columns = (agent, release, model, patch)
    _, first, version = np.unique(dice.hash("version", *columns), return_index=True, return_inverse=True)
    texts = [_text(*row, detailed=site.detailed_agents) for row in np.column_stack(columns)[first].tolist()]
    return pl.Series(texts, dtype=pl.String).gather(version)


def _text(agent: int, release: int, model: int, patch: int, *, detailed: bool) -> str:
    """`release` is 0 for what is current on the first day, and negative for what is older."""
    safari = f"26.{2 + release}" if release >= 0 else OLDER_SAFARIS[min(-release, len(OLDER_SAFARIS)) - 1]
    template = TEMPLATES[AgentFamily(agent)]
    if detailed:
        template = template.replace("{chrome}.0.0.0", "{chrome}.0.{build}.{patch}")
        for frozen, details in SYSTEM_DETAILS.items():
            template = template.replace(frozen, details[model * len(details) // len(ANDROIDS)])
    return template.format(
        chrome=143 + release,
        build=7499 + 60 * release,
        patch=170 - 31 * patch,
        firefox=146 + release,
        samsung=29 + release // 6,
        app=410 + release,
        safari=safari,
        ios=FROZEN_IOS if safari.startswith("26") else safari.replace(".", "_"),
        iphone=IPHONES[model % len(IPHONES)],
        android=ANDROIDS[model],
    )
