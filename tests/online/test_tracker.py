"""A tracker's density is `fit` on its recent samples, and the vehicle's interval covers 95%."""

import math
import pickle
import runpy
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import symme
from symme import Tracker

VEHICLE = Path(__file__).parents[2] / "docs" / "vehicle.py"


def fed(tracker, samples):
    for sample in np.asarray(samples).tolist():
        tracker.update(sample)
    return tracker


def assert_same(tracker, expected, tolerance=1e-8):
    x = expected.ppf(np.linspace(0.01, 0.99, 15))
    assert_allclose(tracker.density.pdf(x), expected.pdf(x), tolerance)


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.integers(1, 10), st.booleans())
def test_each_step_is_fit_on_the_moved_samples(seed, order, windowed):
    random = np.random.default_rng(seed)
    memory = {"window": 150} if windowed else {"forgetting": 0.99}
    tracker, positions = Tracker(order, (0, 1), **memory), random.beta(1.5, 2, 300)
    for step, position in enumerate(positions, 1):
        lower, width = random.uniform((-50, 1), (50, 9))
        bounds = lower, lower + width
        tracker.update(lower + width * position, bounds)
        if step > 100 and step % 50 < 3:
            ages = np.arange(step)[::-1]
            weights = ages < 150 if windowed else 0.99**ages
            expected = symme.fit(lower + width * positions[:step], order, bounds, weights)
            assert tracker.order_in_use == order and tracker.bounds == bounds
            assert_same(tracker, expected)
            assert_allclose(tracker.interval(), expected.interval(0.95), 0, 1e-8)
    assert_allclose(tracker.density.multipliers[-1], expected.multipliers[-1], 1e-5)


def test_the_shortest_interval():
    tracker = fed(Tracker(4, (0, 1), window=500), np.random.default_rng(0).beta(2, 6, 500))
    shortest = tracker.interval(0.9, shortest=True)
    assert np.diff(tracker.density.cdf(shortest)) == pytest.approx(0.9)
    assert np.diff(shortest) < np.diff(tracker.interval(0.9))


@pytest.mark.parametrize("memory", [{"window": 200}, {"forgetting": 0.99}])
def test_no_drift(memory):
    x = np.random.default_rng(0).beta(2, 3, 200_000)
    long, fresh = (fed(Tracker(6, (0, 1), **memory), part) for part in (x, x[-10_000:]))
    assert_same(long, fresh.density, 1e-14)


def test_the_order_in_use_follows_the_samples():
    tracker, random = Tracker(4, (0, 2), window=40), np.random.default_rng(0)
    assert tracker.order_in_use == 0 and tracker.interval() == pytest.approx((0.05, 1.95))
    orders = [fed(tracker, random.uniform(0, 2, 5)).order_in_use for _ in range(6)]
    assert orders == [2, 2, 3, 4, 4, 4]
    for values, order in (([0.5, 1.2], 3), ([0.7], 2), ([0.0], 2), ([0.0, 2.0], 2)):
        assert fed(tracker, np.resize(values, 40)).order_in_use == order
    x = random.uniform(0, 2, 40)
    assert_same(fed(tracker, x), symme.fit(x, 4, (0, 2)))


@pytest.mark.parametrize("memory", [{"window": 50}, {"forgetting": 0.8}])
@pytest.mark.parametrize("stuck", [0.0, 321.5, 1000.0])
@pytest.mark.parametrize("order", [2, 5])
def test_a_stuck_sensor(order, stuck, memory):
    tracker = fed(Tracker(order, (0, 1000), **memory), np.random.default_rng(0).normal(400, 9, 60))
    assert fed(tracker, [stuck] * 300).interval() == pytest.approx((stuck, stuck), abs=10)


def test_a_few_samples_give_an_interval_for_the_next():
    random = np.random.default_rng(0)
    for size in 3, 5, 9:
        draws = random.normal(500, 2, (40, size))
        ends = np.array([fed(Tracker(4, (0, 1000), window=50), x).interval() for x in draws])
        held = np.diff(np.vectorize(NormalDist(500, 2).cdf)(ends))
        assert held.mean() > 0.85 and np.diff(ends).max() < 40
    lower, upper = Tracker(4, (0, 1000), window=50).update(200.0).interval()
    assert 50 < lower < 200 < upper < 350


def test_crowded_samples():
    x = 0.3 + 1e-4 * np.random.default_rng(0).beta(2, 2, 300)
    tracker = fed(Tracker(4, (0, 1), window=200), x)
    assert tracker.order_in_use == 4
    assert_same(tracker, symme.fit(x[-200:], 4, (0, 1)))
    tracker = fed(Tracker(4, (0, 1), forgetting=1), x)
    assert tracker.order_in_use >= 2
    assert_same(tracker, symme.fit(x, tracker.order_in_use, (0, 1)), 1e-2)


def test_old_densities_and_pickles_stand_alone():
    x = np.random.default_rng(0).random(200)
    tracker = fed(Tracker(4, (0, 1), window=100), x[:100])
    old, twin = tracker.density, pickle.loads(pickle.dumps(tracker))
    assert fed(tracker, x[100:]).interval() == fed(twin, x[100:]).interval()
    assert old.mean() == pytest.approx(x[:100].mean())
    assert_allclose(tracker.update(bounds=(5, 6)).interval(), np.add(twin.interval(), 5))


@pytest.mark.parametrize(
    "step",
    [(2.0,), (math.nan,), ("x",), ([0.5],), (0.5, (1, 2)), (0.5, (1.0, 0.0)), (0.5, (0, math.inf))],
)
def test_a_refused_step_changes_nothing(step):
    tracker = fed(Tracker(2, (0, 1), window=20), np.linspace(0.1, 0.6, 30))
    before = pickle.dumps(tracker)
    with pytest.raises(symme.InputError):
        tracker.update(*step)
    assert pickle.dumps(tracker) == before


@pytest.mark.parametrize(
    "memory", [{}, {"window": 5, "forgetting": 0.9}, {"window": 0}, {"forgetting": 1.5}]
)
def test_bad_memories(memory):
    with pytest.raises(symme.InputError):
        Tracker(2, (0, 1), **memory)


def test_the_vehicle_is_covered_95_times_in_100(tmp_path):
    example = runpy.run_path(str(VEHICLE))
    drives = [example["drive"](seed) for seed in range(5)]
    for run in drives:
        assert (np.diff([run.lower, run.start, run.stop, run.upper], axis=0) >= 0).all()
        assert ((run.lower <= run.truth) & (run.truth <= run.upper)).all()
        assert abs(run.coverage() - 0.95) < 0.02 and run.share() < 0.8
    pytest.importorskip("matplotlib")
    example["main"](["--seeds", "1", "--figure", str(tmp_path / "vehicle.png")])
    assert (tmp_path / "vehicle.png").read_bytes().startswith(b"\x89PNG")
