"""A distribution that has point masses beside its density."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from symme._core.numbers import EPSILON, Floats
from symme.distributions.bands import Band, band_of
from symme.distributions.base import ABOVE, BELOW, Distribution
from symme.distributions.choice import CHOICE, Choice
from symme.distributions.histogram import HISTOGRAM, Histogram
from symme.distributions.maxent import Density
from symme.errors import InputError
from symme.problem.quantity import Quantity
from symme.results import Drawings
from symme.storage.fields import Field, checked, floats, need, need_shape, optional, record
from symme.storage.stored import Stored, stored

_OF_SMOOTH_PART = ("multipliers", "standard_errors", "report", "means", "remarks")
_SUM_ROUNDING = 1e-9
"""How far the masses of a distribution with no smooth part may be from summing to 1."""
_SCAN_STEPS = 2048
"""The lower tails that are tried for a shortest interval, besides those that end at an atom."""


class DensityWithAtoms(Distribution, kind="atoms"):
    """Point masses, with a density for the rest of the probability.

    `symme.fit` returns one for counts, and for ties that rounding cannot explain. At an atom `pdf`
    is the atom's probability, and elsewhere it is the density. `multipliers`, `standard_errors`,
    `report` and `means` are those of the smooth part.

    Attributes
    ----------
    atoms : dict
        The probability of each point mass, in increasing order of value.
    smooth : Density or None
        The distribution of the values that are not atoms.
    smooth_share : float
        The probability of those values.
    choice : Choice or None
        What an automatic fit tried and chose.

    Examples
    --------
    >>> import symme
    >>> claims = symme.fit([0] * 12 + [310, 95, 1200, 640, 55, 270, 2300, 480])
    >>> claims.atoms
    {0.0: 0.6}
    >>> print(claims.median(), claims.smooth.median() > 100)
    0.0 True
    """

    smooth: Density | None
    choice: Choice | None
    _points: Floats
    _masses: Floats
    _histogram: Histogram | None

    def __init__(
        self,
        smooth: Density | None,
        points: Floats,
        masses: Floats,
        histogram: Histogram | None = None,
        choice: Choice | None = None,
    ) -> None:
        """`points` increase. Their `masses` are positive, and `smooth` has what they leave of 1."""
        self.__dict__.update(
            smooth=smooth, _points=points, _masses=masses, _histogram=histogram, choice=choice
        )

    @property
    def atoms(self) -> dict[float, float]:
        """The probability of each point mass, in increasing order of value."""
        return dict(zip(self._points.tolist(), self._masses.tolist(), strict=True))

    @functools.cached_property
    def smooth_share(self) -> float:
        """The probability of the values that are not atoms."""
        return 0.0 if self.smooth is None else max(1 - math.fsum(self._masses), EPSILON)

    def __getattr__(self, name: str) -> Any:
        if name in _OF_SMOOTH_PART and self.smooth is not None:
            return getattr(self.smooth, name)
        advice = ". Its smooth part, `smooth`, has" if hasattr(Density, name) else ""
        raise AttributeError(f"A DensityWithAtoms has no attribute {name!r}{advice}.")

    def support(self) -> tuple[float, float]:
        """The least and the greatest value."""
        first, last = self._points[[0, -1]].tolist()
        lower, upper = (first, last) if self.smooth is None else self.smooth.support()
        return min(lower, first), max(upper, last)

    def entropy(self) -> float:
        """-E[log pdf], in nats, where the pdf of an atom is its probability."""
        entropy, share = -self._masses @ np.log(self._masses), self.smooth_share
        if self.smooth is not None:
            entropy += share * (self.smooth.entropy() - math.log(share))
        return np.float64(entropy)

    def band(self, kind: str, at: ArrayLike, confidence: float = 0.95) -> Band:
        """Pointwise confidence limits for a fit, as `Density.band` gives."""
        if self._histogram is None:
            raise InputError(
                "This distribution has no bands, since it does not know how its sample lay. They"
                " come with symme.fit."
            )
        return band_of(self, functools.partial(self._histogram.limits, self), kind, at, confidence)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.smooth, self._points, self._masses, self._histogram, self.choice)

    def __repr__(self) -> str:
        count = f"{len(self._points)} atom{'s' * (len(self._points) > 1)}"
        rest = "" if self.smooth is None else f", and the rest in {self.smooth!r}"
        return f"<DensityWithAtoms: {100 * self._masses.sum():.4g}% in {count}{rest}>"

    @functools.cached_property
    def _sums(self) -> Floats:
        """Row BELOW: the mass of the atoms before atom i. Row ABOVE: that of the others."""
        masses = self._masses
        return np.array([np.append(0, masses.cumsum()), np.append(masses[::-1].cumsum()[::-1], 0)])

    def _logpdf(self, x: Floats) -> Floats:
        if self.smooth is None:
            logs = np.where(np.isnan(x), math.nan, -math.inf)
        else:
            logs = self.smooth.logpdf(x) + math.log(self.smooth_share)
        index = self._points.searchsorted(x).clip(max=len(self._points) - 1)
        return np.where(self._points[index] == x, np.log(self._masses)[index], logs)

    def _tail(self, x: Floats, side: int) -> Floats:
        tails = self._sums[side, self._points.searchsorted(x, "right")]
        if self.smooth is not None:
            tails += self.smooth_share * self.smooth._tail(x, side)
        lower, upper = self.support()
        tails[x < lower if side == ABOVE else x >= upper] = 1.0
        return np.where(np.isnan(x), math.nan, tails.clip(max=1))

    def _log_far_tail(self, x: Floats, side: int) -> Floats:
        if self.smooth is None:
            return np.full(len(x), -math.inf)
        return self.smooth._log_tail(x, side) + math.log(self.smooth_share)

    def _quantile(self, q: Floats, side: int) -> Floats:
        # The first atom at which the cdf has reached the level. The sign makes either tail rise.
        sign = -1 if side == ABOVE else 1
        reached = sign * self._tail(self._points, side)
        index = reached.searchsorted(sign * q - 4 * EPSILON * np.minimum(q, 1 - q))
        fences = np.concatenate([[-math.inf], self._points, [math.inf]])
        x = fences[index + 1]
        if self.smooth is not None:
            levels = ((q - self._sums[side, index]) / self.smooth_share).clip(0, 1)
            # The smooth part may reach the level before that atom.
            x = self.smooth._quantile(levels, side).clip(fences[index], x)
            before = np.append(reached - self._masses, math.inf)[index]
            x = np.where(sign * q > before, fences[index + 1], x)
        lower, upper = self.support()
        x[q == side], x[q == 1 - side] = lower, upper
        return np.where((q >= 0) & (q <= 1), x.clip(lower, upper), math.nan)

    def _shortest(self, confidence: float) -> tuple[float, float]:
        if not confidence < 1:
            return self.interval(confidence)
        through = self._tail(self._points, BELOW)
        scan = np.linspace(0, 1 - confidence, _SCAN_STEPS + 1)
        starts = np.concatenate([through - self._masses, through - confidence, scan])
        lower = np.concatenate([self._points, self.ppf(starts[len(through) :])])
        upper = self.ppf(starts + confidence)
        best = np.nanargmin(np.where(starts >= 0, np.maximum(upper - lower, 0), math.nan))
        return lower[best], max(lower[best], upper[best])

    def _moment(self, order: int, centre: float, shift: float, scale: float) -> float:
        moment = self._masses @ ((self._points - centre - shift) / scale) ** order
        if self.smooth is not None:
            moment += self.smooth_share * self.smooth._moment(order, centre, shift, scale)
        return float(moment)

    def _expect(self, function: Quantity, lower: float, upper: float, conditional: bool) -> float:
        chosen = (lower <= self._points) & (self._points <= upper)
        mass = self._masses[chosen].sum()
        mean = np.dot(self._masses[chosen], function(self._points[chosen])) if mass else 0.0
        if self.smooth is not None:
            mean += self.smooth_share * self.smooth._expect(function, lower, upper, False)
            side = ABOVE if lower > self.smooth.median() else BELOW
            tails = self.smooth._tail(np.array([lower, upper]), side)
            mass += self.smooth_share * abs(tails[1] - tails[0])
        if not conditional:
            return mean
        return mean / mass if mass else math.nan

    def _drawings(self) -> Drawings:
        from symme.plotting import curves

        return {"pdf": functools.partial(curves.draw_with_atoms, self)} | super()._drawings()

    def _legend_name(self) -> str:
        return "maximum entropy"

    @classmethod
    def _record(cls) -> Field:
        density = checked(stored(Stored), lambda found: isinstance(found, Density), "a density")
        return record(
            _restore,
            smooth=optional(density),
            points=(floats(1), "_points"),
            masses=(floats(1), "_masses"),
            histogram=(optional(HISTOGRAM), "_histogram"),
            choice=optional(CHOICE),
        )


def _restore(
    smooth: Density | None, points: Floats, masses: Floats, **others: Any
) -> DensityWithAtoms:
    need(len(points) and (np.diff(points) > 0).all(), "the points must increase")
    need_shape("masses", masses, len(points))
    left = 1 - math.fsum(masses)
    need(masses.min() > 0 and left > -_SUM_ROUNDING, "the masses must be probabilities")
    need(smooth is not None or left < _SUM_ROUNDING, "the masses must sum to 1")
    return DensityWithAtoms(smooth, points, masses, **others)
