"""Inference from end to end: components of strong pairs, truth values within each, and the cut."""

from typing import NamedTuple

import numpy as np

from stitch_core.base.types import Array
from stitch_core.infer.components import components_of
from stitch_core.infer.linkage import RIVAL_MARGIN, TRUTH_SCALE, Bonds, Links, link, mean_truth
from stitch_core.infer.machines import on_shared_machine
from stitch_core.infer.solver import solve
from stitch_core.model.model import Model
from stitch_core.model.rules import ground
from stitch_core.model.truth import unaided_truth


class Grouping(NamedTuple):
    """By node."""

    groups: Array  # one node of its group
    support: Array  # its mean truth value with the rest of the group; 0 alone
    helped: Array  # whether transitivity raised one of those


def strong_truth(model: Model) -> float:
    """Pairs below this neither join groups, nor rival a pair that does, nor ground a triangle among themselves.

    Inference therefore runs within each component of stronger pairs, and a change re-solves only its own.
    """
    return max(min(0.5, model.cut.threshold - RIVAL_MARGIN), model.cut.threshold / 2)


def infer_groups(
    accounts: Array, first: Array, second: Array, predicates: Array, model: Model, bonds: Bonds | None = None
) -> Grouping:
    """Group nodes, given each one's account or 0. Ties go to lower nodes, so number them in order of their keys."""
    has_guest = (accounts[first] == 0) | (accounts[second] == 0)
    undecided = np.flatnonzero(has_guest & ~on_shared_machine(accounts, first, second, predicates))
    tied = heads = undecided[:0]
    if bonds:
        tied = np.flatnonzero(bonds.heads != np.arange(len(accounts)))
        heads, barred = bonds.heads[tied], bonds.apart << 32 | bonds.apart[:, ::-1]
        undecided = undecided[~np.isin(first[undecided] << 32 | second[undecided], barred)]
    first, second, hinges = first[undecided], second[undecided], ground(model.rules, predicates[undecided])
    unaided = unaided_truth(hinges, model.rules.prior)

    strong, logged_in = unaided >= strong_truth(model), np.flatnonzero(accounts)
    logged_in = logged_in[np.argsort(accounts[logged_in])]
    same = accounts[logged_in[1:]] == accounts[logged_in[:-1]]
    components = components_of(
        len(accounts),
        np.concatenate([first[strong], logged_in[1:][same], tied]),
        np.concatenate([second[strong], logged_in[:-1][same], heads]),
    )
    inner = np.flatnonzero(components[first] == components[second])
    inner = inner[np.argsort(first[inner] << 32 | second[inner])]
    solved = solve(accounts, first[inner], second[inner], hinges._replace(knees=hinges.knees[inner]), model.rules)

    scored = np.arange(len(solved.truth)) < len(inner)
    weighted = np.rint(solved.truth * np.where(scored, 1, model.cut.unscored_weight) * TRUTH_SCALE)
    unaided = np.append(unaided[inner], np.zeros(len(scored) - len(inner)))
    links = Links(solved.first, solved.second, weighted, scored.astype(np.int64), unaided)
    groups = link(accounts, components, links, model.cut, bonds)

    within = groups[links.first] == groups[links.second]
    ends = np.concatenate([links.first[within], links.second[within]])
    total, count, raised = (
        np.bincount(ends, np.tile(column[within], 2), len(accounts))
        for column in (weighted, scored, solved.truth > unaided + 0.01)
    )
    return Grouping(groups, mean_truth(total, count, np.bincount(groups)[groups] - 1, model.cut), raised > 0)
