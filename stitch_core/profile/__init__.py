"""The profile stage: it takes clicks, and sends on visits, rolling profiles and sightings.

Start at `ProfileStage` in stage.py. visits.py cuts visits, buckets.py stores what each visitor showed on each day, and
summary.py turns that into a profile. consent.py, account_consent.py and erased.py decide which clicks may count.
"""

from stitch_core.profile.stage import ProfileStage

__all__ = ["ProfileStage"]
