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
from stitch_core.base.types import Floats, Indices, Rows
from stitch_core.browsing.trail import DEPTHS, PAUSES, latest

LENGTH = 64  # how many of a visitor's latest views the network reads
ROWS = 1 << 15  # of the token table. URLs are hashed onto them, so a URL that training never saw has a vector too
DIMENSIONS = 16
WIDTHS = (2, 3, 4, 5, 6, 10)
FILTERS = 40
SIZE = len(DEPTHS) * len(WIDTHS) * FILTERS
BANDS = 16
MOST_BAND_BITS = 32
# `stamp` names the network that made the values, and is 0 for a visitor without URLs.
EMBEDDING = np.dtype([("stamp", "u8"), ("values", "u1", (SIZE,))])
UNIT = 255  # the values of each depth form a vector of this length
FILTER_BOUNDS = DIMENSIONS * np.cumsum([0, *WIDTHS])
SHAPES = {
    "tokens": (ROWS, DIMENSIONS),
    "pauses": (PAUSES, DIMENSIONS),
    "filters": (len(DEPTHS), int(FILTER_BOUNDS[-1]), FILTERS),
}
_VISITORS_A_BLOCK = 8


class Network(msgspec.Struct, frozen=True):
    """A trained network, as a model file holds it."""

    tokens: bytes  # these three are arrays of signed bytes, with the shapes in SHAPES
    pauses: bytes
    filters: bytes
    biases: list[float]
    output: list[float]  # a pair's likeness is the sum of output * one embedding * the other
    # SimEmbed's log-odds: the weights of the trees' log-odds and of the likeness, and a constant.
    joint: tuple[float, float, float] = (0.0, 1.0, 0.0)
    # The median of each projection that `band_tokens` reads. Empty if the model proposes no pairs by bands.
    medians: list[float] = []

    def check(self) -> None:
        if (
            any(len(getattr(self, name)) != np.prod(shape) for name, shape in SHAPES.items())
            or not len(self.biases) == len(self.output) == SIZE
            or len(self.medians) not in range(0, BANDS * MOST_BAND_BITS + 1, BANDS)
        ):
            raise ValueError("its network is malformed")

    def array(self, name: str) -> Floats:
        """The weights of one of SHAPES."""
        return np.frombuffer(getattr(self, name), np.int8).reshape(SHAPES[name]).astype(np.float32)

    @property
    def stamp(self) -> int:
        """A hash that identifies this network. It is never 0."""
        return xxhash.xxh3_64_intdigest(self.filters) | 1


def padded(views: Ragged, length: int) -> tuple[Indices, Indices, Floats]:
    """Lay out each visitor's views in `length` positions, which must be enough for all of them.

    Returns three arrays by visitor and position: the row of the token table for each depth of the URL, the pause, and 1
    where there is a view or 0 where there is padding.
    """
    present = np.arange(length) < views.sizes[:, None]
    rows, pauses = np.zeros((*present.shape, len(DEPTHS)), np.int32), np.zeros(present.shape, np.int32)
    rows[present], pauses[present] = views.items["urls"] % ROWS, views.items["pause"]
    return rows, pauses, present.astype(np.float32)


class Embedder:
    """Runs the network: a convolution over a visitor's views for each depth of the URL, then max pooling."""

    def __init__(self, network: Network) -> None:
        self._tokens, self._pauses, self._filters = map(network.array, SHAPES)
        self._biases, self._stamp = np.array(network.biases, np.float32).reshape(len(DEPTHS), -1), network.stamp

    def embed(self, views: Ragged) -> Rows:
        """An EMBEDDING row for each visitor's list of VIEW rows."""
        views, embeddings = latest(views, LENGTH), np.zeros(len(views.sizes), EMBEDDING)
        order = np.argsort(views.sizes)[np.count_nonzero(views.sizes == 0) :]  # similar lengths need little padding
        for start in range(0, len(order), _VISITORS_A_BLOCK):
            block = order[start : start + _VISITORS_A_BLOCK]
            values = np.maximum(self._pooled(views.take(block)) + self._biases, 0)
            values /= np.maximum(np.linalg.norm(values, axis=2, keepdims=True), 1e-9)
            embeddings["values"][block] = np.rint(UNIT * values).reshape(len(block), SIZE)
        embeddings["stamp"][order] = self._stamp
        return embeddings

    def _pooled(self, views: Ragged) -> Floats:
        """By visitor and depth, each filter's largest response, or 0. Positions past a trail's end hold zeros."""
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


def likeness(network: Network, embeddings: Rows, first: Indices, second: Indices) -> Floats:
    """How alike `embeddings[first]` and `embeddings[second]` are, or NaN unless this network made both."""
    known = (embeddings["stamp"][first] == network.stamp) & (embeddings["stamp"][second] == network.stamp)
    return np.where(known, _products(embeddings, np.array(network.output) / UNIT**2, first, second), np.nan)


@compiled
def _products(embeddings: Rows, weights: Floats, first: Indices, second: Indices) -> Floats:
    sums = np.zeros(len(first))
    for pair in range(len(first)):
        a, b, total = embeddings[first[pair]]["values"], embeddings[second[pair]]["values"], 0.0
        for i in range(len(weights)):
            total += weights[i] * (np.int64(a[i]) * np.int64(b[i]))
        sums[pair] = total
    return sums


def projections(embeddings: Rows, count: int) -> Floats:
    """Project each embedding onto `count` fixed random directions.

    Similar embeddings mostly fall on the same side of each direction (Charikar, 2002).
    """
    bits = mix_columns(np.ones(SIZE * count, np.int64), np.arange(SIZE * count)) & np.uint64(1)
    directions = 2 * bits.reshape(count, SIZE).astype(np.float32) - 1
    return embeddings["values"].astype(np.float32) @ directions.T
