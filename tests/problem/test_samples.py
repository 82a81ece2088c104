"""Weights are relative and counts are repeats, in memory and on Dask."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symme
from symme.problem.samples import is_dask, read_weighting

RANDOM = np.random.default_rng(0)
X, COUNTS, WEIGHTS = RANDOM.beta(2, 3, 400), RANDOM.integers(0, 6, 400), RANDOM.random(400)
MODELS = [{"order": 3}, {"constraints": ["x", "log(x)"]}]


def assert_same(found, expected):
    assert_allclose(found.multipliers, expected.multipliers, 1e-8)
    assert_allclose(found.standard_errors, expected.standard_errors, 1e-7)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_counts_are_repeats(model, weights):
    repeated = None if weights is None else weights.repeat(COUNTS)
    expected = symme.fit(X.repeat(COUNTS), support=(0, 1), weights=repeated, **model)
    assert_same(symme.fit(X, support=(0, 1), weights=weights, counts=COUNTS, **model), expected)


def test_counts_in_a_sketch_of_an_order():
    sketch = symme.MomentSketch(6, (0, 1)).update(X[1:], counts=COUNTS[1:])
    sketch.update(X[0], counts=COUNTS[0])
    assert sketch.count == COUNTS.sum()
    assert_same(sketch.solve(3), symme.fit(X.repeat(COUNTS), 3, (0, 1)))


@pytest.mark.parametrize("model", MODELS)
def test_whole_weights_are_refused_only_where_their_meaning_matters(model):
    density = symme.fit(X, support=(0, 1), weights=COUNTS, **model)
    relative = symme.fit(X, support=(0, 1), weights=COUNTS / COUNTS.sum(), **model)
    assert_allclose(density.multipliers, relative.multipliers, 1e-8)
    assert (relative.standard_errors > 0).all()
    with pytest.raises(symme.InputError, match=r"counts=.*w / w.sum"):
        density.band("cdf", 0.5)
    equal = symme.fit(X, support=(0, 1), weights=np.full(400, 1000), **model)
    assert_same(equal, symme.fit(X, support=(0, 1), **model))


def test_which_weights_could_be_counts():
    assert read_weighting(COUNTS, None, 400).could_be_counts(X)
    assert not read_weighting(COUNTS, None, 400).could_be_counts(X.round(2))
    for weights in COUNTS > 2, COUNTS + 0.5, COUNTS * 1e100:
        assert not read_weighting(weights, None, 400).could_be_counts(X)
    with pytest.raises(symme.InputError, match="counts="):
        symme.fit(X, weights=COUNTS)
    with pytest.raises(symme.InputError, match=r"whole numbers.*weights="):
        symme.fit(X, 2, counts=WEIGHTS)


@pytest.mark.parametrize("container", [np.array, list, iter, lambda x: [float(x[0]), *x[1:]]])
@pytest.mark.parametrize("start", [2**60, 2**70])
def test_integers_are_not_blurred(container, start):
    close = [start + step for step in range(0, 3000, 7)]
    with pytest.raises(symme.PrecisionError, match="offset"):
        symme.fit(container(close), 2)
    with pytest.raises(symme.PrecisionError, match="offset"):
        symme.MomentSketch().update(container(close))
    wide = [start + 1 + step * (start >> 20) for step in range(300)]
    expected = np.arange(300).std() * (start >> 20)
    assert symme.fit(container(wide), 2).std() == pytest.approx(expected)


def test_dask_columns_and_their_weights(tmp_path):
    dd, pd = pytest.importorskip("dask.dataframe"), pytest.importorskip("pandas")
    import dask.array as da

    table = pd.DataFrame({"x": X, "w": WEIGHTS, "n": COUNTS} | dict.fromkeys("abcdefg", 0.5))
    for part in range(8):
        table[50 * part : 50 * part + 50].to_parquet(tmp_path / f"{part}.parquet")
    frame, expected = dd.read_parquet(tmp_path), symme.fit(X, 3, (0, 1), WEIGHTS)
    for samples, weights in [
        (frame.x, frame.w),
        (frame[["x"]], frame.w * 2 + 0 * frame.a),
        (frame.x, WEIGHTS),
        (da.from_array(X, 70), frame.w),
        (da.from_array(X, 70), table.w),
        (X, frame.w),
    ]:
        assert_same(symme.fit(samples, 3, (0, 1), weights), expected)
    sketch = symme.MomentSketch().update(frame.x, counts=frame.n)
    assert sketch.count == COUNTS.sum()
    in_memory = symme.MomentSketch().update(X, counts=COUNTS)
    assert sketch.solve().median() == pytest.approx(in_memory.solve().median())
    chosen = symme.fit(frame.x, counts=frame.n)
    assert chosen.support() == (-np.inf, np.inf)
    assert chosen.median() == pytest.approx(np.median(X.repeat(COUNTS)), abs=0.01)
    for option in {"criterion": "bic"}, {"discrete": True}, {"constraints": ["x"]}:
        with pytest.raises(symme.InputError, match="compute"):
            symme.fit(frame.x, **option)
    with pytest.raises(symme.InputError, match="400 samples"):
        symme.fit(frame.x, 3, weights=frame.w[frame.w > 0.5])


def test_a_wrapper_of_a_dask_array_is_no_collection():
    array = pytest.importorskip("dask.array").from_array(X, 100)

    class Labelled:
        """Like xarray's arrays, it has Dask's protocol but none of its methods."""

        __dask_graph__ = array.__dask_graph__

        def __array__(self, dtype=None, copy=None):
            return array.compute()

    assert is_dask(array) and not is_dask(Labelled())
    assert_same(symme.fit(Labelled(), 3, (0, 1)), symme.fit(X, 3, (0, 1)))
