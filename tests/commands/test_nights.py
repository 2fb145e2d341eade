"""`stitch replay --state`, night after night."""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from itertools import groupby
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from stitch_core.clicks.hashes import id_hash
from stitch_core.messages import Event
from stitch_core.simulate import SITES, simulate
from streams.models.files import load_model, save_model
from streams.nightly import folder
from tests.support import results
from tests.support.clicks import CAFE, HOME, click, passers, write_log
from tests.support.feed import Fold, groups_of
from tests.support.models import ip_model

STATE = ("--state", "state")


class Nights:
    """Runs them, and reads their results as a warehouse would."""

    def __init__(self, stitch):
        self.stitch, self.fold, self.number, self.visits = stitch, Fold(), 0, {}

    def run(self, *logs, flags=()):
        self.number += 1
        outcome = self.stitch("replay", *logs, *STATE, "--out", self.out, *flags)
        assert outcome.code == 0, outcome.err
        return self.load()

    def of(self, *records, flags=()):
        write_log(log := Path(f"log-{self.number}.jsonl"), records)
        return self.run(log, flags=flags)

    @property
    def out(self):
        return Path(f"night-{self.number}")

    def load(self):
        self.events = msgspec.json.Decoder(Event).decode_lines((self.out / "merges.jsonl").read_bytes())
        for event in self.events:
            self.fold.take(event)
        self.fold.check(rows := results.table(self.out))
        self.visits |= {visit["visit_id"]: visit for visit in results.json_lines(self.out / "visits.jsonl")}
        for removed in results.json_lines(self.out / "removed_visits.jsonl"):
            self.visits.pop(removed["visit_id"], None)
        assert results.summary(self.out)["seq"] == self.fold.seq
        return rows


@pytest.fixture
def nights(stitch):
    Path("ips.json").write_bytes(ip_model().encode())
    return Nights(stitch)


def shop_days(people, days):
    """A file for each day on which the clicks arrived, so some hold late clicks of the day before."""
    lines = b"".join(simulate(SITES["shop"], people, days, 11).chunks()).splitlines(keepends=True)
    latest, paths = "", []

    def arrival(line):
        nonlocal latest
        return (latest := max(latest, json.loads(line)["timestamp"][:10]))

    for day, own in groupby(lines, arrival):
        paths.append(Path(f"{day}.jsonl"))
        paths[-1].write_bytes(b"".join(own))
    return paths


def pairs(table):
    return {(a, b) for group in groups_of(table) for a in group for b in group if a < b}


def assert_as_one_replay(stitch, nights, rows, logs, flags):
    assert stitch("replay", *logs, "--out", "whole", *flags).code == 0
    whole = results.table(Path("whole"))
    assert {name: row.user_id for name, row in rows.items()} == {name: row.user_id for name, row in whole.items()}
    assert len(pairs(rows) ^ pairs(whole)) <= 0.005 * len(pairs(whole))
    assert sum(row.basis == "inferred" for row in rows.values()) > 50
    assert nights.visits == {visit["visit_id"]: visit for visit in results.json_lines(Path("whole/visits.jsonl"))}


@pytest.mark.parametrize("partitions", [(1, 1), (4, 2)])
def test_fourteen_nights_group_visitors_as_one_replay_does(stitch, nights, partitions):
    save_model(replace(load_model("default"), shards=3), Path("model.json"))
    logs, flags, named = shop_days(500, 14), ("--model", "model.json", "--window", "7d"), defaultdict(list)
    for number, log in enumerate(logs):
        first = (*flags, "--profile-partitions", partitions[0], "--match-partitions", partitions[1])
        rows = nights.run(log, flags=() if number else first)
        for visitor, row in rows.items():
            if visitor not in nights.fold.rows:
                named[row.identity_id].append(visitor)
    assert named and all(len(set(visitors)) == 1 for visitors in named.values())
    assert_as_one_replay(stitch, nights, rows, logs, flags)


def test_a_first_run_solves_only_when_its_step_or_the_window_asks_and_later_runs_go_on_from_it(stitch, nights):
    logs, flags = shop_days(500, 12), ("--window", "7d", "--step", "all")
    nights.run(*logs[:5], flags=flags)
    assert stitch("replay", *logs[:5], "--out", "first", *flags).code == 0
    assert nights.fold.seq == results.summary(Path("first"))["seq"]
    assert_as_one_replay(stitch, nights, nights.run(*logs[5:], flags=flags), logs, flags)


def test_fourteen_nights_that_are_each_killed_once_lose_and_repeat_nothing(stitch, nights):
    logs, flags, rng = shop_days(400, 14), ("--window", "3d"), random.Random(3)
    # It dies in place of its n-th call to a function that moves or deletes a file, or of a write to a database.
    dying = (
        "import os, sys, shutil; from streams.cli.main import main; from streams.storage.database import Database\n"
        "left = int(sys.argv.pop(1))\n"
        "def mortal(function):\n"
        "    def call(*a, **k):\n"
        "        global left\n"
        "        if (left := left - 1) < 0: os._exit(9)\n"
        "        return function(*a, **k)\n"
        "    return call\n"
        "os.rename, os.replace, shutil.rmtree = map(mortal, (os.rename, os.replace, shutil.rmtree))\n"
        "Database.flush = mortal(Database.flush)\n"
        "main()"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    for log, calls in zip(logs, rng.sample([*range(1, 14), 99], 14), strict=True):
        words = map(str, (calls, "replay", log, *STATE, "--out", f"night-{nights.number + 1}", *flags))
        ended = subprocess.run([sys.executable, "-c", dying, *words], env=environment, check=False)
        assert ended.returncode == (0 if calls == 99 else 9)
        rows = nights.run(log) if nights.number else nights.run(log, flags=flags)
        assert results.summary(nights.out)["read"] == len(log.read_bytes().splitlines())
        assert not list(nights.out.glob(".*"))
    assert sorted(path.name[:7] for path in Path("state").iterdir()) == ["lock", "version"]
    assert_as_one_replay(stitch, nights, rows, logs, flags)


def test_a_file_that_is_given_again_changes_nothing_however_old(stitch, nights):
    first = nights.of(click("a", user_id="u"), click("a", minute=601), *passers(0), flags=("--window", "2d"))
    Path("copy.jsonl").write_bytes(Path("log-0.jsonl").read_bytes())
    written = results.files(nights.out)
    assert stitch("replay", "copy.jsonl", *STATE, "--out", nights.out).code == 0
    assert results.files(nights.out) == written
    nights.of(*(record for day in range(1, 6) for record in passers(day)))
    visits = dict(nights.visits)
    assert nights.run("copy.jsonl")["a"] == first["a"]
    assert (nights.events, nights.visits) == ([], visits)


def test_a_late_click_that_joins_two_visits_removes_one(nights):
    nights.of(click("a", minute=600), click("a", minute=650))
    assert len(nights.visits) == 2
    nights.of(click("a", minute=625))
    assert [visit["clicks"] for visit in nights.visits.values()] == [3]


def test_a_night_may_have_no_click_or_no_consent(stitch, nights):
    write_log(Path("none.jsonl"), [click("a")])
    assert stitch("replay", "none.jsonl", *STATE, "--out", "x", "--map", "consent=ok").code == 2
    nights.of(click("a", ip=HOME, ok=False), flags=("--map", "consent=ok", "--model", "ips.json"))
    nights.of()
    assert not groups_of(nights.of(click("a", 1, ip=HOME), click("b", 1, ip=HOME)))
    assert not groups_of(nights.of(click("c", 1, ip=CAFE, ok=False), click("d", 1, ip=CAFE)))


def test_two_commands_on_one_state_are_refused_but_a_lookup_is_not(stitch, nights):
    row = nights.of(click("a"))["a"]
    with folder.locked(Path("state")):
        assert "another command is using state" in stitch("replay", "log-0.jsonl", *STATE, "--out", "x").err
        assert "another command is using state" in stitch("forget", "--visitor", "a", *STATE).err
        assert json.loads(stitch("lookup", "--visitor", "a", *STATE).out)["identity_id"] == row.identity_id
        assert (
            json.loads(stitch("lookup", "--identity", row.identity_id, *STATE).out)["members"][0]["visitor_id"] == "a"
        )


def test_what_does_not_fit_the_state_is_refused(stitch, nights):
    assert "holds no state" in stitch("link", "a", "b", *STATE).err
    assert not Path("state").exists()
    nights.of(click("a"), flags=("--hash-key", "0123456789abcdef"))
    again = ("replay", "log-0.jsonl", *STATE, "--out", "x")
    assert "Set STITCH_HASH_KEY" in stitch(*again).err
    again += ("--hash-key", "0123456789abcdef")
    assert "this site runs with '30d'" in stitch(*again, "--window", "9d").err
    assert "started with 1" in stitch(*again, "--match-partitions", 2).err
    assert "stitch forget --state" in stitch(*again, "--forget", "ids.jsonl").err
    assert "`stitch rollout --state` changes it" in stitch(*again, "--model", "logins-only").out
    assert b"0123456789abcdef" not in stored_bytes()


def stored_bytes():
    return b"".join(path.read_bytes() for path in Path("state").rglob("*") if path.is_file())


def test_an_operators_commands_work_on_the_state_and_their_events_come_with_the_next_night(stitch, nights):
    home = [click("Zq7-laptop", ip=HOME, user_id="Zq7-login"), click("tablet", ip=HOME)]
    others = [click("c", user_id="old"), click("d", user_id="new"), click("e"), click("f")]
    assert groups_of(nights.of(*home, *others, flags=("--model", "ips.json"))) == {frozenset(["Zq7-laptop", "tablet"])}
    assert "Zq7-laptop" in stitch("export", "--user", "Zq7-login", *STATE).out
    assert "2026-01-05T10:00:00Z" in stitch("export", "--visitor", "e", *STATE).out
    assert json.loads(stitch("rollout", "logins-only", "--dry-run", *STATE).out)["splits"]["events"] == 1
    assert json.loads(stitch("forget", "--user", "Zq7-login", "--dry-run", *STATE).out)["erased"] == ["Zq7-laptop"]
    assert nights.of() and not nights.events

    assert stitch("link", "e", "f", *STATE).code == stitch("alias", "old", "new", *STATE).code == 0
    assert json.loads(stitch("forget", "--user", "Zq7-login", *STATE).out)["erased"] == ["Zq7-laptop"]
    rows = nights.of(click("Zq7-laptop", minute=700))
    assert groups_of(rows) == {frozenset("cd"), frozenset("ef")}
    assert "Zq7-laptop" not in {*rows, *(visit["visitor_id"] for visit in nights.visits.values())}
    assert b"Zq7-" not in stored_bytes()


def test_a_rollout_to_other_shards_on_the_state(stitch, nights):
    save_model(replace(load_model("default"), shards=3), Path("model.json"))
    logs = shop_days(500, 4)
    nights.run(*logs[:3], flags=("--model", "logins-only", "--match-partitions", 2))
    assert stitch("rollout", "model.json", *STATE).code == 0
    assert_as_one_replay(stitch, nights, nights.run(logs[3]), logs, ("--model", "model.json"))


def test_a_states_settings_change_only_when_asked(stitch, nights):
    nights.of(click("a", user_id="u"), *(record for day in range(6) for record in passers(day)))
    shorter = ("settings", *STATE, "--window", "2d", "--retention", "3d")
    assert "This erases 1 visitors" in stitch(*shorter).out
    assert "a" in nights.of(*passers(6))
    assert stitch(*shorter, "--apply").code == 0
    assert "a" not in nights.of(*passers(7))


def test_forget_leaves_nothing_in_the_saved_shards(stitch, nights):
    others = [click(f"v{n}", ip=CAFE) for n in range(5)]
    nights.of(click("zed", ip=HOME, lat=51.5074, lon=-0.1278), *others)

    def shards():
        return b"".join(path.read_bytes() for path in Path("state").rglob("shard.*"))

    traces = id_hash("zed").to_bytes(8, "little"), id_hash("v1").to_bytes(8, "little")
    assert [trace in shards() for trace in traces] == [True, True]
    assert stitch("forget", "--visitor", "zed", *STATE).code == 0
    assert [trace in shards() for trace in traces] == [False, True]


def test_a_model_that_waited_for_consent_comes_into_force(stitch, nights):
    nights.of(click("a", ip=HOME), flags=("--model", "logins-only"))
    assert stitch("settings", *STATE, "--map", "consent=ok", "--apply").code == 0
    assert stitch("rollout", "ips.json", *STATE).code == 0
    assert groups_of(nights.of(click("b", ip=HOME, ok=True))) == {frozenset("ab")}


def test_a_file_that_was_all_rejected_can_be_given_again(stitch, nights):
    write_log(Path("web.jsonl"), [click("a")])
    write_log(Path("app.jsonl"), [{"at": click("b")["timestamp"], "visitor_id": "b"}])
    assert list(nights.run("web.jsonl", "app.jsonl")) == ["a"]
    assert stitch("settings", *STATE, "--map", "timestamp=at", "--apply").code == 0
    assert list(nights.run("web.jsonl", "app.jsonl")) == ["a", "b"]
    nights.run("app.jsonl", flags=["--again"])
    assert results.summary(nights.out)["duplicate"] == 1


def test_a_repeated_run_keeps_its_results_and_loses_no_command(stitch, nights):
    nights.of(*(click(name, user_id=name * 2) for name in "pqr"), click("e"), click("f"))
    written = results.files(nights.out)
    assert stitch("link", "e", "f", *STATE).code == stitch("alias", "pp", "qq", *STATE).code == 0
    Path("aliases.jsonl").write_text('{"old": "pp", "new": "rr"}')
    assert stitch("replay", "log-0.jsonl", *STATE, "--out", nights.out, "--aliases", "aliases.jsonl").code == 0
    assert results.files(nights.out) == written
    assert groups_of(nights.run("log-0.jsonl")) == {frozenset("ef"), frozenset("pr")}


def test_a_restored_backup_repeats_no_id(nights, monkeypatch):
    nights.of(click("a", user_id="ann"))
    shutil.copytree("state", "backup")
    lost = nights.of(click("b", user_id="bob"))["b"]
    shutil.rmtree("state")
    Path("backup").rename("state")
    later_s = time.time() + 60
    monkeypatch.setattr(time, "time", lambda: later_s)
    write_log(Path("log.jsonl"), [click("c", user_id="carol")])
    assert nights.stitch("replay", "log.jsonl", *STATE, "--out", "new").code == 0
    assert results.table(Path("new"))["c"].identity_id != lost.identity_id


def test_an_epoch_depends_on_identifiers(stitch):
    write_log(Path("log.jsonl"), [click(name, mail="x7@example.org") for name in "ab"])
    epochs = set()
    for flags in ((), ("--map", "ids.email=mail")):
        assert stitch("replay", "log.jsonl", "--out", "out", "--hash-key", "0123456789abcdef", *flags).code == 0
        epochs.add(results.summary(Path("out"))["epoch"])
    assert len(epochs) == 2


def test_without_a_state_no_id_names_another_person_in_another_run(stitch):
    named, epochs = defaultdict(set), set()
    for extra in ([], [click("0", user_id="first"), click("00")], [click("b", 1, ids={"email": "x7"})]):
        write_log(Path("log.jsonl"), [*extra, click("a", user_id="u"), click("b")])
        assert stitch("replay", "log.jsonl", "--out", "out").code == 0
        epochs.add(results.summary(Path("out"))["epoch"])
        for visitor, row in results.checked_table(Path("out")).items():
            named[row.identity_id].add(visitor)
    assert len(epochs) == 3
    assert all(len(visitors) == 1 for visitors in named.values())
