"""Matching by what visitors browse.

The profile stage keeps each visitor's latest URLs (`trail`). For a model that reads them, `reader` turns a trail into
more tokens and, with `network`, into an embedding. All of this runs on numpy: only training, in
`stitch_core.learn.scemnet`, needs JAX.
"""
