"""The `stitch` command: its flags and settings, and one module for each subcommand."""
