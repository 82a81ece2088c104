"""Many densities at once, with methods that run over the rows."""

import abc
import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike

from symme._core.numbers import Floats, Integers, Mask
from symme._core.threads import map_in_threads
from symme.batch.rows import sum_series
from symme.batch.statuses import NAMES, OK
from symme.distributions.base import ABOVE, BELOW, read_function
from symme.errors import InputError, SymmeError
from symme.problem.arguments import read_confidence, read_count, read_floats
from symme.quadrature.rules import gauss
from symme.results import Savable

BLOCK = 2048
_RULES = (48, 64, 144, 224, 352, 544)
Integrand = Callable[[Floats, Floats, Integers], Floats]
"""What to take the mean of, from nodes on [0, 1], some rows' series there, and their numbers."""


@dataclass(frozen=True, eq=False, repr=False)
class Batch(Savable, abc.ABC):
    """The result of `solve_many`. `batch[i]` is row i's density, or raises that row's error.

    An argument broadcasts against the rows as a SciPy distribution's does against its parameters:
    a number or one value for each row gives shape (n,), and shape (m, 1) gives (m, n). Rows that
    failed give NaN.
    """

    rows: Floats
    ends: Floats
    series: Floats
    tuned: Mask
    """The rows that `series` describes."""
    others: dict[int, Any]
    """The result of every other row that was solved."""
    codes: Integers
    """Each row's status. A failure keeps no more than this; its error is made when asked for."""
    threads: int | None

    @staticmethod
    def joined(parts: Sequence["Batch"]) -> "Batch":
        """The rows of several batches of one kind, in order."""
        starts = np.cumsum([0, *map(len, parts)]).tolist()
        others = {
            s + i: v for s, p in zip(starts, parts, strict=False) for i, v in p.others.items()
        }
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("rows", "ends", "series", "tuned", "codes")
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
    def status(self) -> Any:
        """For each row: ok, bad input, infeasible, no maximum, imprecise or not converged."""
        return np.array(NAMES, dtype=object)[self.codes]

    @property
    def negative(self) -> Mask:
        """Whether each row goes below zero, as only an approximation can."""
        return np.zeros(len(self), dtype=bool)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Any:
        i = range(len(self))[operator.index(index)]
        return self.others[i] if i in self.others else self._single(i)

    def __iter__(self) -> Iterator[Any]:
        """Each row's density; None for a row that failed."""
        return (self[i] if ok else None for i, ok in enumerate(self.ok))

    def __repr__(self) -> str:
        order = self.rows.shape[1] - 1
        return f"<Batch of {len(self):,} rows of order {order}: {len(self.reasons):,} failed>"

    def support(self) -> tuple[Floats, Floats]:
        return self.ends[:, 0].copy(), self.ends[:, 1].copy()

    def pdf(self, x: ArrayLike) -> Floats:
        return self._over_rows("pdf", x, self._pdf)

    def cdf(self, x: ArrayLike) -> Floats:
        return self._over_rows("cdf", x, functools.partial(self._distribute, BELOW, False))

    def sf(self, x: ArrayLike) -> Floats:
        return self._over_rows("sf", x, functools.partial(self._distribute, ABOVE, False))

    def ppf(self, q: ArrayLike) -> Floats:
        return self._over_rows("ppf", q, functools.partial(self._distribute, BELOW, True))

    def isf(self, q: ArrayLike) -> Floats:
        return self._over_rows("isf", q, functools.partial(self._distribute, ABOVE, True))

    def median(self) -> Floats:
        return self.ppf(0.5)

    def interval(self, confidence: ArrayLike) -> tuple[Floats, Floats]:
        tail = (1 - read_confidence(confidence)) / 2
        return self.ppf(tail), self.isf(tail)

    def expect(self, func: Callable[[Any], Any]) -> Floats:
        """E[func(x)] for each row. `func` acts on each entry of an array."""
        function = read_function(func)

        def integrand(nodes: Floats, _: Floats, rows: Integers) -> Floats:
            x = self._placed(nodes, rows)
            return function(x.ravel()).reshape(x.shape)

        # A user's function may have a feature that the coarse rules would both step over.
        return self._or_singly(self._means(integrand, _RULES[-3:]), lambda one: one.expect(func))

    def moment(self, order: int) -> Floats:
        power = read_count(order, "The order", 0, 1000)
        means = self._means(lambda nodes, _, rows: self._placed(nodes, rows) ** power)
        return self._or_singly(means, lambda one: one.moment(power))

    def mean(self) -> Floats:
        return self.moment(1)

    def var(self) -> Floats:
        centres = self._means(lambda nodes, *_: nodes)
        spreads = self._means(lambda nodes, _, rows: (nodes - centres[rows, None]) ** 2)
        return self._or_singly(spreads * self._widths**2, lambda one: one.var())

    @abc.abstractmethod
    def entropy(self) -> Floats: ...

    def std(self) -> Floats:
        return np.sqrt(self.var())

    @abc.abstractmethod
    def _single(self, i: int) -> Any: ...

    @abc.abstractmethod
    def _heights(self, sums: Floats) -> Floats:
        """The pdf on [0, 1], from the values of the rows' series."""

    @abc.abstractmethod
    def _distribute(
        self, side: int, invert: bool, block: slice, values: Floats, done: Mask
    ) -> None: ...

    @property
    def _terms(self) -> Floats:
        return self.series

    @property
    def _widths(self) -> Floats:
        """NaN for the rows that `series` does not describe."""
        return np.diff(np.where(self.tuned[:, None], self.ends, np.nan))[:, 0]

    def _placed(self, nodes: Floats, rows: Integers) -> Floats:
        return self.ends[rows, :1] + np.diff(self.ends[rows]) * nodes

    def _pdf(self, block: slice, values: Floats, done: Mask) -> None:
        outside = (values < self.ends[block, :1]) | (values > self.ends[block, 1:])
        sum_series(np.ascontiguousarray(self._terms[block]), self.ends[block], values)
        values[:] = np.where(outside, 0.0, self._heights(values) / np.diff(self.ends[block]))

    def _over_rows(self, name: str, given: ArrayLike, fill: Callable[..., None]) -> Floats:
        """`fill` overwrites a block of values, and unsets the rows that it leaves to `name`."""
        array = read_floats(given)
        shape = result_shape(array.shape, len(self))
        by_row = np.broadcast_to(array, shape).reshape(int(np.prod(shape[:-1])), len(self)).T
        values, done = by_row.copy(), self.tuned.copy()

        def work(block: slice) -> None:
            with np.errstate(all="ignore"):
                fill(block, values[block], done[block])

        map_in_threads(work, blocks(len(self)), self.threads)
        valid = self.ok & ~self.negative if name in ("ppf", "isf") else self.ok
        values[~valid] = np.nan
        for i in np.flatnonzero(valid & ~done).tolist():
            values[i] = getattr(self[i], name)(by_row[i])
        return values.T.reshape(shape)

    def _means(self, integrand: Integrand, sizes: Sequence[int] = _RULES) -> Floats:
        """By Gauss rules on the support; NaN for a row on which no two in a row agree."""
        values = np.full(len(self), np.nan)

        def work(block: slice) -> None:
            rows = block.start + np.flatnonzero(self.tuned[block])
            last = np.full(len(rows), np.nan)
            for nodes, weights in map(gauss, sizes):
                if not len(rows):
                    break
                sums = self._terms[rows] @ _polynomials(len(nodes), self._terms.shape[1])
                with np.errstate(all="ignore"):
                    heights = self._heights(sums)
                    terms = integrand(nodes, sums, rows) * heights
                    found = terms @ weights
                    agrees = abs(found - last) < 1e-12 * (abs(terms) @ weights)
                agrees &= abs(heights @ weights - 1) < 1e-9
                values[rows[agrees]] = found[agrees]
                rows, last = rows[~agrees], found[~agrees]

        map_in_threads(work, blocks(len(self), BLOCK // 4), self.threads)
        return values

    def _or_singly(self, values: Floats, single: Callable[[Any], float]) -> Floats:
        """Fill in, one at a time, the solved rows that are still NaN."""
        for i in np.flatnonzero(np.isnan(values) & self.ok).tolist():
            values[i] = single(self[i])
        return values


@dataclass(frozen=True, eq=False)
class Reasons(Mapping[int, str]):
    """Why rows failed. Each message is worked out when it is read."""

    batch: Batch

    def __getitem__(self, row: int) -> str:
        if row in self:
            try:
                self.batch[row]
            except SymmeError as error:
                return str(error)
        raise KeyError(row)

    def __contains__(self, row: Any) -> bool:
        known = isinstance(row, int | np.integer) and 0 <= row < len(self.batch)
        return bool(known and self.batch.codes[row] != OK)

    def __iter__(self) -> Iterator[int]:
        return iter(np.flatnonzero(~self.batch.ok).tolist())

    def __len__(self) -> int:
        return int(np.count_nonzero(~self.batch.ok))

    def __repr__(self) -> str:
        shown = [f"{row}: {self[row]!r}" for row in itertools.islice(self, 5)]
        return "{" + ", ".join(shown + ["…"] * (len(self) > 5)) + "}"


def result_shape(given: tuple[int, ...], count: int) -> tuple[int, ...]:
    """The shape of a method's result on `count` rows, for an argument of the given shape."""
    if given and given[-1] not in (1, count):
        raise InputError(
            f"The last axis must have one value, or one for each of the {count} rows, but the shape"
            f" is {given}. For the same values on every row, pass x[:, None]."
        )
    return (*given[:-1], count)


@functools.cache
def _polynomials(size: int, count: int) -> Floats:
    return np.array(chebyshev.chebvander(2 * gauss(size)[0] - 1, count - 1).T, np.float64)


def blocks(count: int, size: int = BLOCK) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
