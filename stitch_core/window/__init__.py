"""The window of evidence: the clock that moves it, and the hour after midnight in which a day is still open."""
