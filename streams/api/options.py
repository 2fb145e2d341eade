"""The settings of the HTTP API."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from stitch_core.errors import StitchError
from stitch_core.settings import setting

DEFAULT_ADDRESS = "127.0.0.1:6066"


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(text: str) -> Address:
    match = re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", text, re.ASCII)
    if not match or int(match[2]) > 65_535:
        raise ValueError(f"host:port, such as {DEFAULT_ADDRESS}")
    return Address(match[1].strip("[]"), int(match[2]))


@dataclass(frozen=True)
class HttpOptions:
    address: Address = setting("http", DEFAULT_ADDRESS, parse_address, "The address of a worker's HTTP API.")  # noqa: RUF009
    token: str = setting("token", "", str, "The API's bearer token, needed off loopback. Prefer STITCH_TOKEN.")

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[!-~]*", self.token):
            raise StitchError("--token may hold only ASCII, without spaces or line ends. Try `openssl rand -hex 32`.")
