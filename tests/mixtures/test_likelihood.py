"""The likelihood kernel against mpmath, and the climbs built on it."""

import itertools
import tracemalloc

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import symme
from benchmarks.clusters import unequal_clusters
from symme.mixtures.cloud import KINDS, read_cloud
from symme.mixtures.fitting import _read_start
from symme.mixtures.members import maximise
from symme.mixtures.objectives import OBJECTIVES, Objective, make_objective

problems = given(
    st.integers(0, 2**32), st.integers(1, 4), st.integers(1, 7), st.sampled_from(KINDS)
)
seeded = settings(max_examples=30, derandomize=True, deadline=None, database=None)


def problem(seed, k, d, kind, size):
    random = np.random.default_rng(seed)
    shape = "full" if kind == "full" else "spherical"
    x, truth = unequal_clusters(random, k, d, shape, size, crowding=random.uniform(0.3, 8))
    if kind == "diagonal":
        variances = truth.covariances[:, None] * random.uniform(0.5, 2, (k, d))
        truth = symme.Mixture(truth.weights, truth.means, variances, kind)
    return x, random.uniform(0.1, 2, size), truth


def matrices(mixture):
    if mixture.kind == "full":
        return mixture.covariances
    return np.array([np.diag(row**2) for row in mixture.deviations])


@seeded
@problems
def test_the_kernel_agrees_with_mpmath(seed, k, d, kind):
    x, weights, truth = problem(seed, k, d, kind, 19)
    with mpmath.workdps(40):
        terms = np.empty((len(x), k), dtype=object)
        for c, covariance in enumerate(map(mpmath.matrix, matrices(truth))):
            inverse, root = covariance**-1, mpmath.sqrt(mpmath.det(2 * mpmath.pi * covariance))
            for i, point in enumerate(x):
                gap = mpmath.matrix(np.ravel(point)) - mpmath.matrix(truth.means[c])
                terms[i, c] = truth.weights[c] * mpmath.exp(-(gap.T * inverse * gap)[0] / 2) / root
        p = terms.sum(axis=1)
        logs = np.array([float(mpmath.log(value)) for value in p])
        shares = (terms / p[:, None]).astype(float)
    assert_allclose(truth.logpdf(x), logs, rtol=1e-14, atol=1e-14)
    assert_allclose(truth.predict_proba(x), shares, rtol=1e-11, atol=1e-300)
    assert (truth.predict(x) == shares.argmax(axis=1)).all()

    cloud = read_cloud(x, weights, kind, k, 1e-9)
    member, mass = _read_start(truth, cloud, [k])[None], cloud.weights * cloud.samples
    for name, exact in (("likelihood", logs), ("entropy", -np.exp(logs) * logs)):
        objective = make_objective(cloud, name, True, 0, 1)
        value = objective.in_user_units(objective.evaluate(member)[0])
        assert_allclose(value, mass @ exact, rtol=1e-11)

    sums = Objective(cloud).evaluate(member)[1]
    stepped = maximise(member, sums, cloud.floors(k), cloud.spherical)[0]
    for row, own in zip(stepped, shares.T * cloud.weights, strict=True):
        mean = cloud.points @ own / own.sum()
        spread = own @ cloud.squares(cloud.points.T - mean) / own.sum()
        spread = np.full(d, spread.mean()) if cloud.spherical else spread
        assert_allclose(row, np.r_[own.sum(), mean, spread], rtol=1e-9, atol=1e-9)


@seeded
@problems
def test_em_never_lowers_the_likelihood(seed, k, d, kind):
    x, weights, _ = problem(seed, k, d, kind, 300)
    # Rounding makes ties, on which the floors come into play.
    x = x.round() if seed % 2 else x
    if len(np.unique(x, axis=0)) < k + 2:
        return
    options = {"covariance": kind, "weights": weights, "random_state": seed, "tolerance": 0}
    fit = symme.fit_mixture(x, k + 2, search="em", iterations=40, **options)
    assert len(fit.history) == 41
    assert np.diff(fit.history).min() >= -1e-11 * abs(fit.history).max()
    assert fit.history[-1] == pytest.approx(fit.samples * np.average(fit.logpdf(x), 0, weights))


@pytest.mark.parametrize(("name", "kind"), list(itertools.product(OBJECTIVES, KINDS)))
def test_a_climb_ends_where_no_nudge_gains(name, kind):
    x, _, truth = problem(3, 2, 2, kind, 400)
    options = {"objective": name, "covariance": kind, "search": "em"}
    fit = symme.fit_mixture(x, 2, start=truth, tolerance=1e-14, iterations=5000, **options)
    assert fit.converged
    assert np.diff(fit.history).min() > -1e-10
    random = np.random.default_rng(0)
    for _ in range(10):
        a, b, c = random.normal(0, 1e-3, 3)
        nudged = fit.weights + np.array([a, -a]), fit.means + b, fit.covariances * (1 + c)
        value = symme.fit_mixture(x, 2, start=nudged, iterations=0, **options).history[0]
        assert value < fit.history[-1]


def test_memory_does_not_grow_with_samples_times_components():
    x, _, truth = problem(0, 100, 2, "spherical", 50_000)
    symme.fit_mixture(x[:500], 3)
    tracemalloc.start()
    symme.fit_mixture(x, 100, start=truth, generations=4, iterations=2, random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(x) * 100 * 8 / 4
