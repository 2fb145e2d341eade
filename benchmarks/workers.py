"""Real `stitch worker` processes, and what the operating system and their metrics say of them. It needs Linux."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from deploy.local_broker import free_port
from streams.kafka.options import KafkaOptions
from streams.worker.monitor import POLL_INTERVAL_S


@dataclass(frozen=True)
class Worker:
    process: subprocess.Popen[bytes]
    port: int
    folder: Path

    @property
    def peak_mb(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

    @property
    def disk_mb(self) -> float:
        return sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file()) / 1e6

    def metric(self, name: str) -> dict[str, float]:
        """By stage, the highest value among its tasks."""
        time.sleep(2 * POLL_INTERVAL_S)
        families = text_string_to_metric_families(self._get("/metrics")[1])
        samples = sorted(
            (it for family in families for it in family.samples if it.name == name), key=lambda it: it.value
        )
        return {sample.labels["stage"]: sample.value for sample in samples}

    def await_ready(self) -> None:
        while self.process.poll() is None:
            with suppress(OSError):
                if self._get("/readyz")[0] == 200:
                    return
            time.sleep(0.2)
        raise SystemExit("A worker has exited.")

    def _get(self, path: str) -> tuple[int, str]:
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()


def flags_of(kafka: KafkaOptions) -> list[str]:
    return ["--broker", kafka.broker, "--prefix", kafka.prefix, "--input-topic", kafka.input_topic]


@contextmanager
def worker(kafka: KafkaOptions, folder: Path, *flags: object) -> Iterator[Worker]:
    port = free_port()
    own = ["--state-dir", folder, "--http", f"127.0.0.1:{port}", *flags]
    command = [sys.executable, "-m", "streams", "worker", *flags_of(kafka), *map(str, own)]
    with (folder.with_suffix(".log")).open("ab") as log, subprocess.Popen(command, stderr=log) as process:
        try:
            started = Worker(process, port, folder)
            started.await_ready()
            yield started
        finally:
            process.terminate()


def run_beside(workers: list[Worker], kafka: KafkaOptions, *words: object) -> None:
    """Run a `stitch` command that waits for the workers, for as long as they live."""
    command = [sys.executable, "-m", "streams", *map(str, words), *flags_of(kafka), "--wait", "1d"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and all(each.process.poll() is None for each in workers):
            time.sleep(0.2)
        process.terminate()
    if process.returncode:
        raise SystemExit(f"`stitch {words[0]}` failed, or a worker has exited.")
