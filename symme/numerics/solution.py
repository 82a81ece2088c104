"""What a solver finds: the exponent of the density, and where its mass is."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from gmpy2 import mpq

from symme.arithmetic import Exact, Floats, Objects, to_pair
from symme.numerics.bases import formula_table
from symme.numerics.chebyshev import ERROR, EXTRAS, ITERATIONS, SENSITIVITY
from symme.numerics.exponent import Exponent
from symme.numerics.mesh import Anchors, Mesh, Nodes
from symme.numerics.polynomials import PolynomialBasis, from_chebyshev
from symme.problem.priors import Prior
from symme.problem.statement import Problem


@dataclass(frozen=True, eq=False)
class Solution:
    """The density f = q·exp(-Σ c_j·φ_j), of mass 1, where q is the prior or 1."""

    exponent: Exponent
    anchors: Anchors
    mesh: Mesh | None
    """Panels that cover the support and resolve f wherever it has mass; None for points."""
    prior: Prior | None = None
    iterations: int = 0
    error: float = 0.0
    """The estimated error of f, relative to its peak."""
    sensitivity: float = 0.0
    """How far rounding of the input could move f, relative to its peak."""

    def logpdf(self, x: Floats) -> Floats:
        """log f at a flat array of x in the support. A prior of weights needs all the points."""
        logs = -self.exponent.of(self.anchors, x)
        return logs if self.prior is None else logs + self.prior.logs(x)

    def log_at(self, nodes: Nodes) -> Floats:
        """log f at nodes, which can lie closer to an anchor than any float x."""
        return log_prior(self.prior, nodes) - self.exponent.at(nodes)

    def multipliers(self, problem: Problem) -> Objects:
        """The exact values of λ0 … λk for the constraints as stated, for a mass of 1."""
        spanned = self.exponent.exact()
        return spanned if problem.span.plain else spanned @ problem.span.matrix


class Source(Protocol):
    """A problem and its solution, either of which may be built on first use."""

    @property
    def problem(self) -> Problem: ...

    @property
    def solution(self) -> Solution: ...


@dataclass(frozen=True, eq=False)
class Solved:
    problem: Problem
    solution: Solution


@dataclass(frozen=True, eq=False)
class Series:
    """A result of the tuned path, kept as it came until more is asked of it."""

    result: Floats
    lower: Exact
    upper: Exact
    statement: Callable[[], Problem]

    @functools.cached_property
    def problem(self) -> Problem:
        return self.statement()

    @functools.cached_property
    def solution(self) -> Solution:
        lower, upper = mpq(self.lower), mpq(self.upper)
        width = float(upper - lower)
        factors, coefficients, bend = from_chebyshev(self.result[:-EXTRAS], *to_pair(lower), width)
        anchors = Anchors((lower, upper), (None, None))
        return Solution(
            Exponent(PolynomialBasis(factors), coefficients),
            anchors,
            Mesh.even(anchors, width, 1 + int(math.sqrt(bend) / 8)),
            **figures_of(self.result),
        )


def figures_of(result: Floats) -> dict[str, Any]:
    """The fields of a `Solution` that follow the series in a result of the tuned path."""
    return {
        "iterations": int(result[ITERATIONS]),
        "error": float(result[ERROR]),
        "sensitivity": float(result[SENSITIVITY]),
    }


def log_prior(prior: Prior | None, nodes: Nodes) -> Floats:
    if prior is None:
        return np.zeros(len(nodes.high))
    if prior.log_formula is not None:
        return prior.without_underflow(formula_table((prior.log_formula,), nodes)[1], nodes.x)
    logs = prior.logs(nodes.x)
    for index, origin in enumerate(nodes.anchors.origins):
        end = nodes.anchors.pairs[index, 0]
        beside = (nodes.anchor == index) & (abs(nodes.offset) < 1e-3 * abs(end))
        if origin is not None and beside.any():
            logs[beside] = _between_floats(prior, end, nodes.offset[beside])
    return logs


def _between_floats(prior: Prior, end: float, offsets: Floats) -> Floats:
    """log q at end + offset. SciPy takes only floats, so q goes on as a power of the offset."""
    least = np.sign(offsets) * np.spacing(abs(end))
    held = (end + np.where(abs(offsets) > abs(least), offsets, least)) - end
    with np.errstate(invalid="ignore"):
        power = (prior.logs(end + 2 * least) - prior.logs(end + least)) / math.log(2)
    return prior.logs(end + held) + np.nan_to_num(power, posinf=0) * np.log(offsets / held)
