"""Problems with known answers: an exponent is drawn first, and its means are integrated."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import mpmath
import numpy as np
import sympy
from numpy.polynomial import Chebyshev, Polynomial, legendre

INF = math.inf
U = Polynomial([0, 1])


@dataclass(frozen=True)
class Known:
    family: str
    constraints: dict[str, str]
    support: tuple[float, float]
    box: tuple[float, float]
    """The support, with each infinite end cut ten standard deviations from the mean."""
    x: np.ndarray
    pdf: np.ndarray
    """The true density at `x`."""


def power_names(order):
    return ["x", *(f"x**{power}" for power in range(2, order + 1))]


def tabulator(formulas) -> Callable[[np.ndarray], np.ndarray]:
    """A function that gives one row of values for each formula."""
    function = sympy.lambdify(sympy.Symbol("x"), sympy.sympify(list(formulas)))
    return lambda x: np.array(function(x))


def generate(random):
    for order in (2, 3, 4, 5, 6) * 2:
        yield _wavy("unit", order, (0, 1), random)
    for order in (8, 10, 12, 14, 16, 20):
        for support in ((0, 1), (-1, 1)):
            yield _wavy("high order", order, support, random)
    for order in (2, 4, 6):
        for support in ((1000, 1010), (0, 1e6), (-3e-6, 5e-6), (299_500, 300_200)):
            yield _wavy("shifted", order, support, random)
    for width in (1e-2, 1e-3, 1e-4, 1e-5):
        for order in (2, 4, 4):
            centre = random.uniform(0.2, 0.8)
            yield _powers("narrow", _hump(order, random), (0, 1), centre, width, (-12, 12))
    for order in (1, 2, 3, 4, 2):
        for end, direction in ((0, 1), (1, -1)):
            width = direction * 10 ** random.uniform(-4, -2)
            yield _powers("edge", _slope(order, random), (0, 1), end, width, (0, 60))
    for modes in (2, 3, 4):
        for barrier in (2, 10, 40):
            wells = Chebyshev.basis(modes) ** 2 * barrier + Chebyshev([0, random.uniform(-1, 1)])
            yield _powers("multimodal", wells, (0, 1), 0.5, 0.4, (-1.25, 1.25))
    for order in (1, 2, 3, 4, 6) * 2:
        width = 10 ** random.uniform(-1, 2)
        yield _powers("half line", _slope(order, random), (0, INF), 0, width, (0, 60))
    for order in (2, 4, 4, 4, 4, 6, 6, 8, 8):
        centre, width = random.uniform(-3, 3), random.uniform(0.5, 3)
        yield _powers("real line", _hump(order, random), (-INF, INF), centre, width, (-12, 12))
    for distance in (15, 30, 100, 300, 1000):
        yield _far_bump(distance * random.uniform(0.9, 1.1))
    for support, ranges in FORMULAS:
        yield _general(support, {name: random.uniform(*pair) for name, pair in ranges.items()})


# A support, and the range of each formula's multiplier.
FORMULAS = [
    ((0, 1), {"log(x)": (-4, -1), "log(1-x)": (-4, -1)}),
    ((0, 1), {"log(x)": (0.2, 0.5), "log(1-x)": (-1, -0.2)}),
    ((0, 1), {"x": (-1, 1), "x**2": (1, 3), "log(x)": (0.1, 0.5)}),
    ((0, 1), {"x**(1/4)": (2, 6), "sqrt(x)": (-3, -1), "x**(5/2)": (1, 3)}),
    ((0, 1), {"1/x": (0.02, 0.2), "x": (2, 5)}),
    ((0, 1), {"Abs(x-1/2)": (5, 15), "x": (-2, 2)}),
    ((0, 1), {"x": (-1, 1), "sin(30*x)": (1, 2)}),
    ((0, 6), {"cos(x)": (-2, 2), "sin(x)": (-2, 2), "cos(2*x)": (-2, 2), "sin(2*x)": (-2, 2)}),
    ((0, 6), {"cos(x)": (100, 250), "sin(x)": (-80, 80)}),
    ((0, INF), {"x": (0.5, 2), "log(x)": (-2, 0.4)}),
    ((0, INF), {"log(x)": (-1, 1), "log(x)**2": (0.7, 2)}),
    ((0, INF), {"x": (0.5, 1), "1/x": (0.5, 1), "log(x)": (-1, 1)}),
    ((0, INF), {"sqrt(x)": (0.7, 2)}),
    ((1, INF), {"log(x)": (1.7, 4)}),
    ((-INF, INF), {"x": (-0.3, 0.3), "Abs(x)": (0.7, 2)}),
    ((-INF, INF), {"log(1+x**2)": (1, 3)}),
    ((-INF, INF), {"x": (-0.3, 0.3), "x**2": (0.02, 0.1), "log(1+x**2)": (1, 2)}),
    ((-INF, INF), {"x**2": (0.03, 0.1), "cos(x)": (1, 2)}),
]


def _wavy(family, order, support, random):
    exponent = Chebyshev(random.normal(0, 1.5, order + 1) / np.sqrt(1 + np.arange(order + 1)))
    lower, upper = support
    return _powers(family, exponent, support, (lower + upper) / 2, (upper - lower) / 2, (-1, 1))


def _hump(order, random):
    """A normal's exponent with small terms added, which rises at least as fast as u²/4."""
    if order == 2:
        return U**2 / 2
    extra = Polynomial(random.uniform(-0.3, 0.3, order // 2)) + (U / 2) ** (order // 2)
    return U**2 / 4 + extra**2


def _slope(order, random):
    return U + sum(random.uniform(0.1, 1) * (U / 2) ** power for power in range(2, order + 1))


def _far_bump(distance):
    """Nearly a normal, with a second well far out that holds a part of the kurtosis."""
    t = U / distance
    exponent = (U * (1 - t)) ** 2 / 2 + 4 * math.log(distance) * t**2 * (3 - 2 * t)
    edges = np.union1d(np.linspace(-12, 20, 33), np.linspace(-20, 12, 33) + distance)
    return _from_rule("far bump", exponent, (-INF, INF), 0, 1, edges)


def _powers(family, exponent, support, centre, width, reach):
    """The density exp(-exponent(u)) for x = centre + width·u, whose mass has u within `reach`."""
    return _from_rule(family, exponent, support, centre, width, np.linspace(*reach, 121))


def _from_rule(family, exponent, support, centre, width, edges):
    u, weights = _rule(edges)
    heights = np.exp(exponent(u).min() - exponent(u))
    masses = weights * heights
    # Powers of shifted data cancel, so they are summed with digits to spare.
    with mpmath.workdps(60):
        x = [centre + width * mpmath.mpf(node) for node in u]
        terms, values = list(map(mpmath.mpf, masses)), []
        total = mpmath.fsum(terms)
        for _ in range(exponent.degree()):
            terms = [term * node for term, node in zip(terms, x, strict=True)]
            values.append(mpmath.nstr(mpmath.fsum(terms) / total, 50))
    constraints = dict(zip(power_names(len(values)), values, strict=True))
    return _known(family, constraints, support, centre + width * u, abs(width) * weights, heights)


def _general(support, multipliers):
    lower, upper = support
    # Panels shrink towards 0, where formulas may be singular, and grow along the tails.
    graded = 2.0 ** np.arange(-120, 121)
    edges = np.r_[-graded, graded, 1 - graded[80:120], np.arange(-40, 40, 1 / 16)]
    x, weights = _rule(np.unique(edges.clip(lower, upper)))
    table = tabulator(multipliers)(x)
    heights = np.exp(-np.array(list(multipliers.values())) @ table)
    means = table @ (weights * heights) / (weights @ heights)
    constraints = dict(zip(multipliers, map(str, means), strict=True))
    return _known("formulas", constraints, support, x, weights, heights)


def _known(family, constraints, support, x, weights, heights):
    pdf = heights / (weights @ heights)
    masses = weights * pdf
    cumulative = np.cumsum(masses)
    # A heavy tail has no standard deviation, so the outermost 0.1% is left out of it.
    bulk = abs(cumulative - 0.5) < 0.4995
    mean = np.average(x[bulk], weights=masses[bulk])
    std = np.sqrt(np.average((x[bulk] - mean) ** 2, weights=masses[bulk]))
    cuts = mean - 10 * std, mean + 10 * std
    box = tuple(end if math.isfinite(end) else cut for end, cut in zip(support, cuts, strict=True))
    probes = np.searchsorted(cumulative, np.linspace(0.02, 0.98, 25))
    return Known(family, constraints, support, box, x[probes], pdf[probes])


def _rule(edges):
    nodes, weights = legendre.leggauss(16)
    halves = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + halves * (nodes + 1)).ravel(), (halves * weights).ravel()
