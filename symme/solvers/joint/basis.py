"""The functions that Newton's method works with, and an exponent made of them."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from symme._core.linalg import identity, inverse, product
from symme._core.numbers import ZERO, Floats, Integers, Objects, exact_array, to_floats
from symme.problem.constraints import formula_table
from symme.problem.domains import Box
from symme.problem.evaluation import float_rows, float_table
from symme.problem.formulas import symbol
from symme.problem.terms import Expansion, Term
from symme.quadrature.mesh import Nodes
from symme.solvers.joint.frames import Frame, closure
from symme.solvers.joint.tensor_dual import chebyshev_rows

CHUNK = 1 << 19
"""The most entries of a table that are held at once."""


class Coordinate(NamedTuple):
    """One variable at some points, in a shape that broadcasts against the others."""

    v: Floats
    x: Floats
    nodes: Nodes | None = None
    """The same points, flat, if they are on a mesh: these come closer to a singular point."""


@dataclass(frozen=True, eq=False)
class Basis:
    """Functions φ_0 = 1, φ_1 … φ_k with the span of the constraints."""

    box: Box
    expansion: Expansion
    frame: Frame
    terms: tuple[Term, ...]
    """Products of Chebyshev polynomials in the frame, and of other factors."""
    matrix: Objects
    """Row j is φ_j in the problem's independent functions, exactly."""
    rows: Floats | None = None
    """Row j is φ_j in the terms and the extras; None if those are the φ themselves."""

    @functools.cached_property
    def indices(self) -> Integers:
        return np.array(self.terms)

    @functools.cached_property
    def degrees(self) -> Term:
        return _degrees(self.expansion, self.terms)

    @property
    def order(self) -> int:
        """The highest total degree, with any other factor counted as a power."""
        return int(np.minimum(self.indices, np.add(self.degrees, 1)).sum(axis=1).max())

    def line(self, axis: int, at: Coordinate, reach: int = 1) -> Floats:
        """An axis's functions (rows), with the polynomials to `reach` times the degree."""
        table = chebyshev_rows(at.v.ravel() / self.frame.scale[axis], reach * self.degrees[axis])
        if not (factors := self.expansion.factors[axis]):
            return table
        if at.nodes is None:
            return np.vstack([table, float_table(factors, at.x.ravel())])
        return np.vstack([table, formula_table(factors, at.nodes)[1:]])

    def extras(self, points: Sequence[Coordinate]) -> Floats:
        symbols = tuple(map(symbol, self.box.names))
        return float_rows(self.expansion.extras, symbols, [at.x for at in points])

    def plain_table(self, points: Sequence[Coordinate]) -> Floats:
        """The terms and extras (rows) at the points, flattened."""
        shape = np.broadcast_shapes(*(at.v.shape for at in points))
        table = np.ones((len(self.terms) + len(self.expansion.extras), *shape))
        for axis, at in enumerate(points):
            line = self.line(axis, at)[self.indices[:, axis]]
            table[: len(line)] *= line.reshape(len(line), *at.v.shape)
        if self.expansion.extras:
            table[len(self.terms) :] = self.extras(points)
        return table.reshape(len(table), -1)

    def table(self, points: Sequence[Coordinate]) -> Floats:
        table = self.plain_table(points)
        return table if self.rows is None else self.rows @ table

    def combined(self, weights: Floats) -> "Basis":
        """The basis of these combinations (rows) of the φ."""
        rows = weights if self.rows is None else weights @ self.rows
        return replace(self, matrix=product(exact_array(weights), self.matrix), rows=rows)


def basis_in(frame: Frame, expansion: Expansion, box: Box) -> Basis:
    terms = closure(expansion.terms, expansion.degrees, frame.sheared)
    change = frame.change(terms, _degrees(expansion, terms))
    stated = expansion.coefficients
    if len(terms) == len(stated) and not expansion.extras:
        return Basis(box, expansion, frame, terms, _in_functions(change, expansion))
    count = len(expansion.terms)
    places = [terms.index(term) for term in expansion.terms]
    rows = np.hstack([product(stated[:, :count], inverse(change)[places]), stated[:, count:]])
    both = np.hstack([rows, identity(len(rows))])
    # Exact elimination takes out what the functions share, which in floats would cancel.
    for r in range(len(both)):
        pivot = abs(both[r, : rows.shape[1]]).argmax()
        both[r] /= both[r, pivot]
        for other in np.flatnonzero(both[r + 1 :, pivot]) + r + 1:
            both[other] -= both[other, pivot] * both[r]
    reduced, matrix = np.hsplit(both, [rows.shape[1]])
    return Basis(box, expansion, frame, terms, matrix, to_floats(reduced))


def _degrees(expansion: Expansion, terms: tuple[Term, ...]) -> Term:
    # A shear passes the powers of later variables on to earlier ones.
    return tuple(map(max, zip(*terms, strict=True))) if expansion.polynomial else expansion.degrees


def _in_functions(matrix: Objects, expansion: Expansion) -> Objects:
    order, inverted = _inverted(expansion)
    return matrix[:, order] if inverted is None else product(matrix, inverted)


@functools.lru_cache(maxsize=256)
def _inverted(expansion: Expansion) -> tuple[Integers, Objects | None]:
    """The term that each function is or, if they are not just terms, the terms in the functions."""
    stated = expansion.coefficients
    rows, order = np.nonzero(stated != ZERO)
    plain = len(rows) == len(stated) and (stated[rows, order] == 1).all()
    return order, None if plain else inverse(stated)


@dataclass(frozen=True, eq=False)
class Exponent:
    """Σ c_j·φ_j, which is -log f."""

    basis: Basis
    coefficients: Floats

    def exact(self) -> Objects:
        """The weights of the problem's independent functions."""
        return product(exact_array(self.coefficients)[None], self.basis.matrix)[0]

    def within(self, basis: Basis) -> "Exponent":
        return Exponent(basis, to_floats(product(self.exact()[None], inverse(basis.matrix))[0]))

    @functools.cached_property
    def weights(self) -> Floats:
        """The coefficients of the terms and the extras."""
        rows = self.basis.rows
        return self.coefficients if rows is None else self.coefficients @ rows

    @functools.cached_property
    def tensor(self) -> Floats:
        """The coefficients of the terms, with an index for each axis."""
        basis = self.basis
        pairs = zip(basis.degrees, basis.expansion.factors, strict=True)
        tensor = np.zeros([degree + 1 + len(factors) for degree, factors in pairs])
        tensor[tuple(basis.indices.T)] = self.weights[: len(basis.terms)]
        return tensor

    def at(self, points: Sequence[Coordinate]) -> Floats:
        """The values at points, each of whose coordinates has as many dimensions as the others."""
        basis, values = self.basis, self.tensor.reshape(*(1,) * points[0].v.ndim, -1)
        for axis, at in enumerate(points):
            line = basis.line(axis, at)
            line = line.T.reshape(*at.v.shape, 1, len(line))
            block = values.reshape(*values.shape[:-1], line.shape[-1], -1)
            if block.shape[-3] == 1:
                # One block serves a whole line of points, so this is a product of matrices.
                values = line[..., 0, :] @ block[..., 0, :, :]
            else:
                values = (line @ block)[..., 0, :]
        values = values[..., 0]
        if basis.expansion.extras:
            values += np.tensordot(self.weights[len(basis.terms) :], basis.extras(points), 1)
        return values

    def of(self, x: Floats) -> Floats:
        """The values at the rows of x."""
        frame, values = self.basis.frame, np.empty(len(x))
        step = max(1, CHUNK * len(self.tensor) // (8 * self.tensor.size))
        for start in range(0, len(x), step):
            part = x[start : start + step].T
            v = frame.shear @ (part - frame.centre[:, None])
            values[start : start + step] = self.at(list(map(Coordinate, v, part)))
        return values


def lifted(values: Any, axis: int, dimension: int) -> Any:
    """A flat array laid along one axis of a grid."""
    return values.reshape([-1 if i == axis else 1 for i in range(dimension)])
