"""`solve_many`: one problem for each row."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from symme.approximations.approximating import approximate
from symme.approximations.schemes import default_subsets, polynomial_inverse, rules, subset_table
from symme.arithmetic import Floats, Mask
from symme.errors import InputError, SymmeError
from symme.exact.solving import solve
from symme.numerics import chebyshev
from symme.online.batch import ApproximateBatch, Batch, ExactBatch, blocks
from symme.online.rows import approximate_rows, project_rows, solve_rows
from symme.problem.limits import MAX_ORDER
from symme.problem.numbers import read_count
from symme.problem.samples import read_array
from symme.problem.supports import read_interval
from symme.threads import map_in_threads

_KEPT_TERMS = 64


def solve_many(
    rows: Any,
    support: Any = None,
    *,
    start: Batch | None = None,
    algorithm: int | None = None,
    threads: int | None = None,
) -> Any:
    """Solve each row of raw moments. A bad row neither stops nor spoils the others.

    Parameters
    ----------
    rows
        Floats of shape (n, k + 1), each row [1, E[x], …, E[x**k]]. A Dask array is solved lazily.
    support
        One interval (lower, upper), or an array of shape (n, 2) with one for each row.
    start
        An earlier result of the same shape, from which Newton's method starts.
    algorithm
        The number of a fast approximation to use in place of the exact solution.
    threads
        How many cores to use; by default, all.

    Returns
    -------
    A `Batch`, with `ok`, `status`, `reasons`, indexing, and methods over all the rows.
    """
    if hasattr(rows, "__dask_graph__"):
        from symme.online.distributed import solve_blocks

        return solve_blocks(rows, support, start, algorithm, solve_many)
    moments = _read_rows(rows)
    ends, (count, size) = read_ends(support, len(moments)), moments.shape
    tuned = np.zeros(count, dtype=bool)
    single: Callable[..., Any] = solve
    fill: Callable[..., None]
    if algorithm is None:
        series = _read_start(start, tuned, size + chebyshev.EXTRAS)
        fill, tables = solve_rows, (chebyshev.tables(),)
    else:
        algorithm = read_count(algorithm, "The algorithm", 1)
        single = functools.partial(approximate, algorithm=algorithm)
        series = np.zeros((count, size if algorithm == 1 else _KEPT_TERMS))
        fill, tables = _approximator(size - 1, algorithm)
    parts = blocks(count, 1 << 15 if algorithm == 1 else 1 << 10)
    map_in_threads(
        lambda b: fill(moments[b], ends[b], series[b], tuned[b], *tables), parts, threads
    )
    others = {}
    for i in np.flatnonzero(~tuned).tolist():
        series[i] = 0.0
        try:
            others[i] = single(moments[i].copy(), tuple(ends[i].tolist()))
        except SymmeError as error:
            error.__context__ = None
            others[i] = error.with_traceback(None)
    if algorithm is None:
        return ExactBatch(moments, ends, series, tuned, others, threads)
    return ApproximateBatch(moments, ends, series, tuned, others, threads, algorithm)


def read_ends(support: Any, count: int) -> Floats:
    ends = np.empty((count, 2))
    nested = isinstance(support, list | tuple) and any(map(np.ndim, support[:2]))
    if not nested and getattr(support, "ndim", len(getattr(support, "shape", ()))) < 2:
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


def _read_rows(rows: Any) -> Floats:
    given = read_array(rows, "The rows")
    if given.ndim != 2 or not 2 <= given.shape[1] <= MAX_ORDER + 1:
        raise InputError(
            f"The rows must have shape (n, k + 1) with k from 1 to {MAX_ORDER}, not {given.shape}."
        )
    if given.dtype.kind == "f" and given.dtype.itemsize < 8:
        raise InputError(
            f"The rows are {given.dtype}, which keeps too few digits for the rounding checks."
            " Compute the moments in float64."
        )
    return np.array(given, dtype=np.float64, order="C")


def _read_start(start: Batch | None, warm: Mask, width: int) -> Floats:
    if start is None:
        return np.empty((len(warm), width))
    if not isinstance(start, ExactBatch) or start.series.shape != (len(warm), width):
        raise InputError("start must be an exact result of solve_many for rows of the same shape.")
    warm[:] = start.tuned
    return start.series.copy()


def _approximator(order: int, algorithm: int) -> Any:
    if algorithm == 1:
        return project_rows, (polynomial_inverse(order),)
    coarse, fine = rules(order, 1)
    to_series = np.ascontiguousarray(np.linalg.inv(chebvander(2 * fine[1] - 1, fine.shape[1] - 1)))
    subsets = subset_table(default_subsets(order, min(algorithm, order + 1)))
    return approximate_rows, (subsets, coarse, fine, to_series)
