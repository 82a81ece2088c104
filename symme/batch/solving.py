"""`solve_many`: one problem for each row."""

import copy
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, overload

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from numpy.typing import ArrayLike

from symme._core.numbers import EPSILON, Floats, Mask, quietly
from symme._core.progress import with_progress
from symme._core.threads import map_in_threads
from symme.approximations.schemes import (
    default_subsets,
    polynomial_gain,
    polynomial_inverse,
    rules,
    subset_table,
)
from symme.batch.approximate import ApproximateBatch
from symme.batch.base import Batch
from symme.batch.distributed import LazyBatch, LazyJointBatch, LazyRows, split_rows
from symme.batch.exact import ExactBatch
from symme.batch.general import GeneralBatch, JointBatch
from symme.batch.outcomes import Outcomes, blocks
from symme.batch.rows import approximate_rows, project_rows, solve_rows, window_rows
from symme.batch.series import SeriesBatch
from symme.batch.statement import (
    Statement,
    coarsest_float,
    read_ends,
    read_rows,
    read_statement,
)
from symme.batch.statuses import OK, code_of, sure_failures
from symme.distributions.maxent import Density
from symme.errors import InputError, Option, SymmeError
from symme.problem.arguments import read_count
from symme.problem.blocks import as_dask_array
from symme.problem.constraints import key_name, power_names
from symme.problem.samples import is_dask
from symme.solvers import chebyshev_kernel as chebyshev
from symme.solvers.series import Series
from symme.solving import solve

if TYPE_CHECKING:
    pass


_KEPT_TERMS = 64
"""Of the series that holds a row of Algorithm 2 and up. A row that needs more is kept whole."""

_BASIS_LEVEL = 1
"""The one pair of rules that is tried for those rows. It has more nodes than there are terms."""

_BLOCK, _POLYNOMIAL_BLOCK = 1024, 16384
"""The rows in one task for a thread: about a millisecond's work, so more for Algorithm 1."""


_MASS_ROUNDINGS = 3
"""A value divided by the mass has its own rounding, the mass's and the division's."""


class DaskCollection(Protocol):
    """A Dask array or dataframe."""

    def __dask_graph__(self) -> Any: ...


@overload
def solve_many(
    rows: DaskCollection,
    support: Mapping[Any, Any],
    *,
    constraints: Iterable[Any] | None = None,
    points: Iterable[Any] | None = None,
    prior: object = None,
    threads: int | None = None,
) -> LazyJointBatch: ...
@overload
def solve_many(
    rows: DaskCollection,
    support: Any = None,
    *,
    constraints: Iterable[Any] | None = None,
    points: Iterable[Any] | None = None,
    start: LazyBatch | None = None,
    algorithm: int | None = None,
    prior: object = None,
    threads: int | None = None,
) -> LazyBatch: ...
@overload
def solve_many(
    rows: ArrayLike,
    support: Mapping[Any, Any],
    *,
    constraints: Iterable[Any] | None = None,
    points: Iterable[Any] | None = None,
    prior: object = None,
    threads: int | None = None,
) -> JointBatch: ...
@overload
def solve_many(
    rows: ArrayLike,
    support: Any = None,
    *,
    constraints: Iterable[Any] | None = None,
    points: None = None,
    start: Batch[Density] | None = None,
    algorithm: None = None,
    prior: object = None,
    threads: int | None = None,
) -> Batch[Density]: ...
@overload
def solve_many(
    rows: ArrayLike,
    support: Any = None,
    *,
    constraints: Iterable[Any] | None = None,
    points: Iterable[Any] | None = None,
    algorithm: int | None = None,
    prior: object = None,
    threads: int | None = None,
) -> Batch[Any]: ...


@with_progress("solving")
def solve_many(
    rows: ArrayLike | DaskCollection,
    support: Any = None,
    *,
    constraints: Iterable[Any] | None = None,
    points: Iterable[Any] | None = None,
    start: Batch[Density] | LazyBatch | None = None,
    algorithm: int | None = None,
    prior: object = None,
    threads: int | None = None,
) -> Outcomes[Any] | LazyRows:
    """Solve one problem for each row of values. A bad row neither stops nor spoils the others.

    Parameters
    ----------
    rows : array_like or Dask array, with two axes
        Floats: a value for each of `constraints`, or by default [1, E[x], …, E[x**k]]. They are
        judged by their own rounding, so float32 allows fewer orders. A Dask array or dataframe is
        solved lazily.
    support : (lower, upper), array_like of shape (n, 2) or mapping, optional
        One interval, one for each row, or one for each of several variables. The real line by
        default.
    constraints : sequence, optional
        The formula of each column. "1" stands for the mass, by which the other values are divided.
    points, prior : optional
        As for `solve`, and the same for every row.
    start : Batch or LazyBatch, optional
        For power moments, an earlier result of the same shape from which Newton's method starts.
    algorithm : int, optional
        For power moments, the number of a fast approximation to use.
    threads : int, optional
        How many cores to use; by default, all. On Dask, how many for each block; by default, one.

    Returns
    -------
    Batch, JointBatch or LazyBatch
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
    statement = read_statement(constraints, support, points, prior)
    if threads is not None:
        threads = read_count(threads, "threads", 1)
    if algorithm is not None:
        if start is not None:
            raise InputError(
                "The approximations take no start. Give either start= or ", Option("algorithm"), "."
            )
        algorithm = read_count(algorithm, "The algorithm", 1)
        if statement.mass_column is not None:
            raise InputError('The approximations take no mass. Divide by it, and leave out "1".')
    if not statement.is_power_moments and (algorithm is not None or start is not None):
        raise InputError(
            Option("start"),
            " and ",
            Option("algorithm"),
            " are for the power moments x, x**2, … on an interval, with no prior. Leave them out.",
        )
    solve_all = _solve_lazily if is_dask(rows) else _solve_block
    return solve_all(statement.columns_of(rows), support, statement, start, algorithm, threads)


@quietly
def _solve_block(
    rows: Any,
    support: Any,
    statement: Statement,
    start: object,
    algorithm: int | None,
    threads: int | None,
) -> Outcomes[Any]:
    values = read_rows(rows)
    statement.size(values.shape[1])
    if not statement.is_power_moments:
        ends = read_ends(support, len(values)) if statement.domain is None else None
        return _solve_general(values, ends, statement, threads)
    if (column := statement.mass_column) is not None:
        values = np.column_stack([values[:, column], np.delete(values, column, axis=1)])
    elif statement.keys is not None:
        values = np.column_stack([np.ones(len(values), values.dtype), values])
    ends = read_ends(statement.domain or support, len(values))
    return _solve_powers(values, ends, column is not None, start, algorithm, threads)


def _solve_powers(
    moments: Floats,
    ends: Floats,
    has_mass: bool,
    start: object,
    algorithm: int | None,
    threads: int | None,
) -> SeriesBatch[Any]:
    count, size = moments.shape
    solved, codes = np.zeros(count, dtype=bool), np.full(count, OK)
    batch: SeriesBatch[Any]
    # Past the order, one basis function has every moment, and so is the exact density.
    if algorithm is None or algorithm >= size:
        kernel: Callable[..., None] = solve_rows
        tables: tuple[object, ...] = (chebyshev.tables(),)
        series = Series.empty(size - 1, count).packed
        if start is not None:
            _copy_start(start, series, solved)
        batch = ExactBatch(moments, {}, codes, threads, ends, ends.copy(), series, solved, has_mass)
    else:
        kernel, tables = _approximator(size - 1, algorithm)
        series = np.zeros((count, size if algorithm == 1 else _KEPT_TERMS))
        batch = ApproximateBatch(moments, {}, codes, threads, ends, ends, series, solved, algorithm)
    coarseness = float(np.finfo(moments.dtype).eps) / EPSILON * (_MASS_ROUNDINGS if has_mass else 1)
    needs_bounds = isinstance(batch, ApproximateBatch)

    @quietly
    def work(block: slice) -> None:
        given, values = moments[block], _widened(moments[block])
        if has_mass:
            given = np.where(given[:, :1] > 0, given / given[:, :1].astype(np.float64), np.nan)
            values = values / np.where(values[:, :1] > 0, values[:, :1], np.nan)
        kernel(values, ends[block], coarseness, series[block], solved[block], *tables)
        if not len(left := np.flatnonzero(~solved[block])):
            return
        found = sure_failures(
            given[left], values[left], ends[block][left], coarseness, needs_bounds
        )
        codes[block][left] = found
        if not needs_bounds and len(hopeful := left[found == OK]):
            parts = series[block], solved[block], batch.windows[block]
            window_rows(values, ends[block], coarseness, *parts, hopeful, chebyshev.tables())
        series[block][~solved[block]] = 0.0

    map_in_threads(
        work, blocks(count, _POLYNOMIAL_BLOCK if algorithm == 1 else _BLOCK), threads, "blocks"
    )
    left = np.flatnonzero(~solved & batch.ok).tolist()
    _solve_singly(batch, left, ends, batch._single, threads=1)
    return batch


def _solve_general(
    values: Floats, ends: Floats | None, statement: Statement, threads: int | None
) -> GeneralBatch | JointBatch:
    """`ends` has each row's own interval, unless they share the statement's domain."""
    keys, variables = statement.keys, statement.variables
    names = power_names(values.shape[1] - 1) if keys is None else tuple(map(key_name, keys))
    kind = JointBatch if len(variables) > 1 else GeneralBatch
    constraints = tuple(name for name in names if name != "1")
    batch = kind(values, {}, np.full(len(values), OK), threads, {}, constraints, variables)

    def single(i: int) -> Any:
        row = values[i].copy() if keys is None else dict(zip(keys, values[i], strict=True))
        domain: Any = statement.domain if ends is None else tuple(ends[i].tolist())
        return solve(row, domain, prior=statement.prior)

    # In one variable the router holds the GIL, so more threads would only contend for it.
    workers = threads if kind is JointBatch else 1
    batch.errors.update(_solve_singly(batch, range(len(values)), ends, single, workers))
    return batch


def _solve_singly(
    batch: Outcomes[Any],
    rows: Sequence[int],
    ends: Floats | None,
    single: Callable[[int], Any],
    threads: int | None,
) -> dict[int, SymmeError]:
    """Give these rows to the full solver, each distinct one once. Returns their errors."""

    def attempt(i: int) -> Any:
        try:
            return single(i)
        except SymmeError as error:
            # A copy has no traceback, which would keep the solver's arrays alive.
            return copy.copy(error)

    firsts: dict[bytes, int] = {}
    keys = (batch.rows[i].tobytes() + (b"" if ends is None else ends[i].tobytes()) for i in rows)
    sources = [firsts.setdefault(key, i) for key, i in zip(keys, rows, strict=True)]
    found = dict(
        zip(firsts.values(), map_in_threads(attempt, firsts.values(), threads, "rows"), strict=True)
    )
    errors = {}
    for i, source in zip(rows, sources, strict=True):
        if isinstance(outcome := found[source], SymmeError):
            errors[i], batch.codes[i] = outcome, code_of(outcome)
        else:
            batch.others[i] = outcome
    return errors


def _solve_lazily(
    rows: Any,
    support: Any,
    statement: Statement,
    start: object,
    algorithm: int | None,
    threads: int | None,
) -> LazyRows:
    """`solve_many` as a task for each block of a Dask array or dataframe."""
    import dask

    if hasattr(rows, "to_dask_array"):
        rows = rows.astype(coarsest_float(rows) or "float64")
    if rows.ndim != 2:
        raise InputError(f"The rows must have shape (n, values), not {rows.shape}.")
    rows = as_dask_array(rows).rechunk({1: -1})
    size, lengths = statement.size(rows.shape[1]), rows.chunks[0]
    if start is None:
        starts: Sequence[object] = [None] * len(lengths)
    elif isinstance(start, LazyBatch) and start.lengths == lengths:
        starts = start.parts
    else:
        raise InputError(
            "start must be a result of solve_many for a Dask array in the same blocks."
        )
    supports: list[Any] = [None] * len(lengths)
    if statement.domain is None:
        supports = split_rows(_lazy_ends(support, sum(lengths)), lengths)
    # Dask already runs a block on each core.
    task = functools.partial(
        _solve_block, statement=statement, algorithm=algorithm, threads=threads or 1
    )
    parts = tuple(
        dask.delayed(task)(block, ends, start=first)
        for block, ends, first in zip(rows.to_delayed()[:, 0], supports, starts, strict=True)
    )
    kind = LazyJointBatch if len(statement.variables) > 1 else LazyBatch
    return kind(parts, lengths, size, statement.variables)


def _lazy_ends(support: Any, count: int) -> Any:
    if not is_dask(support):
        return read_ends(support, count)
    if (ends := as_dask_array(support)).shape != (count, 2):
        raise InputError(f"There are {count} rows, but supports of {ends.shape}.")
    return ends


def _copy_start(start: object, series: Floats, has_start: Mask) -> None:
    if not isinstance(start, ExactBatch) or start.series.shape != series.shape:
        raise InputError("start must be an exact result of solve_many for rows of the same shape.")
    series[:], has_start[:] = start.series, start.has_series & ~start._is_windowed


def _approximator(order: int, algorithm: int) -> tuple[Callable[..., None], tuple[object, ...]]:
    """The kernel of an algorithm, and the tables that are its last arguments."""
    if algorithm == 1:
        return project_rows, (polynomial_inverse(order), polynomial_gain(order))
    coarse, fine = rules(order, _BASIS_LEVEL)
    nodes = fine[1]
    to_series = np.ascontiguousarray(np.linalg.inv(chebvander(2 * nodes - 1, len(nodes) - 1)))
    subsets = subset_table(default_subsets(order, algorithm))
    return approximate_rows, (subsets, coarse, fine, to_series)


def _widened(rows: Floats) -> Floats:
    """Rows for the kernels, with NaN for a short float so small that it has lost digits."""
    if rows.dtype == np.float64:
        return rows
    subnormal = (abs(rows) < np.finfo(rows.dtype).tiny) & (rows != 0)
    return np.where(subnormal, np.nan, rows.astype(np.float64))
