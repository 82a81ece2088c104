"""Weights on the rows of a table, and distributions of many discrete variables."""

import functools
import itertools

import numpy as np

import symme
from benchmarks.harness import DisagreementError, Row, Table, race

SHAPES = (100_000, 50), (1_000_000, 20)
SPINS = 15


def run(random):
    rows = []
    for count, width in SHAPES:
        table = random.normal(size=(count, width))
        means = random.normal(0, 0.7 / width**0.5, width)
        ours = functools.partial(symme.reweight, table, means)
        peer = functools.partial(plain_newton, table, means)
        if not np.allclose(ours().weights, peer(), rtol=1e-8, atol=0):
            raise DisagreementError(f"The weights on {count:,} × {width} differ.")
        rows.append(Row(f"{count:,} × {width}", *race(ours, peer), 2))
    yield Table(
        "Reweighting",
        "`reweight` of an array of normal draws, checks included, to means that leave an effective"
        " size of about 60%. The peer is Newton's method in plain NumPy, to a gradient of 1e-10.",
        rows,
    )
    yield _spins(random)


def _spins(random):
    states = np.array(list(itertools.product([-1.0, 1.0], repeat=SPINS)))
    terms = [term for size in (1, 2) for term in itertools.combinations(range(SPINS), size)]
    table = np.column_stack([states[:, term].prod(axis=1) for term in terms])
    masses = np.exp(-table @ random.normal(0, 0.1, len(terms)))
    means = masses @ table / masses.sum()
    keys = ["*".join(f"s{i}" for i in term) for term in terms]
    points = {f"s{i}": [-1, 1] for i in range(SPINS)}
    ours = functools.partial(symme.solve, dict(zip(keys, means, strict=True)), points=points)
    peer = functools.partial(plain_newton, table, means)
    if not np.allclose(ours().probabilities.ravel(), peer(), rtol=1e-7, atol=0):
        raise DisagreementError("The probabilities of the spins differ.")
    return Table(
        "Several discrete variables",
        "An Ising model from its means and pair correlations, stated as formulas. The peer is the"
        " same plain Newton, which is given the table of the terms.",
        [Row(f"{SPINS} spins, {len(terms)} constraints", *race(ours, peer))],
    )


def plain_newton(table, means):
    gaps, multipliers = table - means, np.zeros(len(means))
    while True:
        logs = -gaps @ multipliers
        weights = np.exp(logs - logs.max())
        weights /= weights.sum()
        gradient = weights @ gaps
        if abs(gradient).max() < 1e-10:
            return weights
        hessian = (gaps.T * weights) @ gaps - np.outer(gradient, gradient)
        multipliers += np.linalg.solve(hessian, gradient)
