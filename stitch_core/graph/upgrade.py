"""Brings the tables that format 1 stored up to date, a part at a time."""

from collections.abc import Callable

import numpy as np

from stitch_core.base.types import Slots
from stitch_core.base.units import DAY_US
from stitch_core.graph.evidence import PairEvidence
from stitch_core.graph.identities import IdentityNumbers
from stitch_core.graph.people import People
from stitch_core.graph.relation import Relation
from stitch_core.graph.respelling import Respelling
from stitch_core.graph.rollout import Rollout
from stitch_core.messages import Demotion
from stitch_core.state.on_demand import OnDemandTable
from stitch_core.state.sweep import Sweep


class Upgrade:
    """Format 1 kept its indexes only in memory, and its ids as they were sent.

    The first passes store the indexes, and the last ones apply today's rules to the logins. The stage can take no
    message before the sweep has ended.
    """

    def __init__(
        self,
        people: People,
        evidence: PairEvidence,
        verdicts: Relation,
        rollout: Rollout,
        respelling: Respelling,
        numbers: IdentityNumbers,
    ) -> None:
        self._people, self._respelling, self._numbers = people, respelling, numbers
        self._evidence, self._rollout = evidence, rollout
        self._passes: list[tuple[OnDemandTable, Callable[[Slots], None]]] = [
            (people.visitors, self._index_visitors),
            (people.accounts, people.index_placeholders),
            (people.logins.table, self._index_logins),
            (evidence.pairs.table, evidence.pairs.attach),
            (evidence.waiting.table, self._index_waiting),
            (verdicts.table, verdicts.attach),
            (people.logins.table, self._drop_cookie_logins),
            (people.accounts, self._read_logins),
            (people.visitors, self._settle_accounts),
        ]
        self.sweep = Sweep([table for table, _ in self._passes])
        self._position = self._left = 0
        self._changed: list[Slots] = []
        self._demotions: list[Demotion] = []

    def work(self, limit: int) -> tuple[Slots, list[Demotion]]:
        """Go through the next `limit` rows. Returns the visitors to solve again, and the notices for the operator."""
        self._changed, self._demotions, self._left = [np.zeros(0, np.int64)], [], limit
        if not self.sweep.is_running:
            self.sweep.go_to(0)
        while self._left > 0 and self.sweep.is_running:
            self._position, keys = self.sweep.take(self._left)
            table, convert = self._passes[self._position]
            convert(table.find(keys))
            self._left -= len(keys)
        return np.concatenate(self._changed), self._demotions

    def _index_visitors(self, slots: Slots) -> None:
        self._people.file_by_day(slots)
        self._people.index_visitors(slots)

    def _index_logins(self, slots: Slots) -> None:
        logins = self._people.logins
        rows = logins.table.rows
        # Format 1 stored only a login's day.
        rows["first_us"][slots] = np.where(
            rows["first_us"][slots], rows["first_us"][slots], rows["day"][slots] * DAY_US
        )
        logins.table.touch(slots)
        logins.attach(slots)
        logins.file_late(slots)

    def _index_waiting(self, slots: Slots) -> None:
        pairs, rows = self._evidence.pairs, self._evidence.waiting.table.rows.take(slots)
        waiting, _ = pairs.claim(rows["first"], rows["second"])
        pairs.table.rows["waits_for"][waiting] = self._rollout.latest_generation
        pairs.table.touch(waiting)

    def _drop_cookie_logins(self, slots: Slots) -> None:
        self._changed.append(self._respelling.drop_cookie_logins(slots))

    def _read_logins(self, slots: Slots) -> None:
        changed, demoted, unfinished = self._respelling.read_logins(slots, late_limit=self._left)
        self._changed.append(changed)
        self._demotions += self._numbers.demotions(demoted)
        if len(unfinished):
            self.sweep.go_to(self._position, int(unfinished.min()))
            self._left = 0

    def _settle_accounts(self, slots: Slots) -> None:
        self._changed += self._people.settle_accounts(slots)
