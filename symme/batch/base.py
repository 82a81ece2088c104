"""Many densities at once, with methods that run over the rows."""

import abc
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from symme._core.clenshaw import chebyshev_rows
from symme._core.numbers import Floats, Integers, Mask
from symme._core.threads import map_in_threads
from symme.batch.rows import sum_series
from symme.batch.statuses import NAMES, OK
from symme.distributions.base import ABOVE, BELOW
from symme.distributions.methods import Univariate
from symme.errors import InputError, SymmeError
from symme.problem.arguments import read_draws, read_floats
from symme.problem.quantity import QuantityLike, read_limits
from symme.quadrature.rules import gauss
from symme.results import Savable
from symme.solvers.chebyshev_kernel import SIZES

Row = TypeVar("Row", bound=Univariate[float])

Integrand = Callable[[Floats, Floats, Integers], Floats]
"""What to take the mean of, given nodes on [0, 1], some rows' series there, and their numbers."""

Evaluator = Callable[[slice, Floats, Mask], None]
"""Overwrites the arguments of a block of rows with their results, and unmarks any row it cannot."""

_BLOCK, _QUADRATURE_BLOCK = 2048, 512
"""The rows in one task for a thread. Quadrature holds a value for each node too, so takes fewer."""

_SMOOTH_SIZES = SIZES[1:]
"""The Gauss rules for a mean of powers. The smallest of all is too seldom enough to be tried."""

_FINEST_SIZES = SIZES[-3:]
"""Those for a user's function, which may have a feature that two coarse rules would both miss."""

_AGREEMENT = 1e-12
"""Two rules confirm a mean if they differ by less than this share of E|g|."""

_MASS_TOLERANCE = 1e-9
"""A rule whose mass is further than this from 1 has missed part of the density."""

_UNDERFLOWING_TAIL = 1e-300
_LEAST_DRAW = 2.0**-54
"""A generator can return 0, whose quantile may be infinite. This is half of its least step."""

_SHOWN_REASONS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Batch(Savable, Univariate[Floats], Generic[Row]):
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

    rows: Floats
    ends: Floats
    """Each row's lower and upper bound."""
    series: Floats
    """What the compiled route found for each row. A subclass says what that is."""
    has_series: Mask
    """The rows that `series` describes."""
    others: dict[int, Row]
    """The result of every other row that was solved."""
    codes: Integers
    """Each row's status. A failure keeps no more than this; its error is made when asked for."""
    threads: int | None

    @staticmethod
    def joined(parts: Sequence["Batch[Row]"]) -> "Batch[Row]":
        """The rows of several batches of one kind, in order."""
        others, start = {}, 0
        for part in parts:
            others.update({start + i: result for i, result in part.others.items()})
            start += len(part)
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("rows", "ends", "series", "has_series", "codes")
        }
        return replace(parts[0], others=others, threads=None, **arrays)

    @property
    def ok(self) -> Mask:
        """Whether each row was solved."""
        return self.codes == OK

    @property
    def reasons(self) -> Mapping[int, str]:
        """The message of each row that failed, by its number."""
        return Reasons(self)

    @property
    def status(self) -> NDArray[np.object_]:
        """For each row: ok, bad input, infeasible, no maximum, imprecise or not converged."""
        return np.array(NAMES, dtype=object)[self.codes]

    @property
    def negative(self) -> Mask:
        """Whether each row goes below zero, as only an approximation can."""
        return np.zeros(len(self), dtype=bool)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Row:
        i = range(len(self))[operator.index(index)]
        return self.others[i] if i in self.others else self._single(i)

    def __iter__(self) -> Iterator[Row | None]:
        """Each row's density; None for a row that failed."""
        return (self[i] if ok else None for i, ok in enumerate(self.ok))

    def __repr__(self) -> str:
        order = self.rows.shape[1] - 1
        return f"<Batch of {len(self):,} rows of order {order}: {len(self.reasons):,} failed>"

    def support(self) -> tuple[Floats, Floats]:
        """Each row's lower bound, and each row's upper bound."""
        return self.ends[:, 0].copy(), self.ends[:, 1].copy()

    def pdf(self, x: ArrayLike) -> Floats:
        """Each row's density."""
        return self._over_rows("pdf", x, self._pdf, self.ok)

    def logpdf(self, x: ArrayLike) -> Floats:
        """The logarithm of each row's density."""
        return self._over_rows("logpdf", x, self._logpdf, self.ok)

    def cdf(self, x: ArrayLike) -> Floats:
        """P(X ≤ x) for each row."""
        return self._over_rows("cdf", x, functools.partial(self._tails, BELOW), self.ok)

    def sf(self, x: ArrayLike) -> Floats:
        """P(X > x) for each row."""
        return self._over_rows("sf", x, functools.partial(self._tails, ABOVE), self.ok)

    def logcdf(self, x: ArrayLike) -> Floats:
        """log P(X ≤ x) for each row."""
        return self._over_rows("logcdf", x, functools.partial(self._log_tails, BELOW), self.ok)

    def logsf(self, x: ArrayLike) -> Floats:
        """log P(X > x) for each row."""
        return self._over_rows("logsf", x, functools.partial(self._log_tails, ABOVE), self.ok)

    def ppf(self, q: ArrayLike) -> Floats:
        """Each row's quantile: the inverse of `cdf`."""
        evaluate = functools.partial(self._quantiles, BELOW)
        return self._over_rows("ppf", q, evaluate, self._is_density)

    def isf(self, q: ArrayLike) -> Floats:
        """The inverse of `sf` for each row."""
        evaluate = functools.partial(self._quantiles, ABOVE)
        return self._over_rows("isf", q, evaluate, self._is_density)

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> Floats:
        """Independent draws: one from each of the n rows, or m from each for a size of (m, n)."""
        return self.ppf(uniform_draws(size, random_state, len(self)))

    def expect(
        self,
        func: "QuantityLike | None" = None,
        lb: float | None = None,
        ub: float | None = None,
        conditional: bool = False,
    ) -> Floats:
        """E[func(x)] over lb ≤ x ≤ ub, for each row.

        `func` acts on each entry of an array. The bounds are the same for every row, and a row
        whose support they cut is integrated on its own, which is far slower.
        """
        read_limits(lb, ub)
        means = np.full(len(self), np.nan)
        return self._or_singly(means, lambda one: one.expect(func, lb, ub, conditional))

    def entropy(self) -> Floats:
        """Each row's differential entropy, in nats."""
        is_density = self._is_density
        on_unit = self._means(lambda _, sums, __: -self._log_heights(sums), among=is_density)
        entropies = on_unit + np.log(self._widths)
        return self._or_singly(entropies, lambda one: one.entropy(), is_density)

    def _raw_moment(self, order: int) -> Floats:
        means = self._means(lambda nodes, _, rows: self._from_unit(nodes, rows) ** order)
        return self._or_singly(means, lambda one: one.moment(order))

    def _central_moment(self, order: int) -> Floats:
        centres = self._means(lambda nodes, *_: nodes)
        means = self._means(lambda nodes, _, rows: (nodes - centres[rows, None]) ** order)
        with np.errstate(over="ignore", invalid="ignore"):
            means *= self._widths**order
        return self._or_singly(means, lambda one: one.moment(order, "central"))

    def _standardized_moment(self, order: int) -> Floats:
        centres = self._means(lambda nodes, *_: nodes)
        variances = self._means(lambda nodes, _, rows: (nodes - centres[rows, None]) ** 2)

        def integrand(nodes: Floats, _: Floats, rows: Integers) -> Floats:
            return ((nodes - centres[rows, None]) / np.sqrt(variances[rows, None])) ** order

        means = self._means(integrand)
        return self._or_singly(means, lambda one: one.moment(order, "standardized"))

    @abc.abstractmethod
    def _single(self, i: int) -> Row:
        """Row i on its own, or its error."""

    @property
    @abc.abstractmethod
    def _coefficients(self) -> Floats:
        """Each row's Chebyshev series on its support."""

    @abc.abstractmethod
    def _heights(self, sums: Floats) -> Floats:
        """The pdf of u on [0, 1], from the values of the rows' series."""

    @abc.abstractmethod
    def _log_heights(self, sums: Floats) -> Floats:
        """The logarithm of `_heights`."""

    @abc.abstractmethod
    def _tails(self, side: int, block: slice, values: Floats, done: Mask) -> None:
        """The `Evaluator` of the probability on one side of x."""

    @abc.abstractmethod
    def _quantiles(self, side: int, block: slice, values: Floats, done: Mask) -> None:
        """The `Evaluator` of the x that has a given probability on one side."""

    @property
    def _is_density(self) -> Mask:
        return self.ok & ~self.negative

    @property
    def _widths(self) -> Floats:
        """The width of each support; NaN for the rows that `series` does not describe."""
        return np.diff(np.where(self.has_series[:, None], self.ends, np.nan))[:, 0]

    def _from_unit(self, nodes: Floats, rows: Integers) -> Floats:
        """Nodes of [0, 1], mapped onto the support of each of these rows."""
        return self.ends[rows, :1] + np.diff(self.ends[rows]) * nodes

    def _pdf(self, block: slice, values: Floats, done: Mask) -> None:
        outside = self._sum_series(block, values)
        values[:] = np.where(outside, 0.0, self._heights(values) / np.diff(self.ends[block]))

    def _logpdf(self, block: slice, values: Floats, done: Mask) -> None:
        outside = self._sum_series(block, values)
        logs = self._log_heights(values) - np.log(np.diff(self.ends[block]))
        values[:] = np.where(outside, -np.inf, logs)

    def _sum_series(self, block: slice, x: Floats) -> Mask:
        """Overwrite x with the rows' series there. Returns where it was outside the support."""
        outside = (x < self.ends[block, :1]) | (x > self.ends[block, 1:])
        sum_series(np.ascontiguousarray(self._coefficients[block]), self.ends[block], x)
        return outside

    def _log_tails(self, side: int, block: slice, values: Floats, done: Mask) -> None:
        inside = (self.ends[block, :1] < values) & (values < self.ends[block, 1:])
        opposite = values.copy()
        self._tails(side, block, values, done)
        self._tails(1 - side, block, opposite, done)
        done &= ~(inside & (abs(values) < _UNDERFLOWING_TAIL)).any(axis=1)
        values[:] = np.where(values > 0.5, np.log1p(-opposite), np.log(values))

    def _over_rows(self, method: str, given: ArrayLike, evaluate: Evaluator, valid: Mask) -> Floats:
        """Evaluate in blocks, then call the named method of each valid row that is still left."""
        array = read_floats(given)
        shape = result_shape(array.shape, len(self))
        by_row = np.broadcast_to(array, shape).reshape(math.prod(shape[:-1]), len(self)).T
        values, done = by_row.copy(), self.has_series.copy()

        def work(block: slice) -> None:
            with np.errstate(all="ignore"):
                evaluate(block, values[block], done[block])

        map_in_threads(work, blocks(len(self)), self.threads)
        values[~valid] = np.nan
        for i in np.flatnonzero(valid & ~done).tolist():
            values[i] = getattr(self[i], method)(by_row[i])
        return values.T.reshape(shape)

    def _means(
        self, integrand: Integrand, sizes: Sequence[int] = _SMOOTH_SIZES, among: Mask | None = None
    ) -> Floats:
        """Each row's mean by Gauss rules of growing size; NaN unless two in succession agree."""
        values, coefficients = np.full(len(self), np.nan), self._coefficients
        wanted = self.has_series if among is None else self.has_series & among

        def work(block: slice) -> None:
            rows = block.start + np.flatnonzero(wanted[block])
            last = np.full(len(rows), np.nan)
            for nodes, weights in map(gauss, sizes):
                if not len(rows):
                    break
                sums = coefficients[rows] @ _polynomials(len(nodes), coefficients.shape[1] - 1)
                with np.errstate(all="ignore"):
                    heights = self._heights(sums)
                    terms = integrand(nodes, sums, rows) * heights
                    found = terms @ weights
                    agrees = abs(found - last) < _AGREEMENT * (abs(terms) @ weights)
                agrees &= abs(heights @ weights - 1) < _MASS_TOLERANCE
                values[rows[agrees]] = found[agrees]
                rows, last = rows[~agrees], found[~agrees]

        map_in_threads(work, blocks(len(self), _QUADRATURE_BLOCK), self.threads)
        return values

    def _or_singly(
        self, values: Floats, single: Callable[[Row], float], valid: Mask | None = None
    ) -> Floats:
        """Fill in, one at a time, the valid rows (by default, the solved ones) that are NaN."""
        missing = np.isnan(values) & (self.ok if valid is None else valid)
        for i in np.flatnonzero(missing).tolist():
            values[i] = single(self[i])
        return values


@dataclass(frozen=True, eq=False)
class Reasons(Mapping[int, str]):
    """Why rows failed. Each message is worked out when it is read."""

    batch: Batch[Any]

    def __getitem__(self, row: int) -> str:
        if row in self:
            try:
                self.batch[row]
            except SymmeError as error:
                return str(error)
        raise KeyError(row)

    def __contains__(self, row: object) -> bool:
        if not isinstance(row, int | np.integer):
            return False
        return bool(0 <= row < len(self.batch) and self.batch.codes[row] != OK)

    def __iter__(self) -> Iterator[int]:
        return iter(np.flatnonzero(~self.batch.ok).tolist())

    def __len__(self) -> int:
        return int(np.count_nonzero(~self.batch.ok))

    def __repr__(self) -> str:
        shown = [f"{row}: {self[row]!r}" for row in itertools.islice(self, _SHOWN_REASONS)]
        if len(self) > _SHOWN_REASONS:
            shown.append("…")
        return "{" + ", ".join(shown) + "}"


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


def blocks(count: int, size: int = _BLOCK) -> list[slice]:
    """Slices of at most this size that cover `count` rows."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@functools.cache
def _polynomials(size: int, degree: int) -> Floats:
    """T_0 … T_degree at the nodes of the Gauss rule of this size."""
    return chebyshev_rows(2 * gauss(size).nodes - 1, degree)
