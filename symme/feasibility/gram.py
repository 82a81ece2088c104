"""Proofs that no density has the given Chebyshev or Legendre moments.

Hankel's test in a basis where floats suffice: E[w·q²] > 0 for every polynomial q, where w is 1,
1 - u² or 1 ± u. Each of these is a quadratic form in the Chebyshev coefficients of q.
"""

import bisect
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq
from numpy.polynomial import chebyshev

from symme._core.numbers import EPSILON, Floats, exact_array, show, to_floats
from symme.errors import BoundaryRoundingError, InfeasibleError, Option
from symme.feasibility.messages import named
from symme.problem.orthogonal import Orthogonal
from symme.problem.problem import Problem
from symme.problem.targets import ROUNDINGS

_WEIGHTS = ([1.0], [0.5, 0.0, -0.5]), ([1.0, 1.0], [1.0, -1.0])
"""The Chebyshev series of the w that bound a moment of even degree, and of odd degree."""

_OWN_ROUNDING = 4 * EPSILON
"""The error of a mean computed here, per unit of its coefficients' sizes."""


class Witness(NamedTuple):
    """A combination of 1 and the first functions that is nowhere negative."""

    weights: Floats
    mean: float
    """The mean that the values give it, which should be positive."""
    rounding: float
    """How far rounding could have moved that mean."""

    @property
    def certain(self) -> bool:
        return self.mean < -ROUNDINGS * self.rounding


def first_witness(problem: Problem) -> Witness | None:
    """The witness of least degree that the values do not clearly satisfy, if there is one.

    Only the moments before the first missing degree are tested.
    """
    functions = problem.functions
    assert isinstance(functions, Orthogonal)
    count = sum(degree == r for r, degree in enumerate(functions.degrees, 1))
    table = to_floats(problem.independent_targets.table[: count + 1])
    to_functions = np.linalg.inv(functions.in_chebyshev[: count + 1, : count + 1])
    means = to_functions @ table[:, 0]

    def weakest(order: int) -> Witness:
        found = []
        for w in _WEIGHTS[order % 2]:
            weights = _least_square(means[: order + 1], w) @ to_functions[: order + 1, : order + 1]
            mean, *roundings = weights @ table[: order + 1]
            rounding = np.abs(roundings).sum() + _OWN_ROUNDING * abs(weights).sum()
            found.append(Witness(weights, mean, rounding))
        return min(found, key=lambda witness: witness.mean / witness.rounding)

    def fails(order: int) -> bool:
        witness = weakest(order)
        return not witness.mean > witness.rounding

    if not count or not fails(count):
        return None
    orders = range(1, count + 1)
    if weakest(count).certain:
        return weakest(orders[bisect.bisect(orders, False, key=lambda n: weakest(n).certain)])
    return weakest(orders[bisect.bisect(orders, False, key=fails)])


def _least_square(means: Floats, w: list[float]) -> Floats:
    """The series of w·q² with the least mean, over q with coefficients of unit length."""
    j = np.arange(len(means) - len(w) + 1)
    # 2·T_i·T_j = T_{i+j} + T_{|i-j|}
    weighted = sum(c * (means[j + i] + means[abs(j - i)]) / 2 for i, c in enumerate(w))
    j = j[: (len(j) + 1) // 2]
    gram = np.take(weighted, j + j[:, None]) + np.take(weighted, abs(j - j[:, None]))
    q = np.linalg.eigh(gram).eigenvectors[:, 0]
    series = chebyshev.chebmul(w, chebyshev.chebmul(q, q))
    return np.pad(series, (0, len(means) - len(series)))


def witness_from(problem: Problem, coefficients: Floats, ends: Floats) -> Witness:
    """This combination, less its least value between these two values of u."""
    functions = problem.functions
    assert isinstance(functions, Orthogonal)
    weights = np.append(0.0, coefficients) / abs(coefficients).max()
    series = weights @ functions.in_chebyshev
    slope = chebyshev.chebtrim(chebyshev.chebder(series), EPSILON)
    u = np.append(chebyshev.chebroots(slope).real.clip(ends.min(), ends.max()), ends)
    weights[0] = -chebyshev.chebval(u, series).min()
    targets = problem.independent_targets
    mean, *roundings = weights @ to_floats(targets.table)
    # Clenshaw's recurrence loses more in a high term.
    own = _OWN_ROUNDING * abs(series) @ np.arange(1, len(series) + 1) ** 2
    allowance = targets.allowance(exact_array(weights)) / ROUNDINGS
    return Witness(weights, mean, np.abs(roundings).sum() + own + allowance)


def refusal(problem: Problem, witness: Witness) -> InfeasibleError:
    """The error that names the last moment which the witness needs."""
    order = len(witness.weights) - 1
    stated = exact_array(witness.weights) @ problem.span.matrix[: order + 1]
    last = problem.names[np.flatnonzero(problem.span.matrix[order])[-1] - 1]
    start = f"No density on {problem.domain} has these values"
    if not witness.certain:
        return BoundaryRoundingError(
            f"{start}, or else floats have lost it: by E[{last}] they are within rounding of the"
            " edge of what is possible, as the moments of point masses or of a density with gaps"
            " are. Leave out the higher degrees, or give the values ",
            Option("errors"),
            ".",
            order=order,
            combination=named(problem, stated),
        )
    beyond = "" if problem.targets.noise is None else " That is far more than their errors allow."
    return InfeasibleError(
        f"{start}. A combination of 1 and those up to {last} is nowhere negative, but they give"
        f" it a mean of {show(mpq(witness.mean), 3)}.{beyond} Check the values and the support.",
        order=order,
        combination=named(problem, stated),
    )
