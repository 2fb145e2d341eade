"""The paper's figure 4: what transitivity makes of links that are given."""

import numpy as np
from msgspec.structs import replace

from stitch_core.base.types import Array
from stitch_core.infer.solver import solve
from stitch_core.learn.rule_training import TRANSITIVITY_WEIGHTS
from stitch_core.model.rules import Hinges, ground
from stitch_core.papers.kim.folds import Fold, accuracy, best_cut
from stitch_core.papers.kim.pairs import LabelledPairs

GIVEN_SHARES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)
_GIVEN_WEIGHT = 1000.0  # against learned weights of at most 1, which holds a given link at 1


def with_links_given(pairs: LabelledPairs, folds: list[Fold]) -> Array:
    """Scores by share given, without and with transitivity, fold and measure.

    Half of the pairs are never given, and only they are scored, so every share is scored on the same pairs.
    """
    lots = np.random.default_rng(0).random(len(pairs.same))
    scored = lots >= max(GIVEN_SHARES)
    return np.array(
        [
            [
                [_score(pairs, fold, pairs.same & (lots < share), scored, weights) for fold in folds]
                for weights in ((0.0,), TRANSITIVITY_WEIGHTS)
            ]
            for share in GIVEN_SHARES
        ]
    )


def _score(
    pairs: LabelledPairs, fold: Fold, given: Array, scored: Array, weights: tuple[float, ...]
) -> tuple[float, float, float]:
    """The weight of transitivity and the threshold are chosen on the other folds."""
    hinges = ground(fold.model.rules, fold.predicates)
    hinges = Hinges(
        np.column_stack([hinges.knees, given]),
        np.append(hinges.weights, _GIVEN_WEIGHT),
        np.append(hinges.signs, -1),
        np.append(hinges.squared, True),
    )
    no_accounts, taught = np.zeros(pairs.second.max() + 1, np.uint64), scored & ~fold.tested
    truths = [
        solve(no_accounts, pairs.first, pairs.second, hinges, replace(fold.model.rules, transitivity=weight)).truth
        for weight in weights
    ]
    cuts = [best_cut(truth[taught], pairs.same[taught]) for truth in truths]
    best, tested = cuts.index(max(cuts)), scored & fold.tested
    return accuracy(truths[best][tested] >= cuts[best][1], pairs.same[tested])
