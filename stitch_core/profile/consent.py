"""Follows each visitor's consent, and decides which of its clicks may become evidence."""

import numpy as np

from stitch_core.base.arrays import Ragged
from stitch_core.base.compiling import compiled
from stitch_core.base.types import Array, Slots
from stitch_core.clicks.batch import Consent

NEVER_US = 2**62


@compiled
def follow(visitors: Array, slots: Slots, clicks: Ragged) -> None:
    """Update the rows `visitors[slots]` from their clicks. The rows are records, which numpy's types cannot describe.

    Evidence counts from a row's `since_us`: the first grant after the last refusal, or NEVER_US.
    """
    for number in range(len(slots)):
        visitor = visitors[slots[number]]
        its_clicks = clicks.items[clicks.bounds[number] : clicks.bounds[number + 1]]
        earlier_grant_us = visitor.granted_us
        for click in its_clicks:
            visitor.last_us = max(visitor.last_us, click.time_us)
            visitor.crawler |= click.crawler
            if click.consent == np.uint8(Consent.REFUSED.value):
                visitor.refused_us = max(visitor.refused_us, click.time_us)
        if visitor.refused_us and visitor.since_us <= visitor.refused_us:
            visitor.since_us = earlier_grant_us if earlier_grant_us > visitor.refused_us else NEVER_US
        for click in its_clicks:
            if click.consent == np.uint8(Consent.GRANTED.value):
                visitor.granted_us = max(visitor.granted_us, click.time_us)
                if click.time_us > visitor.refused_us:
                    visitor.since_us = min(visitor.since_us, click.time_us)
        if visitor.crawler:
            visitor.since_us = NEVER_US
