"""The tuned path: power moments on a bounded interval, in one compiled call.

The exponent is a Chebyshev series on the support. Newton's method runs on Gauss rules of growing
size, and an answer is confirmed when a rule that played no part in it agrees. Whatever this path
cannot confirm goes to the adaptive solver.
"""

import functools
import math

import numpy as np

from symme.arithmetic import EPSILON, Floats
from symme.compiling import compiled, pair_add, pair_multiply, two_sum
from symme.numerics.newton import minimise_table, substitute
from symme.numerics.rules import gauss
from symme.problem.limits import MAX_ORDER

SIZES = (32, 48, 64, 96, 144, 224, 352, 544)
CONFIRMED = 1e-10
"""The largest relative change of the density that the confirming rule may ask for."""
ROUNDED_REACH, EXACT_REACH = 1e-4, 0.1
"""`reach` for Newton. Rounded input leaves far tails less certain than the solver does."""
_ROWS = 2 * MAX_ORDER + 1

# A result is the k + 1 coefficients of -log f on [-1, 1], followed by these.
ITERATIONS, ERROR, SENSITIVITY = -3, -2, -1
EXTRAS = 3


@functools.cache
def tables() -> Floats:
    """The kernel's table for each rule, flattened end to end."""
    parts = []
    for size in SIZES:
        nodes, weights = gauss(size)
        table = np.polynomial.chebyshev.chebvander(2 * nodes.astype(np.longdouble) - 1, _ROWS - 1).T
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
    if not warm:
        for r in range(order):
            multipliers[r] = 0.0
        if order > 1:
            # A normal, less the precision that the bounds alone give.
            variance = (means[1] + 1) / 2 - means[0] ** 2
            if not variance > 1e-4:
                return False
            precision = max(0.0, 1 / variance - 3)
            multipliers[0], multipliers[1] = -means[0] * precision, precision / 4
    start = total = 0
    fresh = True
    unscaled = np.empty(order)
    unscaled[:] = 1.0
    for nodes in SIZES:
        table = rules[start : start + (2 * order + 1) * nodes].reshape((2 * order + 1, nodes))
        start += _ROWS * nodes
        if nodes < 5 * order and nodes < 224:
            continue
        steps, size, value = minimise_table(
            table, means, multipliers, hessian, 3e-6, reach, unscaled, -9.0, 50
        )
        total += steps
        if not size <= 3e-6:
            return False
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
    moments: Floats, lower: float, upper: float, result: Floats, rules: Floats, warm: bool
) -> bool:
    """Solve for the floats 1, E[x], …, E[x**k], and bound the effect of their rounding."""
    order = len(moments) - 1
    if not (moments[0] == 1 and 1e-100 < upper - lower < 1e100):
        return False
    means, hessian = np.empty(order), np.empty((order, order))
    powers = np.zeros((order + 1, order + 1))
    change_basis(moments, lower, upper, means, powers)
    if not solve_chebyshev(means, result, hessian, rules, ROUNDED_REACH, warm):
        return False
    bound = 0.0
    for r in range(1, order + 1):
        for j in range(order):
            means[j] = powers[j + 1, r] * moments[r]
        bound += response(hessian, means)
        if abs(moments[r]) < 1e-290 and moments[r] != 0:
            return False
    result[SENSITIVITY] = bound * EPSILON / 2
    return True


@compiled
def change_basis(
    moments: Floats, lower: float, upper: float, means: Floats, powers: Floats
) -> None:
    """Write E[T_1] … E[T_k], computed to 32 digits, and the coefficients of T_j in powers of x."""
    order = len(means)
    width = two_sum(upper, -lower)
    rough = 2 / width[0]
    miss = pair_add((2.0, 0.0), pair_multiply((-rough, 0.0), width))
    slope = (rough, miss[0] / width[0])
    offset = pair_add(pair_multiply((-lower, 0.0), slope), (-1.0, 0.0))
    # Entry i of row j is E[T_j·x**i]; only two rows are needed at a time.
    rows = np.zeros((2, order + 1, 2))
    for i in range(order + 1):
        rows[0, i, 0] = moments[i]
    powers[0, 0] = 1.0
    for j in range(order):
        this, other = j % 2, 1 - j % 2
        twice = 2.0 if j else 1.0
        for i in range(order - j):
            high, low = pair_add(
                pair_multiply(slope, (rows[this, i + 1, 0], rows[this, i + 1, 1])),
                pair_multiply(offset, (rows[this, i, 0], rows[this, i, 1])),
            )
            older = (-rows[other, i, 0], -rows[other, i, 1])
            rows[other, i, 0], rows[other, i, 1] = pair_add((twice * high, twice * low), older)
        means[j] = rows[other, 0, 0]
        for i in range(j + 2):
            times_u = offset[0] * powers[j, i] + (slope[0] * powers[j, i - 1] if i else 0.0)
            powers[j + 1, i] = twice * times_u - (powers[j - 1, i] if j else 0.0)


@compiled
def solve_sums(sums: Floats, result: Floats, rules: Floats, warm: bool) -> bool:
    """Solve for the sums of T_0 … T_k over samples, and bound the effect of their rounding."""
    order = len(sums) - 1
    means, hessian = np.empty(order), np.empty((order, order))
    for r in range(order):
        means[r] = sums[r + 1] / sums[0]
    if not solve_chebyshev(means, result, hessian, rules, ROUNDED_REACH, warm):
        return False
    result[SENSITIVITY] = gain(hessian) * EPSILON
    return True
