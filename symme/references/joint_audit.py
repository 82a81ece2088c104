"""Measuring an answer in two variables against its reference.

The reference meets the constraints, so each residual is the integral of g·(p - f). That difference
is small, and a rule in floats finds it to many more digits than it could find ∫ g·p.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import gmpy2
import numpy as np

from symme._core.numbers import Floats, Objects, context, to_floats, to_mp
from symme.errors import InputError
from symme.problem.terms import expand
from symme.quadrature.tensor import TensorGrid, as_table
from symme.references.joint import JointReference
from symme.references.joint_rules import exp, functions_at, real

_Values = Callable[[Floats, Objects], Objects]
"""The answer at points, given the terms of the stated formulas there."""


class Findings(NamedTuple):
    distance: Any
    residuals: list[Any]
    negative_mass: Any
    entropy_gap: Any
    settled: bool


class JointAudit:
    def __init__(self, reference: JointReference) -> None:
        self.reference, self.mp = reference, context(reference.digits + 5)
        self.expansion = expand(reference.problem.stated_formulas, reference.rule.box)
        self.scales: list[Any] = []

    def of_function(self, pdf: Callable[[Any], Any]) -> Findings:
        def values(x: Floats, _: Objects) -> Objects:
            try:
                return real(np.broadcast_to(np.asarray(pdf(x.T), dtype=np.float64), x.shape[1:]))
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"The pdf must take points of shape (n, 2), and return n numbers: {error}"
                ) from error

        return self._audit(values)

    def of_multipliers(self, multipliers: Objects) -> Findings:
        weights = multipliers @ self.expansion.coefficients
        return self._audit(lambda _, table: exp(-real(weights) @ table))

    def _audit(self, values: _Values) -> Findings:
        wide, fine = self.reference.rule.grid, self.reference.density.solution.grid
        pairs = zip(wide.axes, fine.axes, strict=True)
        axes = (
            replace(a, count=max(16, 3 * b.size // (2 * len(a.mesh) * a.pieces))) for a, b in pairs
        )
        grid = TensorGrid(wide.frame, tuple(axes))
        with gmpy2.context(precision=self.reference.bits):
            rough, found = (self._on(each, values) for each in (grid, grid.checking()))
        allowed = (max(found.distance / 10, 0) * scale for scale in self.scales)
        gaps = (abs(a - b) for a, b in zip(rough.residuals, found.residuals, strict=True))
        settled = all(gap <= most for gap, most in zip(gaps, allowed, strict=True))
        return found._replace(distance=max(found.distance, rough.distance), settled=settled)

    def _on(self, grid: TensorGrid, values: _Values) -> Findings:
        points, logs = grid.place(grid.lines, crossed=True)
        *rows, logs = as_table([*(at.x for at in points), logs])
        x, stated = np.array(rows), real(self.expansion.coefficients)
        lower, upper = np.array(list(self.reference.density.support().values())).T[..., None]
        # A node that rounds onto a wall may be a singular point.
        used = (logs > -700) & ((lower < x) & (x < upper)).all(axis=0)
        x, weights = x[:, used], np.exp(logs[used])
        table = functions_at(self.expansion, self.reference.rule.box, *real(x))
        log_f = -real(self.reference.exact_multipliers) @ stated @ table
        known = np.isfinite(to_floats(log_f))
        x, weights, table, log_f = x[:, known], weights[known], table[:, known], log_f[known]
        f, p = exp(log_f), values(x, table)
        mass, height = to_floats(f) * weights, (f * f) @ weights
        self.scales = list(abs(to_floats(stated) @ to_floats(table)) @ mass)
        positive = p > 0
        entropies = (f * log_f) @ weights, (p[positive] * _log(p[positive])) @ weights[positive]
        distances = abs(p - f) / np.maximum(f, height)
        return Findings(
            self._public(distances.max() if all(map(gmpy2.is_finite, p)) else gmpy2.inf()),
            list(map(self._public, stated @ (table @ ((p - f) * weights)))),
            self._public(abs(p[p < 0] @ weights[p < 0])),
            self._public(entropies[1] - entropies[0]),
            True,
        )

    def _public(self, value: Any) -> Any:
        return to_mp(gmpy2.mpq(value) if gmpy2.is_finite(value) else float(value), self.mp)


_log = np.frompyfunc(gmpy2.log, 1, 1)
