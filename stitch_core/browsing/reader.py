"""What a model that reads trails adds to a profile: five more kinds of token, and an embedding."""

import msgspec
import numpy as np

from stitch_core.base.arrays import Ragged, bounds_of, mix_columns, run_bounds
from stitch_core.base.types import Integers, Mask, Rows
from stitch_core.browsing.network import BANDS, MOST_BAND_BITS, Embedder, Network, projections
from stitch_core.browsing.trail import views_of
from stitch_core.features.tokens import KIND_SHIFT, TOKEN, Kind

MOST_NEIGHBOURS = 1000
MOST_HABIT_WEIGHT = 100
_OPENING_PAGES = 6
_LEAST_PAUSE = 4  # 8 seconds, on the logarithmic scale of a view's `pause`


class Browsing(msgspec.Struct, frozen=True):
    """The part of a model that says how trails are read."""

    # Each visitor is paired with this many others, the nearest by URL tokens. At 0, trails give no page tokens either.
    neighbours: int = 0
    habits: dict[int, int] = {}  # by hash, the weight of each page that visits tend to start with
    network: Network | None = None

    def check(self) -> None:
        if not 0 <= self.neighbours <= MOST_NEIGHBOURS or not all(
            0 <= page < 2**32 and 0 < weight <= MOST_HABIT_WEIGHT for page, weight in self.habits.items()
        ):
            raise ValueError("its neighbours or habits are out of range")
        if self.network:
            self.network.check()


class TrailReader:
    """Turns visitors' trails into the tokens and embeddings that a model's `Browsing` asks for."""

    def __init__(self, browsing: Browsing, days_a_bit: int = 1) -> None:
        self._days_a_bit = days_a_bit
        self._browsing, self._embedder = browsing, Embedder(browsing.network) if browsing.network else None
        # Two rows: pages, ascending, and their weights. A last entry above every page keeps a search within bounds.
        self._habits = np.array([*sorted(browsing.habits.items()), (2**32, 0)], np.int64).T.copy()

    def read(self, tokens: Ragged, trails: Ragged) -> tuple[Ragged, Rows | None]:
        """Returns each visitor's `tokens` plus those from its trail, and the embeddings, or None without a network."""
        if not self._browsing.neighbours and not self._embedder:
            return tokens, None
        views, parts, embeddings = views_of(trails), [tokens], None
        if self._browsing.neighbours:
            parts += self._page_tokens(views)
        if self._embedder and self._browsing.network:
            embeddings = self._embedder.embed(views)
            parts.append(band_tokens(self._browsing.network, embeddings))
        order = np.argsort(np.concatenate([part.owners for part in parts]), kind="stable")
        items = np.concatenate([part.items for part in parts]).take(order)
        return Ragged(np.sum([part.bounds for part in parts], axis=0), items), embeddings

    def _page_tokens(self, views: Ragged) -> list[Ragged]:
        views = Ragged(views.bounds, views.items.copy())
        views.items["day"] //= self._days_a_bit
        pages, known = views.items["urls"][:, -1].astype(np.int64), self._habits[0]
        at = np.searchsorted(known, pages)
        habit = self._habits[1, at] * (known[at] == pages)
        places, paths = views.items["place"], mix_columns(np.roll(pages, 1), pages).astype(np.int64) & 0xFFFFFFFF
        return [
            _tokens(Kind.OPENING, views, pages, _OPENING_PAGES - places, np.add),
            _tokens(Kind.HABIT, views, pages, habit, np.maximum),
            _tokens(Kind.PATH, views, paths, places > 0, np.add),
            _tokens(Kind.CHOICE, views, pages, views.items["pause"] >= _LEAST_PAUSE, np.add),
        ]


def _tokens(kind: Kind, views: Ragged, values: Integers, weights: Integers | Mask, combine: np.ufunc) -> Ragged:
    """For each visitor, one token of `kind` for each distinct value among its views.

    `values`, of 32 bits, and `weights` are by view. Views without a positive weight are skipped, and `combine` merges
    the weights of views with the same value.
    """
    views, values, weights = views.where(weights > 0), values[weights > 0], weights[weights > 0].astype(np.int64)
    packed = views.owners << 32 | values
    order = np.argsort(packed)
    starts = run_bounds(packed[order])[:-1]
    packed, tokens = packed[order[starts]], np.empty(len(starts), TOKEN)
    tokens["token"] = kind << KIND_SHIFT | packed & 0xFFFFFFFF
    tokens["days"] = np.bitwise_or.reduceat(np.int64(1) << views.items["day"][order] % 32, starts)
    tokens["weight"] = combine.reduceat(weights[order], starts)
    return Ragged(np.searchsorted(packed >> 32, np.arange(len(views.bounds))), tokens)


def band_tokens(network: Network, embeddings: Rows) -> Ragged:
    """The BAND tokens of each embedding, for locality-sensitive hashing.

    A band has a bit for each of a few projections: whether it is above its median. Visitors with similar embeddings are
    likely to agree on a whole band, and so to share a token.
    """
    banded = (embeddings["stamp"] != 0) & bool(network.medians)
    signs = projections(embeddings[banded], len(network.medians)) > np.array(network.medians)
    bits = len(network.medians) // BANDS
    values = signs.reshape(len(signs), BANDS, bits) @ (1 << np.arange(bits)) | np.arange(BANDS) << MOST_BAND_BITS
    tokens = np.zeros(values.size, TOKEN)
    tokens["token"], tokens["weight"] = Kind.BAND << KIND_SHIFT | values.ravel(), 1
    return Ragged(bounds_of(BANDS * banded), tokens)
