"""`fit`: the density that has a sample's moments."""

from typing import Any

from symme.densities.density import Density, density_of
from symme.exact import tuned
from symme.exact.solving import solve_problem
from symme.problem.moments import Moments, read_order
from symme.problem.samples import read_samples
from symme.problem.statement import state
from symme.problem.supports import read_interval


def fit(samples: Any, order: int, support: Any = None, weights: Any = None) -> Any:
    """The density of greatest entropy with the sample's moments up to `order`.

    Parameters
    ----------
    samples
        One column of finite numbers.
    order
        The number of moments to match.
    support
        The interval (lower, upper), which must hold the samples. The real line by default.
    weights
        A weight for each sample.
    """
    order, interval = read_order(order), read_interval(support)
    data = read_samples(samples, weights)
    data.require_within(interval)
    data.require_spread()
    lower, upper = interval.floats()
    if interval.bounded:
        series = tuned.from_sums(data.chebyshev_sums(order, lower, upper), lower, upper)
        if series:
            return Density(series)
    return density_of(solve_problem(state(Moments.from_samples(data, order), interval)))
