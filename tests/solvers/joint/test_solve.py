"""Densities of several variables, against closed forms and plain quadrature."""

import itertools
import math
import pickle
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy
from scipy import stats

import symme
from symme.cli import main

SQUARE, PLANE = dict.fromkeys("xy", (0, 1)), dict.fromkeys("xy")
HALF = Fraction(1, 2)


def moments(order, centre=(0, 0), scale=1, slope=0, rest=1, fourth=(3, 3)):
    """Of x = centre + scale·(u, slope·u + rest·v), for independent symmetric u and v."""
    u, v = sympy.symbols("u v")
    x, y = centre[0] + scale * u, centre[1] + scale * (slope * u + rest * v)
    first, second = ((1, 0, 1, 0, m, 0, 15) for m in fourth)
    return {
        f"x**{i}*y**{j}": sum(
            c * first[a] * second[b] for (a, b), c in sympy.Poly(x**i * y**j, u, v).terms()
        )
        for i, j in itertools.product(range(order + 1), repeat=2)
        if 0 < i + j <= order
    }


@pytest.mark.parametrize(
    ("support", "order", "centre", "scale", "rest"),
    [
        (SQUARE, 4, (HALF, HALF), Fraction(1, 10**6), 1),
        (SQUARE, 4, (HALF, HALF), Fraction(1, 100), Fraction(1, 10**4)),
        (PLANE, 3, (0, 0), 1, 1),
        (PLANE, 6, (1000, -(10**6)), 3, HALF),
    ],
)
def test_a_normal_is_found_wherever_it_is(support, order, centre, scale, rest):
    d = symme.solve(moments(order, centre, scale, 1, rest), support)
    assert d.entropy() == pytest.approx(math.log(2 * math.pi * math.e * scale**2 * rest), abs=1e-9)
    truth = stats.norm(float(centre[1]), float(scale) * math.hypot(1, rest))
    assert d.marginal("y").cdf(truth.ppf([0.01, 0.7])) == pytest.approx([0.01, 0.7], abs=1e-8)


@pytest.mark.parametrize(
    ("constraints", "support", "entropy"),
    [
        ({"x": "1e-7", "y": "0.99999"}, SQUARE, 2 + math.log(1e-12)),
        ({"x < y": 0.9}, SQUARE, -0.9 * math.log(1.8) - 0.1 * math.log(0.2)),
        ({"x < 1/2 and y < 1/3": 0.5}, SQUARE, -(math.log(3) + math.log(0.6)) / 2),
        ({"log(x)": -2, "log(1 - y)": -3}, SQUARE, math.log(6) - 3),
        ({"x**2 + y**2": 1e6}, PLANE, math.log(math.pi * math.e * 1e6)),
        ({"abs(x)": 1, "abs(y)": 300}, PLANE, 2 + math.log(1200)),
        ({"x": 1, "y": 200}, dict.fromkeys("xy", (0, math.inf)), 2 + math.log(200)),
    ],
)
def test_closed_forms_and_their_draws(constraints, support, entropy):
    d = pickle.loads(pickle.dumps(symme.solve(constraints, support)))
    assert d.entropy() == pytest.approx(entropy, abs=1e-9)
    draws = d.rvs(4000, random_state=0)
    assert stats.kstest(draws[:, 1], d.marginal(1).cdf).pvalue > 1e-3
    assert abs(d.logpdf(draws).mean() + entropy) < 0.15


def test_a_ridge_loses_mass_at_the_corners():
    d = symme.solve({"(x - y)**2": "1e-8"}, SQUARE)
    rate = d.multipliers[1]
    assert math.exp(d.multipliers[0]) == pytest.approx(math.sqrt(math.pi / rate) - 1 / rate, 1e-10)


@pytest.mark.parametrize(
    ("constraints", "support", "error"),
    [
        ({"x*y": 1}, SQUARE, symme.InfeasibleError),
        ({"x": 0.2, "x*y": 0.3}, SQUARE, symme.InfeasibleError),
        ({"x": (0.1, 0.2), "x*y": (0.3, 0.4)}, SQUARE, symme.InfeasibleError),
        ({"x < y": 0.9, "x < y/2": 0.95}, SQUARE, symme.InfeasibleError),
        (moments(4, fourth=(4, 2)), PLANE, symme.NoMaximumError),
        (moments(2) | {"x**4": 4}, PLANE, symme.NoMaximumError),
        (moments(2, scale=1000) | {"x**4": 4e12, "y**4": 5e12}, PLANE, symme.NoMaximumError),
        ({"x**2": 1, "x*y": 0}, PLANE, symme.NoMaximumError),
        ({"(x - y)**2": 1}, PLANE, symme.NoMaximumError),
        (
            {k: float(v) for k, v in moments(6, (1000, 1000)).items()},
            dict.fromkeys("xy", (995, 1005)),
            symme.PrecisionError,
        ),
        ({"a": 0.5}, dict.fromkeys("abcde", (0, 1)), symme.InputError),
        ({"log(x - y)": -1}, SQUARE, symme.InputError),
    ],
)
def test_refusals(constraints, support, error):
    with pytest.raises(error):
        symme.solve(constraints, support)


def test_uncertain_values():
    d = symme.solve({"x": (0.1, 0.3), "y": (0.4, 0.6)}, SQUARE)
    assert d.mean() == pytest.approx([0.3, 0.5], abs=1e-12)
    noisy = symme.solve({"x*y": 0.3}, SQUARE, errors=[0.01])
    assert noisy.expect("x*y") == pytest.approx(0.29, abs=1e-7)


@pytest.mark.parametrize("size", [2, 3, 4])
def test_a_fit_has_the_moments_of_its_sample(size):
    x = np.random.default_rng(size).beta(2, 4, (500, size))
    d = symme.fit(x + 1e6, order=3, support=[(1e6, 1e6 + 1)] * size)
    u, weights = np.polynomial.legendre.leggauss(24)
    nodes = np.stack(np.meshgrid(*[(u + 1) / 2] * size, indexing="ij"), axis=-1)
    mass = d.pdf(nodes + 1e6) * math.prod(np.ix_(*[weights / 2] * size))
    found = (mass * nodes[..., 0] ** 2 * nodes[..., -1]).sum()
    assert found == pytest.approx(np.mean(x[:, 0] ** 2 * x[:, -1]), rel=1e-7)


def test_the_estimator_takes_columns_and_gives_new_points_a_density():
    estimator = pytest.importorskip("symme.interop.sklearn").MaximumEntropyDensity()
    x = np.random.default_rng(0).lognormal(size=(2400, 2))
    assert np.exp(estimator.fit(x[:400]).score_samples(x[400:])).min() > 0
    assert estimator.sample(5, 0).shape == (5, 2)
    assert estimator.density_.marginal("x").mean() == pytest.approx(estimator.density_.mean()[0])


def test_a_reference_meets_a_series_and_judges_answers():
    r = symme.reference({"x*y": "0.3"}, SQUARE, digits=30)
    with mpmath.workdps(45):
        first, rate = r.multipliers
        terms = [(-rate) ** n / mpmath.factorial(n) / mpmath.exp(first) for n in range(60)]
        assert abs(sum(t / (n + 1) ** 2 for n, t in enumerate(terms)) - 1) < 1e-30
        assert abs(10 * sum(t / (n + 2) ** 2 for n, t in enumerate(terms)) - 3) < 1e-29
    assert symme.verify(r.density).digits >= 12
    assert symme.verify([0.25645, -0.9351], {"x*y": "0.3"}, SQUARE, digits=10).digits in (4, 5)


def test_the_command_fits_columns(tmp_path, capsys):
    x = np.random.default_rng(0).beta(2, 3, (200, 2))
    np.savetxt(path := tmp_path / "t.csv", x, delimiter=",", header="a,b", comments="")
    saved, ranges = tmp_path / "d.json", ["--range", "a", "0", "1", "--range", "b", "0", "1"]
    assert not main(
        ["fit", str(path), "--columns", "a", "b", "--order", "2", *ranges, "--save", str(saved)]
    )
    assert "correlation with a" in capsys.readouterr().out
    assert symme.load(saved).cov() == pytest.approx(np.cov(x.T, bias=True), abs=1e-10)


def mixed_moments(x, order):
    names, powers = "xyzw"[: x.shape[1]], itertools.product(range(order + 1), repeat=x.shape[1])
    return {
        "*".join(map("{}**{}".format, names, p)): (x**p).prod(axis=1).mean()
        for p in powers
        if 0 < sum(p) <= order
    }


def test_a_cloud_with_hard_edges_needs_few_steps():
    a, b, c = np.random.default_rng(0).uniform(-1, 1, (3, 3000))
    x = np.column_stack([a + 0.6 * b * c, b + 0.7 * a**2 + 0.3 * c, c + 0.8 * a * b])
    d = symme.solve(mixed_moments(x, 6), dict.fromkeys("xyz", (-3, 3)))
    assert d.report.iterations < 150
    u, weights = np.polynomial.legendre.leggauss(110)
    nodes = np.stack(np.meshgrid(*[3 * u] * 3, indexing="ij"), axis=-1)
    mass = d.pdf(nodes) * math.prod(np.ix_(*[3 * weights] * 3))
    found = (mass * nodes[..., 0] ** 2 * nodes[..., 1] ** 4).sum()
    assert found == pytest.approx(np.mean(x[:, 0] ** 2 * x[:, 1] ** 4), rel=1e-6)


def test_four_variables_to_order_eight_and_no_further():
    def tilted(order):
        powers = (p for p in itertools.product(range(order + 1), repeat=4) if 0 < sum(p) <= order)
        # The density is (2 + x)·(2 + w)/64, and so no member of the family.
        even, tilt = [(1 - k % 2) / (k + 1) for k in range(11)], [1, 0, 0, 1]
        return {
            "x**{}*y**{}*z**{}*w**{}".format(*p): math.prod(
                even[k] + slope * even[k + 1] / 2 for k, slope in zip(p, tilt, strict=True)
            )
            for p in powers
        }

    box = dict.fromkeys("xyzw", (-1, 1))
    d = symme.solve(tilted(8), box)
    assert len(d.multipliers) == 495
    assert d.pdf([0.5, 0.1, -0.7, -0.3]) == pytest.approx(2.5 * 1.7 / 64, rel=1e-4)
    with pytest.raises(symme.InputError, match="500 terms"):
        symme.solve({"(x + y + z + w)**9": 0}, box)
