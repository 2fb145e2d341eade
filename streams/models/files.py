"""Models in files, on disk or in a bucket."""

from collections.abc import Sequence
from importlib.resources import files

from stitch_core.errors import StitchError
from stitch_core.model.model import LOGINS_ONLY, Model, decode_model
from streams.models.rules import load_functions
from streams.remote.paths import Location, RemotePath, locate

DEFAULT = "default"


def load_model(
    name: str, predicates: Sequence[str] = (), min_precision: float | None = None, shards: int | None = None
) -> Model:
    """Read a model, and bind the Python functions that its rules use.

    `predicates` is the value of `--predicates`, and must name each such function. `min_precision` moves the threshold.
    `shards` cuts the default model into so many.
    """
    model = read_model(name)
    if shards and name == DEFAULT:
        model = model.with_shards(shards)
    elif shards and shards != model.shard_count and not model.rules.is_logins_only:
        raise StitchError(
            f"--shards is {shards}, but {name} was trained for {model.shard_count}, and would make more wrong links on "
            f"another number. Leave that setting out, or run `stitch train --shards {shards}`."
        )
    if min_precision and model.rules.evidence:
        model = _at_precision(model, name, min_precision)
    return model.with_functions(load_functions(predicates))


def _at_precision(model: Model, name: str, min_precision: float) -> Model:
    if not model.curves:
        raise StitchError(
            f"{name} holds no curve of its precision, so --min-precision cannot move its threshold. Train it again, "
            "or leave that setting out."
        )
    if not (fitted := model.at_precision(min_precision)):
        raise StitchError(
            f"--min-precision is {min_precision}, and {name} can be counted on for at most "
            f"{model.curves[-1].precisions[-1]}. Lower it, or use logins-only."
        )
    return fitted


def read_model(name: str) -> Model:
    """Read a model by its path, URL or built-in name, without binding functions, which only scoring needs."""
    if name == "logins-only":
        return LOGINS_ONLY
    if name == DEFAULT:
        return decode_model(files("streams.models").joinpath("default.json").read_bytes(), "the default model")
    if not (path := locate(name)).is_file():
        raise StitchError(f"there is no model {name!r}. Name a file from `stitch train`, default, or logins-only.")
    return decode_model(path.read_bytes(), name)


def save_model(model: Model, path: Location) -> None:
    """Write a model. An existing file is replaced atomically."""
    if isinstance(path := locate(path), RemotePath):
        path.upload(model.encode() + b"\n")
        return
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(model.encode() + b"\n")
    partial.replace(path)
