"""The fields that the records of solutions share: series, bases, meshes and diagnostics."""

import itertools
from typing import Any

import numpy as np

from symme._core.numbers import Exact, Floats, Integers, Objects
from symme.problem.limits import MAX_BREAKS, MAX_ORDER
from symme.problem.records import FORMULAS, PLACE, SINGULARITY
from symme.quadrature.mesh import Anchors, Mesh
from symme.solvers.bases import Basis, FormulaBasis
from symme.solvers.polynomials import PolynomialBasis
from symme.solvers.series import Series
from symme.storage.fields import (
    FLOAT,
    checked,
    exacts,
    floats,
    integers,
    listed,
    need,
    need_shape,
    record,
    variants,
    whole,
)

_LARGEST_TERM = 1e8
"""The panels under a series grow as the root of its terms. The solver's stay far below this."""


def need_series(terms: Floats) -> None:
    """Check Chebyshev series of -log f, which lie along the last axis."""
    need(1 <= terms.shape[-1] <= MAX_ORDER + 1, "a series has too few or too many terms")
    need(max(terms.max(initial=0), -terms.min(initial=0)) <= _LARGEST_TERM, "a term is too large")


def series_of(coefficients: Floats, **diagnostics: Any) -> Series:
    need_series(coefficients)
    return Series.of(coefficients, **diagnostics)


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


DIAGNOSTICS: dict[str, Any] = {
    "iterations": (whole(0), "diagnostics.iterations"),
    "error": (FLOAT, "diagnostics.error"),
    "sensitivity": (FLOAT, "diagnostics.sensitivity"),
}
BASIS = variants(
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
SERIES_FIELDS = {"coefficients": (floats(1), "series.coefficients"), **DIAGNOSTICS}
