"""SymPy's dual, gradient and Hessian as one function over a table of constraints.

They are derived for two generic constraints, g_1 and g_2. Putting every constraint in the place of
each gives all entries at once, with each integral a matrix product over the quadrature's nodes.
The function is plain arithmetic, so it serves float64 and mpmath alike.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import sympy
from numpy.typing import NDArray

from symme._core.numbers import Context
from symme._core.progress import advance
from symme.symbolic.jaynes import generic

Array: TypeAlias = NDArray[Any]
"""Of float64, or of multiprecision numbers. A dual's value is a scalar of the same kind."""


@functools.cache
def _derivatives() -> Callable[..., list[Array]]:
    """The function that gives the partition function, the gradient and the Hessian."""
    problem = generic(2)
    mass, first, second, ones, value = sympy.symbols("mass first second ones value")
    inner = sympy.Function("inner")

    def on_nodes(integral: sympy.Integral) -> sympy.Expr:
        factor = (integral.function / problem.kernel).xreplace(
            dict(zip(problem.functions, (first, second), strict=True))
        )
        left, right = sympy.powsimp(factor).as_independent(second)
        return inner(mass * left, right if right != 1 else ones)

    entries = [
        entry.replace(lambda part: isinstance(part, sympy.Integral), on_nodes)
        for entry in (problem.partition, problem.gradient[0], problem.hessian[0, 1])
    ]
    entries = [entry.xreplace({problem.values[0]: value}) for entry in entries]
    arguments = [mass, first, second, ones, value, sympy.Symbol("inner")]
    return sympy.lambdify(arguments, entries, [{}], cse=True)


class NoisyDual:
    """A dual plus λᵀΣλ/2, which is what noise of covariance Σ in the targets adds to it."""

    def __init__(self, dual: Callable[[Array, Array, Array], Any], noise: Array) -> None:
        self.dual, self.noise = dual, noise

    def __call__(self, multipliers: Array, gradient: Array, hessian: Array) -> Any:
        value, shift = self.dual(multipliers, gradient, hessian), self.noise @ multipliers
        gradient += shift
        hessian += self.noise
        return value + multipliers @ shift / 2


class LambdifiedDual:
    """The dual on a quadrature rule, in the form that Newton's driver calls.

    `table[0]` holds the logarithms of the rule's weights, and `table[r]` the function g_r.
    `mp` gives `exp` and `log` for a table of objects, as an mpmath context does.
    """

    def __init__(self, table: Array, targets: Array, mp: Context | None = None) -> None:
        self.table, self.targets, self.mp = table, targets, mp
        self.ones = np.ones((1, table.shape[1]), dtype=table.dtype)

    def __call__(self, multipliers: Array, gradient: Array, hessian: Array) -> Any:
        advance()
        functions = self.table[1:]
        exponent = self.table[0] - self.inner(multipliers[None], functions.T)[0]
        peak = exponent.max()
        exp, log = (np.frompyfunc(self.mp.exp, 1, 1), self.mp.log) if self.mp else (np.exp, np.log)
        mass = exp(exponent - peak)[None]
        partition, slopes, hessian[:] = _derivatives()(
            mass, functions, functions, self.ones, self.targets[:, None], self.inner
        )
        gradient[:] = slopes[:, 0]
        return log(partition[0, 0]) + peak + multipliers @ self.targets

    def inner(self, left: Array, right: Array) -> Array:
        return left @ right.T
