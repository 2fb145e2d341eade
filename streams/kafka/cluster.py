"""Questions and requests to the Kafka cluster: its topics, their ends, and how far each task has come."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.admin import NewPartitions, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import InvalidPartitionsError, KafkaError, TopicAlreadyExistsError, for_code

from stitch_core.errors import StitchError
from streams.kafka.admin import Admin, TopicState
from streams.kafka.connection import Servers
from streams.kafka.options import KafkaOptions
from streams.kafka.reader import Reader, stop_consumer
from streams.kafka.topics import Topic, Topics

CONNECT_TIMEOUT_S = 15
CREATE_TIMEOUT_S = 60
NEVER = 2**62  # later than any real offset or turn


class TaskProgress(msgspec.Struct, frozen=True):
    """What a task stores, as JSON, beside its offset in the consumer group, so that other processes can read it.

    `next_turn` and `horizon` are for `streams.worker.day_barrier`. Together they promise that no record from `offset`
    up to `horizon` belongs to a turn before `next_turn`.
    """

    offset: int = 0
    next_turn: int = NEVER
    horizon: int = 0
    counts: dict[str, int] = {}
    settled: int = NEVER  # if this is before `offset`, the input from here on has not had its full effect yet
    owed: int = 0  # as in `Owed.work`
    is_at_retention: bool = False  # as in `ProfileStage`

    def has_reached(self, end: int, *, fully: bool = False) -> bool:
        """Whether the task has committed this offset, and `fully` worked off what came before it."""
        return min(self.offset, self.settled if fully else NEVER) >= end


Offsets = dict[TopicPartition, int]


class Cluster:
    """A connection to Kafka for one site. Open it with `connect`, which turns Kafka's errors into `StitchError`."""

    def __init__(self, options: KafkaOptions) -> None:
        self.options, self.servers = options, Servers.of(options)
        self.topics = Topics(options.prefix, options.input_topic)
        self.sizes: dict[str, int] = {}  # partitions by topic, as of the last `refresh`
        self._admin = Admin(**self.servers.arguments)
        self._offsets = AIOKafkaConsumer(**self.servers.arguments)
        self._coordinator: int | None = None

    @classmethod
    @asynccontextmanager
    async def connect(cls, options: KafkaOptions) -> AsyncIterator["Cluster"]:
        async with cls(options)._closing() as cluster:
            await cluster._start()
            try:
                yield cluster
            except KafkaError as error:
                raise StitchError(f"Kafka at {options.broker} failed: {error}") from error
            except TimeoutError as error:
                raise StitchError(str(error) or f"Kafka at {options.broker} did not answer in time.") from error

    @asynccontextmanager
    async def for_this_loop(self) -> AsyncIterator["Cluster"]:
        """A second connection, since each works on one event loop only. It raises Kafka's errors as they are."""
        async with Cluster(self.options)._closing() as cluster:
            await cluster._reach()
            yield cluster

    @asynccontextmanager
    async def _closing(self) -> AsyncIterator["Cluster"]:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._admin.close)
            stack.push_async_callback(stop_consumer, self._offsets)
            yield self

    async def _start(self) -> None:
        try:
            await self._reach()
        except (KafkaError, TimeoutError):
            raise await self.servers.connection_error() from None

    async def _reach(self) -> None:
        async with asyncio.timeout(CONNECT_TIMEOUT_S):
            await self._admin.start()
            await self._offsets.start()
            await self.refresh()

    async def refresh(self) -> None:
        """Read every topic's number of partitions into `sizes`."""
        # Asking for a topic by name could make the broker create it, with the wrong settings.
        described = await self._admin.describe_topics()
        self.sizes = {topic["topic"]: len(topic["partitions"]) for topic in described if not topic["error_code"]}

    async def topic_states(self, names: Sequence[str]) -> dict[str, TopicState]:
        return await self._admin.topic_states(names)

    async def is_reachable(self) -> bool:
        """Whether any broker answers."""
        try:
            await asyncio.wait_for(self.topic_states([]), CONNECT_TIMEOUT_S)
        except (KafkaError, TimeoutError):
            return False
        return True

    def partitions(self, topic: str) -> list[TopicPartition]:
        if topic not in self.sizes:
            raise StitchError(f"{self.servers} has no topic {topic}. Start `stitch worker` first, or check --prefix.")
        return [TopicPartition(topic, partition) for partition in range(self.sizes[topic])]

    def inputs(self, stage: str) -> list[TopicPartition]:
        """The partitions that a stage reads. For decode they are those of every topic of clicks."""
        topics = self.topics.click_inputs if stage == "decode" else [self.topics.input(stage)]
        return [partition for topic in topics for partition in self.partitions(topic)]

    async def ensure(self, topics: Sequence[Topic]) -> None:
        """Create the topics that are missing. Those that exist keep their settings."""
        self._check_sizes(topics)
        existing = self.sizes.keys() - {self.topics.external_input}
        await self._check_policies([topic for topic in topics if topic.fixed_policy and topic.name in existing])
        if missing := [topic for topic in topics if topic.name not in self.sizes]:
            await self._create(missing)
            await self._await_sizes({topic.name: 1 for topic in missing})
            self._check_sizes(topics)

    async def grow(self, topic: str, partitions: int) -> None:
        """Give a topic at least this many partitions."""
        if self.sizes[topic] < partitions:
            with suppress(InvalidPartitionsError):  # another worker was first
                await self._admin.create_partitions({topic: NewPartitions(partitions)})
            await self._await_sizes({topic: partitions})

    def _check_sizes(self, topics: Sequence[Topic]) -> None:
        for topic in topics:
            if topic.fixed and (size := self.sizes.get(topic.name, topic.partitions)) != topic.partitions:
                fix = (
                    "The feed's order needs exactly one: create the topic again with one"
                    if topic == self.topics.merges
                    else "State cannot move between partitions: use the --profile-partitions and --match-partitions "
                    "of the first start"
                )
                raise StitchError(
                    f"{topic.name} has {size} partitions, but this worker needs {topic.partitions}. "
                    f"{fix}, or use a new --prefix."
                )

    async def settings(self, names: Sequence[str]) -> dict[str, dict[str, str]]:
        """Return each topic's configuration. It is empty for a topic that this client may not describe."""
        asked = [ConfigResource(ConfigResourceType.TOPIC, name) for name in names]
        return {
            name: {entry[0]: entry[1] for entry in entries}
            for response in await self._admin.describe_configs(asked)
            for _, _, _, name, entries in response.resources
        }

    async def _check_policies(self, topics: Sequence[Topic]) -> None:
        """Refuse a topic with the wrong cleanup.policy.

        A broker that creates topics on demand gives them its default policy, under which state would expire.
        """
        settings = await self.settings([topic.name for topic in topics]) if topics else {}
        for topic in topics:
            needed = topic.config["cleanup.policy"]
            if (policy := settings[topic.name].get("cleanup.policy", needed)) != needed:
                raise StitchError(
                    f"{topic.name} has cleanup.policy={policy}, under which records would be lost or refused. Set it: "
                    f"kafka-configs.sh --alter --topic {topic.name} --add-config cleanup.policy={needed}"
                )

    async def _create(self, topics: Sequence[Topic]) -> None:
        replicas = min(3, len((await self._admin.describe_cluster())["brokers"]))
        in_sync = {"min.insync.replicas": str(max(1, replicas - 1))}
        response = await self._admin.create_topics(
            [NewTopic(topic.name, topic.partitions, replicas, topic_configs=topic.config | in_sync) for topic in topics]
        )
        for name, code, *message in response.topic_errors:
            if code not in (0, TopicAlreadyExistsError.errno):
                raise StitchError(f"Kafka would not create {name}: {for_code(code)(*message)}")

    async def _await_sizes(self, least: dict[str, int]) -> None:
        for _ in range(CREATE_TIMEOUT_S * 20):
            await self.refresh()
            if all(self.sizes.get(name, 0) >= size for name, size in least.items()):
                return
            await asyncio.sleep(0.05)
        raise StitchError(f"Kafka did not create {', '.join(least)} in {CREATE_TIMEOUT_S} s. See the broker's log.")

    async def ends(self, partitions: Sequence[TopicPartition]) -> Offsets:
        """Return the offset after each partition's last record, including records of open transactions."""
        return dict(await self._offsets.end_offsets(partitions))

    async def starts(self, partitions: Sequence[TopicPartition], time_ms: int) -> Offsets:
        """The first offset at or after a time, in the partitions that have one."""
        found = await self._offsets.offsets_for_times(dict.fromkeys(partitions, time_ms))
        return {partition: first.offset for partition, first in sorted(found.items()) if first}

    async def beginnings(self, partitions: Sequence[TopicPartition]) -> Offsets:
        return dict(await self._offsets.beginning_offsets(partitions))

    async def records(
        self, topic: str, offsets: Mapping[int, int] | None = None, only: int | None = None
    ) -> AsyncIterator[ConsumerRecord]:
        """Yield a topic's committed records up to its present end, one partition after another.

        `offsets` gives the start in each partition, by default the oldest record. `only` picks a single partition.
        """
        partitions = [partition for partition in self.partitions(topic) if only in (None, partition.partition)]
        for partition, end in (await self.ends(partitions)).items():
            offset = (offsets or {}).get(partition.partition, 0)
            async with Reader.open(self.servers, partition, offset, may_skip=True) as reader:
                while reader.position < end:
                    for record in await reader.read():
                        yield record

    async def progress(self, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, TaskProgress]:
        """Return the last commit of each input partition's task.

        While the group's coordinator is unavailable, every task is reported as being at offset 0.
        """
        committed = {}
        try:
            if self._coordinator is None:
                self._coordinator = await self._admin.find_coordinator(self.topics.group)
            committed = await self._admin.list_consumer_group_offsets(self.topics.group, self._coordinator, partitions)
        except KafkaError as error:
            if not error.retriable:
                raise
        if not committed:
            self._coordinator = None
        notes = {partition: commit.metadata for partition, commit in committed.items()}
        return {
            partition: msgspec.json.decode(notes.get(partition) or "{}", type=TaskProgress) for partition in partitions
        }

    async def has_reached(self, ends: Offsets, *, fully: bool = False) -> bool:
        """Whether the tasks of these input partitions have all committed these offsets, and `fully` worked them off."""
        progress = await self.progress(list(ends))
        return all(it.has_reached(ends[at], fully=fully) for at, it in progress.items())

    async def catch_up(self, stages: Sequence[str], *, fully: bool = True) -> None:
        """Wait until what is in the first stage's input now has gone through all of `stages`.

        Unless `fully`, it does not wait for work that the stages have put off.
        """
        for stage in stages:
            for _ in range(2 if stage == "match" and fully else 1):  # its partitions also write to each other
                ends = await self.ends(self.inputs(stage))
                while not await self.has_reached(ends, fully=fully):
                    await asyncio.sleep(0.1)

    async def catch_up_unless(self, ended: asyncio.Event, stages: Sequence[str]) -> bool:
        """Wait for the stages to read their input, but give up when `ended` is set. Returns whether they did."""
        passed = asyncio.create_task(self.catch_up(stages, fully=False))
        try:
            while not ended.is_set():
                if (await asyncio.wait([passed], timeout=0.25))[0]:
                    passed.result()
                    return True
            return False
        finally:
            passed.cancel()
