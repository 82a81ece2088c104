"""A problem's functions in mpmath, and a density whose exponent is known to many digits."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from gmpy2 import mpq

from symme._core.numbers import Context, Exact, Objects, context, to_float, to_mp, to_mps
from symme._core.products import dot
from symme.problem.constraints import Functions, Powers, formula_table
from symme.problem.domains import Points
from symme.problem.priors import DistributionPrior
from symme.problem.problem import Problem
from symme.quadrature.mesh import Anchors
from symme.references.quadrature import Leverage, Panel, cover, leverage_of, resolve
from symme.solvers.solution import UnivariateSolution

if TYPE_CHECKING:
    from symme.problem.evaluation import Expressions

Rows: TypeAlias = Callable[[int, Objects, Objects], Objects]
"""From an anchor, offsets and log f there, a row of values for each function."""

GUARD_DIGITS = 12
"""Carried beyond the digits that are needed, to absorb the rounding of long sums."""
SPARE_DIGITS = 4
"""Integrals are taken to this many more digits than the result claims."""
LOG_NEGLIGIBLE = -1e15
"""A mass with a lower logarithm counts as 0. mpmath would be slow to find its exponential."""


@dataclass(frozen=True, eq=False)
class Model:
    """A problem's functions and prior in mpmath. A place is an anchor and an offset from it."""

    problem: Problem
    anchors: Anchors
    mp: Context

    def x(self, anchor: int, offsets: Objects) -> Objects:
        point = self.anchors.points[anchor]
        return offsets + to_mp(point, self.mp) if point else offsets

    def table(self, functions: Functions, anchor: int, offsets: Objects) -> Objects:
        """1 and the functions (rows)."""
        rows = [np.full(len(offsets), self.mp.one, dtype=object)]
        if not isinstance(functions, Powers):
            return np.vstack([*rows, *self._evaluate(functions.formulas, anchor, offsets)])
        x = self.x(anchor, offsets)
        for power in range(functions.order):
            rows.append(rows[-1] * x if power else x)
        return np.array(rows)

    def log_prior(self, anchor: int, offsets: Objects) -> Objects | int:
        """log q. Unless q is a formula, the offsets must be all the points."""
        prior = self.problem.prior
        if prior is None:
            return 0
        if prior.log_formula is not None and prior.distribution is None:
            return self._evaluate((prior.log_formula,), anchor, offsets)[0]
        if not isinstance(prior, DistributionPrior):
            return self.log(to_mps(prior.weights, self.mp))
        allowed = prior.logs(self._domain.values) > -np.inf
        logs = np.full(len(offsets), self.mp.ninf, dtype=object)
        formula = prior.as_formula().log_formula
        logs[allowed] = self._evaluate((formula,), anchor, offsets[allowed])[0]
        return logs

    def tabulate(self, weights: Objects, anchor: int, offsets: Objects) -> tuple[Objects, Objects]:
        """log f for the exponent Σ weights·(1, h), and the functions 1, h."""
        functions = self.table(self.problem.functions, anchor, offsets)
        return self.log_prior(anchor, offsets) - dot(functions.T, weights, self.mp), functions

    def exp(self, logs: Objects) -> Objects:
        mp = self.mp
        floor = mp.mpf(LOG_NEGLIGIBLE)
        return np.array([mp.zero if log < floor else mp.exp(log) for log in logs], dtype=object)

    def log(self, values: Objects) -> Objects:
        return np.frompyfunc(self.mp.log, 1, 1)(values)

    def exact_points(self) -> list[Exact]:
        """The points of a discrete support."""
        return [mpq(self._domain.at(value)) for value in self._domain.values]

    def points(self) -> Objects:
        """The points of a discrete support, which are offsets from its one anchor at 0."""
        return to_mps(self.exact_points(), self.mp)

    @property
    def _domain(self) -> Points:
        assert isinstance(self.problem.domain, Points)
        return self.problem.domain

    def _evaluate(self, formulas: "Expressions", anchor: int, offsets: Objects) -> Objects:
        from symme.problem.evaluation import mp_function

        origin = self.anchors.origins[anchor]
        function = mp_function(formulas, self.mp, origin)
        places = self.x(anchor, offsets) if origin is None else offsets
        return np.array([function(place) for place in places], dtype=object).T


@dataclass(frozen=True, eq=False)
class Polished:
    """A density of one variable, with exact weights that are right to many digits."""

    problem: Problem
    guide: UnivariateSolution
    """The float solution, which shows where the mass is."""
    weights: Objects
    """-log(f/q), as exact weights of 1 and the problem's independent functions."""
    digits: int
    working: int
    """The digits that arithmetic on these weights needs."""
    residual: Exact
    """The greatest relative residual on the checking rule."""

    @property
    def model(self) -> Model:
        return Model(self.problem, self.guide.anchors, context(self.working))

    @property
    def lost(self) -> int:
        """The digits that cancel in the exponent, with two to spare."""
        return (self.working - self.digits - GUARD_DIGITS) // 2 + 2

    @property
    def multipliers(self) -> Objects:
        """λ0 … λk for the constraints as stated, exactly."""
        return self.weights @ self.problem.span.matrix

    @property
    def face(self) -> Problem | None:
        """The smaller problem that the guide solves, if floats took a tiny multiplier for 0."""
        return self.guide.problem if self.guide.problem.size < self.problem.size else None

    def logs(self, anchor: int, offsets: Objects) -> Objects:
        """log f"""
        model = self.model
        return model.tabulate(to_mps(self.weights, model.mp), anchor, offsets)[0]

    def means(self, functions: Functions) -> tuple[Objects, Objects]:
        """E[g] and E|g|, for 1 and each of the functions."""
        model = self.model
        return self.integrate(
            lambda anchor, offsets, _: model.table(functions, anchor, offsets),
            leverage_of(functools.partial(formula_table, functions.formulas)),
        )

    def integrate(
        self, rows: Rows, leverage: Leverage, lower: Exact = -math.inf, upper: Exact = math.inf
    ) -> tuple[Objects, Objects]:
        """The integrals of f times each row, and of their absolute values, between the bounds."""
        model, digits = self.model, self.digits + SPARE_DIGITS

        def integrand(anchor: int, offsets: Objects) -> Objects:
            logs = self.logs(anchor, offsets)
            masses = model.exp(logs)
            return np.where(masses == 0, 0, rows(anchor, offsets, logs)) * masses

        if self.guide.mesh is None:
            values = integrand(0, model.points())
            within = np.array([int(lower <= x <= upper) for x in model.exact_points()], object)
            return dot(values, within, model.mp), dot(abs(values), within, model.mp)
        ends = np.nextafter([to_float(lower), to_float(upper)], [-np.inf, np.inf])
        mesh = self.guide.mesh.clipped(*ends)
        panels = cover(self.guide, mesh, digits, leverage) if len(mesh) else []
        panels = [part for panel in panels if (part := self._clipped(panel, lower, upper))]
        if not panels:
            return np.zeros(1, dtype=object), np.zeros(1, dtype=object)
        sums, sizes = resolve(panels, integrand, model.mp, digits)
        return np.sum(list(sums.values()), axis=0), sizes

    def _clipped(self, panel: Panel, lower: Exact, upper: Exact) -> Panel | None:
        point = self.guide.anchors.points[panel.anchor]
        start, stop = max(panel.start, lower - point), min(panel.stop, upper - point)
        keeps_cut = start == panel.start if panel.cut < 0 else stop == panel.stop
        cut = panel.cut if keeps_cut else 0
        return Panel(panel.anchor, start, stop, cut) if start < stop else None
