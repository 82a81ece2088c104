"""Automatic joint fits agree with their samples."""

import numpy as np
import pytest

import symme
from tests.samples.test_faithful import misfit

RANDOM = np.random.default_rng(2)
CLOUD = RANDOM.normal(size=(1500, 2))
CLOUDS = np.r_[CLOUD, 2 * CLOUD[:500] + [300, -300]]


@pytest.mark.parametrize("support", [None, [(-10, 400), (-400, 10)]])
def test_distant_clouds_stay_apart(support):
    density = symme.fit(CLOUDS, support=support)
    x, y = density.rvs(4000, 0).T
    assert np.mean((x > 20) & (x < 280)) < 0.003 and np.mean((x > 150) != (y < -150)) < 0.003
    assert sorted(density.weights) == pytest.approx([0, 0.25, 0.75], abs=1e-3)
    assert density.mean() == pytest.approx(CLOUDS.mean(axis=0), abs=0.1)
    assert density.cov() == pytest.approx(np.cov(CLOUDS.T), rel=0.01)
    assert density.expect("x*y") == pytest.approx(CLOUDS.prod(axis=1).mean(), rel=0.01)
    marginal = density.marginal("y")
    assert marginal.cdf(marginal.ppf([1e-6, 0.1, 0.6])) == pytest.approx([1e-6, 0.1, 0.6])
    assert np.isfinite(density.logpdf([150, -150]))


def test_a_blend_is_drawn():
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    assert symme.fit(CLOUDS).plot(CLOUDS, axes).get_xlim()[1] > 300


def test_a_column_with_many_zeros_is_matched():
    rows = np.exp(CLOUD[:400] / 2) * (RANDOM.random((400, 2)) < [0.6, 1])
    density = symme.fit(rows)
    assert max(misfit(density.marginal(axis), rows[:, axis]) for axis in range(2)) < 1


def test_counts_are_repeated_rows():
    rows, counts = np.unique((2 * CLOUD).round(), axis=0, return_counts=True)
    expected = symme.fit(rows.repeat(counts, axis=0)).pdf(rows)
    assert symme.fit(rows, counts=counts).pdf(rows) == pytest.approx(expected, rel=1e-6)


def test_aic_keeps_more_moments_than_bic():
    rows = np.random.default_rng(0).beta(2, 2, (1200, 2))
    sizes = [symme.fit(rows, None, [(0, 1)] * 2, criterion=c).problem.size for c in ("bic", "aic")]
    assert sizes[0] < sizes[1]


def test_a_sample_that_nothing_fits_is_refused():
    with pytest.raises(symme.ConvergenceError, match="logarithms"):
        symme.fit(10 ** (30 * CLOUD[:300]))
