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
from symme.feasibility.float_hankel import is_inside
from symme.solvers.conversion import change_basis, tabulate_powers
from symme.solvers.duals import minimise_table, room_for
from symme.solvers.newton import Settings

# The kernels work in one array, the fit, since each array passed to compiled code takes time.
# These are its planes:
EXPONENTS = 0  # row j: E_j, in powers of u
DIRECTIONS = 1  # row j: v_j = (E_j - E_parent)/ε, or zeros if f_j is used as it is
SYSTEM = 2  # column j: the integrals of T_0 … T_k against basis function j
INVERSE = 3  # the inverse of SYSTEM
VECTORS = 4  # the rows below
# The rows of VECTORS:
WEIGHTS = 0  # the solution γ
MEANS = 1  # E[T_r] for r = 0 … k
POWERS = 2  # E[u**r] for r = 0 … k
FIGURES = 3  # the entries below
# The entries of FIGURES:
ROUNDING = 0  # a bound on the error of the means
GAIN = 1  # the L1 change of the sum for a unit error in every mean
TERM_SIZES = 2  # Σ|γ_j|·‖g_j‖, which is large where the terms cancel
EXACT_INDEX = 3  # the first basis function with every moment (so the exact density), or -1

MAX_ERROR = 1e-7
"""The L1 error, from rounding in the system, past which a result is refused."""

_HARMLESS_ROUNDING = 1e-6
"""An error in the means that Algorithm 1 cannot magnify to 1%, at any order."""

_QUADRATURE_ERROR = 1e-13
"""How far a moment on the fine rule may be off, besides the effects of rounding."""

_NEAR_PARENT = 0.05
"""The L1 distance between coefficients under which a function is replaced by its difference."""

_BASIS_FUNCTION_SETTINGS = Settings(tolerance=1e-7, max_steps=200, floor=-40.0)
_MAX_LAST_STEP = 1e-6
"""Rounding may stall Newton short of its tolerance. Up to this, the fine rule is left to decide."""

_UNIFORM_CURVATURE = 6
"""1/(2σ²) for the variance 1/12 that the bounds alone give."""

_NARROW_CURVATURE = 10
"""Past this coefficient of u², a density is nearly a normal that is centred on its mean."""

_NEGLIGIBLE_CORRECTION = 1e-16
"""Under the rounding of a direction, whose leading coefficient is 1."""


@register_jitable
def empty_fit(order: int) -> Floats:
    size = order + 1 if order > FIGURES else FIGURES + 1
    return np.zeros((VECTORS + 1, size, size))


@compiled
def read_moments(moments: Floats, lower: float, upper: float, fit: Floats) -> bool:
    """Put the floats 1, E[x], …, E[x**k] in the fit. False unless a density surely has them."""
    order = len(moments) - 1
    means, errors = fit[VECTORS, MEANS, : order + 1], fit[VECTORS, WEIGHTS, :order]
    work = np.empty((order + 1, order + 1, 2))
    if not (tabulate_powers(lower, upper, work) and change_basis(moments, work, means[1:], errors)):
        return False
    means[0], rounding = 1.0, errors[-1]
    # At step r, row i of `shifted` holds E[(x - lower)**r · x**i] as a pair of floats.
    shifted = work[0]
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
    """All of Algorithm 1 in one call. False if feasibility or rounding needs a closer look."""
    inside = read_moments(moments, lower, upper, fit)
    project_polynomial(fit[VECTORS, MEANS], inverse, fit[VECTORS, WEIGHTS])
    return inside and fit[VECTORS, FIGURES, ROUNDING] < _HARMLESS_ROUNDING


@compiled
def fit_basis(fit: Floats, subsets: Integers, coarse: Floats, fine: Floats) -> bool:
    """`fit_basis_on`, for a caller with no use for the values at the nodes."""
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
        if miss <= _QUADRATURE_ERROR + 8 * fit[VECTORS, FIGURES, ROUNDING]:
            # This function has every moment. Its sensitivity is left for `solve` to measure.
            for r in range(count):
                fit[VECTORS, WEIGHTS, r] = r == j
            fit[VECTORS, FIGURES, GAIN], fit[VECTORS, FIGURES, EXACT_INDEX] = math.inf, j
            fit[VECTORS, FIGURES, TERM_SIZES] = 1.0
            return True
    fit[VECTORS, FIGURES, EXACT_INDEX] = -1
    for j in range(count - 1, -1, -1):
        parent, distance = subsets[j, 0], 0.0
        for r in range(count):
            distance += abs(fit[EXPONENTS, j, r] - fit[EXPONENTS, max(parent, 0), r])
        if parent >= 0 and distance < _NEAR_PARENT:
            orders = subsets[j, 2 : 2 + subsets[j, 1]]
            last = fit[EXPONENTS, j, orders[-1]]
            _regularise(last, orders, fine, count, values[parent], fit[DIRECTIONS, j], values[j])
            for r in range(count):
                fit[SYSTEM, r, j] = dot(fine[count + r], values[j])
    _solve_system(fit, values, fine[count])
    return True


@compiled
def _solve_one(fit: Floats, j: int, orders: Integers, parent: int, rule: Floats) -> bool:
    """Find E_j, the exponent of greatest entropy with the moments of these orders."""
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
        _start_from_previous(fit[EXPONENTS, j - 1], powers, orders[1], found)
    work = np.empty(room_for(table, targets))
    minimum = minimise_table(
        table, targets, found, targets, hessian, work, _BASIS_FUNCTION_SETTINGS
    )
    for n in range(size):
        exponent[orders[n]] = found[n]
    exponent[0] = 0.0
    return minimum.last_step <= _MAX_LAST_STEP


@compiled
def _start_from_previous(previous: Floats, powers: Floats, order: int, found: Floats) -> None:
    """Give a·u + b·u**order the slope and curvature of the previous exponent near the mean."""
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
        found[1] = max(0.0, 0.5 / deviation**2 - _UNIFORM_CURVATURE)
        is_narrow = found[1] > _NARROW_CURVATURE
        found[0] = -2 * mean * found[1] if is_narrow else rise - found[1] * own_rise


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
        agrees &= abs(moment - powers[r]) <= powers[r] * (
            _QUADRATURE_ERROR + 4 * EPSILON * math.sqrt(size)
        )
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

    Those conditions fix the lower terms of v to full precision, however small ε is. They are
    solved by the chord method, until its corrections stop shrinking.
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
        if not _NEGLIGIBLE_CORRECTION < length < previous / 2:
            return
        previous = length
        for n in range(size):
            direction[orders[n - 1] if n else 0] += misses[n]


@compiled
def _exprel(x: float) -> float:
    """(exp(x) - 1)/x by 11 terms of its series, which is exact to rounding for |x| up to 0.1."""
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
    """Invert the system by Gauss–Jordan elimination, and record GAIN and TERM_SIZES."""
    count = len(values)
    augmented = np.empty((count, 2 * count + 1))
    for r in range(count):
        for j in range(count):
            augmented[r, j], augmented[r, count + j] = fit[SYSTEM, r, j], r == j
        augmented[r, -1] = fit[VECTORS, MEANS, r]
    for j in range(count):
        best = j
        for r in range(j, count):
            best = r if abs(augmented[r, j]) > abs(augmented[best, j]) else best
        pivot = 1 / augmented[best, j]
        for n in range(j, 2 * count + 1):
            augmented[best, n], augmented[j, n] = augmented[j, n], augmented[best, n] * pivot
        for r in range(j + 1, count):
            factor = augmented[r, j]
            for n in range(j, 2 * count + 1):
                augmented[r, n] -= factor * augmented[j, n]
    for j in range(count - 1, 0, -1):
        for r in range(j):
            for n in range(count, 2 * count + 1):
                augmented[r, n] -= augmented[r, j] * augmented[j, n]
    gain = terms = 0.0
    # The change of the sum, at each node, for a unit change in mean r.
    response = np.empty(len(weights))
    for r in range(count):
        fit[VECTORS, WEIGHTS, r] = weight = augmented[r, -1]
        for i in range(len(response)):
            response[i] = 0.0
        for j in range(count):
            fit[INVERSE, j, r] = entry = augmented[j, count + r]
            for i in range(len(response)):
                response[i] += entry * values[j, i]
        for i in range(len(response)):
            gain += abs(response[i]) * weights[i]
            terms += abs(weight * values[r, i]) * weights[i]
    fit[VECTORS, FIGURES, GAIN], fit[VECTORS, FIGURES, TERM_SIZES] = gain, terms
