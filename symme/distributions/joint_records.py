"""The records of a density in several variables, and of its marginals."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from symme._core.numbers import Floats, Objects
from symme.distributions.transformed import TanhMap
from symme.problem.domains import Box
from symme.problem.evaluation import Expressions
from symme.problem.limits import MAX_CONSTRAINTS, MAX_ORDER, MAX_POINTS, MAX_TERMS
from symme.problem.problem import Problem
from symme.problem.records import BOX, JOINT_PROBLEM, need_variables
from symme.problem.terms import Expansion, Term
from symme.quadrature.mesh import Anchors, Mesh
from symme.quadrature.tensor import Axis, Frame, TensorGrid, discrete_axis
from symme.solvers.joint.basis import TensorBasis, TensorExponent
from symme.solvers.joint.kinks import FormulaCuts
from symme.solvers.joint.solution import JointSolution
from symme.solvers.records import ANCHORS, DIAGNOSTICS, PANELS, mesh_of
from symme.solvers.solution import Diagnostics
from symme.storage.fields import (
    FINITE,
    FLAG,
    FLOAT,
    POSITIVE,
    Field,
    checked,
    exacts,
    floats,
    listed,
    need,
    need_shape,
    optional,
    record,
    whole,
)
from symme.storage.formulas import EXPRESSION, FORMULA

_MAX_NODES, _MAX_COUNT = 10**10, 2000
"""Of a grid and of a panel in a file. Both are far over what the solver makes."""

_Walls = tuple[float, float] | None
_AxisFields = tuple[Mesh, int, _Walls, Expressions]
_GridOn = Callable[[Box], TensorGrid]
"""A grid as it is read. Its cuts need the names of the variables, which the box has."""


def _frame(centre: Floats, scale: Floats, shear: Floats) -> Frame:
    need_shape("scale", scale, len(centre))
    need(np.array_equal(np.triu(shear), np.eye(len(centre))), "the shear is not a unit triangle")
    need((scale > 0).all(), "a scale is not positive")
    return Frame(centre, scale, shear)


def _need_terms(
    terms: Sequence[Term], degrees: Sequence[int], factors: Sequence[Expressions]
) -> None:
    need(all(len(term) == len(degrees) for term in terms), "a term needs an index for each axis")
    most = np.add(degrees, list(map(len, factors)))
    need((np.array(terms) <= most).all(), "a term has a factor that its axis lacks")


def _expansion(
    degrees: Term,
    factors: tuple[Expressions, ...],
    terms: tuple[Term, ...],
    extras: Expressions,
    matrix: Objects,
    prior_powers: Objects | None,
    prior_rest: Expressions | None,
) -> Expansion:
    need(len(factors) == len(degrees), "each axis needs a list of factors")
    _need_terms(terms, degrees, factors)
    need_shape("matrix", matrix, len(matrix), len(terms) + len(extras))
    if prior_powers is not None:
        need_shape("prior_powers", prior_powers, matrix.shape[1])
    return Expansion(degrees, factors, terms, extras, matrix, prior_powers, prior_rest or ())


def _axis(
    anchors: Anchors, panels: Any, nodes: int, walls: _Walls, cuts: Expressions
) -> _AxisFields:
    need(walls or not cuts, "an axis with cuts needs walls")
    return mesh_of(anchors, panels), nodes, walls, cuts


def _grid(frame: Frame, axes: Sequence[_AxisFields]) -> _GridOn:
    def build(box: Box) -> TensorGrid:
        need(len(axes) == len(frame.centre) == len(box), "the grid needs an axis for each variable")
        made = []
        for index, (mesh, nodes, walls, cuts) in enumerate(axes):
            need_variables(cuts, earlier := box.names[:index])
            moving = FormulaCuts(cuts, earlier)
            if (points := box.discrete.get(index)) is None:
                made.append(Axis(mesh, nodes, walls, moving if cuts else None))
                continue
            width = np.ptp(mesh.anchors.pairs[:, 0])
            need(points.bounded or width <= MAX_POINTS * points.gaps[0], "too many points")
            made.append(discrete_axis(mesh, points.between))
            need(len(mesh) == 1 and made[-1].count > 0, "points need one panel that holds some")
        need(math.prod(axis.size for axis in made) <= _MAX_NODES, "the grid is too large")
        return TensorGrid(frame, tuple(made))

    return build


def _exponent(coefficients: Floats, **fields: Any) -> TensorExponent:
    basis = TensorBasis(**fields)
    box, expansion, size = basis.box, basis.expansion, len(coefficients)
    need(len(expansion.degrees) == len(basis.frame.centre) == len(box), "an axis is missing")
    need(len(expansion.coefficients) == size, "each function needs a coefficient")
    need_variables(expansion.extras + expansion.prior_rest, box.names)
    # A shear passes the powers of later variables on to earlier ones.
    degrees = [sum(expansion.degrees)] * len(box) if expansion.polynomial else expansion.degrees
    _need_terms(basis.terms, degrees, expansion.factors)
    rows = np.eye(size) if basis.rows is None else basis.rows
    need_shape("rows", rows, size, len(basis.terms) + len(expansion.extras))
    need_shape("matrix", basis.matrix, size, size)
    if basis.offset is not None:
        need(basis.rows is not None, "an offset needs rows")
        need_shape("offset", basis.offset, rows.shape[1])
    if basis.absorbed is not None:
        need_shape("absorbed", basis.absorbed, size)
    return TensorExponent(basis, coefficients)


_FRAME = record(_frame, centre=floats(1), scale=floats(1), shear=floats(2))
_TERMS = checked(
    listed(listed(whole(0, MAX_TERMS)), 1, MAX_TERMS),
    lambda terms: len(set(terms)) == len(terms) and not any(terms[0]),
    "distinct terms, the constant first",
)
_EXPANSION = record(
    _expansion,
    degrees=listed(whole(0, MAX_ORDER), 1),
    factors=listed(listed(FORMULA, 0, MAX_TERMS)),
    terms=_TERMS,
    extras=listed(EXPRESSION, 0, MAX_TERMS),
    matrix=(exacts(2), "coefficients"),
    prior_powers=optional(exacts(1)),
    prior_rest=(optional(listed(EXPRESSION, 1, MAX_TERMS)), lambda own: own.prior_rest or None),
)
_AXIS = record(
    _axis,
    anchors=(ANCHORS, "mesh.anchors"),
    panels=(PANELS, "mesh"),
    nodes=(whole(1, _MAX_COUNT), lambda axis: axis.count if axis.atoms is None else 1),
    walls=optional(listed(FLOAT, 2, 2)),
    cuts=(
        listed(EXPRESSION, 0, MAX_CONSTRAINTS),
        "cut_formulas",
    ),
)
GRID = record(_grid, frame=_FRAME, axes=listed(_AXIS))
_EXPONENT = record(
    _exponent,
    box=(BOX, "basis.box"),
    expansion=(_EXPANSION, "basis.expansion"),
    frame=(_FRAME, "basis.frame"),
    terms=(_TERMS, "basis.terms"),
    rows=(optional(floats(2)), "basis.rows"),
    matrix=(exacts(2), "basis.matrix"),
    offset=(optional(floats(1)), "basis.offset"),
    absorbed=(optional(exacts(1)), "basis.absorbed"),
    coefficients=floats(1),
)
_WARP = checked(
    record(TanhMap, centre=FINITE, scale=POSITIVE, lower=FLOAT, upper=FLOAT, heavy=optional(FLAG)),
    lambda warp: warp.lower < warp.upper,
    "a lower and an upper end",
)


def joint_record(build: Callable[[JointSolution, tuple[TanhMap, ...] | None], object]) -> Field:
    """The record of a density, which `build` makes from its solution and any warps."""

    def read(
        problem: Problem,
        exponent: TensorExponent,
        grid: _GridOn,
        warps: tuple[TanhMap, ...] | None,
        **diagnostics: Any,
    ) -> object:
        box = exponent.basis.box
        same = box == problem.domain and len(exponent.coefficients) == problem.size + 1
        need(same, "the exponent is of another problem")
        need(warps is None or len(warps) == len(box), "each variable needs a warp")
        return build(JointSolution(problem, exponent, grid(box), Diagnostics(**diagnostics)), warps)

    return record(
        read,
        problem=JOINT_PROBLEM,
        exponent=(_EXPONENT, "solution.exponent"),
        grid=(GRID, "solution.grid"),
        **{name: (field, f"solution.{place}") for name, (field, place) in DIAGNOSTICS.items()},
        warps=(optional(listed(_WARP)), lambda density: getattr(density, "warps", None)),
    )


def marginal_record(
    build: Callable[[TensorExponent, TensorGrid, int, TanhMap | None], object],
) -> Field:
    """The record of a marginal. A warped one is written as its inner marginal and its warp."""

    def read(exponent: TensorExponent, grid: _GridOn, axis: int, warp: TanhMap | None) -> object:
        need(axis < len(exponent.basis.box), "there is no such axis")
        return build(exponent, grid(exponent.basis.box), axis, warp)

    def of_inner(name: str) -> Callable[[object], object]:
        return lambda marginal: getattr(getattr(marginal, "inner", marginal), name)

    return record(
        read,
        exponent=(_EXPONENT, of_inner("exponent")),
        grid=(GRID, of_inner("grid")),
        axis=(whole(0), of_inner("axis")),
        warp=(optional(_WARP), lambda marginal: getattr(marginal, "warp", None)),
    )
