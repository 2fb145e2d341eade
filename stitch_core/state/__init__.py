"""Columnar state: what a stage remembers between batches.

An `Index` gives each 64-bit key a slot, which is a position in plain numpy arrays. A `Table` is an index with a row for
each key, and notes which keys changed so that they can be stored. Only tables survive a restart. Everything else, such
as the reverse indexes in `Members`, is rebuilt from them.
"""
