"""A sketch gives what `fit` gives, however the samples reach it."""

import copy
import json
import math
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import symme
from symme import MomentSketch

X = np.random.default_rng(0).beta(2, 3, 3000)


def assert_same(found, expected, tolerance=1e-9):
    assert found.support() == expected.support()
    x = expected.ppf(np.linspace(0.001, 0.999, 21))
    assert_allclose(found.pdf(x), expected.pdf(x), tolerance)


def imported(x, order, support=None):
    sums = [np.sum(x**r) for r in range(1, order + 1)]
    return MomentSketch.from_power_sums(len(x), x.min(), x.max(), sums, support)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    order=st.integers(1, 12),
    offset=st.sampled_from([0, -3, 1e9]),
    weighted=st.booleans(),
    bounded=st.booleans(),
    ordered=st.booleans(),
)
def test_any_split_and_merge_order_gives_fit(seed, order, offset, weighted, bounded, ordered):
    random = np.random.default_rng(seed)
    x = offset + random.beta(1.5, 2, 2500)
    x = np.sort(x) if ordered else x
    weights = random.random(2500) * (random.random(2500) < 0.8) if weighted else None
    support = (offset, offset + 1) if bounded else None
    sketches = [
        MomentSketch(order, support).update(x[part], weights[part] if weighted else None)
        for part in np.split(np.arange(2500), np.sort([1, 1, *random.integers(0, 2500, 6)]))
    ]
    while len(sketches) > 1:
        taken = sketches.pop(random.integers(len(sketches)))
        sketches[random.integers(len(sketches))].merge(taken)
    seen = x[weights > 0] if weighted else x
    assert sketches[0].count == 2500 and sketches[0].range == (seen.min(), seen.max())
    assert_same(sketches[0].solve(), symme.fit(x, order, support or sketches[0].range, weights))


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_sorted_stream_keeps_the_central_moments(offset, direction):
    x, sketch = np.sort(offset + X)[::direction], MomentSketch(10)
    for value in x.tolist():
        sketch.update(value)
    centred = (x - offset) - np.mean(x - offset)
    expected = [np.mean(centred**r) for r in range(2, 11)]
    assert_allclose(sketch.moments().central()[2:], expected, 1e-12)
    assert_same(sketch.solve(6), symme.fit(x, 6, sketch.range))


def test_weights_count_as_repeats_and_zero_weights_as_nothing():
    repeats = np.arange(len(X)) % 4
    sketch = MomentSketch(5, (0, 1)).update([7.0, -1e100], [0, 0]).update(X, repeats)
    sketch.update(9.0, 0).update(0.5, 2).update(np.float32(0.25), np.int64(1)).update([])
    assert sketch.weight == repeats.sum() + 3
    assert_same(sketch.solve(), symme.fit([*np.repeat(X, repeats), 0.5, 0.5, 0.25], 5, (0, 1)))


@pytest.mark.parametrize(
    "chunk",
    [
        (np.r_[X, X / 2, math.nan],),
        (np.r_[X / 2, 1.5],),
        (np.r_[X, -1e-300],),
        ([0.5, math.inf],),
        ([0.5, math.nan], [1, 0]),
        (X, -np.ones(3000)),
        (X, np.ones(3)),
        (np.ones((2, 2)),),
        *[(value,) for value in (2, math.nan, 10**400, "x", None, 1j)],
        *[(0.5, weight) for weight in (-1, math.nan, math.inf)],
    ],
)
def test_a_rejected_chunk_changes_nothing(chunk):
    sketch = MomentSketch(4, (0, 1)).update(X[:50])
    before = sketch.to_dict()
    with pytest.raises(symme.InputError):
        sketch.update(*chunk)
    assert sketch.to_dict() == before


def test_merging_with_itself_with_copies_and_with_misfits():
    sketch = MomentSketch(4, (0, 1)).update(X)
    twin = copy.copy(sketch)
    assert sketch.merge(sketch).count == 2 * twin.count == 6000
    assert_same(sketch.solve(), twin.solve())
    for other in (MomentSketch(3), MomentSketch(4).update(2.0), X):
        with pytest.raises(symme.InputError):
            sketch.merge(other)
    assert sketch.count == 6000


def test_no_density_without_spread():
    for samples, message in (([], "empty"), ([3, 3], "constant")):
        with pytest.raises(symme.InputError, match=message):
            MomentSketch(2).update(samples).solve()


def test_power_sums_with_enough_digits():
    sketch = imported(X[:1000], 6, (0, 1)).merge(imported(X[1000:2000], 6)).update(X[2000:])
    assert_same(sketch.solve(), symme.fit(X, 6, (0, 1)), 1e-7)
    whole = [10**9 + int(1000 * value) for value in X]
    sums = [sum(value**r for value in whole) for r in range(1, 7)]
    exact = MomentSketch.from_power_sums(3000, min(whole), max(whole), sums)
    assert_same(exact.solve(), symme.fit(whole, 6, exact.range))
    assert MomentSketch.from_power_sums(0, None, None, [None, None]).count == 0
    constant = imported(np.full(7, 0.1), 4).update(X)
    assert_same(constant.solve(), symme.fit([*X, *[0.1] * 7], 4, constant.range))


@pytest.mark.parametrize("offset", [3, 10, 30, 100, 1e3, 1e5, 1e9])
def test_power_sums_are_right_or_refused(offset):
    x = X + offset
    sketch = imported(x[:2000], 6).merge(MomentSketch(6).update(x[2000:]))
    sketch = MomentSketch.from_dict(sketch.to_dict())
    try:
        found = sketch.solve()
    except symme.PrecisionError as error:
        assert offset > 3
        found = sketch.solve(order := error.usable_order)
    else:
        assert offset < 100
        order = 6
    assert_same(found, symme.fit(x, order, sketch.range), 1e-2)


@pytest.mark.parametrize(
    "arguments",
    [
        (10, 0, 0.9, [10, 5, 3]),
        (10, 1, 0, [5]),
        (10, 2, 2, [5]),
        (-1, 0, 1, [5]),
        (10, 0, 1e200, [5]),
        (10, 0, 1, 5),
        (10, 0, 1, [math.nan]),
        (10, 0, 2, [5], (0, 1)),
    ],
)
def test_impossible_power_sums(arguments):
    with pytest.raises(symme.InputError):
        MomentSketch.from_power_sums(*arguments)


@pytest.mark.parametrize(
    "build",
    [
        lambda: MomentSketch(3),
        lambda: MomentSketch(0).update(1.0, 0),
        lambda: MomentSketch(9, ("-1/3", math.inf)).update(X, X),
        lambda: MomentSketch(4, (-math.inf, 1.1)).update(0.5),
        lambda: imported(X, 5).update(-2),
    ],
)
def test_serialisation_is_exact(build):
    sketch = build()
    text = json.dumps(sketch.to_dict(), allow_nan=False)
    copies = [MomentSketch.from_dict(json.loads(text)), pickle.loads(pickle.dumps(sketch))]
    sketch.update(X)
    for again in copies:
        assert json.dumps(again.to_dict()) == text
        assert again.update(X).to_dict() == sketch.to_dict() and again.support == sketch.support


def test_damaged_records_are_refused():
    record = imported(X, 2, (0, 1)).to_dict()
    junk = ("text", math.nan, -1, 10**400, [1], [[1], 2], [1, 0], {"range": 1}, [math.nan, 1])
    damaged = [record | {name: value} for name in record for value in junk]
    damaged += [{k: v for k, v in record.items() if k != name} for name in record]
    damaged += [record | {"sums": [[1, 0], [5, 0], [0, 0]]}, record | {"support": [0, 0.5]}]
    damaged += [record | {"range": None}, record | {"count": 0}, record | {"more": 1}, [], None]
    for broken in damaged:
        with pytest.raises(symme.InputError):
            MomentSketch.from_dict(broken)


@pytest.mark.parametrize("kind", ["f4", "f8"])
def test_a_memory_map_is_fitted_in_bounded_memory(tmp_path, kind):
    np.save(tmp_path / "x.npy", np.tile(X.astype(kind), 1000))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    expected = symme.fit(mapped[:3000], 6, (0, 1), mapped[:3000])
    tracemalloc.start()
    try:
        found = symme.fit(mapped, 6, (0, 1), mapped)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2e6 < mapped.nbytes / 5
    assert_same(found, expected)


def test_a_state_may_come_back_with_tuples_or_arrays():
    record = imported(X, 2, (0, 1)).to_dict()
    tuples = {"sums": tuple(map(tuple, record["sums"])), "range": tuple(record["range"])}
    for changed in (tuples, {"sums": np.array(record["sums"])}):
        assert MomentSketch.from_dict(record | changed).to_dict() == record


def test_a_solved_density_does_not_follow_later_updates():
    sketch = MomentSketch(4, (0, 1)).update(X)
    density, expected = sketch.solve(2), symme.fit(X, 2, (0, 1))
    sketch.update(X / 2)
    assert_allclose(density.multipliers, expected.multipliers, 1e-9)
    assert_allclose(density.standard_errors, expected.standard_errors, 1e-9)


def test_power_sums_of_no_samples():
    for ends, blank in ((None, None), None), ((math.inf, -math.inf), 0), ((math.nan, 0), 0.0):
        assert MomentSketch.from_power_sums(0, *ends, [blank, blank]).count == 0
    for arguments in (1, 4, [0, 0]), (None, None, [7, 21]), ("a", None, [0]), (0, 0, ["b"]):
        with pytest.raises(symme.InputError):
            MomentSketch.from_power_sums(0, *arguments)
