"""A worker's HTTP API, for lookups, health probes and metrics, and the client that the `stitch` command uses."""
