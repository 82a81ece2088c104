"""The density of several variables that `solve` and `fit` return."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy
from numpy.typing import ArrayLike

from symme._core.numbers import Floats, rational, to_float, to_floats
from symme.distributions.continuous import Continuous
from symme.distributions.rejection import Sampler
from symme.distributions.report import Report, account, statements
from symme.errors import InputError
from symme.problem.arguments import read_draws, read_floats
from symme.problem.breakpoints import switches
from symme.problem.evaluation import Expressions, float_rows
from symme.problem.formulas import as_formula, symbol
from symme.problem.problem import Problem
from symme.quadrature.tensor import Coordinate, TensorGrid, as_table
from symme.results import Drawings, Result
from symme.solvers.joint.expectation import grid_for, whole_mean
from symme.solvers.joint.integrals import expectation, moments, sums
from symme.solvers.joint.kinks import Kinks, find_kinks
from symme.solvers.joint.solution import JointSolution, aims, box_of
from symme.storage.fields import Field

if TYPE_CHECKING:
    from symme.problem.domains import Box


@dataclass(frozen=True, eq=False, repr=False)
class JointDensity(Result, kind="joint"):
    """The density f = exp(-λ0 - Σ λr·gr) of two to four variables.

    A point is the last axis of an array, with the variables in the order of `names`.
    """

    solution: JointSolution

    @property
    def problem(self) -> Problem:
        return self.solution.problem

    @property
    def names(self) -> tuple[str, ...]:
        return self._box.names

    @property
    def dimension(self) -> int:
        return len(self.names)

    @property
    def mass(self) -> float:
        """The mass stated as "1". The density itself is normalised."""
        return to_float(self.problem.targets.mass)

    def support(self) -> dict[str, tuple[float, float]]:
        """The interval of each variable."""
        return {n: side.floats() for n, side in zip(self.names, self._box.sides, strict=True)}

    def logpdf(self, x: ArrayLike) -> Any:
        """The logarithm of the density at points of shape (..., dimension)."""
        points = read_floats(x)
        if points.shape[-1:] != (self.dimension,):
            raise InputError(
                f"Points must have shape (..., {self.dimension}), for {', '.join(self.names)}; not"
                f" {points.shape}."
            )
        rows = points.reshape(-1, self.dimension)
        lower, upper = np.array(list(self.support().values())).T
        inside = ((lower <= rows) & (rows <= upper) & np.isfinite(rows)).all(axis=1)
        logs = np.where(np.isnan(rows).any(axis=1), math.nan, -math.inf)
        with np.errstate(all="ignore"):
            found = self._log_inside(rows[inside])
        logs[inside] = np.where(np.isnan(found), -math.inf, found)
        return logs.reshape(points.shape[:-1])[()]

    def pdf(self, x: ArrayLike) -> Any:
        """The density at points of shape (..., dimension)."""
        return np.exp(self.logpdf(x))

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> Floats:
        """Independent draws, of shape (*size, dimension). `random_state` is as in SciPy."""
        shape, generator = read_draws(size, random_state)
        with np.errstate(all="ignore"):
            draws = self._outward(list(self._sampler.draw(math.prod(shape), generator)))
        lower, upper = np.array(list(self.support().values())).T
        return np.stack(draws, axis=-1).clip(lower, upper).reshape(*shape, self.dimension)

    def expect(self, func: Any) -> float:
        """The mean of a formula, or of a function that takes an array for each variable.

        A formula may have kinks and jumps, as in "x < y". A function must be smooth.
        """
        if callable(func) and not hasattr(func, "free_symbols"):
            return self._mean_of(lambda x: _applied(func, x), range(self.dimension))[0]
        formulas, symbols = (as_formula(func, self.names),), tuple(map(symbol, self.names))
        used = [i for i, s in enumerate(symbols) if formulas[0].has(s)]
        kinks = self._kinks(formulas) if any(switches(formulas[0])) else None
        return self._mean_of(lambda x: float_rows(formulas, symbols, list(x)), used, kinks)[0]

    def mean(self) -> Floats:
        return self._moments[0].copy()

    def cov(self) -> Floats:
        return self._moments[1].copy()

    def entropy(self) -> float:
        """The differential entropy -∫ f·log f, in nats."""
        exponent = self.solution.exponent
        problem = self.problem
        if problem.targets.noise is not None:
            problem = problem.settled(self.solution.multipliers())
        means = aims(problem, exponent.basis)[0][:, 0]
        return exponent.coefficients[0] + exponent.coefficients[1:] @ means

    def marginal(self, name: str | int) -> Continuous:
        """The distribution of one variable, given by name or by position."""
        from symme.distributions.marginal import marginal_of

        return marginal_of(self.problem, self.solution, self._axis(name))

    def surface(self) -> tuple[Floats, Floats, Floats, Floats]:
        """For drawing the first two variables: x, y, their density, and the mass near each point.

        These are tables over a lattice that follows the mass, and that need not be rectangular.
        """
        from symme.distributions.marginal import surface_of

        return surface_of(self.solution)

    @functools.cached_property
    def multipliers(self) -> Floats:
        """λ0 … λk, for the constraints as written and a mass of 1."""
        values = to_floats(self.solution.multipliers())
        values.flags.writeable = False
        return values

    @functools.cached_property
    def expr(self) -> sympy.Expr:
        """The density on its support, in a plain `Symbol` for each name.

        Where the constraints as written would cancel, their multipliers carry more digits.
        """
        weights = self.solution.multipliers()
        digits = 17 + int(math.log10(min(max(self._term_size() / 100, 1), 1e300)))
        pairs = zip(weights, (1, *self.problem.stated_formulas), strict=True)
        exponent = sympy.Add(*(sympy.Float(rational(-w), digits) * g for w, g in pairs if w))
        exponent = exponent.xreplace({symbol(name): sympy.Symbol(name) for name in self.names})
        # Evaluating would move exp(-λ0) out in front, where it can overflow.
        return sympy.exp(exponent, evaluate=False)

    @functools.cached_property
    def report(self) -> Report:
        """The iterations, residuals, estimated error and sensitivity to rounding of the input."""
        return account(self.solution)

    def means(self) -> Floats:
        """The mean of each constraint as written, measured by quadrature."""
        return self.solution.means()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, name) for name in self.__dataclass_fields__)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self._box}: {statements(self.problem)}>"

    @property
    def _box(self) -> "Box":
        return box_of(self.problem)

    def _axis(self, name: Any) -> int:
        name = getattr(name, "name", name)
        if isinstance(name, str) and name in self.names:
            return self.names.index(name)
        if isinstance(name, int | np.integer) and 0 <= name < self.dimension:
            return int(name)
        raise InputError(f"There is no variable {name!r:.60}; there are {', '.join(self.names)}.")

    def _log_inside(self, rows: Floats) -> Floats:
        return -self.solution.exponent.of(rows)

    def _outward(self, x: list[Floats]) -> list[Floats]:
        """The user's variables, from those of the problem."""
        return x

    def _kinks(self, formulas: Expressions) -> Kinks:
        """Those of the density and of formulas in the user's variables, in the problem's."""
        return find_kinks(self.solution.exponent.basis.expansion, formulas, self._box)

    def _for_means(self, grid: TensorGrid, used: Sequence[int]) -> TensorGrid:
        """The grid for the mean of a function of these variables."""
        return grid

    def _mean_of(
        self,
        function: Callable[[Floats], Floats],
        used: Sequence[int],
        kinks: Kinks | None = None,
    ) -> Floats:
        def table(points: list[Coordinate]) -> Floats:
            return function(as_table(self._outward([at.x for at in points])))

        exponent = self.solution.exponent
        grid = grid_for(exponent, self.solution.grid, table, kinks)
        return expectation(exponent, self._for_means(grid, used), table, 8)

    @functools.cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.solution.exponent, self.solution.grid)

    @functools.cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        exponent, grid = self.solution.exponent, self.solution.grid
        frame = grid.frame
        with np.errstate(all="ignore"):
            if exponent.basis.expansion.polynomial:
                mean, covariance = moments(exponent, grid.checking())
            else:
                # A formula can make tails so heavy that the solver's window misses a variance.
                mean, covariance = moments(exponent, grid, whole_mean)
        root = frame.unshear * frame.scale
        return frame.centre + root @ mean, root @ covariance @ root.T

    def _term_size(self) -> float:
        """Σ |λr|·E|gr|, to which the rounding of the exponent as written is proportional."""
        formulas, symbols = (
            (sympy.S.One, *self.problem.stated_formulas),
            tuple(map(symbol, self.names)),
        )

        def table(points: list[Coordinate]) -> Floats:
            rows = float_rows(formulas, symbols, list(as_table([at.x for at in points])))
            return (abs(self.multipliers) @ np.nan_to_num(abs(rows), posinf=0.0))[None]

        with np.errstate(all="ignore"):
            return sums(self.solution.exponent, self.solution.grid, table, len(formulas))[0][0]

    @classmethod
    def _record(cls) -> Field:
        from symme.distributions.joint_records import JOINT

        return JOINT

    def _drawings(self) -> Drawings:
        from symme.plotting import contours

        return {"pdf": functools.partial(contours.draw_contours, self)}


def _applied(function: Callable[..., Any], x: Floats) -> Floats:
    try:
        return np.broadcast_to(read_floats(function(*x)), x.shape[1:])[None]
    except (TypeError, ValueError) as error:
        raise InputError(
            f"func must take {len(x)} arrays, one for each variable, and return a real number for"
            f" each point: {error}"
        ) from error
