"""Means under a reference, and their derivatives."""

from math import inf

import mpmath
import numpy as np
import pytest
from mpmath import mpf, ncdf, npdf, pi, sqrt

import symme

DIGITS = 20
PROBLEMS = {
    "normal": {"constraints": [1, 0, 1]},
    "uniform": {"constraints": [1], "support": (0, 1)},
    "exponential": {"constraints": [1, 1], "support": (0, inf)},
    "cauchy": {"constraints": [1], "prior": "1/(1 + x**2)"},
    "coin": {"constraints": {"x": "1/4"}, "points": [0, 1]},
    "square": {"constraints": {"x": "1/2"}, "support": {"x": (0, 1), "y": (0, 1)}},
    "plane": {
        "constraints": {"x": 0, "y": 0, "x**2": 1, "x*y": "1/2", "y**2": 1},
        "support": dict.fromkeys("xy", (-inf, inf)),
    },
}


@pytest.fixture(autouse=True)
def many_digits():
    with mpmath.workdps(60):
        yield


def reference(name):
    return symme.reference(**PROBLEMS[name], digits=DIGITS)


@pytest.mark.parametrize(
    ("name", "func", "true"),
    [
        ("normal", lambda x: -1.2 < x < -1.1994, lambda: ncdf(-1.1994) - ncdf(-1.2)),
        ("normal", "2 < x < 2.000000001", lambda: ncdf(2 + mpf("1e-9")) - ncdf(2)),
        ("normal", lambda x: npdf(x, 0.4, 2**-13), lambda: npdf(0.4, 0, sqrt(1 + mpf(2) ** -26))),
        ("uniform", "exp(-1e16*(x - 0.61)**2)", lambda: sqrt(pi) / 10**8),
        ("normal", "x > 3000", lambda: ncdf(-3000)),
        ("normal", "exp(20*x)", lambda: mpmath.exp(200)),
        ("normal", mpmath.expj, lambda: mpmath.exp(-0.5)),
        ("exponential", "exp(3j*x)", lambda: 1 / (1 - mpf(3) * 1j)),
        ("exponential", "exp(0.999*x)", lambda: 1000),
        ("uniform", lambda x: mpmath.log(1 - x * x), lambda: 2 * mpmath.log(2) - 2),
        ("uniform", "(1 - x)**-0.9", lambda: 10),
        ("uniform", lambda x: abs(x - pi / 4) ** -0.5, lambda: sqrt(pi) + sqrt(4 - pi)),
        ("uniform", lambda x: abs(x - mpf(1) / 3), lambda: mpf(5) / 18),
        ("uniform", "loggamma(x)", lambda: mpmath.log(2 * pi) / 2),
        ("coin", "exp(1j*pi*x/2)", lambda: 0.75 + 0.25j),
        ("square", "x + y < 1/3", lambda: mpf(1) / 18),
        ("square", "log(x)*y", lambda: -0.5),
        ("square", lambda y: y * y, lambda: mpf(1) / 3),
        ("square", "exp(1j*x)*y**2", lambda: (mpmath.expj(1) - 1) / 3j),
        ("plane", "x > 0 and y > 0", lambda: mpf(1) / 3),
        ("plane", "exp(3*x)", lambda: mpmath.exp(4.5)),
    ],
)
def test_every_digit_of_a_mean(name, func, true):
    assert abs(reference(name).expect(func) / true() - 1) < 10.0**-DIGITS


@pytest.mark.parametrize(
    ("name", "func", "true"),
    [
        ("uniform", "1/x", "+inf"),
        ("uniform", lambda x: 1 / (x - 1), "-inf"),
        ("uniform", lambda x: (x - mpf(1) / 3) ** -2, "+inf"),
        ("uniform", "tan(2*x)**2", "+inf"),
        ("uniform", "1/(x - 0.3)**3", "nan"),
        ("normal", lambda x: 1 / x, "nan"),
        ("normal", "exp(x**2/2)", "+inf"),
        ("normal", "1 + 1e-100*x*exp(x**2)", "nan"),
        ("normal", "sqrt(x)", "nan"),
        ("exponential", mpmath.exp, "+inf"),
        ("cauchy", None, "nan"),
        ("square", "1/x", "+inf"),
    ],
)
def test_a_mean_that_does_not_exist(name, func, true):
    assert str(reference(name).expect(func)) == true


def test_endless_oscillation_is_refused(monkeypatch):
    monkeypatch.setattr("symme.references.quadrature._MAX_ESTIMATES", 200)
    with pytest.raises(symme.ConvergenceError, match="oscillate"):
        reference("cauchy").expect("cos(x)")


def test_a_joint_function_with_a_narrow_window_is_not_missed(monkeypatch):
    monkeypatch.setattr("symme.references.joint_means._MAX_RULES", 2)
    with pytest.raises(symme.ConvergenceError, match="as a formula"):
        reference("square").expect(lambda x, y: 0.37 < x < 0.371)


def test_a_covariance_far_from_zero():
    far = symme.reference({"y": "1/2"}, {"x": (10**6, 10**6 + 1), "y": (0, 1)}, digits=DIGITS)
    assert abs(far.cov()[0][0] * 12 - 1) < 10.0**-DIGITS


@pytest.mark.parametrize(
    ("values", "rest", "func"),
    [
        ({"x": "0.4", "x**2": "0.2"}, {"support": (0, 1)}, "x > 1/3"),
        ({"x": 2, "log(x)": "0.4"}, {"support": (0, inf)}, "exp(1j*x)"),
        ({"x": "4.5", "x**2": 22}, {"points": range(1, 7), "errors": ["0.1", "0.4"]}, "x**3"),
        ({"x": "0.4", "x*y": "0.15"}, {"support": {"x": (0, 1), "y": (0, 1)}}, "y**2"),
    ],
)
def test_the_jacobian_is_that_of_differences(values, rest, func):
    def results(name, step):
        moved = symme.reference(values | {name: mpf(values[name]) + step}, **rest, digits=34)
        return np.array([*moved.multipliers, moved.expect(func)])

    found, step = symme.reference(values, **rest, digits=DIGITS), mpf("1e-13")
    true = np.array([(results(name, step) - results(name, -step)) / (2 * step) for name in values])
    gaps = np.array([*found.jacobian(), found.jacobian(func)]) - true.T
    assert abs(gaps).max() < abs(true).max() * 10.0**-DIGITS


def test_the_jacobian_of_a_limit_case_and_of_a_slack_interval():
    # To first order about the normal, E[x**6] is 15·a4 - 45·a2 + 15. The mass here is 2.
    found = symme.reference(symme.Moments.from_raw([2, 0, 2, 0, 6]), digits=DIGITS).jacobian("x**6")
    assert abs(np.array(found) - [0, -22.5, 0, 7.5]).max() < 1e-18
    slack = symme.reference({"x": (0, 1)}, (0, 1), digits=DIGITS)
    assert (slack.jacobian(), slack.jacobian("x")) == ([[0], [0]], [0])
