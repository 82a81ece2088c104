"""`fit`: from samples to a density."""

from typing import Any

import numpy as np

from symme.distributions.maxent import Density
from symme.errors import InputError
from symme.problem.domains import Interval, read_interval
from symme.problem.moments import read_order
from symme.problem.samples import (
    CHUNK,
    read_array,
    read_column,
    read_samples,
    read_weights,
    require_spread,
    take_chunk,
)
from symme.problem.tally import RANGE, absorb, empty_tally, require_density, tally_of, widen
from symme.samples.fixed import fit_tally

CRITERIA = ("bic", "aic", "cv")


def fit(
    samples: Any,
    order: int | None = None,
    support: Any = None,
    weights: Any = None,
    *,
    criterion: str = "aic",
    constraints: Any = None,
) -> Any:
    """The density of greatest entropy that has a sample's moments, or means of other functions.

    Parameters
    ----------
    samples
        Finite numbers: a list, an array, a memory map, or a column of pandas, polars or Dask. Two
        to four columns give a joint density.
    order
        The number of power moments to match. With neither this nor `constraints`, the sample
        chooses a prior and constraints, and `choice` reports them.
    support
        The interval (lower, upper), which must hold the samples. The real line by default.
    weights
        A weight for each sample. Only their ratios matter.
    criterion
        How an automatic fit chooses: "aic" predicts new samples best, "bic" keeps fewer
        constraints, and "cv" is five-fold cross-validation.
    constraints
        In place of `order`, formulas such as ["x", "log(x)"], whose sample means are matched.

    Returns
    -------
    A density with the methods of a frozen SciPy distribution, `standard_errors` and `band`.
    """
    if not (isinstance(criterion, str) and criterion in CRITERIA):
        raise InputError(f"The criterion is one of {', '.join(CRITERIA)}; not {criterion!r:.60}.")
    if order is not None and constraints is not None:
        raise InputError("Give either an order or constraints, not both.")
    if not (lazy := hasattr(samples, "to_delayed")):
        table, samples = samples, read_array(samples, "The samples")
        if samples.ndim == 2 and samples.shape[1] > 1:
            named = table if hasattr(table, "columns") else samples
            return _fit_columns(named, order, support, weights, constraints)
    interval = read_interval(support)
    if order is not None:
        return _fit_order(samples, read_order(order), interval, weights)
    if lazy:
        raise InputError(
            "Only a fit of a given order can be summed block by block. Give an order, or bring the"
            " Dask column, or a random part of it, into memory with .compute()."
        )
    column = read_samples(samples, weights)
    require_spread(column.lowest, column.highest)
    column.require_within(interval)
    # Imported late, since one needs SymPy and the other SciPy, and a plain fit needs neither.
    if constraints is not None:
        from symme.samples.formulas import fit_formulas

        return fit_formulas(column, constraints, interval)
    from symme.samples.automatic import fit_automatically

    return fit_automatically(column, interval, criterion)


def _fit_columns(samples: Any, order: Any, support: Any, weights: Any, constraints: Any) -> Any:
    if constraints is not None:
        raise InputError(f"With constraints, the samples must be one column, not {samples.shape}.")
    from symme.samples.joint import fit_joint

    return fit_joint(samples, order, support, weights)


def _fit_order(samples: Any, order: int, interval: Interval, weights: Any) -> Density:
    """The sums up to twice the order are all that standard errors need of the sample."""
    if weights is None:
        return fit_tally(tally_of(samples, 2 * order), interval, order=order)
    if not (lazy := hasattr(samples, "to_delayed")):
        samples = read_column(samples)
        weights = read_weights(weights, len(samples), some=False)
    tally = tally_of(samples, order, weights)
    require_density(tally)
    if lazy:
        squares = tally_of(samples, 2 * order, (weights / tally[0, 0]) ** 2)
    else:
        squares = empty_tally(2 * order)
        for start in range(0, len(samples), CHUNK):
            shares = np.square(take_chunk(weights, start) / tally[0, 0])
            absorb(squares, take_chunk(samples, start), shares)
    widen(squares, *tally[RANGE])
    return fit_tally(tally, interval, squares=squares[:-2, 0])
