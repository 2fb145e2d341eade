"""What the commands that work on files write and print: a replay's folder and summary, reports and figures."""
