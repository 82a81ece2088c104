"""`MomentSketch`: a sample's moments in constant memory."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from gmpy2 import mpq

from symme._core.numbers import Floats
from symme.distributions.maxent import Density
from symme.errors import InputError
from symme.online.power_sums import Doubt, read_power_sums
from symme.online.sketch_state import State, as_dict, from_dict, saved_state
from symme.problem.arguments import is_plain, read_count
from symme.problem.domains import Interval, read_interval
from symme.problem.moments import Moments, Value, Values, moments_of_sums, read_order
from symme.problem.samples import Data, require_within
from symme.problem.statement import IntervalLike
from symme.problem.tally import Tally, absorb_all, absorb_one, tally_of
from symme.results import Savable
from symme.samples.fixed import fit_tally
from symme.storage.fields import Field

_LONGEST_CALL = 1 << 27
"""The most samples for one compiled call, during which Python cannot be interrupted."""


class MomentSketch(Savable, kind="sketch"):
    """The moments of a stream, kept as sums of Chebyshev polynomials on the range seen so far.

    Sketches of parts of the data merge, in any order, into the sketch of the whole.

    Parameters
    ----------
    order : int
        The number of moments.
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
    """

    _interval: Interval | None
    _bounds: tuple[float, float]

    def __init__(self, order: int, support: IntervalLike | None = None) -> None:
        self._tally = Tally.empty(read_order(order))
        self._doubt: Doubt | None = None
        self._set_support(None if support is None else read_interval(support))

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
            The least and greatest sample. They may be None if the count is 0.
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
    def order(self) -> int:
        """The number of moments."""
        return self._tally.order

    @property
    def support(self) -> tuple[float, float] | None:
        """The support that was given, if any."""
        return None if self._interval is None else self._bounds

    @property
    def count(self) -> int:
        """The number of samples."""
        return round(self._tally.count)

    @property
    def weight(self) -> float:
        """The sum of their weights."""
        return self._tally.weight

    @property
    def range(self) -> tuple[float, float]:
        """The least and greatest sample with weight; (inf, -inf) while there is none."""
        return self._tally.range

    def update(self, samples: Data, weights: Data | None = None) -> Self:
        """Add samples. If they are refused, the sketch is unchanged.

        Parameters
        ----------
        samples : float or array_like
            A finite number, or a column of them, which may be a memory map or a Dask column.
        weights : float or array_like, optional
            A weight for each sample; 1 by default.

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
        if self._add_quickly(samples, weights):
            return self
        if np.isscalar(samples) or getattr(samples, "ndim", 1) == 0:
            samples = [samples]  # type: ignore[assignment]
            weights = None if weights is None else np.ravel(weights)  # type: ignore[arg-type]
        self._add(tally_of(samples, self.order, weights))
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
        self._add(other._tally)
        if doubts := [doubt for doubt in (self._doubt, other._doubt) if doubt]:
            errors = np.sum([doubt.on(*self.range) for doubt in doubts], axis=0)
            self._doubt = Doubt(*self.range, errors)
        return self

    def moments(self) -> Moments:
        """The moments so far, for `symme.solve` or `symme.approximate`."""
        self._tally.require_density()
        return moments_of_sums(self._tally.sums, *self.range, self._errors(self.order))

    def solve(self, order: int | None = None, support: IntervalLike | None = None) -> Density:
        """The density of greatest entropy with the moments so far.

        Parameters
        ----------
        order : int, optional
            How many of the moments to match; all by default.
        support : (lower, upper), optional
            By default the sketch's own support or, if it has none, the samples' range.

        Returns
        -------
        Density
            Later updates do not change it.

        Examples
        --------
        >>> import symme
        >>> symme.MomentSketch(4).update([1, 2, 3, 6]).solve(order=1)
        <Density on [1, 6]: E[x] = 3>
        """
        order = self.order if order is None else read_count(order, "The order", 0, self.order)
        self._tally.require_density()
        interval = self._interval if support is None else read_interval(support)
        interval = interval or Interval(*map(mpq, self.range))
        return fit_tally(self._tally.copy(), order, interval, self._errors(order))

    def copy(self) -> Self:
        """A sketch of the same samples, which changes apart from this one."""
        return self._of(State(self._tally.copy(), self._doubt, self._interval))

    __copy__ = copy

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_tally": self._tally.packed}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An array that was pickled out of band, as Dask does, may come back read-only or shared.
        vars(self).update(state, _tally=Tally(state["_tally"].copy()))

    def __repr__(self) -> str:
        seen = " from {:.6g} to {:.6g}".format(*self.range) if self.weight else ""
        return f"<MomentSketch of order {self.order}: {self.count:,} samples{seen}>"

    @classmethod
    def _of(cls, state: State) -> Self:
        sketch = cls.__new__(cls)
        sketch._tally, sketch._doubt = state.tally, state.doubt
        sketch._set_support(state.support)
        return sketch

    def _set_support(self, support: Interval | None) -> None:
        self._interval = support
        self._bounds = (-math.inf, math.inf) if support is None else support.floats()

    def _state(self) -> State:
        return State(self._tally, self._doubt, self._interval)

    def _errors(self, order: int) -> Floats | None:
        """Bounds on the errors of the sums up to this order, if any came from power sums."""
        return self._doubt.on(*self.range)[: order + 1] if self._doubt else None

    def _add_quickly(self, samples: Any, weights: Any) -> bool:
        """Add plain valid floats in one compiled call. For all else, add nothing and say False."""
        lower, upper = self._bounds
        if type(samples) is np.ndarray:
            plain = samples.dtype == np.float64 and samples.ndim == 1 and samples.flags.carray
            if not plain or weights is not None or len(samples) > _LONGEST_CALL:
                return False
            return absorb_all(self._tally.packed, samples, lower, upper)
        weight = 1.0 if weights is None else weights
        if not (is_plain(samples) and is_plain(weight)):
            return False
        return absorb_one(self._tally.packed, float(samples), float(weight), lower, upper)

    def _add(self, tally: Tally) -> None:
        self._require_within(tally)
        self._tally.merge(tally)

    def _require_within(self, tally: Tally) -> None:
        if self._interval is not None:
            require_within(*tally.range, self._interval)

    @classmethod
    def _record(cls) -> Field:
        state = saved_state()
        return Field(
            lambda sketch: state.write(sketch._state()), lambda data: cls._of(state.read(data))
        )
