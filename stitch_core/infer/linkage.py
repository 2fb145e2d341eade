"""Cuts truth values into groups by mean linkage, logins first. Connected components would chain strangers."""

from typing import NamedTuple

import numpy as np

from stitch_core.base.arrays import run_bounds
from stitch_core.base.types import Counts, Floats, Indices, Keys, Mask
from stitch_core.model.model import Cut

# A group joins an account only if its best pair with that account beats its best with any other by more than this.
RIVAL_MARGIN = 0.1
TRUTH_SCALE = 10_000  # truth values are rounded to whole units, so that sums do not depend on their order


class Links(NamedTuple):
    """Each entry sums up the pairs between two groups. A group is named by one of its nodes."""

    first: Indices
    second: Indices
    total: Floats  # of the weighted truth values
    scored: Counts  # how many of the pairs have a score
    best: Floats  # the highest truth value without transitivity


class Bonds(NamedTuple):
    """What an operator has decided."""

    heads: Indices  # by node, the node in whose group it starts. A head is always its own head.
    apart: Indices  # two columns of nodes that inference must not join


def mean_truth(total: Floats, scored: Counts | Floats, pairs: Counts, cut: Cut) -> Floats:
    """The mean truth value over `pairs` pairs, of which `scored` have a score and the rest weigh less."""
    weight = scored + cut.unscored_weight * (pairs - scored)
    return total / TRUTH_SCALE / np.maximum(weight, 1e-9)


def link(accounts: Keys, components: Indices, links: Links, cut: Cut, bonds: Bonds | None = None) -> Indices:
    """Each node's group. No group holds two accounts, and no link leaves its component.

    In each round, all groups that are each other's best choice join. Ties go to the lower nodes.
    """
    groups = np.arange(len(accounts))
    logged_in = np.flatnonzero(accounts)
    _, heads, numbers = np.unique(accounts[logged_in], return_index=True, return_inverse=True)
    groups[logged_in] = logged_in[heads[numbers]]
    groups, apart = (groups[bonds.heads], bonds.apart) if bonds else (groups, np.zeros((0, 2), np.int64))
    sizes, has_account = np.bincount(groups, minlength=len(groups)), accounts != 0
    while len((links := _regroup(links, groups, has_account, apart)).first):
        apart = groups[apart]
        means = mean_truth(links.total, links.scored, sizes[links.first] * sizes[links.second], cut)
        allowed = np.flatnonzero((means >= cut.threshold) & _unrivalled(links, has_account))
        chosen = _mutual_best(links, allowed[np.argsort(-means[allowed], kind="stable")], len(groups))
        first, second = links.first[chosen], links.second[chosen]
        keeper = np.where(has_account[second], second, first)
        groups[first + second - keeper] = keeper
        sizes[keeper] = sizes[first] + sizes[second]
        busy = np.zeros(len(groups), np.bool_)
        busy[components[first]] = True
        links = Links._make(column[busy[components[links.first]]] for column in links)
    while (groups[groups] != groups).any():
        groups = groups[groups]
    return groups


def _regroup(links: Links, groups: Indices, has_account: Mask, apart: Indices) -> Links:
    """Add the links up into one for each two groups that could still join, in ascending order."""
    a, b = groups[links.first], groups[links.second]
    open_ = np.flatnonzero((a != b) & ~(has_account[a] & has_account[b]))
    packed = np.minimum(a, b)[open_] << 32 | np.maximum(a, b)[open_]
    if len(apart):
        allowed = ~np.isin(packed, groups[apart].min(axis=1) << 32 | groups[apart].max(axis=1))
        open_, packed = open_[allowed], packed[allowed]
    order = np.argsort(packed)
    starts = run_bounds(packed[order])[:-1]
    ends, order = packed[order[starts]], open_[order]
    return Links(
        ends >> 32,
        ends & 0xFFFFFFFF,
        np.add.reduceat(links.total[order], starts),
        np.add.reduceat(links.scored[order], starts),
        np.maximum.reduceat(links.best[order], starts),
    )


def _unrivalled(links: Links, has_account: Mask) -> Mask:
    """By link: False if it leads to an account from a group that is about as close to another account."""
    to_account = np.flatnonzero(has_account[links.first] | has_account[links.second])
    guests = np.where(has_account[links.first], links.second, links.first)[to_account]
    top = np.zeros(len(has_account))
    np.maximum.at(top, guests, links.best[to_account])
    close = links.best[to_account] >= top[guests] - RIVAL_MARGIN
    allowed = np.ones(len(links.first), np.bool_)
    allowed[to_account] = close & (np.bincount(guests[close], minlength=len(top))[guests] == 1)
    return allowed


def _mutual_best(links: Links, ranked: Indices, nodes: int) -> Indices:
    """Those of the `ranked` links, which come best first, that are the best link of both their groups."""
    first, second, ranks = links.first[ranked], links.second[ranked], np.arange(len(ranked))
    best = np.full(nodes, len(ranked))
    np.minimum.at(best, first, ranks)
    np.minimum.at(best, second, ranks)
    return ranked[(best[first] == ranks) & (best[second] == ranks)]  # type: ignore[no-any-return]
