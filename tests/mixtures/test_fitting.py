"""`fit_mixture`, its result and `symme cluster`, as users meet them."""

import itertools
import json
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from benchmarks.clusters import paper_sample, unequal_clusters
from symme import InputError, Mixture, fit_mixture
from symme.cli import main

KINDS = ("spherical", "diagonal", "tied", "full")
SEARCHES = ("hybrid", "genetic", "em")
TRUTH = Mixture([0.5, 0.3, 0.2], [[-6, 0], [0, 5], [7, 1]], [1, 0.25, 2])
X = TRUTH.rvs(600, 0)


@pytest.mark.parametrize(("search", "kind"), list(itertools.product(SEARCHES, KINDS)))
def test_each_search_finds_clear_clusters_in_any_units(search, kind):
    options = {"search": search, "covariance": kind, "objective": "likelihood", "random_state": 1}
    fit = fit_mixture(X, 3, **options)
    assert (fit.predict(X) == TRUTH.predict(X)).mean() > 0.99
    assert fit.log_likelihood == pytest.approx(fit.logpdf(X).sum(), 1e-12)
    assert fit.history[-1] == pytest.approx(fit.log_likelihood, 1e-12)
    assert np.diff(fit.history).min() > -1e-9
    for scale, shift in ((1e-100, 0), (1e100, -3e100), (1, 1e9)):
        moved = fit_mixture(X * scale + shift, 3, **options)
        assert_allclose((moved.means - shift) / scale, fit.means, atol=1e-5)
        assert_allclose(moved.covariances / scale**2, fit.covariances, atol=1e-5)


@pytest.mark.parametrize("objective", ["entropy", "regularised"])
@pytest.mark.parametrize("search", SEARCHES)
def test_the_other_objectives_are_as_stated_and_free_of_units(objective, search):
    x = paper_sample(np.random.default_rng(0))[0]
    options = {"objective": objective, "search": search, "random_state": 0, "patience": 4}
    options["covariance"] = "spherical"
    fit, scaled = fit_mixture(x, 3, **options), fit_mixture(x * 128, 3, **options)
    assert_allclose(scaled.means / 128, fit.means, atol=1e-6)
    if objective == "entropy":
        value = special.entr(fit.pdf(x) * x.var(axis=0).mean()).sum()
    else:
        value = fit.log_likelihood + 10 * fit.weights @ np.log(fit.covariances / fit.weights)
    assert fit.history[-1] == pytest.approx(value, 1e-10)


def test_the_literal_entropy_is_in_the_samples_units():
    fit = fit_mixture(X, 3, objective="entropy", search="genetic", literal=True, generations=50)
    assert len(fit.history) == 51
    assert fit.history[-1] == pytest.approx(special.entr(fit.pdf(X)).sum(), 1e-10)


def test_without_crossover_or_mutation_nothing_evolves():
    options = {"search": "genetic", "covariance": "spherical", "generations": 30, "random_state": 0}
    assert np.ptp(fit_mixture(X, 3, crossover=0, mutation=0, **options).history) == 0
    assert np.ptp(fit_mixture(X, 3, crossover=0, **options).history) > 0
    assert np.ptp(fit_mixture(X, 3, mutation=0, **options).history) > 0


@pytest.mark.parametrize("seed", range(6))
def test_the_default_reaches_the_maximum_of_em_from_the_truth(seed):
    kind, k, d = ("spherical", "full")[seed % 2], 14 + 4 * seed, 2 + seed
    x, truth = unequal_clusters(np.random.default_rng(seed), k, d, kind, 150 * k)
    goal = fit_mixture(x, k, covariance=kind, search="em", start=truth).history[-1]
    assert fit_mixture(x, k, covariance=kind, random_state=0).history[-1] > goal - 0.002 * len(x)


@pytest.mark.parametrize("search", SEARCHES)
def test_the_thread_count_changes_no_bit(search):
    x = unequal_clusters(np.random.default_rng(0), 12, 4, "full", 50_000)[0]
    options = {"covariance": "full", "generations": 2, "iterations": 3, "population": 3}
    one, many = (
        fit_mixture(x, 12, search=search, threads=n, random_state=0, **options) for n in (1, 3)
    )
    assert_array_equal(one.covariances, many.covariances)


@pytest.mark.parametrize("kind", KINDS)
def test_a_start_is_kept_and_the_result_is_rebuilt(kind):
    fit = fit_mixture(X, 3, covariance=kind, random_state=0)
    start = fit.weights[::-1], fit.means[::-1], fit.covariances[:: 1 if kind == "tied" else -1]
    for search in ("em", "genetic"):
        again = fit_mixture(
            X, 3, covariance=kind, search=search, start=start, generations=2, objective="posterior"
        )
        assert_allclose(again.covariances, start[2], atol=1e-6)
    arrays = [array.tolist() for array in (fit.weights, fit.means, fit.covariances)]
    rebuilt = Mixture(*arrays, kind, fit.history, fit.samples, fit.log_likelihood)
    for copy in (rebuilt, pickle.loads(pickle.dumps(fit))):
        assert_array_equal(copy.logpdf(X), fit.logpdf(X))
        assert copy.bic == fit.bic
    with pytest.raises((AttributeError, ValueError)):
        fit.means[0] = 0


def test_bic_chooses_the_count():
    fit = fit_mixture(X, range(1, 6), covariance="spherical", random_state=0)
    assert (fit.components, list(fit.candidates)) == (3, [1, 2, 3, 4, 5])
    assert fit.bic == pytest.approx(11 * math.log(600) - 2 * fit.log_likelihood)
    assert fit.aic == pytest.approx(22 - 2 * fit.log_likelihood)


def test_counts_are_repeats_and_weights_are_relative():
    counts = np.arange(600) % 4
    repeated = fit_mixture(X.repeat(counts, axis=0), 3, random_state=0)
    counted = fit_mixture(X, 3, counts=counts, random_state=0)
    assert_allclose(counted.covariances, repeated.covariances, rtol=1e-6)
    assert counted.bic == pytest.approx(repeated.bic)
    small, smaller = (fit_mixture(X, 3, weights=counts * s, random_state=0) for s in (0.1, 1e-9))
    assert small.bic == pytest.approx(smaller.bic)
    assert small.samples == pytest.approx(counts.sum() ** 2 / (counts**2).sum())
    equal = fit_mixture(X, 3, weights=np.full(600, 1000), random_state=0)
    assert equal.bic == pytest.approx(fit_mixture(X, 3, random_state=0).bic)
    with pytest.raises(InputError, match="could be counts"):
        fit_mixture(X, 3, weights=counts)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "x",
    [
        [0, 1, 2],
        [[0, 0], [1, 1], [5, 2]] * 9,
        np.c_[X[:, 0], 3 * X[:, 0]],
        np.c_[X, np.ones(600)],
        np.vstack([X, [1e12, -1e12]]),
        X.reshape(12, 100),
    ],
)
def test_degenerate_samples_get_a_finite_density(x, kind):
    for search in SEARCHES:
        fit = fit_mixture(x, 3, covariance=kind, search=search, generations=20, random_state=0)
        assert np.isfinite(fit.logpdf(x)).all()
        assert fit.log_likelihood == pytest.approx(fit.logpdf(x).sum(), 1e-3)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_one_dimension_has_the_methods_of_a_density(offset):
    weights, means, deviations = np.array([[0.2, 0.5, 0.3], [-40, 0, 0.5], [1, 3, 2.0**-10]])
    mixture = pickle.loads(pickle.dumps(Mixture(weights, means + offset, deviations**2)))
    x = np.array([-120, -40, -20, 0, 0.5 + 2.0**-11, 9, 90])
    z = (x[:, None] - means) / deviations
    assert_allclose(mixture.cdf(x + offset), special.ndtr(z) @ weights, rtol=1e-11)
    assert_allclose(mixture.sf(x + offset), special.ndtr(-z) @ weights, rtol=1e-11)
    assert_allclose(mixture.ppf(special.ndtr(z[1]) @ weights) - offset, -40, atol=1e-6)
    mean = weights @ means
    assert mixture.mean() == pytest.approx(mean + offset, 1e-13)
    assert mixture.var() == pytest.approx(weights @ (deviations**2 + (means - mean) ** 2), 1e-12)
    assert Mixture([1], [offset], [4]).entropy() == pytest.approx(stats.norm(0, 2).entropy(), 1e-13)
    assert stats.kstest(mixture.rvs(2000, 0), mixture.cdf).pvalue > 0.01
    assert_array_equal(mixture.logpdf([np.nan, np.inf, 1e300]), [np.nan, -np.inf, -np.inf])
    assert (np.shape(mixture.pdf(1)), mixture.pdf(np.ones((4, 1))).shape) == ((), (4,))


def test_draws_have_the_covariance():
    covariance = [[2, -1.2], [-1.2, 1]]
    mixture = Mixture([1], [[3, 4]], [covariance], "full")
    assert_allclose(np.cov(mixture.rvs(50_000, 0).T), covariance, rtol=0.03)
    assert (mixture.rvs().shape, mixture.rvs((3, 4)).shape) == ((2,), (3, 4, 2))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: fit_mixture([[1, 2], [3, np.nan]], 1), "Sample 1 .* NaN"),
        (lambda: fit_mixture([1, 1, 2, 2], 3), "there are 2"),
        (lambda: fit_mixture([1, 2, 3], 3, weights=[1, 1, 0]), "there are 2"),
        (lambda: fit_mixture([1, 1], 1), "constant"),
        (lambda: fit_mixture([], 1), "shape"),
        (lambda: fit_mixture(X, 2.5), "whole number"),
        (lambda: fit_mixture(X, range(1, 10**12)), "1,000"),
        (lambda: fit_mixture(X, search="best"), "hybrid"),
        (lambda: fit_mixture(X, mutation=2), "mutation"),
        (lambda: fit_mixture(X, random_state=-1), "seed"),
        (lambda: fit_mixture(X, floor=0), "floor"),
        (lambda: fit_mixture(X, 2, start=TRUTH), "start has 3"),
        (lambda: Mixture([1], [[0, 0]], [[[1, 2], [2, 1]]], "full"), "positive definite"),
        (lambda: Mixture([0.5], [0], [1]), "sum to 1"),
        (lambda: TRUTH.logpdf([1, 2, 3]), "shape"),
        (lambda: TRUTH.predict([[0, 0], [1, np.nan]]), "Point 1"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(InputError, match=words):
        call()


def test_progress(capsys):
    seen = []
    fit = fit_mixture(
        X, 3, search="genetic", covariance="full", generations=5, progress=lambda *a: seen.append(a)
    )
    assert seen == [(3, step, fit.history[step]) for step in range(1, 6)]
    fit_mixture(X, 3, progress=True)
    assert "3 components, step 1" in capsys.readouterr().err


def test_the_command_prints_components_and_writes_labels(tmp_path, capsys):
    data, labels = tmp_path / "data.csv", tmp_path / "labels.csv"
    table = np.c_[X + 1e9, np.full(600, 2)]
    np.savetxt(data, table, delimiter=",", header="a,b,n", comments="")
    line = ["cluster", str(data), "--counts", "n", "--components"]
    assert main([*line, "2", "3", "--labels", str(labels), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["columns"], facts["components"], facts["samples"]) == (["a", "b"], 3, 1200)
    assert_array_equal(np.loadtxt(labels, skiprows=1), TRUTH.predict(X))
    assert main([*line, "3"]) == 0
    assert f"{facts['means'][0][0]:.1f}"[:-1] in capsys.readouterr().out
    assert main([*line, "3", "--labels", str(data)]) == 2
    assert_array_equal(np.loadtxt(data, delimiter=",", skiprows=1), table)


@pytest.mark.parametrize(
    ("kind", "covariances", "within"),
    [
        ("spherical", [1, 5], [[4, 0], [0, 4]]),
        ("diagonal", [[1, 2], [5, 2]], [[4, 0], [0, 2]]),
        ("tied", [[4, 1], [1, 2]], [[4, 1], [1, 2]]),
        ("full", [[[1, 1], [1, 2]], [[5, 1], [1, 2]]], [[4, 1], [1, 2]]),
    ],
)
def test_the_moments_of_a_mixture(kind, covariances, within):
    mixture = Mixture([0.25, 0.75], [[0, 0], [4, 8]], covariances, kind)
    expected = np.array(within) + np.array([[3, 6], [6, 12]])
    assert mixture.mean() == pytest.approx([3, 6])
    assert mixture.cov() == pytest.approx(expected)
    assert mixture.std() == pytest.approx(np.diag(expected) ** 0.5)
    line = Mixture([0.25, 0.75], [0, 4], [1, 5])
    assert np.ndim(line.mean()) == np.ndim(line.std()) == 0
    assert line.stats() == pytest.approx((3, 7))
