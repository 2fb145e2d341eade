"""The HTTP API of a worker, and its client."""
