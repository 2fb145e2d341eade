"""SCEmNet (Tanielian, Tousch and Vasile, 2018) as plain numbers, and its evaluation in numpy.

Weights are 8-bit whole numbers, so every sum in the convolution is exact in single precision. An embedding is
therefore the same bytes in any batch, and with any linear algebra library.
"""

from itertools import pairwise

import msgspec
import numpy as np
import xxhash
from numpy.lib.stride_tricks import sliding_window_view

from stitch_core.base.arrays import Ragged, mix_columns
from stitch_core.base.compiling import compiled
from stitch_core.base.types import Array
from stitch_core.browsing.trail import DEPTHS, PAUSES, latest

LENGTH = 64  # the latest views that it reads
ROWS = 1 << 15  # URLs are hashed onto these, so one that training never saw has a vector too
DIMENSIONS = 16
WIDTHS = (2, 3, 4, 5, 6, 10)
FILTERS = 40
SIZE = len(DEPTHS) * len(WIDTHS) * FILTERS
BANDS = 16
MOST_BAND_BITS = 32
# `stamp` names the network that made the values, and is 0 for a visitor without URLs.
EMBEDDING = np.dtype([("stamp", "u8"), ("values", "u1", (SIZE,))])
UNIT = 255  # the length of each depth's values
FILTER_BOUNDS = DIMENSIONS * np.cumsum([0, *WIDTHS])
SHAPES = {
    "tokens": (ROWS, DIMENSIONS),
    "pauses": (PAUSES, DIMENSIONS),
    "filters": (len(DEPTHS), int(FILTER_BOUNDS[-1]), FILTERS),
}
_VISITORS_A_BLOCK = 8


class Network(msgspec.Struct, frozen=True):
    tokens: bytes  # these three are signed bytes, in SHAPES
    pauses: bytes
    filters: bytes
    biases: list[float]
    output: list[float]  # a pair's likeness is the sum of these times the product of its embeddings
    # SimEmbed's log-odds: the weights of the trees' log-odds and of the likeness, and a constant.
    joint: tuple[float, float, float] = (0.0, 1.0, 0.0)
    medians: list[float] = []  # of the projections whose signs make the BANDS; none where bands propose no pairs

    def check(self) -> None:
        if (
            any(len(getattr(self, name)) != np.prod(shape) for name, shape in SHAPES.items())
            or not len(self.biases) == len(self.output) == SIZE
            or len(self.medians) not in range(0, BANDS * MOST_BAND_BITS + 1, BANDS)
        ):
            raise ValueError("its network is malformed")

    def array(self, name: str) -> Array:
        return np.frombuffer(getattr(self, name), np.int8).reshape(SHAPES[name]).astype(np.float32)

    @property
    def stamp(self) -> int:
        return xxhash.xxh3_64_intdigest(self.filters) | 1


def padded(views: Ragged, length: int) -> tuple[Array, Array, Array]:
    """By visitor and position, for views that fit: each depth's row of tokens, the pause, and 1 where there is one."""
    present = np.arange(length) < views.sizes[:, None]
    rows, pauses = np.zeros((*present.shape, len(DEPTHS)), np.int32), np.zeros(present.shape, np.int32)
    rows[present], pauses[present] = views.items["urls"] % ROWS, views.items["pause"]
    return rows, pauses, present.astype(np.float32)


class Embedder:
    def __init__(self, network: Network) -> None:
        self._tokens, self._pauses, self._filters = map(network.array, SHAPES)
        self._biases, self._stamp = np.array(network.biases, np.float32).reshape(len(DEPTHS), -1), network.stamp

    def embed(self, views: Ragged) -> Array:
        views, embeddings = latest(views, LENGTH), np.zeros(len(views.sizes), EMBEDDING)
        order = np.argsort(views.sizes)[np.count_nonzero(views.sizes == 0) :]  # like lengths need little padding
        for start in range(0, len(order), _VISITORS_A_BLOCK):
            block = order[start : start + _VISITORS_A_BLOCK]
            values = np.maximum(self._pooled(views.take(block)) + self._biases, 0)
            values /= np.maximum(np.linalg.norm(values, axis=2, keepdims=True), 1e-9)
            embeddings["values"][block] = np.rint(UNIT * values).reshape(len(block), SIZE)
        embeddings["stamp"][order] = self._stamp
        return embeddings

    def _pooled(self, views: Ragged) -> Array:
        """By visitor and depth, each filter's largest response, or 0. Past a trail's end all is zero."""
        count, length = len(views.sizes), int(views.sizes.max())
        rows, pauses, present = padded(views, length + WIDTHS[-1] - 1)
        # Positions come first, so that pooling takes the maximum of long rows.
        vectors = (self._tokens[rows.T] + self._pauses[pauses.T]) * present.T[..., None]
        windows = sliding_window_view(vectors, WIDTHS[-1], axis=1).swapaxes(3, 4)
        windows = windows.reshape(len(DEPTHS), length * count, -1)
        pooled = [
            (windows[:, :, : end - start] @ self._filters[:, start:end])
            .reshape(len(DEPTHS), length, count, FILTERS)
            .max(axis=1, initial=0)
            for start, end in pairwise(FILTER_BOUNDS)
        ]
        return np.concatenate(pooled, axis=2).swapaxes(0, 1)


def likeness(network: Network, embeddings: Array, first: Array, second: Array) -> Array:
    """Of pairs of rows of `embeddings`. It is NaN where this network did not embed both."""
    known = (embeddings["stamp"][first] == network.stamp) & (embeddings["stamp"][second] == network.stamp)
    return np.where(known, _products(embeddings, np.array(network.output) / UNIT**2, first, second), np.nan)


@compiled
def _products(embeddings: Array, weights: Array, first: Array, second: Array) -> Array:
    sums = np.zeros(len(first))
    for pair in range(len(first)):
        a, b, total = embeddings[first[pair]]["values"], embeddings[second[pair]]["values"], 0.0
        for i in range(len(weights)):
            total += weights[i] * (np.int64(a[i]) * np.int64(b[i]))
        sums[pair] = total
    return sums


def projections(embeddings: Array, count: int) -> Array:
    """Onto fixed random directions. Near embeddings mostly fall on the same side of each (Charikar, 2002)."""
    bits = mix_columns(np.ones(SIZE * count, np.int64), np.arange(SIZE * count)) & np.uint64(1)
    directions = 2 * bits.reshape(count, SIZE).astype(np.float32) - 1
    return embeddings["values"].astype(np.float32) @ directions.T
