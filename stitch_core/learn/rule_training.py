"""Training as in Kim et al. (2017): given rules, it learns their weights, k and the threshold."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from stitch_core.base.parallel import in_blocks
from stitch_core.base.types import Array
from stitch_core.features.tokens import Kind
from stitch_core.learn.train import FULL, Trained, TrainingPlan, require_enough_accounts, train
from stitch_core.learn.tuning import ScoredWindow, assess, quick_f1, tune, whole
from stitch_core.learn.weights import Labels, fit_rules
from stitch_core.learn.window_scorer import WindowScorer, weigh_logins
from stitch_core.learn.windows import REACH, Window
from stitch_core.match.score import measure, with_closeness
from stitch_core.model.model import Cut, Model
from stitch_core.model.rules import RULE_PREDICATES, Rules, without_agents
from stitch_core.model.truth import matter, pair_truth

# Pairs are proposed only by what the rules compare, or blocking would be evidence that no rule states.
_KEYS = {
    "SimIP": {"ip": 60},
    "SimUA": {"browser": 15, "agent": 15},
    "Close": {"point": 4, "cell": 4, "area": 4},
    "SimURL": {"page": 8},
}
TRANSITIVITY_WEIGHTS = (0.01, 0.1, 1.0)
_PRIOR_SHARES = (1, 0.3, 0.1)
_MOST_LABELS = 100_000


class _Candidates(NamedTuple):
    """All of a window's pairs, whether they matter or not, since that depends on the weights."""

    scored: ScoredWindow
    km: Array

    def labels(self) -> tuple[Array, ...]:
        accounts, first, second = self.scored[:3]
        return *self.scored.labels(), self.km[(accounts[first] != 0) & (accounts[second] != 0)]

    def under(self, model: Model) -> ScoredWindow:
        predicates = with_closeness(self.scored.predicates, self.km, model.closeness_a_km)
        kept, scored = matter(model, predicates), self.scored
        return scored._replace(first=scored.first[kept], second=scored.second[kept], predicates=predicates[kept])


def train_with(
    rules: Rules,
    windows: list[Window],
    plan: TrainingPlan,
    min_precision: float | None,
    advance: Callable[[float], None],
) -> Trained:
    """Any rules. The plan's trees are learned only where a rule uses Score."""
    if "Score" not in rules.predicates:
        return train_rules(windows, rules, min_precision)
    windows = [window for window in windows if window.accounts.any()]
    return train(windows, dataclasses.replace(plan, weigh=partial(_with_rules, rules, windows)), min_precision, advance)


def train_rules(windows: list[Window], rules: Rules, min_precision: float | None) -> Trained:
    """A model without trees, for rules that do not use Score. With no least precision it maximises F1."""
    windows = [window for window in windows if window.accounts.any()]
    if not any(window.profile_index.population().kind_totals["size"][:, Kind.BROWSER].any() for window in windows):
        rules = without_agents(rules)
    model = Model(caps=_caps(rules), reach=REACH, forest=None, rules=rules, cut=Cut(0.4))
    studies = [WindowScorer(window, model.caps, layered=False) for window in windows]
    accounts = require_enough_accounts([study.first_lesson() for study in studies])
    measured = [_measure(model, study.window, study.first, study.second) for study in studies]
    share = weigh_logins(studies, [pair_truth(model, predicates) for predicates, _ in measured])
    candidates = [
        _linkable(study.window, study.with_pairs(study.first, study.second, predicates), km)
        for study, (predicates, km) in zip(studies, measured, strict=True)
    ]
    return Trained(*tune(*_learn(model, candidates), min_precision), accounts, share)


def _with_rules(
    rules: Rules, windows: list[Window], model: Model, known: list[ScoredWindow]
) -> tuple[Model, list[ScoredWindow]]:
    """Put rules that use Score in place of a model's own. `known` has the Score of the pairs that trees gave a hope."""
    model, candidates = replace(model, rules=rules), []
    for window, scored in zip(windows, known, strict=True):
        ends = np.sort(np.hstack([[scored.first, scored.second], window.candidates(model.caps)]), axis=0)
        _, firsts = np.unique(ends[0] << 32 | ends[1], return_index=True)
        first, second = ends[:, firsts]
        predicates, km = _measure(model, window, first, second)
        hopeful = firsts < len(scored.first)
        predicates[hopeful, 0] = scored.predicates[firsts[hopeful], 0]
        candidates.append(_linkable(window, scored._replace(first=first, second=second, predicates=predicates), km))
    return _learn(model, candidates)


def _caps(rules: Rules) -> dict[str, int]:
    used = rules.predicates
    caps = {kind: cap for name, keys in _KEYS.items() if name in used for kind, cap in keys.items()}
    return FULL.caps | caps if used - RULE_PREDICATES or not caps else caps


def _measure(model: Model, window: Window, first: Array, second: Array) -> tuple[Array, Array]:
    """Predicates, with Score at 0, and distances."""
    profile_index = window.profile_index
    table = in_blocks(
        lambda a, b: np.column_stack(measure(model, profile_index, a, b, window.describe(a, b))), first, second
    )
    return table[:, :-1].astype(np.uint16), table[:, -1]


def _linkable(window: Window, scored: ScoredWindow, km: Array) -> _Candidates:
    own = window.linkable[scored.first] & window.linkable[scored.second]
    pairs = {name: getattr(scored, name)[own] for name in ("first", "second", "predicates")}
    return _Candidates(scored._replace(**pairs), km[own])


def _learn(model: Model, candidates: list[_Candidates]) -> tuple[Model, list[ScoredWindow]]:
    predicates, same, counts, km = map(np.concatenate, zip(*(each.labels() for each in candidates), strict=True))
    some = np.random.default_rng(0).permutation(len(same))[:_MOST_LABELS]
    model = fit_rules(model, Labels(predicates[some], same[some], counts[some]), km[some])
    if not model.forest:
        # Weak rules fit their labels with truth values below any threshold that is tried. A lighter prior lifts them.
        priors = [round(model.rules.prior * share, 5) for share in _PRIOR_SHARES]
        trials = [replace(model, rules=replace(model.rules, prior=prior)) for prior in priors]
        model = max(trials, key=lambda trial: quick_f1(trial, [each.under(trial) for each in candidates]))
    scored = [each.under(model) for each in candidates]
    if model.rules.transitivity:
        # No single pair's label speaks of this weight, so it is tried on hidden logins.
        trials = [replace(model, rules=replace(model.rules, transitivity=weight)) for weight in TRANSITIVITY_WEIGHTS]
        model = max(trials, key=lambda trial: assess(trial, whole(scored)).f1)
    return model, scored
