"""Everything that touches the world: the command, files and Kafka."""
