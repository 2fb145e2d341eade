"""A new model goes in while the stages run."""

import pytest
from msgspec.structs import replace

from stitch_core.decode import decode
from stitch_core.messages import Adopt, TakeBack
from stitch_core.model.model import LOGINS_ONLY, Cut
from stitch_core.simulate import SITES, simulate
from streams.models.files import load_model
from tests.support.clicks import CAFE, HOME, OFFICE, address, click, passers
from tests.support.models import ip_model
from tests.support.operated import Operated
from tests.support.site import MemoryLog, told
from tests.support.stages import Restarting, Running
from tests.support.streams import random_steps

LOOSE, STRICT = ip_model(threshold=0.4), ip_model(threshold=0.6)


def households(day=0, first="a", second="b", ip=HOME):
    return [click(first, day, ip=ip), click(second, day, ip=ip), *passers(day)]


def test_the_same_model_again_says_nothing():
    site = Operated(LOOSE, host=Restarting)
    site.send(*households())
    assert site.matches[0].step([Adopt(LOOSE.encode().decode())]) == []


def test_only_what_the_new_model_judges_otherwise_changes():
    site = Operated(LOOSE, host=Restarting)
    site.send(*households(), click("c", ip=CAFE), click("d", ip=CAFE), click("d", minute=700, ip=OFFICE))
    event, _ = site.adopt(STRICT)  # one leaves, and the other is then alone
    assert (event.type, event.reason, event.model) == ("split", "model", STRICT.fingerprint())
    assert site.groups == [["a", "b"]]


@pytest.mark.parametrize(("partitions", "host"), [(1, Running), (3, Restarting)])
@pytest.mark.parametrize("seed", range(3))
def test_within_the_window_the_groups_become_those_of_the_new_model(seed, partitions, host):
    new = ip_model(cap=6, threshold=0.3, transitivity=2.0)
    changed, always = Operated(STRICT, partitions, host), Operated(new)
    for number, records in enumerate(random_steps(seed, 12, days_pass=False)):
        if number == 8:
            assert {event.reason for event in changed.adopt(new)} <= {"model"}
        changed.send(*records)
        always.send(*records)
    assert changed.groups == always.groups != []


def test_the_graph_waits_for_every_match_partition():
    site = Operated(LOOSE, partitions=2, host=Restarting)
    site.send(*(record for n in range(8) for record in households(0, f"a{n}", f"b{n}", address(n))))
    first, second = (host.step([Adopt(LOGINS_ONLY.encode().decode())]) for host in site.matches)
    assert site.tell(first) == []
    site.tell(second)
    assert site.groups == []


def test_a_link_whose_evidence_has_left_the_window_survives_a_higher_threshold():
    default = load_model("default")
    site = Operated(replace(default, cut=Cut(0.05)), window_days=2)
    site.send(*households())
    site.wait(10)
    assert site.groups == [["a", "b"]]
    assert site.adopt(replace(default, cut=Cut(0.97))) == []
    assert site.adopt(default) == []


def test_logins_only_takes_back_every_guess_and_going_back_loses_none():
    site = Operated(LOOSE, window_days=2, host=Restarting)
    site.send(*households(), *(click(visitor, user_id="ann") for visitor in "xy"))
    site.wait(300)
    assert {event.reason for event in site.adopt(LOGINS_ONLY)} == {"model"}
    assert site.groups == [["x", "y"]]
    site.adopt(STRICT)
    assert site.groups == [["a", "b"], ["x", "y"]]


def test_logins_only_and_back_gives_a_site_with_expired_days_the_same_groups():
    model, clicks = load_model("default"), decode(simulate(SITES["shop"], 600, 9, seed=1).lines().splitlines()).clicks
    site, log = Operated(model, window_days=4), MemoryLog(clicks)
    for day in log.days:
        for batch in log.batches(day):
            site.send_clicks(batch)
    before = site.groups
    assert len(site.adopt(LOGINS_ONLY)) > 20
    site.adopt(model)
    assert site.groups == before


def test_a_guess_whose_clicks_leave_the_window_under_logins_only_comes_back():
    site = Operated(LOOSE, window_days=2, host=Restarting)
    site.send(*households())
    site.adopt(LOGINS_ONLY)
    site.wait(10)
    site.adopt(LOOSE)
    assert site.groups == [["a", "b"]]


@pytest.mark.parametrize("days", [(), (1,)])
def test_after_logins_only_a_new_model_judges_anew_what_is_still_in_the_window(days):
    site = Operated(LOOSE, window_days=2)
    site.send(*households(), click("b", minute=700, ip=OFFICE))
    assert site.groups == [["a", "b"]]
    site.adopt(LOGINS_ONLY)
    site.wait(*days)
    assert site.adopt(STRICT) == []


def test_a_bad_models_guesses_can_be_dropped_for_good_under_logins_only():
    site = Operated(LOOSE, window_days=2)
    site.send(*households())
    site.wait(10)
    site.adopt(LOGINS_ONLY)
    site.tell([TakeBack("id", LOOSE.fingerprint())])
    assert site.adopt(LOOSE) == []


def test_one_models_old_guesses_can_be_taken_back_and_anothers_stay():
    site = Operated(STRICT, window_days=2, host=Restarting)
    site.send(*households())
    site.wait(10)
    site.adopt(LOOSE)
    site.send(*households(10, "c", "d", CAFE))
    site.wait(20)
    assert site.tell([TakeBack("id", LOOSE.fingerprint())]) == []
    assert "in force" in site.receipt.refusal
    assert site.adopt(STRICT) == []
    assert told(site.tell([TakeBack("id", LOOSE.fingerprint())]))[0][:2] == ("split", "operator")
    assert (site.groups, site.receipt.pairs) == ([["a", "b"]], 1)
