"""Quick tests of power moments in floats. What they leave open goes to `hankel`'s exact test.

Moments are those of a density on an interval just if E[w·p²] > 0 for every polynomial p of low
enough degree, where w is 1 or a product of the distances to the bounds. Here p is written in
Chebyshev polynomials, which keeps these matrices well conditioned.
"""

import numpy as np

from symme._core.jit import in_place
from symme._core.numbers import Floats, Mask

_ELIMINATION_ERROR = 1e-13
"""A bound on what rounding in the elimination itself does to an eigenvalue."""

_ROUNDING_MARGIN = 100
"""An eigenvalue must pass this many times the error of a mean: more than a matrix has rows."""

_REFUSAL_MARGIN = 1000
"""Far wider, since moments within rounding of the boundary get an error of another kind."""


@in_place
def is_inside(means: Floats, rounding: float, work: Floats) -> bool:
    """Whether a density surely has these means of T_0 … T_k, each known to within `rounding`.

    `work` is a matrix with at least k/2 + 1 rows and columns.
    """
    return _eigenvalues_exceed(means, _ELIMINATION_ERROR + _ROUNDING_MARGIN * rounding, work)


@in_place
def is_outside(means: Floats, errors: Floats, work: Floats) -> bool:
    """Whether some mean is surely impossible, while all those before it are surely possible.

    errors[r] bounds the error of means[r], for r from 1.
    """
    rounding = 0.0
    for order in range(1, len(means)):
        rounding = max(rounding, errors[order])
        if not rounding < 1:
            return False
        if not is_inside(means[: order + 1], rounding, work):
            margin = _ROUNDING_MARGIN * _ELIMINATION_ERROR + _REFUSAL_MARGIN * order * rounding
            return not _eigenvalues_exceed(means[: order + 1], -margin, work)
    return False


def mean_or_variance_fails(rows: Floats, lower: Floats, upper: Floats) -> Mask:
    """For each row 1, E[x], …, whether its mean is off its support or its variance is not positive.

    Unlike `is_outside`, this takes infinite bounds.
    """
    with np.errstate(all="ignore"):
        fails = (rows[:, 1] <= lower) | (rows[:, 1] >= upper)
        if rows.shape[1] > 2:
            fails |= rows[:, 2] <= rows[:, 1] ** 2
    return fails & (rows[:, 0] == 1)


@in_place
def _eigenvalues_exceed(means: Floats, margin: float, work: Floats) -> bool:
    """Whether both moment matrices, less `margin` on the diagonal, have only positive pivots.

    `ldl.factorise` would not do: it replaces a negative pivot, which is what is sought here.
    """
    order = len(means) - 1
    for sign in (-1.0, 1.0):
        # With t = cos θ, w·p² is the square of a sum of sines (sign -1) or cosines of
        # (i + degree/2)·θ. The weight w is 1 ± t at odd orders, and 1 - t² or 1 at even ones.
        degree = 1 if order % 2 else 2 if sign < 0 else 0
        for i in range((order - degree) // 2 + 1):
            for j in range(i + 1):
                entry = (means[i - j] + sign * means[i + j + degree]) / 2 - margin * (i == j)
                for n in range(j):
                    entry -= work[i, n] * work[j, n] / work[n, n]
                work[i, j] = entry
            if not work[i, i] > 0:
                return False
    return True
