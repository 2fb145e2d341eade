"""Talking to Kafka: connections, topics, and transactional reading and writing."""
