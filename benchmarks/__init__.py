"""Times the product beside its peers: `make bench`, or `python -m benchmarks --help`."""
