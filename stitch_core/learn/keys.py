"""Chooses the kinds of token that propose pairs."""

import numpy as np

from stitch_core.learn.windows import Window

_AFFORDABLE_LOSS = 0.003


def useful_caps(windows: list[Window], caps: dict[str, int]) -> dict[str, int]:
    """`caps` without the kinds of token that blocking can do without. The kinds are tried from last to first.

    A kind is dropped if blocking still finds nearly all of the true pairs that it finds with every kind.
    """
    needed = found_pairs(windows, caps) * (1 - _AFFORDABLE_LOSS)
    for kind in reversed(list(caps)):
        fewer = {name: cap for name, cap in caps.items() if name != kind}
        if found_pairs(windows, fewer) >= needed > 0:
            caps = fewer
    return caps


def found_pairs(windows: list[Window], caps: dict[str, int]) -> int:
    """How many true pairs, which are pairs of visitors with one account, blocking proposes under `caps`."""
    count = 0
    for window in windows:
        first, second = window.candidates(caps, np.flatnonzero(window.accounts))
        count += int((window.accounts[first] == window.accounts[second]).sum())
    return count
