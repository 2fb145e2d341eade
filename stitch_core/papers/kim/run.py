"""All of the paper's experiments, on one sample."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stitch_core.base.types import Floats, Mask
from stitch_core.features.geo import MERGE_RADIUS_KM
from stitch_core.model.presets import PRESETS
from stitch_core.model.rules import without_agents
from stitch_core.model.truth import pair_truth
from stitch_core.papers.kim.classifiers import CLASSIFIERS, similarities
from stitch_core.papers.kim.folds import Fold, Measure, accuracy, best_cut, compare, learn_folds
from stitch_core.papers.kim.pairs import LabelledPairs, check_enough, cookie_pairs, merge_radius_km, week_pairs
from stitch_core.papers.kim.sample import Sample
from stitch_core.papers.kim.transitivity import GIVEN_SHARES, with_links_given

_FULL = "ip+geo-core-ua"
_TABLE_1 = {
    "IP": "ip",
    "UA": "ua",
    "IP·UA": "ip-ua",
    "Geo-Core": "geo-core",
    "Geo-Core·UA": "geo-core-ua",
    "IP + Geo-Core·UA": _FULL,
}
_TABLE_2 = {f"IP + Geo-{geo.title()}·UA": f"ip+geo-{geo}-ua" for geo in ("center", "freq", "core", "all")}
# A table of results. For the labels of each row: its precision, recall and F1.
ResultTable = dict[tuple[str, ...], list[Measure]]


@dataclass(frozen=True)
class ExperimentFindings:
    """The paper's results on one sample: table 1 is `feature_sets`, table 2 `methods`, and figure 4 `links_given`."""

    has_agents: bool
    radius_km: float | None
    weeks: LabelledPairs
    cookies: LabelledPairs
    feature_sets: ResultTable
    methods: ResultTable
    links_given: dict[float, list[list[Measure]]]  # by share, without transitivity and then with it


def run_experiments(sample: Sample, advance: Callable[[float], None]) -> ExperimentFindings:
    """Run every experiment. `advance` is called with each finished share of the work, and the shares add up to 1."""
    clicks = sample.clicks[~sample.shared]
    check_enough(len(np.unique(clicks["account"])))
    radius_km = merge_radius_km(clicks)
    weeks, cookies = (pairing(clicks, radius_km or MERGE_RADIUS_KM) for pairing in (week_pairs, cookie_pairs))
    has_agents = bool(clicks["browser"].any())
    presets = {name: rules if has_agents else without_agents(rules) for name, rules in PRESETS.items()}
    folds = {name: learn_folds(weeks, presets[name]) for name in {*_TABLE_1.values(), *_TABLE_2.values()}}
    feature_sets: dict[tuple[str, ...], Floats] = {
        (label,): _by_rules(weeks, folds[name]) for label, name in _TABLE_1.items()
    }
    methods: dict[tuple[str, ...], Floats] = {
        ("PSL", label): _by_rules(weeks, folds[name]) for label, name in _TABLE_2.items()
    }
    advance(0.2)
    for method, classify in CLASSIFIERS.items():
        methods |= {(method, label): _by_classifier(weeks, folds[name], classify) for label, name in _TABLE_2.items()}
        advance(0.6 / len(CLASSIFIERS))
    given = with_links_given(cookies, learn_folds(cookies, presets[_FULL]))
    advance(0.2)
    links_given = dict(zip(GIVEN_SHARES, map(compare, given), strict=True))
    return ExperimentFindings(
        has_agents, radius_km, weeks, cookies, _compared(feature_sets), _compared(methods), links_given
    )


def _compared(runs: dict[tuple[str, ...], Floats]) -> ResultTable:
    return dict(zip(runs, compare(np.array(list(runs.values()))), strict=True))


def _by_rules(pairs: LabelledPairs, folds: list[Fold]) -> Floats:
    """By fold: precision, recall and F1, at the threshold that is best on the other folds."""
    scores = []
    for tested, model, predicates in folds:
        truth = pair_truth(model, predicates)
        _, threshold = best_cut(truth[~tested], pairs.same[~tested])
        scores.append(accuracy(truth[tested] >= threshold, pairs.same[tested]))
    return np.array(scores)


def _by_classifier(pairs: LabelledPairs, folds: list[Fold], classify: Callable[[Floats, Mask, Floats], Mask]) -> Floats:
    scores = []
    for tested, _, predicates in folds:
        rows = similarities(predicates)
        scores.append(accuracy(classify(rows[~tested], pairs.same[~tested], rows[tested]), pairs.same[tested]))
    return np.array(scores)
