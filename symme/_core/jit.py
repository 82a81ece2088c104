"""How functions are compiled, and the arithmetic that the compiled loops share."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import gmpy2
import numba
import numpy as np
from llvmlite import ir
from numba.core import event
from numba.extending import intrinsic, overload, register_jitable

try:
    from symme._core.cache import NO_REFERENCE_COUNTS, keep_on_disk, share_across_constants
except (ImportError, AttributeError):  # numba has renamed something private
    NO_REFERENCE_COUNTS = {}

    def keep_on_disk(kernel: Any) -> None:
        """Leave the kernel to be compiled in each process."""

    def share_across_constants(kernel: Any) -> None:
        """Leave the kernel to be compiled for each constant that it is given."""


Function = TypeVar("Function", bound=Callable[..., Any])

_COMMON = {"error_model": "numpy", "no_cfunc_wrapper": True}
_SHORT_LOOP = 8


class _Announcer(event.Listener):
    """Says that symme's kernels are being compiled. Loading one from disk is no such event."""

    def on_start(self, started: event.Event) -> None:
        if str(started.data["dispatcher"].py_func.__module__).startswith("symme."):
            # Imported here, so that an edit to it does not make every kernel stale.
            from symme._core.progress import announce_compiling

            announce_compiling()

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())


def _compiler(**options: Any) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        if numba.config.DISABLE_JIT:
            return _interpreted(function)
        # Unless told, a kernel takes its counting of references from whichever calls it first.
        counted = dict.fromkeys(NO_REFERENCE_COUNTS, True)
        kernel = numba.njit(nogil=True, **_COMMON, **(counted | options))(function)
        keep_on_disk(kernel)
        share_across_constants(kernel)
        return kernel

    return decorate


def _interpreted(function: Function) -> Function:
    """The kernel as Python, for debuggers. As in compiled code, overflow and 1/0 pass silently."""

    @functools.wraps(function)
    def run(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*(np.float64(a) if type(a) is float else a for a in arguments))

    return cast(Function, run)


compiled = _compiler(fastmath=False)
"""Compile with IEEE arithmetic in the order written."""

vectorised = _compiler(fastmath={"reassoc", "contract", "nsz"})
"""Compile with sums free to be reordered, so that loops over nodes use vector instructions."""

in_place = _compiler(fastmath={"reassoc", "contract", "nsz"}, **NO_REFERENCE_COUNTS)
"""`vectorised`, for a function that makes no array. Counting references would double its time."""

strictly_in_place = _compiler(fastmath=False, **NO_REFERENCE_COUNTS)
"""`compiled`, for a function that makes no array."""

shared = register_jitable(**_COMMON, **NO_REFERENCE_COUNTS)
"""Leave a function as Python, for any kind of number, and let compiled code call it too."""


def compiled_for_floats(function: Function) -> Function:
    """`shared`, but compiled from Python too if its first argument is a large array of floats."""
    kernel = strictly_in_place(function)

    @functools.wraps(function)
    def call(array: Any, other: Any) -> Any:
        worth_compiling = array.dtype == np.float64 and len(array) > _SHORT_LOOP
        return (kernel if worth_compiling else function)(array, other)

    overload(call, jit_options=_COMMON | NO_REFERENCE_COUNTS, strict=False)(lambda *_: function)
    return cast(Function, call)


@intrinsic
def _fused(_: Any, a: Any, b: Any, c: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return numba.float64(numba.float64, numba.float64, numba.float64), generate


@intrinsic
def _shifted_bits(_: Any, shifted: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        return builder.bitcast(
            builder.shl(builder.bitcast(arguments[0], word), word(52)), ir.DoubleType()
        )

    return numba.float64(numba.float64), generate


def fma(a: float, b: float, c: float) -> float:
    """a·b + c with one rounding."""
    return np.float64(gmpy2.ieee(64).fma(float(a), float(b), float(c)))


def _power_of_two(shifted: float) -> float:
    """2**n, from the float n + _ROUNDER, whose last bits hold n + 1023."""
    return np.exp2(shifted - _ROUNDER)


# Compiled code has an instruction for each of these.
overload(fma, inline="always", strict=False)(lambda a, b, c: lambda a, b, c: _fused(a, b, c))
overload(_power_of_two, inline="always", strict=False)(
    lambda shifted: lambda shifted: _shifted_bits(shifted)
)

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


_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ARTANH = tuple(2 / n for n in range(19, 0, -2))


@register_jitable(forceinline=True, fastmath={"contract"}, error_model="numpy")
def log(x: float) -> float:
    """log x for x ≥ 1, to about an ulp. Like `exp`, it lets the surrounding loop be vectorised."""
    bits = np.float64(x).view(np.int64)
    power = (bits - _ROOT_HALF_BITS) >> 52
    rest = np.int64(bits - (power << 52)).view(np.float64)
    ratio, series = (rest - 1) / (rest + 1), 0.0
    for coefficient in _ARTANH:
        series = series * (ratio * ratio) + coefficient
    return power * math.log(2) + ratio * series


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
