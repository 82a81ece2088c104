"""`solve_many`: one problem for each row."""

from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from symme._core.numbers import EPSILON, Floats, Mask
from symme._core.threads import map_in_threads
from symme.approximations.schemes import default_subsets, polynomial_inverse, rules, subset_table
from symme.batch.base import Batch, blocks
from symme.batch.kinds import ApproximateBatch, ExactBatch
from symme.batch.rows import approximate_rows, project_rows, solve_rows
from symme.batch.statuses import OK, code_of, plain_failures
from symme.errors import InputError, SymmeError
from symme.problem.arguments import is_sequence, read_count
from symme.problem.domains import read_interval
from symme.problem.limits import MAX_ORDER
from symme.problem.samples import read_array
from symme.solvers import chebyshev_kernel as chebyshev
from symme.solvers.series import EXTRAS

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
        Floats of shape (n, k + 1), each row [1, E[x], …, E[x**k]]. They are judged by their own
        rounding, so float32 allows fewer orders. A Dask array is solved lazily.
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
        from symme.batch.distributed import solve_blocks

        return solve_blocks(rows, support, start, algorithm)
    moments = _read_rows(rows)
    ends, (count, size) = read_ends(support, len(moments)), moments.shape
    algorithm = read_algorithm(algorithm, start)
    tuned, codes = np.zeros(count, dtype=bool), np.zeros(count, dtype=np.int64)
    batch: Batch
    # Past the order, one basis function has every moment, and so is the exact density.
    if algorithm is None or algorithm >= size:
        fill, tables = solve_rows, (chebyshev.tables(),)
        series = _read_start(start, tuned, size + EXTRAS)
        batch = ExactBatch(moments, ends, series, tuned, {}, codes, threads)
    else:
        fill, tables = _approximator(size - 1, algorithm)
        series = np.zeros((count, size if algorithm == 1 else _KEPT_TERMS))
        batch = ApproximateBatch(moments, ends, series, tuned, {}, codes, threads, algorithm)
    coarseness = float(np.finfo(moments.dtype).eps) / EPSILON

    def work(block: slice) -> None:
        values = _widened(moments[block])
        fill(values, ends[block], coarseness, series[block], tuned[block], *tables)
        if len(left := block.start + np.flatnonzero(~tuned[block])):
            series[left] = 0.0
            given = moments[left], values[left - block.start], ends[left], coarseness
            codes[left] = plain_failures(*given, isinstance(batch, ApproximateBatch))

    map_in_threads(work, blocks(count, 1 << 14 if algorithm == 1 else 1 << 10), threads)
    _solve_the_rest(batch)
    return batch


def read_algorithm(algorithm: Any, start: Any) -> int | None:
    if algorithm is not None and start is not None:
        raise InputError("The approximations take no start. Give either start= or algorithm=.")
    return None if algorithm is None else read_count(algorithm, "The algorithm", 1)


def coarsest_float(table: Any) -> str | None:
    """The narrowest float among a table's columns, which making one array of them would hide."""
    kinds = {str(kind).lower().removesuffix("[pyarrow]") for kind in getattr(table, "dtypes", ())}
    return min(kinds & {"float16", "float32"}, default=None)


def _solve_the_rest(batch: Batch) -> None:
    """Give the rows that are still open to the full solver, each distinct one once."""
    seen: dict[bytes, int] = {}
    for i in np.flatnonzero(~batch.tuned & batch.ok).tolist():
        first = seen.setdefault(batch.rows[i].tobytes() + batch.ends[i].tobytes(), i)
        batch.codes[i] = batch.codes[first]
        if batch.codes[i] == OK:
            try:
                batch.others[i] = batch[first]
            except SymmeError as error:
                batch.codes[i] = code_of(error)


def _widened(rows: Any) -> Floats:
    """Rows for the kernels, with NaN for a short float so small that it has lost digits."""
    if rows.dtype == np.float64:
        return rows
    faint = (abs(rows) < np.finfo(rows.dtype).tiny) & (rows != 0)
    return np.where(faint, np.nan, rows.astype(np.float64))


def is_one_support(support: Any) -> bool:
    nested = isinstance(support, list | tuple) and any(map(is_sequence, support[:2]))
    return not nested and len(getattr(support, "shape", ())) < 2


def read_ends(support: Any, count: int) -> Floats:
    """The lower and upper bound of each row."""
    ends = np.empty((count, 2))
    if is_one_support(support):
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
    short = given.dtype.kind == "f" and given.dtype.itemsize < 8
    kind = coarsest_float(rows) or (given.dtype.name if short else "float64")
    with np.errstate(over="ignore"):
        return np.array(given, dtype=kind, order="C")


def _read_start(start: Batch | None, warm: Mask, width: int) -> Floats:
    if start is None:
        return np.empty((len(warm), width))
    if not isinstance(start, ExactBatch) or start.series.shape != (len(warm), width):
        raise InputError("start must be an exact result of solve_many for rows of the same shape.")
    warm[:] = start.tuned
    return start.series.copy()


def _approximator(order: int, algorithm: int) -> Any:
    if algorithm == 1:
        inverse = polynomial_inverse(order)
        return project_rows, (inverse, abs(inverse).max(axis=0).sum())
    coarse, fine = rules(order, 1)
    to_series = np.ascontiguousarray(np.linalg.inv(chebvander(2 * fine[1] - 1, fine.shape[1] - 1)))
    subsets = subset_table(default_subsets(order, algorithm))
    return approximate_rows, (subsets, coarse, fine, to_series)
