"""CPU a byte for reading and decoding each source, against canonical JSON lines: `python -m benchmarks.readers`."""

import json
import time
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote, urlsplit
from zlib import crc32

import polars as pl

from stitch_core.settings import InputSettings
from stitch_core.simulate import SITES, simulate
from streams.inputs.logs import read_logs
from streams.inputs.survey import Survey
from tests.support import sources

Clicks = list[dict[str, Any]]
RUNS = 3
_ADOBE = ("post_visid_high", "post_visid_low", "hit_time_gmt", "ip", "user_agent", "page_url")


def _lines(spell: Callable[[Any], Any]) -> Callable[[Clicks, Path], Any]:
    return lambda clicks, path: path.write_bytes(b"\n".join(sources.encoded(spell(click)) for click in clicks))


def _frame(clicks: Iterable[dict[str, Any]]) -> pl.DataFrame:
    return pl.DataFrame(list(clicks), infer_schema_length=None)


def _german_csv(clicks: Clicks, path: Path) -> None:
    dates = pl.col("timestamp").str.to_datetime(time_zone="UTC").dt.strftime("%d.%m.%Y %H:%M:%S")
    _frame(clicks).with_columns(dates).write_csv(path, separator=";", decimal_comma=True)


def _time_s(click: dict[str, Any]) -> int:
    return round(datetime.fromisoformat(click["timestamp"]).timestamp())


def _adobe(clicks: Clicks, path: Path) -> None:
    def hit(click: dict[str, Any]) -> str:
        cells = (click["visitor_id"], 1, _time_s(click), *(click.get(name, "") for name in ("ip", "user_agent", "url")))
        return "\t".join(map(str, cells))

    path.with_name("column_headers.tsv").write_text("\t".join(_ADOBE))
    _lines(hit)(clicks, path)


def _capture(click: dict[str, Any]) -> dict[str, Any]:
    return {"data": json.dumps(sources.posthog(click)), "now": click["timestamp"], "sent_at": click["timestamp"]}


def _timed_line(click: dict[str, Any]) -> str:
    return sources.log_line(click, f' "{click["visitor_id"]}" 0.{crc32(click["timestamp"].encode()) % 1000:03}')


def _amplitude(click: dict[str, Any]) -> dict[str, Any]:
    names = {"event_time": "timestamp", "device_id": "visitor_id", "user_id": "user_id", "ip_address": "ip"}
    event = {theirs: click.get(ours) for theirs, ours in names.items()}
    return event | {"amplitude_id": 1, "event_properties": {"[Amplitude] Page Location": click.get("url")}}


def _mixpanel(click: dict[str, Any]) -> dict[str, Any]:
    names = {"$device_id": "visitor_id", "$user_id": "user_id", "$current_url": "url"}
    properties = {theirs: click[ours] for theirs, ours in names.items() if click.get(ours)}
    return {"event": "$mp_web_page_view", "properties": properties | {"time": _time_s(click)}}


def _cloudfront(clicks: Clicks, path: Path) -> None:
    def line(click: dict[str, Any]) -> str:
        day, clock = click["timestamp"][:19].split("T")
        page, agent = urlsplit(click.get("url", "")).path, quote(click.get("user_agent", ""), safe="/;()")
        return "\t".join((day, clock, click.get("ip", "-"), page or "/", "200", agent, f"_ga={click['visitor_id']}"))

    header = "#Version: 1.0\n#Fields: date time c-ip cs-uri-stem sc-status cs(User-Agent) cs(Cookie)"
    path.write_text("\n".join([header, *map(line, clicks)]))


def _balancer_line(click: dict[str, Any]) -> str:
    start = f"https {click['timestamp']} app/shop/1 {click.get('ip')}:443 10.0.0.1:80 0.001 0.002 0.000 200 200 34 366"
    return f'{start} "GET {click.get("url")} HTTP/1.1" "{click.get("user_agent")}" - -'


WRITERS: dict[str, Callable[[Clicks, Path], Any]] = {
    "canonical JSON lines": _lines(lambda click: click),
    "JSON array": lambda clicks, path: path.write_text(json.dumps(clicks)),
    "CSV": lambda clicks, path: _frame(clicks).write_csv(path),
    "CSV, German dates": _german_csv,
    "Parquet": lambda clicks, path: _frame(clicks).write_parquet(path),
    "Segment": _lines(sources.segment),
    "Segment, batches of 1": _lines(lambda click: {"batch": [sources.segment(click)]}),
    "Snowplow TSV": _lines(sources.snowplow_tsv),
    "Snowplow JSON": _lines(sources.snowplow),
    "PostHog": _lines(sources.posthog),
    "PostHog capture": _lines(_capture),
    "GA4": _lines(sources.ga4),
    "Adobe": _adobe,
    "Amplitude": _lines(_amplitude),
    "Mixpanel": _lines(_mixpanel),
    "CloudFront": _cloudfront,
    "load balancer": _lines(_balancer_line),
    "combined log": _lines(sources.log_line),
    "combined log, cookie": _lines(lambda click: sources.log_line(click, f' "{click["visitor_id"]}"')),
    "combined log, timed": _lines(_timed_line),
}


def cost_s(path: Path) -> float:
    started = time.process_time()
    for _block in read_logs([path], InputSettings(), Survey(), lambda _: None):
        pass
    return time.process_time() - started


def least_costs_s(paths: list[Path]) -> list[float]:
    """Readers take turns, so that a busy moment slows them alike.

    In the cheapest of the runs the normalisers' memos are warm, which favours the fastest reader.
    """
    runs = [list(map(cost_s, paths)) for _ in range(RUNS)]
    return list(map(min, zip(*runs, strict=True)))


def report(people: int) -> None:
    clicks = list(map(json.loads, simulate(SITES["shop"], people=people, days=14, seed=0).lines().splitlines()))
    print(f"{len(clicks):,} simulated clicks. Parquet is compressed, so its bytes are those of the JSON lines.")
    with TemporaryDirectory() as scratch:
        paths = [Path(scratch, str(number), "log") for number in range(len(WRITERS))]
        for path, write in zip(paths, WRITERS.values(), strict=True):
            path.parent.mkdir()
            write(clicks, path)
        sizes = [
            (paths[0] if name == "Parquet" else path).stat().st_size for name, path in zip(WRITERS, paths, strict=True)
        ]
        costs_s = least_costs_s(paths)
    for name, size, spent_s in zip(WRITERS, sizes, costs_s, strict=True):
        ratio = spent_s / size / (costs_s[0] / sizes[0])
        print(
            f"{name:24}{spent_s / len(clicks) * 1e6:6.1f} µs a click{spent_s / size * 1e9:6.1f} ns a byte{ratio:5.1f}x"
        )


if __name__ == "__main__":
    for size in (100, 8000):
        report(size)
