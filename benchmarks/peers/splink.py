"""DuckDB folds clicks into visitors, and Splink scores and clusters them, on one thread.

It writes no visits and no feed. Imports and training are off the clock.
"""

import logging
import tempfile
from functools import cache
from pathlib import Path

import duckdb
import splink.comparison_library as library
from splink import DuckDBAPI, Linker, SettingsCreator, block_on
from splink.internals.splink_dataframe import SplinkDataFrame

from benchmarks.logs import Log, read_identities
from benchmarks.meter import Cost, Meter, isolated

_THRESHOLDS = (0.5, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.998, 0.999, 0.9999, 0.99999)
_MOST_CROWD = 60
_FOLD = f"""
create table visitors as
with clicks as materialized (
    select visitor_id, user_id, user_agent, url,
        array_to_string(string_split(ip, ':')[:4], ':') as ip,
        round(lat, 3) || ',' || round(lon, 3) as place
    from read_json($log, format = 'newline_delimited', columns = {{
        visitor_id: 'text', user_id: 'text', user_agent: 'text', url: 'text', ip: 'text', lat: 'double', lon: 'double'
    }})
    where user_agent not like '%bot%'
)
select visitor_id as unique_id,
    any_value(user_id) as login,
    arg_min(ip, on_ip) as rarest_ip,
    list(distinct ip) filter (on_ip <= {_MOST_CROWD}) as ips,
    arg_min(place, at_place) filter (at_place <= {_MOST_CROWD}) as rarest_place,
    mode(user_agent) as agent,
    mode(array_to_string(string_split(url, '/')[:5], '/')) as section,
    list(distinct url) filter (len(string_split(url, '/')) > 5) as pages
from clicks
join (select ip, count(distinct visitor_id) as on_ip from clicks group by ip) using (ip)
join (select place, count(distinct visitor_id) as at_place from clicks group by place) using (place)
group by visitor_id
having count(distinct user_id) < 2
"""


@cache
def best_threshold(log: Log) -> float:
    """The one that gives the highest F1 against the truth, which is more than our own models get to know."""
    with tempfile.TemporaryDirectory() as folder:
        return isolated(_best_threshold, log, Path(folder, "identities.csv"))


def _best_threshold(log: Log, out: Path) -> float:
    database, linker, _ = _trained(log.path)
    pairs, scores = linker.inference.predict(threshold_match_probability=_THRESHOLDS[0]), {}
    for threshold in _THRESHOLDS:
        _cluster(database, linker, pairs, threshold, out)
        scores[threshold] = log.score(read_identities(out)).f1
    return max(_THRESHOLDS[::-1], key=scores.__getitem__)


def link(log: Path, out: Path, threshold: float) -> Cost:
    """From JSON lines to a CSV file of `visitor_id` and `identity_id`."""
    database, linker, folding = _trained(log)
    meter = Meter()
    _cluster(database, linker, linker.inference.predict(threshold_match_probability=threshold), threshold, out)
    linking = meter.read()
    return Cost(folding.cpu_s + linking.cpu_s, folding.wall_s + linking.wall_s, linking.peak_mb)


def _cluster(
    database: duckdb.DuckDBPyConnection, linker: Linker, pairs: SplinkDataFrame, threshold: float, out: Path
) -> None:
    clusters = linker.clustering.cluster_pairwise_predictions_at_threshold(pairs, threshold)
    database.table(clusters.physical_name).select("unique_id as visitor_id, cluster_id as identity_id").to_csv(str(out))


def _trained(log: Path) -> tuple[duckdb.DuckDBPyConnection, Linker, Cost]:
    """The cost is that of folding the clicks."""
    meter, database = Meter(), duckdb.connect(config={"threads": 1})
    database.execute("set enable_progress_bar = false")
    database.execute(_FOLD, {"log": str(log)})
    linker = Linker(DuckDBAPI(database).register("visitors"), _settings(len(database.table("visitors"))))
    logging.getLogger("splink").setLevel(logging.ERROR)
    folding = meter.read()

    linker.training.estimate_u_using_random_sampling(max_pairs=4e6)
    linker.training.estimate_m_from_label_column("login")
    return database, linker, folding


def _settings(visitors: int) -> SettingsCreator:
    equal = ("rarest_ip", "rarest_place", "agent", "section")
    return SettingsCreator(
        link_type="dedupe_only",
        probability_two_random_records_match=3 / visitors,
        blocking_rules_to_generate_predictions=[
            block_on("ips", arrays_to_explode=["ips"]),
            block_on("rarest_place"),
            block_on("login"),
        ],
        comparisons=[
            *(library.ExactMatch(column).configure(term_frequency_adjustments=True) for column in equal),
            library.ArrayIntersectAtSizes("ips", [2, 1]),
            library.ArrayIntersectAtSizes("pages", [4, 2, 1]),
        ],
    )
