"""Keeping compiled code on disk, and letting Ctrl-C through.

This is the only file that uses numba's private names. `jit` imports it behind a guard, and each
step here is guarded too, so if numba renames something symme only compiles in each process.
"""

import contextlib
import functools
import hashlib
import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, cgutils, pythonapi, registry, serialize
from numba.core.runtime import rtsys

NO_REFERENCE_COUNTS = {"_nrt": False} if hasattr(registry.cpu_target.options, "_nrt") else {}
"""The option that compiles a function without numba's memory management."""

_ROOT = Path(__file__).parents[2]


_IMPORT = re.compile(rb"\nfrom (symme[\w.]*) import (\([^)]*\)|.*)")


@functools.cache
def _read(path: Path) -> tuple[bytes, set[Path]]:
    """A digest of a file, and the files of symme that it imports at its top level."""
    source, imported = path.read_bytes(), set()
    for module, names in _IMPORT.findall(source):
        place = _ROOT.joinpath(*module.decode().split("."))
        members = (place / name.decode() for name in re.findall(rb"\w+", names))
        imported |= {f.with_suffix(".py") for f in (members if place.is_dir() else [place])}
    return hashlib.sha256(source).digest(), set(filter(Path.is_file, imported))


@functools.cache
def sources(path: Path) -> dict[Path, bytes]:
    """Digests of the files whose functions and constants a kernel in this file can take in."""
    found, waiting = {}, {path}
    while waiting:
        file = waiting.pop()
        found[file], imported = _read(file)
        waiting |= imported - found.keys()
    return found


class _CacheFiles(caching.IndexDataCacheFile):
    """One file to a signature, which itself says what it was compiled from.

    numba's own files go stale when a callee in another file changes. They are also numbered in
    an index that nothing locks, so two processes can leave one's code under the other's signature.
    """

    def __init__(self, folder: str, stem: str, stamp: Any) -> None:
        super().__init__(folder, stem, stamp)
        self.stem, self.stamp = stem, stamp

    def name(self, key: Any) -> str:
        return f"{self.stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc"

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self.name(key), (self.stamp, serialize.dumps((key, data))))

    def load(self, key: Any) -> Any:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            stamp, entry = self._load_data(self.name(key))
            if stamp == self.stamp:
                saved, data = pickle.loads(entry)
                return data if saved == key else None
        return None


class _Cache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        digests = sorted(sources(Path(function.__code__.co_filename)).values())
        stamp = numba.__version__, np.__version__, b"".join(digests)
        self._cache_file = _CacheFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(Exception):
            # numba's own would first load all that compiling needs, SciPy's linear algebra too.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(
            Exception
        ):  # a full disk, too, costs only the next start its speed
            super().save_overload(signature, result)


def keep_on_disk(kernel: Any) -> None:
    # numba may also find no folder that it can write to, and a bundled program has no sources.
    with contextlib.suppress(Exception):
        kernel._cache = _Cache(kernel.py_func)


def share_across_constants(kernel: Any) -> None:
    """Make a call with a constant, such as False or 0, use the code for any value of its type.

    numba would compile the kernel, and all that it passes the constant to, once more for each.
    """
    with contextlib.suppress(AttributeError):
        template = kernel.get_call_template
        kernel.get_call_template = lambda types, named: template(
            tuple(map(numba.types.unliteral, types)), named
        )


def _returning_on_error(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Make symme's kernels stop when a call into Python fails as they build their result.

    That is where a pending Ctrl-C is raised. numba would go on with a null pointer, and crash.
    """

    def checked(api: Any, *arguments: Any, **options: Any) -> Any:
        result, builder = emit(api, *arguments, **options), api.builder
        if builder.function.name.startswith("_ZN7cpython5symme"):
            with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
                builder.ret(api.get_null_object())
        return result

    return checked


with contextlib.suppress(AttributeError):
    pythonapi.PythonAPI.unserialize = _returning_on_error(pythonapi.PythonAPI.unserialize)
    pythonapi.PythonAPI.call = _returning_on_error(pythonapi.PythonAPI.call)
