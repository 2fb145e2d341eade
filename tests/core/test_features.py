"""What compiled code relies on in the declarations of the features."""

from stitch_core.features.group import GROUP_FEATURES, GroupColumn
from stitch_core.features.pair import Column


def test_each_named_column_is_where_models_look_for_it():
    for name, column in [*Column.__members__.items(), *GroupColumn.__members__.items()]:
        assert GROUP_FEATURES.index(name.lower()) == column


def test_each_low_feature_is_followed_by_its_high_one():
    lows = {at + 1: name.removesuffix("_low") for at, name in enumerate(GROUP_FEATURES) if name.endswith("_low")}
    highs = {at: name.removesuffix("_high") for at, name in enumerate(GROUP_FEATURES) if name.endswith("_high")}
    assert lows
    assert lows == highs
