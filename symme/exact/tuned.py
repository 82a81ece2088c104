"""The routes into the tuned path. Each gives None for what that path cannot confirm."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from symme.arithmetic import Floats, to_floats
from symme.numerics import chebyshev
from symme.numerics.layout import stated_spread
from symme.numerics.solution import Series
from symme.numerics.windows import Windowed, first_window, next_window
from symme.problem.limits import MAX_ORDER
from symme.problem.moments import chebyshev_means
from symme.problem.numbers import is_plain
from symme.problem.statement import Problem, state
from symme.problem.sums import widen
from symme.problem.supports import Interval


def plain_floats(
    moments: Any, support: Any
) -> tuple[Floats, float, float, Callable[[], Problem]] | None:
    """A plain sequence of floats on a plain interval, and how to state that in full later."""
    if type(support) not in (tuple, list) or len(support) != 2:
        return None
    lower, upper = support
    if not (is_plain(lower) and is_plain(upper)):
        return None
    if type(moments) is np.ndarray:
        if moments.dtype != np.float64 or moments.ndim != 1:
            return None
    elif type(moments) not in (list, tuple) or not all(map(is_plain, moments)):
        return None
    if not 1 < len(moments) <= MAX_ORDER + 1:
        return None
    values = np.array(moments, dtype=np.float64)
    kept = values if type(moments) is np.ndarray else tuple(moments)
    return values, float(lower), float(upper), functools.partial(state, kept, (lower, upper))


def from_floats(moments: Any, support: Any) -> Series | None:
    """Solve plain floats with no exact arithmetic."""
    if not (plain := plain_floats(moments, support)):
        return None
    values, lower, upper, statement = plain
    result = np.empty(len(values) + chebyshev.EXTRAS)
    if not chebyshev.solve_moments(values, lower, upper, result, chebyshev.tables()):
        return None
    return Series(result, lower, upper, statement)


def from_tally(
    tally: Floats, lower: float, upper: float, statement: Callable[[], Problem]
) -> Series | None:
    """Solve for the sums of Chebyshev polynomials over samples."""
    tally = tally.copy()
    widen(tally, lower, upper)
    sums = tally[:-2, 0].copy()
    result = np.empty(len(sums) + chebyshev.EXTRAS)
    if len(sums) == 1 or not chebyshev.solve_sums(sums, result, chebyshev.tables(), False):
        return None
    return Series(result, lower, upper, statement)


def from_problem(problem: Problem) -> Series | Windowed | None:
    """Solve any statement of all the powers up to some order on an interval."""
    support, order = problem.support, problem.size
    if not isinstance(support, Interval) or problem.prior or problem.span.formulas or not order:
        return None
    if problem.noise is not None:
        return None
    mean, deviation = stated_spread(problem)
    if mean is not None and order == 1:
        deviation = 2 * float(min(mean - support.lower, support.upper - mean))
    if mean is None or deviation is None or not 1e-100 < deviation < 1e100:
        return None
    window = first_window(support, mean, deviation, order)
    for _ in range(4):
        if not (solved := _on_window(problem, window)):
            return None
        series, gain = solved
        if window == support:
            return series
        # A last multiplier near zero may lie on either side of a face; see `existence`.
        if abs(series.result[order]) < 1e-6 + 100 * series.result[chebyshev.SENSITIVITY]:
            return None
        if (wider := next_window(series, support, math.log(1e-13 / gain))) == window:
            return Windowed(problem, series)
        window = wider
    return None


def _on_window(problem: Problem, window: Interval) -> tuple[Series, float] | None:
    """The series, and how many times it magnifies an error in the means."""
    order = problem.size
    means = to_floats(chebyshev_means(problem.targets, window.lower, window.upper))
    result, hessian = np.empty(order + 1 + chebyshev.EXTRAS), np.empty((order, order))
    if not chebyshev.solve_chebyshev(
        means[:, 0].copy(), result, hessian, chebyshev.tables(), chebyshev.EXACT_REACH, False
    ):
        return None
    result[chebyshev.SENSITIVITY] = sum(
        chebyshev.response(hessian, rounding.copy()) for rounding in means.T[1:]
    )
    if not result[chebyshev.SENSITIVITY] < chebyshev.TRUSTED:
        return None
    series = Series(result, window.lower, window.upper, problem.itself)
    return series, chebyshev.gain(hessian)
