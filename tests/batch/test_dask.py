"""Dask collections, on two worker processes, give what arrays give."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symme

distributed = pytest.importorskip("distributed")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.xdist_group("dask")

X, WEIGHTS = np.random.default_rng(0).beta(2, 3, (2, 20_000))
GRID = np.linspace(0.05, 0.95, 9)
ROWS = (X.reshape(50, -1, 1) ** np.arange(5)).mean(axis=1)
ROWS[3, 2], ROWS[31, 4] = np.nan, 0.9


@pytest.fixture(scope="module", autouse=True)
def client():
    where = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    # Without this the scheduler would still serve HTTP, on a fixed port.
    where["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(2, threads_per_worker=1, processes=True, **where) as cluster,
        distributed.Client(cluster) as connected,
    ):
        assert len(set(connected.run(os.getpid).values()) - {os.getpid()}) == 2
        yield connected


def assert_fits(samples, weights, x, shares):
    found, expected = symme.fit(samples, 6, (0, 1), weights), symme.fit(x, 6, (0, 1), shares)
    assert_allclose(found.pdf(GRID), expected.pdf(GRID), 1e-9)


def test_fit_on_arrays():
    x = da.from_array(X, chunks=1000)
    assert_fits(x, None, X, None)
    assert_fits(x[:, None], None, X, None)
    assert_fits(x, da.from_array(WEIGHTS, chunks=7000), X, WEIGHTS)
    assert_fits(x, WEIGHTS, X, WEIGHTS)
    kept = x > 0.01
    assert_fits(x[kept], x[kept], X[X > 0.01], X[X > 0.01])
    assert symme.MomentSketch(4).update(x + 1e9).range == (X.min() + 1e9, X.max() + 1e9)


def test_fit_on_columns():
    table = pd.DataFrame({"x": X, "weight": WEIGHTS, "row": np.arange(len(X))})
    frame = dd.from_pandas(table, npartitions=4)
    assert_fits(frame["x"], frame["weight"], X, WEIGHTS)
    assert_fits(frame[["x"]], None, X, None)
    late = frame[frame["row"] >= 12_000]
    assert_fits(late["x"], late["weight"], X[12_000:], WEIGHTS[12_000:])
    for samples, weights in ((frame, None), (frame["x"], WEIGHTS[1:])):
        with pytest.raises(symme.InputError):
            symme.fit(samples, 4, (0, 1), weights)


def test_a_bad_sample_is_located():
    with pytest.raises(symme.InputError, match=r"block 2 .* Sample 1 "):
        symme.fit(da.from_array(np.r_[X[:21], np.nan], chunks=10), 2, (0, 1))


def test_sketches_travel_between_workers(client):
    parts = client.map(lambda part: symme.MomentSketch(6, (0, 1)).update(part), np.split(X, 4))
    total, *rest = client.gather(parts)
    for part in rest:
        total.merge(part)
    assert_allclose(total.solve().pdf(GRID), symme.fit(X, 6, (0, 1)).pdf(GRID), 1e-9)


@pytest.mark.parametrize("algorithm", [None, 1])
def test_solve_many_maps_over_blocks(algorithm):
    ends = np.column_stack([-X[:50] / 9, 1 + X[:50] / 9])
    expected = symme.solve_many(ROWS, ends, algorithm=algorithm)
    rows = da.from_array(ROWS, chunks=((20, 0, 1, 29), (2, 3)))
    lazy = symme.solve_many(rows, ends, algorithm=algorithm).persist()
    for name in ("ok", "status", "negative"):
        assert_array_equal(getattr(lazy, name).compute(), getattr(expected, name))
    calls = [("pdf", X[:50]), ("cdf", GRID[:, None]), ("sf", 0.3), ("interval", 0.9), ("median",)]
    calls += [("mean",), ("var",), ("std",), ("moment", 3), ("expect", np.cos)]
    calls += [("logpdf", 0.3), ("logcdf", 0.3), ("logsf", 0.3), ("rvs", (2, 50), 0), ("support",)]
    calls += [("entropy",), ("stats", "sk"), ("moment", 3, "central"), ("expect", None, -1, 2)]
    for name, *given in calls:
        assert_allclose(getattr(lazy, name)(*given), getattr(expected, name)(*given), 1e-12)
    assert lazy.compute().reasons == expected.reasons
    assert_allclose(lazy[-1].mean(), expected[-1].mean(), 1e-15)
    with pytest.raises(symme.InfeasibleError):
        lazy[31]
    with pytest.raises(symme.InputError, match="last axis"):
        lazy.pdf(X[:20])


def test_solve_many_on_frames_with_lazy_supports_and_starts():
    frame = dd.from_pandas(pd.DataFrame(ROWS, columns=list("abcde")), npartitions=3)
    first = symme.solve_many(frame, (0, 1))
    ends = da.from_array(np.tile([0.0, 1.0], (50, 1)), chunks=7)
    second = symme.solve_many(frame, ends, start=first)
    assert_allclose(second.ppf(0.9), symme.solve_many(ROWS, (0, 1)).ppf(0.9), 1e-9)
    for support, start in ((ends[:9], None), ((1, 0), None), ((0, 1), ROWS)):
        with pytest.raises(symme.InputError):
            symme.solve_many(frame, support, start=start)


def test_threads_reach_the_blocks():
    rows = da.from_array(ROWS, chunks=25)
    assert symme.solve_many(rows, (0, 1)).parts[0].compute().threads == 1
    assert symme.solve_many(rows, (0, 1), threads=2).parts[0].compute().threads == 2
    with pytest.raises(symme.InputError, match="threads"):
        symme.solve_many(rows, (0, 1), threads=0)


def test_any_problem_is_solved_lazily():
    values, keys = np.array([[2, 0.4], [1, -1], [1, 1]]), ["x", "log(x)"]
    rows = da.from_array(values, chunks=2)
    lazy, batch = (symme.solve_many(r, (0, np.inf), constraints=keys) for r in (rows, values))
    assert_allclose(lazy.multipliers, batch.multipliers)
    for name, *given in ("jacobian",), ("jacobian", "x**2"), ("expect", "exp(1j*x)"), ("ppf", 0.3):
        assert_allclose(getattr(lazy, name)(*given), getattr(batch, name)(*given))
    assert lazy.compute().reasons == batch.reasons
    square = {"x": (0, 3), "y": (-2, 2)}
    assert_allclose(symme.solve_many(rows, square, constraints=["x", "y"]).mean(), values)


def test_chosen_columns_of_a_parquet_file(tmp_path):
    pytest.importorskip("pyarrow")
    dd.from_pandas(pd.DataFrame(ROWS, columns=list("abcde")), npartitions=3).to_parquet(tmp_path)
    chosen = dd.read_parquet(tmp_path)[["a", "b"]]
    assert_allclose(symme.solve_many(chosen, (0, 1)).mean(), ROWS[:, 1])


def test_an_xarray_object_is_a_plain_array():
    rows = pytest.importorskip("xarray").DataArray(ROWS[:2])
    assert isinstance(symme.solve_many(rows, (0, 1)), symme.Batch)
