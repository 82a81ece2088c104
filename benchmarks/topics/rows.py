"""Weights on the rows of a table, and distributions of many discrete variables."""

import functools

import numpy as np

import symme
from benchmarks.harness import DisagreementError, Row, Table, race

SHAPES = (100_000, 50), (1_000_000, 20)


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
