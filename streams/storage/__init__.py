"""Where tables are kept: key by key in RocksDB, and for a task also in its changelog in Kafka.

`database` wraps RocksDB, `encoding` turns rows into records, and `stored_tables` joins a stage's tables to both.
`store` keeps a database in step with a changelog, for the task that writes it, a `follower` or `snapshots`.
"""
