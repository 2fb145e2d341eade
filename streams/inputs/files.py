"""A file's bytes, inflated if they are gzip."""

import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from zlib_ng import gzip_ng, zlib_ng

from stitch_core.errors import StitchError

# Small enough that a block's records stay in the processor's cache while they are decoded.
BLOCK_BYTES = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b"


class _Metered(io.RawIOBase):
    """Reports the bytes read. Asking a file for its position would not work on a pipe."""

    def __init__(self, file: io.RawIOBase, on_progress: Callable[[int], None]) -> None:
        self._file = file
        self._on_progress = on_progress

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._file.readinto(buffer) or 0
        self._on_progress(size)
        return size


def require_file(path: Path) -> None:
    try:
        path.stat()
    except OSError as error:
        raise _unreadable(path, error) from error
    if path.is_dir():
        raise StitchError(f"{path} is a folder. Name the files in it, as in {path / '*.jsonl'}.")


def read_blocks(path: Path, on_progress: Callable[[int], None]) -> Iterator[bytes]:
    """`on_progress` is given the bytes on disk just consumed."""
    try:
        with path.open("rb", buffering=0) as file, io.BufferedReader(_Metered(file, on_progress)) as stored:
            content = _inflated(stored) if stored.peek(2).startswith(_GZIP_MAGIC) else stored
            while block := content.read(BLOCK_BYTES):
                yield block
    except EOFError as error:
        raise StitchError(
            f"{path} is cut off: its gzip data ends early. Copy or export it again, or wait until it is written."
        ) from error
    except (gzip_ng.BadGzipFile, zlib_ng.error) as error:  # type: ignore[misc]  # its stub has an instance
        raise StitchError(f"{path} is corrupt gzip ({error}). Copy or export it again.") from error
    except OSError as error:
        raise _unreadable(path, error) from error


def _inflated(stored: io.BufferedIOBase) -> io.BufferedIOBase:
    return gzip_ng.GzipNGFile(fileobj=stored)  # type: ignore[no-untyped-call]


def _unreadable(path: Path, error: OSError) -> StitchError:
    return StitchError(f"Cannot read {path}: {error.strerror or error}. Check the path and its permissions.")
