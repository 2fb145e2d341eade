"""Blocking: the pairs that uncrowded tokens propose.

A shared token whose crowd is within its kind's cap proposes a pair. A token up to `reach` times as crowded counts for
cap / crowd of that, so that several together propose a pair. A model can also pair each visitor with its nearest
neighbours.
"""

from collections.abc import Iterator

import numpy as np

from stitch_core.base.arrays import grown
from stitch_core.base.compiling import compiled, lean
from stitch_core.base.types import Array
from stitch_core.features.pair import Population
from stitch_core.features.tokens import Kind
from stitch_core.match.neighbours import Neighbours
from stitch_core.match.profile_index import ProfileIndex
from stitch_core.state.lists import ListView

_PAIRS_A_BLOCK = 1 << 16
_ENOUGH = 1 << 10  # the votes that propose a pair
_DONE = 1 << 30


class Blocker:
    def __init__(self, profile_index: ProfileIndex, caps: dict[str, int], reach: int, neighbours: Neighbours) -> None:
        self._profile_index, self._reach, self._neighbours = profile_index, reach, neighbours
        self._caps = np.array([caps.get(kind.name.lower(), 0) for kind in Kind], np.float32)
        self._votes: Array = np.zeros(0, np.int32)  # by profile, all zero between calls

    def candidates(self, slots: Array) -> Iterator[tuple[Array, Array]]:
        """In blocks, each proposed pair that has a visitor among `slots`, once."""
        self._votes = grown(self._votes, self._profile_index.profiles.span)
        people, members, near = (
            self._profile_index.population(),
            self._profile_index.members(),
            self._neighbours.views(),
        )
        # A pair goes to the longer of its profiles, since describing it reads the shorter term by term.
        slots, done = slots[np.argsort(-people.terms.sizes[slots])], 0
        while done < len(slots):
            first, second, done = _propose(people, members, near, self._caps, self._reach, slots, done, self._votes)
            yield first, second


@compiled
def _propose(
    people: Population,
    members: ListView,
    near: tuple[ListView, ListView],
    caps: Array,
    reach: int,
    slots: Array,
    done: int,
    votes: Array,
) -> tuple[Array, Array, int]:
    """The pairs of `slots[done:]` until a block is full, and how many slots are then done."""
    first, second, count = np.empty(_PAIRS_A_BLOCK, np.int64), np.empty(_PAIRS_A_BLOCK, np.int64), 0
    while done < len(slots) and count < _PAIRS_A_BLOCK // 2:
        a, met = slots[done], count
        votes[a] = _DONE
        start = people.terms.starts[a]
        for term in people.terms.heap[start : start + people.terms.sizes[a]]:
            key = people.keys[term.key]
            if not 1 < key.crowd <= reach * caps[key.kind]:
                continue
            if met + members.sizes[term.key] >= len(first):
                first, second = _with_room(first, second, met + members.sizes[term.key])
            start = members.starts[term.key]
            vote = int(np.ceil(_ENOUGH * min(caps[key.kind] / key.crowd, 1)))
            met = _vote(members.heap[start : start + members.sizes[term.key]], vote, votes, second, met)
        for lists in near:
            listed = lists.heap[lists.starts[a] : lists.starts[a] + lists.sizes[a]]
            if len(listed):
                first, second = _with_room(first, second, met + len(listed))
                met = _vote(listed, _ENOUGH, votes, second, met)
        for b in second[count:met]:
            first[count], second[count] = a, b
            count += votes[b] >= _ENOUGH
            votes[b] = 0
        done += 1
    if done == len(slots):
        for a in slots:
            votes[a] = 0
    return first[:count], second[:count], done


@compiled
def _with_room(first: Array, second: Array, size: int) -> tuple[Array, Array]:
    while size >= len(first):
        first, second = np.concatenate((first, first)), np.concatenate((second, second))
    return first, second


@lean
def _vote(members: Array, vote: int, votes: Array, met: Array, count: int) -> int:
    """Add a vote to each member that is not done, and list those that had none. It has no branch to mispredict."""
    for member in members:
        before = votes[member]
        met[count] = member
        count += before == 0
        votes[member] = min(before + vote, _DONE)
    return count
