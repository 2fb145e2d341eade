"""The paper's baseline features of a pair: TF and TF-IDF similarity, term matching, time, and doc2vec."""

from itertools import pairwise

import numpy as np
from gensim.models.doc2vec import Doc2Vec, TaggedDocument
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize, scale

from stitch_core.base.arrays import Ragged
from stitch_core.base.parallel import in_blocks
from stitch_core.base.types import Floats, Indices, Slots
from stitch_core.browsing.trail import DEPTHS
from stitch_core.features.pair import FEATURES
from stitch_core.learn.windows import Window

_MATCHES = ("cosine", "jaccard", "rarity", "nearness", "share_low", "share_high")
_TIMES = ("hours", "half_hour.jaccard", "clock_gap", "week_gap", "start_gap")
_NAMES = (
    *(f"{depth}.{match}" for depth in DEPTHS[1:] for match in _MATCHES),
    "page.size_low",
    "page.size_high",
    *_TIMES,
)
_COLUMNS = [FEATURES.index(name) for name in _NAMES]


def counted_features(window: Window, first: Slots, second: Slots) -> Floats:
    """All baseline features but doc2vec, standardised. Overlaps have long tails, which a square root shortens."""
    described = in_blocks(lambda a, b: window.describe(a, b)[:, _COLUMNS], first, second)
    cosines = [_term_frequency(window.trails, depth, first, second) for depth in range(len(DEPTHS))]
    return np.asarray(scale(np.sqrt(np.column_stack([described, *cosines]))))


def doc2vec_features(views: Ragged, first: Indices, second: Indices, seed: int) -> Floats:
    """For each depth, the standardised cosine of the visitors' paragraph vectors."""
    cosines = []
    for words in views.items["urls"].T.astype(str).tolist():
        documents = [TaggedDocument(words[a:b], [at]) for at, (a, b) in enumerate(pairwise(views.bounds.tolist()))]
        # With one worker, a seed gives one result.
        model = Doc2Vec(documents, dm=0, vector_size=64, min_count=1, epochs=20, workers=1, seed=seed)
        vectors = normalize(model.dv.vectors - model.dv.vectors.mean(axis=0))
        cosines.append(_cosines(vectors, first, second))
    return np.asarray(scale(np.column_stack(cosines).astype(float)))


def _term_frequency(trails: Ragged, depth: int, first: Indices, second: Indices) -> Floats:
    terms = np.unique(trails.items["urls"][:, depth], return_inverse=True)[1]
    counts = csr_array((np.ones(len(terms)), (trails.owners, terms)), shape=(len(trails.sizes), len(terms)))
    return _cosines(csr_array(normalize(counts)), first, second)


def _cosines(vectors: Floats | csr_array, first: Indices, second: Indices) -> Floats:
    return in_blocks(lambda a, b: (vectors[a] * vectors[b]).sum(axis=1), first, second)
