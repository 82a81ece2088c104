"""The records of batches."""

import collections
import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from symme._core.numbers import Floats, Integers
from symme.approximations.approximation import Approximation
from symme.batch.outcomes import Outcomes
from symme.batch.series import SeriesBatch
from symme.batch.statuses import KINDS, NAMES, OK, code_of
from symme.distributions.maxent import DiscreteDensity, MaximumEntropy
from symme.errors import ConvergenceError, SymmeError
from symme.problem.limits import MAX_CONSTRAINTS, MAX_ORDER
from symme.results import Savable
from symme.solvers.records import need_series
from symme.solvers.series import Series
from symme.storage.fields import (
    FLAG,
    TEXT,
    Field,
    Getter,
    checked,
    floats,
    integers,
    listed,
    need,
    need_shape,
    one_of,
    optional,
    record,
    whole,
)
from symme.storage.stored import Stored, stored

_MAX_TERMS = 1000
"""Far more than symme writes. It bounds the work that an edited file can ask for."""


def exact_record(make: Callable[..., Stored]) -> Field:
    """The record of the class `make`, which is `ExactBatch`."""

    def build(series: Floats, figures: Floats, has_mass: bool | None, **fields: Any) -> Stored:
        need_series(series)
        need_shape("series", series, *fields["moments"].shape)
        need_shape("figures", figures, len(series), 3)
        packed = Series.of(series, *figures.T).packed
        return _build(make, series=packed, has_mass=bool(has_mass), **fields)

    def figures(batch: SeriesBatch[Any]) -> Floats:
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
        windows=(optional(floats(2, finite=False)), _windows),
        has_mass=(optional(FLAG), lambda batch: batch.has_mass or None),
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


def general_record(make: Callable[..., Stored], several: bool) -> Field:
    """The record of the class `make`, which is `JointBatch` for several variables."""

    def build(
        values: Floats, constraints: tuple[str, ...], names: tuple[str, ...], **groups: Any
    ) -> Stored:
        rows = sorted(row for each in groups.values() for rows, _ in each for row in rows.tolist())
        need(rows == list(range(len(values))), "each row needs one result or failure")
        need((len(names) > 1) == several, "the number of variables is wrong")
        others, errors = _by_row(groups["others"]), _by_row(groups["failures"])
        for _, result in groups["others"]:
            problem = getattr(result, "problem", None)
            same = problem and (problem.names, problem.domain.variables) == (constraints, names)
            need(same and hasattr(result, "jacobian"), "a result is of another problem")
        codes = np.full(len(values), OK)
        codes[list(errors)] = [code_of(error) for error in errors.values()]
        return make(values, others, codes, None, errors, constraints, names)

    def failure(status: str, message: str) -> SymmeError:
        kind = KINDS[NAMES.index(status) - 1]
        return (ConvergenceError if kind is SymmeError else kind)(message)

    status = one_of(NAMES[OK + 1 :]), lambda error: NAMES[code_of(error)]
    return record(
        build,
        values=(floats(2, finite=False), "rows"),
        constraints=listed(TEXT, 0, MAX_CONSTRAINTS),
        names=listed(TEXT, 1),
        others=(_groups(stored(Savable)), _others),
        failures=(
            _groups(record(failure, status=status, message=(TEXT, str))),
            lambda batch: _grouped(batch.errors),
        ),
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
    windows: Floats | None = None,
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
    windows = ends if windows is None else _with_windows(ends, windows)
    lower, upper = windows[has_series].T
    within = (ends[has_series, 0] <= lower) & (upper <= ends[has_series, 1])
    need(within.all(), "a window is not within its support")
    bounded = (-np.inf < lower) & (lower < upper) & (upper < np.inf)
    need(bounded.all(), "a support is not bounded")
    for rows, status in failures:
        codes[rows] = NAMES.index(status)
    with np.errstate(over="ignore"):
        moments = moments.astype(precision, copy=False)
    return make(moments, _by_row(others), codes, None, ends, windows, series, has_series, **rest)


def _groups(field: Field) -> Field:
    """Values that many rows share, each with the numbers of its rows."""
    group = record(lambda rows, value: (rows, value), rows=integers(0, 2**53), value=field)
    return listed(group)


def _failures(batch: SeriesBatch[Any]) -> list[SimpleNamespace]:
    return [
        SimpleNamespace(rows=np.flatnonzero(batch.codes == code), value=NAMES[code])
        for code in np.unique(batch.codes[~batch.ok])
    ]


def _others(batch: Outcomes[Any]) -> list[SimpleNamespace]:
    return _grouped(batch.others)


def _grouped(values: dict[int, Any]) -> list[SimpleNamespace]:
    rows = collections.defaultdict(list)
    for row, value in values.items():
        rows[id(value)].append(row)
    return [SimpleNamespace(rows=each, value=values[each[0]]) for each in rows.values()]


def _by_row(groups: tuple[tuple[Integers, Any], ...]) -> dict[int, Any]:
    return {row: value for rows, value in groups for row in rows.tolist()}


def _windows(batch: SeriesBatch[Any]) -> Floats | None:
    """The index and the window of each row that has one."""
    rows = np.flatnonzero(batch._is_windowed)
    return np.column_stack([rows, batch.windows[rows]]) if len(rows) else None


def _with_windows(ends: Floats, listed: Floats) -> Floats:
    need_shape("windows", listed, len(listed), 3)
    need(np.isin(listed[:, 0], np.arange(len(ends))).all(), "a window is of no row")
    windows = np.array(ends)
    windows[listed[:, 0].astype(np.int64)] = listed[:, 1:]
    return windows


def _supports(batch: SeriesBatch[Any]) -> Floats:
    """One support if all rows share it."""
    return batch.ends[:1] if (batch.ends == batch.ends[:1]).all() else batch.ends
