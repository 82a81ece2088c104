"""Batches of any problem, and the methods that closures need, agree with single solves."""

import pickle
from math import inf, nan

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import symme

POWERS = ["x", "x**2", "x**3", "x**4"]
CASES = {
    "bounded": (POWERS[:3], [[0.4, 0.2, 0.115], [0.7, 0.52, 0.4], [2, 5, 9]], {"support": (0, 1)}),
    "line": (POWERS, [[0, 1, 0.7, 2.9], [3, 10, 36, 137], [0, 1, 0, 3], [0, 1, 0, 4]], {}),
    "far peak": (POWERS, [[0, 1, 0.15, 4.5], [0, 1, -0.05, 3.2]], {}),
    "half line": (POWERS[:2], [[1, 1.5], [2, 4.1], [1, 3]], {"support": (0, inf)}),
    "mass": (["x", "1", "x**2"], [[1.2, 3, 0.7], [0.3, 0.5, 0.2], [1, -2, 1]], {"support": (0, 1)}),
    "formulas": (["x", "log(x)"], [[2, 0.4], [1, -1], [1, 1], [nan, 0]], {"support": (0, inf)}),
    "prior": (["1", "x"], [[2, 6], [1, 0.5], [1, -1]], {"prior": stats.gamma(2)}),
    "points": (["x", "x > 3"], [[3, 0.4], [2, 0], [9, 0.5]], {"points": [6, 1, 2, 3, 4]}),
}
QUANTITIES = [
    "x**5",
    "exp(1j*x)",
    "max(x - 0.6, 0)",
    "0.3 < x < 0.3001",
    "exp(-1e8*(x - 0.45)**2)",
    "log(abs(x))",
    "exp(x/3)",
    "x > 7",
    np.cos,
    lambda x: (x > 0.55) & (x < 0.552),
    lambda x: x + stats.norm.pdf(x, 0.61, 2e-4),
]


def solved(name):
    keys, rows, options = CASES[name]
    singles = []
    for row in np.array(rows, dtype=float):
        try:
            singles.append(symme.solve(dict(zip(keys, row, strict=True)), **options))
        except symme.SymmeError as error:
            singles.append(error)
    return symme.solve_many(rows, constraints=keys, **options), singles


@pytest.mark.parametrize("name", CASES)
def test_rows_match_solve(name, tmp_path):
    batch, singles = solved(name)
    batch.save(tmp_path / "batch.json")
    calls = [("expect", each) for each in QUANTITIES]
    calls += [("expect", "x**2", 0.2, 2), ("expect", None, 0.5, None, True), ("entropy",)]
    calls += [("jacobian",), ("jacobian", "x**5"), ("jacobian", "x < 0.5"), ("moment", 12)]
    calls += [(method, 2.0) for method in ("logpdf", "cdf", "logsf")]
    calls += [("logpdf", 30.0), ("sf", 7.0), ("ppf", 0.3), ("isf", 1e-12), ("std",)]
    for method, *arguments in calls:
        for found, one in zip(getattr(batch, method)(*arguments), singles, strict=True):
            if isinstance(one, Exception):
                assert np.isnan(found).all()
            else:
                expected = getattr(one, method)(*arguments)
                slack = (
                    1e-8 * np.nanmax(abs(expected), initial=0) if method == "jacobian" else 1e-14
                )
                assert_allclose(found, expected, 2e-7, slack, err_msg=f"{method} {arguments}")
    for each in batch, symme.load(tmp_path / "batch.json"), pickle.loads(pickle.dumps(batch)):
        for i, one in enumerate(singles):
            if isinstance(one, Exception):
                assert each.reasons[i] == str(one)
            else:
                assert_allclose(each.multipliers[i], one.multipliers, 1e-7, 1e-9)
                assert each[i].mass == one.mass
        assert_array_equal(each.status, batch.status)
        assert_array_equal(each.rvs(random_state=0), batch.rvs(random_state=0))


@pytest.mark.parametrize("func", QUANTITIES[:7] + QUANTITIES[8:])
def test_means_on_a_bounded_support_need_no_single_density(func, monkeypatch):
    batch, _ = solved("bounded")
    monkeypatch.setattr(type(batch), "_single", None)
    assert np.isfinite(batch.expect(func)[:2]).all()
    assert np.isfinite(batch.jacobian(func)[:2]).all()


def test_each_row_has_its_own_support():
    batch = symme.solve_many(
        [[0.0], [1.0], [5.0]], [(0.5, 2), (1, 9), (1, 2)], constraints=["log(x)"]
    )
    assert batch.status.tolist() == ["ok", "ok", "infeasible"]
    assert_allclose(batch.expect("log(x)"), [0, 1, nan], atol=1e-12)
    assert_array_equal(batch.support(), [[0.5, 1, nan], [2, 9, nan]])


def test_plain_rows_take_points_and_a_prior():
    batch = symme.solve_many([[1, 0.25], [1, 0.5]], points=[0, 1], prior=[9, 1])
    assert_allclose(batch.pmf(1), [0.25, 0.5])


def test_a_frames_columns_are_matched_by_name():
    frame = pytest.importorskip("pandas").DataFrame({"x**2": [0.2], "label": ["a"], "x": [0.4]})
    assert_allclose(symme.solve_many(frame, (0, 1), constraints=POWERS[:2]).mean(), 0.4)


def test_several_variables(tmp_path):
    plane, keys = {"x": (-inf, inf), "y": (-inf, inf)}, ["x**2", "y**2", "x*y"]
    symme.solve_many([[1, 2, 0.5], [1, 1, 3], [4, 1, 0]], plane, constraints=keys).save(
        tmp_path / "b"
    )
    batch = symme.load(tmp_path / "b")
    assert batch.ok.tolist() == [True, False, True]
    assert_allclose(batch.cov()[0], [[1, 0.5], [0.5, 2]])
    assert_allclose(batch.expect("x**2*y**2"), [2.5, nan, 4])
    assert_allclose(batch.jacobian("x**2*y**2")[0], [2, 1, 2], 1e-7)
    assert_allclose(batch.pdf([0, 0])[2], 1 / (4 * np.pi))
    assert batch.logpdf(np.zeros((5, 1, 2))).shape == (5, 3) and batch.multipliers.shape == (3, 4)
    assert_allclose(batch.rvs((4000, 3), 0)[:, 2].std(axis=0), [2, 1], 0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constraints": ["x"]}, "no leading 1"),
        ({"constraints": "xy"}, "a list"),
        ({"constraints": ["x", 1]}, "only once"),
        ({"constraints": ["x", "log(y)"]}, "unknown name"),
        ({"prior": "-1"}, "nowhere positive"),
        ({"prior": "x", "algorithm": 1}, "power moments"),
        ({"constraints": ["1", "x"], "algorithm": 1}, "no mass"),
    ],
)
def test_what_is_wrong_for_every_row_is_an_error(options, message):
    with pytest.raises(symme.InputError, match=message):
        symme.solve_many([[1, 0.4]], (0, 1), **options)
