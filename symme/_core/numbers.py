"""The three kinds of number in use: float64 arrays, exact rationals and mpmath's floats."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import gmpy2
import numpy as np
from gmpy2 import mpfr, mpq
from numpy.typing import NDArray

if TYPE_CHECKING:
    import sympy

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Objects: TypeAlias = NDArray[np.object_]
Exact: TypeAlias = Any
"""A rational of gmpy2. An infinite end of a support is the float ±inf."""
Context: TypeAlias = Any
"""An mpmath context."""

EPSILON = 2.0**-52
ZERO, ONE = mpq(0), mpq(1)

quietly = np.errstate(all="ignore")
"""A decorator. Underflow and the like are expected, whatever the user has asked of NumPy."""

_thread = threading.local()


def context(digits: int) -> Context:
    """This thread's own mpmath context; mpmath's global one is shared between threads."""
    contexts = _thread.__dict__.setdefault("contexts", {})
    if digits not in contexts:
        import mpmath

        contexts[digits] = mpmath.MPContext()
        contexts[digits].dps = digits
    return contexts[digits]


@contextlib.contextmanager
def long_floats() -> Iterator[Callable[[Floats], Any]]:
    """Gives a conversion to arrays that, inside the block, compute with 64 bits or more."""
    if np.finfo(np.longdouble).eps < EPSILON:
        yield np.longdouble
    else:  # Windows and Apple silicon
        with gmpy2.context(precision=64):
            yield np.frompyfunc(mpfr, 1, 1)


def is_infinite(value: Exact) -> bool:
    return isinstance(value, float) and math.isinf(value)


def to_float(value: Exact) -> float:
    """The nearest float; ±inf past their range."""
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def to_floats(values: Objects) -> Floats:
    try:
        return values.astype(np.float64)
    except OverflowError:
        return np.vectorize(to_float, otypes=[np.float64])(values)


def to_pair(value: Exact) -> tuple[float, float]:
    """Two floats whose sum is the value to 32 digits."""
    high = float(value)
    return high, float(value - mpq(high))


def to_mp(value: Exact, mp: Context) -> Any:
    if isinstance(value, float | int):
        return mp.mpf(value)
    if not hasattr(value, "numerator"):  # gmpy2's infinity, from arithmetic on an open end
        return mp.mpf(float(value))
    return mp.mpf(int(value.numerator)) / int(value.denominator)


def to_mps(values: Any, mp: Context) -> Objects:
    return np.frompyfunc(lambda value: to_mp(value, mp), 1, 1)(np.asarray(values, dtype=object))


def from_mp(value: Any) -> Exact:
    """The exact value of a finite mpmath or SymPy float."""
    sign, mantissa, exponent, _ = value._mpf_
    return (-1) ** sign * mpq(mantissa) * mpq(2) ** exponent


def exact_array(values: Iterable[Any]) -> Objects:
    return np.frompyfunc(mpq, 1, 1)(np.array(values, dtype=object))


def bisect(left: Floats, right: Floats, is_before: Callable[[Floats], Any]) -> Floats:
    """Narrow every bracket in step, and return the last points found before each change."""
    for _ in range(50 if len(left) else 0):
        middle = (left + right) / 2
        before = is_before(middle)
        left, right = np.where(before, middle, left), np.where(before, right, middle)
    return left


def show(value: Exact, digits: int = 10) -> str:
    """A number of any size, for a message."""
    text = format(mpfr(value, 4 * digits + 64), f".{digits}g")
    return text.removesuffix(".0")


def rational(value: Exact) -> "sympy.Rational":
    """The same number in SymPy."""
    import sympy

    return sympy.Rational(int(value.numerator), int(value.denominator))
