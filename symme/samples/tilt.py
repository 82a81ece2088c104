"""Correcting a prior by the means of Chebyshev polynomials in its cdf."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from symme._core.clenshaw import chebyshev_rows
from symme._core.numbers import Floats
from symme.problem.limits import MAX_ORDER
from symme.quadrature.rules import gauss
from symme.samples.ties import Spread
from symme.samples.warp import Warp
from symme.solvers import chebyshev_kernel as chebyshev
from symme.solvers.series import Series

FOLDS = 5
_PSEUDO_COUNT = 3.0
"""Samples' worth of the prior that join the data, so that no gap is left empty."""
_PATIENCE = 8
"""Orders tried past the best so far."""
_THINNEST = 0.25
"""An order is passed over if it scales a far tail of the prior by less than this."""
_NEGLIGIBLE = 0.5
"""A constraint is dropped, and not shrunk, if the orders that have it hold less of the weight."""


class Tilt(NamedTuple):
    """The solved series, the means that it matches, and the score of each order that was tried."""

    series: Series
    means: Floats
    scores: tuple[float, ...]
    rows: Floats
    """The polynomials at the sample's points."""


def tilt(prior: Warp, sample: Spread, most: int, criterion: str, parameters: float) -> Tilt:
    """Score each order, and shrink each constraint by the weight of the orders that lack it."""
    size, most = sample.size, min(most, MAX_ORDER)
    v = prior.variable(sample.values) if most else np.zeros(len(sample.values))
    rows = chebyshev_rows(v, 2 * most)
    shares = sample.shares[None]
    if criterion == "cv":
        fold = np.random.default_rng(0).permutation(len(sample.values)) % FOLDS
        shares = shares * (fold == np.arange(FOLDS)[:, None])
    held = shares @ rows[: most + 1].T
    training = held.sum(axis=0) - held if criterion == "cv" else held
    base = float(sample.shares @ prior.logpdf(sample.values)) + math.log(2)
    price = {"aic": 2.0, "bic": max(2.0, math.log(size)), "cv": 0.0}[criterion]
    scores: list[float] = []
    solved: list[tuple[int, Floats]] = []
    folds = (_solutions(_targets(sums, size)) for sums in training)
    for order, found in enumerate(zip(*folds, strict=True)):
        if any(series is None for series in found):
            scores.append(math.inf)
        else:
            loss = sum(float(c @ sums[: order + 1]) for c, sums in zip(found, held, strict=True))
            # Hurvich and Tsai's correction for small samples.
            charged = order * size / max(size - order - parameters - 1, 1)
            scores.append(2 * size * (loss - base) + price * charged)
            solved.append((order, sum(found[1:], found[0]) / len(found)))
        if order - scores.index(min(scores)) >= _PATIENCE:
            break
    # A tail may be thinned further only by as much as the prior overstates it past the sample.
    beyond = np.array([1 - v[-1], 1 + v[0]]) / 2 * size
    series, means = _averaged(scores, solved, np.log(2 / _THINNEST * np.maximum(beyond, 1)))
    return Tilt(series, means, tuple(scores), rows)


def _averaged(
    scores: list[float], solved: list[tuple[int, Floats]], limits: Floats
) -> tuple[Series, Floats]:
    """The series that averages the orders' exponents by their weights, and its means."""
    table = np.zeros((len(scores), len(scores)))
    for order, coefficients in solved:
        table[order, : order + 1] = coefficients
    at_ends = table @ np.array([np.ones(len(table)), (-1.0) ** np.arange(len(table))]).T
    allowed = np.where((at_ends < limits).all(axis=1), scores, math.inf)
    weights = np.exp((allowed.min() - allowed) / 2)
    beyond = weights[::-1].cumsum()[::-1]
    for order in range(int((beyond > _NEGLIGIBLE * beyond[0]).sum()) - 1, 0, -1):
        series = Series.of(
            weights[: order + 1] @ table[: order + 1, : order + 1] / weights[: order + 1].sum()
        )
        polynomials, log_weights = _rule()
        masses = np.exp(log_weights - series.coefficients @ polynomials[: order + 1])
        means = polynomials[: order + 1] @ masses
        means /= means[0]
        if chebyshev.solve_sums(means, series.packed, chebyshev.tables(), True):
            return series, means
    return Series.of(np.array([math.log(2)])), np.ones(1)


@functools.cache
def _rule() -> tuple[Floats, Floats]:
    """The polynomials at the nodes of the solver's finest rule, and its log weights."""
    nodes, weights = gauss(chebyshev.SIZES[-1])
    return chebyshev_rows(2 * nodes - 1, MAX_ORDER), np.log(weights)


def _targets(sums: Floats, size: float) -> Floats:
    """The means that an order matches, from sums over shares of a sample of this size."""
    uniform = np.zeros(len(sums))
    uniform[::2] = 1 / (1 - np.arange(0, len(sums), 2) ** 2)
    total = sums + _PSEUDO_COUNT / size * uniform
    return total / total[0]


def _solutions(means: Floats) -> Iterator[Floats | None]:
    """The coefficients at each order from 0, or None. Each starts from the last ones found."""
    last = np.array([math.log(2)])
    yield last
    tables = chebyshev.tables()
    for order in range(1, len(means)):
        series = Series.empty(order)
        series.packed.fill(0.0)
        series.packed[: len(last)] = last
        if chebyshev.solve_sums(means[: order + 1], series.packed, tables, True):
            last = series.coefficients
            yield last
        else:
            yield None
