"""What all other packages are written with: array types and helpers, compilation, threads, and units of time."""
