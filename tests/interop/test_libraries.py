"""SciPy, the columns of pandas and polars, and missing extras."""

import subprocess
import sys
from math import inf

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import symme

KNOWN = {
    "exponential": (lambda: symme.solve([1, 2], (0, inf)), stats.expon(scale=2)),
    "normal": (lambda: symme.solve([1, 1, 5]), stats.norm(1, 2)),
    "mixture": (lambda: symme.Mixture([0.5, 0.5], [1, 1], [4, 4]), stats.norm(1, 2)),
    "projection": (lambda: symme.approximate([1, "2/3"], (0, 1), 1).project(), stats.beta(2, 1)),
}


@pytest.fixture(params=KNOWN)
def pair(request):
    build, truth = KNOWN[request.param]
    return build(), truth


def test_kstest_and_probplot(pair):
    ours, truth = pair
    x = truth.rvs(200, random_state=0)
    assert_allclose(stats.kstest(x, ours.cdf).pvalue, stats.kstest(x, truth.cdf).pvalue, 1e-9)
    assert_allclose(stats.probplot(x, dist=ours)[1], stats.probplot(x, dist=truth)[1], 1e-9)


@pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="needs SciPy 1.16")
def test_make_distribution(pair):
    ours, truth = pair
    variable = stats.make_distribution(ours)()
    assert variable.support() == ours.support() == truth.support()
    x, q = np.array([[-1, 0, 0.3], [0.9, 1, 40]]), np.array([0.001, 0.4, 0.99])
    for new, old, at in [("pdf", "pdf", x), ("cdf", "cdf", x), ("ccdf", "sf", x)]:
        assert_allclose(getattr(variable, new)(at), getattr(truth, old)(at), 1e-9, 1e-14)
    assert_allclose([variable.icdf(q), variable.iccdf(q)], [truth.ppf(q), truth.isf(q)], 1e-9)
    found = variable.mean(), variable.variance(), variable.skewness(), variable.kurtosis() - 3
    assert_allclose(found, truth.stats("mvsk"), 1e-9, 1e-9)
    assert_allclose(variable.entropy(), truth.entropy(), 1e-9)
    assert_allclose((2 * variable + 1).median(), 2 * truth.median() + 1, 1e-9)
    assert stats.kstest(variable.sample(500, rng=0), truth.cdf).pvalue > 0.01


def test_kinds_of_moment():
    density = symme.solve([1, 2], (0, inf))
    assert_allclose([density.moment(3, kind) for kind in ("raw", "central")], [48, 16])
    assert_allclose(density.moment(3, "standardized"), 2)
    with pytest.raises(symme.InputError, match="'central'"):
        density.moment(2, "centred")


COLUMNS = {
    "list": list,
    "reversed index": lambda v: pd.Series(v, index=range(len(v))[::-1]),
    "text index": lambda v: pd.Series(v, index=[f"m{r}" for r in range(len(v))]),
    "nullable": lambda v: pd.Series(v, dtype="Int64"),
    "extension array": lambda v: pd.array(v, dtype="Int64"),
    "list with NA": lambda v: pd.Series(v, dtype="Int64").tolist(),
    "arrow": lambda v: pd.Series(v, dtype="uint8[pyarrow]"),
    "categorical": lambda v: pd.Series(v, dtype="category"),
    "polars": lambda v: pl.Series(v, dtype=pl.Int8),
    "pyarrow": lambda v: pl.Series(v).to_arrow(),
    "pandas frame": lambda v: pd.DataFrame({0: v}, dtype="Int64"),
    "polars frame": lambda v: pl.DataFrame({"a": v}),
}
VALUES = [1, 3, 11, 7]
USES = {
    "samples": lambda v: symme.fit(v, 2, (0, 12)).multipliers,
    "weights": lambda v: symme.fit(VALUES, 2, (0, 12), v).multipliers,
    "mixture": lambda v: symme.fit_mixture(v, 1, weights=v).means,
    "cumulants": lambda v: symme.Moments.from_cumulants(v).table[:, 0].astype(float),
    "raw": lambda v: symme.Moments.from_raw(v).table[:, 0].astype(float),
    "points": lambda v: symme.solve({"x": 4}, points=v, prior=v).probabilities,
    "x": lambda v: symme.solve([1, 4.0], (0, 12)).cdf(v).ravel(),
}


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_a_column_is_its_values(column):
    for name, use in USES.items():
        assert_allclose(use(column(VALUES)), use(np.array(VALUES)), 1e-13, err_msg=name)


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_a_missing_value_is_named(column):
    holed = column([1, 3, None, 7])
    for name in ("samples", "weights", "mixture"):
        with pytest.raises(symme.InputError, match=r"2 \(counting from 0\) is NaN"):
            USES[name](holed)
    for name in ("cumulants", "points"):
        with pytest.raises(symme.InputError):
            USES[name](holed)
    assert_array_equal(np.isnan(USES["x"](holed)), [False, False, True, False])


@pytest.mark.parametrize("series", [pd.Series, pl.Series])
def test_float32_keeps_its_rounding(series):
    moments, points = np.float32([1, 0.4, 0.2]), np.float32([0.1, 0.2, 0.3])
    ours, plain = (symme.solve(v, (0, 1)).report.sensitivity for v in (series(moments), moments))
    assert ours == plain > 1e-9
    assert_array_equal(symme.solve({"x": 0.2}, points=series(points)).points, [0.1, 0.2, 0.3])


def test_labels_are_never_read_as_values_nor_contradicted():
    with pytest.raises(symme.InputError, match="one column or row"):
        symme.Moments.from_cumulants(pd.DataFrame([[5, 2, 1]]))
    with pytest.raises(symme.InputError, match="to_dict"):
        symme.solve(pd.Series({"x": 1, "x**2": 2}), (0, inf))
    assert_allclose(symme.solve(pd.Series({"1": 1, "x": 1, "x^2": 3})).var(), 2)


@pytest.mark.parametrize(
    "frame",
    [
        lambda columns: pd.DataFrame(columns, index=[7, 3]).convert_dtypes(),
        lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
        pl.DataFrame,
    ],
)
def test_frames_of_rows(frame):
    many = symme.solve_many(frame({"a": [1, 1], "b": [0.4, None], "c": [0.2, 0.3]}), (0, 1))
    assert_array_equal(many.ok, [True, False])
    assert_allclose(many[0].mean(), 0.4)


def test_missing_extras_say_what_to_install():
    script = """
import importlib, sys
sys.modules.update(matplotlib=None, sklearn=None)
import symme
density = symme.solve([1, 0.4], (0, 1))
for use in (density.plot, lambda: importlib.import_module("symme.interop.sklearn")):
    try:
        use()
    except ImportError as error:
        print(isinstance(error, symme.InputError), error)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    plot, sklearn = run.stdout.splitlines()
    assert plot.startswith("True") and "install matplotlib" in plot and '".[plot]"' in plot
    assert "install scikit-learn" in sklearn and '".[sklearn]"' in sklearn
