"""A model: the keys that propose pairs, the trees and rules that judge them, and where identities are cut."""

import hashlib
from bisect import bisect_left
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from stitch_core.browsing.network import Network
from stitch_core.browsing.reader import Browsing
from stitch_core.errors import StitchError
from stitch_core.features.group import GROUP_FEATURES
from stitch_core.features.pair import FEATURES
from stitch_core.features.tokens import Kind
from stitch_core.features.zones import ZONES, Layout, plain_layout
from stitch_core.model.forest import Forest
from stitch_core.model.rules import (
    GEO_VARIANTS,
    MAX_USER_PREDICATES,
    RULE_PREDICATES,
    Rules,
    UserPredicate,
    with_functions,
)
from stitch_core.model.trees import MOST_LEAVES, TREES_A_CHECK

# A model of format 1 is not converted, so it keeps its fingerprint. Its trees were trained with one-click visitors
# counted in the site's total, so match counts them for such a model.
FORMAT = 2


class Cut(msgspec.Struct, frozen=True):
    """Where mean linkage stops joining groups of visitors."""

    threshold: float  # the least mean truth value between two groups that joins them
    unscored_weight: float = 0.3  # how much a pair with no score counts in that mean
    # Higher thresholds for a site's first days, as ascending (days, threshold). Each holds while the site is younger.
    young: tuple[tuple[float, float], ...] | UnsetType = UNSET

    def at_age(self, days: float) -> "Cut":
        """A copy with only the threshold that holds on a site with so many days of evidence."""
        return Cut(
            next((threshold for under, threshold in self.young or () if days < under), self.threshold),
            self.unscored_weight,
        )


class Curve(msgspec.Struct, frozen=True):
    """The precision to expect at each threshold, on a site with at least `days` of evidence. Both lists ascend."""

    days: float
    thresholds: list[float]
    precisions: list[float]

    def threshold_for(self, precision: float) -> float:
        """The lowest threshold that gives `precision`. If none does it is 1, which joins nobody."""
        at = bisect_left(self.precisions, precision)
        if at in (0, len(self.precisions)):
            return 1.0 if at else self.thresholds[0]
        part = slice(at - 1, at + 1)
        return round(float(np.interp(precision, self.precisions[part], self.thresholds[part])), 3)


class Pooling(msgspec.Struct, frozen=True):
    """One layer: it joins the nodes below it into groups at `cut`, and scores pairs of groups with `forest`."""

    cut: Cut
    forest: Forest


class Model(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    caps: dict[str, int]  # by kind of token, the largest crowd that proposes a pair on its own
    reach: int = 1  # tokens with crowds of up to this many times the cap can propose a pair together
    browsing: Browsing | None = None  # how each visitor's latest URLs are read, if they are
    forest: Forest | None
    layers: tuple[Pooling, ...] = ()
    closeness_a_km: float = 0.2  # k in Close = exp(-k d)
    rules: Rules
    cut: Cut
    # Mean truth values, and how often they were right: the curve that gives a row its confidence.
    calibration: tuple[list[float], list[float]] = ([0.0, 1.0], [0.0, 1.0])
    curves: tuple[Curve, ...] | UnsetType = UNSET  # by ascending age
    shards: int | UnsetType = UNSET  # how many parts match cuts the site into, each a site of its own. Unset is 1.
    layout: Layout | UnsetType = UNSET  # unset is the plain one

    @property
    def shard_count(self) -> int:
        return self.shards or 1

    @property
    def shard_layout(self) -> Layout:
        return self.layout or plain_layout(self.shard_count)

    @property
    def forests(self) -> list[Forest]:
        return [*([self.forest] if self.forest else []), *(layer.forest for layer in self.layers)]

    @property
    def network(self) -> Network | None:
        return self.browsing.network if self.browsing else None

    @property
    def neighbours(self) -> int:
        return self.browsing.neighbours if self.browsing else 0

    def with_shards(self, shards: int, layout: Layout = ()) -> "Model":
        """A copy that runs on so many shards. A model that joins by login only needs none."""
        if shards == 1 or self.rules.is_logins_only:
            return msgspec.structs.replace(self, shards=UNSET, layout=UNSET)
        return msgspec.structs.replace(self, shards=shards, layout=layout or UNSET)

    def with_functions(self, functions: Mapping[str, Callable[..., Any]]) -> "Model":
        """A copy whose rules have the user's predicates, which a stored model only names."""
        return msgspec.structs.replace(self, rules=with_functions(self.rules, functions))

    def at_age(self, days: float) -> "Model":
        """A copy whose cut has only the threshold that holds on a site with so many days of evidence."""
        return msgspec.structs.replace(self, cut=self.cut.at_age(days))

    def at_threshold(self, threshold: float) -> "Model":
        """A copy that cuts at `threshold` at every age.

        With trees, the higher the threshold, the less unscored pairs count. Over months, most pairs of one person's
        cookies were never in the window together and have no score, so counting them would pull every large identity
        apart. Trees make a high threshold safe without them.
        """
        weight = round(max(0.6 - threshold, 0), 3) if self.forest else self.cut.unscored_weight
        return msgspec.structs.replace(self, cut=Cut(threshold, weight))

    def at_precision(self, precision: float) -> "Model | None":
        """A copy whose cut gives at least `precision` according to `curves`, or None if no threshold does."""
        curves = self.curves or ()
        # A younger site never gets a lower threshold than an older one.
        thresholds = np.maximum.accumulate([curve.threshold_for(precision) for curve in curves[::-1]])[::-1].tolist()
        if not thresholds or thresholds[-1] == 1:
            return None
        young = tuple((older.days, threshold) for older, threshold in zip(curves[1:], thresholds, strict=False))
        cut = msgspec.structs.replace(self.at_threshold(thresholds[-1]).cut, young=young)
        return msgspec.structs.replace(self, cut=cut)

    def encode(self) -> bytes:
        return msgspec.json.encode(self, enc_hook=lambda predicate: predicate.name)

    def fingerprint(self) -> str:
        return hashlib.blake2b(self.encode(), digest_size=4).hexdigest()


LOGINS_ONLY = Model(caps={}, forest=None, rules=Rules((), prior=1.0), cut=Cut(threshold=1.0))


class _Header(msgspec.Struct):
    format: int


def parse_model(data: bytes) -> Model:
    """Parse a model without checking its values. Use `decode_model` for one that comes from outside."""
    return msgspec.json.decode(data, type=Model, dec_hook=lambda _, name: UserPredicate(msgspec.convert(name, str)))


def decode_model(data: bytes, name: str) -> Model:
    """Parse and check a model, which errors call `name`. A model is only JSON, so opening one runs no code."""
    try:
        if (found := msgspec.json.decode(data, type=_Header).format) not in (1, FORMAT):
            raise StitchError(
                f"{name} has model format {found}, and this release reads 1 and {FORMAT}. Upgrade stitch."
            )
        model = parse_model(data)
        _check(model)
    except (ValueError, msgspec.MsgspecError) as error:
        raise StitchError(f"{name} is not a model ({error}). Make one with `stitch train`.") from None
    return model


def _check(model: Model) -> None:
    """Compiled code checks no bounds, so nothing in the file may point outside an array."""
    if unknown := model.caps.keys() - {kind.name.lower() for kind in Kind}:
        raise ValueError(f"it names the unknown key {min(unknown)!r}")
    rules, (truths, confidences) = model.rules, model.calibration
    thresholds = [model.cut.threshold, *(threshold for _, threshold in model.cut.young or ())]
    if not all(0 < threshold <= 1 for threshold in thresholds) or rules.prior <= 0:
        raise ValueError("its threshold or prior is out of range")
    weights = (rules.transitivity, rules.unscored_prior, *(rule.weight for rule in rules.evidence))
    if min(*weights, rules.partners, model.cut.unscored_weight, model.closeness_a_km) < 0:
        raise ValueError("it has a negative weight or limit")
    user_names = {predicate.name for predicate in rules.user_predicates}
    if unknown := rules.predicates - RULE_PREDICATES - user_names:
        raise ValueError(f"it names the unknown predicate {min(unknown)!r}")
    if (
        len(rules.user_predicates) > MAX_USER_PREDICATES
        or user_names & RULE_PREDICATES
        or rules.geo not in GEO_VARIANTS
    ):
        raise ValueError("its own predicates or its geo variant are malformed")
    if "Score" in rules.predicates and not model.forest:
        raise ValueError("its rules use Score, and it has no trees")
    if not 0 < len(truths) == len(confidences):
        raise ValueError("its calibration is malformed")
    for curve in model.curves or ():
        if not 0 < len(curve.thresholds) == len(curve.precisions) or not all(0 < at <= 1 for at in curve.thresholds):
            raise ValueError("a curve of its precision is malformed")
    if model.shards is not UNSET and not 0 < model.shards <= ZONES:
        raise ValueError(f"its number of shards is not from 1 to {ZONES}")
    if len(model.shard_layout) != ZONES or not all(0 <= shard < model.shard_count for shard in model.shard_layout):
        raise ValueError(f"its layout does not give one of its shards to each of {ZONES} zones")
    if model.browsing:
        model.browsing.check()
    if model.forest:
        _check_forest(model.forest, FEATURES)
    for layer in model.layers:
        if not 0 < layer.cut.threshold <= 1:
            raise ValueError("a layer's threshold is out of range")
        _check_forest(layer.forest, GROUP_FEATURES)


def _check_forest(forest: Forest, features: list[str]) -> None:
    if unknown := set(forest.features) - set(features):
        raise ValueError(f"it names the unknown feature {min(unknown)!r}")
    leaves = len(forest.leaves[0]) if forest.leaves else 0
    trees = zip(forest.splits, forest.thresholds, forest.leaves, strict=True)
    if (
        leaves.bit_count() != 1
        or leaves > MOST_LEAVES
        or not len(forest.scales) == len(forest.weights) in (0, len(forest.features))
        or min(forest.scales, default=1) <= 0
        or len(forest.cutoffs) > len(forest.leaves) // TREES_A_CHECK
        or any((len(splits) + 1, len(cuts) + 1, len(ends)) != (leaves,) * 3 for splits, cuts, ends in trees)
        or not set().union(*forest.splits) <= set(range(len(forest.features)))
    ):
        raise ValueError("its trees are malformed")
