"""The network in JAX: its weights, the two losses that move them, and their export for serving."""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from stitch_core.base.types import Floats, Indices, Integers
from stitch_core.browsing.network import FILTER_BOUNDS, SHAPES, SIZE, WIDTHS, Network
from stitch_core.browsing.trail import DEPTHS

DROPOUT = 0.5
_LARGEST_WEIGHT = 127
_START_SCALE = 4.0  # a likeness starts as this times the sum of the depths' cosines
_SILENT_SHARE = 0.7  # the share of visitors for whom a filter's output starts at 0
# A token is seen in few batches, so it takes larger steps than the weights that all share.
_RATES = {"tokens": 3e-2, "pauses": 1e-2, "filters": 2e-3, "biases": 1e-2, "output": 2e-2, "wide": 1e-2}
_OPTIMIZER = optax.scale_by_adam()

Weights = dict[str, Any]
# By visitor and position, as `padded` gives them: each depth's token, the pause, and 1 where there is a view.
Inputs = tuple[Integers, Integers, Floats]


class PairBatch(NamedTuple):
    """The labelled pairs of one training step, padded to a fixed number so that JAX compiles once."""

    first: Indices  # rows of the inputs
    second: Indices
    same: Floats
    counted: Floats  # 0 for padding
    wide: Floats  # the features of JSCEmNet's logistic regression; for SCEmNet, only a constant


def start(generator: np.random.Generator, sample: Inputs) -> Weights:
    """Random starting weights. `sample` sets the biases, so that each filter starts active for a few visitors."""
    widths = np.repeat(np.diff(FILTER_BOUNDS), np.diff(FILTER_BOUNDS))
    weights = {
        "tokens": generator.normal(size=SHAPES["tokens"]),
        "pauses": np.zeros(SHAPES["pauses"]),
        "filters": generator.normal(size=SHAPES["filters"]) / np.sqrt(widths)[:, None],
        "output": np.full(SIZE, _START_SCALE),
        "wide": np.zeros(1),
    }
    weights = {name: values.astype(np.float32) for name, values in weights.items()}
    return weights | {"biases": -np.quantile(_pooled(weights, sample), _SILENT_SHARE, axis=0).astype(np.float32)}


@jax.jit
def _pooled(weights: Weights, inputs: Inputs) -> Any:
    """The convolutions, with each filter's maximum over a trail: by visitor, depth and filter."""
    rows, pauses, present = inputs
    (count, length), depths = present.shape, len(DEPTHS)
    vectors = (weights["tokens"][rows.transpose(2, 0, 1)] + weights["pauses"][pauses]) * present[..., None]
    vectors = jnp.pad(vectors, ((0, 0), (0, 0), (0, WIDTHS[-1] - 1), (0, 0)))
    windows = jnp.concatenate([vectors[:, :, at : at + length] for at in range(WIDTHS[-1])], axis=3)
    windows = windows.reshape(depths, count * length, -1)
    pooled = [
        (windows[:, :, : high - low] @ weights["filters"][:, low:high]).reshape(depths, count, length, -1).max(axis=2)
        for low, high in pairwise(FILTER_BOUNDS.tolist())
    ]
    return jnp.maximum(jnp.concatenate(pooled, axis=2), 0).swapaxes(0, 1)


@jax.jit
def rounded(weights: Weights) -> Weights:
    """The weights that compute an embedding, scaled to 8 bits and rounded, as they are served.

    Training computes with these too. Otherwise it would learn a different network from the one that is served: where
    few of a depth's values are above 0, scaling them to length 1 magnifies the rounding. Gradients pass as if nothing
    were rounded (Bengio, Leonard and Courville, 2013). An embedding has length 1, so the scales matter only to the
    biases.
    """
    fixed = jax.lax.stop_gradient(weights)
    of_input = _LARGEST_WEIGHT / jnp.maximum(jnp.abs(fixed["tokens"]).max(), jnp.abs(fixed["pauses"]).max())
    of_filters = _LARGEST_WEIGHT / jnp.abs(fixed["filters"]).max()
    scales = {"tokens": of_input, "pauses": of_input, "filters": of_filters, "biases": of_input * of_filters}
    # The second term is 0, and is there for its gradient.
    return {name: jnp.rint(fixed[name] * by) + (weights[name] - fixed[name]) * by for name, by in scales.items()}


def embed(weights: Weights, inputs: Inputs, key: Any = None) -> Any:
    """Each visitor's embedding, in which each depth's values have length 1.

    With a random `key`, as in training, half of the values first drop out.
    """
    served = rounded(weights)
    # Relu has no gradient at exactly 0, which rounded weights often give.
    values = jax.nn.relu(_pooled(served, inputs) + served["biases"])
    if key is not None:
        values *= jax.random.bernoulli(key, 1 - DROPOUT, values.shape[1:])  # all visitors drop the same values
    return (values * jax.lax.rsqrt((values**2).sum(axis=2, keepdims=True) + 1e-9)).reshape(len(values), SIZE)


def likenesses(weights: Weights, embeddings: Any) -> Any:
    """The likeness of every two embeddings, as a matrix: the output layer applied to their element-wise product."""
    return (embeddings * weights["output"]) @ embeddings.T


def _pair_loss(weights: Weights, inputs: Inputs, key: Any, pairs: PairBatch) -> Any:
    deep = likenesses(weights, embed(weights, inputs, key))[pairs.first, pairs.second]
    losses = optax.sigmoid_binary_cross_entropy(deep + pairs.wide @ weights["wide"], pairs.same)
    return (losses * pairs.counted).sum() / pairs.counted.sum()


def _halves_loss(weights: Weights, inputs: Inputs, key: Any) -> Any:
    """A contrastive loss. Rows 2i and 2i + 1 are the halves of one trail, and must be more alike than any others."""
    table = likenesses(weights, embed(weights, inputs, key))[::2, 1::2]
    return -(jnp.diag(jax.nn.log_softmax(table, axis=0)) + jnp.diag(jax.nn.log_softmax(table, axis=1))).mean() / 2


@partial(jax.jit, static_argnums=0)
def _step(loss: Any, weights: Weights, moments: Any, rates: Any, *batch: Any) -> tuple[Weights, Any]:
    moves, moments = _OPTIMIZER.update(jax.grad(loss)(weights, *batch), moments)
    return {name: weights[name] - rates[name] * moves[name] for name in weights}, moments


class Optimizer:
    """Holds the weights, and moves them by one step of Adam for each batch."""

    def __init__(self, weights: Weights, generator: np.random.Generator, *, pauses: bool) -> None:
        self.weights, self._moments, self._generator = weights, _OPTIMIZER.init(weights), generator
        self._rates = _RATES | {"pauses": _RATES["pauses"] * pauses}

    def learn_halves(self, inputs: Inputs) -> None:
        self._learn(_halves_loss, inputs)

    def learn_pairs(self, inputs: Inputs, pairs: PairBatch) -> None:
        self._learn(_pair_loss, inputs, pairs)

    def _learn(self, loss: Any, inputs: Inputs, *rest: PairBatch) -> None:
        key = jax.random.key(self._generator.integers(2**31))
        stepped = _step(loss, self.weights, self._moments, self._rates, inputs, key, *rest)
        # Without the wait, steps would queue up with their inputs.
        self.weights, self._moments = jax.block_until_ready(stepped)  # type: ignore[no-untyped-call]


def export(weights: Weights) -> Network:
    """The weights as a `Network`, which is served without JAX."""
    whole = rounded(weights)
    tokens, pauses, filters = (np.asarray(whole[name]).astype(np.int8).tobytes() for name in SHAPES)
    biases, output = np.ravel(whole["biases"]).tolist(), np.asarray(weights["output"], float).round(4).tolist()
    return Network(tokens, pauses, filters, biases, output)
