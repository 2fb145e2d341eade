"""The settings of the commands that talk to Kafka."""

from dataclasses import dataclass

from stitch_core.settings import setting


@dataclass(frozen=True)
class KafkaOptions:
    broker: str = setting("broker", "localhost:9092", str, "Kafka's bootstrap servers, separated by commas.")
    prefix: str = setting("prefix", "stitch", str, "The start of every topic's name.")


@dataclass(frozen=True)
class WorkerOptions:
    state_dir: str = setting("state-dir", "stitch-state", str, "Where the worker keeps its RocksDB tables.")
