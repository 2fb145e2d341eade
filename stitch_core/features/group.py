"""The features that a pair of groups has beyond its profiles: where it stands among each side's other links."""

import numpy as np

from stitch_core.base.compiling import lean
from stitch_core.base.types import Array
from stitch_core.clicks.batch import Device
from stitch_core.features.pair import FEATURES, both
from stitch_core.state.lists import ListView

SCORE_SCALE = 10_000  # scores between layers are whole numbers, so that their sums do not depend on order
# Between two groups: the best and the sum of the scores that the layer below gave, and how many it gave.
LINK = [("best", "i4"), ("total", "i4"), ("count", "i4")]
# By kind of device: when the group's visitors on it were first and last seen, in half hours, or NEVER and -NEVER.
GROUP = np.dtype([("visitors", "i4"), ("parts", "i4"), ("first", "i4", len(Device)), ("last", "i4", len(Device))])
NEVER = 1 << 28
_LONGEST_GAP = 1000
_PHONES = (Device.IPHONE.value, Device.ANDROID_PHONE.value)
_COMPUTERS = (Device.WINDOWS.value, Device.MAC.value)

_EACH_SIDE = ("visitors", "rival", "rank", "others", "portion")
ODDS = ("link_odds", "mean_odds")  # what the layer below thought of the pair, in log-odds
GROUP_FEATURES = [
    *FEATURES,
    *("link", "link_mean", "link_total", "link_cover", "bridge", "bridges"),
    *(f"{name}_{side}" for name in _EACH_SIDE for side in ("low", "high")),
    *("margin_low", "margin_high", "small_rival", "small_others"),
    *ODDS,
    *("device_overlap", "phone_overlap", "computer_overlap", "devices", "new_devices"),
]
_FIRST = len(FEATURES)  # the first column written here


def as_groups(traits: Array) -> Array:
    """Visitors, each as a group of one."""
    groups, own = np.zeros(len(traits), GROUP), (np.arange(len(traits)), traits["device"])
    groups["visitors"], groups["first"], groups["last"] = 1, NEVER, -NEVER
    groups["first"][own], groups["last"][own] = traits["first_half_hour"], traits["last_half_hour"]
    return groups


@lean
def describe_context(
    links: Array, ends: Array, near: ListView, groups: Array, slots: Array, marks: Array, rows: Array
) -> None:
    """Write the rest of GROUP_FEATURES for the links in `slots`. `marks` is scratch space by group, all zero."""
    for number in range(len(slots)):
        slot, row = slots[number], rows[number]
        a, b, link = ends[slot, 0], ends[slot, 1], links[slot]
        of_a = near.heap[near.starts[a] : near.starts[a] + near.sizes[a]]
        of_b = near.heap[near.starts[b] : near.starts[b] + near.sizes[b]]
        for other in of_a:
            marks[ends[other, 0] + ends[other, 1] - a] = links[other].best
        bridge = bridges = 0
        for other in of_b:
            through = min(marks[ends[other, 0] + ends[other, 1] - b], links[other].best)
            bridge, bridges = max(bridge, through), bridges + through
        for other in of_a:
            marks[ends[other, 0] + ends[other, 1] - a] = 0

        parts = groups[a].parts * groups[b].parts
        for at, value in enumerate((link.best * 1.0, link.total / parts, link.total * 1.0, link.count / parts)):
            row[_FIRST + at] = value
        row[_FIRST + 4], row[_FIRST + 5] = bridge, bridges
        a_rival, a_rank, a_others = _standing(links, of_a, slot)
        b_rival, b_rank, b_others = _standing(links, of_b, slot)
        at = both(row, _FIRST + 6, groups[a].visitors, groups[b].visitors)
        at = both(row, at, a_rival, b_rival)
        at = both(row, at, a_rank, b_rank)
        at = both(row, at, a_others, b_others)
        at = both(row, at, link.best / (link.best + a_others), link.best / (link.best + b_others))
        at = both(row, at, link.best - a_rival, link.best - b_rival)
        a_is_smaller = (groups[a].visitors, a_rival, a_others) < (groups[b].visitors, b_rival, b_others)
        row[at], row[at + 1] = (a_rival, a_others) if a_is_smaller else (b_rival, b_others)
        row[at + 2], row[at + 3] = _log_odds(link.best), _log_odds(link.total / parts)
        _compare_devices(groups[a], groups[b], row[at + 4 :])


@lean
def _compare_devices(a: np.record, b: np.record, row: Array) -> None:
    """A cookie follows another on one device, but two phones in use at once are most often two people's."""
    row[0] = row[1] = row[2] = -NEVER
    either = ours = theirs = 0
    for kind in range(len(a.first)):
        row[0] = max(row[0], _overlap(a, kind, b, kind))
        ours, theirs = ours + (a.first[kind] < NEVER), theirs + (b.first[kind] < NEVER)
        either += min(a.first[kind], b.first[kind]) < NEVER
    for column, kinds in ((1, _PHONES), (2, _COMPUTERS)):
        for kind in kinds:
            for other in kinds:
                row[column] = max(row[column], _overlap(a, kind, b, other))
    for column in range(3):
        row[column] = max(row[column], -_LONGEST_GAP)
    row[3], row[4] = either, either - max(ours, theirs)


@lean
def _overlap(a: np.record, kind: int, b: np.record, other: int) -> int:
    return min(a.last[kind], b.last[other]) - max(a.first[kind], b.first[other])  # type: ignore[no-any-return]


@lean
def _log_odds(score: float) -> float:
    return np.log((score + 1) / (SCORE_SCALE + 1 - score))  # type: ignore[no-any-return]


@lean
def _standing(links: Array, own: Array, slot: int) -> tuple[int, int, int]:
    """Among a group's other links: the best, how many beat this one, and their sum."""
    rival = rank = others = 0
    for other in own:
        if other != slot:
            best = links[other].best
            rival, rank, others = max(rival, best), rank + (best > links[slot].best), others + best
    return rival, rank, others
