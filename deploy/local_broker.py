"""Kafka on loopback, from Kafka's own jars. It needs Java 17 and, once, Maven.

`python deploy/local_broker.py [PORT]` runs one node until interrupted, and keeps its data in .broker/.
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
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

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


class Node(NamedTuple):
    """A broker's place in its cluster, in which every node is a controller too."""

    number: int
    controller_ports: Sequence[int]  # by number
    cluster_id: str

    @classmethod
    def cluster(cls, size: int) -> list[Self]:
        ports = [free_port() for _ in range(size)]
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        return [cls(number, ports, cluster_id) for number in range(size)]


class LocalBroker:
    """A broker with its data and its log in `folder`. It can be stopped and started again."""

    def __init__(
        self,
        folder: Path,
        port: int = 0,
        overrides: Mapping[str, object] | None = None,
        formatting: Sequence[str] = (),
        node: Node | None = None,
    ) -> None:
        """Listeners among `overrides` add to its own. `formatting` is more arguments for Kafka's storage tool."""
        if missing := missing_tools():
            raise BrokerError(f"{' and '.join(missing)} not found. Install Java 17 or later, and Maven.")
        if port and _listens(port):
            raise BrokerError(f"Port {port} is taken. Stop what uses it, or choose another: make broker PORT=9192")
        _fetch_jars()
        port = port or free_port()
        self.address = f"127.0.0.1:{port}"
        node = node or Node.cluster(1)[0]
        self.node_id = node.number + 1
        properties = _properties(folder, port, node)
        listeners = [properties["listeners"], *filter(None, [(overrides or {}).get("listeners")])]
        properties |= {**(overrides or {}), "listeners": ",".join(map(str, listeners))}
        self._properties = _configure(folder, properties, [f"--cluster-id={node.cluster_id}", *formatting])
        self._log = folder / "broker.log"
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        with self._log.open("wb") as output:
            command = [*_java("kafka.Kafka"), str(self._properties)]
            self._process = subprocess.Popen(command, stdout=output, stderr=output)
        try:
            _await_start(self._process, self._log)
        except BaseException:
            self.stop(grace_s=0)
            raise

    def stop(self, grace_s: float = 30) -> None:
        if self._process is None:
            return
        if grace_s:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(grace_s)
        self._process.kill()
        self._process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


@contextmanager
def local_broker(folder: Path, port: int = 0, overrides: Mapping[str, object] | None = None) -> Iterator[str]:
    """Run a broker, and give its address."""
    with LocalBroker(folder, port, overrides) as broker:
        yield broker.address


@contextmanager
def local_cluster(
    folder: Path, size: int, overrides: Mapping[str, object] | None = None
) -> Iterator[list[LocalBroker]]:
    brokers = [LocalBroker(folder / str(node.number), 0, overrides, node=node) for node in Node.cluster(size)]
    with ExitStack() as stack:
        for broker in brokers:
            stack.callback(broker.stop, grace_s=0)  # the last ones would wait in vain for a majority
        with ThreadPoolExecutor(size) as threads:  # none is up before a majority is
            list(threads.map(LocalBroker.start, brokers))
        yield brokers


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


def _properties(folder: Path, port: int, node: Node) -> dict[str, object]:
    controllers = [f"127.0.0.1:{port}" for port in node.controller_ports]
    replicas = min(3, len(controllers))
    return {
        "node.id": node.number + 1,
        "process.roles": "broker,controller",
        "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://{controllers[node.number]}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": ",".join(f"{number}@{at}" for number, at in enumerate(controllers, 1)),
        "log.dirs": (folder / "data").resolve().as_posix(),
        "auto.create.topics.enable": "false",
        "group.initial.rebalance.delay.ms": 0,
        "log.cleaner.dedupe.buffer.size": 16 << 20,
        "offsets.topic.num.partitions": 1,
        "offsets.topic.replication.factor": replicas,
        "transaction.state.log.min.isr": max(1, replicas - 1),
        "transaction.state.log.num.partitions": 1,
        "transaction.state.log.replication.factor": replicas,
    }


def _configure(folder: Path, properties: Mapping[str, object], formatting: Sequence[str]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "server.properties"
    path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    if not (folder / "data" / "meta.properties").exists():
        _run([*_java("kafka.tools.StorageTool"), "format", "--config", str(path), *formatting])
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
