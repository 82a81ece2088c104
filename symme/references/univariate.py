"""A density of one variable to any number of digits."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import gmpy2
import numpy as np
from gmpy2 import mpfr
from mpmath import mpc, mpf

from symme._core.numbers import (
    Context,
    Exact,
    Floats,
    Objects,
    context,
    from_mp,
    is_infinite,
    show,
    to_float,
    to_mp,
    to_mps,
)
from symme.distributions.maxent import Density, DiscreteDensity, density_of
from symme.distributions.methods import Seed, Size, Univariate
from symme.errors import ConvergenceError, InputError
from symme.problem.arguments import as_entries, read_bound, read_count
from symme.problem.domains import Interval, Points
from symme.problem.limits import MAX_DIGITS
from symme.problem.problem import Problem
from symme.problem.quantity import QuantityLike
from symme.references.arithmetic import precision, to_mpfrs, to_mpmath
from symme.references.base import Nested, Precise, exclusive, public, public_number
from symme.references.jacobian import jacobian, products
from symme.references.panels import Panel
from symme.references.polished import STATES, Polished, Rows, beside
from symme.references.quantities import PreciseQuantity
from symme.solvers.jacobian import responding
from symme.solvers.solution import EXPANSION, Solution, UnivariateSolution
from symme.storage.fields import EXACT, Field, exacts, need, need_shape, optional, record, whole

_MAX_MOMENT = 1000
_MAX_QUANTILE_STEPS = 20
"""Newton's method doubles the digits of the float quantile at each step, so few are needed."""


@dataclass(frozen=True, eq=False, repr=False)
class Reference(Precise, Univariate[mpf], kind="reference"):
    """A density to many digits. Its methods take exact numbers or lists, and give mpmath numbers.

    The results carry all their digits whatever mpmath's global precision is, but arithmetic on
    them and `print` follow that precision: use `mpmath.workdps` or `mpmath.nstr`.
    """

    polished: Polished

    @property
    def digits(self) -> int:
        return self.polished.digits

    @property
    def lost(self) -> int:
        """The digits that cancel between the terms of the exponent."""
        return self.polished.lost

    @property
    def problem(self) -> Problem:
        return self.polished.problem

    @property
    def exact_multipliers(self) -> Objects:
        return self.polished.multipliers

    @property
    def residual(self) -> mpf:
        """The greatest relative residual that the second quadrature found."""
        return self._from_exact(self.polished.residual)

    @functools.cached_property
    def density(self) -> Density | DiscreteDensity:
        """The same density in floats. As in `solve`, a multiplier too small to show may be 0."""
        return density_of(self.polished.guide.restated(self.polished.face or self.problem))

    def support(self) -> tuple[mpf, mpf]:
        support = self.problem.support
        return self._from_exact(support.lower), self._from_exact(support.upper)

    def logpdf(self, x: Nested) -> Nested:
        return _each(self._logpdf, x)

    def pdf(self, x: Nested) -> Nested:
        """The density; on points, the probability."""
        return _each(self._pdf, x)

    @property
    def pmf(self) -> Callable[[Nested], Nested]:
        """`pdf` by its name on points. As in SciPy, a continuous result has none."""
        return self._only_on_points(self.pdf)

    @property
    def logpmf(self) -> Callable[[Nested], Nested]:
        """`logpdf` by its name on points."""
        return self._only_on_points(self.logpdf)

    def cdf(self, x: Nested) -> Nested:
        return _each(self._cdf, x)

    def sf(self, x: Nested) -> Nested:
        """P(X > x), with full relative accuracy in the tail."""
        return _each(self._sf, x)

    def logcdf(self, x: Nested) -> Nested:
        return _each(functools.partial(self._log_tail, self._cdf, self._sf), x)

    def logsf(self, x: Nested) -> Nested:
        return _each(functools.partial(self._log_tail, self._sf, self._cdf), x)

    def ppf(self, q: Nested) -> Nested:
        return _each(self._quantile, _nan_as_outside(q))

    def isf(self, q: Nested) -> Nested:
        return _each(lambda level: self._quantile(1 - level), _nan_as_outside(q))

    def rvs(self, size: Size | None = None, random_state: Seed = None) -> Any:
        """Random draws from `density`, in floats."""
        return self.density.rvs(size, random_state)

    @exclusive
    def expect(
        self,
        func: "QuantityLike | None" = None,
        lb: Exact | None = None,
        ub: Exact | None = None,
        conditional: bool = False,
    ) -> mpf | mpc:
        """E[func(x)] over lb ≤ x ≤ ub; ±inf or NaN if it diverges.

        Parameters
        ----------
        func : str, SymPy expression or callable, optional
            A formula, or a function of one mpmath number; by default, x itself. Its values may be
            complex. While a function runs, mpmath has the precision that it needs.
        lb, ub : number or str, optional
            The bounds; by default, those of the support.
        conditional : bool
            Whether to divide by the probability of lying within the bounds.
        """
        lower = -math.inf if lb is None else self._as_point(read_bound(lb, "lb"))
        upper = math.inf if ub is None else self._as_point(read_bound(ub, "ub"))
        if lower > upper:
            raise InputError(f"The bounds must be numbers with lb ≤ ub, not {lb} and {ub}.")
        quantity = PreciseQuantity("x" if func is None else func, ("x",), self.digits)
        rows, edges = self.polished.rows_of(quantity), self._edges(quantity, lower, upper)
        parts = [*self.polished.mean(rows, None, lower, upper, edges), self._mp.zero]
        parts = parts[: 1 + quantity.is_complex]
        if conditional:
            mass = self._mass(lower, upper)
            parts = [part / mass if mass else self._mp.nan for part in parts]
        return public_number(parts)

    @exclusive
    def entropy(self) -> mpf:
        return public(-self._mean(lambda panel, offsets, logs: logs, growth=2))

    # The inherited forms of the next three would round to mpmath's global precision.

    @exclusive
    def std(self) -> mpf:
        return public(self._mp.sqrt(self.var()))

    @exclusive
    def moment(self, order: int, kind: Literal["raw", "central", "standardized"] = "raw") -> mpf:
        return public(super().moment(order, kind))

    @exclusive
    def stats(self, moments: str = "mv") -> Nested:
        values = super().stats(moments)
        return tuple(map(public, values)) if isinstance(values, tuple) else public(values)

    @property
    def _mp(self) -> Context:
        return context(self.polished.working)

    @property
    def _discrete(self) -> bool:
        return isinstance(self.problem.support, Points)

    def _only_on_points(self, method: Callable[[Nested], Nested]) -> Callable[[Nested], Nested]:
        if not self._discrete:
            raise AttributeError("This reference is continuous, so it has a pdf and no pmf.")
        return method

    def _as_point(self, x: Exact) -> Exact:
        """On points, the float 0.3 stands for the point 3/10, as it does in the statement."""
        support, near = self.problem.support, to_float(x)
        if isinstance(support, Points) and near == x and near in support.values:
            return support.at(near)
        return x

    def _confidence(self, confidence: Nested) -> Objects:
        def checked(share: Exact) -> Exact:
            if not 0 <= share <= 1:
                raise InputError(f"A confidence is from 0 to 1, such as 0.95; not {show(share)}.")
            return share

        return np.array(_map_exact(checked, confidence), dtype=object)

    def _logpdf(self, x: Exact) -> mpf:
        polished, support, mp = self.polished, self.problem.support, self._mp
        if is_infinite(x) or not support.lower <= x <= support.upper:
            return mp.ninf
        if isinstance(support, Points):
            found = np.flatnonzero(support.values == to_float(x))
            return to_mpmath(self._log_masses[found[0]], mp) if len(found) else mp.ninf
        points = polished.guide.anchors.points
        anchor = min(range(len(points)), key=lambda index: abs(x - points[index]))
        with precision(polished.working):
            value = polished.logs(beside(anchor), to_mpfrs([x - points[anchor]]))[0]
        return (
            mp.mpf(self.density.logpdf(float(x))) if gmpy2.is_nan(value) else to_mpmath(value, mp)
        )

    @functools.cached_property
    def _log_masses(self) -> Objects:
        with precision(self.polished.working):
            return self.polished.logs(STATES, self.polished.model.positions())

    def _edges(self, quantity: PreciseQuantity, lower: Exact, upper: Exact) -> list[Exact]:
        """Where panels must end for this quantity, within the bounds."""
        support, density = self.problem.support, self.density
        within = Interval(max(support.lower, lower), min(support.upper, upper))
        if self._discrete or not within.lower < within.upper:
            return []

        def quantiles(shares: Floats) -> Floats:
            above = density.sf(within.floats()[0]) < 0.5
            tail, inverse = (density.sf, density.isf) if above else (density.cdf, density.ppf)
            first, last = tail(within.floats())
            return np.clip(inverse(first + (last - first) * shares), *within.floats())

        return quantity.edges(within, quantiles)

    def _jacobian(self, quantity: PreciseQuantity | None) -> Objects:
        polished = self.polished
        problem = responding(polished.guide.restated(self.problem))
        basis, model = polished.basis(problem), polished.model

        def rows(panel: Panel, offsets: Objects, logs: Objects) -> Objects:
            phi = to_mpfrs(basis) @ model.table(problem.functions, panel, offsets)
            parts = polished.rows_of(quantity)(panel, offsets, logs) if quantity else phi[:0]
            return products(phi, parts)

        edges = self._edges(quantity, -math.inf, math.inf) if quantity else []
        means, _ = polished.integrate(rows, None, edges=edges)
        with precision(polished.working):
            return jacobian(problem, polished.multipliers, basis, means)

    def _pdf(self, x: Exact) -> mpf:
        return self._mp.exp(self._logpdf(x))

    def _cdf(self, x: Exact) -> mpf:
        return self._mass(-math.inf, self._as_point(x))

    def _sf(self, x: Exact) -> mpf:
        if not self._discrete:
            return self._mass(x, math.inf)
        x = self._as_point(x)
        above = (point for point in self.polished.model.exact_positions() if point > x)
        return self._mass(next(above, math.inf), math.inf)

    def _log_tail(
        self, tail: Callable[[Exact], mpf], rest: Callable[[Exact], mpf], x: Exact
    ) -> mpf:
        """log tail(x). Near 1 it comes from the other side, which keeps its relative accuracy."""
        mass = tail(x)
        return self._mp.log(mass) if 2 * mass <= 1 else self._mp.log1p(-rest(x))

    def _mass(self, lower: Exact, upper: Exact) -> mpf:
        def ones(panel: Panel, offsets: Objects, logs: Objects) -> Objects:
            return np.ones((1, len(logs)), dtype=object)

        return self.polished.mean(ones, lambda nodes: 0 * nodes.high, lower, upper)[0]

    def _quantile(self, q: Exact) -> mpf:
        """Newton's method on the logarithm of the smaller tail, from the float quantile."""
        mp, support = self._mp, self.problem.support
        if not 0 <= q <= 1:
            return mp.nan
        if q in (0, 1):
            return to_mp(support.upper if q else support.lower, mp)
        tolerance = mp.mpf(10) ** -(self.digits + 1)
        upper = 2 * q > 1
        tail = 1 - q if upper else q
        if self._discrete:
            return self._point_quantile(to_mp(tail, mp), upper, tolerance)
        guess = (self.density.isf if upper else self.density.ppf)(to_float(tail))
        x = read_bound(guess, "The quantile")
        for _ in range(_MAX_QUANTILE_STEPS):
            if not support.lower < x < support.upper:
                break
            mass = self._sf(x) if upper else self._cdf(x)
            miss = mp.log(mass / to_mp(tail, mp))
            if abs(miss) <= tolerance:
                return to_mp(x, mp)
            x += from_mp(miss * mass / self._pdf(x)) * (1 if upper else -1)
        raise ConvergenceError("This quantile is nearer to an end than floats can find.")

    def _point_quantile(self, tail: mpf, upper: bool, tolerance: mpf) -> mpf:
        """The first point x with sf(x) ≤ tail if `upper`, or else with cdf(x) ≥ tail."""
        mp = self._mp
        points = to_mps(self.polished.model.exact_positions(), mp)
        masses = np.array([mp.exp(to_mpmath(log, mp)) for log in self._log_masses])
        if upper:
            return points[::-1][np.argmax(np.cumsum(masses[::-1]) > tail * (1 + tolerance))]
        return points[np.argmax(np.cumsum(masses) >= tail * (1 - tolerance))]

    @exclusive
    def _raw_moment(self, order: int) -> mpf:
        return self._moment(order, 0)

    @exclusive
    def _central_moment(self, order: int) -> mpf:
        mean = self._mp.convert(self.mean())
        if not self._mp.isfinite(mean):
            return public(abs(mean) if order == 2 else self._mp.nan)
        return self._moment(order, mean)

    def _standardized_moment(self, order: int) -> mpf:
        mp, deviation = self._mp, self._mp.convert(self.std())
        if not 0 < deviation < mp.inf:
            return mp.nan
        return mp.convert(self._central_moment(order)) / deviation**order

    def _moment(self, order: int, centre: mpf) -> mpf:
        order = read_count(order, "The order", 0, _MAX_MOMENT)
        model, exact_centre = self.polished.model, from_mp(self._mp.convert(centre))

        def row(panel: Panel, offsets: Objects, _: Objects) -> Objects:
            return (offsets + mpfr(model.origin(panel) - exact_centre)) ** order

        return public(self._mean(row, growth=order))

    def _mean(self, row: Rows, growth: int) -> mpf:
        """The integral of f times one function, which grows no faster than x**growth."""
        spread = abs(self.density.median()) + np.ptp(self.density.interval(0.5))
        return self.polished.mean(
            lambda *at: row(*at)[None], lambda nodes: growth * np.log(spread + abs(nodes.high))
        )[0]

    @classmethod
    def _record(cls) -> Field:
        from symme.problem.records import PROBLEM

        def build(
            problem: Problem,
            weights: Objects,
            digits: int,
            working: int,
            residual: Exact,
            guide: Callable[[Problem], Solution],
            face: Problem | None,
        ) -> Reference:
            need_shape("weights", weights, problem.size + 1)
            need(working >= digits, "there are fewer working digits than digits")
            if face is not None:
                same = face.names == problem.names and face.domain == problem.domain
                need(same and face.size < problem.size, "the face is not of this problem")
            solution = guide(face or problem)
            assert isinstance(solution, UnivariateSolution)
            return cls(Polished(problem, solution, weights, digits, working, residual))

        return record(
            build,
            problem=PROBLEM,
            weights=(exacts(1), "polished.weights"),
            digits=whole(1, MAX_DIGITS),
            working=(whole(1, 20 * MAX_DIGITS), "polished.working"),
            residual=(EXACT, "polished.residual"),
            guide=(EXPANSION, "polished.guide"),
            face=(optional(PROBLEM), "polished.face"),
        )


def _nan_as_outside(levels: Nested) -> Nested:
    """NaN has no exact value, and its quantile is that of any level outside [0, 1]."""
    if isinstance(levels, list | tuple | range) or np.ndim(levels):
        return list(map(_nan_as_outside, as_entries(levels)))
    return -1 if isinstance(levels, float | np.floating | mpf) and math.isnan(levels) else levels


@exclusive
def _each(function: Callable[[Exact], mpf], values: Nested) -> Nested:
    return _map_exact(lambda value: public(function(value)), values)


def _map_exact(function: Callable[[Exact], object], values: Nested) -> Nested:
    """The function at a number, read with every digit, or at each entry of a list or an array."""
    if isinstance(values, list | tuple | range) or np.ndim(values):
        return [_map_exact(function, value) for value in as_entries(values)]
    return function(read_bound(values, "The argument"))
