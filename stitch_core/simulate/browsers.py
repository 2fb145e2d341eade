"""Devices, and the browsers on them. A browser is one cookie jar."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from stitch_core.base.types import Floats, Indices, Integers, Mask
from stitch_core.simulate.agents import AgentFamily
from stitch_core.simulate.dice import Dice, by_weight
from stitch_core.simulate.people import NO_KIOSK, NO_OFFICE, SimulatedPeople
from stitch_core.simulate.site import Site


class DeviceKind(IntEnum):
    PHONE = 0
    TABLET = 1
    COMPUTER = 2
    WORK_COMPUTER = 3
    FAMILY_COMPUTER = 4
    KIOSK = 5


class BrowserRole(IntEnum):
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
    {AgentFamily.IPHONE_SAFARI: 84, AgentFamily.IPHONE_CHROME: 16},
    {AgentFamily.ANDROID_CHROME: 83, AgentFamily.ANDROID_SAMSUNG: 14, AgentFamily.ANDROID_FIREFOX: 3},
)
TABLET_AGENTS = (
    {AgentFamily.MAC_SAFARI: 70, AgentFamily.IPAD_SAFARI: 30},
    {AgentFamily.TABLET_CHROME: 1},
)  # iPads pose as Macs
COMPUTER_AGENTS = (
    {AgentFamily.MAC_SAFARI: 45, AgentFamily.MAC_CHROME: 50, AgentFamily.MAC_FIREFOX: 5},
    {
        AgentFamily.WINDOWS_CHROME: 67,
        AgentFamily.WINDOWS_EDGE: 19,
        AgentFamily.WINDOWS_FIREFOX: 9,
        AgentFamily.LINUX_CHROME: 5,
    },
)
MANAGED_AGENTS = ({AgentFamily.MAC_CHROME: 1}, {AgentFamily.WINDOWS_CHROME: 55, AgentFamily.WINDOWS_EDGE: 45})
IN_APP_AGENTS = ({AgentFamily.IPHONE_INSTAGRAM: 55, AgentFamily.IPHONE_FACEBOOK: 45}, {AgentFamily.ANDROID_WEBVIEW: 1})
NATIVE_AGENTS = ({AgentFamily.IOS_APP: 1}, {AgentFamily.ANDROID_APP: 1})


@dataclass(frozen=True)
class Browsers:
    """One row for each browser that a person uses, by person. A shared machine has a row for each of its users."""

    person: Indices
    jar: Integers  # the cookie jar's id, equal in the rows of all who share the browser
    device: Integers
    kind: Integers  # a `DeviceKind`
    agent: Integers  # an `AgentFamily`
    updater: Integers  # browsers with the same value update together, as an office's do
    weight: Floats  # how often the person uses it, relative to their other browsers


def draw_browsers(site: Site, people: SimulatedPeople, dice: Dice) -> Browsers:
    person, kind, role = _installed(site, people, dice)
    owner = np.select(
        [kind == DeviceKind.FAMILY_COMPUTER, kind == DeviceKind.KIOSK],
        [people.household[person], people.kiosk[person]],
        person,
    )
    device = owner * len(DeviceKind) + kind
    jar = device * len(BrowserRole) + role
    managed = (kind == DeviceKind.WORK_COMPUTER) & (role == BrowserRole.MAIN)
    buyer = np.where(kind == DeviceKind.WORK_COMPUTER, -1 - people.office[person], device)
    apple = np.select(
        [kind <= DeviceKind.TABLET, kind == DeviceKind.COMPUTER, kind == DeviceKind.WORK_COMPUTER],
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


def _installed(site: Site, people: SimulatedPeople, dice: Dice) -> tuple[Indices, Integers, Integers]:
    """The person, kind of device and role of every browser."""
    shares = [site.phones, site.tablets, site.computers, site.work_computers, 0, 0]
    units = dice.rng.random((len(people), len(DeviceKind)))
    owns = units < shares
    owns[:, DeviceKind.PHONE] |= people.is_heavy
    owns[:, DeviceKind.COMPUTER] |= people.is_heavy & (units[:, DeviceKind.COMPUTER] < HEAVY_USERS_WITH_A_COMPUTER)
    owns[:, DeviceKind.WORK_COMPUTER] &= people.office != NO_OFFICE
    in_family = np.bincount(people.household)[people.household] > 1
    owns[:, DeviceKind.FAMILY_COMPUTER] = in_family & (dice.unit("family", people.household) < site.family_computers)
    owns[:, DeviceKind.COMPUTER] &= ~owns[:, DeviceKind.FAMILY_COMPUTER]
    owns[:, DeviceKind.PHONE] |= ~owns.any(axis=1)
    installed = np.zeros((*owns.shape, len(BrowserRole)), np.bool_)
    installed[:, :, BrowserRole.MAIN] = owns
    installed[:, :, BrowserRole.SECOND] = owns & (dice.rng.random(owns.shape) < site.second_browsers)
    installed[:, DeviceKind.PHONE, BrowserRole.IN_APP] = owns[:, DeviceKind.PHONE] & dice.chance(
        site.in_app_browsers, len(people)
    )
    installed[:, DeviceKind.KIOSK, BrowserRole.MAIN] = people.kiosk != NO_KIOSK
    person, kind, role = np.nonzero(installed)
    return person, kind, role


def _agents(site: Site, kind: Integers, role: Integers, apple: Mask, units: Floats) -> Integers:
    """The `AgentFamily` of each browser, from draws in [0, 1). Where several rules apply, the last one wins."""
    rules = [
        (kind == DeviceKind.PHONE, PHONE_AGENTS),
        (kind == DeviceKind.TABLET, TABLET_AGENTS),
        (kind >= DeviceKind.COMPUTER, COMPUTER_AGENTS),
        ((kind == DeviceKind.WORK_COMPUTER) & (role == BrowserRole.MAIN), MANAGED_AGENTS),
        (role == BrowserRole.IN_APP, IN_APP_AGENTS),
        ((kind <= DeviceKind.TABLET) & (role == BrowserRole.MAIN) & site.native_app, NATIVE_AGENTS),
    ]
    agent = np.zeros(len(kind), np.int64)
    for applies, (on_apple, on_others) in rules:
        for rows, shares in ((applies & apple, on_apple), (applies & ~apple, on_others)):
            agent[rows] = np.array(list(shares))[by_weight(units[rows], list(shares.values()))]
    return agent
