"""What continuous and discrete distributions of one variable share."""

# A float is also an ArrayLike, so each pair of overloads overlaps, as in NumPy's own stubs.
# mypy: disable-error-code="overload-overlap"

import abc
import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike

from symme._core.numbers import Floats, quietly
from symme.distributions.methods import Seed, Size, Univariate
from symme.problem.arguments import read_confidence, read_draws, read_floats
from symme.problem.quantity import Quantity, QuantityLike, expectation, read_limits
from symme.results import Drawings, Frozen, Result

BELOW, ABOVE = 0, 1
"""The side of x on which a probability lies."""

_MIN_UNIFORM = 2.0**-54
"""Half the least positive uniform draw. It stands in for 0, whose quantile may be infinite."""
_MIN_TAIL = 1e-300
"""A smaller tail is near underflow, so its logarithm is found directly."""


class Distribution(Frozen, Result, Univariate[float]):
    """An immutable distribution with the methods of a frozen one of `scipy.stats`.

    Functions of x or of a probability give a float for a number, and an array of the same shape for
    an array. The hooks that a subclass gives take and return flat arrays.
    """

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
    def _shortest(self, confidence: float) -> tuple[float, float]: ...

    @abc.abstractmethod
    def _moment(self, order: int, centre: float, shift: float, scale: float) -> float:
        """E[((x - centre - shift) / scale)**order]. `shift` holds digits that `centre` cannot."""

    @abc.abstractmethod
    def _expect(
        self, function: Quantity, lower: float, upper: float, conditional: bool
    ) -> float: ...

    @overload
    def logpdf(self, x: float) -> float: ...
    @overload
    def logpdf(self, x: ArrayLike) -> Floats: ...
    def logpdf(self, x: ArrayLike) -> float | Floats:
        """The logarithm of the density, which stays finite where the density underflows."""
        return _elementwise(self._logpdf, self._read(x))

    @overload
    def pdf(self, x: float) -> float: ...
    @overload
    def pdf(self, x: ArrayLike) -> Floats: ...
    def pdf(self, x: ArrayLike) -> float | Floats:
        """The density, normalised to a mass of 1. On points it is P(X = x), also named `pmf`."""
        return _elementwise(self._pdf, self._read(x))

    @overload
    def cdf(self, x: float) -> float: ...
    @overload
    def cdf(self, x: ArrayLike) -> Floats: ...
    def cdf(self, x: ArrayLike) -> float | Floats:
        """P(X ≤ x)"""
        return _elementwise(self._tail, self._read(x), BELOW)

    @overload
    def sf(self, x: float) -> float: ...
    @overload
    def sf(self, x: ArrayLike) -> Floats: ...
    def sf(self, x: ArrayLike) -> float | Floats:
        """P(X > x), with relative accuracy far into the tail."""
        return _elementwise(self._tail, self._read(x), ABOVE)

    @overload
    def logcdf(self, x: float) -> float: ...
    @overload
    def logcdf(self, x: ArrayLike) -> Floats: ...
    def logcdf(self, x: ArrayLike) -> float | Floats:
        """log P(X ≤ x)"""
        return _elementwise(self._log_tail, self._read(x), BELOW)

    @overload
    def logsf(self, x: float) -> float: ...
    @overload
    def logsf(self, x: ArrayLike) -> Floats: ...
    def logsf(self, x: ArrayLike) -> float | Floats:
        """log P(X > x)"""
        return _elementwise(self._log_tail, self._read(x), ABOVE)

    @overload
    def ppf(self, q: float) -> float: ...
    @overload
    def ppf(self, q: ArrayLike) -> Floats: ...
    def ppf(self, q: ArrayLike) -> float | Floats:
        """The quantile: the inverse of `cdf`. NaN for q outside [0, 1]."""
        return _elementwise(self._quantile, q, BELOW)

    @overload
    def isf(self, q: float) -> float: ...
    @overload
    def isf(self, q: ArrayLike) -> Floats: ...
    def isf(self, q: ArrayLike) -> float | Floats:
        """The inverse of `sf`. NaN for q outside [0, 1]."""
        return _elementwise(self._quantile, q, ABOVE)

    @overload
    def rvs(self, size: None = None, random_state: Seed = None) -> float: ...
    @overload
    def rvs(self, size: Size | None = None, random_state: Seed = None) -> Floats: ...
    def rvs(self, size: Size | None = None, random_state: Seed = None) -> float | Floats:
        """Random draws, by inverting the cdf.

        Parameters
        ----------
        size : int or tuple of int, optional
            The shape of the result; by default, one number.
        random_state : int, Generator or RandomState, optional
            As in SciPy, the default is NumPy's global state, which `numpy.random.seed` sets.

        Returns
        -------
        float or ndarray
        """
        shape, generator = read_draws(size, random_state)
        uniform = np.asarray(generator.random(shape))
        return _elementwise(self._draw, np.maximum(uniform, _MIN_UNIFORM, out=uniform))

    if TYPE_CHECKING:

        @overload
        def interval(self, confidence: float) -> tuple[float, float]: ...
        @overload
        def interval(self, confidence: ArrayLike) -> tuple[Floats, Floats]: ...
        def interval(self, confidence: ArrayLike) -> tuple[Any, Any]: ...

    @overload
    def shortest_interval(self, confidence: float) -> tuple[float, float]: ...
    @overload
    def shortest_interval(self, confidence: ArrayLike) -> tuple[Floats, Floats]: ...
    @quietly
    def shortest_interval(self, confidence: ArrayLike) -> tuple[float | Floats, float | Floats]:
        """The shortest single interval that holds at least this probability.

        Parameters
        ----------
        confidence : float or array_like
            From 0 to 1.

        Returns
        -------
        lower, upper : float or ndarray
            The ends. On points, the likeliest of equally short intervals is chosen.
        """
        levels = read_confidence(confidence)
        ends = np.array([self._shortest(level) for level in levels.flat]).reshape(-1, 2)
        return ends[:, 0].reshape(levels.shape)[()], ends[:, 1].reshape(levels.shape)[()]

    @property
    def atoms(self) -> dict[float, float]:
        """The probability of each point mass, in increasing order of value. A density has none."""
        return {}

    @quietly
    def mean(self) -> float:
        """E[x]; ±inf or NaN if the tails are too heavy."""
        return np.float64(sum(self._centre))

    @quietly
    def std(self) -> float:
        """The standard deviation, even if its square underflows."""
        if not self._variance < _MIN_TAIL:
            return np.sqrt(self._variance)
        scale = float(self.isf(0.25) - self.ppf(0.25)) or 1.0
        return scale * np.sqrt(self._moment(2, *self._centre, scale))

    @quietly
    def expect(
        self,
        func: "QuantityLike | None" = None,
        lb: float | None = None,
        ub: float | None = None,
        conditional: bool = False,
    ) -> float:
        """E[func(x)] over lb ≤ x ≤ ub.

        Parameters
        ----------
        func : str, sympy.Expr or callable, optional
            A formula, or a function of an array or of one number; by default, x itself. Values may
            be complex. Nothing in a formula is missed. A function can only be sampled: its windows
            and peaks are found if they hold 1e-4 of the mass.
        lb, ub : float, optional
            The bounds; by default, those of the support.
        conditional : bool
            Whether to divide by the probability of lying within the bounds.

        Returns
        -------
        float or complex
            ±inf or NaN if the integral diverges.

        Raises
        ------
        ConvergenceError
            If the integral can neither be confirmed to 1e-9 of E|func| nor shown to diverge.
        """
        lower, upper = read_limits(*(end if end is None else self._read(end) for end in (lb, ub)))
        return expectation(
            np.asarray if func is None else func,
            lambda part: np.float64(self._expect(part, lower, upper, conditional)),
        )

    def _read(self, x: Any) -> Any:
        """Values of the variable. A subclass may move them onto the points that they stand for."""
        return x

    def _draw(self, uniform: Floats) -> Floats:
        return self._quantile(uniform, BELOW)

    def _pdf(self, x: Floats) -> Floats:
        logs = self._logpdf(x)
        return np.exp(logs, out=logs)

    def _log_tail(self, x: Floats, side: int) -> Floats:
        tail = self._tail(x, side)
        logs = np.log(tail)
        if (large := tail > 0.5).any():
            logs[large] = np.log1p(-self._tail(x[large], 1 - side))
        if (far := tail < _MIN_TAIL).any():
            logs[far] = self._log_far_tail(x[far], side)
        return logs

    @quietly
    def _raw_moment(self, order: int) -> float:
        return np.float64(self._moment(order, 0.0, 0.0, 1.0) if order else 1)

    @quietly
    def _central_moment(self, order: int) -> float:
        if order == 2:
            return np.float64(self._variance)
        finite = math.isfinite(self.mean())
        return np.float64(self._moment(order, *self._centre, 1.0) if finite else math.nan)

    @quietly
    def _standardized_moment(self, order: int) -> float:
        # Scaling inside the integral keeps a high power from overflowing.
        if not 0 < (deviation := self.std()) < math.inf:
            return np.float64(math.nan)
        return np.float64(self._moment(order, *self._centre, deviation))

    @functools.cached_property
    def _centre(self) -> tuple[float, float]:
        """The mean in two parts: the median, and the mean's distance from it."""
        median = float(self.median())
        return median, self._moment(1, median, 0.0, 1.0)

    @functools.cached_property
    def _variance(self) -> float:
        median, shift = self._centre
        return self._moment(2, median, shift, 1.0) if math.isfinite(shift) else abs(shift)

    def _drawings(self) -> Drawings:
        from symme.plotting import comparisons

        return {
            "cdf": functools.partial(comparisons.draw_cdf, self),
            "qq": functools.partial(comparisons.draw_qq, self),
        }

    def _legend_name(self) -> str:
        return "density"


@quietly
def _elementwise(function: Callable[..., Floats], values: ArrayLike, *sides: int) -> float | Floats:
    """Apply a function of a flat array, and give the result the shape of the values."""
    array = read_floats(values)
    # A read-only array would make numba compile everything a second time.
    flat = array.ravel() if array.flags.writeable else array.flatten()
    return function(flat, *sides).reshape(array.shape)[()]
