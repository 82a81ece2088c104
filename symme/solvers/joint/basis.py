"""The functions that Newton's method works with, and an exponent made of them.

They are products of Chebyshev polynomials in a frame that follows the mass. The change from the
stated constraints is made in exact arithmetic, so offsets and units cost no digits.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy
from gmpy2 import mpq

from symme._core.chebyshev import chebyshev_matrix
from symme._core.clenshaw import chebyshev_rows
from symme._core.linalg import identity, inverse, product
from symme._core.numbers import ZERO, Floats, Integers, Objects, exact_array, to_floats
from symme._core.threads import uses_sympy
from symme.problem.constraints import formula_table
from symme.problem.domains import Box
from symme.problem.evaluation import float_rows, float_table
from symme.problem.formulas import X, symbol
from symme.problem.problem import Problem
from symme.problem.terms import Expansion, Term, closure, expand, moved
from symme.quadrature.tensor import CHUNK, Coordinate, Frame
from symme.solvers.joint.integrands import formula_rows

_TEMPORARIES = 8
"""About how many arrays an evaluation at scattered points holds at once."""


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
    offset: Floats | None = None
    """The polynomial part of -log q in the terms, less what the φ can express."""
    absorbed: Objects | None = None
    """What they can express of it, as exact weights of the problem's independent functions."""

    @functools.cached_property
    def indices(self) -> Integers:
        """The terms, as the rows of an array."""
        return np.array(self.terms)

    @functools.cached_property
    def degrees(self) -> Term:
        return _degrees(self.expansion, self.terms)

    @property
    def order(self) -> int:
        """The highest total degree, with any other factor counted as a power."""
        return int(np.minimum(self.indices, np.add(self.degrees, 1)).sum(axis=1).max())

    def line(self, axis: int, at: Coordinate, multiple: int = 1) -> Floats:
        """An axis's functions (rows), with the polynomials to a `multiple` of the degree."""
        table = chebyshev_rows(at.v.ravel() / self.frame.scale[axis], multiple * self.degrees[axis])
        if not (factors := self.expansion.factors[axis]):
            return table
        if at.nodes is None:
            return np.vstack([table, float_table(factors, at.x.ravel())])
        return np.vstack([table, formula_table(factors, at.nodes)[1:]])

    def extras(self, points: Sequence[Coordinate]) -> Floats:
        symbols = tuple(map(symbol, self.box.names))
        return float_rows(self.expansion.extras, symbols, [at.x for at in points])

    def table(self, points: Sequence[Coordinate]) -> Floats:
        """The φ (rows) at the points, flattened."""
        shape = np.broadcast_shapes(*(at.v.shape for at in points))
        table = np.ones((len(self.terms) + len(self.expansion.extras), *shape))
        for axis, at in enumerate(points):
            line = self.line(axis, at)[self.indices[:, axis]]
            table[: len(line)] *= line.reshape(len(line), *at.v.shape)
        if self.expansion.extras:
            table[len(self.terms) :] = self.extras(points)
        table = table.reshape(len(table), -1)
        return table if self.rows is None else self.rows @ table

    def without_prior(self) -> "TensorBasis":
        plain = replace(self.expansion, prior_powers=None, prior_rest=())
        return replace(self, expansion=plain, offset=None, absorbed=None)

    def coefficients_of(self, weights: Objects) -> Floats:
        """A combination of the problem's independent functions, as one of the φ."""
        return to_floats(product(weights[None], inverse(self.matrix))[0])

    def combined(self, weights: Floats) -> "TensorBasis":
        """The basis of these combinations (rows) of the φ."""
        rows = weights if self.rows is None else weights @ self.rows
        return replace(self, matrix=product(exact_array(weights), self.matrix), rows=rows)


@dataclass(frozen=True, eq=False)
class TensorExponent:
    """-log f, which is Σ c_j·φ_j and what is left of -log q."""

    basis: TensorBasis
    coefficients: Floats

    def exact(self) -> Objects:
        """-log(f/q), as weights of the problem's independent functions."""
        weights = product(exact_array(self.coefficients)[None], self.basis.matrix)[0]
        return weights if self.basis.absorbed is None else weights - self.basis.absorbed

    def within(self, basis: TensorBasis) -> "TensorExponent":
        """The same function, in another basis with the same span."""
        weights = self.exact() if basis.absorbed is None else self.exact() + basis.absorbed
        return TensorExponent(basis, basis.coefficients_of(weights))

    @property
    def degrees(self) -> Term:
        return self.basis.degrees

    @property
    def width(self) -> int:
        return len(self.tensor)

    @functools.cached_property
    def weights(self) -> Floats:
        """The coefficients of the terms and the extras."""
        rows, offset = self.basis.rows, self.basis.offset
        weights = self.coefficients if rows is None else self.coefficients @ rows
        return weights if offset is None else weights + offset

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
        if rest := basis.expansion.prior_rest:
            values += formula_rows(rest, basis.box.names, list(points)).sum(axis=0)
        return values

    @uses_sympy
    def formula(self) -> sympy.Expr:
        """The same function in SymPy, if the frame is not sheared."""
        basis, lines = self.basis, []
        for i, own in enumerate(map(symbol, basis.box.names)):
            u = (own - basis.frame.centre[i]) / basis.frame.scale[i]
            polynomials = (sympy.chebyshevt(k, u) for k in range(basis.degrees[i] + 1))
            lines.append(
                [*polynomials, *(g.xreplace({X: own}) for g in basis.expansion.factors[i])]
            )
        terms = (sympy.Mul(*map(list.__getitem__, lines, term)) for term in basis.terms)
        pairs = zip(self.weights.tolist(), (*terms, *basis.expansion.extras), strict=True)
        return sympy.Add(*(weight * term for weight, term in pairs), *basis.expansion.prior_rest)

    def of(self, x: Floats) -> Floats:
        """The values at the rows of x."""
        values = np.empty(len(x))
        step = max(1, CHUNK // (_TEMPORARIES * self.tensor[0].size))
        for start in range(0, len(x), step):
            part = slice(start, start + step)
            values[part] = self.at(self.basis.frame.locate(x[part]))
        return values


def basis_in(frame: Frame, expansion: Expansion, box: Box) -> TensorBasis:
    """The best-conditioned basis for these constraints in this frame."""
    terms = closure(expansion.terms, expansion.degrees, sheared=frame.sheared)
    in_powers = _chebyshev_in_powers(frame, terms, _degrees(expansion, terms))
    stated, prior, size = (
        expansion.coefficients,
        expansion.prior_powers,
        len(expansion.coefficients),
    )
    if len(terms) == size and not expansion.extras:
        # The constraints span every term, so the terms themselves serve.
        absorbed = None if prior is None else _in_functions(prior[None], expansion)[0]
        matrix = _in_functions(in_powers, expansion)
        return TensorBasis(box, expansion, frame, terms, matrix, absorbed=absorbed)
    count, given = len(expansion.terms), stated if prior is None else np.vstack([stated, prior])
    places = [terms.index(term) for term in expansion.terms]
    rows = np.hstack([product(given[:, :count], inverse(in_powers)[places]), given[:, count:]])
    both = np.hstack([rows, identity(len(rows))[:, :size]])
    # Exact elimination takes out what the functions share, which in floats would cancel.
    for r in range(size):
        pivot = abs(both[r, : rows.shape[1]]).argmax()
        both[r] /= both[r, pivot]
        for other in np.flatnonzero(both[r + 1 :, pivot]) + r + 1:
            both[other] -= both[other, pivot] * both[r]
    reduced, matrix = np.hsplit(both, [rows.shape[1]])
    basis = TensorBasis(box, expansion, frame, terms, matrix[:size], to_floats(reduced[:size]))
    if prior is None:
        return basis
    return replace(basis, offset=to_floats(reduced[size]), absorbed=-matrix[size])


def expansion_of(problem: Problem) -> Expansion:
    """Of the independent functions and the prior."""
    return expand(problem.formulas, problem.box, problem.prior and problem.prior.log_formula)


def _degrees(expansion: Expansion, terms: tuple[Term, ...]) -> Term:
    # A shear passes the powers of later variables on to earlier ones.
    return tuple(map(max, zip(*terms, strict=True))) if expansion.polynomial else expansion.degrees


def _in_functions(matrix: Objects, expansion: Expansion) -> Objects:
    """Combinations (rows) of the terms, as combinations of the functions that span them."""
    order, inverted = _terms_in_functions(expansion)
    return matrix[:, order] if inverted is None else product(matrix, inverted)


@functools.lru_cache(maxsize=256)
def _terms_in_functions(expansion: Expansion) -> tuple[Integers, Objects | None]:
    """The inverse of the coefficients: as a permutation if it is one, and otherwise as a matrix."""
    stated = expansion.coefficients
    rows, order = np.nonzero(stated != ZERO)
    is_permutation = len(rows) == len(stated) and (stated[rows, order] == 1).all()
    return order, None if is_permutation else inverse(stated)


def _chebyshev_in_powers(frame: Frame, terms: tuple[Term, ...], degrees: Term) -> Objects:
    """Row j is the product of Chebyshev polynomials for term j, as a sum of the plain terms."""
    rows, columns, indices = _shifted_pairs(terms, degrees)
    centre = np.zeros(len(degrees)) if frame.sheared else frame.centre
    lines = map(_axis_in_powers, degrees, indices.max(axis=0) + 1, centre, frame.scale)
    matrix = np.full((len(terms), len(terms)), ZERO, dtype=object)
    matrix[rows, columns] = math.prod(
        line[indices[rows, i], indices[columns, i]] for i, line in enumerate(lines)
    )
    return product(matrix, _sheared_powers(frame, terms)) if frame.sheared else matrix


@functools.lru_cache(maxsize=256)
def _shifted_pairs(terms: tuple[Term, ...], degrees: Term) -> tuple[Integers, Integers, Integers]:
    """The pairs of terms of which the second appears when the first is shifted, and the terms."""
    indices = np.array(terms)
    first, second = indices[:, None], indices[None]
    appears = ((second == first) | ((second < first) & (first <= degrees))).all(axis=2)
    rows, columns = np.nonzero(appears)
    return rows, columns, indices


@functools.lru_cache(maxsize=256)
def _axis_in_powers(degree: int, size: int, centre: float, scale: float) -> Objects:
    """Row k holds the coefficients of T_k((x - centre) / scale); other factors stay as they are."""
    matrix = identity(max(size, degree + 1))
    lower, upper = mpq(centre) - mpq(scale), mpq(centre) + mpq(scale)
    matrix[: degree + 1, : degree + 1] = chebyshev_matrix(degree, lower, upper)
    return matrix


def _sheared_powers(frame: Frame, terms: tuple[Term, ...]) -> Objects:
    """Row j is a product of powers of the v, as a sum of products of powers of the x."""
    shear = exact_array(frame.shear)
    shifts = -shear @ exact_array(frame.centre)
    place = {term: j for j, term in enumerate(terms)}
    matrix = identity(len(terms))
    for j, term in enumerate(terms[1:], 1):
        # Multiply the row of a lower term by one v.
        axis = next(i for i, power in enumerate(term) if power)
        lower = matrix[place[moved(term, axis, -1)]]
        matrix[j] = lower * shifts[axis]
        columns, variables = np.flatnonzero(lower).tolist(), np.flatnonzero(shear[axis]).tolist()
        for column, i in itertools.product(columns, variables):
            matrix[j, place[moved(terms[column], i, 1)]] += lower[column] * shear[axis, i]
    return matrix
