"""Visitor ids and logins: exact text, unless it means nobody."""

from functools import lru_cache, partial

import numpy as np

from stitch_core.arrays import Array, run_bounds
from stitch_core.clicks import Names
from stitch_core.decode.columns import HEARTBEAT, UNUSABLE, Column, texts
from stitch_core.decode.fields.placeholders import bare, is_placeholder
from stitch_core.decode.hashes import id_hash
from stitch_core.decode.limits import MAX_ID_CHARACTERS
from stitch_core.decode.memo import Memo
from stitch_core.decode.results import Note


def visitor_texts(column: Column) -> list[str]:
    """An empty visitor id is a placeholder and keeps its click, unlike a missing one. A blank stands in for it."""
    if "" in column:
        column = [" " if value == "" else value for value in column]
    return texts(column, int)


def normalise(ids: list[str], placeholders: tuple[str, ...]) -> Array:
    return _memo(placeholders).column(ids)


def names(keys: Array, ids: list[str]) -> Names:
    """The text behind each key but 0, given one key and one text a click."""
    present = np.flatnonzero(keys)
    order = present[np.argsort(keys[present])]
    chosen = order[run_bounds(keys[order])[:-1]]
    return Names(keys[chosen], np.fromiter(map(ids.__getitem__, chosen.tolist()), object, len(chosen)))


@lru_cache(maxsize=2)
def _memo(placeholders: tuple[str, ...]) -> Memo:
    return Memo(partial(_read, frozenset(map(bare, placeholders))), whole="Q", note="B")


def _read(placeholders: frozenset[str], text: str) -> tuple[int, int]:
    if not text:
        return 0, Note.NONE
    if text == HEARTBEAT:
        return 0, Note.HEARTBEAT
    if UNUSABLE in text or len(text) > MAX_ID_CHARACTERS:
        return 0, Note.UNUSABLE
    if is_placeholder(text, placeholders):
        return 0, Note.PLACEHOLDER
    return id_hash(text), Note.NONE
