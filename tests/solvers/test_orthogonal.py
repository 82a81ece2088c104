"""Chebyshev and Legendre moments past the degree that powers can take."""

import pickle

import numpy as np
import pytest
import sympy
from numpy.polynomial import Chebyshev, Legendre
from pytest import approx

import symme
from symme.errors import BoundaryRoundingError, InfeasibleError, InputError
from symme.problem.limits import MAX_DEGREE

FAMILIES = {"chebyshevt": Chebyshev, "legendre": Legendre}
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(20)
_PANELS = 600
ANGLES = (np.pi * (np.arange(_PANELS)[:, None] + (1 + _NODES) / 2) / _PANELS).ravel()
U, WEIGHTS = np.cos(ANGLES), np.tile(_WEIGHTS, _PANELS) * np.sin(ANGLES) * np.pi / (2 * _PANELS)
PEAKS = np.exp(-(((U - 0.3) / 0.05) ** 2) / 2) + 0.3 * np.exp(-(((U + 0.5) / 0.1) ** 2) / 2)


def moments(f, degree, family="chebyshevt", argument="x"):
    vander = {
        "chebyshevt": np.polynomial.chebyshev.chebvander,
        "legendre": np.polynomial.legendre.legvander,
    }
    means = (WEIGHTS * f) @ vander[family](U, degree) / (WEIGHTS @ f)
    return {f"{family}({k}, {argument})": means[k] for k in range(1, degree + 1)}


def exponent(family, degree):
    random = np.random.default_rng(degree)
    return FAMILIES[family](random.normal(size=degree + 1) / np.arange(1, degree + 2) ** 0.8)


@pytest.mark.parametrize(
    ("family", "degree"), [("chebyshevt", 41), ("legendre", 120), ("chebyshevt", MAX_DEGREE)]
)
def test_known_multipliers_are_found(family, degree):
    series = exponent(family, degree)
    f = np.exp(-series(U))
    d = symme.solve(moments(f, degree, family, "(x - 3)/2"), (1, 5))
    assert d.multipliers[1:] == approx(series.coef[1:], abs=1e-10)
    assert d.pdf(3 + 2 * U) == approx(f / (2 * WEIGHTS @ f), rel=1e-9)
    assert d.cdf(3) == approx(WEIGHTS @ (f * (U < 0)) / (WEIGHTS @ f), abs=1e-11)
    assert d.report.route == "orthogonal polynomials"
    assert max(map(abs, d.report.residuals.values())) < 1e-12
    assert 0 < d.report.sensitivity < 1e-9


def test_scaled_shifted_and_repeated_polynomials_keep_their_own_multipliers():
    series = exponent("legendre", 45)
    means = moments(np.exp(-series(U)), 45, "legendre")
    stated = {"legendre(0, x)": 1, "x + 2": means.pop("legendre(1, x)") + 2}
    scales = np.sqrt(2 * np.arange(2, 46) + 1)
    for k, (name, mean) in enumerate(means.items(), 2):
        stated[f"sqrt({2 * k + 1})*{name}"] = scales[k - 2] * mean
    stated["legendre(45, x)"] = means["legendre(45, x)"]
    d = symme.solve(stated, (-1, 1))
    assert d.multipliers[2:] == approx([series.coef[1], *series.coef[2:] / scales, 0], abs=1e-10)
    assert d.means() == approx(list(stated.values()), abs=1e-12)
    with pytest.raises(InfeasibleError, match="follows from"):
        symme.solve(stated | {"legendre(45, x)": 0.2}, (-1, 1))


def test_a_singular_prior():
    series = exponent("chebyshevt", 60)
    f = np.exp(-series(U)) / np.sin(ANGLES)
    d = symme.solve(moments(f, 60), (-1, 1), prior="1/sqrt(1 - x**2)")
    assert d.multipliers[1:] == approx(series.coef[1:], abs=1e-10)


def test_errors_let_a_density_with_gaps_be_found():
    means = moments(PEAKS, 60)
    with pytest.raises(BoundaryRoundingError, match="errors=") as refused:
        symme.solve(means, (-1, 1))
    assert 10 < refused.value.usable_order < refused.value.order
    d = symme.solve(means, (-1, 1), errors=[1e-5] * 60)
    assert sum((shift / 1e-5) ** 2 for shift in d.report.moved.values()) == approx(60, rel=1e-5)
    assert WEIGHTS @ abs(d.pdf(U) - PEAKS / (WEIGHTS @ PEAKS)) < 0.01


@pytest.mark.parametrize(
    ("stated", "errors", "order"),
    [
        (moments(PEAKS + 0.01, 80) | {"chebyshevt(70, x)": 0.6}, None, 70),
        (moments(PEAKS + 0.01, 50, "legendre") | {"legendre(47, x)": -0.3}, None, 47),
        (moments(PEAKS + 0.01, 50) | {"chebyshevt(50, x)": 0.9}, [1e-3] * 50, 50),
        ({"legendre(300, x)": -0.5}, None, 1),
    ],
)
def test_impossible_values_come_with_a_proof(stated, errors, order):
    with pytest.raises(InfeasibleError) as refused:
        symme.solve(stated, (-1, 1), errors=errors)
    assert (type(refused.value), refused.value.order) == (InfeasibleError, order)
    total = np.zeros(len(U))
    for name, weight in refused.value.combination.items():
        family, degree = name.partition(",")[0].split("(")
        total += weight * (FAMILIES[family].basis(int(degree))(U) - stated[name])
    assert total.min() > 0


def test_exact_values_of_a_point_mass_are_infeasible():
    with pytest.raises(InfeasibleError) as refused:
        symme.solve({f"chebyshevt({k}, x)": (-1) ** k for k in range(1, 51)}, (-1, 1))
    assert (refused.value.points, refused.value.masses) == ([-1], [1])


def test_a_high_degree_beside_another_formula():
    series = 0.4 * Chebyshev.basis(60)
    masses = WEIGHTS * np.exp(-series(U) - np.exp(U))
    masses /= masses.sum()
    x = sympy.Symbol("x")
    high = sympy.chebyshevt(60, x, evaluate=False)
    d = symme.solve({high: masses @ series(U) / 0.4, "exp(x)": masses @ np.exp(U)}, (-1, 1))
    assert d.multipliers[1:] == approx([0.4, 1], abs=1e-10)


def test_the_jacobian_intervals_and_copies(tmp_path):
    def solved(first):
        return symme.solve({"legendre(50, x)": first, "legendre(51, x)": (-1, 1)}, (-1, 1))

    d, step = solved(0.01), 1e-6
    slope = (solved(0.01 + step).multipliers - solved(0.01 - step).multipliers) / (2 * step)
    assert d.jacobian()[:, 0] == approx(slope, rel=1e-6)
    assert d.jacobian("legendre(50, x)") == approx([1, 0], abs=1e-10)
    assert solved((0.01, 0.02)).multipliers == approx(d.multipliers)
    d.save(tmp_path / "d.json")
    for copy in symme.load(tmp_path / "d.json"), pickle.loads(pickle.dumps(d)):
        assert (copy.pdf(U) == d.pdf(U)).all()
        assert copy.expect("legendre(50, x)") == approx(0.01, abs=1e-13)


def test_a_reference_agrees_and_is_saved(tmp_path):
    stated = {"chebyshevt(44, x)": "0.1"}, (-1, 1)
    symme.reference(*stated, digits=20).save(tmp_path / "r.json")
    precise = symme.load(tmp_path / "r.json")
    assert float(precise.pdf(0.3)) == approx(symme.solve(*stated).pdf(0.3), rel=1e-11)


@pytest.mark.parametrize(
    ("formula", "support", "reason"),
    [
        (f"chebyshevt({MAX_DEGREE + 1}, x)", (-1, 1), "whole degree"),
        ("chebyshevt(50, x**2)", (-1, 1), "linear"),
        ("legendre(50, x)", (0, 2), "within"),
        ("legendre(50, x)", (0, np.inf), "within"),
    ],
)
def test_limits(formula, support, reason):
    with pytest.raises(InputError, match=reason):
        symme.solve({formula: 0.1}, support)
