"""Chooses the kinds of token that propose pairs."""

import numpy as np

from stitch_core.learn.windows import Window

_AFFORDABLE_LOSS = 0.003


def useful_caps(windows: list[Window], caps: dict[str, int]) -> dict[str, int]:
    """Drop, from the last, each kind without which blocking still finds nearly all of the accounts' own pairs."""
    needed = found_pairs(windows, caps) * (1 - _AFFORDABLE_LOSS)
    for kind in reversed(list(caps)):
        fewer = {name: cap for name, cap in caps.items() if name != kind}
        if found_pairs(windows, fewer) >= needed > 0:
            caps = fewer
    return caps


def found_pairs(windows: list[Window], caps: dict[str, int]) -> int:
    count = 0
    for window in windows:
        first, second = window.candidates(caps, np.flatnonzero(window.accounts))
        count += int((window.accounts[first] == window.accounts[second]).sum())
    return count
