"""`MomentSketch`: a sample's moments in constant memory."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from gmpy2 import mpq

from symme.arithmetic import Floats, to_floats
from symme.densities.density import Density
from symme.errors import InputError
from symme.exact.fitting import fit_tally
from symme.problem.moments import Moments, chebyshev_means, read_order
from symme.problem.numbers import is_sequence, read_count, read_number
from symme.problem.samples import require_within
from symme.problem.sums import (
    COUNT,
    RANGE,
    absorb_one,
    add_tally,
    empty_tally,
    require_density,
    tally_of,
    widen,
)
from symme.problem.supports import Interval, read_interval
from symme.results import Result


class MomentSketch(Result):
    """The moments of a stream, kept as sums of Chebyshev polynomials on the range seen so far.

    Sketches of parts of the data merge, in any order, into the sketch of the whole.

    Parameters
    ----------
    order
        The number of moments.
    support
        The interval of the density; samples outside it are refused. By default, the data's range.
    """

    def __init__(self, order: int, support: Any = None) -> None:
        self._tally = empty_tally(read_order(order))
        self._interval = None if support is None else read_interval(support)
        self._bounds = (-math.inf, math.inf) if self._interval is None else self._interval.floats()
        # The errors of imported power sums, as a tally for each order.
        self._doubts: list[Floats] = []

    @classmethod
    def from_power_sums(
        cls, count: Any, minimum: Any, maximum: Any, sums: Sequence[Any], support: Any = None
    ) -> Self:
        """From what databases and other sketches store. `sums` holds Σx, Σx**2, …

        Their rounding is kept, so `solve` raises `PrecisionError` if they have lost the answer.
        """
        if not is_sequence(sums):
            raise InputError(f"sums must be a sequence [Σx, Σx**2, …], not {sums!r:.60}.")
        sketch, total = cls(len(sums), support), read_number(count, "The count")[0]
        if total == 0:
            return sketch
        lowest, highest = (
            float(read_number(end, "An end of the range")[0]) for end in (minimum, maximum)
        )
        moments = Moments.from_power_sums([total, *sums])
        if lowest > highest:
            raise InputError(f"The minimum {lowest} is above the maximum {highest}.")
        tally = empty_tally(sketch.order)
        tally[RANGE], tally[COUNT, 0] = (lowest, highest), float(total)
        means = (-1.0) ** np.arange(1, sketch.order + 1)[:, None]
        if lowest < highest and sketch.order:
            means = to_floats(chebyshev_means(moments.table, mpq(lowest), mpq(highest)))
        # Adding up n terms leaves about √n roundings.
        errors = abs(means[:, 1:]).sum(axis=1) * math.sqrt(max(float(total), 1.0))
        if (abs(means[:, 0]) > 1 + 1e-12 + 8 * errors).any():
            raise InputError(
                f"No {total} values from {lowest:g} to {highest:g} have these power sums. Check"
                " that sums starts with Σx, not with the count."
            )
        tally[:-2, 0] = float(total) * np.append(1, means[:, 0].clip(-1, 1))
        sketch._add(tally)
        if errors.any():
            sketch._doubts = [np.append([lowest, highest, 0], errors * float(total))]
        return sketch

    @property
    def order(self) -> int:
        return len(self._tally) - 3

    @property
    def support(self) -> tuple[float, float] | None:
        """The support that was given, if any."""
        return self._interval and self._interval.floats()

    @property
    def count(self) -> int:
        """The number of samples."""
        return round(self._tally[COUNT, 0])

    @property
    def weight(self) -> float:
        """The sum of their weights."""
        return float(self._tally[0, 0])

    @property
    def range(self) -> tuple[float, float]:
        """The least and greatest sample with weight; (inf, -inf) while there is none."""
        return float(self._tally[RANGE, 0]), float(self._tally[RANGE, 1])

    def update(self, samples: Any, weights: Any = None) -> Self:
        """Add a number or an array of them. If they are refused, the sketch is unchanged."""
        if isinstance(samples, float | int) and isinstance(weights, float | int | None):
            weight = 1.0 if weights is None else float(weights)
            if absorb_one(self._tally, float(samples), weight, *self._bounds):
                return self
        if np.isscalar(samples) or getattr(samples, "ndim", 1) == 0:
            samples, weights = [samples], None if weights is None else np.reshape(weights, -1)
        self._add(tally_of(samples, self.order, weights))
        return self

    def merge(self, other: "MomentSketch") -> Self:
        """Add the samples of another sketch of the same order to this one."""
        if not isinstance(other, MomentSketch):
            raise InputError(f"Only another MomentSketch can be merged, not {other!r:.60}.")
        if other.order != self.order:
            raise InputError(
                f"The sketches have orders {self.order} and {other.order}; they must match."
            )
        self._add(other._tally)
        if doubts := self._doubts + other._doubts:
            self._doubts = [np.append(self.range, self._doubt(doubts))]
        return self

    def moments(self) -> Moments:
        """The moments so far, for `solve` or `approximate`."""
        require_density(self._tally)
        return Moments.from_tally(self._tally, self._doubt(self._doubts) if self._doubts else None)

    def solve(self, order: int | None = None, support: Any = None) -> Density:
        """The density with the moments so far, or with the first `order` of them."""
        kept = 1 + (self.order if order is None else read_count(order, "The order", 0, self.order))
        tally = np.vstack([self._tally[:kept], self._tally[RANGE:]])
        require_density(tally)
        interval = self._interval if support is None else read_interval(support)
        doubt = self._doubt(self._doubts)[:kept] if self._doubts else None
        return fit_tally(tally, interval or Interval(*map(mpq, self.range)), doubt)

    def copy(self) -> Self:
        return type(self)(self.order, self._interval).merge(self)

    def __repr__(self) -> str:
        seen = " from {:.6g} to {:.6g}".format(*self.range) if self.weight else ""
        return f"<MomentSketch of order {self.order}: {self.count:,} samples{seen}>"

    def _add(self, tally: Floats) -> None:
        if self._interval is not None:
            require_within(*tally[RANGE], self._interval)
        add_tally(self._tally, tally)

    def _doubt(self, doubts: list[Floats]) -> Floats:
        """The errors of the sums on the present range."""
        total = np.zeros(self.order + 1)
        for lowest, highest, *errors in doubts:
            for j in np.flatnonzero(errors):
                unit = empty_tally(self.order)
                unit[RANGE], unit[j, 0] = (lowest, highest), errors[j]
                widen(unit, *self.range)
                total += abs(unit[:-2, 0])
        return total
