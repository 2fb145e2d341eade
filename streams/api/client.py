"""Asks a worker, or a replay's folder."""

import json
import sys
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from stitch_core.errors import StitchError
from streams.api.options import HttpOptions

TIMEOUT_S = 30


def ask(options: HttpOptions, replay: Path | None, question: str, ids: list[str]) -> Any:
    """`question` is a method of `GraphView`, and a path of the API."""
    if replay:
        from streams.results.graph import read_graph  # it loads numba, which asking a worker does not need

        return getattr(read_graph(replay), question)(*ids)
    headers = {"Authorization": f"Bearer {options.token}"} if options.token else {}
    try:
        # No proxy and no redirect, which would each be shown the token and the ids.
        with closing(HTTPConnection(*options.address, timeout=TIMEOUT_S)) as connection:
            connection.request("GET", f"/v1/{question}?{urlencode({'id': ids}, doseq=True)}", headers=headers)
            response = connection.getresponse()
            answer = json.load(response)
            if response.status != 200:
                raise StitchError(answer["error"])
    except (OSError, HTTPException, ValueError, KeyError, TypeError) as error:
        raise StitchError(
            f"no worker answers at {options.address} ({error}). Name one with --http, or a folder with --replay."
        ) from None
    return answer


def show(answer: Any) -> None:
    """In ASCII, so that no id can send the terminal a command."""
    sys.stdout.write(json.dumps(answer, indent=2) + "\n")
