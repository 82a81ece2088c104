"""`MomentSketch`: a sample's moments in constant memory."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from gmpy2 import mpq

from symme._core.numbers import Floats
from symme.distributions.maxent import Density
from symme.errors import InputError
from symme.online.power_sums import Doubt, read_power_sums
from symme.online.sketch_state import read_record, write_record
from symme.problem.arguments import is_plain, read_count
from symme.problem.domains import Interval, read_interval
from symme.problem.moments import Moments, read_order
from symme.problem.samples import require_within
from symme.problem.tally import (
    COUNT,
    absorb_all,
    absorb_one,
    add_tally,
    empty_tally,
    range_of,
    require_density,
    tally_of,
)
from symme.results import Savable
from symme.samples.fixed import fit_tally
from symme.storage.fields import Field

_LONGEST_CALL = 1 << 27
"""Python cannot be interrupted during a compiled call."""


class MomentSketch(Savable, kind="sketch"):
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
        self._doubt: Doubt | None = None

    @classmethod
    def from_power_sums(
        cls, count: Any, minimum: Any, maximum: Any, sums: Sequence[Any], support: Any = None
    ) -> Self:
        """From what databases and other sketches store. `sums` holds Σx, Σx**2, …

        Their rounding is kept, so `solve` raises `PrecisionError` if they have lost the answer.
        """
        return cls._of(*read_power_sums(count, minimum, maximum, sums), support)

    @classmethod
    def from_dict(cls, record: Any) -> Self:
        """The sketch that `to_dict` wrote, to the bit."""
        return cls._of(*read_record(record))

    @classmethod
    def _of(cls, tally: Floats, doubt: Doubt | None, support: Any) -> Self:
        sketch = cls(len(tally) - 3, support)
        sketch._require_within(tally)
        sketch._tally, sketch._doubt = tally, doubt
        return sketch

    def to_dict(self) -> dict[str, Any]:
        """The whole state, in lists, finite numbers, strings and None, as JSON holds them."""
        return write_record(self._tally, self._doubt, self._interval)

    @property
    def order(self) -> int:
        return len(self._tally) - 3

    @property
    def support(self) -> tuple[float, float] | None:
        """The support that was given, if any."""
        return None if self._interval is None else self._bounds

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
        return range_of(self._tally)

    def update(self, samples: Any, weights: Any = None) -> Self:
        """Add a number or an array of them. If they are refused, the sketch is unchanged."""
        if self._add_quickly(samples, weights):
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
        if doubts := [doubt for doubt in (self._doubt, other._doubt) if doubt]:
            errors = np.sum([doubt.on(*self.range) for doubt in doubts], axis=0)
            self._doubt = Doubt(*self.range, errors)
        return self

    def moments(self) -> Moments:
        """The moments so far, for `solve` or `approximate`."""
        require_density(self._tally)
        return Moments.from_tally(self._tally, self._doubt.on(*self.range) if self._doubt else None)

    def solve(self, order: int | None = None, support: Any = None) -> Density:
        """The density with the moments so far, or with the first `order` of them."""
        kept = 1 + (self.order if order is None else read_count(order, "The order", 0, self.order))
        require_density(self._tally)
        interval = self._interval if support is None else read_interval(support)
        doubt = self._doubt.on(*self.range)[:kept] if self._doubt else None
        return fit_tally(self._tally, interval or Interval(*map(mpq, self.range)), doubt, kept - 1)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An array that was pickled out of band, as Dask does, may come back read-only or shared.
        self.__dict__.update(state, _tally=state["_tally"].copy())

    def copy(self) -> Self:
        return self._of(self._tally.copy(), self._doubt, self._interval)

    __copy__ = copy

    def __repr__(self) -> str:
        seen = " from {:.6g} to {:.6g}".format(*self.range) if self.weight else ""
        return f"<MomentSketch of order {self.order}: {self.count:,} samples{seen}>"

    def _add_quickly(self, samples: Any, weights: Any) -> bool:
        """Plain valid floats take one compiled call. False, with nothing added, for all else."""
        if type(samples) is np.ndarray:
            plain = samples.dtype == np.float64 and samples.ndim == 1 and samples.flags.carray
            plain = plain and weights is None and len(samples) <= _LONGEST_CALL
            return plain and absorb_all(self._tally, samples, *self._bounds)
        weight = 1.0 if weights is None else weights
        if not (is_plain(samples) and is_plain(weight)):
            return False
        return absorb_one(self._tally, float(samples), float(weight), *self._bounds)

    def _add(self, tally: Floats) -> None:
        self._require_within(tally)
        add_tally(self._tally, tally)

    def _require_within(self, tally: Floats) -> None:
        if self._interval is not None:
            require_within(*range_of(tally), self._interval)

    @classmethod
    def _record(cls) -> Field:
        from symme.online.records import SKETCH

        return SKETCH
