"""A batch whose blocks of rows are solved, and kept, by Dask."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from symme.batch.base import result_shape, uniform_draws
from symme.distributions.methods import Univariate
from symme.problem.quantity import QuantityLike, formula_parts, is_formula, read_limits

if TYPE_CHECKING:
    from dask.array import Array
    from dask.delayed import Delayed


@dataclass(frozen=True, eq=False, repr=False)
class LazyRows:
    """The part of a lazy batch that is the same in any number of variables."""

    parts: tuple["Delayed", ...]
    """The batch of each block."""
    lengths: tuple[int, ...]
    size: int
    """The number of constraints besides the mass."""
    names: tuple[str, ...]
    """Those of the variables."""

    def persist(self) -> Self:
        """Solve now, and keep the results in the workers' memory."""
        import dask

        return replace(self, parts=dask.persist(*self.parts))

    def compute(self) -> Any:
        """Solve, and gather the results into one batch."""
        import dask

        first, *later = dask.compute(*self.parts)
        return first.followed_by(later)

    def __len__(self) -> int:
        return sum(self.lengths)

    def __repr__(self) -> str:
        return f"<LazyBatch of {len(self):,} rows in {len(self.parts)} blocks>"

    def __getitem__(self, index: int) -> Any:
        row, starts = range(len(self))[index], np.cumsum([0, *self.lengths])
        block = int(np.searchsorted(starts, row, side="right")) - 1
        return self.parts[block][row - int(starts[block])].compute()

    @property
    def ok(self) -> "Array":
        """Whether each row was solved."""
        return self._gather([part.ok for part in self.parts], (), bool)

    @property
    def status(self) -> "Array":
        """Each row's status, in words."""
        return self._gather([part.status for part in self.parts], (), object)

    @property
    def negative(self) -> "Array":
        """Whether each row goes below zero, as only an approximation can."""
        return self._gather([part.negative for part in self.parts], (), bool)

    @property
    def multipliers(self) -> "Array":
        return self._each(operator.attrgetter("multipliers"), (self.size + 1,), float)

    def jacobian(self, func: "QuantityLike | None" = None) -> "Array":
        shape = (self.size + 1, self.size) if func is None else (self.size,)
        return self._call("jacobian", func, shape=shape, kind=self._kind_of(func))

    def entropy(self) -> "Array":
        return self._call("entropy")

    def _kind_of(self, func: object) -> type:
        """Whether a mean is complex. For a plain function that shows only once it is computed."""
        return complex if is_formula(func) and len(formula_parts(func, self.names)) > 1 else float

    def _call(
        self, name: str, *arguments: object, shape: tuple[int, ...] = (), kind: type = float
    ) -> "Array":
        return self._each(operator.methodcaller(name, *arguments), shape, kind)

    def _each(self, take: Callable[[Any], Any], shape: tuple[int, ...], kind: type) -> "Array":
        """What `take` gives for each block, with the rows first and then axes of this shape."""
        import dask.array

        call, pairs = dask.delayed(take), zip(self.parts, self.lengths, strict=True)
        return dask.array.concatenate(
            [dask.array.from_delayed(call(part), (length, *shape), kind) for part, length in pairs]
        )

    def _gather(self, found: list["Delayed"], shape: tuple[int, ...], kind: type) -> "Array":
        """Join the blocks' results along their last axis. `shape` is that of the other axes."""
        import dask.array

        pairs = zip(found, self.lengths, strict=True)
        arrays = [dask.array.from_delayed(part, (*shape, length), kind) for part, length in pairs]
        return dask.array.concatenate(arrays, -1)


@dataclass(frozen=True, eq=False, repr=False)
class LazyJointBatch(LazyRows):
    """A `JointBatch` on Dask. For densities at points and for draws, `compute` it."""

    def expect(self, func: QuantityLike) -> "Array":
        return self._call("expect", func, kind=self._kind_of(func))

    def mean(self) -> "Array":
        return self._call("mean", shape=(len(self.names),))

    def cov(self) -> "Array":
        return self._call("cov", shape=(len(self.names),) * 2)


@dataclass(frozen=True, eq=False, repr=False)
class LazyBatch(LazyRows, Univariate["Array"]):
    """What `solve_many` gives for a Dask array: a `Batch` whose methods return Dask arrays.

    Every `compute` of such an array solves the rows afresh, unless `persist` was called first.

    Examples
    --------
    >>> import dask.array, symme
    >>> rows = dask.array.from_array([[1, 0.5], [1, 0.3], [1, 0.6]], chunks=2)
    >>> lazy = symme.solve_many(rows, (0, 1))
    >>> lazy.mean().compute()
    array([0.5, 0.3, 0.6])
    >>> lazy.compute()
    <Batch of 3 rows of order 1: 0 failed>
    """

    def support(self) -> tuple["Array", "Array"]:
        """Each row's lower bound, and each row's upper bound."""
        lower, upper = self._each(lambda batch: np.column_stack(batch.support()), (2,), float).T
        return lower, upper

    def pdf(self, x: ArrayLike) -> "Array":
        return self._at("pdf", x)

    def logpdf(self, x: ArrayLike) -> "Array":
        return self._at("logpdf", x)

    def cdf(self, x: ArrayLike) -> "Array":
        return self._at("cdf", x)

    def sf(self, x: ArrayLike) -> "Array":
        return self._at("sf", x)

    def logcdf(self, x: ArrayLike) -> "Array":
        return self._at("logcdf", x)

    def logsf(self, x: ArrayLike) -> "Array":
        return self._at("logsf", x)

    def ppf(self, q: ArrayLike) -> "Array":
        return self._at("ppf", q)

    def isf(self, q: ArrayLike) -> "Array":
        return self._at("isf", q)

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> "Array":
        """The draws of `Batch.rvs`. Their random numbers are drawn now, not at each `compute`."""
        return self.ppf(uniform_draws(size, random_state, len(self)))

    def expect(
        self,
        func: "QuantityLike | None" = None,
        lb: float | None = None,
        ub: float | None = None,
        conditional: bool = False,
    ) -> "Array":
        return self._call(
            "expect", func, *read_limits(lb, ub), conditional, kind=self._kind_of(func)
        )

    def _raw_moment(self, order: int) -> "Array":
        return self._call("moment", order)

    def _central_moment(self, order: int) -> "Array":
        return self._call("moment", order, "central")

    def _standardized_moment(self, order: int) -> "Array":
        return self._call("moment", order, "standardized")

    def _at(self, name: str, values: Any) -> "Array":
        """A method whose argument broadcasts against the rows. That may be a Dask array too."""
        shape = np.shape(values)
        result_shape(shape, len(self))
        pieces = [values] * len(self.parts)
        if shape and shape[-1] == len(self):
            pieces = split_rows(np.moveaxis(values, -1, 0), self.lengths)
            pieces = [np.moveaxis(piece, 0, -1) for piece in pieces]
        found = [getattr(part, name)(piece) for part, piece in zip(self.parts, pieces, strict=True)]
        return self._gather(found, shape[:-1], float)


def split_rows(array: Any, lengths: tuple[int, ...]) -> list[Any]:
    """Consecutive slices of a NumPy or Dask array, of these lengths."""
    stops = np.cumsum(lengths).tolist()
    return [array[stop - length : stop] for stop, length in zip(stops, lengths, strict=True)]
