"""Power moments on an interval, against a plain NumPy Newton."""

import functools

import numpy as np

import symme
from benchmarks.baseline import Baseline
from benchmarks.harness import DisagreementError, Row, Table, race_over
from benchmarks.samples import KINDS, SIZE, raw_moments

ORDERS = range(2, 11)
TARGETS = {6: 5}
DRAWS = 10
AGREEMENT = 1e-4
"""At order 10 the baseline's own 96 nodes can leave it 1e-6 off. The largest gap is printed."""
GRID = np.linspace(0, 1, 201)


def run(random):
    solving, fitting, gaps = [], [], []
    for order in ORDERS:
        baseline = Baseline(order)
        for kind, draw in KINDS.items():
            case = f"order {order}, {kind}"
            samples = [draw(random) for _ in range(DRAWS)]
            moments = [raw_moments(sample, order) for sample in samples]
            gaps.append(_checked_gap(case, moments, _solve, baseline.solve))
            times = race_over(moments, _solve, baseline.solve)
            solving.append(Row(case, *times, TARGETS.get(order)))
            if order in TARGETS:
                fit = functools.partial(symme.fit, order=order, support=(0, 1))
                _checked_gap(case, samples, fit, baseline.fit)
                fitting.append(Row(case, *race_over(samples, fit, baseline.fit)))
    yield Table(
        "From moments",
        f"One whole `symme.solve` call, checks included, on the raw moments of {SIZE} simulated"
        f" points on [0, 1]; the mean over {DRAWS} fresh samples. The peer is a damped Newton in"
        " plain NumPy: Chebyshev basis, 96 Gauss nodes, tables made in advance, residual 1e-11."
        f" No pair of densities differed by more than {max(gaps):.1e} of the peak.",
        solving,
    )
    yield Table(
        "From samples",
        "`symme.fit` on those samples. The peer averages NumPy's `chebvander`, then runs the same"
        " Newton, and is checked in the same way.",
        fitting,
    )


def _solve(moments):
    return symme.solve(moments, support=(0, 1))


def _checked_gap(case, inputs, ours, peer):
    """The largest difference between the two densities, relative to the peak."""
    found = np.array([ours(given).pdf(GRID) for given in inputs])
    expected = np.array([Baseline.pdf(peer(given), GRID) for given in inputs])
    gap = (abs(found - expected).max(axis=1) / expected.max(axis=1)).max()
    if not gap <= AGREEMENT:
        raise DisagreementError(f"{case}: the densities differ by {gap:.1e} of the peak.")
    return gap
