"""The settings of the commands that talk to Kafka."""

import re
from dataclasses import dataclass

from stitch_core.settings import count, duration_s, setting


def _servers(text: str) -> str:
    servers = [server.strip() for server in text.split(",")]
    for server in servers:
        match = re.fullmatch(r"(?:[\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", server, re.ASCII)
        if not match or not 0 < int(match[1]) < 65_536:
            raise ValueError("host:port, or several separated by commas")
    return ",".join(servers)


def _prefix(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", text):
        raise ValueError("up to 200 letters, digits, dots, dashes and underscores, starting with a letter or digit")
    return text


@dataclass(frozen=True)
class KafkaOptions:
    broker: str = setting("broker", "localhost:9092", _servers, "Kafka's bootstrap servers, separated by commas.")
    prefix: str = setting("prefix", "stitch", _prefix, "The start of every topic's name.")


@dataclass(frozen=True)
class WorkerOptions:
    state_dir: str = setting("state-dir", "stitch-state", str, "Where the worker keeps its RocksDB tables.")
    profile_partitions: int = setting(
        "profile-partitions", "4", count, "How many workers can share the profiles. Fixed at the first start."
    )
    match_partitions: int = setting(
        "match-partitions", "1", count, "How many workers can share the scoring of a one-layer model. Fixed once."
    )
    group_timeout_s: int = setting(
        "group-timeout", "10s", duration_s, "How long a worker may be silent before others take its partitions."
    )
