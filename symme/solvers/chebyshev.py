"""The fastest route: power moments on an interval, with a Chebyshev series as the exponent."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gmpy2 import mpq
from numpy.polynomial import chebyshev

from symme._core.chebyshev import chebyshev_means
from symme._core.numbers import Exact, Floats, to_floats
from symme.problem.arguments import is_plain
from symme.problem.constraints import Powers
from symme.problem.domains import Interval
from symme.problem.limits import MAX_ORDER
from symme.problem.problem import Problem
from symme.problem.scope import Scope
from symme.problem.statement import state
from symme.solvers import chebyshev_kernel as kernel
from symme.solvers.chebyshev_solution import ChebyshevSolution, WindowedSolution
from symme.solvers.first_mesh import stated_spread
from symme.solvers.series import Series
from symme.solvers.solution import Declined

SCOPE = Scope(
    "The Chebyshev route",
    (Interval,),
    functions=(Powers,),
    priors=(),
    intervals=False,
    errors=False,
)

_EXTREME_SCALE = 1e100
_MAX_WINDOWS = 4
_NEAR_ZERO, _ROUNDING_MARGIN = 1e-6, 100
"""A coefficient's sign is in doubt under the first, plus the second times the sensitivity."""

_TAIL_EFFECT = 1e-13
"""The most that the mass outside a window may move the density."""


_NORMAL_WIDTH, _USUAL_WIDTH = 10.5, 6
"""The half-width of a first window, in standard deviations: at order 2, and at any other."""

_LEANING, _LEANING_FACTOR = 1.2, 4
"""A mean this few deviations from an end suggests an exponential tail, and a wider window."""

_TAIL_STEPS = np.concatenate([1.12 ** np.arange(24), [1e2, 1e4]])
"""Distances from the window's middle, in half-widths, at which a tail is judged."""

_MAX_GROWTH, _BLIND_GROWTH = 8.0, 2.0
"""A window grows as far as its tail asks, up to the first factor; past that, by the second."""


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


def from_floats(moments: Any, support: Any) -> ChebyshevSolution | None:
    """Solve plain floats before any `Problem` is built. None leaves them to the router."""
    if not (plain := plain_floats(moments, support)):
        return None
    values, lower, upper, statement = plain
    series = Series.empty(len(values) - 1)
    if not kernel.solve_moments(values, lower, upper, series.packed, kernel.tables()):
        return None
    return ChebyshevSolution(series, lower, upper, statement)


def from_sums(
    sums: Floats, lower: float, upper: float, statement: Callable[[], Problem]
) -> ChebyshevSolution | None:
    """Solve for a sample's sums of T_0 … T_k on the support. None leaves them to the router."""
    series = Series.empty(len(sums) - 1)
    if len(sums) == 1 or not kernel.solve_sums(sums, series.packed, kernel.tables(), False):
        return None
    return ChebyshevSolution(series, lower, upper, statement)


def solve_by_series(problem: Problem) -> ChebyshevSolution | Declined:
    """Solve on the whole support or, if that is much wider than the density, on a window."""
    support, order = problem.domain, problem.size
    assert isinstance(support, Interval)
    mean, deviation = stated_spread(problem)
    if mean is not None and order == 1:
        deviation = 2 * float(min(mean - support.lower, support.upper - mean))
    if mean is None or deviation is None or not 1 / _EXTREME_SCALE < deviation < _EXTREME_SCALE:
        return Declined("the values give no mean and spread to place a series on")
    window = _first_window(support, mean, deviation, order)
    for _ in range(_MAX_WINDOWS):
        if isinstance(solved := _on_window(problem, window), Declined):
            return solved
        series, gain = solved
        if window == support:
            return ChebyshevSolution(series, window.lower, window.upper, problem.itself)
        if abs(series.coefficients[order]) < _NEAR_ZERO + _ROUNDING_MARGIN * series.sensitivity:
            return Declined("the last multiplier is so near zero that it may lie on a face")
        wider = _next_window(series.coefficients, window, support, math.log(_TAIL_EFFECT / gain))
        if wider == window:
            return WindowedSolution(series, window.lower, window.upper, problem.itself)
        window = wider
    return Declined("the tails outgrow every window")


def _on_window(problem: Problem, window: Interval) -> tuple[Series, float] | Declined:
    """The series, and how many times it magnifies an error in the means."""
    order = problem.size
    table = chebyshev_means(problem.independent_targets.table, window.lower, window.upper)
    means, *roundings = np.ascontiguousarray(to_floats(table).T)
    series, hessian = Series.empty(order), np.empty((order, order))
    if not kernel.solve_chebyshev(
        means, series.packed, hessian, kernel.tables(), kernel.EXACT_LENGTH_WEIGHT, False
    ):
        return Declined("no two Gauss rules agree")
    series.sensitivity[...] = sum(kernel.response(hessian, each) for each in roundings)
    if not series.sensitivity < kernel.TRUSTED:
        return Declined("its bound on the effect of rounding is too loose")
    return series, kernel.gain(hessian)


def _first_window(support: Interval, mean: Exact, deviation: float, order: int) -> Interval:
    half_width = mpq(deviation * (_NORMAL_WIDTH if order == 2 else _USUAL_WIDTH))
    if min(mean - support.lower, support.upper - mean) < _LEANING * deviation:
        half_width *= _LEANING_FACTOR
    return _fitted_to(support, mean - half_width, mean + half_width)


def _next_window(series: Floats, window: Interval, support: Interval, faint: float) -> Interval:
    """The same window if log(f·|T_k|) stays under `faint` outside it; otherwise a wider one."""
    middle, half = (window.lower + window.upper) / 2, (window.upper - window.lower) / 2
    peaks, ends = _stationary_points(series), []
    for side, edge, end in ((-1, window.lower, support.lower), (1, window.upper, support.upper)):
        last = min(float(side * (end - middle) / half), 1e300)
        u = np.concatenate([_TAIL_STEPS, side * peaks, [last]])
        u = np.sort(u[(u >= 1) & (u <= last)])
        with np.errstate(all="ignore"):
            logs = len(series) * np.arccosh(u) - chebyshev.chebval(side * u, series)
        if last == 1e300:  # at an open end, the leading term decides
            logs[-1] = -math.inf * series[-1] * side ** (len(series) - 1)
        heavy = np.flatnonzero(~(logs < faint))
        if edge == end or not len(heavy):
            ends.append(edge)
        else:
            growth = u[heavy[-1] + 1] * 1.05 if heavy[-1] + 1 < len(u) else math.inf
            ends.append(
                middle + side * half * mpq(growth if growth <= _MAX_GROWTH else _BLIND_GROWTH)
            )
    return _fitted_to(support, *ends)


def _fitted_to(support: Interval, lower: Exact, upper: Exact) -> Interval:
    """The window cut to the support, and stretched to an end that is near."""
    slack = (upper - lower) / 8
    return Interval(
        support.lower if lower - slack < support.lower else lower,
        support.upper if upper + slack > support.upper else upper,
    )


def _stationary_points(series: Floats) -> Floats:
    slope = chebyshev.chebder(series)
    if len(slope) < 2 or not abs(slope[-1]) > 1 / _EXTREME_SCALE:
        return np.empty(0)
    return np.linalg.eigvals(chebyshev.chebcompanion(slope)).real.astype(np.float64)
