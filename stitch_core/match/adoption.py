"""The model and the sharding that a match partition has adopted."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from stitch_core.features.tokens import Kind
from stitch_core.features.zones import ZONES
from stitch_core.match.score import kinds_used
from stitch_core.messages import Adopt, Sharding
from stitch_core.model.model import Model, decode_model
from stitch_core.state.table import Table

_ROW = np.dtype(
    [
        ("generation", "i8"),  # how many times it has adopted something
        ("kinds", "i8"),  # under logins-only, a bit for each kind of token that the model before it read
        ("sharding", "i8"),
        ("shards", "i8"),  # 0 in format 1, whose match stored no evidence by day
        ("unannounced", "?"),  # the graph does not have all of this generation's scores yet
        ("unswept", "?"),  # rows of earlier generations may still be stored
        ("layout", "u1", ZONES),
    ],
    align=True,
)


class Adoption:
    """`model` is in force, on its own number of shards, until an `Adopt` brings another."""

    def __init__(self, model: Model, functions: Mapping[str, Callable[..., Any]] | None) -> None:
        self.table = Table(_ROW, text=True)  # at most one row, whose text is the model
        self.model, self.sharding, self.kinds = model, Sharding.of(model), kinds_used(model)
        self._functions = functions or {
            predicate.name: predicate.function for predicate in model.rules.user_predicates if predicate.function
        }

    def __getitem__(self, column: str) -> int:
        return int(self.table.rows[column][0]) if len(self.table) else 0

    def __setitem__(self, column: str, value: int) -> None:
        self.table.rows[column][0] = value
        self.table.touch(self.table.slots())

    def restore(self) -> None:
        if len(self.table):
            model = decode_model(self.table.texts[0].encode(), "the model in force")
            self.model = model.with_functions(self._functions)
            self.sharding = Sharding(self["sharding"], self["shards"], tuple(self.table.rows["layout"][0].tolist()))
            self.kinds = kinds_used(model) | {kind for kind in Kind if self["kinds"] >> kind & 1}

    def adopt(self, message: Adopt) -> bool:
        """Returns whether the message changed anything."""
        self.table.claim(np.zeros(1, np.uint64))
        sharding, kinds = message.sharding or self.sharding, self.kinds
        if (self.table.texts[0], self.sharding) == (message.model, sharding):
            return False
        self.table.texts[0] = message.model
        self["generation"] += 1
        self["unannounced"] = self["unswept"] = True
        self["sharding"], self["shards"], self["kinds"] = sharding.number, sharding.shards, 0
        self.table.rows["layout"][0] = sharding.layout
        self.restore()
        if self.model.rules.is_logins_only:  # crowds are still counted, so that the next model finds their peaks
            self["kinds"], self.kinds = sum(1 << kind for kind in kinds), kinds | self.kinds
        return True
