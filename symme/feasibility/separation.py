"""Refusals that rest on a separating combination of the constraints.

If Σ c·(g(x) - a) is positive on the whole support, its mean cannot be 0, so no density fits.
"""

import math

import numpy as np

from symme._core.numbers import Objects, exact_array, show, to_float
from symme.errors import BoundaryRoundingError, ConvergenceError, InfeasibleError, SymmeError
from symme.problem.domains import Interval, Points
from symme.problem.problem import Problem
from symme.problem.targets import ROUNDINGS
from symme.quadrature.mesh import Nodes
from symme.solvers.exponent import Exponent
from symme.solvers.on_nodes import Fitted, log_sum


def impossible(problem: Problem, exponent: Exponent, margin: float) -> SymmeError:
    """The refusal when the exponent exceeds its own mean everywhere, by `margin` at least."""
    weights, unit = _stated(problem, exponent)
    mean, *roundings = weights @ problem.targets.table
    certain = margin / unit > ROUNDINGS * sum(map(abs, roundings))
    if problem.targets.noise is not None:
        margin += unit * math.sqrt(
            problem.targets.max_misfit * abs(to_float(weights @ problem.targets.noise @ weights))
        )
    least = mean + exact_array([margin / unit])[0]
    digits = min(30, 3 + max(3, int(np.log10(1 + abs(to_float(mean)) * unit / margin))))
    message = (
        f"No density on {problem.domain} has these values. Everywhere on it,"
        f" {spelled(problem, weights, digits)} is at least {show(least, digits)}, but the values"
        f" give it a mean of {show(mean, digits)}."
    )
    if not certain:
        message += " The gap is within the rounding of floats; pass exact values, as strings."
        return BoundaryRoundingError(message, combination=named(problem, weights))
    if problem.targets.noise is not None:
        message += " That is far more than their errors allow."
    message += " Check these values and the support."
    return InfeasibleError(message, combination=named(problem, weights))


def on_boundary(problem: Problem, fitted: Fitted, nodes: Nodes, gaps: bool = False) -> SymmeError:
    """Why Newton's method did not end: the values are on the boundary, if that can be shown.

    Then the multipliers run off in a direction whose least value on the support is its mean.
    `gaps` says that the prior is zero on a part of the support.
    """
    basis = fitted.exponent.basis
    table = basis.table(nodes)
    # The exact test has already placed power moments on an interval strictly inside.
    inside = problem.has_power_moments and isinstance(problem.domain, Interval)
    for direction in (
        ()
        if (inside and not gaps) or problem.targets.noise is not None
        else (fitted.drift, fitted.exponent.coefficients)
    ):
        if not (np.isfinite(direction).all() and direction[1:].any()):
            continue
        weights, unit = _stated(problem, Exponent(basis, direction))
        excess = direction[1:] @ (table[1:] - fitted.targets[1:, None])
        usual = np.median(excess[excess > 1e-9 * abs(direction[1:]).sum()].tolist() or [0.0])
        terms = to_float(abs(weights) @ abs(problem.targets.values)) * unit
        if usual > 0 and abs(excess.min()) <= 1e-13 * (terms or usual):
            return _boundary(problem, fitted, nodes, weights)
    return ConvergenceError(
        "Newton's method could neither confirm a density nor prove that there is none. The values"
        " may lie extremely near the edge of what is possible; try fewer constraints, or a"
        " narrower support."
    )


def _boundary(problem: Problem, fitted: Fitted, nodes: Nodes, weights: Objects) -> InfeasibleError:
    message = (
        f"These values are on the boundary of what is possible on {problem.domain}:"
        f" {spelled(problem, weights, 6)} has the mean {show(weights @ problem.targets.values, 6)},"
        " which is also its least value, so all the mass must lie where it is least."
    )
    points = masses = None
    if isinstance(problem.domain, Points):
        logs = nodes.log_weight - fitted.exponent.at(nodes)
        shares = np.exp(logs - log_sum(logs))
        points, masses = nodes.x[shares > 1e-12].tolist(), shares[shares > 1e-12].tolist()
        listed = [f"{m:.6g} at {p:.10g}" for p, m in zip(points[:8], masses, strict=False)]
        message += f" That leaves {', '.join(listed)}{', …' * (len(points) > 8)}."
    message += " Narrow the support to that part, or move the values inside."
    combination = named(problem, weights)
    return InfeasibleError(message, points=points, masses=masses, combination=combination)


def _stated(problem: Problem, exponent: Exponent) -> tuple[Objects, float]:
    """The weights of the stated constraints, the largest made ±1, and the factor taken out."""
    weights = exponent.exact() @ problem.span.matrix
    weights[0] *= 0
    unit = abs(weights).max()
    return weights / unit, to_float(unit)


def named(problem: Problem, weights: Objects) -> dict[str, float]:
    return {name: to_float(c) for name, c in zip(problem.names, weights[1:], strict=True)}


def spelled(problem: Problem, weights: Objects, digits: int) -> str:
    pairs = zip(problem.names, weights[1:], strict=True)
    terms = [f"{show(c, digits)}·({name})" for name, c in pairs if c]
    return " + ".join(terms).replace("+ -", "- ")
