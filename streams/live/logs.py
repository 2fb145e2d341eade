"""What the commands that talk to Kafka write to standard error."""

import logging


def quiet_libraries() -> None:
    """aiokafka logs every retry as an error. What it cannot retry it raises, and that is reported once."""
    for library in ("aiokafka", "faust", "mode"):
        logging.getLogger(library).setLevel(logging.CRITICAL)


def log_worker() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s", level=logging.WARNING)
    logging.getLogger("streams.live.worker").setLevel(logging.INFO)
    for library in ("faust", "mode"):
        logging.getLogger(library).setLevel(logging.ERROR)
