"""The words of the refusals that several routes share."""

from symme.errors import PrecisionError, Wording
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
