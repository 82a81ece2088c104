"""Strategies for supports, samples, and moments placed anywhere in their range.

The canonical moment p of an order is where that moment lies in the range that the lower ones leave
it, from 0 to 1. A density exists exactly when every p is strictly between 0 and 1.
"""

from fractions import Fraction
from itertools import pairwise
from math import inf

import numpy as np
from hypothesis import strategies as st

from symme._core.numbers import Floats
from symme.testing.cases import Case, Impossible, moved_moments

_INSIDE = st.integers(-40, 40).map(lambda n: Fraction(50 + n, 100))
_SMALL = st.integers(2, 8).map(lambda n: Fraction(1, 10**n))
_SHAPES = {
    "uniform": lambda random, size: random.uniform(size=size),
    "normal": lambda random, size: random.normal(size=size),
    "exponential": lambda random, size: random.exponential(size=size),
    "bimodal": lambda random, size: random.normal(5 * random.integers(2, size=size)),
    "heavy": lambda random, size: random.standard_t(3, size),
}


def hundredths(lower: float, upper: float) -> st.SearchStrategy[Fraction]:
    """Hundredths, which shrink towards zero and read well."""
    return st.integers(round(100 * lower), round(100 * upper)).map(lambda n: Fraction(n, 100))


@st.composite
def supports(draw: st.DrawFn, bounded: bool = False) -> tuple[float, float]:
    """Supports of every kind and scale.

    Parameters
    ----------
    bounded : bool
        Whether to leave out half lines and the real line.

    Returns
    -------
    SearchStrategy of (float, float)
        The ends. A bounded interval is 1e-9 to 1e12 wide.

    Examples
    --------
    >>> from hypothesis import given, settings
    >>> from symme.testing import supports
    >>> @settings(max_examples=3, deadline=None)
    ... @given(supports())
    ... def test(support):
    ...     assert support[0] < support[1]
    >>> test()
    """
    width = 2.0 ** draw(st.integers(-30, 40))
    lower = width * draw(st.integers(-1000, 1000))
    kinds = [(lower, lower + width), (lower, inf), (-inf, lower), (-inf, inf)]
    return kinds[0] if bounded else draw(st.sampled_from(kinds))


@st.composite
def feasible_moments(draw: st.DrawFn, max_order: int = 8) -> Case:
    """Moments that some density on a bounded support has.

    Parameters
    ----------
    max_order : int
        The highest order of the moments.

    Returns
    -------
    SearchStrategy of Case
        Each canonical moment is between 0.1 and 0.9.

    Examples
    --------
    >>> from hypothesis import given, settings
    >>> from symme.testing import feasible_moments
    >>> @settings(max_examples=3, deadline=None)
    ... @given(feasible_moments(max_order=3))
    ... def test(case):
    ...     assert case.constraints[0] == 1 and len(case.constraints) <= 4
    >>> test()
    """
    canonical = draw(st.lists(_INSIDE, min_size=1, max_size=max_order))
    support = draw(supports(bounded=True))
    return Case(constraints=_moments(canonical, support), support=support)


@st.composite
def near_boundary_moments(draw: st.DrawFn, max_order: int = 6) -> Case:
    """Moments that a density has, but only just.

    Parameters
    ----------
    max_order : int
        The highest order of the moments.

    Returns
    -------
    SearchStrategy of Case
        The last moment is 1e-2 to 1e-8 of its range from an end of that range.

    Examples
    --------
    >>> from hypothesis import given, settings
    >>> from symme.testing import near_boundary_moments
    >>> @settings(max_examples=3, deadline=None)
    ... @given(near_boundary_moments(max_order=1))
    ... def test(case):
    ...     assert case.support[0] < case.constraints[1] < case.support[1]
    >>> test()
    """
    canonical, gap = draw(st.lists(_INSIDE, max_size=max_order - 1)), draw(_SMALL)
    canonical.append(draw(st.sampled_from([gap, 1 - gap])))
    support = draw(supports(bounded=True))
    return Case(constraints=_moments(canonical, support), support=support)


@st.composite
def infeasible_moments(draw: st.DrawFn, max_order: int = 8) -> Impossible:
    """Moments that no density has.

    Parameters
    ----------
    max_order : int
        The highest order of the moments.

    Returns
    -------
    SearchStrategy of Impossible
        The last moment is outside its range, or on an end of it.

    Examples
    --------
    >>> from hypothesis import given, settings
    >>> from symme.testing import infeasible_moments
    >>> @settings(max_examples=3, deadline=None)
    ... @given(infeasible_moments())
    ... def test(case):
    ...     assert not case.allowed[0] < case.constraints[-1] < case.allowed[1]
    >>> test()
    """
    inside = draw(st.lists(_INSIDE, max_size=max_order - 1))
    excess = draw(_INSIDE | _SMALL | st.just(Fraction(0)))
    last = draw(st.sampled_from([-excess, 1 + excess]))
    support = draw(supports(bounded=True))
    least, most = (_moments([*inside, Fraction(end)], support)[-1] for end in (0, 1))
    return Impossible(
        constraints=_moments([*inside, last], support),
        support=support,
        order=len(inside) + 1,
        allowed=(least, most),
    )


@st.composite
def samples(draw: st.DrawFn, min_size: int = 50, max_size: int = 2000) -> Floats:
    """Uniform, normal, exponential, bimodal or heavy-tailed samples.

    Parameters
    ----------
    min_size, max_size : int
        The fewest and the most values in a sample.

    Returns
    -------
    SearchStrategy of ndarray
        The scale is 1e-9 to 1e12, and the sample lies up to 10,000 scales from zero.

    Examples
    --------
    >>> from hypothesis import given, settings
    >>> from symme.testing import samples
    >>> @settings(max_examples=3, deadline=None)
    ... @given(samples(10, 20))
    ... def test(x):
    ...     assert 10 <= len(x) <= 20
    >>> test()
    """
    shape = _SHAPES[draw(st.sampled_from(list(_SHAPES)))]
    random = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    values = shape(random, draw(st.integers(min_size, max_size)))
    return (values + draw(st.integers(-10_000, 10_000))) * 10.0 ** draw(st.integers(-9, 12))


def _moments(canonical: list[Fraction], support: tuple[float, float]) -> list[Fraction]:
    """Skibinsky's recurrence S[i, j] = S[i, j-1] + ζ[j-i+1]·S[i-1, j], where m[i] = S[i, i]."""
    zeta = [(1 - before) * p for before, p in pairwise([Fraction(0), *canonical])]
    row, moments = [Fraction(1)] * (len(zeta) + 1), [Fraction(1)]
    while len(row) > 1:
        row = list(np.cumsum([z * s for z, s in zip(zeta, row[1:], strict=False)]))
        moments.append(row[0])
    lower, upper = map(Fraction, support)
    return moved_moments(moments, lower, upper - lower)
