"""Many densities at once, with methods that run over the rows."""

import abc
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike

from symme import errors
from symme.approximations.approximating import approximate
from symme.arithmetic import Floats, Mask
from symme.densities.continuous import DEPTHS, TRUSTED
from symme.densities.density import Density
from symme.densities.distribution import ABOVE, BELOW, read_confidence, read_floats
from symme.errors import InputError, SymmeError
from symme.numerics.chebyshev import EXTRAS
from symme.numerics.refinement import SAMPLES
from symme.numerics.rules import gauss
from symme.numerics.solution import Series
from symme.online.rows import distribute_rows, sum_series
from symme.problem.numbers import read_count
from symme.problem.statement import state
from symme.results import Result
from symme.threads import map_in_threads

BLOCK = 2048
STATUSES = {
    errors.InputError: "bad input",
    errors.InfeasibleError: "infeasible",
    errors.NoMaximumError: "no maximum",
    errors.PrecisionError: "imprecise",
    errors.ConvergenceError: "not converged",
}
Integrand = Callable[[Floats, Floats, slice], Floats]
"""From x and the pdf at the nodes of a block of rows, what to take the mean of."""


@dataclass(frozen=True, eq=False, repr=False)
class Batch(Result, abc.ABC):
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
    """For every other row, its result or its error."""
    threads: int | None

    @staticmethod
    def joined(parts: Sequence["Batch"]) -> "Batch":
        """The rows of several batches of one kind, in order."""
        starts = np.cumsum([0, *map(len, parts)]).tolist()
        others = {
            s + i: v for s, p in zip(starts, parts, strict=False) for i, v in p.others.items()
        }
        rows, ends, series, tuned = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("rows", "ends", "series", "tuned")
        )
        return replace(
            parts[0], rows=rows, ends=ends, series=series, tuned=tuned, others=others, threads=None
        )

    @functools.cached_property
    def ok(self) -> Mask:
        """Whether each row was solved."""
        ok = np.ones(len(self), dtype=bool)
        ok[list(self.reasons)] = False
        ok.flags.writeable = False
        return ok

    @functools.cached_property
    def reasons(self) -> dict[int, str]:
        """The message of each row that failed."""
        return {i: str(e) for i, e in self.others.items() if isinstance(e, SymmeError)}

    @property
    def status(self) -> Any:
        """For each row: ok, bad input, infeasible, no maximum, imprecise or not converged."""
        status = np.full(len(self), "ok", dtype=object)
        for i in self.reasons:
            status[i] = next(n for kind, n in STATUSES.items() if isinstance(self.others[i], kind))
        return status

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Any:
        i = range(len(self))[operator.index(index)]
        found = self._single(i) if self.tuned[i] else self.others[i]
        if isinstance(found, SymmeError):
            raise found.with_traceback(None)
        return found

    def __iter__(self) -> Iterator[Any]:
        """Each row's density; None for a row that failed."""
        return (self[i] if self.ok[i] else None for i in range(len(self)))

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

    def expect(self, func: Callable[[Floats], Floats]) -> Floats:
        """E[func(x)] for each row. `func` acts on each entry of an array."""
        return self._means(lambda x, *_: func(x), lambda one: one.expect(func))

    def moment(self, order: int) -> Floats:
        power = read_count(order, "The order", 0, 1000)
        return self._means(lambda x, *_: x**power, lambda one: one.moment(power))

    def mean(self) -> Floats:
        return self.moment(1)

    def var(self) -> Floats:
        mean = self.mean()
        return self._means(lambda x, _, block: (x - mean[block, None]) ** 2, lambda one: one.var())

    def std(self) -> Floats:
        return np.sqrt(self.var())

    @abc.abstractmethod
    def _single(self, i: int) -> Any: ...

    @abc.abstractmethod
    def _heights(self, sums: Floats, block: slice) -> Floats:
        """The pdf, from the values of the rows' series."""

    @abc.abstractmethod
    def _distribute(
        self, side: int, invert: bool, block: slice, values: Floats, done: Mask
    ) -> None: ...

    @property
    def _terms(self) -> Floats:
        return self.series

    def _pdf(self, block: slice, values: Floats, done: Mask) -> None:
        outside = (values < self.ends[block, :1]) | (values > self.ends[block, 1:])
        sum_series(np.ascontiguousarray(self._terms[block]), self.ends[block], values)
        values[:] = np.where(outside, 0.0, self._heights(values, block))

    def _over_rows(self, name: str, given: ArrayLike, fill: Callable[..., None]) -> Floats:
        """`fill` overwrites a block of values, and unsets the rows that it leaves to `name`."""
        array = read_floats(given)
        if array.ndim and array.shape[-1] not in (1, len(self)):
            raise InputError(
                f"The last axis must have one value, or one for each of the {len(self)} rows, but"
                f" the shape is {array.shape}. For the same values on every row, pass x[:, None]."
            )
        shape = (*array.shape[:-1], len(self))
        by_row = np.broadcast_to(array, shape).reshape(int(np.prod(shape[:-1])), len(self)).T
        values, done = by_row.copy(), self.tuned.copy()

        def work(block: slice) -> None:
            with np.errstate(all="ignore"):
                fill(block, values[block], done[block])

        map_in_threads(work, blocks(len(self)), self.threads)
        self._finish(values, done, lambda one, i: getattr(one, name)(by_row[i]))
        return values.T.reshape(shape)

    def _means(self, integrand: Integrand, single: Callable[[Any], float]) -> Floats:
        """By two Gauss rules on the support; a row on which they differ is done on its own."""
        values, done = np.empty(len(self)), np.zeros(len(self), dtype=bool)

        def work(block: slice) -> None:
            lower, width = self.ends[block, :1], np.diff(self.ends[block])
            last = np.full(len(lower), np.nan)
            for nodes, weights in map(gauss, (48, 64, 144, 224, 544)):
                table = chebyshev.chebvander(2 * nodes - 1, self._terms.shape[1] - 1)
                with np.errstate(all="ignore"):
                    heights = self._heights(self._terms[block] @ table.T, block)
                    terms = integrand(lower + width * nodes, heights, block) * heights * width
                    found, whole = terms @ weights, (heights * width) @ weights
                    agrees = abs(found - last) <= 1e-12 * (abs(terms) @ weights)
                agrees &= (abs(whole - 1) < 1e-9) & self.tuned[block]
                values[block][agrees], last = found[agrees], found
                done[block] |= agrees
                if (done[block] == self.tuned[block]).all():
                    break

        map_in_threads(work, blocks(len(self), BLOCK // 4), self.threads)
        self._finish(values, done, lambda one, _: single(one))
        return values

    def _finish(self, values: Floats, done: Mask, single: Callable[[Any, int], Any]) -> None:
        values[~self.ok] = np.nan
        for i in np.flatnonzero(~done & self.ok).tolist():
            values[i] = single(self[i], i)


@dataclass(frozen=True, eq=False, repr=False)
class ExactBatch(Batch):
    """`series` holds the results of the tuned path."""

    def entropy(self) -> Floats:
        return self._means(lambda x, pdf, _: -np.log(pdf + 1e-300), lambda one: one.entropy())

    @property
    def _terms(self) -> Floats:
        return self.series[:, :-EXTRAS]

    def _single(self, i: int) -> Density:
        lower, upper = ends = tuple(self.ends[i].tolist())
        statement = functools.partial(state, self.rows[i].copy(), ends)
        return Density(Series(self.series[i].copy(), lower, upper, statement))

    def _heights(self, sums: Floats, block: slice) -> Floats:
        return np.exp(-sums) * (2 / np.diff(self.ends[block]))

    def _distribute(
        self, side: int, invert: bool, block: slice, values: Floats, done: Mask
    ) -> None:
        given = self.series[block], self.ends[block], done, values
        distribute_rows(*given, side, invert, DEPTHS[0], TRUSTED[0], *SAMPLES)


@dataclass(frozen=True, eq=False, repr=False)
class ApproximateBatch(Batch):
    """`series` holds each approximation on [0, 1]. Quantiles are NaN where it is `negative`."""

    algorithm: int = 1

    @functools.cached_property
    def negative(self) -> Mask:
        """Whether each row's approximation goes below zero."""
        grid = chebyshev.chebvander(
            chebyshev.chebpts2(16 * self.series.shape[1]), self.series.shape[1] - 1
        )
        lows = np.empty(len(self))
        for block in blocks(len(self)):
            values = self.series[block] @ grid.T
            lows[block] = values.min(axis=1) / values.max(axis=1, initial=1.0)
        # Between the points of that grid a series dips by under 1% of its height.
        self._finish(
            lows, self.tuned & ((lows < -1e-9) | (lows > 0.01)), lambda one, _: -one.negative_mass
        )
        return lows < 0

    def _single(self, i: int) -> Any:
        return approximate(self.rows[i].copy(), tuple(self.ends[i].tolist()), self.algorithm)

    def _heights(self, sums: Floats, block: slice) -> Floats:
        return sums / np.diff(self.ends[block])

    def _distribute(
        self, side: int, invert: bool, block: slice, values: Floats, done: Mask
    ) -> None:
        ends = self.ends[block]
        integrals = np.ascontiguousarray(
            chebyshev.chebint(self.series[block], lbnd=2 * side - 1, axis=1)
        )
        integrals *= 0.5 - side
        if not invert:
            sum_series(integrals, ends, values)
            return
        left, step = np.broadcast_to(ends[:, :1], values.shape).copy(), np.diff(ends)
        for _ in range(53):
            step = step / 2
            tails = left + step
            sum_series(integrals, ends, tails)
            left += step * ((tails < values) != bool(side))
        values[:] = np.where((values >= 0) & (values <= 1), left, np.nan)

    def _over_rows(self, name: str, given: ArrayLike, fill: Callable[..., None]) -> Floats:
        if name not in ("ppf", "isf") or not self.negative.any():
            return super()._over_rows(name, given, fill)
        refusal = InputError("The approximation is negative.")
        others = self.others | dict.fromkeys(np.flatnonzero(self.negative).tolist(), refusal)
        return Batch._over_rows(replace(self, others=others), name, given, fill)


def blocks(count: int, size: int = BLOCK) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
