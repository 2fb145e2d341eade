"""Runs a normaliser once for each distinct text, and returns its results as a column."""

import struct
from collections.abc import Callable

import numpy as np

from stitch_core.base.types import Rows

_BUDGET_BYTES = 32 << 20
_ENTRY_BYTES = 200  # about what a dict slot, a key and a result take, beside the key's characters


class Memo(dict[str, bytes]):
    """A cache of a pure function's results, kept between batches. It is emptied when it outgrows its memory budget.

    The function returns a tuple. `fields` names the tuple's parts, each with its `struct` code. Results are kept
    packed, so `column` only has to join bytes to make a structured array with those fields.
    """

    def __init__(self, normalise: Callable[[str], tuple[float, ...]], **fields: str) -> None:
        self._normalise = normalise
        self._pack = struct.Struct("=" + "".join(fields.values())).pack
        self._dtype = np.dtype(list(fields.items()))
        self._held_bytes = 0

    def __missing__(self, text: str) -> bytes:
        if self._held_bytes > _BUDGET_BYTES:
            self.clear()
            self._held_bytes = 0
        self._held_bytes += _ENTRY_BYTES + len(text)
        result = self[text] = self._pack(*self._normalise(text))
        return result

    def column(self, texts: list[str]) -> Rows:
        return np.frombuffer(b"".join(map(self.__getitem__, texts)), self._dtype)
