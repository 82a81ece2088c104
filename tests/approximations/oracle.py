"""The paper's algorithms in plain mpmath, straight from eqs. 8 to 16, sharing no code with symme.

Nothing here is regularised. Sixty digits leave enough after a system within 1e-15 of singular.
"""

import functools
from fractions import Fraction

import mpmath
import numpy as np
from mpmath.calculus.quadrature import GaussLegendre

mp = mpmath.mp.clone()
mp.dps = 60
_RULE = GaussLegendre(mp).calc_nodes(6, mp.prec)
NODES, WEIGHTS = [(x + 1) / 2 for x, _ in _RULE], [w / 2 for _, w in _RULE]
POWERS = [[x**r for x in NODES] for r in range(21)]


def number(value):
    return mp.mpf(value.numerator) / value.denominator


def moments_of(function, order):
    """The moments of a function of an mpmath number on [0, 1], normalised, as fractions."""
    sums = _integrals([function(x) for x in NODES], range(order + 1))
    return [Fraction(mp.nstr(total / sums[0], 55)) for total in sums]


def paper_subsets(order, algorithm):
    return [(*range(1, j)[: algorithm - 2], j) for j in range(1, order + 1)]


def evaluate(moments, algorithm, points, pairs=None, mass_row=True):
    """The β of eq. 9, and eq. 8 at the points."""
    order = len(moments) - 1
    if algorithm == 1:
        basis = [functools.partial(_chebyshev, j) for j in range(order + mass_row)]
    else:
        subsets = [()] * mass_row + list(pairs or paper_subsets(order, algorithm))
        basis = [_jaynes(subset, tuple(moments[r] for r in subset)) for subset in subsets]
    rows = range(not mass_row, order + 1)
    system = mp.matrix([_integrals([f(x) for x in NODES], rows) for f in basis]).T
    betas = list(mp.lu_solve(system, [number(moments[r]) for r in rows]))
    values = [mp.fdot(betas, [f(mp.mpf(x)) for f in basis]) for x in points]
    return np.array(betas, dtype=float), np.array(values, dtype=float)


def _integrals(values, orders):
    masses = [w * value for w, value in zip(WEIGHTS, values, strict=True)]
    return [mp.fdot(masses, POWERS[r]) for r in orders]


def _chebyshev(degree, x):
    older, newer = x, mp.one
    for _ in range(degree):
        older, newer = newer, 2 * x * newer - older
    return newer


@functools.cache
def _jaynes(orders, moments):
    """The solution of eq. 13 or 16, by damped Newton steps on its mass and moments."""
    orders, targets = (0, *orders), mp.matrix([1, *map(number, moments)])

    def density(multipliers):
        return lambda x: mp.exp(-mp.fdot(multipliers, [x**r for r in orders]))

    multipliers = mp.zeros(len(orders), 1)
    for _ in range(200):
        values = [mp.exp(-mp.fdot(multipliers, at)) for at in zip(*(POWERS[r] for r in orders))]  # noqa: B905
        sums = _integrals(values, range(2 * max(orders) + 1))
        misses = mp.matrix([sums[r] for r in orders]) - targets
        if mp.norm(misses) < 1e-54:
            return functools.cache(density(list(multipliers)))
        step = mp.lu_solve([[sums[r + s] for s in orders] for r in orders], misses)
        decrement = mp.sqrt(abs(mp.fdot(step, misses)))
        multipliers += step / (1 + decrement * (decrement > 0.1))
    raise ArithmeticError("The oracle did not converge.")
