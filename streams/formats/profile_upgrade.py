"""Builds today's profile tables from format 1's, which had a key for each fingerprint and no index by day or login."""

import numpy as np

from stitch_core.base.arrays import Ragged
from stitch_core.base.types import Keys
from stitch_core.base.units import day_of
from stitch_core.clicks.batch import Names
from stitch_core.clicks.hashes import id_hashes
from stitch_core.clicks.spelling import respell_login
from stitch_core.profile.fingerprints import Fingerprints
from stitch_core.profile.login_book import LoginBook
from stitch_core.profile.visit_lists import VisitLists
from stitch_core.profile.visitors import VisitorStore
from stitch_core.state.table import Patch, Table
from streams.formats.migration import current_patch


def with_profile_indexes(tables: dict[str, Patch]) -> dict[str, Patch]:
    kept, built = dict(tables), dict[str, Table]()
    if seen := kept.pop("seen", None):
        fingerprints = Fingerprints()
        fingerprints.add_untimed(seen.rows["owner"], seen.rows["day"], seen.keys)
        built |= fingerprints.tables
    if stored := kept.pop("visitors", None):
        built |= _visitors(stored, kept.pop("trails", None)).tables
    texts = kept.pop("accounts", None)
    if (visits := kept.pop("visits", None)) and visits.items:
        lists = VisitLists()
        lists.store(visits.keys, visits.items)
        built |= lists.tables
        if texts and texts.texts is not None:
            built |= _logins(visits.keys, visits.items, Names(texts.keys, texts.texts)).tables
    return kept | {name: table.export_all() for name, table in built.items()}


def _visitors(stored: Patch, trails: Patch | None) -> VisitorStore:
    visitors = VisitorStore(on_removed=lambda _: None)
    visitors.table.load(current_patch("visitors", stored, visitors.table.layout))
    if trails:
        visitors.trails.table.load(current_patch("trails", trails, visitors.trails.table.layout))
    slots = visitors.table.slots()
    visitors.store(slots, visitors.table.items.get(slots), since_us=0)
    return visitors


def _logins(visitors: Keys, visits: Ragged, names: Names) -> LoginBook:
    """Format 1 kept a visitor's logins only in its visits, and as they were sent. Each is noted in both spellings."""
    logins, visits = LoginBook(), visits.where(visits.items["account"] != 0)
    visitors, accounts = visitors[visits.owners], np.ascontiguousarray(visits.items["account"])
    logins.texts_until(accounts, day_of(visits.items["end_us"]), names)
    respelled = id_hashes([respell_login(text) for text in names.texts])
    logins.add(visitors, accounts)
    logins.add(visitors, respelled[np.searchsorted(names.keys, accounts)])
    return logins
