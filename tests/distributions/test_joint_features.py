"""Peaks, windows, poles and heavy tails in several variables: none is lost between the nodes."""

import cmath
import functools
import math

import numpy as np
import pytest
from scipy import integrate, special, stats

import symme

PLANE, SQUARE = dict.fromkeys("xy"), dict.fromkeys("xy", (0, 1))
CDF = stats.norm.cdf


@functools.cache
def uniform(names="xy"):
    return symme.solve(dict.fromkeys(names, 0.5), dict.fromkeys(names, (0, 1)))


@functools.cache
def normal(correlation="0"):
    return symme.solve({"x": 0, "y": 0, "x**2": 1, "y**2": 1, "x*y": correlation}, PLANE)


def quadrant(correlation):
    return 0.25 + math.asin(correlation) / math.tau


@pytest.mark.parametrize(
    ("func", "mean"),
    [
        ("exp(-1e8*((x - 0.23)**2 + (y - 0.61)**2))", math.pi / 1e8),
        ("1 + 1e4*exp(-1e8*(y - 0.61)**2)", 1 + math.sqrt(math.pi)),
        ("exp(-1e10*(x - y)**2)", math.sqrt(math.pi) / 1e5 - 1e-10),
        ("y < exp(-1e8*(x - 0.3)**2)/2", math.sqrt(math.pi) / 2e4),
        ("1/sqrt(1 - x)", 2),
        ("log(1 - x**2)/(1 - y)**0.9", 10 * (math.log(4) - 2)),
        ("exp(3j*x)*y", (cmath.exp(3j) - 1) / 6j),
        (lambda x, y: abs(y - 0.81) < 6e-5, 1.2e-4),
        (lambda x, y: x + (abs(x - 0.2) < 0.006) * (abs(y - 0.7) < 0.005), 0.5 + 1.2e-4),
        (lambda x, y: np.exp(-((x - 0.6) ** 2 + (y - 0.1) ** 2) / 4e-5), math.pi * 4e-5),
        (lambda x, y: abs(x - 0.3) * y, 0.145),
        (lambda x, y: np.hypot(x, y), (2**0.5 + math.asinh(1)) / 3),
        (lambda x, y: np.log(x) / np.sqrt(1 - y), -2),
        (lambda x, y: np.log(abs(x - 0.5)), -1 - math.log(2)),
        (lambda x, y: np.exp(3j * x) * y, (cmath.exp(3j) - 1) / 6j),
    ],
)
def test_means_on_the_square(func, mean):
    assert uniform().expect(func) == pytest.approx(mean, rel=1e-8)


@pytest.mark.parametrize(
    ("correlation", "func", "mean"),
    [
        ("0.99999999", "x > 0 and y > 0", quadrant(0.99999999)),
        ("-0.9999", "x > 0 and y > 0", quadrant(-0.9999)),
        ("0.999999", "0.7 < y < 0.7001", CDF(0.7001) - CDF(0.7)),
        ("0.999999", "0.7 < x + y < 0.7001", np.diff(CDF(np.r_[0.7, 0.7001] / 3.999998**0.5))[0]),
        ("0.999999", lambda x, y: (y > 0.7) & (y < 0.701), CDF(0.701) - CDF(0.7)),
        ("0.95", "exp(-5e7*(y - 1)**2)", math.exp(-0.5 / (1 + 1e-8)) / (1e8 + 1) ** 0.5),
        ("0", "3000 < y + 1e4*x < 3001", np.diff(CDF(np.r_[3000, 3001] / (1e8 + 1) ** 0.5))[0]),
        ("0", "x**2 + y**2 < 1e-6", -math.expm1(-5e-7)),
        ("0", "exp(-1e6*(x**2 + y**2))", 1 / (1 + 2e6)),
        ("0", lambda x, y: np.sin(5 * x * y) ** 2, (1 - 101**-0.5) / 2),
    ],
)
def test_means_under_a_normal(correlation, func, mean):
    assert normal(correlation).expect(func) == pytest.approx(mean, rel=1e-8)


def test_windows_in_three_variables():
    d = uniform("xyz")
    assert d.expect(lambda x, y, z: x * (abs(z - 0.4) < 1e-4)) == pytest.approx(1e-4, rel=1e-8)
    peak = "exp(-1e6*((x - 0.3)**2 + (y - 0.4)**2 + (z - 0.8)**2))"
    assert d.expect(peak) == pytest.approx(math.pi**1.5 / 1e9, rel=1e-8)


@pytest.mark.parametrize(
    "func",
    [
        lambda x, y: abs(x - y - 0.1) < 1e-4,
        lambda x, y: np.hypot(x - 0.4, y - 0.3) < 0.006,
        lambda x, y: np.log(1 - x) / (1 - x) ** 0.9,
    ],
)
def test_a_function_that_cannot_be_followed_is_refused(func):
    with pytest.raises(symme.ConvergenceError, match="formula"):
        uniform().expect(func)


def test_divergent_means():
    heavy = symme.solve({"log(1 + x**2 + y**2)": "1/2"}, PLANE)  # f = 2 / (π·(1 + x² + y²)³)
    cases = [
        (uniform(), "1/x", math.inf),
        (uniform(), "-y/(1 - x)**2", -math.inf),
        (uniform(), "1/(y - 0.3)", math.nan),
        (uniform(), lambda x, y: 1 / (1 - y), math.inf),
        (normal(), "exp(x**2/2)", math.inf),
        (normal(), "x*exp(x**2)", math.nan),
        (heavy, "x**4", math.inf),
        (heavy, lambda x, y: y**5, math.nan),
    ]
    found = [d.expect(func) for d, func, _ in cases]
    assert found == pytest.approx([mean for *_, mean in cases], nan_ok=True)
    with pytest.raises(symme.ConvergenceError):
        normal().expect("exp(30*y)")  # finite, but past where the function overflows


@pytest.mark.parametrize("sharpness", [1e4, 1e8])
def test_a_peak_as_a_constraint(sharpness):
    def mass(rate):  # of exp(rate·peak) - 1
        return math.pi / sharpness * (special.expi(rate) - np.euler_gamma - math.log(rate))

    mean = math.pi / sharpness * math.expm1(7) / 7 / (1 + mass(7))
    d = symme.solve({f"exp(-{sharpness}*((x - 0.71)**2 + (y - 0.23)**2))": mean}, SQUARE)
    assert d.multipliers == pytest.approx([math.log1p(mass(7)), -7], rel=1e-7)


def test_a_peak_of_a_constraint_outside_the_first_window():
    def over(function):
        return integrate.quad(function, -40, 40, points=[11.99, 12, 12.01], epsabs=0, limit=200)[0]

    def density(x):
        return math.exp(-x * x / 2 + 70 * math.exp(-1e6 * (x - 12) ** 2))

    total = over(density)
    peak = over(lambda x: density(x) * math.exp(-1e6 * (x - 12) ** 2)) / total
    square = over(lambda x: density(x) * x * x) / total
    d = symme.solve({"x**2": square, "y**2": 1, "exp(-1e6*(x - 12)**2)": peak}, PLANE)
    assert d.multipliers[1:] == pytest.approx([0.5, 0.5, -70], rel=1e-6)
