"""Families that defeat sampling and plain floats: hidden peaks, faces, far tails, and boxes."""

import itertools
import math
from collections.abc import Callable
from fractions import Fraction
from math import inf

import numpy as np
from hypothesis import strategies as st
from numpy.typing import NDArray
from scipy import optimize, stats

from symme._core.numbers import Floats
from symme.testing.cases import Case
from symme.testing.panels import Design, Function, Terms, doubling, panel_edges
from symme.testing.strategies import hundredths

_BOUNDED, _HALF, _LINE = (0.0, 1.5), (0.0, inf), (-inf, inf)
# Where the densities of `_background` end, for all that floats can tell.
_EXTENT = {_BOUNDED: _BOUNDED, _HALF: (0.0, 128.0), _LINE: (-24.0, 24.0)}
_PANELS = 32

# Shapes from 0 to 1, of a scaled distance z. Any kink or jump is at z = -1, 0 or 1.
_PEAKS: dict[str, Function] = {
    "exp(-({z})**2)": lambda z: np.exp(-z * z),
    "exp(-abs({z}))": lambda z: np.exp(-abs(z)),
    "1/(1 + ({z})**2)": lambda z: 1 / (1 + z * z),
    "max(0, 1 - abs({z}))": lambda z: np.maximum(0, 1 - abs(z)),
    "(abs({z}) < 1)": lambda z: abs(z) < 1,
    "(0 < {z} < 1)": lambda z: (z > 0) & (z < 1),
    "(tanh({z} + 1) - tanh({z} - 1))/2": lambda z: (np.tanh(z + 1) - np.tanh(z - 1)) / 2,
    "sin(2*exp(-({z})**2))": lambda z: np.sin(2 * np.exp(-z * z)),
}
_STEPS: dict[str, Function] = {
    "(1 + tanh({z}))/2": lambda z: (1 + np.tanh(z)) / 2,
    "min(1, max(0, {z}))": lambda z: np.clip(z, 0, 1),
}
# Distances from c, as functions of c and the offset u that lose nothing to cancellation.
_DISTANCES: dict[str, Function] = {
    "x - {c}": lambda c, u: u,
    "x**3 + x - {c}**3 - {c}": lambda c, u: u * (3 * c * c + 3 * c * u + u * u + 1),
}
# These rise throughout the bounded support only.
_SINES: dict[str, Function] = {
    "sin(x - {c})": lambda c, u: np.sin(u),
    "sin(x) - sin({c})": lambda c, u: 2 * np.cos(c + u / 2) * np.sin(u / 2),
}


def _background(draw: st.DrawFn, support: tuple[float, float], origin: float = 0) -> Terms:
    """Power moments that keep a density on this support integrable, and near 1 in scale."""
    slope = draw(hundredths(0.5, 2) if support == _HALF else hundredths(-1, 1))
    terms: Terms = {"x": (lambda u: origin + u, slope)}
    if support == _LINE or draw(st.booleans()):
        terms["x**2"] = (lambda u: (origin + u) ** 2, draw(hundredths(0.2, 1)))
    return terms


def hidden_peaks(draw: st.DrawFn) -> Design:
    """A peak, window or step of width 0.09 down to 1e-6, in the prior or in a constraint."""
    support = draw(st.sampled_from(list(_EXTENT)))
    reach = 130_000 if support == _BOUNDED else 400_000
    origin = Fraction(draw(st.integers(10_000, reach)), 100_000)
    width = draw(st.integers(1, 9)) / 10 ** draw(st.integers(2, 6))
    distances = _DISTANCES | _SINES if support == _BOUNDED else _DISTANCES
    distance, shape = (draw(st.sampled_from(list(each))) for each in (distances, _PEAKS | _STEPS))
    centre = float(origin)
    text = shape.format(z=f"({distance.format(c=centre)})/{width}")
    lower, upper = (float(Fraction(end) - origin) for end in _EXTENT[support])

    def scaled(u: Floats) -> Floats:
        return distances[distance](centre, u) / width

    def feature(u: Floats) -> Floats:
        return (_PEAKS | _STEPS)[shape](scaled(u)).astype(float)

    def offset_at(z: float) -> float:
        if not scaled(np.array(lower)) < z < scaled(np.array(upper)):
            return 0.0
        return optimize.brentq(lambda u: scaled(u) - z, lower, upper, xtol=math.ulp(width) / 64)

    kinks = [offset_at(-1), offset_at(1)]
    inner = max(map(abs, kinks))
    edges = [panel_edges(lower, upper, _PANELS, [*doubling(inner), *kinks])]
    marks = [-0.6 * abs(kinks[0]) or inner / 2, 0.3 * inner]
    terms = _background(draw, support, centre)
    # The tallest peaks hold about as much mass as all the rest.
    log_height = draw(hundredths(0.1, -math.log(width) if shape in _PEAKS else 3))
    if draw(st.booleans()):
        terms[text] = (feature, draw(st.sampled_from([-log_height, log_height / 4])))
        return Design(
            Case(constraints={}, support=support), terms, edges, origin=origin, marks=marks
        )
    height = math.ceil(math.exp(log_height))
    stated = Case(constraints={}, support=support, prior=f"1 + {height}*({text})")
    return Design(stated, terms, edges, lambda u: np.log1p(height * feature(u)), origin, marks)


def faces(draw: st.DrawFn) -> Design:
    """Values that leave part of an interval, or some of the points, without mass."""
    if draw(st.booleans()):
        support, unit = draw(st.sampled_from(list(_EXTENT))), 1 / 32
        stated = Case(constraints={}, support=support)
    else:
        support, unit = _BOUNDED, 1 / 16
        stated = Case(constraints={}, points=tuple(n * unit for n in range(48)))
    # Both are exact as floats, and on points they fall on a point.
    a, b = unit * draw(st.integers(8, 18)), unit * draw(st.integers(26, 38))

    def below(end: float) -> Function:
        return lambda x: x <= end

    def between(x: Floats) -> NDArray[np.bool_]:
        return (a < x) & (x < b)

    # The constraints, each with where they leave mass.
    kinds: list[tuple[Terms, Function]] = [
        ({f"x <= {b}": (below(b), -inf)}, below(b)),
        ({f"x <= {a}": (below(a), inf)}, lambda x: x > a),
        ({f"x > {b}": (lambda x: x > b, inf)}, below(b)),
        ({f"{a} < x < {b}": (between, -inf)}, between),
        ({f"{a} < x < {b}": (between, inf)}, lambda x: ~between(x)),
        (
            {f"x <= {a}": (below(a), -inf), f"x <= {b}": (below(b), inf)},
            lambda x: (x <= a) | (x > b),
        ),
        ({f"max(x - {b}, 0)": (lambda x: np.maximum(x - b, 0), inf)}, below(b)),
        ({f"max({a} - x, 0)": (lambda x: np.maximum(a - x, 0), inf)}, lambda x: x >= a),
    ]
    face, has_mass = kinds[draw(st.integers(0, len(kinds) - 1))]
    edges = [panel_edges(*_EXTENT[support], 2 * _PANELS, [a, b])]
    terms = _background(draw, support) | face
    return Design(stated, terms, edges, lambda x: np.where(has_mass(x), 0, -inf))


# SciPy's name and shapes, and the logarithm of the standard density but for a constant.
_LIGHT_TAILS: list[tuple[str, tuple[float, ...], Function]] = [
    ("norm", (), lambda t: -t * t / 2),
    ("halfnorm", (), lambda t: -t * t / 2),
    ("rayleigh", (), lambda t: np.log(t) - t * t / 2),
    ("maxwell", (), lambda t: 2 * np.log(t) - t * t / 2),
    ("chi", (5,), lambda t: 4 * np.log(t) - t * t / 2),
    ("nakagami", (2,), lambda t: 3 * np.log(t) - 2 * t * t),
    ("weibull_min", (3,), lambda t: 2 * np.log(t) - t**3),
    ("gennorm", (4,), lambda t: -(t**4)),
]
# The same, for densities whose right tail falls as exp(-t).
_EXPONENTIAL_TAILS: list[tuple[str, tuple[float, ...], Function]] = [
    ("expon", (), lambda t: -t),
    ("gamma", (3,), lambda t: 2 * np.log(t) - t),
    ("laplace", (), lambda t: -abs(t)),
    ("logistic", (), lambda t: -t - 2 * np.logaddexp(0, -t)),
    ("hypsecant", (), lambda t: -np.logaddexp(t, -t)),
    # Left of -700 there is no mass, and exp would overflow.
    ("gumbel_r", (), lambda t: -t - np.exp(np.minimum(-t, 700))),
]
_SPREADS = 60
"""How many standard deviations of a tilted prior are integrated on each side."""


def scipy_tails(draw: st.DrawFn) -> Design:
    """A SciPy prior, tilted to where it is 50 to 3,000 e-folds down. Floats end at 745."""
    entry = draw(st.sampled_from(_LIGHT_TAILS + _EXPONENTIAL_TAILS))
    name, shapes, log_density = entry
    loc, scale = draw(st.sampled_from([0, 3, -100])), 2.0 ** draw(st.integers(-3, 3))
    prior = getattr(stats, name)(*shapes, loc=loc, scale=scale)
    start = (prior.support()[0] - loc) / scale
    depth = 50 * draw(st.integers(1, 60))
    far = round(optimize.brentq(lambda t: log_density(t) + depth, 1, 2 * depth), 1)
    before, at, after = log_density(far + np.array([-0.1, 0, 0.1])).tolist()
    slope, curvature = (after - before) / 0.2, (2 * at - before - after) / 0.01
    narrowing = draw(st.just(Fraction(0)) | hundredths(0.05, 2))
    if entry in _EXPONENTIAL_TAILS and not narrowing:
        # What is left of the tail falls as exp(-t/depth).
        tilt, edges = (
            Fraction(1, depth) - 1,
            panel_edges(max(start, -64), 64 * depth, 32, doubling(1)),
        )
    else:
        tilt, reach = Fraction(f"{slope:.3f}"), _SPREADS / math.sqrt(curvature + 2 * narrowing)
        edges = panel_edges(max(start, far - reach), far + reach, 2 * _SPREADS)
    terms: Terms = {"x": (lambda u: loc + u, tilt / Fraction(scale))}
    if narrowing:
        centre = round(loc + scale * far)
        square = (lambda u: (u + (loc - centre)) ** 2, narrowing / Fraction(scale) ** 2)
        terms[f"(x - {centre})**2"] = square
    stated = Case(constraints={}, support=(float(prior.support()[0]), inf), prior=prior)
    return Design(stated, terms, [scale * edges], lambda u: log_density(u / scale), Fraction(loc))


_COUPLINGS: dict[str, Function] = {
    "x**2*y**2": lambda x, y, *_: (x * y) ** 2,
    "x**4": lambda x, *_: (x * x) ** 2,
    "cos(x - y)": lambda x, y, *_: np.cos(x - y),
    "log(1 + x**2 + y**2)": lambda x, y, *_: np.log1p(x * x + y * y),
}
_AXES = {
    (-1.0, 1.0): panel_edges(-1, 1, 2),
    (0.0, 2.0): panel_edges(0, 2, 2),
    _HALF: np.array([0, 0.5, 1, 2, 3, 5, 8, 13.0]),
    _LINE: np.array([-13, -8, -5, -3, -2, -1, -0.5, 0, 0.5, 1, 2, 3, 5, 8, 13]),
}


def joint(draw: st.DrawFn) -> Design:
    """Two variables on any box, or three on a bounded one: a quadratic, and perhaps a coupling."""
    names = draw(st.sampled_from(["xy", "xy", "xyz"]))
    ranges = [ends for ends in _AXES if len(names) == 2 or math.isfinite(ends[1])]
    support = {name: draw(st.sampled_from(ranges)) for name in names}

    def product(*indices: int) -> Function:
        return lambda *offsets: np.prod([offsets[i] for i in indices], axis=0)

    terms: Terms = {}
    for i, name in enumerate(names):
        terms[name] = (product(i), draw(hundredths(-1, 1)))
        terms[f"{name}**2"] = (product(i, i), draw(hundredths(0.7, 2)))
    # The squares outweigh the products, so the density is integrable.
    for i, j in itertools.combinations(range(len(names)), 2):
        terms[f"{names[i]}*{names[j]}"] = (product(i, j), draw(hundredths(-0.7, 0.7)))
    if coupling := draw(st.sampled_from(["", *_COUPLINGS])):
        terms[coupling] = (_COUPLINGS[coupling], draw(hundredths(0.05, 1)))
    edges = [_AXES[ends] for ends in support.values()]
    return Design(Case(constraints={}, support=support), terms, edges)


DESIGNS: dict[str, tuple[Callable[[st.DrawFn], Design], int]] = {
    "hidden_peaks": (hidden_peaks, 3),
    "faces": (faces, 4),
    "scipy_tails": (scipy_tails, 2),
    "joint": (joint, 4),
}
"""Each family, with the `max_order` that it needs: its constraints or, if joint, its degree."""
