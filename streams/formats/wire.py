"""Messages and table patches as bytes: a format number, then MessagePack with arrays as extensions.

Unlike with pickle, reading them runs no code.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar, get_args

import msgspec
import numpy as np
from msgspec import msgpack

from stitch_core.errors import StitchError
from stitch_core.messages import Message
from streams.formats.format_1_messages import FORMAT_1_MESSAGES, Format1Message
from streams.formats.migration import current_message

FORMAT = 2
OLDEST_FORMAT = 1  # the oldest that this release still reads
Value = TypeVar("Value")
_NUMBERS, _TEXTS = 1, 2
_MESSAGES = {kind.__name__: kind for kind in get_args(Message)}


def pack(value: object) -> bytes:
    """Encode any nesting of dataclasses, structs, containers and arrays. An object array may hold `str` or None."""
    return bytes([FORMAT]) + msgpack.encode(value, enc_hook=_to_extension)


def unpack(data: bytes, kind: type[Value]) -> Value:
    if not OLDEST_FORMAT <= data[0] <= FORMAT:
        raise StitchError(
            f"the topics hold format {data[0]}, and this release reads formats {OLDEST_FORMAT} to {FORMAT}. "
            "Run the release that wrote them, or a later one."
        )
    return msgpack.decode(memoryview(data)[1:], type=kind, ext_hook=_from_extension)


def pack_messages(messages: Sequence[Message]) -> bytes:
    return pack([(type(message).__name__, message) for message in messages])


def unpack_messages(data: bytes) -> list[Message]:
    named = unpack(data, list[tuple[str, msgspec.Raw]])
    kinds = _MESSAGES | FORMAT_1_MESSAGES if data[0] == 1 else _MESSAGES
    messages: list[Message] = []
    for name, body in named:
        stored = msgpack.decode(body, type=kinds[name], ext_hook=_from_extension)
        messages += stored.today() if isinstance(stored, Format1Message) else [current_message(stored)]
    return messages


def _to_extension(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise NotImplementedError(f"{type(value)} has no wire format")
    if value.dtype == object:
        return msgpack.Ext(_TEXTS, msgpack.encode(value.tolist()))
    content = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
    return msgpack.Ext(_NUMBERS, msgpack.encode((_pack_dtype(value.dtype), value.shape, content)))


def _from_extension(code: int, data: memoryview) -> object:
    if code == _TEXTS:
        return np.array(msgpack.decode(data, type=list[str | None]), object)
    dtype, shape, content = msgpack.decode(data, type=tuple[bytes, list[int], bytearray])
    if not content:  # also for rows without fields, which `frombuffer` refuses
        return np.zeros(shape, _unpack_dtype(dtype))
    # An array over a bytearray is writable. For read-only arrays numba would compile everything again.
    return np.frombuffer(content, _unpack_dtype(dtype)).reshape(shape)


def _pack_dtype(dtype: np.dtype[Any]) -> bytes:
    return _described(dtype, dtype.isalignedstruct)


@cache
def _described(dtype: np.dtype[Any], aligned: bool) -> bytes:
    """Encode a dtype.

    `aligned` is an argument so that it is part of the cache's key. numpy calls two dtypes equal if they differ only in
    that, but numba does not.
    """
    if dtype.subdtype:
        return msgpack.encode([_pack_dtype(dtype.base), dtype.shape])
    if dtype.fields is None:
        return msgpack.encode(dtype.str)
    fields = dtype.fields.values()
    layout = {"names": dtype.names, "offsets": [field[1] for field in fields], "itemsize": dtype.itemsize}
    return msgpack.encode(layout | {"formats": [_pack_dtype(field[0]) for field in fields], "aligned": aligned})


@cache
def _unpack_dtype(data: bytes) -> np.dtype[Any]:
    described = msgpack.decode(data)
    if isinstance(described, list):
        described = (_unpack_dtype(described[0]), tuple(described[1]))
    elif isinstance(described, dict):
        described["formats"] = [_unpack_dtype(field) for field in described["formats"]]
    dtype: np.dtype[Any] = np.dtype(described)
    return dtype
