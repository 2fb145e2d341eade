"""Everything that uses aiokafka directly.

`Cluster` manages topics and asks for offsets, `Reader` reads one partition, `writer` sends batches, and `Topics` names
a site's topics. Readers see only committed transactions.
"""
