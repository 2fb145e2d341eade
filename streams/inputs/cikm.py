"""Turns the files of the CIKM Cup 2016 (track 1) into a log, in which each set of linked cookies is an account."""

from pathlib import Path

import msgspec
import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from stitch_core.errors import StitchError

FILES = ("facts.json", "urls.csv", "train.csv")


class _Fact(msgspec.Struct):
    fid: int
    ts: int  # in ms or µs


class _Cookie(msgspec.Struct):
    uid: str
    facts: list[_Fact]


def write_cikm_log(folder: Path, log: Path, most_accounts: int | None) -> None:
    """Only the cookies of train.csv are written, since the others have no labels."""
    facts, urls_path, pairs = (folder / name for name in FILES)
    try:
        accounts, encoder = _accounts(_two_columns(pairs), most_accounts), msgspec.json.Encoder()
        urls: dict[str, str] = dict(_two_columns(urls_path).iter_rows())
        with facts.open("rb") as lines, log.open("wb") as out:
            for cookie in map(msgspec.json.Decoder(_Cookie).decode, filter(bytes.strip, lines)):
                if cookie.uid in accounts:
                    ids = {"visitor_id": cookie.uid, "user_id": accounts[cookie.uid]}
                    # Hosts are hashes without dots, which only "//" marks as hosts.
                    clicks = [ids | {"timestamp": fact.ts, "url": "//" + urls[str(fact.fid)]} for fact in cookie.facts]
                    out.write(encoder.encode_lines(clicks))
    except KeyError as error:
        raise StitchError(f"{facts} names the URL {error}, which {urls_path} lacks. Use the whole file.") from None
    except (msgspec.MsgspecError, pl.exceptions.PolarsError) as error:
        reason = str(error).partition("\n")[0]
        raise StitchError(f"{folder} does not hold the cup's {', '.join(FILES)} as published: {reason}") from None


def _two_columns(path: Path) -> pl.DataFrame:
    with path.open("rb") as file:
        return pl.read_csv(file, has_header=False, schema={"left": pl.String, "right": pl.String}).drop_nulls()


def _accounts(pairs: pl.DataFrame, most: int | None) -> dict[str, str]:
    """The account of each cookie: its connected component of `pairs`. With `most`, a fixed sample of the accounts."""
    cookies, ends = np.unique(pairs.to_numpy().astype(str).ravel(), return_inverse=True)
    links = coo_array((np.ones(len(pairs)), (ends[::2], ends[1::2])), shape=(len(cookies),) * 2)
    count, component = connected_components(links, directed=False)
    component = np.random.default_rng(0).permutation(count)[component]
    chosen = component < (most or count)
    return {
        cookie: f"person-{person}" for cookie, person in zip(cookies[chosen].tolist(), component[chosen], strict=True)
    }
