"""The cdf table of a Chebyshev series, built in one compiled call."""

import math

import numpy as np
from gmpy2 import mpq

from symme._core.jit import compiled
from symme._core.numbers import Exact, Floats, to_pair
from symme.quadrature.cdf import Cumulative, Table, tabulate
from symme.quadrature.mesh import even_panels, place_nodes, split_panels
from symme.quadrature.refinement import COUNT, SAMPLES, assess
from symme.solvers.polynomials import from_chebyshev, products

_MOST_ROUNDS = 5


def from_series(
    coefficients: Floats, lower: Exact, upper: Exact, depth: float
) -> Cumulative | None:
    """What `cumulative` gives for this series of -log f; None if that takes more care."""
    if type(lower) in (int, float) and type(upper) in (int, float):
        ends = float(lower), 0.0, float(upper), 0.0, float(upper - lower)
    else:
        lower, upper = mpq(lower), mpq(upper)
        ends = *to_pair(lower), *to_pair(upper), float(upper - lower)
    panels, keys, logs, series, log_total, complete = series_table(
        coefficients, *ends, depth, *SAMPLES
    )
    if math.isnan(log_total):
        return None
    return Cumulative(Table(panels, keys, logs, series), log_total, complete)


@compiled
def series_table(
    chebyshev: Floats,
    lower_high: float,
    lower_low: float,
    upper_high: float,
    upper_low: float,
    width: float,
    depth: float,
    shares: Floats,
    weights: Floats,
) -> tuple[Floats, Floats, Floats, Floats, float, bool]:
    """The arrays of a `Table`, its log total (NaN if unresolved), and whether it is complete.

    `chebyshev` is the series of -log f, and `shares` and `weights` are those of `SAMPLES`.
    """
    factors, coefficients, curvature = from_chebyshev(chebyshev, lower_high, lower_low, width)
    pairs = np.empty((2, 2))
    pairs[0, 0], pairs[0, 1] = lower_high, lower_low
    pairs[1, 0], pairs[1, 1] = upper_high, upper_low
    anchor, start, stop, cut = even_panels(width, 2 + int(math.sqrt(curvature) / 4))
    rounds = 0
    while True:
        _, high, low, flat = place_nodes(pairs, anchor, start, stop, shares, weights)
        table = products(factors, high, low)
        for j in range(len(coefficients)):
            for i in range(len(flat)):
                flat[i] -= coefficients[j] * table[j, i]
        logs = flat.reshape((len(start), COUNT))
        pieces, _, complete = assess(logs, start, stop, depth, False)
        total = 0
        for count in pieces:
            total += count
        rounds += 1
        if total == len(start) or rounds > _MOST_ROUNDS:
            break
        start, stop, cut = split_panels(start, stop, cut, pieces)
        anchor = np.empty(total, np.int64)
        for p in range(total):
            anchor[p] = start[p] < 0
    panels, keys, log_total = tabulate(pairs, anchor, start, stop, cut, logs, depth)
    series = np.empty((2, len(start), 2, COUNT))
    return panels, keys, logs, series, log_total if total == len(start) else math.nan, complete
