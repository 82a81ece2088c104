"""The maximum-entropy densities that `solve` and `fit` return."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from symme._core.numbers import Floats, to_float, to_floats
from symme.distributions.bands import Band, Sampling, Sandwich
from symme.distributions.base import Distribution
from symme.distributions.choice import Choice
from symme.distributions.continuous import Continuous
from symme.distributions.discrete import Discrete
from symme.distributions.report import Report, account, statements
from symme.errors import InputError
from symme.problem.domains import Points
from symme.problem.problem import Problem
from symme.quadrature.cdf import Cumulative
from symme.quadrature.mesh import Mesh, Nodes
from symme.results import Drawings
from symme.solvers.solution import IntervalSolution, UnivariateSolution
from symme.storage.fields import Field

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

    def __init__(self, solution: UnivariateSolution) -> None:
        self.__dict__["solution"] = solution

    @property
    def problem(self) -> Problem:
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
    def expr(self) -> "sympy.Expr":
        """The density on its support, as an expression in `Symbol("x")`.

        A polynomial exponent is centred or nested where plain powers would cancel. A SciPy prior
        appears as the undefined function q(x).
        """
        from symme.distributions.expression import expression

        bulk = self.ppf(np.concatenate([[1e-9, 1e-6], np.linspace(0.001, 0.999, 125), [1 - 1e-9]]))
        return expression(self.problem, self.solution, bulk)

    def to_code(self, language: str = "python", name: str = "density") -> str:
        """The source of a stand-alone function that evaluates the density.

        Parameters
        ----------
        language
            "python" or "c". The code needs only the language's own mathematical library.
        name
            The name of the function.
        """
        from symme.distributions.export import source_code

        return source_code(self, language, name)

    @functools.cached_property
    def report(self) -> Report:
        """The iterations, residuals, estimated error and sensitivity to rounding of the input."""
        return account(self.solution)

    def means(self) -> Floats:
        """The mean of each constraint as written, measured by quadrature."""
        return self.solution.means()

    def _repr_markdown_(self) -> str:
        from symme.plotting.notebook import markdown

        return markdown(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.solution,)

    def __repr__(self) -> str:
        problem = self.problem
        return f"<{type(self).__name__} on {problem.domain}: {statements(problem)}>"

    @classmethod
    def _record(cls) -> Field:
        from symme.distributions.records import DENSITY

        return DENSITY

    def _drawings(self) -> Drawings:
        from symme.plotting import convergence

        return super()._drawings() | {
            "convergence": functools.partial(convergence.draw_changes, self)
        }

    def _legend_name(self) -> str:
        return "maximum entropy"


class Density(MaximumEntropy, Continuous):
    """A maximum-entropy density on an interval, with the methods of a frozen SciPy distribution.

    Attributes
    ----------
    choice
        What an automatic fit tried and chose; None for any other density.
    """

    solution: IntervalSolution
    choice: Choice | None
    _sampling: Callable[[], Sampling] | None

    def __init__(
        self,
        solution: IntervalSolution,
        sampling: Callable[[], Sampling] | None = None,
        choice: Choice | None = None,
    ) -> None:
        self.__dict__.update(solution=solution, _sampling=sampling, choice=choice)

    @functools.cached_property
    def standard_errors(self) -> Floats:
        """How far each of a fit's `multipliers` would vary from sample to sample."""
        errors = self._sandwich.standard_errors()
        errors.flags.writeable = False
        return errors

    def band(self, kind: str, at: ArrayLike, confidence: float = 0.95) -> Band:
        """Pointwise confidence limits for a fit, which unpack as (lower, upper).

        They are for the member of the fit's family that unlimited samples would give.

        Parameters
        ----------
        kind
            "pdf", "cdf" or "ppf".
        at
            Values of x or, for "ppf", probabilities.
        confidence
            How often the limits at any one point should hold the true value.
        """
        return self._sandwich.band(kind, at, confidence)

    @functools.cached_property
    def _sandwich(self) -> Sandwich:
        if self._sampling is None:
            raise InputError(
                "This density has no standard errors or bands, since it does not know the size and"
                " scatter of a sample. They come with symme.fit and MomentSketch.solve."
            )
        return Sandwich(self, self._sampling())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.solution, self._sampling, self.choice)

    def support(self) -> tuple[float, float]:
        """The ends of the interval."""
        return self.solution.ends()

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
    """A maximum-entropy distribution on points, with the methods of a frozen SciPy one."""

    @property
    def points(self) -> Floats:
        """The points, in increasing order."""
        support = self.problem.domain
        assert isinstance(support, Points)
        return support.values

    @functools.cached_property
    def _log_masses(self) -> Floats:
        return self.solution.logpdf(self.points.copy())


def density_of(solution: UnivariateSolution) -> Density | DiscreteDensity:
    """The object that users hold for a solved problem."""
    return (
        Density(solution) if isinstance(solution, IntervalSolution) else DiscreteDensity(solution)
    )
