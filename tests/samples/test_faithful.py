"""Automatic fits agree with their samples, whatever the ties, outliers and scales."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import symme

RANDOM = np.random.default_rng(15)
NORMAL = RANDOM.normal(size=1000)
SHAPES = {
    "normal": lambda random, size: random.normal(size=size),
    "decades": lambda random, size: 10 ** random.uniform(-9, 9, size),
    "pole": lambda random, size: random.gamma(0.1, size=size),
    "Cauchy": lambda random, size: random.standard_cauchy(size),
    "counts": lambda random, size: random.negative_binomial(1, 0.3, size),
    "comb": lambda random, size: random.normal(1e3 * random.integers(0, 9, size)),
    "constant": lambda random, size: np.ones(size),
}


@st.composite
def awkward_samples(draw):
    random, groups = np.random.default_rng(draw(st.integers(0, 2**32))), [[0.0, 1.0]]
    for _ in range(draw(st.integers(1, 3))):
        values = SHAPES[draw(st.sampled_from(list(SHAPES)))](random, draw(st.integers(1, 3000)))
        if (digits := draw(st.none() | st.integers(-1, 3))) is not None:
            values = values.round(digits)
        values = values.clip(*np.quantile(values, draw(st.sampled_from([(0, 1), (0.2, 0.9)]))))
        scale, shift = 10.0 ** draw(st.integers(-30, 30)), draw(st.sampled_from([0, 5, -1e9]))
        groups.append(draw(st.sampled_from([1, -1])) * scale * values + shift)
    outliers = draw(st.lists(st.floats(-1e100, 1e100), max_size=3))
    return np.concatenate([*groups, outliers])


def misfit(density, samples):
    """Kolmogorov's distance between the distinct values, over its 99% limit."""
    values, counts = np.unique(samples, return_counts=True)
    between = values[:-1] / 2 + values[1:] / 2
    gaps = density.cdf(between) - counts.cumsum()[:-1] / len(samples)
    return abs(gaps[between < values[1:]]).max(initial=0) * len(samples) ** 0.5 / 1.63


@settings(max_examples=150, deadline=None, derandomize=True)
@given(awkward_samples())
def test_every_fit_is_faithful(samples):
    density = symme.fit(samples)
    assert misfit(density, samples) < 1
    new = [samples.min() - np.ptp(samples), 0.123, samples.max() + np.ptp(samples)]
    assert np.isfinite(density.logpdf(np.append(samples, new))).all()
    assert np.isfinite(density.mean())


def heaped():
    ages = RANDOM.normal(60, 8, 5000).round()
    return np.where(RANDOM.random(5000) < 0.5, (ages / 10).round() * 10, ages)


@pytest.mark.parametrize(
    ("samples", "atoms"),
    [
        (np.exp(NORMAL) * (RANDOM.random(1000) < 0.2), [0]),
        ((np.exp(NORMAL) * (RANDOM.random(1000) < 0.5)).round(1), [0]),
        (np.r_[[0] * 40, np.exp(5 + NORMAL[:9]).round()], [0]),
        (NORMAL.clip(-1.5, 1), [-1.5, 1]),
        (np.r_[NORMAL.round(1), [-99] * 5], [-99]),
        (heaped(), [40, 50, 60, 70, 80]),
        (RANDOM.integers(1, 7, 200), [1, 2, 3, 4, 5, 6]),
        (
            np.repeat([0.99, 1.49, 4.99, 5.2, 20], [9, 300, 200, 400, 3]),
            [0.99, 1.49, 4.99, 5.2, 20],
        ),
    ],
)
def test_ties_that_rounding_cannot_explain_are_atoms(samples, atoms):
    density = symme.fit(samples)
    assert list(density.atoms) == atoms and misfit(density, samples) < 1
    assert density.mean() == pytest.approx(samples.mean(), abs=stats.sem(samples))


@pytest.mark.parametrize("deviation", [1, 10])
def test_rounded_measurements_stay_smooth(deviation):
    truth = stats.norm(70, deviation)
    density, x = (
        symme.fit(truth.rvs(50_000, random_state=0).round()),
        truth.ppf(np.arange(1, 99) / 99),
    )
    assert not density.atoms
    assert density.pdf(x) == pytest.approx(truth.pdf(x), rel=0.05)


def test_counts_have_smoothed_probabilities():
    samples = RANDOM.poisson(4, 300)
    density, k = symme.fit(samples), np.arange(11)
    assert density.pdf(k) == pytest.approx(stats.poisson.pmf(k, 4), abs=0.03)
    assert density.atoms[samples.max() + 1] > 0 and density.cdf(-1e-9) < 1e-9
    assert density.pdf(0.5) > 0


def test_discrete_overrides_the_choice():
    rounded = (50 + 3 * NORMAL).round()
    assert sum(symme.fit(rounded, discrete=True).atoms.values()) > 0.999
    for samples in RANDOM.poisson(1, 500), NORMAL.clip(0):
        density = symme.fit(samples, discrete=False)
        assert not density.atoms and misfit(density, samples) < 1


def test_counts_are_repeats():
    values, counts = np.unique(NORMAL.round(1).clip(-1), return_counts=True)
    counted, repeated = symme.fit(values, counts=counts), symme.fit(values.repeat(counts))
    assert counted.atoms == pytest.approx(repeated.atoms)
    assert counted.band("cdf", [0, 1]).lower == pytest.approx(repeated.band("cdf", [0, 1]).lower)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_pile_at_zero_has_nothing_past_it(sign):
    density = symme.fit(sign * RANDOM.weibull(1.2, 60))
    assert (density.cdf if sign > 0 else density.sf)(0) < 1e-9


def test_a_sample_that_no_family_fits_gets_a_histogram():
    samples = RANDOM.normal(1e3 * np.arange(40), 1, (2000, 40)).ravel()
    density = symme.fit(samples)
    assert density.choice.prior == "histogram" and misfit(density, samples) < 1


def test_no_tail_is_far_thinner_than_the_truth():
    tails = [symme.fit(RANDOM.normal(size=500)).sf(3) for _ in range(100)]
    assert min(tails) > stats.norm.sf(3) / 10
