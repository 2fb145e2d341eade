"""What the network learns from: trails, and the candidates in which both sides logged in, in folds of accounts."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array

from stitch_core.base.arrays import Ragged, bounds_of, mix_columns
from stitch_core.base.types import Array
from stitch_core.browsing.network import LENGTH, padded
from stitch_core.browsing.trail import latest, views_of
from stitch_core.learn.scemnet.gradients import Inputs, PairBatch
from stitch_core.learn.windows import Window

_FOLDS = 4
# A pair's judge has learned from neither of its accounts. One that had met just one of them would find strangers
# less alike than an account's own pairs for that reason alone. So each judge holds out two folds.
HELD_OUT = list(combinations(range(_FOLDS), 2))
_BATCH = 96  # visitors
_PAIRS_A_BATCH = 1024
_MOST_PAIRS = 400_000


@dataclass(frozen=True)
class Corpus:
    """Visitors are numbered through the slots of all windows."""

    starts: Array  # by window, its first number
    trails: Ragged
    views: Ragged
    folds: Array
    first: Array
    second: Array
    same: Array
    length: int  # of the inputs in training, which few trails exceed

    def judges(self, first: Array, second: Array) -> Array:
        """Pairs within a fold, as all true ones are, are shared out, so that a judge's quirks say nothing of them."""
        a, b = self.folds[first], self.folds[second]
        b = np.where(a == b, (a + 1 + (first + second) % (_FOLDS - 1)) % _FOLDS, b)
        pair_of_folds = np.minimum(a, b) * _FOLDS + np.maximum(a, b)
        return np.asarray(np.searchsorted(np.array(HELD_OUT) @ [_FOLDS, 1], pair_of_folds))

    def lessons(self, held_out: tuple[int, ...]) -> Array:
        """The pairs that have no side in these folds."""
        return np.flatnonzero(~np.isin(self.folds[self.first], held_out) & ~np.isin(self.folds[self.second], held_out))

    def inputs(self, views: Ragged) -> Inputs:
        return padded(latest(views, self.length), self.length)

    def halves(self, generator: np.random.Generator) -> Iterator[Inputs]:
        """Batches of trails, each cut in two at a random step. They are true pairs that need no login."""
        long = np.flatnonzero(self.trails.sizes > 1)
        while len(long):
            trails = self.trails.take(generator.choice(long, _BATCH // 2, replace=len(long) < _BATCH // 2))
            cuts = trails.bounds[:-1] + np.rint(trails.sizes * generator.uniform(0.3, 0.7, _BATCH // 2)).astype(int)
            yield self.inputs(views_of(Ragged(np.sort(np.append(trails.bounds, cuts)), trails.items)))

    def batches(
        self, lessons: Array, wide: Array, generator: np.random.Generator
    ) -> Iterator[tuple[Inputs, PairBatch]]:
        """Each has some true pairs, a candidate of each of their sides, and every lesson among all those visitors."""
        ends, size = np.stack([self.first[lessons], self.second[lessons]]), len(self.folds)
        numbers = csr_array((np.tile(lessons + 1, 2), (ends.ravel(), ends[::-1].ravel())), shape=(size, size))
        true = ends[:, self.same[lessons]]
        while true.size:
            sides = generator.choice(true, _BATCH // 4, axis=1).ravel()
            partners = numbers.indices[generator.integers(numbers.indptr[sides], numbers.indptr[sides + 1])]
            visitors = np.unique(np.append(sides, partners))
            among = numbers[visitors][:, visitors].tocoo()
            once = generator.permutation(np.flatnonzero(among.row < among.col))
            chosen, counted = np.resize(once, _PAIRS_A_BATCH), np.arange(_PAIRS_A_BATCH) < len(once)
            own = among.data[chosen] - 1
            pairs = PairBatch(among.row[chosen], among.col[chosen], self.same[own] * 1.0, counted * 1.0, wide[own])
            yield self.inputs(self.views.take(np.resize(visitors, _BATCH))), pairs


def corpus_of(windows: list[Window], caps: dict[str, int], seed: int, most_pairs: int | None = _MOST_PAIRS) -> Corpus:
    starts = bounds_of(np.array([len(window.accounts) for window in windows]))[:-1]
    trails = Ragged(
        bounds_of(np.concatenate([window.trails.sizes for window in windows])),
        np.concatenate([window.trails.items for window in windows]),
    )
    accounts = np.concatenate([window.accounts for window in windows])
    keys = np.concatenate([window.profile_index.profiles.keys[: len(window.accounts)] for window in windows])
    folds = mix_columns(np.where(accounts != 0, accounts, keys), np.full(len(keys), seed)) % _FOLDS
    found = [np.stack(window.candidates(caps, np.flatnonzero(window.accounts))) for window in windows]
    ends = np.hstack([own + start for own, start in zip(found, starts, strict=True)])
    ends = ends[:, ((accounts[ends] != 0) & (trails.sizes[ends] > 0)).all(axis=0)]
    first, second = ends[:, np.random.default_rng(seed).permutation(ends.shape[1])[:most_pairs]]
    views = latest(views_of(trails), LENGTH)
    length = int(np.quantile(views.sizes[first], 0.9)) if len(first) else 1
    return Corpus(starts, trails, views, folds.astype(int), first, second, accounts[first] == accounts[second], length)
