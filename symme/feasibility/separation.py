"""Refusals that rest on a separating combination of the constraints.

If Σ c·(g(x) - a) is positive on the whole support, its mean cannot be 0, so no density fits.
"""

import math
from typing import Protocol

from gmpy2 import mpq

from symme._core.numbers import Exact, Floats, Objects, rational, show, to_float
from symme.errors import InfeasibleError, SymmeError
from symme.feasibility.messages import below_its_bound, named, spelled, undecided
from symme.problem.domains import Box, FiniteDomain
from symme.problem.problem import Problem
from symme.problem.targets import ROUNDINGS

_MIN_DIGITS, _MAX_DIGITS = 6, 30
_MAX_LISTED = 8


class Combination(Protocol):
    def exact(self) -> Objects:
        """The weights of 1 and the problem's independent functions."""


def impossible(problem: Problem, exponent: Combination, margin: float) -> SymmeError:
    """The refusal when the exponent exceeds its own mean by `margin` at every node.

    A polynomial's caller has looked between the nodes too. Other formulas are enclosed here.
    """
    weights, unit = stated_weights(problem, exponent)
    needs_proof = not (problem.functions.polynomial or isinstance(problem.domain, FiniteDomain))
    if needs_proof:
        margin /= 2  # between the nodes it may dip a little lower
    mean, *roundings = weights @ problem.targets.table
    certain = margin / unit > ROUNDINGS * sum(map(abs, roundings))
    gap = margin / unit + problem.targets.allowance(weights)
    if needs_proof and not is_proved_above(problem, weights, mean + mpq(gap)):
        return undecided(problem, "be impossible, but that cannot be proved", "a narrower support")
    # Enough digits to show the bound and the mean apart.
    digits = 3 + int(math.log10(1 + abs(to_float(mean)) / gap))
    digits = min(max(digits, _MIN_DIGITS), _MAX_DIGITS)
    return below_its_bound(problem, weights, "at least", mean + mpq(gap), certain, digits)


def is_proved_above(problem: Problem, weights: Objects, bound: Exact) -> bool:
    """Whether enclosures show this combination of the stated constraints to exceed the bound."""
    import sympy

    from symme.problem.formulas import symbol
    from symme.problem.subdivision import Cells, stays_positive

    domain, pairs = problem.domain, zip(weights[1:], problem.stated_formulas, strict=True)
    terms = [sympy.Float(rational(weight), 20) * formula for weight, formula in pairs if weight]
    sides = domain.sides if isinstance(domain, Box) else (problem.support,)
    return stays_positive(
        sympy.Add(*terms, -sympy.Float(rational(bound), 20)),
        tuple(map(symbol, domain.variables)),
        Cells.covering(*(side.floats() for side in sides)),
        problem.prior.log_formula if problem.prior else None,
    )


def on_boundary(
    problem: Problem, weights: Objects, atoms: tuple[Floats, Floats] | None
) -> InfeasibleError:
    """The refusal when a combination's mean is its least value. `atoms` are points and masses."""
    message = (
        f"These values are on the boundary of what is possible on {problem.domain}:"
        f" {spelled(problem, weights, 6)} has the mean {show(weights @ problem.targets.values, 6)},"
        " which is also its least value, so all the mass must lie where it is least."
    )
    points = masses = None
    if atoms is not None:
        points, masses = atoms[0].tolist(), atoms[1].tolist()
        listed = [f"{mass:.6g} at {point:.10g}" for point, mass in zip(points, masses, strict=True)]
        if len(listed) > _MAX_LISTED:
            listed[_MAX_LISTED:] = ["…"]
        message += f" That leaves {', '.join(listed)}."
    message += " Narrow the support to that part, or move the values inside."
    combination = named(problem, weights)
    return InfeasibleError(message, points=points, masses=masses, combination=combination)


def stated_weights(problem: Problem, exponent: Combination) -> tuple[Objects, float]:
    """The weights of the stated constraints, the largest made ±1, and the factor taken out."""
    weights = exponent.exact() @ problem.span.matrix
    weights[0] *= 0
    unit = abs(weights).max()
    return weights / unit, to_float(unit)
