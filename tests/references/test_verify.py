import json
import math
import shlex
from math import inf
from types import SimpleNamespace

import mpmath
import numpy as np
import pytest
import scipy.stats

import symme
from symme.cli import main

UNIFORM = [1, "1/2", "1/3"], (0, 1)
NORMAL = [1, 0, 1]


@pytest.mark.parametrize(
    "stated",
    [
        {"constraints": [1, 0.4, 0.2, 0.12], "support": (0, 1)},
        {"constraints": {"log(x)": -10, "log(1 - x)": -5}, "support": (0, 1)},
        {"constraints": {"log(x)": "0.9"}, "support": (1, inf)},
        {"constraints": {"x": "0.3", "x <= 1/3": "0.8"}, "support": (0, 1)},
        {"constraints": {"x": 1}, "prior": scipy.stats.norm()},
        {"constraints": [1, 0, 1, 0, 3]},
        {"constraints": {"x": 4.5}, "points": range(1, 7), "prior": [1, 0, 2, 1, 1, 3]},
        {"constraints": [1], "support": (0, 3)},
    ],
)
def test_our_own_results(stated):
    assert 12 <= symme.verify(symme.solve(**stated)).digits <= 15
    assert symme.verify(symme.reference(**stated, digits=25)).digits == 25


@pytest.mark.parametrize("places", [3, 12, 40, 330])
def test_a_perturbed_multiplier(places):
    found = symme.verify([0, f"1e-{places}", 0], *UNIFORM, digits=places + 5)
    size = 10.0**-places
    assert found.digits == places - 1
    assert found.distance == pytest.approx(size, rel=1e-2, abs=0)
    assert found.normalisation == pytest.approx(-size / 2, rel=1e-2, abs=0)
    assert found.residuals["x**2"] == pytest.approx(-size / 4, rel=1e-2, abs=0)
    assert found.entropy_gap == pytest.approx(-size / 2, rel=1e-2, abs=0)


@pytest.mark.parametrize("last", ["-1e-40", "-1e-200"])
def test_multipliers_that_turn_up_far_out_are_no_density(last):
    right = list(symme.reference(NORMAL).multipliers)
    assert symme.verify([*right, 0, 0], [1, 0, 1, 0, 3], digits=20).digits == 20
    assert symme.verify([*right, 0, last], [1, 0, 1, 0, 3], digits=20).digits == 0


def test_a_wrong_density_with_the_right_moments():
    laplace = scipy.stats.laplace(scale=0.5**0.5)
    found = symme.verify(laplace, NORMAL)
    assert max(map(abs, [found.normalisation, *found.residuals.values()])) < 1e-13
    assert found.entropy_gap == pytest.approx(scipy.stats.norm.entropy() - laplace.entropy())
    assert found.digits == 0


def test_negative_mass():
    found = symme.verify(lambda x: 4 * x - 1, *UNIFORM)
    assert found.negative_mass == pytest.approx(1 / 8)
    assert found.residuals["x"] == pytest.approx(1 / 3)


def test_scalar_and_unnormalised_functions():
    assert symme.verify(lambda x: math.exp(-x * x / 2) / math.tau**0.5, NORMAL).digits >= 14
    found = symme.verify(lambda x: math.exp(-x * x / 2), NORMAL)
    assert (found.digits, found.normalisation) == (0, pytest.approx(math.tau**0.5 - 1))


@pytest.mark.parametrize("centre", [0.123456, 0.5, 0.87654])
def test_a_narrow_spike(centre):
    found = symme.verify(lambda x: 1 + 1e-3 * np.exp(-(((x - centre) / 1e-5) ** 2)), *UNIFORM)
    assert found.digits == 2
    assert found.normalisation == pytest.approx(1e-8 * math.pi**0.5, rel=1e-5)


def test_a_bump_where_the_solution_has_no_mass():
    normal = scipy.stats.norm.pdf
    assert symme.verify(lambda x: normal(x) + 1e-9 * normal(x, 1000, 10), NORMAL).digits == 2


def test_rough_and_broken_functions():
    assert 5 <= symme.verify(lambda x: np.float32(scipy.stats.norm.pdf(x)), NORMAL).digits <= 7
    for value in (np.nan, inf):
        assert symme.verify(lambda x, v=value: np.where(x > 0.9, v, 1), *UNIFORM).digits == 0
        assert symme.verify(lambda x, v=value: v if x else 0.5, [1], points=[0, 1]).digits == 0


def test_points():
    assert symme.verify(scipy.stats.randint(1, 7), {"x": 3.5}, points=range(1, 7)).digits == 15
    found = symme.verify(lambda x: [-0.25, 1.25][int(x)], [1, "1/2"], points=[0, 1])
    assert (found.negative_mass, found.residuals) == (0.25, {"x": pytest.approx(0.75)})


def test_an_object_that_knows_its_problem():
    problem = symme.reference(*UNIFORM).problem
    assert symme.verify(SimpleNamespace(pdf=lambda x: 1 + 1e-7 * x, problem=problem)).digits == 6


def test_a_density_against_other_constraints():
    assert symme.verify(symme.solve(NORMAL), [1, 0, "1.00001"]).digits == 4


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([0, 0, 0],), "Give the constraints"),
        (([0, 0], *UNIFORM), "needs 3"),
        ((None, *UNIFORM), "An answer is"),
        (("y", *UNIFORM), "unknown name"),
        ((lambda x: None, *UNIFORM), "real number"),
        ((lambda x: np.exp(1j * x), *UNIFORM), "real number"),
    ],
)
def test_bad_input(arguments, cause):
    with pytest.raises(symme.InputError, match=cause):
        symme.verify(*arguments)


def test_commands(capsys):
    def facts(line):
        assert main([*shlex.split(line), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    assert facts("verify 1 0 1 --multipliers 0.9189385 0 0.5")["digits"] == 7
    assert facts("verify x=2 --support 0 inf --pdf exp(-x/2)/2")["digits"] >= 14
    far = "1 1000.4 1000800.2 --support 1000 1001"
    multipliers = " ".join(facts(f"solve {far} --digits 30")["multipliers"])
    assert facts(f"verify {far} --multipliers {multipliers}")["digits"] >= 30
    with mpmath.workdps(50):
        entropy = mpmath.nstr(mpmath.log(2 * mpmath.pi * mpmath.e) / 2, 40)
    assert facts("solve 1 0 1 --digits 40")["entropy"] == entropy


def test_a_density_that_is_its_own_prior_has_all_its_digits():
    assert symme.verify(symme.solve([1], prior="exp(-x**2)/sqrt(pi)")).digits >= 14


@pytest.mark.parametrize(("centre", "width"), [(-700, 0.5), (2e6, 100), (3e120, 1e117)])
def test_stray_mass_far_out(centre, width):
    normal = scipy.stats.norm.pdf
    found = symme.verify(lambda x: normal(x) + 1e-12 * normal(x, centre, width), NORMAL)
    assert found.residuals["x"] == pytest.approx(1e-12 * centre, rel=1e-4)


@pytest.mark.parametrize("start", [1e-9, 0.37, 40])
def test_a_window_of_small_mass_under_a_skewed_density(start):
    true = scipy.stats.lognorm(8)
    stop = true.ppf(true.cdf(start) + 1e-4)

    def pdf(x):
        return math.exp(-((math.log(x) / 8) ** 2) / 2) / (8 * x * math.tau**0.5)

    stated = {"log(x)": 0, "log(x)**2": 64}, (0, inf)
    found = symme.verify(lambda x: 0 if start < x < stop else pdf(x), *stated)
    assert found.normalisation == pytest.approx(-1e-4, rel=1e-4)


def test_formulas_and_functions_of_mpmath_numbers_show_every_digit():
    assert symme.verify("exp(-x/3)/3", [1, 3], (0, inf)).digits == 50
    assert symme.verify("1 + 1e-30*exp(-1e16*(x - 0.37)**2)", *UNIFORM).digits == 29
    assert symme.verify("4*x - 1", *UNIFORM).negative_mass == pytest.approx(1 / 8)
    assert symme.verify("(1 + x)/3", {"x": "2/3"}, points=[0, 1], digits=70).digits == 70
    assert (
        symme.verify("1 + 1e-18*y", {"x": "1/2"}, {"x": (0, 1), "y": (0, 1)}, digits=20).digits
        == 17
    )
    found = symme.verify(lambda x: mpmath.npdf(x) * (1 + mpmath.mpf("1e-25")), NORMAL, digits=30)
    assert (found.digits, found.capped) == (24, False)


def test_it_says_when_floats_stop_it(tmp_path):
    found = symme.verify(lambda x: math.exp(-x), [1, 1], (0, inf), digits=30)
    assert found.capped and found.digits <= 15 and "at most 15 digits" in str(found)
    found.save(tmp_path / "found.json")
    assert symme.load(tmp_path / "found.json") == found


def test_a_saved_answer_takes_no_other_domain(tmp_path, capsys):
    symme.solve(NORMAL).save(path := tmp_path / "saved.json")
    assert main(["verify", str(path), "--range", "x", "0", "1"]) != 0
    assert "Leave out --range." in capsys.readouterr().err


@pytest.mark.parametrize("prior", [None, "1 + c"])
def test_weights_on_the_rows_of_a_table(prior):
    table = dict(zip("abc", np.random.default_rng(0).random((3, 60)), strict=True))
    found = symme.reweight(table, {"a": 0.55, "a*b": (0.3, 1), "c > 0.9": 0}, prior=prior)
    assert symme.verify(found).digits >= 10
    moved = found.weights * (1 + 1e-6 * table["b"])
    assert symme.verify(SimpleNamespace(problem=found.problem, weights=moved)).digits in (5, 6)
