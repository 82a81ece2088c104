"""Standard errors and confidence bands of fits."""

import weakref
from math import inf

import numpy as np
import pytest
from scipy import stats

import symme

RANDOM = np.random.default_rng(8)
SAMPLES, WEIGHTS = RANDOM.beta(2, 5, 200), RANDOM.exponential(size=200)
LEVELS = np.array([0.1, 0.5, 0.9])
AT = {"pdf": [0.1, 0.3, 0.6], "cdf": [0.1, 0.3, 0.6], "ppf": LEVELS}
Z = stats.norm.ppf(0.975)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    "model",
    [{"order": 3, "support": (0, 1)}, {"constraints": ["x", "log(x)"], "support": (0, inf)}],
)
def test_errors_are_those_of_moving_each_weight(model, weights):
    """The infinitesimal jackknife, by differences of whole fits."""

    def measures(density):
        values = (getattr(density, kind)(at) for kind, at in AT.items())
        return np.concatenate([density.multipliers, *values])

    samples, weights = SAMPLES[:30], None if weights is None else weights[:30]
    density = symme.fit(samples, weights=weights, **model)
    base = np.ones(30) if weights is None else weights
    moved = [symme.fit(samples, weights=base * (1 + 1e-5 * row), **model) for row in np.eye(30)]
    slopes = (np.array([measures(each) for each in moved]) - measures(density)) / 1e-5
    size = base.sum() ** 2 / (base @ base)
    expected = np.sqrt((slopes**2).sum(axis=0) * size / (size - 1))
    bands = [density.band(kind, at, 1e-3) for kind, at in AT.items()]
    errors = [(band.upper - band.lower) / (2 * stats.norm.ppf(0.5005)) for band in bands]
    assert np.concatenate([density.standard_errors, *errors]) == pytest.approx(expected, rel=1e-3)


def coverage(fits, truth):
    places = {"pdf": truth.ppf(LEVELS), "cdf": truth.ppf(LEVELS), "ppf": LEVELS}
    for kind, at in places.items():
        values, bands = getattr(truth, kind)(at), [fit.band(kind, at) for fit in fits]
        yield np.mean([(lower <= values) & (values <= upper) for lower, upper in bands])


def test_bands_cover_the_best_member_of_a_wrong_family():
    random = np.random.default_rng(0)
    fits = [symme.fit(random.laplace(size=400), 2) for _ in range(300)]
    assert list(coverage(fits, stats.norm(0, 2**0.5))) == pytest.approx([0.95] * 3, abs=0.03)


@pytest.mark.parametrize("truth", [stats.norm(), stats.expon(), stats.t(3)])
def test_automatic_bands_cover_every_level(truth):
    random, levels = np.random.default_rng(0), np.array([1e-5, 1e-3, 0.02, 0.5, 0.9, 0.999])
    fits = [symme.fit(truth.rvs(300, random_state=random)) for _ in range(100)]
    for kind in ("pdf", "cdf", "sf", "ppf"):
        at = levels if kind == "ppf" else truth.ppf(levels)
        values, bands = getattr(truth, kind)(at), [fit.band(kind, at) for fit in fits]
        hits = np.mean([(lower <= values) & (values <= upper) for lower, upper in bands], axis=0)
        assert hits.min() >= 0.9, kind


def test_past_the_sample_a_band_is_that_of_order_statistics():
    density = symme.fit(SAMPLES)
    lower, upper = density.band("sf", 50)
    assert (lower, upper) == (0, pytest.approx(1 - 0.025 ** (1 / 200)))
    assert density.band("ppf", 0.999).upper == inf
    assert density.band("pdf", 50).upper < 3 * upper / 49
    assert np.ptp([*density.band("cdf", 0.3)]) < 1.3 * 2 * Z * (0.25 / 200) ** 0.5


def test_an_atom_has_the_band_of_its_count():
    density = symme.fit(np.r_[SAMPLES, np.zeros(300)])
    assert tuple(density.band("pdf", 0)) == pytest.approx(stats.binomtest(300, 500).proportion_ci())
    assert tuple(density.band("ppf", 0.3)) == (0, 0)


def test_the_band_of_a_fixed_order_does_not_explode_in_a_tail():
    density = symme.fit(RANDOM.normal(size=50), 8, (-9, 9))
    assert density.band("pdf", np.linspace(-9, 9, 99)).upper.max() < 10
    lower, upper = density.band("cdf", 1)
    assert tuple(density.band("sf", 1)) == pytest.approx((1 - upper, 1 - lower))


def test_the_median_of_a_normal_fit_has_the_error_of_the_mean_at_any_offset():
    band = symme.fit(SAMPLES + 1e9, 2).band("ppf", 0.5)
    assert (band.upper - band.lower) / 2 == pytest.approx(Z * stats.sem(SAMPLES), rel=5e-3)


def test_ends_and_shapes():
    density = symme.fit(SAMPLES, 4, (0, 1))
    for kind, at, values in [
        ("pdf", [-1, inf, np.nan], [0, 0, np.nan]),
        ("cdf", [-1, 1, np.nan], [0, 1, np.nan]),
        ("ppf", [0, 1, 2], [0, 1, np.nan]),
    ]:
        for limit in density.band(kind, [at]):
            np.testing.assert_array_equal(limit, [values])
        assert density.band(kind, []).lower.shape == (0,)
    assert symme.fit(SAMPLES, 0, (0, 1)).standard_errors.tolist() == [0]
    assert tuple(symme.fit(SAMPLES, 0, (0, 1)).band("cdf", 0.3)) == pytest.approx((0.3, 0.3))


@pytest.mark.parametrize("model", [{}, {"order": 3}, {"constraints": ["x", "log(x)"]}])
def test_a_fit_lets_go_of_its_samples(model):
    samples, weights = SAMPLES.copy(), WEIGHTS * 1e-140
    density = symme.fit(samples, support=(0, 1), weights=weights, **model)
    samples[:] = weights[:] = 0.5
    held = weakref.ref(samples), weakref.ref(weights)
    del samples, weights
    assert held[0]() is None and held[1]() is None
    expected = symme.fit(SAMPLES, support=(0, 1), weights=WEIGHTS, **model).band("cdf", LEVELS)
    assert density.band("cdf", LEVELS).lower == pytest.approx(expected.lower)


def test_dask_gives_the_same_errors():
    array = pytest.importorskip("dask.array")
    samples, weights = (array.from_array(each, chunks=60) for each in (SAMPLES, WEIGHTS))
    expected = symme.fit(SAMPLES, 3, (0, 1), WEIGHTS).standard_errors
    assert symme.fit(samples, 3, (0, 1), weights).standard_errors == pytest.approx(expected)


def test_a_sketch_at_its_full_order_trusts_the_model():
    sketch = symme.MomentSketch(2, (-inf, inf)).update(SAMPLES)
    density = sketch.solve()
    sketch.update(SAMPLES)
    # For a normal, λ2 = 1/(2σ²) has the relative variance 2/n.
    assert density.standard_errors[2] / density.multipliers[2] == pytest.approx((2 / 199) ** 0.5)
    assert not density.band("pdf", 0.3).robust
    assert symme.fit(SAMPLES, 2).band("pdf", 0.3).robust


def test_refusals_give_the_reason():
    with pytest.raises(symme.InputError, match="size and scatter"):
        symme.solve([1, 0, 1]).band("pdf", 0)
    with pytest.raises(symme.InputError, match="had weights"):
        symme.MomentSketch(2, (0, 1)).update(SAMPLES, WEIGHTS).solve().band("pdf", 0)
    density = symme.fit(SAMPLES, 2)
    with pytest.raises(symme.InputError, match="pdf, cdf, sf, ppf"):
        density.band("mean", 0)
    with pytest.raises(symme.InputError, match="between 0 and 1"):
        density.band("pdf", 0, 95)


def test_a_sketch_with_weights_gives_no_errors_even_if_they_sum_to_its_count():
    sample = np.random.default_rng(0).beta(2, 3, 200)
    sketch = symme.MomentSketch(4, (0, 1)).update(sample, np.tile([0.5, 1.5], 100))
    for each in (sketch, symme.MomentSketch.from_dict(sketch.to_dict())):
        with pytest.raises(symme.InputError, match="weights"):
            each.solve(2).band("cdf", 0.5)


def test_a_sketch_of_twice_the_order_gives_the_errors_of_fit():
    sample = np.random.default_rng(0).beta(2, 3, 200)
    found = symme.MomentSketch(4, (0, 1)).update(sample).solve(2).standard_errors
    assert found == pytest.approx(symme.fit(sample, 2, (0, 1)).standard_errors)
