"""Whether a visitor may have inferred links, given the times of its latest grants and refusals."""

import numpy as np

from stitch_core.base.types import Mask, Rows


def may_infer(visitors: Rows, assume_consent: bool) -> Mask:
    """Whether each visitor may have a profile and inferred links.

    `visitors` has the field `crawler`, and the times of the latest grant and refusal by the visitor (`granted_us`,
    `refused_us`) and by its accounts (`account_granted_us`, `account_refused_us`), or 0 for never. At the same instant,
    a refusal beats a grant. `assume_consent` decides for a visitor that has stated neither.
    """
    unstated = (visitors["granted_us"] == 0) & (visitors["refused_us"] == 0)
    consents = (visitors["granted_us"] > visitors["refused_us"]) | (unstated & assume_consent)
    return consents & ~visitors["crawler"] & ~account_refuses(visitors)  # type: ignore[no-any-return]


def account_refuses(visitors: Rows) -> Mask:
    """Whether an account of each visitor has refused, and neither the account nor the visitor has granted since."""
    refuses: Mask = visitors["account_refused_us"] >= np.maximum(visitors["account_granted_us"], visitors["granted_us"])
    return refuses & (visitors["account_refused_us"] > 0)
