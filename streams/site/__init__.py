"""What all the workers under one --prefix (a "site") share through Kafka.

That is the `SiteRecord` with the settings and the model, the key of the address hashes, and which records were
published. The first worker stores the record and the key. After that a starting worker is only checked against them, so
a stray worker changes nothing.
"""
