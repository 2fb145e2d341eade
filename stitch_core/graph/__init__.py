"""The graph stage: logins and scores in; the feed out."""

from stitch_core.graph.stage import GraphStage

__all__ = ["GraphStage"]
