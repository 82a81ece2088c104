"""The hard families tell the truth: what they print agrees with what they integrate."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from symme.testing import HARD_FAMILIES, Case, problems
from symme.testing.panels import Design, doubling, known_from, panel_edges

NAMES = {name: getattr(mpmath, name) for name in ("exp", "log", "sin", "cos", "tanh")}


def value(formula, point):
    variables = dict(zip("xyz", map(mpmath.mpf, np.atleast_1d(point)), strict=False))
    return eval(formula, NAMES | variables)


def log_prior(prior, x):
    if isinstance(prior, str | None):
        return mpmath.log(value(prior or "1", x))
    # SciPy's own logarithm underflows for some families, and those points are left out.
    with np.errstate(all="ignore"):
        return log if (log := prior.logpdf(x)) > -700 or prior.dist.name == "norm" else np.nan


@pytest.mark.parametrize("family", HARD_FAMILIES)
@settings(max_examples=25)
@given(st.data())
def test_the_stated_formulas_and_multipliers_give_the_density(family, data):
    case = data.draw(problems(family))
    terms = [
        each
        for each in zip(case.constraints, case.multipliers, strict=True)
        if math.isfinite(each[1])
    ]
    logs = np.array(
        [log_prior(case.prior, x) - sum(float(m) * value(g, x) for g, m in terms) for x in case.x],
        dtype=float,
    )
    rest = (logs - np.log(case.pdf))[~np.isnan(logs)]
    assert rest == pytest.approx(rest[:1].repeat(len(rest)), abs=1e-7)


@settings(max_examples=40)
@given(problems("faces"))
def test_a_face_has_exact_values_and_points_without_mass(case):
    held = [
        v for v, m in zip(case.constraints.values(), case.multipliers, strict=True) if math.isinf(m)
    ]
    assert held in ([0], [1]) or held[0] == held[1]
    assert len(case.outside) and not np.isin(case.x, case.outside).any()


def normal_with_a_peak(width, edges):
    terms = {"peak": (lambda u: np.exp(-((u / width) ** 2)), Fraction(0))}
    design = Design(
        Case(constraints={}, support=(-math.inf, math.inf)), terms, [edges], lambda u: -u * u / 2
    )
    return known_from(design, "")


def test_panels_resolve_a_narrow_peak_or_decline():
    case = normal_with_a_peak(1e-6, panel_edges(-12, 12, 8, doubling(1e-6)))
    assert float(case.constraints["peak"]) == pytest.approx((1 + 2e12) ** -0.5, rel=1e-13, abs=0)
    assert case.pdf == pytest.approx(scipy.stats.norm.pdf(case.x), rel=1e-13)
    assert normal_with_a_peak(1e-2, panel_edges(-12, 12, 8)) is None


def test_a_scipy_prior_is_printed_as_code():
    case = Case(constraints={"x": Fraction(1)}, prior=scipy.stats.gamma(3, scale=0.5))
    assert repr(case).endswith("prior=scipy.stats.gamma(3, scale=0.5))")
