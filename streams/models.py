"""Models on disk."""

from importlib.resources import files
from pathlib import Path

from stitch_core.errors import StitchError
from stitch_core.model import LOGINS_ONLY, Model, decode_model

DEFAULT = "default"


def load_model(name: str) -> Model:
    if name == "logins-only":
        return LOGINS_ONLY
    if name == DEFAULT:
        return decode_model(files("streams").joinpath("default-model.json").read_bytes(), "the default model")
    if not Path(name).is_file():
        raise StitchError(f"there is no model {name!r}. Name a file from `stitch train`, default, or logins-only.")
    return decode_model(Path(name).read_bytes(), name)


def save_model(model: Model, path: Path) -> None:
    """An existing file is replaced only by a whole one."""
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(model.encode() + b"\n")
    partial.replace(path)
