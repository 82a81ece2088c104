"""A density whose exponent is known to many digits, and integrals against it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from symme._core.numbers import Exact, Objects, context, to_float, to_mps
from symme._core.products import dot
from symme.problem.domains import Points
from symme.problem.problem import Problem
from symme.references.cover import Leverage, cover
from symme.references.model import Model
from symme.references.quadrature import Panel, resolve
from symme.solvers.solution import UnivariateSolution

GUARD_DIGITS = 12
Rows = Callable[[int, Objects, Objects], Objects]
"""From an anchor, offsets and log f there, a row of values for each function."""


@dataclass(frozen=True, eq=False)
class Polished:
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

    def logs(self, anchor: int, offsets: Objects) -> Objects:
        model = self.model
        return model.density(to_mps(self.weights, model.mp), anchor, offsets)[0]

    def integrate(
        self, rows: Rows, leverage: Leverage, lower: Exact = -math.inf, upper: Exact = math.inf
    ) -> tuple[Objects, Objects]:
        """The integrals of f times each row, and of their absolute values, between the bounds."""
        model, digits = self.model, self.digits + 4

        def integrand(anchor: int, offsets: Objects) -> Objects:
            logs = self.logs(anchor, offsets)
            masses = model.exp(logs)
            return np.where(masses == 0, 0, rows(anchor, offsets, logs)) * masses

        if self.guide.mesh is None:
            points = model.points()
            values = integrand(0, points)
            support = self.problem.domain
            assert isinstance(support, Points)
            exact = [support.at(x) for x in support.values]
            within = np.array([int(lower <= x <= upper) for x in exact], dtype=object)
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
        kept = start == panel.start if panel.cut < 0 else stop == panel.stop
        return Panel(panel.anchor, start, stop, panel.cut * kept) if start < stop else None
