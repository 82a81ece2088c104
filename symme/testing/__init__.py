"""Hypothesis strategies for maximum-entropy problems, and a check of any solver against them."""

try:
    import hypothesis  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "symme.testing needs Hypothesis. Install symme with its `testing` extra:"
        ' pip install "symme[testing]"',
        name="hypothesis",
    ) from error

from symme.testing.cases import Case, Impossible, Known
from symme.testing.checking import check_solver
from symme.testing.families import FAMILIES, problems
from symme.testing.strategies import (
    feasible_moments,
    infeasible_moments,
    near_boundary_moments,
    samples,
    supports,
)

__all__ = [
    "FAMILIES",
    "Case",
    "Impossible",
    "Known",
    "check_solver",
    "feasible_moments",
    "infeasible_moments",
    "near_boundary_moments",
    "problems",
    "samples",
    "supports",
]
