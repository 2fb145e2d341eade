"""A one-node Kafka on loopback, from Kafka's own jars. It needs Java 17 and, once, Maven.

`python deploy/local_broker.py [PORT]` runs it until interrupted, and keeps its data in .broker/.
"""

import base64
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

HOME = Path(__file__).resolve().parent.parent / ".broker"
JARS = HOME / "jars"
START_TIMEOUT_S = 120


class BrokerError(Exception):
    """The broker cannot run here. The message says why."""


def missing_tools() -> list[str]:
    needed = ["java"] if JARS.is_dir() else ["java", "mvn"]
    return [tool for tool in needed if not shutil.which(tool)]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


@contextmanager
def local_broker(folder: Path, port: int = 0, overrides: Mapping[str, object] | None = None) -> Iterator[str]:
    """Run a broker with its data and its log in `folder`, and give its address."""
    if missing := missing_tools():
        raise BrokerError(f"{' and '.join(missing)} not found. Install Java 17 or later, and Maven.")
    if port and _listens(port):
        raise BrokerError(f"Port {port} is taken. Stop what uses it, or choose another: make broker PORT=9192")
    _fetch_jars()
    port = port or free_port()
    properties = _configure(folder, _properties(folder, port) | dict(overrides or {}))
    log = folder / "broker.log"
    with log.open("wb") as output:
        process = subprocess.Popen([*_java("kafka.Kafka"), str(properties)], stdout=output, stderr=output)
    try:
        _await_start(process, log)
        yield f"127.0.0.1:{port}"
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        process.kill()


def _run(command: list[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BrokerError(f"{command[0]} failed:\n{(done.stdout + done.stderr)[-2000:]}")


def _fetch_jars() -> None:
    if JARS.is_dir():
        return
    HOME.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=HOME) as scratch:
        pom, jars = Path(__file__).with_name("kafka-pom.xml"), Path(scratch, "jars")
        _run(["mvn", "-q", "-B", "-f", str(pom), "dependency:copy-dependencies", f"-DoutputDirectory={jars}"])
        # An interrupted download must not pass for a whole one.
        jars.rename(JARS)


def _java(main: str) -> list[str]:
    return ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", str(JARS / "*"), main]


def _properties(folder: Path, port: int) -> dict[str, object]:
    controller = f"127.0.0.1:{free_port()}"
    return {
        "node.id": 1,
        "process.roles": "broker,controller",
        "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://{controller}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@{controller}",
        "log.dirs": (folder / "data").resolve().as_posix(),
        "auto.create.topics.enable": "false",
        "group.initial.rebalance.delay.ms": 0,
        "log.cleaner.dedupe.buffer.size": 16 << 20,
        "offsets.topic.num.partitions": 1,
        "offsets.topic.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "transaction.state.log.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
    }


def _configure(folder: Path, properties: Mapping[str, object]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "server.properties"
    path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    if not (folder / "data" / "meta.properties").exists():
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        _run([*_java("kafka.tools.StorageTool"), "format", f"--cluster-id={cluster_id}", "--config", str(path)])
    return path


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _await_start(process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while b"Kafka Server started" not in log.read_bytes():
        if process.poll() is not None or time.monotonic() > deadline:
            raise BrokerError(f"Kafka did not start. Its log is {log}.")
        time.sleep(0.1)


def main(port: str = "9092") -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), local_broker(HOME, int(port)) as address:
            print(f"Kafka is at {address}. Ctrl-C stops it.", flush=True)
            signal.pause()
    except BrokerError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
