"""What a site's size costs, under a full model, on a simulated national shop with travel. It needs Linux.

The log has 32 days, so the window of 30 moves once with a day to drop. Growth is the difference in a worker's peak
memory between two sizes, so it includes caches that have yet to reach their limit. The targets are for
`--clicks 25000000`, which takes hours.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import msgspec

from benchmarks import live
from benchmarks.bench import Bench
from benchmarks.logs import WINDOW_DAYS, Log, read_identities
from benchmarks.meter import stitch
from benchmarks.table import Row, whole_cost
from benchmarks.workers import Worker, run_beside, worker
from stitch_core.simulate.traffic import START
from streams.inputs.raw import raw_by_day
from streams.kafka.options import KafkaOptions

DAYS = WINDOW_DAYS + 1
MATCH_WORKERS = 4


def run(bench: Bench) -> Iterator[Row]:
    small, large = (bench.simulated(bench.clicks // part, days=DAYS) for part in (3, 1))
    model = large.path.with_name("full.json")
    cost = stitch("train", large.path, "--out", model, "--shards", 16)
    yield Row("train: CPU, s", cost.cpu_s)
    yield Row("train: peak memory, MB", cost.peak_mb, at_most=5000)
    yield from _replays(bench, large, model)

    with ExitStack() as stack:  # compiles, and shows what an idle worker takes
        _backfill(bench, stack, bench.warm_up, model)
    with ExitStack() as stack:
        idle_mb = _backfill(bench, stack, bench.warm_up, model)[0].peak_mb
    yield Row("A worker with 5,000 clicks: peak memory, MB", idle_mb)
    with ExitStack() as stack:
        small_mb = _backfill(bench, stack, small, model)[0].peak_mb
    yield from _whole_site(bench, small, small_mb, large, model)
    yield from _cookies(bench, model)
    yield from _shared_out(bench, small, model, idle_mb)


def _replays(bench: Bench, log: Log, model: Path) -> Iterator[Row]:
    whole, scores = model.with_name("one-shard.json"), []
    stitch("train", log.path, "--out", whole, "--shards", 1)
    for name, path, most_mb in (("16 shards", model, 5000), ("1 shard", whole, None)):
        cost = stitch("replay", log.path, "--model", path, "--step", "all", "--out", (out := bench.scratch() / "out"))
        yield from whole_cost(f"replay --step all, {name}", cost, most_mb=most_mb)
        scores.append(log.score(read_identities(out / "identities.csv")))
    yield Row("F1, on 16 shards and on 1", scores[0].f1, scores[1].f1)
    yield Row("Precision, on 16 shards and on 1", scores[0].precision, scores[1].precision)
    yield Row("F1 lost to sharding", scores[1].f1 - scores[0].f1, at_most=0.015)


def _backfill(bench: Bench, stack: ExitStack, log: Log, model: Path, *flags: object) -> tuple[Worker, KafkaOptions]:
    kafka = live.published(bench, log).anew().kafka
    started = stack.enter_context(worker(kafka, bench.scratch() / "state", "--model", model, *flags))
    run_beside([started], kafka, "wait")
    return started, kafka


def _whole_site(bench: Bench, small: Log, small_mb: float, large: Log, model: Path) -> Iterator[Row]:
    fewer, clicks = (live.published(bench, log).records * WINDOW_DAYS / DAYS for log in (small, large))
    with ExitStack() as stack:
        started_s = time.monotonic()
        one, kafka = _backfill(bench, stack, large, model)
        yield Row(f"A backfill with {clicks:,.0f} clicks in the window: wall time, s", time.monotonic() - started_s)
        yield Row("The worker's peak memory, MB", one.peak_mb, at_most=6000)
        yield Row(
            "Its growth a click in the window, bytes", 1e6 * (one.peak_mb - small_mb) / (clicks - fewer), at_most=200
        )
        for stage, size in one.metric("stitch_state_bytes").items():
            yield from [Row(f"The largest {stage} task's state, MB", size / 1e6)] * (size > 1e6)
        yield Row("The state folder, MB", one.disk_mb)
        started_s = time.monotonic()
        run_beside([one], kafka, "rollout", model, "--min-precision", 0.92)
        yield Row("A rollout: wall time, s", time.monotonic() - started_s)
        for stage, longest_s in one.metric("stitch_longest_commit_seconds").items():
            yield from [Row(f"The longest commit of {stage}, s", longest_s, at_most=5)] * (longest_s > 0)
    started_s = time.monotonic()
    with worker(kafka, one.folder) as again:
        yield Row("A restart with the folder kept: until it is ready, s", time.monotonic() - started_s, at_most=60)
        live.add(KafkaOptions(kafka.broker, kafka.input_topic.removesuffix(".clicks")), iter([[_cookie(0, DAYS - 1)]]))
        run_beside([again], kafka, "wait")
        yield Row("And until a new click has had its full effect, s", time.monotonic() - started_s, at_most=60)


def _cookie(number: int, day: float) -> bytes:
    """A visitor's only click, from an address of its own."""
    address = f"{20 + number % 60}.{number // 60 % 250}.{number // 15_000 % 250}.{number // 3_750_000 + 1}"
    place = {"lat": 30.25 + number % 199 / 10, "lon": -120.25 + number % 397 / 10}
    click = {"timestamp": START.timestamp() + day * 86_400, "visitor_id": f"cookie-{number}", "ip": address, **place}
    page = {
        "url": f"https://shop.example/c{number % 20}/p{number % 5003}",
        "user_agent": f"Firefox/{120 + number % 9}.0",
    }
    return msgspec.json.encode(click | page)


def _cookies(bench: Bench, model: Path) -> Iterator[Row]:
    """The same number of cookies a day, for 10 days and for 30."""
    a_day = bench.clicks // 100
    logs = [bench.log_of(_cookie(n, n / a_day) for n in range(days * a_day)) for days in (10, 30)]
    for name, window, target in (("A one-click cookie", "30d", 600), ("A visitor past the window", "1d", 30)):
        peaks_mb = []
        for log in logs:
            with ExitStack() as stack:
                peaks_mb.append(_backfill(bench, stack, log, model, "--window", window)[0].peak_mb)
        yield Row(f"{name}: growth, bytes", 1e6 * (peaks_mb[1] - peaks_mb[0]) / (20 * a_day), at_most=target)


def _shared_out(bench: Bench, log: Log, model: Path, idle_mb: float) -> Iterator[Row]:
    largest_mb = []
    for count in (MATCH_WORKERS, 1):
        # With lookups, the first worker of a new site would not be ready until one runs match.
        kafka, site = KafkaOptions(bench.broker, live.new_prefix()), ("--match-partitions", count, "--lookups", "no")
        with ExitStack() as stack:
            workers = [
                stack.enter_context(worker(kafka, bench.scratch() / "state", "--model", model, *site, "--stages", own))
                for own in ["decode,profile,graph", *["match"] * count]
            ]
            live.add(kafka, raw_by_day([log.path]))  # only now, when the workers have shared the tasks out
            run_beside(workers, kafka, "wait")
            largest_mb.append(max(each.peak_mb for each in workers[1:]) - idle_mb)
    yield Row(f"Above idle: the largest of {MATCH_WORKERS} match workers, and a single one, MB", *largest_mb, 0.4)
