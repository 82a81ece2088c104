"""The record of a maximum-entropy density: its problem, and the numbers of its exponent."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from symme.arithmetic import Exact, Floats, Integers, Objects
from symme.densities.density import Density, DiscreteDensity
from symme.files.records.fields import (
    FLOAT,
    POSITIVE,
    checked,
    exacts,
    floats,
    integers,
    listed,
    need,
    need_shape,
    optional,
    record,
    variants,
    whole,
)
from symme.files.records.fits import CHOICE, SAMPLING, WARP, sampling_of
from symme.files.records.problems import FORMULAS, PLACE, PROBLEM, SINGULARITY
from symme.numerics.bases import Basis, FormulaBasis
from symme.numerics.chebyshev import ERROR, EXTRAS, ITERATIONS, SENSITIVITY
from symme.numerics.exponent import Exponent
from symme.numerics.mesh import Anchors, Mesh
from symme.numerics.polynomials import PolynomialBasis
from symme.numerics.solution import Series, Solution, Solved, Source
from symme.numerics.windows import Windowed
from symme.problem.limits import MAX_BREAKS, MAX_ORDER
from symme.problem.statement import Problem
from symme.problem.supports import Interval, read_interval

Builder = Callable[[Problem], Source]
"""A solution as read, which checks itself against its problem."""
_LARGEST_TERM = 1e8
"""The panels under a series grow as the root of its terms. The solver's stay far below this."""


def need_series(terms: Floats) -> None:
    """Check Chebyshev series of -log f, which lie along the last axis."""
    need(1 <= terms.shape[-1] <= MAX_ORDER + 1, "a series has too few or too many terms")
    need(max(terms.max(initial=0), -terms.min(initial=0)) <= _LARGEST_TERM, "a term is too large")


def _result(coefficients: Floats, iterations: int, error: float, sensitivity: float) -> Floats:
    need_series(coefficients)
    result = np.append(coefficients, np.zeros(EXTRAS))
    result[[ITERATIONS, ERROR, SENSITIVITY]] = iterations, error, sensitivity
    return result


def _warped(warp: Any, means: Floats, mass: float, **series: Any) -> Source:
    from symme.fitting.warp import Warped

    need_shape("means", means, len(series["coefficients"]))
    return Warped(_result(**series), warp, means, mass)


def _series(windowed: bool, lower: Exact, upper: Exact, **fields: Any) -> Builder:
    window, result = read_interval((lower, upper)), _result(**fields)
    order = len(fields["coefficients"]) - 1

    def build(problem: Problem) -> Source:
        support = problem.support
        powers = isinstance(support, Interval) and not (problem.prior or problem.span.formulas)
        need(powers and problem.size == order, "the series is of another problem")
        series = Series(result, lower, upper, problem.itself)
        if not windowed:
            need(window.floats() == support.floats(), "the series is not on the support")
            return series
        need(support.lower <= lower and upper <= support.upper, "the window is off the support")
        return Windowed(problem, series)

    return build


def _newton(nodes: Floats, scales: Floats) -> Basis:
    need_shape("nodes", nodes, len(scales), 2)
    return PolynomialBasis(np.array([*nodes.T, scales]))


def _combinations(formulas: Any, matrix: Objects, cancellation: float) -> Basis:
    need_shape("matrix", matrix, len(formulas) + 1, len(formulas) + 1)
    return FormulaBasis(formulas, matrix, cancellation)


def _anchors(points: tuple[Exact, ...], singularities: tuple[Any, ...]) -> Anchors:
    need(len(points) == len(singularities), "expected a singularity or null for each point")
    need(all(a < b for a, b in itertools.pairwise(points)), "the points must increase")
    return Anchors(points, singularities)


def _panels(anchor: Integers, start: Floats, stop: Floats, cut: Integers) -> tuple[Any, ...]:
    need(0 < len(anchor) == len(start) == len(stop) == len(cut), "the lists differ in length")
    onward = np.where(np.diff(anchor), np.diff(anchor) > 0, start[:-1] < start[1:])
    need((start < stop).all() and onward.all(), "the panels must increase")
    return anchor, start, stop, cut


def mesh_of(anchors: Anchors, panels: tuple[Any, ...]) -> Mesh:
    need(panels[0].max() < len(anchors.points), "a panel's anchor is missing")
    return Mesh(anchors, *panels)


def _expansion(
    basis: Any,
    coefficients: Floats,
    corrections: Floats | None,
    anchors: Anchors,
    panels: tuple[Any, ...] | None,
    **figures: Any,
) -> Builder:
    newton = isinstance(basis, PolynomialBasis)
    size = basis.factors.shape[1] if newton else len(basis.formulas)
    need_shape("coefficients", coefficients, size + 1)
    if corrections is not None:
        need(newton, "only Newton's form takes corrections")
        need_shape("corrections", corrections, size + 1)
    mesh = mesh_of(anchors, panels) if panels else None
    solution = Solution(Exponent(basis, coefficients, corrections), anchors, mesh, **figures)

    def build(problem: Problem) -> Source:
        need(problem.size == size, "the basis is of another problem")
        need(isinstance(problem.support, Interval) == bool(panels), "only an interval has panels")
        return Solved(problem, replace(solution, prior=problem.prior))

    return build


FIGURES = {"iterations": whole(0), "error": FLOAT, "sensitivity": FLOAT}
_BASIS = variants(
    lambda basis: "newton" if isinstance(basis, PolynomialBasis) else "combinations",
    newton=record(
        _newton,
        nodes=(floats(2), lambda basis: basis.factors[:2].T),
        scales=(checked(floats(1), np.all, "no zero"), lambda basis: basis.factors[2]),
    ),
    combinations=record(_combinations, formulas=FORMULAS, matrix=exacts(2), cancellation=FLOAT),
)
ANCHORS = record(
    _anchors,
    points=listed(PLACE, 1, 2 * MAX_BREAKS),
    singularities=(listed(SINGULARITY), "origins"),
)
PANELS = record(
    _panels,
    anchor=integers(0, 2 * MAX_BREAKS),
    start=floats(1),
    stop=floats(1),
    cut=integers(-1, 1),
)
EXPANSION = record(
    _expansion,
    basis=(_BASIS, "exponent.basis"),
    coefficients=(floats(1), "exponent.coefficients"),
    corrections=(optional(floats(1)), "exponent.corrections"),
    anchors=ANCHORS,
    panels=(optional(PANELS), "mesh"),
    **FIGURES,
)
_RESULT: dict[str, Any] = {
    "coefficients": (floats(1), lambda series: series.result[:-EXTRAS]),
    "iterations": (whole(0), lambda series: series.result[ITERATIONS]),
    "error": (FLOAT, lambda series: series.result[ERROR]),
    "sensitivity": (FLOAT, lambda series: series.result[SENSITIVITY]),
}
_WINDOW = record(functools.partial(_series, True), lower=PLACE, upper=PLACE, **_RESULT)
_SOURCES = {"Series": "series", "Windowed": "window", "Solved": "expansion", "Warped": "warped"}
SOLUTION = variants(
    lambda source: _SOURCES[type(source).__name__],
    series=record(functools.partial(_series, False), lower=PLACE, upper=PLACE, **_RESULT),
    window=_WINDOW._replace(write=lambda source: _WINDOW.write(source.series)),
    expansion=EXPANSION._replace(write=lambda source: EXPANSION.write(source.solution)),
    warped=record(_warped, warp=WARP, means=floats(1), mass=POSITIVE, **_RESULT),
)


def _density(problem: Problem | None, solution: Any, sampling: Any, choice: Any) -> Any:
    need(callable(solution) == (problem is not None), "all but a warped solution need a problem")
    if problem is None:
        source, counts = solution, (len(solution.means) - 1,) * 2
    else:
        source, counts = solution(problem), (len(problem.names), problem.size)
        if not isinstance(problem.support, Interval):
            need(sampling is None and choice is None, "a fit is on an interval")
            return DiscreteDensity(source)
    return Density(source, sampling and sampling(*counts), choice)


def _problem_of(density: Any) -> Problem | None:
    """A warped solution implies its problem."""
    return None if hasattr(density.source, "warp") else density.source.problem


DENSITY = record(
    _density,
    problem=(optional(PROBLEM), _problem_of),
    solution=(SOLUTION, "source"),
    sampling=(optional(SAMPLING), sampling_of),
    choice=(optional(CHOICE), lambda density: getattr(density, "choice", None)),
)
