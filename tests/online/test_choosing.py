"""A sketch without an order gives its stream's quantiles, or refuses."""

import json
import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.random import default_rng
from numpy.testing import assert_allclose

import symme
from symme import MomentSketch

LEVELS = np.linspace(0.01, 0.99, 50)


def either(random, share, first, second):
    size = np.broadcast(first, second).size
    return np.where(random.random(size) < share, first, second)


SMOOTH = {
    "normal": lambda r, n: r.normal(0, 1, n),
    "far normal": lambda r, n: r.normal(1e12, 1, n),
    "lognormal": lambda r, n: r.lognormal(1, 2.5, n),
    "pareto": lambda r, n: 1 + r.pareto(1.2, n),
    "latency": lambda r, n: either(r, 0.95, r.lognormal(1, 0.3, n), r.lognormal(5, 0.8, n)),
    "shifted latency": lambda r, n: 10 + r.lognormal(1, 1, n),
    "returns": lambda r, n: 0.3 + r.standard_t(2.5, n),
    "outlier": lambda r, n: np.append(r.normal(100, 15, n - 1), 1e7),
}
TIED = {
    "zeros": lambda r, n: either(r, 0.7, 0.0, r.lognormal(5, 1, n)),
    "timeouts": lambda r, n: np.minimum(r.lognormal(3, 1, n), 75.5),
    "sentinel": lambda r, n: either(r, 0.02, -9999.0, r.normal(20, 3, n)),
    "two values": lambda r, n: either(r, 0.3, 0.1, np.full(n, 2.7)),
    "counts": lambda r, n: r.poisson(4, n),
    "milliseconds": lambda r, n: np.ceil(SMOOTH["latency"](r, n)),
    "signed counts": lambda r, n: np.round(5 * r.standard_t(2, n)),
}
HARD = {
    "far clusters": lambda r, n: r.choice([0, 10 ** r.uniform(1, 7)], n) + r.normal(50, 1, n),
    "far tails": lambda r, n: 10 ** r.uniform(0, 6) + r.standard_t(2, n),
    "heap": lambda r, n: either(r, r.uniform(0.05, 0.6), 12.5, r.lognormal(3, 1, n)),
    "few values": lambda r, n: r.choice(r.lognormal(0, 2, r.integers(3, 9)), n),
}


def distance(density, x):
    """Kolmogorov's distance, between the sample's distinct values."""
    values, counts = np.unique(x, return_counts=True)
    between = values[:-1] / 2 + values[1:] / 2
    return abs(density.cdf(between) - counts.cumsum()[:-1] / len(x)).max()


@pytest.mark.parametrize("scale", [1, -1e-40, 1e90])
@pytest.mark.parametrize("name", SMOOTH)
def test_quantiles(name, scale):
    x = scale * SMOOTH[name](default_rng(1), 100_000)
    density, x = MomentSketch().update(x).solve(), np.sort(x)
    assert abs(x.searchsorted(density.ppf(LEVELS)) / len(x) - LEVELS).mean() < 0.002
    level, median = 0.99 if scale > 0 else 0.01, np.median(x)
    assert density.ppf(level) - median == pytest.approx(np.quantile(x, level) - median, 0.03, 0)
    assert density.support() == (x[0], x[-1])


@pytest.mark.parametrize("name", TIED)
def test_ties_are_point_masses(name):
    x = TIED[name](default_rng(2), 100_000)
    density = MomentSketch().update(x).solve()
    assert distance(density, x) < 0.003
    values, counts = np.unique(x, return_counts=True)
    assert density.atoms[values[counts.argmax()]] == pytest.approx(counts.max() / len(x), 0.01)


@pytest.mark.parametrize("name", [*HARD, *SMOOTH, *TIED])
def test_right_or_refused(name):
    for size in (2, 3, 7, 30, 300, 3000, 30_000):
        x = (SMOOTH | TIED | HARD)[name](default_rng(size), size)
        try:
            density = MomentSketch().update(x).solve()
        except symme.ConvergenceError:
            assert name in HARD or name == "outlier" or size < 100
        except symme.InputError:
            assert np.ptp(x) == 0
        else:
            assert distance(density, x) < max(0.01, 1.63 / size**0.5)


def test_no_density():
    with pytest.raises(symme.InputError, match="empty"):
        MomentSketch().solve()
    with pytest.raises(symme.InputError, match="constant"):
        MomentSketch().update([0.0] * 9).solve()


@settings(max_examples=25)
@given(name=st.sampled_from([*SMOOTH, *TIED]), seed=st.integers(0, 10**6), weighted=st.booleans())
def test_any_split_and_merge_order(name, seed, weighted):
    random = default_rng(seed)
    x = np.sort((SMOOTH | TIED)[name](random, 3000))
    weights = random.random(3000) * (random.random(3000) < 0.8) if weighted else np.ones(3000)
    parts = np.split(np.arange(3000), np.sort(random.integers(0, 3000, 6)))
    merged = MomentSketch()
    for index in random.permutation(len(parts)):
        rows = parts[index]
        merged.merge(MomentSketch().update(x[rows], weights[rows] if weighted else None))
    whole = MomentSketch().update(x, weights)
    assert merged.range == whole.range and merged.count == 3000
    assert_allclose(merged._sums.packed, whole._sums.packed, rtol=0, atol=1e-7)


def test_single_samples_wait_unseen():
    x = SMOOTH["returns"](default_rng(3), 2500)
    sketch = MomentSketch()
    for value in x.tolist():
        sketch.update(value)
    expected = MomentSketch().update(x).solve().ppf(LEVELS)
    for twin in MomentSketch().merge(sketch.copy()), pickle.loads(pickle.dumps(sketch)), sketch:
        assert twin.count == len(x)
        assert_allclose(twin.solve().ppf(LEVELS), expected, 1e-6)


@pytest.mark.parametrize("bad", [math.nan, -1.0, np.array([1, math.inf]), np.array([1.0, -2]), "x"])
def test_a_refused_update_changes_nothing(bad):
    sketch = MomentSketch(support=(0, math.inf)).update([1.5, 2.5])
    before = sketch.to_dict()
    with pytest.raises(symme.InputError):
        sketch.update(bad)
    assert sketch.to_dict() == before


def test_weights_and_counts():
    values, counts = np.unique(default_rng(4).normal(0, 1, 50_000).round(2), return_counts=True)
    repeated = MomentSketch().update(np.repeat(values, counts))
    counted = MomentSketch().update(values, counts=counts)
    assert counted.count == repeated.count
    assert_allclose(counted.solve().ppf(LEVELS), repeated.solve().ppf(LEVELS), atol=1e-7)
    with pytest.raises(symme.InputError, match="counts="):
        MomentSketch().update(values, counts).solve()
    x = SMOOTH["lognormal"](default_rng(4), 500)
    for weight in 1e-200, 1000:
        weighted = MomentSketch().update(x, np.full(500, weight)).solve()
        assert_allclose(weighted.ppf(LEVELS), MomentSketch().update(x).solve().ppf(LEVELS), 1e-6)


@pytest.mark.parametrize("name", ["normal", "latency", "returns"])
@pytest.mark.parametrize("reach", [1e5, math.inf])
def test_the_density_fills_a_support_and_meets_its_constraints(name, reach):
    x = SMOOTH[name](default_rng(5), 5000)
    lower = 0 if name == "latency" else -reach
    density = MomentSketch(support=(lower, reach)).update(x).solve()
    assert density.support() == (lower, reach)
    assert density.sf(x.max()) == pytest.approx(1 / len(x), 0.01)
    assert np.isfinite(density.logpdf([0, 9e4])).all() and math.isfinite(density.var())
    assert max(map(abs, density.report.residuals.values())) < 1e-7
    at = density.ppf([1e-5, 0.1, 0.5, 0.9, 1 - 1e-5])
    assert_allclose([float(density.expr.subs("x", each)) for each in at], density.pdf(at), 1e-7)


def test_the_state_is_small_and_kept_whole(tmp_path):
    sketch = MomentSketch().update(SMOOTH["latency"](default_rng(6), 9000))
    assert len(pickle.dumps(sketch)) < 640
    sketch.update([0, -1, -2]).save(tmp_path / "sketch.json")
    twins = (
        MomentSketch.from_dict(json.loads(json.dumps(sketch.to_dict()))),
        pickle.loads(pickle.dumps(sketch)),
        symme.load(tmp_path / "sketch.json"),
    )
    sketch.update([3.5, 1e4])
    for twin in twins:
        assert twin.update([3.5, 1e4]).to_dict() == sketch.to_dict()
    density = sketch.solve()
    assert (pickle.loads(pickle.dumps(density)).ppf(LEVELS) == density.ppf(LEVELS)).all()


@pytest.mark.parametrize(
    "change",
    [{"zero": 5.0}, {"norm": 0.0}, {"positive": None}, {"fractional": 2}, {"negative": {}}],
)
def test_a_damaged_state_is_refused(change):
    state = MomentSketch().update([1.5, 2, 4]).to_dict()
    state["scales"] |= change
    with pytest.raises(symme.InputError, match="not a sketch"):
        MomentSketch.from_dict(state)


def test_an_order_can_still_be_asked_for():
    x = default_rng(7).beta(2, 3, 1000)
    found = MomentSketch().update(x).solve(4, (0, 1))
    assert_allclose(found.multipliers, symme.fit(x, 4, (0, 1)).multipliers, 1e-9)
    with pytest.raises(symme.InputError, match="must match"):
        MomentSketch().merge(MomentSketch(15))
