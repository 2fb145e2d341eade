"""The rivals of the paper's table 2. scikit-learn has no MultiBoost and no logistic model tree: two are stand-ins."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from stitch_core.base.types import Array
from stitch_core.model.rules import PREDICATE_SCALE, PREDICATES


def similarities(predicates: Array) -> Array:
    """What the rules see: the three similarities, and the product of Close and SimUA."""
    ip, close, agent = (predicates[:, PREDICATES.index(name)] / PREDICATE_SCALE for name in ("SimIP", "Close", "SimUA"))
    return np.column_stack([ip, close, agent, close * agent])


def _classify(classifier: Any, rows: Array, same: Array, tested: Array) -> Array:
    if not np.ptp(rows, axis=0).any():  # a log with none of the signals
        return np.zeros(len(tested), np.bool_)
    with np.errstate(divide="ignore"):  # AdaBoost takes the log of the zero weights that bagging gives it
        return np.asarray(clone(classifier).fit(rows, same).predict(tested))


def _logistic_leaves(rows: Array, same: Array, tested: Array) -> Array:
    """A small tree, and a logistic regression over all rows to which each leaf adds its own."""
    tree = DecisionTreeClassifier(max_leaf_nodes=8, min_samples_leaf=15, random_state=0).fit(rows, same)
    leaves = np.unique(tree.apply(rows))

    def by_leaf(part: Array) -> Array:
        within = tree.apply(part)[:, None] == leaves
        return np.hstack([part, within, *(within * column[:, None] for column in part.T)])

    return _classify(LogisticRegression(max_iter=500), by_leaf(rows), same, by_leaf(tested))


# Each takes rows and their labels to learn from, and labels other rows.
CLASSIFIERS: dict[str, Callable[[Array, Array, Array], Array]] = {
    "Naive Bayes": partial(_classify, GaussianNB()),
    "Bagged AdaBoost (stand-in for MultiBoost)": partial(
        _classify, BaggingClassifier(AdaBoostClassifier(n_estimators=10), n_estimators=3, random_state=0)
    ),
    "Random forest": partial(_classify, RandomForestClassifier(30, random_state=0)),
    "Logistic leaves (stand-in for the logistic model tree)": _logistic_leaves,
}
