"""The route for a box, with the faces of the dual's domain where the box is unbounded.

The dual is finite only for exponents that confine the mass. On the whole space, a face of that
cone is where the multipliers past some even power of each variable are zero.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from symme._core.linalg import eliminate
from symme._core.numbers import ZERO, Floats, Integers
from symme.errors import NoMaximumError
from symme.problem.formulas import symbol
from symme.problem.problem import Problem
from symme.problem.targets import ROUNDINGS
from symme.problem.terms import Expansion, closure, moved
from symme.quadrature.tensor import Coordinate, Frame
from symme.quadrature.tensor_sums import Integrand
from symme.solvers.faces import solve_inside_or_on_a_face
from symme.solvers.joint.basis import TensorBasis, TensorExponent, basis_in
from symme.solvers.joint.bounds import is_whole_space
from symme.solvers.joint.expectation import mean_in_window
from symme.solvers.joint.search import TOLERANCE, TensorSearch, solve_bounded
from symme.solvers.joint.solution import JointSolution

_ERROR_MARGIN = 10
"""A gap within this many times a solution's estimated error counts as zero."""

_DIRECTIONS, _ZOOMS = 4000, 8
"""How many directions of escape are tried at once, and how often the useful ones are refined."""

_ESCAPE_ERROR = 1e-9
"""The share of the gaps that a mass at infinity may leave unexplained."""

_MAX_LISTED = 6


def solve_on_grids(problem: Problem, effort: float) -> JointSolution:
    """`effort` limits the search on a bounded box, for a caller that can do without the answer."""
    with np.errstate(all="ignore"):
        if problem.box.bounded:
            return solve_bounded(problem, effort)
        search = TensorSearch(problem)
        if problem.prior is None:
            _require_growth(search)
        degrees = _confining_degrees(search)
        if degrees is None:
            return search.solve()
        return solve_inside_or_on_a_face(_OpenSearch(search, degrees))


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
    """On the whole space, each variable's highest even power, if those outgrow all even terms."""
    if not (is_whole_space(search.box) and search.expansion.polynomial):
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
class _OpenSearch:
    """The search for a polynomial exponent on the whole space."""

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

    def faces(self, inside: JointSolution | None) -> Iterator["_OpenFace"]:
        if inside is not None:
            return
        self.search.test_moments()
        problem, expansion = self.search.problem, self.search.expansion
        seen = set()
        for degrees in itertools.product(*(range(2, top + 1, 2) for top in self.degrees)):
            too_fast = _weights(np.array(expansion.terms), np.array(degrees)) > 1
            dropped = expansion.coefficients[:, too_fast].any(axis=1)
            kept = [int(np.flatnonzero(row)[0]) - 1 for row in problem.span.matrix[~dropped][1:]]
            is_largest = not self._can_confine and degrees == tuple(self.degrees)
            if kept and dropped.any() and (is_largest or tuple(kept) not in seen):
                seen.add(tuple(kept))
                yield _OpenFace(self, problem.only(kept), is_largest)


@dataclass(frozen=True, eq=False)
class _OpenFace:
    whole: _OpenSearch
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

    A mass far out in some direction adds to each mean in proportion to the leading terms there, so
    the gaps must be a non-negative mixture of those. Terms that outgrow the leading ones cancel in
    every exponent that confines, and may add anything.
    """
    from scipy.optimize import nnls

    terms = basis.indices
    rows = (np.eye(len(terms)) if basis.rows is None else basis.rows)[1:]
    if basis.absorbed is not None:
        # The mass escapes at no cost only where the prior has no leading terms.
        prior = TensorExponent(basis, basis.coefficients_of(basis.absorbed)).weights
        rows, gaps = np.vstack([rows, prior]), np.append(gaps, 0.0)
    weights = _weights(terms, degrees)
    # The leading coefficient of T_n is 2**(n - 1).
    leading = (rows * 2.0 ** np.maximum(terms - 1, 0).sum(axis=1))[:, weights == 1]
    faster, powers = rows[:, weights > 1], terms[weights == 1, :, None]
    if gaps[~(leading.any(axis=1) | faster.any(axis=1))].any():
        return False
    random, size = np.random.default_rng(0), len(degrees)
    directions = np.hstack([np.eye(size), random.normal(size=(size, _DIRECTIONS))])
    for zoom in range(1, _ZOOMS + 1):
        directions /= abs(directions).max(axis=0)
        table = np.hstack([leading @ (directions**powers).prod(axis=1), faster, -faster])
        shares, miss = nnls(table, gaps / abs(gaps).max(), maxiter=100 * len(gaps) + 1000)
        used = directions[:, shares[: directions.shape[1]] > 0]
        if miss <= _ESCAPE_ERROR or not used.size:
            break
        near = used.repeat(_DIRECTIONS // used.shape[1], axis=1)
        directions = np.hstack([used, near + random.normal(0, 4.0**-zoom, near.shape)])
    return bool(miss <= _ESCAPE_ERROR)
