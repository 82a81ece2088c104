import math
from fractions import Fraction

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from symme import InputError, Moments
from symme._core.numbers import to_floats
from symme.problem.moments import shifted

UNITS = [1e-9, 1e-3, 1.0, 1e6, 1e12]
atoms = st.lists(st.fractions(-5, 5, max_denominator=20), min_size=2, max_size=6, unique=True)


def power_sums(values, order):
    return [sum(Fraction(value) ** r for value in values) for r in range(order + 1)]


@given(atoms, st.integers(2, 9), st.integers(-9, 12))
def test_every_form_gives_the_same_moments_back(values, order, decade):
    values = [value * Fraction(10) ** decade for value in values]
    count, mean = len(values), sum(values) / len(values)
    raw = [total / count for total in power_sums(values, order)]
    central = [total / count for total in power_sums([v - mean for v in values], order)]
    moments = Moments.from_power_sums(power_sums(values, order))
    assert (moments.order, moments.mass) == (order, count)
    assert moments.raw(exact=True) == raw
    assert moments.central(exact=True) == central
    assert Moments.from_central(mean, central[2:]).raw(exact=True) == raw
    assert Moments.from_cumulants(moments.cumulants(exact=True)).raw(exact=True) == raw


def test_the_exponential_distribution_in_every_form():
    factorials = [math.factorial(r) for r in range(7)]
    moments = Moments.from_raw(factorials)
    assert moments.cumulants(exact=True) == factorials[:-1]
    assert moments.standardized().tolist() == [1, 0, 1, 2, 9, 44, 265]
    for kurtosis in ({"excess_kurtosis": 6}, {"pearson_kurtosis": 9}):
        built = Moments.from_standardized(1, 1, 2, higher=[44, 265], **kurtosis)
        assert built.raw(exact=True) == factorials


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("offset", [0, 1e9])
def test_standardized_floats_survive_any_unit_and_offset(unit, offset):
    moments = Moments.from_standardized(offset * unit, 0.7 * unit, -0.3, pearson_kurtosis=2.6)
    assert moments.standardized() == pytest.approx([1, 0, 1, -0.3, 2.6], rel=1e-15, abs=0)
    # Rounding in the mean only shifts the density, so it must not spread into its shape.
    about_mean = np.array(shifted(moments.table, -moments.table[1, 0]))
    assert abs(to_floats(about_mean[2, 1:])).sum() < 1e-13 * unit**2


def test_standardized_moments_outlive_the_range_of_floats():
    assert Moments.from_central(0, ["1e-400", "2e-600"]).standardized()[3] == pytest.approx(2)


def test_only_floats_carry_rounding():
    assert Moments.from_raw([1, "0.1", Fraction(1, 3)]).table.shape == (3, 1)
    table = Moments.from_raw([1.0, "0.1", 0.3]).table
    assert to_floats(table[:, 1]).tolist() == [0, 0, math.ulp(0.3) / 2]


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("offset", [0, 1e6])
def test_sample_moments_match_exact_sums(unit, offset):
    samples = unit * (offset + np.random.default_rng(0).gamma(3, size=700))
    moments, exact = Moments.from_samples(samples, 8), Moments.from_raw(power_sums(samples, 8))
    assert moments.mass == 700
    assert moments.raw()[1] == pytest.approx(exact.raw()[1], rel=1e-14, abs=0)
    assert moments.standardized() == pytest.approx(exact.standardized(), rel=1e-12)
    assert moments.standardized()[3] == pytest.approx(scipy.stats.skew(samples), rel=1e-8)


def test_weights_count_as_repeats():
    weighted = Moments.from_samples([1, 2, 5, 1e100], 5, weights=[2, 1, 3, 0])
    assert weighted.mass == 6
    assert weighted.raw() == pytest.approx(
        Moments.from_raw(power_sums([1, 1, 2, 5, 5, 5], 5)).raw()
    )


@pytest.mark.parametrize("unit", UNITS)
def test_a_histogram_fills_its_bins_evenly(unit):
    counts, edges = np.array([3, 0, 5, 2]), unit * np.array([-1, 0, 0.5, 2, 5])
    peer = scipy.stats.rv_histogram((counts, edges / unit), density=False)
    moments = Moments.from_histogram(counts, edges, 4)
    assert moments.mass == 10
    expected = [peer.moment(r) * unit**r for r in range(5)]
    assert moments.raw() == pytest.approx(expected, rel=1e-13, abs=0)


def test_the_mass_is_kept_apart():
    for moments in (
        Moments.from_raw([4, 8, 20]),
        Moments.from_central(2, [1], mass=4),
        Moments.from_cumulants([2, 1], mass=4),
        Moments.from_standardized(2, 1, mass=4),
    ):
        assert (moments.mass, moments.raw(exact=True)) == (4, [1, 2, 5])


@pytest.mark.parametrize("given", [{"kurtosis": 3}, {"excess_kurtosis": 0, "pearson_kurtosis": 3}])
def test_an_ambiguous_kurtosis_names_both_conventions(given):
    with pytest.raises(InputError, match=r"excess_kurtosis=.*pearson_kurtosis="):
        Moments.from_standardized(0, 1, 0, **given)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Moments.from_raw([]), "mass"),
        (lambda: Moments.from_raw([0, 1]), "mass"),
        (lambda: Moments.from_raw(3), "sequence"),
        (lambda: Moments.from_central(0, [1, math.nan]), "Central moment 3 is NaN"),
        (lambda: Moments.from_central(0, [1], mass=-1), "mass"),
        (lambda: Moments.from_cumulants([1] * 41), "from 0 to 40"),
        (lambda: Moments.from_standardized(0, 0), "positive"),
        (lambda: Moments.from_standardized(0, 1, excess_kurtosis=0), "skewness"),
        (lambda: Moments.from_standardized(0, 1, 0, higher=[0]), "kurtosis"),
        (lambda: Moments.from_raw([1, 2, 4]).standardized(), "variance"),
        (lambda: Moments.from_histogram([1, 2], [0, 1], 2), "3 edges"),
        (lambda: Moments.from_histogram([1], [1, 0], 2), "increase"),
        (lambda: Moments.from_histogram([0], [0, 1], 2), "all zero"),
        (lambda: Moments.from_histogram(3, 4, 2), "sequence"),
        (lambda: Moments.from_samples([], 2), "empty"),
        (lambda: Moments.from_samples([2, 2], 2), "constant"),
        (lambda: Moments.from_samples([1e-320, 2e-320], 2), "narrow"),
        (lambda: Moments.from_samples([1, math.nan], 2), "Sample 1 .* NaN"),
        (lambda: Moments.from_samples([1, 10**400], 2), "numbers"),
        (lambda: Moments.from_samples(["a", "b"], 2), "numbers"),
        (lambda: Moments.from_samples(np.ones((3, 2)), 2), "one column"),
        (lambda: Moments.from_samples(np.ma.masked_equal([1, 2, 9], 9), 2), "masked"),
        (lambda: Moments.from_samples([1, 2], 2.5), "whole number"),
        (lambda: Moments.from_samples([1, 2], 2, [1]), "shape"),
        (lambda: Moments.from_samples([1, 2], 2, [1, -1]), "negative"),
        (lambda: Moments.from_samples([1, 2], 2, [1, math.nan]), "Weight 1"),
        (lambda: Moments.from_samples([1, 2], 2, [1e-320, 1e-320]), "too small"),
    ],
)
def test_bad_input_names_its_cause(build, cause):
    with pytest.raises(InputError, match=cause):
        build()


def test_a_bare_list_does_not_say_which_moments_it_holds():
    with pytest.raises(InputError, match="from_raw"):
        Moments([1, 0.4, 0.2])
