"""The result of a fast approximation, which has the moments but may go negative."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from symme._core.numbers import Floats
from symme.approximations.combination import Combination
from symme.approximations.piecewise import Piecewise
from symme.approximations.projection import Projection
from symme.approximations.schemes import Subsets, panel_edges
from symme.distributions.continuous import Continuous
from symme.distributions.maxent import Density
from symme.errors import InputError
from symme.problem.arguments import read_count, read_floats
from symme.problem.problem import Problem
from symme.results import Drawings, Frozen, Result
from symme.solvers.route import solve_as
from symme.solvers.solution import IntervalSolution
from symme.solving import solve
from symme.storage.fields import Field

if TYPE_CHECKING:
    import sympy


class Approximation(Frozen, Result, kind="approximation"):
    """The function Σ β_j·f_j of eq. 8. It is a density only if `negative_mass` is 0.

    Attributes
    ----------
    algorithm
        The algorithm's number.
    """

    def __init__(
        self,
        algorithm: int,
        fit: Floats,
        order: int,
        subsets: Subsets | None,
        level: int,
        mass_row: bool,
        lower: float,
        upper: float,
        statement: Callable[[], Problem],
    ) -> None:
        self.__dict__["parts"] = (
            algorithm,
            fit,
            order,
            subsets,
            level,
            mass_row,
            lower,
            upper,
            statement,
        )

    parts: tuple[Any, ...]

    @property
    def algorithm(self) -> int:
        return self.parts[0]

    @functools.cached_property
    def problem(self) -> Problem:
        return self.parts[-1]()

    @functools.cached_property
    def combination(self) -> Combination:
        return Combination(*self.parts[1:6])

    def support(self) -> tuple[float, float]:
        return self.parts[6:8]

    @property
    def coefficients(self) -> Floats:
        """The β, for basis functions of u = (x - a)/(b - a) on [0, 1].

        Algorithm 1's are those of T_0(u), T_1(u), …; for the others, β_0 is the uniform density's
        and β_j that of f_j. Where two basis functions coincide, theirs are infinite or NaN, while
        the approximation itself is their limit.
        """
        return self.combination.coefficients()

    @functools.cached_property
    def expr(self) -> "sympy.Expr":
        """The approximation on its support, as an expression in `Symbol("x")`."""
        return self.combination.expression(self.problem.support.lower, self.problem.support.upper)

    @functools.cached_property
    def negative_mass(self) -> float:
        """The area between the axis and the parts below it."""
        area = self._pieces.negative_area()
        return area if area > 1e-15 * abs(self.combination.weights).sum() else 0.0

    @property
    def integral(self) -> float:
        """The whole integral, which is 1 unless `mass_row` was False."""
        return self.moment(0)

    def pdf(self, x: ArrayLike) -> Any:
        """The approximation, negative parts included; 0 outside the support."""
        lower, upper = self.support()
        points = read_floats(x)
        values = self.combination(self._unit(points)) / (upper - lower)
        return np.where((points < lower) | (points > upper), 0.0, values)[()]

    def cdf(self, x: ArrayLike) -> Any:
        """The integral of `pdf` up to x, which falls where that is negative."""
        return self._pieces.integral(self._unit(read_floats(x)))[()]

    def sf(self, x: ArrayLike) -> Any:
        return self.cdf(np.inf) - self.cdf(x)

    def moment(self, order: int) -> float:
        """The integral of x**order times `pdf`."""
        power = read_count(order, "The order", 0, 1000)
        lower, upper = self.support()
        return self._pieces.weighted(lambda u: (lower + (upper - lower) * u) ** power)

    def expect(self, func: Callable[[Any], Any]) -> float:
        """The integral of func times `pdf`, confirmed as a density's `expect` is."""
        lower, upper = self.support()
        uniform = solve([1], support=(0, 1))
        return sum(
            uniform.expect(lambda u: self._pieces(u) * func(lower + (upper - lower) * u), *panel)
            for panel in itertools.pairwise(self._pieces.edges)
        )

    def mean(self) -> float:
        return self.moment(1)

    def var(self) -> float:
        """The second moment about the mean, per unit of `integral`."""
        lower, upper = self.support()
        centre = self._pieces.weighted(lambda u: u) / self.integral
        return (
            self._pieces.weighted(lambda u: (u - centre) ** 2)
            * (upper - lower) ** 2
            / self.integral
        )

    def std(self) -> float:
        """NaN if a free mass has made `var` negative."""
        variance = self.var()
        return math.sqrt(variance) if variance >= 0 else math.nan

    @functools.cached_property
    def exact(self) -> Density:
        """The maximum-entropy density with the same moments."""
        return Density(solve_as(IntervalSolution, self.problem))

    def distance(self) -> float:
        """The L1 distance ∫|pdf - exact.pdf|."""
        lower, upper = self.support()
        width = upper - lower
        landmarks = self._unit(self.exact.ppf(np.linspace(0, 1, 33).clip(1e-15, 1 - 1e-15)))
        difference = Piecewise.of(
            lambda u: self.combination(u) - width * self.exact.pdf(lower + width * u),
            np.union1d(self._pieces.edges, landmarks),
            self._noise + 1e-14 * max(abs(lower), abs(upper)) / width,
        )
        return 2 * difference.negative_area() + float(difference.integral(np.array(1.0)))

    def project(self) -> Continuous:
        """The nearest true density in the mean square: max(pdf - c, 0), with c for a mass of 1.

        Its moments differ a little from the stated ones.
        """
        return Projection(self._pieces, *self.support())

    def ppf(self, q: ArrayLike) -> Any:
        return self._density.ppf(q)

    def isf(self, q: ArrayLike) -> Any:
        return self._density.isf(q)

    def median(self) -> float:
        return self._density.median()

    def interval(self, confidence: ArrayLike) -> tuple[Any, Any]:
        return self._density.interval(confidence)

    def rvs(self, size: Any = None, random_state: Any = None) -> Any:
        return self._density.rvs(size, random_state)

    @functools.cached_property
    def _density(self) -> Continuous:
        fault = f"is negative in places (an area of {self.negative_mass:.2g})"
        if not self.negative_mass:
            if abs(self.integral - 1) < 1e-6:
                return self.project()
            fault = f"has a mass of {self.integral:.6g}"
        raise InputError(
            f"This approximation {fault}, so it has no quantiles or draws. Call project() for the"
            " nearest true density, or use symme.solve for the exact one."
        )

    @functools.cached_property
    def _pieces(self) -> Piecewise:
        return Piecewise.of(self.combination, panel_edges(self.combination.level), self._noise)

    @property
    def _noise(self) -> float:
        return 1e-14 * abs(self.combination.weights).sum()

    def _unit(self, x: Floats) -> Floats:
        lower, upper = self.support()
        return (np.clip(x, lower, upper) - lower) / (upper - lower)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.parts

    def _refusal(self) -> str:
        return "An Approximation cannot be changed."

    def __repr__(self) -> str:
        return (
            f"<Approximation by Algorithm {self.algorithm} on {self.problem.support}:"
            f" order {self.problem.size}, negative mass {self.negative_mass:.2g}>"
        )

    @classmethod
    def _record(cls) -> Field:
        from symme.approximations.records import APPROXIMATION

        return APPROXIMATION

    def _drawings(self) -> Drawings:
        from symme.plotting import comparisons, curves

        return {
            "pdf": functools.partial(curves.draw_approximation, self),
            "cdf": functools.partial(comparisons.draw_cdf, self),
            "qq": functools.partial(comparisons.draw_qq, self),
        }

    def _legend_name(self) -> str:
        return f"Algorithm {self.algorithm}"


class Whole(Approximation, kind="exact_approximation"):
    """An approximation in which one basis function has every moment, and so is `solve`'s answer."""

    def __init__(self, algorithm: int, order: int, index: int, exact: Density) -> None:
        self.__dict__.update(
            parts=(algorithm, order, index, exact), exact=exact, _density=exact, negative_mass=0.0
        )

    @functools.cached_property
    def problem(self) -> Problem:
        return self.exact.problem

    @property
    def coefficients(self) -> Floats:
        _, order, index, _ = self.parts
        return np.eye(order + 1)[index]

    @functools.cached_property
    def expr(self) -> "sympy.Expr":
        return self.exact.expr

    def support(self) -> tuple[float, float]:
        return self.exact.support()

    def pdf(self, x: ArrayLike) -> Any:
        return self.exact.pdf(x)

    def cdf(self, x: ArrayLike) -> Any:
        return self.exact.cdf(x)

    def sf(self, x: ArrayLike) -> Any:
        return self.exact.sf(x)

    def moment(self, order: int) -> float:
        return self.exact.moment(order)

    def expect(self, func: Callable[[Any], Any]) -> float:
        return self.exact.expect(func)

    def var(self) -> float:
        return self.exact.var()

    def distance(self) -> float:
        return 0.0

    def project(self) -> Continuous:
        return self.exact

    @classmethod
    def _record(cls) -> Field:
        from symme.approximations.records import EXACT_APPROXIMATION

        return EXACT_APPROXIMATION
