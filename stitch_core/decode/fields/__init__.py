"""One normaliser for each canonical field. Each takes a column, and checks every value independently of the rest.

Times become microseconds. Every other normaliser returns a structured array with a row for each value, which holds:

- `whole`, a hash or code of the whole value, which goes into the click's fingerprint;
- `note`, a `IgnoreReason` that says why any of the value is ignored;
- what it derives from the value for the `CLICK` row, such as `network` from an IP.
"""
