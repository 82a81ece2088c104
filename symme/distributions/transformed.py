"""A density on an unbounded support, as one on a box in u = tanh((x - centre) / scale).

Whatever its exponent on the box, it is positive everywhere and has exponential tails, or
heavier ones for a column with far outliers.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy
from gmpy2 import mpq

from symme._core.numbers import Floats, rational
from symme.distributions.continuous import Continuous
from symme.distributions.joint import JointDensity
from symme.distributions.marginal import Marginal, marginal_of
from symme.problem.breakpoints import Break
from symme.problem.domains import read_box
from symme.problem.evaluation import Expressions
from symme.problem.formulas import symbol
from symme.quadrature.mesh import Mesh, Nodes
from symme.quadrature.rules import Rule
from symme.quadrature.tensor import TensorGrid, mesh_between
from symme.solvers.joint.kinks import Kinks, find_kinks

_LAST = 1 - 2.0**-53


@dataclass(frozen=True)
class TanhMap:
    centre: float
    scale: float
    lower: float
    upper: float
    heavy: bool | None = None
    """Whether asinh is taken first, which gives tails like |x|**-3."""

    def inward(self, x: Any) -> Any:
        return np.tanh(self._argument(x))

    def outward(self, u: Floats) -> Floats:
        return self.at(np.arctanh(np.clip(u, -_LAST, _LAST)))

    def at(self, argument: Floats) -> Floats:
        """The x at which tanh has this argument."""
        return self.centre + self.scale * (np.sinh(argument) if self.heavy else argument)

    def log_rate(self, x: Floats) -> Floats:
        """log du/dx"""
        twice = 2 * abs(self._argument(x))
        logs = math.log(4 / self.scale) - twice - 2 * np.log1p(np.exp(-twice))
        return logs - np.log(np.hypot(1, (x - self.centre) / self.scale)) if self.heavy else logs

    def formula(self, x: sympy.Expr) -> sympy.Expr:
        z = (x - self.centre) / self.scale
        return z / sympy.sqrt(1 + z**2) if self.heavy else sympy.tanh(z)

    def rate_formula(self, x: sympy.Expr) -> sympy.Expr:
        z = (x - self.centre) / self.scale
        return (
            (1 + z**2) ** sympy.Rational(-3, 2) if self.heavy else sympy.cosh(z) ** -2
        ) / self.scale

    def inverse_formula(self, u: sympy.Expr) -> sympy.Expr:
        return self.centre + self.scale * (
            u / sympy.sqrt(1 - u**2) if self.heavy else sympy.atanh(u)
        )

    def _argument(self, x: Any) -> Any:
        z = (x - self.centre) / self.scale
        return np.arcsinh(z) if self.heavy else z


@dataclass(frozen=True, eq=False, repr=False)
class WarpedDensity(JointDensity):
    """`problem`, `multipliers` and `report` are in the u; all else is in the user's variables."""

    warps: tuple[TanhMap, ...]

    def support(self) -> dict[str, tuple[float, float]]:
        return {n: (w.lower, w.upper) for n, w in zip(self.names, self.warps, strict=True)}

    def entropy(self) -> float:
        def stretch(axis: int) -> float:
            # The shift keeps the tolerance above rounding.
            warp = self.warps[axis]
            return self._mean_of(lambda x: 1 - warp.log_rate(x[axis, None]), [axis])[0] - 1

        return super().entropy() + sum(map(stretch, range(self.dimension)))

    def marginal(self, name: str | int) -> Continuous:
        axis = self._axis(name)
        return WarpedMarginal(marginal_of(self.problem, self.solution, axis), self.warps[axis])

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
        pairs = zip(self.names, self.warps, strict=True)
        inner = ", ".join(
            ("tanh(asinh({}))" if w.heavy else "tanh({})").format(
                f"({n} {-w.centre:+.4g})/{w.scale:.4g}"
            )
            for n, w in pairs
        )
        return f"<WarpedDensity with moments to order {self.order} of {inner}>"

    @property
    def order(self) -> int:
        return self.solution.exponent.basis.order

    def _log_inside(self, rows: Floats) -> Floats:
        inner = super()._log_inside(
            np.stack(list(map(TanhMap.inward, self.warps, rows.T)), axis=-1)
        )
        return inner + sum(map(TanhMap.log_rate, self.warps, rows.T))

    def _outward(self, x: list[Floats]) -> list[Floats]:
        return list(map(TanhMap.outward, self.warps, x))

    def _kinks(self, formulas: Expressions) -> Kinks:
        expansion, warps = self.solution.exponent.basis.expansion, self.warps
        found = find_kinks(expansion, formulas, read_box(self.support()))
        symbols = map(symbol, self.names)
        outward = {u: w.inverse_formula(u) for u, w in zip(symbols, warps, strict=True)}

        def inward(each: Break, warp: TanhMap) -> Break:
            point = mpq(warp.inward(float(each.point)))
            return Break(point, None if each.origin is None else rational(point))

        return Kinks(
            [tuple(inward(b, w) for b in own) for own, w in zip(found.breaks, warps, strict=True)],
            [
                tuple(w.formula(cut.xreplace(outward)) for cut in own)
                for own, w in zip(found.cuts, warps, strict=True)
            ],
        )

    def _for_means(self, grid: TensorGrid, used: Sequence[int]) -> TensorGrid:
        for i in used:
            axis = grid.axes[i]
            # The nodes stop 1e-15 short of u = ±1, so a mean that still counts there is refused.
            cut = axis.mesh.cut.copy()
            cut[0], cut[-1] = -1, 1
            mesh, count = replace(axis.mesh, cut=cut), max(2 * axis.count, 40)
            grid = grid.with_axis(i, replace(axis, mesh=mesh, rule=_tanh_sinh, count=count))
        return grid

    @functools.cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        centre, size = np.array([warp.centre for warp in self.warps]), self.dimension

        def powers(pair: list[int], x: Floats) -> Floats:
            z = x[pair] - centre[pair, None]
            return np.vstack([z, z * z, z[0] * z[1]])

        mean, products = np.zeros(size), np.full((size, size), np.nan)
        heavy = [i for i, w in enumerate(self.warps) if w.heavy and math.isinf(w.upper - w.lower)]
        light = [i for i in range(size) if i not in heavy]
        for pair in map(list, itertools.combinations(light, 2)):
            means = self._mean_of(functools.partial(powers, pair), pair)
            mean[pair], products[pair, pair], products[pair, pair[::-1]] = np.split(means, [2, 4])
        for i in heavy + light * (len(light) == 1):
            marginal = self.marginal(i)
            mean[i] = marginal.mean() - centre[i]
            products[i, i] = math.inf if i in heavy else marginal.var() + mean[i] ** 2
        return centre + mean, products - np.outer(mean, mean)


class WarpedMarginal(Continuous):
    """One variable of a `WarpedDensity`, with the methods of a frozen SciPy distribution."""

    _kind = "marginal"

    inner: Marginal
    warp: TanhMap

    def __init__(self, inner: Marginal, warp: TanhMap) -> None:
        self.__dict__.update(inner=inner, warp=warp)

    def support(self) -> tuple[float, float]:
        """The ends of the variable's interval."""
        return self.warp.lower, self.warp.upper

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.inner, self.warp)

    def __repr__(self) -> str:
        name = self.inner.exponent.basis.box.names[self.inner.axis]
        return f"<WarpedMarginal of {name}, from {self.warp.lower:.6g} to {self.warp.upper:.6g}>"

    def _log_inside(self, x: Floats) -> Floats:
        return self.inner._log_inside(self.warp.inward(x)) + self.warp.log_rate(x)

    def _log_at(self, nodes: Nodes) -> Floats:
        return self._log_inside(nodes.x)

    @functools.cached_property
    def _mesh(self) -> Mesh:
        warp, steps = self.warp, np.array([0, 0.5, 1, 2, 4, 8, 20, 60, 380])
        if warp.heavy:
            steps = np.append(0.5, np.arange(0, 60, 1.5))
        knots = np.clip(warp.at(np.append(-steps, steps)), *self.support())
        return mesh_between(sorted(map(mpq, set(knots.tolist()))), (), 0.0)


def _tanh_sinh(count: int) -> Rule:
    """Nodes that crowd at the ends, where x is infinite."""
    t = np.linspace(-3.05, 3.05, count)
    nodes = 1 / (1 + np.exp(-np.pi * np.sinh(t)))
    return Rule(nodes, (t[1] - t[0]) * np.pi * np.cosh(t) * nodes * nodes[::-1])
