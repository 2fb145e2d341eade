"""Weighted rules over a pair's predicates, and the hinges that they ground to."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from stitch_core.base.types import Floats, Mask, Predicates
from stitch_core.errors import StitchError

# The predicates that match computes, in column order. Each is in [0, 1], and is sent as a whole number of thousandths.
BUILT_IN = ("Score", "SimIP", "Close", "SimUA", "SimURL", "SimTime", "SimEmbed")
# Stored pairs have one width under every model, so the user's predicates get fixed spare columns.
MAX_USER_PREDICATES = 3
PREDICATES = (*BUILT_IN, *(f"spare {number}" for number in range(MAX_USER_PREDICATES)))
PREDICATE_SCALE = 1000
_PRODUCTS = {"SimIPUA": ("SimIP", "SimUA"), "CloseLocUA": ("Close", "SimUA")}
RULE_PREDICATES = {*BUILT_IN, *_PRODUCTS}
GEO_VARIANTS = ("center", "freq", "core", "all")


class UserPredicate:
    """A user's predicate. A model file holds only its name, and the settings supply its function."""

    def __init__(self, name: str, function: Callable[..., Any] | None = None) -> None:
        self.name, self.function = name, function

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UserPredicate) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)


class Literal(msgspec.Struct, frozen=True):
    predicate: str
    negated: bool = False


class Rule(msgspec.Struct, frozen=True):
    """`weight: body -> SameUser`, or `weight: body -> !SameUser` if `denies` is set."""

    weight: float
    body: tuple[Literal, ...]
    denies: bool = False
    squared: bool = True


class Rules(msgspec.Struct, frozen=True):
    """A model's rules: those about one pair's `evidence`, the negative prior, and transitivity."""

    evidence: tuple[Rule, ...]
    prior: float  # the weight of !SameUser, always squared
    transitivity: float = 0.0
    transitivity_squared: bool = True
    # The prior of an unscored pair, which only transitivity can raise. At 0, no triangle with such a pair is grounded.
    unscored_prior: float = 0.0
    # Transitivity passes through only this many of a visitor's strongest pairs, or all at 0. Without a limit, one
    # person's 100 cookies would ground half a million triangles.
    partners: int = 0
    geo: str = "core"  # which of a visitor's positions Close compares
    # In the order of their spare columns. A model file calls them "own".
    user_predicates: tuple[UserPredicate, ...] = msgspec.field(default=(), name="own")

    @property
    def predicates(self) -> set[str]:
        """The names of the predicates that the rules read. A product, such as SimIPUA, counts as its factors."""
        names = {part.predicate for rule in self.evidence for part in rule.body}
        return {factor for name in names for factor in _PRODUCTS.get(name, (name,))}

    @property
    def is_logins_only(self) -> bool:
        """Whether no rule reads evidence, so that nothing is ever inferred."""
        return not self.evidence

    @property
    def columns(self) -> list[int]:
        """The columns, in a pair's row of predicates, of those that the rules read."""
        read = self.predicates
        return [
            at
            for at, name in enumerate((*BUILT_IN, *(predicate.name for predicate in self.user_predicates)))
            if name in read
        ]


def without_agents(rules: Rules) -> Rules:
    """The rules for a site that logs no agents.

    There a product with SimUA would always be 0, so each is replaced by its other factor.
    """

    def without_agent(part: Literal) -> Literal:
        return replace(part, predicate=_PRODUCTS.get(part.predicate, (part.predicate,))[0])

    return replace(
        rules, evidence=tuple(replace(rule, body=tuple(map(without_agent, rule.body))) for rule in rules.evidence)
    )


class Hinges(NamedTuple):
    """At truth value x, rule r costs pair i `weights[r] * max(0, signs[r] * (x - knees[i, r]))`, squared or not."""

    knees: Floats
    weights: Floats
    signs: Floats
    squared: Mask


def ground(rules: Rules, predicates: Predicates) -> Hinges:
    """Apply the rules to pairs with these predicates, which gives a hinge loss for each pair and rule."""
    names = (*BUILT_IN, *(predicate.name for predicate in rules.user_predicates))
    values = dict(zip(names, predicates.T[: len(names)] / PREDICATE_SCALE, strict=True))
    values |= {name: values[left] * values[right] for name, (left, right) in _PRODUCTS.items()}
    knees = np.empty((len(predicates), len(rules.evidence)))
    for number, rule in enumerate(rules.evidence):
        # Łukasiewicz: a conjunction falls short of 1 by the sum of what its parts fall short.
        shortfall = sum(values[part.predicate] if part.negated else 1 - values[part.predicate] for part in rule.body)
        body = np.maximum(1 - shortfall, 0)
        knees[:, number] = 1 - body if rule.denies else body
    return Hinges(
        knees,
        np.array([rule.weight for rule in rules.evidence], np.float64),
        np.array([1 if rule.denies else -1 for rule in rules.evidence], np.float64),
        np.array([rule.squared for rule in rules.evidence], np.bool_),
    )


def with_functions(rules: Rules, functions: Mapping[str, Callable[..., Any]]) -> Rules:
    """The rules, with a function for each predicate of the user's that they name."""
    if missing := [predicate.name for predicate in rules.user_predicates if predicate.name not in functions]:
        raise StitchError(
            f"the model's rules use {missing[0]}, a Python function that the settings do not name. A model holds no "
            f"code, so add --predicates {missing[0]}=FILE.py:FUNCTION."
        )
    return replace(
        rules,
        user_predicates=tuple(
            UserPredicate(predicate.name, functions[predicate.name]) for predicate in rules.user_predicates
        ),
    )
