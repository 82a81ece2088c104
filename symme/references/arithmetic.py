"""gmpy2's floats, in which references do their sums. They are several times faster than mpmath's.

Their precision is that of the thread's present context, which `precision` sets.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import gmpy2
import numpy as np
from gmpy2 import mpc, mpfr, mpq

from symme._core.numbers import Context, context

BITS_PER_DIGIT, DIGITS_PER_BIT = 3.33, 0.302
"""Both are rounded up, so that no conversion loses precision."""

LOG_NEGLIGIBLE = -5e8
"""A mass with a lower logarithm counts as 0. gmpy2's floats underflow a little further on."""

_SAME_IN_GMPY2 = frozenset(
    {"exp", "expm1", "log1p", "sqrt", "erf", "erfc", "gamma", "floor", "ceil"}
    | {"sin", "cos", "tan", "cot", "asin", "acos", "atan"}
    | {"sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "log"}
)

exp, expm1, log = (np.frompyfunc(each, 1, 1) for each in (gmpy2.exp, gmpy2.expm1, gmpy2.log))
to_mpfrs = np.frompyfunc(lambda value: mpfr(value), 1, 1)
"""An array as gmpy2's floats, at the present precision."""


def precision(digits: int) -> contextlib.AbstractContextManager[Any]:
    """A block in which gmpy2's floats have this many digits."""
    return gmpy2.context(precision=int(BITS_PER_DIGIT * digits) + 1)


def present_bits() -> int:
    return gmpy2.get_context().precision


def are_finite(values: np.ndarray) -> np.ndarray:
    return np.fromiter(map(gmpy2.is_finite, values.flat), bool).reshape(values.shape)


def to_mpmath(value: mpfr, mp: Context) -> Any:
    """The same number in an mpmath context, with every digit kept."""
    from mpmath.libmp import from_man_exp

    if not gmpy2.is_regular(value := mpfr(value, 1) if isinstance(value, float | int) else value):
        return mp.mpf(float(value))
    mantissa, exponent = value.as_mantissa_exp()
    return mp.make_mpf(from_man_exp(mantissa, int(exponent)))


def from_mpmath(value: Any) -> mpfr:
    """A real number of mpmath's at the present precision; 0 or ±inf past gmpy2's range."""
    sign, mantissa, exponent, _ = value._mpf_
    if not mantissa:
        return mpfr(float(value))
    limit = 2 * gmpy2.get_context().emax
    rounded, shift = mpfr(-mantissa if sign else mantissa), min(abs(int(exponent)), limit)
    return gmpy2.mul_2exp(rounded, shift) if exponent > 0 else gmpy2.div_2exp(rounded, shift)


class _Functions:
    """mpmath's names for gmpy2's floats, so that a formula or a dual can compute in them.

    A value that is not real is NaN. A function that gmpy2 lacks is mpmath's own.
    """

    def __init__(self, bits: int) -> None:
        self.bits = bits
        self.nan, self.inf = gmpy2.nan(), gmpy2.inf()
        self.pi, self.e, self.euler = gmpy2.const_pi(), gmpy2.exp(1), gmpy2.const_euler()

    def mpf(self, value: Any) -> mpfr:
        if isinstance(value, tuple):  # a long float, as SymPy prints it
            return mpfr((-1) ** value[0] * value[1] * mpq(2) ** value[2])
        return mpfr(value)

    def convert(self, value: Any) -> mpfr:
        if isinstance(value, mpc | complex):
            return self.nan if value.imag else mpfr(value.real)
        return mpfr(value)

    def __getattr__(self, name: str) -> Any:
        if name in _SAME_IN_GMPY2:
            return getattr(gmpy2, name)
        found = getattr(self._mpmath(), name)
        if isinstance(found, self._mpmath().constant):
            # Some of mpmath's constants take minutes at many digits, and no formula has them.
            raise AttributeError(name)
        return self._through_mpmath(name) if callable(found) else found

    def _mpmath(self) -> Context:
        return context(int(self.bits * DIGITS_PER_BIT) + 2)

    def _through_mpmath(self, name: str) -> Callable[..., mpfr]:
        def call(*arguments: Any) -> mpfr:
            mp = self._mpmath()
            try:
                value = mp.convert(getattr(mp, name)(*(to_mpmath(a, mp) for a in arguments)))
            except ValueError:  # a pole
                return self.nan
            return self.nan if value.imag else from_mpmath(value.real)

        return call


_functions = functools.cache(_Functions)


def functions() -> Context:
    """What stands for an mpmath context, at the present precision."""
    return _functions(present_bits())
