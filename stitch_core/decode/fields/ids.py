"""Visitor ids and logins: their text in one spelling, unless it means nobody."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from stitch_core.base.arrays import run_bounds
from stitch_core.base.types import Array
from stitch_core.clicks.batch import Names
from stitch_core.clicks.ids import IdRules
from stitch_core.clicks.spelling import respell_login, respell_visitor
from stitch_core.decode.columns import ANONYMOUS, HEARTBEAT, UNUSABLE, Column, texts
from stitch_core.decode.limits import MAX_ID_CHARACTERS
from stitch_core.decode.memo import Memo
from stitch_core.decode.results import Note

_MARKS = {"": Note.NONE, HEARTBEAT: Note.HEARTBEAT, ANONYMOUS: Note.ANONYMOUS_TRACKING}


def visitor_texts(column: Column) -> list[str]:
    """An empty visitor id is a placeholder and keeps its click, unlike a missing one. A blank stands in for it."""
    if "" in column:
        column = [" " if value == "" else value for value in column]
    return texts(column, int)


class IdReader:
    """Reads visitor ids or logins, by the `respell` that it is given."""

    def __init__(self, respell: Callable[[str], str], placeholders: tuple[str, ...]) -> None:
        self._rules = IdRules(respell, placeholders)
        self._memo = Memo(self._read, whole="Q", cookie="Q", as_sent="Q", note="B")

    def normalise(self, ids: list[str]) -> Array:
        return self._memo.column(ids)

    def names(self, answers: Array, ids: list[str]) -> Names:
        """The text behind each key but 0, given one answer and one text a click."""
        keys = answers["whole"]
        present = np.flatnonzero(keys)
        order = present[np.argsort(keys[present])]
        chosen = order[run_bounds(keys[order])[:-1]]
        found = np.fromiter(map(ids.__getitem__, chosen.tolist()), object, len(chosen))
        for at in np.flatnonzero(answers["as_sent"][chosen]).tolist():
            found[at] = self._rules.respell(found[at])
        respelled = present[answers["as_sent"][present] != 0]
        as_sent, first = np.unique(answers["as_sent"][respelled], return_index=True)
        return Names(keys[chosen], found, np.column_stack([keys[respelled[first]], as_sent]))

    def _read(self, text: str) -> tuple[int, int, int, Note]:
        if text in _MARKS:
            return 0, 0, 0, _MARKS[text]
        if UNUSABLE in text or len(text) > MAX_ID_CHARACTERS:
            return 0, 0, 0, Note.UNUSABLE
        key, cookie, as_sent = self._rules.keys(text)
        return key, cookie, as_sent, Note.NONE if key else Note.PLACEHOLDER


@lru_cache(maxsize=2)
def readers(placeholders: tuple[str, ...]) -> tuple[IdReader, IdReader]:
    """One for visitor ids, and one for logins."""
    return IdReader(respell_visitor, placeholders), IdReader(respell_login, placeholders)


def without_cookies(logins: Array, visitors: Array) -> Array:
    """Some sites send the visitor's own cookie as the login until there is one. That is no account."""
    if (cookies := (logins["cookie"] == visitors["cookie"]) & (logins["cookie"] != 0)).any():
        logins = logins.copy()
        logins["whole"][cookies], logins["note"][cookies] = 0, Note.SAME_AS_THE_VISITOR_ID
    return logins
