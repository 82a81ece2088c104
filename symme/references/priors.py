"""SciPy's common distributions as formulas, since SciPy itself gives only float precision."""

from collections.abc import Callable
from typing import Any

import numpy as np
import sympy

from symme.errors import InputError
from symme.problem.formulas import X
from symme.problem.priors import shape_names

_KERNELS: dict[str, Callable[..., sympy.Expr]] = {
    "uniform": lambda z: sympy.Integer(1),
    "norm": lambda z: sympy.exp(-(z**2) / 2) / sympy.sqrt(2 * sympy.pi),
    "halfnorm": lambda z: sympy.exp(-(z**2) / 2) * sympy.sqrt(2 / sympy.pi),
    "expon": lambda z: sympy.exp(-z),
    "laplace": lambda z: sympy.exp(-abs(z)) / 2,
    "cauchy": lambda z: 1 / (sympy.pi * (1 + z**2)),
    "logistic": lambda z: sympy.cosh(z / 2) ** -2 / 4,
    "gamma": lambda z, a: z ** (a - 1) * sympy.exp(-z) / sympy.gamma(a),
    "chi2": lambda z, n: (z / 2) ** (n / 2 - 1) * sympy.exp(-z / 2) / (2 * sympy.gamma(n / 2)),
    "beta": lambda z, a, b: (
        z ** (a - 1) * (1 - z) ** (b - 1) / sympy.beta(a, b).rewrite(sympy.gamma)
    ),
    "pareto": lambda z, b: b * z ** (-b - 1),
    "weibull_min": lambda z, c: c * z ** (c - 1) * sympy.exp(-(z**c)),
    "lognorm": lambda z, s: (
        sympy.exp(-((sympy.log(z) / s) ** 2) / 2) / (s * z * sympy.sqrt(2 * sympy.pi))
    ),
    "t": lambda z, n: (
        (1 + z**2 / n) ** (-(n + 1) / 2)
        * sympy.gamma((n + 1) / 2)
        / (sympy.sqrt(n * sympy.pi) * sympy.gamma(n / 2))
    ),
    "randint": lambda z, low, high: 1 / (high - low),
    "geom": lambda z, p: (1 - p) ** (z - 1) * p,
    "poisson": lambda z, mean: mean**z * sympy.exp(-mean) / sympy.factorial(z),
    "binom": lambda z, n, p: sympy.binomial(n, z) * p**z * (1 - p) ** (n - z),
    "nbinom": lambda z, n, p: sympy.binomial(z + n - 1, z) * p**n * (1 - p) ** z,
}


def prior_formula(distribution: Any) -> sympy.Expr:
    """The density of a frozen distribution on its support. Each float stands for its decimal."""
    family = getattr(distribution, "dist", None)
    if (name := getattr(family, "name", "")) not in _KERNELS:
        raise InputError(
            "SciPy gives this prior only to float precision. For a reference, write the prior as a"
            " formula or, on points, as weights; or"
            f" use one of scipy.stats's {', '.join(_KERNELS)}."
        )
    assert family is not None
    names = [*shape_names(family), "loc", "scale"]
    given = {"loc": 0, "scale": 1, **dict(zip(names, distribution.args, strict=False))}
    given |= distribution.kwds
    *shapes, location, scale = (sympy.Rational(str(np.float64(given[key]))) for key in names)
    return _KERNELS[name]((X - location) / scale, *shapes) / scale
