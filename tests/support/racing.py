"""A site's tasks as on Kafka, but in one process: seeded dice decide which steps next, and how much it reads."""

import itertools
import random
from collections import deque

from stitch_core.graph import GraphStage
from stitch_core.match import MatchStage
from stitch_core.messages import CatchingUp, Feed, Profiles
from tests.support.feed import Fold
from tests.support.stages import for_match, profile_stage


class Task:
    def __init__(self, stage):
        self.stage, self.inbox = stage, deque()

    @property
    def is_busy(self):
        return bool(self.inbox or self.stage.owed.work)

    def step(self, commits, *first):
        taken = [self.inbox.popleft() for _ in range(min(commits, len(self.inbox)))]
        return self.stage.step([*first, *itertools.chain.from_iterable(taken)])


class Race:
    """Within one `send`, any task can fall behind the others by all that is sent."""

    def __init__(self, model, settings, seed, profiles=2, matches=4):
        self._dice, ticks = random.Random(seed), itertools.count()
        timer = {"timer": lambda: next(ticks) / 100}
        self.profiles = [Task(profile_stage(model, settings, at, profiles)) for at in range(profiles)]
        self.matches = [Task(MatchStage(model, settings, at, matches, **timer)) for at in range(matches)]
        self.graph = Task(GraphStage(model, settings, "test", matches, is_paced=True, **timer))
        self.fold, self._has_new_turn = Fold(), False

    def send(self, commits):
        """Take the commits of a decode task, and run until they have had their full effect."""
        dice, commits, tasks = self._dice, deque(commits), [*self.profiles, *self.matches, self.graph]
        speeds = {task: dice.choice([0.01, 0.3, 1, 1]) for task in tasks}
        far_behind = {task for task in self.matches if dice.random() < 0.3}
        while (busy := [task for task in tasks if task.is_busy]) or commits:
            may_decode = bool(commits) and ((len(commits[0]) > 1 and not self._has_new_turn) or self._is_barrier_open())
            (task,) = dice.choices([*busy, None], [*map(speeds.get, busy), 0.3 * may_decode])
            count = dice.choice([1, 2, 5, 100])
            if task is None:
                self._decode(*commits.popleft())
            elif task is self.graph:
                self._publish(task.step(count))
            elif task in self.profiles:
                self._to_match(for_match(task.step(count)))
            else:
                self.graph.inbox.append(task.step(count, *[CatchingUp()] * (task in far_behind and bool(task.inbox))))

    def _is_barrier_open(self):
        is_old = any(task.stage.is_at_retention for task in self.profiles)
        return not any(task.inbox for task in self.profiles) and not (is_old and any(it.is_busy for it in self.matches))

    def _decode(self, census, clicks=None):
        self._has_new_turn = clicks is None
        shares = [[share] for share in clicks.split(len(self.profiles))] if clicks else [[]] * len(self.profiles)
        for task, share in zip(self.profiles, shares, strict=True):
            task.inbox.append([census, *share])

    def _to_match(self, messages):
        for at, task in enumerate(self.matches):
            place = at, len(self.matches)
            task.inbox.append([it.for_partition(*place) if isinstance(it, Profiles) else it for it in messages])

    def _publish(self, messages):
        for event in (event for message in messages if isinstance(message, Feed) for event in message.events):
            self.fold.take(event)
