"""Blocking: the pairs that uncrowded tokens propose.

A shared token whose crowd is within its kind's cap proposes a pair. A token up to `reach` times as crowded counts for
cap / crowd of that, so that several together propose a pair. A model can also pair each visitor with its nearest
neighbours.
"""

from collections.abc import Iterator

import numpy as np

from stitch_core.base.arrays import Ragged
from stitch_core.base.compiling import compiled, lean
from stitch_core.base.types import Counts, Floats, Rows, Slots
from stitch_core.features.population import COUNT_STEPS
from stitch_core.features.tokens import Kind
from stitch_core.match.neighbours import Neighbours
from stitch_core.match.profile_index import ProfileIndex
from stitch_core.state.lists import ListView

_PAIRS_A_BLOCK = 1 << 16
_ENOUGH = 1 << 10  # the votes that propose a pair
_DONE = 1 << 30


class Blocker:
    """Proposes pairs by voting.

    Each token of a visitor gives votes to the other visitors that have it, and those with _ENOUGH votes are proposed. A
    visitor whose pairs have been listed is marked _DONE, so that no pair is proposed from both sides.
    """

    def __init__(self, profile_index: ProfileIndex, caps: dict[str, int], reach: int, neighbours: Neighbours) -> None:
        self._profile_index, self._reach, self._neighbours = profile_index, reach, neighbours
        self._caps = np.array([caps.get(kind.name.lower(), 0) for kind in Kind], np.float32)
        self._most_crowd = int(reach * self._caps.max())
        profile_index.members(self._most_crowd)  # asked for now, so that such crowds are listed as they grow

    def candidates(self, slots: Slots) -> Iterator[tuple[Slots, Slots]]:
        """Yield, in blocks, the two sides of each proposed pair that has a visitor in `slots`. Each pair comes once."""
        # The longer profile of a pair comes first, because `describe` reads all terms of the second for every pair.
        order = np.argsort(-self._profile_index.profiles.rows["terms"][slots].astype(np.int64))
        return ((first, second) for _, first, second in self.blocks(slots[order]))

    def blocks(self, slots: Slots) -> Iterator[tuple[Slots, Slots, Slots]]:
        """Yield runs of `slots`, each with the two sides of its pairs. The first side is the earlier in `slots`."""
        index, neighbours = self._profile_index, self._neighbours.views()
        keys, members = index.site().keys, index.members(self._most_crowd)
        votes = np.zeros(index.profiles.span, np.int32)
        for piece in index.profiles.pieces(slots):
            terms, done = index.profiles.terms(piece), 0
            while (start := done) < len(piece):
                first, second, done = _propose(
                    terms, keys, members, neighbours, self._caps, self._reach, piece, start, votes
                )
                yield piece[start:done], first, second


@compiled
def _propose(
    terms: Ragged,
    keys: Rows,
    members: ListView,
    neighbours: tuple[ListView, ListView],
    caps: Floats,
    reach: int,
    slots: Slots,
    done: int,
    votes: Counts,
) -> tuple[Slots, Slots, int]:
    """Propose the pairs of `slots[done:]` until a block is full. Returns their two sides, and the new `done`.

    `terms` are those of `slots`, and `votes` is by profile.
    """
    first, second, count = np.empty(_PAIRS_A_BLOCK, np.int64), np.empty(_PAIRS_A_BLOCK, np.int64), 0
    while done < len(slots) and count < _PAIRS_A_BLOCK // 2:
        a, met = slots[done], count
        votes[a] = _DONE
        for term in terms.items[terms.bounds[done] : terms.bounds[done + 1]]:
            cap, crowd = caps[keys[term.key].kind], COUNT_STEPS[keys[term.key].crowd_step]
            if not 1 < crowd <= reach * cap:
                continue
            if met + members.sizes[term.key] >= len(first):
                first, second = _with_room(first, second, met + members.sizes[term.key])
            start = members.starts[term.key]
            vote = int(np.ceil(_ENOUGH * min(cap / crowd, 1)))
            met = _vote(members.heap[start : start + members.sizes[term.key]], vote, votes, second, met)
        for lists in neighbours:
            if a >= len(lists.sizes):
                continue
            listed = lists.heap[lists.starts[a] : lists.starts[a] + lists.sizes[a]]
            if len(listed):
                first, second = _with_room(first, second, met + len(listed))
                met = _vote(listed, _ENOUGH, votes, second, met)
        for b in second[count:met]:
            first[count], second[count] = a, b
            count += votes[b] >= _ENOUGH
            votes[b] = 0
        done += 1
    return first[:count], second[:count], done


@compiled
def _with_room(first: Slots, second: Slots, size: int) -> tuple[Slots, Slots]:
    while size >= len(first):
        first, second = np.concatenate((first, first)), np.concatenate((second, second))
    return first, second


@lean
def _vote(members: Slots, vote: int, votes: Counts, met: Slots, count: int) -> int:
    """Give `vote` to each member that is not done, and append to `met[:count]` those that had no votes yet.

    Returns the new count. The loop has no branch for the processor to mispredict.
    """
    for member in members:
        before = votes[member]
        met[count] = member
        count += before == 0
        votes[member] = min(before + vote, _DONE)
    return count
