"""The result of a fast approximation, which has the moments but may go negative."""

import abc
import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from gmpy2 import mpq
from numpy.typing import ArrayLike

from symme._core.numbers import Floats, quietly
from symme.approximations.combination import Combination
from symme.approximations.piecewise import Piecewise
from symme.approximations.projection import Projection
from symme.approximations.schemes import panel_edges
from symme.distributions.continuous import Continuous
from symme.distributions.expectation import Weighted
from symme.distributions.maxent import Density
from symme.distributions.methods import Univariate
from symme.errors import InputError, Wording
from symme.problem.arguments import read_floats
from symme.problem.problem import Problem
from symme.problem.quantity import Quantity, QuantityLike, expectation, read_limits
from symme.quadrature.mesh import Anchors, Mesh, Nodes
from symme.results import Drawings, Frozen, Result
from symme.solvers.route import solve_as
from symme.solvers.solution import IntervalSolution
from symme.storage.fields import Field

if TYPE_CHECKING:
    import sympy

_VALUE_ROUNDING, _AREA_ROUNDING = 1e-14, 1e-15
"""The errors of a value and of an area, as shares of Σ|γ_j|."""

_MASS_TOLERANCE = 1e-6
"""How near 1 the mass must be to count as a density's. Rounding in eq. 9 moves it by less."""

_MAX_SMOOTH_POWER = 1000
"""The fixed rule of the panels integrates powers up to this one. Higher ones go to `expect`."""

_LANDMARK_LEVELS = np.linspace(0, 1, 33).clip(1e-15, 1 - 1e-15)
"""Panels that end at these quantiles of a density cannot miss its peaks."""


class Approximation(Frozen, Result, Univariate[float]):
    """The function Σ β_j·f_j of eq. 8, as `approximate` returns it.

    It has the methods of a density. If `negative_mass` is above 0 then `logpdf` is NaN where `pdf`
    is negative, and quantiles, draws and the entropy raise `InputError`.

    Attributes
    ----------
    algorithm : int
        The algorithm's number.
    coefficients : ndarray
        The β, for basis functions of u = (x - a)/(b - a) on [0, 1]. Algorithm 1's are those of
        T_0(u), T_1(u), …; for the others, β_0 is the uniform density's and β_j that of f_j. Where
        two basis functions coincide, theirs are infinite or NaN, while the sum is their limit.
    expr : sympy.Expr
        The approximation on its support, as an expression in `Symbol("x")`.
    negative_mass : float
        The area between the axis and the parts below it.
    exact : Density
        The maximum-entropy density with the same moments, which is found on first use.

    Examples
    --------
    >>> import symme
    >>> parabola = symme.approximate([1, 0.4, 0.18], (0, 1), algorithm=1)
    >>> print(f"{parabola.mean():.2f} {parabola.negative_mass:.2f}")
    0.40 0.07
    >>> print(f"{parabola.project().median():.2f}")
    0.44
    """

    algorithm: int

    @property
    @abc.abstractmethod
    def problem(self) -> Problem:
        """What was stated."""

    @property
    @abc.abstractmethod
    def coefficients(self) -> Floats:
        """The β of eq. 8."""

    @property
    @abc.abstractmethod
    def expr(self) -> "sympy.Expr":
        """The approximation on its support, as an expression in `Symbol("x")`."""

    @property
    @abc.abstractmethod
    def negative_mass(self) -> float:
        """The area between the axis and the parts below it."""

    @property
    @abc.abstractmethod
    def exact(self) -> Density:
        """The maximum-entropy density with the same moments."""

    @abc.abstractmethod
    def distance(self) -> float:
        """The L1 distance ∫|pdf - exact.pdf|."""

    @abc.abstractmethod
    def project(self) -> Continuous:
        """The nearest true density in the mean square: max(pdf - c, 0), with c for a mass of 1.

        Its moments differ a little from the stated ones.
        """

    @property
    def integral(self) -> float:
        """The whole integral, which is 1 unless `mass_row` was False."""
        return self._raw_moment(0)

    def std(self) -> float:
        """The standard deviation; NaN if negative parts make `var` negative."""
        variance = self.var()
        return math.sqrt(variance) if variance >= 0 else math.nan

    def ppf(self, q: ArrayLike) -> Any:
        """The quantile: the inverse of `cdf`."""
        return self._density.ppf(q)

    def isf(self, q: ArrayLike) -> Any:
        """The inverse of `sf`."""
        return self._density.isf(q)

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> Any:
        """Random draws, as a density gives them."""
        return self._density.rvs(size, random_state)

    def entropy(self) -> float:
        """The differential entropy, in nats."""
        return self._density.entropy()

    @functools.cached_property
    def _density(self) -> Continuous:
        """This function as a density, if it is one."""
        if self.negative_mass:
            fault = f"is negative in places (an area of {self.negative_mass:.2g})"
        elif abs(self.integral - 1) < _MASS_TOLERANCE:
            return self.project()
        else:
            fault = f"has a mass of {self.integral:.6g}"
        raise InputError(
            f"This approximation {fault}, so it has no quantiles, draws or entropy. ",
            Wording(
                "Call project() for the nearest true density, or use symme.solve for the"
                " exact one.",
                "Leave out --algorithm for the exact density.",
            ),
        )

    def _refusal(self) -> str:
        return "An Approximation cannot be changed."

    def __repr__(self) -> str:
        return (
            f"<Approximation by Algorithm {self.algorithm} on {self.problem.support}:"
            f" order {self.problem.size}, negative mass {self.negative_mass:.2g}>"
        )

    def _drawings(self) -> Drawings:
        from symme.plotting import comparisons, curves

        return {
            "pdf": functools.partial(curves.draw_approximation, self),
            "cdf": functools.partial(comparisons.draw_cdf, self),
            "qq": functools.partial(comparisons.draw_qq, self),
        }

    def _legend_name(self) -> str:
        return f"Algorithm {self.algorithm}"


class SumApproximation(Approximation, kind="approximation"):
    """The usual case, a sum of basis functions. `statement` builds the problem on first use."""

    combination: Combination
    _ends: tuple[float, float]
    _statement: Callable[[], Problem]

    def __init__(
        self,
        algorithm: int,
        combination: Combination,
        ends: tuple[float, float],
        statement: Callable[[], Problem],
    ) -> None:
        # Algorithm 1 takes so little time that a call of `update` here would show.
        fields = self.__dict__
        fields["algorithm"], fields["combination"] = algorithm, combination
        fields["_ends"], fields["_statement"] = ends, statement

    @functools.cached_property
    def problem(self) -> Problem:
        return self._statement()

    @property
    def coefficients(self) -> Floats:
        return self.combination.coefficients()

    @functools.cached_property
    def expr(self) -> "sympy.Expr":
        return self.combination.expression(self.problem.support.lower, self.problem.support.upper)

    @functools.cached_property
    @quietly
    def negative_mass(self) -> float:
        area = self._pieces.negative_area()
        return area if area > _AREA_ROUNDING * self._weight_sizes else 0.0

    @functools.cached_property
    def exact(self) -> Density:
        return Density(solve_as(IntervalSolution, self.problem))

    def support(self) -> tuple[float, float]:
        return self._ends

    @quietly
    def pdf(self, x: ArrayLike) -> Any:
        """The approximation, negative parts included; 0 outside the support."""
        lower, upper = self._ends
        points = read_floats(x)
        values = self.combination(self._to_unit(points)) / (upper - lower)
        return np.where((points < lower) | (points > upper), 0.0, values)[()]

    def logpdf(self, x: ArrayLike) -> Any:
        """The logarithm of `pdf`; NaN where that is negative."""
        return self._log(self.pdf(x))

    @quietly
    def cdf(self, x: ArrayLike) -> Any:
        """The integral of `pdf` up to x, which falls where that is negative."""
        return self._pieces.integral(self._to_unit(read_floats(x)))[()]

    def sf(self, x: ArrayLike) -> Any:
        """The integral of `pdf` from x on."""
        return self.cdf(np.inf) - self.cdf(x)

    @quietly
    def expect(
        self,
        func: "QuantityLike | None" = None,
        lb: float | None = None,
        ub: float | None = None,
        conditional: bool = False,
    ) -> float:
        """The integral of func times `pdf` over lb ≤ x ≤ ub, confirmed as a density's is."""
        first, last = np.clip(read_limits(lb, ub), *self._ends)
        integral = functools.partial(self._integrate, first=first, last=last)
        total = expectation(np.asarray if func is None else func, integral)
        if not conditional:
            return total
        mass = integral(Quantity(np.ones_like))
        return total / mass if mass else math.nan

    @quietly
    def distance(self) -> float:
        lower, upper = self._ends
        width = upper - lower
        landmarks = self._to_unit(self.exact.ppf(_LANDMARK_LEVELS))
        # Far from the origin, x itself is rounded too.
        noise = _VALUE_ROUNDING * (self._weight_sizes + max(abs(lower), abs(upper)) / width)
        difference = Piecewise.of(
            lambda u: self.combination(u) - width * self.exact.pdf(self._from_unit(u)),
            np.union1d(self._pieces.edges, landmarks),
            noise,
        )
        return 2 * difference.negative_area() + float(difference.integral(np.array(1.0)))

    def project(self) -> Continuous:
        return Projection(self._pieces, *self._ends)

    @quietly
    def _raw_moment(self, order: int) -> float:
        return self._power_integral(self._from_unit, order)

    @quietly
    def _central_moment(self, order: int) -> float:
        lower, upper = self._ends
        return self._unit_central_moment(order) * np.float64(upper - lower) ** order

    @quietly
    def _standardized_moment(self, order: int) -> float:
        variance = self._unit_central_moment(2)
        return self._unit_central_moment(order, math.sqrt(variance)) if variance > 0 else math.nan

    def _unit_central_moment(self, order: int, scale: float = 1.0) -> float:
        """E[((u - E[u])/scale)**order], where each mean is per unit of `integral`."""
        mass = self.integral
        centre = self._pieces.weighted(lambda u: u) / mass
        return self._power_integral(lambda u: (u - centre) / scale, order) / mass

    def _power_integral(self, line: Callable[[Floats], Floats], order: int) -> float:
        """The integral of line(u)**order times the sum."""
        if order <= _MAX_SMOOTH_POWER:
            return self._pieces.weighted(lambda u: line(u) ** order)
        return self.expect(lambda x: line(self._to_unit(x)) ** order)

    def _integrate(self, function: Quantity, first: float, last: float) -> float:
        """The integral of a function of x times `pdf`, between two points of the support."""
        lower, upper = self._ends
        width, edges = upper - lower, self._pieces.edges
        halves = np.append(edges[edges < 0.5], 0.5), np.append(0.5, edges[edges > 0.5]) - 1
        anchors = Anchors((mpq(lower), mpq(upper)), (None, None))
        mesh = Mesh.from_edges(anchors, [width * half for half in halves]).clipped(first, last)
        if not len(mesh):
            return 0.0

        def heights(nodes: Nodes) -> Floats:
            return self._pieces(nodes.anchor + nodes.offset / width) / width

        size = Weighted(mesh, lambda nodes: np.log(abs(heights(nodes))), (first, last))
        return size.integrals(function, lambda nodes: np.sign(heights(nodes)))[0]

    @functools.cached_property
    def _pieces(self) -> Piecewise:
        edges = panel_edges(self.combination.level)
        return Piecewise.of(self.combination, edges, _VALUE_ROUNDING * self._weight_sizes)

    @property
    def _weight_sizes(self) -> float:
        return abs(self.combination.weights).sum()

    def _to_unit(self, x: Floats) -> Floats:
        lower, upper = self._ends
        return (np.clip(x, lower, upper) - lower) / (upper - lower)

    def _from_unit(self, u: Floats) -> Floats:
        lower, upper = self._ends
        return lower + (upper - lower) * u

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.algorithm, self.combination, self._ends, self._statement)

    @classmethod
    def _record(cls) -> Field:
        from symme.approximations.records import sum_record

        return sum_record(cls)


class ExactApproximation(Approximation, kind="exact_approximation"):
    """The case where basis function `index` has every moment, and so is `solve`'s answer."""

    _index: int
    _exact: Density

    def __init__(self, algorithm: int, index: int, exact: Density) -> None:
        self.__dict__.update(algorithm=algorithm, _index=index, _exact=exact)

    @property
    def problem(self) -> Problem:
        return self._exact.problem

    @property
    def coefficients(self) -> Floats:
        return np.eye(self.problem.size + 1)[self._index]

    @property
    def expr(self) -> "sympy.Expr":
        return self._exact.expr

    @property
    def negative_mass(self) -> float:
        return 0.0

    @property
    def exact(self) -> Density:
        return self._exact

    def support(self) -> tuple[float, float]:
        return self._exact.support()

    def pdf(self, x: ArrayLike) -> Any:
        return self._exact.pdf(x)

    def logpdf(self, x: ArrayLike) -> Any:
        return self._exact.logpdf(x)

    def cdf(self, x: ArrayLike) -> Any:
        return self._exact.cdf(x)

    def sf(self, x: ArrayLike) -> Any:
        return self._exact.sf(x)

    def logcdf(self, x: ArrayLike) -> Any:
        return self._exact.logcdf(x)

    def logsf(self, x: ArrayLike) -> Any:
        return self._exact.logsf(x)

    def expect(
        self,
        func: "QuantityLike | None" = None,
        lb: float | None = None,
        ub: float | None = None,
        conditional: bool = False,
    ) -> float:
        return self._exact.expect(func, lb, ub, conditional)

    def distance(self) -> float:
        return 0.0

    def project(self) -> Continuous:
        return self._exact

    def _raw_moment(self, order: int) -> float:
        return self._exact.moment(order)

    def _central_moment(self, order: int) -> float:
        return self._exact.moment(order, "central")

    def _standardized_moment(self, order: int) -> float:
        return self._exact.moment(order, "standardized")

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.algorithm, self._index, self._exact)

    @classmethod
    def _record(cls) -> Field:
        from symme.approximations.records import exact_record

        return exact_record(cls)
