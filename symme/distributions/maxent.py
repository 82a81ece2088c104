"""The maximum-entropy densities that `solve` and `fit` return."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from symme._core.numbers import Floats, Integers, quietly, to_float, to_floats
from symme.distributions.bands import (
    SAMPLING,
    Band,
    LazySampling,
    Sandwich,
    band_of,
    sampling_or_reason,
)
from symme.distributions.base import Distribution
from symme.distributions.choice import CHOICE, Choice
from symme.distributions.continuous import Continuous
from symme.distributions.derivatives import Derivatives
from symme.distributions.discrete import Discrete
from symme.distributions.remarks import BULK_LEVELS, remarks
from symme.distributions.report import Report, account, statements
from symme.errors import InputError, SymmeError
from symme.problem.domains import FiniteDomain, Interval
from symme.problem.problem import Problem
from symme.problem.quantity import QuantityLike
from symme.quadrature.cdf import Cumulative
from symme.quadrature.mesh import Mesh, Nodes
from symme.results import Drawings
from symme.solvers.solution import IntervalSolution, Solution, UnivariateSolution
from symme.storage.fields import Field, need, optional, record
from symme.storage.stored import stored

if TYPE_CHECKING:
    import sympy


class MaximumEntropy(Distribution, kind="density"):
    """The distribution f = q·exp(-λ0 - Σ λr·gr), where q is the prior or 1.

    Attributes
    ----------
    solution
        What the solver found. Everything else is built from it on first use.
    """

    solution: UnivariateSolution
    _sampling: LazySampling | None = None

    def __init__(self, solution: UnivariateSolution) -> None:
        self.__dict__["solution"] = solution

    @property
    def problem(self) -> Problem:
        """The constraints, support, prior and values that were solved for."""
        return self.solution.problem

    @functools.cached_property
    def multipliers(self) -> Floats:
        """λ0 … λk, for the constraints as written and a mass of 1."""
        values = to_floats(self.solution.multipliers())
        values.flags.writeable = False
        return values

    @property
    def mass(self) -> float:
        """The mass stated as "1", or a sample's size. The density itself is normalised."""
        return to_float(self.problem.targets.mass)

    @functools.cached_property
    @quietly
    def expr(self) -> "sympy.Expr":
        """The density on its support, as an expression in `Symbol("x")`.

        A polynomial exponent is centred or nested where plain powers would cancel. A SciPy prior
        whose formula symme does not know appears as the undefined function q(x).
        """
        from symme.distributions.expression import expression

        return expression(self.solution, self.ppf(BULK_LEVELS))

    @quietly
    def to_code(self, language: str = "python", name: str = "density") -> str:
        """The source of a stand-alone function that evaluates the density.

        Parameters
        ----------
        language : {"python", "c"}
            The code needs only the language's own mathematical library.
        name : str
            The name of the function.

        Returns
        -------
        str

        Raises
        ------
        PrecisionError
            If the formula cannot give the density to 1e-9 in plain floats.
        """
        from symme.distributions.export import source_code

        return source_code(self, self.solution, lambda: self.expr, language, name)

    @functools.cached_property
    @quietly
    def report(self) -> Report:
        """The iterations, residuals, estimated error and sensitivity to rounding of the input."""
        return account(self.solution)

    @quietly
    def means(self) -> Floats:
        """The mean of each constraint as written, measured by quadrature."""
        return self.solution.means()

    @quietly
    def jacobian(self, func: "QuantityLike | None" = None) -> Floats:
        """Derivatives with respect to the k stated values, at a fixed mass.

        For an interval the derivative is by the end that holds, and is 0 if neither does. If some
        values follow from others, it holds for changes that keep them consistent. It is NaN for a
        value that cannot move, such as a probability of 0.

        Parameters
        ----------
        func : str, sympy.Expr or callable, optional
            What to differentiate the mean of, as for `expect`. By default, `multipliers`.

        Returns
        -------
        ndarray
            Of shape (k,) for a mean, and (k + 1, k) for the multipliers.

        Examples
        --------
        >>> import symme
        >>> symme.solve([1, 1, 3]).jacobian("x**4").round(9)
        array([-8., 18.])
        """
        return self._derivatives.of(func)

    @functools.cached_property
    def _derivatives(self) -> Derivatives:
        return Derivatives(
            self.solution, self._weighted() if isinstance(self, Continuous) else None
        )

    def remarks(self) -> list[str]:
        """Warnings for a reader of the multipliers and the moments, as paragraphs; usually none.

        They give a centred form where float multipliers cannot rebuild the density, and name any
        mass under 1e-4 that carries a moment.
        """
        return remarks(self, self.solution)

    @quietly
    def _repr_markdown_(self) -> str:
        from symme.distributions.notebook import markdown

        return markdown(self, self.solution, lambda: self.expr, self.remarks())

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.solution,)

    def __repr__(self) -> str:
        problem = self.problem
        return f"<{type(self).__name__} on {problem.domain}: {statements(problem)}>"

    @classmethod
    def _record(cls) -> Field:
        from symme.problem.records import PROBLEM

        return record(
            _restore,
            problem=(optional(PROBLEM), cls._problem_to_store),
            solution=stored(Solution),
            sampling=(optional(SAMPLING), lambda density: sampling_or_reason(density._sampling)),
            choice=(optional(CHOICE), lambda density: getattr(density, "choice", None)),
        )

    def _problem_to_store(self) -> Problem | None:
        """The problem, or None if the solution's own record implies it."""
        return None if self.solution.implies_problem else self.problem

    def _solve_leading(self) -> list[Distribution | None]:
        """The densities with the first 0, 1, 2, … constraints; None where there is none."""
        from symme.solvers.route import solve_as

        problem = self.problem
        if problem.targets.bounds:
            raise InputError("A convergence plot needs plain values, not intervals.")
        densities: list[Distribution | None] = []
        for count in range(problem.size):
            try:
                densities.append(density_of(solve_as(UnivariateSolution, problem.leading(count))))
            except SymmeError:
                densities.append(None)
        return [*densities, self]

    def _drawings(self) -> Drawings:
        from symme.plotting import bounds, convergence

        return super()._drawings() | {
            "convergence": functools.partial(convergence.draw_changes, self._solve_leading),
            "bounds": lambda canvas: bounds.draw_bounds(self, self.problem, canvas),
        }

    def _legend_name(self) -> str:
        return "maximum entropy"


class Density(MaximumEntropy, Continuous):
    """A maximum-entropy density on an interval, with the methods of a frozen SciPy distribution.

    `symme.solve` and `symme.fit` return one. It is immutable.

    Attributes
    ----------
    multipliers : ndarray
        λ0 … λk, where the density is q·exp(-λ0 - Σ λr·gr) and q is the prior or 1.
    report : Report
        The residuals, the estimated error and the route that found it.
    choice : Choice or None
        What an automatic fit tried and chose; None for any other density.

    Examples
    --------
    >>> import math, symme
    >>> density = symme.solve({"x": 2}, (0, math.inf))
    >>> print(f"{density.pdf(0):.3f} {density.median():.3f}")
    0.500 1.386
    """

    solution: IntervalSolution
    choice: Choice | None

    def __init__(
        self,
        solution: IntervalSolution,
        sampling: LazySampling | None = None,
        choice: Choice | None = None,
    ) -> None:
        self.__dict__.update(solution=solution, _sampling=sampling, choice=choice)

    @functools.cached_property
    @quietly
    def standard_errors(self) -> Floats:
        """How far each of a fit's `multipliers` would vary from sample to sample."""
        errors = self._sandwich.standard_errors()
        errors.flags.writeable = False
        return errors

    @quietly
    def band(self, kind: str, at: ArrayLike, confidence: float = 0.95) -> Band:
        """Pointwise confidence limits for a fit, which unpack as (lower, upper).

        An automatic fit's are for the true distribution. Any other's are for the member of its
        family that unlimited samples would give.

        Parameters
        ----------
        kind : {"pdf", "cdf", "sf", "ppf"}
            The function to bound.
        at : array_like
            Values of x or, for "ppf", probabilities.
        confidence : float
            How often the limits at any one point should hold the true value.

        Returns
        -------
        Band
        """
        histogram = None if self._sampling is None else self._sampling().histogram
        if histogram is None:
            return self._sandwich.band(kind, at, confidence)
        return band_of(self, functools.partial(histogram.limits, self), kind, at, confidence)

    @functools.cached_property
    def _sandwich(self) -> Sandwich:
        if self._sampling is None:
            raise InputError(
                "This density has no standard errors or bands, since it does not know the size and"
                " scatter of a sample. They come with symme.fit and MomentSketch.solve."
            )
        return Sandwich(self, self._sampling())

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.solution, self._sampling, self.choice)

    def support(self) -> tuple[float, float]:
        """The ends of the interval."""
        return self.solution.ends()

    @quietly
    def relative_entropy(self) -> float:
        """-∫ f·log(f/q), which the density maximises. With no prior it is `entropy`."""
        # The shift keeps the tolerance above rounding where f is close to q.
        return np.float64(self._integral(lambda nodes: self.solution.exponent.at(nodes) + 1) - 1)

    def _bulk(self) -> Cumulative:
        return self.solution.bulk

    def _log_inside(self, x: Floats) -> Floats:
        return self.solution.logpdf(x)

    def _log_at(self, nodes: Nodes) -> Floats:
        return self.solution.log_at(nodes)

    @property
    def _mesh(self) -> Mesh:
        return self.solution.mesh


class DiscreteDensity(MaximumEntropy, Discrete):
    """A maximum-entropy distribution on points, with the methods of a frozen SciPy one.

    Attributes
    ----------
    points, probabilities : ndarray
        The points in the order given, and the probability of each.
    multipliers : ndarray
        λ0 … λk, where the probabilities are q·exp(-λ0 - Σ λr·gr) and q is the prior or 1.

    Examples
    --------
    >>> import symme
    >>> die = symme.solve({"x": 4.5}, points=range(1, 7))
    >>> print(f"{die.pmf(6):.4f}")
    0.3475
    """

    @quietly
    def relative_entropy(self) -> float:
        """-Σ p·log(p/q), which the distribution maximises. With no prior it is `entropy`."""
        held, solution = self._masses > 0, self.solution
        return np.dot(
            self._masses[held], solution.exponent.of(solution.anchors, self._points[held])
        )

    @property
    def _points(self) -> Floats:
        return self._domain.values

    @property
    def _order(self) -> Integers:
        return self._domain.order

    @property
    def _domain(self) -> FiniteDomain:
        assert isinstance(self.problem.domain, FiniteDomain)
        return self.problem.domain

    @functools.cached_property
    def _log_masses(self) -> Floats:
        return self.solution.logpdf(self._points.copy())


def density_of(solution: UnivariateSolution) -> Density | DiscreteDensity:
    """The object that users hold for a solved problem."""
    if isinstance(solution, IntervalSolution):
        return Density(solution)
    return DiscreteDensity(solution)


def _restore(
    problem: Problem | None,
    solution: Any,
    sampling: Callable[[int, int], LazySampling] | None,
    choice: Choice | None,
) -> Density | DiscreteDensity:
    """The density in a file. `solution` is a warped one, or a function of the problem."""
    need(callable(solution) == (problem is not None), "all but a warped solution need a problem")
    if problem is None:
        stated = independent = len(solution.matched) - 1
    else:
        solution = solution(problem)
        stated, independent = len(problem.names), problem.size
        if not isinstance(problem.domain, Interval):
            need(sampling is None and choice is None, "a fit is on an interval")
            return DiscreteDensity(solution)
    return Density(solution, None if sampling is None else sampling(stated, independent), choice)
