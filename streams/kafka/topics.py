"""The names and settings of one site's topics."""

from dataclasses import dataclass, field

from streams.kafka.options import STAGES as STAGES
from streams.kafka.options import WorkerOptions

CLICK_PARTITIONS = 2
_DAY_MS = 86_400_000
TOMBSTONE_RETENTION_MS = _DAY_MS


@dataclass(frozen=True)
class Topic:
    """How a missing topic is created. One that exists keeps its own partitions and `config`."""

    name: str
    partitions: int
    config: dict[str, str] = field(default_factory=dict)
    fixed: bool = False  # whether the number of partitions must never change, since state or order depends on it

    @property
    def fixed_policy(self) -> bool:
        """Whether the topic must have exactly this cleanup.policy.

        State must not expire, and compaction would drop records from a stream.
        """
        return self.config.get("cleanup.policy") in ("compact", "delete")


def _kept(days: int) -> dict[str, str]:
    # Kafka deletes whole segments only, so they must be short beside the retention.
    return {"cleanup.policy": "delete", "retention.ms": str(days * _DAY_MS), "segment.ms": str(_DAY_MS)}


# Kafka compacts only when enough has changed. Without a limit on the lag, an erased value could stay for ever.
_PROMPT = {"max.compaction.lag.ms": str(_DAY_MS), "delete.retention.ms": str(TOMBSTONE_RETENTION_MS)}
_COMPACTED = {"cleanup.policy": "compact", "segment.ms": str(_DAY_MS), "segment.bytes": str(128 << 20)} | _PROMPT


@dataclass(frozen=True)
class Topics:
    """The topics of the site with this prefix.

    Each stage has an input topic and a changelog. Besides the four in `STAGES` there are two minor stages: "commands"
    passes on operators' commands, and "backfill" decodes what `publish` wrote if "decode" reads an external topic.
    """

    prefix: str
    external_input: str = ""  # from --input-topic: a topic of clicks that the user manages

    @property
    def group(self) -> str:
        return f"{self.prefix}.workers"

    @property
    def clicks(self) -> Topic:
        """The topic that `publish` writes to. Workers read it even if the site also has an external input."""
        return Topic(f"{self.prefix}.clicks", CLICK_PARTITIONS, _kept(7) | {"message.timestamp.type": "LogAppendTime"})

    @property
    def click_stages(self) -> tuple[str, ...]:
        """The stages that decode clicks, each from one topic."""
        return ("decode",) if self.input("decode") == self.clicks.name else ("decode", "backfill")

    @property
    def click_inputs(self) -> list[str]:
        return [self.input(stage) for stage in self.click_stages]

    @property
    def click_changelogs(self) -> list[Topic]:
        return [Topic(self.changelog(stage), CLICK_PARTITIONS, _COMPACTED) for stage in self.click_stages]

    @property
    def published(self) -> Topic:
        """The hashes of the records that `publish` has sent, so that none is sent twice."""
        return Topic(f"{self.prefix}.published", 1, _kept(400), fixed=True)

    @property
    def site(self) -> Topic:
        return Topic(f"{self.prefix}.site", 1, _COMPACTED, fixed=True)

    @property
    def rejected(self) -> Topic:
        return Topic(f"{self.prefix}.rejected", 1, _kept(7))

    @property
    def visits(self) -> Topic:
        return Topic(f"{self.prefix}.visits", 1, _kept(30) | {"cleanup.policy": "compact,delete"} | _PROMPT)

    @property
    def merges(self) -> Topic:
        return Topic(f"{self.prefix}.merges", 1, _kept(30), fixed=True)

    @property
    def identities(self) -> Topic:
        return Topic(f"{self.prefix}.identities", 1, _COMPACTED)

    @property
    def receipts(self) -> Topic:
        return Topic(f"{self.prefix}.receipts", 1, _kept(1), fixed=True)

    @property
    def key(self) -> Topic:
        return Topic(f"{self.prefix}.key", 1, _COMPACTED, fixed=True)

    def input(self, stage: str) -> str:
        if stage == "decode":
            return self.external_input or self.clicks.name
        return self.clicks.name if stage == "backfill" else f"{self.prefix}.{stage}.input"

    def changelog(self, stage: str) -> str:
        if stage == "decode" and self.external_input:  # the changelog holds offsets, which are valid in one topic only
            return f"{self.prefix}.decode.{self.external_input}.changelog"
        return f"{self.prefix}.{'decode' if stage == 'backfill' else stage}.changelog"

    def transactional_id(self, stage: str, partition: int) -> str:
        """One id for each partition of a changelog, so that a new writer fences only that partition's last one."""
        return f"{self.changelog(stage).removesuffix('.changelog')}-{partition}"

    def of_stage(self, stage: str, partitions: int) -> list[Topic]:
        return [
            Topic(self.input(stage), partitions, _kept(7), fixed=True),
            Topic(self.changelog(stage), partitions, _COMPACTED, fixed=True),
        ]

    def of_worker(self, options: WorkerOptions) -> list[Topic]:
        """All the topics that a worker creates at its start."""
        return [
            *(self.clicks, self.rejected, self.visits, self.merges, self.identities),
            *self.click_changelogs,
            *self.of_stage("profile", options.profile_partitions),
            *self.of_stage("match", options.match_partitions),
            *self.of_stage("graph", 1),
            *(*self.of_stage("commands", 1), self.receipts, self.key, self.site),
        ]
