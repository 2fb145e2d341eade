"""The match stage: profiles in; blocking proposes pairs, and scoring gives each its predicates."""

from stitch_core.match.stage import MatchStage

__all__ = ["MatchStage"]
