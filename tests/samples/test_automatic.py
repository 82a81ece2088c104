"""Fits that choose their own model, and fits of formulas."""

import pickle
from math import inf

import numpy as np
import pytest
from scipy import integrate, stats

import symme

RANDOM = np.random.default_rng(5)
NORMAL = RANDOM.normal(size=300)
TWO_PEAKS = np.concatenate([NORMAL, RANDOM.normal(5, 0.5, 300)])
_DRAWS = np.random.default_rng(0).random((2, 8000))
WAVY = _DRAWS[0][2 * _DRAWS[1] < 1 + 0.2 * np.cos(7 * np.pi * _DRAWS[0])]
POSITIVE = RANDOM.gamma(2, size=400)
LEVELS = np.array([0.01, 0.2, 0.4, 0.7, 0.99])
AWKWARD = {
    "two values": (np.array([0.0, 1.0]), None),
    "twenty": (NORMAL[:20], None),
    "binary": (RANDOM.integers(0, 2, 500), None),
    "counts at a bound": (RANDOM.poisson(2, 1000), (0, inf)),
    "outlier": (np.append(NORMAL, 1e9), None),
    "Cauchy": (RANDOM.standard_cauchy(5000), None),
    "negative": (-POSITIVE, (-inf, 0)),
    "U-shaped": (RANDOM.beta(0.4, 0.4, 500), (0, 1)),
    "loose support": (NORMAL, (-1e100, 1e100)),
}


@pytest.mark.parametrize("criterion", ["bic", "aic", "cv"])
def test_two_peaks_are_found(criterion):
    density = symme.fit(TWO_PEAKS, criterion=criterion)
    new = np.concatenate([np.linspace(-2, 2, 50), np.linspace(4, 6, 50)])
    truth = (stats.norm.cdf(new) + stats.norm.cdf(new, 5, 0.5)) / 2
    assert abs(density.cdf(new) - truth).max() < 0.04
    assert density.pdf(3) < density.pdf(0) / 10
    choice = density.choice
    assert (choice.criterion, choice.order) == (criterion, len(density.multipliers) - 1)
    assert choice.prior == "2 × normal"
    assert sum(family.weight for family in choice.families) == pytest.approx(1)
    assert f"{criterion.upper()} chose order {choice.order}" in str(choice)


def test_the_score_is_the_criterion_of_the_density_returned():
    density = symme.fit(TWO_PEAKS, criterion="bic")
    assert density.choice.order == 0
    assert density.choice.trials[0].score == pytest.approx(
        -2 * density.logpdf(TWO_PEAKS).sum(), abs=1
    )


def test_constraints_correct_a_prior_of_the_wrong_shape():
    density, x = symme.fit(WAVY, support=(0, 1)), np.linspace(0.05, 0.95, 19)
    assert density.pdf(x) == pytest.approx(1 + 0.2 * np.cos(7 * np.pi * x), abs=0.15)
    assert density.choice.order > 0


@pytest.mark.parametrize(
    ("truth", "name"),
    [
        (stats.gamma(0.4), "gamma"),
        (stats.lognorm(1.5), "lognormal"),
        (stats.expon(7), "exponential"),
        (stats.uniform(3, 2), "uniform"),
        (stats.truncnorm(-1, 9, 20), "normal"),
        (stats.johnsonsu(1, 1), "Johnson SU"),
    ],
)
def test_a_standard_family_is_recognised_with_its_edges(truth, name):
    density = symme.fit(truth.rvs(20_000, random_state=0))
    x = truth.ppf(np.linspace(0.001, 0.999, 500))
    assert name in [family.name for family in density.choice.families if family.weight]
    assert abs(density.pdf(x) / truth.pdf(x) - 1).mean() < 0.025


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_samples_give_a_density(name):
    samples, support = AWKWARD[name]
    density = symme.fit(samples, support=support)
    assert density.support() == (support or (-inf, inf))
    assert np.isfinite(density.logpdf(samples)).all()
    smooth = getattr(density, "smooth", density)
    lower, upper = smooth.ppf([0.1, 0.9])
    assert integrate.quad(smooth.pdf, lower, upper, limit=200)[0] == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("samples", "support"),
    [(TWO_PEAKS, None), (POSITIVE, None), (WAVY, (0, 1)), AWKWARD["U-shaped"]],
)
def test_the_stated_problem_is_the_one_solved(samples, support):
    density = symme.fit(samples, support=support, criterion="bic")
    assert max(map(abs, density.report.residuals.values()), default=0) < 1e-9
    x = density.median()
    assert float(density.expr.subs("x", x)) == pytest.approx(density.pdf(x), rel=1e-10)


def test_a_reference_confirms_the_fit():
    density = symme.fit(WAVY, None, (0, 1))
    assert density.choice.order > 0
    assert symme.verify(density, digits=10).digits == 10


def test_new_points_beyond_the_sample_keep_some_density():
    assert (symme.fit(POSITIVE).pdf([-1, -100, 1000]) > 0).all()
    assert symme.fit(POSITIVE, support=(0, inf)).pdf(-1e-9) == 0


def test_an_outlier_does_not_blur_the_bulk():
    density = symme.fit(AWKWARD["outlier"][0])
    assert density.ppf([0.25, 0.75]) == pytest.approx(np.quantile(NORMAL, [0.25, 0.75]), abs=0.15)


def test_faint_tails_do_not_carry_the_mean():
    for seed in range(10):
        samples = np.random.default_rng(seed).lognormal(0, 1.5, 40)
        assert symme.fit(samples).mean() == pytest.approx(
            samples.mean(), abs=2 * stats.sem(samples)
        )


def test_distant_narrow_peaks_are_told_apart():
    density = symme.fit(np.concatenate([NORMAL, 1e6 - NORMAL]))
    assert density.cdf(1e6 - 20) - density.cdf(20) < 0.002
    assert density.pdf(0) == pytest.approx(stats.norm.pdf(0) / 2, rel=0.1)


@pytest.mark.parametrize(
    ("samples", "shift", "scale"),
    [
        (TWO_PEAKS, 1e9, 1),
        (TWO_PEAKS, 2, -7),
        (TWO_PEAKS.round(1), 0, 1e-3),
        (POSITIVE, 0, 1e100),
        (POSITIVE, 0, 1e-7),
    ],
)
def test_units_do_not_matter(samples, shift, scale):
    plain, moved = symme.fit(samples), symme.fit(shift + scale * samples)
    x = plain.ppf(LEVELS)
    assert moved.pdf(shift + scale * x) * abs(scale) == pytest.approx(plain.pdf(x), rel=1e-4)


def test_a_mirror_image_differs_only_by_where_the_search_stops():
    x = np.quantile(POSITIVE, LEVELS)
    assert symme.fit(-POSITIVE).sf(-x) == pytest.approx(symme.fit(POSITIVE).cdf(x), abs=2e-3)


def test_weights_count_by_their_ratios():
    weights = np.where(TWO_PEAKS > 3, 1.5, 0.5)
    density = symme.fit(TWO_PEAKS, weights=weights)
    assert density.cdf(3) == pytest.approx(0.25, abs=0.02)
    assert density.choice.size == pytest.approx(weights.sum() ** 2 / (weights @ weights))
    rescaled = symme.fit(np.append(TWO_PEAKS, 1e50), weights=np.append(weights * 1e-200, 0))
    assert rescaled.ppf(LEVELS) == pytest.approx(density.ppf(LEVELS), rel=1e-8)


def test_a_memory_map_and_a_pickle_give_the_same_fit(tmp_path):
    np.save(tmp_path / "x.npy", TWO_PEAKS)
    mapped = symme.fit(np.load(tmp_path / "x.npy", mmap_mode="r"))
    copied = pickle.loads(pickle.dumps(symme.fit(TWO_PEAKS[::-1])))
    assert mapped.choice == copied.choice
    assert np.array_equal(mapped.band("ppf", LEVELS).lower, copied.band("ppf", LEVELS).lower)


def test_formulas_give_the_gamma_of_greatest_likelihood():
    density = symme.fit(POSITIVE, constraints=["x", "log(x)"], support=(0, inf))
    shape, _, scale = stats.gamma.fit(POSITIVE, floc=0)
    assert density.multipliers[1:] == pytest.approx([1 / scale, 1 - shape], rel=1e-8)
    assert (density.mass, density.choice) == (len(POSITIVE), None)


@pytest.mark.parametrize(
    ("samples", "options", "words"),
    [
        ([2, 2, 2], {}, "constant"),
        ([], {}, "empty"),
        ([1, np.nan], {}, "Sample 1"),
        (NORMAL, {"support": (0, 1)}, "outside the support"),
        (NORMAL, {"criterion": "best"}, "bic, aic, cv"),
        ([1, 2, 3], {"criterion": "cv"}, "needs 5"),
        ([1, 2, 3], {"weights": [1, 1e-9, 1e-9]}, "even weights"),
        (NORMAL, {"order": 2, "constraints": ["x"]}, "not both"),
        (NORMAL, {"constraints": "x"}, "list of formulas"),
        ([1, 0, 2], {"constraints": ["log(x)"], "support": (0, 3)}, "sample 1"),
    ],
)
def test_bad_input_is_named(samples, options, words):
    with pytest.raises(symme.InputError, match=words):
        symme.fit(samples, **options)
