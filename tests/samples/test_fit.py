"""`fit`: the density with a sample's moments."""

from math import inf, nan

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import symme
from symme.testing import samples

DATA = np.random.default_rng(0).beta(2, 5, 500)
GRID = np.linspace(0.01, 0.8, 40)


@settings(max_examples=60)
@given(samples(), st.integers(2, 8), st.sampled_from([0.05, 0.3, 1, 20]))
def test_the_density_has_the_moments_of_the_sample(sample, order, padding):
    margin, centre, spread = padding * np.ptp(sample), sample.mean(), sample.std()
    density = symme.fit(sample, order, (sample.min() - margin, sample.max() + margin))
    for r in range(1, order + 1):
        found = density.expect(lambda x, r=r: ((x - centre) / spread) ** r)
        assert found == pytest.approx(np.mean(((sample - centre) / spread) ** r), 1e-7, 1e-7)


@settings(max_examples=25)
@given(samples())
def test_two_moments_on_the_real_line_give_the_normal(sample):
    expected = stats.norm(sample.mean(), sample.std()).logpdf(sample)
    assert symme.fit(sample, 2).logpdf(sample) == pytest.approx(expected, rel=1e-8, abs=1e-8)


def test_the_mean_on_the_half_line_gives_the_exponential():
    assert symme.fit(DATA, 1, (0, inf)).multipliers[1] == pytest.approx(1 / DATA.mean(), rel=1e-12)


@pytest.mark.parametrize("order", [2, 6, 10, 14])
def test_data_far_from_zero_fits_as_well_as_data_near_it(order):
    standard = np.random.default_rng(1).normal(size=1000)
    near = symme.fit(standard, order, (-5, 5))
    far = symme.fit(299_850 + 80 * standard, order, (299_450, 300_250))
    x = np.linspace(-2.5, 2.5, 41)
    assert 80 * far.pdf(299_850 + 80 * x) == pytest.approx(near.pdf(x), rel=1e-9)


@pytest.mark.parametrize("support", [(0, 1), (-inf, inf)])
@pytest.mark.parametrize("unit", [1, 1e-100, 1e100])
def test_weights_count_as_repeats_in_any_unit(support, unit):
    counts = np.random.default_rng(2).integers(0, 4, len(DATA))
    repeated = symme.fit(np.repeat(DATA, counts), 4, support)
    weighted = symme.fit(DATA, 4, support, weights=unit * counts)
    assert weighted.pdf(GRID) == pytest.approx(repeated.pdf(GRID), rel=1e-9)


def test_a_sample_of_no_weight_may_lie_outside_the_support():
    weighted = symme.fit([*DATA, 1e9], 4, (0, 1), weights=[1] * len(DATA) + [0])
    assert weighted.pdf(GRID) == pytest.approx(symme.fit(DATA, 4, (0, 1)).pdf(GRID), rel=1e-10)


@pytest.mark.parametrize("form", [list, tuple, iter, np.flip, lambda x: x[:, None]])
def test_any_container_gives_what_solve_gives(form):
    expected = symme.solve([np.mean(DATA**r) for r in range(5)], (0, 1)).pdf(GRID)
    assert symme.fit(form(DATA), 4, (0, 1)).pdf(GRID) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"samples": [0.1, nan, 0.3]}, "Sample 1 .* NaN"),
        ({"samples": [0.1, 0.2, inf]}, "Sample 2 .* inf"),
        ({"samples": []}, "empty"),
        ({"samples": [0.3] * 5}, "constant"),
        ({"samples": [0.1, 0.2, 1.5]}, "outside the support"),
        ({"samples": ["a", "b"]}, "numbers"),
        ({"samples": [1j, 0.2]}, "real"),
        ({"samples": np.ones((3, 3, 3))}, "one column"),
        ({"samples": np.ma.masked_less([0.1, 0.2, 0.3], 0.2)}, "masked"),
        ({"support": (1, 0)}, "support"),
        ({"support": (0, nan)}, "support"),
        ({"order": -1}, "order"),
        ({"order": 2.5}, "order"),
        ({"order": 41}, "40"),
        ({"weights": [1, 1]}, "shape"),
        ({"weights": [1, -1, 1]}, "negative"),
        ({"weights": [1, nan, 1]}, "Weight 1"),
        ({"weights": [0, 0, 0]}, "all zero"),
        ({"weights": [0, 1, 0]}, "constant"),
    ],
)
def test_bad_input_is_named(changes, words):
    with pytest.raises(symme.InputError, match=words):
        symme.fit(**{"samples": [0.1, 0.2, 0.6], "order": 2, "support": (0, 1)} | changes)


def test_too_few_distinct_values_for_the_order():
    with pytest.raises(symme.InfeasibleError, match="too few distinct values") as caught:
        symme.fit([0.2, 0.7, 0.7, 0.7], 6, (0, 1))
    assert caught.value.order == 4
    assert caught.value.points == pytest.approx([0.2, 0.7])
    assert caught.value.masses == pytest.approx([0.25, 0.75])


def test_a_skewed_sample_has_no_maximum_of_order_three_on_the_real_line():
    with pytest.raises(symme.NoMaximumError):
        symme.fit(DATA, 3)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (1, {"order": 2, "criterion": "aic"}, "you gave the order"),
        (1, {"constraints": ["x"], "criterion": "bic"}, "you gave the constraints"),
        (2, {"order": 2, "criterion": "bic"}, "you gave the order"),
        (2, {"criterion": "cv"}, "not 'cv'"),
        (2, {"constraints": ["x"]}, "one column"),
    ],
)
def test_an_argument_that_would_not_be_used_is_refused(columns, options, message):
    with pytest.raises(symme.InputError, match=message):
        symme.fit(np.random.default_rng(0).random((50, columns)), **options)
