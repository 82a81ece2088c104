"""The log densities of SciPy's common families, written once for NumPy and for SymPy.

SciPy often takes log(pdf), which underflows, and gives only float precision. Each entry here is a
function of an `Arithmetic` m, of z = (x - loc) / scale, and of the family's shapes in SciPy's
order. It holds on the family's support.
"""

import abc
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from symme._core.numbers import Floats

if TYPE_CHECKING:
    import sympy

_LARGE_SHAPE = 100
"""From this shape on, terms cancel, so a log density is taken about its mode."""
_SERIES_RANGE, _ODD_POWERS = 0.25, range(19, 1, -2)
"""Within this range, these terms give the logarithm to rounding."""
_LARGEST_SQUARED = 1e150
"""The square of a larger float may overflow."""


class Arithmetic(abc.ABC):
    """The functions that the formulas call. In floats, each avoids overflow and cancellation."""

    pi: Any
    half: Any
    exp: Callable[[Any], Any]
    expm1: Callable[[Any], Any]
    log: Callable[[Any], Any]
    log1p: Callable[[Any], Any]
    sqrt: Callable[[Any], Any]
    asinh: Callable[[Any], Any]
    lgamma: Callable[[Any], Any]
    minimum: Callable[[Any, Any], Any]
    xlogy: Callable[[Any, Any], Any]
    """x·log(y), and 0 where x is 0."""
    xlog1py: Callable[[Any, Any], Any]
    """x·log(1 + y), and 0 where x is 0."""
    lbeta: Callable[[Any, Any], Any]
    softplus: Callable[[Any], Any]
    """log(1 + exp(x))"""
    log1p_square: Callable[[Any], Any]
    """log(1 + x**2)"""
    log_ndtr: Callable[[Any], Any]
    """The logarithm of the standard normal cdf."""

    @abc.abstractmethod
    def past(self, point: Any) -> Any:
        """z - point, to relative accuracy."""

    def normal(self, z: Any) -> Any:
        return -(z**2) / 2 - self.log(2 * self.pi) / 2

    def gamma(self, z: Any, a: Any) -> Any:
        return self.xlogy(a - 1, z) - z - self.lgamma(a)

    def weibull(self, z: Any, c: Any) -> Any:
        return self.log(c) + self.xlogy(c - 1, z) - z**c

    def chi(self, z: Any, n: Any) -> Any:
        return self.xlogy(n - 1, z) - z**2 / 2 - (n / 2 - 1) * self.log(2) - self.lgamma(n / 2)

    def beta(self, z: Any, a: Any, b: Any) -> Any:
        return self.xlogy(a - 1, z) + self.xlogy(b - 1, -self.past(1)) - self.lbeta(a, b)

    def beta_prime(self, z: Any, a: Any, b: Any) -> Any:
        return self.xlogy(a - 1, z) - (a + b) * self.log1p(z) - self.lbeta(a, b)

    def burr12(self, z: Any, c: Any, d: Any) -> Any:
        return self.log(c * d) + self.xlogy(c - 1, z) - (d + 1) * self.softplus(c * self.log(z))

    def logistic(self, z: Any) -> Any:
        return -self.softplus(z) - self.softplus(-z)

    def student(self, z: Any, n: Any) -> Any:
        total = self.log(n) / 2 + self.lbeta(n / 2, self.half)
        return -(n + 1) / 2 * self.log1p_square(z / self.sqrt(n)) - total

    def inverse_gaussian(self, z: Any, mean: Any) -> Any:
        return self.normal((z / mean - 1) / self.sqrt(z)) - 3 * self.log(z) / 2

    def truncated_normal(self, z: Any, a: Any, b: Any) -> Any:
        # The mass is taken in the lower tail, where the cdf keeps its digits.
        low, high = map(self.log_ndtr, (-b, -a) if a > 0 else (a, b))
        return self.normal(z) - high - self.log(-self.expm1(low - high))

    def triangle(self, z: Any, peak: Any) -> Any:
        if peak in (0, 1):
            return self.log(2 * z if peak else -2 * self.past(1))
        return self.log(2 * self.minimum(z / peak, -self.past(1) / (1 - peak)))

    def choose(self, n: Any, k: Any) -> Any:
        return self.lgamma(n + 1) - self.lgamma(k + 1) - self.lgamma(n - k + 1)

    def binomial(self, z: Any, n: Any, p: Any) -> Any:
        return self.choose(n, z) + self.xlogy(z, p) + self.xlog1py(n - z, -p)


class Family(NamedTuple):
    log_density: Callable[..., Any]
    kink: Callable[..., float] | None = None
    """From the shapes, a z inside the support at which the density has a corner."""
    cusp: bool = False
    """Whether the density or its slope may be unbounded at z = 0, inside the support."""


def _centre(*_: float) -> float:
    return 0.0


_SMOOTH: dict[str, Callable[..., Any]] = {
    "uniform": lambda m, z: 0 * z,
    "norm": Arithmetic.normal,
    "halfnorm": lambda m, z: m.normal(z) + m.log(2),
    "truncnorm": Arithmetic.truncated_normal,
    "skewnorm": lambda m, z, a: m.log(2) + m.normal(z) + m.log_ndtr(a * z),
    "exponnorm": lambda m, z, k: (1 / (2 * k) - z) / k + m.log_ndtr(z - 1 / k) - m.log(k),
    "lognorm": lambda m, z, s: m.normal(m.log(z) / s) - m.log(z) - m.log(s),
    "gibrat": lambda m, z: m.normal(m.log(z)) - m.log(z),
    "johnsonsu": lambda m, z, a, b: m.normal(a + b * m.asinh(z)) + m.log(b) - m.log1p_square(z) / 2,
    "expon": lambda m, z: -z,
    "truncexpon": lambda m, z, b: -z - m.log(-m.expm1(-b)),
    "gamma": lambda m, z, a: m.gamma(z, a),
    "erlang": lambda m, z, a: m.gamma(z, a),
    "chi2": lambda m, z, n: m.gamma(z / 2, n / 2) - m.log(2),
    "invgamma": lambda m, z, a: -(a + 1) * m.log(z) - 1 / z - m.lgamma(a),
    "loggamma": lambda m, z, c: c * z - m.exp(z) - m.lgamma(c),
    "gengamma": lambda m, z, a, c: m.log(abs(c)) + m.xlogy(c * a - 1, z) - z**c - m.lgamma(a),
    "chi": Arithmetic.chi,
    "rayleigh": lambda m, z: m.log(z) - z**2 / 2,
    "maxwell": lambda m, z: m.normal(z) + m.log(2) + 2 * m.log(z),
    "nakagami": lambda m, z, n: m.chi(z * m.sqrt(2 * n), 2 * n) + m.log(2 * n) / 2,
    "weibull_min": Arithmetic.weibull,
    "weibull_max": lambda m, z, c: m.weibull(-z, c),
    "invweibull": lambda m, z, c: m.log(c) - (c + 1) * m.log(z) - z**-c,
    "gumbel_r": lambda m, z: -z - m.exp(-z),
    "gumbel_l": lambda m, z: z - m.exp(z),
    "gompertz": lambda m, z, c: m.log(c) + z - c * m.expm1(z),
    "moyal": lambda m, z: -(z + m.exp(-z) + m.log(2 * m.pi)) / 2,
    "invgauss": Arithmetic.inverse_gaussian,
    "wald": lambda m, z: m.inverse_gaussian(z, 1),
    "levy": lambda m, z: -(3 * m.log(z) + 1 / z + m.log(2 * m.pi)) / 2,
    "logistic": Arithmetic.logistic,
    "halflogistic": lambda m, z: m.logistic(z) + m.log(2),
    "genlogistic": lambda m, z, c: m.log(c) - m.softplus(z) - c * m.softplus(-z),
    "hypsecant": lambda m, z: m.logistic(2 * z) / 2 + m.log(2 / m.pi),
    "cauchy": lambda m, z: -m.log1p_square(z) - m.log(m.pi),
    "halfcauchy": lambda m, z: -m.log1p_square(z) + m.log(2 / m.pi),
    "t": Arithmetic.student,
    "pareto": lambda m, z, b: m.log(b) - (b + 1) * m.log(z),
    "lomax": lambda m, z, c: m.log(c) - (c + 1) * m.log1p(z),
    "burr12": Arithmetic.burr12,
    "fisk": lambda m, z, c: m.burr12(z, c, 1),
    "betaprime": Arithmetic.beta_prime,
    "f": lambda m, z, a, b: m.beta_prime(z * a / b, a / 2, b / 2) + m.log(a / b),
    "beta": lambda m, z, a, b: m.beta(z, a, b),
    "arcsine": lambda m, z: -(m.log(z) + m.log(-m.past(1))) / 2 - m.log(m.pi),
    "semicircular": lambda m, z: (m.log(m.past(-1)) + m.log(-m.past(1))) / 2 + m.log(2 / m.pi),
    "powerlaw": lambda m, z, a: m.log(a) + m.xlogy(a - 1, z),
    "loguniform": lambda m, z, a, b: -m.log(z) - m.log(m.log(b / a)),
    "reciprocal": lambda m, z, a, b: -m.log(z) - m.log(m.log(b / a)),
    # Discrete families.
    "randint": lambda m, z, low, high: 0 * z - m.log(high - low),
    "bernoulli": lambda m, z, p: m.xlogy(z, p) + m.xlog1py(1 - z, -p),
    "binom": Arithmetic.binomial,
    "betabinom": lambda m, z, n, a, b: m.choose(n, z) + m.lbeta(z + a, n - z + b) - m.lbeta(a, b),
    "hypergeom": lambda m, z, total, good, drawn: (
        m.choose(good, z) + m.choose(total - good, drawn - z) - m.choose(total, drawn)
    ),
    "poisson": lambda m, z, mean: m.xlogy(z, mean) - mean - m.lgamma(z + 1),
    "geom": lambda m, z, p: m.xlog1py(z - 1, -p) + m.log(p),
    "nbinom": lambda m, z, n, p: m.choose(z + n - 1, z) + n * m.log(p) + m.xlog1py(z, -p),
    "planck": lambda m, z, rate: m.log(-m.expm1(-rate)) - rate * z,
    "boltzmann": lambda m, z, rate, n: m.log(m.expm1(-rate) / m.expm1(-rate * n)) - rate * z,
    "dlaplace": lambda m, z, a: m.log(-m.expm1(-a)) - m.softplus(-a) - a * abs(z),
    "logser": lambda m, z, p: z * m.log(p) - m.log(z) - m.log(-m.log1p(-p)),
    "yulesimon": lambda m, z, a: m.log(a) + m.lbeta(z, a + 1),
}

FAMILIES = {name: Family(formula) for name, formula in _SMOOTH.items()} | {
    "laplace": Family(lambda m, z: -abs(z) - m.log(2), kink=_centre),
    "laplace_asymmetric": Family(
        lambda m, z, k: m.minimum(z / k, -z * k) - m.log(k + 1 / k), kink=_centre
    ),
    "loglaplace": Family(
        lambda m, z, c: m.log(c / 2) - m.log(z) - c * abs(m.log(z)), kink=lambda c: 1.0
    ),
    "gennorm": Family(lambda m, z, b: m.log(b / 2) - m.lgamma(1 / b) - abs(z) ** b, cusp=True),
    "dgamma": Family(lambda m, z, a: m.gamma(abs(z), a) - m.log(2), cusp=True),
    "dweibull": Family(lambda m, z, c: m.weibull(abs(z), c) - m.log(2), cusp=True),
    "triang": Family(Arithmetic.triangle, kink=lambda peak: peak),
}
"""By the name of the family in `scipy.stats`."""


class InFloats(Arithmetic):
    """`distance` gives x less a point, where x may lie between floats."""

    def __init__(self, distance: Callable[[float], Floats], loc: float, scale: float) -> None:
        from scipy import special

        self.distance, self.loc, self.scale = distance, loc, scale
        self.z, self.pi, self.half = self.past(0), np.pi, 0.5
        self.exp, self.expm1, self.log, self.log1p = np.exp, np.expm1, np.log, np.log1p
        self.sqrt, self.asinh, self.minimum = np.sqrt, np.arcsinh, np.minimum
        self.lgamma, self.lbeta, self.log_ndtr = special.gammaln, special.betaln, special.log_ndtr
        self.xlogy, self.xlog1py = special.xlogy, special.xlog1py
        self.softplus = lambda x: np.logaddexp(0, x)
        self.log1p_square = lambda x: np.where(
            abs(x) < _LARGEST_SQUARED, np.log1p(x * x), 2 * np.log(abs(x))
        )

    def past(self, point: Any) -> Floats:
        return self.distance(point * self.scale + self.loc) / self.scale

    def gamma(self, z: Any, a: Any) -> Any:
        if a < _LARGE_SHAPE:
            return super().gamma(z, a)
        mode = a - 1
        beyond = self.past(mode) if z is self.z else z - mode
        return super().gamma(mode, a) + mode * _log_less_line(z / mode, beyond / mode)

    def beta(self, z: Any, a: Any, b: Any) -> Any:
        if min(a, b) < _LARGE_SHAPE:
            return super().beta(z, a, b)
        mode, rest = (a - 1) / (a + b - 2), (b - 1) / (a + b - 2)
        peak = (a - 1) * np.log(mode) + (b - 1) * np.log(rest) - self.lbeta(a, b)
        left = (a - 1) * _log_less_line(z / mode, self.past(mode) / mode)
        return left + (b - 1) * _log_less_line(-self.past(1) / rest, -self.past(mode) / rest) + peak


def _log_less_line(ratio: Floats, excess: Floats) -> Floats:
    """log(ratio) - excess, where excess = ratio - 1. Near 1 it is taken by the series of artanh."""
    u = excess / (2 + excess)
    series = 2 * sum(u**n / n for n in _ODD_POWERS) - excess * u
    return np.where(abs(excess) < _SERIES_RANGE, series, np.log(ratio) - excess)


class InSympy(Arithmetic):
    def __init__(self, z: "sympy.Expr") -> None:
        import sympy

        self.z = z
        self.pi, self.half = sympy.pi, sympy.S.Half
        self.exp, self.log, self.sqrt = sympy.exp, sympy.log, sympy.sqrt
        self.asinh, self.minimum = sympy.asinh, sympy.Min
        self.expm1 = lambda x: sympy.exp(x) - 1
        self.log1p = lambda x: sympy.log(1 + x)
        # Evaluating would multiply out the factorial of a large shape.
        self.lgamma = lambda x: sympy.loggamma(x, evaluate=x in (1, 2))
        self.lbeta = lambda a, b: self.lgamma(a) + self.lgamma(b) - self.lgamma(a + b)
        self.xlogy = lambda x, y: x * sympy.log(y)
        self.xlog1py = lambda x, y: x * sympy.log(1 + y)
        self.softplus = lambda x: sympy.log(1 + sympy.exp(x))
        self.log1p_square = lambda x: sympy.log(1 + x**2)
        self.log_ndtr = lambda x: sympy.log(sympy.erfc(-x / sympy.sqrt(2), evaluate=False) / 2)

    def past(self, point: Any) -> "sympy.Expr":
        return self.z - point
