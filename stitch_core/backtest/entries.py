"""The models in a backtest: given ones, and ones that each fold learns without the accounts that it holds out."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from stitch_core.arrays import Array
from stitch_core.backtest.findings import Role
from stitch_core.learn.paper import train_rules
from stitch_core.learn.windows import Window
from stitch_core.model import LOGINS_ONLY, Model
from stitch_core.presets import PRESETS

Learner = Callable[[list[Window]], Model]


class Entry(NamedTuple):
    name: str
    role: Role
    model: Model | Learner


def _best_f1(preset: str, windows: list[Window]) -> Model:
    return train_rules(windows, PRESETS[preset], None).model


# Rules seldom reach a high precision at all, so they are shown at their best F1.
BASELINES = (
    Entry("Logins only", "baseline", LOGINS_ONLY),
    Entry("Shared IP", "baseline", partial(_best_f1, "ip")),
    Entry("The paper's rules", "baseline", partial(_best_f1, "ip+geo-core-ua")),
)


def without(windows: list[Window], accounts: Array) -> list[Window]:
    """The windows as they would be had nobody logged in to these accounts."""
    return [replace(window, accounts=window.accounts * ~np.isin(window.accounts, accounts)) for window in windows]
