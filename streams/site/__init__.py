"""What all workers of one site share through Kafka: its settings, model and hash key, and what was published to it."""
