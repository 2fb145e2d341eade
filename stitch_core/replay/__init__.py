"""Runs the stages over a whole log, in one process."""
