"""The methods of a density, against those of SciPy's normal distribution."""

import functools
import time
from math import inf

import numpy as np
from scipy import stats

import symme
from benchmarks.harness import DisagreementError, Row, Table, race
from benchmarks.samples import bimodal, raw_moments

POINTS, NEW = 1_000_000, 9
AGREEMENT = 1e-9
NORMAL = stats.norm()


def tuned(random):
    return symme.solve(raw_moments(bimodal(random), 6), (0, 1))


def on_the_line(random):
    return symme.solve([1, 0, 1, random.uniform(0.2, 0.8), random.uniform(2.2, 2.8)])


def formulas(random):
    x = random.gamma(random.uniform(1.5, 5), size=1500)
    return symme.solve({"x": x.mean(), "log(x)": np.log(x).mean()}, (0, inf))


def automatic(random):
    return symme.fit(random.lognormal(random.choice([0, 2], 5000), 0.5))


KINDS = {
    "order 6 on [0, 1]": tuned,
    "order 4 on the line": on_the_line,
    "x and log x": formulas,
    "automatic fit": automatic,
}


def run(random):
    made = {kind: make(random) for kind, make in KINDS.items()}
    yield Table(
        "A million points",
        "Each call on a million draws of the density itself, or on their probabilities. The peer"
        " is the same call on `scipy.stats.norm`, and for `rvs` its `ppf`. The cdf undid the ppf"
        f" to {AGREEMENT:g}.",
        [row for kind, density in made.items() for row in _arrays(kind, density, random)],
    )
    yield Table(
        "One point",
        "The slowest of `pdf`, `cdf` and `ppf` on one float, relative to the same call on a frozen"
        " `scipy.stats.norm`. The first `ppf` of a density also builds its table: the time is the"
        f" median over {NEW} new densities, and the peer is a scalar `ppf`.",
        [row for kind, density in made.items() for row in _scalars(kind, density, random)],
    )


def _arrays(kind, density, random):
    q = random.random(POINTS)
    x, z = density.ppf(q), NORMAL.ppf(q)
    if not abs(density.cdf(x) - q).max() <= AGREEMENT:
        raise DisagreementError(f"{kind}: the cdf does not undo the ppf.")
    rivals = {
        "pdf": (lambda: density.pdf(x), lambda: stats.norm.pdf(z)),
        "cdf": (lambda: density.cdf(x), lambda: stats.norm.cdf(z)),
        "ppf": (lambda: density.ppf(q), lambda: stats.norm.ppf(q)),
        "rvs": (lambda: density.rvs(POINTS, random), lambda: stats.norm.ppf(q)),
    }
    for name, pair in rivals.items():
        yield Row(f"{kind}, `{name}`", *race(*pair, rounds=5), 1)


def _scalars(kind, density, random):
    q = random.uniform(0.1, 0.9)
    x = float(density.ppf(q))
    rows = {}
    for name, at in {"pdf": x, "cdf": x, "ppf": q}.items():
        pair = (functools.partial(getattr(each, name), at) for each in (density, NORMAL))
        rows[name] = Row(f"{kind}, `{name}`", *race(*pair), 1)
    yield min(rows.values(), key=lambda row: row.ratio)
    times = []
    for new in [KINDS[kind](random) for _ in range(NEW)]:
        start = time.perf_counter()
        new.ppf(q)
        times.append(time.perf_counter() - start)
    yield Row(f"{kind}, first `ppf`", float(np.median(times)), rows["ppf"].peer, 1)
