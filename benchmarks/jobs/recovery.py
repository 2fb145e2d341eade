"""Starting from Kafka alone: a worker with an empty disk, until it has stitched 200 more clicks, and a client.

The client loads the table, and then folds the whole feed, which must give as many rows. Imports are off the clock.
"""

import asyncio
from collections.abc import Iterator

from benchmarks import live
from benchmarks.bench import Bench
from benchmarks.meter import Cost, Meter, isolated
from benchmarks.table import Row, check_equal, whole_cost
from streams.client import IdentityMap, KafkaOptions, Position

HELD_BACK = 200


def run(bench: Bench) -> Iterator[Row]:
    name, model = next(iter(bench.models.items()))
    for size, log in bench.small_and_medium.items():
        lines, kafka = list(live.lines_of(log)), KafkaOptions(bench.broker, live.new_prefix())
        before = live.add(kafka, iter([lines[:-HELD_BACK]]))
        isolated(live.work, live.Site(kafka, before), model, bench.scratch())
        site = live.Site(kafka, before + live.add(kafka, iter([lines[-HELD_BACK:]])))
        with live.warm_process(bench, model) as process:
            cost = process.submit(live.work, site, model, bench.scratch()).result()
        yield from whole_cost(f"Recovery, {name}, {size}", cost)

        loading, rows, end = isolated(_follow, kafka, None)
        folding, folded_rows, _ = isolated(_follow, kafka, Position(end.epoch, 0, 0))
        check_equal("The rows loaded and folded", rows, folded_rows)
        yield Row(f"The client loads {rows:,} rows: CPU a row, µs", 1e6 * loading.cpu_s / rows)
        yield Row(f"The client folds {end.seq:,} events: CPU an event, µs", 1e6 * folding.cpu_s / end.seq)


def _follow(kafka: KafkaOptions, position: Position | None) -> tuple[Cost, int, Position]:
    identities, meter = IdentityMap(), Meter()
    identities.position = position
    asyncio.run(identities.follow(kafka, to_end=True))
    assert identities.position
    return meter.read(), len(identities), identities.position
