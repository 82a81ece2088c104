"""From a float solution to any number of digits: the one Newton, on precise numbers."""

from dataclasses import replace

import gmpy2
import numpy as np
from gmpy2 import mpfr, mpq

from symme._core.linalg import inverse
from symme._core.numbers import ZERO, Objects, exact_array, show
from symme.errors import ConvergenceError, NoMaximumError
from symme.problem.problem import Problem, span_of
from symme.references.arithmetic import (
    are_finite,
    exp,
    functions,
    precision,
    present_bits,
    to_mpfrs,
)
from symme.references.equations import MomentEquations
from symme.references.panels import Panel, cover, leverage_of
from symme.references.polished import GUARD_DIGITS, SPARE_DIGITS, STATES, Model, Polished, beside
from symme.references.quadrature import Sample, has_mass, resolve
from symme.solvers.linearisation import NodeLinearisation
from symme.solvers.newton import Settings
from symme.solvers.route import solve_as
from symme.solvers.solution import UnivariateSolution
from symme.symbolic.lambdified import LambdifiedDual

_MAX_STEPS = 60
_FIRST_STAGE_DIGITS, _STAGE_OVERLAP = 80, 10
"""Newton's method starts with at most 80 digits. Each stage has 10 more than half of the next."""
_COVER_DIGITS = 20
"""The panels hold this many more digits of the mass, since polishing moves it a little."""

_PROBE_RATIO, _PROBES_PER_DIGIT, _MIN_PROBES = 1.5, 20, 500
"""Points in geometric progression along a tail, reaching past where 10**-digits·x**k can matter."""
_DEPTH_PER_DIGIT, _FAINT_DEPTH, _PEAK_DEPTH = 3, 200, 100
"""A tail has died once log f < -(3·digits + 200). A rise past -(3·digits + 100) is a peak."""


def polish(problem: Problem, guide: UnivariateSolution, digits: int) -> Polished:
    """`guide` solves the problem in floats, perhaps with multipliers of zero left out."""
    face = guide.problem
    found = _Polisher(face, guide, guide.exponent.exact(), digits).run()
    if problem.targets.bounds:
        return _within_bounds(found)
    if face.size == problem.size or problem.targets.uncertain or problem.targets.rounded:
        return found
    # The solution's support or prior may be narrower than was stated.
    problem = face.with_span(span_of(face.constraints.stated, face.domain, face.prior))
    if face.size == problem.size or _meets(problem, found):
        return found
    # The values miss the limit case by less than floats show, so those multipliers are not zero.
    used = problem.span.matrix.any(axis=0)
    start = found.multipliers[used] @ inverse(problem.span.matrix[:, used])
    found = _Polisher(problem, guide, start, digits).run()
    _require_decay(found)
    return found


class _Polisher:
    """Solves the moment equations in one variable on Gauss's nodes, and checks on Lobatto's."""

    def __init__(
        self, problem: Problem, guide: UnivariateSolution, start: Objects, digits: int
    ) -> None:
        self.problem, self.guide, self.start, self.digits = problem, guide, start, digits
        self.basis, lost = guide.exponent.basis, 0
        if problem.size:
            linear = guide.linearised(problem)
            self.basis, lost = linear.basis, _cancellation(problem, linear)
        self.quadrature_digits = digits + lost + SPARE_DIGITS
        self.working = digits + 2 * lost + GUARD_DIGITS
        self.model = Model(problem, guide.anchors)
        with precision(self.working):
            self.equations = MomentEquations(problem, self.basis.matrix, start)

    def run(self) -> Polished:
        equations = self.equations
        with precision(self.working):
            main, check, scales = self._tables()
            change = self._newton(main, scales)
            weights = exact_array(self.start + change @ equations.matrix)
            means = check[1:] @ exp(check[0] - change @ check[1:])
            if equations.noise is not None:
                scales = scales + abs(equations.noise).sum(axis=1)
            residual = (abs(means - equations.targets(weights)) / scales).max()
            # The errors of many panels add up, so the check allows two digits less than each has.
            if not residual <= mpfr(10) ** (2 - self.quadrature_digits):
                raise ConvergenceError(
                    f"The checking quadrature does not confirm {self.digits} digits: it finds a"
                    f" residual of {show(residual, 3)}. Ask for fewer digits."
                )
            problem = equations.problem(weights)
        return Polished(problem, self.guide, weights, self.digits, self.working, mpq(residual))

    def _integrand(self, panel: Panel, offsets: Objects) -> tuple[Objects, Objects]:
        """The logarithm of the starting density, and the φ."""
        logs, table = self.model.tabulate(self.start, panel, offsets)
        rows = zip(self.equations.matrix, self.basis.matrix != 0, strict=True)
        return logs, np.array([row[used] @ table[used] for row, used in rows])

    def _tables(self) -> tuple[Objects, Objects, Objects]:
        """For each of two rules, the starting log masses and the φ (rows); and each E|φ|."""
        digits, mesh = self.quadrature_digits, self.guide.mesh
        if mesh is None:
            table = _joined([Sample(*self._integrand(STATES, self.model.positions()))])
            return table, table, abs(table[1:]) @ exp(table[0])
        panels = cover(self.guide, mesh, digits + _COVER_DIGITS, leverage_of(self.basis.table))
        totals, sizes, estimates = resolve(panels, self._integrand, digits)
        if not are_finite(totals).all():
            raise ConvergenceError("An integral diverges, or its integrand is not finite.")
        main, check = [each.gauss for each in estimates], [each.check for each in estimates]
        return _joined(main), _joined(check), sizes

    def _newton(self, table: Objects, scales: Objects) -> Objects:
        """The multiple of each φ to add to the exponent."""
        change = to_mpfrs(np.zeros(len(scales)))
        # Each step doubles the digits, so only the last needs them all.
        stages = [self.quadrature_digits]
        while stages[-1] > _FIRST_STAGE_DIGITS:
            stages.append(stages[-1] // 2 + _STAGE_OVERLAP)
        targets = self.equations.targets(self.start)[1:]
        for digits in reversed(stages if self.problem.size else []):
            with precision(digits + self.working - self.quadrature_digits):
                dual = LambdifiedDual(np.delete(table, 1, axis=0), targets, functions())
                epsilon = mpfr(2) ** (1 - present_bits())
                # A step at half the digits leaves all of them right.
                tolerance = mpfr(10) ** -(digits // 2 + 2)
                settings = Settings(tolerance, _MAX_STEPS, length_weight=1, epsilon=epsilon)
                self.equations.solve(dual, self.start, change[1:], scales[1:], settings)
        change[0] = gmpy2.log(exp(table[0] - change @ table[1:]).sum())
        return change


def _joined(samples: list[Sample]) -> Objects:
    """The log mass and the functions (rows), at the nodes that have mass."""
    table = np.hstack([np.vstack(each) for each in samples])
    return table[:, has_mass(table[0])]


def _cancellation(problem: Problem, linear: NodeLinearisation) -> int:
    """The digits that cancel when each φ is summed from the constraints, where it counts most."""
    basis, nodes = linear.basis, linear.nodes
    log_mass = linear.logs + nodes.log_weight
    with np.errstate(all="ignore"):
        peaks = nodes.take((np.log(abs(basis.table(nodes))) + log_mass / 2).argmax(axis=1))
    model, largest = Model(problem, nodes.anchors), mpfr(1)
    for row, anchor, offset in zip(basis.matrix, peaks.anchor, peaks.offset, strict=True):
        table = model.table(problem.functions, beside(anchor), to_mpfrs([offset]))
        largest = max(largest, abs(row) @ abs(table[:, 0]))
    return int(gmpy2.log10(largest)) + 1


def _within_bounds(found: Polished) -> Polished:
    """Hold or release each interval whose conditions fail by less than floats could show."""
    bounds = found.problem.targets.bounds
    for _ in range(2 * len(bounds) + 1):
        problem, sides = found.problem, held_sides(found.problem)
        if (move := _correction(found, sides)) is None:
            return found
        sides[move[0]] = move[1]
        table = problem.targets.table.copy()
        for r in np.flatnonzero(sides):
            table[r + 1, 0], table[r + 1, 1:] = bounds[r][sides[r] > 0], ZERO  # type: ignore[index]
        kept = [r for r, side in enumerate(sides) if side or bounds[r] is None]
        held = problem.with_targets(table=table, bounds=()).only(kept)
        guide = solve_as(UnivariateSolution, held)
        found = _Polisher(guide.problem, guide, guide.exponent.exact(), found.digits).run()
        found = replace(found, problem=found.problem.with_targets(bounds=bounds))
    raise ConvergenceError(
        "An end of an interval is so near to the mean that it bounds, that floats cannot tell"
        " whether it is active. Give that value exactly, or ask for fewer digits."
    )


def held_sides(problem: Problem) -> list[int]:
    """For each constraint of a solution's problem, -1 or 1 if it is held at that end, or else 0."""
    active = problem.span.matrix[:, 1:].any(axis=0)
    rows = zip(problem.targets.bounds, problem.targets.values[1:], np.ravel(active), strict=True)
    return [(1 if at == ends[1] else -1) if ends and used else 0 for ends, at, used in rows]


def _correction(found: Polished, sides: list[int]) -> tuple[int, int] | None:
    """A constraint whose multiplier or mean is on the wrong side, and the side to give it."""
    means, sizes = found.means(found.problem.constraints.stated)
    with precision(found.working):
        tolerance = mpfr(10) ** -(found.digits + 1)
        for r, ends in enumerate(found.problem.targets.bounds):
            mean, size, multiplier = means[r + 1], sizes[r + 1], found.multipliers[r + 1]
            if ends is None:
                continue
            if sides[r]:
                if ends[0] < ends[1] and sides[r] * multiplier * size < -tolerance:
                    return r, 0
            elif max(ends[0] - mean, mean - ends[1]) > size * tolerance:
                return r, 1 if mean > ends[1] else -1
    return None


def _meets(problem: Problem, found: Polished) -> bool:
    """Whether the density has the values of all the problem's constraints, to every digit."""
    means, sizes = found.means(problem.functions)
    with precision(found.working):
        gaps = abs(means - problem.independent_targets.values)
        return bool((gaps <= sizes * mpfr(10) ** -(found.digits + 1)).all())


def _require_decay(found: Polished) -> None:
    """Follow each tail: a multiplier of 1e-30 may turn the density up again only very far out."""
    mesh, support = found.guide.mesh, found.problem.support
    assert mesh is not None
    step, count = mpfr((mesh.stop - mesh.start).min()), _PROBES_PER_DIGIT * found.digits
    distances = np.array([step * mpfr(_PROBE_RATIO) ** n for n in range(count + _MIN_PROBES)])
    depth, last = _DEPTH_PER_DIGIT * found.digits, len(mesh.anchors.points) - 1
    for anchor, end, side in ((0, support.lower, -1), (last, support.upper, 1)):
        room = abs(mpfr(end - mesh.anchors.points[anchor]))
        offsets = side * distances[distances < room]
        with precision(found.working):
            logs = found.logs(beside(anchor), offsets) if len(offsets) else np.zeros(0)
        faint = np.flatnonzero(logs < -depth - _FAINT_DEPTH)
        if len(faint) and logs[-1] > 0 and gmpy2.is_infinite(room):
            raise NoMaximumError(
                "To float precision these values are those of a limit case, but their further"
                " digits put them where the entropy has no maximum. Give the values exactly, ask"
                " for fewer digits, or leave out the last constraint."
            )
        if len(faint) and logs[faint[0] :].max() > -depth - _PEAK_DEPTH:
            raise ConvergenceError(
                "These values are so near a limit case that the density has a peak further out"
                " than floats can find. Give the values exactly, or ask for fewer digits."
            )
