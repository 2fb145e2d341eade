"""The graph's work on all visitors or pairs is cut into steps, and its rows leave memory. Neither changes a result."""

import itertools
import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from msgspec import structs

from stitch_core.base.units import DAY_US
from stitch_core.clicks.hashes import id_hash
from stitch_core.graph.feed import EventReason
from stitch_core.graph.questions import UnknownError
from stitch_core.infer import machines
from stitch_core.infer.machines import MOST_VISITORS
from stitch_core.messages import Erasure, Forget, Receipt, Rescored, Scores, Sightings, TakeBack, Verdict
from stitch_core.model.model import LOGINS_ONLY, Cut
from stitch_core.model.rules import PREDICATE_SCALE, PREDICATES
from stitch_core.state.disk_table import DiskTable
from stitch_core.state.long_key_lists import KEYS_A_PAGE
from stitch_core.state.pager import Pager
from streams.models.files import DEFAULT, read_model
from tests.support.clicks import FIRST_DAY, address, click, passers
from tests.support.disks import MemoryDisk, everything
from tests.support.feed import groups_of
from tests.support.models import ip_model
from tests.support.operated import Operated
from tests.support.slow_graph import Slow
from tests.support.stages import Evicting, Recorded, Restarting, Running, plain
from tests.support.streams import SHORT, random_steps
from tests.support.views import final_view

MODELS = [ip_model(transitivity=2.0), ip_model(cap=3, threshold=0.6), ip_model(cap=5, threshold=0.25)]
VISITORS = [f"v{number}" for number in range(16)]


@pytest.fixture(autouse=True)
def _rows_move_at_every_read(monkeypatch):
    """A read from disk may replace a table's array. Here it always does, and spoils the old one."""
    fetch = DiskTable._load_unchanged

    def moving(table, patch):
        if len(patch.keys):
            old, table.rows = table.rows, table.rows.copy()
            old.view(np.uint8)[:] = 0x55
        fetch(table, patch)

    monkeypatch.setattr(DiskTable, "_load_unchanged", moving)


def operated_at_random(seed, settings, models=MODELS):
    """A site that met random clicks, rollouts, pauses and commands."""
    rng, site = random.Random(seed), Operated(models[0], host=Recorded, **settings)
    for records in random_steps(seed, 24):
        site.send(*records)
        match rng.randrange(12):
            case 0 | 1:
                site.adopt(rng.choice(models))
            case 2:
                site.adopt(LOGINS_ONLY)
            case 3:
                site.tell([TakeBack("id", rng.choice(models).fingerprint())])
            case 4:
                site.declare(*rng.sample(VISITORS, 2), same=rng.random() < 0.5)
            case 5:
                site.tell([Erasure(np.array([id_hash(rng.choice(VISITORS))], np.uint64), np.ones(1, int), [], 0)])
    return site


def starts_a_sweep(message):
    is_clock = isinstance(message, Sightings) and not len(message.visitors)
    return is_clock or isinstance(message, TakeBack) or (isinstance(message, Rescored) and message.is_complete)


def evidence_of(stage):
    rows = everything(stage.tables["pairs"]).rows
    return plain(rows[["first", "second", "latest", "kept", "baseline"]])


def standings(rows):
    return {visitor: (row.basis, row.user_id, row.inferred_user_id) for visitor, row in rows.items()}


@pytest.mark.parametrize("seed", range(12))
def test_messages_that_come_during_a_sweep_have_the_effect_that_they_would_have_after_it(seed):
    site = operated_at_random(seed, SHORT)
    slow, overtaking = Slow(MODELS[0], SHORT, Restarting if seed % 4 == 0 else Evicting), 0
    for message in site.graph.messages:
        if starts_a_sweep(message):
            slow.finish()
        overtaking += slow.owes
        slow.step(message)
    slow.finish()
    assert overtaking > 10
    assert groups_of(slow.rows()) == groups_of(site.rows)
    assert standings(slow.rows()) == standings(site.rows)
    assert evidence_of(slow.host.stage) == evidence_of(site.graph.stage)


@pytest.mark.parametrize("seed", range(12, 20))
def test_sweeps_that_overtake_each_other_keep_the_feed_valid_and_the_logins_exact(seed):
    site, slow = operated_at_random(seed, SHORT), Slow(MODELS[0], SHORT)
    for message in site.graph.messages:
        slow.step(message)
    slow.finish()
    certain = [
        {visitor: row[1:3] for visitor, row in rows.items() if row.basis in ("login", "shared")}
        for rows in (slow.rows(), site.rows)
    ]
    assert certain[0] == certain[1]
    assert slow.rows().keys() == site.rows.keys()
    assert len(set(slow.column("pairs", "revision"))) <= 1
    assert not len(everything(slow.host.stage.tables["waiting"]).keys)


@pytest.mark.parametrize("seed", range(20, 28))
def test_a_large_step_that_is_solved_in_parts_gives_a_valid_feed_and_the_same_groups(seed):
    settings = SHORT | {"retention_days": 400}
    site, slow = Operated(MODELS[0], host=Recorded, **settings), Slow(MODELS[0], settings)
    for number, records in enumerate(random_steps(seed, 24, days_pass=False)):
        site.send(*records)
        if number % 4 == 3:
            follow(slow, site)
            assert groups_of(slow.rows()) == groups_of(site.rows)


def test_a_paced_graph_gives_a_valid_feed_and_ends_with_the_same_groups():
    assert sum(map(steps_that_leave_unsolved, range(30, 42))) > 20


def steps_that_leave_unsolved(seed):
    rng, settings = random.Random(seed), SHORT | {"retention_days": 400}
    site, waited = Operated(MODELS[0], host=Recorded, **settings), 0
    slow = Slow(MODELS[0], settings, Restarting if seed % 4 == 0 else Evicting, is_paced=True)
    for records in random_steps(seed, 24, days_pass=seed % 2):
        site.send(*records)
        if rng.random() < 0.2:
            site.declare(*rng.sample(VISITORS, 2), same=rng.random() < 0.5)
        elif rng.random() < 0.1:
            site.forget([rng.choice(VISITORS)], day=-1)
    for message in site.graph.messages:
        slow.step(message)
        waited += len(slow.host.stage.tables["unsolved"]) > 0
    slow.finish()
    assert standings(slow.rows()) == standings(site.rows)
    assert groups_of(slow.rows()) == groups_of(site.rows)
    return waited


@pytest.mark.parametrize("seed", range(42, 50))
def test_a_paced_graph_keeps_the_feed_valid_through_rollouts_and_expiry_and_leaves_nothing_unsolved(seed):
    site, slow = operated_at_random(seed, SHORT), Slow(MODELS[0], SHORT, is_paced=True)
    for message in site.graph.messages:
        slow.step(message)
    slow.finish()
    assert slow.rows().keys() == site.rows.keys()
    assert not solved_again(slow.host.stage)


def solved_again(stage):
    """The events of solving every visitor once more."""
    return stage._publisher.publish(
        EventReason.EVIDENCE, stage.people.visitors.find(everything(stage.people.visitors).keys)
    )


def scores_of(pairs):
    """`pairs` gives the Score, SimIP and SimUA of each two visitors."""
    ends = np.sort(np.array([list(map(id_hash, pair)) for pair in pairs], np.uint64), axis=1)
    predicates = np.zeros((len(pairs), len(PREDICATES)), np.uint16)
    columns = [PREDICATES.index(name) for name in ("Score", "SimIP", "SimUA")]
    predicates[:, columns] = np.array(list(pairs.values())) * PREDICATE_SCALE
    return Scores(*ends.T.copy(), predicates)


SCORE_MODEL = structs.replace(ip_model(), rules=read_model(DEFAULT).rules, cut=Cut(0.7))
STRONG, MACHINE, GONE = (1, 0, 0), (0.2, 1, 1), (0, 0, 0)


def with_visitors(count, logins, **options):
    site, slow = Operated(host=Recorded), Slow(SCORE_MODEL, {}, **options)
    site.send(*(click(f"v{n}", user_id=logins.get(n)) for n in range(count)))
    slow.step(*(message for message in site.graph.messages if isinstance(message, Sightings)))
    slow.finish()
    return slow


def test_a_paced_step_solves_a_part_of_what_its_scores_reach():
    slow = with_visitors(400, {}, rows_a_step=16, is_paced=True)
    steps = [slow.step(scores_of({(f"v{n}", f"v{n + 1}"): STRONG for n in range(0, 400, 2)})), *slow.finish()]
    assert len(groups_of(slow.rows())) == 200
    assert largest(steps) <= 4 * 16


def test_a_paced_step_solves_less_where_that_is_slow():
    def steps(seconds_a_part):
        slow = with_visitors(
            400, {}, rows_a_step=2000, is_paced=True, timer=itertools.count(0.0, seconds_a_part).__next__
        )
        made = [slow.step(scores_of({(f"v{n}", f"v{n + 1}"): STRONG for n in range(0, 400, 2)})), *slow.finish()]
        assert len(groups_of(slow.rows())) == 200
        return len(made)

    assert steps(1e-6) <= 2 < 10 < steps(1.0)


@pytest.mark.parametrize("links", [(STRONG, MACHINE), (MACHINE,)])
def test_a_change_reads_no_more_for_a_long_chain_of_machines(links, monkeypatch):
    slow = with_visitors(3000, {n: f"u{n}" for n in range(0, 3000, 20)}, rows_a_step=20_000)
    slow.step(scores_of({(f"v{n}", f"v{n + 1}"): links[n % len(links)] for n in range(2999)}))
    read, fetch = Counter(), DiskTable._load_unchanged
    monkeypatch.setattr(DiskTable, "_load_unchanged", lambda *a: (read.update(rows=len(a[1].keys)), fetch(*a)))
    slow.host.step([scores_of({("v1502", "v1503"): (0.9, 0, 0)})])
    assert read["rows"] < 6 * MOST_VISITORS


@pytest.mark.parametrize("seed", range(6))
def test_changes_to_machines_of_any_size_reach_all_that_they_affect(seed, monkeypatch):
    monkeypatch.setattr(machines, "MOST_VISITORS", 5)
    rng = random.Random(seed)
    slow = with_visitors(60, {n: f"u{n}" for n in range(0, 60, 5)}, rows_a_step=20_000, host=Running)
    pairs = [(f"v{a}", f"v{b}") for a in range(60) for b in range(a + 1, min(a + 4, 60))]
    for _ in range(150):
        slow.step(
            scores_of(
                {
                    pair: rng.choice([STRONG, MACHINE, (1, 1, 1), (0.4, 0, 0), GONE, GONE])
                    for pair in rng.sample(pairs, 3)
                }
            )
        )
        assert not solved_again(slow.host.stage)
    assert groups_of(slow.rows())


def households(count, **settings):
    """A site of so many homes with two visitors each, and a slow graph that has caught up with it."""
    site = Operated(host=Recorded, **settings)
    site.send(*(click(f"{name}{home}", ip=address(home)) for home in range(count) for name in "ab"), *passers(0))
    slow = Slow(ip_model(), settings, rows_a_step=16)
    follow(slow, site)
    assert len(groups_of(slow.rows())) == count
    return site, slow


def follow(slow, site):
    """Pass on what the site's graph got since the last call. Returns the events of each step that this takes."""
    messages, site.graph.messages = site.graph.messages, []
    return [slow.step(*messages), *slow.finish()]


def largest(steps):
    return max(sum(len(event.visitor_ids) for event in events) for events in steps)


def test_a_pause_a_resume_and_a_take_back_each_move_a_few_visitors_a_step():
    site, slow = households(100)
    for model, groups in ((LOGINS_ONLY, 0), (ip_model(), 100), (LOGINS_ONLY, 0)):
        site.adopt(model)
        steps = follow(slow, site)
        assert (len(groups_of(slow.rows())), len(steps), largest(steps)) == (groups, 7, 32)
        assert {event.reason for events in steps for event in events} == {"model"}
    slow.step(TakeBack("id", ip_model().fingerprint()))
    assert slow.outputs == []
    slow.finish()
    assert slow.outputs == [Receipt("id", pairs=100)]


def test_a_threshold_that_moves_with_the_age_joins_a_few_visitors_a_step():
    site = Operated(host=Recorded)
    site.send(*(click(f"{name}{home}", ip=address(home)) for home in range(100) for name in "ab"))
    slow = Slow(structs.replace(ip_model(), cut=Cut(0.4, young=((5.0, 0.95),))), {}, rows_a_step=16)
    slow.step(*(message for message in site.graph.messages if not isinstance(message, Rescored)))
    slow.finish()
    assert not groups_of(slow.rows())
    nobody = np.zeros(0, np.uint64)
    steps = [slow.step(Scores(nobody, nobody, np.zeros((0, len(PREDICATES)), np.uint16), days=6)), *slow.finish()]
    assert (groups_of(slow.rows()), len(steps), largest(steps)) == (groups_of(site.rows), 7, 32)


def test_a_visitor_that_clicks_during_a_pause_is_parted_from_its_guess_at_once():
    site, slow = households(100)
    site.adopt(LOGINS_ONLY)
    slow.step(*site.graph.messages)
    waiting = min(visitor for visitor, row in slow.rows().items() if row.basis == "inferred")
    site.graph.messages.clear()
    site.send(click(waiting, minute=5, user_id="ann"))
    slow.step(*site.graph.messages)
    assert slow.owes
    assert not any(waiting in group for group in groups_of(slow.rows()))


def test_a_view_on_disk_gives_the_answers_of_one_in_memory():
    graph = operated_at_random(3, SHORT | {"retention_days": 400}).graph.stage
    whole, on_disk = final_view(graph), final_view(graph)
    pager = Pager(on_disk.tables, lambda _, table: MemoryDisk(table), budget_bytes=0)

    def answer(view, question, *ids):
        pager.trim()
        try:
            return getattr(view, question)(*ids)
        except UnknownError as error:
            return str(error)

    logins = ["front-desk", *(f"account-{number}" for number in range(8))]
    for question in [
        *(("explain", first, second) for first, second in pairwise(VISITORS)),
        *(("user", login) for login in logins),
        *(("identity", f"i{number:x}") for number in range(30)),
        ("lookup", VISITORS, logins),
    ]:
        assert answer(on_disk, *question) == answer(whole, *question)


def test_explain_reads_a_pair_that_a_pause_has_not_reached_under_its_own_model():
    site, slow = households(100)
    site.adopt(LOGINS_ONLY)
    slow.step(*site.graph.messages)
    answer = final_view(slow.host.stage).explain(*min(map(sorted, groups_of(slow.rows()))))
    assert (answer["joined"], answer["pair"]["evidence"]["truth"]) == (True, 0.9)


def test_the_retention_erases_a_few_visitors_a_step_and_leaves_nothing_of_them():
    site, slow = households(100, **SHORT)
    site.wait(*range(1, 8))
    steps = follow(slow, site)
    assert largest(steps) <= 2 * 16
    assert slow.rows().keys() == site.rows.keys()
    assert not any(visitor.startswith(("a", "b")) for visitor in slow.rows())
    listed = everything(slow.host.stage.tables["visitors by day"]).items.items["key"]
    assert sorted(listed) == sorted(map(id_hash, slow.rows()))
    assert [len(everything(slow.host.stage.tables[name]).keys) for name in ("pairs", "identities")] == [0, 0]


def test_visitors_past_the_retention_are_gone_for_a_message_that_comes_before_the_sweep():
    site, slow = Operated(host=Recorded, **SHORT), Slow(ip_model(), SHORT)
    site.send(*(click(f"old-{number}", user_id=f"u{number}") for number in range(40)), *passers(0))
    site.wait(*range(1, 6))
    follow(slow, site)
    site.wait(6)
    slow.step(*site.graph.messages)
    before = slow.rows()
    first, second = [number for number in range(40) if f"old-{number}" in before][:2]
    site.graph.messages.clear()
    site.send(click("new", 6, user_id=f"u{first}"))
    slow.step(*site.graph.messages, Verdict("id", (f"old-{second}", "new"), same=False))
    assert f"old-{first}" not in slow.rows()
    assert slow.rows()["new"].identity_id != before[f"old-{first}"].identity_id
    assert f"no visitor 'old-{second}'" in slow.outputs[-1].refusal
    assert slow.owes


def with_a_placeholder(visitors):
    site = Operated(host=Recorded)
    site.send(*(click(f"v{number}", minute=number / 10, user_id="guest-7") for number in range(visitors)), *passers(0))
    slow = Slow(ip_model(), {}, rows_a_step=400)
    follow(slow, site)
    return site, slow


def longest_list(slow):
    tables = slow.host.stage.tables.values()
    return max(everything(table).items.sizes.max(initial=0) for table in tables if table.has_items)


def rows_read_for(record, site, slow, monkeypatch):
    read, fetch = Counter(), DiskTable._load_unchanged
    monkeypatch.setattr(DiskTable, "_load_unchanged", lambda *a: (read.update(rows=len(a[1].keys)), fetch(*a)))
    site.send(record)
    slow.host.step(site.graph.messages)
    return read["rows"]


def test_one_more_login_to_a_placeholder_reads_and_writes_no_more_for_its_size(monkeypatch):
    site, slow = with_a_placeholder(3000)
    assert longest_list(slow) <= 256
    assert rows_read_for(click("one-more", minute=600, user_id="guest-7"), site, slow, monkeypatch) < 10


def test_one_id_for_all_users_reads_and_writes_no_more_for_their_number(monkeypatch):
    site, slow = Operated(host=Recorded), Slow(ip_model(), {})
    site.send(*(click("everyone", minute=number / 10, user_id=f"u{number}") for number in range(3000)))
    follow(slow, site)
    assert longest_list(slow) <= KEYS_A_PAGE
    assert rows_read_for(click("everyone", minute=600, user_id="one-more"), site, slow, monkeypatch) < 10
    assert slow.rows()["everyone"].basis == "shared"
    site.graph.messages.clear()
    site.forget(["everyone"])
    follow(slow, site)
    tables = slow.host.stage.tables
    assert [len(everything(tables[name]).keys) for name in ("accounts", "logins", "partner pages")] == [0, 0, 0]


def test_an_account_with_thousands_of_visitors_is_stored_in_short_lists():
    settings = {"max_login_visitors": 10_000}
    site, slow = Operated(host=Recorded, **settings), Slow(ip_model(), settings)
    for part in range(3):
        site.send(*(click(f"v{part}-{n}", minute=n, user_id="ann") for n in range(900)))
    site.forget(["v0-7", "v2-7"])
    for message in site.graph.messages:
        slow.step(message)
    assert longest_list(slow) <= KEYS_A_PAGE
    members = final_view(slow.host.stage).user("ann")["members"]
    assert [member["visitor_id"] for member in members] == list(site.rows)
    assert len(members) == 2698


@pytest.mark.parametrize("dry_run", [False, True])
def test_forgetting_a_placeholder_covers_all_its_devices_in_parts(dry_run):
    _, slow = with_a_placeholder(1000)
    slow.outputs.clear()
    slow.step(Forget("id", (FIRST_DAY + 1) * DAY_US, [], ["guest-7"], dry_run))
    slow.finish()
    receipts = [output for output in slow.outputs if isinstance(output, Receipt)]
    assert [receipt.more for receipt in receipts] == [True, True, True, False]
    assert sorted(text for receipt in receipts for text in receipt.erased) == sorted(f"v{n}" for n in range(1000))
    slow.step(*(output for output in slow.outputs if isinstance(output, Erasure)))
    assert sum(visitor.startswith("v") for visitor in slow.rows()) == 1000 * dry_run
    assert slow.host.stage.people.placeholder_logins() == ["guest-7"] * dry_run
