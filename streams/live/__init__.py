"""The pipeline on Kafka."""
