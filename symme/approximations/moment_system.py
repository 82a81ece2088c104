"""The basis functions and the moment system (eq. 9), compiled. All is in u, on [0, 1].

Basis function j is the maximum-entropy density f_j = exp(-E_j) for a few of the moments, and f_0
is uniform. Its parent has the same moments less one. If the parent nearly has that one too, the two
functions nearly coincide, and (f_j - f_parent)/ε takes the place of f_j: the span is the same, and
it stays regular as the last multiplier ε passes through zero.
"""

import math

import numpy as np
from numba.extending import register_jitable

from symme._core.jit import compiled, exp, in_place, pair_add, pair_multiply, two_sum, vectorised
from symme._core.ldl import factorise, substitute
from symme._core.numbers import EPSILON, Floats, Integers
from symme.solvers.conversion import change_basis, tabulate_powers
from symme.solvers.duals import minimise_table, room_for
from symme.solvers.newton import Settings

# A fit is one array. Its planes have a row for each basis function.
EXPONENTS, DIRECTIONS, SYSTEM, INVERSE, VECTORS = range(5)
"""E_j and v_j = (E_j - E_parent)/ε in powers of u; the moments of the basis; their inverse."""
# Rows of the last plane.
WEIGHTS, MEANS, POWERS, FIGURES = range(4)
"""The solution γ; E[T_r] and E[u**r] for r = 0 … k; and the figures below."""
ROUNDING, GAIN, TERMS, SOLE = range(4)
"""The error of the means; the L1 change for a unit error in each; Σ|γ_j|·‖g_j‖; and the first basis
function that has every moment, or -1. That one is the exact solution, and no gain is measured."""
MOST_ERROR = 1e-7
"""The L1 error, from rounding in the system, past which a result is refused."""
PLAIN = 1e-6
"""An error in the means that Algorithm 1 need not look into."""
_NEAR = 0.05


@register_jitable
def empty_fit(order: int) -> Floats:
    return np.zeros((5, max(order + 1, 4), max(order + 1, 4)))


@compiled
def read_moments(moments: Floats, lower: float, upper: float, fit: Floats) -> bool:
    """Map the floats 1, E[x], …, E[x**k] to u. False unless they are plainly possible."""
    order = len(moments) - 1
    means, errors = fit[VECTORS, MEANS, : order + 1], fit[VECTORS, WEIGHTS, :order]
    work = np.empty((order + 1, order + 1, 2))
    if not (tabulate_powers(lower, upper, work) and change_basis(moments, work, means[1:], errors)):
        return False
    means[0], rounding, shifted = 1.0, errors[-1], work[0]
    for r in range(order + 1):
        shifted[r, 0], shifted[r, 1] = moments[r], 0.0
    width = two_sum(upper, -lower)[0]
    for r in range(order + 1):
        fit[VECTORS, POWERS, r] = shifted[0, 0] / width**r
        for i in range(order - r):
            moved = pair_multiply((-lower, 0.0), (shifted[i, 0], shifted[i, 1]))
            shifted[i, 0], shifted[i, 1] = pair_add((shifted[i + 1, 0], shifted[i + 1, 1]), moved)
    fit[VECTORS, FIGURES, ROUNDING] = rounding
    return is_inside(means, rounding, work.reshape((order + 1, 2 * order + 2)))


@in_place
def is_inside(means: Floats, rounding: float, work: Floats) -> bool:
    """Whether E[w·p²] > margin·Σ(p's Chebyshev coefficients)² for the weights w of the bounds."""
    order, margin = len(means) - 1, 1e-13 + 100 * rounding
    for sign in (-1.0, 1.0):
        # With t = cos θ, w·p² is the square of a sum of cosines (or sines) of (i + shift)·θ.
        first = order % 2 if order % 2 else int(sign < 0) * 2
        size = (order - first) // 2 + 1
        for i in range(size):
            for j in range(i + 1):
                entry = (means[i - j] + sign * means[i + j + first]) / 2 - margin * (i == j)
                for n in range(j):
                    entry -= work[i, n] * work[j, n] / work[n, n]
                work[i, j] = entry
            if not work[i, i] > 0:
                return False
    return True


@in_place
def project_polynomial(means: Floats, inverse: Floats, weights: Floats) -> None:
    """Algorithm 1, whose basis is fixed, so that the system was inverted in advance."""
    for j in range(len(inverse)):
        total = 0.0
        # Odd and even degrees do not mix.
        for r in range(j % 2, len(inverse), 2):
            total += inverse[j, r] * means[r]
        weights[j] = total


@compiled
def polynomial_of_moments(
    moments: Floats, lower: float, upper: float, fit: Floats, inverse: Floats
) -> bool:
    inside = read_moments(moments, lower, upper, fit)
    project_polynomial(fit[VECTORS, MEANS], inverse, fit[VECTORS, WEIGHTS])
    return inside and fit[VECTORS, FIGURES, ROUNDING] < PLAIN


@compiled
def fit_basis(fit: Floats, subsets: Integers, coarse: Floats, fine: Floats) -> bool:
    return fit_basis_on(fit, subsets, coarse, fine, np.empty((len(subsets), fine.shape[1])))


@compiled
def fit_basis_on(
    fit: Floats, subsets: Integers, coarse: Floats, fine: Floats, values: Floats
) -> bool:
    """Find the basis on the coarse rule, confirm it on the fine one, and solve the system.

    A row of `subsets` holds the parent (or -1), the number of moments, and their orders. A rule has
    the logarithms of its weights, then u … u**k; the fine one goes on with the weights times T_r.
    The basis at the fine nodes is left in `values`.
    """
    count = len(subsets)
    for j in range(count):
        orders, exponent = subsets[j, 2 : 2 + subsets[j, 1]], fit[EXPONENTS, j]
        if j and not _solve_one(fit, j, orders, subsets[j, 0], coarse):
            return False
        if not _tabulate(exponent, orders, fit[VECTORS, POWERS], fine, count, values[j]):
            return False
        miss = 0.0
        for r in range(count):
            fit[SYSTEM, r, j] = dot(fine[count + r], values[j])
            fit[DIRECTIONS, j, r] = 0.0
            miss = max(miss, abs(fit[SYSTEM, r, j] - fit[VECTORS, MEANS, r]))
        if miss <= 1e-13 + 8 * fit[VECTORS, FIGURES, ROUNDING]:
            for r in range(count):
                fit[VECTORS, WEIGHTS, r] = r == j
            fit[VECTORS, FIGURES, GAIN], fit[VECTORS, FIGURES, SOLE] = math.inf, j
            fit[VECTORS, FIGURES, TERMS] = 1.0
            return True
    fit[VECTORS, FIGURES, SOLE] = -1
    for j in range(count - 1, -1, -1):
        parent, distance = subsets[j, 0], 0.0
        for r in range(count):
            distance += abs(fit[EXPONENTS, j, r] - fit[EXPONENTS, max(parent, 0), r])
        if parent >= 0 and distance < _NEAR:
            orders = subsets[j, 2 : 2 + subsets[j, 1]]
            last = fit[EXPONENTS, j, orders[-1]]
            _regularise(last, orders, fine, count, values[parent], fit[DIRECTIONS, j], values[j])
            for r in range(count):
                fit[SYSTEM, r, j] = dot(fine[count + r], values[j])
    _solve_system(fit, values, fine[count])
    return True


@compiled
def _solve_one(fit: Floats, j: int, orders: Integers, parent: int, rule: Floats) -> bool:
    size, powers, exponent = len(orders), fit[VECTORS, POWERS], fit[EXPONENTS, j]
    table, hessian = np.empty((size + 1, rule.shape[1])), np.empty((size, size))
    targets, found = np.empty(size), np.empty(size)
    for n in range(size + 1):
        source = orders[n - 1] if n else 0
        for i in range(rule.shape[1]):
            table[n, i] = rule[source, i]
    for n in range(size):
        targets[n] = powers[orders[n]]
        found[n] = fit[EXPONENTS, max(parent, 0), orders[n]]
    if exponent[0]:  # a coarser rule has given a start
        for n in range(size):
            found[n] = exponent[orders[n]]
    elif size == 1:
        # Exact in the limits of a moment near 0, near 1, and at the uniform's.
        found[0] = 1 / (orders[0] * targets[0]) - 1 / (1 - targets[0])
    elif size == 2 and orders[0] == 1:
        _imitate(fit[EXPONENTS, j - 1], powers, orders[1], found)
    work, settings = np.empty(room_for(table, targets)), Settings(1e-7, 200, -40.0, 0.0, EPSILON)
    size_left = minimise_table(table, targets, found, targets, hessian, work, settings).last_step
    for n in range(size):
        exponent[orders[n]] = found[n]
    exponent[0] = 0.0
    return size_left <= 1e-6


@compiled
def _imitate(previous: Floats, powers: Floats, order: int, found: Floats) -> None:
    """Start a·u + b·u**order like the previous exponent, at the mean and either side of it."""
    mean, deviation = powers[1], math.sqrt(powers[2] - powers[1] ** 2)
    left, right = max(mean - deviation, 0.0), min(mean + 1.5 * deviation, 1.0)
    rise = bend = own_rise = own_bend = 0.0
    low = middle = high = 1.0
    for r in range(1, len(previous)):
        low, middle, high = low * left, middle * mean, high * right
        slope = (high - low) / (right - left)
        curve = (high - middle) / (right - mean) - (middle - low) / (mean - left)
        rise, bend = rise + previous[r] * slope, bend + previous[r] * curve
        if r == order:
            own_rise, own_bend = slope, curve
    found[1] = bend / own_bend
    found[0] = rise - found[1] * own_rise
    if order == 2:
        # A normal, less the precision that the bounds alone give.
        found[1] = max(0.0, 0.5 / deviation**2 - 6)
        found[0] = -2 * mean * found[1] if found[1] > 10 else rise - found[1] * own_rise


@vectorised
def _tabulate(
    exponent: Floats, orders: Integers, powers: Floats, rule: Floats, count: int, values: Floats
) -> bool:
    """Normalise a basis function on the rule. Returns whether it has its own moments there."""
    size = 1.0
    for i in range(len(values)):
        values[i] = 0.0
    for r in orders:
        size += abs(exponent[r]) * powers[r]
        for i in range(len(values)):
            values[i] -= exponent[r] * rule[r, i]
    peak = -math.inf
    for i in range(len(values)):
        peak = values[i] if values[i] > peak else peak
    total = 0.0
    for i in range(len(values)):
        values[i] = exp(values[i] - peak)
        total += values[i] * rule[count, i]
    for i in range(len(values)):
        values[i] /= total
    exponent[0] = peak + math.log(total)
    agrees = True
    for r in orders:
        moment = 0.0
        for i in range(len(values)):
            moment += values[i] * rule[count, i] * rule[r, i]
        agrees &= abs(moment - powers[r]) <= powers[r] * (1e-13 + 4 * EPSILON * math.sqrt(size))
    return agrees


@compiled
def _regularise(
    last: float,
    orders: Integers,
    rule: Floats,
    count: int,
    parent: Floats,
    direction: Floats,
    values: Floats,
) -> None:
    """Overwrite the values with (f - f_parent)/ε, whose mass and parent's moments are zero.

    Those conditions fix the lower terms of v to full precision, however small ε is.
    """
    size = len(orders)
    rows, gram, misses = np.empty((size, len(values))), np.empty((size, size)), np.empty(size)
    for n in range(size):
        for i in range(len(values)):
            rows[n, i] = rule[orders[n - 1], i] if n else 1.0
        for m in range(n + 1):
            total = 0.0
            for i in range(len(values)):
                total += rule[count, i] * parent[i] * rows[n, i] * rows[m, i]
            gram[n, m] = gram[m, n] = total
    factorise(gram, EPSILON)
    direction[orders[-1]] = 1.0
    previous = math.inf
    while True:
        for n in range(size):
            misses[n] = 0.0
        for i in range(len(values)):
            v = direction[0]
            for r in orders:
                v += direction[r] * rule[r, i]
            values[i] = -parent[i] * v * _exprel(-last * v)
            for n in range(size):
                misses[n] += rule[count, i] * values[i] * rows[n, i]
        substitute(gram, misses)
        length = 0.0
        for miss in misses:
            length += abs(miss)
        if not 1e-16 < length < previous / 2:
            return
        previous = length
        for n in range(size):
            direction[orders[n - 1] if n else 0] += misses[n]


@compiled
def _exprel(x: float) -> float:
    """(exp(x) - 1)/x, for |x| up to about 0.1."""
    total = 1.0
    for n in range(11, 1, -1):
        total = 1 + total * x * (1 / n)
    return total


@vectorised
def dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@vectorised
def _solve_system(fit: Floats, values: Floats, weights: Floats) -> None:
    """Invert the system by Gauss–Jordan elimination, and measure what it does to errors."""
    count = len(values)
    both = np.empty((count, 2 * count + 1))
    for r in range(count):
        for j in range(count):
            both[r, j], both[r, count + j] = fit[SYSTEM, r, j], r == j
        both[r, -1] = fit[VECTORS, MEANS, r]
    for j in range(count):
        best = j
        for r in range(j, count):
            best = r if abs(both[r, j]) > abs(both[best, j]) else best
        pivot = 1 / both[best, j]
        for n in range(j, 2 * count + 1):
            both[best, n], both[j, n] = both[j, n], both[best, n] * pivot
        for r in range(j + 1, count):
            factor = both[r, j]
            for n in range(j, 2 * count + 1):
                both[r, n] -= factor * both[j, n]
    for j in range(count - 1, 0, -1):
        for r in range(j):
            for n in range(count, 2 * count + 1):
                both[r, n] -= both[r, j] * both[j, n]
    gain = terms = 0.0
    dual = np.empty(len(weights))
    for r in range(count):
        fit[VECTORS, WEIGHTS, r] = weight = both[r, -1]
        for i in range(len(dual)):
            dual[i] = 0.0
        for j in range(count):
            fit[INVERSE, j, r] = entry = both[j, count + r]
            for i in range(len(dual)):
                dual[i] += entry * values[j, i]
        for i in range(len(dual)):
            gain += abs(dual[i]) * weights[i]
            terms += abs(weight * values[r, i]) * weights[i]
    fit[VECTORS, FIGURES, GAIN], fit[VECTORS, FIGURES, TERMS] = gain, terms
