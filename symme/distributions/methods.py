"""The methods that every distribution has, and those of them that follow from the others.

The names and arguments are those of SciPy's frozen distributions. `Value` is what a summary such as
the mean is: a float, a number of mpmath, or an array with an entry for each row of a batch.
"""

import abc
from collections.abc import Callable
from typing import Any, Generic, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from symme._core.numbers import Floats, quietly
from symme.errors import InputError
from symme.problem.arguments import read_choice, read_confidence, read_floats
from symme.problem.quantity import QuantityLike

Value = TypeVar("Value")

Size: TypeAlias = int | tuple[int, ...]
Seed: TypeAlias = (
    "int | np.random.Generator | np.random.RandomState | np.random.SeedSequence | None"
)

_MAX_MOMENT = 2**31
"""The order of a moment must fit a machine integer."""


class Univariate(abc.ABC, Generic[Value]):
    """A distribution of one variable."""

    __slots__ = ()

    @abc.abstractmethod
    def support(self) -> tuple[Any, Any]:
        """The least and the greatest value."""

    @abc.abstractmethod
    def pdf(self, x: ArrayLike) -> Any:
        """The density, normalised to a mass of 1."""

    @abc.abstractmethod
    def logpdf(self, x: ArrayLike) -> Any:
        """The logarithm of the density."""

    @abc.abstractmethod
    def cdf(self, x: ArrayLike) -> Any:
        """P(X ≤ x)"""

    @abc.abstractmethod
    def sf(self, x: ArrayLike) -> Any:
        """P(X > x)"""

    @abc.abstractmethod
    def ppf(self, q: ArrayLike) -> Any:
        """The quantile: the inverse of `cdf`."""

    @abc.abstractmethod
    def isf(self, q: ArrayLike) -> Any:
        """The inverse of `sf`."""

    @abc.abstractmethod
    def rvs(self, size: Size | None = None, random_state: Seed = None) -> Any:
        """Random draws."""

    @abc.abstractmethod
    def expect(
        self,
        func: "QuantityLike | None" = None,
        lb: float | None = None,
        ub: float | None = None,
        conditional: bool = False,
    ) -> Value:
        """E[func(x)] over lb ≤ x ≤ ub."""

    @abc.abstractmethod
    def entropy(self) -> Value:
        """Shannon's entropy, in nats."""

    @abc.abstractmethod
    def _raw_moment(self, order: int) -> Value: ...

    @abc.abstractmethod
    def _central_moment(self, order: int) -> Value: ...

    def logcdf(self, x: ArrayLike) -> Any:
        """log P(X ≤ x)"""
        return self._log(self.cdf(x))

    def logsf(self, x: ArrayLike) -> Any:
        """log P(X > x)"""
        return self._log(self.sf(x))

    def median(self) -> Value:
        """The quantile at 1/2."""
        return self.ppf(0.5)

    def interval(self, confidence: ArrayLike) -> tuple[Any, Any]:
        """The interval that holds this probability and leaves equal tails.

        Parameters
        ----------
        confidence : float or array_like
            From 0 to 1.

        Returns
        -------
        lower, upper
            The ends, each shaped as `ppf` shapes its result.
        """
        tail = (1 - self._confidence(confidence)) / 2
        return self.ppf(tail), self.isf(tail)

    def mean(self) -> Value:
        """E[x]; ±inf or NaN if the tails are too heavy."""
        return self._raw_moment(1)

    def var(self) -> Value:
        """The variance; inf or NaN if the tails are too heavy."""
        return self._central_moment(2)

    @quietly
    def std(self) -> Value:
        """The standard deviation."""
        variance: Any = self.var()
        return variance**0.5

    def moment(self, order: int, kind: Literal["raw", "central", "standardized"] = "raw") -> Value:
        """E[x**order], or the central or standardized moment.

        Parameters
        ----------
        order : int
            From 0 up.
        kind : {"raw", "central", "standardized"}
            Whether to take powers of x, of x - mean, or of (x - mean) / std.

        Returns
        -------
        moment : float
            ±inf or NaN if it diverges.
        """
        number = read_floats(order)
        if number.ndim or not (0 <= number < _MAX_MOMENT and number % 1 == 0):
            raise InputError(f"The order must be a whole number from 0 up, not {order!r:.60}.")
        kinds = {
            "raw": self._raw_moment,
            "central": self._central_moment,
            "standardized": self._standardized_moment,
        }
        read_choice("kind", kind, kinds)
        return kinds[kind](int(number)) if number else self._raw_moment(0)

    def stats(self, moments: str = "mv") -> Any:
        """The mean, variance, skewness and excess kurtosis, or some of them.

        Parameters
        ----------
        moments : str
            The letters of those wanted: m, v, s and k.

        Returns
        -------
        values
            One value for one letter; otherwise a tuple, in the order m, v, s, k.
        """
        if not isinstance(moments, str) or set(moments) - set("mvsk"):
            raise InputError(f"moments is made of the letters m, v, s and k, not {moments!r:.60}.")
        standardized: Callable[[int], Any] = self._standardized_moment
        measures = {
            "m": self.mean,
            "v": self.var,
            "s": lambda: standardized(3),
            "k": lambda: standardized(4) - 3,
        }
        values = tuple(measure() for letter, measure in measures.items() if letter in moments)
        return values[0] if len(values) == 1 else values

    def _standardized_moment(self, order: int) -> Value:
        deviation: Any = self.std()
        return self._central_moment(order) / deviation**order

    def _confidence(self, confidence: ArrayLike) -> Any:
        """The argument of `interval`, checked, in this distribution's kind of number."""
        is_plain = type(confidence) is float and 0 <= confidence <= 1
        return confidence if is_plain else read_confidence(confidence)

    def _log(self, values: Any) -> Any:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(values)


class Multivariate(abc.ABC):
    """A distribution of several variables. A point is the last axis of an array."""

    __slots__ = ()

    @abc.abstractmethod
    def logpdf(self, x: ArrayLike) -> Any:
        """The logarithm of the density at points of shape (..., dimension)."""

    @abc.abstractmethod
    def rvs(self, size: Size | None = None, random_state: Seed = None) -> Floats:
        """Independent draws, of shape (*size, dimension)."""

    @abc.abstractmethod
    def mean(self) -> Any:
        """The mean of each variable."""

    @abc.abstractmethod
    def cov(self) -> Any:
        """The covariance matrix."""

    @quietly
    def pdf(self, x: ArrayLike) -> Any:
        """The density at points of shape (..., dimension)."""
        return np.exp(self.logpdf(x))

    def var(self) -> Any:
        """The variance of each variable."""
        return np.diag(self.cov()).copy()

    def std(self) -> Any:
        """The standard deviation of each variable."""
        return self.var() ** 0.5
