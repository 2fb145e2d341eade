"""The visitors that a step has to solve again, and why."""

import numpy as np

from stitch_core.base.arrays import distinct
from stitch_core.base.types import Integers, Keys, Slots
from stitch_core.graph.feed import EventReason
from stitch_core.state.table import Table


class Causes:
    """It holds keys, so the visitors may leave memory until they are solved. They must not be removed before that."""

    def __init__(self, visitors: Table) -> None:
        self._visitors = visitors
        self._keys: dict[EventReason, list[Keys]] = {}

    def add(self, reason: EventReason, slots: Slots) -> None:
        if len(slots):
            self._keys.setdefault(reason, []).append(self._visitors.keys[distinct(slots)])

    def clear(self) -> None:
        self._keys.clear()

    def visitors(self) -> Keys:
        """All of them, distinct and ascending."""
        return distinct(
            np.concatenate([np.zeros(0, np.uint64), *(keys for own in self._keys.values() for keys in own)])
        )

    def reasons(self, keys: Keys) -> Integers:
        """By visitor, the highest reason that it was added with, or EVIDENCE if it was not."""
        reasons = np.full(len(keys), EventReason.EVIDENCE, np.int64)
        for reason in sorted(self._keys.keys() - {EventReason.EVIDENCE}):
            reasons[np.isin(keys, np.concatenate(self._keys[reason]))] = reason
        return reasons
