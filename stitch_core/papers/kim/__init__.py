"""The data analysis and experiments of Kim et al. (2017), on any log with logins.

`sample` picks the clicks, and `entropy` describes their signals. `run` builds labelled `pairs`, cross-validates the
rules (`folds`) and their rivals (`classifiers`), and measures what `transitivity` adds.
"""
