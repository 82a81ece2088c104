"""A prior that is known only by its methods: its lost tails, and where its mass may hide."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from symme._core.numbers import Floats, Mask
from symme.errors import ConvergenceError
from symme.problem.scipy_families import given_parameters
from symme.quadrature.rules import gauss

SUBNORMAL_LOGS = -746, -690
"""The logarithms of floats that are too small to hold all their digits."""

_PROBES = 2.0 ** np.concatenate([np.arange(-4, 16, 0.25), np.arange(16, 500, 2)])
"""The distances from the median, in units of the spread, at which a tail is followed."""
_LEAST_FADE = 30
"""Values that stop before log q has fallen this far are true zeros, and were not lost."""
_LEAST_BEND = 1e-6
"""A tail that bends less than this on a log-log plot, relative to its depth, is a power law."""
_LEAST_POWER = 0.01
"""Powers of the distance are told apart from 0, and from whole numbers, only to this."""

_RUNGS = np.exp2(np.arange(-2.0, 41.0))
"""The distances that end the panels on which the pdf is held to the cdf."""
_KEPT_RUNGS = 7
"""The solver gets panels at this many of the innermost, even where the two agree."""
_TOLERANCES = (1e-9, 1e-13), (0.0, 1e-6)
"""The relative and absolute disagreement allowed, for an accurate cdf and then a rough one."""
_PIECES, _MAX_ROUNDS, _MAX_EDGES = 8, 18, 2000
_FINE_PIECES = 64
"""Without a cdf, a panel's mass is taken on this many pieces."""
_OUTER_FACTOR = 100
"""The mass past the outermost panels may be this many times theirs, as for a power of 0.015."""


class _Ray(NamedTuple):
    """The way from the median to one end, along which a distance t runs from 0 to infinity."""

    median: float
    end: float
    step: float
    """The signed length of t = 1 if the end is infinite. Otherwise 0, and t is a ratio of gaps."""

    def at(self, t: Floats) -> Floats:
        if self.step:
            return self.median + self.step * t
        return self.end - (self.end - self.median) / (1 + t)

    def distance(self, x: Floats) -> Floats:
        return (x - self.median) / (self.step or self.end - x)


class _Tail(NamedTuple):
    """log q = level - b·log(u) - c·(u**power - 1), at u times the distance `start`."""

    ray: _Ray
    start: float
    level: float
    b: float
    c: float
    power: float

    def logs(self, x: Floats) -> Floats:
        """NaN short of the start."""
        u = self.ray.distance(x) / self.start
        logs = self.level - self.b * np.log(u) - (self.c and self.c * (u**self.power - 1))
        return np.where(u > 1, logs, np.nan)


@dataclass(frozen=True, eq=False)
class Opaque:
    """Where log(pdf) underflows, the tail is continued, so that it is not taken for an end."""

    distribution: Any
    discrete: bool
    ends: tuple[float, float]
    quartiles: Floats

    def logs(self, x: Floats) -> Floats:
        logs = self._given(x)
        if (lost := self._is_lost(x, logs)).any():
            for tail in self._tails:
                with np.errstate(all="ignore"):
                    continued = tail.logs(x[lost])
                logs[lost] = np.where(np.isnan(continued), logs[lost], continued)
        return logs

    def doubtful_logs(self, x: Floats) -> Floats:
        """How large log q may be where floats have lost it; -inf where it is known."""
        given = self._given(x)
        lost = self._is_lost(x, given)
        doubtful = np.where(lost & (given == -np.inf), SUBNORMAL_LOGS[1], -np.inf)
        for ray in self._rays:
            # Between two peaks, underflow is the only bound. A tail has been followed.
            with np.errstate(all="ignore"):
                doubtful[ray.distance(x) > self._followed(ray)[0].max(initial=0)] = -np.inf
        for tail in self._tails:
            with np.errstate(all="ignore"):
                continued = tail.logs(x)
            doubtful = np.where(lost & ~np.isnan(continued), continued, doubtful)
        return doubtful

    @functools.cached_property
    def edges(self) -> Floats:
        """Ends of panels on which quadrature of the pdf finds all the mass."""
        family = getattr(self.distribution, "dist", self.distribution)
        if (bins := getattr(family, "_hbins", None)) is not None:
            placing = given_parameters(self.distribution, ("loc", "scale"))
            return bins * placing.get("scale", 1.0) + placing.get("loc", 0.0)
        rungs = np.array([ray.at(_RUNGS) for ray in self._rays])
        first = np.unique(np.append(rungs, self.quartiles[1]))
        first = first[(self.ends[0] < first) & (first < self.ends[1])]
        for relative, absolute in _TOLERANCES:
            if (found := self._resolved(first, relative, absolute)) is not None:
                if not self._has_cdf:
                    self._require_unit_mass(np.union1d(first, found))
                return np.unique(np.append(rungs[:, :_KEPT_RUNGS], found))
        raise ConvergenceError(
            "The prior's pdf does not add up to its cdf, or has too many jumps to locate. Give the"
            " prior as a formula."
        )

    def _given(self, x: Floats) -> Floats:
        method = self.distribution.logpmf if self.discrete else self.distribution.logpdf
        with np.errstate(all="ignore"):
            return np.array(method(x), dtype=np.float64)

    def _is_lost(self, x: Floats, logs: Floats) -> Mask:
        lost = ~(logs > SUBNORMAL_LOGS[1]) & (self.ends[0] <= x) & (x <= self.ends[1])
        if self.discrete:
            return lost & ((x - self.quartiles[1]) % 1 == 0)
        return lost & (x != self.ends[0]) & (x != self.ends[1])

    @functools.cached_property
    def _rays(self) -> list[_Ray]:
        lower, median, upper = self.quartiles
        spread = 1.0 if self.discrete else (upper - lower) / 2
        return [
            _Ray(median, end, side * spread if self.discrete or math.isinf(end) else 0.0)
            for side, end in zip((-1, 1), self.ends, strict=True)
        ]

    @functools.cached_property
    def _probes(self) -> dict[_Ray, tuple[Floats, Floats]]:
        """Along each ray, distances inside the support, and log q there."""
        found = {}
        for ray in self._rays:
            t = np.unique(_PROBES.round()) if self.discrete else _PROBES
            x = ray.at(t)
            inside = (self.ends[0] < x) & (x < self.ends[1])
            found[ray] = t[inside], self._given(x[inside])
        return found

    def _followed(self, ray: _Ray) -> tuple[Floats, Floats]:
        """The probes at which log q is finite."""
        t, logs = self._probes[ray]
        return t[np.isfinite(logs)], logs[np.isfinite(logs)]

    @functools.cached_property
    def _tails(self) -> list[_Tail]:
        return [tail for ray in self._rays if (tail := self._fit_tail(ray)) is not None]

    def _fit_tail(self, ray: _Ray) -> _Tail | None:
        """The model through log q at four distances, each twice the last; None if none is lost."""
        t, logs = self._followed(ray)
        held = logs > SUBNORMAL_LOGS[1]
        if not held.any() or logs[-1] < SUBNORMAL_LOGS[0] or logs[-1] > logs.max() - _LEAST_FADE:
            return None
        if np.isfinite(self._probes[ray][1][-1]) and held[-1]:
            return None
        start = t[held][-1] // 8 * 8 if self.discrete else t[held][-1]
        depths = -self._given(ray.at(start / np.array([8, 4, 2, 1])))
        if not start or not np.isfinite(depths).all():
            return None
        inner, outer = np.diff(depths, 2)
        power = max(math.log2(outer / inner), _LEAST_POWER) if min(inner, outer) > 0 else 1.0
        if power > 0.5 and abs(power - round(power)) < _LEAST_POWER:
            power = round(power)
        fall = 1 - 2.0**-power
        c = outer / fall**2 if outer > _LEAST_BEND * abs(depths[-1]) else 0.0
        b = (depths[-1] - depths[-2] - c * fall) / math.log(2)
        return _Tail(ray, start, -depths[-1], b, c, power)

    @functools.cached_property
    def _has_cdf(self) -> bool:
        """Whether it has its own cdf. SciPy's default is a quadrature, which can miss peaks."""
        from scipy import stats

        family = getattr(self.distribution, "dist", self.distribution)
        if isinstance(family, stats.rv_continuous):
            return type(family)._cdf is not stats.rv_continuous._cdf
        return hasattr(family, "cdf")

    def _resolved(self, edges: Floats, relative: float, absolute: float) -> Floats | None:
        """The edges that splitting adds, until each panel's quadrature gives its mass."""
        panels, added = np.column_stack([edges[:-1], edges[1:]]), np.empty(0)
        masses = self._masses(panels)
        allowed = relative * abs(masses) + absolute
        for _ in range(_MAX_ROUNDS):
            # Rounding a node moves the pdf beside a singular end by a share of about this.
            with np.errstate(all="ignore"):
                noise = np.spacing(abs(panels).max(axis=1)) / np.diff(panels)[:, 0] * abs(masses)
                wrong = abs(self._quadrature(panels) - masses) > allowed + _PIECES * noise
            if not wrong.any():
                return added
            panels, allowed = _split(panels[wrong], _PIECES), allowed[wrong].repeat(_PIECES)
            if len(added := np.union1d(added, panels)) > _MAX_EDGES:
                break
            masses = self._masses(panels)
        return None

    def _quadrature(self, panels: Floats) -> Floats:
        nodes, weights = gauss(16)
        widths = np.diff(panels)
        logs = self.logs((panels[:, :1] + widths * nodes).ravel()).reshape(len(panels), -1)
        with np.errstate(all="ignore"):
            return np.exp(logs) @ weights * widths[:, 0]

    def _masses(self, panels: Floats) -> Floats:
        if not self._has_cdf:
            fine = self._quadrature(_split(panels, _FINE_PIECES))
            return fine.reshape(-1, _FINE_PIECES).sum(axis=1)
        with np.errstate(all="ignore"):
            return np.diff(np.reshape(self.distribution.cdf(panels.ravel()), panels.shape))[:, 0]

    def _require_unit_mass(self, edges: Floats) -> None:
        masses = self._masses(np.column_stack([edges[:-1], edges[1:]]))
        missing, slack = 1 - np.nansum(masses), _TOLERANCES[-1][1]
        if missing > slack + _OUTER_FACTOR * (masses[0] + masses[-1]):
            raise ConvergenceError(
                f"Quadrature finds only {1 - missing:.6g} of the prior's mass, so its pdf has a"
                " peak too narrow to find, or is not normalised. Give it a cdf, or use a formula."
            )


def _split(panels: Floats, pieces: int) -> Floats:
    edges = np.linspace(panels[:, 0], panels[:, 1], pieces + 1, axis=1)
    return np.column_stack([edges[:, :-1].ravel(), edges[:, 1:].ravel()])
