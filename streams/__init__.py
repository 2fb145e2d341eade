"""All the I/O around `stitch_core`: the `stitch` command, files, Kafka and HTTP."""
