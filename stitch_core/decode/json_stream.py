"""Turns a JSON array, or objects written over several lines, into one value a line, a block at a time."""

import numpy as np

from stitch_core.base.compiling import compiled
from stitch_core.base.types import Bytes, Integers

_NEWLINE, _SPACE, _QUOTE, _COMMA, _BACKSLASH, _LIST, _LIST_END, _OBJECT, _OBJECT_END = b'\n ",\\[]{}'


class JsonStream:
    """Rewrites a file's blocks in order. It remembers its place in the JSON, so a block may end anywhere."""

    def __init__(self) -> None:
        self._state = np.zeros(5, np.int64)  # the five variables that `_rewrite` unpacks

    @property
    def is_whole(self) -> bool:
        """Whether every bracket and quote so far has been closed."""
        return not self._state[:3].any()

    def lines(self, block: bytes) -> bytes:
        return bytes(_rewrite(np.frombuffer(block, np.uint8), self._state).tobytes())


@compiled
def _rewrite(text: Bytes, state: Integers) -> Bytes:
    in_array, depth, in_string, escaped, in_value = state
    lines, size = np.empty(2 * len(text), np.uint8), 0
    for byte in text:
        ends_value = False
        if in_string:
            in_string = int(escaped or byte != _QUOTE)
            escaped = int(not escaped and byte == _BACKSLASH)
        elif byte <= _SPACE and not in_value:
            continue
        elif not depth and (byte == _COMMA or byte == (_LIST_END if in_array else _LIST)):
            in_array ^= int(byte != _COMMA)
            if in_value:
                lines[size], size, in_value = _NEWLINE, size + 1, 0
            continue
        elif byte == _QUOTE:
            in_string = 1
        elif byte in (_LIST, _OBJECT):
            depth += 1
        elif depth and byte in (_LIST_END, _OBJECT_END):
            depth -= 1
            ends_value = not depth
        lines[size], size, in_value = _SPACE if byte == _NEWLINE else byte, size + 1, 1
        if ends_value:
            lines[size], size, in_value = _NEWLINE, size + 1, 0
    state[0], state[1], state[2], state[3], state[4] = in_array, depth, in_string, escaped, in_value
    return lines[:size]
