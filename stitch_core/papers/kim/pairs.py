"""The labelled pairs of the experiments, in ten folds.

Accounts are coupled at random. A couple gives the true pairs within each account and the false ones between the two,
and lies in one fold, so no fold is tested on an account that it learned from.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from stitch_core.base.arrays import Ragged, bounds_of
from stitch_core.base.types import Floats, Indices, Integers, Keys, Mask, Predicates, Rows
from stitch_core.base.units import day_of
from stitch_core.errors import StitchError
from stitch_core.features.buckets import BUCKET
from stitch_core.features.geo import MERGE_RADIUS_KM
from stitch_core.features.summary import summarise
from stitch_core.features.tokens import Kind
from stitch_core.match.places import distances_km, points_of
from stitch_core.match.profile_index import ProfileIndex
from stitch_core.match.score import measure
from stitch_core.model.model import LOGINS_ONLY
from stitch_core.model.rules import GEO_VARIANTS
from stitch_core.profile.buckets import add_clicks

FOLDS = 10
LEAST_ACCOUNTS = 4 * FOLDS
MOST_ACCOUNTS = 20_000
_APART_KM = 1e6


@dataclass(frozen=True)
class LabelledPairs:
    """Pairs of profiles from this many `accounts`. Each array is by pair."""

    accounts: int
    first: Indices  # numbers of profiles
    second: Indices
    same: Mask
    folds: Integers
    predicates: Predicates  # without a valid Close, which depends on k and is computed from `km` once k is learned
    km: dict[str, Floats]  # each pair's distance, for each geo variant


def merge_radius_km(clicks: Rows) -> float | None:
    """The paper's θ: the mean distance from a position to the nearest other position of the same account.

    It is None if no account has two positions.
    """
    points = points_of(_profiles(clicks, _numbered(clicks["account"]), MERGE_RADIUS_KM)[1])
    # A fourth axis keeps the accounts apart, so that one tree serves them all.
    spread = np.column_stack([points.items, points.owners * _APART_KM])[points.sizes[points.owners] > 1]
    if not len(spread):
        return None
    return float(KDTree(spread).query(spread, 2)[0][:, 1].mean())


def week_pairs(clicks: Rows, radius_km: float) -> LabelledPairs:
    """Pair accounts' profiles of the first week with cookies of the second. A shorter sample is cut in half."""
    days = day_of(clicks["time_us"])
    late = days > (days.min() + days.max()) // 2
    chosen = _chosen(clicks, np.intersect1d(clicks["account"][late], clicks["account"][~late]))
    clicks, late = clicks[chosen], late[chosen]
    logins = _numbered(clicks["account"][~late])
    profiles = np.zeros(len(clicks), np.int64)
    profiles[~late], profiles[late] = logins, _numbered(clicks["visitor"][late]) + logins.max() + 1
    is_cookie = np.arange(profiles.max() + 1) > logins.max()
    return _pairs(clicks, profiles, ~is_cookie, is_cookie, radius_km)


def cookie_pairs(clicks: Rows, radius_km: float) -> LabelledPairs:
    """Pair cookies with cookies. Unlike in `week_pairs`, no profile sums up a whole account."""
    clicks = clicks[_chosen(clicks, np.unique(clicks["account"]))]
    profiles = _numbered(clicks["visitor"])
    every = np.ones(profiles.max() + 1, np.bool_)
    return _pairs(clicks, profiles, every, every, radius_km)


def check_enough(accounts: int) -> None:
    if accounts < LEAST_ACCOUNTS:
        raise StitchError(
            f"at most {accounts} accounts have several cookies and clicks in both weeks, and {FOLDS} folds take "
            f"{LEAST_ACCOUNTS}. Give a log with more logins, over two weeks."
        )


def _chosen(clicks: Rows, accounts: Keys) -> Mask:
    """A mask of the clicks of an even number of `accounts`, at most MOST_ACCOUNTS."""
    check_enough(len(accounts))
    # Accounts are hashes, so their order is a random one.
    return np.isin(clicks["account"], accounts[: min(len(accounts) // 2 * 2, MOST_ACCOUNTS)])


def _numbered(keys: Keys) -> Indices:
    return np.unique(keys, return_inverse=True)[1]


def _profiles(clicks: Rows, profiles: Indices, radius_km: float) -> tuple[Rows, Ragged]:
    """The traits and tokens that the profile stage would build, if each number in `profiles` were one visitor."""
    by_profile = Ragged(bounds_of(np.bincount(profiles)), clicks[np.argsort(profiles, kind="stable")])
    nothing, ever = Ragged(np.zeros_like(by_profile.bounds), np.zeros(0, BUCKET)), np.zeros_like(by_profile.sizes)
    bounds, buckets, _ = add_clicks(nothing, ever, by_profile, ever)
    return summarise(Ragged(bounds, buckets), radius_km=radius_km)


def _pairs(clicks: Rows, profiles: Indices, is_left: Mask, is_right: Mask, radius_km: float) -> LabelledPairs:
    """Within each couple of accounts, pair every `is_left` profile with every `is_right` one.

    `profiles` gives each click's profile. The masks are by profile.
    """
    owners = np.zeros(len(is_left), np.int64)
    owners[profiles] = _numbered(clicks["account"])
    couples = owners // 2
    members = Ragged(bounds_of(np.bincount(couples)), np.argsort(couples, kind="stable")).take(couples)
    first, second = members.owners, members.items
    kept = (first < second) & is_left[first] & is_right[second]
    first, second = first[kept], second[kept]

    profile_index, keys = ProfileIndex(set(Kind)), np.arange(1, len(owners) + 1, dtype=np.uint64)
    profile_index.put(keys, *_profiles(clicks, profiles, radius_km), by_expiry=False)
    profile_index.refresh()
    a, b = profile_index.profiles.find(keys[first]), profile_index.profiles.find(keys[second])
    rows = profile_index.describe(a, b)
    predicates, _ = measure(LOGINS_ONLY, profile_index, a, b, rows)
    km = {geo: distances_km(geo, profile_index, a, b, rows) for geo in GEO_VARIANTS}
    same, folds = owners[first] == owners[second], couples[first] % FOLDS
    return LabelledPairs(int(owners.max()) + 1, first, second, same, folds, predicates, km)
