"""Compiled loops over the rows of a batch. `ends` holds a row's lower and upper bound."""

import math

import numpy as np

from symme.approximations import kernel
from symme.approximations.kernel import FIGURES, GAIN, ROUNDING, TERMS, VECTORS, WEIGHTS
from symme.arithmetic import EPSILON, Floats, Integers, Mask
from symme.compiling import compiled, in_place
from symme.numerics.chebyshev import EXTRAS, solve_converted
from symme.numerics.conversion import change_basis, tabulate_powers
from symme.numerics.cumulative import probabilities, quantiles
from symme.numerics.series_table import series_table


@in_place
def _converted(
    rows: Floats, ends: Floats, i: int, table: Floats, means: Floats, errors: Floats
) -> bool:
    """Convert row i. The table is made again only when the bounds change."""
    moved = i == 0 or ends[i, 0] != ends[i - 1, 0] or ends[i, 1] != ends[i - 1, 1]
    if moved and not tabulate_powers(ends[i, 0], ends[i, 1], table):
        table[0, 0, 0] = 0.0
    return table[0, 0, 0] == 1 and change_basis(rows[i], table, means, errors)


@compiled
def solve_rows(rows: Floats, ends: Floats, results: Floats, solved: Mask, rules: Floats) -> None:
    """Where `solved` is set on entry, the row of `results` holds a start."""
    order = rows.shape[1] - 1
    table, hessian = np.empty((order + 1, order + 1, 2)), np.empty((order, order))
    means, errors = np.empty(order), np.empty(order)
    for i in range(len(rows)):
        warm, solved[i] = solved[i], False
        while _converted(rows, ends, i, table, means, errors):
            solved[i] = solve_converted(means, errors, results[i], hessian, rules, warm)
            if solved[i] or not warm:
                break
            warm = False


@compiled
def project_rows(rows: Floats, ends: Floats, series: Floats, solved: Mask, inverse: Floats) -> None:
    """Algorithm 1."""
    count = rows.shape[1]
    table, work = np.empty((count, count, 2)), np.empty((count, count))
    _project_rows(rows, ends, series, solved, inverse, table, work, np.ones(count), np.empty(count))


@in_place
def _project_rows(
    rows: Floats,
    ends: Floats,
    series: Floats,
    solved: Mask,
    inverse: Floats,
    table: Floats,
    work: Floats,
    means: Floats,
    errors: Floats,
) -> None:
    for i in range(len(rows)):
        solved[i] = _converted(rows, ends, i, table, means[1:], errors[1:])
        solved[i] &= errors[-1] < kernel.PLAIN and kernel.is_inside(means, errors[-1], work)
        kernel.project_polynomial(means, inverse, series[i])


@compiled
def approximate_rows(
    rows: Floats,
    ends: Floats,
    series: Floats,
    solved: Mask,
    subsets: Integers,
    coarse: Floats,
    fine: Floats,
    to_series: Floats,
) -> None:
    """Algorithms 2 and up, kept as Chebyshev series through their values on the fine rule."""
    count = rows.shape[1]
    values, curve = np.empty((count, fine.shape[1])), np.empty(fine.shape[1])
    for i in range(len(rows)):
        fit = kernel.empty_fit(count - 1)
        solved[i] = kernel.read_moments(rows[i], ends[i, 0], ends[i, 1], fit)
        solved[i] = solved[i] and kernel.fit_basis_on(fit, subsets, coarse, fine, values)
        figures = fit[VECTORS, FIGURES]
        growth = figures[GAIN] * figures[TERMS]
        solved[i] &= growth * EPSILON <= kernel.MOST_ERROR and growth * figures[ROUNDING] < 1e-3
        if not solved[i]:
            continue
        for n in range(len(curve)):
            curve[n] = 0.0
            for j in range(count):
                curve[n] += fit[VECTORS, WEIGHTS, j] * values[j, n]
        for j in range(len(to_series)):
            term = kernel.dot(to_series[j], curve)
            if j < series.shape[1]:
                series[i, j] = term
            elif abs(term) > 1e-13 + 8 * EPSILON * figures[TERMS]:
                solved[i] = False


@in_place
def sum_series(series: Floats, ends: Floats, x: Floats) -> None:
    """Overwrite x[i, n], taken into the support, with row i's Chebyshev series there."""
    for i in range(len(x)):
        scale = 4 / (ends[i, 1] - ends[i, 0])
        for n in range(x.shape[1]):
            twice = (x[i, n] - ends[i, 0]) * scale - 2
            twice = -2.0 if twice < -2 else 2.0 if twice > 2 else twice
            newer = older = 0.0
            for j in range(series.shape[1] - 1, 0, -1):
                newer, older = series[i, j] + twice * newer - older, newer
            x[i, n] = series[i, 0] + twice / 2 * newer - older


@compiled
def distribute_rows(
    results: Floats,
    ends: Floats,
    solved: Mask,
    values: Floats,
    side: int,
    invert: bool,
    depth: float,
    trusted: float,
    shares: Floats,
    weights: Floats,
) -> None:
    """Overwrite each row of values with its tail masses or, if `invert`, its quantiles.

    A row whose table is too shallow for them is left as it was, and unset in `solved`.
    """
    found = np.empty(values.shape[1])
    for i in range(len(values)):
        if not solved[i]:
            continue
        lower, upper = ends[i, 0], ends[i, 1]
        panels, keys, logs, series, log_total, complete = series_table(
            results[i, :-EXTRAS], lower, 0.0, upper, 0.0, upper - lower, depth, shares, weights
        )
        if invert:
            least = quantiles(panels, keys, logs, series, values[i], side, lower, upper, found)
        else:
            least = probabilities(panels, keys, logs, series, values[i], side, found)
        solved[i] = not math.isnan(log_total) and (complete or least >= trusted)
        for n in range(len(found) if solved[i] else 0):
            whole = not invert and (values[i, n] <= lower if side else values[i, n] >= upper)
            values[i, n] = 1.0 if whole else found[n]
