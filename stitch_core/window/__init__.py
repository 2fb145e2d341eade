"""The window of evidence: the clock that moves it, and the order of messages when a day leaves it."""
