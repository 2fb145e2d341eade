"""Columnar state: what a stage remembers between batches."""
