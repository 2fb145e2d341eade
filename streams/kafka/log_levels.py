"""The log levels and format of the commands that talk to Kafka. No other module sets a level."""

import logging

from aiokafka.errors import KafkaError


def quiet_libraries() -> None:
    """Silence the Kafka libraries, which log every retry as an error. What they cannot retry is raised anyway."""
    for library in ("aiokafka", "faust", "mode"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    logging.getLogger("asyncio").addFilter(_is_not_kafka_error)


def _is_not_kafka_error(record: logging.LogRecord) -> bool:
    """A failed producer also leaves its error in futures that nobody awaits, and asyncio would log each of them."""
    return not (record.exc_info and isinstance(record.exc_info[1], KafkaError))


def log_worker() -> None:
    """Set up a worker's log: our own lines from INFO up, and Faust's errors."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s", level=logging.WARNING)
    logging.getLogger("streams").setLevel(logging.INFO)
    for library in ("faust", "mode"):
        logging.getLogger(library).setLevel(logging.ERROR)
