"""A density of two variables to any number of digits: the one Newton, on a nested rule."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import gmpy2
import numpy as np
from gmpy2 import mpfr, mpq
from mpmath import mpc, mpf

from symme._core.linalg import identity, product
from symme._core.numbers import (
    Context,
    Exact,
    Floats,
    Objects,
    context,
    exact_array,
    is_infinite,
    to_floats,
)
from symme.distributions.joint import JointDensity
from symme.distributions.methods import Multivariate, Seed, Size
from symme.errors import ConvergenceError, InputError
from symme.problem.arguments import is_sequence, read_bound, read_count
from symme.problem.domains import Box
from symme.problem.evaluation import Expressions
from symme.problem.limits import MAX_DIGITS
from symme.problem.problem import Problem
from symme.problem.quantity import QuantityLike
from symme.problem.terms import expand
from symme.quadrature.tensor import TensorGrid
from symme.references.arithmetic import (
    BITS_PER_DIGIT,
    DIGITS_PER_BIT,
    are_finite,
    to_mpfrs,
    to_mpmath,
)
from symme.references.base import Nested, Precise, exclusive, public, public_number
from symme.references.equations import MomentEquations
from symme.references.jacobian import jacobian, products
from symme.references.joint_means import (
    CHECK_DEPTH,
    MAX_NODES,
    SPARE_DIGITS,
    Judge,
    confirmed_means,
    covering,
    rule_sizes,
    working_digits,
)
from symme.references.joint_rules import NestedRule, NestedTable, Rows, functions_at
from symme.references.quantities import PreciseQuantity
from symme.references.rules import fejer, legendre
from symme.solvers.jacobian import responding
from symme.solvers.joint.layout import window_of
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

_MAX_POWER = 20
_FLOAT_AGREEMENT = 1e-6
"""A mean must lie this near to that of the float density, relative to its size."""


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
        return self._from_exact(self._means(lambda x, y: np.array([x**i * y**j]))[0])

    @exclusive
    def expect(self, func: QuantityLike) -> mpf | mpc:
        """The mean of a formula, or of a smooth function of two mpmath numbers.

        Its values may be complex. A mean that diverges is ±inf or NaN.
        """
        quantity = PreciseQuantity(func, self.names, self.digits)
        parts = self._float_mean(quantity)
        if np.isfinite(to_floats(parts)).all():
            parts = self._confirmed_mean(quantity, parts)
        parts = parts[: 1 + quantity.is_complex]
        return public_number([to_mpmath(part, self._mp) for part in parts])

    def mean(self) -> list[mpf]:
        return list(map(self._from_exact, self._moments[:2]))

    def cov(self) -> list[list[mpf]]:
        xx, xy, yy = map(self._from_exact, self._moments[2:])
        return [[xx, xy], [xy, yy]]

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
        """The two means, and the covariances of x with x and y, and of y with y."""
        centre = exact_array(self.density.mean())

        def about_centre(x: Objects, y: Objects) -> Objects:
            u, v = x - centre[0], y - centre[1]
            return np.array([u, v, u * u, u * v, v * v])

        u, v, uu, uv, vv = self._means(about_centre)
        return np.array([*(centre + np.array([u, v])), uu - u * u, uv - u * v, vv - v * v])

    @exclusive
    def _means(self, rows: Rows) -> Objects:
        """The means of functions that have no kinks but the constraints', as rationals."""
        return exact_array(self._confirmed(rows, ()))

    def _confirmed(self, rows: Rows, formulas: Expressions, judged: Judge | None = None) -> Objects:
        solution = self.density.solution
        return confirmed_means(
            solution, self.weights, self.digits, self.lost, rows, formulas, judged
        )

    def _table(self, formulas: Expressions) -> Rows:
        """1 and the formulas (rows), as a function of x and y."""
        box = self.rule.box
        expansion = expand(formulas, box)
        return lambda x, y: to_mpfrs(expansion.coefficients) @ functions_at(expansion, box, x, y)

    def _float_mean(self, quantity: PreciseQuantity) -> Objects:
        """The two parts by the float density, which probes a function and follows the tails."""
        if quantity.formulas:
            return np.array([*map(self.density.expect, quantity.formulas), 0.0][:2], dtype=object)
        mean = complex(self.density.expect(quantity.in_floats))
        return np.array([mean.real, mean.imag], dtype=object)

    def _confirmed_mean(self, quantity: PreciseQuantity, in_floats: Objects) -> Objects:
        def judged(parts: Objects, sizes: Objects) -> tuple[Objects, Objects]:
            found_by_floats = abs(parts - in_floats).max() <= _FLOAT_AGREEMENT * sizes.max()
            # Both rules may miss a narrow feature. No difference is within a negative size.
            return parts, np.full(len(parts), sizes.max() if found_by_floats else mpfr(-1))

        return self._confirmed(quantity.at, quantity.formulas, judged)

    def _jacobian(self, quantity: PreciseQuantity | None) -> Objects:
        problem = responding(self.density.solution)
        table, basis = self._table(problem.formulas), identity(problem.size + 1)
        if quantity is not None:
            if not np.isfinite(to_floats(in_floats := self._float_mean(quantity))).all():
                return np.full((2, len(problem.names)), gmpy2.nan(), dtype=object)
            self._confirmed_mean(quantity, in_floats)

        def rows(x: Objects, y: Objects) -> Objects:
            phi = table(x, y)
            return products(phi, quantity.at(x, y) if quantity else phi[:0])

        def judged(means: Objects, sizes: Objects) -> tuple[Objects, Objects]:
            found = jacobian(problem, self.exact_multipliers, basis, means)
            # A derivative of 0 is judged by the size of the function.
            floor = sizes[len(basis) ** 2 :: len(basis)].max(initial=0)
            return found, np.full(found.shape, abs(found[are_finite(found)]).max(initial=floor))

        return self._confirmed(rows, quantity.formulas if quantity else (), judged)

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
            need(math.prod(counts) <= MAX_NODES, "the rule is too large")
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
    needed, expansion = digits + SPARE_DIGITS, solution.exponent.basis.expansion
    with np.errstate(all="ignore"):
        grid = covering(solution, needed)
        linear = solution.linearisation
    orthonormal = product(exact_array(linear.whitening), linear.matrix)
    weights, lost = solution.exponent.exact(), _cancellation(solution, grid)
    singular = any(axis.mesh.cut.any() for axis in grid.axes)
    for counts, depth in rule_sizes(solution.grid, grid, needed, singular):
        bits = int(BITS_PER_DIGIT * working_digits(needed, lost, depth, singular))
        with gmpy2.context(precision=bits):
            equations = MomentEquations(solution.problem, orthonormal, solution.exponent.exact())
            rule = NestedRule(problem.box, grid, legendre, counts, depth)
            weights = _newton(equations, NestedTable(rule, expansion), weights, needed)
            check = replace(rule, family=fejer, depth=CHECK_DEPTH * depth)
            residual = _residual(equations, NestedTable(check, expansion), weights)
            if residual <= mpfr(10) ** -needed:
                density = JointDensity(solution.restated(equations.problem(weights)))
                found = JointReference(density, digits, weights, mpq(residual), rule, bits, lost)
                _require_limit(problem, found)
                return found
    raise ConvergenceError(
        f"In two variables, the checking quadrature does not confirm {digits} digits of this"
        " density within its limit on nodes. Ask for fewer digits."
    )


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
    change = to_mpfrs(np.zeros(len(targets)))
    equations.solve(dual, start, change, np.ones(len(targets), dtype=object), settings)
    weights = origin + change @ rows
    weights[0] += gmpy2.log(table.integrals(weights)[0])
    return exact_array(weights)


def _residual(equations: MomentEquations, table: NestedTable, weights: Objects) -> mpfr:
    """The r.m.s. relative change of the density that the means on this rule still ask for."""
    misses = equations.matrix @ table.integrals(to_mpfrs(weights)) - equations.targets(weights)
    return gmpy2.sqrt(misses @ misses)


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
    table = found._table(problem.formulas)
    means, squares = np.split(
        found._means(lambda x, y: np.vstack([g := table(x, y)[1:], g * g])), 2
    )
    targets = problem.settled(found.exact_multipliers).independent_targets.values[1:]
    if ((means - targets) ** 2 * 100**found.digits > squares).any():
        raise ConvergenceError(
            "To float precision these values are those of a limit case, but their further digits"
            " are not. Give the values exactly, ask for fewer digits, or lower the order."
        )
