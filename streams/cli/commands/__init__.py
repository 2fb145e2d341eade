"""One module for each subcommand, with a `run` function. A module is imported only when its command runs."""
