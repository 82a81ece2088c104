"""The route for a box, with the faces of the dual's domain where the box is unbounded.

The dual is finite only for exponents that confine the mass. On the plane, a face of that cone is
where the multipliers past some even powers of x and y are zero.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from symme._core.linalg import eliminate, inverse, product
from symme._core.numbers import ZERO, Floats, Integers, exact_array, to_floats
from symme.errors import InputError, NoMaximumError
from symme.problem.formulas import symbol
from symme.problem.problem import Problem
from symme.problem.targets import ROUNDINGS
from symme.problem.terms import Expansion, closure, expand, moved
from symme.quadrature.tensor import Coordinate, Frame
from symme.quadrature.tensor_sums import Integrand
from symme.solvers.faces import solve_inside_or_on_a_face
from symme.solvers.joint.basis import TensorBasis, basis_in
from symme.solvers.joint.bounds import is_whole_space
from symme.solvers.joint.expectation import mean_in_window
from symme.solvers.joint.search import TOLERANCE, TensorSearch, solve_bounded
from symme.solvers.joint.solution import JointSolution

_ERROR_MARGIN = 10
"""A gap within this many times a solution's estimated error counts as zero."""

_SEMIDEFINITE = 1e-9
"""An eigenvalue this far under zero, against the matrix's entries, is put down to rounding."""

_MAX_LISTED = 6


def solve_on_grids(problem: Problem, effort: float) -> JointSolution:
    """`effort` limits the search on a bounded box, for a caller that can do without the answer."""
    _require_supported(problem)
    with np.errstate(all="ignore"):
        if problem.box.bounded:
            return solve_bounded(problem, effort)
        search = TensorSearch(problem)
        _require_growth(search)
        degrees = _confining_degrees(search)
        if degrees is None:
            return search.solve()
        return solve_inside_or_on_a_face(_PlaneSearch(search, degrees))


def _require_supported(problem: Problem) -> None:
    """In over two variables, only a quadratic exponent can be shown to confine."""
    box = problem.box
    if len(box) > 2 and not box.bounded:
        expansion = expand(problem.formulas, box)
        if not expansion.polynomial or max(map(sum, expansion.terms)) > 2:
            raise InputError(
                "Three or four variables need a bounded interval each, unless the constraints are"
                " means and covariances alone."
            )


def _require_growth(search: TensorSearch) -> None:
    """Raise if there is a direction in which no constraint can stop the mass from spreading."""
    expansion, box = search.expansion, search.box
    terms = np.array(expansion.terms)
    if expansion.polynomial and is_whole_space(box):
        if terms.any(axis=0).all() and _has_level_direction(expansion):
            search.test_moments()
            raise NoMaximumError(
                f"On {box} the entropy has no maximum: all the constraints are constant along one"
                " direction, in which the mass can spread without end. Give a bounded support, or"
                f" add a constraint such as {box.names[0]}**2."
            )
        terms = _even(terms)
    for axis, (name, side) in enumerate(zip(box.names, box.sides, strict=True)):
        grows = terms[:, axis].any() or any(g.has(symbol(name)) for g in expansion.extras)
        if not (side.bounded or grows):
            search.test_moments()
            raise NoMaximumError(
                f"On {box} the entropy has no maximum: these constraints cannot stop the mass from"
                f" spreading without end along {name}. Give {name} a bounded interval, or add a"
                f" constraint that grows with it, such as {name}**2."
            )


def _has_level_direction(expansion: Expansion) -> bool:
    """Whether the derivatives of the constraints along the axes are linearly dependent."""
    terms, count = expansion.terms, len(expansion.degrees)
    place = {term: j for j, term in enumerate(closure(terms, expansion.degrees, sheared=False))}
    slopes = np.full((count, len(expansion.coefficients), len(place)), ZERO, dtype=object)
    for term, column in zip(terms, expansion.coefficients.T, strict=True):
        for axis in np.flatnonzero(term).tolist():
            slopes[axis, :, place[moved(term, axis, -1)]] = column * term[axis]
    rows = slopes.reshape(count, -1)
    return len(eliminate(rows[:, rows.any(axis=0)])[0]) < count


def _confining_degrees(search: TensorSearch) -> Integers | None:
    """The highest even power of each variable, if on the plane those outgrow all even terms."""
    if not (len(search.box) == 2 and is_whole_space(search.box) and search.expansion.polynomial):
        return None
    # The corners of a confining polynomial's Newton polygon are even in both powers.
    even = _even(np.array(search.expansion.terms))
    degrees = even[np.count_nonzero(even, axis=1) < 2].max(axis=0)
    return degrees if degrees.all() and _weights(even, degrees).max() <= 1 else None


def _even(terms: Integers) -> Integers:
    return terms[~(terms % 2).any(axis=1)]


def _weights(terms: Integers, degrees: Integers) -> Floats:
    """The weighted degree of each term, which is exactly 1 for those that grow like x**a, y**b."""
    common = math.lcm(*degrees)
    return terms @ (common // degrees) / common


@dataclass(frozen=True, eq=False)
class _PlaneSearch:
    """The search for a polynomial exponent on the whole plane."""

    search: TensorSearch
    degrees: Integers

    @property
    def _can_confine(self) -> bool:
        """A term that outgrows the even ones is odd, so its multiplier has to be zero."""
        return _weights(np.array(self.search.expansion.terms), self.degrees).max() <= 1

    def solve_while_confined(self) -> JointSolution | None:
        return self.search.solve_while_confined() if self._can_confine else None

    def solve(self) -> JointSolution:
        return self.search.solve()

    def faces(self, inside: JointSolution | None) -> Iterator["_PlaneFace"]:
        if inside is not None:
            return
        self.search.test_moments()
        problem, expansion = self.search.problem, self.search.expansion
        for degrees in itertools.product(*(range(2, top + 1, 2) for top in self.degrees)):
            too_fast = _weights(np.array(expansion.terms), np.array(degrees)) > 1
            dropped = expansion.coefficients[:, too_fast].any(axis=1)
            kept = [int(np.flatnonzero(row)[0]) - 1 for row in problem.span.matrix[~dropped][1:]]
            if kept and dropped.any():
                is_largest = not self._can_confine and degrees == tuple(self.degrees)
                yield _PlaneFace(self, problem.only(kept), is_largest)


@dataclass(frozen=True, eq=False)
class _PlaneFace:
    whole: _PlaneSearch
    problem: Problem
    is_largest: bool
    """Whether it holds every exponent that confines, so that its search should not give up."""
    forced: bool = False
    """A search that fails on a face proves nothing about the whole problem."""

    def solve(self) -> JointSolution | None:
        search = TensorSearch(self.problem)
        return search.solve() if self.is_largest else search.solve_while_confined()

    def extend(self, solution: JointSolution) -> JointSolution | None:
        search, diagnostics = self.whole.search, solution.diagnostics
        basis = basis_in(search.frame, search.expansion, search.box)
        targets = search.problem.settled(solution.multipliers()).independent_targets
        table, _ = targets.in_floats(basis.matrix[1:])
        wanted, rounding = table[:, 0], abs(table[:, 1:]).sum(axis=1)
        functions = _functions_from(solution.grid.frame, basis)
        gaps = wanted - mean_in_window(solution.exponent, solution.grid, functions, len(wanted))
        slack = (TOLERANCE + _ERROR_MARGIN * diagnostics.error) * (1 + abs(wanted))
        gaps[abs(gaps) <= slack + ROUNDINGS * (rounding + diagnostics.sensitivity)] = 0.0
        if not gaps.any():
            return solution.with_sensitivity(max(diagnostics.sensitivity, rounding.max()))
        if _can_escape(basis, gaps, self.whole.degrees):
            raise self._no_maximum()
        return None

    def _no_maximum(self) -> NoMaximumError:
        is_kept = self.problem.span.matrix[:, 1:].astype(bool).any(axis=0)
        missed = list(itertools.compress(self.problem.names, np.logical_not(is_kept)))
        listed = ", ".join(missed[:_MAX_LISTED]) + (", …" if len(missed) > _MAX_LISTED else "")
        return NoMaximumError(
            f"No density on {self.problem.box} with these values has the greatest entropy. The best"
            f" one for the other constraints misses the values of {listed}, and the difference can"
            " be carried by an ever smaller mass ever further out, at no cost in entropy. Give a"
            " bounded support, on which a maximum exists, or leave those out."
        )


def _functions_from(frame: Frame, basis: TensorBasis) -> Integrand:
    """A polynomial basis's φ_1 … φ_k, at points that are given in another frame."""
    shifts = basis.frame.shear @ (frame.centre - basis.frame.centre)
    turn = basis.frame.shear @ frame.unshear

    def functions(points: list[Coordinate]) -> Floats:
        own = []
        for shift, row, at in zip(shifts, turn, points, strict=True):
            v = shift + sum(weight * each.v for weight, each in zip(row, points, strict=True))
            own.append(Coordinate(v, at.x))
        return basis.table(own)[1:]

    return functions


def _can_escape(basis: TensorBasis, gaps: Floats, degrees: Integers) -> bool:
    """Whether a vanishing mass at infinity can make up the gaps in the means of the φ.

    It can if they give every confining exponent a mean of at least zero. Multipliers past the
    leading terms are zero. The leading terms make a form that is never negative, and so a sum of
    squares, on which the gaps act through their Hankel matrix.
    """
    terms, stated = basis.indices[1:], basis.expansion.coefficients
    if basis.rows is None:
        # The leading coefficient of T_n is 2**(n - 1).
        gaps = gaps / 2.0 ** np.maximum(terms - 1, 0).sum(axis=1)
    elif len(stated) == len(basis.expansion.terms):
        # Some powers are not stated, so the φ are no products. The gaps go back to plain powers.
        terms, own = np.array(basis.expansion.terms)[1:], exact_array(np.append(0.0, gaps))
        plain = product(inverse(product(basis.matrix, stated)), own[:, None])
        gaps = to_floats(plain)[1:, 0] / (basis.frame.scale**terms).prod(axis=1)
    else:
        return False
    weights, count = _weights(terms, degrees), math.gcd(*degrees)
    if gaps[weights < 1].any():
        return False
    leading = np.zeros(count + 1)
    leading[terms[weights == 1, 0] * count // degrees[0]] = gaps[weights == 1]
    half = np.arange(count // 2 + 1)
    least = np.linalg.eigvalsh(leading[half[:, None] + half])[0]
    return least >= -_SEMIDEFINITE * abs(leading).max()
