"""Priors, discrete axes, layers along walls and open space: drawn multipliers must come back."""

import contextlib
import itertools
import math
import pickle
from math import inf

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import symme

PLANE, SQUARE, SPACE = dict.fromkeys("xy"), dict.fromkeys("xy", (0, 1)), dict.fromkeys("xyz")
SPEED = "(x**2 + y**2 + z**2)"
CLASSES = {"k == 1": 0.3, "(k == 1)*u": 1.5, "(k == 4)*u": -0.7, "(k == 1)*u**2": 7.8}
CLASSES |= {"(k == 4)*u**2": 3.5}
drawn = settings(max_examples=8, deadline=None, derandomize=True)


def gauss(*edges, count=40):
    u, weights = np.polynomial.legendre.leggauss(count)
    starts, widths = np.array(edges[:-1])[:, None], np.diff(edges)[:, None]
    return (starts + widths * (u + 1) / 2).ravel(), (widths * weights / 2).ravel()


def summed(points):
    return np.array(points, dtype=float), np.ones(len(points))


def check(multipliers, rules, support, prior=None, **more):
    """Solve for the means that these multipliers give on a product of the rules."""
    nodes = dict(zip(rules, np.ix_(*(x for x, _ in rules.values())), strict=True))

    def values(formula):
        return sympy.lambdify(list(rules), sympy.sympify(formula), "scipy")(*nodes.values())

    table = dict(zip(multipliers, map(values, multipliers), strict=True))
    density = np.exp(-sum(multipliers[g] * table[g] for g in table)) * values(prior or "1")
    mass = density * math.prod(np.ix_(*(weights for _, weights in rules.values())))
    total = mass.sum()
    means = {g: (mass * table[g]).sum() / total for g in table}
    d = symme.solve(means, support, prior=prior, **more)
    expected = [math.log(total), *multipliers.values()]
    assert d.multipliers == pytest.approx(expected, rel=1e-6, abs=1e-7)
    entropy = -(mass / total * np.log(density / total + 1e-300)).sum()
    assert d.entropy() == pytest.approx(entropy, abs=1e-8)
    assert d.relative_entropy() == pytest.approx(np.dot(expected, [1, *means.values()]), abs=1e-8)
    assert d.mean() == pytest.approx([(mass * x).sum() / total for x in nodes.values()], abs=1e-7)


@drawn
@given(
    st.floats(-2, 2),
    st.floats(-0.3, 0.3),
    st.sampled_from(
        [
            "exp(-(x**2 - x*y + y**2))",
            "exp(-x**4 - y**2)/cosh(x - 1)",
            "exp(-x**2 - y**2)/(2 + x*y + x**2 + y**2)",
        ]
    ),
)
def test_a_prior_on_the_plane(slope, twist, prior):
    rule = gauss(*range(-12, 13, 3))
    check({"x": slope, "x*y": twist}, {"x": rule, "y": rule}, PLANE, prior)


@drawn
@given(
    st.floats(-5, 5),
    st.floats(-5, 5),
    st.sampled_from(["(1 + x)**2*(2 - y)", "1 + x*y", "exp(x*y)"]),
)
def test_a_prior_on_a_box(first, second, prior):
    check({"y": first, "x*y": second}, {"x": gauss(0, 1), "y": gauss(0, 1)}, SQUARE, prior)


@drawn
@given(st.floats(-0.5, 0.5), st.floats(0.05, 2), st.integers(3, 400), st.booleans())
def test_a_discrete_axis(share, rate, count, has_prior):
    points = range(1, count + 1)
    rules = {"n": summed(points), "u": gauss(0, *np.geomspace(1e-3, 1e3, 7))}
    multipliers = {"n": share / count, "n*u": rate}
    check(multipliers, rules, {"u": (0, inf)}, "1/n" if has_prior else None, points={"n": points})


@drawn
@given(st.floats(-0.9, 1), st.floats(-3, 0), st.floats(3, 7))
def test_layers_along_the_walls(share, log_rate, decades):
    rate, rule = 10**log_rate, gauss(1, *(1 + np.geomspace(1e-7, 10**decades, 15)), count=30)
    box = dict.fromkeys("xy", (1, 1 + 10**decades))
    check({"x": share * rate, "x*y": rate}, {"x": rule, "y": rule}, box)


@drawn
@given(st.floats(-0.5, 0.5), st.floats(-0.15, 0.15), st.floats(0.03, 0.3))
def test_three_unbounded_variables(shear, flux, fourth):
    multipliers = {"x": 0.1, "x*z": shear, "y**2": 0.2, f"x*{SPEED}": flux, f"{SPEED}**2": fourth}
    check(multipliers, dict.fromkeys("xyz", gauss(-9, 0, 9, count=48)), SPACE)


def gas(flux, fourth):
    means = dict.fromkeys(["x", "y", "z", "x*y", "x*z", "y*z", f"y*{SPEED}", f"z*{SPEED}"], 0)
    return means | {"x**2": 1, "y**2": 1, "z**2": 1, f"x*{SPEED}": flux, f"{SPEED}**2": fourth}


def test_four_unbounded_variables():
    # f ∝ exp(-λ·r⁴) has E[r⁴] = 1/λ and Z = π²/(2·λ).
    d = symme.solve({"(x**2 + y**2 + z**2 + w**2)**2": 20}, dict.fromkeys("xyzw"))
    assert d.multipliers == pytest.approx([math.log(10 * math.pi**2), 0.05])


def test_all_the_mass_on_one_point_is_not_called_impossible():
    d = symme.solve({"n": 1, "n*u": 0.3}, {"u": (0, 1)}, points={"n": [0, 1]})
    assert d.mean() == pytest.approx([1, 0.3], abs=1e-9)
    with contextlib.suppress(symme.ConvergenceError):
        d = symme.solve({"n": 0, "u": 0.3}, {"u": (0, 1)}, points={"n": range(5)})
        assert d.mean() == pytest.approx([0, 0.3], abs=1e-9)


def test_an_endless_run_beside_a_length(tmp_path):
    more = {"points": {"n": [0, 1, ...]}, "prior": "u**n/factorial(n)"}
    symme.solve({"u": 6}, {"u": (0, inf)}, **more).save(tmp_path / "d.json")
    d = symme.load(tmp_path / "d.json")  # u is exponential, and n is Poisson with the mean u
    assert d.marginal("n").pmf([0, 30]) == pytest.approx(stats.geom(1 / 7).pmf([1, 31]))
    assert d.cov().ravel() == pytest.approx([42, 36, 36, 36])


def test_a_gas_at_equilibrium_and_past_it():
    assert symme.solve(gas(0, 15), SPACE).entropy() == pytest.approx(3 * stats.norm.entropy())
    with pytest.raises(symme.NoMaximumError):
        symme.solve(gas(0, 16), SPACE)


@pytest.mark.parametrize(
    ("constraints", "support", "prior", "mean"),
    [
        ({"x": 1e6}, PLANE, "exp(-(x**2 - x*y + y**2))", [1e6, 5e5]),
        ({"x": 1}, PLANE, "exp(-x**2 - 1e6*(y - 1e4)**2)", [1, 1e4]),
        ({"x": 1}, PLANE, "exp(-x**2 - 1e6*(y - x)**2)", [1, 1]),
        ({}, PLANE, "exp(-x**2 - y**2) + exp(-(x - 30)**2 - (y - 20)**2)", [15, 10]),
        ({}, SQUARE, "x**-0.5*(1 - y)**-0.75", [1 / 3, 0.8]),
        ({}, SQUARE, "1 + 1e8/pi*exp(-1e8*((x - 0.3)**2 + (y - 0.9)**2))", [0.4, 0.7]),
        ({"x": 0.3}, SQUARE, "x < y", [0.3, 0.65]),
        ({"y": 2}, dict.fromkeys("xy", (0, inf)), "(x > 500)*exp(-x)", [501, 2]),
    ],
)
def test_a_prior_is_found_wherever_it_is(constraints, support, prior, mean):
    assert symme.solve(constraints, support, prior=prior).mean() == pytest.approx(mean, rel=1e-9)


def test_the_formula_and_the_jacobian_under_a_prior():
    d = symme.solve({"x": 1}, PLANE, prior="exp(-(x**2 - x*y + y**2))")
    assert float(d.expr.subs({"x": 0.3, "y": 0.4})) == pytest.approx(d.pdf([0.3, 0.4]))
    assert d.jacobian("y") == pytest.approx([0.5])
    assert d.jacobian().ravel() == pytest.approx([1.5, -1.5])


def test_errors_and_intervals_under_a_prior():
    prior = "exp(-(x - 3)**2/2 - (y - x)**2/2)"
    noisy = symme.solve({"x": 1}, PLANE, prior=prior, errors=[0.5])
    assert noisy.mean() == pytest.approx([1.5, 1.5], abs=1e-6)
    assert symme.solve({"x": (0, 2)}, PLANE, prior=prior).mean() == pytest.approx([2, 2])


@pytest.mark.parametrize(
    ("constraints", "support", "more", "error"),
    [
        ({"x": 0.3}, SQUARE, {"prior": "x - y"}, symme.InputError),
        ({"x": 0.3}, SQUARE, {"prior": "x - 1/2"}, symme.InputError),
        ({"x": 0.3}, SQUARE, {"prior": "x > 1 + y"}, symme.InputError),
        ({"x": 0.3}, SQUARE, {"prior": stats.norm()}, symme.InputError),
        ({"x": 0.9}, SQUARE, {"prior": "x < y/2"}, symme.InfeasibleError),
        ({"x**2": 1, "x**4": 4}, PLANE, {"prior": "exp(-x**2 - y**2)"}, symme.NoMaximumError),
        (
            {"n": 1.5, "n**2": 2.3},
            {"u": (0, 1)},
            {"points": {"n": range(4)}},
            symme.InfeasibleError,
        ),
        ({"n": 1}, {"u": (0, inf)}, {"points": {"n": range(4)}}, symme.NoMaximumError),
        ({"n": 1}, {"u": (0, 1)}, {"points": {"n": [1]}}, symme.InputError),
        ({"u": 0.4}, {"u": (0, 1)}, {"points": {"u": [1, 2]}}, symme.InputError),
        ({"x": 0.4}, SQUARE, {"points": [1, 2]}, symme.InputError),
    ],
)
def test_refusals(constraints, support, more, error):
    with pytest.raises(error):
        symme.solve(constraints, support, **more)


def test_a_reference_refuses_what_it_would_ignore():
    with pytest.raises(symme.InputError, match="prior"):
        symme.reference({"x": "0.3"}, SQUARE, prior="1 + x")
    with pytest.raises(symme.InputError, match="points"):
        symme.verify(symme.solve({"n*u": 0.3}, {"u": (0, 1)}, points={"n": [0, 1]}))


def test_every_view_of_two_normal_classes(tmp_path):
    symme.solve(CLASSES, {"u": None}, points={"k": [4, 1]}).save(tmp_path / "d.json")
    d = pickle.loads(pickle.dumps(symme.load(tmp_path / "d.json")))
    first, second = stats.norm(5, 1), stats.norm(-1, 2)
    assert (d.names, d.discrete) == (("k", "u"), ("k",))
    expected = [0.3 * first.pdf(4), 0.7 * second.pdf(4), 0]
    assert d.pdf([[1, 4], [4, 4], [2, 4]]) == pytest.approx(expected)
    assert max(map(abs, d.report.residuals.values())) < 1e-9
    d.marginal("k").save(tmp_path / "k.json")
    assert symme.load(tmp_path / "k.json").pmf([1, 2, 4]) == pytest.approx([0.3, 0, 0.7])
    assert d.marginal("k").probabilities == pytest.approx([0.7, 0.3])
    assert d.jacobian("u") == pytest.approx([0, 1, 1, 0, 0], abs=1e-8)

    def cdf(u):
        return 0.3 * first.cdf(u) + 0.7 * second.cdf(u)

    assert d.marginal("u").cdf([0, 4]) == pytest.approx(cdf([0, 4]))
    below = 0.3 * first.cdf(1) + 0.7 * second.cdf(4)
    assert [d.expect("u < k"), d.expect(lambda u, k: u < k)] == pytest.approx([below, below])
    k, u = d.rvs(4000, random_state=0).T
    assert set(k) == {1, 4} and stats.binomtest(int((k == 1).sum()), 4000, 0.3).pvalue > 1e-3
    assert stats.kstest(u[k == 1], first.cdf).pvalue > 1e-3
    pyplot = pytest.importorskip("matplotlib.pyplot")
    labels = d.plot(np.column_stack([k, u])).get_legend_handles_labels()[1]
    pyplot.close("all")
    assert labels == ["k = 1", "k = 4"]


def test_a_jump_between_a_count_and_a_length():
    d = symme.solve({"u < n": 0.8}, {"u": (0, 6)}, points={"n": range(1, 6)})
    assert d.marginal("u").pdf([0.5, 5.5]) == pytest.approx([0.8 / 3, 0.2 / 3])
    assert d.marginal("n").pmf(1) == pytest.approx((0.8 + 5 * 0.2) / 15)


def test_spins_beside_a_field():
    points = dict.fromkeys("st", (-1, 1))
    d = symme.solve({"s*t": 0.2, "s**2": 1, "s*u": 0.6, "u**2": 1}, {"u": None}, points=points)
    for s, t in itertools.product((-1, 1), repeat=2):
        expected = (1 + 0.2 * s * t) / 4 * stats.norm(0.6 * s, 0.8).pdf(0.3)
        assert d.pdf([s, t, 0.3]) == pytest.approx(expected)
