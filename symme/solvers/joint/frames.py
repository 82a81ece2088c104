"""Coordinates that follow the mass, and the exact change to Chebyshev polynomials in them."""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np
from gmpy2 import mpq

from symme._core.linalg import identity, product
from symme._core.numbers import ONE, ZERO, Floats, Integers, Objects, exact_array
from symme.problem.domains import Box
from symme.problem.terms import Term, ordered, require_few

SPREAD = 3.5
"""The standard deviations from the centre at which a Chebyshev polynomial's argument is ±1."""


@dataclass(frozen=True, eq=False)
class Frame:
    """The coordinates v = shear·(x - centre), and u = v / scale."""

    centre: Floats
    scale: Floats
    shear: Floats
    """Lower triangular with a unit diagonal, so that volumes are kept."""

    @functools.cached_property
    def sheared(self) -> bool:
        return bool(np.count_nonzero(self.shear) > len(self.shear))

    @functools.cached_property
    def unshear(self) -> Floats:
        return _inverse(self.shear)

    def change(self, terms: tuple[Term, ...], degrees: Term) -> Objects:
        """Row j is the product of Chebyshev polynomials for term j, as a sum of the plain terms."""
        rows, columns, indices = _below(terms, degrees)
        matrix = np.full((len(terms), len(terms)), ZERO, dtype=object)
        centre = 0 * self.centre if self.sheared else self.centre
        lines = map(_chebyshev, degrees, indices.max(axis=0) + 1, centre, self.scale)
        matrix[rows, columns] = math.prod(
            line[indices[rows, i], indices[columns, i]] for i, line in enumerate(lines)
        )
        return product(matrix, self._substitution(terms)) if self.sheared else matrix

    def _substitution(self, terms: tuple[Term, ...]) -> Objects:
        """Row j is a power of v, as a sum of powers of x."""
        shear = exact_array(self.shear)
        shifts, place = -shear @ exact_array(self.centre), {t: j for j, t in enumerate(terms)}
        matrix = identity(len(terms))
        for j, term in enumerate(terms[1:], 1):
            axis = next(i for i, power in enumerate(term) if power)
            lower = matrix[place[moved(term, axis, -1)]]
            matrix[j] = lower * shifts[axis]
            used = np.flatnonzero(lower).tolist(), np.flatnonzero(shear[axis]).tolist()
            for column, i in itertools.product(*used):
                matrix[j, place[moved(terms[column], i, 1)]] += lower[column] * shear[axis, i]
        return matrix


def frame_for(box: Box, mean: Floats, unshear: Floats, deviations: Floats, thin: float) -> Frame:
    """The frame for a mass with x = mean + unshear·v, where the v have these deviations.

    It is sheared if the earlier variables leave under the share `thin` of one's deviation.
    """
    plain = np.hypot.reduce(unshear * deviations, axis=1)
    if (deviations < thin * plain).any():
        return Frame(mean, _short(SPREAD * deviations), _inverse(unshear))
    lower, upper = np.array([side.floats() for side in box.sides]).T
    below, above = (
        np.minimum(SPREAD * plain, mean - lower),
        np.minimum(SPREAD * plain, upper - mean),
    )
    scale = _short(np.maximum((below + above) / 2, plain))
    unit = 2.0 ** np.floor(np.log2(scale) - 8)
    return Frame(np.round((mean + (above - below) / 2) / unit) * unit, scale, np.eye(len(box)))


def _inverse(triangle: Floats) -> Floats:
    inverse = np.eye(len(triangle))
    for i in range(1, len(inverse)):
        inverse[i, :i] = -triangle[i, :i] @ inverse[:i, :i]
    return inverse


def _short(values: Floats) -> Floats:
    """Rounded to a few bits, which keeps the exact arithmetic quick."""
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa * 64) / 64, exponent)


def moved(term: Term, axis: int, step: int) -> Term:
    return (*term[:axis], term[axis] + step, *term[axis + 1 :])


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
