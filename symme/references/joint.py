"""A density of two variables to any number of digits: the one Newton, on a nested rule."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import gmpy2
import mpmath
import numpy as np
import sympy
from gmpy2 import mpfr, mpq

from symme._core.linalg import product
from symme._core.numbers import Exact, Floats, Objects, context, exact_array, is_infinite, to_mp
from symme.distributions.joint import JointDensity
from symme.errors import ConvergenceError, InputError
from symme.problem.arguments import is_sequence, read_bound, read_count
from symme.problem.formulas import symbol
from symme.problem.problem import Problem
from symme.problem.terms import expand
from symme.quadrature.tensor import TensorGrid
from symme.references.joint_rules import Integrals, NestedRule, fejer, functions_at, legendre, real
from symme.results import Drawings, Result
from symme.solvers.joint.bounds import confining_radius, negligible_level, points_below
from symme.solvers.joint.duals import dual_at, dual_on
from symme.solvers.joint.layout import GridLayout, window_of
from symme.solvers.joint.solution import JointSolution
from symme.solvers.newton import Settings, minimise
from symme.solvers.route import solve_as
from symme.storage.fields import Field
from symme.symbolic.lambdified import NoisyDual

MOST_NODES = 1_500_000
_GUARD = 12


@dataclass(frozen=True, eq=False, repr=False)
class JointReference(Result, kind="joint_reference"):
    """A density of two variables to many digits. Its methods give mpmath numbers."""

    density: JointDensity
    """The same density in floats."""
    digits: int
    weights: Objects
    """The exact multipliers of the problem's independent functions."""
    gap: Exact
    rule: NestedRule
    bits: int
    lost: int
    """The digits that cancel between the terms of the exponent."""

    @property
    def problem(self) -> Problem:
        return self.density.problem

    @property
    def exact_multipliers(self) -> Objects:
        return self.weights @ self.problem.span.matrix

    @property
    def multipliers(self) -> tuple[Any, ...]:
        """λ0 … λk, for the constraints as written and a mass of 1."""
        return tuple(map(self._public, self.exact_multipliers))

    @property
    def residual(self) -> Any:
        """The greatest residual that the second quadrature found, in standard deviations."""
        return self._public(self.gap)

    def logpdf(self, point: Any) -> Any:
        """At a pair of exact numbers, or at each of a list of pairs."""
        if is_sequence(point) and len(point) and is_sequence(point[0]):
            return list(map(self.logpdf, point))
        if not is_sequence(point) or len(point) != 2:
            raise InputError(f"A point is a pair of numbers, not {point!r:.60}.")
        box, x = self.rule.box, [read_bound(value, "A coordinate") for value in point]
        if any(
            is_infinite(at) or not s.lower <= at <= s.upper
            for at, s in zip(x, box.sides, strict=True)
        ):
            return mpmath.mpf("-inf")
        with gmpy2.context(precision=self.bits):
            expansion = expand(self.problem.formulas, box)
            table = functions_at(expansion, box, real(x[:1]), real(x[1:]))
            value = -(self.weights @ expansion.coefficients @ table)[0]
        return self._public(value) if gmpy2.is_finite(value) else mpmath.mpf("nan")

    def pdf(self, point: Any) -> Any:
        logs, mp = self.logpdf(point), self._mp
        if isinstance(logs, list):
            return list(map(self.pdf, point))
        return mpmath.mp.make_mpf(mp.exp(logs)._mpf_)

    def moment(self, *powers: int) -> Any:
        """E[x**i * y**j], for the powers i and j."""
        if len(powers) != 2:
            raise InputError("Give a power for each of the two variables.")
        pairs = zip(self.rule.box.names, powers, strict=True)
        formula = sympy.Mul(*(symbol(n) ** read_count(p, "A power", 0, 20) for n, p in pairs))
        return self._public(self.means((formula,))[1])

    def mean(self) -> list[Any]:
        return [self._public(value) for value in self._moments[1:3]]

    def cov(self) -> list[list[Any]]:
        _, x, y, xx, xy, yy = self._moments
        rows = [[xx - x * x, xy - x * y], [xy - x * y, yy - y * y]]
        return [list(map(self._public, row)) for row in rows]

    def entropy(self) -> Any:
        """The differential entropy, in nats."""
        return self._public(
            self.weights @ self.problem.settled(self.exact_multipliers).independent_targets.values
        )

    def __reduce__(self) -> tuple[Any, ...]:
        fields = self.density, self.digits, self.weights, self.gap, replace(self.rule)
        return type(self), (*fields, self.bits, self.lost)

    def __repr__(self) -> str:
        pairs = zip(("1", *self.problem.names), self.multipliers, strict=True)
        rows = (f"  {name}: {mpmath.nstr(value, self.digits)}" for name, value in pairs)
        return "\n".join([f"<JointReference on {self.rule.box}, with multipliers", *rows]) + ">"

    @property
    def _mp(self) -> Any:
        return context(int(self.bits * 0.302))

    @functools.cached_property
    def _moments(self) -> Objects:
        x, y = map(symbol, self.rule.box.names)
        return self.means((x, y, x * x, x * y, y * y))

    def means(self, formulas: tuple[Any, ...]) -> Objects:
        """The mass and the means of SymPy formulas with no kinks but the constraints', exactly."""
        with gmpy2.context(precision=self.bits):
            own, other = (
                Integrals(self.rule, expand(g, self.rule.box))
                for g in (self.problem.formulas, formulas)
            )
            return exact_array(own.means(real(self.weights), other))

    def _public(self, value: Any) -> Any:
        return mpmath.mp.make_mpf(to_mp(mpq(value), self._mp)._mpf_)

    @classmethod
    def _record(cls) -> Field:
        from symme.references.joint_records import JOINT_REFERENCE

        return JOINT_REFERENCE

    def _drawings(self) -> Drawings:
        return self.density._drawings()


def joint_reference(problem: Problem, digits: int) -> JointReference:
    box = problem.box
    if len(box) != 2:
        raise InputError(
            f"A reference takes one or two variables, not {len(box)}. The report of solve gives the"
            " error that its second quadrature found."
        )
    density = JointDensity(solve_as(JointSolution, problem))
    solution, inner, aim = density.solution, density.problem, digits + 2
    with np.errstate(all="ignore"):
        grid = _covering(solution, aim)
    weights, lost = solution.exponent.exact(), _cancellation(solution, grid)
    singular = any(axis.mesh.cut.any() for axis in grid.axes)
    pieces = [(len(axis.mesh.anchors.points) - 1 + axis.pieces - 1) for axis in grid.axes]
    usual = [
        axis.size / len(axis.mesh) ** (0.8 if singular else 0.5) for axis in solution.grid.axes
    ]
    for attempt in range(8):
        growth, depth = max(1.0, aim / 12) ** 0.6 * 1.4**attempt, 1.5 * aim * 1.5**attempt
        counts = tuple(8 * math.ceil(growth * count / 8) for count in usual)
        if math.prod([*counts, *pieces]) * (1 + 3 * singular) > MOST_NODES:
            break
        bits = int(3.33 * (aim + lost + _GUARD + 1.2 * depth * singular))
        with gmpy2.context(precision=bits):
            rule = NestedRule(box, grid, legendre, counts, depth)
            polisher = _Polisher(inner, solution, aim)
            weights = polisher.run(rule, weights)
            check = Integrals(replace(rule, family=fejer, depth=1.2 * depth), polisher.expansion)
            gap = polisher.gap(check.means(real(weights)), weights)
            if gap <= mpfr(10) ** -aim:
                found = JointReference(density, digits, weights, mpq(gap), rule, bits, lost)
                if inner.size < problem.size and not (
                    problem.targets.bounds or problem.targets.rounded
                ):
                    _require_limit(problem, found)
                return found
    raise ConvergenceError(
        f"In two variables, the checking quadrature does not confirm {digits} digits of this"
        " density within its limit on nodes. Ask for fewer digits."
    )


class _Polisher:
    """The Hessian stays that of the float solution, so each step gains about ten digits."""

    def __init__(self, problem: Problem, solution: JointSolution, aim: int) -> None:
        basis = solution.exponent.basis
        self.problem, self.basis, self.aim = problem, basis, aim
        self.expansion, self.matrix = basis.expansion, real(basis.matrix)
        dual = dual_on(basis, solution.grid.checking(), np.zeros(problem.size), None, True)
        with np.errstate(all="ignore"):
            self.hessian = dual_at(dual, solution.exponent.coefficients[1:])[2]

    def run(self, rule: NestedRule, start: Objects) -> Objects:
        integrals, targets, size = (
            Integrals(rule, self.expansion),
            self._targets(start),
            len(start) - 1,
        )
        origin = real(start)

        def plain(change: Objects, gradient: Objects, hessian: Objects) -> Any:
            means = self.matrix @ integrals.means(origin + change @ self.matrix[1:])
            gradient[:], hessian[:] = targets[1:] - means[1:] / means[0], real(self.hessian)
            return gmpy2.log(means[0]) + change @ targets[1:]

        dual: Any = plain
        if self.problem.targets.noise is not None:
            rows = self.basis.matrix[1:]
            dual = NoisyDual(plain, real(rows @ self.problem.independent_targets.noise @ rows.T))
        change, tolerance = real(np.zeros(size)), mpfr(10) ** -self.aim
        settings = Settings(tolerance, max_steps=10 + self.aim // 3, epsilon=tolerance / 10**8)
        minimise(dual, change, np.ones(size), settings)
        weights = origin + change @ self.matrix[1:]
        weights[0] += gmpy2.log(integrals.means(weights)[0])
        return exact_array(weights)

    def gap(self, means: Objects, weights: Objects) -> Any:
        """The r.m.s. relative change of the density that these means still ask for."""
        misses = self.matrix @ means - self._targets(weights)
        inverse = real(np.linalg.inv(self.hessian))
        return max(abs(misses[0]), gmpy2.sqrt(abs(misses[1:] @ inverse @ misses[1:])))

    def _targets(self, weights: Objects) -> Objects:
        settled = self.problem.settled(weights @ self.problem.span.matrix)
        return real(product(self.basis.matrix, settled.independent_targets.table[:, :1])[:, 0])


def _covering(solution: JointSolution, digits: int) -> TensorGrid:
    """A grid outside whose window the mass is shown not to count at this many digits."""
    exponent, frame = solution.exponent, solution.grid.frame
    layout = GridLayout(exponent.basis.box, exponent.basis.expansion)
    knots = old = solution.grid.knots
    depth = 2.31 * (digits + 3)
    reach = confining_radius(exponent, depth) or 0.0
    for _ in range(30):
        window, cells = window_of(frame, knots), layout.beyond(frame, knots, reach)
        if not len(points_below(exponent, *cells, negligible_level(exponent.basis, depth), 30.0)):
            return layout.grid(frame, knots, 64)
        wider: Floats = window + np.outer([-0.1, 0.1], window[1] - window[0])
        knots = [
            sorted({*own[1:-1], *layout.clipped(frame, i, *wider[:, i])})
            for i, own in enumerate(old)
        ]
    raise ConvergenceError(f"At {digits - 2} digits the tails reach too far. Ask for fewer digits.")


def _cancellation(solution: JointSolution, grid: TensorGrid) -> int:
    """The digits that are lost between plain powers and the basis."""
    basis, frame = solution.exponent.basis, grid.frame
    window = window_of(frame, grid.knots)
    far = exact_array(abs(frame.centre) + abs(frame.unshear) @ abs(window).max(axis=0))
    expansion = basis.expansion
    sizes = [
        math.prod(
            x**p if p <= top else 1 for x, p, top in zip(far, term, expansion.degrees, strict=True)
        )
        for term in expansion.terms
    ]
    sizes += [1] * len(expansion.extras)
    most = (abs(basis.matrix) @ (abs(expansion.coefficients) @ np.array(sizes))).max()
    return int(gmpy2.log10(mpfr(most) * (1 + abs(solution.exponent.coefficients).sum()))) + 1


def _require_limit(problem: Problem, found: JointReference) -> None:
    """The constraints that floats found idle must be so to every digit."""
    formulas = problem.formulas
    means = found.means(formulas + tuple(g * g for g in formulas))
    targets = problem.settled(found.exact_multipliers).independent_targets.table[1:, 0]
    gaps = (means[1 : len(formulas) + 1] - targets) ** 2
    if (gaps * 100**found.digits > means[len(formulas) + 1 :]).any():
        raise ConvergenceError(
            "To float precision these values are those of a limit case, but their further digits"
            " are not. Give the values exactly, ask for fewer digits, or lower the order."
        )
