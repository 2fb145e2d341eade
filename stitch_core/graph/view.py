"""A copy of the graph's tables that answers questions, and is kept current by their patches."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.recfunctions import repack_fields

from stitch_core.base.arrays import distinct, mix_columns
from stitch_core.base.types import Keys, Slots
from stitch_core.errors import StitchError
from stitch_core.graph.explain import Explainer
from stitch_core.graph.numbering import identity_id, identity_number
from stitch_core.graph.rollout import stored_model
from stitch_core.graph.stage import GraphStage
from stitch_core.model.model import LOGINS_ONLY
from stitch_core.model.rules import PREDICATES
from stitch_core.model.truth import pair_truth
from stitch_core.settings import Settings
from stitch_core.state.index import ABSENT, Index
from stitch_core.state.lists import Members
from stitch_core.state.table import Patch

Answer = dict[str, Any]
_SHOWN = ("counters", "visitors", "accounts", "pairs", "verdicts", "model", "clocks", "spellings")
_PLACEHOLDER = "a placeholder: more visitors have used it than one person could, so it joins nobody."


class UnknownError(StitchError):
    """The graph has no such visitor, login or identity."""


def snapshot(graph: GraphStage) -> dict[str, Patch]:
    """The patches from which a view of a finished graph is loaded, with every visitor numbered.

    Rows are repacked without their padding, whose bytes are random.
    """
    tables, (slots, numbers) = graph.tables, graph.numbered()
    patches = {name: tables[name].export(np.sort(tables[name].keys[tables[name].slots()])) for name in _SHOWN}
    patches["visitors"].rows["identity"] = numbers[np.argsort(tables["visitors"].keys[slots])]
    return {name: replace(patch, rows=repack_fields(patch.rows)) for name, patch in patches.items()}


class GraphView:
    """Answers lookups by visitor, login and identity. Each answer gives the feed's `epoch` and `seq` that it reflects.

    It loads the graph's patches into tables of its own, and keeps an index from each identity to its visitors.
    """

    def __init__(self) -> None:
        graph = GraphStage(LOGINS_ONLY, Settings(), epoch="")
        self._people, self.tables = graph.people, graph.tables
        self._identities, self._members = Index(), Members()
        self._demoted: dict[int, int] = {}  # each placeholder's key, by the identity number that it had

    def load(self, patches: dict[str, Patch]) -> None:
        for name, patch in patches.items():
            if name == "visitors":
                self._load_visitors(patch)
            elif name in _SHOWN:
                self.tables[name].load(patch)
        if not self.tables["counters"].rows["respelled"].any():  # the graph is as format 1 left it
            for name, spellings in (
                ("visitors", self._people.visitor_spellings),
                ("accounts", self._people.login_spellings),
            ):
                if name in patches:
                    spellings.note(self.tables[name].find(patches[name].keys))
        if accounts := patches.get("accounts"):
            demoted = accounts.rows["placeholder"] & (accounts.rows["identity"] != 0)
            self._demoted.update(
                zip(accounts.rows["identity"][demoted].tolist(), accounts.keys[demoted].tolist(), strict=True)
            )

    def warm_up(self) -> None:
        """Load the compiled code that answers need, so that no question waits for it."""
        self.lookup([""], [""])
        self._members_of(0)
        mix_columns(np.zeros(1, np.uint64), np.zeros(1, np.uint64))
        pair_truth(LOGINS_ONLY, np.zeros((1, len(PREDICATES)), np.uint16))

    def visitor(self, visitor_id: str) -> Answer:
        return self._rows(self._slot(visitor_id))[0] | self._position()

    def user(self, user_id: str) -> Answer:
        if not (number := self._numbers([user_id])[0]):
            if self._placeholders(self._people.login_spellings.keys([user_id])):
                raise UnknownError(f"the login {user_id!r} is {_PLACEHOLDER}")
            raise UnknownError(f"no identity has the login {user_id!r}. Case counts, except in an e-mail address.")
        return self.identity(identity_id(number))

    def identity(self, identity: str) -> Answer:
        if not len(slots := self._members_of(identity_number(identity))):
            for login in self._placeholders(np.array([self._demoted.get(identity_number(identity), 0)], np.uint64)):
                raise UnknownError(f"{identity} was the identity of the login {login!r}, which is now {_PLACEHOLDER}")
            raise UnknownError(f"there is no identity {identity!r} now. Look one of its visitors up.")
        members = sorted(self._rows(slots), key=lambda row: row["visitor_id"])
        user_id = members[0]["user_id"] or members[0]["inferred_user_id"]
        return {"identity_id": identity, "user_id": user_id, "members": members} | self._position()

    def lookup(self, visitor_ids: list[str], user_ids: list[str]) -> Answer:
        """In the order asked, with None for an unknown id: each visitor's row, and each login's identity id."""
        slots = self._people.visitors.find(self._people.visitor_spellings.keys(visitor_ids))
        rows = iter(self._rows(slots[slots != ABSENT]))
        return {
            "visitors": [None if slot == ABSENT else next(rows) for slot in slots],
            "users": [identity_id(number) if number else None for number in self._numbers(user_ids)],
        } | self._position()

    def explain(self, first_id: str, second_id: str) -> Answer:
        a, b = self._slot(first_id), self._slot(second_id)
        sides = [np.union1d(end, self._members_of(self._people.visitors.rows["identity"][end[0]])) for end in (a, b)]
        explainer = Explainer(self.tables, stored_model(self.tables["model"]))
        return {"visitors": self._rows(np.append(a, b))} | explainer.explain(a[0], b[0], *sides) | self._position()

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
        numbers[accounts.has(keys)] = accounts.rows["identity"][accounts.present(keys)]
        return (numbers * (self._identities.find(numbers.view(np.uint64)) != ABSENT)).tolist()  # type: ignore[no-any-return]

    def _members_of(self, number: int) -> Slots:
        slot = self._identities.find(np.array([number]))
        return self._members.get(slot[slot != ABSENT]).items.astype(np.int64)

    def _load_visitors(self, patch: Patch) -> None:
        visitors, keys = self._people.visitors, np.append(patch.keys, patch.removed)
        old, new = np.zeros(len(keys), np.int64), np.append(patch.rows["identity"], np.zeros(len(patch.removed), int))
        old[visitors.has(keys)] = visitors.rows["identity"][visitors.present(keys)]
        leaving, joining = (old != new) & (old != 0), (old != new) & (new != 0)
        left = self._identities.find(old[leaving])
        self._members.discard(left, visitors.find(keys[leaving]))
        visitors.load(patch)
        self._members.add(self._identities.claim(new[joining])[0], visitors.find(keys[joining]))
        self._identities.remove(distinct(left[self._members.sizes[left] == 0]))
