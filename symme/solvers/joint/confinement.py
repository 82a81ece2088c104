"""Whether a polynomial exponent rises in every direction, and how far out that is certain.

Give x the weight 1/a and y the weight 1/b, where a and b are their highest powers. The terms of
weight 1 outgrow all others, so it is enough that their sum is positive on the unit square's edge.
"""

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from symme._core.numbers import Floats
from symme.solvers.joint.basis import Exponent

FAR = 1e12
"""Formulas that have no leading terms are followed out to this many times the frame's scale."""
_NOISE = 1e-9


def radius(exponent: Exponent, level: float = 0.0) -> float | None:
    """The |u| past which the exponent is far over the level; None if it does not confine."""
    basis = exponent.basis
    if not basis.expansion.polynomial or any(side.bounded for side in basis.box.sides):
        return FAR
    powers = _in_powers(exponent.tensor)
    terms = np.argwhere(powers)
    pure = terms[np.count_nonzero(terms, axis=1) == 1].max(axis=0, initial=0)
    weights = (terms / np.maximum(pure, 0.5)).sum(axis=1)
    whole = all(np.isinf(side.floats()).all() for side in basis.box.sides)
    if not pure.all() or weights.max() > 1 + 1e-9:
        return FAR
    top = weights > 1 - 1e-9
    leading = np.zeros_like(powers)
    leading[tuple(terms[top].T)] = powers[tuple(terms[top].T)]
    margin = _least(leading) if powers.ndim == 2 else _least_quadratic(leading)
    if not margin > _NOISE * max(1.0, abs(leading).max()):
        return None if whole else FAR
    # Past this size, each lower term is under its share of half the leading ones.
    sizes = abs(powers[tuple(terms[~top].T)]) + (100 + abs(level)) * (weights[~top] == 0)
    logs = np.log(2 * len(sizes) * sizes / margin) / (1 - weights[~top])
    reach = np.exp(max(logs.max(initial=0.0), 0.0) / pure.min())
    return reach if reach < 1e3 * FAR else None


def _in_powers(tensor: Floats) -> Floats:
    for size in tensor.shape:
        rows = [np.pad(chebyshev.cheb2poly([0] * k + [1]), (0, size - k - 1)) for k in range(size)]
        tensor = np.tensordot(tensor, rows, (0, 0))
    return tensor


def _least(form: Floats) -> float:
    """The least value on the edge of the square |u| ≤ 1."""
    least = np.inf
    for table in (form, form.T):
        for sign in (-1, 1):
            along = polynomial.polyval(sign, table)
            turns = polynomial.polyroots(polynomial.polyder(along)).real.clip(-1, 1)
            least = min(least, polynomial.polyval(np.append(turns, [-1, 1]), along).min())
    return least


def _least_quadratic(form: Floats) -> float:
    matrix = np.zeros((form.ndim, form.ndim))
    for term in np.argwhere(form):
        if term.sum() != 2:
            return 0.0
        matrix[tuple(np.repeat(range(form.ndim), term))] = form[tuple(term)]
    return np.linalg.eigvalsh((matrix + matrix.T) / 2)[0]
