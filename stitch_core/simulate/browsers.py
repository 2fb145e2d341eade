"""Devices, and the browsers on them. A browser is one cookie jar."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from stitch_core.base.types import Array
from stitch_core.simulate.agents import Agent
from stitch_core.simulate.dice import Dice, by_weight
from stitch_core.simulate.people import NO_KIOSK, NO_OFFICE, People
from stitch_core.simulate.site import Site


class Kind(IntEnum):
    PHONE = 0
    TABLET = 1
    COMPUTER = 2
    WORK_COMPUTER = 3
    FAMILY_COMPUTER = 4
    KIOSK = 5


class Role(IntEnum):
    MAIN = 0
    SECOND = 1
    IN_APP = 2


ROLE_WEIGHTS = np.array([1.0, 0.3, 0.35])
USE_SPREAD = 0.7
HEAVY_USERS_WITH_A_COMPUTER = 0.8  # at least
APPLE_OWNERS_WITH_A_MAC = 0.45
OFFICES_WITH_MACS = 0.15
# The shares of agents, on Apple's devices and then on others.
PHONE_AGENTS = (
    {Agent.IPHONE_SAFARI: 84, Agent.IPHONE_CHROME: 16},
    {Agent.ANDROID_CHROME: 83, Agent.ANDROID_SAMSUNG: 14, Agent.ANDROID_FIREFOX: 3},
)
TABLET_AGENTS = ({Agent.MAC_SAFARI: 70, Agent.IPAD_SAFARI: 30}, {Agent.TABLET_CHROME: 1})  # iPads pose as Macs
COMPUTER_AGENTS = (
    {Agent.MAC_SAFARI: 45, Agent.MAC_CHROME: 50, Agent.MAC_FIREFOX: 5},
    {Agent.WINDOWS_CHROME: 67, Agent.WINDOWS_EDGE: 19, Agent.WINDOWS_FIREFOX: 9, Agent.LINUX_CHROME: 5},
)
MANAGED_AGENTS = ({Agent.MAC_CHROME: 1}, {Agent.WINDOWS_CHROME: 55, Agent.WINDOWS_EDGE: 45})
IN_APP_AGENTS = ({Agent.IPHONE_INSTAGRAM: 55, Agent.IPHONE_FACEBOOK: 45}, {Agent.ANDROID_WEBVIEW: 1})
NATIVE_AGENTS = ({Agent.IOS_APP: 1}, {Agent.ANDROID_APP: 1})


@dataclass(frozen=True)
class Browsers:
    """One row for each browser that a person uses, by person. A shared machine has a row for each of its users."""

    person: Array
    jar: Array
    device: Array
    kind: Array
    agent: Array
    updater: Array  # browsers with the same value update together, as an office's do
    weight: Array


def draw_browsers(site: Site, people: People, dice: Dice) -> Browsers:
    person, kind, role = _installed(site, people, dice)
    owner = np.select(
        [kind == Kind.FAMILY_COMPUTER, kind == Kind.KIOSK], [people.household[person], people.kiosk[person]], person
    )
    device = owner * len(Kind) + kind
    jar = device * len(Role) + role
    managed = (kind == Kind.WORK_COMPUTER) & (role == Role.MAIN)
    buyer = np.where(kind == Kind.WORK_COMPUTER, -1 - people.office[person], device)
    apple = np.select(
        [kind <= Kind.TABLET, kind == Kind.COMPUTER, kind == Kind.WORK_COMPUTER],
        [
            people.likes_apple[person],
            people.likes_apple[person] & (dice.unit("mac", device) < APPLE_OWNERS_WITH_A_MAC),
            dice.unit("mac", buyer) < OFFICES_WITH_MACS,
        ],
        dice.unit("mac", device) < site.apple * APPLE_OWNERS_WITH_A_MAC,
    )
    updater = np.where(managed, buyer, device)
    kind_weights = np.array([1.0, 0.4, 0.8, site.work_weight, 0.5, 0.4])
    return Browsers(
        person=person,
        jar=jar,
        device=device,
        kind=kind,
        agent=_agents(site, kind, role, apple, dice.unit("agent", updater, role)),
        updater=updater,
        weight=kind_weights[kind] * ROLE_WEIGHTS[role] * dice.skewed(USE_SPREAD, len(person)),
    )


def _installed(site: Site, people: People, dice: Dice) -> tuple[Array, Array, Array]:
    """The person, kind of device and role of every browser."""
    shares = [site.phones, site.tablets, site.computers, site.work_computers, 0, 0]
    units = dice.rng.random((len(people), len(Kind)))
    owns = units < shares
    owns[:, Kind.PHONE] |= people.is_heavy
    owns[:, Kind.COMPUTER] |= people.is_heavy & (units[:, Kind.COMPUTER] < HEAVY_USERS_WITH_A_COMPUTER)
    owns[:, Kind.WORK_COMPUTER] &= people.office != NO_OFFICE
    in_family = np.bincount(people.household)[people.household] > 1
    owns[:, Kind.FAMILY_COMPUTER] = in_family & (dice.unit("family", people.household) < site.family_computers)
    owns[:, Kind.COMPUTER] &= ~owns[:, Kind.FAMILY_COMPUTER]
    owns[:, Kind.PHONE] |= ~owns.any(axis=1)
    installed = np.zeros((*owns.shape, len(Role)), np.bool_)
    installed[:, :, Role.MAIN] = owns
    installed[:, :, Role.SECOND] = owns & (dice.rng.random(owns.shape) < site.second_browsers)
    installed[:, Kind.PHONE, Role.IN_APP] = owns[:, Kind.PHONE] & dice.chance(site.in_app_browsers, len(people))
    installed[:, Kind.KIOSK, Role.MAIN] = people.kiosk != NO_KIOSK
    person, kind, role = np.nonzero(installed)
    return person, kind, role


def _agents(site: Site, kind: Array, role: Array, apple: Array, units: Array) -> Array:
    rules = [
        (kind == Kind.PHONE, PHONE_AGENTS),
        (kind == Kind.TABLET, TABLET_AGENTS),
        (kind >= Kind.COMPUTER, COMPUTER_AGENTS),
        ((kind == Kind.WORK_COMPUTER) & (role == Role.MAIN), MANAGED_AGENTS),
        (role == Role.IN_APP, IN_APP_AGENTS),
        ((kind <= Kind.TABLET) & (role == Role.MAIN) & site.native_app, NATIVE_AGENTS),
    ]
    agent = np.zeros(len(kind), np.int64)
    for applies, (on_apple, on_others) in rules:
        for rows, shares in ((applies & apple, on_apple), (applies & ~apple, on_others)):
            agent[rows] = np.array(list(shares))[by_weight(units[rows], list(shares.values()))]
    return agent
