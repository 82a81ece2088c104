"""Hypothesis strategies for maximum-entropy problems, and a check of any solver against them."""

# ruff: noqa: E402
from symme._core.extras import require

require("hypothesis", "symme.testing")

from symme.testing.cases import Case, Impossible, Known
from symme.testing.checking import check_solver
from symme.testing.families import FAMILIES, HARD_FAMILIES, problems
from symme.testing.strategies import (
    feasible_moments,
    infeasible_moments,
    near_boundary_moments,
    samples,
    supports,
)

__all__ = [
    "FAMILIES",
    "HARD_FAMILIES",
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
