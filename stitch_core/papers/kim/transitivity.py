"""The paper's figure 4: how much transitivity helps when a share of the true links is given in advance."""

import numpy as np
from msgspec.structs import replace

from stitch_core.base.types import Floats, Mask
from stitch_core.infer.solver import solve
from stitch_core.learn.rule_training import TRANSITIVITY_WEIGHTS
from stitch_core.model.rules import Hinges, ground
from stitch_core.papers.kim.folds import Fold, accuracy, best_cut
from stitch_core.papers.kim.pairs import LabelledPairs

GIVEN_SHARES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)
_GIVEN_WEIGHT = 1000.0  # learned weights are at most 1, so this holds a given link's truth value at 1


def with_links_given(pairs: LabelledPairs, folds: list[Fold]) -> Floats:
    """Scores with four axes: the share given, without and with transitivity, the fold, and the measure.

    Half of the pairs are never given, and only they are scored, so every share is scored on the same pairs.
    """
    draws = np.random.default_rng(0).random(len(pairs.same))
    scored = draws >= max(GIVEN_SHARES)
    return np.array(
        [
            [
                [_score(pairs, fold, pairs.same & (draws < share), scored, weights) for fold in folds]
                for weights in ((0.0,), TRANSITIVITY_WEIGHTS)
            ]
            for share in GIVEN_SHARES
        ]
    )


def _score(
    pairs: LabelledPairs, fold: Fold, given: Mask, scored: Mask, weights: tuple[float, ...]
) -> tuple[float, float, float]:
    """One fold's precision, recall and F1. The other folds choose the weight of transitivity and the threshold."""
    hinges = ground(fold.model.rules, fold.predicates)
    hinges = Hinges(
        np.column_stack([hinges.knees, given]),
        np.append(hinges.weights, _GIVEN_WEIGHT),
        np.append(hinges.signs, -1),
        np.append(hinges.squared, True),
    )
    no_accounts, training = np.zeros(pairs.second.max() + 1, np.uint64), scored & ~fold.tested
    truths = [
        solve(no_accounts, pairs.first, pairs.second, hinges, replace(fold.model.rules, transitivity=weight)).truth
        for weight in weights
    ]
    cuts = [best_cut(truth[training], pairs.same[training]) for truth in truths]
    best, tested = cuts.index(max(cuts)), scored & fold.tested
    return accuracy(truths[best][tested] >= cuts[best][1], pairs.same[tested])
