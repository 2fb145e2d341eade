"""`stitch link`."""

import uuid

from stitch_core.messages import Verdict
from streams.kafka.options import CommandOptions, KafkaOptions
from streams.worker.commands import submit

_SAID = {True: "are linked", False: "are unlinked", None: "are left to logins and the model again"}


def run(kafka: KafkaOptions, options: CommandOptions, visitors: list[str], undo: bool) -> None:
    declare(kafka, options, visitors, None if undo else True)


def declare(kafka: KafkaOptions, options: CommandOptions, visitors: list[str], same: bool | None) -> None:
    first, second = visitors
    submit(kafka, options, [Verdict(uuid.uuid4().hex, (first, second), same)])
    print(f"{first!r} and {second!r} {_SAID[same]}.")
