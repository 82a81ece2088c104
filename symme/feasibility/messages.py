"""The words of the refusals that several routes share."""

from symme._core.numbers import Exact, Objects, show, to_float
from symme.errors import (
    BoundaryRoundingError,
    ConvergenceError,
    InfeasibleError,
    PrecisionError,
    Wording,
)
from symme.problem.problem import Problem

PASS_EXACT = Wording(
    'Pass exact values (strings such as "0.125", or Fractions), or central ones through'
    " Moments.from_central or Moments.from_standardized.",
    "State the values as exact numbers.",
)


def undetermined(problem: Problem, amount: str, usable: int | None = None) -> PrecisionError:
    """Rounding could move the density by this amount. The first `usable` constraints are sound."""
    message = (
        f"These floats do not determine the density: their rounding alone could move it {amount}. "
    )
    if usable is not None and problem.has_power_moments:
        message += f"The highest usable order is {usable}. "
    elif usable:
        message += f"The constraints up to {problem.functions.name(usable)} are usable. "
    advice: str | Wording = PASS_EXACT
    if problem.targets.sampled:
        advice = "Use a lower order."
    elif len(problem.domain.variables) > 1:
        advice = (
            "Pass exact values, as strings. Moments about a point near the mean also lose less."
        )
    error = PrecisionError(message, advice)
    error.usable_order = usable
    return error


def below_its_bound(
    problem: Problem, weights: Objects, relation: str, bound: Exact, certain: bool, digits: int = 10
) -> InfeasibleError:
    """A combination of the stated constraints whose mean is under its bound on the domain.

    `relation` is "at least" or "over". The refusal is `certain` if rounding cannot explain the gap.
    The constant, `weights[0]`, is left out.
    """
    mean = weights[1:] @ problem.targets.values[1:]
    where = "Everywhere" if relation == "at least" else "Almost everywhere"
    message = (
        f"No density on {problem.domain} has these values. {where} on it,"
        f" {spelled(problem, weights, digits)} is {relation} {show(bound, digits)}, but the values"
        f" give it a mean of {show(mean, digits)}."
    )
    if not certain:
        message += " The gap is within the rounding of floats; pass exact values, as strings."
        return BoundaryRoundingError(message, combination=named(problem, weights))
    if problem.targets.noise is not None:
        message += " That is far more than their errors allow."
    message += " Check these values and the support."
    return InfeasibleError(message, combination=named(problem, weights))


def undecided(problem: Problem, cause: str, advice: str) -> ConvergenceError:
    """Neither an answer nor a proof. `cause` completes "The values may"."""
    return ConvergenceError(
        f"On {problem.domain}, Newton's method could neither confirm a density nor prove that there"
        f" is none. The values may {cause}. Try fewer constraints, or {advice}."
    )


def named(problem: Problem, weights: Objects) -> dict[str, float]:
    """The weight of each stated constraint in a combination, under its name."""
    return {name: to_float(weight) for name, weight in zip(problem.names, weights[1:], strict=True)}


def spelled(problem: Problem, weights: Objects, digits: int) -> str:
    """A combination of the stated constraints, as text."""
    pairs = zip(problem.names, weights[1:], strict=True)
    terms = [f"{show(weight, digits)}·({name})" for name, weight in pairs if weight]
    return " + ".join(terms).replace("+ -", "- ")
