"""The profile stage keeps its state on disk: results do not depend on that, and no step grows with the site."""

import random
from collections import Counter
from functools import partial

import numpy as np
import pytest

from stitch_core.clicks.hashes import id_hashes
from stitch_core.messages import Adopt, Profiles, Sharding, Tally, Visits
from stitch_core.profile import ProfileStage, expiry, stage, visit_lists
from stitch_core.settings import Settings
from stitch_core.state import day_index, paged_sets
from tests.support.clicks import FIRST_DAY, address, click, passers
from tests.support.disks import MemoryDisk, everything
from tests.support.profiles import arriving, erasure, rows_held
from tests.support.stages import Evicting, Restarting, Running, fully, plain

SHORT = Settings(window_days=2, retention_days=5)
make = partial(ProfileStage, SHORT, b"key", keeps_trails=True)


def random_steps(seed):
    """Late and repeated clicks, logins, consent, erasures and new shardings, over several retentions."""
    rng, day, sent, steps = random.Random(seed), 0, [], []
    visitors, users = [f"visitor-{number}" for number in range(12)], [f"user-{number}" for number in range(4)]

    def record():
        visitor = rng.choice([None, visitors[0], visitors[0], rng.choice(visitors), rng.choice(visitors)])
        fields = {"ip": address(rng.randrange(4)), "url": f"https://shop.example/{rng.randrange(5)}"}
        if visitor is None or rng.random() < 0.2:
            fields["user_id"] = rng.choice(users)
        if rng.random() < (0.1 if visitor else 0.5):
            fields["consent"] = rng.random() < 0.7
        return click(visitor, day - rng.choice([0, 0, 0, 0, 1, 3, 7, -2]), rng.randrange(1440), **fields)

    for number in range(40):
        day += rng.choice([0, 0, 0, 1, 1, 3])
        records = [record() for _ in range(rng.randrange(25))] + rng.sample(sent[-150:], min(len(sent), 4))
        sent += records
        steps.append(arriving(passers(day) + records))
        if rng.random() < 0.15:
            steps.append([erasure(rng.sample(visitors[1:], 2), rng.sample(users, rng.randrange(2)), day - 1)])
        if rng.random() < 0.1:
            steps.append([Adopt("", Sharding(number, 4))])
    return steps, day


def use_small_pages(monkeypatch):
    monkeypatch.setattr(paged_sets, "MEMBERS_A_PAGE", 2)
    monkeypatch.setattr(visit_lists, "VISITS_A_PAGE", 3)
    monkeypatch.setattr(day_index, "_ROWS_A_PAGE", 2)


@pytest.mark.parametrize("host", [Evicting, Restarting])
@pytest.mark.parametrize("seed", range(3))
def test_results_depend_on_neither_the_disk_nor_the_pages_nor_the_sweep(seed, host, monkeypatch):
    (steps, last_day), in_memory = random_steps(seed), Running(make)
    expected = [plain(fully(in_memory, messages)) for messages in steps]

    use_small_pages(monkeypatch)
    rng, on_disk, sweep, behind = random.Random(seed), host(make), day_index.DayIndex.sweep, 0
    with monkeypatch.context() as slow:
        slow.setattr(day_index.DayIndex, "sweep", lambda index, _: rng.random() < 0.3 and sweep(index, 3))
        for messages, outputs in zip(steps, expected, strict=True):
            assert plain(on_disk.step(messages)) == outputs
            behind += on_disk.stage.owed.work
    assert behind > len(steps) / 2
    assert rows_held(on_disk)["visit pages"]

    for day in range(last_day + 1, last_day + 10):
        fully(on_disk, arriving(passers(day)))
    fully(on_disk, [erasure([f"passer-{number}" for number in range(10)])])
    assert rows_held(on_disk).keys() <= {"account consent"}
    assert (everything(on_disk.stage.tables["account consent"]).rows["refused_us"] > 0).all()


def test_an_erasure_leaves_no_page_of_a_busy_visitor_or_login(monkeypatch):
    use_small_pages(monkeypatch)
    host, visitors = Restarting(make), [f"visitor-{number}" for number in range(20)]
    records = [click("kiosk", 0, 40 * number, user_id=f"user-{number}") for number in range(30)]
    records += [click(visitor, user_id="user-0") for visitor in visitors]
    host.step(arriving(records + [click(None, 0, minute, user_id="user-0", consent=False) for minute in range(9)]))
    (visits,) = (it for it in host.step([erasure(["kiosk"], ["user-0"])]) if isinstance(it, Visits))
    assert (len(visits.removed), rows_held(host)) == (len(records), {})


def test_evidence_that_awaits_the_sweep_is_not_counted_as_a_loss(monkeypatch):
    monkeypatch.setattr(day_index.DayIndex, "sweep", lambda *_: None)
    host = Evicting(make)
    for day in range(4):
        host.step(arriving([*passers(day), click(f"only-on-{day}", day)]))
    assert [host.stage.count_with_evidence_before(FIRST_DAY + day) for day in (1, 2, 3)] == [0, 11, 12]


class Traffic:
    """Counts the rows and items that all disks read and write."""

    def __init__(self, monkeypatch):
        self._count = Counter()
        read, write = MemoryDisk.read, MemoryDisk.write  # a scan reads too
        monkeypatch.setattr(MemoryDisk, "read", lambda disk, keys: self._noted("read", read(disk, keys)))
        monkeypatch.setattr(MemoryDisk, "write", lambda disk, patch: write(disk, self._noted("written", patch)))

    def _noted(self, way, patch):
        self._count[f"rows {way}"] += len(patch.keys) + len(patch.removed)
        self._count[f"items {way}"] += len(patch.items.items) if patch.items else 0
        return patch

    def of_step(self, host, messages):
        self._count = Counter()
        host.step(messages)
        return self._count


def crowd(size):
    url = "https://shop.example/a"
    return [click(f"other-{at}", ip=address(at), url=url, user_id=f"login-{at}") for at in range(size)]


def test_no_step_reads_or_writes_more_on_a_larger_site(monkeypatch):
    monkeypatch.setattr(expiry, "ROWS_A_SWEEP", 50)
    monkeypatch.setattr(stage, "_PROFILES_A_MESSAGE", 50)
    monkeypatch.setattr(day_index, "_ROWS_A_PAGE", 10)
    traffic, costs = Traffic(monkeypatch), []
    for size in (1000, 4000):
        host, ann = Restarting(make), partial(click, "ann-phone", user_id="ann")
        fully(host, arriving([*crowd(size), *passers(0)]))
        fully(host, arriving([ann()]))
        steps = {
            "click": arriving([ann(minute=610)]),
            "refusal": arriving([click(None, 0, 620, user_id="ann", consent=False)]),
            "forget": [erasure(["ann-phone"], ["ann"])],
            "window": arriving(passers(3)),
            "retention": arriving(passers(6)),
            "sweep": [],
            "resend": [Adopt("", Sharding(1, 4))],
        }
        costs.append({name: traffic.of_step(host, messages) for name, messages in steps.items()})
        assert host.stage.owed.work
    small, large = costs
    for name in ("click", "refusal", "forget"):
        assert large[name] == small[name]
    # These vary a little with how many visitors the sweeps of two indexes happen to share.
    for name in ("window", "retention", "sweep", "resend"):
        for measure, count in large[name].items():
            assert 0 < count <= 1.5 * small[name][measure], (name, measure)


@pytest.mark.parametrize(
    "history",
    [
        [click("busy", day, 40 * number) for day in range(-399, 1) for number in range(10)],
        [click("busy", 0, number / 30) for number in range(30_000)],
        [click("busy", event_id=str(number)) for number in range(30_000)],
        [click("busy", user_id=f"user-{number}") for number in range(10_000)],
    ],
    ids=["400 days of visits", "a day of clicks", "clicks at one time", "logins"],
)
def test_a_click_of_a_busy_visitor_rewrites_little(history, monkeypatch):
    traffic, host = Traffic(monkeypatch), Evicting(lambda: ProfileStage(Settings()))
    fully(host, arriving([*passers(0), *history]))
    for day in (0, -200):
        cost = traffic.of_step(host, arriving([click("busy", day, user_id="new")]))
        assert cost["items written"] < 500
        assert cost["items read"] < 2000
    recent = [record for record in history if record["timestamp"] >= FIRST_DAY * 86_400]
    assert host.step(arriving(recent)) == [Tally(accepted=0, duplicate=len(recent))]


def test_a_resend_gives_each_visitor_with_evidence_once(monkeypatch):
    monkeypatch.setattr(stage, "_PROFILES_A_MESSAGE", 7)
    host = Restarting(make)
    for messages in (arriving(crowd(30)), arriving([*passers(3), click("other-1", 3)])):
        host.step(messages)
    resent = [it.visitors for it in fully(host, [Adopt("", Sharding(1, 4))]) if isinstance(it, Profiles)]
    expected = id_hashes(["other-1", *(record["visitor_id"] for record in passers(3))])
    assert np.concatenate(resent).tolist() == sorted(expected.tolist())
