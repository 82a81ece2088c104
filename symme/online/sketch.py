"""`MomentSketch`: a sample's moments in constant memory."""

import struct
from collections.abc import Mapping
from typing import Any, Self, overload

import numpy as np
from gmpy2 import mpq

from symme._core.numbers import Floats
from symme.distributions.atoms import DensityWithAtoms
from symme.distributions.maxent import Density
from symme.errors import InputError
from symme.online.choosing import density_of_scales
from symme.online.power_sums import Doubt, read_power_sums
from symme.online.scales import Scales
from symme.online.sketch_state import State, as_dict, from_dict, saved_state
from symme.problem.arguments import is_plain, read_count
from symme.problem.blocks import summarise
from symme.problem.domains import LARGEST_END, Interval, read_interval
from symme.problem.moments import Moments, Value, Values, moments_of_sums, read_order
from symme.problem.samples import Data, require_within
from symme.problem.statement import IntervalLike
from symme.problem.tally import Tally, absorb_one, tally_of
from symme.results import Savable
from symme.samples.fixed import fit_tally
from symme.storage.fields import Field

_LONGEST_CALL = 1 << 27
"""The most samples for one compiled call, during which Python cannot be interrupted."""
_MOST_PENDING = 2048
"""Single samples wait in a list until there are this many, and are then added in one call."""


class MomentSketch(Savable, kind="sketch"):
    """The moments of a stream, kept as sums of Chebyshev polynomials on the range seen so far.

    Sketches of parts of the data merge, in any order, into the sketch of the whole.

    Parameters
    ----------
    order : int, optional
        The number of moments of x to keep and match. Without one, the sketch keeps sums of x and
        of log|x| for each sign, and chooses its model when it solves. Use that for quantiles.
    support : (lower, upper), optional
        The interval of the density; samples outside it are refused. By default, the data's range.

    Examples
    --------
    >>> import symme
    >>> sketch = symme.MomentSketch(order=2, support=(0, 1)).update([0.1, 0.2, 0.4])
    >>> sketch.merge(symme.MomentSketch(order=2).update(0.7))
    <MomentSketch of order 2: 4 samples from 0.1 to 0.7>
    >>> print(f"{sketch.solve().mean():.3f}")
    0.350
    >>> latencies = [1.01**step for step in range(1001)]
    >>> print(f"{symme.MomentSketch().update(latencies).solve().median():.0f}")
    145
    """

    _sums: Tally | Scales
    _pending: list[float]
    _interval: Interval | None
    _lower: float
    _upper: float
    """Samples must lie within these: the support, or the most that a tally can hold."""

    def __init__(self, order: int | None = None, support: IntervalLike | None = None) -> None:
        self._sums = Scales.empty() if order is None else Tally.empty(read_order(order))
        self._doubt: Doubt | None = None
        self._prepare(None if support is None else read_interval(support))

    @classmethod
    def from_power_sums(
        cls,
        count: Value,
        minimum: Value | None,
        maximum: Value | None,
        sums: Values,
        support: IntervalLike | None = None,
    ) -> Self:
        """A sketch from what databases and other sketches store.

        Parameters
        ----------
        count : number
            The number of samples.
        minimum, maximum : number
            The least and greatest sample. If the count is 0, they and the sums are None or 0.
        sums : sequence of numbers
            Σx, Σx**2, … The rounding of floats is kept, so `solve` raises `PrecisionError` if
            they have lost the answer.
        support : (lower, upper), optional
            As for a new sketch.

        Returns
        -------
        MomentSketch
            Its order is the number of sums.

        Examples
        --------
        >>> import symme
        >>> symme.MomentSketch.from_power_sums(3, 1, 4, [7, 21])
        <MomentSketch of order 2: 3 samples from 1 to 4>
        """
        tally, doubt = read_power_sums(count, minimum, maximum, sums)
        sketch = cls._of(State(tally, doubt, None if support is None else read_interval(support)))
        sketch._require_within(tally)
        return sketch

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """The sketch that `to_dict` wrote, to the bit.

        Parameters
        ----------
        record : dict
            What `to_dict` returned. It is refused if no samples could have led to it.

        Returns
        -------
        MomentSketch

        Examples
        --------
        >>> import symme
        >>> symme.MomentSketch.from_dict(symme.MomentSketch(2).update([1, 2, 4]).to_dict())
        <MomentSketch of order 2: 3 samples from 1 to 4>
        """
        return cls._of(from_dict(record))

    def to_dict(self) -> dict[str, Any]:
        """The whole state, in lists, finite numbers, strings and None, as JSON holds them."""
        return as_dict(self._state())

    @property
    def order(self) -> int | None:
        """The number of moments, if one was given."""
        return self._sums.order if isinstance(self._sums, Tally) else None

    @property
    def support(self) -> tuple[float, float] | None:
        """The support that was given, if any."""
        return None if self._interval is None else self._interval.floats()

    @property
    def count(self) -> int:
        """The number of samples, with their repeats."""
        return round(self._tally.count)

    @property
    def weight(self) -> float:
        """The sum of their weights."""
        return self._tally.weight

    @property
    def range(self) -> tuple[float, float]:
        """The least and greatest sample with weight; (inf, -inf) while there is none."""
        return self._tally.range

    def update(
        self, samples: Data, weights: Data | None = None, counts: Data | None = None
    ) -> Self:
        """Add samples. If they are refused, the sketch is unchanged.

        Parameters
        ----------
        samples : float or array_like
            A finite number, or a column of them, which may be a memory map or a Dask column.
        weights : float or array_like, optional
            A weight for each sample, relative to all the others in the stream; 1 by default.
        counts : int or array_like, optional
            How often each value occurred.

        Returns
        -------
        MomentSketch
            This sketch.

        Examples
        --------
        >>> import symme
        >>> symme.MomentSketch(2).update([1, 2]).update(4, weights=0.5).weight
        2.5
        """
        if (
            weights is None
            and counts is None
            and (type(samples) is float or isinstance(samples, float))
            and self._lower <= samples
            and samples <= self._upper
        ):
            pending = self._pending
            pending.append(samples)
            if len(pending) >= _MOST_PENDING:
                self._flush()
        elif counts is not None or not self._add_quickly(samples, weights):
            self._add(self._summary(samples, weights, counts))
        return self

    def merge(self, other: "MomentSketch") -> Self:
        """Add the samples of another sketch to this one.

        Parameters
        ----------
        other : MomentSketch
            Of the same order, with no sample outside this sketch's support. It is left unchanged.

        Returns
        -------
        MomentSketch
            This sketch.

        Examples
        --------
        >>> import symme
        >>> symme.MomentSketch(2).update([1, 2]).merge(symme.MomentSketch(2).update(4)).range
        (1.0, 4.0)
        """
        if not isinstance(other, MomentSketch):
            raise InputError(f"Only another MomentSketch can be merged, not {other!r:.60}.")
        if other.order != self.order:
            raise InputError(
                f"The sketches have orders {self.order} and {other.order}; they must match."
            )
        other._flush()
        self._add(other._sums)
        if doubts := [doubt for doubt in (self._doubt, other._doubt) if doubt]:
            errors = np.sum([doubt.on(*self.range) for doubt in doubts], axis=0)
            self._doubt = Doubt(*self.range, errors)
        return self

    def moments(self) -> Moments:
        """The moments so far, for `symme.solve` or `symme.approximate`; 15 without an order."""
        self._tally.require_density()
        return moments_of_sums(self._tally.sums, *self.range, self._errors(self._tally.order))

    @overload
    def solve(self, order: int, support: IntervalLike | None = None) -> Density: ...
    @overload
    def solve(
        self, order: None = None, support: IntervalLike | None = None
    ) -> Density | DensityWithAtoms: ...
    def solve(
        self, order: int | None = None, support: IntervalLike | None = None
    ) -> Density | DensityWithAtoms:
        """The density of greatest entropy with the moments so far.

        Parameters
        ----------
        order : int, optional
            How many moments of x to match. By default all, or the sketch's own choice of a model.
        support : (lower, upper), optional
            By default the sketch's own support or, if it has none, the samples' range.

        Returns
        -------
        Density or DensityWithAtoms
            Later updates do not change it. Only a sketch's own choice can have point masses.

        Raises
        ------
        ConvergenceError
            If a sketch without an order finds no model that its sums settle.

        Examples
        --------
        >>> import symme
        >>> symme.MomentSketch(4).update([1, 2, 3, 6]).solve(order=1)
        <Density on [1, 6]: E[x] = 3>
        """
        tally = self._tally
        tally.require_density()
        interval = self._interval if support is None else read_interval(support)
        if order is None and isinstance(self._sums, Scales):
            if interval is not None:
                require_within(*tally.range, interval)
            return density_of_scales(self._sums, None if interval is None else interval.floats())
        order = tally.order if order is None else read_count(order, "The order", 0, tally.order)
        interval = interval or Interval(*map(mpq, self.range))
        return fit_tally(tally.copy(), order, interval, self._errors(order))

    def copy(self) -> Self:
        """A sketch of the same samples, which changes apart from this one."""
        twin = type(self).__new__(type(self))
        twin.__setstate__(self.__getstate__())
        return twin

    __copy__ = copy

    def __getstate__(self) -> dict[str, Any]:
        self._flush()
        sums = self._sums
        tally = sums.packed if isinstance(sums, Tally) else sums.to_bytes()
        return {"_tally": tally, "_doubt": self._doubt, "_interval": self._interval}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An array that was pickled out of band, as Dask does, may come back read-only or shared.
        tally = state["_tally"]
        self._sums = Scales.from_bytes(tally) if isinstance(tally, bytes) else Tally(tally.copy())
        self._doubt = state["_doubt"]
        self._prepare(state["_interval"])

    def __repr__(self) -> str:
        seen = " from {:.6g} to {:.6g}".format(*self.range) if self.weight else ""
        order = "" if self.order is None else f" of order {self.order}"
        return f"<MomentSketch{order}: {self.count:,} samples{seen}>"

    @classmethod
    def _of(cls, state: State) -> Self:
        sketch = cls.__new__(cls)
        sketch._sums, sketch._doubt = state.scales or state.tally, state.doubt
        sketch._prepare(state.support)
        return sketch

    def _prepare(self, support: Interval | None) -> None:
        lower, upper = (-LARGEST_END, LARGEST_END) if support is None else support.floats()
        self._lower, self._upper = max(lower, -LARGEST_END), min(upper, LARGEST_END)
        self._interval, self._pending = support, []

    @property
    def _tally(self) -> Tally:
        """The sums of polynomials in x, over all the samples so far."""
        self._flush()
        return self._sums if isinstance(self._sums, Tally) else self._sums.linear

    def _flush(self) -> None:
        pending, self._pending = self._pending, []
        if pending:
            # This converts a list three times as fast as NumPy does.
            values = np.frombuffer(bytearray(struct.pack(f"{len(pending)}d", *pending)))
            self._sums.add_within(values, self._lower, self._upper)

    def _state(self) -> State:
        scales = self._sums if isinstance(self._sums, Scales) else None
        return State(self._tally, self._doubt, self._interval, scales)

    def _errors(self, order: int) -> Floats | None:
        """Bounds on the errors of the sums up to this order, if any came from power sums."""
        return self._doubt.on(*self.range)[: order + 1] if self._doubt else None

    def _add_quickly(self, samples: Any, weights: Any) -> bool:
        """Add plain valid numbers in one compiled call. For all else, add nothing and say False."""
        lower, upper = self._lower, self._upper
        if type(samples) is np.ndarray:
            plain = samples.dtype == np.float64 and samples.ndim == 1 and samples.flags.carray
            if not plain or weights is not None or len(samples) > _LONGEST_CALL:
                return False
            return self._sums.add_within(samples, lower, upper)
        if not (is_plain(samples) and lower <= samples <= upper):
            return False
        if weights is None:
            self.update(float(samples))
            return True
        if not (isinstance(self._sums, Tally) and is_plain(weights)):
            return False
        return absorb_one(self._sums.packed, float(samples), float(weights), lower, upper)

    def _summary(self, samples: Any, weights: Any, counts: Any) -> Tally | Scales:
        """The sums of these samples alone."""
        if np.isscalar(samples) or getattr(samples, "ndim", 1) == 0:
            samples = [samples]
            weights, counts = (
                None if each is None else np.ravel(each) for each in (weights, counts)
            )
        if self.order is None:
            return summarise(Scales.of, samples, weights, counts)
        return tally_of(samples, self.order, weights, counts)

    def _add(self, sums: Any) -> None:
        """Merge in sums of the same kind as the sketch's own."""
        self._require_within(sums)
        self._sums.merge(sums)

    def _require_within(self, tally: Tally | Scales) -> None:
        if self._interval is not None:
            require_within(*tally.range, self._interval)

    @classmethod
    def _record(cls) -> Field:
        state = saved_state()
        return Field(
            lambda sketch: state.write(sketch._state()), lambda data: cls._of(state.read(data))
        )
