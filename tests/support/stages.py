"""The three stages in any number of partitions, each of which can be stored and replaced after every step."""

import pickle
from dataclasses import fields, is_dataclass

import msgspec
import numpy as np

from stitch_core.graph import GraphStage
from stitch_core.match import MatchStage
from stitch_core.messages import Demotion, Feed, Profiles, Rescored, Sightings
from stitch_core.profile import ProfileStage
from stitch_core.window.clock import census
from tests.support.clicks import TODAY
from tests.support.feed import Fold, table_of


class Restarting:
    """A stage that is rebuilt before every step, from nothing but the patches that its journals gave."""

    def __init__(self, make):
        self._make, self._patches = make, []
        self.stage = make()

    def step(self, messages):
        self.stage = self._make()
        for name, patch in self._patches:
            self.stage.tables[name].load(pickle.loads(patch))
        self.stage.restore()
        for table in self.stage.tables.values():
            table.start_journal()
        outputs = self.stage.step(messages)
        for name, table in self.stage.tables.items():
            if len(keys := table.take_journal()):
                self._patches.append((name, pickle.dumps(table.export(keys))))
        return outputs


class Running:
    def __init__(self, make):
        self.stage = make()

    def step(self, messages):
        return self.stage.step(messages)


class Stages:
    def __init__(self, model, settings, profiles=1, matches=1, host=Running):
        self.profiles = [host(lambda: ProfileStage(settings, browsing=model.browsing)) for _ in range(profiles)]
        self.matches = [host(lambda number=number: MatchStage(model, number, matches)) for number in range(matches)]
        self.graph = host(lambda: GraphStage(model, settings, "test", matches))
        self.fold, self.rows = Fold(), {}

    def send(self, clicks):
        """What profile, match and graph each said."""
        counted, parts = census(clicks, TODAY), clicks.split(len(self.profiles))
        profiled = [out for host, part in zip(self.profiles, parts, strict=True) for out in host.step([counted, part])]
        passed = [message for message in profiled if isinstance(message, Profiles | Sightings)]
        matched = [out for host in self.matches for out in host.step(passed)]
        published = self.graph.step(matched)
        for output in published:
            assert isinstance(output, Feed | Demotion)
            for event in output.events if isinstance(output, Feed) else ():
                self.fold.take(event)
        self.rows = table_of(self.graph.stage.rows())
        self.fold.check(self.rows)
        return profiled, matched, published


def plain(value):
    """A message as Python values that compare with ==. Raw bytes would include the padding of rows."""
    if isinstance(value, np.ndarray):
        return [plain(value[name]) for name in value.dtype.names] if value.dtype.names else value.tolist()
    if isinstance(value, Rescored):
        return plain(msgspec.structs.astuple(value))
    if is_dataclass(value):
        return [plain(getattr(value, field.name)) for field in fields(value)]
    return [plain(part) for part in value] if isinstance(value, list | tuple) else value


def contents(stage):
    """All that a stage stores, by table and key."""
    return {name: plain(table.export(np.sort(table.keys[table.slots()]))) for name, table in stage.tables.items()}
