"""The backtest's report: one page of HTML that needs no network and runs no script."""
