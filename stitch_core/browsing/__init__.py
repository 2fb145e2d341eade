"""Matching by what visitors browse. All of this runs on numpy: only `stitch_core.learn.scemnet` needs JAX."""
