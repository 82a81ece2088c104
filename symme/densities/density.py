"""The maximum-entropy densities that `solve` and `fit` return."""

import abc
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from symme.arithmetic import Floats, to_float, to_floats
from symme.densities.choice import Choice
from symme.densities.continuous import Continuous
from symme.densities.discrete import Discrete
from symme.densities.distribution import Distribution
from symme.densities.report import Report, account, statements
from symme.densities.sampling import Band, Sampling, Sandwich
from symme.errors import InputError
from symme.numerics.bases import formula_table
from symme.numerics.cumulative import Cumulative
from symme.numerics.mesh import Mesh, Nodes
from symme.numerics.response import linearise, sensitivity
from symme.numerics.series_table import from_series
from symme.numerics.solution import Series, Solved, Source
from symme.problem.supports import Points
from symme.results import above

if TYPE_CHECKING:
    import sympy


class MaximumEntropy(Distribution):
    """The distribution f = q·exp(-λ0 - Σ λr·gr), where q is the prior or 1.

    Attributes
    ----------
    source
        The problem and its solution. Everything else is built from them on first use.
    """

    source: Source

    def __init__(self, source: Source) -> None:
        self.__dict__["source"] = source

    @functools.cached_property
    def multipliers(self) -> Floats:
        """λ0 … λk, for the constraints as written and a mass of 1."""
        values = to_floats(self.source.solution.multipliers(self.source.problem))
        values.flags.writeable = False
        return values

    @property
    def mass(self) -> float:
        """The mass stated as "1", or a sample's size. The density itself is normalised."""
        return to_float(self.source.problem.mass)

    @functools.cached_property
    def expr(self) -> "sympy.Expr":
        """The density on its support, as an expression in `Symbol("x")`.

        A polynomial exponent is centred or nested where plain powers would cancel. A SciPy prior
        appears as the undefined function q(x).
        """
        from symme.densities.expression import expression

        bulk = self.ppf(np.concatenate([[1e-9, 1e-6], np.linspace(0.001, 0.999, 125), [1 - 1e-9]]))
        return expression(self.source.problem, self.source.solution, bulk)

    def to_code(self, language: str = "python", name: str = "density") -> str:
        """The source of a stand-alone function that evaluates the density.

        Parameters
        ----------
        language
            "python" or "c". The code needs only the language's own mathematical library.
        name
            The name of the function.
        """
        from symme.densities.export import source_code

        return source_code(self, language, name)

    @functools.cached_property
    def report(self) -> Report:
        """The iterations, residuals, estimated error and sensitivity to rounding of the input."""
        problem, solution = self.source.problem, self.source.solution
        moved = solution.sensitivity
        if moved > 1e-10 and problem.span.formulas is None and not isinstance(self.source, Solved):
            # The tuned path gives only a bound, which for powers is quick to sharpen.
            moved = min(moved, sensitivity(problem, linearise(problem, solution)))
        return account(problem, solution, self.means(), moved)

    def means(self) -> Floats:
        """The mean of each constraint as written, measured by quadrature."""
        problem = self.source.problem
        if problem.given is None:
            return np.array([self.moment(order + 1) for order in range(len(problem.names))])
        return np.array([self._mean_of(formula) for formula in problem.given])

    @abc.abstractmethod
    def _mean_of(self, formula: "sympy.Expr") -> float: ...

    def _repr_markdown_(self) -> str:
        return above("plotting.notebook").markdown(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source,)

    def __repr__(self) -> str:
        problem = self.source.problem
        return f"<{type(self).__name__} on {problem.support}: {statements(problem)}>"


class Density(MaximumEntropy, Continuous):
    """A maximum-entropy density on an interval, with the methods of a frozen SciPy distribution.

    Attributes
    ----------
    choice
        What an automatic fit tried and chose; None for any other density.
    """

    choice: Choice | None
    _sampling: Callable[[], Sampling] | None

    def __init__(
        self,
        source: Source,
        sampling: Callable[[], Sampling] | None = None,
        choice: Choice | None = None,
    ) -> None:
        self.__dict__.update(source=source, _sampling=sampling, choice=choice)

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
        return type(self), (self.source, self._sampling, self.choice)

    def support(self) -> tuple[float, float]:
        """The ends of the interval."""
        source = self.source
        # A source that has its own ends need not build its problem, which may take SymPy.
        ends: Any = source if hasattr(source, "lower") else source.problem.support
        return float(ends.lower), float(ends.upper)

    def _bulk(self, depth: float) -> Cumulative:
        source = self.source
        if isinstance(source, Series) and (table := from_series(source, depth)):
            return table
        return super()._bulk(depth)

    def _log_inside(self, x: Floats) -> Floats:
        return self.source.solution.logpdf(x)

    def _log_at(self, nodes: Nodes) -> Floats:
        return self.source.solution.log_at(nodes)

    @property
    def _mesh(self) -> Mesh:
        mesh = self.source.solution.mesh
        assert mesh is not None
        return mesh

    def _mean_of(self, formula: "sympy.Expr") -> float:
        return self._integral(lambda nodes: formula_table((formula,), nodes)[1])


class DiscreteDensity(MaximumEntropy, Discrete):
    """A maximum-entropy distribution on points, with the methods of a frozen SciPy one."""

    @property
    def points(self) -> Floats:
        """The points, in increasing order."""
        support = self.source.problem.support
        assert isinstance(support, Points)
        return support.values

    @functools.cached_property
    def _log_masses(self) -> Floats:
        return self.source.solution.logpdf(self.points.copy())

    def _mean_of(self, formula: "sympy.Expr") -> float:
        from symme.problem.evaluation import float_table

        return self.expect(lambda x: float_table((formula,), x)[0])


def density_of(source: Source) -> Density | DiscreteDensity:
    """The object that users hold for a solved problem."""
    if not isinstance(source, Series) and isinstance(source.problem.support, Points):
        return DiscreteDensity(source)
    return Density(source)
