"""Fits of a given order: the density that has a sample's first moments."""

import functools
from dataclasses import dataclass, replace
from typing import Self

from symme._core.numbers import Floats
from symme.distributions.bands import LazySampling, Line, SumSampling
from symme.distributions.maxent import Density
from symme.errors import InputError, Wording
from symme.problem.blocks import summarise
from symme.problem.domains import Interval
from symme.problem.moments import moments_of_sums
from symme.problem.problem import Problem
from symme.problem.samples import (
    Data,
    Reals,
    Weighting,
    chunks,
    refuse_ambiguous_weights,
    require_within,
)
from symme.problem.statement import state
from symme.problem.tally import Tally, tally_of, tally_rows
from symme.solvers.chebyshev import from_sums
from symme.solvers.route import solve_as
from symme.solvers.solution import IntervalSolution


@dataclass
class _WeightedSums:
    """A weighted sample's sums, and those with squared weights that its standard errors need."""

    tally: Tally
    squares: Tally
    """With the weights (w / Σw)², up to twice the order."""
    could_be_counts: bool

    @classmethod
    def of(cls, order: int, values: Reals, weighting: Weighting) -> Self:
        tally, squares = tally_rows(order, values, weighting), Tally.empty(2 * order)
        if tally.weight:
            for start, chunk, _ in chunks(values, None):
                squares.add(chunk, weighting.squares(slice(start, start + len(chunk))))
        return cls(tally, squares, weighting.could_be_counts(values))

    def copy(self) -> Self:
        return replace(self, tally=self.tally.copy(), squares=self.squares.copy())

    def merge(self, other: Self) -> None:
        if total := self.tally.weight + other.tally.weight:
            added = other.squares.copy()
            added.pairs[:] *= (other.tally.weight / total) ** 2
            self.squares.pairs[:] *= (self.tally.weight / total) ** 2
            self.squares.merge(added)
        self.tally.merge(other.tally)
        self.could_be_counts |= other.could_be_counts


def fit_order(
    samples: Data, order: int, support: Interval, weights: Data | None, counts: Data | None
) -> Density:
    """Fit one column. Its sums up to twice the order are all that standard errors need of it."""
    if weights is None:
        return fit_tally(tally_of(samples, 2 * order, counts=counts), order, support)
    found = summarise(functools.partial(_WeightedSums.of, order), samples, weights, counts)
    found.tally.require_density()
    squares = found.squares.sums_on(*found.tally.range)
    sampling = functools.partial(_sampling, found.tally, order, squares)
    known = refuse_ambiguous_weights if found.could_be_counts else sampling
    return fit_tally(found.tally, order, support, sampling=known)


def fit_tally(
    tally: Tally,
    order: int,
    support: Interval,
    errors: Floats | None = None,
    sampling: LazySampling | None = None,
) -> Density:
    """The density that matches the tally's sums up to this order. It keeps the tally.

    `errors` holds the error of each matched sum, if it is more than rounding. `sampling` gives the
    scatter of samples that had weights.
    """
    tally.require_density()
    span = tally.range
    require_within(*span, support)
    sampling = sampling or functools.partial(_sampling, tally, order, None)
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
