import math

import numpy as np
import pytest
from scipy.stats import ttest_rel

from stitch_core.learn.weights import Labels, fit_rules
from stitch_core.model.model import Cut, Model
from stitch_core.model.presets import PRESETS
from stitch_core.model.rule_text import parse_rules
from stitch_core.model.rules import PREDICATES
from stitch_core.papers.kim.entropy import signals_of
from stitch_core.papers.kim.folds import best_cut, compare, learn_folds
from stitch_core.papers.kim.pairs import cookie_pairs, merge_radius_km, week_pairs
from stitch_core.papers.kim.sample import sample_of
from stitch_core.papers.kim.transitivity import with_links_given
from stitch_core.settings import Settings
from tests.support.clicks import CAFE, HOME, TODAY, address, click, decoded
from tests.support.site import MemoryLog


def sampled(records):
    return sample_of(MemoryLog(decoded(records)), Settings(), TODAY)


def cookies(account, count, **fields):
    return [click(f"{account}-{number}", user_id=account, **fields) for number in range(count)]


def test_the_sample_is_two_weeks_of_consenting_accounts_with_2_to_20_cookies():
    kept = [*cookies("two", 2), *cookies("twenty", 20), click("two-0", 1), click("family", user_id="two")]
    others = [*cookies("one", 1), *cookies("many", 21), *cookies("shy", 2, consent=False), click("stranger")]
    sample = sampled(
        [*kept, kept[0], *others, click("two-0", 20), click("family", 2), click("family", 20, user_id="x1")]
    )
    assert set(sample.clicks["fingerprint"]) == set(decoded(kept).rows["fingerprint"])
    assert (len(sample.clicks), sample.shared.sum()) == (len(kept), 1)


def test_entropies_of_two_accounts_that_meet_in_a_cafe():
    places = {"ann": (HOME, CAFE), "bob": (CAFE, CAFE)}
    records = [click(f"{name}-{n}", user_id=name, ip=ip) for name, ips in places.items() for n, ip in enumerate(ips)]
    cookie, ip, agent, *_ = signals_of(sampled(records).clicks)
    assert (cookie.uniqueness, cookie.reliability) == pytest.approx((1, 1 - math.log(2) / math.log(4)))
    cafe_bits = -(1 / 3 * math.log2(1 / 3) + 2 / 3 * math.log2(2 / 3))
    assert (ip.values, ip.uniqueness, ip.reliability) == pytest.approx((2, 1 - cafe_bits / 2, 1 - 1 / 2))
    assert (agent.coverage, agent.uniqueness) == (0, None)


def test_the_frequent_pair_ignores_order_and_rare_positions():
    lats = {"ann-0": (1, 1, 1, 2, 2, 3), "ann-1": (2, 2, 2, 1, 1, 4)}
    records = [
        click(visitor, minute=minute, user_id="ann", lat=48.1234 + lat / 100, lon=11.5678)
        for visitor, own in lats.items()
        for minute, lat in enumerate(own)
    ]
    clicks = sampled([*records, *cookies("bob", 2, lat=48.1335, lon=11.5678)]).clicks
    *_, position, pair = signals_of(clicks)
    assert (position.values, pair.values, pair.reliability) == (5, 2, 1)
    assert merge_radius_km(clicks) == pytest.approx(1.112, abs=0.001)  # Bob's position is no neighbour of Ann's


@pytest.fixture(scope="module")
def movers():
    """Each account has one cookie in week one and three in week two, of which one is at a new address."""
    return sampled(
        [
            click(f"c{person}-{cookie}", 13 * (cookie > 0), user_id=f"u{person}", ip=address(2 * person + cookie // 3))
            for person in range(200)
            for cookie in range(4)
        ]
    ).clicks


def test_week_one_by_login_meets_week_two_by_cookie_and_folds_share_no_profile(movers):
    pairs = week_pairs(movers, 1.6)
    assert (pairs.accounts, len(pairs.same), pairs.same.sum()) == (200, 1200, 600)
    shares_address = pairs.predicates[:, PREDICATES.index("SimIP")] > 0
    assert (shares_address[pairs.same].sum(), shares_address[~pairs.same].sum()) == (400, 0)
    ends = np.append(pairs.first, pairs.second)
    assert len(set(zip(ends, np.tile(pairs.folds, 2), strict=True))) == len(set(ends))


def test_given_links_raise_recall_only_through_transitivity(movers):
    pairs = cookie_pairs(movers, 1.6)
    precision, recall, _ = with_links_given(pairs, learn_folds(pairs, PRESETS["ip"])).mean(axis=2).T
    assert (precision == 1).all()
    assert (recall[0] == recall[0, 0]).all()
    assert recall[1, 0] == recall[0, 0] == pytest.approx(0.5, abs=0.05)
    assert (np.diff(recall[1]) > 0).all()


def test_a_run_is_tested_against_its_nearest():
    runs = np.random.default_rng(0).normal(0, 0.02, (3, 10, 1)) + np.array([0.5, 0.9, 0.52])[:, None, None]
    found = [measures[0].p_value for measures in compare(runs)]
    assert found == pytest.approx([ttest_rel(runs[a], runs[b]).pvalue[0] for a, b in ((0, 2), (1, 2), (2, 0))])


def test_a_pair_without_evidence_is_never_linked():
    assert best_cut(np.array([0, 0, 0, 0.4]), np.array([1, 1, 1, 1], bool)) == pytest.approx((0.4, 0.4))


@pytest.mark.parametrize("power", ["^2", ""])
def test_learning_finds_k_and_the_rule_that_matters(power):
    generator = np.random.default_rng(0)
    km, predicates = generator.exponential(2, 5000), generator.integers(0, 1000, (5000, len(PREDICATES)), np.uint16)
    labels = Labels(predicates, generator.random(5000) < np.exp(-km), np.ones(5000))
    rules = parse_rules("\n".join(f"{name}(A, B) -> SameUser(A, B) {power}" for name in ("Close", "SimIP")), "")
    model = fit_rules(Model(caps={}, forest=None, rules=rules, cut=Cut(0.5)), labels, km)
    close, ip = (rule.weight for rule in model.rules.evidence)
    assert model.closeness_a_km == 1
    assert ip < close / 20
