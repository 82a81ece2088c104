"""`reference`: the maximum-entropy density to any number of digits."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath
import numpy as np

from symme._core.numbers import Context, Exact, Objects, from_mp, is_infinite, show, to_float, to_mp
from symme._core.threads import one_at_a_time, uses_sympy
from symme.distributions.maxent import Density, DiscreteDensity, density_of
from symme.errors import ConvergenceError, InputError
from symme.problem.arguments import as_entries, read_bound, read_count
from symme.problem.domains import Box, Interval, Points
from symme.problem.limits import MAX_DIGITS
from symme.problem.problem import Problem
from symme.problem.statement import state
from symme.references.polish import polish
from symme.references.polished import Polished
from symme.references.quadrature import DivergenceError
from symme.results import Drawings, Result
from symme.solvers.route import solve_as
from symme.solvers.solution import UnivariateSolution
from symme.storage.fields import Field

exclusive = one_at_a_time()
"""mpmath's caches are shared even between contexts, and FLINT's precision is global."""


@exclusive
def reference(
    constraints: Any,
    support: Any = None,
    *,
    points: Any = None,
    prior: Any = None,
    errors: Any = None,
    covariance: Any = None,
    digits: int = 50,
) -> Any:
    """What `solve` finds, to any number of digits, confirmed by a second quadrature.

    Takes the arguments of `solve`, and raises the same errors. A float is taken at its exact binary
    value, so give 0.1 as "0.1". It takes one variable or two.
    """
    return reference_of(state(constraints, support, points, prior, errors, covariance), digits)


@exclusive
def reference_of(problem: Problem, digits: int) -> Any:
    digits = read_count(digits, "digits", 1, MAX_DIGITS)
    if isinstance(problem.domain, Box):
        from symme.references.joint import joint_reference

        return joint_reference(problem, digits)
    if isinstance(problem.domain, Interval) and problem.prior and problem.prior.distribution:
        from symme.references.priors import prior_formula

        problem = problem.with_prior(prior_formula(problem.prior.distribution))
    return Reference(polish(problem, solve_as(UnivariateSolution, problem), digits))


@dataclass(frozen=True, eq=False, repr=False)
class Reference(Result, kind="reference"):
    """A density to many digits. Its methods take exact numbers or lists, and give mpmath numbers.

    The results carry all their digits whatever mpmath's global precision is, but arithmetic on
    them and `print` follow that precision: use `mpmath.workdps` or `mpmath.nstr`.
    """

    polished: Polished

    @property
    def digits(self) -> int:
        return self.polished.digits

    @property
    def problem(self) -> Problem:
        return self.polished.problem

    @property
    def multipliers(self) -> tuple[Any, ...]:
        """λ0 … λk, for the constraints as written and a mass of 1."""
        mp = self.polished.model.mp
        return tuple(_public(to_mp(weight, mp)) for weight in self.polished.multipliers)

    @property
    def residual(self) -> Any:
        """The greatest relative residual that the second quadrature found."""
        return _public(to_mp(self.polished.residual, self.polished.model.mp))

    @functools.cached_property
    def density(self) -> Density | DiscreteDensity:
        """The same density in floats."""
        return density_of(self.polished.guide.restated(self.problem))

    def logpdf(self, x: Any) -> Any:
        return _each(self._logpdf, x)

    def pdf(self, x: Any) -> Any:
        """The density; on points, the probability."""
        return _each(self._pdf, x)

    @property
    def pmf(self) -> Callable[[Any], Any]:
        """`pdf` by its name on points. As in SciPy, a continuous result has none."""
        if not isinstance(self.problem.support, Points):
            raise AttributeError("This reference is continuous, so it has a pdf and no pmf.")
        return self.pdf

    def cdf(self, x: Any) -> Any:
        return _each(lambda point: self._mass(-math.inf, point), x)

    def sf(self, x: Any) -> Any:
        """P(X > x), with full relative accuracy in the tail."""
        discrete = isinstance(self.problem.support, Points)
        return _each(lambda at: self._mass(at, math.inf) - (self._pdf(at) if discrete else 0), x)

    def ppf(self, q: Any) -> Any:
        return _each(self._quantile, q)

    def median(self) -> Any:
        return self.ppf("1/2")

    def interval(self, confidence: Any) -> tuple[Any, Any]:
        """The quantiles that leave equal tails around this probability."""

        def end(side: int, share: Exact) -> Any:
            if not 0 <= share <= 1:
                raise InputError(f"A confidence is from 0 to 1, such as 0.95; not {show(share)}.")
            return self._quantile((1 + side * share) / 2)

        lower, upper = (_each(functools.partial(end, side), confidence) for side in (-1, 1))
        return lower, upper

    @exclusive
    def expect(self, function: Callable[[Any], Any]) -> Any:
        """E[function(x)], for a function of one mpmath number that is smooth between breaks.

        While it runs, mpmath's own functions and constants have the precision that it needs.
        """
        model = self.polished.model

        def row(anchor: int, offsets: Objects, _: Objects) -> Objects:
            return _apply(function, model.x(anchor, offsets), model.mp, self.digits)

        return _public(self._mean(row, 8))

    @exclusive
    def moment(self, order: int) -> Any:
        """E[x**order]; ±inf or NaN if it diverges."""
        return _public(self._moment(read_count(order, "The order", 0, 1000), 0))

    def mean(self) -> Any:
        return self.moment(1)

    @exclusive
    def var(self) -> Any:
        mean = self._moment(1, 0)
        return _public(self._moment(2, mean) if mpmath.isfinite(mean) else abs(mean))

    @exclusive
    def std(self) -> Any:
        return _public(self.polished.model.mp.sqrt(self.var()))

    @exclusive
    def entropy(self) -> Any:
        """Shannon's entropy, in nats."""
        return _public(-self._mean(lambda anchor, offsets, logs: logs, 2))

    def __repr__(self) -> str:
        names = ("1", *self.problem.names)
        rows = (
            f"  {n}: {mpmath.nstr(m, self.digits)}"
            for n, m in zip(names, self.multipliers, strict=True)
        )
        return "\n".join([f"<Reference on {self.problem.support}, with multipliers", *rows]) + ">"

    def _logpdf(self, x: Exact) -> Any:
        polished, support = self.polished, self.problem.support
        mp = polished.model.mp
        if is_infinite(x) or not support.lower <= x <= support.upper:
            return mp.ninf
        if isinstance(support, Points):
            found = np.flatnonzero(support.values == to_float(x))
            return polished.logs(0, polished.model.points())[found[0]] if len(found) else mp.ninf
        points = polished.guide.anchors.points
        anchor = min(range(len(points)), key=lambda index: abs(x - points[index]))
        value = polished.logs(anchor, np.array([to_mp(x - points[anchor], mp)]))[0]
        return mp.mpf(self.density.logpdf(float(x))) if mp.isnan(value) else value

    def _pdf(self, x: Exact) -> Any:
        return self.polished.model.mp.exp(self._logpdf(x))

    def _mass(self, lower: Exact, upper: Exact) -> Any:
        ones = lambda anchor, offsets, logs: np.ones((1, len(logs)), dtype=object)  # noqa: E731
        total = self.polished.integrate(ones, lambda nodes: 0 * nodes.high, lower, upper)[0][0]
        return self.polished.model.mp.convert(total)

    def _quantile(self, q: Exact) -> Any:
        mp, support = self.polished.model.mp, self.problem.support
        if not 0 <= q <= 1:
            raise InputError(f"A probability is from 0 to 1, not {to_float(q)}.")
        if q in (0, 1):
            return to_mp(support.upper if q else support.lower, mp)
        tolerance = mp.mpf(10) ** -(self.digits + 1)
        if isinstance(support, Points):
            points = self.polished.model.points()
            totals = np.cumsum(self.polished.model.exp(self.polished.logs(0, points)))
            return points[np.argmax(totals >= to_mp(q, mp) * (1 - tolerance))]
        upper = q > 0.5
        tail = 1 - q if upper else q
        guess = (self.density.isf if upper else self.density.ppf)(to_float(tail))
        x = read_bound(guess, "The quantile")
        for _ in range(20):
            if not support.lower < x < support.upper:
                break
            mass = self._mass(x, math.inf) if upper else self._mass(-math.inf, x)
            miss = mp.log(mass / to_mp(tail, mp))
            if abs(miss) <= tolerance:
                return to_mp(x, mp)
            x += from_mp(miss * mass / self._pdf(x)) * (1 if upper else -1)
        raise ConvergenceError("This quantile is nearer to an end than floats can find.")

    def _moment(self, order: int, centre: Any) -> Any:
        model = self.polished.model
        try:
            return self._mean(lambda anchor, at, _: (model.x(anchor, at) - centre) ** order, order)
        except DivergenceError:
            # The float density tells the two tails apart.
            value = self.density.var() if centre else self.density.moment(order)
            if math.isfinite(value):
                raise
            return model.mp.mpf(value)

    def _mean(self, row: Callable[[int, Objects, Objects], Objects], growth: int) -> Any:
        """`growth` is a power of x that bounds the row."""
        middle = self.density.median()
        spread = abs(middle) + np.ptp(self.density.interval(0.5))
        return self.polished.integrate(
            lambda *at: row(*at)[None],
            lambda nodes: growth * np.log(spread + abs(nodes.high)),
        )[0][0]

    @classmethod
    def _record(cls) -> Field:
        from symme.references.records import REFERENCE

        return REFERENCE

    def _drawings(self) -> Drawings:
        return self.density._drawings()


@uses_sympy
def _apply(function: Callable[[Any], Any], points: Objects, mp: Context, digits: int) -> Objects:
    """A user's function at each point. `mpmath.sin` follows the global precision, as SymPy does."""

    def at(x: Any) -> Any:
        value = function(x)
        # A short binary fraction, such as the 0.5 of a step, has not been rounded.
        if digits > 15 and isinstance(value, float | np.floating) and float(value) % 2**-10 > 0:
            raise InputError(
                f"The function gave the float {value}, which cannot hold {digits} digits. Use"
                " mpmath's functions and numbers, such as mpmath.sin, in place of math's."
            )
        return mp.convert(value)

    with mpmath.workprec(max(mp.prec, mpmath.mp.prec)):
        return np.frompyfunc(at, 1, 1)(points)


def _public(value: Any) -> Any:
    """The number as mpmath's own type, which pickles, with every digit kept."""
    return mpmath.mp.make_mpf(value._mpf_)


@exclusive
def _each(function: Callable[[Exact], Any], values: Any) -> Any:
    if isinstance(values, list | tuple | range) or np.ndim(values):
        return [_each(function, value) for value in as_entries(values)]
    return _public(function(read_bound(values, "The argument")))
