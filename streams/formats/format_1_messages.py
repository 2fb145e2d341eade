"""Turns the messages that release 0.1.0 left waiting in a topic into today's, where their fields have changed."""

from dataclasses import dataclass

from stitch_core.base.types import Keys, Predicates
from stitch_core.messages import DayClosed, GraphModel, Message, Rescored, Scores, WindowMoved


@dataclass(frozen=True)
class _Profiles:
    by_expiry: bool

    def today(self) -> list[Message]:
        """Nothing of the profiles, since all evidence is sent to match again after the upgrade.

        If a day was leaving the window, the graph must learn that it has missed a move. A last move on day 1 shows it.
        """
        return [DayClosed(clock_day=1, first_day=0, open_day=0, source=0, sources=1)] if self.by_expiry else []


@dataclass(frozen=True)
class _Scores:
    first: Keys
    second: Keys
    predicates: Predicates
    by_expiry: bool
    source: int = 0

    def today(self) -> list[Message]:
        if self.by_expiry:
            return [WindowMoved(self.first, self.second, self.predicates, clock_day=0, source=self.source)]
        return [Scores(self.first, self.second, self.predicates, source=self.source)]


@dataclass(frozen=True)
class _Rescored:
    generation: int
    judge: GraphModel
    scores: _Scores

    def today(self) -> list[Message]:
        begin, end = (Rescored(self.generation, self.judge, self.scores.source, done) for done in (False, True))
        return [begin, *self.scores.today(), end]


Format1Message = _Profiles | _Scores | _Rescored
FORMAT_1_MESSAGES: dict[str, type] = {"Profiles": _Profiles, "Scores": _Scores, "Rescored": _Rescored}
