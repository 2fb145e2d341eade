"""What match makes of the geo variants, of a user's function, and of rules that outweigh the trees."""

import math

import numpy as np
import pytest

from stitch_core.errors import StitchError
from stitch_core.match.score import overrules_score
from stitch_core.model.forest import Forest
from stitch_core.model.model import Cut, Model, Pooling
from stitch_core.model.presets import PRESETS
from stitch_core.model.rule_text import parse_rules
from stitch_core.model.rules import with_functions
from streams.models.files import load_model
from streams.models.rules import load_rules
from tests.support.clicks import CAFE, HOME, click
from tests.support.manual import write_sim_log
from tests.support.site import Site

KM_A_DEGREE = 111.195
DOUBTING = Forest(["gap"], [[0]], [[0.0]], [[-12.0, -12.0]], [])


def at(visitor, *kms):
    """A click each half hour, so far north of one point."""
    return [
        click(visitor, minute=600 + 30 * number, ip=HOME, lat=48.1234 + km / KM_A_DEGREE, lon=11.5678)
        for number, km in enumerate(kms)
    ]


@pytest.mark.parametrize(("geo", "km"), [("center", 21.5 / 3 - 11 / 5), ("freq", 10), ("core", 0.75), ("all", 0.25)])
def test_each_geo_variant_has_its_own_distance(geo, km):
    # In the core, 0 stands for 1. So b's 1.5 is matched with 0 there, and with 1 among all positions.
    site = Site(Model(caps={"ip": 2}, forest=None, closeness_a_km=0.1, rules=PRESETS[f"geo-{geo}"], cut=Cut(0.2)))
    (event,) = site.send(*at("a", 0, 0, 0, 1, 10), *at("b", 10, 10, 1.5))
    assert {each.signal: each.value for each in event.evidence}["geo"] == pytest.approx(math.exp(-0.1 * km), abs=0.006)


def reading(visitor, *pages, ip=HOME):
    return [click(visitor, ip=ip, url=f"https://shop.example/shoes/red/{page}") for page in pages]


@pytest.mark.parametrize(("threshold", "groups"), [(0.44, [["a", "b"]]), (0.47, [])])
def test_the_manuals_sim_log_is_the_jaccard_similarity_of_pages(tmp_path, threshold, groups):
    setting = write_sim_log(tmp_path)
    rules = load_rules(str(tmp_path / "browsing.rules"), [setting])
    site = Site(Model(caps={"ip": 9}, forest=None, rules=rules, cut=Cut(threshold)))
    site.send(*reading("a", 1, 2, 3), *reading("b", 2, 3, 4), *reading("c", 5), click("d", ip=HOME))
    assert site.groups == groups  # 2 of 4 pages, against a prior of a tenth, is 0.455


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda left, right: 1 / 0, "ZeroDivisionError"),
        (lambda left, right: left.seen("pages"), "no kind of token"),
        (lambda left, right: 0.5, "shape"),
        (lambda left, right: np.full(len(left), np.nan), "gave nan"),
        (lambda left, right: left.traits["days"] + 1, "gave 2.0"),
    ],
)
def test_a_faulty_function_is_named_with_its_fault(function, cause):
    rules = with_functions(parse_rules("Mine(A, B) -> SameUser(A, B)", "", ["Mine"]), {"Mine": function})
    with pytest.raises(StitchError, match=f"your predicate Mine .*{cause}"):
        Site(Model(caps={"ip": 9}, forest=None, rules=rules, cut=Cut(0.5))).send(*reading("a", 1), *reading("b", 1))


@pytest.mark.parametrize("layers", [(), (Pooling(Cut(0.5), DOUBTING),)])
def test_a_heavy_rule_links_a_pair_that_the_trees_call_hopeless(layers):
    rules = parse_rules("!Score(A, B) -> !SameUser(A, B) ^2\n3: SimIP(A, B) -> SameUser(A, B) ^2", "")
    site = Site(Model(caps={"ip": 2}, forest=DOUBTING, layers=layers, rules=rules, cut=Cut(0.5)))
    site.send(click("a", ip=HOME), click("b", ip=HOME))
    assert site.groups == [["a", "b"]]
    site.send(click("b", minute=700, ip=CAFE))
    assert site.groups == []


def test_the_default_model_still_drops_hopeless_pairs():
    assert not overrules_score(load_model("default"))
