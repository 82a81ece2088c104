"""Many densities of one variable, with methods that run over the rows."""

import abc
import math
import operator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from symme._core.numbers import Floats, Mask, quietly
from symme.batch.outcomes import Outcomes
from symme.distributions.methods import Univariate
from symme.errors import InputError
from symme.problem.arguments import as_array, read_draws, read_floats
from symme.problem.quantity import Quantity, QuantityLike, expectation, read_limits

Row = TypeVar("Row", bound=Univariate[float])

_LEAST_DRAW = 2.0**-54
"""A generator can return 0, whose quantile may be infinite. This is half of its least step."""


@dataclass(frozen=True, eq=False, repr=False)
class Batch(Outcomes[Row], Univariate[Floats]):
    """The result of `solve_many`. `batch[i]` is row i's density, or raises that row's error.

    It has the methods of a density, and the last axis of each result runs over the rows. An
    argument broadcasts against the rows as a SciPy distribution's does against its parameters: a
    number or one value for each row gives shape (n,), and shape (m, 1) gives (m, n). Rows that
    failed give NaN.

    Attributes
    ----------
    ok : ndarray of bool
        Whether each row was solved.
    status : ndarray of str
        For each row: ok, bad input, infeasible, no maximum, imprecise or not converged.
    reasons : mapping
        The message of each row that failed, by its number.
    multipliers : ndarray
        λ0 … λk. Here and in `jacobian`, the first axis runs over the rows.
    negative : ndarray of bool
        Whether each row goes below zero, as only an approximation can. Such a row has NaN for its
        quantiles, draws and entropy.

    Examples
    --------
    >>> import symme
    >>> many = symme.solve_many([[1, 0.5], [1, 0.3], [1, 2.0]], (0, 1))
    >>> many.mean()
    array([0.5, 0.3, nan])
    >>> many.cdf([[0.25], [0.75]]).shape
    (2, 3)
    """

    @abc.abstractmethod
    def support(self) -> tuple[Floats, Floats]:
        """Each row's lower bound, and each row's upper bound."""

    def pdf(self, x: ArrayLike) -> Floats:
        """Each row's density; on points, its probability."""
        return self._over_rows("pdf", x, self.ok)

    def logpdf(self, x: ArrayLike) -> Floats:
        """The logarithm of each row's density."""
        return self._over_rows("logpdf", x, self.ok)

    def cdf(self, x: ArrayLike) -> Floats:
        """P(X ≤ x) for each row."""
        return self._over_rows("cdf", x, self.ok)

    def sf(self, x: ArrayLike) -> Floats:
        """P(X > x) for each row."""
        return self._over_rows("sf", x, self.ok)

    def logcdf(self, x: ArrayLike) -> Floats:
        """log P(X ≤ x) for each row."""
        return self._over_rows("logcdf", x, self.ok)

    def logsf(self, x: ArrayLike) -> Floats:
        """log P(X > x) for each row."""
        return self._over_rows("logsf", x, self.ok)

    def ppf(self, q: ArrayLike) -> Floats:
        """Each row's quantile: the inverse of `cdf`."""
        return self._over_rows("ppf", q, self._is_density)

    def isf(self, q: ArrayLike) -> Floats:
        """The inverse of `sf` for each row."""
        return self._over_rows("isf", q, self._is_density)

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> Floats:
        """Independent draws: one from each of the n rows, or m from each for a size of (m, n)."""
        return self.ppf(uniform_draws(size, random_state, len(self)))

    @quietly
    def expect(
        self,
        func: "QuantityLike | None" = None,
        lb: float | None = None,
        ub: float | None = None,
        conditional: bool = False,
    ) -> Floats:
        """E[func(x)] over lb ≤ x ≤ ub, for each row. The bounds are the same for every row."""
        limits = read_limits(lb, ub)

        def mean_of(part: Quantity) -> Floats:
            means = self._quick_mean(part, limits)
            if conditional:
                means /= self._quick_mean(None, limits)
                means[~np.isfinite(means)] = np.nan
            return self._or_singly(
                means, lambda one: one.expect(part.argument, lb, ub, conditional)
            )

        return expectation(np.asarray if func is None else func, mean_of)

    @quietly
    def entropy(self) -> Floats:
        """Each row's entropy, in nats."""
        single = operator.methodcaller("entropy")
        return self._or_singly(self._quick_entropy(), single, self._is_density)

    def _raw_moment(self, order: int) -> Floats:
        return self._moments(order, "raw")

    def _central_moment(self, order: int) -> Floats:
        return self._moments(order, "central")

    def _standardized_moment(self, order: int) -> Floats:
        return self._moments(order, "standardized")

    @quietly
    def _moments(self, order: int, kind: str) -> Floats:
        single = operator.methodcaller("moment", order, kind)
        return self._or_singly(self._quick_moment(order, kind), single)

    def _quick_mean(self, quantity: Quantity | None, limits: tuple[float, float]) -> Floats:
        """Over these limits. With no quantity, the probability."""
        return self._unknown()

    def _quick_moment(self, order: int, kind: str) -> Floats:
        return self._unknown()

    def _quick_entropy(self) -> Floats:
        return self._unknown()

    def _quick_values(self, method: str, values: Floats) -> Mask:
        """Overwrite each row's arguments with the method's results. Returns the rows done."""
        return np.zeros(len(self), dtype=bool)

    @property
    def _is_density(self) -> Mask:
        return self.ok & ~self.negative

    @quietly
    def _over_rows(self, method: str, given: ArrayLike, valid: Mask) -> Floats:
        """Evaluate in bulk, then call the named method of each valid row that is still left."""
        array = read_floats(given)
        shape = result_shape(array.shape, len(self))

        def by_row(whole: Floats) -> Floats:
            return np.broadcast_to(whole, shape).reshape(math.prod(shape[:-1]), len(self)).T

        values = by_row(array).copy()
        done = self._quick_values(method, values)
        values[~valid] = np.nan
        if len(left := np.flatnonzero(valid & ~done)):
            # A discrete row needs to know if its arguments were short floats.
            arguments = by_row(as_array(given))
            for i in left.tolist():
                values[i] = getattr(self[i], method)(arguments[i])
        return values.T.reshape(shape)


def result_shape(given: tuple[int, ...], count: int) -> tuple[int, ...]:
    """The shape of a method's result on `count` rows, for an argument of the given shape."""
    if given and given[-1] not in (1, count):
        raise InputError(
            f"The last axis must have one value, or one for each of the {count} rows, but the shape"
            f" is {given}. For the same values on every row, pass x[:, None]."
        )
    return (*given[:-1], count)


def uniform_draws(size: int | tuple[int, ...] | None, random_state: Any, count: int) -> Floats:
    """The probabilities whose quantiles are the draws of `rvs` on `count` rows."""
    shape, generator = read_draws(size, random_state)
    if shape and shape[-1] not in (1, count):
        raise InputError(
            f"The last axis of size runs over the {count} rows, but size is {size}. For m draws"
            f" from each row, pass size=(m, {count})."
        )
    return np.maximum(generator.random((*shape[:-1], count)), _LEAST_DRAW)
