"""`Tracker`: the exact density of recent samples, within bounds that may move at every step."""

import contextlib
import functools
import math
from typing import Any, Self

import numpy as np
from gmpy2 import mpq

from symme._core.jit import compiled
from symme._core.numbers import Floats
from symme.batch.rows import distribute_rows
from symme.distributions.base import BELOW
from symme.distributions.maxent import Density, MaximumEntropy
from symme.errors import ConvergenceError, InfeasibleError, InputError, PrecisionError
from symme.problem.arguments import read_count, read_number
from symme.problem.domains import read_interval
from symme.problem.moments import Value, moments_of_sums, read_order
from symme.problem.problem import Problem
from symme.problem.statement import IntervalLike, state
from symme.problem.tally import Tally, absorb_step, tally_of
from symme.quadrature.cdf import BULK_DEPTH, BULK_MIN_TAIL
from symme.quadrature.refinement import SAMPLES
from symme.results import Drawings, Result
from symme.solvers import chebyshev_kernel as chebyshev
from symme.solvers.chebyshev_solution import ChebyshevSolution
from symme.solvers.route import solve_as
from symme.solvers.series import Series
from symme.solvers.solution import IntervalSolution
from symme.storage.fields import (
    FINITE,
    POSITIVE,
    Field,
    checked,
    floats,
    listed,
    need,
    need_shape,
    optional,
    record,
    whole,
)
from symme.storage.stored import stored

SAMPLES_PER_MOMENT = 5
"""A moment is matched only once there are this many samples for it, since fewer give spikes."""
LONGEST_WINDOW = 10**8

_POSITIONS = 0.0, 1.0
"""The range of a sample's position within its bounds."""
_WEIGHT_SLACK = 1e-9
"""Added before the order is truncated, since a sum of weights may round to just under its value."""
_VARIANCE_ROUNDING = 1e-14
"""A smaller variance of the positions is lost in the rounding of their sums."""
_NARROWEST_PEAK = 1e-6
"""The least standard deviation that equal samples are given, as a share of the bounds."""
_MOST_VARIANCE = 0.99
"""As a share of the variance of samples that all lie on the bounds, which no density has."""
_MOST_QUICK_CONFIDENCE = 0.9999
"""Past this, the tails are too thin for the table that `_equal_tails` makes."""
_EXTREME_WIDTH = 1e100
"""Bounds whose width is within this factor of 1 need no check for overflow."""


class Tracker(Result, kind="tracker"):
    """Follows a stream with a sliding window, or with exponential forgetting.

    Each sample is kept as its position within the bounds of its own step, and the density of these
    positions is laid on the present bounds. So when a set-membership filter moves the bounds with
    the target, old samples move with them. With fixed bounds this is `fit` on the recent samples.

    Parameters
    ----------
    order : int
        The number of moments. Fewer are used while there are under five samples for each, or too
        few distinct ones, down to the mean and a cautious variance; `order_in_use` says how many.
    bounds : (lower, upper)
        The first interval, which must be finite.
    window : int, optional
        How many samples to keep.
    forgetting : float, optional
        In place of `window`, the factor by which older weights fall at each step, such as 0.99.

    Examples
    --------
    >>> import symme
    >>> tracker = symme.Tracker(order=2, bounds=(0, 1), window=50)
    >>> for sample in [0.2, 0.3, 0.4, 0.5, 0.6] * 4:
    ...     _ = tracker.update(sample)
    >>> print(tracker.order_in_use, f"{tracker.density.mean():.3f}")
    2 0.400
    """

    def __init__(
        self,
        order: int,
        bounds: IntervalLike,
        *,
        window: int | None = None,
        forgetting: float | None = None,
    ) -> None:
        if (window is None) == (forgetting is None):
            raise InputError("Give either window= (a number of samples) or forgetting= (as 0.99).")
        self._factor = 1.0
        if forgetting is not None:
            self._factor = float(read_number(forgetting, "forgetting")[0])
        if not 0 < self._factor <= 1:
            raise InputError(f"forgetting must be above 0 and at most 1, not {forgetting}.")
        size = 0 if window is None else read_count(window, "The window", 1, LONGEST_WINDOW)
        # The positions in the window, as a ring; empty with forgetting.
        self._recent, self._steps = np.zeros(size), 0
        self._tally = Tally.empty(read_order(order), _POSITIONS)
        self._bounds = _read_bounds(bounds)
        # The last density's series, if it had one. The next solve starts from it.
        self._start: Series | None = None
        self._density: Density | None = None

    @property
    def order(self) -> int:
        """The most moments that are matched."""
        return self._tally.order

    @property
    def order_in_use(self) -> int:
        """How many moments the present density matches. Before any sample, it is uniform."""
        solution = self.density.solution
        if isinstance(solution, ChebyshevSolution):
            return solution.series.order
        return solution.problem.size

    @property
    def bounds(self) -> tuple[float, float]:
        """The present interval (lower, upper)."""
        return self._bounds

    def update(self, sample: Value | None = None, bounds: IntervalLike | None = None) -> Self:
        """Take one step: move the bounds, then add the sample, which must lie within them.

        If the step is refused, the tracker is unchanged.

        Parameters
        ----------
        sample : float, optional
            Without one, only the bounds move.
        bounds : (lower, upper), optional
            Without them, the bounds stay.

        Returns
        -------
        Tracker
            This tracker.

        Examples
        --------
        >>> import symme
        >>> symme.Tracker(2, (0, 1), forgetting=0.99).update(0.5).update(1.7, bounds=(1, 2))
        <Tracker of order 2 on [1, 2] after 2 samples>
        """
        lower, upper = self._bounds if bounds is None else _read_bounds(bounds)
        if sample is not None:
            if not isinstance(sample, float) or math.isnan(sample):
                sample = float(read_number(sample, "The sample")[0])
            if not lower <= sample <= upper:
                raise InputError(
                    f"The sample {sample:.15g} is outside the bounds [{lower:.15g}, {upper:.15g}]."
                    " Widen them, or leave that sample out."
                )
            position = (sample - lower) / (upper - lower)
            absorb_step(self._tally.packed, self._recent, self._steps, position, self._factor)
            self._steps += 1
        self._bounds, self._density = (lower, upper), None
        return self

    @property
    def density(self) -> Density:
        """The maximum-entropy density now. It is solved on first use, from the last one."""
        if self._density is None:
            self._density = self._solve()
        return self._density

    def interval(self, confidence: float = 0.95, shortest: bool = False) -> tuple[float, float]:
        """An interval that holds this much of the present density.

        Parameters
        ----------
        confidence : float
            The probability within it.
        shortest : bool
            Whether to give the shortest such interval, in place of the one with equal tails.

        Returns
        -------
        lower, upper : float

        Examples
        --------
        >>> import symme
        >>> lower, upper = symme.Tracker(2, (0, 10), window=50).interval(0.9)
        >>> print(f"{lower:.2f} {upper:.2f}")
        0.50 9.50
        """
        density = self.density
        if shortest:
            return density.shortest_interval(confidence)
        plain = type(confidence) is float and 0 <= confidence <= _MOST_QUICK_CONFIDENCE
        if plain and self._start is not None:
            lower, upper = self._bounds
            shares, weights = SAMPLES
            start, stop = _equal_tails(
                self._start.packed, lower, upper, confidence, shares, weights
            )
            if start <= stop:
                return start, stop
        return density.interval(confidence)

    def __getstate__(self) -> dict[str, Any]:
        start = None if self._start is None else self._start.packed
        return {**vars(self), "_tally": self._tally.packed, "_start": start}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An array that was pickled out of band, as Dask does, may come back read-only or shared.
        start, density = state["_start"], state["_density"]
        vars(self).update(
            state,
            _tally=Tally(state["_tally"].copy()),
            _recent=state["_recent"].copy(),
            _start=None if start is None else Series(start.copy()),
            # See `old_pickles` for what else it may be.
            _density=density if isinstance(density, Density) else None,
        )

    def __repr__(self) -> str:
        return "<Tracker of order {} on [{:g}, {:g}] after {:,} samples>".format(
            self.order, *self._bounds, self._steps
        )

    def _solve(self) -> Density:
        sums = self._tally.sums
        order = min(len(sums) - 1, int(sums.item(0) / SAMPLES_PER_MOMENT + _WEIGHT_SLACK))
        sums = sums[: order + 1].copy()
        enough = order >= 2 or 0 < order == self.order
        self._start = series = _solve_series(sums, self._start) if enough else None
        if series is None:
            return Density(self._solve_highest_order(sums))
        lower, upper = self._bounds
        statement = functools.partial(_state, sums, _POSITIONS, self._bounds)
        return Density(ChebyshevSolution(series, lower, upper, statement))

    def _solve_highest_order(self, sums: Floats) -> IntervalSolution:
        """By any route, the solution for as many of these sums as have one."""
        if not (self._steps and self.order):
            return solve_as(IntervalSolution, state([1], self._bounds))
        order, span, least = len(sums) - 1, _POSITIONS, min(self.order, 2)
        if order and len(self._recent):
            # Samples crowded in a small part of the bounds keep more digits on their own range.
            tally = tally_of(self._recent[: self._steps], order)
            sums, span = tally.sums, tally.range
        mean, variance = self._spread()
        for kept in range(order if variance or order == 1 else 0, least - 1, -1):
            with contextlib.suppress(InfeasibleError, PrecisionError, ConvergenceError):
                return solve_as(IntervalSolution, _state(sums[: kept + 1], span, self._bounds))
        moments = _cautious_moments(mean, variance, self._tally.weight, self._bounds)
        return solve_as(IntervalSolution, state(moments[: least + 1], self._bounds))

    def _spread(self) -> tuple[float, float]:
        """The mean and variance of the positions. A variance that is all rounding is 0."""
        if len(self._recent):
            positions = self._recent[: self._steps]
            return float(positions.mean()), float((positions - positions[0]).var())
        means = self._tally.sums / self._tally.weight
        # The positions are (1 + u) / 2, and T_2(u) = 2u² - 1.
        variance = ((1 + means[2]) / 2 - means[1] ** 2) / 4 if self.order > 1 else 0.0
        return float(1 + means[1]) / 2, float(variance) if variance > _VARIANCE_ROUNDING else 0.0

    @classmethod
    def _record(cls) -> Field:
        density = checked(stored(MaximumEntropy), lambda d: isinstance(d, Density), "no points")
        return record(
            cls._restore,
            bounds=listed(FINITE, 2, 2),
            window=(optional(whole(1)), lambda own: len(own._recent) or None),
            forgetting=(optional(POSITIVE), lambda own: None if len(own._recent) else own._factor),
            steps=(whole(0), "_steps"),
            sums=(floats(2), "_tally.pairs"),
            positions=(floats(1), lambda own: own._recent[: own._steps]),
            start=(optional(floats(1)), lambda own: own._start and own._start.coefficients),
            density=(optional(density), "_density"),
        )

    @classmethod
    def _restore(
        cls,
        *,
        bounds: tuple[float, float],
        window: int | None,
        forgetting: float | None,
        steps: int,
        sums: Floats,
        positions: Floats,
        start: Floats | None,
        density: Density | None,
    ) -> Self:
        from symme.solvers.records import series_of

        tracker = cls(len(sums) - 1, bounds, window=window, forgetting=forgetting)
        need_shape("sums", sums, len(sums), 2)
        need(sums[0, 0] >= 0 and abs(sums).max() <= steps + 1, "no samples have these sums")
        need_shape("positions", positions, min(steps, window or 0))
        need(((positions >= 0) & (positions <= 1)).all(), "a position is outside the bounds")
        tracker._tally = Tally.of_sums(sums, _POSITIONS)
        tracker._recent[: len(positions)] = positions
        tracker._steps, tracker._density = steps, density
        tracker._start = None if start is None else series_of(start)
        return tracker

    def _drawings(self) -> Drawings:
        return self.density._drawings()


def _solve_series(sums: Floats, start: Series | None) -> Series | None:
    """The series for these sums, from the warm start if there is one, and then from a cold one."""
    order, tables = len(sums) - 1, chebyshev.tables()
    if start is not None and start.order == order:
        warm = Series(start.packed.copy())
        if chebyshev.solve_sums(sums, warm.packed, tables, True):
            return warm
    cold = Series.empty(order)
    return cold if chebyshev.solve_sums(sums, cold.packed, tables, False) else None


def _state(sums: Floats, span: tuple[float, float], bounds: tuple[float, float]) -> Problem:
    """The problem for sums on the range `span` of positions, laid on these bounds."""
    lower, upper = map(mpq, bounds)
    lowest, highest = (lower + (upper - lower) * mpq(end) for end in span)
    return state(moments_of_sums(sums, lowest, highest), bounds)


def _cautious_moments(
    mean: float, variance: float, size: float, bounds: tuple[float, float]
) -> list[mpq]:
    """1, E[x] and E[x**2] for a new sample, from positions too few or too alike to be matched."""
    if not variance:
        # Equal samples show no spread, so the more there are, the narrower their peak.
        deviation = max((4 * size) ** -2, _NARROWEST_PEAK)
        mean, variance = min(max(mean, deviation), 1 - deviation), deviation**2
    elif size > 1:
        # Widened about as Student's t is, but no further than the nearer bound allows.
        widened = variance * ((size + 1) / (size - 1)) ** 2
        variance = max(variance, min(widened, (mean * (1 - mean)) ** 2))
    variance = min(variance, _MOST_VARIANCE * mean * (1 - mean))
    lower, upper = map(mpq, bounds)
    centre = lower + (upper - lower) * mpq(mean)
    return [mpq(1), centre, centre**2 + (upper - lower) ** 2 * mpq(variance)]


def _read_bounds(bounds: IntervalLike) -> tuple[float, float]:
    if type(bounds) is tuple and len(bounds) == 2:
        lower, upper = bounds
        if (
            isinstance(lower, float)
            and isinstance(upper, float)
            and 1 / _EXTREME_WIDTH < upper - lower < _EXTREME_WIDTH
        ):
            return float(lower), float(upper)
    lower, upper = read_interval(bounds).floats()
    if not math.isfinite(upper - lower):
        raise InputError("A tracker's bounds must be finite.")
    return lower, upper


@compiled
def _equal_tails(
    packed: Floats, lower: float, upper: float, confidence: float, shares: Floats, weights: Floats
) -> tuple[float, float]:
    """The interval with equal tails, from a series as a batch of one row; NaN if that fails."""
    work, solved = np.empty((2, 2)), np.ones(1, np.bool_)
    ends, values = work[:1], work[1:]
    ends[0, 0], ends[0, 1] = lower, upper
    values[0, 0], values[0, 1] = (1 - confidence) / 2, (1 + confidence) / 2
    # Literals would compile `distribute_rows` again.
    side: Any = np.int64(BELOW)
    invert: Any = np.bool_(True)
    rows = packed.reshape((1, len(packed)))
    distribute_rows(
        rows, ends, ends, solved, values, side, invert, BULK_DEPTH, BULK_MIN_TAIL, shares, weights
    )
    return (values[0, 0], values[0, 1]) if solved[0] else (math.nan, math.nan)
