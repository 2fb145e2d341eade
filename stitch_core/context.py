"""The features that a pair of groups has beyond its profiles: where it stands among each side's other links."""

import numpy as np

from stitch_core.arrays import Array, lean
from stitch_core.features import FEATURES, both
from stitch_core.state.lists import ListView

SCORE_SCALE = 10_000  # scores between layers are whole numbers, so that their sums do not depend on order
# Between two groups: the best and the sum of the scores that the layer below gave, and how many it gave.
LINK = [("best", "i4"), ("total", "i4"), ("count", "i4")]
GROUP = np.dtype([("visitors", "i4"), ("parts", "i4")])

_EACH_SIDE = ("visitors", "rival", "rank", "others", "portion")
ODDS = ("link_odds", "mean_odds")  # what the layer below thought of the pair, in log-odds
GROUP_FEATURES = [
    *FEATURES,
    *("link", "link_mean", "link_total", "link_cover", "bridge", "bridges"),
    *(f"{name}_{side}" for name in _EACH_SIDE for side in ("low", "high")),
    *("margin_low", "margin_high", "small_rival", "small_others"),
    *ODDS,
]
_FIRST = len(FEATURES)  # the first column written here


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
