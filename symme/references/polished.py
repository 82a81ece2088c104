"""A problem's functions at any precision, and a density whose exponent is known to many digits."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import gmpy2
import numpy as np
from gmpy2 import mpfr, mpq
from mpmath import mpf

from symme._core.numbers import ONE, Exact, Objects, context, exact_array, to_float
from symme._core.progress import advance, with_progress
from symme.problem.constraints import Functions, Powers, formula_table
from symme.problem.domains import FiniteDomain
from symme.problem.problem import Problem
from symme.quadrature.mesh import Anchors, Mesh
from symme.references.arithmetic import exp, functions, log, precision, to_mpfrs, to_mpmath
from symme.references.panels import Leverage, Panel, cover, leverage_of
from symme.references.quadrature import has_mass, resolve
from symme.references.quantities import PreciseQuantity
from symme.solvers.solution import UnivariateSolution

if TYPE_CHECKING:
    from symme.problem.evaluation import Expressions

Rows: TypeAlias = Callable[[Panel, Objects, Objects], Objects]
"""From a panel, offsets on it and log f there, a row of values for each function."""

GUARD_DIGITS = 12
"""Carried beyond the digits that are needed, to absorb the rounding of long sums."""
SPARE_DIGITS = 4
"""Integrals are taken to this many more digits than the result claims."""


def beside(anchor: int) -> Panel:
    """The panel whose offsets are those from this anchor."""
    return Panel(anchor, -math.inf, math.inf)


STATES = beside(0)
"""The positions of a finite domain's states are offsets on this panel."""


@dataclass(frozen=True, eq=False)
class Model:
    """A problem's functions and prior in gmpy2's floats, at offsets on a panel."""

    problem: Problem
    anchors: Anchors

    def origin(self, panel: Panel) -> Exact:
        """The point from which the panel's offsets are measured."""
        return self.anchors.points[panel.anchor] + panel.shift

    def x(self, panel: Panel, offsets: Objects) -> Objects:
        point = self.origin(panel)
        return offsets + mpfr(point) if point else offsets

    def table(self, functions: Functions, panel: Panel, offsets: Objects) -> Objects:
        """1 and the functions (rows)."""
        advance()
        rows = [np.full(len(offsets), mpfr(1), dtype=object)]
        if not isinstance(functions, Powers):
            return np.vstack([*rows, *self.evaluate(functions.formulas, panel, offsets)])
        x = self.x(panel, offsets)
        for power in range(functions.order):
            rows.append(rows[-1] * x if power else x)
        return np.array(rows)

    def log_prior(self, panel: Panel, offsets: Objects) -> Objects:
        """log q. On a finite domain, the offsets must be all the states."""
        prior, domain = self.problem.prior, self.problem.domain
        if prior is None:
            return np.full(len(offsets), mpfr(0), dtype=object)
        if prior.weights is not None:
            return log(to_mpfrs(prior.weights))
        if not isinstance(domain, FiniteDomain):
            return self.evaluate((prior.log_formula,), panel, offsets)[0]
        # A distribution's formula holds only on its support.
        allowed = prior.logs(domain.values) > -np.inf
        logs = np.full(len(offsets), -gmpy2.inf(), dtype=object)
        logs[allowed] = self.evaluate((prior.log_formula,), panel, offsets[allowed])[0]
        return logs

    def tabulate(self, weights: Objects, panel: Panel, offsets: Objects) -> tuple[Objects, Objects]:
        """log f for the exponent Σ weights·(1, h), and the functions 1, h."""
        table = self.table(self.problem.functions, panel, offsets)
        return self.log_prior(panel, offsets) - to_mpfrs(weights) @ table, table

    def exact_positions(self) -> Objects:
        """The positions of a finite domain's states. For points, they are the points."""
        domain = self.problem.domain
        assert isinstance(domain, FiniteDomain)
        return np.array([mpq(domain.at(value)) for value in domain.values], dtype=object)

    def positions(self) -> Objects:
        return to_mpfrs(self.exact_positions())

    def evaluate(self, formulas: "Expressions", panel: Panel, offsets: Objects) -> Objects:
        """The formulas (rows), which may be singular only where the problem's own are."""
        origin = self.anchors.origins[panel.anchor]
        function = self.problem.domain.mp_function(formulas, functions(), origin)
        if origin is None:
            offsets = self.x(panel, offsets)
        elif panel.shift:
            offsets = offsets + mpfr(panel.shift)
        values = np.array([function(offset) for offset in offsets], dtype=object)
        return values.reshape(len(offsets), len(formulas)).T


@dataclass(frozen=True, eq=False)
class Polished:
    """A density of one position, with exact weights that are right to many digits."""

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
        return Model(self.problem, self.guide.anchors)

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

    def logs(self, panel: Panel, offsets: Objects) -> Objects:
        """log f, at the present precision."""
        return self.model.tabulate(self.weights, panel, offsets)[0]

    def means(self, functions: Functions) -> tuple[Objects, Objects]:
        """E[g] and E|g| in gmpy2's floats, for 1 and each of the functions."""
        return self.integrate(
            lambda panel, offsets, _: self.model.table(functions, panel, offsets),
            leverage_of(functools.partial(formula_table, functions.formulas)),
        )

    def basis(self, problem: Problem) -> Objects:
        """Exact combinations of a problem's functions, of size about 1 and far from parallel."""
        if not problem.size:
            return np.array([[ONE]], dtype=object)
        linear = self.guide.linearised(problem)
        scales = (linear.basis.table(linear.nodes) ** 2 @ linear.masses) ** -0.5
        return linear.basis.matrix * exact_array(scales / scales[0])[:, None]

    def rows_of(self, quantity: PreciseQuantity) -> Rows:
        """Its real and imaginary parts."""
        model, domain = self.model, self.problem.domain
        if isinstance(domain, FiniteDomain):
            return lambda panel, offsets, _: quantity.on_states(domain, offsets)
        return lambda panel, offsets, _: quantity.beside(model.origin(panel), offsets)

    def mean(
        self,
        rows: Rows,
        leverage: Leverage | None,
        lower: Exact = -math.inf,
        upper: Exact = math.inf,
        edges: Sequence[Exact] = (),
    ) -> list[mpf]:
        """`integrate` in mpmath, whose range is unbounded, for the parts of one function."""
        log_unit = 0.0
        if self.guide.mesh is not None and len(mesh := self._mesh(lower, upper)):
            with np.errstate(all="ignore"):
                log_unit = np.fmax.reduce(self.guide.log_at(mesh.nodes()))
            log_unit = log_unit if -np.inf < log_unit < 0 else 0.0
        totals, _ = self.integrate(rows, leverage, lower, upper, edges, log_unit, pooled=True)
        mp = context(self.working)
        return [to_mpmath(total, mp) * mp.exp(log_unit) for total in totals]

    @with_progress("integrating")
    def integrate(
        self,
        rows: Rows,
        leverage: Leverage | None,
        lower: Exact = -math.inf,
        upper: Exact = math.inf,
        edges: Sequence[Exact] = (),
        log_unit: float = 0.0,
        pooled: bool = False,
    ) -> tuple[Objects, Objects]:
        """The integrals of f times each row, and of their absolute values, between the bounds.

        Panels end at the `edges`, and the results are in units of exp(log_unit). `cover` explains
        `leverage`, and `resolve` explains `pooled`.
        """
        model, digits = self.model, self.digits + SPARE_DIGITS

        def integrand(panel: Panel, offsets: Objects) -> tuple[Objects, Objects]:
            logs = self.logs(panel, offsets)
            held = has_mass(logs - log_unit)
            if panel is STATES:
                held &= (lower <= (exact := model.exact_positions())) & (exact <= upper)
            found = rows(panel, offsets[held], logs[held])
            values = np.full((len(found), len(offsets)), mpfr(0), dtype=object)
            values[:, held] = found
            return logs - log_unit, values

        with precision(self.working):
            if self.guide.mesh is None:
                logs, values = integrand(STATES, model.positions())
                return values @ exp(logs), abs(values) @ exp(logs)
            mesh = self._mesh(lower, upper)
            panels = cover(self.guide, mesh, digits, leverage) if len(mesh) else []
            parts = [part for panel in panels for part in self._parts(panel, lower, upper, edges)]
            if not parts:
                return np.array([mpfr(0)]), np.array([mpfr(0)])
            return resolve(parts, integrand, digits, pooled)[:2]

    def _mesh(self, lower: Exact, upper: Exact) -> Mesh:
        assert self.guide.mesh is not None
        ends = np.nextafter([to_float(lower), to_float(upper)], [-np.inf, np.inf])
        return self.guide.mesh.clipped(*ends)

    def _parts(
        self, panel: Panel, lower: Exact, upper: Exact, edges: Sequence[Exact]
    ) -> list[Panel]:
        """The panel between the bounds, cut at the edges."""
        point = self.model.origin(panel)
        first, last = lower - point, upper - point
        parts = panel.split(sorted({first, last, *(edge - point for edge in edges)}))
        return [part for part in parts if first <= part.start and part.stop <= last]
