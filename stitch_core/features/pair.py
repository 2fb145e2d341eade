"""The features of a pair: overlap weighted by rarity, for each kind of token, and a comparison of traits.

Every feature is the same whichever visitor comes first, and none comes from a login. So a value that each side has for
itself becomes two features, `_low` and `_high`.

A feature is declared once, below, and its name in lower case is what model files use. To add one, add a member to
`Column` and write `row[Column.NAME.value]` in `_describe` or a function that it calls.
"""

from enum import IntEnum, auto
from math import lgamma

import numpy as np

from stitch_core.base.arrays import bit_count
from stitch_core.base.compiling import lean
from stitch_core.base.types import FeatureRows, Floats, Indices, Integers, Rows, Slots
from stitch_core.features.geo import FAR_KM, core_distances_km, distance_km
from stitch_core.features.population import (
    COMPUTERS,
    COUNT_STEPS,
    HOPPERS,
    LOCATION_KINDS,
    REGULARS,
    SHARES,
    Population,
    SiteCounts,
    blank_places,
    clear_places,
    list_likely,
    note_places,
    place_of,
)
from stitch_core.features.tokens import Kind


class Overlap(IntEnum):
    """The features of the shared tokens of one kind, named like `ip.jaccard`. Values are offsets in its columns."""

    NEARNESS = 0  # 1 / crowd of the rarest shared token
    RARITY = auto()  # the sum of 1 / crowd over the shared tokens
    JACCARD = auto()  # shared tokens, as a share of the tokens that either side has
    COSINE = auto()  # of the two TF-IDF vectors
    SHARE_LOW = auto()  # the share of a side's weight that is on shared tokens
    SHARE_HIGH = auto()
    SAME_DAYS = auto()  # the days on which both had a token, each divided by the token's crowd
    LIKELIHOOD = auto()  # the log-likelihood ratio of one person against two; 0 for a kind not in _PRIOR_DRAWS


class LocationOverlap(IntEnum):
    """What the shared addresses or places of one kind are like, named like `ip.regulars`. `SHARES` has the terms."""

    REGULARS = 0  # the share of regulars there: a mean over the shared locations, weighted by 1 / crowd
    COMPUTERS = auto()  # the share of computers, likewise
    PORTION = auto()  # the largest share of a location's use that comes from this pair
    USE = auto()  # the largest use per visitor
    HOPPERS = auto()  # the share of hoppers, like REGULARS


class Side(IntEnum):
    """The two features for a value that each side has."""

    LOW = 0
    HIGH = auto()


_KIND_FEATURES: list[str] = []


def _declare_by_kind(kinds: tuple[int, ...], parts: type[IntEnum], prefix: str = "") -> Indices:
    """Give the next columns to `parts`, for each of `kinds`. Returns, by kind, its first column or -1."""
    first_columns = np.full(len(Kind), -1)
    for kind in kinds:
        first_columns[kind] = len(_KIND_FEATURES)
        _KIND_FEATURES.extend(f"{Kind(kind).name}.{prefix}{part.name}".lower() for part in parts)
    return first_columns


_OVERLAP_KINDS = tuple(kind.value for kind in Kind if kind not in (Kind.BAND, Kind.EVERYONE))
_SIZE_KINDS = tuple(
    Kind[name].value for name in ("IP", "NETWORK", "AGENT", "BROWSER", "DEVICE", "POINT", "TOPIC", "PAGE")
)
_RAREST_KINDS = (Kind.IP.value, Kind.IP_BROWSER.value, Kind.CELL.value, Kind.AGENT_REGION.value)
_SETTLED_KINDS = (Kind.IP.value,)

_OVERLAP_AT = _declare_by_kind(_OVERLAP_KINDS, Overlap)
_LOCATION_AT = _declare_by_kind(LOCATION_KINDS, LocationOverlap)
_SUMMED_COLUMNS = len(_KIND_FEATURES)  # the columns so far are accumulated over the shared tokens
_SIZE_AT = _declare_by_kind(_SIZE_KINDS, Side, "size_")  # how many tokens of the kind a side has
_RAREST_AT = _declare_by_kind(_RAREST_KINDS, Side, "rarest_")  # the crowd of a side's rarest token
_SETTLED_AT = _declare_by_kind(_SETTLED_KINDS, Side, "settled_")  # how far regulars or computers use its addresses


class Column(IntEnum):
    """The features that belong to no one kind of token. Values are columns of the row. Times are in half hours."""

    HALF_HOURS_LOW = len(_KIND_FEATURES)  # in how many half hours a side clicked
    HALF_HOURS_HIGH = auto()
    DAYS_LOW = auto()  # on how many days
    DAYS_HIGH = auto()
    SPAN_LOW = auto()  # from a side's first click to its last
    SPAN_HIGH = auto()
    DEVICE_LOW = auto()  # a side's `Device`
    DEVICE_HIGH = auto()
    WEEKEND_SHARE_LOW = auto()  # the share of a side's activity that falls on weekends
    WEEKEND_SHARE_HIGH = auto()
    GAP = auto()  # from the earlier end to the later start; negative where the two overlap
    START_GAP = auto()  # between the two first clicks
    VERSION_STEP = auto()  # the later side's oldest browser version, minus the earlier side's newest
    HOURS = auto()  # the cosine of their activity by hour of the day
    CORE_KM = auto()  # the mean distance in the best matching of the two geo-cores
    NEAREST_KM = auto()  # the least distance between the two geo-cores
    FREQUENT_KM = auto()  # between the most used places
    CENTRE_KM = auto()  # between the centres of all their places
    BROWSING = auto()  # the sum of the likelihood ratios of topics and pages
    LIKELIHOOD = auto()  # BROWSING, plus the larger of the ratios of addresses and cells
    CLOCK_GAP = auto()  # between the times of day of the two first clicks
    WEEK_GAP = auto()  # between their times of the week
    SITE_DAYS = auto()  # the site's age, in days


FEATURES = [*_KIND_FEATURES, *(column.name.lower() for column in Column)]
# The kinds of token that a feature reads, where its name does not show them.
KINDS_READ = {"browsing": (Kind.TOPIC, Kind.PAGE), "likelihood": (Kind.TOPIC, Kind.PAGE, Kind.IP, Kind.CELL)}
# The kinds that have a likelihood ratio, each with the strength of its prior: the number of draws that the site's
# overall distribution of tokens counts for.
_PRIOR_DRAWS = {Kind.IP: 2, Kind.TOPIC: 6, Kind.PAGE: 30, Kind.POINT: 4, Kind.CELL: 2, Kind.AREA: 2}
_CONCENTRATION = np.array([_PRIOR_DRAWS.get(kind, 0) for kind in Kind])
_LOG_GAMMAS = np.array([np.inf, *map(lgamma, range(1, 4096))])


def describe(population: Population, first: Slots, second: Slots, width: int = len(FEATURES)) -> FeatureRows:
    """The FEATURES of pairs of the population's profiles. Further columns, up to `width`, are for the caller to fill.

    It is fastest when pairs with the same `first` are adjacent.
    """
    rows = np.empty((len(first), width), np.float32)
    sizes = population.terms.sizes
    # Sums are kept in double precision, so that their rounded values do not depend on the order of the terms.
    sums, likely = np.zeros(_SUMMED_COLUMNS), np.empty(sizes.max(initial=0), np.uint32)
    _describe(population, first, second, blank_places(sizes), likely, sums, rows)
    return rows


@lean
def _describe(
    population: Population,
    first: Slots,
    second: Slots,
    places: Integers,
    likely: Integers,
    sums: Floats,
    rows: FeatureRows,
) -> None:
    """For a run of pairs with one first profile, `places` finds that profile's terms by key."""
    (bounds, terms), traits, totals, site = population
    per_visitor, start = np.exp(-site.log_total), 0
    while start < len(first):
        a, end = first[start], start
        a_terms = terms[bounds[a] : bounds[a + 1]]
        note_places(a_terms, places)
        while end < len(first) and first[end] == a:
            b, row = second[end], rows[end]
            b_terms, a_totals, b_totals = terms[bounds[b] : bounds[b + 1]], totals[a], totals[b]
            for at in range(list_likely(b_terms, places, likely)):
                i = likely[at]
                place = places[place_of(b_terms[i].key, a_terms, places)]
                if place:
                    _add_overlap(a_terms[place - 1], b_terms[i], a_totals, b_totals, site, per_visitor, sums)
            _finish_overlaps(a_totals, b_totals, sums, row)
            _sum_likelihoods(row)
            _describe_sides(traits[a], traits[b], a_totals, b_totals, row)
            earlier, later = (b, a) if _starts_later(traits[a], traits[b]) else (a, b)
            _compare_times(traits[earlier], traits[later], row)
            _compare_places(traits[earlier], traits[later], row)
            row[Column.SITE_DAYS.value] = site.days
            end += 1
        clear_places(a_terms, places)
        start = end


@lean
def _add_overlap(
    a: np.record, b: np.record, a_totals: Rows, b_totals: Rows, site: SiteCounts, per_visitor: float, sums: Floats
) -> None:
    """Add one shared token, whose terms on the two sides are `a` and `b`, to `sums`."""
    key = site.keys[a.key]
    if _OVERLAP_AT[key.kind] < 0:
        return
    key_crowd, key_use, idf = COUNT_STEPS[key.crowd_step], COUNT_STEPS[key.use_step], site.idfs[key.crowd_step]
    # A group counts as one of the crowd, however many of its visitors have the token.
    crowd = max(key_crowd + 2.0 - a.visitors - b.visitors, 2.0)
    at, nearness = _OVERLAP_AT[key.kind], 1 / crowd
    sums[at + Overlap.NEARNESS.value] = max(sums[at + Overlap.NEARNESS.value], nearness)
    sums[at + Overlap.RARITY.value] += nearness
    sums[at + Overlap.JACCARD.value] += 1
    sums[at + Overlap.COSINE.value] += site.strengths[a.weight] * site.strengths[b.weight] * idf * idf
    sums[at + Overlap.SHARE_LOW.value] += np.float32(a.weight / a_totals[key.kind].weight)
    sums[at + Overlap.SHARE_HIGH.value] += np.float32(b.weight / b_totals[key.kind].weight)
    sums[at + Overlap.SAME_DAYS.value] += nearness * bit_count(a.days & b.days)
    if _CONCENTRATION[key.kind]:
        sums[at + Overlap.LIKELIHOOD.value] += _log_ratio_term(3 * (crowd - 1) * per_visitor, a.weight, b.weight)
    if key_use:
        at = _LOCATION_AT[key.kind]
        portion, use = at + LocationOverlap.PORTION.value, at + LocationOverlap.USE.value
        sums[at + LocationOverlap.REGULARS.value] += nearness * SHARES[key.shares, REGULARS]
        sums[at + LocationOverlap.COMPUTERS.value] += nearness * SHARES[key.shares, COMPUTERS]
        sums[portion] = max(sums[portion], (a.weight + b.weight) / key_use)
        sums[use] = max(sums[use], key_use / key_crowd)
        sums[at + LocationOverlap.HOPPERS.value] += nearness * SHARES[key.shares, HOPPERS]


@lean
def _log_ratio_term(prior: float, a: float, b: float) -> float:
    """One term of the Dirichlet-multinomial log-likelihood ratio that `a` and `b` draws came from one distribution."""
    few, many = min(a, b), max(a, b)
    if few > 8:
        return lgamma(prior + a + b) + lgamma(prior) - (lgamma(prior + few) + lgamma(prior + many))
    above = below = 1.0
    for draw in range(int(few)):
        above, below = above * (prior + many + draw), below * (prior + draw)
    return np.log(above / below)  # type: ignore[no-any-return]


@lean
def _log_gamma(whole: int) -> float:
    return _LOG_GAMMAS[np.uint64(whole)] if whole < len(_LOG_GAMMAS) else lgamma(whole)


@lean
def _finish_overlaps(a: Rows, b: Rows, sums: Floats, row: Floats) -> None:
    """Normalise `sums` by the two sides' KIND_TOTALS, move them into `row`, and leave them zero for the next pair."""
    for kind in _OVERLAP_KINDS:
        at = _OVERLAP_AT[kind]
        shared = sums[at + Overlap.JACCARD.value]
        if _CONCENTRATION[kind] and a[kind].size and b[kind].size:
            prior, a_draws, b_draws = _CONCENTRATION[kind], int(a[kind].weight), int(b[kind].weight)
            apart = _log_gamma(prior + a_draws) + _log_gamma(prior + b_draws)  # as in `_log_ratio_term`
            sums[at + Overlap.LIKELIHOOD.value] -= _log_gamma(prior + a_draws + b_draws) + _log_gamma(prior) - apart
        if shared:
            sums[at + Overlap.JACCARD.value] = shared / (a[kind].size + b[kind].size - shared)
            sums[at + Overlap.COSINE.value] /= a[kind].norm * b[kind].norm
            low, high = at + Overlap.SHARE_LOW.value, at + Overlap.SHARE_HIGH.value
            write_low_high(sums, low, sums[low], sums[high])
            if _LOCATION_AT[kind] >= 0:
                at, rarity = _LOCATION_AT[kind], sums[at + Overlap.RARITY.value]
                sums[at + LocationOverlap.REGULARS.value] /= rarity
                sums[at + LocationOverlap.COMPUTERS.value] /= rarity
                sums[at + LocationOverlap.HOPPERS.value] /= rarity
    for at in range(_SUMMED_COLUMNS):
        row[at], sums[at] = sums[at], 0


@lean
def _sum_likelihoods(row: Floats) -> None:
    """Trees are slow to learn that independent evidence adds up, so they are given the sums."""
    row[Column.BROWSING.value] = _likelihood(row, Kind.TOPIC.value) + _likelihood(row, Kind.PAGE.value)
    location = max(_likelihood(row, Kind.IP.value), _likelihood(row, Kind.CELL.value))
    row[Column.LIKELIHOOD.value] = row[Column.BROWSING.value] + location


@lean
def _likelihood(row: Floats, kind: int) -> float:
    return row[_OVERLAP_AT[kind] + Overlap.LIKELIHOOD.value]  # type: ignore[no-any-return]


@lean
def write_low_high(row: Floats, low_column: int, a: float, b: float) -> None:
    """Write the lower of two values to a `_low` feature, and the higher to the `_high` feature that follows it."""
    row[low_column + Side.LOW.value], row[low_column + Side.HIGH.value] = min(a, b), max(a, b)


@lean
def _describe_sides(a: np.record, b: np.record, a_totals: Rows, b_totals: Rows, row: Floats) -> None:
    for kind in _SIZE_KINDS:
        write_low_high(row, _SIZE_AT[kind], a_totals[kind].size, b_totals[kind].size)
    for kind in _RAREST_KINDS:
        write_low_high(row, _RAREST_AT[kind], a_totals[kind].rarest, b_totals[kind].rarest)
    for kind in _SETTLED_KINDS:
        write_low_high(row, _SETTLED_AT[kind], a_totals[kind].settled, b_totals[kind].settled)
    write_low_high(row, Column.HALF_HOURS_LOW.value, a.half_hours, b.half_hours)
    write_low_high(row, Column.DAYS_LOW.value, a.days, b.days)
    a_span, b_span = a.last_half_hour - a.first_half_hour, b.last_half_hour - b.first_half_hour
    write_low_high(row, Column.SPAN_LOW.value, a_span, b_span)
    write_low_high(row, Column.DEVICE_LOW.value, a["device"], b["device"])
    write_low_high(row, Column.WEEKEND_SHARE_LOW.value, a.weekend_share, b.weekend_share)


@lean
def _starts_later(a: np.record, b: np.record) -> bool:
    """Browser versions break a tie, so that the order in which the two are given does not matter."""
    a_start = (a.first_half_hour, a.newest_version, a.oldest_version)
    return a_start > (b.first_half_hour, b.newest_version, b.oldest_version)


@lean
def _compare_times(earlier: np.record, later: np.record, row: Floats) -> None:
    # A browser that lost its cookie starts after the old one ended, at the same version or a later one.
    start_gap = later.first_half_hour - earlier.first_half_hour
    row[Column.GAP.value] = later.first_half_hour - min(earlier.last_half_hour, later.last_half_hour)
    row[Column.START_GAP.value] = start_gap
    row[Column.VERSION_STEP.value] = later.oldest_version - earlier.newest_version
    cosine = np.float32(0)
    for hour in range(24):
        cosine += earlier.hours[hour] * later.hours[hour]
    row[Column.HOURS.value] = cosine
    # People keep timetables, so one person's cookies tend to start at the same time of day, and of the week.
    for column, period in ((Column.CLOCK_GAP.value, 48), (Column.WEEK_GAP.value, 7 * 48)):
        ahead = start_gap % period
        row[column] = min(ahead, period - ahead)


@lean
def _compare_places(a: np.record, b: np.record, row: Floats) -> None:
    matched_km, nearest_km = core_distances_km(a.core, a.core_size, b.core, b.core_size)
    row[Column.CORE_KM.value], row[Column.NEAREST_KM.value] = matched_km, nearest_km
    placed = a.core_size and b.core_size
    row[Column.FREQUENT_KM.value] = distance_km(a.frequent, b.frequent) if placed else FAR_KM
    row[Column.CENTRE_KM.value] = distance_km(a.centre, b.centre) if placed else FAR_KM
