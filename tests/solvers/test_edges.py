"""Extreme problems whose answers are known in closed form, or can be integrated apart."""

import math
from fractions import Fraction
from math import inf

import mpmath
import numpy as np
import pytest
from scipy import integrate, special, stats

import symme
from symme import Moments

LINE, HALF, UNIT = (-inf, inf), (0, inf), (0, 1)
NORMAL = [1, 0, 1, 0, 3, 0, 15, 0, 105, 0, 945, 0, 10395]
LEVELS = np.array([0.001, 0.1, 0.3, 0.6, 0.8])


def gamma_means(shape, scale):
    return {"x": shape * scale, "log(x)": special.digamma(shape) + math.log(scale)}


def beta_means(a, b):
    logs = special.digamma([a, b]) - special.digamma(a + b)
    return dict(zip(["log(x)", "log(1 - x)"], logs, strict=True))


CLASSICAL = {
    "nothing known": ([1], UNIT, None, stats.uniform()),
    "mean alone": ([1, 1], HALF, None, stats.expon()),
    "tiny gamma": (gamma_means(0.5, 2e-9), HALF, None, stats.gamma(0.5, scale=2e-9)),
    "huge gamma": (gamma_means(0.9, 1e12), HALF, None, stats.gamma(0.9, scale=1e12)),
    "beta singular at both ends": (beta_means(0.1, 0.5), UNIT, None, stats.beta(0.1, 0.5)),
    "square about a far point": ({"(x - 1000)**2": 1}, LINE, None, stats.norm(1000)),
    "normal on a vast interval": (NORMAL, (-1e6, 1e6), None, stats.norm()),
    "mass against an edge": ([1, "1e-30"], UNIT, None, stats.expon(scale=1e-30)),
    "steep formula": ({"exp(-1e9*x)": 0.5, "x": 1e-9}, HALF, None, stats.expon(scale=1e-9)),
    "order 40": ([f"1/{r + 1}" for r in range(41)], UNIT, None, stats.uniform()),
    "tilted prior": ({"x": 1}, LINE, stats.norm(), stats.norm(1)),
    "prior tilted 100 deviations": ({"x": 100}, LINE, stats.norm(), stats.norm(100)),
    "far prior": ([1], LINE, stats.norm(1e6), stats.norm(1e6)),
    "singular prior": ({"x": 3}, HALF, stats.gamma(0.3), stats.gamma(0.3, scale=10)),
}
# The last multiplier is zero: any more of the last mean and there would be no maximum.
LIMITS = {
    "normal from four moments": (NORMAL[:5], LINE, None, stats.norm()),
    "normal from twelve": (NORMAL, LINE, None, stats.norm()),
    "normal from even powers": ({"x**2": 1, "x**4": 3}, LINE, None, stats.norm()),
    "exponential from two": ([1, 1, 2], HALF, None, stats.expon()),
    "exponential from six": ([1, 1, 2, 6, 24, 120, 720], HALF, None, stats.expon()),
    "Pareto with its mean": ({"log(x)": 0.25, "x": "4/3"}, (1, inf), None, stats.pareto(4)),
    "Laplace with its variance": ({"x": 0, "abs(x)": 1, "x**2": 2}, LINE, None, stats.laplace()),
    "heavy prior with its own mean": ({"x": 0}, LINE, stats.t(5), stats.t(5)),
    "within 1e-11 of the limit": ([1, 0, 1, 0, "3.000000000001"], LINE, None, stats.norm()),
}


@pytest.mark.parametrize("name", CLASSICAL | LIMITS)
def test_classical_densities(name):
    constraints, support, prior, truth = (CLASSICAL | LIMITS)[name]
    density, x = symme.solve(constraints, support, prior=prior), truth.ppf(LEVELS)
    assert density.pdf(x) == pytest.approx(truth.pdf(x), rel=1e-9, abs=0)
    assert density.cdf(x) == pytest.approx(truth.cdf(x), rel=1e-8)
    if name in LIMITS:
        assert density.multipliers[-1] == 0


@pytest.mark.parametrize("order", [3, 4, 6])
@pytest.mark.parametrize(("mean", "std"), [(0.1, 0.3), (-2.7, 1.1), (3e-9, 7e-9), (1e12, 3e11)])
def test_the_float_moments_of_a_normal_give_that_normal(mean, std, order):
    truth = stats.norm(mean, std)
    density, x = symme.solve([truth.moment(r) for r in range(order + 1)]), truth.ppf(LEVELS)
    assert density.pdf(x) == pytest.approx(truth.pdf(x), rel=1e-9, abs=0)


@pytest.mark.parametrize("mean", [0.1, 0.7, 3e-9, 1.1e12])
def test_the_float_moments_of_an_exponential_give_that_exponential(mean):
    density = symme.solve([1, mean, 2 * mean**2, 6 * mean**3], HALF)
    assert density.sf(3 * mean) == pytest.approx(math.exp(-3), rel=1e-11)


def test_a_probability_of_1e_minus_30():
    density = symme.solve({"x <= 0.5": 1e-30}, UNIT)
    assert density.pdf([0.25, 0.75]) == pytest.approx([2e-30, 2], rel=1e-12, abs=0)


def test_a_singular_point_inside_the_support():
    x = np.array([-0.9, -1e-20, 0.3])
    density = symme.solve({"log(abs(x))": -3}, (-1, 1))
    assert density.pdf(x) == pytest.approx(abs(x) ** (-2 / 3) / 6, rel=1e-11)


def test_a_gamma_of_shape_five_billion():
    # log(a) - ψ(a) = 1/(2a) + 1/(12a²) + …
    density = symme.solve({"x": 1, "log(x)": "-1e-10"}, HALF)
    assert density.multipliers[1] == pytest.approx(5e9 + 1 / 6, rel=1e-9)


def test_a_peak_1e_minus_13_wide():
    density = symme.solve([1, "1/2", Fraction(1, 4) + Fraction(1, 10**26)], UNIT)
    assert density.pdf(0.5) == pytest.approx(1e13 / math.sqrt(2 * math.pi), rel=1e-10)


def test_mass_split_between_both_edges():
    density = symme.solve([1, "1/2", "0.49999999999999"], UNIT)
    assert density.pdf([0, 1]) == pytest.approx([5e13, 5e13], rel=1e-9)


def test_two_narrow_peaks():
    # Near ±1, x² - 1 is twice the distance, so each peak has a variance of a quarter of 1e-14.
    density = symme.solve([1, 0, 1, 0, "1.00000000000001"])
    assert density.pdf([-1, 1]) == pytest.approx([1e7 / math.sqrt(2 * math.pi)] * 2, rel=1e-7)


def test_a_probability_reweights_a_far_prior():
    density = symme.solve({"x <= 1000": 0.2}, prior="exp(-(x - 1000)**2)")
    expected = np.array([0.4, 1.6]) * math.exp(-1) / math.sqrt(math.pi)
    assert density.pdf([999, 1001]) == pytest.approx(expected, rel=1e-11)


def test_a_prior_that_vanishes_narrows_the_support():
    x = [0.01, 0.2, 0.49, 0.7]
    expected = symme.solve({"x": 0.1}, (0, 0.5)).pdf(x)
    assert symme.solve({"x": 0.1}, UNIT, prior="x <= 0.5").pdf(x) == pytest.approx(expected)


def test_standardized_moments_far_from_zero():
    far = symme.solve(Moments.from_standardized(1e12, 1e-2, 0.5, excess_kurtosis=0.0))
    assert far.stats("vsk") == pytest.approx((1e-4, 0.5, 0), rel=1e-9, abs=1e-13)


def test_jaynes_die():
    die = symme.solve({"x": 4.5}, points=range(1, 7))
    ratio = max(np.roots(np.arange(6, 0, -1) - 4.5).real)
    weights = ratio ** np.arange(6)
    assert die.pmf(range(1, 7)) == pytest.approx(weights / weights.sum(), rel=1e-12)


def powers(*values):
    return {f"x**{r}": (lambda x, r=r: x**r, value) for r, value in enumerate(values, 1)}


# The functions and their means, the support, the prior, and cuts that hold all the mass.
INTEGRATED = [
    ({"1/x**2": (lambda x: np.maximum(abs(x), 1e-9) ** -2, 3)}, (-1, 1), None, [-1, 0, 1]),
    ({"log(x)": (np.log, 0.25), "x": (np.positive, 1.3)}, (1, inf), None, [1, 2, inf]),
    ({"exp(x)": (np.exp, 1), "x": (np.positive, -1)}, LINE, None, [-inf, 0, 10]),
    ({"exp(x)": (np.exp, 5)}, (0, 1e4), None, [0, 10]),
    ({"exp(-1e9*x)": (lambda x: np.exp(-1e9 * x), 0.5)}, UNIT, None, [0, 1e-9, 1e-8, 1e-7, 1]),
    ({"tan(x)": (np.tan, 1)}, (0, "pi/2"), None, [0, 1.5, math.pi / 2]),
    ({"sin(1/x)": (lambda x: np.sin(1 / x), 0.1)}, (0.01, 1), None, [0.01, 0.03, 0.1, 1]),
    ({"abs(x)": (abs, 30), "cos(x)": (np.cos, 0.1)}, LINE, None, np.arange(-1000, 1001, 50)),
    (powers(0, 1, 30, 1000), LINE, None, [-5, 0, 5, 30, 40]),
    (powers(0, 1, 0, 1e6), (-1e4, 1e4), None, [-1e4, -9999, -9990, -12, 12, 9990, 9999, 1e4]),
    (powers(1, 3, 10), HALF, None, [0, 1, 5, 12]),
    (powers(0.3), UNIT, stats.beta(0.5, 0.5), [0, 0.5, 1]),
    (powers(0.5), LINE, stats.laplace(0.1), [-inf, 0.1, inf]),
    (powers(1), HALF, stats.lognorm(1), [0, 1, inf]),
]


@pytest.mark.parametrize(("stated", "support", "prior", "cuts"), INTEGRATED)
def test_scipy_confirms_the_means(stated, support, prior, cuts):
    density = symme.solve({name: pair[1] for name, pair in stated.items()}, support, prior=prior)
    for function, value in [(np.ones_like, 1), *stated.values()]:
        parts = integrate.tanhsinh(
            lambda x, g=function: g(x) * density.pdf(x), cuts[:-1], cuts[1:], minlevel=6
        )
        assert parts.integral.sum() == pytest.approx(value, rel=1e-7, abs=1e-7)


def test_a_bump_70000_deviations_out():
    density = symme.solve([1, 0, 1, "1e-4", 4])
    assert density.stats("mvsk") == pytest.approx((0, 1, 1e-4, 1), rel=1e-6, abs=1e-12)


def test_powers_and_powers_of_the_logarithm_of_a_heavy_tailed_sample():
    sample = np.exp(np.random.default_rng(0).gamma(4, 1, 2000))
    sample = [mpmath.mpf(x) for x in sample[sample < 80_000]]
    with mpmath.workdps(40):
        stated = {
            f"{name}**{r}": mpmath.fsum(function(x) ** r for x in sample) / len(sample)
            for name, function in [("x", mpmath.mpf), ("log(x)", mpmath.log)]
            for r in range(1, 7)
        }
    density = symme.solve(stated, (1, 80_000))
    cuts = np.geomspace(1, 80_000, 60)
    for function, name in [(np.positive, "x"), (np.log, "log(x)")]:
        for r in range(1, 7):
            parts = integrate.tanhsinh(
                lambda x, g=function, r=r: g(x) ** r * density.pdf(x), cuts[:-1], cuts[1:]
            )
            assert parts.integral.sum() == pytest.approx(float(stated[f"{name}**{r}"]), rel=1e-7)


def means_by_quadrature(functions, multipliers, cuts):
    def integral(weight):
        return mpmath.quad(
            lambda x: weight(x) * mpmath.exp(-mpmath.fdot(multipliers, [g(x) for g in functions])),
            cuts,
        )

    with mpmath.workdps(30):
        return [integral(g) / integral(lambda x: 1) for g in functions]


def test_a_constraint_whose_variance_would_be_infinite_without_it_is_still_met():
    names = ["log(x)", "sqrt(x)", "1/x", "exp(-x)", "x"]
    functions = [mpmath.log, mpmath.sqrt, lambda x: 1 / x, lambda x: mpmath.exp(-x), lambda x: x]
    true = [0.69, 0, 0.05, -2.42, 0.3]
    means = means_by_quadrature(functions, true, [0, 0.01, 0.1, 1, 10, 100, 400])
    found = symme.solve(dict(zip(names, means, strict=True)), HALF).multipliers
    assert found[1:] == pytest.approx(true, abs=1e-9)


def test_formulas_that_differ_only_where_there_is_almost_no_mass():
    true = [-1.5, -2, 0.1]
    functions = [lambda x: abs(x - 0.5), lambda x: x, lambda x: x * x]
    means = means_by_quadrature(functions, true, [-40, -10, -3, 0.5, 8, 17, 25, 40, 70])
    found = symme.solve(dict(zip(["abs(x - 1/2)", "x", "x**2"], means, strict=True))).multipliers
    assert found[1:] == pytest.approx(true, abs=1e-8)


def test_prior_weights_are_scaled_to_sum_to_one():
    density = symme.solve({"x": 1}, points=[0, 1, 2], prior=[10, 20, 10])
    assert density.multipliers == pytest.approx([0, 0], abs=1e-14)


@pytest.mark.parametrize("width", [1e-3, 1e-6])
@pytest.mark.parametrize(
    ("shape", "area"),
    [
        ("exp(-{z}**2)", math.sqrt(math.pi)),
        ("1/(1 + {z}**2)**2", math.pi / 2),
    ],
)
def test_a_narrow_smooth_peak_in_a_prior_keeps_its_mass(shape, area, width):
    peak = shape.format(z=f"((x - 0.37)/{width})")
    density = symme.solve([1], UNIT, prior=f"1 + {peak}/{width}")
    assert density.mean() == pytest.approx((0.5 + 0.37 * area) / (1 + area), rel=1e-5)


@pytest.mark.parametrize(
    ("constraints", "support"),
    [
        ({"exp(-1e10*(x - 0.37)**2)": 0.3}, UNIT),
        ({"1/(1 + 1e8*(x - 3)**2)": 0.3, "x": 2}, HALF),
        ({"exp(-(x - 500)**2)": 0.2, "abs(x)": 150}, LINE),
        ({"1/(1 + 1e8*log(x/7)**2)": 0.2, "x": 3}, HALF),
    ],
)
def test_a_narrow_smooth_constraint_is_seen(constraints, support):
    assert symme.verify(symme.solve(constraints, support)).digits >= 8


@pytest.mark.parametrize("mean", [29.9, 60])
def test_a_prior_is_followed_past_where_floats_underflow(mean):
    # So far out, the nearer of the two normals is all that counts.
    density = symme.solve({"x": mean}, prior="exp(-x**2) + exp(-(x - 3)**2)")
    assert density.var() == pytest.approx(0.5, rel=1e-9)
    assert density.pdf(mean + 1) == pytest.approx(math.exp(-1) / math.sqrt(math.pi), rel=1e-9)
