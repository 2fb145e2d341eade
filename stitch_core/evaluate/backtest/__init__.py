"""Measures models on a log's own logins: it hides some, replays the log, and counts how many links come back.

`backtest` runs the steps. `roster` lists the visitors, `entries` the models, and `runs` replays one model. From the
runs, `estimates`, `days`, `timeline`, `signals`, `examples`, `headcount` and `outcome` each compute one part of
`findings`.

Two things are kept from a model, and they differ. An account is held out when training does not see it: trees that are
learned from the log are learned again for each fold, and are measured only on that fold's accounts. A login is hidden
when inference does not see it, so that its visitor must be linked by evidence.

A node is a visitor's position in the roster. A labelled node is one that logged in and may be linked. Arrays "by
labelled node" have an entry only for those, in the same order.
"""
