"""The density of several variables that `solve` and `fit` return."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy
from gmpy2 import mpq
from numpy.typing import ArrayLike

from symme._core.numbers import Floats, quietly, rational, to_float, to_floats
from symme.distributions.continuous import Continuous
from symme.distributions.marginal import WarpedMarginal, marginal_of, of_its_kind, surface_of
from symme.distributions.methods import Multivariate
from symme.distributions.rejection import Sampler
from symme.distributions.report import Report, account, statements
from symme.distributions.transformed import TanhMap, tanh_sinh
from symme.errors import ConvergenceError, InputError
from symme.problem.arguments import read_draws
from symme.problem.breakpoints import Break
from symme.problem.by_name import columns_by_name
from symme.problem.domains import Box, read_box
from symme.problem.formulas import symbol
from symme.problem.problem import Problem
from symme.problem.quantity import Quantity, QuantityLike, expectation, is_formula
from symme.quadrature.tensor import Coordinate, TensorGrid, as_table
from symme.quadrature.tensor_sums import Integrand, scaled_moments, sums
from symme.results import Drawings, Result
from symme.solvers.joint.divergence import infinite_mean
from symme.solvers.joint.expectation import (
    grid_for,
    mean_in_window,
    mean_on_support,
    too_rough,
)
from symme.solvers.joint.integrands import formula_integrand
from symme.solvers.joint.jacobian import joint_response
from symme.solvers.joint.kinks import Kinks, KinksIn, kinks_in
from symme.solvers.joint.peaks import Window
from symme.solvers.joint.probing import (
    LEAST_DISTANCES,
    PROBES,
    beside_singular_points,
    probed_breaks,
)
from symme.solvers.joint.solution import JointSolution
from symme.storage.fields import Field

_FLOAT_DIGITS, _HARMLESS_SIZE, _MAX_SIZE = 17, 100, 1e300
"""`expr` has the digits of a float, and one more for each decade by which its terms cancel."""

_TABLE_WIDTH = 8
"""About how many numbers a user's function holds for each point."""

_EXTRAPOLATION_AGREEMENT = 1e-8
"""How closely two ways to follow a plain function to its pole must agree, against its size."""

_MIN_TANH_SINH_COUNT = 40
_BLURRED = 1e-14
"""This near to ±1, a float u no longer tells x."""


@dataclass(frozen=True, eq=False, repr=False)
class JointDensity(Result, Multivariate, kind="joint"):
    """The density f = exp(-λ0 - Σ λr·gr) of two to four variables.

    With a prior q, it is q times that. A point is the last axis of an array, with the variables in
    the order of `names`; a frame's columns are matched by name. Discrete variables come first.

    Examples
    --------
    >>> import symme
    >>> d = symme.solve({"x < y": 0.9}, {"x": (0, 1), "y": (0, 1)})
    >>> d.pdf([[0.2, 0.7], [0.7, 0.2]]).round(6)
    array([1.8, 0.2])
    >>> print(f"{d.marginal('y').mean():.4f}")
    0.6333
    """

    solution: JointSolution

    @property
    def problem(self) -> Problem:
        """The problem that was solved."""
        return self.solution.problem

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the variables."""
        return self.problem.box.names

    @property
    def dimension(self) -> int:
        """The number of variables."""
        return len(self.names)

    @property
    def discrete(self) -> tuple[str, ...]:
        """The names of the variables that take only certain points."""
        return tuple(self.names[axis] for axis in self.problem.box.discrete)

    @property
    def mass(self) -> float:
        """The mass stated as "1". The density itself is normalised."""
        return to_float(self.problem.targets.mass)

    def support(self) -> dict[str, tuple[float, float]]:
        """The interval of each variable."""
        return {
            n: side.floats() for n, side in zip(self.names, self.problem.box.sides, strict=True)
        }

    def logpdf(self, x: ArrayLike) -> Any:
        """The logarithm of the density at points of shape (..., dimension)."""
        points = columns_by_name(x, self.names)
        rows = points.reshape(-1, self.dimension)
        lower, upper = np.array(list(self.support().values())).T
        inside = ((lower <= rows) & (rows <= upper) & np.isfinite(rows)).all(axis=1)
        for axis, side in self.problem.box.discrete.items():
            inside &= side.holds(rows[:, axis])
        logs = np.where(np.isnan(rows).any(axis=1), math.nan, -math.inf)
        with np.errstate(all="ignore"):
            found = self._log_inside(rows[inside])
        logs[inside] = np.where(np.isnan(found), -math.inf, found)
        return logs.reshape(points.shape[:-1])[()]

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> Floats:
        """Independent draws, of shape (*size, dimension). `random_state` is as in SciPy."""
        shape, generator = read_draws(size, random_state)
        with np.errstate(all="ignore"):
            draws = self._outward(list(self._sampler.draw(math.prod(shape), generator)))
        lower, upper = np.array(list(self.support().values())).T
        return np.stack(draws, axis=-1).clip(lower, upper).reshape(*shape, self.dimension)

    def expect(self, func: QuantityLike) -> Any:
        """The mean of a formula, or of a function that takes an array for each variable.

        Parameters
        ----------
        func : str, sympy.Expr or callable
            It may be complex. A formula may have any kinks, jumps and peaks. A function's must lie
            along the axes, and are found if they hold 1e-4 of the mass. Parameters that have the
            variables' names get those variables.

        Returns
        -------
        float or complex
            ±inf or NaN if the mean diverges.

        Raises
        ------
        ConvergenceError
            If two quadratures do not agree on the mean.
        """
        with np.errstate(all="ignore"):
            return expectation(func, self._expect, self.names)

    @quietly
    def jacobian(self, func: "str | sympy.Expr | None" = None) -> Floats:
        """Derivatives of a formula's mean, or of `multipliers`, as `Density.jacobian` gives."""
        response, orthonormal = joint_response(self.solution)
        if func is None:
            return response.of_multipliers()
        if not is_formula(func):
            raise InputError("A joint density's jacobian takes a formula, such as 'x*y**2'.")

        def of_mean(part: Quantity) -> Floats:
            formulas, expansion = (part.formula,), self.solution.exponent.basis.expansion
            kinks = functools.partial(kinks_in, expansion, formulas, self._box)
            integrand = formula_integrand(formulas, self.names)
            return response.of_mean(
                self._mean_of(integrand, range(self.dimension), kinks, orthonormal)
            )

        return expectation(func, of_mean, self.names)

    def mean(self) -> Floats:
        """The mean of each variable."""
        return self._moments[0].copy()

    def cov(self) -> Floats:
        """The covariance matrix."""
        return self._moments[1].copy()

    def entropy(self) -> float:
        """The differential entropy -∫ f·log f, in nats."""
        exponent, grid = self.solution.exponent, self.solution.grid
        if self.problem.prior is None:
            return self.solution.relative_entropy()
        return mean_in_window(exponent, grid, lambda points: exponent.at(points).reshape(1, -1))[0]

    def relative_entropy(self) -> float:
        """-∫ f·log(f/q) for the prior q, which is what is maximised."""
        return self.entropy() if self.problem.prior is None else self.solution.relative_entropy()

    def marginal(self, name: str | int) -> Any:
        """The distribution of one variable, with the others integrated out.

        Parameters
        ----------
        name : str or int
            The variable's name, or its position.

        Returns
        -------
        Continuous or Discrete
            It has every method of a distribution of one variable.
        """
        return of_its_kind(marginal_of(self.solution, self._axis(name)))

    def surface(self) -> tuple[Floats, Floats, Floats, Floats]:
        """For drawing the first two variables: x, y, their density, and the mass near each point.

        These are tables over a lattice that follows the mass, and that need not be rectangular.
        """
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
        cancellation = min(max(self._term_size() / _HARMLESS_SIZE, 1), _MAX_SIZE)
        digits = _FLOAT_DIGITS + int(math.log10(cancellation))
        pairs = zip(weights, (1, *self.problem.stated_formulas), strict=True)
        exponent = sympy.Add(*(sympy.Float(rational(-w), digits) * g for w, g in pairs if w))
        if self.problem.prior is not None:
            exponent += self.problem.prior.log_formula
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

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), tuple(getattr(self, name) for name in self.__dataclass_fields__)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self.problem.box}: {statements(self.problem)}>"

    def _axis(self, name: str | int | sympy.Symbol) -> int:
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

    def _for_means(self, grid: TensorGrid, used: Sequence[int]) -> TensorGrid:
        """The grid for the mean of a function of these variables."""
        return grid

    def _inward(self, kinks: KinksIn) -> KinksIn:
        """Kinks in the problem's variables, from those in the user's."""
        return kinks

    def _at_outward(self, points: list[Coordinate]) -> list[Coordinate]:
        """The points in the user's variables."""
        return points

    @property
    def _box(self) -> Box:
        """The support, in the user's variables."""
        return self.problem.box

    def _expect(self, quantity: Quantity) -> float:
        expansion, formula = self.solution.exponent.basis.expansion, quantity.formula
        if formula is not None:
            used = [i for i, name in enumerate(self.names) if formula.has(symbol(name))]
            kinks = functools.partial(kinks_in, expansion, (formula,), self._box)
            return self._mean_of(formula_integrand((formula,), self.names), used, kinks)[0]
        breaks = probed_breaks(quantity.values, self._probes, self._box)
        probed = Kinks(breaks, [()] * self.dimension)
        is_rounded = any(b.origin is not None and b.point for own in breaks for b in own)

        def values(points: list[Coordinate]) -> Floats:
            leasts = LEAST_DISTANCES if is_rounded else LEAST_DISTANCES[:1]
            return as_table([beside_singular_points(quantity.values, points, d) for d in leasts])

        means = self._mean_of(
            values,
            range(self.dimension),
            lambda window: kinks_in(expansion, (), self._box, window).joined(probed),
        )
        if np.ptp(means) > _EXTRAPOLATION_AGREEMENT * abs(quantity.values(*self._probes)).mean():
            raise too_rough()
        return means[0]

    def _mean_of(
        self,
        function: Integrand,
        used: Sequence[int],
        kinks: KinksIn | None = None,
        factors: Integrand | None = None,
    ) -> Floats:
        """The means of functions of these of the user's variables. If one diverges, that alone."""

        def table(points: list[Coordinate]) -> Floats:
            values = function(self._at_outward(points))
            return values if factors is None else values * factors(points)

        exponent, grid = self.solution.exponent, self.solution.grid
        try:
            grid = self._for_means(
                grid_for(exponent, grid, table, kinks and self._inward(kinks)), used
            )
            return mean_in_window(exponent, grid, table, _TABLE_WIDTH)
        except ConvergenceError:
            if (
                kinks is None
                or factors
                or (infinite := infinite_mean(exponent, grid, table)) is None
            ):
                raise
            return np.array([infinite])

    @functools.cached_property
    def _probes(self) -> Floats:
        """Draws (a row for each variable) at which a plain function is searched for features."""
        return self.rvs(PROBES, random_state=0).T.copy()

    @functools.cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.solution.exponent, self.solution.grid)

    @functools.cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        exponent, grid = self.solution.exponent, self.solution.grid
        frame = grid.frame
        with np.errstate(all="ignore"):
            if exponent.basis.expansion.polynomial:
                mean, covariance = scaled_moments(exponent, grid.checking())
            else:
                # A formula can make tails so heavy that the solver's window misses a variance.
                average = functools.partial(mean_on_support, exponent, grid)
                mean, covariance = scaled_moments(exponent, grid, average)
        root = frame.unshear * frame.scale
        return frame.centre + root @ mean, root @ covariance @ root.T

    def _term_size(self) -> float:
        """Σ |λr|·E|gr|, to which the rounding of the exponent as written is proportional."""
        formulas = (sympy.S.One, *self.problem.stated_formulas)
        functions = formula_integrand(formulas, self.names)

        def table(points: list[Coordinate]) -> Floats:
            rows = functions(points)
            return (abs(self.multipliers) @ np.nan_to_num(abs(rows), posinf=0.0))[None]

        with np.errstate(all="ignore"):
            return sums(self.solution.exponent, self.solution.grid, table, len(formulas))[0][0]

    @classmethod
    def _record(cls) -> Field:
        from symme.distributions.joint_records import joint_record

        def build(solution: JointSolution, warps: tuple[TanhMap, ...] | None) -> JointDensity:
            return JointDensity(solution) if warps is None else WarpedDensity(solution, warps)

        return joint_record(build)

    def _drawings(self) -> Drawings:
        from symme.plotting import contours

        return {"pdf": functools.partial(contours.draw_contours, self)}


@dataclass(frozen=True, eq=False, repr=False)
class WarpedDensity(JointDensity):
    """A fit on an unbounded support, made as a density of u = tanh((x - centre) / scale).

    `problem`, `multipliers` and `report` are in the u; all else is in the user's variables.

    Examples
    --------
    >>> import numpy as np
    >>> import symme
    >>> d = symme.fit(np.random.default_rng(0).lognormal(size=(200, 2)))
    >>> bool(d.pdf([30, 30]) > 0)
    True
    """

    warps: tuple[TanhMap, ...]

    def support(self) -> dict[str, tuple[float, float]]:
        return {n: (w.lower, w.upper) for n, w in zip(self.names, self.warps, strict=True)}

    def entropy(self) -> float:
        def stretch(axis: int) -> float:
            # The shift keeps the tolerance above rounding.
            rate = self.warps[axis].log_rate
            return self._mean_of(lambda points: 1 - rate(_flat(points)[axis, None]), [axis])[0] - 1

        return super().entropy() + sum(map(stretch, range(self.dimension)))

    def marginal(self, name: str | int) -> Continuous:
        axis = self._axis(name)
        return WarpedMarginal(marginal_of(self.solution, axis), self.warps[axis])

    def surface(self) -> tuple[Floats, Floats, Floats, Floats]:
        *inner, heights, mass = super().surface()
        x, y = map(TanhMap.outward, self.warps, inner)
        return x, y, heights * np.exp(sum(map(TanhMap.log_rate, self.warps, (x, y)))), mass

    @functools.cached_property
    def expr(self) -> sympy.Expr:
        plain = [sympy.Symbol(name) for name in self.names]
        rates = map(TanhMap.rate_formula, self.warps, plain)
        inner = map(TanhMap.formula, self.warps, plain)
        exponent = super().expr.args[0].xreplace(dict(zip(plain, inner, strict=True)))
        return sympy.Mul(*rates, sympy.exp(exponent, evaluate=False), evaluate=False)

    def __repr__(self) -> str:
        inner = ", ".join(map(TanhMap.spelled, self.warps, self.names))
        return f"<WarpedDensity with moments to order {self.order} of {inner}>"

    @property
    def order(self) -> int:
        """The highest total degree of the moments that are matched."""
        return self.solution.exponent.basis.order

    def _log_inside(self, rows: Floats) -> Floats:
        inner = super()._log_inside(
            np.stack(list(map(TanhMap.inward, self.warps, rows.T)), axis=-1)
        )
        return inner + sum(map(TanhMap.log_rate, self.warps, rows.T))

    def _outward(self, x: list[Floats]) -> list[Floats]:
        return list(map(TanhMap.outward, self.warps, x))

    def _at_outward(self, points: list[Coordinate]) -> list[Coordinate]:
        return list(
            map(Coordinate, (at.v for at in points), self._outward([at.x for at in points]))
        )

    @property
    def _box(self) -> Box:
        return read_box(self.support())

    def _inward(self, kinks: KinksIn) -> KinksIn:
        warps, symbols = self.warps, map(symbol, self.names)
        outward = {u: w.inverse_formula(u) for u, w in zip(symbols, warps, strict=True)}

        def inward(each: Break, warp: TanhMap) -> Break:
            point = mpq(float(warp.inward(float(each.point))))
            return Break(point, None if each.origin is None else rational(point))

        def within(window: Window) -> Kinks:
            found = kinks(tuple(map(tuple, self._outward(list(np.array(window))))))
            return Kinks(
                [
                    tuple(inward(b, w) for b in own)
                    for own, w in zip(found.breaks, warps, strict=True)
                ],
                [
                    tuple(w.formula(cut.xreplace(outward)) for cut in own)
                    for own, w in zip(found.cuts, warps, strict=True)
                ],
            )

        return within

    def _for_means(self, grid: TensorGrid, used: Sequence[int]) -> TensorGrid:
        for i in used:
            axis = grid.axes[i]
            # A mean that still counts beside u = ±1 is refused.
            cut = axis.mesh.cut.copy()
            cut[0], cut[-1] = -1, 1
            mesh, count = replace(axis.mesh, cut=cut), max(2 * axis.count, _MIN_TANH_SINH_COUNT)
            finer = replace(axis, mesh=mesh, rule=tanh_sinh, count=count, blurred=_BLURRED)
            grid = grid.with_axis(i, finer)
        return grid

    @functools.cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        centre, size = np.array([warp.centre for warp in self.warps]), self.dimension

        def powers(pair: list[int], points: list[Coordinate]) -> Floats:
            z = _flat(points)[pair] - centre[pair, None]
            return np.vstack([z, z * z, z[0] * z[1]])

        mean, products = np.zeros(size), np.full((size, size), np.nan)
        heavy = [i for i, w in enumerate(self.warps) if w.heavy and math.isinf(w.upper - w.lower)]
        light = [i for i in range(size) if i not in heavy]
        for pair in map(list, itertools.combinations(light, 2)):
            means = self._mean_of(functools.partial(powers, pair), pair)
            mean[pair], products[pair, pair] = means[:2], means[2:4]
            products[pair, pair[::-1]] = means[4]
        unpaired = heavy + light if len(light) == 1 else heavy
        for i in unpaired:
            marginal = self.marginal(i)
            mean[i] = marginal.mean() - centre[i]
            products[i, i] = math.inf if i in heavy else marginal.var() + mean[i] ** 2
        return centre + mean, products - np.outer(mean, mean)


def _flat(points: list[Coordinate]) -> Floats:
    return as_table([at.x for at in points])
