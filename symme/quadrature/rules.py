"""Quadrature rules on (0, 1)."""

import functools
from typing import Any, NamedTuple

import numpy as np

from symme._core.numbers import Floats, long_floats

_END_GAP = 1e-14
"""How far Lobatto's outer nodes stay from the ends, where a function may be singular."""


class Rule(NamedTuple):
    """Nodes in (0, 1), and weights that sum to 1."""

    nodes: Floats
    weights: Floats


@functools.cache
def gauss(count: int) -> Rule:
    """The Gauss–Legendre rule, by Newton's method. NumPy's weights lose digits at 100 nodes."""
    x = -np.cos(np.pi * (np.arange((count + 1) // 2) + 0.75) / (count + 0.5))
    for _ in range(3):
        _, value, slope = legendre_pair(count, x)
        x = x - value / slope
    with long_floats() as widen:
        x = widen(x)
        _, value, slope = legendre_pair(count, x)
        # At a root (1 - x²)·P'' = 2x·P', which carries the slope over the last step.
        x, slope = x - value / slope, slope - 2 * x * value / ((1 - x) * (1 + x))
        x, slope = (np.append(half, -half[: count // 2][::-1]) for half in (x, slope))
        weights = 1 / ((1 - x) * (1 + x) * slope**2)
        return Rule(((1 + x) / 2).astype(np.float64), (weights / weights.sum()).astype(np.float64))


def lobatto(count: int) -> Rule:
    """The Gauss–Lobatto rule. It all but touches both ends, so no jump hides outside its nodes."""
    legendre = np.polynomial.legendre.Legendre.basis(count - 1)
    inner = legendre.deriv().roots().real
    inner -= legendre.deriv()(inner) / legendre.deriv(2)(inner)
    x = np.concatenate([[-1], inner, [1]])
    weights = 1 / legendre(x) ** 2
    return Rule(np.clip((1 + x) / 2, _END_GAP, 1 - _END_GAP), weights / weights.sum())


def legendre_pair(count: int, x: Any) -> tuple[Any, Any, Any]:
    """P_{n-1}, P_n and the derivative of P_n, in the arithmetic of x."""
    older, newer = x * 0 + 1, x
    for degree in range(1, count):
        older, newer = newer, ((2 * degree + 1) * x * newer - degree * older) / (degree + 1)
    return older, newer, count * (older - x * newer) / ((1 - x) * (1 + x))
