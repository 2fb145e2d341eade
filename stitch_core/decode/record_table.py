"""Records that have the same field names, whatever they came in, and the values at a path in them."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import repeat
from typing import Any

from stitch_core.base.types import Array
from stitch_core.decode.columns import Column
from stitch_core.decode.json_records import embedded
from stitch_core.decode.source import Cells

_LONGEST_NAME = 200
_PUNCTUATION = re.compile(r"[\W_]")
# What databases write for a missing value counts as missing where another field can stand in.
_NULLS = ("\\N", "NULL")
_ABSENT = (None, "", *_NULLS)
# Ends the path of an object whose keys are the site's own. A warehouse makes a column of each.
ANY_KEY = ".*"


@dataclass(frozen=True)
class RecordTable:
    names: Sequence[str]
    column: Callable[[str], Column]  # by name, one value a row
    indices: Sequence[int] | Array  # the record of each row, ascending
    from_spreadsheet: bool = False  # or from anything else that a spreadsheet may have saved
    item: Callable[[int], bytes | None] = lambda _: None  # a row's own text, if its record holds several

    @staticmethod
    def of_cells(
        names: Sequence[str], cells: Cells, indices: Sequence[int], *, from_spreadsheet: bool = False
    ) -> "RecordTable":
        """An empty cell is no value."""

        def column(name: str) -> Column:
            found = cells(names.index(name))
            found = list(map(str.strip, found)) if from_spreadsheet else found
            return found if all(found) else [cell or None for cell in found]

        return RecordTable(names, column, indices, from_spreadsheet)


def fold(name: str) -> str:
    """The form in which names are compared, so that `User ID`, `userId` and `USER_ID` are one."""
    return _fold(name) if len(name) <= _LONGEST_NAME else name


@lru_cache(maxsize=8192)
def _fold(name: str) -> str:
    return _PUNCTUATION.sub("", name).casefold()


def heads(path: str) -> list[str]:
    """The names under which a path may start, from the longest: warehouses flatten `context.ip` to `context_ip`."""
    steps = path.split(".")
    return [".".join(steps[:taken]) for taken in range(len(steps), 0, -1)]


class Header:
    def __init__(self, names: Iterable[str]) -> None:
        self._exact = set(names)
        self._folded = {fold(name): name for name in sorted(self._exact)}

    def find(self, path: str) -> tuple[str, ...]:
        """The name that a path starts at, and the steps below it. Empty if there is no such name."""
        for head in heads(path):
            name = head if head in self._exact else self._folded.get(fold(head))
            if name:
                return name, *path[len(head) :].split(".")[1:]
        return ()

    def keys_under(self, path: str) -> dict[str, str]:
        """For a path that ends in `ANY_KEY`: the flattened columns below it, by their keys."""
        start = fold(path)
        below = {name: own for name, own in self._folded.items() if name.startswith(start) and name != start}
        return {name.removeprefix(start): own for name, own in below.items()}


class Values:
    """Reads paths in one table. A step may cross an object, JSON held as text, a list, or a list of keys and values."""

    def __init__(self, table: RecordTable, header: Header) -> None:
        self._table, self._header = table, header
        self._opened: dict[tuple[str, ...], tuple[Column, set[type]]] = {}

    def first_of(self, paths: Iterable[str]) -> Column:
        """For each row, the value at the first path that has one."""
        found: Column | None = None
        for read in filter(None, map(self._reader, paths)):
            if not found or (found[0] is None and found.count(None) == len(found)):
                found = read()
            elif not all(found) or any(word in found for word in _NULLS):
                pairs = zip(found, read(), strict=True)
                found = [new if new is not None and old in _ABSENT else old for old, new in pairs]
        return [None] * len(self._table.indices) if found is None else found

    def _reader(self, path: str) -> Callable[[], Column] | None:
        if path.endswith(ANY_KEY) and (columns := self._header.keys_under(path)):
            return partial(self._gathered, columns)
        steps = self._header.find(path.removesuffix(ANY_KEY))
        return partial(self._at, steps) if steps else None

    def _gathered(self, columns: dict[str, str]) -> Column:
        """One object a row, of the columns that have a value in it."""
        rows = zip(*map(self._table.column, columns.values()), strict=True)
        return [
            {key: cell for key, cell in zip(columns, row, strict=True) if cell not in _ABSENT} or None for row in rows
        ]

    def _at(self, steps: tuple[str, ...]) -> Column:
        if len(steps) == 1:
            return self._table.column(steps[0])
        (parents, kinds), key = self._open(steps[:-1]), steps[-1]
        if kinds == {dict}:
            return list(map(dict.get, parents, repeat(key)))
        if not any(parents):
            return [None] * len(parents)
        return [one.get(key) if type(one) is dict else _element(one, key) if one else None for one in parents]

    def _open(self, steps: tuple[str, ...]) -> tuple[Column, set[type]]:
        """Also the types of its values, before any text among them was parsed."""
        if steps not in self._opened:
            kinds = set(map(type, column := self._at(steps)))
            self._opened[steps] = embedded(column) if str in kinds else column, kinds
        return self._opened[steps]


def _element(elements: Any, key: str) -> Any:
    if type(elements) is not list:
        return None
    if key.isdecimal():
        return elements[int(key)] if int(key) < len(elements) else None
    for element in elements:
        if type(element) is dict and element.get("key") == key:
            return element.get("value")
    return None
