"""The records of batches."""

import collections
import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from symme._core.numbers import Floats, Integers
from symme.approximations.approximation import Approximation
from symme.batch.base import Batch
from symme.batch.statuses import NAMES, OK
from symme.distributions.maxent import DiscreteDensity, MaximumEntropy
from symme.problem.limits import MAX_ORDER
from symme.solvers.records import need_series
from symme.solvers.series import Series
from symme.storage.fields import (
    Field,
    Getter,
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
from symme.storage.stored import Stored, stored

_MAX_TERMS = 1000
"""Far more than symme writes. It bounds the work that an edited file can ask for."""


def exact_record(make: Callable[..., Stored]) -> Field:
    """The record of the class `make`, which is `ExactBatch`."""

    def build(series: Floats, figures: Floats, **fields: Any) -> Stored:
        need_series(series)
        need_shape("series", series, *fields["moments"].shape)
        need_shape("figures", figures, len(series), 3)
        return _build(make, series=Series.of(series, *figures.T).packed, **fields)

    def figures(batch: Batch[Any]) -> Floats:
        series = Series(batch.series)
        return np.column_stack([series.iterations, series.error, series.sensitivity])

    density = checked(
        stored(MaximumEntropy), lambda found: not isinstance(found, DiscreteDensity), "no points"
    )
    return record(
        build,
        **_row_fields(),
        series=(floats(2), "_coefficients"),
        figures=(floats(2), figures),
        others=(_groups(density), _others),
    )


def approximate_record(make: Callable[..., Stored]) -> Field:
    """The record of the class `make`, which is `ApproximateBatch`."""
    series = checked(
        floats(2), lambda found: found.shape[1] <= _MAX_TERMS, f"at most {_MAX_TERMS} terms"
    )
    return record(
        functools.partial(_build, make),
        algorithm=whole(1),
        **_row_fields(),
        series=series,
        others=(_groups(stored(Approximation)), _others),
    )


def _row_fields() -> dict[str, tuple[Field, Getter]]:
    return {
        "moments": (floats(2, finite=False), "rows"),
        "precision": (one_of(("float16", "float32", "float64")), "rows.dtype.name"),
        "supports": (floats(2, finite=False), _supports),
        "failures": (_groups(one_of(NAMES[OK + 1 :])), _failures),
    }


def _build(
    make: Callable[..., Stored],
    *,
    moments: Floats,
    precision: str,
    supports: Floats,
    series: Floats,
    failures: tuple[tuple[Integers, str], ...],
    others: tuple[tuple[Integers, Stored], ...],
    **rest: int,
) -> Stored:
    count, size = moments.shape
    need(2 <= size <= MAX_ORDER + 1, "a row has too few or too many moments")
    need(len(supports) in (1, count) and supports.shape[1] == 2, "the supports have a wrong shape")
    need(len(series) == count and series.shape[1] >= size, "each row needs a series")
    ends = np.broadcast_to(supports, (count, 2)).copy()
    apart = np.concatenate([np.empty(0, np.int64), *(rows for rows, _ in failures + others)])
    need((apart < count).all(), "a row's number is past the last row")
    has_series, codes = np.ones(count, dtype=bool), np.full(count, OK)
    has_series[apart] = False
    need(count - has_series.sum() == len(apart), "a row is listed twice")
    lower, upper = ends[has_series].T
    bounded = (-np.inf < lower) & (lower < upper) & (upper < np.inf)
    need(bounded.all(), "a support is not bounded")
    for rows, status in failures:
        codes[rows] = NAMES.index(status)
    results = {row: result for rows, result in others for row in rows.tolist()}
    with np.errstate(over="ignore"):
        moments = moments.astype(precision, copy=False)
    return make(moments, ends, series, has_series, results, codes, None, **rest)


def _groups(field: Field) -> Field:
    """Values that many rows share, each with the numbers of its rows."""
    group = record(lambda rows, value: (rows, value), rows=integers(0, 2**53), value=field)
    return listed(group)


def _failures(batch: Batch[Any]) -> list[SimpleNamespace]:
    return [
        SimpleNamespace(rows=np.flatnonzero(batch.codes == code), value=NAMES[code])
        for code in np.unique(batch.codes[~batch.ok])
    ]


def _others(batch: Batch[Any]) -> list[SimpleNamespace]:
    rows = collections.defaultdict(list)
    for row, result in batch.others.items():
        rows[id(result)].append(row)
    return [SimpleNamespace(rows=each, value=batch.others[each[0]]) for each in rows.values()]


def _supports(batch: Batch[Any]) -> Floats:
    """One support if all rows share it."""
    return batch.ends[:1] if (batch.ends == batch.ends[:1]).all() else batch.ends
