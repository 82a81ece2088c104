"""Power moments on a bounded interval, solved in one compiled call.

The exponent is a Chebyshev series on the support. Newton's method runs on Gauss rules of growing
size, and an answer is confirmed when a rule that played no part in it agrees. Each kernel fills the
array of a `Series`, and returns False for whatever it cannot confirm.
"""

import functools
import math

import numpy as np

from symme._core.jit import compiled, in_place, shared
from symme._core.ldl import substitute
from symme._core.numbers import EPSILON, Floats, long_floats
from symme.problem.limits import MAX_ORDER
from symme.quadrature.rules import gauss
from symme.solvers.conversion import change_basis, tabulate_powers
from symme.solvers.duals import minimise_table
from symme.solvers.newton import Settings
from symme.solvers.sensitivity import TRUSTED
from symme.solvers.series import ERROR, ITERATIONS, SENSITIVITY

SIZES = (32, 48, 64, 96, 144, 224, 352, 544)
"""The ladder of Gauss rules."""

CONFIRMED = 1e-10
"""The largest relative change of the density that the confirming rule may ask for."""
ROUNDED_LENGTH_WEIGHT, EXACT_LENGTH_WEIGHT = 1e-4, 0.1
"""`Settings.length_weight`. Rounded input leaves far tails less certain than the solver does."""

_TOLERANCE, _MAX_STEPS = 3e-6, 150
"""A last step of this size leaves an error of its square."""

_FLOOR = -9.0
"""A dual this low is the entropy of a peak narrower than the finest rule resolves."""

_NODES_PER_ORDER, _MOST_FIRST_NODES = 5, 224
_RESOLVED_CURVATURE = 64
"""With the exponent's curvature over a gap between nodes under this, no peak can hide there."""

_LEAST_VARIANCE = 1e-4
"""On [-1, 1]. A narrower density is left to a window or to the adaptive route."""

_MOST_LOST_BY_FLOATS = 1e-3
"""Pairs lose about epsilon times what floats do, so under this their means are right to an ulp."""

_MOST_CONCAVE = -6.0
_ROWS = 2 * MAX_ORDER + 1


@functools.cache
def tables() -> Floats:
    """The kernel's table for each rule, flattened end to end."""
    parts = []
    for size in SIZES:
        nodes, weights = gauss(size)
        with long_floats() as widen:
            table = np.polynomial.chebyshev.chebvander(2 * widen(nodes) - 1, _ROWS - 1).T
        table[0] = np.log(2 * weights)
        parts.append(table.astype(np.float64).ravel())
    return np.concatenate(parts)


@compiled
def table_for(rules: Floats, order: int, least: float) -> Floats:
    """The table of the first rule with this many nodes, or else of the finest."""
    start = 0
    for nodes in SIZES:
        if nodes >= least or nodes == SIZES[-1]:
            break
        start += _ROWS * nodes
    return rules[start : start + (2 * order + 1) * nodes].reshape((2 * order + 1, nodes))


@shared
def resolving(series: Floats) -> float:
    """The number of nodes between which no peak of this series can hide."""
    curvature = 0.0
    for j in range(1, len(series)):
        curvature += abs(series[j]) * j**2
    return math.pi * math.sqrt(curvature / _RESOLVED_CURVATURE)


@compiled
def solve_chebyshev(
    means: Floats, result: Floats, hessian: Floats, rules: Floats, length_weight: float, warm: bool
) -> bool:
    """Solve for the means of T_1 … T_k. If `warm`, start from the coefficients in `result`."""
    order = len(means)
    multipliers = result[1 : order + 1]
    if not warm and not _guess(means, multipliers):
        return False
    least = min(_NODES_PER_ORDER * order, _MOST_FIRST_NODES)
    total, first_rule = 0, True
    settings = Settings(_TOLERANCE, _MAX_STEPS, _FLOOR, length_weight, EPSILON)
    work = np.empty(6 * order + 1 + SIZES[-1])
    scales, room = work[:order], work[order:]
    for r in range(order):
        scales[r] = 1.0
    for nodes in SIZES:
        if nodes < least:
            continue
        table = table_for(rules, order, float(nodes))
        steps, size, value = minimise_table(
            table, means, multipliers, scales, hessian, room, settings
        )
        total += steps
        if not size <= _TOLERANCE:
            # Narrow peaks may have moments that no distribution on so few nodes has.
            if warm or not _guess(means, multipliers):
                return False
            least, first_rule = 2 * nodes, True
            continue
        for r in range(order):
            value -= multipliers[r] * means[r]
        resolved = nodes > resolving(result[: order + 1])
        if steps == 1 and size <= CONFIRMED and resolved and not first_rule:
            result[0] = value
            result[ITERATIONS], result[ERROR] = total, size
            return True
        first_rule = False
    return False


@in_place
def _guess(means: Floats, multipliers: Floats) -> bool:
    """Start from the exponential with this mean, bent to the variance. False if too narrow."""
    for r in range(len(means)):
        multipliers[r] = 0.0
    mean, room = means[0], 1 - means[0] ** 2
    # Cohen's approximation to the inverse of Langevin's function, and the variance that it gives.
    multipliers[0], natural = -mean * (2 + room) / room, room**2 / (2 + room)
    if len(means) == 1 or not room > 0:
        return room > 0
    variance = (means[1] + 1) / 2 - mean**2
    # The bounds damp the effect of a small bend by about half.
    precision = max(
        _MOST_CONCAVE, (1 / variance - 1 / natural) * (1 + min(variance / natural, 1.0))
    )
    multipliers[0] -= mean * precision
    multipliers[1] = precision / 4
    return variance > _LEAST_VARIANCE


@compiled
def response(hessian: Floats, change: Floats) -> float:
    """A bound on the relative change of the density when the means move by `change`."""
    substitute(hessian, change)
    total = 0.0
    for entry in change:
        total += abs(entry)
    # Once for the exponent, and once for the normalising constant.
    return 2 * total


@compiled
def gain(hessian: Floats) -> float:
    """`response` to an error of 1 in every mean, whatever their signs."""
    change, total = np.empty(len(hessian)), 0.0
    for r in range(len(change)):
        for j in range(len(change)):
            change[j] = j == r
        total += response(hessian, change)
    return total


@compiled
def solve_moments(
    moments: Floats, lower: float, upper: float, result: Floats, rules: Floats
) -> bool:
    """Solve for the floats 1, E[x], …, E[x**k]."""
    order = len(moments) - 1
    table, work = np.empty((order + 1, order + 1, 2)), np.empty((order + 2, order))
    means, errors, hessian = work[0], work[1], work[2:]
    return (
        tabulate_powers(lower, upper, table)
        and change_basis(moments, table, means, errors)
        and solve_converted(means, errors, result, hessian, rules, False)
    )


@compiled
def solve_pairs(pairs: Floats, lower: float, upper: float, result: Floats, rules: Floats) -> bool:
    """Solve for exact moments, each given as a float and what it lost to rounding."""
    order = pairs.shape[1] - 1
    table, work = np.empty((order + 1, order + 1, 2)), np.empty((order + 2, order))
    means, errors, hessian = work[0], work[1], work[2:]
    if not (tabulate_powers(lower, upper, table) and change_basis(pairs[0], table, means, errors)):
        return False
    for j in range(1, order + 1):
        if not errors[j - 1] < _MOST_LOST_BY_FLOATS:
            return False
        for r in range(1, j + 1):
            means[j - 1] += table[j, r, 0] * pairs[1, r]
    result[SENSITIVITY] = 0.0
    return solve_chebyshev(means, result, hessian, rules, EXACT_LENGTH_WEIGHT, False)


@compiled
def solve_converted(
    means: Floats, errors: Floats, result: Floats, hessian: Floats, rules: Floats, warm: bool
) -> bool:
    """Solve for means with these errors, which are overwritten. False if they may matter."""
    if not solve_chebyshev(means, result, hessian, rules, ROUNDED_LENGTH_WEIGHT, warm):
        return False
    largest = 0.0
    for error in errors:
        largest = max(largest, error)
    result[SENSITIVITY] = _worst_response(hessian, errors)
    if not result[SENSITIVITY] < TRUSTED:
        result[SENSITIVITY] = gain(hessian) * largest
    return result[SENSITIVITY] < TRUSTED


@in_place
def _worst_response(factors: Floats, errors: Floats) -> float:
    """A quick, loose bound on `response`: the substitution, with no cancellation in it."""
    total = 0.0
    for r in range(len(errors)):
        for s in range(r):
            errors[r] += abs(factors[r, s]) * errors[s]
    for r in range(len(errors) - 1, -1, -1):
        errors[r] *= factors[r, r]
        for s in range(r + 1, len(errors)):
            errors[r] += abs(factors[s, r]) * errors[s]
        total += errors[r]
    return 2 * total


@compiled
def solve_sums(sums: Floats, result: Floats, rules: Floats, warm: bool) -> bool:
    """Solve for the sums of T_0 … T_k over samples."""
    order = len(sums) - 1
    work = np.empty((order + 2, order))
    for r in range(order):
        work[0, r], work[1, r] = sums[r + 1] / sums[0], EPSILON
    return solve_converted(work[0], work[1], result, work[2:], rules, warm)
