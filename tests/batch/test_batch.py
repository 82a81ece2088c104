"""`solve_many` gives each row what `solve` or `approximate` gives it alone."""

import math
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import symme
from symme.batch import exact

INF, NAN = math.inf, math.nan
STATUSES = {
    symme.InputError: "bad input",
    symme.InfeasibleError: "infeasible",
    symme.NoMaximumError: "no maximum",
    symme.PrecisionError: "imprecise",
    symme.ConvergenceError: "not converged",
}
LEVELS = np.array([0, 1e-9, 0.01, 0.5, 0.9, 1, 1.5, NAN])


def draw_rows(seed, count, order, ends=(0, 1), sharpest=5):
    random = np.random.default_rng(seed)
    ends = np.broadcast_to(ends, (count, 2))
    u = random.beta(*random.uniform(0.8, sharpest, (2, count, 1)), (count, 200))
    x = ends[:, :1] + np.diff(ends) * u
    return (x[..., None] ** np.arange(order + 1)).mean(axis=1)


def compare(rows, support, algorithm=None, tolerance=1e-8, **options):
    """Every method on every row, against the single solver."""
    batch = symme.solve_many(rows, support, algorithm=algorithm, **options)
    ends = np.broadcast_to(support, (len(rows), 2))
    x = np.linspace(*np.nan_to_num(ends, posinf=4, neginf=-4).T, 7)
    x = np.vstack([x, x[:1] - 1, x[-1:] + 1, x[:1] * NAN])
    at = {name: getattr(batch, name)(x) for name in ("pdf", "cdf", "sf")}
    logs = {name: getattr(batch, name)(x[1:6]) for name in ("logpdf", "logcdf", "logsf")}
    quantiles = {name: getattr(batch, name)(LEVELS[:, None]) for name in ("ppf", "isf")}
    calls = [("mean",), ("var",), ("std",), ("moment", 3), ("expect", np.cos)]
    calls += [("moment", 3, "central"), ("moment", 4, "standardized"), ("expect",)]
    means = {call: getattr(batch, call[0])(*call[1:]) for call in calls}
    entropies = batch.entropy()
    for i, row in enumerate(rows):
        given = row, tuple(ends[i].tolist())
        try:
            one = symme.approximate(*given, algorithm) if algorithm else symme.solve(*given)
        except symme.SymmeError as error:
            assert batch.status[i] == next(n for k, n in STATUSES.items() if isinstance(error, k))
            assert not batch.ok[i] and batch.reasons[i] == str(error)
            with pytest.raises(type(error)):
                batch[i]
            for values in (
                *at.values(),
                *quantiles.values(),
                *logs.values(),
                *means.values(),
                entropies,
            ):
                assert np.isnan(values[..., i]).all()
            continue
        assert batch.ok[i] and batch.status[i] == "ok" and i not in batch.reasons
        for name, values in at.items():
            expected = getattr(one, name)(x[:, i])
            assert_allclose(values[:, i], expected, 0, tolerance * np.nanmax(expected), True, name)
        for name, values in logs.items():
            assert_allclose(
                np.exp(values[:, i]),
                np.exp(getattr(one, name)(x[1:6, i])),
                tolerance,
                tolerance,
                True,
                name,
            )
        entropy = NAN if batch.negative[i] else one.entropy()
        assert_allclose(entropies[i], entropy, tolerance, tolerance)
        assert_allclose(batch[i].pdf(x[3, i]), one.pdf(x[3, i]), tolerance, tolerance)
        assert batch.negative[i] == bool(algorithm and one.negative_mass)
        for name, values in quantiles.items():
            expected = NAN if batch.negative[i] else getattr(one, name)(LEVELS)
            assert_allclose(values[:, i], expected, tolerance, tolerance, True, name)
        for call, values in means.items():
            assert_allclose(values[i], getattr(one, call[0])(*call[1:]), tolerance, tolerance)
    return batch


def spoiled(order=4):
    """Good rows, with every kind of bad and hard row among them."""
    powers, random = np.arange(order + 1), np.random.default_rng(1)
    rows = draw_rows(0, 18, order)
    ends = np.tile([0.0, 1.0], (18, 1))
    rows[1, 2], rows[2, 1], rows[3, 0], rows[4, 1] = NAN, INF, 2, 1.2
    rows[5, -1] *= 2
    rows[6], rows[7] = 0.3**powers, (0.25**powers + 0.5**powers) / 2
    rows[8] = (random.normal(0.4, 0.004, (500, 1)) ** powers).mean(axis=0)
    rows[9] = (random.normal(0.4, 1e-5, (500, 1)) ** powers).mean(axis=0)
    rows[10] *= 1 + 2.0**-52
    rows[11], rows[12] = rows[8], rows[9]
    ends[13:17] = (1, 0), (NAN, 1), (INF, INF), (0, 1e200)
    return rows, ends


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.integers(1, 9), st.booleans())
def test_rows_match_solve(seed, order, each):
    ends = np.random.default_rng(seed).uniform((-2, 0.5), (0, 3), (5, 2))
    ends = ends if each else tuple(ends[0])
    assert compare(draw_rows(seed, 5, order, ends), ends).ok.all()


@pytest.mark.parametrize("algorithm", [1, 2, 3, 4, 5, 9])
def test_rows_match_approximate(algorithm):
    rows = np.vstack([draw_rows(algorithm, 6, 4, (-1, 2)), draw_rows(0, 2, 4, (-1, 2), 1.2)])
    rows[-1] = [(2 ** (r + 1) + (-1) ** r) / (3 * r + 3) for r in range(5)]
    batch = compare(rows, (-1, 2), algorithm, 1e-7)
    assert batch.has_series.sum() > 4 and not batch.negative.all()


@pytest.mark.parametrize("algorithm", [None, 1, 3])
def test_bad_and_hard_rows_spoil_no_other(algorithm):
    batch = compare(*spoiled(), algorithm, 1e-6)
    assert {"ok", "bad input", "infeasible"} <= set(batch.status)
    assert [one is not None for one in batch] == batch.ok.tolist()
    assert list(batch.reasons) == np.flatnonzero(~batch.ok).tolist()
    if algorithm is None:
        assert batch.ok[8] and batch._is_windowed[8] and batch.status[9] == "imprecise"


def test_infinite_supports():
    rows = np.array([[1, 1, 1.5], [1, 1, 3], [1, 0, 1], [1, 0.5, 0.31], [1, 1, 0.5]])
    ends = np.array([(0, INF), (0, INF), (-INF, INF), (0, 1), (-INF, INF)])
    assert compare(rows, ends).status.tolist() == ["ok", "no maximum", "ok", "ok", "infeasible"]
    assert compare(rows, ends, 1).ok.tolist() == [False, False, False, True, False]
    assert symme.solve_many(rows[2:3]).entropy() == pytest.approx(math.log(2 * math.pi) / 2 + 0.5)


@pytest.mark.parametrize("algorithm", [None, 1, 3])
def test_float32_is_judged_by_its_own_rounding(algorithm):
    assert compare(draw_rows(0, 4, 3).astype("f4"), (0, 1), algorithm, 1e-7).has_series.all()
    rows = draw_rows(0, 3, 4, (10, 11))
    assert symme.solve_many(rows, (10, 11), algorithm=algorithm).ok.all()
    assert not compare(rows.astype("f4"), (10, 11), algorithm).ok.any()
    compare(draw_rows(0, 2, 4, (0, 5e-11)).astype("f4"), (0, 5e-11), algorithm, 1e-6)


def test_float32_rows_on_either_side_of_the_limit():
    batch = compare(draw_rows(0, 10, 5, sharpest=14).astype("f4"), (0, 1), None, 1e-6)
    assert batch.has_series.any() and not batch.has_series.all()


def test_a_table_does_not_hide_float32_columns():
    frame = pytest.importorskip("pandas").DataFrame(draw_rows(0, 3, 4, (10, 11)).astype("f4"))
    assert not symme.solve_many(frame.astype({0: int}), (10, 11)).ok.any()


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.integers(1, 8))
def test_plain_failures_agree_with_the_full_solver(seed, order):
    random, rows = np.random.default_rng(seed), draw_rows(seed, 20, order)
    noise = random.normal(size=(20, order)) * 10 ** random.uniform(-3, 1, (20, 1))
    rows[:, 1:] *= 1 + noise
    batch = symme.solve_many(rows, (0, 1))
    for i in np.flatnonzero(batch.status == "infeasible"):
        with pytest.raises(symme.InfeasibleError):
            symme.solve(rows[i], (0, 1))


def test_many_bad_rows_need_neither_the_full_solver_nor_memory(monkeypatch):
    calls = []
    monkeypatch.setattr(exact, "solve", lambda *given: calls.append(1) or symme.solve(*given))
    rows = draw_rows(0, 5000, 4)
    rows[::5, 2], rows[1::5, 4], rows[2::5, 0] = NAN, 1.5 * rows[1::5, 3], 0
    rows[3::5, 2], rows[4::5] = rows[3::5, 1] ** 2, spoiled()[0][9]
    batch = symme.solve_many(rows, (0, 1))
    assert len(batch.reasons) == 5000 and len(calls) == 1
    assert len(pickle.dumps(batch)) < 200 * len(rows)
    assert len(repr(batch.reasons)) < 3000 and "5,000 failed" in repr(batch)


def test_warm_starts_save_steps_and_change_nothing():
    rows, other = draw_rows(0, 18, 4), symme.solve_many(*spoiled())
    compare(rows, (0, 1), start=other)
    cold = symme.solve_many(rows, (0, 1))
    kept = cold.series.copy()
    warm = symme.solve_many(rows, (0, 1), start=cold)
    assert warm[0].report.iterations < cold[0].report.iterations
    assert_array_equal(cold.series, kept)


@pytest.mark.parametrize("algorithm", [None, 1, 3])
def test_empty_batch(algorithm):
    batch = compare(np.empty((0, 5)), (0, 1), algorithm)
    assert batch.ppf([[0.1], [0.2]]).shape == (2, 0) and not list(batch) and not batch.reasons


def test_expect_takes_rough_narrow_and_scalar_functions():
    batch = symme.solve_many(draw_rows(0, 3, 4), (0, 1))
    narrow = batch.expect(lambda x: 1 + (abs(x - 0.5) < 0.01))
    assert_allclose(narrow, 1 + batch.cdf(0.51) - batch.cdf(0.49), 1e-8)
    assert_allclose(batch.expect(math.log), [one.expect(np.log) for one in batch], 1e-9)
    assert_allclose(batch.interval(0.9), batch.ppf([[0.05], [0.95]]), 1e-12)


@pytest.mark.parametrize("algorithm", [1, 2, 3, 4])
def test_an_approximation_has_expectations(algorithm):
    one = symme.approximate([1, 0.8, 0.88, 1.12], (0, 2), algorithm)
    assert one.expect(lambda x: x**3 - x) == pytest.approx(0.32, abs=1e-10)
    assert one.expect(lambda x: x < 0.7) == pytest.approx(one.cdf(0.7), abs=1e-8)
    assert one.expect(lambda x: math.pow(x, 2)) == pytest.approx(0.88, abs=1e-10)
    assert one.expect(lambda x: 1 / x) == math.copysign(INF, one.pdf(0))


@pytest.mark.parametrize("algorithm", [None, 1, 3])
def test_expect_between_bounds(algorithm):
    ends = np.array([(0, 1), (0.3, 0.6), (0.8, 2)])
    uniform = np.diff(ends[:, None] ** np.arange(1, 4)[:, None])[..., 0] / np.arange(1, 4)
    batch = symme.solve_many(uniform / uniform[:, :1], ends, algorithm=algorithm)
    assert_allclose(batch.expect(None, 0.2, 0.7), [0.225, 0.45, 0], atol=1e-10)
    assert_allclose(batch.expect(lb=0.2, ub=0.7, conditional=True), [0.45, 0.45, NAN], 1e-10)
    assert_allclose(batch.stats("sk"), [[0] * 3, [-1.2] * 3], atol=1e-9)


def test_logarithms_keep_their_digits_in_the_tails():
    deviation = 0.012
    rows = [[1, 0.5, 0.25 + deviation**2]]
    batch, normal = symme.solve_many(rows, (0, 1)), stats.norm(0.5, deviation)
    assert batch.has_series.all()
    for x in (0.03, 0.4, 0.55, 0.62):
        assert_allclose(batch.logpdf(x), normal.logpdf(x), 1e-8)
        assert_allclose(batch.logcdf(x), normal.logcdf(x), 1e-7)
        assert_allclose(batch.logsf(1 - x), normal.logcdf(x), 1e-7)
    assert batch.logpdf(2)[0] == batch.logcdf(-1)[0] == batch.logsf(2)[0] == -INF


def test_draws_follow_each_row():
    batch = symme.solve_many([[1, 0.3, 0.12], [1, 0.7, 0.52], [1, 2, 5]], (0, 1))
    draws = batch.rvs((2000, 3), random_state=0)
    assert_array_equal(draws, batch.rvs((2000, 1), random_state=0))
    assert batch.rvs().shape == (3,) and np.isnan(draws[:, 2]).all()
    assert all(stats.kstest(draws[:, i], batch[i].cdf).pvalue > 0.01 for i in (0, 1))
    assert abs(np.corrcoef(draws[:, :2].T)[0, 1]) < 0.1


def quantiles_of(rows, threads=None):
    return symme.solve_many(rows, (0, 1), threads=threads).ppf(0.9)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forks_give_the_same_bits():
    rows = np.tile(draw_rows(0, 50, 6), (100, 1))
    expected = quantiles_of(rows, 1)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(quantiles_of, [rows] * 4, [None, 2, 3, 7]))
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as child:
            found.append(child.apply_async(quantiles_of, (rows, 2)).get(60))
    for values in found:
        assert_array_equal(values, expected)


@pytest.mark.parametrize("algorithm", [None, 1, 3])
def test_pickling(algorithm):
    rows, ends = spoiled()
    batch = symme.solve_many(rows, ends, algorithm=algorithm)
    rows[:] = 0
    again = pickle.loads(pickle.dumps(batch))
    assert_array_equal(again.cdf(0.4), batch.cdf(0.4))
    assert again.reasons == batch.reasons and again[0].mean() == batch[0].mean() > 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rows: symme.solve_many(rows[0], (0, 1)), "shape"),
        (lambda rows: symme.solve_many([[1, 0.5], [1]], (0, 1)), "numbers"),
        (lambda rows: symme.solve_many(rows, (1, 0)), "reversed"),
        (lambda rows: symme.solve_many(rows, (np.zeros(3), np.ones(3))), "column_stack"),
        (lambda rows: symme.solve_many(rows, (0, 1), start=rows), "start"),
        (lambda rows: symme.solve_many(rows, (0, 1), start=rows, algorithm=1), "no start"),
        (lambda rows: symme.solve_many(rows, (0, 1), algorithm=0), "algorithm"),
        (lambda rows: symme.solve_many(rows, (0, 1), threads=0), "threads"),
        (lambda rows: symme.solve_many(rows, (0, 1)).pdf([0.1, 0.2]), "last axis"),
        (lambda rows: symme.solve_many(rows, (0, 1)).expect(3), "function"),
        (lambda rows: symme.solve_many(rows, {"x": (0, 1), "y": (0, 1)}), "constraints="),
        (lambda rows: symme.solve_many(rows, (0, 1)).expect(None, 1, 0), "lb ≤ ub"),
        (lambda rows: symme.solve_many(rows, (0, 1)).expect(None, np.zeros(3)), "numbers"),
        (lambda rows: symme.solve_many(rows, (0, 1)).rvs(10), r"size=\(m, 3\)"),
        (lambda rows: symme.solve_many(rows, (0, 1)).moment(2, "centred"), "kind"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(symme.InputError, match=message):
        call(draw_rows(0, 3, 4))
