"""How functions are compiled, and the arithmetic that the compiled loops share."""

import contextlib
import functools
import hashlib
import math
import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core import caching, serialize
from numba.core.runtime import rtsys
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parent.parent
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
        # numba's own would first load all that compiling needs, SciPy's linear algebra included.
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs only the next start its speed
            super().save_overload(signature, result)


def _compiler(**options: Any) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        shared = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
        kernel = numba.njit(**shared)(function)
        # numba may find no folder that it can write to, and a bundled program has no sources.
        with contextlib.suppress(RuntimeError, OSError):
            kernel._cache = _Cache(function)
        return kernel

    return decorate


compiled = _compiler(fastmath=False)
"""Compile with IEEE arithmetic in the order written."""

vectorised = _compiler(fastmath={"reassoc", "contract", "nsz"})
"""Compile with sums free to be reordered, so that loops over nodes use vector instructions."""

in_place = _compiler(fastmath={"reassoc", "contract", "nsz"}, _nrt=False)
"""`vectorised`, for a function that makes no array. Counting references would double its time."""

strictly_in_place = _compiler(fastmath=False, _nrt=False)
"""`compiled`, likewise."""


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c with one rounding."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return numba.float64(numba.float64, numba.float64, numba.float64), generate


@intrinsic
def _power_of_two(_: Any, shifted: Any) -> Any:
    """2**n, from the float n + _ROUNDER, whose last bits hold n + 1023."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        return builder.bitcast(
            builder.shl(builder.bitcast(arguments[0], word), word(52)), ir.DoubleType()
        )

    return numba.float64(numba.float64), generate


_ROUNDER = 1.5 * 2.0**52 + 1023
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_TAYLOR = tuple(1 / math.factorial(n) for n in range(12, -1, -1))


@_compiler(fastmath={"contract"}, forceinline=True)
def exp(x: float) -> float:
    """exp(x) for x < 709, to about an ulp, flushed to 0 under 1e-307.

    A call to the C library's exp would stop the surrounding loop from being vectorised.
    """
    shifted = x * 1.4426950408889634 + _ROUNDER
    n = shifted - _ROUNDER
    rest = (x - n * _LOG2_HIGH) - n * _LOG2_LOW
    series = 0.0
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    return 0.0 if x < -707.0 else series * _power_of_two(shifted)


@compiled
def two_sum(a: float, b: float) -> tuple[float, float]:
    """The rounded sum, and its rounding error."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@compiled
def pair_add(a: tuple[float, float], b: tuple[float, float]) -> tuple[float, float]:
    """Add numbers that are each held, to 32 digits, as the sum of two floats."""
    high, low = two_sum(a[0], b[0])
    return two_sum(high, low + (a[1] + b[1]))


@compiled
def pair_multiply(a: tuple[float, float], b: tuple[float, float]) -> tuple[float, float]:
    high = a[0] * b[0]
    return high, fma(a[0], b[0], -high) + (a[0] * b[1] + a[1] * b[0])
