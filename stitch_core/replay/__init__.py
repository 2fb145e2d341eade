"""Runs the stages over a whole log, in one process. They are the workers' stages, so a replay predicts production."""
