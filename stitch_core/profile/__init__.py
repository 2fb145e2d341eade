"""The profile stage: clicks in; visits, rolling profiles and sightings out."""

from stitch_core.profile.stage import ProfileStage

__all__ = ["ProfileStage"]
