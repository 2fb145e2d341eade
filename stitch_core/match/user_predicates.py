"""Predicates that users write as Python functions."""

from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np

from stitch_core.base.types import Floats, Rows, Slots
from stitch_core.errors import StitchError
from stitch_core.features.population import Population
from stitch_core.features.tokens import Kind
from stitch_core.model.rules import UserPredicate

_KINDS = {kind.name.lower(): kind for kind in Kind if kind != Kind.EVERYONE}
_ONE_AT_A_TIME = Lock()  # so that a user's function need not be safe for threads


@dataclass(frozen=True)
class Visitors:
    """One side of a batch of pairs, as a user's predicate sees it."""

    _population: Population
    _slots: Slots

    def __len__(self) -> int:
        return len(self._slots)

    @property
    def traits(self) -> Rows:
        """A record of `tokens.TRAITS` for each pair."""
        return self._population.traits.take(self._slots)

    def seen(self, kind: str) -> Any:
        """A sparse array with a row for each pair and a column for each token of this `kind`.

        An entry is the number of half hours in which the visitor had the token.
        """
        from scipy.sparse import csr_array  # imported here, since it would slow every start

        if kind not in _KINDS:
            raise ValueError(f"{kind!r} is no kind of token. The kinds: {', '.join(_KINDS)}")
        terms, keys = self._population.terms.take(self._slots), self._population.site.keys
        terms = terms.where(keys["kind"][terms.items["key"]] == _KINDS[kind])
        columns = (terms.items["weight"].astype(np.float64), terms.items["key"].astype(np.int64), terms.bounds)
        return csr_array(columns, shape=(len(self), len(keys))).sorted_indices()


def user_predicate_values(predicate: UserPredicate, population: Population, first: Slots, second: Slots) -> Floats:
    """The predicate's value for each pair: the mean of both directions, since the order of a pair is arbitrary."""
    if not len(first):
        return np.zeros(0)
    left, right = Visitors(population, first), Visitors(population, second)
    return np.asarray((_call(predicate, left, right) + _call(predicate, right, left)) / 2)


def _call(predicate: UserPredicate, left: Visitors, right: Visitors) -> Floats:
    assert predicate.function, "rules get their functions from with_functions"
    try:
        with _ONE_AT_A_TIME:
            values = np.asarray(predicate.function(left, right), np.float64)
    except Exception as error:
        raise StitchError(f"your predicate {predicate.name} failed with {error!r}. Fix its function.") from error
    if values.shape != (len(left),):
        raise StitchError(
            f"your predicate {predicate.name} gave shape {values.shape} for {len(left)} pairs. Give each a number."
        )
    if len(wrong := values[~((values > -1e-6) & (values < 1 + 1e-6))]):
        raise StitchError(
            f"your predicate {predicate.name} gave {wrong[0]}. Return numbers from 0 to 1, and 0 where a visitor has "
            "nothing to compare."
        )
    return values
