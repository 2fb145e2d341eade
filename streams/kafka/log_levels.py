"""What the commands that talk to Kafka write to standard error."""

import logging

from aiokafka.errors import KafkaError


def quiet_libraries() -> None:
    """aiokafka logs every retry as an error. What it cannot retry it raises, and that is reported once."""
    for library in ("aiokafka", "faust", "mode"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    logging.getLogger("asyncio").addFilter(_is_news)


def _is_news(record: logging.LogRecord) -> bool:
    """A failed producer also leaves its error in futures of its own, which nobody awaits."""
    return not (record.exc_info and isinstance(record.exc_info[1], KafkaError))


def log_worker() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s", level=logging.WARNING)
    logging.getLogger("streams").setLevel(logging.INFO)
    for library in ("faust", "mode"):
        logging.getLogger(library).setLevel(logging.ERROR)
