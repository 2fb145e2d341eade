"""Answers questions from a copy of the graph's tables, and reads only the rows that each question needs."""

from typing import Any

import numpy as np

from stitch_core.base.arrays import mix_columns
from stitch_core.base.types import Keys, Slots
from stitch_core.errors import StitchError
from stitch_core.graph.explain import Explainer
from stitch_core.graph.numbering import identity_id, identity_number
from stitch_core.graph.people import ROWS_A_READ
from stitch_core.graph.rollout import stored_model
from stitch_core.graph.snapshot import SHOWN
from stitch_core.graph.stage import GraphStage
from stitch_core.model.model import LOGINS_ONLY
from stitch_core.model.rules import PREDICATES
from stitch_core.model.truth import pair_truth
from stitch_core.settings import Settings
from stitch_core.state.disk_table import DiskTable
from stitch_core.state.index import ABSENT
from stitch_core.state.table import Patch

Answer = dict[str, Any]
_QUESTIONS_A_RELEASE = 32
_PLACEHOLDER = "a placeholder: more visitors have used it than one person could, so it joins nobody."


class UnknownError(StitchError):
    """The graph has no such visitor, login or identity."""


class GraphView:
    """Answers lookups by visitor, login and identity. Each answer gives the feed's `epoch` and `seq` that it reflects.

    Its host attaches disks to `tables`, or loads patches into them.
    """

    def __init__(self) -> None:
        graph = GraphStage(LOGINS_ONLY, Settings(), epoch="")
        self._people, self.tables = graph.people, {name: graph.tables[name] for name in SHOWN}
        self._is_indexed, self._questions = False, 0

    @property
    def is_ready(self) -> bool:
        """False before the graph's first step, and while it is upgrading from format 1, which stored no indexes."""
        return self._is_indexed or bool(self.tables["counters"].rows["upgraded"].any())

    def load(self, patches: dict[str, Patch]) -> None:
        for name, patch in patches.items():
            if name in self.tables:
                self.tables[name].load(patch)

    def index_format_1(self) -> None:
        """Build the indexes that lookups need, once all tables of format 1 are loaded."""
        people = self._people
        for slots in people.visitors.in_parts(ROWS_A_READ):
            people.index_visitors(slots)
        for slots in people.accounts.in_parts(ROWS_A_READ):
            people.index_placeholders(slots)
            people.login_spellings.note(slots)
        self._is_indexed = True

    def warm_up(self) -> None:
        """Load the compiled code that answers need, so that no question waits for it."""
        self.lookup([""], [""])
        self._members_of(0)
        mix_columns(np.zeros(1, np.uint64), np.zeros(1, np.uint64))
        pair_truth(LOGINS_ONLY, np.zeros((1, len(PREDICATES)), np.uint16))

    def visitor(self, visitor_id: str) -> Answer:
        self._start_question()
        return self._rows(self._slot(visitor_id))[0] | self._position()

    def user(self, user_id: str) -> Answer:
        self._start_question()
        if not (number := self._numbers([user_id])[0]):
            if self._placeholders(self._people.login_spellings.keys([user_id])):
                raise UnknownError(f"the login {user_id!r} is {_PLACEHOLDER}")
            raise UnknownError(f"no identity has the login {user_id!r}. Case counts, except in an e-mail address.")
        return self.identity(identity_id(number))

    def identity(self, identity: str) -> Answer:
        self._start_question()
        if not len(slots := self._members_of(identity_number(identity))):
            for login in self._placeholders(
                self._people.identities.placeholders(np.array([identity_number(identity)]))
            ):
                raise UnknownError(f"{identity} was the identity of the login {login!r}, which is now {_PLACEHOLDER}")
            raise UnknownError(f"there is no identity {identity!r} now. Look one of its visitors up.")
        members = sorted(self._rows(slots), key=lambda row: row["visitor_id"])
        user_id = members[0]["user_id"] or members[0]["inferred_user_id"]
        return {"identity_id": identity, "user_id": user_id, "members": members} | self._position()

    def lookup(self, visitor_ids: list[str], user_ids: list[str]) -> Answer:
        """In the order asked, with None for an unknown id: each visitor's row, and each login's identity id."""
        self._start_question()
        slots = self._people.visitors.find(self._people.visitor_spellings.keys(visitor_ids))
        rows = iter(self._rows(slots[slots != ABSENT]))
        return {
            "visitors": [None if slot == ABSENT else next(rows) for slot in slots],
            "users": [identity_id(number) if number else None for number in self._numbers(user_ids)],
        } | self._position()

    def explain(self, first_id: str, second_id: str) -> Answer:
        self._start_question()
        a, b = self._slot(first_id), self._slot(second_id)
        sides = [np.union1d(end, self._members_of(self._people.visitors.rows["identity"][end[0]])) for end in (a, b)]
        explainer = Explainer(self.tables, stored_model(self.tables["model"]))
        return {"visitors": self._rows(np.append(a, b))} | explainer.explain(a[0], b[0], *sides) | self._position()

    def _start_question(self) -> None:
        """Now and then, let the rows that earlier questions read leave memory."""
        self._questions += 1
        if self._questions % _QUESTIONS_A_RELEASE == 0:
            for table in self.tables.values():
                if isinstance(table, DiskTable):
                    table.release()

    def _placeholders(self, keys: Keys) -> list[str]:
        """The logins, among those with these keys, that are placeholders."""
        accounts, slots = self._people.accounts, self._people.accounts.present(keys)
        return list(accounts.texts[slots[accounts.rows["placeholder"][slots]]])

    def _position(self) -> Answer:
        counters = self.tables["counters"]
        return {"epoch": counters.texts[0], "seq": int(counters.rows["seq"][0])}

    def _slot(self, visitor_id: str) -> Slots:
        if not len(slot := self._people.visitors.present(self._people.visitor_spellings.keys([visitor_id]))):
            raise UnknownError(f"there is no visitor {visitor_id!r}. Ids are case-sensitive.")
        return slot

    def _rows(self, slots: Slots) -> list[Answer]:
        columns = self._people.columns(slots, self._people.visitors.rows["identity"][slots])
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _numbers(self, user_ids: list[str]) -> list[int]:
        """Each login's identity number, or 0. An account whose devices are all shared has none."""
        accounts, keys = self._people.accounts, self._people.login_spellings.keys(user_ids)
        numbers = np.zeros(len(keys), np.int64)
        slots = accounts.find(keys)
        numbers[slots != ABSENT] = accounts.rows["identity"][slots[slots != ABSENT]]
        return (numbers * self._people.identities.has_members(numbers)).tolist()  # type: ignore[no-any-return]

    def _members_of(self, number: int) -> Slots:
        return self._people.visitors.find(self._people.identities.members(np.array([number])))
