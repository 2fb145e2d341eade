"""One module a source. Each maps its own records to the canonical columns."""
