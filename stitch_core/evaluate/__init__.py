"""Measures accuracy: against known owners (`accuracy`), or by hiding a log's own logins (`backtest`).

Both count only the pairs that logins do not decide, which are those where at least one side never logged in. Known
owners are used for scoring only, and never reach a model.
"""
