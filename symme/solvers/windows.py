"""The tuned path on the part of a wide or unbounded support that holds the mass."""

import math

import numpy as np
from gmpy2 import mpq
from numpy.polynomial import chebyshev

from symme._core.numbers import Exact, Floats
from symme.problem.domains import Interval

_STEPS = np.concatenate([1.12 ** np.arange(24), [1e2, 1e4]])
"""Distances from the window's middle, in half-widths, at which a tail is judged."""


def first_window(support: Interval, mean: Exact, deviation: float, order: int) -> Interval:
    """Wide enough for a normal, or for an exponential if the mass leans on an end."""
    reach = mpq(deviation * (10.5 if order == 2 else 6))
    leaning = min(mean - support.lower, support.upper - mean) < 1.2 * deviation
    reach *= 4 if leaning else 1
    return _within(support, mean - reach, mean + reach)


def next_window(
    coefficients: Floats, window: Interval, support: Interval, faint: float
) -> Interval:
    """The series' own window if log(f·|T_k|) stays under `faint` past it; else a wider one."""
    middle, half = (window.lower + window.upper) / 2, (window.upper - window.lower) / 2
    peaks = _stationary(coefficients)
    ends = []
    for side, edge, end in ((-1, window.lower, support.lower), (1, window.upper, support.upper)):
        last = min(float(side * (end - middle) / half), 1e300)
        u = np.concatenate([_STEPS, side * peaks, [last]])
        u = np.sort(u[(u >= 1) & (u <= last)])
        with np.errstate(all="ignore"):
            logs = len(coefficients) * np.arccosh(u) - chebyshev.chebval(side * u, coefficients)
        if last == 1e300:
            logs[-1] = -math.inf * coefficients[-1] * side ** (len(coefficients) - 1)
        bright = np.flatnonzero(~(logs < faint))
        if edge == end or not len(bright):
            ends.append(edge)
        else:
            reach = u[bright[-1] + 1] * 1.05 if bright[-1] + 1 < len(u) else math.inf
            ends.append(middle + side * half * mpq(min(reach, 2.0 if reach > 8 else 8.0)))
    return _within(support, *ends)


def _within(support: Interval, lower: Exact, upper: Exact) -> Interval:
    """The window cut to the support, and stretched to an end that is near."""
    slack = (upper - lower) / 8
    return Interval(
        support.lower if lower - slack < support.lower else lower,
        support.upper if upper + slack > support.upper else upper,
    )


def _stationary(series: Floats) -> Floats:
    slope = chebyshev.chebder(series)
    if len(slope) < 2 or not abs(slope[-1]) > 1e-100:
        return np.empty(0)
    return np.linalg.eigvals(chebyshev.chebcompanion(slope)).real.astype(np.float64)
