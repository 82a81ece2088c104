"""The density that has the moments of a tally of samples."""

import functools
from typing import Any

import numpy as np

from symme.arithmetic import Floats
from symme.densities.density import Density
from symme.densities.sampling import Line, SumSampling
from symme.errors import InputError
from symme.exact import tuned
from symme.exact.solving import solve_problem
from symme.problem.moments import Moments
from symme.problem.samples import require_within
from symme.problem.statement import Problem, state
from symme.problem.sums import COUNT, RANGE, require_density
from symme.problem.supports import Interval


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
    if plain and (series := tuned.from_tally(tally, *interval.floats(), statement)):
        return Density(series, sampling)
    return Density(solve_problem(statement()), sampling)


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
