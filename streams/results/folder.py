"""Writes an output folder so that its files change only once all the new ones are complete."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from stitch_core.errors import StitchError
from streams.inputs.urls import refuse_url


def refuse_out_url(out: Path) -> None:
    refuse_url(out, "--out", "Write to this machine, and then copy the result there.")


def make_folder(folder: Path) -> None:
    refuse_out_url(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise StitchError(f"--out needs the folder {folder}, but a file is in its way. Name another place.") from None


@contextmanager
def replacing(folder: Path, last: str) -> Iterator[Path]:
    """Yield a scratch folder, whose files move into `folder` on success.

    The file named `last` is deleted first and moved last, so its presence shows that the result is complete.
    """
    existed = folder.is_dir()
    make_folder(folder)
    try:
        with TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
            yield Path(scratch)
            (folder / last).unlink(missing_ok=True)
            for file in sorted(Path(scratch).iterdir(), key=lambda file: file.name == last):
                file.replace(folder / file.name)
    except BaseException:
        if not existed:
            with suppress(OSError):
                folder.rmdir()
        raise
