"""Compiled loops over the rows of a batch.

`ends` holds a row's lower and upper bound, and `coarseness` how many times larger the rounding of
the rows is than that of float64.
"""

import math

import numpy as np

from symme._core.clenshaw import clenshaw
from symme._core.jit import compiled, exp, fma, in_place, vectorised
from symme._core.numbers import EPSILON, Floats, Integers, Mask
from symme.approximations.moment_system import (
    FIGURES,
    GAIN,
    MAX_ERROR,
    MEANS,
    ROUNDING,
    TERM_SIZES,
    VECTORS,
    WEIGHTS,
    dot,
    empty_fit,
    fit_basis_on,
    project_polynomial,
    read_moments,
)
from symme.feasibility.float_hankel import is_inside, is_outside
from symme.quadrature.cdf import probabilities, quantiles
from symme.solvers.chebyshev_cdf import series_table
from symme.solvers.chebyshev_kernel import resolving, response, solve_converted
from symme.solvers.conversion import change_basis, tabulate_powers
from symme.solvers.sensitivity import TRUSTED
from symme.solvers.series import EXTRAS, SENSITIVITY
from symme.solvers.windows import solve_on_windows

_DROPPED_TERM = 1e-13
"""The most, besides rounding, that a term left off an approximation's series may be."""


@in_place
def _converted(
    rows: Floats,
    ends: Floats,
    coarseness: float,
    i: int,
    table: Floats,
    means: Floats,
    errors: Floats,
) -> bool:
    """Write row i's Chebyshev means and their errors. False if it has none to trust.

    `table` is kept from row to row until the bounds change. A first entry of 0 marks bad bounds.
    """
    moved = i == 0 or ends[i, 0] != ends[i - 1, 0] or ends[i, 1] != ends[i - 1, 1]
    if moved and not tabulate_powers(ends[i, 0], ends[i, 1], table):
        table[0, 0, 0] = 0.0
    valid = table[0, 0, 0] == 1 and change_basis(rows[i], table, means, errors)
    if coarseness > 1:
        for r in range(len(errors)):
            errors[r] *= coarseness
    return valid


@compiled
def solve_rows(
    rows: Floats, ends: Floats, coarseness: float, results: Floats, solved: Mask, rules: Floats
) -> None:
    """Fill a packed `Series` for each row. Where `solved` is set on entry, it holds a start."""
    order = rows.shape[1] - 1
    table, hessian = np.empty((order + 1, order + 1, 2)), np.empty((order, order))
    means, errors = np.empty(order), np.empty(order)
    for i in range(len(rows)):
        warm, solved[i] = solved[i], False
        # A warm start that fails is followed by a cold one. Each try overwrites the errors.
        while _converted(rows, ends, 1.0, i, table, means, errors):
            solved[i] = solve_converted(means, errors, results[i], hessian, rules, warm)
            if solved[i] or not warm:
                break
            warm = False
        if solved[i] and coarseness > 1:
            # One moment's rounding moves all the means together, and most of its effect cancels.
            moved = 0.0
            for r in range(1, order + 1):
                for j in range(1, order + 1):
                    errors[j - 1] = table[j, r, 0] * rows[i, r] if r <= j else 0.0
                moved += response(hessian, errors) * coarseness * EPSILON / 2
            results[i, SENSITIVITY], solved[i] = moved, moved < TRUSTED


@compiled
def window_rows(
    rows: Floats,
    ends: Floats,
    coarseness: float,
    results: Floats,
    solved: Mask,
    windows: Floats,
    chosen: Integers,
    rules: Floats,
) -> None:
    """Solve the chosen rows on windows. `windows` is written only for those that succeed."""
    for i in chosen:
        window = solve_on_windows(rows[i], ends[i, 0], ends[i, 1], coarseness, results[i], rules)
        solved[i] = not math.isnan(window[0])
        if solved[i]:
            windows[i, 0], windows[i, 1] = window


@compiled
def find_impossible(rows: Floats, ends: Floats, coarseness: float, impossible: Mask) -> None:
    """Mark the rows with a moment far outside the range that the lower moments plainly leave it."""
    count = rows.shape[1]
    table, work = np.empty((count, count, 2)), np.empty((count, count))
    means, errors = np.ones(count), np.empty(count)
    for i in range(len(rows)):
        if _converted(rows, ends, coarseness, i, table, means[1:], errors[1:]):
            impossible[i] = is_outside(means, errors, work)


@compiled
def project_rows(
    rows: Floats,
    ends: Floats,
    coarseness: float,
    series: Floats,
    solved: Mask,
    inverse: Floats,
    gain: float,
) -> None:
    """Algorithm 1, which magnifies an error in the means by `gain` at most."""
    count = rows.shape[1]
    work = np.empty((count, count, 2)), np.empty((count, count)), np.ones(count), np.empty(count)
    _project_rows(rows, ends, coarseness, series, solved, inverse, gain, work)


@in_place
def _project_rows(
    rows: Floats,
    ends: Floats,
    coarseness: float,
    series: Floats,
    solved: Mask,
    inverse: Floats,
    gain: float,
    work: tuple[Floats, Floats, Floats, Floats],
) -> None:
    """The loop, kept apart from the making of arrays so that it counts no references."""
    table, factors, means, errors = work
    for i in range(len(rows)):
        solved[i] = _converted(rows, ends, coarseness, i, table, means[1:], errors[1:])
        solved[i] &= gain * errors[-1] < TRUSTED and is_inside(means, errors[-1], factors)
        project_polynomial(means, inverse, series[i])


@compiled
def approximate_rows(
    rows: Floats,
    ends: Floats,
    coarseness: float,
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
        fit = empty_fit(count - 1)
        solved[i] = read_moments(rows[i], ends[i, 0], ends[i, 1], fit)
        figures = fit[VECTORS, FIGURES]
        figures[ROUNDING] *= coarseness
        means = fit[VECTORS, MEANS, :count]
        solved[i] = solved[i] and is_inside(means, figures[ROUNDING], values)
        solved[i] = solved[i] and fit_basis_on(fit, subsets, coarse, fine, values)
        growth = figures[GAIN] * figures[TERM_SIZES]
        solved[i] &= growth * EPSILON <= MAX_ERROR and growth * figures[ROUNDING] < TRUSTED
        if not solved[i]:
            continue
        for n in range(len(curve)):
            curve[n] = 0.0
            for j in range(count):
                curve[n] += fit[VECTORS, WEIGHTS, j] * values[j, n]
        for j in range(len(to_series)):
            term = dot(to_series[j], curve)
            if j < series.shape[1]:
                series[i, j] = term
            elif abs(term) > _DROPPED_TERM + 8 * EPSILON * figures[TERM_SIZES]:
                solved[i] = False


@in_place
def sum_series(series: Floats, windows: Floats, x: Floats) -> None:
    """Overwrite x[i, n] with row i's Chebyshev series there."""
    for i in range(len(x)):
        scale = 2 / (windows[i, 1] - windows[i, 0])
        for n in range(x.shape[1]):
            x[i, n] = clenshaw(series[i], (x[i, n] - windows[i, 0]) * scale - 1)


@vectorised
def weighted_sums(
    series: Floats,
    rows: Integers,
    is_exponent: bool,
    rule_size: int,
    nodes: Floats,
    weights: Floats,
    values: Floats,
    sums: Floats,
    sizes: Floats,
) -> None:
    """For each of these rows, write its mass and E[g] on a rule in t, and the sizes of their terms.

    If there is room, three more follow for each orthonormal polynomial ψ_j: E[g·ψ_j], and the a and
    b of b·ψ_j = (t - a)·ψ_{j-1} - b'·ψ_{j-2}, by Stieltjes' procedure. `nodes`, `weights` and the
    `values` of g have a line for each row, or one for all. The mass is NaN if a peak could hide
    from a Gauss rule of this size.
    """
    count = nodes.shape[1]
    newer, older, masses = np.empty(count), np.empty(count), np.empty(count)
    for r in range(len(rows)):
        own = min(r, len(nodes) - 1)
        t, w, g = nodes[own], weights[own], values[min(r, len(values) - 1)]
        # Clenshaw's recurrence, with the loop over the nodes innermost so that it is vectorised.
        for n in range(count):
            newer[n] = older[n] = 0.0
        for j in range(series.shape[1] - 1, 0, -1):
            term = series[rows[r], j]
            for n in range(count):
                newer[n], older[n] = fma(2 * t[n], newer[n], term - older[n]), newer[n]
        term = series[rows[r], 0]
        mass = size = total = 0.0
        for n in range(count):
            value = fma(t[n], newer[n], term - older[n])
            masses[n] = w[n] * (exp(-value) if is_exponent else value / 2)
            product = masses[n] * g[n] if masses[n] else 0.0
            mass, size, total = mass + masses[n], size + abs(product), total + product
        is_resolved = not is_exponent or rule_size > resolving(series[rows[r]])
        sums[r, 0], sums[r, 1], sizes[r, 1] = mass if is_resolved else math.nan, total, size
        if sums.shape[1] > 2:
            _orthonormalise(t, masses, mass, g, newer, older, sums[r, 2:], sizes[r, 2:])


@in_place
def _orthonormalise(
    t: Floats,
    masses: Floats,
    mass: float,
    g: Floats,
    newer: Floats,
    older: Floats,
    sums: Floats,
    sizes: Floats,
) -> None:
    for n in range(len(t)):
        newer[n], older[n], masses[n] = 1.0, 0.0, masses[n] / mass
    norm = 0.0
    for j in range(0, len(sums), 3):
        centre = square = total = size = 0.0
        for n in range(len(t)):
            centre += masses[n] * t[n] * newer[n] ** 2
        for n in range(len(t)):
            newer[n], older[n] = (t[n] - centre) * newer[n] - norm * older[n], newer[n]
            square += masses[n] * newer[n] ** 2
        norm = math.sqrt(square)
        for n in range(len(t)):
            newer[n] /= norm
            product = masses[n] * newer[n] * g[n] if masses[n] else 0.0
            total, size = total + product, size + abs(product)
        sums[j], sums[j + 1], sums[j + 2] = total, centre, norm
        sizes[j], sizes[j + 1], sizes[j + 2] = size, 1.0, norm


@compiled
def power_tables(windows: Floats, tables: Floats) -> None:
    """Write tables[i, j, r], the coefficient of x**r in T_j on window i."""
    size = tables.shape[1]
    pairs = np.empty((size, size, 2))
    for i in range(len(windows)):
        tabulate_powers(windows[i, 0], windows[i, 1], pairs)
        for j in range(size):
            for r in range(size):
                tables[i, j, r] = pairs[j, r, 0] if r <= j else 0.0


@compiled
def distribute_rows(
    results: Floats,
    ends: Floats,
    windows: Floats,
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

    Each row gets a table of its cdf, down to panels `depth` e-folds light. A row that needs a tail
    under `trusted` from an incomplete table is left as it was, and unset in `solved`.
    """
    found = np.empty(values.shape[1])
    for i in range(len(values)):
        if not solved[i]:
            continue
        lower, upper, first, last = ends[i, 0], ends[i, 1], windows[i, 0], windows[i, 1]
        panels, keys, logs, series, log_total, complete = series_table(
            results[i, :-EXTRAS], first, 0.0, last, 0.0, last - first, depth, shares, weights
        )
        complete &= first == lower and last == upper
        if invert:
            least = quantiles(panels, keys, logs, series, values[i], side, lower, upper, found)
        else:
            least = probabilities(panels, keys, logs, series, values[i], side, found)
        solved[i] = not math.isnan(log_total) and (complete or least >= trusted)
        if not solved[i]:
            continue
        for n in range(len(found)):
            is_past_far_end = values[i, n] <= lower if side else values[i, n] >= upper
            values[i, n] = 1.0 if is_past_far_end and not invert else found[n]
