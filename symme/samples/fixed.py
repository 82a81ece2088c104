"""Fits of a given order: the density that has a sample's first moments."""

import functools
from typing import cast

import numpy as np

from symme._core.numbers import Floats
from symme.distributions.bands import Line, SumSampling
from symme.distributions.maxent import Density
from symme.errors import InputError, Wording
from symme.problem.domains import Interval
from symme.problem.moments import moments_of_sums
from symme.problem.problem import Problem
from symme.problem.samples import Data, chunks, is_dask, read_column, read_weights, require_within
from symme.problem.statement import state
from symme.problem.tally import Tally, tally_of
from symme.solvers.chebyshev import from_sums
from symme.solvers.route import solve_as
from symme.solvers.solution import IntervalSolution


def fit_order(samples: Data, order: int, support: Interval, weights: Data | None) -> Density:
    """Fit one column. Its sums up to twice the order are all that standard errors need of it."""
    if weights is None:
        return fit_tally(tally_of(samples, 2 * order), order, support)
    if is_dask(samples):
        tally = tally_of(samples, order, weights)
        tally.require_density()
        squares = tally_of(samples, 2 * order, (cast(Floats, weights) / tally.sums[0]) ** 2)
    else:
        values = read_column(samples)
        weights = read_weights(weights, len(values), allow_all_zero=True)
        tally = tally_of(values, order, weights)
        tally.require_density()
        squares = Tally.empty(2 * order)
        for _, chunk, chunk_weights in chunks(values, weights):
            assert chunk_weights is not None
            squares.add(chunk, np.square(chunk_weights / tally.weight))
    return fit_tally(tally, order, support, squares=squares.sums_on(*tally.range))


def fit_tally(
    tally: Tally,
    order: int,
    support: Interval,
    errors: Floats | None = None,
    squares: Floats | None = None,
) -> Density:
    """The density that matches the tally's sums up to this order. It keeps the tally.

    `errors` holds the error of each matched sum, if it is more than rounding. `squares` holds the
    sums with weights (w / Σw)², if the samples had weights.
    """
    tally.require_density()
    span = tally.range
    require_within(*span, support)
    sampling = functools.partial(_sampling, tally, order, squares)
    statement = functools.partial(state_sums, tally.sums[: order + 1], span, support, errors)
    if support.bounded and errors is None:
        ends = support.floats()
        if solution := from_sums(tally.sums_on(*ends, order), *ends, statement):
            return Density(solution, sampling)
    return Density(solve_as(IntervalSolution, statement()), sampling)


def state_sums(
    sums: Floats, span: tuple[float, float], support: Interval, errors: Floats | None = None
) -> Problem:
    """The problem of matching sums of Chebyshev polynomials on the range `span`."""
    return state(moments_of_sums(sums, *span, errors), support)


def _sampling(tally: Tally, order: int, squares: Floats | None) -> SumSampling:
    if squares is None:
        if tally.weighted:
            raise InputError(
                "These samples had weights, and a sketch does not keep the sums of their squares,"
                " which standard errors need. Pass the samples and weights to ",
                Wording("symme.fit.", "symme fit."),
            )
        squares = tally.sums / tally.sums[0] ** 2
    return SumSampling(Line(*tally.range), tally.sums[: order + 1], squares)
