"""Reading a partition that Kafka has cleaned."""

import pytest
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete

from stitch_core.errors import StitchError
from streams.kafka.cluster import Cluster
from streams.kafka.reader import Reader
from streams.kafka.topics import Topic
from streams.kafka.writer import Records, open_producer, send, unkeyed
from tests.live.processes import EAGER_COMPACTION, read_all, run, until


def test_an_abort_marker_that_compaction_emptied_is_passed_over(kafka):
    topic = Topic(f"{kafka.prefix}.compacted", 1, EAGER_COMPACTION)

    async def scenario():
        async with Cluster.connect(kafka) as cluster, open_producer(cluster.servers) as other:
            await cluster.ensure([topic])
            async with open_producer(cluster.servers, kafka.prefix) as crashed:
                await crashed.begin_transaction()
                await send(crashed, [Records(topic.name, 0, [b"aborted"], [b"1"])])
            async with open_producer(cluster.servers, kafka.prefix):
                await send(other, [Records(topic.name, 0, [b"tombstone"], [None])])

            # A marker is emptied one pass after its transaction's records go, which is when a tombstone goes too.
            async def is_cleaned():
                await send(other, [Records(topic.name, 0, [b"kept"], [b"2"])])
                return {record.key for record in await read_all(cluster, topic.name)} == {b"kept"}

            await until(is_cleaned)
            await send(other, [Records(topic.name, 0, [b"tombstone"], [None])])
            await until(is_cleaned)
            return (await read_all(cluster, topic.name))[-1].value

    assert run(scenario()) == b"2"


def test_records_deleted_unread_are_an_error_or_a_warning(kafka, caplog):
    async def scenario(may_skip):
        async with Cluster.connect(kafka) as cluster, open_producer(cluster.servers) as producer:
            topic = Topic(f"{kafka.prefix}.{may_skip}", 1)
            await cluster.ensure([topic])
            await send(producer, [unkeyed(topic.name, 0, [b"0", b"1", b"2", b"3"])])
            (partition,), admin = cluster.partitions(topic.name), AIOKafkaAdminClient(**cluster.servers.arguments)
            await admin.start()
            await admin.delete_records({partition: RecordsToDelete(3)})
            await admin.close()
            async with Reader.open(cluster.servers, partition, 1, may_skip=may_skip) as reader:
                while not (records := await reader.read()):
                    pass
            return [record.value for record in records]

    assert run(scenario(may_skip=True)) == [b"3"]
    assert "lost offsets 1 to 2" in caplog.text
    with pytest.raises(StitchError, match="expired unread"):
        run(scenario(may_skip=False))
