"""Logs in files or on a topic, read in order of day."""

from streams.inputs.clicks import ClicksByDay, clicks_by_day
from streams.inputs.raw import raw_by_day

__all__ = ["ClicksByDay", "clicks_by_day", "raw_by_day"]
