"""Machines that strangers share, such as a library's computer that is wiped after each reader.

Its cookies follow one another on one address with one browser, just as one person's do when they are cleared. Only
logins tell the two apart.
"""

import numpy as np

from stitch_core.base.arrays import distinct
from stitch_core.base.types import Indices, Keys, Mask, Predicates
from stitch_core.infer.components import components_of
from stitch_core.model.rules import PREDICATE_SCALE, PREDICATES

_COLUMNS = [PREDICATES.index(name) for name in ("SimIP", "SimUA")]
_ALIKE = 0.9 * PREDICATE_SCALE


def same_machine(predicates: Predicates) -> Mask:
    """By pair, whether the two visitors have the same addresses and the same browser."""
    return np.asarray((predicates[:, _COLUMNS] >= _ALIKE).all(axis=1))


def on_shared_machine(accounts: Keys, first: Indices, second: Indices, predicates: Predicates) -> Mask:
    """By pair, whether both nodes are of one machine on which two accounts or more were seen."""
    alike, logged_in = same_machine(predicates), np.flatnonzero(accounts)
    machines = components_of(len(accounts), first[alike], second[alike])
    machine_accounts = distinct(machines[logged_in] << 32 | np.unique(accounts[logged_in], return_inverse=True)[1])
    is_shared = np.bincount(machine_accounts >> 32, minlength=len(accounts)) > 1
    return (machines[first] == machines[second]) & is_shared[machines[first]]  # type: ignore[no-any-return]
