"""Windows for a Chebyshev series, when the support is open or much wider than the density.

A window stands for the whole support once the series is shown to be too faint, everywhere outside
it, to move the density. Ends may be measured from any origin, so that floats resolve them.
"""

import math

import numpy as np

from symme._core.clenshaw import clenshaw
from symme._core.jit import compiled, fma, shared
from symme._core.numbers import EPSILON, Floats
from symme.solvers import chebyshev_kernel as kernel
from symme.solvers.chebyshev_kernel import gain, response, solve_chebyshev
from symme.solvers.conversion import change_basis, tabulate_powers
from symme.solvers.sensitivity import TRUSTED, sensitivity_on
from symme.solvers.series import EXTRAS, SENSITIVITY

Window = tuple[float, float]

MAX_WINDOWS = 9
NO_WINDOW = (math.nan, math.nan)

_NEAR_ZERO, _ROUNDING_MARGIN = 1e-6, 100
"""A coefficient's sign is in doubt under the first, plus the second times its rounding."""

_TAIL_EFFECT = 1e-13
"""The most that the mass outside a window may move the density."""

_NORMAL_WIDTH, _USUAL_WIDTH = 10.5, 6
"""The half-width of a first window, in standard deviations: at order 2, and at any other."""

_LEANING, _LEANING_FACTOR = 1.2, 4
"""A mean this few deviations from an end suggests an exponential tail, and a wider window."""

_MAX_GROWTH, _BLIND_GROWTH = 8.0, 2.0
"""A window grows as far as its tail asks, up to the first factor; past that, by the second."""

_NEARER = 1.3
"""Both ends move only if their tails turn heavy at distances within this factor of each other."""

_STRIDE, _LEAST_STRIDE, _MAX_STRIDES = 0.06, 1e-4, 400
"""A tail is walked in strides of this share of the distance, or as long as can be shown faint."""

_MEASURING_NODES = 96
_SHRINKING = 0.4
"""Peaks too sharp for a first window are tried on this share of it."""


@shared
def first_window(support: Window, mean: float, deviation: float, order: int) -> Window:
    """NO_WINDOW if there is no room for one. At order 1 `deviation` is not used."""
    room = min(mean - support[0], support[1] - mean)
    if order == 1:
        deviation = 2 * room
    if not (room > 0 and 1e-100 < deviation < 1e100):
        return NO_WINDOW
    half_width = deviation * (_NORMAL_WIDTH if order == 2 else _USUAL_WIDTH)
    if room < _LEANING * deviation:
        half_width *= _LEANING_FACTOR
    return _fitted_to(support, mean - half_width, mean + half_width)


@shared
def _fitted_to(support: Window, lower: float, upper: float) -> Window:
    """The window cut to the support, and stretched to an end that is near."""
    slack = (upper - lower) / 8
    return (
        support[0] if lower - slack < support[0] else lower,
        support[1] if upper + slack > support[1] else upper,
    )


@compiled
def try_window(
    means: Floats,
    roundings: Floats,
    window: Window,
    support: Window,
    result: Floats,
    rules: Floats,
    length_weight: float,
    warm: bool,
    is_first: bool,
) -> tuple[Window, bool]:
    """Solve for the means of T_1 … T_k on the window, which each row of `roundings` may add to.

    Returns the same window if `result` is now the answer, else the next one to try or NO_WINDOW;
    and whether `result` is a start for that one.
    """
    order = len(means)
    series, hessian = result[:-EXTRAS], np.empty((order, order))
    while not solve_chebyshev(means, result, hessian, rules, length_weight, warm):
        if not warm:
            margin = (window[1] - window[0]) * (1 - _SHRINKING) / 2
            inside = support[0] < window[0] and window[1] < support[1]
            narrower = (window[0] + margin, window[1] - margin)
            return (narrower if inside and is_first else NO_WINDOW), False
        warm = False
    bound = 0.0
    for rounding in roundings:
        bound += response(hessian, rounding.copy())
    wider, decays = window, False
    if window != support:
        faint = math.log(_TAIL_EFFECT / gain(hessian))
        wider, decays = _next_window(series, window, support, faint)
        if wider == window and abs(series[order]) < _NEAR_ZERO + _ROUNDING_MARGIN * bound:
            # The last multiplier may be zero, or of the other sign.
            return (support if support[1] - support[0] < math.inf else NO_WINDOW), False
    if wider != window:
        if decays:
            _move_series(series, window, wider)
        return wider, decays
    if not bound < TRUSTED:
        table = kernel.table_for(rules, order, max(_MEASURING_NODES, kernel.resolving(series)))
        bound = sensitivity_on(table, table[0], series[1:], means, hessian, roundings)
    result[SENSITIVITY] = bound
    return (window if bound < TRUSTED else NO_WINDOW), False


@compiled
def solve_on_windows(
    moments: Floats, lower: float, upper: float, coarseness: float, result: Floats, rules: Floats
) -> Window:
    """Solve for the floats 1, E[x], …, E[x**k], rounded `coarseness` times more than float64.

    Returns the window that the series is on, which may be the support, or NO_WINDOW.
    """
    order, support = len(moments) - 1, (lower, upper)
    table, work = np.empty((order + 1, order + 1, 2)), np.empty((order + 2, order))
    means, errors, roundings = work[0], work[1], work[2:]
    variance = fma(-moments[1], moments[1], moments[min(2, order)])
    window, warm = first_window(support, moments[1], variance**0.5, order), False
    weight = kernel.ROUNDED_LENGTH_WEIGHT
    for attempt in range(MAX_WINDOWS):
        converted = tabulate_powers(window[0], window[1], table)
        if not (converted and change_basis(moments, table, means, errors)):
            break
        for r in range(1, order + 1):
            rounding = moments[r] * coarseness * EPSILON / 2
            for j in range(1, order + 1):
                roundings[r - 1, j - 1] = table[j, r, 0] * rounding if r <= j else 0.0
        wider, warm = try_window(
            means, roundings, window, support, result, rules, weight, warm, attempt == 0
        )
        if wider == window:
            return window
        window = wider
    return NO_WINDOW


@compiled
def _next_window(
    series: Floats, window: Window, support: Window, faint: float
) -> tuple[Window, bool]:
    """The same window if the tails are faint, or a wider one; and whether the series suits it."""
    middle, half = (window[0] + window[1]) / 2, (window[1] - window[0]) / 2
    below = _tail_length(series, -1.0, 1 + (window[0] - support[0]) / half, faint)
    above = _tail_length(series, 1.0, 1 + (support[1] - window[1]) / half, faint)
    # A tail that rises again far out may no longer do so, once a nearer one has room.
    nearest = min(below[0], above[0])
    lower, upper = window
    if below[1] > 1 and below[0] <= _NEARER * nearest:
        lower = middle - half * min(below[1], _MAX_GROWTH if below[2] else _BLIND_GROWTH)
    if above[1] > 1 and above[0] <= _NEARER * nearest:
        upper = middle + half * min(above[1], _MAX_GROWTH if above[2] else _BLIND_GROWTH)
    return _fitted_to(support, lower, upper), below[2] and above[2]


@compiled
def _tail_length(
    series: Floats, side: float, end: float, faint: float
) -> tuple[float, float, bool]:
    """The first and last distance, in half-widths, at which log(f·T_{k+1}) may exceed `faint`; and
    whether f only falls there. They are inf and 1 if there is none.

    The exponent is held as its Taylor series at the point reached. Its negative terms bound how far
    it can fall within a stride, so no peak is stepped over.
    """
    count, u, first, last = len(series), 1.0, math.inf, 1.0
    if end == 1:
        return first, last, True
    taylor = np.zeros(count)
    for n in range(count):
        term = series[n] * (side if n % 2 else 1.0)
        for j in range(n + 1):
            taylor[j] += term
            term *= (n * n - j * j) / ((2 * j + 1) * (j + 1))
    for _ in range(_MAX_STRIDES):
        stride = u
        while stride > _LEAST_STRIDE and not _stays_faint(taylor, u, stride, faint):
            stride /= 4
        if stride <= _LEAST_STRIDE:
            stride, first = _STRIDE * u, min(first, u)
            last = u + 2 * stride
            if last > _MAX_GROWTH or not taylor[1] > 0:
                break
        elif _has_no_negative(taylor) and taylor[1] * (u - 1) >= count:
            return first, last, True  # from here on the exponent outgrows log T_{k+1}
        if u + stride >= end:
            return first, last, True
        for i in range(count - 1):
            for j in range(count - 2, i - 1, -1):
                taylor[j] += stride * taylor[j + 1]
        u += stride
    return min(first, u), math.inf, False


@shared
def _has_no_negative(terms: Floats) -> bool:
    """NumPy's `min` would take most of a second to compile."""
    count = 0
    for term in terms:
        count += term >= 0
    return count == len(terms)


@compiled
def _stays_faint(taylor: Floats, u: float, stride: float, faint: float) -> bool:
    fall = 0.0
    for j in range(len(taylor) - 1, 0, -1):
        # Horner's rule on intervals: the least that the terms from the j-th on can add.
        fall = min(fall + taylor[j], 0.0) * stride
    return len(taylor) * math.acosh(u + stride) - (taylor[0] + fall) < faint


@compiled
def _move_series(series: Floats, window: Window, wider: Window) -> None:
    """Rewrite the series as the same polynomial on the wider window."""
    count, old = len(series), series.copy()
    series[:] = 0.0
    for i in range(count):
        angle = math.pi * (i + 0.5) / count
        offset = wider[0] - window[0] + (wider[1] - wider[0]) * (1 + math.cos(angle)) / 2
        value = clenshaw(old, 2 * offset / (window[1] - window[0]) - 1)
        for j in range(1, count):
            series[j] += 2 * value * math.cos(j * angle) / count
