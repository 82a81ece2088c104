"""A density of two variables to any number of digits: the one Newton, on a nested rule."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import gmpy2
import numpy as np
from gmpy2 import mpfr, mpq
from mpmath import mpf

from symme._core.linalg import product
from symme._core.numbers import Context, Exact, Floats, Objects, context, exact_array, is_infinite
from symme.distributions.joint import JointDensity
from symme.distributions.methods import Multivariate, Seed, Size
from symme.errors import ConvergenceError, InputError
from symme.problem.arguments import is_sequence, read_bound, read_count
from symme.problem.domains import Box
from symme.problem.evaluation import Expressions
from symme.problem.formulas import symbol
from symme.problem.limits import MAX_DIGITS
from symme.problem.problem import Problem
from symme.problem.terms import expand
from symme.quadrature.tensor import TensorGrid
from symme.references.base import Nested, Precise, public
from symme.references.joint_rules import SINGULAR_NODES, NestedRule, NestedTable, functions_at
from symme.references.polish import MomentEquations
from symme.references.polished import GUARD_DIGITS
from symme.references.quadrature import BITS_PER_DIGIT, DIGITS_PER_BIT, fejer, legendre, to_mpfrs
from symme.solvers.joint.bounds import LEVEL_SLACK, confining_radius, negligible_level, points_below
from symme.solvers.joint.layout import GridLayout, window_of
from symme.solvers.joint.solution import JointSolution
from symme.solvers.newton import Settings
from symme.solvers.route import solve_as
from symme.storage.fields import (
    EXACT,
    POSITIVE,
    Field,
    exacts,
    listed,
    need,
    need_shape,
    record,
    whole,
)

_MAX_NODES = 1_500_000
_MAX_POWER = 20
_SPARE_DIGITS = 2

_MAX_RULES = 8
_NODE_GROWTH, _DEPTH_GROWTH = 1.4, 1.5
"""Each rule has this many times the nodes on an axis of the last, and this many times its depth."""
_GRID_DIGITS, _NODE_EXPONENT = 12, 0.6
"""The float grid gives about 12 digits. The first rule scales its nodes by (digits / 12)**0.6."""
_CHECK_DEPTH = 1.2
"""The check goes deeper towards a singular point, so that it would see any mass left out."""

_MAX_WIDENINGS, _WIDENING = 30, 0.1
"""The window grows by this share of its width on each side, until it holds the mass."""
_AXIS_NODES = 64


@dataclass(frozen=True, eq=False, repr=False)
class JointReference(Precise, Multivariate, kind="joint_reference"):
    """A density of two variables to many digits. Its methods give mpmath numbers, in lists."""

    density: JointDensity
    """The same density in floats."""
    digits: int
    weights: Objects
    """The exact multipliers of the problem's independent functions."""
    exact_residual: Exact
    rule: NestedRule
    bits: int
    """The precision that arithmetic on the weights needs."""
    lost: int
    """The digits that cancel between the terms of the exponent."""

    @property
    def problem(self) -> Problem:
        return self.density.problem

    @property
    def names(self) -> tuple[str, ...]:
        return self.density.names

    @property
    def dimension(self) -> int:
        return self.density.dimension

    @property
    def exact_multipliers(self) -> Objects:
        return self.weights @ self.problem.span.matrix

    @property
    def residual(self) -> mpf:
        """The greatest residual that the second quadrature found, in standard deviations."""
        return self._from_exact(self.exact_residual)

    def support(self) -> dict[str, tuple[mpf, mpf]]:
        """The interval of each variable."""
        return {
            name: (self._from_exact(side.lower), self._from_exact(side.upper))
            for name, side in zip(self.names, self.rule.box.sides, strict=True)
        }

    def logpdf(self, x: Nested) -> Nested:
        """The logarithm of the density at a pair of exact numbers, or at each of a list of them."""
        return _each_point(self._logpdf, x)

    def pdf(self, x: Nested) -> Nested:
        """The density at a pair of exact numbers, or at each of a list of them."""
        return _each_point(lambda point: public(self._mp.exp(self._logpdf(point))), x)

    def rvs(self, size: Size | None = None, random_state: Seed = None) -> Floats:
        """Random draws from `density`, in floats."""
        return self.density.rvs(size, random_state)

    def moment(self, *powers: int) -> mpf:
        """E[x**i * y**j], for the powers i and j."""
        if len(powers) != 2:
            raise InputError("Give a power for each of the two variables.")
        i, j = (read_count(power, "A power", 0, _MAX_POWER) for power in powers)
        x, y = map(symbol, self.names)
        return self._from_exact(self._means((x**i * y**j,))[0])

    def mean(self) -> list[mpf]:
        return list(map(self._from_exact, self._moments[:2]))

    def cov(self) -> list[list[mpf]]:
        x, y, xx, xy, yy = self._moments
        rows = [[xx - x * x, xy - x * y], [xy - x * y, yy - y * y]]
        return [list(map(self._from_exact, row)) for row in rows]

    def var(self) -> list[mpf]:
        return [row[axis] for axis, row in enumerate(self.cov())]

    def std(self) -> list[mpf]:
        return [public(self._mp.sqrt(variance)) for variance in self.var()]

    def entropy(self) -> mpf:
        """The differential entropy, in nats."""
        means = self.problem.settled(self.exact_multipliers).independent_targets.values
        return self._from_exact(self.weights @ means)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        rule = replace(self.rule)  # without its cached nodes
        fields = self.density, self.digits, self.weights, self.exact_residual, rule
        return type(self), (*fields, self.bits, self.lost)

    @property
    def _mp(self) -> Context:
        return context(int(self.bits * DIGITS_PER_BIT))

    def _logpdf(self, point: list[Exact]) -> mpf:
        box = self.rule.box
        for at, side in zip(point, box.sides, strict=True):
            if is_infinite(at) or not side.lower <= at <= side.upper:
                return mpf("-inf")
        with gmpy2.context(precision=self.bits):
            expansion = expand(self.problem.formulas, box)
            table = functions_at(expansion, box, to_mpfrs(point[:1]), to_mpfrs(point[1:]))
            value = -(self.weights @ expansion.coefficients @ table)[0]
        return self._from_exact(mpq(value)) if gmpy2.is_finite(value) else mpf("nan")

    @functools.cached_property
    def _moments(self) -> Objects:
        x, y = map(symbol, self.names)
        return self._means((x, y, x * x, x * y, y * y))

    def _means(self, formulas: Expressions) -> Objects:
        """The means of formulas that have no kinks but the constraints', as rationals."""
        with gmpy2.context(precision=self.bits):
            own = NestedTable(self.rule, expand(self.problem.formulas, self.rule.box))
            wanted = NestedTable(self.rule, expand(formulas, self.rule.box))
            return exact_array(own.integrals(to_mpfrs(self.weights), wanted))[1:]

    @classmethod
    def _record(cls) -> Field:
        from symme.distributions.joint_records import GRID

        def build(
            guide: JointDensity,
            weights: Objects,
            digits: int,
            bits: int,
            lost: int,
            residual: Exact,
            grid: Callable[[Box], TensorGrid],
            counts: tuple[int, ...],
            depth: float,
        ) -> JointReference:
            box = guide.problem.box
            plain = type(guide) is JointDensity and len(box) == 2
            need(plain, "the guide is not of two plain variables")
            need_shape("weights", weights, guide.problem.size + 1)
            need(bits > 3 * digits, "there are too few bits for the digits")
            need(math.prod(counts) <= _MAX_NODES, "the rule is too large")
            rule = NestedRule(box, grid(box), legendre, counts, depth)
            return cls(guide, digits, weights, residual, rule, bits, lost)

        return record(
            build,
            guide=(JointDensity._record(), "density"),
            weights=exacts(1),
            digits=whole(1, MAX_DIGITS),
            bits=whole(1, 200 * MAX_DIGITS),
            lost=whole(0, 20 * MAX_DIGITS),
            residual=(EXACT, "exact_residual"),
            grid=(GRID, "rule.grid"),
            counts=(listed(whole(1, 20_000), 2, 2), "rule.counts"),
            depth=(POSITIVE, "rule.depth"),
        )


def _each_point(function: Callable[[list[Exact]], mpf], x: Nested) -> Nested:
    if is_sequence(x) and len(x) and is_sequence(x[0]):
        return [_each_point(function, point) for point in x]
    if not is_sequence(x) or len(x) != 2:
        raise InputError(f"A point is a pair of numbers, not {x!r:.60}.")
    return function([read_bound(value, "A coordinate") for value in x])


def joint_reference(problem: Problem, digits: int) -> JointReference:
    """Solve on ever larger Gauss rules, until Fejér's rule confirms the solution."""
    if problem.prior is not None or problem.box.discrete:
        raise InputError("In two variables, a reference takes neither a prior nor points.")
    solution = solve_as(JointSolution, problem)
    needed, expansion = digits + _SPARE_DIGITS, solution.exponent.basis.expansion
    with np.errstate(all="ignore"):
        grid = _covering(solution, needed)
        linear = solution.linearisation
    orthonormal = product(exact_array(linear.whitening), linear.matrix)
    weights, lost = solution.exponent.exact(), _cancellation(solution, grid)
    singular = any(axis.mesh.cut.any() for axis in grid.axes)
    for counts, depth in _rule_sizes(solution.grid, grid, needed, singular):
        # A node that is 10**-depth from a singular point takes that many more digits to place.
        working = needed + lost + GUARD_DIGITS + (_CHECK_DEPTH * depth if singular else 0)
        bits = int(BITS_PER_DIGIT * working)
        with gmpy2.context(precision=bits):
            equations = MomentEquations(solution.problem, orthonormal, to_mpfrs)
            rule = NestedRule(problem.box, grid, legendre, counts, depth)
            weights = _newton(equations, NestedTable(rule, expansion), weights, needed)
            check = replace(rule, family=fejer, depth=_CHECK_DEPTH * depth)
            residual = _residual(equations, NestedTable(check, expansion), weights)
            if residual <= mpfr(10) ** -needed:
                density = JointDensity(solution)
                found = JointReference(density, digits, weights, mpq(residual), rule, bits, lost)
                _require_limit(problem, found)
                return found
    raise ConvergenceError(
        f"In two variables, the checking quadrature does not confirm {digits} digits of this"
        " density within its limit on nodes. Ask for fewer digits."
    )


def _rule_sizes(
    solved: TensorGrid, covering: TensorGrid, digits: int, singular: bool
) -> Iterator[tuple[tuple[int, ...], float]]:
    """The `counts` and `depth` of each nested rule to try, within the limit on nodes."""
    # One Gauss rule on a whole piece needs fewer nodes than the float grid's many panels on it.
    saving = 0.8 if singular else 0.5
    float_counts = [axis.size / len(axis.mesh) ** saving for axis in solved.axes]
    pieces = math.prod(len(axis.mesh.anchors.points) + axis.pieces - 2 for axis in covering.axes)
    cost = pieces * (1 + SINGULAR_NODES if singular else 1)
    for attempt in range(_MAX_RULES):
        growth = max(1.0, digits / _GRID_DIGITS) ** _NODE_EXPONENT * _NODE_GROWTH**attempt
        counts = tuple(8 * math.ceil(growth * count / 8) for count in float_counts)
        if math.prod(counts) * cost > _MAX_NODES:
            return
        yield counts, digits * _DEPTH_GROWTH ** (attempt + 1)


def _newton(equations: MomentEquations, table: NestedTable, start: Objects, digits: int) -> Objects:
    """The exact weights that solve the equations on this rule.

    The basis is orthonormal to float precision, so the identity serves as the Hessian, and each
    step gains about ten digits.
    """
    origin, targets = to_mpfrs(start), equations.targets(start)[1:]
    rows, identity = equations.matrix[1:], to_mpfrs(np.eye(len(targets)))

    def dual(change: Objects, gradient: Objects, hessian: Objects) -> mpfr:
        integrals = table.integrals(origin + change @ rows)
        gradient[:], hessian[:] = targets - rows @ integrals / integrals[0], identity
        return gmpy2.log(integrals[0]) + change @ targets

    tolerance = mpfr(10) ** -digits
    settings = Settings(tolerance, max_steps=10 + digits // 3, epsilon=tolerance / 10**8)
    weights = origin + equations.solve(dual, np.ones(len(targets), dtype=object), settings) @ rows
    weights[0] += gmpy2.log(table.integrals(weights)[0])
    return exact_array(weights)


def _residual(equations: MomentEquations, table: NestedTable, weights: Objects) -> mpfr:
    """The r.m.s. relative change of the density that the means on this rule still ask for."""
    misses = equations.matrix @ table.integrals(to_mpfrs(weights)) - equations.targets(weights)
    return gmpy2.sqrt(misses @ misses)


def _covering(solution: JointSolution, digits: int) -> TensorGrid:
    """A grid outside whose window the mass is shown not to count at this many digits."""
    exponent, frame = solution.exponent, solution.grid.frame
    layout = GridLayout(exponent.basis.box, exponent.basis.expansion)
    knots = solved_knots = solution.grid.knots
    depth = math.log(10) * (digits + 3)
    radius = confining_radius(exponent, depth) or 0.0
    level = negligible_level(exponent.basis, depth)
    for _ in range(_MAX_WIDENINGS):
        window, cells = window_of(frame, knots), layout.beyond(frame, knots, radius)
        if not len(points_below(exponent, *cells, level, LEVEL_SLACK)):
            return layout.grid(frame, knots, _AXIS_NODES)
        wider: Floats = window + np.outer([-_WIDENING, _WIDENING], window[1] - window[0])
        knots = [
            sorted({*own[1:-1], *layout.clipped(frame, i, *wider[:, i])})
            for i, own in enumerate(solved_knots)
        ]
    raise ConvergenceError(
        f"At {digits - _SPARE_DIGITS} digits the tails reach too far. Ask for fewer digits."
    )


def _cancellation(solution: JointSolution, grid: TensorGrid) -> int:
    """The digits that cancel when the exponent is summed from plain powers, at the far corner."""
    basis, frame = solution.exponent.basis, grid.frame
    window, expansion = window_of(frame, grid.knots), basis.expansion
    corner = exact_array(abs(frame.centre) + abs(frame.unshear) @ abs(window).max(axis=0))

    def size(term: tuple[int, ...]) -> Exact:
        # An index past the degree stands for a factor that is no power, and counts as 1.
        factors = zip(corner, term, expansion.degrees, strict=True)
        return math.prod(x**power for x, power, degree in factors if power <= degree)

    sizes = [*map(size, expansion.terms), *(1 for _ in expansion.extras)]
    largest = (abs(basis.matrix) @ (abs(expansion.coefficients) @ np.array(sizes))).max()
    return int(gmpy2.log10(mpfr(largest) * (1 + abs(solution.exponent.coefficients).sum()))) + 1


def _require_limit(problem: Problem, found: JointReference) -> None:
    """Exact values whose multipliers the float solver set to 0 must be met to every digit."""
    if found.problem.size == problem.size or problem.targets.bounds or problem.targets.rounded:
        return
    formulas = problem.formulas
    means, squares = np.split(found._means(formulas + tuple(g * g for g in formulas)), 2)
    targets = problem.settled(found.exact_multipliers).independent_targets.values[1:]
    if ((means - targets) ** 2 * 100**found.digits > squares).any():
        raise ConvergenceError(
            "To float precision these values are those of a limit case, but their further digits"
            " are not. Give the values exactly, ask for fewer digits, or lower the order."
        )
