"""Any distribution on a finite set of points, given their log masses."""

import abc
import functools
import math
from typing import Any

import numpy as np

from symme._core.numbers import EPSILON, Floats, Integers, quietly
from symme.distributions.base import ABOVE, BELOW, Distribution
from symme.problem.arguments import as_array, read_floats
from symme.problem.quantity import Quantity
from symme.results import Drawings

_SUM_ROUNDING = 4 * EPSILON
"""How far rounding can move a sum of probabilities."""
_TAIL_ROUNDING = 8 * EPSILON
"""How far rounding can move a tail, relative to its size."""


def running_shares(masses: Floats) -> Floats:
    """The cumulative sums from 0 to 1, compensated for the rounding of each addition."""
    sums = np.append(0, masses.cumsum())
    added = np.diff(sums)
    sums[1:] += ((sums[:-1] - (sums[1:] - added)) + (masses - added)).cumsum()
    return sums / sums[-1]


class Discrete(Distribution):
    """A subclass gives `_points`, `_order` and `_log_masses`, and gets the rest."""

    pmf = Distribution.pdf
    logpmf = Distribution.logpdf

    @property
    @abc.abstractmethod
    def _points(self) -> Floats:
        """The points, in increasing order."""

    @property
    @abc.abstractmethod
    def _order(self) -> Integers:
        """Where each of those stood in the user's list."""

    @property
    @abc.abstractmethod
    def _log_masses(self) -> Floats: ...

    @functools.cached_property
    def points(self) -> Floats:
        """The points, in the order in which they were given."""
        return self._as_listed(self._points)

    @functools.cached_property
    def probabilities(self) -> Floats:
        """The probability of each of `points`."""
        return self._as_listed(self._masses)

    @property
    def atoms(self) -> dict[float, float]:
        """The probability of each point."""
        return dict(zip(self._points.tolist(), self._masses.tolist(), strict=True))

    def support(self) -> tuple[float, float]:
        """The least and the greatest point."""
        return self._points[0], self._points[-1]

    @quietly
    def entropy(self) -> float:
        """Shannon's entropy -Σ p·log p, in nats."""
        held = self._masses > 0
        return 0.0 - np.dot(self._masses[held], self._log_masses[held])

    def _as_listed(self, values: Floats) -> Floats:
        listed = np.empty(len(values))
        listed[self._order] = values
        listed.flags.writeable = False
        return listed

    @functools.cached_property
    @quietly
    def _masses(self) -> Floats:
        return np.exp(self._log_masses)

    @quietly
    def _read(self, x: Any) -> Any:
        """A short float stands for the point that rounds to it."""
        wide = read_floats(x)
        if (given := as_array(x)).dtype not in (np.float32, np.float16):
            return wide
        rounded = self._points.astype(given.dtype)
        index = rounded.searchsorted(given).clip(max=len(rounded) - 1)
        is_rounded = (rounded[index] == given) & ~np.isin(wide, self._points)
        return np.where(is_rounded, self._points[index], wide)

    def _shortest(self, confidence: float) -> tuple[float, float]:
        if math.isnan(confidence):
            return math.nan, math.nan
        below = self._sums[BELOW]
        first = np.flatnonzero(below[:-1] + confidence <= 1 + _SUM_ROUNDING)
        last = np.searchsorted(below[1:], below[first] + confidence - _SUM_ROUNDING)
        last = np.clip(last, first, len(self._points) - 1)
        widths = self._points[last] - self._points[first]
        masses = below[last + 1] - below[first]
        best = np.lexsort((-masses, widths))[0]
        return self._points[first[best]], self._points[last[best]]

    @functools.cached_property
    def _sums(self) -> Floats:
        """Row BELOW: the mass of the points before point i. Row ABOVE: that of the others."""
        masses = self._masses
        return np.array([running_shares(masses), running_shares(masses[::-1])[::-1]])

    def _logpdf(self, x: Floats) -> Floats:
        index = np.minimum(np.searchsorted(self._points, x), len(self._points) - 1)
        missing = np.where(np.isnan(x), math.nan, -math.inf)
        return np.where(self._points[index] == x, self._log_masses[index], missing)

    def _tail(self, x: Floats, side: int) -> Floats:
        tails = self._sums[side, np.searchsorted(self._points, x, side="right")]
        return np.where(np.isnan(x), math.nan, tails)

    def _log_far_tail(self, x: Floats, side: int) -> Floats:
        order = -1 if side == ABOVE else 1
        sums = np.logaddexp.accumulate(np.append(-math.inf, self._log_masses[::order]))[::order]
        return sums[np.searchsorted(self._points, x, side="right")]

    def _quantile(self, q: Floats, side: int) -> Floats:
        # The sign makes the keys increase on either side.
        sign = -1 if side == ABOVE else 1
        keys = sign * self._sums[side, 1:]
        index = np.searchsorted(keys, sign * q)
        # A sum that misses q only by rounding reaches it, so that a fair die's median is 3.
        before = keys[np.maximum(index - 1, 0)]
        near = (index > 0) & (sign * q - before <= _TAIL_ROUNDING * np.minimum(q, 1 - q))
        near &= keys[np.minimum(index, len(keys) - 1)] != sign * q
        index[near] = np.searchsorted(keys, before[near])
        # ppf(1) and isf(0) are the last point, even if its mass is lost in rounding.
        index[q == 1 - side] = len(keys) - 1
        x = self._points[np.minimum(index, len(keys) - 1)]
        return np.where((q >= 0) & (q <= 1), x, math.nan)

    def _moment(self, order: int, centre: float, shift: float, scale: float) -> float:
        power = Quantity(lambda x: ((x - centre - shift) / scale) ** order)
        return self._expect(power, -math.inf, math.inf, False)

    def _expect(self, function: Quantity, lower: float, upper: float, conditional: bool) -> float:
        chosen = (lower <= self._points) & (self._points <= upper) & (self._log_masses > -math.inf)
        logs = self._log_masses[chosen]
        if conditional:
            if not chosen.any():
                return math.nan
            logs = logs - np.logaddexp.reduce(logs)
        masses = np.exp(logs)
        return np.dot(masses[masses > 0], function(self._points[chosen][masses > 0]))

    def _drawings(self) -> Drawings:
        from symme.plotting import curves

        return {"pdf": functools.partial(curves.draw_discrete, self)} | super()._drawings()
