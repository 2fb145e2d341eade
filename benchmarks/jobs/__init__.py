"""One module a job. Each has `run(bench)`, which gives the rows of its table."""
