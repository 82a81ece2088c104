"""From a statement in several variables to the density, or to the reason that there is none."""

import itertools
import math
from typing import Any

import numpy as np

from symme._core.linalg import eliminate, inverse, product
from symme._core.numbers import ZERO, Floats, exact_array, to_floats
from symme.errors import ConvergenceError, InputError, NoMaximumError
from symme.problem.formulas import symbol
from symme.problem.problem import Problem
from symme.problem.targets import ROUNDINGS
from symme.problem.terms import Expansion, expand, moved
from symme.quadrature.tensor import Coordinate
from symme.solvers.joint.basis import TensorBasis, basis_in, closure
from symme.solvers.joint.integrals import expectation
from symme.solvers.joint.search import TensorSearch, solve_bounded
from symme.solvers.joint.solution import JointSolution, aims, box_of


def solve_on_grids(problem: Problem, effort: float) -> JointSolution:
    """`effort` limits the search on a bounded box, for a caller that can do without the answer."""
    box = box_of(problem)
    if len(box) > 2 and not box.bounded:
        expansion = expand(problem.formulas, box)
        if not expansion.polynomial or max(map(sum, expansion.terms)) > 2:
            raise InputError(
                "Three or four variables need a bounded interval each, unless the constraints are"
                " means and covariances alone."
            )
    with np.errstate(all="ignore"):
        return solve_bounded(problem, effort) if box.bounded else solve_unbounded(problem)


def solve_unbounded(problem: Problem) -> JointSolution:
    """The solution, with the problem less any constraints whose multipliers must be zero."""
    search = TensorSearch(problem)
    _require_growth(search)
    whole = all(np.isinf(side.floats()).all() for side in search.box.sides)
    if not (whole and search.expansion.polynomial and len(search.box) == 2):
        return search.solved()
    terms = np.array(search.expansion.terms)
    # The corners of a confining polynomial's Newton polygon are even in both powers.
    even = terms[~(terms % 2).any(axis=1)]
    tops = even[np.count_nonzero(even, axis=1) < 2].max(axis=0)
    if not tops.all() or _weights(even, tops).max() > 1:
        return search.solved()
    forced = _weights(terms, tops).max() > 1
    if not forced and (solution := search.run(pause=True)):
        return solution
    search.test_moments()
    for ends in itertools.product(*(range(2, top + 1, 2) for top in tops)):
        outside = search.expansion.coefficients[:, _weights(terms, ends) > 1].any(axis=1)
        kept = [int(np.flatnonzero(row)[0]) - 1 for row in problem.span.matrix[~outside][1:]]
        if not (kept and outside.any()):
            continue
        face = problem.only(kept)
        try:
            solution = TensorSearch(face).run(pause=not (forced and ends == tuple(tops)))
        except ConvergenceError:
            continue
        if solution and (solution := _on_face(search, face, solution, tops)):
            return solution
    return search.solved()


def _weights(terms: Any, tops: Any) -> Any:
    return (terms / tops).sum(axis=1).round(9)


def _require_growth(search: TensorSearch) -> None:
    expansion, box = search.expansion, search.box
    terms: Any = np.array(expansion.terms)
    if expansion.polynomial and all(np.isinf(side.floats()).all() for side in box.sides):
        if terms.any(axis=0).all() and _has_level_direction(expansion):
            search.test_moments()
            raise NoMaximumError(
                f"On {box} the entropy has no maximum: all the constraints are constant along one"
                " direction, in which the mass can spread without end. Give a bounded support, or"
                f" add a constraint such as {box.names[0]}**2."
            )
        terms = terms[~(terms % 2).any(axis=1)]
    for name, side, used in zip(box.names, box.sides, terms.any(axis=0), strict=True):
        if not (side.bounded or used or any(g.has(symbol(name)) for g in expansion.extras)):
            search.test_moments()
            raise NoMaximumError(
                f"On {box} the entropy has no maximum: these constraints cannot stop the mass from"
                f" spreading without end along {name}. Give {name} a bounded interval, or add a"
                f" constraint that grows with it, such as {name}**2."
            )


def _has_level_direction(expansion: Expansion) -> bool:
    """Whether the derivatives of the constraints along the axes are linearly dependent."""
    terms, count = expansion.terms, len(expansion.degrees)
    place = {term: j for j, term in enumerate(closure(terms, expansion.degrees, False))}
    slopes: Any = np.full((count, len(expansion.coefficients), len(place)), ZERO, dtype=object)
    for term, column in zip(terms, expansion.coefficients.T, strict=True):
        for axis in np.flatnonzero(term).tolist():
            slopes[axis, :, place[moved(term, axis, -1)]] = column * term[axis]
    slopes = slopes.reshape(count, -1)
    return len(eliminate(slopes[:, slopes.any(axis=0)])[0]) < count


def _on_face(
    search: TensorSearch, face: Problem, solution: JointSolution, tops: Floats
) -> JointSolution | None:
    """The face's solution if it is the whole problem's; None if the dual is less elsewhere."""
    basis = basis_in(search.frame, search.expansion, search.box)
    frame = basis.frame

    def functions(points: list[Coordinate]) -> Floats:
        own = solution.grid.frame
        shift, turn = frame.shear @ (own.centre - frame.centre), frame.shear @ own.unshear
        v = [
            s + sum(c * at.v for c, at in zip(row, points, strict=True))
            for s, row in zip(shift, turn, strict=True)
        ]
        return basis.table([Coordinate(each, each) for each in v])[1:]

    table, _ = aims(search.problem.settled(solution.multipliers()), basis)
    gaps = table[:, 0] - expectation(solution.exponent, solution.grid, functions, len(table))
    rounding = abs(table[:, 1:]).sum(axis=1)
    sensitivity = max(solution.diagnostics.sensitivity, rounding.max())
    slack = (1e-10 + 10 * solution.diagnostics.error) * (1 + abs(table[:, 0]))
    gaps[abs(gaps) <= slack + ROUNDINGS * (rounding + solution.diagnostics.sensitivity)] = 0.0
    if not gaps.any():
        return solution.with_sensitivity(sensitivity)
    if _escapes(basis, gaps, tops):
        left = [
            n
            for n, used in zip(
                face.names, face.span.matrix[:, 1:].astype(bool).sum(axis=0), strict=True
            )
            if not used
        ]
        listed = ", ".join(left[:6]) + ", …" * (len(left) > 6)
        raise NoMaximumError(
            f"No density on {search.box} with these values has the greatest entropy. The best one"
            f" for the other constraints misses the values of {listed}, and the difference can be"
            " carried by an ever smaller mass ever further out, at no cost in entropy. Give a"
            " bounded support, on which a maximum exists, or leave those out."
        )
    return None


def _escapes(basis: TensorBasis, gaps: Floats, tops: Floats) -> bool:
    """Whether the gaps give every confining exponent a mean of at least zero.

    Multipliers past the leading terms are zero. The leading terms make a form that is never
    negative, and so a sum of squares, on which the gaps act through their Hankel matrix.
    """
    terms, stated = basis.indices[1:], basis.expansion.coefficients
    if basis.rows is None:
        gaps = gaps / 2.0 ** np.maximum(terms - 1, 0).sum(axis=1)
    elif len(stated) == len(basis.expansion.terms):
        # Some powers are not stated, so the φ are no products. The gaps go back to plain powers.
        terms, own = np.array(basis.expansion.terms)[1:], exact_array(np.append(0.0, gaps))
        plain = product(inverse(product(basis.matrix, stated)), own[:, None])
        gaps = to_floats(plain)[1:, 0] / (basis.frame.scale**terms).prod(axis=1)
    else:
        return False
    weights, count = _weights(terms, tops), math.gcd(*tops)
    if gaps[weights < 1].any():
        return False
    leading = np.zeros(count + 1)
    for term, gap in zip(terms[weights == 1], gaps[weights == 1], strict=True):
        leading[term[0] * count // tops[0]] = gap
    half = np.arange(count // 2 + 1)
    return np.linalg.eigvalsh(leading[half[:, None] + half])[0] >= -1e-9 * abs(leading).max()
