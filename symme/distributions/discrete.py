"""Any distribution on a finite set of points, given their log masses."""

import abc
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from symme._core.numbers import EPSILON, Floats
from symme.distributions.base import ABOVE, BELOW, Distribution
from symme.problem.arguments import read_confidence
from symme.results import Drawings


def _running_shares(masses: Floats) -> Floats:
    """The share before each mass and after the last, with each addition's error put back."""
    sums = np.append(0, masses.cumsum())
    added = np.diff(sums)
    sums[1:] += ((sums[:-1] - (sums[1:] - added)) + (masses - added)).cumsum()
    return sums / sums[-1]


class Discrete(Distribution):
    """A subclass gives `points` and `_log_masses`, and gets the rest."""

    @property
    @abc.abstractmethod
    def points(self) -> Floats:
        """The points, in increasing order."""

    @property
    @abc.abstractmethod
    def _log_masses(self) -> Floats: ...

    @functools.cached_property
    def probabilities(self) -> Floats:
        """The probability of each of `points`."""
        masses = np.exp(self._log_masses)
        masses.flags.writeable = False
        return masses

    def pmf(self, x: ArrayLike) -> Any:
        """P(X = x); `pdf` is another name for it."""
        return self.pdf(x)

    def logpmf(self, x: ArrayLike) -> Any:
        """log P(X = x); `logpdf` is another name for it."""
        return self.logpdf(x)

    def support(self) -> tuple[float, float]:
        """The least and the greatest point."""
        return self.points[0], self.points[-1]

    def entropy(self) -> float:
        """Shannon's entropy -Σ p·log p, in nats."""
        held = self.probabilities > 0
        return 0.0 - np.dot(self.probabilities[held], self._log_masses[held])

    def shortest_interval(self, confidence: ArrayLike) -> tuple[Any, Any]:
        """The shortest interval that holds at least this probability; of those, the likeliest."""
        levels, below = read_confidence(confidence), self._sums[BELOW]
        ends = np.full((2, *levels.shape), math.nan)
        for index, level in np.ndenumerate(levels):
            if not math.isnan(level):
                first = np.flatnonzero(below[:-1] + level <= 1 + 4 * EPSILON)
                last = np.searchsorted(below[1:], below[first] + level - 4 * EPSILON)
                last = np.clip(last, first, len(self.points) - 1)
                widths = self.points[last] - self.points[first]
                best = np.lexsort((below[first] - below[last + 1], widths))[0]
                ends[:, *index] = self.points[first[best]], self.points[last[best]]
        return ends[0][()], ends[1][()]

    @functools.cached_property
    def _sums(self) -> Floats:
        """Entry i of each side: the mass of the points before point i, and of the rest."""
        masses = self.probabilities
        return np.array([_running_shares(masses), _running_shares(masses[::-1])[::-1]])

    def _logpdf(self, x: Floats) -> Floats:
        index = np.minimum(np.searchsorted(self.points, x), len(self.points) - 1)
        missing = np.where(np.isnan(x), math.nan, -math.inf)
        return np.where(self.points[index] == x, self._log_masses[index], missing)

    def _tail(self, x: Floats, side: int) -> Floats:
        tails = self._sums[side, np.searchsorted(self.points, x, side="right")]
        return np.where(np.isnan(x), math.nan, tails)

    def _log_far_tail(self, x: Floats, side: int) -> Floats:
        order = -1 if side == ABOVE else 1
        sums = np.logaddexp.accumulate(np.append(-math.inf, self._log_masses[::order]))[::order]
        return sums[np.searchsorted(self.points, x, side="right")]

    def _quantile(self, q: Floats, side: int) -> Floats:
        # A sum that misses q only by rounding reaches it, so that a fair die's median is 3.
        sign = -1 if side == ABOVE else 1
        keys = sign * self._sums[side, 1:]
        index = np.searchsorted(keys, sign * q)
        before = keys[np.maximum(index - 1, 0)]
        near = (index > 0) & (sign * q - before <= 8 * EPSILON * np.minimum(q, 1 - q))
        near &= keys[np.minimum(index, len(keys) - 1)] != sign * q
        index[near] = np.searchsorted(keys, before[near])
        index[q == 1 - side] = len(keys) - 1
        x = self.points[np.minimum(index, len(keys) - 1)]
        return np.where((q >= 0) & (q <= 1), x, math.nan)

    def _moment(self, order: int, centre: float, shift: float, scale: float) -> float:
        return self._expect(
            lambda x: ((x - centre - shift) / scale) ** order, -math.inf, math.inf, False
        )

    def _expect(
        self, function: Callable[[Floats], Floats], lower: float, upper: float, conditional: bool
    ) -> float:
        chosen = (lower <= self.points) & (self.points <= upper) & (self._log_masses > -math.inf)
        logs = self._log_masses[chosen]
        if conditional:
            if not chosen.any():
                return math.nan
            logs = logs - np.logaddexp.reduce(logs)
        masses = np.exp(logs)
        return np.dot(masses[masses > 0], function(self.points[chosen][masses > 0]))

    def _drawings(self) -> Drawings:
        from symme.plotting import comparisons, curves

        return {
            "pdf": functools.partial(curves.draw_discrete, self),
            "cdf": functools.partial(comparisons.draw_cdf, self),
            "qq": functools.partial(comparisons.draw_qq, self),
        }
