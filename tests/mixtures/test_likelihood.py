"""The likelihood kernel against mpmath, and the climbs built on it."""

import itertools
import tracemalloc

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.mixture import GaussianMixture

import symme
from benchmarks.clusters import unequal_clusters
from symme.mixtures.cloud import KINDS, read_cloud, read_rows
from symme.mixtures.fitting import _as_member
from symme.mixtures.objectives import OBJECTIVES, Objective, make_objective
from symme.problem.samples import read_weighting

problems = given(
    st.integers(0, 2**32), st.integers(1, 4), st.integers(1, 7), st.sampled_from(KINDS)
)
seeded = settings(max_examples=30, derandomize=True, deadline=None, database=None)


def problem(seed, k, d, kind, size):
    random = np.random.default_rng(seed)
    shape = "full" if kind in ("tied", "full") else "spherical"
    x, truth = unequal_clusters(random, k, d, shape, size, crowding=random.uniform(0.3, 8))
    if kind == "diagonal":
        variances = truth.covariances[:, None] * random.uniform(0.5, 2, (k, d))
        truth = symme.Mixture(truth.weights, truth.means, variances, kind)
    if kind == "tied":
        truth = symme.Mixture(truth.weights, truth.means, truth.covariances[0], kind)
    return x, random.uniform(0.1, 2, size), truth


def matrices(mixture):
    if mixture.kind in ("tied", "full"):
        return np.broadcast_to(mixture.covariances, (*mixture.means.shape, mixture.dimension))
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

    cloud = read_cloud(read_rows(x), read_weighting(weights, None, len(x)), kind, k, 1e-9)
    member, mass = _as_member(truth, cloud)[None], cloud.weights * cloud.samples
    for name, exact in (("likelihood", logs), ("entropy", -np.exp(logs) * logs)):
        objective = make_objective(cloud, name, True, 0, 1)
        value = objective.in_user_units(objective.evaluate(member)[0])
        assert_allclose(value, mass @ exact, rtol=1e-11)

    sums = Objective(cloud).evaluate(member)[1]
    stepped = Objective(cloud).maximise(member, sums)[0]
    wanted = []
    for own in shares.T * cloud.weights:
        mean = cloud.points @ own / own.sum()
        spread = own @ cloud.squares(cloud.points.T - mean) / own.sum()
        spread = np.full(d, spread.mean()) if cloud.spherical else spread
        wanted.append(np.r_[own.sum(), mean, spread])
    wanted = np.array(wanted)
    if kind == "tied":
        wanted[:, 1 + d :] = wanted[:, 0] @ wanted[:, 1 + d :]
    assert_allclose(stepped, wanted, rtol=1e-9, atol=1e-9)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", ["tied", "full"])
@pytest.mark.parametrize(("d", "crowding"), [(24, 1), (37, 20), (64, 4)])
def test_many_dimensions_agree_with_scikit_learn(d, crowding, kind):
    x, truth = unequal_clusters(np.random.default_rng(d), 3, d, "full", 3001, crowding)
    covariances = truth.covariances[0] if kind == "tied" else truth.covariances
    start = symme.Mixture(truth.weights, truth.means, covariances, kind)
    options = {"objective": "likelihood", "search": "em", "iterations": 2, "tolerance": 0}
    ours = symme.fit_mixture(x, 3, start=start, **options)
    peer = GaussianMixture(
        3,
        covariance_type=kind,
        max_iter=2,
        tol=0,
        reg_covar=0,
        init_params="random",
        weights_init=start.weights,
        means_init=start.means,
        precisions_init=np.linalg.inv(covariances),
    ).fit(x)
    assert_allclose(ours.covariances, peer.covariances_, atol=1e-11)
    assert_allclose(ours.logpdf(x), peer.score_samples(x), atol=1e-9)
    assert_allclose(ours.predict_proba(x), peer.predict_proba(x), atol=1e-10)


@pytest.mark.parametrize("kind", KINDS)
def test_the_posterior_is_as_derived(kind):
    x, _, truth = problem(1, 3, 4, kind, 200)
    cloud = read_cloud(x, read_weighting(None, None, 200), kind, 3, None)
    member, centre = _as_member(truth, cloud)[None], np.full(4, 0.3)
    gained = (
        Objective(cloud, "posterior").with_prior(3, centre).evaluate(member)[0]
        - Objective(cloud).evaluate(member)[0]
    )
    scaled = matrices(truth)[: 1 if kind == "tied" else 3] / np.outer(cloud.scale, cloud.scale)
    own, joint = (np.linalg.slogdet(m)[1] for m in (scaled, (scaled + np.diag(centre)) / 2))
    worth = {"spherical": 4, "diagonal": 4, "tied": 15, "full": 7}[kind]
    wanted = worth * (own / 2 + np.log(centre).sum() / 2 - joint).sum()
    assert 200 * gained[0] == pytest.approx(wanted + 3 * np.log(3 * truth.weights).sum())


@seeded
@problems
def test_em_never_lowers_its_objective(seed, k, d, kind):
    x, weights, _ = problem(seed, k, d, kind, 300)
    # Rounding makes ties, on which the floors come into play.
    x = x.round() if seed % 2 else x
    if len(np.unique(x, axis=0)) < k + 2:
        return
    options = {"covariance": kind, "weights": weights, "random_state": seed, "tolerance": 0}
    # Without a prior or a floor, a covariance can become singular, and then rounding rules.
    for name, floor in (("posterior", None), ("likelihood", 0.01)):
        fit = symme.fit_mixture(
            x, k + 2, objective=name, floor=floor, search="em", iterations=40, **options
        )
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
