"""A user's formula or function at any precision, and where quadrature must end panels for it."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import gmpy2
import mpmath
import numpy as np
from gmpy2 import mpfr, mpq

from symme._core.numbers import Exact, Floats, Objects, to_floats
from symme._core.threads import uses_sympy
from symme.errors import InputError
from symme.problem.domains import FiniteDomain, Interval
from symme.problem.quantity import formula_parts, is_formula, read_function
from symme.references.arithmetic import (
    from_mpmath,
    functions,
    precision,
    present_bits,
    to_mpfrs,
    to_mpmath,
)

if TYPE_CHECKING:
    from symme.problem.evaluation import Expressions

FLOAT_DIGITS = 15

_SHORT_FRACTION = 2**-10
"""A float that is a multiple of this, such as the 0.5 of a step, has not been rounded."""

_UNNOTICED_BITS = 16
"""The guard digits absorb the loss of this many bits."""

_PROBES, _PROBE_DIGITS = 2**14, 30
"""A function is probed evenly in probability, so no window that holds 1e-4 of it is missed."""
_NEIGHBOURHOOD, _PROMINENCE = 33, 100
"""A probe marks a feature if its fourth difference is 100 times the median of the 33 about it."""
_ROUNDING = 1e-13
"""A difference under this share of the values may be only their rounding to floats."""


class PreciseQuantity:
    """A real or complex function of the variables, in gmpy2's floats.

    `digits` are those that are claimed for its mean, which a rounded float cannot give.
    """

    def __init__(self, func: object, variables: tuple[str, ...], digits: int) -> None:
        self.variables, self.digits = variables, digits
        self.formulas: Expressions = formula_parts(func, variables) if is_formula(func) else ()
        """The real part and any imaginary part; none for a plain function."""
        self.function = None if self.formulas else read_function(func, variables)
        self.is_complex = len(self.formulas) > 1
        """For a plain function, whether it has given a complex number so far."""

    def at(self, *columns: Objects) -> Objects:
        """The real and imaginary parts (rows) at the points, which have a column each."""
        values = np.full((2, len(columns[0])), mpfr(0), dtype=object)
        if not len(columns[0]):
            return values
        if self.function is not None:
            values.T[:] = self._called(self.function, columns)
            return values
        from symme.problem.evaluation import mp_function
        from symme.problem.formulas import symbol

        evaluate = mp_function(self.formulas, functions(), None, tuple(map(symbol, self.variables)))
        values[: len(self.formulas)].T[:] = list(map(evaluate, *columns))
        return values

    @uses_sympy
    def in_floats(self, *columns: Floats) -> np.ndarray:
        """A plain function's values at floats, by one call if it takes arrays."""
        assert self.function is not None
        with mpmath.workdps(FLOAT_DIGITS):
            try:
                values = np.broadcast_to(self.function(*columns), columns[0].shape).astype(complex)
            except (TypeError, ValueError, AttributeError):
                points = zip(*(column.tolist() for column in columns), strict=True)
                values = np.array([complex(_value(self.function, point)) for point in points])
        self.is_complex |= bool(values.imag.any())
        return values if self.is_complex else values.real

    def on_states(self, domain: FiniteDomain, positions: Objects) -> Objects:
        """`at` the states that have these positions."""
        from symme.problem.formulas import symbol

        state = domain.mp_function(tuple(map(symbol, self.variables)), functions())
        states = np.array(list(map(state, positions)), dtype=object)
        return self.at(*states.reshape(-1, len(self.variables)).T)

    def beside(self, point: Exact, offsets: Objects) -> Objects:
        """`at` point + offsets, with the further bits that a singular point there would cancel."""
        bits = present_bits()
        small = np.array([max(-gmpy2.get_exp(offset), 0) for offset in offsets], dtype=np.int64)
        # At 0 the offset is x itself, and only cancellation such as 1 - cos(x) is left to fear.
        extra = 2 * (small if point else np.minimum(small, bits))
        # Few precisions are used, since a formula is compiled for each.
        doublings = np.ceil(np.log2(1 + (extra - _UNNOTICED_BITS).clip(0) / bits)).astype(np.int64)
        values = np.empty((2, len(offsets)), dtype=object)
        for count in np.unique(doublings).tolist():
            chosen = doublings == count
            with gmpy2.context(precision=bits << count):
                values[:, chosen] = self.at(offsets[chosen] + mpfr(point))
        return values

    def edges(self, support: Interval, quantiles: Callable[[Floats], Floats] | None) -> list[Exact]:
        """Points at or about every jump, kink, singular point and narrow peak.

        A plain function is probed at the `quantiles`, if they are given.
        """
        if not self.formulas:
            shares = (np.arange(_PROBES) + 0.5) / _PROBES
            return self._probed_edges(np.unique(quantiles(shares))) if quantiles else []
        from symme.problem.breakpoints import find_breaks
        from symme.problem.features import feature_edges

        breaks = [each.point for each in find_breaks(self.formulas, support)[1]]
        return [*breaks, *map(mpq, feature_edges(self.formulas, support))]

    def _probed_edges(self, x: Floats) -> list[Exact]:
        """The probes at and beside each that stands out. The quadrature then finds the cause."""
        from scipy.ndimage import maximum_filter1d, median_filter

        with precision(_PROBE_DIGITS):
            parts = np.nan_to_num(to_floats(self.at(to_mpfrs(x))), posinf=0, neginf=0)
        marked = np.zeros(len(x), dtype=bool)
        for values in parts if len(x) > _NEIGHBOURHOOD else ():
            misses = np.pad(abs(np.diff(values, 4)), 2)
            usual = median_filter(misses, _NEIGHBOURHOOD, mode="mirror")
            noise = _ROUNDING * maximum_filter1d(abs(values), 5)
            marked |= (misses > _PROMINENCE * usual + noise) & (
                misses == maximum_filter1d(misses, 9)
            )
        return list(map(mpq, x[maximum_filter1d(marked, 3)]))

    @uses_sympy
    def _called(
        self, function: Callable[..., Any], columns: tuple[Objects, ...]
    ) -> list[tuple[mpfr, mpfr]]:
        """`mpmath.sin` follows mpmath's global precision, which SymPy's lock guards."""
        mp = mpmath.mp
        with mpmath.workprec(present_bits()):
            points = zip(*([to_mpmath(x, mp) for x in column] for column in columns), strict=True)
            return [self._parts(_value(function, point)) for point in points]

    def _parts(self, given: Any) -> tuple[mpfr, mpfr]:
        if isinstance(given, np.generic | np.ndarray) and not given.ndim:
            given = given.item()
        if isinstance(given, float | complex) and self.digits > FLOAT_DIGITS:
            parts = (part for part in (given.real, given.imag) if math.isfinite(part))
            if any(part % _SHORT_FRACTION for part in parts):
                raise InputError(
                    f"The function gave the float {given}, which cannot hold {self.digits} digits."
                    " Use mpmath's functions and numbers, such as mpmath.sin, in place of math's."
                )
        try:
            value = mpmath.mp.convert(given, strings=False)
        except TypeError:
            raise InputError(f"The function gave {given!r:.60}, which is not a number.") from None
        self.is_complex |= hasattr(value, "_mpc_")
        return from_mpmath(value.real), from_mpmath(value.imag)


def _value(function: Callable[..., Any], point: tuple[Any, ...]) -> Any:
    try:
        return function(*point)
    except ZeroDivisionError:
        return math.nan
