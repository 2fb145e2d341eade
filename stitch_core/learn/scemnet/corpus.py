"""What the network learns from: trails, and the candidates in which both sides logged in, in folds of accounts."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array

from stitch_core.base.arrays import Ragged, bounds_of, mix_columns
from stitch_core.base.types import Floats, Indices, Integers, Mask
from stitch_core.browsing.network import LENGTH, padded
from stitch_core.browsing.trail import latest, views_of
from stitch_core.learn.scemnet.gradients import Inputs, PairBatch
from stitch_core.learn.windows import Window

_FOLDS = 4
# The folds that each fold network holds out. A pair is scored by a network that learned from neither of its accounts,
# so each holds out two folds. A network that had seen just one of the accounts would, for that reason alone, find false
# pairs less alike than true ones.
HELD_OUT = list(combinations(range(_FOLDS), 2))
_BATCH = 96  # visitors
_PAIRS_A_BATCH = 1024
_MOST_PAIRS = 400_000


@dataclass(frozen=True)
class Corpus:
    """The trails of all windows, and the labelled pairs among them.

    Visitors are numbered by slot, one window after another. `trails`, `views` and `folds` are by visitor. `first`,
    `second` and `same` are by pair.
    """

    starts: Indices  # by window, the number of its first visitor
    trails: Ragged
    views: Ragged
    folds: Integers
    first: Indices
    second: Indices
    same: Mask
    length: int  # the views per visitor in training; few trails have more

    def scoring_network(self, first: Indices, second: Indices) -> Indices:
        """For each pair, the position in HELD_OUT of the network that scores it.

        Several networks hold out a pair within one fold, as every true pair is. Such pairs are spread over those
        networks, so that which network scored a pair does not reveal its label.
        """
        a, b = self.folds[first], self.folds[second]
        b = np.where(a == b, (a + 1 + (first + second) % (_FOLDS - 1)) % _FOLDS, b)
        pair_of_folds = np.minimum(a, b) * _FOLDS + np.maximum(a, b)
        return np.asarray(np.searchsorted(np.array(HELD_OUT) @ [_FOLDS, 1], pair_of_folds))

    def training_pairs(self, held_out: tuple[int, ...]) -> Indices:
        """The positions of the pairs that have no side in the `held_out` folds."""
        return np.flatnonzero(~np.isin(self.folds[self.first], held_out) & ~np.isin(self.folds[self.second], held_out))

    def inputs(self, views: Ragged) -> Inputs:
        return padded(latest(views, self.length), self.length)

    def halves(self, generator: np.random.Generator) -> Iterator[Inputs]:
        """Endless batches of trails, each cut in two at a random step. The halves are true pairs that need no login."""
        long = np.flatnonzero(self.trails.sizes > 1)
        while len(long):
            trails = self.trails.take(generator.choice(long, _BATCH // 2, replace=len(long) < _BATCH // 2))
            cuts = trails.bounds[:-1] + np.rint(trails.sizes * generator.uniform(0.3, 0.7, _BATCH // 2)).astype(int)
            yield self.inputs(views_of(Ragged(np.sort(np.append(trails.bounds, cuts)), trails.items)))

    def batches(
        self, pair_numbers: Indices, wide: Floats, generator: np.random.Generator
    ) -> Iterator[tuple[Inputs, PairBatch]]:
        """Endless batches of the pairs at `pair_numbers`. `wide` has the wide features of all pairs in the corpus.

        A batch draws some true pairs, and one candidate for each of their sides. It then takes the given pairs among
        all those visitors, cut or padded to a fixed number.
        """
        ends, size = np.stack([self.first[pair_numbers], self.second[pair_numbers]]), len(self.folds)
        numbers = csr_array((np.tile(pair_numbers + 1, 2), (ends.ravel(), ends[::-1].ravel())), shape=(size, size))
        true = ends[:, self.same[pair_numbers]]
        while true.size:
            sides = generator.choice(true, _BATCH // 4, axis=1).ravel()
            partners = numbers.indices[generator.integers(numbers.indptr[sides], numbers.indptr[sides + 1])]
            visitors = np.unique(np.append(sides, partners))
            among = numbers[visitors][:, visitors].tocoo()
            once = generator.permutation(np.flatnonzero(among.row < among.col))
            chosen, counted = np.resize(once, _PAIRS_A_BATCH), np.arange(_PAIRS_A_BATCH) < len(once)
            numbers_in_batch = among.data[chosen] - 1
            pairs = PairBatch(
                among.row[chosen],
                among.col[chosen],
                self.same[numbers_in_batch] * 1.0,
                counted * 1.0,
                wide[numbers_in_batch],
            )
            yield self.inputs(self.views.take(np.resize(visitors, _BATCH))), pairs


def corpus_of(windows: list[Window], caps: dict[str, int], seed: int, most_pairs: int | None = _MOST_PAIRS) -> Corpus:
    """The corpus of the candidates in which both sides logged in and have a trail, or a sample of `most_pairs`."""
    starts = bounds_of(np.array([len(window.accounts) for window in windows]))[:-1]
    trails = Ragged(
        bounds_of(np.concatenate([window.trails.sizes for window in windows])),
        np.concatenate([window.trails.items for window in windows]),
    )
    accounts = np.concatenate([window.accounts for window in windows])
    keys = np.concatenate([window.profile_index.profiles.keys[: len(window.accounts)] for window in windows])
    folds = mix_columns(np.where(accounts != 0, accounts, keys), np.full(len(keys), seed)) % _FOLDS
    found = [np.stack(window.candidates(caps, np.flatnonzero(window.accounts))) for window in windows]
    ends = np.hstack([window_ends + start for window_ends, start in zip(found, starts, strict=True)])
    ends = ends[:, ((accounts[ends] != 0) & (trails.sizes[ends] > 0)).all(axis=0)]
    first, second = ends[:, np.random.default_rng(seed).permutation(ends.shape[1])[:most_pairs]]
    views = latest(views_of(trails), LENGTH)
    length = int(np.quantile(views.sizes[first], 0.9)) if len(first) else 1
    return Corpus(starts, trails, views, folds.astype(int), first, second, accounts[first] == accounts[second], length)
