"""What a backtest finds. This is the content of backtest.json, as docs/backtest.md describes it."""

from typing import Literal

from msgspec import Struct

Role = Literal["tested", "compared", "baseline"]
# "default" is the default model, where training learned nothing better.
Origin = Literal["given", "learned", "default"]
ERRORS_IN_INTERVAL = 1.96  # standard errors, on each side of an estimate


class Share(Struct, frozen=True):
    """An estimate, and its 95% interval."""

    value: float
    low: float
    high: float


class Estimates(Struct, frozen=True):
    """Accuracy on the pairs that logins do not decide. A field is None if the hidden logins gave nothing to count."""

    precision: Share | None
    recall: Share | None
    f1: float | None
    wrong_account: Share | None  # among the visitors given an account by inference, the share given a wrong one


class CurvePoint(Struct, frozen=True):
    threshold: float
    precision: Share
    recall: Share


class Timeline(Struct, frozen=True):
    """How the links changed over time, as a consumer of the feed saw them."""

    first_precision: float  # the precision of all pairs that were ever published
    taken_back: float  # the share of those pairs that are apart at the end
    wrong_among_taken_back: float | None
    # From the first click of a right pair's later visitor to its link.
    median_wait_s: float | None
    linked_within: dict[str, float]  # by duration, the share of lasting right pairs that were linked within it


class PrecisionCheck(Struct, frozen=True):
    pairs: int  # how many pairs could be checked
    precision: Share


class DayResult(Struct, frozen=True):
    """At the end of a UTC day, the pairs in one identity of which at least one side has not logged in by then."""

    date: str
    threshold: float
    inferred_pairs: int
    by_logins: PrecisionCheck | None
    by_owners: PrecisionCheck | None


class IdentityCounts(Struct, frozen=True):
    """The identities that a model gives with every login shown, as in production."""

    identities: int
    inferred_pairs: int
    given_accounts: int  # visitors that never logged in, and are in an account's identity
    largest_identity: int
    sizes: dict[str, int]  # identities, by their number of visitors


class TruthScores(Struct, frozen=True):
    """The accuracy of those identities, scored against known owners."""

    precision: float | None
    recall: float
    f1: float
    wrong_account: float | None


class ModelResult(Struct, frozen=True):
    name: str
    role: Role
    origin: Origin
    folds: int  # 0 if the model itself was measured, because it has no trees that learned from this log
    shards: int  # how many it ran with
    threshold: float | None  # at the log's end; None where the model infers nothing
    outcome: IdentityCounts
    estimates: Estimates
    curve: list[CurvePoint]
    days: list[DayResult]
    timeline: Timeline | None
    truth: TruthScores | None


class LinkSide(Struct, frozen=True):
    visitor_id: str
    device: str
    hidden: bool  # whether its login was hidden


class LinkExample(Struct, frozen=True):
    right: bool
    sides: tuple[LinkSide, LinkSide]
    confidence: float
    evidence: dict[str, float]  # by signal, its similarity


class Headcount(Struct, frozen=True):
    """An estimated number of people, and its 95% interval."""

    value: int
    low: int
    high: int


class Audience(Struct, frozen=True):
    """The size of the log, and how much of it has logins."""

    days: int  # days with clicks
    visitors: int
    crawlers: int  # among the visitors. They count as no identity.
    bots: int  # visitors with one click, from an address that cookie-less bots flood
    people: Headcount | None  # behind all other visitors. None with too few logins.
    logged_in: int
    accounts: int
    testable_accounts: int  # accounts that logged in on two visitors or more
    account_share: float | None  # the estimated share of people with an account
    in_truth: int | None  # visitors whose owner is known


class SampledPart(Struct, frozen=True):
    """The part of a large log that was tested. All counts in the findings are of this part alone."""

    shards: int
    of_shards: int
    from_date: str | None  # None where no day was left out
    share_of_clicks: float


class BacktestFindings(Struct, frozen=True):
    """The whole result. `precision`, `recall` and `f1` repeat the tested model's estimates."""

    precision: float | None
    recall: float | None
    f1: float | None
    sample: SampledPart | None  # None where the whole log was tested
    audience: Audience
    by_logins: IdentityCounts
    results: list[ModelResult]  # the tested model's comes first
    left_out: list[str]  # baselines that the log has too little evidence to fit
    signals: dict[str, float]
    examples: list[LinkExample]
