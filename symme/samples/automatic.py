"""Choosing the prior and the order from the sample."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from symme._core.clenshaw import chebyshev_rows
from symme._core.numbers import Floats
from symme.distributions.bands import SumSampling
from symme.distributions.choice import Choice, Trial
from symme.distributions.maxent import Density
from symme.errors import ConvergenceError, InputError
from symme.problem.domains import Interval
from symme.problem.limits import MAX_ORDER
from symme.problem.samples import Samples
from symme.problem.tally import Tally
from symme.samples.fixed import state_sums
from symme.samples.ties import Spread, spread_out
from symme.samples.warp import Flat, Warp, WarpedSolution
from symme.solvers import chebyshev_kernel as chebyshev
from symme.solvers.chebyshev_solution import ChebyshevSolution
from symme.solvers.series import Series
from symme.solvers.solution import IntervalSolution

FOLDS = 5
WIDENINGS = (1.0, 1.5, 2.2)
"""A wider prior needs more constraints for the bulk, but lets them reach into the tails."""
PSEUDO_COUNT = 3.0
"""Samples' worth of the unwidened prior that join the data, so that no gap is left empty."""
MOST_SPREAD = 2.0
"""The most that a fit's standard deviation may be, as a multiple of the sample's."""
SPARE_ORDERS = 4
"""Orders past the chosen one that bands let vary, to allow for the fitted prior and the choice."""
_PATIENCE = 8
"""Solved orders tried past the best so far. Narrow peaks can defeat a run of low orders."""
_PADDING = 0.1
"""The weight of the prior that is added to blunt peaks too narrow for the Chebyshev route."""
_SAMPLES_PER_ORDER = 3
_SCALES = 2.0 ** np.arange(-4, 2)
"""The scales of the prior that are tried, in robust standard deviations."""
_NORMAL_INTERDECILE = 2.56
"""The distance from a normal's first decile to its last, in standard deviations."""
_FARTHEST = 1e100
"""In ranges of the sample, the distance at which a tail is clipped so that its square is finite."""
# Chebyshev nodes, with the weights that make them stand for the uniform distribution of v.
_PSEUDO_POINTS = -np.cos((np.arange(128) + 0.5) * math.pi / 128)
_PSEUDO_SHARES = np.sqrt(1 - _PSEUDO_POINTS**2) / np.sqrt(1 - _PSEUDO_POINTS**2).sum()


@dataclass(frozen=True, eq=False)
class Candidate:
    """A prior, with the number of its parameters that were fitted to the sample."""

    name: str
    fitted: int
    prior: Warp | Flat
    pseudo_points: Floats
    """Samples of the unwidened prior, as values of v."""
    widening: float = 1.0
    padding: float = 0.0
    """The weight of the pseudo-points against the sample's, besides PSEUDO_COUNT."""

    def sums(self, values: Floats, shares: Floats, order: int) -> Floats:
        """Σ share·T_j(v) for j = 0 … order, with a row for each row of shares."""
        variable = self.prior.variable(values).clip(-1, 1)
        return np.array([_sums(variable, row, order) for row in shares])

    def targets(self, sums: Floats, size: float) -> Floats:
        """The means that a fit matches, from sums over shares of a sample of this size."""
        pseudo = _sums(self.pseudo_points, _PSEUDO_SHARES, sums.shape[-1] - 1)
        total = sums + (PSEUDO_COUNT / size + self.padding) * pseudo
        return total / total[..., :1]


def fit_automatically(samples: Samples, support: Interval, criterion: str) -> Density:
    """Score each prior and order on an outline of the sample, and solve the best on all of it."""
    spread = spread_out(samples, support, FOLDS if criterion == "cv" else 1)
    size, outline = spread.size, spread.outline()
    least = FOLDS if criterion == "cv" else 2
    if size < least - 0.5:
        raise InputError(
            f"The sample counts as only {size:.3g} values, and this choice of a model needs"
            f" {least}. Use more samples, or more even weights."
        )
    tried = [
        (_score_orders(each, outline, criterion), each) for each in _candidates(outline, support)
    ]
    trial, best = min(tried, key=lambda pair: pair[0].score)
    if math.inf in trial.scores[trial.order :]:
        # A higher order failed. Peaks too narrow to solve may be solved on a higher floor.
        padded = replace(best, padding=_PADDING)
        tried.append((_score_orders(padded, outline, criterion), padded))
    shares = spread.shares.sum(axis=0, keepdims=True)
    while True:
        tried.sort(key=lambda pair: pair[0].score)
        trial, best = tried[0]
        if not trial.score < math.inf:
            raise ConvergenceError("No model could be fitted to this sample. Give an order.")
        free = trial.order + SPARE_ORDERS
        sums, squares = best.sums(spread.values, np.vstack([shares, spread.squares]), 2 * free)
        targets = best.targets(sums[: trial.order + 1], size)
        *_, series = _solutions(targets)
        if series is not None:
            break
        # The outline had a solution that the whole sample lacks.
        scores = (*trial.scores[: trial.order], math.inf, *trial.scores[trial.order + 1 :])
        tried[0] = replace(trial, scores=scores, order=int(np.argmin(scores))), best
    choice = Choice(criterion, tuple(trial for trial, _ in tried), size, spread.tied)
    sampling = functools.partial(SumSampling, best.prior, sums[: free + 1], squares)
    return Density(_solution(series, best.prior, targets, samples.mass, support), sampling, choice)


def _solution(
    series: Series, prior: Warp | Flat, targets: Floats, mass: float, support: Interval
) -> IntervalSolution:
    if isinstance(prior, Warp):
        return WarpedSolution(series, prior, targets, mass)
    ends = support.floats()
    statement = functools.partial(state_sums, targets * mass, ends, support)
    return ChebyshevSolution(series, *ends, statement)


def _candidates(sample: Spread, support: Interval) -> Iterator[Candidate]:
    if support.bounded:
        yield Candidate("uniform", 0, Flat(*support.floats()), _PSEUDO_POINTS)
    for name, fitted, warp in _warps(sample, support):
        points = warp.position(_PSEUDO_POINTS)
        for widening in WIDENINGS:
            wide = replace(warp, width=warp.width * widening)
            yield Candidate(name, fitted, wide, wide.variable(points), widening)


def _warps(sample: Spread, support: Interval) -> Iterator[tuple[str, int, Warp]]:
    """The likeliest warps with two, three and four free parameters, from a grid."""
    values, shares = sample.values, sample.shares.sum(axis=0)
    marks = sample.quantiles(np.array([0.5, 0.1, 0.9, 0.25, 0.75]))
    median, first_decile, last_decile = marks[:3]
    unit = (last_decile - first_decile) / _NORMAL_INTERDECILE or values[-1] - values[0]
    beyond = np.array([0, 0.25, 1, 3]) * unit
    skewed = [(c, s) for c in (values[0], values[-1]) for s in _SCALES[:3] * unit]
    skewed += [(c, unit / 4) for c in (*(values[0] - beyond[1:]), *(values[-1] + beyond[1:]))]
    grids = {
        "symmetric": [(median, 4 * unit)],
        "skewed": skewed,
        "free": [(c, s) for c in marks for s in _SCALES * unit],
    }
    for fitted, (name, grid) in enumerate(grids.items(), 2):
        centres, scales = np.array(grid).T
        # The greatest likelihood for each centre and scale is that of a normal in the asinh.
        warped = np.arcsinh((values - centres[:, None]) / scales[:, None])
        shifts = warped @ shares
        variances = (warped - shifts[:, None]) ** 2 @ shares
        losses = np.log(variances) / 2 + np.log(np.cosh(warped)) @ shares + np.log(scales / unit)
        # Rounded, so that rounding errors cannot break a tie differently in other units.
        best = losses.round(9).argmin()
        # The variance of a new point about an estimated mean is larger by (n + 1) / (n - 1).
        width = math.sqrt(2 * variances[best] * min((sample.size + 1) / (sample.size - 1), 2))
        centre, scale, shift = float(centres[best]), float(scales[best]), float(shifts[best])
        yield name, fitted, Warp(centre, scale, shift, width, support)


def _score_orders(candidate: Candidate, sample: Spread, criterion: str) -> Trial:
    """Score rising orders until they stop improving."""
    size, prior = sample.size, candidate.prior
    # The effective size of 30 equal weights may round to just under 30.
    most = min(MAX_ORDER, int(size / _SAMPLES_PER_ORDER + 0.01))
    held = candidate.sums(sample.values, sample.shares, most)
    training = held.sum(axis=0) - held if criterion == "cv" else held
    base = sample.shares.sum(axis=0) @ prior.logpdf(sample.values) + math.log(2)
    price = max(2.0, math.log(size)) if criterion == "bic" else 2.0
    too_wide = _tail_test(candidate, sample, most)
    scores: list[float] = []
    folds = map(_solutions, candidate.targets(training, size))
    for order, found in enumerate(zip(*folds, strict=True)):
        loss = sum(
            math.inf if series is None else series.coefficients @ sums[: order + 1]
            for series, sums in zip(found, held, strict=True)
        )
        if found[0] is not None and too_wide(found[0]):
            loss = math.inf
        # The folds share the prior, so they cannot charge for its parameters.
        charged: float = candidate.fitted + (0 if criterion == "cv" else order)
        if criterion == "aic":
            # Hurvich and Tsai's correction for small samples.
            charged *= size / max(size - charged - 1, 1)
        scores.append(float(2 * size * (loss - base) + price * charged))
        if np.isfinite(scores[np.argmin(scores) :]).sum() > _PATIENCE:
            break
    parts = () if isinstance(prior, Flat) else (prior.centre, prior.scale, prior.shift, prior.width)
    best = int(np.argmin(scores))
    return Trial(candidate.name, candidate.widening, best, tuple(scores), parts, candidate.padding)


def _tail_test(candidate: Candidate, sample: Spread, most: int) -> Callable[[Series], bool]:
    """A test for a fit whose standard deviation is far above the sample's.

    Likelihood hardly notices a faint tail, which may yet carry most of the mean or the variance.
    """
    if isinstance(prior := candidate.prior, Flat):
        return lambda series: False
    shares, span = sample.shares.sum(axis=0), sample.values[-1] - sample.values[0]
    mean = sample.values[0] + (sample.values - sample.values[0]) @ shares
    variance = ((sample.values - mean) / span) ** 2 @ shares
    x, log_weights = prior.rule()
    table = chebyshev_rows(prior.variable(x), most)
    squares = ((x - mean).clip(-_FARTHEST * span, _FARTHEST * span) / span) ** 2

    def too_wide(series: Series) -> bool:
        coefficients = series.coefficients
        logs = log_weights - coefficients @ table[: len(coefficients)]
        masses = np.exp(logs - logs.max())
        return masses @ squares > MOST_SPREAD**2 * variance * masses.sum()

    return too_wide


def _solutions(means: Floats) -> Iterator[Series | None]:
    """The series at each order from 0, or None if it fails. Each starts from the last one found."""
    last = np.array([math.log(2)])
    yield Series.of(last)
    tables = chebyshev.tables()
    for order in range(1, len(means)):
        series = Series.empty(order)
        series.packed.fill(0.0)
        coefficients = series.coefficients
        coefficients[: len(last)] = last
        if chebyshev.solve_sums(means[: order + 1], series.packed, tables, True):
            last = coefficients
            yield series
        else:
            yield None


def _sums(variable: Floats, shares: Floats, order: int) -> Floats:
    tally = Tally.empty(order, (-1.0, 1.0))
    tally.add(variable, np.ascontiguousarray(shares))
    return tally.sums
