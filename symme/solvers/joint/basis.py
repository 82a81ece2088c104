"""The functions that Newton's method works with, and an exponent made of them."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from gmpy2 import mpq

from symme._core.linalg import identity, inverse, product
from symme._core.numbers import ONE, ZERO, Floats, Integers, Objects, exact_array, to_floats
from symme.problem.constraints import formula_table
from symme.problem.domains import Box
from symme.problem.evaluation import float_rows, float_table
from symme.problem.formulas import symbol
from symme.problem.terms import Expansion, Term, moved, ordered, require_few
from symme.quadrature.tensor import CHUNK, Coordinate, Frame, invert_unit_triangle
from symme.solvers.joint.tensor_dual import chebyshev_rows


@dataclass(frozen=True, eq=False)
class TensorBasis:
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

    def combined(self, weights: Floats) -> "TensorBasis":
        """The basis of these combinations (rows) of the φ."""
        rows = weights if self.rows is None else weights @ self.rows
        return replace(self, matrix=product(exact_array(weights), self.matrix), rows=rows)


def basis_in(frame: Frame, expansion: Expansion, box: Box) -> TensorBasis:
    terms = closure(expansion.terms, expansion.degrees, frame.sheared)
    change = _change(frame, terms, _degrees(expansion, terms))
    stated = expansion.coefficients
    if len(terms) == len(stated) and not expansion.extras:
        return TensorBasis(box, expansion, frame, terms, _in_functions(change, expansion))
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
    return TensorBasis(box, expansion, frame, terms, matrix, to_floats(reduced))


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
class TensorExponent:
    """Σ c_j·φ_j, which is -log f."""

    basis: TensorBasis
    coefficients: Floats

    def exact(self) -> Objects:
        """The weights of the problem's independent functions."""
        return product(exact_array(self.coefficients)[None], self.basis.matrix)[0]

    def within(self, basis: TensorBasis) -> "TensorExponent":
        return TensorExponent(
            basis, to_floats(product(self.exact()[None], inverse(basis.matrix))[0])
        )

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


SPREAD = 3.5
"""The standard deviations from the centre at which a Chebyshev polynomial's argument is ±1."""


def frame_for(box: Box, mean: Floats, unshear: Floats, deviations: Floats, thin: float) -> Frame:
    """The frame for a mass with x = mean + unshear·v, where the v have these deviations.

    It is sheared if the earlier variables leave under the share `thin` of one's deviation.
    """
    plain = np.hypot.reduce(unshear * deviations, axis=1)
    if (deviations < thin * plain).any():
        return Frame(mean, _short(SPREAD * deviations), invert_unit_triangle(unshear))
    lower, upper = np.array([side.floats() for side in box.sides]).T
    below, above = (
        np.minimum(SPREAD * plain, mean - lower),
        np.minimum(SPREAD * plain, upper - mean),
    )
    scale = _short(np.maximum((below + above) / 2, plain))
    unit = 2.0 ** np.floor(np.log2(scale) - 8)
    return Frame(np.round((mean + (above - below) / 2) / unit) * unit, scale, np.eye(len(box)))


def _short(values: Floats) -> Floats:
    """Rounded to a few bits, which keeps the exact arithmetic quick."""
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa * 64) / 64, exponent)


@functools.lru_cache(maxsize=256)
def closure(terms: tuple[Term, ...], degrees: Term, sheared: bool) -> tuple[Term, ...]:
    """The terms with all those that a shift, and perhaps a shear, makes of them."""
    found, waiting = set(terms), list(terms)
    while waiting:
        term = waiting.pop()
        for axis, power in enumerate(term):
            if power and (sheared or power <= degrees[axis]):
                lower = moved(term, axis, -1)
                new = {lower, *(moved(lower, i, 1) for i in range(axis * sheared))} - found
                found |= new
                waiting += new
        require_few(len(found))
    return ordered(found)


@functools.lru_cache(maxsize=256)
def _below(terms: tuple[Term, ...], degrees: Term) -> tuple[Integers, Integers, Integers]:
    """The pairs of terms of which the second appears when the first is shifted."""
    indices = np.array(terms)
    first, second = indices[:, None], indices[None]
    pairs = ((second == first) | ((second < first) & (first <= degrees))).all(axis=2)
    rows, columns = np.nonzero(pairs)
    return rows, columns, indices


@functools.lru_cache(maxsize=256)
def _chebyshev(degree: int, size: int, centre: float, scale: float) -> Objects:
    """Row k holds the coefficients of T_k((x - centre) / scale); other factors stay as they are."""
    matrix = identity(max(size, degree + 1))
    slope = ONE / mpq(scale)
    shift = -mpq(centre) * slope
    for k in range(1, degree + 1):
        row = matrix[k - 1] * shift
        row[1:] += matrix[k - 1, :-1] * slope
        matrix[k] = row if k == 1 else 2 * row - matrix[k - 2]
    return matrix


def _change(frame: Frame, terms: tuple[Term, ...], degrees: Term) -> Objects:
    """Row j is the product of Chebyshev polynomials for term j, as a sum of the plain terms."""
    rows, columns, indices = _below(terms, degrees)
    matrix = np.full((len(terms), len(terms)), ZERO, dtype=object)
    centre = 0 * frame.centre if frame.sheared else frame.centre
    lines = map(_chebyshev, degrees, indices.max(axis=0) + 1, centre, frame.scale)
    matrix[rows, columns] = math.prod(
        line[indices[rows, i], indices[columns, i]] for i, line in enumerate(lines)
    )
    return product(matrix, _substitution(frame, terms)) if frame.sheared else matrix


def _substitution(frame: Frame, terms: tuple[Term, ...]) -> Objects:
    """Row j is a power of v, as a sum of powers of x."""
    shear = exact_array(frame.shear)
    shifts, place = -shear @ exact_array(frame.centre), {t: j for j, t in enumerate(terms)}
    matrix = identity(len(terms))
    for j, term in enumerate(terms[1:], 1):
        axis = next(i for i, power in enumerate(term) if power)
        lower = matrix[place[moved(term, axis, -1)]]
        matrix[j] = lower * shifts[axis]
        used = np.flatnonzero(lower).tolist(), np.flatnonzero(shear[axis]).tolist()
        for column, i in itertools.product(*used):
            matrix[j, place[moved(terms[column], i, 1)]] += lower[column] * shear[axis, i]
    return matrix
