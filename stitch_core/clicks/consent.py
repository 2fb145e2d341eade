"""Whether a visitor may have inferred links, given the times of its latest grants and refusals."""

import numpy as np

from stitch_core.base.types import Array


def may_infer(visitors: Array, assume_consent: bool) -> Array:
    """Whether each visitor may have a profile and inferred links. At the same instant, a refusal beats a grant."""
    unstated = (visitors["granted_us"] == 0) & (visitors["refused_us"] == 0)
    consents = (visitors["granted_us"] > visitors["refused_us"]) | (unstated & assume_consent)
    return consents & ~visitors["crawler"] & ~account_refuses(visitors)  # type: ignore[no-any-return]


def account_refuses(visitors: Array) -> Array:
    """Whether an account of each visitor has refused, and neither has granted since."""
    refuses: Array = visitors["account_refused_us"] >= np.maximum(
        visitors["account_granted_us"], visitors["granted_us"]
    )
    return refuses & (visitors["account_refused_us"] > 0)
