"""A real broker: the one in STITCH_TEST_BROKER, else a container, else Kafka's jars."""

import os
import shutil
import subprocess
import uuid

import pytest

from deploy.local_broker import local_broker, missing_tools
from streams.kafka.options import KafkaOptions
from tests.live.processes import Processes, give_up

# So that a test can see compaction without waiting for it.
EAGER_CLEANER = {"log.cleaner.backoff.ms": 200}
# With Kafka's defaults, a single broker never begins a transaction.
ONE_REPLICA = {"transaction.state.log.replication.factor": 1, "transaction.state.log.min.isr": 1}


def docker_runs() -> bool:
    return bool(shutil.which("docker")) and subprocess.run(["docker", "info"], capture_output=True).returncode == 0


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    if named := os.environ.get("STITCH_TEST_BROKER"):
        yield named
    elif docker_runs():
        from testcontainers.kafka import KafkaContainer

        container = KafkaContainer().with_kraft()
        for name, value in (ONE_REPLICA | EAGER_CLEANER).items():
            container.with_env("KAFKA_" + name.upper().replace(".", "_"), str(value))
        with container:
            yield container.get_bootstrap_server()
    elif not missing_tools():
        with local_broker(tmp_path_factory.mktemp("kafka"), overrides=EAGER_CLEANER) as address:
            yield address
    else:
        give_up("No Kafka. Install Docker, or Java 17 and Maven, or set STITCH_TEST_BROKER to host:port.")


@pytest.fixture
def kafka(broker):
    return KafkaOptions(broker, f"test-{uuid.uuid4().hex[:8]}")


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started
