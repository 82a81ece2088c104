import math
import multiprocessing
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from math import inf

import gmpy2
import mpmath
import numpy as np
import pytest
import scipy.stats
from mpmath import mpf

import symme


@pytest.fixture(autouse=True)
def many_digits():
    with mpmath.workdps(340):
        yield


def assert_close(found, true, digits):
    found, true = (list(v) if isinstance(v, list | tuple) else [v] for v in (found, true))
    size = max(map(abs, true))
    assert max(abs(a - b) for a, b in zip(found, true, strict=True)) <= size * mpf(10) ** -digits


@pytest.mark.parametrize("digits", [15, 50, 300])
def test_truncated_exponential(digits):
    mean = 1 / mpf(3) - 1 / mpmath.expm1(3)
    found = symme.reference([1, mean], (0, 1), digits=digits)
    assert_close(found.multipliers, [mpmath.log(-mpmath.expm1(-3) / 3), 3], digits)


def test_every_method_of_a_normal():
    normal = symme.reference([1, 1, 5], digits=40)
    assert_close(normal.pdf("1/3"), mpmath.npdf(mpf(1) / 3, 1, 2), 40)
    assert_close(normal.cdf([0, 4]), [mpmath.ncdf(x, 1, 2) for x in (0, 4)], 40)
    assert_close(normal.sf(61), mpmath.ncdf(-30), 40)
    assert_close(normal.ppf("0.975"), 1 + 2 * mpmath.sqrt(2) * mpmath.erfinv(mpf("0.95")), 40)
    assert_close([normal.mean(), normal.var(), normal.std(), normal.moment(4)], [1, 4, 2, 73], 40)
    assert_close(normal.entropy(), mpmath.log(8 * mpmath.pi * mpmath.e) / 2, 40)
    assert_close(normal.expect(lambda x: x.context.cos(x)), mpmath.cos(1) * mpmath.exp(-2), 40)
    assert (normal.cdf(-inf), normal.pdf(inf), normal.ppf(1)) == (0, 0, inf)


def test_derived_methods_keep_their_digits_whatever_the_global_precision():
    exponential = symme.reference([1, 3], (0, inf), digits=30)
    with mpmath.workdps(15):
        stats, std = exponential.stats("mvsk"), exponential.std()
        moments = [exponential.moment(4, kind) for kind in ("raw", "central", "standardized")]
        far, ends = exponential.isf("1e-50"), exponential.interval(["1/3"])
        logs = exponential.logcdf(300), exponential.logsf(300)
        part = exponential.expect(ub=3)
        beyond = exponential.expect(lambda x: x**2, lb="1/3", conditional=True)
    assert_close([*stats, std], [3, 9, 2, 6, 3], 29)
    assert_close(moments, [24 * 81, 9 * 81, 9], 29)
    assert_close(far, 150 * mpmath.log(10), 30)
    assert_close([ends[0][0], ends[1][0]], [3 * mpmath.log(1.5), 3 * mpmath.log(3)], 30)
    assert_close(logs[0], -mpmath.exp(-100), 28)
    assert_close(logs[1], -100, 30)
    assert_close([part, beyond], [3 - 6 / mpmath.e, 9 + (mpf(10) / 3) ** 2], 30)
    assert exponential.support() == (0, inf)
    assert mpmath.isnan(exponential.expect(ub=-1, conditional=True))
    assert (exponential.rvs(3, random_state=1) == exponential.density.rvs(3, 1)).all()
    # A coin's excess kurtosis is 1/(p·q) - 6, which here no float holds.
    coin = symme.reference({"x": "2/5"}, points=[0, 1], digits=30)
    with mpmath.workdps(15):
        kurtosis = coin.stats("k")
    assert_close(kurtosis, mpf(25) / 6 - 6, 29)


def test_a_float_stands_for_its_point():
    even = symme.reference([1], points=[0.1, 0.3, 0.7], digits=20)
    assert_close(even.cdf([0.1, 0.3, 0.7]), [mpf(1) / 3, mpf(2) / 3, 1], 20)
    assert_close(even.sf([0.1, 0.3, 0.7]), [mpf(2) / 3, mpf(1) / 3, 0], 20)
    assert_close(even.expect(lb=0.1, ub=0.3), mpf(4) / 30, 20)


def test_a_far_quantile_on_points():
    halves = [mpf(2) ** -k for k in range(200)]
    geometric = symme.reference([1], points=range(200), prior=halves, digits=20)
    # sf(k) is just under 2**-(k + 1).
    assert geometric.isf(mpf(2) ** -150 * 1.5) == 149


def test_two_variables():
    uniform = symme.reference({"x": "1/2"}, {"x": (0, 1), "y": (0, 3)}, digits=25)
    with mpmath.workdps(15):
        deviations, height = uniform.std(), uniform.pdf([["1/3", 1]])
    assert_close(deviations, [mpmath.sqrt(mpf(1) / 12), mpmath.sqrt(mpf(3) / 4)], 25)
    assert_close(height, [mpf(1) / 3], 25)
    assert_close(uniform.moment(2, 1), mpf(1) / 2, 25)
    assert uniform.support() == {"x": (0, 1), "y": (0, 3)}
    assert uniform.rvs(4, random_state=0).shape == (4, 2)
    with pytest.raises(symme.InputError, match="cannot take 3 variables"):
        symme.reference({"x": "1/2"}, dict.fromkeys("xyz", (0, 1)))


@pytest.mark.parametrize("digits", [25, 60])
def test_expect_has_every_digit_whatever_the_global_precision(digits):
    uniform = symme.reference([1], (0, 1), digits=digits)
    with mpmath.workdps(15):
        found = uniform.expect(lambda x: mpmath.pi * mpmath.sin(x))
        assert mpmath.mp.dps == 15
    assert_close(found, mpmath.pi * (1 - mpmath.cos(1)), digits)


def test_expect_refuses_rounded_floats():
    uniform = symme.reference([1], (0, 1), digits=25)
    with pytest.raises(symme.InputError, match="cannot hold 25 digits"):
        uniform.expect(math.sin)
    assert_close(uniform.expect(lambda x: 0.5), mpf(1) / 2, 25)


def test_singular_ends():
    a, b = mpf(1) / 10, mpf(1) / 2
    logs = [mpmath.digamma(shape) - mpmath.digamma(a + b) for shape in (a, b)]
    beta = symme.reference({"log(x)": logs[0], "log(1 - x)": logs[1]}, (0, 1), digits=40)
    assert_close(beta.multipliers, [mpmath.log(mpmath.beta(a, b)), 1 - a, 1 - b], 40)
    assert_close(beta.cdf("0.3"), mpmath.betainc(a, b, 0, mpf("0.3"), regularized=True), 40)


def test_heavy_tail():
    pareto = symme.reference({"log(x)": "2/5"}, (1, inf), digits=30)
    assert_close(pareto.multipliers, [-mpmath.log(2.5), 3.5], 30)
    assert_close(pareto.moment(2), 5, 30)
    assert pareto.moment(3) == inf


def test_a_jump_at_a_point_that_no_float_holds():
    found = symme.reference({"x <= 1/3": "0.9"}, ("0.1", 1), digits=40)
    assert_close(found.pdf(["0.2", "0.5"]), [mpf(27) / 7, mpf(3) / 20], 40)


def test_points_with_a_prior():
    found = symme.reference({"x": "4/3"}, points=[2, 0, 1], prior=[1, 1, 2], digits=60)
    assert_close(found.pdf([0, 1, 2]), [mpf(1) / 9, mpf(4) / 9, mpf(4) / 9], 60)
    assert_close([found.cdf(1), found.sf(1)], [mpf(5) / 9, mpf(4) / 9], 60)
    assert found.ppf("5/9") == 1


@pytest.mark.parametrize(
    "prior",
    [
        scipy.stats.uniform(-1, 4),
        scipy.stats.norm(0.5, scale=2),
        scipy.stats.halfnorm(),
        scipy.stats.expon(scale=3),
        scipy.stats.laplace(0.25),
        scipy.stats.cauchy(),
        scipy.stats.logistic(),
        scipy.stats.gamma(a=2.5),
        scipy.stats.chi2(3),
        scipy.stats.beta(2, 0.5),
        scipy.stats.pareto(2, scale=0.25),
        scipy.stats.weibull_min(1.5),
        scipy.stats.lognorm(0.5),
        scipy.stats.t(4),
    ],
    ids=lambda prior: prior.dist.name,
)
def test_scipy_priors_mean_what_they_do_in_solve(prior):
    stated = {"constraints": {"x": "0.6"}, "support": (0, 2), "prior": prior}
    found = symme.reference(**stated, digits=15).multipliers
    assert_close(found, symme.solve(**stated).multipliers.tolist(), 11)


@pytest.mark.parametrize(
    ("prior", "mean"),
    [
        (scipy.stats.binom(8, 0.3, loc=1), "3.4"),
        (scipy.stats.randint(2, 6), "3.5"),
        (scipy.stats.geom(0.8), "1.25"),
        (scipy.stats.poisson(0.7), "0.7"),
        (scipy.stats.nbinom(2.5, 0.8), "0.625"),
    ],
)
def test_a_discrete_prior_with_its_own_mean_is_left_as_it_is(prior, mean):
    found = symme.reference({"x": mean}, points=range(-1, 80), prior=prior, digits=40)
    assert max(map(abs, found.multipliers)) < 1e-40


def test_a_prior_known_only_in_floats_is_refused():
    with pytest.raises(symme.InputError, match="formula"):
        symme.reference({"x": 1}, (0, 2), prior=scipy.stats.rice(1))


def test_limit_cases_are_judged_by_every_digit():
    assert symme.reference([1, 0, 1, 0, 3], digits=40).multipliers[3:] == (0, 0)
    nudge = mpf(10) ** -20
    # To first order the fourth cumulant is -24·λ4.
    under = symme.reference([1, 0, 1, 0, 3 - nudge], digits=40)
    assert_close(under.multipliers[4], nudge / 24, 15)
    with pytest.raises(symme.NoMaximumError):
        symme.reference([1, 0, 1, 0, 3 + nudge], digits=40)


def test_a_reference_just_inside_a_limit_case_has_a_density_and_saves(tmp_path):
    found = symme.reference([1, 0, 1, 0, 3 - mpf(10) ** -20], digits=30)
    found.save(tmp_path / "reference.json")
    loaded = symme.load(tmp_path / "reference.json")
    assert loaded.multipliers == found.multipliers and found.multipliers[4] > 0
    for density in (found.density, loaded.density):
        assert density.multipliers == pytest.approx([math.log(math.tau) / 2, 0, 0.5, 0, 0])
        assert density.report.error < 1e-10
    assert_close(loaded.moment(4), 3 - mpf(10) ** -20, 29)


def test_threads_agree_and_leave_the_global_precision_alone():
    def solve(digits):
        return symme.reference([1, "2/5", "1/5"], (0, 1), digits=digits).multipliers

    mpmath.mp.dps = 15
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(solve, [20, 70, 35, 50]))
    assert mpmath.mp.dps == 15
    with mpmath.workdps(80):
        for digits, found in zip([20, 35, 50], [results[0], *results[2:]], strict=True):
            assert_close(found, results[1], digits)


def test_pickles():
    found = symme.reference({"x": 2, "log(x)": "0.4228"}, (0, inf), digits=20)
    again = pickle.loads(pickle.dumps(found))
    assert again.multipliers == found.multipliers
    assert pickle.loads(pickle.dumps(again.pdf(1))) == found.pdf(1)


@pytest.mark.parametrize("digits", [0, 1001, 2.5])
def test_digits_are_limited(digits):
    with pytest.raises(symme.InputError, match="digits"):
        symme.reference([1, "1/2"], (0, 1), digits=digits)


def test_a_level_outside_the_unit_interval_has_no_quantile():
    uniform = symme.reference([1], (0, 1), digits=15)
    assert all(map(mpmath.isnan, [*uniform.ppf([-0.1, 2, math.nan]), uniform.isf(inf)]))


def test_the_settings_of_numpy_and_gmpy2_change_nothing():
    with np.errstate(all="raise"), gmpy2.context(precision=10, trap_underflow=True):
        gamma = symme.reference({"x": 2, "log(x)": "0.4"}, (0, inf), digits=20)
        found = [gamma.mean(), gamma.expect("x"), 4 * gamma.cdf(gamma.median())]
        assert symme.verify(gamma).digits == 20
    assert_close(found, [2, 2, 2], 20)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_while_a_thread_holds_the_locks():
    coin = symme.reference({"x": "1/4"}, points=[0, 1], digits=15)
    inside, release = threading.Event(), threading.Event()

    def wait(x):
        inside.set()
        return release.wait(60)

    def in_child():
        assert symme.reference({"x": "1/3"}, points=[0, 1], digits=15).expect("x") > 0.3

    with ThreadPoolExecutor(1) as pool:
        pool.submit(coin.expect, wait)
        inside.wait(60)
        child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
        child.start()
        child.join(30)
        release.set()
    assert child.exitcode == 0


@pytest.mark.parametrize("support", [None, dict.fromkeys("xy", (-inf, inf))])
def test_the_scale_of_the_errors_has_every_digit(support):
    values = {"x": 0, "x**2": 1} | ({"y**2": 1} if support else {})
    stated = {"constraints": values, "support": support, "errors": {"x**2": "1/10"}}
    found = symme.reference(**stated, digits=25)
    # The variance rises by one error, and that is α·σ²·λ with λ = 1/(2·1.1).
    assert_close(found.multipliers[2], mpf(5) / 11, 25)
    assert abs(found.problem.targets.noise_scale - 22) < 1e-23
    assert symme.verify(found).digits == 25
    assert symme.verify(found.multipliers, **stated, digits=20).digits == 20


def test_noisy_values_that_do_not_bind():
    found = symme.reference({"x": "0.51"}, (0, 1), errors=["0.1"], digits=25)
    assert_close([*found.multipliers, found.mean()], [0, 0, 0.5], 25)
    assert symme.verify(found).digits == 25


@pytest.mark.parametrize(("ends", "mean"), [((1, 10**9), 1), ((-(10**9), -1), -1), ((-1, 1), 0)])
def test_an_interval_is_judged_by_every_digit(ends, mean):
    tiny = mpf(10) ** -20
    found = symme.reference({"x": tuple(end * tiny for end in ends)}, (-1, 1), digits=40)
    assert abs(found.mean() - mean * tiny) < 1e-40


def test_values_on_a_face():
    stated = {"x < 1": 0, "2 < x < 3": 0, "x < 2": "1/3"}, (0, 4)
    found = symme.reference(*stated, digits=25)
    assert_close(found.pdf(["0.5", "1.5", "2.5", "3.5"]), [0, mpf(1) / 3, 0, mpf(2) / 3], 25)
    assert symme.verify(found).digits == 25
    assert symme.verify("(1 < x < 2)/3 + 2*(x > 3)/3", *stated, digits=20).digits == 20
    assert symme.verify("(x < 2)/3 + 2*(x > 3)/3", *stated, digits=20).digits == 0
