"""`fit`: the density that has a sample's moments."""

import functools
from typing import Any

from symme.arithmetic import Floats
from symme.densities.density import Density
from symme.exact import tuned
from symme.exact.solving import solve_problem
from symme.problem.moments import Moments, read_order
from symme.problem.samples import require_within
from symme.problem.statement import Problem, state
from symme.problem.sums import RANGE, require_density, tally_of
from symme.problem.supports import Interval, read_interval


def fit(samples: Any, order: int, support: Any = None, weights: Any = None) -> Density:
    """The density of greatest entropy with the sample's moments up to `order`.

    Parameters
    ----------
    samples
        One column of finite numbers: a list, an array, a memory map, or a column of pandas, polars
        or Dask.
    order
        The number of moments to match.
    support
        The interval (lower, upper), which must hold the samples. The real line by default.
    weights
        A weight for each sample.
    """
    order, interval = read_order(order), read_interval(support)
    return fit_tally(tally_of(samples, order, weights), interval)


def fit_tally(tally: Floats, interval: Interval, doubt: Floats | None = None) -> Density:
    """`doubt` holds the error of each sum, if it is more than rounding."""
    require_density(tally)
    require_within(*tally[RANGE], interval)
    statement = functools.partial(state_tally, tally, interval, doubt)
    plain = interval.bounded and doubt is None
    if plain and (series := tuned.from_tally(tally, *interval.floats(), statement)):
        return Density(series)
    return Density(solve_problem(statement()))


def state_tally(tally: Floats, support: Any, doubt: Floats | None = None) -> Problem:
    return state(Moments.from_tally(tally, doubt), support)
