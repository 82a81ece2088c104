"""Problems with known solutions: the multipliers are drawn, and the means follow from them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from math import inf
from typing import Any

import numpy as np
from hypothesis import reject
from hypothesis import strategies as st
from numpy.polynomial import chebyshev

from symme._core.numbers import Floats
from symme.errors import InputError
from symme.testing.cases import Case, Known, beyond, moved_moments
from symme.testing.hard import DESIGNS
from symme.testing.panels import known_from
from symme.testing.strategies import hundredths
from symme.testing.truth import Domain, Term, density_at, integrate

# Higher powers make a tail fall so steeply that the fixed rules below need more nodes.
_MAX_HALF_LINE_ORDER = 7
_MAX_REAL_LINE_ORDER = 8

_BOX = Domain((-1, 1), level=8)
_HALF = Domain((0, inf), level=7)
_LINE = Domain((-inf, 0, inf), level=7)
_UNIT = Domain((0, 0.5, 1))
_CUT_HALF = Domain((0, 0.5, inf))
_CUT_LINE = Domain((-inf, 0.5, inf), level=7)


@dataclass(frozen=True)
class _Recipe:
    """The density prior·exp(-Σ multiplier·term) of t, stated for x = shift + scale·t."""

    domain: Domain
    multipliers: dict[Term, Fraction]
    ends: tuple[float, float] | None = None
    """The ends in t, if they cut off a negligible part of the domain."""
    shift: Fraction = Fraction(0)
    scale: Fraction = Fraction(1)
    prior: str | None = None
    prior_exponent: dict[Term, Fraction] = field(default_factory=dict)


@dataclass(frozen=True)
class _Menu:
    """Ranges of multipliers. The required formulas keep the density integrable."""

    domain: Domain
    optional: Mapping[str, tuple[float, float]]
    required: Mapping[str, tuple[float, float]] = field(default_factory=dict)


_ANY, _STEP, _KINK = (-3, 3), "x <= 1/2", "abs(x - 1/2)"
_MENUS = [
    _Menu(
        _UNIT,
        {"log(x)": (-5, 0.8), "log(1 - x)": (-5, 0.8), _STEP: _ANY, "cos(7*x)": _ANY}
        | dict.fromkeys(["x", "x**2", "sqrt(x)", _KINK], (-9, 9)),
    ),
    _Menu(
        _CUT_HALF,
        {"log(x)": (-4, 0.8), "sqrt(x)": (-2, 2), "1/x": (0.05, 3)}
        | dict.fromkeys([_STEP, "log(1 + x)", "exp(-x)"], _ANY),
        {"x": (0.3, 4)},
    ),
    _Menu(_CUT_HALF, {"log(x)": (-2, 2), _STEP: _ANY, "atan(x)": _ANY}, {"log(x)**2": (0.2, 3)}),
    _Menu(
        _CUT_LINE,
        dict.fromkeys(["x", _KINK, "cos(x)", "log(1 + x**2)", _STEP, "atan(x)"], (-2, 2)),
        {"x**2": (0.1, 3)},
    ),
    _Menu(_CUT_LINE, {"x": (-0.5, 0.5), _STEP: _ANY}, {_KINK: (0.7, 5)}),
    _Menu(
        _CUT_LINE,
        {"atan(x)": (-2, 2), _STEP: _ANY, "1/(1 + x**2)": (-2, 2)},
        {"log(1 + x**2)": (0.7, 5)},
    ),
    _Menu(Domain((1, inf)), {"1/x": _ANY, "exp(-x)": _ANY}, {"log(x)": (1.3, 6)}),
]
_SMOOTH = dict.fromkeys(["x", "x**2", _STEP, "cos(7*x)"], _ANY)
_PRIORS: list[tuple[str, dict[Term, float], _Menu]] = [
    ("x**2", {"log(x)": -2}, _Menu(_UNIT, _SMOOTH)),
    ("1/sqrt(x*(1 - x))", {"log(x)": 0.5, "log(1 - x)": 0.5}, _Menu(_UNIT, _SMOOTH)),
    ("exp(-x)", {"x": 1}, _Menu(_CUT_HALF, {"x": (-0.7, 3), "log(x)": (-3, 0.8), _STEP: _ANY})),
    (
        "exp(-x**2/2)",
        {"x**2": 0.5},
        _Menu(_CUT_LINE, {"x": (-2, 2), "x**2": (-0.3, 2), _KINK: (-1, 2), _STEP: _ANY}),
    ),
    (
        "1/(1 + x**2)",
        {"log(1 + x**2)": 1},
        _Menu(_CUT_LINE, {"atan(x)": _ANY, _STEP: _ANY, "log(1 + x**2)": (-0.3, 3)}),
    ),
]


def _powers(domain: Domain, coefficients: list[Fraction]) -> _Recipe:
    return _Recipe(domain, dict(enumerate(coefficients, 1)))


def _series(coefficients: list[Fraction]) -> _Recipe:
    """The exponent Σ c·T(t) on [-1, 1], from T1 up."""
    powers = list(chebyshev.cheb2poly(np.array([Fraction(0), *coefficients], dtype=object)))[1:]
    return _powers(_BOX, powers + [Fraction(0)] * (len(coefficients) - len(powers)))


def _bounded(draw: st.DrawFn, max_order: int) -> _Recipe:
    order, size = draw(st.integers(1, max_order)), draw(st.sampled_from([1, 3, 10, 30]))
    return _series([draw(hundredths(-size, size)) / r for r in range(1, order + 1)])


def _plain(draw: st.DrawFn, max_order: int) -> _Recipe:
    """A mild series, or one with a steep slope or a narrow peak added, which has far tails."""
    order = draw(st.integers(1, max_order))
    series = [draw(hundredths(-3, 3)) / r for r in range(1, order + 1)]
    series[draw(st.integers(0, min(order, 2) - 1))] += draw(st.sampled_from([0, 5, 15]))
    return _series(series)


def _multimodal(draw: st.DrawFn, max_order: int) -> _Recipe:
    lower = [
        draw(hundredths(-1, 1)) for _ in range(draw(st.integers(min(4, max_order), max_order)) - 1)
    ]
    return _series([*lower, draw(hundredths(2, 8))])


def _decaying(draw: st.DrawFn, domain: Domain, order: int) -> _Recipe:
    lower = [draw(hundredths(-2, 2)) / math.isqrt(math.factorial(r)) for r in range(1, order)]
    return _powers(domain, [*lower, draw(hundredths(0.2, 1))])


def _half_line(draw: st.DrawFn, max_order: int) -> _Recipe:
    return _decaying(draw, _HALF, draw(st.integers(1, min(max_order, _MAX_HALF_LINE_ORDER))))


def _real_line(draw: st.DrawFn, max_order: int) -> _Recipe:
    return _decaying(
        draw, _LINE, 2 * draw(st.integers(1, min(max_order, _MAX_REAL_LINE_ORDER) // 2))
    )


def _narrow(draw: st.DrawFn, max_order: int) -> _Recipe:
    width = 10 ** draw(st.integers(2, 7))
    return replace(_real_line(draw, max_order), ends=(-width * draw(st.integers(1, 3)), width))


def _edge(draw: st.DrawFn, max_order: int) -> _Recipe:
    return replace(_half_line(draw, max_order), ends=(0, 10 ** draw(st.integers(3, 7))))


def _far_bump(draw: st.DrawFn, max_order: int) -> _Recipe:
    """t²(1 - t/L)²/2 + depth·(t/L)²: a bump at L whose mass, near 1/L⁴, adds to the kurtosis."""
    far = draw(st.sampled_from([30, 100, 1000, 10_000]))
    depth = round(4 * math.log(far)) + draw(hundredths(-3, 2))
    coefficients = [Fraction(0), Fraction(1, 2) + depth / far**2, Fraction(-1, far)]
    domain = Domain((-inf, 0, 12, far - 12, far, inf))
    return _powers(domain, [*coefficients, Fraction(1, 2 * far**2)])


def _moved(family: "_Family", shifts: Sequence[int] = (0, 1, -3, 1000)) -> "_Family":
    def moved(draw: st.DrawFn, max_order: int) -> _Recipe:
        recipe = family(draw, max_order)
        # A power of two leaves the ends exact as floats.
        scale = draw(st.sampled_from([1, -1])) * Fraction(2) ** draw(st.integers(-30, 40))
        return replace(recipe, scale=scale, shift=scale * draw(st.sampled_from(shifts)))

    return moved


def _from_menu(draw: st.DrawFn, menu: _Menu, max_order: int) -> _Recipe:
    names = st.lists(
        st.sampled_from(list(menu.optional)),
        min_size=not menu.required,
        max_size=min(4, max_order - len(menu.required)),
        unique=True,
    )
    ranges = {name: menu.optional[name] for name in draw(names)} | dict(menu.required)
    return _Recipe(menu.domain, {name: draw(hundredths(*ends)) for name, ends in ranges.items()})


def _formulas(draw: st.DrawFn, max_order: int) -> _Recipe:
    return _from_menu(draw, draw(st.sampled_from(_MENUS)), max_order)


def _prior(draw: st.DrawFn, max_order: int) -> _Recipe:
    prior, exponent, menu = draw(st.sampled_from(_PRIORS))
    exact = {term: Fraction(value) for term, value in exponent.items()}
    return replace(_from_menu(draw, menu, max_order), prior=prior, prior_exponent=exact)


def _points(draw: st.DrawFn, max_order: int) -> _Recipe:
    eighths = draw(st.sets(st.integers(1, 16), min_size=6))
    options = dict.fromkeys(["x", "x**2", "log(x)", "cos(7*x)"], (-2, 2))
    return _from_menu(
        draw, _Menu(Domain(tuple(n / 8 for n in sorted(eighths)), 0), options), max_order
    )


_Family = Callable[[st.DrawFn, int], _Recipe]
# Each family, with the fewest constraints that it can have.
_FAMILIES: dict[str, tuple[_Family, int]] = {
    "bounded": (_bounded, 1),
    "shifted": (_moved(_bounded), 1),
    "multimodal": (_multimodal, 4),
    "narrow": (_moved(_narrow), 2),
    "edge": (_moved(_edge), 1),
    "half_line": (_moved(_half_line), 1),
    "real_line": (_moved(_real_line), 2),
    "far_bump": (_moved(_far_bump), 4),
    "formulas": (_formulas, 1),
    "points": (_points, 1),
    "prior": (_prior, 1),
}
FAMILIES = tuple(_FAMILIES)
"""The families that `problems` draws from by default."""
HARD_FAMILIES = tuple(DESIGNS)
"""Those that it draws from only if they are named."""
_ORDER_NEEDED = {name: order for name, (_, order) in (_FAMILIES | DESIGNS).items()}
_HIGHEST_ORDER = 14
"""The highest at which the families have been tried."""


def problems(*families: str, max_order: int = 8) -> st.SearchStrategy[Known]:
    """Problems with known solutions.

    Parameters
    ----------
    *families : str
        Names from `FAMILIES` or `HARD_FAMILIES`. By default, all of the first that
        `max_order` allows.
    max_order : int
        The most constraints in a problem, from 1 to 14.

    Returns
    -------
    SearchStrategy of Known
        Each problem comes with its multipliers, and its true density at some points.

    Examples
    --------
    >>> from hypothesis import given, settings
    >>> from symme.testing import problems
    >>> @settings(max_examples=3, deadline=None)
    ... @given(problems("bounded", max_order=2))
    ... def test(case):
    ...     assert len(case.multipliers) <= 2 and (case.pdf > 0).all()
    >>> test()
    """
    if not 1 <= max_order <= _HIGHEST_ORDER:
        raise InputError(f"max_order is {max_order}, but must be from 1 to {_HIGHEST_ORDER}.")
    for name in families:
        if name not in _ORDER_NEEDED:
            raise InputError(
                f"There is no family {name!r}. Choose from {', '.join(_ORDER_NEEDED)}."
            )
        if max_order < _ORDER_NEEDED[name]:
            raise InputError(f"The family {name!r} needs max_order={_ORDER_NEEDED[name]} or more.")
    names = families or [name for name in FAMILIES if _ORDER_NEEDED[name] <= max_order]
    return st.one_of(
        [
            _hard(name) if name in DESIGNS else _known(name, _FAMILIES[name][0], max_order)
            for name in names
        ]
    )


def plain_problems() -> st.SearchStrategy[Known]:
    """Up to four moments on intervals of any width, mild enough that floats hold the answer."""
    return _known("shifted", _moved(_plain, shifts=(0, 1, -2)), 4)


@st.composite
def _hard(draw: st.DrawFn, family: str) -> Known:
    return known_from(DESIGNS[family][0](draw), family) or reject()


@st.composite
def _known(draw: st.DrawFn, family: str, make: _Family, max_order: int) -> Known:
    recipe = make(draw, max_order)
    domain, shift, scale = recipe.domain, recipe.shift, recipe.scale
    stated, multipliers = list(recipe.multipliers), list(recipe.multipliers.values())
    exponent = dict(recipe.prior_exponent)
    for term, value in recipe.multipliers.items():
        exponent[term] = exponent.get(term, 0) + value
    truth = integrate(domain, exponent, stated)
    if truth is None:
        reject()
    x = float(shift) + float(scale) * truth.quantiles
    powers = stated[0] == 1
    # The density may jump or be infinite at a cut.
    if domain.level and not powers:
        x = x[~np.isin(x, domain.cuts)]

    def density(x: Floats) -> Floats:
        t = [(Fraction(point) - shift) / scale for point in x]
        pdf = np.array([density_at(point, exponent, truth.log_partition) for point in t])
        return pdf / abs(float(scale))

    tail_x = float(shift) + float(scale) * truth.tails
    nodes, weights, mass = truth.rule
    constraints: list[Fraction] | dict[Any, Fraction] = dict(zip(stated, truth.means, strict=True))
    if powers:
        constraints = moved_moments([Fraction(1), *truth.means], shift, scale)
        multipliers = _moved_multipliers(multipliers, shift, scale)
    ends = recipe.ends or (domain.cuts[0], domain.cuts[-1])
    lower, upper = sorted(float(shift) + float(scale) * end for end in ends)
    support, points = ((lower, upper), None) if domain.level else (None, domain.cuts)
    return Known(
        constraints=constraints,
        support=support,
        points=points,
        prior=recipe.prior,
        family=family,
        multipliers=tuple(multipliers),
        x=x,
        pdf=density(x),
        tail_x=tail_x,
        tail_pdf=density(tail_x),
        outside=beyond(Case(constraints=constraints, support=support, points=points), x),
        rule=(float(shift) + float(scale) * nodes, abs(float(scale)) * weights, mass),
    )


def _moved_multipliers(values: list[Fraction], shift: Fraction, scale: Fraction) -> list[Fraction]:
    """The coefficients of x, x², … in Σ λ·((x - shift)/scale)**r."""
    scaled = [(r, value / scale**r) for r, value in enumerate(values, 1)]
    return [
        sum((math.comb(r, j) * c * (-shift) ** (r - j) for r, c in scaled[j - 1 :]), Fraction(0))
        for j in range(1, len(values) + 1)
    ]
