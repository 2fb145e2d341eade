"""Compiles inner loops with numba, and keeps the machine code between runs."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from hashlib import blake2b
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
_IMPORT = re.compile(r"^from (stitch_core[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def compiled(function: Function, **options: Any) -> Function:
    """Compile on first call, and cache the machine code on disk.

    numba discards cached code only when the function's own file changes, although the code also holds constants and
    functions from other files. After an upgrade in place, that would give wrong numbers and no error. So the cache is
    stamped with the content of the function's file and of all the files of `stitch_core` that it imports, however
    indirectly.
    """
    options = {"cache": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    dispatcher: Any = numba.njit(**options)(function)
    if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        # The version is checked before the cache is unpickled, which would fail on a class that has been renamed.
        cache_file = dispatcher._cache._cache_file
        cache_file._source_stamp = sources_stamp(function.__module__)
        cache_file._version += f" {cache_file._source_stamp}"
        dispatcher.get_call_template = partial(_for_any_integers, dispatcher.get_call_template)
    return cast(Function, dispatcher)


def _for_any_integers(compile_call: Callable[..., Any], types: Sequence[Any], named_types: Mapping[str, Any]) -> Any:
    """Compile a call from other compiled code. numba would compile the callee anew for each constant that it gets."""
    general = [kind.literal_type if isinstance(kind, numba.types.IntegerLiteral) else kind for kind in types]
    return compile_call(tuple(general), named_types)


@cache
def sources_stamp(module: str, root: Path = Path(__file__).parents[2]) -> str:
    """A hash of the sources of a module, and of all that it imports from the core."""
    hashes, waiting = {}, [module]
    while waiting:
        if (name := waiting.pop()) not in hashes:
            hashes[name], imported = _read_module(root.joinpath(*name.split(".")))
            waiting += imported
    return blake2b(repr(sorted(hashes.items())).encode()).hexdigest()


@cache
def _read_module(path: Path) -> tuple[bytes, list[str]]:
    """The hash of a module's source, and the modules that it may import. A name that is no module has no source."""
    source = b"".join(file.read_bytes() for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file())
    return blake2b(source).digest(), [
        name
        for package, names in _IMPORT.findall(source.decode())
        for name in (package, *(f"{package}.{name}" for name in re.findall(r"\b[a-z]\w*", names)))
    ]


def lean(function: Function) -> Function:
    """Like `compiled`, for a function that allocates nothing.

    The function is inlined and does no reference counting, which would slow down an inner loop.
    """
    return compiled(function, _nrt=False, forceinline=True)


def brief(function: Function) -> Function:
    """Like `compiled`, for a function that a step calls hundreds of times, on few rows.

    It keeps Python's lock. On a busy worker, getting that back would take far longer than the call.
    """
    return compiled(function, nogil=False)
