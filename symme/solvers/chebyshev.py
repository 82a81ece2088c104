"""The fastest route: power moments on an interval, with a Chebyshev series as the exponent."""

import copy
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gmpy2 import mpq

from symme._core.chebyshev import chebyshev_means
from symme._core.numbers import Floats, to_float, to_floats
from symme.problem.arguments import as_exact_pairs, as_plain_floats, is_plain
from symme.problem.constraints import Powers, listed_powers
from symme.problem.domains import LARGEST_END, Interval
from symme.problem.limits import MAX_ORDER
from symme.problem.moments import Moments
from symme.problem.problem import Problem
from symme.problem.scope import Scope
from symme.problem.statement import state
from symme.solvers import chebyshev_kernel as kernel
from symme.solvers.chebyshev_solution import ChebyshevSolution, WindowedSolution
from symme.solvers.first_mesh import stated_spread
from symme.solvers.series import Series
from symme.solvers.solution import Declined
from symme.solvers.windows import MAX_WINDOWS, Window, first_window, solve_on_windows, try_window

SCOPE = Scope(
    "The Chebyshev route",
    (Interval,),
    functions=(Powers,),
    priors=(),
    intervals=False,
    errors=False,
)
_REAL_LINE = (-math.inf, math.inf)


def plain_floats(
    moments: Any, support: Any
) -> tuple[Floats, float, float, Callable[[], Problem]] | None:
    """Power moments in plain floats on a plain interval, and how to state that in full later."""
    if not _is_plain_interval(support):
        return None
    lower, upper = support
    kept: object
    if type(moments) is Moments:
        kept, values = moments, moments.floats
    elif type(moments) is dict:
        kept, values = moments.copy(), as_plain_floats(listed_powers(moments))
    else:
        values = as_plain_floats(moments)
        kept = tuple(moments) if type(moments) in (list, tuple) else values
    if values is None or not 1 < len(values) <= MAX_ORDER + 1:
        return None
    return values, float(lower), float(upper), functools.partial(state, kept, (lower, upper))


def from_floats(moments: Any, support: Any) -> ChebyshevSolution | None:
    """Solve plain floats before any `Problem` is built. None leaves them to the router."""
    if not (plain := plain_floats(moments, _REAL_LINE if support is None else support)):
        return None
    values, lower, upper, statement = plain
    series, rules = Series.empty(len(values) - 1), kernel.tables()
    if upper - lower < math.inf and kernel.solve_moments(
        values, lower, upper, series.packed, rules
    ):
        return ChebyshevSolution(series, lower, upper, statement)
    window = solve_on_windows(values, lower, upper, 1.0, series.packed, rules)
    return on_window(series, window, (lower, upper), statement)


def from_exact(moments: Any, support: Any) -> ChebyshevSolution | None:
    """`from_floats` for exact numbers, such as text, whose density fills a bounded support."""
    listed = listed_powers(moments) if type(moments) is dict else moments
    if not isinstance(listed, list | tuple) or not 1 < len(listed) <= MAX_ORDER + 1:
        return None
    if not (_is_plain_interval(support) and support[1] - support[0] < math.inf):
        return None
    if (pairs := as_exact_pairs(listed)) is None or pairs[1, 0]:
        return None
    lower, upper, series = float(support[0]), float(support[1]), Series.empty(len(listed) - 1)
    if not kernel.solve_pairs(pairs, lower, upper, series.packed, kernel.tables()):
        return None
    statement = functools.partial(state, copy.copy(moments), tuple(support))
    return ChebyshevSolution(series, lower, upper, statement)


def _is_plain_interval(ends: Any) -> bool:
    if type(ends) not in (tuple, list) or len(ends) != 2:
        return False
    lower, upper = ends
    if not (is_plain(lower) and is_plain(upper)):
        return False
    return not (LARGEST_END < -lower < math.inf or LARGEST_END < upper < math.inf)


def on_window(
    series: Series, window: Window, support: Window, statement: Callable[[], Problem]
) -> ChebyshevSolution | None:
    """The solution that `solve_on_windows` found, if it found one."""
    if math.isnan(window[0]):
        return None
    kind = ChebyshevSolution if window == support else WindowedSolution
    return kind(series, *window, statement)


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
    domain, order = problem.domain, problem.size
    assert isinstance(domain, Interval)
    mean, deviation = stated_spread(problem)
    if mean is None:
        return Declined("the values give no mean to place a series on")
    support = to_float(domain.lower - mean), to_float(domain.upper - mean)
    window, warm = first_window(support, 0.0, deviation or 0.0, order), False
    series = Series.empty(order)
    for attempt in range(MAX_WINDOWS):
        if math.isnan(window[0]):
            break
        lower = domain.lower if window[0] == support[0] else mean + mpq(window[0])
        upper = domain.upper if window[1] == support[1] else mean + mpq(window[1])
        table = chebyshev_means(problem.independent_targets.table, lower, upper)
        columns = np.ascontiguousarray(to_floats(table).T)
        wider, warm = try_window(
            columns[0],
            columns[1:],
            window,
            support,
            series.packed,
            kernel.tables(),
            kernel.EXACT_LENGTH_WEIGHT,
            warm,
            attempt == 0,
        )
        if wider == window:
            kind = ChebyshevSolution if window == support else WindowedSolution
            return kind(series, lower, upper, problem.itself)
        window = wider
    return Declined("no window gives a confirmed series with faint tails")
