"""MAP inference in a hinge-loss Markov random field whose only collective rule is transitivity.

Alone, each pair's truth value has a closed form. A triangle adds the cost t * max(0, x_ab + x_bc - x_ac - 1), squared
or not, and is handled in the dual: its multiplier presses on its three pairs, and coordinate ascent finds the
multipliers. A triangle is grounded only once it is violated.
"""

from typing import NamedTuple

import numpy as np

from stitch_core.arrays import Array, Ragged, bounds_of, compiled, mix_columns
from stitch_core.rules import Hinges, Rules
from stitch_core.state.index import Index

TOLERANCE = 1e-5  # on the optimality conditions of each triangle, in truth value
_MAX_SWEEPS = 20_000
_OVER_RELAXATION = 1.5


class Solution(NamedTuple):
    """The given pairs, in their order, and then the unscored pairs that transitivity reached."""

    first: Array
    second: Array
    truth: Array


class _Nodes(NamedTuple):
    near: Ragged  # each node's pairs, strongest first
    accounts: Array
    peers: Array
    partners: int  # how many of a node's pairs, and of its peers, transitivity passes through


class _Pairs(NamedTuple):
    truth: Array
    pressure: Array  # the signed sum of its triangles' multipliers
    give: Array  # the most that truth moves for a unit of pressure; 0 for a fixed pair


@compiled
def _slope(hinges: Hinges, pair: int, x: float) -> tuple[float, float]:
    """The first and second derivatives of the pair's hinges, just above x."""
    first = second = 0.0
    for rule in range(len(hinges.weights)):
        knee, sign, weight = hinges.knees[pair, rule], hinges.signs[rule], hinges.weights[rule]
        if (x >= knee) == (sign > 0):
            first += 2 * weight * (x - knee) if hinges.squared[rule] else sign * weight
            second += 2 * weight * hinges.squared[rule]
    return first, second


@compiled
def _minimise(hinges: Hinges, pair: int, prior: float, pressure: float) -> float:
    """argmin over [0, 1] of prior * x² + hinges + pressure * x. Between two knees the derivative is a line."""
    low, high = 0.0, 1.0
    for rule in range(len(hinges.weights)):
        knee = hinges.knees[pair, rule]
        if low < knee < high:
            if _slope(hinges, pair, knee)[0] + 2 * prior * knee + pressure >= 0:
                high = knee
            else:
                low = knee
    first, second = _slope(hinges, pair, low)
    return min(max(low - (first + 2 * prior * low + pressure) / (second + 2 * prior), low), high)


@compiled
def unaided_truth(hinges: Hinges, prior: float) -> Array:
    """Each pair's truth value without transitivity."""
    truth = np.empty(len(hinges.knees))
    for pair in range(len(truth)):
        truth[pair] = _minimise(hinges, pair, prior, 0.0)
    return truth


@compiled
def _gives(hinges: Hinges, prior: float) -> Array:
    gives = np.empty(len(hinges.knees))
    for pair in range(len(gives)):
        flattest = _slope(hinges, pair, 0.0)[1]
        for knee in hinges.knees[pair]:
            if knee < 1:
                flattest = min(flattest, _slope(hinges, pair, knee)[1])
        gives[pair] = 1 / (flattest + 2 * prior)
    return gives


def solve(accounts: Array, first: Array, second: Array, hinges: Hinges, rules: Rules) -> Solution:
    """Truth values for distinct pairs of nodes. `accounts` has each node's account, or 0.

    No given pair has accounts on both sides: such a pair is fixed, at 1 within an account and at 0 between two.
    """
    truth = unaided_truth(hinges, rules.prior)
    if not rules.transitivity or not len(first):
        return Solution(first, second, truth)
    # Two more pairs, fixed at 0 and at 1, stand for all those that logins decide.
    scored = len(first)
    pairs = _Pairs(np.append(truth, [0.0, 1.0]), np.zeros(scored + 2), np.append(_gives(hinges, rules.prior), [0, 0]))
    first, second = np.append(first, [0, 0]), np.append(second, [0, 0])
    triangles, multipliers = np.zeros((0, 3), np.int64), np.zeros(0)
    grounded, unscored, peers = Index(), Index(), _peers(accounts)
    softness, most = (1 / (2 * rules.transitivity), np.inf) if rules.transitivity_squared else (0, rules.transitivity)
    strongest_first, partners = np.argsort(-truth, kind="stable"), rules.partners or len(accounts)
    while True:
        near = _neighbours(first, second, np.append(strongest_first, np.arange(scored + 2, len(first))), len(accounts))
        nodes = _Nodes(near, accounts, peers, partners)
        found = _violated(nodes, first + second, pairs.truth, scored, rules.unscored_prior > 0)
        found = found[grounded.claim(mix_columns(found[:, 0] << 32 | found[:, 1], found[:, 4]))[1]]
        if not len(found):
            break
        missing = np.flatnonzero(found[:, 2] < 0)
        ends = np.sort(found[missing, 3:], axis=1)
        slots, added = unscored.claim(ends[:, 0] << 32 | ends[:, 1])
        found[missing, 2] = scored + 2 + slots
        first, second = np.append(first, ends[added, 0]), np.append(second, ends[added, 1])
        zeros = np.zeros(added.sum())
        give = np.append(pairs.give, zeros + 1 / (2 * rules.unscored_prior or 1))
        pairs = _Pairs(np.append(pairs.truth, zeros), np.append(pairs.pressure, zeros), give)
        triangles, multipliers = np.vstack([triangles, found[:, :3]]), np.append(multipliers, np.zeros(len(found)))
        _ascend(triangles, multipliers, pairs, hinges, rules.prior, float(softness), most)
    return Solution(*(np.delete(column, [scored, scored + 1]) for column in (first, second, pairs.truth)))


def _neighbours(first: Array, second: Array, pairs: Array, nodes: int) -> Ragged:
    """The pairs of each node, in the order given."""
    ranks = np.arange(len(pairs))
    packed = np.sort(np.concatenate([first[pairs] << 32 | ranks, second[pairs] << 32 | ranks]))
    return Ragged(bounds_of(np.bincount(packed >> 32, minlength=nodes)), pairs[packed & 0xFFFFFFFF])


def _peers(accounts: Array) -> Array:
    """For each node, the next one of its account, in a ring. A node without an account is its own ring."""
    order = np.flatnonzero(accounts)
    order = order[np.argsort(accounts[order], kind="stable")]
    following = np.roll(order, -1)
    last = np.flatnonzero(np.append(accounts[order[1:]] != accounts[order[:-1]], True)[: len(order)])
    following[last] = order[np.append(0, last[:-1] + 1)[: len(last)]]
    peers = np.arange(len(accounts))
    peers[order] = following
    return peers


@compiled
def _violated(nodes: _Nodes, end_sums: Array, truth: Array, never: int, reach_unscored: bool) -> Array:
    """Rows of the pairs ab, bc and ac, and the nodes a and c. The pair ac is -1 where it does not exist yet."""
    near, accounts, peers, partners = nodes
    always = never + 1
    found, count = np.empty((1024, 5), np.int64), 0
    pair_with = np.full(len(accounts), -1)
    for a in range(len(accounts)):
        own = near.items[near.bounds[a] : near.bounds[a + 1]]
        for ab in own:
            pair_with[end_sums[ab] - a] = ab
        for ab in own:
            b = end_sums[ab] - a
            through = near.items[near.bounds[b] : min(near.bounds[b] + partners, near.bounds[b + 1])]
            peer = b
            for step in range(len(through) + partners if ab in through else 0):
                if step < len(through):
                    bc, c = through[step], end_sums[through[step]] - b
                    if c <= a:  # seen from its other end
                        continue
                else:
                    peer = peers[peer]
                    if peer == b:
                        break
                    bc, c = always, peer
                ac = pair_with[c]
                if accounts[a] and accounts[c]:
                    ac = always if accounts[a] == accounts[c] else never
                excess = truth[ab] + truth[bc] - 1 - (truth[ac] if ac >= 0 else 0.0)
                if excess > TOLERANCE and (ac >= 0 or reach_unscored):
                    if count == len(found):
                        found = np.concatenate((found, found))
                    for column, value in enumerate((ab, bc, ac, a, c)):
                        found[count, column] = value
                    count += 1
        for ab in own:
            pair_with[end_sums[ab] - a] = -1
    return found[:count]


@compiled
def _ascend(
    triangles: Array, multipliers: Array, pairs: _Pairs, hinges: Hinges, prior: float, softness: float, most: float
) -> None:
    """Sweep the triangles until all are optimal, passing over those whose pairs stood still since the last sweep."""
    truth, pressure, give = pairs
    pressed_in = np.zeros(len(truth), np.int32)
    for sweep in range(_MAX_SWEEPS):
        moved = False
        for number in range(len(triangles)):
            ab, bc, ac = triangles[number, 0], triangles[number, 1], triangles[number, 2]
            if max(pressed_in[ab], pressed_in[bc], pressed_in[ac]) < sweep:
                continue
            curvature = softness + give[ab] + give[bc] + give[ac]
            gradient = truth[ab] + truth[bc] - truth[ac] - 1 - softness * multipliers[number]
            step = min(max(_OVER_RELAXATION * gradient / curvature, -multipliers[number]), most - multipliers[number])
            if abs(step) * curvature <= TOLERANCE:
                continue
            multipliers[number] += step
            moved = True
            for pair, push in ((ab, step), (bc, step), (ac, -step)):
                if give[pair]:
                    pressure[pair] += push
                    pressed_in[pair] = sweep + 1
                    if pair < len(hinges.knees):
                        truth[pair] = _minimise(hinges, pair, prior, pressure[pair])
                    else:
                        truth[pair] = min(max(-pressure[pair] * give[pair], 0.0), 1.0)
        if not moved:
            return
