"""The features of a pair of groups, beyond those that `pair.py` takes from their pooled profiles.

A layer (see `match/layer.py`) joins the nodes below it into groups. Those nodes are a group's *parts*, and the scored
pairs between the parts of two groups add up to one *link*. The features here say how strong a link is, how it ranks
among each side's other links, and whether the two sides' devices were in use at the same time.
"""

from enum import IntEnum, auto

import numpy as np

from stitch_core.base.arrays import Ragged
from stitch_core.base.compiling import lean
from stitch_core.base.types import Counts, FeatureRows, Floats, Indices, Integers, Rows, Slots
from stitch_core.clicks.batch import Device
from stitch_core.features.pair import FEATURES, write_low_high

SCORE_SCALE = 10_000  # scores between layers are whole numbers, so that their sums do not depend on order
LEAST_SCORE = SCORE_SCALE // 1000  # a pair below this is ignored by the layer above
# A group's link: the slot of the other group, and the best, the sum and the number of the scores between their parts.
LINK = np.dtype([("other", "i4"), ("best", "i4"), ("total", "i4"), ("count", "i4")])
# A group: how many visitors and parts it has and, by kind of device, the half hours in which it was first and last
# seen on one. For a kind that it never used, those are NEVER and -NEVER.
GROUP = np.dtype([("visitors", "i4"), ("parts", "i4"), ("first", "i4", len(Device)), ("last", "i4", len(Device))])
NEVER = 1 << 28
_LONGEST_GAP = 1000  # in half hours
_PHONES = (Device.IPHONE.value, Device.ANDROID_PHONE.value)
_COMPUTERS = (Device.WINDOWS.value, Device.MAC.value)


class GroupColumn(IntEnum):
    """The features that follow FEATURES in a row of two groups. A link's strength is its best score."""

    LINK = len(FEATURES)  # the link's strength
    LINK_MEAN = auto()  # its mean score over all pairs of parts, where an unscored pair counts as 0
    LINK_TOTAL = auto()  # the sum of its scores
    LINK_COVER = auto()  # the share of the pairs of parts that have a score
    BRIDGE = auto()  # the strongest path through a third group; a path is as strong as its weaker link
    BRIDGES = auto()  # the sum over all such paths
    VISITORS_LOW = auto()  # how many visitors a side has
    VISITORS_HIGH = auto()
    RIVAL_LOW = auto()  # the strength of a side's strongest other link
    RIVAL_HIGH = auto()
    RANK_LOW = auto()  # how many of a side's other links are stronger than this one
    RANK_HIGH = auto()
    OTHERS_LOW = auto()  # the total strength of a side's other links
    OTHERS_HIGH = auto()
    PORTION_LOW = auto()  # this link's share of the total strength of a side's links
    PORTION_HIGH = auto()
    MARGIN_LOW = auto()  # LINK minus a side's RIVAL
    MARGIN_HIGH = auto()
    SMALL_RIVAL = auto()  # RIVAL of the side with fewer visitors
    SMALL_OTHERS = auto()  # OTHERS of that side
    LINK_ODDS = auto()  # LINK as log-odds
    MEAN_ODDS = auto()  # LINK_MEAN as log-odds
    DEVICE_OVERLAP = auto()  # the most half hours for which both used one kind of device; negative for a gap
    PHONE_OVERLAP = auto()  # the same between any two phones
    COMPUTER_OVERLAP = auto()  # the same between any two Windows computers or Macs
    DEVICES = auto()  # how many kinds of device the two have together
    NEW_DEVICES = auto()  # how many kinds the side that has more would gain from the other


GROUP_FEATURES = [*FEATURES, *(column.name.lower() for column in GroupColumn)]
# The features that hold the score of the layer below, in log-odds.
ODDS = (GROUP_FEATURES[GroupColumn.LINK_ODDS], GROUP_FEATURES[GroupColumn.MEAN_ODDS])


def group_rows(visitors: Ragged, parts: Counts) -> Rows:
    """A GROUP row for each group, from the TRAITS of its visitors and its number of parts."""
    groups = np.empty(len(parts), GROUP)
    groups["visitors"], groups["parts"] = visitors.sizes, parts
    _note_devices(visitors, groups)
    return groups


@lean
def _note_devices(visitors: Ragged, groups: Rows) -> None:
    for number in range(len(groups)):
        first, last = groups[number].first, groups[number].last
        for kind in range(len(first)):
            first[kind], last[kind] = NEVER, -NEVER
        for traits in visitors.items[visitors.bounds[number] : visitors.bounds[number + 1]]:
            kind = traits["device"]
            first[kind], last[kind] = min(first[kind], traits.first_half_hour), max(last[kind], traits.last_half_hour)


@lean
def describe_links(
    links: Ragged, slots: Slots, groups: Rows, first: Indices, second: Indices, marks: Integers, rows: FeatureRows
) -> None:
    """Write into `rows` every `GroupColumn` of the links between the groups at positions `first` and `second`.

    `links` has all LINK rows of each group, `slots` its slot and `groups` its GROUP row. `marks` is a scratch array by
    slot, all zero.
    """
    for number in range(len(first)):
        a, b, row, at = first[number], second[number], rows[number], 0
        of_a, of_b = (
            links.items[links.bounds[a] : links.bounds[a + 1]],
            links.items[links.bounds[b] : links.bounds[b + 1]],
        )
        while of_a[at].other != slots[b]:
            at += 1
        link, parts = of_a[at], groups[a].parts * groups[b].parts
        row[GroupColumn.LINK.value] = link.best
        row[GroupColumn.LINK_MEAN.value] = link.total / parts
        row[GroupColumn.LINK_TOTAL.value] = link.total
        row[GroupColumn.LINK_COVER.value] = link.count / parts
        row[GroupColumn.LINK_ODDS.value] = _log_odds(link.best)
        row[GroupColumn.MEAN_ODDS.value] = _log_odds(link.total / parts)

        for other in of_a:
            marks[other.other] = other.best
        bridge = bridges = 0
        for other in of_b:
            through = min(marks[other.other], other.best)
            bridge, bridges = max(bridge, through), bridges + through
        for other in of_a:
            marks[other.other] = 0
        row[GroupColumn.BRIDGE.value], row[GroupColumn.BRIDGES.value] = bridge, bridges

        a_rival, a_rank, a_others = _other_links(of_a, slots[b], link.best)
        b_rival, b_rank, b_others = _other_links(of_b, slots[a], link.best)
        write_low_high(row, GroupColumn.VISITORS_LOW.value, groups[a].visitors, groups[b].visitors)
        write_low_high(row, GroupColumn.RIVAL_LOW.value, a_rival, b_rival)
        write_low_high(row, GroupColumn.RANK_LOW.value, a_rank, b_rank)
        write_low_high(row, GroupColumn.OTHERS_LOW.value, a_others, b_others)
        a_portion, b_portion = link.best / (link.best + a_others), link.best / (link.best + b_others)
        write_low_high(row, GroupColumn.PORTION_LOW.value, a_portion, b_portion)
        write_low_high(row, GroupColumn.MARGIN_LOW.value, link.best - a_rival, link.best - b_rival)
        a_is_smaller = (groups[a].visitors, a_rival, a_others) < (groups[b].visitors, b_rival, b_others)
        row[GroupColumn.SMALL_RIVAL.value] = a_rival if a_is_smaller else b_rival
        row[GroupColumn.SMALL_OTHERS.value] = a_others if a_is_smaller else b_others
        _compare_devices(groups[a], groups[b], row)


@lean
def _compare_devices(a: np.record, b: np.record, row: Floats) -> None:
    """One device's cookies follow each other in time, but two phones in use at once are most often two people's."""
    overlap = -_LONGEST_GAP
    either = a_kinds = b_kinds = 0
    for kind in range(len(a.first)):
        overlap = max(overlap, _overlap(a, kind, b, kind))
        a_kinds, b_kinds = a_kinds + (a.first[kind] < NEVER), b_kinds + (b.first[kind] < NEVER)
        either += min(a.first[kind], b.first[kind]) < NEVER
    row[GroupColumn.DEVICE_OVERLAP.value] = overlap
    row[GroupColumn.PHONE_OVERLAP.value] = _longest_overlap(a, b, _PHONES)
    row[GroupColumn.COMPUTER_OVERLAP.value] = _longest_overlap(a, b, _COMPUTERS)
    row[GroupColumn.DEVICES.value] = either
    row[GroupColumn.NEW_DEVICES.value] = either - max(a_kinds, b_kinds)


@lean
def _longest_overlap(a: np.record, b: np.record, kinds: tuple[int, ...]) -> int:
    overlap = -_LONGEST_GAP
    for a_kind in kinds:
        for b_kind in kinds:
            overlap = max(overlap, _overlap(a, a_kind, b, b_kind))
    return overlap


@lean
def _overlap(a: np.record, a_kind: int, b: np.record, b_kind: int) -> int:
    return min(a.last[a_kind], b.last[b_kind]) - max(a.first[a_kind], b.first[b_kind])  # type: ignore[no-any-return]


@lean
def _log_odds(score: float) -> float:
    return np.log((score + 1) / (SCORE_SCALE + 1 - score))  # type: ignore[no-any-return]


@lean
def _other_links(links: Rows, end: int, strength: int) -> tuple[int, int, int]:
    """Of a group's links other than that to `end`: the greatest strength, how many exceed `strength`, and the total."""
    rival = rank = others = 0
    for link in links:
        if link.other != end:
            rival, rank, others = max(rival, link.best), rank + (link.best > strength), others + link.best
    return rival, rank, others
