"""What continuous and discrete distributions of one variable share."""

import abc
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from symme._core.numbers import Floats
from symme.distributions.methods import Univariate
from symme.errors import InputError
from symme.problem.arguments import read_draws, read_floats
from symme.results import Frozen, Result

BELOW, ABOVE = 0, 1
"""The side of x on which a probability lies."""


class Distribution(Frozen, Result, Univariate[float]):
    """An immutable distribution with the methods of a frozen one of `scipy.stats`."""

    @abc.abstractmethod
    def _logpdf(self, x: Floats) -> Floats: ...

    @abc.abstractmethod
    def _tail(self, x: Floats, side: int) -> Floats: ...

    @abc.abstractmethod
    def _log_far_tail(self, x: Floats, side: int) -> Floats:
        """The logarithm of a tail that underflows."""

    @abc.abstractmethod
    def _quantile(self, q: Floats, side: int) -> Floats: ...

    @abc.abstractmethod
    def _moment(self, order: int, centre: float, shift: float, scale: float) -> float:
        """E[((x - centre - shift) / scale)**order]; two floats place the centre finely."""

    @abc.abstractmethod
    def _expect(
        self, function: Callable[[Floats], Floats], lower: float, upper: float, conditional: bool
    ) -> float: ...

    def logpdf(self, x: ArrayLike) -> Any:
        """The logarithm of the density, which stays finite where the density underflows."""
        return _elementwise(self._logpdf, x)

    def pdf(self, x: ArrayLike) -> Any:
        """The density, normalised to a mass of 1."""
        return _elementwise(self._pdf, x)

    def cdf(self, x: ArrayLike) -> Any:
        """P(X ≤ x)"""
        return _elementwise(self._tail, x, BELOW)

    def sf(self, x: ArrayLike) -> Any:
        """P(X > x), with relative accuracy far into the tail."""
        return _elementwise(self._tail, x, ABOVE)

    def logcdf(self, x: ArrayLike) -> Any:
        """log P(X ≤ x)"""
        return _elementwise(self._log_tail, x, BELOW)

    def logsf(self, x: ArrayLike) -> Any:
        """log P(X > x)"""
        return _elementwise(self._log_tail, x, ABOVE)

    def ppf(self, q: ArrayLike) -> Any:
        """The quantile: the inverse of `cdf`. NaN for q outside [0, 1]."""
        return _elementwise(self._quantile, q, BELOW)

    def isf(self, q: ArrayLike) -> Any:
        """The inverse of `sf`. NaN for q outside [0, 1]."""
        return _elementwise(self._quantile, q, ABOVE)

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> Any:
        """Random draws.

        Parameters
        ----------
        size
            The shape of the result; by default, one number.
        random_state
            A seed, a `numpy.random.Generator` or a `RandomState`. As in SciPy, the default is
            NumPy's global state, which `numpy.random.seed` sets.
        """
        shape, generator = read_draws(size, random_state)
        uniform = np.asarray(generator.random(shape))
        # A generator can return 0, whose quantile may be infinite.
        return _elementwise(self._draw, np.maximum(uniform, 2.0**-54, out=uniform))

    def mean(self) -> float:
        """E[x]; ±inf or NaN if the tails are too heavy."""
        return np.float64(sum(self._centre))

    def expect(
        self,
        func: Callable[[Any], Any] | None = None,
        lb: float | None = None,
        ub: float | None = None,
        conditional: bool = False,
    ) -> float:
        """E[func(x)] over lb ≤ x ≤ ub.

        Parameters
        ----------
        func
            A real function of an array or of one number; by default, x itself.
        lb, ub
            The bounds; by default, those of the support.
        conditional
            Whether to divide by the probability of lying within the bounds.

        Raises
        ------
        ConvergenceError
            If the integral can neither be confirmed to 1e-9 of E|func| nor shown to diverge.
        """
        lower = -math.inf if lb is None else float(read_floats(lb))
        upper = math.inf if ub is None else float(read_floats(ub))
        if not lower <= upper:
            raise InputError(f"The bounds must be numbers with lb ≤ ub, not {lb} and {ub}.")
        function = np.asarray if func is None else read_function(func)
        return np.float64(self._expect(function, lower, upper, conditional))

    def _draw(self, uniform: Floats) -> Floats:
        return self._quantile(uniform, BELOW)

    def _pdf(self, x: Floats) -> Floats:
        logs = self._logpdf(x)
        with np.errstate(over="ignore", under="ignore"):
            return np.exp(logs, out=logs)

    def _log_tail(self, x: Floats, side: int) -> Floats:
        tail = self._tail(x, side)
        with np.errstate(divide="ignore"):
            logs = np.log(tail)
        if (most := tail > 0.5).any():
            logs[most] = np.log1p(-self._tail(x[most], 1 - side))
        if (far := tail < 1e-300).any():
            logs[far] = self._log_far_tail(x[far], side)
        return logs

    def _raw_moment(self, order: int) -> float:
        return np.float64(self._moment(order, 0.0, 0.0, 1.0) if order else 1)

    def _central_moment(self, order: int) -> float:
        if order == 2:
            return np.float64(self._variance)
        finite = math.isfinite(self.mean())
        return np.float64(self._moment(order, *self._centre, 1.0) if finite else math.nan)

    def _standardized_moment(self, order: int) -> float:
        # Scaling inside the integral keeps a high power from overflowing.
        if not 0 < self._variance < math.inf:
            return np.float64(math.nan)
        return np.float64(self._moment(order, *self._centre, math.sqrt(self._variance)))

    @functools.cached_property
    def _centre(self) -> tuple[float, float]:
        """The mean, as the median and the distance from it."""
        median = float(self.median())
        return median, self._moment(1, median, 0.0, 1.0)

    @functools.cached_property
    def _variance(self) -> float:
        median, shift = self._centre
        return self._moment(2, median, shift, 1.0) if math.isfinite(shift) else abs(shift)

    def _legend_name(self) -> str:
        return "density"


def _elementwise(function: Callable[..., Floats], values: Any, *arguments: Any) -> Any:
    array = read_floats(values)
    # A read-only array would make numba compile everything a second time.
    flat = array.ravel() if array.flags.writeable else array.flatten()
    return function(flat, *arguments).reshape(array.shape)[()]


def read_function(func: Any) -> Callable[[Floats], Floats]:
    """The argument of `expect`, as a function of a flat array."""
    if not callable(func):
        raise InputError(f"func must be a function such as lambda x: x**2, not {func!r:.60}.")
    return functools.partial(apply_to_each, func)


def apply_to_each(function: Callable[[Any], Any], x: Floats) -> Floats:
    """The user's function at every x, whether it takes arrays or only single numbers."""

    def at(value: float) -> Any:
        try:
            return function(value)
        except (OverflowError, ZeroDivisionError):
            return math.inf

    try:
        values = function(x.copy())
    except (TypeError, ValueError):
        values = None
    if np.shape(values) != x.shape:
        values = [at(value) for value in x]
    if np.shape(values) != x.shape:
        raise InputError("func must return one real number for each x.")
    return read_floats(values)
