"""The automatic fit, against SciPy's kernel density estimate."""

import time

import numpy as np
from scipy import stats

import symme
from benchmarks.harness import DisagreementError, Row, Table, race

SAMPLES, POINTS = 100_000, 10_000
TARGET = 100
SLACK = 0.002
"""Nats a point by which our log likelihood of new points may fall short of the peer's."""
KINDS = {
    "two peaks": lambda random, size: random.normal(random.choice([0, 4], size), 1),
    "lognormal": lambda random, size: random.lognormal(0, 0.7, size),
}


def run(random):
    yield Table(
        "Automatic fits",
        f"`symme.fit` with no order on {SAMPLES:,} samples, then `pdf` at {POINTS:,} new ones. The"
        " peer is `scipy.stats.gaussian_kde`, timed once since it takes seconds. Our mean log"
        f" likelihood of the new points was at least the peer's, less {SLACK:g}.",
        [_row(name, draw(random, SAMPLES), draw(random, POINTS)) for name, draw in KINDS.items()],
    )


def _row(name, samples, points):
    (ours,) = race(lambda: symme.fit(samples).pdf(points))
    start = time.perf_counter()
    theirs = stats.gaussian_kde(samples)(points)
    peer = time.perf_counter() - start
    shortfall = np.mean(np.log(np.maximum(theirs, 1e-300)) - symme.fit(samples).logpdf(points))
    if not shortfall <= SLACK:
        raise DisagreementError(f"{name}: the log likelihood is {shortfall:.3g} below the peer's.")
    return Row(name, ours, peer, TARGET)
