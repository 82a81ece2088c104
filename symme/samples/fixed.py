"""The density that has the moments of a tally of samples."""

import functools
from typing import Any

import numpy as np

from symme._core.numbers import Floats
from symme.distributions.bands import Line, SumSampling
from symme.distributions.maxent import Density
from symme.errors import InputError
from symme.problem.domains import Interval
from symme.problem.moments import Moments
from symme.problem.problem import Problem
from symme.problem.samples import require_within
from symme.problem.statement import state
from symme.problem.tally import COUNT, RANGE, require_density, widen
from symme.solvers.chebyshev import from_sums
from symme.solvers.route import solve_as
from symme.solvers.solution import IntervalSolution


def fit_tally(
    tally: Floats,
    interval: Interval,
    doubt: Floats | None = None,
    order: int | None = None,
    squares: Floats | None = None,
) -> Density:
    """The density that matches the tally's sums, or the first `order` of them.

    `doubt` holds the error of each matched sum, if it is more than rounding. `squares` holds the
    sums with weights (w / Σw)², if the samples had weights.
    """
    require_density(tally)
    require_within(tally[RANGE, 0], tally[RANGE, 1], interval)
    whole = tally.copy()
    tally = whole if order is None else np.concatenate((whole[: order + 1], whole[RANGE:]))
    sampling = functools.partial(_sampling, whole, len(tally) - 3, squares)
    statement = functools.partial(state_tally, tally, interval, doubt)
    plain = interval.bounded and doubt is None
    if plain:
        widened = tally.copy()
        widen(widened, *interval.floats())
        if series := from_sums(widened[:-2, 0].copy(), *interval.floats(), statement):
            return Density(series, sampling)
    return Density(solve_as(IntervalSolution, statement()), sampling)


def _sampling(tally: Floats, order: int, squares: Floats | None) -> SumSampling:
    sums = tally[:-2, 0]
    if squares is None:
        if tally[COUNT, 1]:
            raise InputError(
                "These samples had weights, and a sketch does not keep the sums of their squares,"
                " which standard errors need. Pass the samples and weights to symme.fit."
            )
        squares = sums / sums[0] ** 2
    return SumSampling(Line(*tally[RANGE].tolist()), sums[: order + 1], squares)


def state_tally(tally: Floats, support: Any, doubt: Floats | None = None) -> Problem:
    return state(Moments.from_tally(tally, doubt), support)
