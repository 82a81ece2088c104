"""`Tracker`: the exact density of recent samples, within bounds that may move at every step."""

import contextlib
import functools
import math
from typing import Any

import numpy as np
from gmpy2 import mpq

from symme._core.jit import compiled, pair_multiply
from symme._core.numbers import Floats
from symme.batch.rows import distribute_rows
from symme.distributions.base import BELOW
from symme.distributions.continuous import DEPTHS, TRUSTED
from symme.distributions.maxent import Density
from symme.errors import ConvergenceError, InfeasibleError, InputError, PrecisionError
from symme.problem.arguments import read_count, read_number
from symme.problem.domains import read_interval
from symme.problem.moments import Moments, read_order
from symme.problem.problem import Problem
from symme.problem.statement import state
from symme.problem.tally import RANGE, add_block, empty_tally, range_of, tally_of
from symme.quadrature.resolve import SAMPLES
from symme.results import Drawings, Result
from symme.solvers import chebyshev_kernel as chebyshev
from symme.solvers.chebyshev_solution import ChebyshevSolution
from symme.solvers.route import solve_as
from symme.solvers.series import EXTRAS, Series
from symme.solvers.solution import IntervalSolution
from symme.storage.fields import Field

SAMPLES_PER_MOMENT = 5
LONGEST_WINDOW = 10**8


class Tracker(Result, kind="tracker"):
    """Follows a stream with a sliding window, or with exponential forgetting.

    Each sample is kept as its position within the bounds of its own step, and the density of these
    positions is laid on the present bounds. So when a set-membership filter moves the bounds with
    the target, old samples move with them. With fixed bounds this is `fit` on the recent samples.

    Parameters
    ----------
    order
        The number of moments. Fewer are used while there are under five samples for each, or too
        few distinct ones; `order_in_use` says how many.
    bounds
        The first interval (lower, upper).
    window
        How many samples to keep.
    forgetting
        In place of `window`, the factor by which older weights fall at each step, such as 0.99.
    """

    def __init__(
        self, order: int, bounds: Any, *, window: int | None = None, forgetting: float | None = None
    ) -> None:
        if (window is None) == (forgetting is None):
            raise InputError("Give either window= (a number of samples) or forgetting= (as 0.99).")
        self._factor = (
            1.0 if forgetting is None else float(read_number(forgetting, "forgetting")[0])
        )
        if not 0 < self._factor <= 1:
            raise InputError(f"forgetting must be above 0 and at most 1, not {forgetting}.")
        size = 0 if window is None else read_count(window, "The window", 1, LONGEST_WINDOW)
        self._recent, self._steps = np.zeros(size), 0
        self._tally = empty_tally(read_order(order))
        self._tally[RANGE] = 0.0, 1.0
        self._bounds = _read_bounds(bounds)
        self._start: Floats | None = None
        self._density: Density | None = None

    @property
    def order(self) -> int:
        return len(self._tally) - 3

    @property
    def order_in_use(self) -> int:
        """How many moments the present density matches. With none, it is uniform."""
        solution = self.density.solution
        if isinstance(solution, ChebyshevSolution):
            return solution.series.order
        return solution.problem.size

    @property
    def bounds(self) -> tuple[float, float]:
        return self._bounds

    def update(self, sample: float | None = None, bounds: Any = None) -> "Tracker":
        """Take one step: move the bounds, then add the sample, which must lie within them.

        Either may be left out. If the step is refused, the tracker is unchanged.
        """
        lower, upper = self._bounds if bounds is None else _read_bounds(bounds)
        if sample is not None:
            if not isinstance(sample, float) or sample != sample:
                sample = float(read_number(sample, "The sample")[0])
            if not lower <= sample <= upper:
                raise InputError(
                    f"The sample {sample:.15g} is outside the bounds [{lower:.15g}, {upper:.15g}]."
                    " Widen them, or leave that sample out."
                )
            position = (sample - lower) / (upper - lower)
            _step(self._tally, self._recent, self._steps, position, self._factor)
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
        """The interval that holds this probability: with equal tails, or the shortest."""
        density = self.density
        if shortest:
            return density.shortest_interval(confidence)
        if self._start is not None and type(confidence) is float and 0 <= confidence <= 0.9999:
            table = DEPTHS[0], TRUSTED[0], *SAMPLES
            lower, upper = self._bounds
            start, stop = _equal_tails(self._start, lower, upper, confidence, *table)
            if start <= stop:
                return start, stop
        return density.interval(confidence)

    def __repr__(self) -> str:
        return "<Tracker of order {} on [{:g}, {:g}] after {:,} samples>".format(
            self.order, *self._bounds, self._steps
        )

    def _solve(self) -> Density:
        sums = self._tally[:-2, 0].copy()
        order = min(len(sums) - 1, int(sums[0] / SAMPLES_PER_MOMENT + 1e-9))
        sums, size = sums[: order + 1], order + 1 + EXTRAS
        start, self._start = self._start, None
        for warm in (True, False)[start is None or len(start) != size :] if order else ():
            result = start.copy() if warm and start is not None else np.empty(size)
            if chebyshev.solve_sums(sums, result, chebyshev.tables(), warm):
                self._start = result
                statement = functools.partial(_state, sums, (0.0, 1.0), self._bounds)
                return Density(ChebyshevSolution(Series(result), *self._bounds, statement))
        spread = 0.0, 1.0
        if order and len(self._recent):
            # Samples crowded in a small part of the bounds keep more digits on their own range.
            tally = tally_of(self._recent[: self._steps], order)
            sums, spread = tally[:-2, 0], range_of(tally)
        for kept in range(order + 1, 1, -1):
            with contextlib.suppress(InfeasibleError, PrecisionError, ConvergenceError):
                return Density(
                    solve_as(IntervalSolution, _state(sums[:kept], spread, self._bounds))
                )
        return Density(solve_as(IntervalSolution, state([1], self._bounds)))

    @classmethod
    def _record(cls) -> Field:
        from symme.online.records import TRACKER

        return TRACKER

    def _drawings(self) -> Drawings:
        return self.density._drawings()


def _state(sums: Floats, spread: tuple[float, float], bounds: tuple[float, float]) -> Problem:
    """The sums are on the range `spread` of positions, which run from 0 to 1 across the bounds."""
    lower, upper = map(mpq, bounds)
    tally = empty_tally(len(sums) - 1).astype(object)
    tally[:-2, 0], tally[RANGE] = sums, [lower + (upper - lower) * mpq(end) for end in spread]
    return state(Moments.from_tally(tally), bounds)


def _read_bounds(bounds: Any) -> tuple[float, float]:
    if type(bounds) is tuple and len(bounds) == 2:
        lower, upper = bounds
        if isinstance(lower, float) and isinstance(upper, float) and 1e-100 < upper - lower < 1e100:
            return float(lower), float(upper)
    lower, upper = read_interval(bounds).floats()
    if not math.isfinite(upper - lower):
        raise InputError("A tracker's bounds must be finite.")
    return lower, upper


@compiled
def _equal_tails(
    result: Floats,
    lower: float,
    upper: float,
    confidence: float,
    depth: float,
    trusted: float,
    shares: Floats,
    weights: Floats,
) -> tuple[float, float]:
    """The interval of a tuned result, as a batch of one row; NaN if that takes more care."""
    work, solved = np.empty((2, 2)), np.ones(1, np.bool_)
    work[0, 0], work[0, 1] = lower, upper
    work[1, 0], work[1, 1] = (1 - confidence) / 2, (1 + confidence) / 2
    # Literals would compile `distribute_rows` again.
    side, invert = BELOW * len(result), len(result) > 0
    row = result.reshape((1, len(result)))
    distribute_rows(row, work[:1], solved, work[1:], side, invert, depth, trusted, shares, weights)
    return (work[1, 0], work[1, 1]) if solved[0] else (math.nan, math.nan)


@compiled
def _step(tally: Floats, recent: Floats, steps: int, position: float, factor: float) -> None:
    """Nothing drifts: what leaves the window takes out, to 32 digits, exactly what it put in."""
    work, given = np.empty((4, len(tally) + 8)), np.empty(2)
    for j in range(len(tally) - 2):
        tally[j, 0], tally[j, 1] = pair_multiply((tally[j, 0], tally[j, 1]), (factor, 0.0))
    if len(recent):
        slot = steps % len(recent)
        if steps >= len(recent):
            given[1] = -1.0
            add_block(tally, recent[slot : slot + 1], given[1:], work)
        recent[slot] = position
    given[0], given[1] = position, 1.0
    add_block(tally, given[:1], given[1:], work)
