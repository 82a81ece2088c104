"""The records of batches."""

import collections
import functools
from types import SimpleNamespace
from typing import Any

import numpy as np

from symme._core.numbers import Floats, Integers
from symme.approximations.approximation import Approximation
from symme.batch.base import Batch
from symme.batch.kinds import ApproximateBatch, ExactBatch
from symme.batch.statuses import NAMES, OK
from symme.distributions.maxent import DiscreteDensity, MaximumEntropy
from symme.problem.limits import MAX_ORDER
from symme.solvers.records import need_series
from symme.solvers.series import ERROR, EXTRAS, ITERATIONS, SENSITIVITY
from symme.storage.fields import (
    Field,
    checked,
    floats,
    integers,
    listed,
    need,
    need_shape,
    one_of,
    record,
    whole,
)
from symme.storage.stored import stored

_STATUSES = ("bad input", "infeasible", "no maximum", "imprecise", "not converged")
_FIGURES = [ITERATIONS, ERROR, SENSITIVITY]
_ROW_NUMBERS = integers(0, 2**53)


def _groups(field: Field) -> Field:
    """Values that many rows share, each with the numbers of its rows."""
    group = record(lambda rows, value: (rows, value), rows=_ROW_NUMBERS, value=field)
    return listed(group)


def _failures(batch: Batch) -> list[SimpleNamespace]:
    return [
        SimpleNamespace(rows=np.flatnonzero(batch.codes == code), value=NAMES[code])
        for code in np.unique(batch.codes[~batch.ok])
    ]


def _others(batch: Batch) -> list[SimpleNamespace]:
    rows = collections.defaultdict(list)
    for row, result in batch.others.items():
        rows[id(result)].append(row)
    return [SimpleNamespace(rows=each, value=batch.others[each[0]]) for each in rows.values()]


def _batch(
    make: Any,
    *,
    moments: Floats,
    precision: str,
    supports: Floats,
    series: Floats,
    failures: tuple[tuple[Integers, str], ...],
    others: tuple[tuple[Integers, Any], ...],
    **rest: Any,
) -> Batch:
    count, size = moments.shape
    need(2 <= size <= MAX_ORDER + 1, "a row has too few or too many moments")
    need(len(supports) in (1, count) and supports.shape[1] == 2, "the supports have a wrong shape")
    need(len(series) == count and series.shape[1] >= size, "each row needs a series")
    ends = np.broadcast_to(supports, (count, 2)).copy()
    apart = np.concatenate([np.empty(0, np.int64), *(rows for rows, _ in failures + others)])
    need((apart < count).all(), "a row's number is past the last row")
    tuned, codes = np.ones(count, dtype=bool), np.full(count, OK)
    tuned[apart] = False
    need(count - tuned.sum() == len(apart), "a row is listed twice")
    lower, upper = ends[tuned].T
    need(((-np.inf < lower) & (lower < upper) & (upper < np.inf)).all(), "a support is not bounded")
    for rows, status in failures:
        codes[rows] = NAMES.index(status)
    results = {row: result for rows, result in others for row in rows.tolist()}
    with np.errstate(over="ignore"):
        moments = moments.astype(precision, copy=False)
    return make(moments, ends, series, tuned, results, codes, None, **rest)


def _exact_batch(series: Floats, figures: Floats, **fields: Any) -> Batch:
    need_series(series)
    need_shape("series", series, *fields["moments"].shape)
    need_shape("figures", figures, len(series), len(_FIGURES))
    results = np.empty((len(series), series.shape[1] + EXTRAS))
    results[:, :-EXTRAS], results[:, _FIGURES] = series, figures
    return _batch(ExactBatch, series=results, **fields)


def _supports(batch: Batch) -> Floats:
    return batch.ends[:1] if (batch.ends == batch.ends[:1]).all() else batch.ends


_DENSITY = checked(
    stored(MaximumEntropy), lambda found: not isinstance(found, DiscreteDensity), "no points"
)
_ROWS: dict[str, Any] = {
    "moments": (floats(2, finite=False), "rows"),
    "precision": (one_of(("float16", "float32", "float64")), "rows.dtype.name"),
    "supports": (floats(2, finite=False), _supports),
    "failures": (_groups(one_of(_STATUSES)), _failures),
}
BATCH = record(
    _exact_batch,
    **_ROWS,
    series=(floats(2), lambda batch: batch.series[:, :-EXTRAS]),
    figures=(floats(2), lambda batch: batch.series[:, _FIGURES]),
    others=(_groups(_DENSITY), _others),
)
APPROXIMATE_BATCH = record(
    functools.partial(_batch, ApproximateBatch),
    algorithm=whole(1),
    **_ROWS,
    series=checked(floats(2), lambda series: series.shape[1] <= 1000, "at most 1000 terms"),
    others=(_groups(stored(Approximation)), _others),
)
