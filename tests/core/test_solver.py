"""The solver against a general one, on the objective written out with every triangle."""

from itertools import combinations, permutations

import numpy as np
import pytest
from scipy.optimize import minimize

from stitch_core.infer.groups import infer_groups
from stitch_core.infer.solver import solve
from stitch_core.model.rules import PREDICATE_SCALE, PREDICATES, Literal, Rule, Rules, ground
from tests.support.models import ip_model

NODES = 5
SCORE, IP, AGENT = (PREDICATES.index(name) for name in ("Score", "SimIP", "SimUA"))


def evidence_rules(squared):
    return (
        Rule(6.0, (Literal("Score"),), squared=squared),
        Rule(1.5, (Literal("SimIP"), Literal("SimUA"))),
        Rule(1.0, (Literal("Score", negated=True),), denies=True, squared=squared),
    )


def hinges_of(rules, accounts, values, free):
    """Each cost as weight * max(0, row · [x, 1]), squared or not."""
    one = np.eye(len(free) + 1)[-1]
    truth = dict(zip(free, np.eye(len(free) + 1), strict=False))
    for a, b in combinations(range(NODES), 2):
        if accounts[a] and accounts[b]:
            truth[a, b] = one * (accounts[a] == accounts[b])
    truth |= {(b, a): row for (a, b), row in truth.items()}
    for pair in free:
        yield rules.prior if pair in values else rules.unscored_prior, truth[pair], True
    for pair, own in values.items():
        score, both, veto = rules.evidence
        yield score.weight, own[SCORE] * one - truth[pair], score.squared
        yield both.weight, max(own[IP] + own[AGENT] - 1, 0) * one - truth[pair], both.squared
        yield veto.weight, truth[pair] - own[SCORE] * one, veto.squared
    for a, b, c in permutations(range(NODES), 3):
        if a < c and {(a, b), (b, c), (a, c)} <= truth.keys():
            yield rules.transitivity, truth[a, b] + truth[b, c] - truth[a, c] - one, rules.transitivity_squared


def general_solution(hinges, size):
    """A quadratic programme, with one slack variable a hinge."""
    weights, rows, squared = map(np.array, zip(*hinges, strict=True))
    matrix = np.hstack([-rows[:, :-1], np.eye(len(rows))])
    # SLSQP can stop short on a steep objective, so it gets a gentle one, and starts again from where it stops.
    weights, start = weights / weights.sum(), np.zeros(size)
    for _ in range(3):
        found = minimize(
            lambda z: weights @ np.where(squared, z[size:] ** 2, z[size:]),
            np.append(start, np.maximum(rows @ np.append(start, 1), 0)),
            jac=lambda z: np.append(np.zeros(size), weights * np.where(squared, 2 * z[size:], 1)),
            bounds=[(0, 1)] * size + [(0, None)] * len(rows),
            constraints={"type": "ineq", "fun": lambda z: matrix @ z - rows[:, -1], "jac": lambda z: matrix},
            method="SLSQP",
            options={"ftol": 1e-13, "maxiter": 1000},
        )
        start = found.x[:size]
    assert found.success
    return start


@pytest.mark.parametrize("accounts", [(0, 0, 0, 0, 0), (7, 0, 7, 0, 0), (0, 7, 0, 9, 7)], ids=["none", "one", "two"])
@pytest.mark.parametrize("unscored_prior", [0.0, 0.2])
@pytest.mark.parametrize("transitivity_squared", [True, False])
@pytest.mark.parametrize("squared", [True, False])
def test_truth_values_minimise_the_objective(squared, transitivity_squared, unscored_prior, accounts):
    rules = Rules(evidence_rules(squared), 0.5, 3.0, transitivity_squared, unscored_prior)
    undecided = [(a, b) for a, b in combinations(range(NODES), 2) if not (accounts[a] and accounts[b])]
    for seed in range(4):
        rng = np.random.default_rng(seed)
        scored = [pair for pair in undecided if rng.random() < 0.7]
        predicates = np.rint(rng.beta(1.2, 0.5, (len(scored), len(PREDICATES))) * PREDICATE_SCALE).astype(np.uint16)
        first, second = np.array(scored).T.copy()
        solved = solve(np.array(accounts, np.uint64), first, second, ground(rules, predicates), rules)
        found = dict(zip(zip(solved.first, solved.second, strict=True), solved.truth, strict=True))

        free = undecided if unscored_prior else scored
        values = dict(zip(scored, predicates / PREDICATE_SCALE, strict=True))
        expected = general_solution(hinges_of(rules, accounts, values, free), len(free))
        assert found.keys() <= set(free)
        np.testing.assert_allclose([found.get(pair, 0) for pair in free], expected, atol=1e-3)


def groups(accounts, similarities):
    predicates = np.zeros((len(similarities), len(PREDICATES)), np.uint16)
    predicates[:, IP] = list(similarities.values())
    first, second = np.array(list(similarities)).T.copy()
    found = infer_groups(np.array(accounts, np.uint64), first, second, predicates, ip_model(threshold=0.6)).groups
    return sorted(np.flatnonzero(found == group).tolist() for group in set(found))


def test_one_strong_pair_does_not_chain_two_tight_groups():
    tight = {pair: 1000 for nodes in ((0, 1, 2), (3, 4, 5)) for pair in combinations(nodes, 2)}
    assert groups([0] * 6, tight | {(2, 3): 900}) == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(("rival", "expected"), [(950, [[0], [1], [2]]), (700, [[0, 1], [2]])])
def test_a_node_joins_an_account_only_when_clearly_closer_to_it(rival, expected):
    assert groups([7, 0, 9], {(0, 1): 1000, (1, 2): rival}) == expected
