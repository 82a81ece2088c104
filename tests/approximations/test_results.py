"""What an approximation offers, what it refuses, and when it is the exact solution."""

import json
import pickle
from fractions import Fraction

import numpy as np
import pytest
import sympy
from scipy import stats

import symme
from symme.cli import main
from tests.approximations.oracle import moments_of, mp

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
U = np.linspace(0, 1, 41)
SAMPLE = np.random.default_rng(0).beta(2, 5, 1000)
HUMP = [1, 0.4, 0.18, 0.088]
MOMENTS = [float(np.mean(SAMPLE**r)) for r in range(5)]


def outcome(function, *arguments):
    try:
        return function(*arguments).pdf(U).tolist()
    except symme.SymmeError as error:
        return type(error), str(error)


@pytest.mark.parametrize("order", [1, 2, 5, 10, 14, 20])
def test_a_high_algorithm_is_solve(order):
    exact = moments_of(lambda x: 1 / (x + 0.1), order)
    for given in (exact, [float(m) for m in exact]):
        expected = outcome(symme.solve, given, (0, 1))
        assert outcome(symme.approximate, given, (0, 1), order + 1) == expected


@pytest.mark.parametrize("order", [4, 8, 12, 16, 20])
@pytest.mark.parametrize(
    "shape, algorithm",
    [(lambda x: mp.exp(-3 * x), 2), (lambda x: mp.exp(-200 * (x - 0.5) ** 2), 3)],
)
def test_an_exact_basis_function_is_judged_as_solve_judges_it(shape, algorithm, order):
    given = [float(m) for m in moments_of(shape, order)]
    found = outcome(symme.approximate, given, (0, 1), algorithm)
    expected = outcome(symme.solve, given, (0, 1))
    if isinstance(expected, tuple):
        assert issubclass(found[0], symme.PrecisionError)
    else:
        assert found == expected


def test_narrow_data_are_not_taken_for_a_basis_function():
    with pytest.raises(symme.ConvergenceError):
        symme.approximate(samples=SAMPLE * 1e-5, order=4, support=(0, 1))


@pytest.mark.parametrize("mass_row", [True, False])
@pytest.mark.parametrize("algorithm", [1, 2, 3, 9])
def test_infeasible_moments_raise(algorithm, mass_row):
    cases = [[1, 1.2], [1, 0.5, 0.2], [1, 0.5, 0.6], [1, 0.5, 0.3, 0.17], [1, 0.5, 0.3, 0.23]]
    cases += [[*MOMENTS[:4], MOMENTS[4] + step] for step in (-0.002, 0.01)]
    for given in [*cases, [1, "1/2", "1/5"], [1, 1e200, 1e300]]:
        with pytest.raises(symme.InfeasibleError):
            symme.approximate(given, (0, 1), algorithm, mass_row=mass_row)
    with pytest.raises(symme.SymmeError):
        symme.approximate([1, 0.5, 0.25], (0, 1), algorithm, mass_row=mass_row)


@pytest.mark.parametrize(
    "changes",
    [
        {"support": None},
        {"support": (0, np.inf)},
        {"algorithm": 0},
        {"algorithm": 2.5},
        {"constraints": [1]},
        {"constraints": [1, np.nan]},
        {"constraints": {"log(x)": -1}},
        {"constraints": {"x": (0.3, 0.4)}},
        {"constraints": [1, 0.4, (0.17, 0.19)]},
        {"constraints": {"x": 0.4, "y": 0.4}, "support": {"x": (0, 1), "y": (0, 1)}},
        {"mass_row": "no"},
        {"mass_row": None},
        {"order": 2},
        {"weights": SAMPLE},
        {"samples": SAMPLE},
        {"pairs": [(1, 2)]},
        {"pairs": [(1, 2), (2, 1), (1, 3)]},
        {"pairs": [(1, 2), (1, 3), (1, 4)]},
        {"pairs": [(1, 2), (1, 3), (2, 3)], "algorithm": 1},
    ],
)
def test_bad_input(changes):
    with pytest.raises(symme.InputError):
        symme.approximate(**{"constraints": HUMP, "support": (0, 1), **changes})


@pytest.mark.parametrize("lower, width", [(0, 1), (2**30, 8), (-(2**-20), 2**-18)])
@pytest.mark.parametrize("algorithm, order", [(1, 3), (1, 20), (2, 4), (3, 4), (5, 4)])
@pytest.mark.parametrize("sample", [SAMPLE, np.append(SAMPLE, 1 - SAMPLE)], ids=["skew", "even"])
def test_expression_evaluates_stably(sample, algorithm, order, lower, width):
    support, x = (lower, lower + width), lower + width * U
    found = symme.approximate(None, support, algorithm, samples=lower + width * sample, order=order)
    values = sympy.lambdify(sympy.Symbol("x"), found.expr)(x)
    assert abs(values - found.pdf(x)).max() * width < 1e-10


@pytest.mark.parametrize("algorithm", [1, 2, 3, 5])
@pytest.mark.parametrize("given", [MOMENTS, [Fraction(m) for m in MOMENTS]])
def test_pickles_and_is_frozen(given, algorithm):
    found = symme.approximate(given, (0, 1), algorithm)
    copy = pickle.loads(pickle.dumps(found))
    assert (copy.pdf(U) == found.pdf(U)).all()
    assert (copy.distance(), repr(copy)) == (found.distance(), repr(found))
    assert pickle.loads(pickle.dumps(found.project())).median() == found.project().median()
    with pytest.raises(AttributeError):
        found.algorithm = 2
    with pytest.raises(AttributeError):
        del found.algorithm


@pytest.mark.parametrize("algorithm", [1, 2, 3, 5])
def test_points_outside(algorithm):
    found, x = symme.approximate(MOMENTS, (0, 1), algorithm), [-np.inf, -1, np.nan, 2, np.inf]
    np.testing.assert_array_equal(found.pdf(x), [0, 0, np.nan, 0, 0])
    np.testing.assert_allclose(found.cdf(x), [0, 0, np.nan, 1, 1], atol=1e-12)


@pytest.mark.parametrize("algorithm, mass_row", [(1, True), (2, True), (1, False), (2, False)])
def test_projection_is_the_clipped_approximation(algorithm, mass_row):
    found = symme.approximate(
        None, (3, 5), algorithm, samples=3 + 2 * SAMPLE, order=3, mass_row=mass_row
    )
    for method in (found.ppf, found.interval, lambda _: found.rvs(3), lambda _: found.entropy()):
        with pytest.raises(symme.InputError, match=r"project\(\).*solve"):
            method(0.5)
    density, x = found.project(), 3 + (np.arange(100_000) + 0.5) / 50_000
    values = density.pdf(x)
    level = np.median((found.pdf(x) - values)[values > 0])
    np.testing.assert_allclose(values, np.maximum(found.pdf(x) - level, 0), atol=1e-11)
    assert 2 * values.mean() == pytest.approx(1, abs=1e-8)
    assert density.mean() == pytest.approx(2 * (x * values).mean(), abs=1e-7)
    positive = values[values > 0]
    assert density.entropy() == pytest.approx(-positive @ np.log(positive) / 50_000, abs=1e-6)
    np.testing.assert_allclose(density.cdf(density.ppf(U)), U, atol=1e-10)
    assert (density.pdf(density.rvs(500, random_state=0)) > 0).all()


def test_a_positive_approximation_has_quantiles():
    found = symme.approximate([1, 0.45], (0, 1), 1)
    assert found.negative_mass == 0
    np.testing.assert_allclose(found.pdf(U), 1.3 - 0.6 * U, atol=1e-14)
    np.testing.assert_allclose(found.ppf(1.3 * U - 0.3 * U**2), U, atol=1e-10)


def test_the_commands(capsys):
    def facts(line):
        assert main([*line.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    line = facts("solve 1 0.45 --support 0 1 --algorithm 1")
    assert line["coefficients"] == pytest.approx([1.3, -0.6])
    assert line["quantiles"]["0.5"] == pytest.approx((1.3 - 1.09**0.5) / 0.6)
    negative = facts("solve 1 0.4 0.18 --support 0 1 --algorithm 1")
    assert negative["negative_mass"] > 0.01
    assert negative["quantiles"] is negative["entropy"] is None
    fitted, exact = facts("fit --example --algorithm 2"), facts("fit --example")
    assert (fitted["algorithm"], fitted["samples"]) == (2, exact["samples"])
    assert fitted["mean"] == pytest.approx(exact["mean"])
    assert main(["solve", "1", "2.5", "--points", "1", "2", "3", "--algorithm", "2"]) != 0
    assert "--points" in capsys.readouterr().err


def test_weights_count_as_repeats():
    counts = np.arange(len(SAMPLE)) % 3
    weighted = symme.approximate(samples=SAMPLE, weights=counts, order=4, support=(0, 1))
    repeated = symme.approximate(samples=SAMPLE.repeat(counts), order=4, support=(0, 1))
    np.testing.assert_allclose(weighted.pdf(U), repeated.pdf(U), atol=1e-9)


def test_far_quantiles_of_an_approximation_that_touches_zero():
    parabola = symme.approximate([1, 0.5, 0.3], (0, 1), 1)
    x = parabola.ppf(1e-9)
    assert 3 * x**2 - 2 * x**3 == pytest.approx(1e-9, rel=1e-8)


@pytest.mark.parametrize(
    "given, algorithm, truth",
    [
        ([1, 3, 9.2], 1, stats.beta(2, 2, 2, 2)),
        ([1, Fraction(10, 3)], 1, stats.beta(2, 1, 2, 2)),
        ([1, 3], 3, stats.uniform(2, 2)),
    ],
)
def test_it_has_the_methods_of_a_density(given, algorithm, truth):
    found, x = symme.approximate(given, (2, 4), algorithm), [2.2, 3.1, 3.9]
    for name in ("logpdf", "logcdf", "logsf"):
        np.testing.assert_allclose(getattr(found, name)(x), getattr(truth, name)(x), 1e-9)
    np.testing.assert_allclose(found.stats("mvsk"), truth.stats("mvsk"), atol=1e-9)
    assert found.moment(2, "central") == pytest.approx(truth.var(), rel=1e-10)
    assert found.entropy() == pytest.approx(truth.entropy(), rel=1e-9)
    for conditional in (False, True):
        options = {"lb": 2.3, "ub": 3.4, "conditional": conditional}
        assert found.expect(**options) == pytest.approx(truth.expect(**options), rel=1e-9)
    assert found.expect(np.sqrt, 5) == 0 and np.isnan(found.expect(lb=5, conditional=True))


def test_a_moment_of_high_order():
    line = symme.approximate([1, 0.45], (0, 1), 1)
    for n in (1000, 10**6):
        assert line.moment(n) == pytest.approx(1.3 / (n + 1) - 0.6 / (n + 2), rel=1e-8)


def test_the_logarithm_of_a_negative_part_is_nan():
    found = symme.approximate([1, 0.4, 0.18], (0, 1), 1)
    np.testing.assert_array_equal(np.isnan(found.logpdf(U)), found.pdf(U) < 0)
    assert found.logpdf(2) == -np.inf


def test_plain_floats_that_are_too_rough_are_refused():
    given = [float(m) for m in symme.Moments.from_samples(150 + SAMPLE, 4).raw()]
    with pytest.raises(symme.PrecisionError, match=r"the approximation.*Pass exact"):
        symme.approximate(given, (150, 151), 2)
