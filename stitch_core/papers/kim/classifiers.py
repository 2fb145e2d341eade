"""The classifiers that the paper's table 2 compares the rules with.

scikit-learn has no MultiBoost and no logistic model tree, so two similar methods stand in for those.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from stitch_core.base.types import Floats, Mask, Predicates
from stitch_core.model.rules import PREDICATE_SCALE, PREDICATES


def similarities(predicates: Predicates) -> Floats:
    """The same inputs that the rules have, as four columns: SimIP, Close, SimUA, and Close times SimUA."""
    ip, close, agent = (predicates[:, PREDICATES.index(name)] / PREDICATE_SCALE for name in ("SimIP", "Close", "SimUA"))
    return np.column_stack([ip, close, agent, close * agent])


def _classify(classifier: Any, rows: Floats, same: Mask, tested: Floats) -> Mask:
    if not np.ptp(rows, axis=0).any():  # a log with none of the signals
        return np.zeros(len(tested), np.bool_)
    with np.errstate(divide="ignore"):  # AdaBoost takes the log of the zero weights that bagging gives it
        return np.asarray(clone(classifier).fit(rows, same).predict(tested))


def _logistic_leaves(rows: Floats, same: Mask, tested: Floats) -> Mask:
    """A logistic regression in which each leaf of a small tree adds its own intercept and slopes to the shared ones."""
    tree = DecisionTreeClassifier(max_leaf_nodes=8, min_samples_leaf=15, random_state=0).fit(rows, same)
    leaves = np.unique(tree.apply(rows))

    def by_leaf(part: Floats) -> Floats:
        within = tree.apply(part)[:, None] == leaves
        return np.hstack([part, within, *(within * column[:, None] for column in part.T)])

    return _classify(LogisticRegression(max_iter=500), by_leaf(rows), same, by_leaf(tested))


# Each takes the training rows, their labels and the test rows, and returns its labels for the test rows.
CLASSIFIERS: dict[str, Callable[[Floats, Mask, Floats], Mask]] = {
    "Naive Bayes": partial(_classify, GaussianNB()),
    "Bagged AdaBoost (stand-in for MultiBoost)": partial(
        _classify, BaggingClassifier(AdaBoostClassifier(n_estimators=10), n_estimators=3, random_state=0)
    ),
    "Random forest": partial(_classify, RandomForestClassifier(30, random_state=0)),
    "Logistic leaves (stand-in for the logistic model tree)": _logistic_leaves,
}
