"""Measures accuracy: against known owners, or by a backtest on hidden logins."""
