"""Every public call that has no topic of its own, at two sizes.

A job's maker takes a size and returns the call to time, or that and the peer's. Methods that keep
their result are timed on a new object.
"""

import functools
import io
import pickle
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from math import inf, prod
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats
from sklearn.mixture import GaussianMixture
from sympy.core.cache import clear_cache

import symme
from benchmarks.clusters import unequal_clusters
from benchmarks.harness import LEAST_MEMORY, LINEAR, Growth, Table, peak_bytes, race
from benchmarks.samples import bimodal, raw_moments
from symme.interop import sklearn
from symme.testing import check_solver

UNIT = (0, 1)
GROWTHS = {"moments": 1000, "digits": 100}
"""A Newton step takes n² integrals on some n nodes; n digits take n nodes of n digits each."""


@dataclass(frozen=True)
class Job:
    case: str
    size: int
    unit: str
    make: Callable
    peer: str | None = None

    def measure(self):
        small, large = self.make(self.size // 10), self.make(self.size)
        calls = (small[0], *large) if self.peer else (small, large)
        seconds = race(*calls, rounds=3, budget=0.3)
        return Growth(
            self.case,
            f"{self.size:,} {self.unit}",
            seconds[:2],
            [peak_bytes(call) for call in calls[:2]],
            GROWTHS.get(self.unit, LINEAR),
            self.peer and (self.peer, seconds[2]),
        )


def run(random):
    with tempfile.TemporaryDirectory() as folder:
        groups = solving, methods, exact, mixtures, bulk, joint
        jobs = [job for group in groups for job in group(random)]
        jobs += keeping(random, Path(folder) / "result.json")
        yield Table(
            "Every other call",
            "A row that names several calls times them together. Memory is the peak besides the"
            " input, by `tracemalloc`. Each growth is from an input a tenth of the size, with peaks"
            f" under {LEAST_MEMORY / 1e6:g} MB counted as that. The target bounds both growths: it"
            " is twice linear, quadratic in digits and cubic in moments. A peer does the nearest"
            " job that it can; its ratio has no target, and its answer is not compared.",
            [job.measure() for job in jobs],
        )


def each(subject, names, *arguments):
    """One call of all the methods that are named."""
    return lambda: [getattr(subject, name)(*arguments) for name in names.split()]


def listed(names):
    return ", ".join(f"`{name}`" for name in names.split())


def beta_moments(random, order):
    a, b = map(int, random.integers(2, 6, 2))
    return [prod(Fraction(a + r, a + b + r) for r in range(k)) for k in range(order + 1)]


def solving(random):
    def high(order):
        return functools.partial(symme.solve, beta_moments(random, order), UNIT)

    def discrete(size):
        points = np.sort(random.random(size))
        return functools.partial(symme.solve, raw_moments(bimodal(random), 4), points=points)

    def intervals(order):
        ranges = [(0.999 * m, 1.001 * m) for m in raw_moments(bimodal(random), order)[1:]]
        return lambda: symme.solve([1, *ranges], UNIT)

    def noisy(order):
        moments = raw_moments(bimodal(random), order)
        return lambda: symme.solve(moments, UNIT, errors=moments[1:] / 1000)

    def quantiles(count):
        levels = np.arange(1, count + 1) / (count + 1)
        cuts = np.quantile(bimodal(random), levels)
        given = {f"x <= {cut:.6f}": level for cut, level in zip(cuts, levels, strict=True)}
        return lambda: symme.solve(given, UNIT)

    def fit(size, peer=lambda x: stats.gamma.fit(x, floc=0), weighted=False, **model):
        x, weights = random.gamma(3, size=size), random.random(size) if weighted else None
        return lambda: symme.fit(x, weights=weights, **model), lambda: peer(x)

    def moments(size):
        x = bimodal(random, size)
        return lambda: symme.Moments.from_samples(x, 4), lambda: stats.moment(x, [1, 2, 3, 4])

    def histogram(bins):
        counts = np.histogram(bimodal(random, 10**4), bins)
        return lambda: symme.Moments.from_histogram(*counts, 4)

    def conversions(order):
        raw, kind = beta_moments(random, order), symme.Moments

        def convert():
            given = kind.from_raw(raw)
            kind.from_cumulants(given.cumulants(exact=True)).raw()
            kind.from_central(raw[1], given.central(exact=True)[2:]).standardized()

        return convert

    yield Job("`solve`, exact values", 30, "moments", high)
    yield Job("`solve`, intervals", 10, "moments", intervals)
    yield Job("`solve`, `errors=`", 10, "moments", noisy)
    yield Job("`solve`, quantiles", 50, "moments", quantiles)
    yield Job("`solve`, `points=`", 10**4, "points", discrete)
    for case, model in {
        "automatic": {},
        '`criterion="cv"`': {"criterion": "cv"},
        "order 4, weighted": {"order": 4, "support": (0, 99), "weighted": True},
        "x and log x": {"constraints": ["x", "log(x)"], "support": (0, inf)},
    }.items():
        yield Job(
            f"`fit`, {case}", 10**6, "samples", functools.partial(fit, **model), "`gamma.fit`"
        )
    yield Job("`Moments.from_samples`", 10**6, "samples", moments, "`stats.moment`")
    yield Job("`Moments.from_histogram`", 1000, "bins", histogram)
    yield Job("`Moments`, there and back", 40, "moments", conversions)


def methods(random):
    density = symme.fit(bimodal(random), 6, UNIT)
    rough = symme.approximate(samples=bimodal(random), order=2, support=UNIT).project()
    die = symme.solve({"x": random.uniform(10, 90)}, points=range(100))
    line = symme.fit_mixture(bimodal(random), 2, random_state=random)

    def at(subject, peer, names, size, whole=False):
        x = random.integers(100, size=size) if whole else random.random(size)
        return each(subject, names, x), each(peer, names, x)

    def summaries(order):
        moments, names = beta_moments(random, order), "mean var entropy median expect"
        return (
            lambda: each(symme.solve(moments, UNIT), f"{names} stats means")(),
            each(stats.truncnorm(-1, 2), names),
        )

    def bands(size):
        x = random.random(size)
        return lambda: [density.band(kind, x) for kind in ("pdf", "cdf", "ppf")]

    def approximation(size):
        moments, x = beta_moments(random, 4), random.random(size)
        return lambda: each(symme.approximate(moments, UNIT), "pdf cdf sf", x)()

    def distance(order):
        moments = beta_moments(random, order)
        return lambda: each(symme.approximate(moments, UNIT, 1), "distance project mean var")()

    normal, binomial = ("`norm`", stats.norm()), ("`binom`", stats.binom(100, 0.4))
    for kind, subject, (name, peer), names, whole in (
        ("Density", density, normal, "logpdf logcdf logsf sf isf interval", False),
        ("Projection", rough, normal, "pdf cdf ppf", False),
        ("1-D mixture", line, normal, "pdf cdf ppf", False),
        ("Discrete", die, binomial, "pmf logpmf cdf sf", True),
        ("Discrete", die, binomial, "ppf isf", False),
    ):
        make = functools.partial(at, subject, peer, names, whole=whole)
        yield Job(f"{kind} {listed(names)}", 10**5, "points", make, name)
    case = f"`solve`, {listed('stats entropy median expect')}"
    yield Job(case, 20, "moments", summaries, "`truncnorm`")
    yield Job(
        "`shortest_interval`",
        100,
        "levels",
        lambda size: each(density, "shortest_interval", random.random(size)),
    )
    yield Job("`band`, all three kinds", 10**5, "points", bands)
    yield Job(f"`approximate`, {listed('pdf cdf sf')}", 10**6, "points", approximation)
    yield Job(f"`approximate`, {listed('distance project')}", 10, "moments", distance)


def exact(random):
    moments = beta_moments(random, 4)

    def derive(order):
        given = beta_moments(random, order)

        def documents():
            clear_cache()
            return each(symme.derive(given, UNIT), "to_markdown to_latex")()

        return documents

    def code(order):
        given = beta_moments(random, order)
        return lambda: [symme.solve(given, UNIT).to_code(kind) for kind in ("python", "c")]

    def precise(digits):
        found = symme.reference(moments, UNIT, digits=digits)
        return lambda: (each(found, "pdf cdf ppf", "1/3")(), each(found, "var entropy")())

    def by_order(function, **options):
        return lambda n: functools.partial(
            function, symme.solve(beta_moments(random, n), UNIT), **options
        )

    yield Job(f"`derive`, {listed('to_markdown to_latex')}", 10, "moments", derive)
    yield Job("`solve`, `to_code`", 20, "moments", code)
    yield Job(
        "`reference`", 300, "digits", lambda n: lambda: symme.reference(moments, UNIT, digits=n)
    )
    yield Job(f"Reference {listed('pdf cdf ppf var entropy')}", 200, "digits", precise)
    yield Job("`verify`", 20, "moments", by_order(symme.verify))
    yield Job("`certify`", 10, "moments", by_order(symme.certify, digits=10))
    yield Job(
        "`check_solver`", 30, "examples", lambda n: lambda: check_solver(symme.solve, examples=n)
    )


def mixtures(random):
    x, truth = unequal_clusters(random, 5, 3, "full", 10**5)
    settings = {"covariance_type": "full", "random_state": 0}
    peer, names = GaussianMixture(5, **settings).fit(x[:2000]), "predict predict_proba"

    def fit(size):
        return (
            lambda: symme.fit_mixture(x[:size], 5, covariance="full", random_state=0, threads=1),
            lambda: GaussianMixture(5, n_init=10, **settings).fit(x[:size]),
        )

    def evaluate(size):
        part = x[:size]
        return each(truth, f"logpdf {names}", part), each(peer, f"score_samples {names}", part)

    def estimators(size):
        kinds = sklearn.MaximumEntropyDensity(), sklearn.GaussianMixture(2, random_state=0)
        return lambda: [kind.fit(x[:size, :1]).score(x[:size, :1]) for kind in kinds]

    def draw(size):
        return each(truth, "rvs", size, random), each(peer, "sample", size)

    yield Job("`fit_mixture`, 5 in 3-D", 20_000, "points", fit, "`n_init=10`")
    yield Job(f"Mixture {listed(f'logpdf {names}')}", 10**5, "points", evaluate, "scikit-learn")
    yield Job("Mixture `rvs`", 10**6, "draws", draw, "scikit-learn")
    yield Job("Both estimators' `fit`, `score`", 20_000, "points", estimators)


def batch(random, size):
    return symme.solve_many([raw_moments(bimodal(random, 200), 4) for _ in range(size)], UNIT)


def bulk(random):
    def many(size):
        rows = batch(random, size)
        return lambda: (each(rows, "pdf cdf ppf", 0.3)(), each(rows, "mean var entropy")())

    def sketches(count):
        parts = [symme.MomentSketch(6).update(bimodal(random, 100)) for _ in range(count)]

        def merge():
            copies = (symme.MomentSketch.from_dict(part.to_dict()) for part in parts)
            return functools.reduce(symme.MomentSketch.merge, copies).solve()

        return merge

    def track(window):
        tracker, x = symme.Tracker(4, UNIT, window=window), bimodal(random, window).tolist()
        return lambda: [tracker.update(sample) for sample in x][-1].interval(0.9, shortest=True)

    yield Job(f"Batch {listed('pdf cdf ppf mean var entropy')}", 5000, "rows", many)
    yield Job(f"Sketch {listed('to_dict from_dict merge solve')}", 1000, "sketches", sketches)
    yield Job("`Tracker`, a whole window", 10**4, "samples", track)


def joint(random):
    x = unequal_clusters(random, 2, 2, "full", 10**5, crowding=4)[0]
    box = dict(zip("xy", zip(x.min(axis=0), x.max(axis=0), strict=True), strict=True))
    density, normal = symme.fit(x, 4, box), stats.multivariate_normal([0, 0])

    def summaries(size):
        return lambda: each(symme.fit(x[:size], 4, box), "mean cov entropy")()

    def evaluate(size):
        return each(density, "pdf logpdf", x[:size]), each(normal, "pdf logpdf", x[:size])

    def draw(size):
        return each(density, "rvs", size, random), each(normal, "rvs", size, random)

    yield Job(f"Joint `fit`, {listed('mean cov entropy')}", 10**5, "samples", summaries)
    yield Job("Joint `pdf`, `logpdf`", 10**5, "points", evaluate, "2-D normal")
    yield Job("Joint `rvs`", 10**5, "draws", draw, "2-D normal")
    yield Job(
        "Joint `marginal`, `ppf`",
        10**5,
        "points",
        lambda n: lambda: density.marginal(0).ppf(random.random(n)),
    )


def keeping(random, path):
    def round_trip(result):
        def ours():
            result.save(path)
            return symme.load(path)

        return ours, lambda: (
            path.write_bytes(pickle.dumps(result)),
            pickle.loads(path.read_bytes()),
        )

    def plot(size):
        x = bimodal(random, size)
        density = symme.fit(x, 6, UNIT)

        def drawn(draw):
            draw(axes := Figure().subplots())
            axes.figure.savefig(io.BytesIO())

        return (
            lambda: drawn(lambda axes: density.plot(x, axes)),
            lambda: drawn(lambda axes: axes.hist(x, 60)),
        )

    def density(order):
        return round_trip(symme.solve(beta_moments(random, order), UNIT))

    yield Job("Density `save`, `load`", 20, "moments", density, "`pickle`")
    yield Job(
        "Batch `save`, `load`", 5000, "rows", lambda n: round_trip(batch(random, n)), "`pickle`"
    )
    yield Job("`plot` with samples, as PNG", 10**6, "samples", plot, "`hist`")
