"""The `stitch` command.

`main` lists the subcommands and parses the arguments, `settings` adds variables and the TOML file, and a module in
`commands` does the work.
"""
