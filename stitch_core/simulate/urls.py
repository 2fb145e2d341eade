"""Pages as URLs, in the shapes that different sites use."""

import numpy as np
import polars as pl

from stitch_core.base.types import Mask
from stitch_core.simulate.dice import Dice, zipf
from stitch_core.simulate.pages import PageKind, Views
from stitch_core.simulate.site import Site, UrlShape

ROOT = "https://www.example.com/"
UTILITY_PATHS = ("cart", "search", "account", "checkout", "help", "about")
CAMPAIGN_LANDINGS = 0.15
# For a category's page and an item's. The "hosts" shape is a log of whole sites, such as a proxy keeps.
SHAPES: dict[UrlShape, tuple[str, str]] = {
    "nested": (ROOT + "c{category}", ROOT + "c{category}/p{item}"),
    "flat": (ROOT + "category/{category}", ROOT + "item/{item}"),
    "query": (ROOT + "list?category={category}", ROOT + "view?id={item}"),
    "subdomains": ("https://c{category}.example.com/", "https://c{category}.example.com/pages/{item}"),
    "hosts": ("https://c{category}.example.com/", "https://h{item}.example.com/"),
}


def url_texts(site: Site, views: Views, landing: Mask, dice: Dice) -> pl.Series:
    """The URL of each view. Some landings carry a campaign's parameters, which make a common page look unique."""
    utility = zipf(dice.rng.random(len(landing)), len(UTILITY_PATHS))
    number = np.choose(views.page, [0, views.item % site.categories, views.item, utility])
    pages, page_of = np.unique(number * len(PageKind) + views.page, return_inverse=True)
    texts = [_url(site, *divmod(page, len(PageKind))) for page in pages.tolist()]
    urls = pl.Series(texts, dtype=pl.String).gather(page_of)
    rows = np.flatnonzero(landing & dice.chance(CAMPAIGN_LANDINGS, len(landing)) & (site.url_shape != "hosts"))
    plain = urls.gather(rows)
    joint = plain.str.contains("?", literal=True).replace_strict({True: "&", False: "?"}, return_dtype=pl.String)
    return urls.scatter(rows, plain + joint + "utm_source=ads&gclid=" + dice.ids("campaign", rows))


def _url(site: Site, number: int, page: int) -> str:
    if page == PageKind.HOME:
        return ROOT
    if page == PageKind.UTILITY:
        return ROOT + UTILITY_PATHS[number]
    return SHAPES[site.url_shape][page == PageKind.ITEM].format(category=number % site.categories, item=number)
