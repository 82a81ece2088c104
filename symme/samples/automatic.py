"""The fit that chooses its own model, and goes on searching until it agrees with its sample."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from symme._core.numbers import Floats
from symme._core.progress import advance, with_progress
from symme.distributions.atoms import DensityWithAtoms
from symme.distributions.bands import LazySampling, SumSampling
from symme.distributions.choice import Choice, Family, Trial
from symme.distributions.histogram import Histogram
from symme.distributions.maxent import Density
from symme.errors import ConvergenceError, InputError, Option
from symme.problem.domains import REAL_LINE, Interval
from symme.problem.samples import Samples
from symme.samples.candidates import Ends, Search
from symme.samples.parts import Part
from symme.samples.prior import average, body_ends, guarded, steps
from symme.samples.ties import Frequencies, Spread
from symme.samples.tilt import FOLDS, tilt
from symme.samples.warp import WarpedSolution

_SAMPLES_PER_ORDER, _VALUES_PER_ORDER = 3, 2
_PRICE = 0.8
"""What a parameter of a prior costs, as a share of BIC's log n."""
_SMALL_GAIN, _SEARCH_PRICE = 0.02, 2.0
"""A mixture that gains under this score a sample must also beat one component with constraints,
each of which then costs this much more."""
_LEAST_SMOOTH = 3
"""Fewer distinct values than this beside the atoms show no shape."""
_LEAST_LATTICE, _MOST_LATTICE = 6, 4096
"""Whole numbers get smoothed probabilities if they have this many values, in so short a range."""
_UNSEEN = 0.5
"""Samples' worth of probability that is kept for values other than the atoms."""
_OFF_LATTICE = 0.01
"""The same, where every whole number within reach is an atom."""


@with_progress("fitting")
def fit_automatically(
    samples: Samples, support: Interval, criterion: str, discrete: bool | None = None
) -> Density | DensityWithAtoms:
    """The first of the models, from the plainest on, whose cdf is within Kolmogorov's limit."""
    sample = Frequencies.of(samples)
    least = FOLDS if criterion == "cv" else 2
    if sample.size < least - 0.5:
        raise InputError(
            f"The sample counts as only {sample.size:.3g} values, and this choice of a model needs"
            f" {least}. Use more samples, or more even weights."
        )
    models = _Models(sample, support, body_ends(sample, support), criterion, samples.mass)
    nearest = math.inf
    for fit, seen in models.in_order(discrete):
        advance()
        try:
            misfit = sample.misfit(fit.cdf(sample.between))
        except ConvergenceError:  # it is too rough for floats to integrate
            continue
        if misfit < 1:
            if isinstance(fit, Density):
                return _with_bands(fit, seen)
            histogram = Histogram.of(fit, seen.values, seen.shares, seen.squares)
            return DensityWithAtoms(fit.smooth, fit._points, fit._masses, histogram, fit.choice)
        nearest = min(nearest, misfit)
    advice = ("Leave out ", Option("discrete")) if discrete is False else ("Rescale the sample",)
    raise ConvergenceError(
        f"No model agrees with this sample: the nearest cdf misses it by {nearest:.3g} times"
        " Kolmogorov's 99% limit. ",
        *advice,
        ", or give an order.",
    )


_Fit = tuple[Density | DensityWithAtoms, Spread | Frequencies]
"""A fit, and the sample as that fit sees it, with any rounding undone."""


@dataclass(frozen=True, eq=False)
class _Models:
    sample: Frequencies
    support: Interval
    ends: Ends
    """The ends of the support, or zero in place of one."""
    criterion: str
    mass: float

    def in_order(self, discrete: bool | None) -> Iterator[_Fit]:
        sample, ties = self.sample, (self.sample.counts > 1).astype(np.float64)
        fractions = 0 * ties if discrete is False else sample.atom_fractions()
        if discrete or (discrete is None and (sample.are_counts() or sample.are_listed())):
            on_lattice = sample.are_whole() and np.ptp(sample.values) < _MOST_LATTICE
            shaped = (fractions == 0).sum() >= _LEAST_LATTICE and not sample.are_listed()
            if on_lattice and shaped:
                yield from self._counts(fractions)
            if discrete or on_lattice or sample.are_listed():
                yield self._only_atoms(np.ones(len(ties), bool))
        if discrete is None and ties.any():
            yield from self._with_atoms(fractions, last_resort=False)
            # No smooth density explains these ties after all.
            fractions = ties
        yield from self._with_atoms(fractions, last_resort=True)

    def _with_atoms(self, fractions: Floats, last_resort: bool) -> Iterator[_Fit]:
        """Fits in which this fraction of each value's samples is a point mass."""
        sample, is_atom = self.sample, fractions > 0
        if not is_atom.any():
            yield from self._smooth(sample, self.support, self.ends, self.ends, last_resort)
            return
        if (fractions < 1).sum() < _LEAST_SMOOTH:
            yield self._only_atoms(sample.counts > 1)
            return
        points, masses = sample.values[is_atom], (sample.shares * fractions)[is_atom]
        rest, share = sample.part(1 - fractions), 1 - masses.sum()
        # An atom at an end, as of a top code or a detection limit, is where the others stop.
        cut = np.where(fractions[[0, -1]] == 1, sample.values[[0, -1]], self.ends).tolist()
        for smooth, spread in self._smooth(rest, self.support, self.ends, tuple(cut), last_resort):
            values = np.append(points, spread.values)
            shares = np.append(masses, share * spread.shares)
            squares = np.append((sample.squares * fractions)[is_atom], share**2 * spread.squares)
            order = values.argsort()
            seen = Spread(values[order], shares[order], squares[order], np.zeros(len(order)))
            fit = DensityWithAtoms(_with_bands(smooth, spread), points, masses, None, smooth.choice)
            yield fit, seen

    def _only_atoms(self, chosen: np.ndarray) -> _Fit:
        """The sample's own frequencies at the chosen values."""
        sample = self.sample
        masses = sample.shares[chosen] * (1 - _UNSEEN / (sample.size + 1))
        return DensityWithAtoms(self._reserve(), sample.values[chosen], masses), sample

    def _counts(self, fractions: Floats) -> Iterator[_Fit]:
        """Whole numbers, with the probabilities of a smooth fit that is rounded to them."""
        sample, spikes = self.sample, self.sample.shares * fractions
        first, last = np.ceil(self.ends[0]), np.floor(self.ends[1])
        rest = sample.part(1 - fractions)
        # The cell of an atom at an end is not part of the smooth fit.
        ends = first - 0.5 + (first == sample.values[0] and fractions[0] == 1), last + 0.5
        for smooth, _ in self._smooth(rest, REAL_LINE, ends, ends, last_resort=False):
            lower, upper = smooth.interval(1 - _OFF_LATTICE / sample.size)
            lower = max(
                min(np.rint(lower), sample.values[0]), first, sample.values[0] - _MOST_LATTICE
            )
            upper = min(
                max(np.rint(upper), sample.values[-1]), last, sample.values[-1] + _MOST_LATTICE
            )
            points = np.arange(lower, upper + 1)
            masses = np.diff(smooth.cdf(np.append(points - 0.5, upper + 0.5))) * (1 - spikes.sum())
            masses[points.searchsorted(sample.values)] += spikes
            masses *= (1 - _OFF_LATTICE / sample.size) / masses.sum()
            kept = masses > 0
            fit = DensityWithAtoms(self._reserve(), points[kept], masses[kept], None, smooth.choice)
            yield fit, sample

    def _reserve(self) -> Density:
        """A broad density for the values that a discrete fit has not seen."""
        values = self.sample.values
        even = np.full(len(values), 1 / len(values))
        spread = Spread(values, even, even**2, np.zeros(len(values)))
        density = self._tilted([], (), spread, spread, self.support, self.ends, 0, 0.0)
        return _with_bands(Density(density.solution, density._sampling), spread)

    def _smooth(
        self, sample: Frequencies, support: Interval, ends: Ends, cut: Ends, last_resort: bool
    ) -> Iterator[tuple[Density, Spread]]:
        """A frugal search, a patient one, and perhaps a histogram. Only tails go past `cut`."""
        spread = sample.spread(*cut)
        outline, size = spread.outline(), spread.size
        # The effective size of 30 equal weights may round to just under 30.
        most = min(int(size / _SAMPLES_PER_ORDER + 0.01), len(sample.values) // _VALUES_PER_ORDER)
        most = 0 if self.criterion == "cv" and len(outline.values) < FOLDS else most
        price = max(2.0, math.log(size) * (1 if self.criterion == "bic" else _PRICE))
        tilted = functools.partial(
            self._tilted,
            sample=spread,
            outline=outline,
            support=support,
            ends=ends,
            tied=sample.tied,
        )
        for search in ((price, 2), (2.0, 4)):
            if found := Search(spread, outline, cut, *search).candidates():
                fits = [tilted(*average(found), most=most)]
                # Constraints on one component can do the work of several, with fewer parameters.
                plain = next((each for each in found if each.is_plain), found[0])
                if 0 < plain.score - found[0].score < _SMALL_GAIN * size:
                    fits += [tilted(*average([each]), most=most) for each in plain.widened()]
                yield min(fits, key=self._total_score), spread
        if last_resort:
            bins = steps(sample, cut)
            yield tilted(bins, (Family("histogram", len(bins), math.nan, 1.0),), most=0), spread

    def _total_score(self, fit: Density) -> float:
        """The score of the fit's order, with the price of its prior's best family."""
        choice = cast(Choice, fit.choice)
        trial, families = choice.trials[0], cast(tuple[Family, ...], choice.families)
        prior_price = families[0].parameters * max(2.0, _PRICE * math.log(choice.size))
        return trial.score + prior_price + _SEARCH_PRICE * trial.order

    def _tilted(
        self,
        body: list[tuple[float, Part]],
        families: tuple[Family, ...],
        sample: Spread,
        outline: Spread,
        support: Interval,
        ends: Ends,
        most: int,
        tied: float,
    ) -> Density:
        prior = guarded(body, sample, ends, support)
        most = most if all(part.elementary for _, part in body) else 0
        name, parameters = (families[0].name, families[0].parameters) if families else ("", 0)
        series, means, scores, rows = tilt(prior, outline, most, self.criterion, parameters)
        trial = Trial(name, 1.0, series.order, scores, ())
        choice = Choice(self.criterion, (trial,), sample.size, tied, families)
        sums = rows[: series.order + 1] @ outline.shares
        squares = rows[: 2 * series.order + 1] @ outline.squares
        sampling = functools.partial(SumSampling, prior, sums, squares)
        return Density(WarpedSolution(series, prior, means, self.mass), sampling, choice)


def _with_bands(fit: Density, seen: Spread | Frequencies) -> Density:
    """The fit, with the counts of its sample from which its bands come."""
    sampling = cast(SumSampling, cast(LazySampling, fit._sampling)())
    histogram = Histogram.of(fit, seen.values, seen.shares, seen.squares)
    return Density(
        fit.solution, functools.partial(replace, sampling, histogram=histogram), fit.choice
    )
