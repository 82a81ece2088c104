"""`jacobian` agrees with differences of whole solves."""

from math import inf

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import symme

PLANE = {"x": (-inf, inf), "y": (-inf, inf)}
CASES = {
    "powers": ({"x": 0.1, "x**2": 1, "x**3": 0.5, "x**4": 2.6}, {}, "x**5"),
    "far": ({"x": 100.4, "x**2": 10080.2}, {"support": (100, 101)}, "x > 100.7"),
    "formulas": ({"x": 2, "log(x)": 0.4}, {"support": (0, inf)}, "exp(1j*x)/sqrt(x)"),
    "prior": ({"x": 3}, {"prior": stats.gamma(2)}, np.cos),
    "points": ({"x": 4, "x == 2": 0.1}, {"points": range(6, 0, -1)}, "1/x"),
    "mass": ({"x": 1.2, "x**2": 0.7, "1": 3}, {"support": (0, 1)}, "x**3"),
    "errors": (
        {"x": 0.3, "x**2": 0.12, "x**3": 0.06},
        {"support": (0, 1), "errors": [0, 0.004, 0.002]},
        "sqrt(x)",
    ),
    "slack error": ({"x": 0.3, "x**2": 0.15}, {"support": (0, 1), "errors": [0, 0.1]}, "x**2"),
    "spins": ({"s": 0.1, "s*t": 0.3}, {"points": {"s": [1, -1], "t": [0, 1, 2]}}, "t**2"),
    "joint": ({"x": 0.4, "y": 0.6, "x*y": 0.27}, {"support": {"x": (0, 1), "y": (0, 1)}}, "x < y"),
}


@pytest.mark.parametrize("name", CASES)
def test_against_differences(name):
    values, options, func = CASES[name]
    density, step = symme.solve(values, **options), 1e-7 if name == "far" else 2e-6
    columns = []
    for key in [key for key in values if key != "1"]:
        up, down = (symme.solve(values | {key: values[key] + h}, **options) for h in (step, -step))
        changes = [up.expect(func) - down.expect(func), *(up.multipliers - down.multipliers)]
        columns.append(np.array(changes) / (2 * step))
    expected, tolerance = np.transpose(columns), 1e-3 if name == "far" else 1e-5
    assert density.jacobian(func) == approx(expected[0], rel=tolerance, abs=1e-7)
    assert density.jacobian() == approx(expected[1:].real, rel=tolerance, abs=1e-7)


def test_an_interval_counts_only_where_it_holds():
    held = symme.solve({"x": 0.3, "x**2": (0.1, 0.11), "x**3": (0, 1)}, (0, 1))
    plain = symme.solve({"x": 0.3, "x**2": 0.11}, (0, 1))
    assert held.jacobian("x**4") == approx([*plain.jacobian("x**4"), 0])


def test_a_constraint_dropped_on_a_face_is_put_back():
    """Under the normal, x**5 less its projection on the lower powers is a Hermite polynomial."""
    assert symme.solve([1, 0, 1, 0, 3]).jacobian("x**5") == approx([-15, 0, 10, 0], abs=1e-9)
    values = {"x**2": 1, "y**2": 1, "x*y": 0, "x**4": 3}
    assert symme.solve(values, PLANE).jacobian("x**6") == approx([-45, 0, 0, 15], abs=1e-6)


def test_values_that_cannot_move_alone():
    found = symme.solve({"x < 1": 0, "x < 2": 0.4}, (0, 3)).jacobian("x")
    assert np.isnan(found[0])
    assert found[1] == approx(-1)
    halves = symme.solve({"x < 1": 0.3, "x >= 1": 0.7}, (0, 2))
    assert halves.jacobian("x") @ [1, -1] == approx(-1)


def test_a_fit_and_a_density_with_no_constraints():
    fit = symme.fit(np.random.default_rng(0).normal(size=500), order=4)
    last = fit.problem.stated_formulas[-1]
    assert fit.jacobian(last) == approx(np.eye(len(fit.problem.names))[-1], abs=1e-8)
    assert symme.solve([1], (0, 1)).jacobian("x").shape == (0,)
