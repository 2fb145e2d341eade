"""A task's durable state: its changelog in Kafka, and the local copy in RocksDB."""
