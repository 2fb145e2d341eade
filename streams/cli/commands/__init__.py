"""One module a `stitch` command, each with a `run` function. A module is imported only when its command runs."""
