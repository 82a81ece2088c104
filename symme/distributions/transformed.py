"""The map u = tanh((x - centre) / scale), which takes an unbounded variable onto an interval.

A density in u, whatever its exponent, is positive for every x and has exponential tails.
"""

import math
from dataclasses import dataclass

import numpy as np
import sympy

from symme._core.numbers import Floats
from symme.quadrature.rules import Rule

_LAST = 1 - 2.0**-53
"""The largest float under 1."""

_TANH_SINH_END = 3.05
"""The rule's last nodes are then some 1e-15 from the ends, which floats can still tell apart."""


@dataclass(frozen=True)
class TanhMap:
    """The map for a variable x whose support runs from `lower` to `upper`."""

    centre: float
    scale: float
    lower: float
    upper: float
    heavy: bool | None = None
    """Whether asinh is taken first, which gives tails like |x|**-3."""

    def inward(self, x: Floats | float) -> Floats:
        """u, from x."""
        return np.tanh(self._argument(x))

    def outward(self, u: Floats) -> Floats:
        """x, from u."""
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
        rate = (1 + z**2) ** sympy.Rational(-3, 2) if self.heavy else sympy.cosh(z) ** -2
        return rate / self.scale

    def inverse_formula(self, u: sympy.Expr) -> sympy.Expr:
        z = u / sympy.sqrt(1 - u**2) if self.heavy else sympy.atanh(u)
        return self.centre + self.scale * z

    def spelled(self, name: str) -> str:
        z = f"({name} {-self.centre:+.4g})/{self.scale:.4g}"
        return f"tanh(asinh({z}))" if self.heavy else f"tanh({z})"

    def _argument(self, x: Floats | float) -> Floats:
        z = (x - self.centre) / self.scale
        return np.arcsinh(z) if self.heavy else np.asarray(z)


def tanh_sinh(count: int) -> Rule:
    """Nodes that crowd at the ends, where x is infinite."""
    t = np.linspace(-_TANH_SINH_END, _TANH_SINH_END, count)
    nodes = 1 / (1 + np.exp(-np.pi * np.sinh(t)))
    return Rule(nodes, (t[1] - t[0]) * np.pi * np.cosh(t) * nodes * nodes[::-1])
