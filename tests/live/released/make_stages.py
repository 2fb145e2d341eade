"""Writes stages.msgpack.z with the code of release 0.1.0: changelogs, messages still in topics, and a replay.

mkdir /tmp/release && git archive 397c99d | tar -x -C /tmp/release
PYTHONPATH=/tmp/release python tests/live/released/make_stages.py
"""

import zlib
from pathlib import Path

from msgspec import msgpack
from stitch_core.clock import census
from streams.live import wire
from streams.live.segments import Segments

from stitch_core.graph import GraphStage
from stitch_core.graph.view import snapshot
from stitch_core.match import MatchStage
from stitch_core.messages import Adopt, Profiles, Sightings
from stitch_core.profile import ProfileStage
from stitch_core.settings import Settings
from tests.support.clicks import CAFE, HOME, OFFICE, TODAY, click, decoded, passers
from tests.support.models import ip_model

assert wire.FORMAT == 1, "this must run on the release's code"
model = ip_model()
stages = {
    "profile": ProfileStage(Settings()),
    "match": MatchStage(model),
    "graph": GraphStage(model, Settings(), "released"),
}
logs = {name: Segments(stage.tables) for name, stage in stages.items()}
changelogs = {name: [] for name in stages}
for log in logs.values():
    log.load(range(0), [])


def step(name, messages):
    outputs = stages[name].step(messages)
    changelogs[name] += logs[name].take_changes().values()
    return [output for output in outputs if name != "profile" or isinstance(output, Profiles | Sightings)]


def arriving(*records):
    clicks = decoded([*passers(0), *records])
    return [census(clicks, TODAY), clicks]


def account(name):
    return [click(f"{name}-phone", user_id=name), click(f"{name}-laptop", user_id=name)]


def household(name, ip):
    return [click(f"{name}-1", ip=ip), click(f"{name}-2", ip=ip)]


step("graph", step("match", [Adopt(model.encode().decode())]))
step("graph", step("match", step("profile", arriving(*account("ann"), *household("home", HOME)))))
waiting = {
    "graph": step("match", step("profile", arriving(*account("bob"), *household("cafe", CAFE)))),
    "match": step("profile", arriving(*account("cy"), *household("office", OFFICE))),
    "profile": arriving(click("ann-tablet", user_id="ann"), click("home-3", ip=HOME)),
}
stored = {
    "changelogs": changelogs,
    "waiting": {name: wire.pack_messages(messages) for name, messages in waiting.items()},
    "graph.bin": wire.pack(snapshot(stages["graph"])),
}
Path(__file__).with_name("stages.msgpack.z").write_bytes(zlib.compress(msgpack.encode(stored), 9))
