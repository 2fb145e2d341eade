"""The window of evidence: the clock that moves it, and the order of messages when a day leaves it.

Together they make a day leave the window at the same click, however the clicks are batched or partitioned.
"""
