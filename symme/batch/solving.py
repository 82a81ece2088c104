"""`solve_many`: one problem for each row."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, overload

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from numpy.typing import ArrayLike

from symme._core.numbers import EPSILON, Floats, Mask
from symme._core.threads import map_in_threads
from symme.approximations.approximation import Approximation
from symme.approximations.schemes import (
    default_subsets,
    polynomial_gain,
    polynomial_inverse,
    rules,
    subset_table,
)
from symme.batch.base import Batch, blocks
from symme.batch.distributed import LazyBatch, split_rows
from symme.batch.kinds import ApproximateBatch, ExactBatch
from symme.batch.rows import approximate_rows, project_rows, solve_rows
from symme.batch.statuses import OK, code_of, sure_failures
from symme.distributions.maxent import Density
from symme.errors import InputError, Option, SymmeError
from symme.problem.arguments import is_sequence, read_count
from symme.problem.constraints import Powers
from symme.problem.domains import Interval, read_interval
from symme.problem.limits import MAX_ORDER
from symme.problem.samples import read_array
from symme.problem.scope import Scope
from symme.problem.statement import state
from symme.solvers import chebyshev_kernel as chebyshev
from symme.solvers.series import Series

if TYPE_CHECKING:
    from dask.array import Array

SCOPE = Scope(
    "solve_many",
    (Interval,),
    functions=(Powers,),
    priors=(),
    intervals=False,
    errors=False,
    advice=("It takes power moments in one variable. For other problems use solve.",),
)

_KEPT_TERMS = 64
"""Of the series that holds a row of Algorithm 2 and up. A row that needs more is kept whole."""

_BASIS_LEVEL = 1
"""The one pair of rules that is tried for those rows. It has more nodes than there are terms."""

_BLOCK, _POLYNOMIAL_BLOCK = 1024, 16384
"""The rows in one task for a thread: about a millisecond's work, so more for Algorithm 1."""


class DaskCollection(Protocol):
    """A Dask array or dataframe."""

    def __dask_graph__(self) -> Any: ...


@overload
def solve_many(
    rows: DaskCollection,
    support: Any = None,
    *,
    start: LazyBatch | None = None,
    algorithm: int | None = None,
    threads: int | None = None,
) -> LazyBatch: ...


@overload
def solve_many(
    rows: ArrayLike,
    support: Any = None,
    *,
    start: Batch[Density] | None = None,
    algorithm: None = None,
    threads: int | None = None,
) -> Batch[Density]: ...


@overload
def solve_many(
    rows: ArrayLike, support: Any = None, *, algorithm: int | None, threads: int | None = None
) -> Batch[Approximation] | Batch[Density]: ...


def solve_many(
    rows: ArrayLike | DaskCollection,
    support: Any = None,
    *,
    start: Batch[Density] | LazyBatch | None = None,
    algorithm: int | None = None,
    threads: int | None = None,
) -> Batch[Any] | LazyBatch:
    """Solve each row of raw moments. A bad row neither stops nor spoils the others.

    Parameters
    ----------
    rows : array_like or Dask array, of shape (n, k + 1)
        Floats, each row [1, E[x], …, E[x**k]]. They are judged by their own rounding, so float32
        allows fewer orders. A Dask array or dataframe is solved lazily.
    support : (lower, upper) or array_like of shape (n, 2), optional
        One interval, or one for each row. The real line by default.
    start : Batch or LazyBatch, optional
        An earlier result of the same shape, from which Newton's method starts.
    algorithm : int, optional
        The number of a fast approximation to use in place of the exact solution.
    threads : int, optional
        How many cores to use; by default, all. On Dask, how many for each block; by default, one.

    Returns
    -------
    Batch or LazyBatch
        With `ok`, `status`, indexing, and the methods of a density over all the rows.

    Raises
    ------
    InputError
        If an argument as a whole is wrong. The failure of a single row is in its `status`.

    Examples
    --------
    >>> import symme
    >>> many = symme.solve_many([[1, 0.4, 0.2], [1, 0.5, 0.3], [1, 0.5, 0.2]], (0, 1))
    >>> many.status.tolist()
    ['ok', 'ok', 'infeasible']
    >>> many.var()
    array([0.04, 0.05,  nan])
    """
    if isinstance(support, Mapping):
        SCOPE.require(state({}, support))
    if algorithm is not None:
        if start is not None:
            raise InputError(
                "The approximations take no start. Give either start= or ", Option("algorithm"), "."
            )
        algorithm = read_count(algorithm, "The algorithm", 1)
    if hasattr(rows, "__dask_graph__"):
        return _solve_lazily(rows, support, start, algorithm, threads)
    moments = _read_rows(rows)
    ends, (count, size) = _read_ends(support, len(moments)), moments.shape
    solved, codes = np.zeros(count, dtype=bool), np.full(count, OK)
    batch: Batch[Any]
    # Past the order, one basis function has every moment, and so is the exact density.
    if algorithm is None or algorithm >= size:
        kernel: Callable[..., None] = solve_rows
        tables: tuple[object, ...] = (chebyshev.tables(),)
        series = Series.empty(size - 1, count).packed
        if start is not None:
            _copy_start(start, series, solved)
        batch = ExactBatch(moments, ends, series, solved, {}, codes, threads)
    else:
        kernel, tables = _approximator(size - 1, algorithm)
        series = np.zeros((count, size if algorithm == 1 else _KEPT_TERMS))
        batch = ApproximateBatch(moments, ends, series, solved, {}, codes, threads, algorithm)
    coarseness = float(np.finfo(moments.dtype).eps) / EPSILON
    needs_bounds = isinstance(batch, ApproximateBatch)

    def work(block: slice) -> None:
        values = _widened(moments[block])
        kernel(values, ends[block], coarseness, series[block], solved[block], *tables)
        if len(left := block.start + np.flatnonzero(~solved[block])):
            series[left] = 0.0
            widened = values[left - block.start]
            codes[left] = sure_failures(
                moments[left], widened, ends[left], coarseness, needs_bounds
            )

    map_in_threads(work, blocks(count, _POLYNOMIAL_BLOCK if algorithm == 1 else _BLOCK), threads)
    _solve_the_rest(batch)
    return batch


def _solve_lazily(
    rows: Any, support: object, start: object, algorithm: int | None, threads: int | None
) -> LazyBatch:
    """`solve_many` as a task for each block of a Dask array or dataframe."""
    import dask

    # Dask already runs a block on each core.
    threads = 1 if threads is None else read_count(threads, "threads", 1)
    if hasattr(rows, "to_dask_array"):
        rows = rows.astype(_coarsest_float(rows) or "float64").to_dask_array(lengths=True)
    if rows.ndim != 2:
        raise InputError(f"The rows must have shape (n, k + 1), not {rows.shape}.")
    rows = _with_known_shape(rows).rechunk({1: -1})
    lengths = rows.chunks[0]
    supports = _block_supports(support, lengths)
    if start is None:
        starts: Sequence[object] = [None] * len(lengths)
    elif isinstance(start, LazyBatch) and start.lengths == lengths:
        starts = start.parts
    else:
        raise InputError(
            "start must be a result of solve_many for a Dask array in the same blocks."
        )
    parts = tuple(
        dask.delayed(solve_many)(block, ends, start=first, algorithm=algorithm, threads=threads)
        for block, ends, first in zip(rows.to_delayed()[:, 0], supports, starts, strict=True)
    )
    return LazyBatch(parts, lengths)


def _block_supports(support: Any, lengths: tuple[int, ...]) -> list[Any]:
    """The support, or the supports, of each block."""
    if hasattr(support, "to_dask_array"):
        support = support.to_dask_array(lengths=True)
    if hasattr(support, "__dask_graph__"):
        support = _with_known_shape(support)
        if support.shape != (sum(lengths), 2):
            raise InputError(f"There are {sum(lengths)} rows, but supports of {support.shape}.")
    elif _is_one_support(support):
        return [read_interval(support).floats()] * len(lengths)
    else:
        support = _read_ends(support, sum(lengths))
    return split_rows(support, lengths)


def _with_known_shape(array: "Array") -> "Array":
    return array.compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _copy_start(start: object, series: Floats, has_start: Mask) -> None:
    if not isinstance(start, ExactBatch) or start.series.shape != series.shape:
        raise InputError("start must be an exact result of solve_many for rows of the same shape.")
    series[:], has_start[:] = start.series, start.has_series


def _approximator(order: int, algorithm: int) -> tuple[Callable[..., None], tuple[object, ...]]:
    """The kernel of an algorithm, and the tables that are its last arguments."""
    if algorithm == 1:
        return project_rows, (polynomial_inverse(order), polynomial_gain(order))
    coarse, fine = rules(order, _BASIS_LEVEL)
    nodes = fine[1]
    to_series = np.ascontiguousarray(np.linalg.inv(chebvander(2 * nodes - 1, len(nodes) - 1)))
    subsets = subset_table(default_subsets(order, algorithm))
    return approximate_rows, (subsets, coarse, fine, to_series)


def _solve_the_rest(batch: Batch[Any]) -> None:
    """Give the rows that are still open to the full solver, each distinct one once."""
    seen: dict[bytes, int] = {}
    for i in np.flatnonzero(~batch.has_series & batch.ok).tolist():
        first = seen.setdefault(batch.rows[i].tobytes() + batch.ends[i].tobytes(), i)
        batch.codes[i] = batch.codes[first]
        if batch.codes[i] == OK:
            try:
                batch.others[i] = batch[first]
            except SymmeError as error:
                batch.codes[i] = code_of(error)


def _widened(rows: Floats) -> Floats:
    """Rows for the kernels, with NaN for a short float so small that it has lost digits."""
    if rows.dtype == np.float64:
        return rows
    subnormal = (abs(rows) < np.finfo(rows.dtype).tiny) & (rows != 0)
    return np.where(subnormal, np.nan, rows.astype(np.float64))


def _is_one_support(support: object) -> bool:
    nested = isinstance(support, list | tuple) and any(map(is_sequence, support[:2]))
    return not nested and len(getattr(support, "shape", ())) < 2


def _read_ends(support: object, count: int) -> Floats:
    """The lower and upper bound of each row."""
    ends = np.empty((count, 2))
    if _is_one_support(support):
        ends[:, 0], ends[:, 1] = read_interval(support).floats()
        return ends
    given = read_array(support, "The supports")
    if given.shape != ends.shape:
        raise InputError(
            f"For {count} rows, give one support or an array of shape ({count}, 2), not"
            f" {given.shape}. Two columns of bounds join as np.column_stack([lower, upper])."
        )
    ends[:] = given
    return ends


def _read_rows(rows: object) -> Floats:
    given = read_array(rows, "The rows")
    if given.ndim != 2 or not 2 <= given.shape[1] <= MAX_ORDER + 1:
        raise InputError(
            f"The rows must have shape (n, k + 1) with k from 1 to {MAX_ORDER}, not {given.shape}."
        )
    short = given.dtype.kind == "f" and given.dtype.itemsize < 8
    kind = _coarsest_float(rows) or (given.dtype.name if short else "float64")
    with np.errstate(over="ignore"):
        return np.array(given, dtype=kind, order="C")


def _coarsest_float(table: object) -> str | None:
    """The narrowest float among a table's columns, which making one array of them would hide."""
    kinds = {str(kind).lower().removesuffix("[pyarrow]") for kind in getattr(table, "dtypes", ())}
    return min(kinds & {"float16", "float32"}, default=None)
