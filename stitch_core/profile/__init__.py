"""The profile stage: it takes clicks, and sends on visits, rolling profiles and sightings.

Start at `ProfileStage` in stage.py. fingerprints.py finds duplicates, visits.py cuts visits, and buckets.py notes what
each visitor showed on each day. consent.py, account_consent.py and erased.py decide which clicks may count.
visitors.py, visit_lists.py and login_book.py store all that, and expiry.py deletes it again.
"""

from stitch_core.profile.stage import ProfileStage

__all__ = ["ProfileStage"]
