"""The worker process, which runs the stages on the partitions that its group gives it."""
