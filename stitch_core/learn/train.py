"""Training from end to end: keys, trees, layers, rule weights, and the cut that meets the user's goal."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stitch_core.base.types import Array
from stitch_core.errors import StitchError
from stitch_core.features.group import GROUP_FEATURES, ODDS
from stitch_core.features.pair import FEATURES
from stitch_core.learn import bias
from stitch_core.learn.blending import Examples, calibrate, log_loss
from stitch_core.learn.boosting import ForestSettings
from stitch_core.learn.habits import NEIGHBOURS, useful_browsing
from stitch_core.learn.holdout import Estimate
from stitch_core.learn.keys import useful_caps
from stitch_core.learn.training_pairs import HeldOutExamples, TrainingPairs, learn_forest
from stitch_core.learn.tuning import ScoredWindow, assess, tune, whole
from stitch_core.learn.weights import weigh_rules
from stitch_core.learn.window_scorer import WindowScorer, scored_by, weigh_logins
from stitch_core.learn.windows import REACH, Window, usual
from stitch_core.match.stack import least_score
from stitch_core.model.forest import Forest
from stitch_core.model.model import Cut, Model, Pooling
from stitch_core.model.rules import Literal, Rule, Rules

LEAST_ACCOUNTS = 30
_ERRORS_TO_MISS = 1.5
# Loss on held-out accounts, against a yardstick: of one layer, and of all those that pool together.
_MOST_LOSS, _MOST_POOLED_LOSS = 1.04, 1.0
RULES = Rules(
    evidence=(
        Rule(1.0, (Literal("Score"),)),
        Rule(1.0, (Literal("Score", negated=True),), denies=True),
        Rule(0.01, (Literal("SimIP"),)),
        Rule(0.01, (Literal("CloseLocUA"),)),
    ),
    prior=0.01,
    transitivity=0.05,
    unscored_prior=0.1,
    partners=6,
)


@dataclass(frozen=True)
class TrainingPlan:
    """What training may use. It keeps the keys, features and layers that help."""

    caps: dict[str, int]
    effort: ForestSettings
    layer_thresholds: tuple[float, ...] = ()
    neighbours: int = 0
    prior: Model | None = None  # its trees are where the site's own start
    may_keep_prior: bool = False  # whether training gives the prior itself, where it learns nothing better
    # Gives the model its rules, and the pairs that matter under them.
    weigh: Callable[[Model, list[ScoredWindow]], tuple[Model, list[ScoredWindow]]] = weigh_rules


FULL = TrainingPlan(
    {
        "ip": 60,
        "point": 30,
        "cell": 30,
        "agent_cell": 40,
        "page_region": 8,
        "topic_cell": 12,
        "ip_browser": 30,
        "network": 10,
        "page": 3,
        "topic_region": 10,
        "agent_region": 60,
        "agent": 15,
        "browser_region": 20,
    },
    ForestSettings(trees=200, depth=4, leaves=12, learning_rate=0.08, features=64, linear=True),
    (1.0, 0.8, 0.65, 0.5),  # the first pools next to nothing, and adds only rank and margin
    NEIGHBOURS,
)
FAST = TrainingPlan(
    {"ip": 15, "point": 6, "cell": 6, "page_region": 2, "page": 2},
    ForestSettings(trees=80, depth=4, leaves=12, learning_rate=0.2, features=32, least_gain=0.02),
)


@dataclass(frozen=True)
class Trained:
    model: Model
    estimate: Estimate | None  # None where the precision asked for is out of reach, and the model infers nothing
    accounts: int  # that logged in on two visitors or more, which blocking paired
    account_share: float
    verdict: str = ""  # on the network, where one was trained
    of_prior: Estimate | None = None  # the plan's prior on the same logins, where the two were compared
    is_prior: bool = False  # whether `model` is that prior, as nothing better was learned


class Untuned(NamedTuple):
    """A model whose cut is yet to be chosen, with the pairs to choose it on."""

    model: Model
    scored: list[ScoredWindow]
    accounts: int
    account_share: float


def train(
    windows: list[Window], plan: TrainingPlan, min_precision: float | None, advance: Callable[[float], None]
) -> Trained:
    """With no least precision it maximises F1. `advance` is told of shares of the work, which add up to 1."""
    windows = [window for window in windows if window.accounts.any()]
    model, scored, accounts, share = learn_scores(windows, plan, advance)
    trained = Trained(*tune(model, scored, min_precision), accounts, share)
    if plan.prior and plan.may_keep_prior:
        pairs = [
            scored_by(plan.prior, window)._replace(propensity=own.propensity)
            for window, own in zip(windows, scored, strict=True)
            if not window.early
        ]
        trained = better_of(trained, plan.prior, whole(pairs), min_precision)
    advance(1 / 3)
    return trained


def better_of(trained: Trained, prior: Model, pairs: list[ScoredWindow], min_precision: float | None) -> Trained:
    """The prior stays unless hidden logins plainly show that it misses the goal, or that the new model finds more."""
    if not pairs or not (fitted := prior if min_precision is None else prior.at_precision(min_precision)):
        return trained
    old, new = assess(fitted, pairs), trained.estimate
    if min_precision is None:
        is_beaten = bool(new and new.f1 > old.f1)
    else:
        misses = old.precision + _ERRORS_TO_MISS * old.precision_error < min_precision
        is_beaten = misses or bool(new and new.recall - new.recall_error > old.recall)
    if is_beaten:
        return replace(trained, of_prior=old)
    return replace(trained, model=fitted, estimate=old, of_prior=old, is_prior=True)


def learn_scores(windows: list[Window], plan: TrainingPlan, advance: Callable[[float], None]) -> Untuned:
    """Keys, trees, layers and rule weights, which is two thirds of the work. Each window has logins."""
    browsing = useful_browsing(windows, plan.caps, plan.neighbours)
    windows = [window.under(browsing) for window in windows]
    caps, layered = useful_caps(usual(windows), plan.caps), bool(plan.layer_thresholds)
    studies = [WindowScorer(window, caps, layered=layered) for window in windows]
    lessons = [study.first_lesson() for study in studies]
    accounts = require_enough_accounts(lessons)
    prior = plan.prior.forest if plan.prior else None
    forest, scores, _ = learn_forest(lessons, [], FEATURES, plan.effort, least_score(layered=layered), prior)
    share = weigh_logins(studies, scores)
    _take(studies, scores, share)
    advance(1 / 3)
    layers = tuple(_learn_layers(studies, plan, share))
    advance(1 / 3)
    forest = forest.shifted(np.log(share))
    model = Model(caps=caps, reach=REACH, browsing=browsing, forest=forest, layers=layers, rules=RULES, cut=Cut(0.4))
    of_people = studies[-1].propensity.of_people().account_share
    return Untuned(*plan.weigh(model, [study.scored(model) for study in studies]), accounts, of_people)


def _learn_layers(studies: list[WindowScorer], plan: TrainingPlan, share: float) -> Iterator[Pooling]:
    """Each layer that holds its own on held-out accounts."""
    earlier: list[Examples] = []
    pooled_loss = 1.0
    for cut in map(Cut, plan.layer_thresholds):
        lessons = [study.next_lesson(cut) for study in studies]
        if min(_support(lessons)) >= LEAST_ACCOUNTS:
            # Few labels are left after pooling, so each layer also learns from those of the layers below it.
            forest, scores, seen = learn_forest(
                lessons, earlier, GROUP_FEATURES, plan.effort, least_score(layered=True), _prior_for(plan, cut)
            )
            earlier.append(seen.examples)
            loss = _relative_loss(seen)
            pools = cut.threshold < 1
            if loss < _MOST_LOSS and (pooled_loss * loss < _MOST_POOLED_LOSS or not pools):
                pooled_loss *= loss if pools else 1
                _take(studies, scores, share)
                yield Pooling(cut, forest.shifted(np.log(share)))
                continue
        for study in studies:
            study.drop_layer()
        if len(earlier) != 1:
            return


def _prior_for(plan: TrainingPlan, cut: Cut) -> Forest | None:
    """The trees of the prior's layer that pools most like this one."""
    if not plan.prior or not plan.prior.layers:
        return None
    return min(plan.prior.layers, key=lambda layer: abs(layer.cut.threshold - cut.threshold)).forest


def _relative_loss(seen: HeldOutExamples) -> float:
    """Log loss is compared, and not F1, which a few hundred accounts cannot measure to a hundredth.

    The yardstick is a curve through the scores below. It is fitted to these very labels and has the layer's groups, so
    a layer that about equals it still gains.
    """
    examples = seen.examples
    below = examples.rows[:, [GROUP_FEATURES.index(name) for name in ODDS]]
    return log_loss(seen.held_out, examples) / log_loss(calibrate(below, examples)[0], examples)


def _take(studies: list[WindowScorer], scores: list[Array], share: float) -> None:
    for study, own in zip(studies, scores, strict=True):
        study.take(bias.unbiased(own, share))


def _support(lessons: list[TrainingPairs]) -> tuple[int, int]:
    """How many accounts have a pair of their own, and how many pairs are of two accounts."""
    pairs = [(lesson.left[lesson.labelled], lesson.right[lesson.labelled]) for lesson in lessons]
    own = np.concatenate([np.zeros(0, np.uint64), *(a[a == b] for a, b in pairs)])
    return len(np.unique(own)), max((int((a != b).sum()) for a, b in pairs), default=0)


def require_enough_accounts(lessons: list[TrainingPairs]) -> int:
    accounts, strangers = _support(lessons)
    if accounts < LEAST_ACCOUNTS or strangers < LEAST_ACCOUNTS:
        raise StitchError(
            f"too few logins to learn from. It takes {LEAST_ACCOUNTS} accounts that each logged in on two visitors "
            f"with an address, place or page in common, and {LEAST_ACCOUNTS} such pairs of different accounts. "
            f"The log has {accounts} and {strangers}. Give it a longer log, or use --model default or logins-only."
        )
    return accounts
