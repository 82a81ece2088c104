"""The families of which an automatic fit's prior is mixed. Each is cut to an interval of its own.

Every function of x also takes `low`, the part of a quadrature node that a float cannot hold.
"""

import abc
import functools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from gmpy2 import mpq
from scipy import special

from symme._core.numbers import Floats, rational
from symme.samples.warp_kernel import arcsinh_with_slope, normals_cdf, normals_logpdf
from symme.storage.fields import FINITE, FLOAT, POSITIVE, Field, checked, floats, optional, record
from symme.storage.stored import Stored

if TYPE_CHECKING:
    import sympy

_SCORES = np.array([-39.0, -20, -10, -6, -3, 0, 3, 6, 10, 20, 39])
"""Ends of panels, in standard deviations. A normal has fallen by e**-760 at the last."""
_TAILS = np.array([1e-300, 1e-80, 1e-20, 1e-9, 1e-3, 0.5])
"""The same, as probabilities."""
_LOG_LARGEST = 690
"""exp of this is still a float, with room to add a centre."""


@dataclass(frozen=True, eq=False)
class Part(Stored, abc.ABC):
    """A distribution, cut to [lower, upper]. A subclass gives it uncut."""

    lower: float
    upper: float

    @abc.abstractmethod
    def _logpdf(self, x: Floats, low: Floats) -> Floats: ...

    @abc.abstractmethod
    def _cdf(self, x: Floats, low: Floats) -> Floats: ...

    @abc.abstractmethod
    def _formulas(self, x: "sympy.Expr") -> "tuple[sympy.Expr, sympy.Expr]":
        """The cdf, or NaN if it is not `elementary`, and the density."""

    @abc.abstractmethod
    def marks(self) -> Floats:
        """Points between which a panel's nodes cannot miss any of the mass."""

    @property
    def elementary(self) -> bool:
        """Whether C's mathematical library can give the cdf, so that constraints may use it."""
        return True

    def anchors(self) -> list[tuple[float, float]]:
        """The points near which the density changes on ever finer scales, and the finest scale."""
        return []

    @functools.cached_property
    def window(self) -> tuple[float, float]:
        """The uncut cdf at the lower end, and the mass between the ends."""
        if self.lower == -math.inf and self.upper == math.inf:
            return 0.0, 1.0
        first, last = self._cdf(np.array([self.lower, self.upper]), np.zeros(2)).tolist()
        return first, last - first

    def logpdf(self, x: Floats, low: Floats) -> Floats:
        logs = self._logpdf(x, low)
        if self.lower > -math.inf:
            logs[(x - self.lower) + low < 0] = -math.inf
        if self.upper < math.inf:
            logs[(x - self.upper) + low > 0] = -math.inf
        return logs - math.log(self.window[1])

    def cdf(self, x: Floats, low: Floats) -> Floats:
        first, mass = self.window
        return np.minimum(np.maximum((self._cdf(x, low) - first) / mass, 0), 1)

    def formulas(self, x: "sympy.Expr", within: tuple[float, float]) -> "tuple[Any, Any]":
        """The cdf and the density, for x within these ends."""
        import sympy

        (first, mass), (cdf, pdf) = map(_exact, self.window), self._formulas(x)
        cases = [((cdf - first) / mass, pdf / mass, sympy.true)]
        if self.lower > within[0]:
            cases.insert(0, (0, 0, x < _exact(self.lower)))
        if self.upper < within[1]:
            cases.insert(0, (1, 0, x > _exact(self.upper)))
        if len(cases) == 1:
            return cases[0][:2]
        cdf, pdf = ([(case[i], case[2]) for case in cases] for i in range(2))
        return sympy.Piecewise(*cdf, evaluate=False), sympy.Piecewise(*pdf, evaluate=False)


@dataclass(frozen=True, eq=False)
class Normals(Part, kind="normals"):
    """A mixture of normals in x or, given a scale, in asinh((x - centre) / scale).

    One of the second kind is Johnson's SU. As its scale shrinks it becomes the lognormal.
    """

    components: Floats
    """Three rows: the weights, means and deviations."""
    centre: float = 0.0
    scale: float | None = None

    def _logpdf(self, x: Floats, low: Floats) -> Floats:
        if self.scale is None:
            return normals_logpdf(x, low, self.components)
        t, log_slopes = arcsinh_with_slope(((x - self.centre) + low) / self.scale)
        logs = normals_logpdf(t, np.zeros(len(x)), self.components)
        return logs + (log_slopes - math.log(self.scale))

    def _cdf(self, x: Floats, low: Floats) -> Floats:
        if self.scale is not None:
            x, low = np.arcsinh(((x - self.centre) + low) / self.scale), np.zeros(len(x))
        return normals_cdf(x, low, self.components)

    def marks(self) -> Floats:
        t = (self.components[1, :, None] + self.components[2, :, None] * _SCORES).ravel()
        if self.scale is None:
            return t
        limit = _LOG_LARGEST - max(math.log(self.scale), 0)
        return self.centre + self.scale * np.sinh(t.clip(-limit, limit))

    def anchors(self) -> list[tuple[float, float]]:
        is_end = self.centre in (self.lower, self.upper)
        if self.scale is not None and (is_end or self.components[2].max() > 1):
            return [(self.centre, self.scale)]
        return []

    def _formulas(self, x: "sympy.Expr") -> "tuple[sympy.Expr, sympy.Expr]":
        import sympy

        t, slope = x, sympy.S.One
        if self.scale is not None:
            t = sympy.asinh(_over(x - _exact(self.centre), self.scale))
            slope = 1 / sympy.sqrt((x - _exact(self.centre)) ** 2 + _exact(self.scale) ** 2)
        cdfs, pdfs = [], []
        for weight, mean, deviation in self.components.T.tolist():
            y = _over(t - _exact(mean), deviation * math.sqrt(2))
            cdfs.append(_exact(weight / 2) * (1 + sympy.erf(y)))
            pdfs.append(_exact(weight / deviation / math.sqrt(2 * math.pi)) * sympy.exp(-(y**2)))
        return sympy.Add(*cdfs), sympy.Add(*pdfs) * slope

    @classmethod
    def _record(cls) -> Field:
        def holds(rows: Floats) -> bool:
            return len(rows) == 3 and rows.size > 0 and rows[::2].min() > 0

        rows = checked(floats(2), holds, "positive weights, means and positive deviations")
        return _cut(cls, components=rows, centre=FINITE, scale=optional(POSITIVE))


@dataclass(frozen=True, eq=False)
class Gamma(Part, kind="gamma"):
    """A gamma distribution of log(1 + bend·y) / bend, where y = ±(x - edge) / scale + offset.

    It starts as a power of y. Its tail is exponential with no bend, and a power with one.
    """

    edge: float
    scale: float
    """Negative if the mass lies below the edge."""
    shape: float
    bend: float
    offset: float
    """It keeps the density finite at the edge."""

    @property
    def elementary(self) -> bool:
        return self.shape == 1

    def _variable(self, x: Floats, low: Floats) -> Floats:
        y = np.maximum(((x - self.edge) + low) / self.scale, 0) + self.offset
        return np.log1p(self.bend * y) / self.bend if self.bend else y

    def _logpdf(self, x: Floats, low: Floats) -> Floats:
        t = np.minimum(self._variable(x, low), 1e300)
        constant = math.lgamma(self.shape) + math.log(abs(self.scale))
        return (self.shape - 1) * np.log(t) - (1 + self.bend) * t - constant

    def _cdf(self, x: Floats, low: Floats) -> Floats:
        t = self._variable(x, low)
        share = -np.expm1(-t) if self.shape == 1 else special.gammainc(self.shape, t)
        return share if self.scale > 0 else 1 - share

    def marks(self) -> Floats:
        t = np.append(special.gammainccinv(self.shape, _TAILS), self.shape / 4)
        y = np.expm1(np.minimum(self.bend * t, _LOG_LARGEST / 2)) / self.bend if self.bend else t
        return self.edge + self.scale * y

    def anchors(self) -> list[tuple[float, float]]:
        finest = self.offset if self.shape != 1 else 1 / (1 + self.bend)
        return [(self.edge, abs(self.scale) * finest)]

    def _formulas(self, x: "sympy.Expr") -> "tuple[sympy.Expr, sympy.Expr]":
        import sympy

        shape, bend, sign = _exact(self.shape), _exact(self.bend), 1 if self.scale > 0 else -1
        y = _over(abs(x - _exact(self.edge)), abs(self.scale)) + _exact(self.offset)
        t = sympy.log(1 + bend * y) / bend if bend else y
        constant = _exact(math.lgamma(self.shape) + math.log(abs(self.scale)))
        pdf = sympy.exp((shape - 1) * sympy.log(t) - (1 + bend) * t - constant)
        if not self.elementary:
            return sympy.nan, pdf
        return 1 - sympy.exp(-t) if sign > 0 else sympy.exp(-t), pdf

    @classmethod
    def _record(cls) -> Field:
        scale = checked(FINITE, bool, "a number other than 0")
        bend = checked(FINITE, lambda value: value >= 0, "a number from 0 up")
        return _cut(cls, edge=FINITE, scale=scale, shape=POSITIVE, bend=bend, offset=POSITIVE)


@dataclass(frozen=True, eq=False)
class Beta(Part, kind="beta"):
    """A beta distribution, on the interval widened at each end by `offset` times its width."""

    rise: float
    fall: float
    """The shapes at the lower end and at the upper one."""
    offset: float

    @property
    def elementary(self) -> bool:
        return False

    @property
    def _width(self) -> float:
        return (self.upper - self.lower) * (1 + 2 * self.offset)

    def _shares(self, x: Floats, low: Floats) -> Floats:
        """The distance from each widened end, as a share of the width."""
        inward = np.array([(x - self.lower) + low, (self.upper - x) - low]) / self._width
        return (inward.clip(0) + self.offset / (1 + 2 * self.offset)).clip(max=1)

    def _logpdf(self, x: Floats, low: Floats) -> Floats:
        constant = special.betaln(self.rise, self.fall) + math.log(self._width)
        return np.array([self.rise - 1, self.fall - 1]) @ np.log(self._shares(x, low)) - constant

    def _cdf(self, x: Floats, low: Floats) -> Floats:
        under, over = self._shares(x, low)
        near = under < over
        shapes = np.where(near, [[self.rise], [self.fall]], [[self.fall], [self.rise]])
        tail = special.betainc(*shapes, np.minimum(under, over))
        return np.where(near, tail, 1 - tail)

    def marks(self) -> Floats:
        shapes = np.array([[self.rise], [self.fall]])
        under, over = special.betaincinv(shapes, shapes[::-1], _TAILS[2:]) * self._width
        return np.nan_to_num(np.append(self.lower + under, self.upper - over), nan=self.lower)

    def anchors(self) -> list[tuple[float, float]]:
        return [(end, self.offset * self._width) for end in (self.lower, self.upper)]

    def _formulas(self, x: "sympy.Expr") -> "tuple[sympy.Expr, sympy.Expr]":
        import sympy

        rise, fall, offset = map(
            _exact, (self.rise, self.fall, self.offset / (1 + 2 * self.offset))
        )
        under, over = (
            _over(abs(x - _exact(end)), self._width) + offset for end in (self.lower, self.upper)
        )
        constant = _exact(special.betaln(self.rise, self.fall) + math.log(self._width))
        pdf = sympy.exp((rise - 1) * sympy.log(under) + (fall - 1) * sympy.log(over) - constant)
        return sympy.nan, pdf

    @classmethod
    def _record(cls) -> Field:
        return _cut(cls, rise=POSITIVE, fall=POSITIVE, offset=POSITIVE)


@dataclass(frozen=True, eq=False)
class Uniform(Part, kind="uniform"):
    def _logpdf(self, x: Floats, low: Floats) -> Floats:
        return np.full(len(x), -math.log(self.upper - self.lower))

    def _cdf(self, x: Floats, low: Floats) -> Floats:
        return ((x - self.lower) + low) / (self.upper - self.lower)

    def marks(self) -> Floats:
        return np.empty(0)

    def _formulas(self, x: "sympy.Expr") -> "tuple[sympy.Expr, sympy.Expr]":
        width = self.upper - self.lower
        return _over(x - _exact(self.lower), width), 1 / _exact(width)

    @classmethod
    def _record(cls) -> Field:
        return _cut(cls)


def _cut(family: type[Part], **fields: Field) -> Field:
    """The record of a family with these parameters."""

    def has_mass(part: Part) -> bool:
        with np.errstate(all="ignore"):
            return part.lower < part.upper and 0 < part.window[1] < math.inf

    return checked(record(family, lower=FLOAT, upper=FLOAT, **fields), has_mass, "some mass")


def _exact(value: float) -> "sympy.Expr":
    return rational(mpq(float(value)))


def _over(difference: "sympy.Expr", scale: float) -> "sympy.Expr":
    """SymPy would multiply out a plain 1/scale, and x/scale - centre/scale cancels far from 0."""
    import sympy

    return difference * sympy.exp(-_exact(math.log(scale)))
