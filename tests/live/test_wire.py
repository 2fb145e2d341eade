import numba
import numpy as np
import pytest

from stitch_core.base.arrays import Ragged
from stitch_core.decode import decode
from stitch_core.errors import StitchError
from stitch_core.messages import SIGHTING, Scores, Tally
from stitch_core.state.table import Patch
from streams.formats import wire

NESTED = np.dtype([("flag", "?"), ("grid", "f4", (2, 3)), ("inner", SIGHTING)], align=True)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(12, dtype=np.float32).reshape(3, 4),
        np.arange(10, dtype=np.uint64)[::2],
        np.zeros((0, 5)),
        np.ones(3, NESTED),
        np.ones(2, np.dtype([("a", "u8"), ("b", "u8")], align=True)),
        np.ones(2, np.dtype([("a", "u8"), ("b", "u8")])),
    ],
)
def test_an_array_comes_back_as_the_type_that_numba_compiled_for(array):
    back = wire.unpack(wire.pack(array), np.ndarray)
    assert np.array_equal(back, array)
    assert numba.typeof(back) == numba.typeof(np.ascontiguousarray(array))


def test_messages_keep_their_order_types_and_content():
    clicks = decode(['{"timestamp": 1700000000, "visitor_id": "é", "user_id": "ann"}'.encode()], ()).clicks
    scores = Scores(np.array([1], np.uint64), np.array([2], np.uint64), np.ones((1, 3)), shard=np.int64(3))
    back_clicks, back_scores, tally = wire.unpack_messages(wire.pack_messages([clicks, scores, Tally(np.int64(3), 0)]))
    assert np.array_equal(back_clicks.rows, clicks.rows)
    assert (back_clicks.visitors.texts.tolist(), back_clicks.accounts.texts.tolist()) == (["é"], ["ann"])
    assert (type(back_scores.shard), back_scores.shard) == (int, 3)
    assert tally == Tally(3, 0)


def test_a_patch_keeps_missing_texts_and_its_lists():
    keys, items = np.arange(2, dtype=np.uint64), Ragged(np.array([0, 0, 2]), np.array([7, 8], np.uint16))
    back = wire.unpack(wire.pack(Patch(keys, np.zeros(2), np.array([None, "a"], object), items, keys[:0])), Patch)
    assert back.texts.tolist() == [None, "a"]
    assert back.items.sizes.tolist() == [0, 2]


def test_another_format_is_refused_with_the_fix():
    with pytest.raises(StitchError, match="Run the release that wrote them"):
        wire.unpack_messages(bytes([wire.FORMAT + 1]) + wire.pack_messages([])[1:])
