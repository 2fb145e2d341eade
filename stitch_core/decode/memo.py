"""Runs a normaliser once for each distinct text, and lays its answers out as a column."""

import struct
from collections.abc import Callable

import numpy as np

from stitch_core.base.types import Array

_BUDGET_BYTES = 32 << 20
_ENTRY_BYTES = 200  # about what a dict slot, a key and an answer take, beside the key's characters


class Memo(dict[str, bytes]):
    """The answers of a pure function, kept between batches in bounded memory.

    `fields` names the parts of an answer, each with its `struct` code.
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
        answer = self[text] = self._pack(*self._normalise(text))
        return answer

    def column(self, texts: list[str]) -> Array:
        return np.frombuffer(b"".join(map(self.__getitem__, texts)), self._dtype)
