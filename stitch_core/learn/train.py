"""Training from end to end: trees, rule weights, and the cut that meets the user's goal."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.special import expit

from stitch_core.arrays import Array, mix_columns
from stitch_core.errors import StitchError
from stitch_core.features import FEATURES
from stitch_core.forest import Forest, predict, prepare
from stitch_core.learn import bias
from stitch_core.learn.boosting import FOLDS, Effort, export, fit_trees
from stitch_core.learn.holdout import Estimate
from stitch_core.learn.tuning import Scored, tune
from stitch_core.learn.weights import fit_weights
from stitch_core.learn.windows import Window
from stitch_core.match.score import TRUTH_FLOOR, matters, predicates_of
from stitch_core.model import Cut, Model
from stitch_core.rules import Literal, Rule, Rules

CAPS = {"ip": 60, "cell": 40, "point": 40, "page": 4, "page_region": 12, "topic_cell": 10, "agent_cell": 20}
LEAST_ACCOUNTS = 30
_MOST_LABELS = 400_000
_SAMPLE_ROWS = 60_000
_EFFORT = Effort(trees=300, depth=5, learning_rate=0.08)
_RULES = Rules(
    evidence=(
        Rule(1.0, (Literal("Score"),)),
        Rule(1.0, (Literal("Score", negated=True),), denies=True),
        Rule(0.05, (Literal("SimIP"),)),
        Rule(0.05, (Literal("CloseLocUA"),)),
    ),
    prior=0.01,
    transitivity=0.1,
    unscored_prior=0.1,
    partners=6,
)


@dataclass(frozen=True)
class Trained:
    model: Model
    estimate: Estimate | None  # None where the precision asked for is out of reach, and the model infers nothing
    accounts: int  # that logged in on two visitors or more, which blocking paired
    account_share: float


class _Candidates(NamedTuple):
    window: Window
    first: Array
    second: Array
    labelled: Array  # the numbers of the pairs that are learned from

    @property
    def accounts(self) -> tuple[Array, Array]:
        return self.window.accounts[self.first[self.labelled]], self.window.accounts[self.second[self.labelled]]


def train(windows: list[Window], min_precision: float | None, advance: Callable[[float], None]) -> Trained:
    """With no least precision it maximises F1. `advance` is told of shares of the work, which add up to 1."""
    candidates = [_candidates(window, _MOST_LABELS // len(windows)) for window in windows]
    candidates = [each for each in candidates if len(each.labelled)] or candidates
    left, right = (np.concatenate(side) for side in zip(*(each.accounts for each in candidates), strict=True))
    same = left == right
    accounts = _count_accounts(left, right)
    rows = np.vstack(
        [each.window.describe(each.first[each.labelled], each.second[each.labelled]) for each in candidates]
    )
    folds = mix_columns(np.minimum(left, right), np.maximum(left, right)) % FOLDS
    fit = fit_trees(rows, same, folds, _EFFORT)
    advance(0.5)

    sample = np.vstack([_sample(each, _SAMPLE_ROWS // len(windows)) for each in candidates])
    forest = export(fit, FEATURES, sample, TRUTH_FLOOR / 2)
    held_out = np.split(expit(fit.held_out), np.cumsum([len(each.labelled) for each in candidates])[:-1])
    scores = [_scores(each, forest, own) for each, own in zip(candidates, held_out, strict=True)]
    propensities = [_propensity(each, own) for each, own in zip(candidates, scores, strict=True)]
    share = float(np.average([p.account_share for p in propensities], weights=[len(own) for own in held_out]))
    model = Model(caps=CAPS, forest=forest.shifted(np.log(share)), rules=_RULES, cut=Cut(0.5))
    labels = predicates_of(model, rows, _unbiased(expit(fit.held_out), share))
    model = replace(model, rules=fit_weights(model.rules, labels, same, np.where(same, share, 1)))
    advance(0.2)

    scored = [
        _scored(each, _unbiased(own, share), propensity, model)
        for each, own, propensity in zip(candidates, scores, propensities, strict=True)
    ]
    model, estimate = tune(model, scored, min_precision)
    advance(0.3)
    return Trained(model, estimate, accounts, share)


def _candidates(window: Window, most_labels: int) -> _Candidates:
    first, second = window.candidates()
    labelled = np.flatnonzero((window.accounts[first] != 0) & (window.accounts[second] != 0))
    return _Candidates(window, first, second, _some(labelled, most_labels))


def _some(numbers: Array, most: int) -> Array:
    return np.sort(np.random.default_rng(0).permutation(numbers)[:most])


def _count_accounts(left: Array, right: Array) -> int:
    accounts, strangers = len(np.unique(left[left == right])), int((left != right).sum())
    if accounts < LEAST_ACCOUNTS or strangers < LEAST_ACCOUNTS:
        raise StitchError(
            f"too few logins to learn from. It takes {LEAST_ACCOUNTS} accounts that each logged in on two visitors "
            f"with an address, place or page in common, and {LEAST_ACCOUNTS} such pairs of different accounts. "
            f"The log has {accounts} and {strangers}. Give it a longer log, or use --model default or logins-only."
        )
    return accounts


def _sample(pairs: _Candidates, size: int) -> Array:
    chosen = _some(np.arange(len(pairs.first)), size)
    return pairs.window.describe(pairs.first[chosen], pairs.second[chosen])


def _scores(pairs: _Candidates, forest: Forest, held_out: Array) -> Array:
    """Every pair's score, from trees that never saw its label."""
    trees, scores = prepare(forest, FEATURES), np.empty(len(pairs.first))
    for start, rows in pairs.window.describe_in_blocks(pairs.first, pairs.second):
        scores[start : start + len(rows)] = predict(trees, rows)
    scores[pairs.labelled] = held_out
    return scores


def _propensity(pairs: _Candidates, scores: Array) -> bias.Propensity:
    accounts = pairs.window.accounts
    chances = bias.login_chances(pairs.window.activity, accounts)
    return bias.Propensity(chances, bias.account_share(accounts, chances, pairs.first, pairs.second, scores))


def _unbiased(scores: Array, account_share: float) -> Array:
    return scores * account_share / (scores * account_share + 1 - scores)  # type: ignore[no-any-return]


def _scored(pairs: _Candidates, scores: Array, propensity: bias.Propensity, model: Model) -> Scored:
    hopeful = np.flatnonzero(scores >= TRUTH_FLOOR / 2)
    first, second = pairs.first[hopeful], pairs.second[hopeful]
    predicates = predicates_of(model, pairs.window.describe(first, second), scores[hopeful])
    kept = matters(model, predicates)
    return Scored(pairs.window.accounts, first[kept], second[kept], predicates[kept], propensity)
