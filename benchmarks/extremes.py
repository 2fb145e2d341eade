"""What one visitor with a million clicks, or one address with 100,000 visitors, costs everybody else.

A simulated shop runs for a week. Then the flood comes, in chunks of a worker's size. Then the eighth day comes in small
steps, as live traffic would, and each step has one more click of the flood. All times are CPU, without decoding.
"""

import json
import time
from collections.abc import Callable, Iterable

import numpy as np

from stitch_core.base.units import LAST_DAY, day_of
from stitch_core.clicks.batch import Clicks
from stitch_core.decode import decode
from stitch_core.replay.pipeline import Pipeline
from stitch_core.settings import Settings
from stitch_core.simulate import SITES, simulate
from stitch_core.window.clock import census
from streams.kafka.reader import CHUNK_RECORDS
from streams.models.files import load_model

PEOPLE, STEPS, WEEK_S = 5000, 200, 7 * 86_400
Flood = Callable[[int], dict[str, object]]


def busy_visitor(number: int) -> dict[str, object]:
    place = {"ip": f"84.{number % 199}.{number % 251}.7", "lat": 40 + number % 997 / 100, "lon": 3.5}
    return {"visitor_id": "busy", "url": f"https://shop.example/p/{number % 50_021}", **place}


def crowded_address(number: int) -> dict[str, object]:
    return {"visitor_id": f"crowd-{number}", "ip": "84.1.1.7"}


def step_ms(pipeline: Pipeline, *parts: Clicks) -> float:
    clicks, start = Clicks.concat(parts), time.process_time()
    pipeline.add([census(clicks, LAST_DAY), clicks])
    pipeline.solve()
    return 1000 * (time.process_time() - start)


def measure(week: Clicks, day: list[Clicks], flood: Flood, size: int) -> str:
    start_s = int(week.rows["time_us"].min()) // 10**6

    def flooding(numbers: Iterable[int]) -> Clicks:
        times_s = ((number, start_s + min(number / max(size, 1), 1) * WEEK_S) for number in numbers)
        return decode([json.dumps({"timestamp": at, **flood(number)}).encode() for number, at in times_s]).clicks

    pipeline = Pipeline(load_model("default"), Settings(), LAST_DAY)
    step_ms(pipeline, week)
    chunks = [step_ms(pipeline, flooding(range(at, at + CHUNK_RECORDS))) for at in range(0, size, CHUNK_RECORDS)]
    steps = [step_ms(pipeline, part, flooding([size + number])) for number, part in enumerate(day)]
    median, worst = np.percentile(steps, [50, 99])
    cost = f"; the flood took {1000 * sum(chunks) / size:.1f} µs a click, {max(chunks):.0f} ms at most" if size else ""
    return f"a step takes {median:.1f} ms (p99 {worst:.1f}){cost}"


def main() -> None:
    clicks = decode(b"".join(simulate(SITES["shop"], PEOPLE, 8, seed=1).chunks()).splitlines()).clicks
    days = day_of(clicks.rows["time_us"])
    last = days == days.min() + 7
    week = clicks.take(np.flatnonzero(~last))
    day = [clicks.take(part) for part in np.array_split(np.flatnonzero(last), STEPS)]
    measure(week, day[:3], busy_visitor, 0)  # loads the compiled code
    print(f"{len(week):,} clicks, then {STEPS} steps of {len(day[0])}.")
    print("No flood:", measure(week, day, busy_visitor, 0))
    print("One visitor, 1,000,000 clicks:", measure(week, day, busy_visitor, 1_000_000))
    print("One address, 100,000 visitors:", measure(week, day, crowded_address, 100_000))


if __name__ == "__main__":
    main()
