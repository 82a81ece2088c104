"""The tuned path: power moments on a bounded interval, in one compiled call.

The exponent is a Chebyshev series on the support. Newton's method runs on Gauss rules of growing
size, and an answer is confirmed when a rule that played no part in it agrees. Whatever this path
cannot confirm goes to the adaptive solver.
"""

import functools
import math

import numpy as np

from symme._core.jit import compiled, in_place
from symme._core.ldl import substitute
from symme._core.numbers import EPSILON, Floats, long_floats
from symme.problem.limits import MAX_ORDER
from symme.quadrature.rules import gauss
from symme.solvers.conversion import change_basis, tabulate_powers
from symme.solvers.duals import minimise_table
from symme.solvers.newton import Settings
from symme.solvers.series import ERROR, ITERATIONS, SENSITIVITY

SIZES = (32, 48, 64, 96, 144, 224, 352, 544)
CONFIRMED = 1e-10
"""The largest relative change of the density that the confirming rule may ask for."""
ROUNDED_REACH, EXACT_REACH = 1e-4, 0.1
"""`reach` for Newton. Rounded input leaves far tails less certain than the solver does."""
TRUSTED = 1e-3
"""This path's sensitivity is a loose bound. Past this, the adaptive solver measures it."""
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
def solve_chebyshev(
    means: Floats, result: Floats, hessian: Floats, rules: Floats, reach: float, warm: bool
) -> bool:
    """Solve for the means of T_1 … T_k. If `warm`, start from the coefficients in `result`."""
    order = len(means)
    multipliers = result[1 : order + 1]
    if not warm and not _guess(means, multipliers):
        return False
    least = min(5 * order, 224)
    start = total = 0
    fresh = True
    settings = Settings(3e-6, 50, -9.0, reach, EPSILON)
    work = np.empty(6 * order + 1 + SIZES[-1])
    for r in range(order):
        work[r] = 1.0
    for nodes in SIZES:
        table = rules[start : start + (2 * order + 1) * nodes].reshape((2 * order + 1, nodes))
        start += _ROWS * nodes
        if nodes < least:
            continue
        steps, size, value = minimise_table(
            table, means, multipliers, work[:order], hessian, work[order:], settings
        )
        total += steps
        if not size <= 3e-6:
            # Narrow peaks may have moments that no distribution on so few nodes has.
            if warm or not _guess(means, multipliers):
                return False
            least, fresh = 2 * nodes, True
            continue
        bend = 0.0
        for r in range(order):
            value -= multipliers[r] * means[r]
            bend += abs(multipliers[r]) * (r + 1) ** 2
        # With the exponent's curvature this small, no peak can hide between the nodes.
        resolved = bend * (math.pi / nodes) ** 2 < 64
        if steps == 1 and size <= CONFIRMED and resolved and not fresh:
            result[0] = value
            result[ITERATIONS], result[ERROR] = total, size
            return True
        fresh = False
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
    precision = max(-6.0, (1 / variance - 1 / natural) * (1 + min(variance / natural, 1.0)))
    multipliers[0] -= mean * precision
    multipliers[1] = precision / 4
    return variance > 1e-4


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
        and solve_converted(means, errors, result, hessian, rules, order < 0)
    )


@compiled
def solve_converted(
    means: Floats, errors: Floats, result: Floats, hessian: Floats, rules: Floats, warm: bool
) -> bool:
    """Solve for means with these errors, which are overwritten. False if they may matter."""
    if not solve_chebyshev(means, result, hessian, rules, ROUNDED_REACH, warm):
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
