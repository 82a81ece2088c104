"""Gaussian mixtures beside scikit-learn and PyGAD."""

import statistics
import time
import warnings

import numpy as np
import pygad
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import symme
from benchmarks.clusters import paper_sample, unequal_clusters
from benchmarks.harness import Count, DisagreementError, Row, Table, race
from symme.mixtures.cloud import read_cloud
from symme.mixtures.genetic import gene_bounds
from symme.problem.samples import read_weighting

STEPS, RUNS, CLOSE = 10, 20, 0.002


def peer_from(truth, **settings):
    full = truth.kind == "full"
    return GaussianMixture(
        truth.components,
        covariance_type=truth.kind,
        weights_init=truth.weights,
        means_init=truth.means,
        precisions_init=np.linalg.inv(truth.covariances) if full else 1 / truth.covariances,
        init_params="random_from_data",
        **settings,
    )


def plain_em(x, truth):
    """Our EM and the peer's from the truth, as functions of the steps. They must agree."""
    options = {"objective": "likelihood", "search": "em", "start": truth, "tolerance": 0}

    def ours(steps):
        return symme.fit_mixture(x, truth.components, iterations=steps, threads=1, **options).means

    def peer(steps):
        return peer_from(truth, max_iter=steps, tol=0, reg_covar=0).fit(x).means_

    case = f"d = {truth.dimension}, k = {truth.components}, {truth.kind}"
    if abs(ours(3) - peer(3)).max() > 1e-9:
        raise DisagreementError(case)
    return case, ours, peer


def iteration(random, dimension, components, kind):
    case, ours, peer = plain_em(*unequal_clusters(random, components, dimension, kind, 100_000, 3))
    long, short, peer_long, peer_short = race(
        lambda: ours(1 + 4 * STEPS), lambda: ours(1), lambda: peer(1 + STEPS), lambda: peer(1)
    )
    return Row(case, (long - short) / (4 * STEPS), (peer_long - peer_short) / STEPS, 10)


def wide_fit(random, dimension, components, target):
    case, ours, peer = plain_em(*unequal_clusters(random, components, dimension, "full", 20_000, 3))
    return Row(case, *race(lambda: ours(STEPS), lambda: peer(STEPS), rounds=2), target)


def default_fit(case, x, components):
    def ours():
        return symme.fit_mixture(x, components, random_state=0, threads=1)

    def peer():
        return GaussianMixture(components, n_init=10, random_state=0).fit(x)

    return Row(case, *race(ours, peer, rounds=1), 1)


def default_fits(random):
    for dimension in (2, 8, 32, 64, 128):
        x = unequal_clusters(random, 5, dimension, "full", 5000, crowding=2)[0]
        yield default_fit(f"d = {dimension}", x, 5)
    yield default_fit("scikit-learn's digits, k = 10", load_digits().data, 10)


def in_pygad(x, objective, seed):
    """The best value of the same algorithm, with the same bounds on the same scaled points."""
    cloud = read_cloud(x, read_weighting(None, None, len(x)), "spherical", 3, None)
    points, (lower, upper) = cloud.points.T, gene_bounds(cloud, 3)
    random = np.random.default_rng(seed)

    def fitness(_search, genes, _index):
        rows = genes.reshape(3, 4)
        variances = rows[:, 3] ** 2
        squares = np.square(points[:, None] - rows[:, 1:3]).sum(axis=2)
        heights = rows[:, 0] / rows[:, 0].sum() / (2 * np.pi * variances)
        p = np.exp(-squares / (2 * variances)) @ heights + 1e-300
        return -p @ np.log(p) if objective == "entropy" else np.log(p / cloud.scale.prod()).sum()

    def mutate(children, _search):
        # PyGAD's own probability applies to each gene; the paper changes a single one.
        chosen = np.flatnonzero(random.random(len(children)) < 0.1)
        genes = random.integers(len(lower), size=len(chosen))
        children[chosen, genes] = random.uniform(lower[genes], upper[genes])
        return children

    search = pygad.GA(
        num_generations=1000,
        num_parents_mating=50,
        initial_population=random.uniform(lower, upper, (50, len(lower))),
        fitness_func=fitness,
        parent_selection_type="tournament",
        K_tournament=2,
        keep_elitism=1,
        crossover_type="single_point",
        crossover_probability=0.3,
        mutation_type=mutate,
        random_seed=seed,
        suppress_warnings=True,
    )
    search.run()
    return search.best_solution()[1]


def experiment(random, objective):
    x, seed = paper_sample(random)[0], int(random.integers(2**31))
    found = {}

    def ours():
        options = {"objective": objective, "search": "genetic", "random_state": seed, "threads": 1}
        found["ours"] = symme.fit_mixture(x, 3, covariance="spherical", **options).history[-1]

    def peer():
        found["peer"] = in_pygad(x, objective, seed)

    times = race(ours, peer, rounds=2)
    if abs(found["ours"] / found["peer"] - 1) > 0.05:
        raise DisagreementError(f"{objective}: {found}")
    return Row(objective, *times, 20)


def contest(random, kind):
    """On a new mixture: our shortfall and seconds, then scikit-learn's."""
    components, dimension = int(random.integers(12, 51)), int(random.integers(2, 11))
    x, truth = unequal_clusters(random, components, dimension, kind, 150 * components)
    goal = peer_from(truth, tol=1e-6, max_iter=1000).fit(x).score(x)
    seed = int(random.integers(2**31))
    start = time.process_time()
    ours = symme.fit_mixture(x, components, covariance=kind, random_state=seed, threads=1)
    middle = time.process_time()
    peer = GaussianMixture(components, covariance_type=kind, n_init=10, random_state=seed).fit(x)
    end = time.process_time()
    # The prior moves each maximum a little, so ours is scored at the top of its own hill.
    ours = symme.fit_mixture(x, components, objective="likelihood", search="em", start=ours)
    return goal - ours.logpdf(x).mean(), middle - start, goal - peer.score(x), end - middle


def global_search(random, kind):
    symme.fit_mixture(paper_sample(random)[0], 3, covariance=kind)
    ours, our_times, peers, peer_times = np.array([contest(random, kind) for _ in range(RUNS)]).T
    yield Count(f"{kind}, successes", sum(ours <= CLOSE), sum(peers <= CLOSE), RUNS, RUNS - 1)
    case = f"{kind}, time (least ratio {min(peer_times / our_times):.2g})"
    yield Row(case, statistics.mean(our_times), statistics.mean(peer_times), 1)


def run(random):
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield Table(
            "One EM iteration",
            "100,000 points from overlapping clusters, in random order. The peer is scikit-learn's"
            " `GaussianMixture`. Each time is the difference of a long and a short fit from the"
            " same start, over the extra iterations. After three, the means agree to 1e-9.",
            [
                iteration(random, dimension, components, kind)
                for kind in ("spherical", "full")
                for dimension in (2, 8)
                for components in (3, 16)
            ],
        )
        yield Table(
            "EM in many dimensions",
            f"Whole fits of {STEPS} iterations to 20,000 points from the same start, set-up"
            " included. The peer and the check are as above.",
            [
                wide_fit(random, dimension, components, target)
                for dimension, target in ((32, 4), (64, None), (128, 3))
                for components in (3, 16)
            ],
        )
        yield Table(
            "The default mixture",
            "Five clusters with full covariances and 5,000 points in all. Ours searches and chooses"
            " its covariance. The peer is `GaussianMixture(n_init=10)`.",
            list(default_fits(random)),
        )
        yield Table(
            "The genetic search",
            "The paper's experiment: 60 points, 3 components, 50 members and 1000 generations. The"
            " peer is PyGAD with a NumPy fitness. The best values agree to 5%.",
            [experiment(random, objective) for objective in ("likelihood", "entropy")],
        )
        yield Table(
            "The global maximum",
            "New mixtures of 12 to 50 clusters of unequal size and width, in 2 to 10 dimensions,"
            f" with 150 points a cluster on average. A run succeeds if it is within {CLOSE}"
            " a point of scikit-learn's EM started from the truth. Ours is the default search,"
            " scored after plain EM from its answer has removed the prior's pull, and"
            " the peer is `GaussianMixture(n_init=10)`. Times are means.",
            [row for kind in ("spherical", "full") for row in global_search(random, kind)],
        )
