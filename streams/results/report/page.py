"""Fills the report's templates."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from stitch_core.evaluate.backtest.findings import BacktestFindings
from stitch_core.settings import duration_s
from streams.results.report import words
from streams.results.report.recommendation import ENOUGH_PAIRS, Recommendation

_SIGNALS = {"ip": "IP address", "geo": "Place", "agent": "Browser", "url": "Pages", "time": "Timing"}
_DEVICES = {"iphone": "iPhone", "android_phone": "Android phone", "tablet": "Tablet", "windows": "PC", "mac": "Mac"}


def render(findings: BacktestFindings, recommendation: Recommendation, step_s: int | None) -> str:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        percent=words.percent,
        interval=words.interval,
        duration=words.duration,
        seconds=duration_s,
        number="{:,}".format,
        # Charts place their marks in percent, so that they fit any width while their text keeps its size.
        at="{:.2%}".format,
    )
    return templates.get_template("report.html").render(
        findings=findings,
        recommendation=recommendation,
        step_s=step_s,
        signal_names=_SIGNALS,
        device_names=_DEVICES,
        enough_pairs=ENOUGH_PAIRS,
    )
