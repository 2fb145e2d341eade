"""A model whose answers can be worked out by hand."""

from stitch_core.model.model import Cut, Model
from stitch_core.model.rules import Literal, Rule, Rules

IP_CAP = 4


def ip_model(cap=IP_CAP, threshold=0.4, transitivity=0.0):
    """A pair's truth value is 0.9 times the Jaccard similarity of its addresses, if one has `cap` visitors or fewer."""
    rules = Rules((Rule(9.0, (Literal("SimIP"),)),), prior=1.0, transitivity=transitivity, unscored_prior=0.1)
    return Model(caps={"ip": cap}, forest=None, rules=rules, cut=Cut(threshold))
