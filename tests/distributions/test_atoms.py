"""Distributions with point masses."""

import math
import pickle

import numpy as np
import pytest
from scipy import stats

import symme

SMOOTH = symme.solve([1, 0, 1])
MIXED = symme.DensityWithAtoms(SMOOTH, np.array([0.0, 1.0]), np.array([0.3, 0.2]))
DIE = symme.DensityWithAtoms(None, np.arange(1.0, 7), np.full(6, 1 / 6))


def test_tails_step_at_the_atoms():
    x = np.array([-40, -1, -1e-12, 0, 0.5, 1, 9])
    steps = 0.3 * (x >= 0) + 0.2 * (x >= 1)
    assert MIXED.cdf(x) == pytest.approx(stats.norm.cdf(x) / 2 + steps, rel=1e-9)
    assert MIXED.sf(x) == pytest.approx(stats.norm.sf(x) / 2 + (0.5 - steps).round(9), rel=1e-9)
    assert MIXED.logsf(50) == pytest.approx(stats.norm.logsf(50) - math.log(2))
    assert MIXED.pdf([0, 1, 2]) == pytest.approx([0.3, 0.2, stats.norm.pdf(2) / 2])
    assert np.isnan([MIXED.cdf(math.nan), MIXED.pdf(math.nan), MIXED.ppf(1.5)]).all()


def test_quantiles_invert_the_steps():
    levels = np.array([0, 0.1, 0.26, 0.55, 0.6, 0.8, 0.99, 1])
    inner = stats.norm.ppf([0.2, 0.6, 0.98])
    expected = [-math.inf, inner[0], 0, 0, inner[1], 1, inner[2], math.inf]
    assert MIXED.ppf(levels) == pytest.approx(expected, abs=1e-9)
    assert MIXED.isf(1 - levels) == pytest.approx(expected, abs=1e-9)
    assert DIE.ppf([0, 0.1, 0.5, 0.51, 1]).tolist() == [1, 1, 3, 4, 6]
    assert np.mean(MIXED.rvs(10_000, 0) == 0) == pytest.approx(0.3, abs=0.02)


def test_summaries_count_both_parts():
    assert MIXED.stats() == pytest.approx((0.2, 0.7 - 0.04))
    assert MIXED.expect(lambda x: x, 0, conditional=True) == pytest.approx(
        (0.2 + stats.norm.pdf(0) / 2) / 0.75
    )
    assert MIXED.entropy() == pytest.approx(stats.entropy([3, 2, 5]) + SMOOTH.entropy() / 2)
    assert MIXED.shortest_interval(0.29) == (0, 0)
    assert MIXED.shortest_interval(0.6) == (0, 1)
    assert (DIE.mean(), DIE.support(), SMOOTH.atoms) == (pytest.approx(3.5), (1, 6), {})


@pytest.mark.parametrize("density", [MIXED, DIE])
def test_copies_are_exact(density, tmp_path):
    density.save(tmp_path / "d.json")
    for copy in symme.load(tmp_path / "d.json"), pickle.loads(pickle.dumps(density)):
        assert (copy.atoms, copy.cdf(1.5)) == (density.atoms, density.cdf(1.5))
