"""The report in a real browser."""

import os
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from streams.results.report.words import percent

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
SECTIONS = ["people", "days", "accuracy", "accounts", "methods", "time", "signals", "sizes", "links", "method"]
OUTSIDE = """() => [...document.querySelectorAll('text, td, th, code, h1, li')].filter(element => {
    const box = element.getBoundingClientRect();
    return box.left < 0 || box.right > innerWidth;
}).map(element => element.textContent)"""
COLOURS = """() => [getComputedStyle(document.body).backgroundColor,
    ...[...document.querySelectorAll('h1, p, small, b, td')].map(element => getComputedStyle(element).color),
    ...[...document.querySelectorAll('text')].map(element => getComputedStyle(element).fill)]"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("No browser. Put chromium on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def page(browser, shop):
    """The open report. It may ask for nothing else, and log no error."""
    page, url, heard = browser.new_page(offline=True), (shop.folder / "report.html").as_uri(), []
    page.on("request", lambda request: heard.append(request.url))
    page.on("console", lambda message: heard.append(message.text))
    page.goto(url)
    yield page
    page.close()
    assert heard == [url]


def luminance(colour):
    channels = [(int(part) / 255) ** 2.2 for part in re.findall(r"\d+", colour)]
    return 0.2126 * channels[0] + 0.7152 * channels[1] + 0.0722 * channels[2]


def test_the_verdict_comes_first_and_the_answers_in_order(page, shop):
    assert "the goal of 50% right" in page.inner_text("body > :first-child h1")
    assert page.eval_on_selector_all("section", "all => all.map(section => section.id)") == SECTIONS
    figures = [percent(shop.findings[measure]) for measure in ("precision", "recall")]
    assert page.locator("#accuracy .tiles b").all_inner_texts() == figures
    assert page.locator("#methods table").first.locator("th[scope=row]").count() == 5


def test_charts_are_drawn_to_scale(page, shop):
    visitors, _, people, _ = (bar.bounding_box()["width"] for bar in page.locator("#people .mark").all())
    audience = shop.findings["audience"]
    share = shop.findings["results"][0]["outcome"]["identities"] / (audience["visitors"] - audience["crawlers"])
    assert people / visitors == pytest.approx(share, abs=0.01)
    level = page.locator("#methods .axis line").evaluate_all("all => all.map(line => line.getBoundingClientRect().y)")
    dot = page.locator("#methods .s0 circle").bounding_box()
    height = (level[-1] - dot["y"] - dot["height"] / 2) / (level[-1] - level[0])
    assert height == pytest.approx(shop.findings["precision"], abs=0.01)


def test_each_day_is_drawn_at_its_precision(page, shop):
    chart, days = page.locator("#days figure").first, shop.findings["results"][0]["days"]
    level = chart.locator(".axis line").evaluate_all("all => all.map(line => line.getBoundingClientRect().y)")
    for series, source in ((".s0", "by_logins"), (".s1", "by_owners")):
        dots = [dot.bounding_box() for dot in chart.locator(f"{series} circle").all()]
        heights = [(level[-1] - dot["y"] - dot["height"] / 2) / (level[-1] - level[0]) for dot in dots]
        assert heights == pytest.approx([day[source]["precision"]["value"] for day in days if day[source]], abs=0.01)


def test_ids_and_model_names_stay_text(page, shop):
    assert page.locator("img, script, th b, li b").count() == 0
    ids = [side["visitor_id"] for example in shop.findings["examples"] for side in example["sides"]]
    assert page.locator(".sides code").all_inner_texts() == ids
    assert "<img" in ids[0]
    assert "<b>rule.json" in page.inner_text("#methods")


def test_neither_file_holds_an_address_a_position_a_url_or_a_login(shop):
    text = "".join((shop.folder / name).read_text() for name in ("report.html", "backtest.json"))
    values = {str(click.get(field) or "") for click in shop.clicks for field in ("ip", "lat", "lon", "url", "user_id")}
    assert not [value for value in values if len(value) > 6 and value in text]


def test_it_fits_a_small_phone(page):
    page.set_viewport_size({"width": 320, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert page.evaluate(OUTSIDE) == []


@pytest.mark.parametrize(
    ("media", "scheme", "dark"), [("screen", "light", False), ("screen", "dark", True), ("print", "dark", False)]
)
def test_all_text_stands_out_from_the_page(page, media, scheme, dark):
    page.emulate_media(media=media, color_scheme=scheme)
    ground, *inks = (luminance(colour) + 0.05 for colour in page.evaluate(COLOURS))
    assert (ground < 0.5) == dark
    assert min(max(ink / ground, ground / ink) for ink in inks) >= 4.5
