"""From scored pairs and logins to groups of visitors. These are functions, and keep no state.

Start at `infer_groups` in groups.py. It sets aside pairs on shared machines (machines.py), splits the rest into
components (components.py), finds each pair's truth value (solver.py) and cuts those into groups (linkage.py). Visitors
are *nodes* here, numbered from 0, and a *guest* is a node without an account. No group holds two accounts.
"""
