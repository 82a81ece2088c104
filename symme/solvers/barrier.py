"""A guess at which ends of many intervals hold, by a barrier method on one table.

An interval c ± w adds c·λ + w·|λ| to the dual. A logarithmic barrier of weight μ on the mean rounds
that corner. As μ falls, w·λ falls with it where the interval is slack, and stays where it holds.
"""

from dataclasses import dataclass

import numpy as np

from symme._core.ldl import substitute
from symme._core.numbers import Floats
from symme.solvers.newton import Dual, Settings, minimise
from symme.solvers.on_nodes import table_dual

_WEIGHTS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)
_ROUGHLY, _MAX_STEPS = 1.0, 40
"""Each weight is left after a step of the first size times √μ."""

_HELD = 0.5
"""An interval holds if its multiplier keeps this share of itself under the last, lighter weight."""


@dataclass(frozen=True)
class _Rounded:
    dual: Dual
    half_widths: Floats
    weight: float

    def __call__(self, multipliers: Floats, gradient: Floats, hessian: Floats) -> float:
        value, weight, squares = (
            self.dual(multipliers, gradient, hessian),
            self.weight,
            self.half_widths**2,
        )
        root = np.sqrt(squares * multipliers**2 + weight**2)
        gradient += squares * multipliers / (weight + root)
        hessian[np.diag_indices(len(root))] += squares * weight / (root * (weight + root))
        return value + (root - weight * np.log1p(root / weight)).sum()

    def drift(self, multipliers: Floats) -> Floats:
        """The derivative of the gradient by the weight."""
        squares = self.half_widths**2
        root = np.sqrt(squares * multipliers**2 + self.weight**2)
        return -squares * multipliers / (root * (self.weight + root))


def likely_sides(table: Floats, lower: Floats, upper: Floats) -> tuple[int, ...] | None:
    """-1, 0 or 1 for each row of a dual's table, whose mean lies between these ends.

    None if no distribution on the nodes seems to have such means.
    """
    lower, upper = (
        np.maximum(lower, table[1:].min(axis=1)),
        np.minimum(upper, table[1:].max(axis=1)),
    )
    if not (lower <= upper).all():
        return None
    count, centres = len(lower), (lower + upper) / 2
    dual = table_dual(np.vstack([table[0], table[1:] - centres[:, None]]), np.zeros(count), None)
    multipliers, factors = np.zeros(count), np.empty((count, count))
    previous: _Rounded | None = None
    for weight in _WEIGHTS:
        before = multipliers.copy()
        if previous is not None:
            # Follow the tangent of the central path.
            step = previous.drift(multipliers) * (previous.weight - weight)
            substitute(factors, step)
            multipliers += step
        previous = _Rounded(dual, (upper - lower) / 2, weight)
        settings = Settings(_ROUGHLY * weight**0.5, _MAX_STEPS, table[0].min() - count)
        found = minimise(previous, multipliers, np.full(count, np.inf), settings, factors)
        if found.last_step == np.inf:
            return None
    held = (multipliers * before > _HELD * before**2) & (lower < upper)
    return tuple((np.sign(multipliers) * held).astype(int).tolist())
