import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction
from math import inf

import mpmath
import pytest
import scipy.stats
from gmpy2 import mpq

import symme
from symme.cli import main
from symme.problem.formulas import as_formula

flint = pytest.importorskip("flint")
from symme.references import tails  # noqa: E402
from symme.references.balls import enclosure  # noqa: E402
from symme.references.krawczyk import prove  # noqa: E402

MOMENTS = [1, "2/5", "1/5"], (0, 1)


def assert_encloses(proof, true, width):
    for (lower, upper), value in zip(proof.enclosures, true, strict=True):
        assert lower <= Fraction(mpmath.nstr(mpmath.mpf(value), 150)) <= upper
        assert upper - lower < width


@pytest.fixture(autouse=True)
def many_digits():
    with mpmath.workdps(150):
        yield


def test_a_closed_form_is_enclosed():
    mean = 1 / mpmath.mpf(3) - 1 / mpmath.expm1(3)
    proof = symme.certify(symme.reference([1, mean], (0, 1), digits=50))
    assert_encloses(proof, [mpmath.log(-mpmath.expm1(-3) / 3), 3], 1e-50)
    assert pickle.loads(pickle.dumps(proof)) == proof


def known_cases():
    half, third = mpmath.mpf(1) / 2, mpmath.mpf(1) / 3
    logs = [mpmath.digamma(shape) - mpmath.digamma(half + third) for shape in (half, third)]
    normal = [mpmath.log(8 * mpmath.pi) / 2, 0, half / 4]
    return {
        "normal": ([1, 0, 4], None, normal),
        "gamma": (
            {"x": 5, "log(x)": mpmath.digamma(2.5) + mpmath.log(2)},
            (0, inf),
            [mpmath.log(mpmath.gamma(2.5) * mpmath.mpf(2) ** 2.5), half, -1.5],
        ),
        "beta": (
            {"log(x)": logs[0], "log(1 - x)": logs[1]},
            (0, 1),
            [mpmath.log(mpmath.beta(half, third)), half, 2 * third],
        ),
        "pareto": ({"log(x)": 4}, (1, inf), [mpmath.log(4), 1.25]),
        "intervals": ({"x": (-1, 2), "x**2": (1, 4)}, None, normal),
    }


@pytest.mark.parametrize("name", ["normal", "gamma", "beta", "pareto", "intervals"])
def test_open_ends_and_intervals_hold_the_truth_and_refute_an_error(name):
    *stated, true = known_cases()[name]
    assert_encloses(symme.certify(true, *stated, digits=25), true, 1e-25)
    with pytest.raises(symme.RefutedError):
        symme.certify([true[0], true[1] + mpmath.mpf("1e-20"), *true[2:]], *stated, digits=25)


def test_an_interval_is_proved_only_at_the_right_end():
    right = symme.reference({"x": ("0.6", "0.7")}, (0, 1), digits=25).polished
    upper = symme.reference({"x": "0.7"}, (0, 1), digits=25).polished
    neither = symme.reference({"x": (0, 1)}, (0, 1), digits=25).polished
    for wrong in (upper, neither):
        wrong = replace(
            wrong, problem=wrong.problem.with_targets(bounds=right.problem.targets.bounds)
        )
        with pytest.raises(symme.ConvergenceError, match="No proof"):
            prove(wrong, wrong.multipliers)


def test_a_tail_that_turns_up_far_out_is_not_proved():
    right = symme.reference([1, 0, 1, 0, 3 - mpmath.mpf(10) ** -20], digits=40).polished
    weights = right.weights.copy()
    weights[4] = -mpq(1, 10**60)
    with pytest.raises(symme.ConvergenceError, match="towards x = -inf"):
        prove(replace(right, weights=weights), weights)


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(
    "formula",
    [
        *("x**3 - 20*x", "log(1 + x**2)", "sqrt(x + 1)/(2 + x)", "x*sin(x)", "log(cosh(x))"),
        *("max(x, 2)*(x > 1/2)", "exp(-x**2) + atan(x)", "asinh(x)*log(x)**2", "1 - exp(-x)"),
        *("x**(1/3)*exp(2*x)", "log(log(x)**2)", "abs(3 - x)", "log(tanh(x) + 3)"),
    ],
)
def test_a_tail_series_holds_the_formula_all_along(formula, direction):
    parsed = as_formula(formula)
    with flint.ctx.workprec(300):
        series = tails.Tail(3, {tails.U.power(direction): flint.fmpq(1)}).series(parsed)
        for t in map(flint.arb, (3, 3.1, 4, 7, 15)):
            terms = (
                c * (k * t.exp() + a * t + b * t.log()).exp() for (k, a, b), c in series.items()
            )
            value = enclosure(parsed)(flint.acb((direction * t).exp()), False).real
            assert value.is_finite() and sum(terms, flint.arb(0)).overlaps(value)


def test_a_tail_bound_is_above_the_integral_and_near_it():
    # ∫ u³·exp(-u²/2) dt from t = 3, with u = exp(t).
    tail = tails.Tail(3, {tails.U: flint.fmpq(1)})
    bound = float(tail.integral(*(tail.series(as_formula(g)) for g in ("x**3", "-x**2/2"))))
    start = mpmath.exp(3)
    true = start * mpmath.exp(-(start**2) / 2) + mpmath.sqrt(2 * mpmath.pi) * mpmath.ncdf(-start)
    assert true < bound < true**0.9


def test_a_jump():
    proof = symme.certify(symme.solve({"x <= 1/3": "0.9"}, (0, 1)))
    assert_encloses(proof, [mpmath.log(20) - mpmath.log(3), -mpmath.log(18)], 1e-20)


@pytest.mark.parametrize(
    "stated",
    [
        {"constraints": {"log(x)": "-1", "sqrt(x)": "0.66"}, "support": ("0.01", 1)},
        {"constraints": {"abs(x - 1/3)": "0.2", "max(x, 0.5)": "0.55"}, "support": (0, 1)},
        {"constraints": {"atan(5*x)": "0.3", "cos(x)": "0.8"}, "support": (-1, 1)},
        {"constraints": {"x": "0.6"}, "support": (0, 2), "prior": scipy.stats.cauchy()},
        {"constraints": [1, "1000.4", "1000800.2"], "support": (1000, 1001)},
        {"constraints": [1], "support": (0, 3)},
        {"constraints": {"x": "4.5"}, "points": range(1, 7), "prior": [1, 0, 2, 1, 1, 3]},
        {"constraints": {"x <= 0.1": "0.4", "sqrt(x)": "0.5"}, "points": [0, 0.1, 0.5, 1]},
        {"constraints": {"x": 2}, "points": range(4), "prior": "x + x**2"},
        {"constraints": {"x": 1}, "points": range(-1, 5), "prior": scipy.stats.poisson(2)},
        {"constraints": [1, 0, 1, "0.5", "2.5"]},
        {"constraints": [1, "1000", "1000000.0001"]},
        {"constraints": {"x": 0, "log(1 + exp(-x))": "1.1"}},
        {"constraints": {"x": "0.6", "exp(-x)": 1}},
        {"constraints": {"x": 2, "1/x": 1}, "support": (0, inf)},
        {"constraints": {"log(1 + x**2)": "1.5"}},
        {"constraints": {"log(abs(x))": "-0.3", "x**2": 1}},
        {"constraints": {"log(sin(x))": "-0.5"}, "support": (0, 3)},
        {"constraints": {"x": -2, "x < -1": "0.5"}, "support": (-inf, 0)},
        {"constraints": {"x": 2}, "prior": scipy.stats.gamma(0.5)},
        {"constraints": {"x < 1": 0, "x < 2": "0.4"}, "support": (0, 3)},
        {"constraints": {"1 < x < 2": 0, "x": 1}, "support": (0, 3)},
        {"constraints": {"x == 2": 0, "x": "3.5"}, "points": range(1, 7)},
        {"constraints": {"x": ("0.6", "0.7"), "x**2": (0, "0.9")}, "support": (0, 1)},
    ],
)
def test_a_finer_reference_lies_within(stated):
    proof = symme.certify(symme.solve(**stated))
    assert_encloses(proof, symme.reference(**stated, digits=70).multipliers, 1e-20)


@pytest.mark.parametrize("index", range(3))
def test_a_perturbed_answer_is_rejected(index):
    multipliers = list(symme.reference(*MOMENTS).multipliers)
    multipliers[index] += mpmath.mpf("1e-30")
    assert 1e-31 < symme.certify(multipliers, *MOMENTS, digits=29).distance < 1.01e-30
    with pytest.raises(symme.RefutedError, match="31 digits"):
        symme.certify(multipliers, *MOMENTS, digits=31)


def test_the_proof_does_not_trust_its_centre():
    right = symme.reference(*MOMENTS).polished
    near = replace(right, weights=right.weights + mpq(1, 10**15))
    for (lower, upper), true in zip(prove(near, near.weights).ends, right.weights, strict=True):
        assert lower < true < upper
    with pytest.raises(symme.ConvergenceError, match="No proof"):
        prove(replace(right, weights=right.weights + 1), right.weights)


@pytest.mark.parametrize(
    "formula",
    [
        *("log(x)", "sqrt(x)", "x**pi", "abs(x)", "sign(x)", "max(x, 0)", "x < 0", "1/x"),
        *("asin(x + 1)", "acos(x - 1)", "atanh(x + 1)", "acosh(x + 1)", "-1 < x <= 0"),
    ],
)
def test_nothing_is_called_analytic_across_a_cut_or_kink(formula):
    around = flint.acb(flint.arb(0.01, 0.1), flint.arb(0, 0.1))
    assert not enclosure(as_formula(formula))(around, True).is_finite()


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ({"constraints": [1, 0, 1, 0, 3]}, "limit case"),
        ({"constraints": {"x": "0.4", "2*x": "0.8"}, "support": (0, 1)}, "follows from"),
        ({"constraints": {"x*y": "0.3"}, "support": {"x": (0, 1), "y": (0, 1)}}, "support"),
        ({"constraints": {"x": "0.4"}, "support": (0, 1), "errors": [0.1]}, "errors"),
    ],
)
def test_out_of_scope(stated, cause):
    with pytest.raises(symme.InputError, match=f"certify cannot take .*{cause}.*symme.verify"):
        symme.certify(symme.solve(**stated))


def test_without_flint(monkeypatch):
    monkeypatch.setitem(sys.modules, "flint", None)
    with pytest.raises(symme.InputError, match=r"\.\[proof\]"):
        symme.certify(symme.solve(*MOMENTS))


def test_threads_leave_the_precision_alone():
    before = flint.ctx.prec
    references = [symme.reference(*MOMENTS, digits=digits) for digits in (20, 60, 30)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(symme.certify, references)) == list(map(symme.certify, references))
    assert flint.ctx.prec == before


def test_command(capsys):
    line = ["verify", "1", "0.4", "0.2", "--support", "0", "1", "--certify"]
    assert main(line) == 0
    assert "Proved" in capsys.readouterr().out
    assert main([*line, "--multipliers", "0", "0", "0"]) == 3
