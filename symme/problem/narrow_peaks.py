"""Smooth peaks and steps in a formula, which may be too narrow for any node to fall on."""

from collections.abc import Iterator

import numpy as np
import sympy
from sympy.functions.elementary.hyperbolic import HyperbolicFunction
from sympy.functions.elementary.trigonometric import TrigonometricFunction

from symme._core.numbers import Floats
from symme.errors import InputError
from symme.problem.evaluation import float_table, sign_changes
from symme.problem.formulas import X, is_whole_power

_TURNING = sympy.exp | sympy.erf | sympy.erfc | sympy.atan | sympy.asinh | HyperbolicFunction
_OFFSETS = 2.0 ** np.arange(-200, 200)


def find_features(formula: sympy.Expr, grid: Floats) -> Iterator[tuple[float, float]]:
    """The centre and width of each, looked for between the points of the grid.

    exp(u) or tanh(u) turns where u is zero or stationary, over the distance in which u moves by 1.
    1/u or log(u) turns where u is stationary, over the distance in which u doubles.
    """
    for part in set(_parts(formula)):
        rough = isinstance(part, sympy.log) or (part.is_Pow and not is_whole_power(part))
        if not (rough or isinstance(part, _TURNING)) or not part.has(X):
            continue
        inner = part.args[0]
        if part.is_Pow and part.exp.has(X):
            inner, rough = part.exp * sympy.log(inner), False
        # What repeats shows itself to the quadrature, and may have no end of centres.
        if inner.has(TrigonometricFunction):
            continue
        for vanishing in (sympy.diff(inner, X), inner)[: 2 - rough]:
            for centre in _crossings(vanishing, grid).tolist():
                near = centre + np.array([[-1.0], [1.0]]) * _OFFSETS
                middle, *sides = float_table((inner,), np.append(centre, near))[0]
                with np.errstate(invalid="ignore"):
                    changed = abs(np.reshape(sides, near.shape) - middle) >= (
                        abs(middle) if rough else 1
                    )
                if changed.any() and (middle or not rough):
                    yield centre, _OFFSETS[changed.any(axis=0).argmax()]


def _parts(expression: sympy.Basic) -> Iterator[sympy.Basic]:
    """All but the insides of comparisons, which matter only where they switch."""
    if not expression.is_Relational:
        yield expression
        for argument in expression.args:
            yield from _parts(argument)


def _crossings(function: sympy.Expr, grid: Floats) -> Floats:
    if not function.has(X):
        return np.empty(0)
    try:
        signs = np.sign(float_table((function,), grid)[0])
    except InputError:  # a derivative that NumPy lacks
        return np.empty(0)
    found = sign_changes(function, grid[signs != 0], signs[signs != 0])
    ends = grid[[0, -1]]
    return np.append(found, ends[float_table((function,), ends)[0] == 0])
