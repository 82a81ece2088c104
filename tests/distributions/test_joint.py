"""What a joint density tells its user: means, marginals, draws and formulas that must agree."""

import math

import numpy as np
import pytest
import sympy
from scipy import stats

import symme
from symme.solvers.joint.descent import Descent

PLANE, SQUARE = dict.fromkeys("xy"), dict.fromkeys("xy", (0, 1))
NORMAL = {"x": 0, "y": 0, "x**2": 1, "y**2": 1, "x*y": "0.3"}
QUADRANT = {"x": 1, "y": 2}, dict.fromkeys("xy", (0, math.inf))


@pytest.mark.parametrize(
    ("problem", "func", "mean"),
    [
        ((NORMAL, PLANE), "exp(12*x)", math.exp(72)),
        ((NORMAL, PLANE), lambda x, y: np.exp(-9 * y), math.exp(40.5)),
        (({**NORMAL, "x*y": "0.99"}, PLANE), "exp(10*y)", math.exp(50)),
        ((NORMAL, dict.fromkeys("xy", (-50, 50))), "exp(8*x)", math.exp(32)),
        ((NORMAL, PLANE), "x > 9", stats.norm.sf(9)),
        ((NORMAL, PLANE), "y < -25", stats.norm.sf(25)),
        ((NORMAL, PLANE), "x + y > 24", stats.norm.sf(24 / 2.6**0.5)),
        ((NORMAL, PLANE), "x > 50", 0),
        (QUADRANT, "exp(0.9*x)", 10),
        (QUADRANT, "x**20", math.factorial(20)),
    ],
)
def test_a_mean_follows_its_function_into_the_tails(problem, func, mean):
    assert symme.solve(*problem).expect(func) == pytest.approx(mean, rel=1e-8, abs=0)


def test_a_mean_past_floats_is_infinite_or_refused():
    assert symme.solve(*QUADRANT).expect("exp(x)") == math.inf
    with pytest.raises(symme.ConvergenceError, match="infinite"):
        symme.solve(NORMAL, PLANE).expect("exp(80*y)")


def test_a_warped_fit_takes_kinks_in_the_users_variables():
    d = symme.fit(np.random.default_rng(0).lognormal(size=(400, 2)) * [1, 2])
    u, weights = np.polynomial.legendre.leggauss(400)
    t, rates = np.tan(u * math.pi / 2), weights * math.pi / 2 / np.cos(u * math.pi / 2) ** 2
    gap, widths = np.tan((u + 1) * math.pi / 4), weights * math.pi / 4
    widths = widths * (1 + gap**2)
    above = d.pdf(np.stack(np.broadcast_arrays(t[:, None], t[:, None] + gap), axis=-1))
    assert d.expect("x < y") == pytest.approx(rates @ above @ widths, rel=1e-7)
    assert d.expect("max(y - x, 0)") == pytest.approx(rates @ above @ (widths * gap), rel=1e-7)
    assert d.expect("y <= 1") == pytest.approx(d.marginal("y").cdf(1), rel=1e-8)
    assert repr(d.marginal("y")) == "<WarpedMarginal of y, from -inf to inf>"
    assert "r.m.s." in str(d.report) and "peak" not in str(d.report)


@pytest.mark.parametrize("correlation", [0.9, 0.99, 0.9999])
def test_correlated_samples_are_fitted_on_product_grids(correlation, monkeypatch):
    run, dense = Descent.run, []
    monkeypatch.setattr(
        Descent, "run", lambda own, grid: dense.append(grid.slides) or run(own, grid)
    )
    covariance = [[1, correlation], [correlation, 1]]
    x = np.random.default_rng(0).multivariate_normal([0, 0], covariance, 300)
    assert symme.fit(x).cov() == pytest.approx(np.cov(x.T, bias=True))
    assert dense and not any(dense)


@pytest.mark.parametrize("seed", range(12))
def test_drawn_multipliers_come_back_and_all_views_agree(seed, tmp_path):
    random = np.random.default_rng(seed)
    size = 2 + seed % 3 // 2
    names, unit = "xyz"[:size], 10.0 ** random.integers(-9, 13, size)
    lower = random.choice([-0.5, 0.0, 3.0], size)
    powers = np.unique(random.integers(0, 3, (5, size)), axis=0)
    powers = powers[powers.any(axis=1)]
    u, weights = np.polynomial.legendre.leggauss(48)
    nodes = np.stack(np.meshgrid(*((u + 1) / 2 + a for a in lower), indexing="ij"), axis=-1)
    table = (nodes[..., None, :] ** powers).prod(axis=-1).reshape(-1, len(powers))
    drawn = random.normal(0, 6, len(powers)) / np.ptp(table, axis=0)
    mass = np.exp(-table @ drawn) * math.prod(np.ix_(*[weights / 2] * size)).ravel()
    total, units = mass.sum(), (unit**powers).prod(axis=1)
    mass, nodes = mass / total, nodes.reshape(-1, size) * unit
    formulas = ["*".join(f"{n}**{p}" for n, p in zip(names, row, strict=True)) for row in powers]
    box = {n: (a * s, (a + 1) * s) for n, a, s in zip(names, lower, unit, strict=True)}
    symme.solve(dict(zip(formulas, mass @ table * units, strict=True)), box).save(
        path := tmp_path / "d.json"
    )
    d = symme.load(path)
    assert d.multipliers[1:] * units == pytest.approx(drawn, rel=1e-6, abs=1e-8)
    assert d.multipliers[0] == pytest.approx(math.log(total * unit.prod()), abs=1e-5)
    point = nodes[mass.argmax()]
    stated = d.expr.subs(dict(zip(sympy.symbols(list(names)), point, strict=True)))
    assert float(stated) / d.pdf(point) == pytest.approx(1, rel=1e-9)
    mean, marginal = mass @ nodes[:, 1], d.marginal("y")
    for found in (d.mean()[1], d.expect("y"), marginal.mean()):
        assert found == pytest.approx(mean, rel=0, abs=1e-9 * unit[1])
    assert d.expect(f"y < {float(marginal.ppf(0.2))!r}") == pytest.approx(0.2, abs=1e-8)
    assert stats.kstest(d.rvs(2000, seed)[:, 1], marginal.cdf).pvalue > 1e-3


def test_moments_count_heavy_tails():
    d = symme.solve({"log(1 + x**2 + y**2)": "1/2"}, PLANE)  # f = 2 / (π·(1 + x² + y²)³)
    assert d.cov() == pytest.approx(np.eye(2) / 2, abs=1e-9)
    assert d.marginal("x").var() == pytest.approx(0.5, abs=1e-9)
    with pytest.raises(symme.ConvergenceError, match="infinite"):
        d.marginal("x").moment(4)


def test_a_marginal_follows_the_other_variable_into_the_tails():
    marginal = symme.solve({**NORMAL, "x*y": "0.8"}, PLANE).marginal("x")
    assert marginal.expect(lambda x: np.exp(12 * x)) == pytest.approx(math.exp(72), rel=1e-8)
    beyond = marginal.expect(lambda x: x, lb=12, conditional=True)
    assert beyond == pytest.approx(stats.norm.pdf(12) / stats.norm.sf(12), rel=1e-8)


def test_a_needle_in_three_variables_is_found():
    covariance = 0.0049 * (1 + 0.0009 * np.eye(3))
    pairs = zip(*np.triu_indices(3), strict=True)
    products = {f"{'xyz'[i]}*{'xyz'[j]}": covariance[i, j] + 0.25 for i, j in pairs}
    d = symme.solve(dict.fromkeys("xyz", 0.5) | products, dict.fromkeys("xyz", (0, 1)))
    assert d.entropy() == pytest.approx(stats.multivariate_normal(cov=covariance).entropy())


def test_a_warped_mean_is_right_or_refused():
    d = symme.fit(np.random.default_rng(0).lognormal(size=(400, 2)))
    decay = 2 / d.warps[0].scale
    mild = d.marginal("x").expect(lambda x: np.exp(0.3 * decay * x))
    assert d.expect(f"exp({0.3 * decay}*x)") == pytest.approx(mild, rel=1e-9)
    with pytest.raises(symme.ConvergenceError):
        d.expect(f"exp({0.6 * decay}*x)")  # 3e-7 of it lies where tanh has rounded to 1


def test_one_huge_outlier_does_not_spoil_an_automatic_fit(tmp_path):
    rows = np.random.default_rng(0).normal(size=(1000, 2))
    rows[0, 0] = 1e6
    symme.fit(rows).save(tmp_path / "fit.json")
    density = symme.load(tmp_path / "fit.json")
    assert density.marginal(0).ppf([0.25, 0.75]) == pytest.approx([-0.674, 0.674], abs=0.1)
    assert density.pdf(rows).min() > 0
    assert density.mean() == pytest.approx([0, 0], abs=0.2)
    assert np.diag(density.cov()) == pytest.approx([np.inf, 1], abs=0.2)
